"""Packs the objects and headers that Bazel has built, with a CMake package that describes them."""

load("@rules_cc//cc:defs.bzl", "CcInfo")
load(":package.bzl", "PACKING_ATTRS", "credits", "pack")

_ProtosInfo = provider("The protos of a target and its dependencies.", fields = {"files": "depset of (import path, file)"})
_EDGES = ["deps", "implementation_deps"]

def _protos_impl(_, ctx):
    attr = ctx.rule.attr
    return [_ProtosInfo(files = depset(
        [(attr.import_path, ctx.rule.file.src)] if ctx.rule.kind == "protoc" else [],
        transitive = [dep[_ProtosInfo].files for edge in _EDGES for dep in getattr(attr, edge, []) if _ProtosInfo in dep],
    ))]

_protos = aspect(implementation = _protos_impl, attr_aspects = _EDGES)

def _identifier(text):
    return "".join([letter if letter.isalnum() else "_" for letter in text.elems()])

def _library_of(owner):
    """Each `main` has a library of its own, so that the linker cannot take another program's."""
    return "sconce_" + _identifier(owner.package) if owner.name == "main" else "sconce"

def _sconce_sdk_impl(ctx):
    files = {"lib/cmake/Sconce/" + file.basename: file for file in ctx.files._cmake} | credits(ctx)
    objects = {}
    symbols = {}
    lines = []
    for target, name in ctx.attr.targets.items():
        for header in target[CcInfo].compilation_context.headers.to_list():
            if not header.is_source and "/sconce/" in header.path:
                files["include/sconce/" + header.path.rpartition("/sconce/")[2]] = header
        for path, proto in target[_ProtosInfo].files.to_list():
            files["include/" + path] = proto

        mains = {}
        kept = []
        flags = []
        for linked in target[CcInfo].linking_context.linker_inputs.to_list():
            flags += linked.user_link_flags
            for library in linked.libraries:
                for file in library.pic_objects or library.objects:
                    objects[file] = _library_of(linked.owner)
                    if objects[file] != "sconce":
                        mains[objects[file]] = True
                    if library.alwayslink:
                        symbols[file] = "sconce_keep_" + _identifier(linked.owner.package + file.path.partition("/_objs")[2])
                        kept.append(symbols[file])
        lines.append("target %s MAIN %s KEEP %s" % (name, " ".join(mains.keys()), " ".join(kept)))
        lines.append("flags %s %s" % (name, " ".join(flags)))

    lines += ["file %s %s" % (place, file.path) for place, file in files.items()]
    lines += ["object %s %s" % (library, file.path) for file, library in objects.items()]
    lines += ["keep %s %s" % (symbol, file.path) for file, symbol in symbols.items()]
    manifest = ctx.actions.declare_file(ctx.label.name + ".manifest")
    ctx.actions.write(manifest, "\n".join(lines) + "\n")
    return pack(ctx, ctx.attr.folder, [manifest.path], [manifest] + files.values() + objects.keys())

sconce_sdk = rule(
    implementation = _sconce_sdk_impl,
    doc = "Makes FOLDER.tar.gz, in which `find_package(Sconce)` finds `Sconce::NAME` for each of `targets`.",
    attrs = PACKING_ATTRS | {
        "folder": attr.string(mandatory = True),
        "targets": attr.label_keyed_string_dict(aspects = [_protos], providers = [CcInfo], doc = "Libraries to their NAMEs."),
        "_cmake": attr.label_list(allow_files = True, default = [":cmake_package"]),
        "_pack": attr.label(allow_single_file = True, default = ":pack_sdk.sh"),
    },
)
