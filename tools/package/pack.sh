#!/usr/bin/env bash
# Usage: PREFIX=FOLDER OTHER=[FOLDER] pack.sh NAME.tar.gz full|thin PLACE=FILE...
#
# The action of package.bzl. Each FILE goes to its PLACE in the folder NAME; those in bin/ are
# programs. PREFIX holds the pinned packages, and OTHER is third_party/other_libtorch.sh's folder.
set -euo pipefail
shopt -s nullglob

readonly archive=$1 kind=$2 prefix=${PREFIX:?} other=${OTHER:-}
scripts=$(dirname "${BASH_SOURCE[0]}")
top=$(basename "$archive" .tar.gz)
scratch=$(mktemp -d "$archive.XXXXXX")
readonly scripts top scratch stage=$scratch/$top
trap 'rm -rf "$scratch"' EXIT

die() {
  echo "sconce: $*" >&2
  exit 1
}

# shellcheck source=tools/package/libraries.sh
source "$scripts/libraries.sh"
# shellcheck source=tools/package/licenses.sh
source "$scripts/licenses.sh"

# Usage: add_file FILE PLACE
add_file() {
  install -D --mode=644 "$1" "$stage/$2"
}

# Usage: add_program FILE PLACE. Overwrites its search path, which names this machine's cache.
add_program() {
  # shellcheck disable=SC2016 # The loader expands it.
  local -r copy=$stage/$2 relative='$ORIGIN/../lib'
  local old offset
  mkdir -p "$(dirname "$copy")"
  "$prefix/bin/llvm-strip" --strip-debug -o "$copy" "$1"
  chmod 755 "$copy"
  old=$(dynamic_entries "$copy" 'RPATH|RUNPATH')
  ((${#old} >= ${#relative})) || die "$1 was not linked by Sconce's toolchain."
  offset=$(grep --text --byte-offset --only-matching --max-count=1 --fixed-strings -- "$old" "$copy")
  {
    printf %s "$relative"
    head -c $((${#old} - ${#relative})) /dev/zero
  } | dd of="$copy" bs=1 seek="${offset%%:*}" conv=notrunc status=none
  [[ $(dynamic_entries "$copy" 'RPATH|RUNPATH') == "$relative" ]] || die "could not relocate $1."
}

# Usage: add_launcher PLACE
add_launcher() {
  local -r header=${other:-$prefix}/include/torch/headeronly/version.h
  local version
  version=$(awk '$2 ~ /^TORCH_VERSION_M(AJ|IN)OR$/ { print $3 }' "$header" | paste -sd.)
  mkdir -p "$stage/bin"
  sed "s/@VERSION@/$version/; s/@LIBRARIES@/${left_out[*]}/" "$scripts/launcher.sh" >"$stage/$1"
  chmod 755 "$stage/$1"
}

programs=()
for entry in "${@:3}"; do
  [[ $entry != bin/* ]] || programs+=("${entry#*=}")
done
add_libraries "${programs[@]}"
add_licenses

for entry in "${@:3}"; do
  place=${entry%%=*}
  if [[ $place != bin/* ]]; then
    add_file "${entry#*=}" "$place"
  elif [[ $kind == full ]]; then
    add_program "${entry#*=}" "$place"
  else
    add_program "${entry#*=}" "libexec/${place#bin/}"
    add_launcher "$place"
  fi
done

# On the full archive's 900 MB, gzip's default level would take a minute more.
level=6
[[ $kind == thin ]] || level=1
tar --create --directory="$scratch" --sort=name --owner=0 --group=0 --numeric-owner \
  --mode=u+w,go=u-w --mtime=2000-01-01T00:00Z "$top" | gzip --no-name "-$level" >"$archive"
