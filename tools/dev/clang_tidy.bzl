"""Runs clang-tidy as one cached action for each file, with its target's own flags."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load(":compilation.bzl", "compilation_of", "language_of")

# Findings name files by their place in the checkout, not in the sandbox.
_RUN = """set -eo pipefail
"${@:2}" | sed -E "s,$PWD/,,; s,bazel-out/[^ ]*/_virtual_includes/[^/]+/(sconce/)?,,"
touch "$1"
"""

def _check(ctx, compilation, config, file):
    passed = ctx.actions.declare_file("_tidy/%s/%s.passed" % (ctx.label.name, file.path))
    ctx.actions.run_shell(
        command = _RUN,
        arguments = [
            passed.path,
            compilation.compiler.rpartition("/")[0] + "/clang-tidy",
            "--quiet",
            "--config-file=" + config.path,
            "--load=" + ctx.attr.plugin,
            file.path,
            "--",
            language_of(file),
            # Silences the count of the findings that were not shown.
            "-fno-caret-diagnostics",
        ] + compilation.flags,
        inputs = depset([file, config], transitive = [compilation.inputs]),
        outputs = [passed],
        mnemonic = "ClangTidy",
        progress_message = "Running clang-tidy on " + file.short_path,
    )
    return passed

def _clang_tidy_impl(target, ctx):
    compilation = compilation_of(target, ctx)
    if not compilation:
        return []

    config = ctx.actions.declare_file("_tidy/%s/config.yaml" % ctx.label.name)
    ctx.actions.write(config, ctx.attr.config)

    # The other headers are checked along with the source of the same name.
    stems = [source.path.removesuffix(".cc") for source in compilation.sources]
    lone_headers = [h for h in compilation.headers if h.path.removesuffix(".h") not in stems]
    checks = [_check(ctx, compilation, config, file) for file in compilation.sources + lone_headers]
    return [OutputGroupInfo(clang_tidy = depset(checks))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "config": attr.string(doc = "The text of .clang-tidy."),
        "plugin": attr.string(doc = "A plugin's absolute path, which must change when it does."),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
