#!/usr/bin/env bash
# Usage: write_registry.sh FOLDER ARCHIVE OUTPUT_BASE
#
# Writes a Bazel registry for check.sh, which has no network. It has Sconce's ARCHIVE as version 0.0.1,
# and stand-ins for the modules that Bazel itself asks for. Those that a C++ build reads are copied from
# the OUTPUT_BASE of a build with WORKSPACE, and the rest are empty.
set -euo pipefail

readonly registry=$1 archive=$2 fetched=$3/external

# Usage: add_module NAME VERSION SOURCE_JSON, with its MODULE.bazel as the input.
add_module() {
  mkdir -p "$registry/modules/$1/$2"
  cat >"$registry/modules/$1/$2/MODULE.bazel"
  echo "$3" >"$registry/modules/$1/$2/source.json"
}

# Usage: add_stand_in NAME VERSION
add_stand_in() {
  local -r source=$registry/stand_ins/$1-$2
  if [[ -d $fetched/$1 ]]; then cp -RL "$fetched/$1" "$source"; else mkdir "$source"; fi
  echo "module(name = '$1', version = '$2')" >"$source/MODULE.bazel"
  [[ $1 != platforms ]] ||
    echo "use_repo(use_extension('//host:extension.bzl', 'host_platform'), 'host_platform')" >>"$source/MODULE.bazel"
  add_module "$1" "$2" "{\"type\": \"local_path\", \"path\": \"$source\"}" <"$source/MODULE.bazel"
}

mkdir -p "$registry/stand_ins"
echo '{}' >"$registry/bazel_registry.json"
sed -En 's/^bazel_dep\(name = "([^"]*)", version = "([^"]*)".*/\1 \2/p' "$fetched/bazel_tools/MODULE.bazel" |
  while read -r name version; do add_stand_in "$name" "$version"; done
# What Bazel's other built-in module, local_config_platform, asks for.
add_stand_in platforms 0.0.7

integrity=sha256-$(sha256sum <"$archive" | head -c 64 | tr a-f A-F | basenc --base16 --decode | base64)
tar -xzOf "$archive" sconce/MODULE.bazel | sed 's/^module(name = "sconce"/&, version = "0.0.1"/' |
  add_module sconce 0.0.1 "{\"url\": \"file://$archive\", \"strip_prefix\": \"sconce\", \"integrity\": \"$integrity\"}"
