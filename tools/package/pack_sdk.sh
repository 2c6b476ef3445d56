#!/usr/bin/env bash
# Usage: PREFIX=FOLDER OTHER=[FOLDER] pack_sdk.sh NAME.tar.gz MANIFEST
#
# The action of sdk.bzl. PREFIX and OTHER are as for pack.sh. Each line of MANIFEST is one of:
#
#   file PLACE FILE        a file to copy
#   object LIBRARY FILE    an object file for lib/libLIBRARY.a
#   keep SYMBOL FILE       gives an object file a symbol, by which the linker is made to keep it
#   target NAME ARGUMENTS  a CMake target, with the arguments of _sconce_import
#   flags NAME FLAGS       the flags with which Bazel would link that target
set -euo pipefail
shopt -s nullglob

readonly archive=$1 manifest=$2 kind=full
# shellcheck source=tools/package/stage.sh
source "$(dirname "${BASH_SOURCE[0]}")/stage.sh"
readonly cmake=$stage/lib/cmake/Sconce

# Usage: entries KIND. Prints the rest of the manifest's lines of that kind.
entries() {
  sed -n "s/^$1 //p" "$manifest"
}

add_objects() {
  local -A marked members
  local symbol library file
  while read -r symbol file; do
    marked[$file]=$scratch/$symbol.o
    "$prefix/bin/llvm-objcopy" --add-symbol="$symbol=0,global,hidden" "$file" "${marked[$file]}"
  done < <(entries keep)
  while read -r library file; do members[$library]+="${marked[$file]:-$file} "; done < <(entries object)
  for library in "${!members[@]}"; do
    xargs "$prefix/bin/llvm-ar" qcD "$stage/lib/lib$library.a" <<<"${members[$library]}"
  done
}

# Links an empty library with each target's flags, whose header then names all that the target needs.
link_probes() {
  local name flags
  while read -r name flags; do
    read -ra flags <<<"${flags//--as-needed/--no-as-needed}"
    "$prefix/bin/clang++" -shared -fuse-ld=lld -o "$scratch/$name.probe" "${flags[@]}"
  done < <(entries flags)
}

# LibTorch has a folder of its own, which is on no search path when the user brings another.
move_libtorch_aside() {
  local file name
  mkdir -p "$stage/libtorch/lib" "$stage/libtorch/include"
  for file in "$stage"/lib/*.so*; do
    name=${file##*/}
    if [[ $name =~ ^lib(torch|c10|caffe2|mkl) ]]; then
      mv "$file" "$stage/libtorch/lib"
    else
      ln -s "../../lib/$name" "$stage/libtorch/lib"
    fi
  done
  for name in ATen c10 caffe2 fmt torch; do
    cp -RL "${other:-$prefix}/include/$name" "$stage/libtorch/include"
  done
}

# Each target's shared libraries are named by a linker script, so that any compiler links only those
# in use. Some of Abseil's register flags as they are loaded.
write_targets() {
  local name arguments library libraries
  echo "set(Sconce_LIBTORCH_VERSION $(libtorch_version))"
  echo "set(Sconce_ABSEIL_VERSION $(sed -n 's|^#define ABSL_LTS_RELEASE_VERSION ||p' "$prefix/include/absl/base/config.h"))"
  echo "set(Sconce_PROTOBUF_VERSION $("$prefix/bin/protoc" --version | cut -d' ' -f2))"
  while read -r name arguments; do
    libraries=()
    for library in $(dynamic_entries "$scratch/$name.probe" NEEDED); do
      [[ ! -e $stage/lib/$library ]] || libraries+=("\"$library\"")
      [[ $library != libtorch.so ]] || arguments+=" TORCH"
    done
    echo "INPUT(AS_NEEDED(${libraries[*]}))" >"$stage/lib/sconce_$name.ld"
    echo "_sconce_import($name $arguments)"
  done < <(entries target)
}

mkdir -p "$cmake" "$stage/include/pinned" "$stage/libexec"
while read -r place file; do add_file "$file" "$place"; done < <(entries file)
cp -RL "$prefix"/include/{absl,crc32c,gflags,glog,utf8_range.h,utf8_validity.h} "$stage/include/pinned"
mkdir "$stage/include/pinned/google"
cp -RL "$prefix/include/google/protobuf" "$stage/include/pinned/google"
cp -L "$prefix/bin/protoc" "$stage/libexec"
add_objects
link_probes
# The reader of tables names Arrow's library, which add_libraries looks for in programs.
ln -sr "$stage/lib/libsconce.a" "$scratch/code"
add_libraries "$scratch"/*.probe "$scratch/code" "$prefix/bin/protoc"
add_licenses
move_libtorch_aside
write_targets >"$cmake/SconceTargets.cmake"
write_archive
