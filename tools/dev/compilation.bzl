"""Tells an aspect how Bazel compiles the target that it visits."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "CPP_COMPILE_ACTION_NAME")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")

def compilation_of(target, ctx):
    """Describes the compilation of a cc_library, cc_binary or cc_test.

    Args:
      target: the aspect's target.
      ctx: the aspect's context, with the C++ fragment and toolchain.

    Returns:
      A struct of the `compiler`, its `flags`, the `inputs` that it may read, and the target's own
      `sources` and `headers`, less generated ones. None for any other rule.
    """
    if ctx.rule.kind not in ["cc_binary", "cc_library", "cc_test"]:
        return None
    attr = ctx.rule.attr
    own = target[CcInfo].compilation_context
    context = cc_common.merge_compilation_contexts(compilation_contexts = [own] + [
        dep[CcInfo].compilation_context
        for dep in getattr(attr, "implementation_deps", [])
    ])
    extra_inputs = getattr(attr, "additional_compiler_inputs", [])
    copts = [
        word
        for copt in attr.copts
        for word in ctx.tokenize(ctx.expand_location(copt, extra_inputs))
    ]
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = CPP_COMPILE_ACTION_NAME,
        variables = cc_common.create_compile_variables(
            feature_configuration = features,
            cc_toolchain = toolchain,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + copts,
            include_directories = context.includes,
            quote_include_directories = context.quote_includes,
            system_include_directories = context.system_includes,
            preprocessor_defines = depset(transitive = [context.defines, own.local_defines]),
        ),
    )
    files = [
        file
        for file in ctx.rule.files.srcs + getattr(ctx.rule.files, "hdrs", [])
        if file.is_source
    ]
    return struct(
        compiler = toolchain.compiler_executable,
        flags = flags,
        inputs = depset(transitive = [context.headers] + [extra.files for extra in extra_inputs]),
        sources = [file for file in files if file.extension == "cc"],
        headers = [file for file in files if file.extension == "h"],
    )

def language_of(file):
    """The flag without which Clang would read a header as C."""
    return "-xc++-header" if file.extension == "h" else "-xc++"
