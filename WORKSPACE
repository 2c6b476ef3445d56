workspace(name = "sconce")

load("//third_party:deps.bzl", "sconce_deps", "sconce_offline_builtins")

sconce_offline_builtins()

sconce_deps()

register_toolchains("//third_party:toolchain")
