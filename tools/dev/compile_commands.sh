#!/usr/bin/env bash
# Usage: tools/dev/compile_commands.sh [BAZEL_PATTERN...]
#
# Writes compile_commands.json at the checkout's root, for clangd. Run it again after a change to a
# BUILD file or a proto.
set -euo pipefail

# shellcheck source=tools/dev/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
cd "$root"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Through this link "sconce/..." leads an editor to the real headers, not to Bazel's links to them.
include_root=$(./bazelw info output_base)/editor_include
mkdir -p "$include_root"
ln -sfn "$root" "$include_root/sconce"

cc_targets "${*:-//...}" >"$scratch/targets"
./bazelw build --show_result=0 --target_pattern_file="$scratch/targets" \
  --aspects=//tools/dev:compile_commands.bzl%compile_commands --output_groups=compile_commands \
  --aspects_parameters="checkout=$root" --aspects_parameters="include_root=$include_root"

bin=$(./bazelw info bazel-bin)
{
  echo "["
  while IFS=: read -r package name; do
    cat "$bin/${package#//}/$name.compile_commands"
  done <"$scratch/targets" | sed '$!s/$/,/'
  echo "]"
} >"$scratch/json"
mv "$scratch/json" compile_commands.json
echo "Wrote $root/compile_commands.json"
