"""Packs programs, with their libraries and licences, into an archive that runs from any folder."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

def _sconce_package_impl(ctx):
    folder = ctx.attr.folder or ctx.label.name
    archive = ctx.actions.declare_file(folder + ".tar.gz")
    programs = [program[DefaultInfo].files_to_run.executable for program in ctx.attr.programs]

    # Each is PLACE_IN_THE_ARCHIVE=FILE.
    contents = (
        ["bin/%s=%s" % (file.basename, file.path) for file in programs] +
        ["examples/%s=%s" % (file.basename, file.path) for file in ctx.files.configs] +
        ["%s=%s" % (file.short_path, file.path) for file in ctx.files.files] +
        ["licenses/sconce/%s=%s" % (file.short_path.removeprefix("../%s/" % file.owner.workspace_name), file.path) for file in ctx.files._credits]
    )

    # The pinned packages, then the folder of another LibTorch if there is one.
    homes = find_cpp_toolchain(ctx).built_in_include_directories
    ctx.actions.run(
        executable = ctx.file._pack,
        arguments = [archive.path, "thin" if ctx.attr.thin else "full"] + contents,
        env = {"OTHER": "".join(homes[1:]), "PREFIX": homes[0]},
        inputs = programs + ctx.files.configs + ctx.files.files + ctx.files._credits + ctx.files._scripts,
        outputs = [archive],
        # Each commit would leave hundreds of megabytes in the cache.
        execution_requirements = {"local": "", "no-cache": ""},
        mnemonic = "Package",
        progress_message = "Packing %{output}",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([archive]))]

sconce_package = rule(
    implementation = _sconce_package_impl,
    doc = "Makes FOLDER.tar.gz. Tag it `manual`, since a full one takes a minute.",
    attrs = {
        "configs": attr.label_list(allow_files = True, doc = "Files for its examples/."),
        "files": attr.label_list(allow_files = True, doc = "Other files, which keep their paths in the repository."),
        "folder": attr.string(doc = "What it unpacks to. The default is the target's name."),
        "programs": attr.label_list(mandatory = True, allow_empty = False, doc = "sconce_binary targets, for its bin/."),
        "thin": attr.bool(doc = "Leaves out LibTorch, and finds an installed one as a program starts."),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
        "_credits": attr.label_list(
            allow_files = True,
            default = ["//:LICENSE", "//third_party:README.md", "//third_party/digits:README.md"],
        ),
        "_pack": attr.label(allow_single_file = True, default = ":pack.sh"),
        "_scripts": attr.label_list(allow_files = True, default = [":launcher.sh", ":libraries.sh", ":licenses.sh"]),
    },
    toolchains = use_cpp_toolchain(),
)
