#!/usr/bin/env bash
# Usage: PREFIX=FOLDER OTHER=[FOLDER] pack.sh NAME.tar.gz full|thin PLACE=FILE...
#
# The action of package.bzl. Each FILE goes to its PLACE in the folder NAME; those in bin/ are
# programs. PREFIX holds the pinned packages, and OTHER is third_party/other_libtorch.sh's folder.
set -euo pipefail
shopt -s nullglob

readonly archive=$1 kind=$2
# shellcheck source=tools/package/stage.sh
source "$(dirname "${BASH_SOURCE[0]}")/stage.sh"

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
  mkdir -p "$stage/bin"
  sed "s/@VERSION@/$(libtorch_version)/; s/@LIBRARIES@/${left_out[*]}/" "$scripts/launcher.sh" >"$stage/$1"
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

write_archive
