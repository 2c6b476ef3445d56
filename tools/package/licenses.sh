# shellcheck shell=bash disable=SC2154 # stage.sh and libraries.sh set what this reads.
# The part of packing that fills licenses/, with a folder for each package that the archive draws on.

# Usage: copy_licenses PACKAGE FILE_OR_FOLDER...
copy_licenses() {
  mkdir -p "$stage/licenses/$1"
  cp -RL "${@:2}" "$stage/licenses/$1"
}

# Usage: add_conda_license RECORD, a file in conda-meta.
add_conda_license() {
  local -r package=$(basename "$1" .json)
  local files=("$prefix/licenses/$package"/*)
  [[ ! -d $stage/licenses/$package ]] || return 0
  case $package in
    # GCC's libraries come with their exception, but without the licence to which it is one.
    libgcc-[0-9]* | libstdcxx-[0-9]*)
      files=("$prefix"/licenses/binutils-*/COPYING3 "$prefix"/share/licenses/gcc-libs/*)
      ;;
  esac
  ((${#files[@]} > 0)) ||
    die "the licence of $package was not kept when it was installed. Delete $prefix, and build again."
  copy_licenses "$package" "${files[@]}"
}

# Usage: add_other_license FILE, which belongs to another LibTorch or came with it.
add_other_license() {
  local -r root=$(readlink -f "$other/torch")
  local -r packages=$(dirname "$root")
  local record files=()
  for record in "$packages"/*.dist-info/RECORD; do
    grep -qF "${1#"$packages"/}," "$record" || continue
    record=$(dirname "$record")
    files=("$record"/licenses/* "$record"/{LICENSE,License,NOTICE}* "$(dirname "$1")"/../LICENSE*)
    # The metadata at least names the licence, where a wheel has no file for it.
    ((${#files[@]} > 0)) || files=("$record/METADATA")
    copy_licenses "$(basename "$record" .dist-info)" "${files[@]}"
    return
  done
  files=("$root"/{LICENSE,NOTICE}*)
  ((${#files[@]} > 0)) ||
    die "found no licence for $1. Put those of that LibTorch and its libraries in $root/LICENSE."
  copy_licenses libtorch "${files[@]}"
}

add_licenses() {
  local -r home=$(readlink -f "$prefix")
  local file record
  # The programs hold code from these headers.
  for record in "$prefix"/conda-meta/{cli11,nlohmann_json,fmt,libarrow,xxhash}-[0-9]*.json; do add_conda_license "$record"; done
  for file in "${!copied[@]}" "$(readlink -f "${other:-$prefix}${other:+/torch}/lib/libc10.so")"; do
    if [[ $file == "$home"/* ]]; then
      record=$(grep -lF "\"${file#"$home"/}\"" "$prefix"/conda-meta/*.json) || die "no package owns $file."
      add_conda_license "${record%%$'\n'*}"
    else
      add_other_license "$file"
    fi
  done
}
