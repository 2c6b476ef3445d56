# shellcheck shell=bash disable=SC2154 # The script that sources this sets archive and kind.
# What pack.sh and pack_sdk.sh share: the folder `stage`, which they fill and which becomes `archive`.

readonly prefix=${PREFIX:?} other=${OTHER:-}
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

libtorch_version() {
  awk '$2 ~ /^TORCH_VERSION_M(AJ|IN)OR$/ { print $3 }' \
    "${other:-$prefix}/include/torch/headeronly/version.h" | paste -sd.
}

write_archive() {
  # On LibTorch's 900 MB, gzip's default level would take a minute more.
  local level=6
  [[ $kind == thin ]] || level=1
  tar --create --directory="$scratch" --sort=name --owner=0 --group=0 --numeric-owner \
    --mode=u+w,go=u-w --mtime=2000-01-01T00:00Z "$top" | gzip --no-name "-$level" >"$archive"
}
