# shellcheck shell=bash
# What the scripts in this folder share.

root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
readonly root

# Usage: cc_targets PATTERNS [BAZEL_FLAG...]
#
# Prints the C++ targets that the space-separated PATTERNS match in the current workspace, "manual"
# ones too, with the libraries in which rules.bzl puts their programs' sources.
cc_targets() {
  "$root/bazelw" query --noshow_progress --ui_event_filters=-info "${@:2}" "
    let matched = set($1) in
    kind('cc_(binary|library|test) rule', \$matched) +
    filter('_objects$', labels(deps, kind('cc_(binary|test) rule', \$matched)))"
}
