"""Packs programs, with their libraries and licences, into an archive that runs from any folder."""

load("@sconce_conda//:folders.bzl", "OTHER", "PREFIX")

# What `credits` and `pack` need of a rule, beside its script `_pack`.
PACKING_ATTRS = {
    "_credits": attr.label_list(
        allow_files = True,
        default = ["//:LICENSE", "//third_party:README.md", "//third_party/digits:README.md"],
    ),
    "_scripts": attr.label_list(allow_files = True, default = [":launcher.sh", ":libraries.sh", ":licenses.sh", ":stage.sh"]),
}

def credits(ctx):
    """Returns Sconce's own licence and credits, by their places in an archive."""
    return {
        "licenses/sconce/" + file.short_path.removeprefix("../%s/" % file.owner.workspace_name): file
        for file in ctx.files._credits
    }

def pack(ctx, folder, arguments, inputs):
    """Runs the rule's script to make FOLDER.tar.gz.

    Returns:
      The rule's providers.
    """
    archive = ctx.actions.declare_file(folder + ".tar.gz")
    ctx.actions.run(
        executable = ctx.file._pack,
        arguments = [archive.path] + arguments,
        env = {"OTHER": OTHER, "PREFIX": PREFIX},
        inputs = inputs + ctx.files._scripts,
        outputs = [archive],
        # Each commit would leave hundreds of megabytes in the cache.
        execution_requirements = {"local": "", "no-cache": ""},
        mnemonic = "Package",
        progress_message = "Packing %{output}",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([archive]))]

def _sconce_package_impl(ctx):
    programs = [program[DefaultInfo].files_to_run.executable for program in ctx.attr.programs]
    contents = (
        [("bin/" + file.basename, file) for file in programs] +
        [("examples/" + file.basename, file) for file in ctx.files.configs] +
        [(file.short_path, file) for file in ctx.files.files] +
        credits(ctx).items()
    )
    return pack(
        ctx,
        ctx.attr.folder or ctx.label.name,
        ["thin" if ctx.attr.thin else "full"] + ["%s=%s" % (place, file.path) for place, file in contents],
        [file for _, file in contents],
    )

sconce_package = rule(
    implementation = _sconce_package_impl,
    doc = "Makes FOLDER.tar.gz. Tag it `manual`, since a full one takes a minute.",
    attrs = PACKING_ATTRS | {
        "configs": attr.label_list(allow_files = True, doc = "Files for its examples/."),
        "files": attr.label_list(allow_files = True, doc = "Other files, which keep their paths in the repository."),
        "folder": attr.string(doc = "What it unpacks to. The default is the target's name."),
        "programs": attr.label_list(mandatory = True, allow_empty = False, doc = "sconce_binary targets, for its bin/."),
        "thin": attr.bool(doc = "Leaves out LibTorch, and finds an installed one as a program starts."),
        "_pack": attr.label(allow_single_file = True, default = ":pack.sh"),
    },
)
