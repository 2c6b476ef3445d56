#!/bin/sh
# Starts the program of this name in ../libexec, on an installed LibTorch. It takes the one in
# LIBTORCH_ROOT or, if that is not set, the first that fits of CONDA_PREFIX's and python3's.
set -eu

version=@VERSION@
libraries='@LIBRARIES@'
self=$(readlink -f "$0")
package=${self%/bin/*}
faults=

# Usage: try SOURCE ROOT. Sets `folder` to ROOT's libraries, or adds to `faults` why they do not fit.
try() {
  folder=
  fault=
  if [ -e "$2/lib/libtorch_cpu.so" ]; then
    # conda's site-packages/torch has only links to the environment's libraries.
    folder=$(dirname "$(readlink -f "$2/lib/libtorch_cpu.so")")
    for library in $libraries; do
      [ -e "$folder/$library" ] || fault="has no $library"
    done
    for header in "$folder"/../include/torch/csrc/api/include/torch/version.h \
      "$folder"/../include/torch/headeronly/version.h; do
      [ -e "$header" ] || continue
      found=$(sed -n 's/^#define TORCH_VERSION_M[AI][JN]OR //p' "$header" | paste -sd. -)
      [ "${found:-$version}" = "$version" ] || fault="is LibTorch $found"
    done
  else
    fault="has no lib/libtorch_cpu.so"
  fi
  [ -n "$fault" ] || return 0
  folder=
  faults="$faults
  $1 ($2) $fault."
}

folder=
if [ -n "${LIBTORCH_ROOT:-}" ]; then
  try LIBTORCH_ROOT "$LIBTORCH_ROOT"
else
  [ -z "${CONDA_PREFIX:-}" ] || try CONDA_PREFIX "$CONDA_PREFIX"
  # Importing torch would take seconds.
  find_torch='import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])'
  if [ -z "$folder" ] && torch=$(python3 -c "$find_torch" 2>/dev/null); then
    try "python3's torch" "$torch"
  fi
fi

if [ -z "$folder" ]; then
  cat >&2 <<END
${self##*/}: this package needs an installed LibTorch $version, and found none.$faults
Set LIBTORCH_ROOT to a folder whose lib/ has $libraries:
a conda environment, an unpacked LibTorch, or a wheel's site-packages/torch.
END
  exit 2
fi
# A wheel's CUDA libraries are packages of their own, which go before any toolkit's.
for cuda in "$folder"/../../nvidia/*/lib; do
  [ ! -d "$cuda" ] || folder=$folder:$cuda
done
export LD_LIBRARY_PATH="$package/lib:$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
# Wheels export parts of libstdc++, with a remove_all() that crashes, so the real one goes first.
export LD_PRELOAD="${LD_PRELOAD:+$LD_PRELOAD:}libstdc++.so.6"
exec "$package/libexec/${self##*/}" "$@"
