"""Writes each target's entries of compile_commands.json, one a line."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load(":compilation.bzl", "compilation_of", "language_of")

_PrecompiledInfo = provider(
    "What a precompiled header holds.",
    fields = {"headers": "list of the headers, as an #include names them"},
)

def _editor_flags(ctx, compilation):
    # clangd ignores a precompiled header, so it gets the headers themselves.
    precompiled = {
        extra.files.to_list()[0].path: extra[_PrecompiledInfo].headers
        for extra in getattr(ctx.rule.attr, "additional_compiler_inputs", [])
        if _PrecompiledInfo in extra
    }
    flags = ["-I" + ctx.attr.include_root]
    for flag in compilation.flags:
        if flag in precompiled:
            flags += ["-include" + header for header in precompiled[flag]]
        elif flag != "-include-pch" and "/_virtual_includes/" not in flag:
            flags.append(flag)
    return flags

def _compile_commands_impl(target, ctx):
    if ctx.rule.kind == "precompiled_header":
        return [_PrecompiledInfo(headers = ctx.rule.attr.also + [ctx.rule.attr.header])]
    compilation = compilation_of(target, ctx)
    if not compilation:
        return []
    flags = _editor_flags(ctx, compilation)
    entries = ctx.actions.declare_file(ctx.label.name + ".compile_commands")
    ctx.actions.write(entries, "".join([
        json.encode({
            "arguments": [compilation.compiler, language_of(file)] + flags + ["-c", file.path],
            "directory": ctx.attr.checkout,
            "file": file.path,
        }) + "\n"
        for file in compilation.sources + compilation.headers
    ]))

    # Asking for the headers makes protoc write the generated ones.
    headers = target[CcInfo].compilation_context.headers
    return [OutputGroupInfo(compile_commands = depset([entries], transitive = [headers]))]

compile_commands = aspect(
    implementation = _compile_commands_impl,
    attr_aspects = ["additional_compiler_inputs"],
    attrs = {
        "checkout": attr.string(doc = "The checkout's absolute path."),
        "include_root": attr.string(doc = "A folder in which `sconce` links to the checkout."),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
