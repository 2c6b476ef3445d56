#!/usr/bin/env bash
# Usage: [CXX=COMPILER] tools/package/check_sdk.sh [BAZEL_FLAG...]
#
# Builds the SDK and unpacks it elsewhere. With the checkout and the build's cache hidden, copies of
# examples/cmake and examples/external must build against it with g++, and run.
set -euo pipefail

# shellcheck source=tools/package/isolation.sh
source "$(dirname "${BASH_SOURCE[0]}")/isolation.sh"
readonly sdk="$scratch/some where/sconce-sdk"

# Usage: configure FOLDER [CMAKE_FLAG...]
configure() {
  isolated PATH="$PATH" cmake -S "$1" -B "$1/build" -DCMAKE_PREFIX_PATH="$sdk" \
    -DCMAKE_CXX_COMPILER="${CXX:-g++}" "${@:2}"
}

# Usage: build FOLDER
build() {
  { configure "$1" && isolated PATH="$PATH" cmake --build "$1/build"; } >"$1/log" 2>&1 ||
    fail "$1 did not build: $(<"$1/log")"
}

check_resuming() {
  local -r hello=(cmake/build/hello trainer.max_epochs=60)
  local status=0
  expect test/accuracy "${hello[@]}" --run_dir=unbroken
  # shellcheck disable=SC2016 # The inner shell expands them.
  isolated PATH="$PATH" bash -c '"$@" & until compgen -G "killed/checkpoints/step_*[0-9]" || ! kill -0 $!; do
      sleep 0.01
    done
    kill -KILL $!; wait $!' bash "${hello[@]}" --run_dir=killed &>killed.log || status=$?
  ((status == 137)) || fail "hello ended with $status before it was killed: $(<killed.log)"
  [[ ! -e killed/model.safetensors ]] || fail "hello was killed too late"
  expect 'Resuming at step' "${hello[@]}" --run_dir=killed
  cmp {unbroken,killed}/model.safetensors || fail "the resumed run ended with other weights"
}

check_component() {
  local -r train=external/build/train
  expect 'test/accuracy (0\.9[4-9]|1\.0)' $train --config=external/gated.txtpb
  expect "The hidden layer's width" $train --help=model.gated
  expect max_steps $train --config=table.txtpb data.path=rows.parquet data.target=y trainer.max_steps=5
  expect 'side: 2.5' external/build/config_alone side=2.5
  [[ $(ldd external/build/config_alone) != *lib@(torch|c10)* ]] || fail "config_alone links LibTorch"
}

# Usage: expect_refusal PATTERN LINE... The lines follow examples/cmake's CMakeLists.txt.
expect_refusal() {
  local output
  mkdir -p refused
  cp cmake/hello.cc cmake/CMakeLists.txt refused
  printf '%s\n' "${@:2}" >>refused/CMakeLists.txt
  if output=$(configure refused 2>&1); then fail "CMake accepted: ${*:2}"; fi
  grep -q "$1" <<<"$output" || fail "CMake printed no '$1' in: $output"
}

cd "$root"
./bazelw build "$@" //tools/package:sdk
mkdir "$scratch/some where"
tar -xzf "$(./bazelw info "$@" bazel-bin)/tools/package/sconce-sdk.tar.gz" -C "$scratch/some where"
cp -R examples/{cmake,external,table.txtpb} trainer/data/table/testdata/rows.parquet "$scratch"
cd "$scratch"
rm -rf {cmake,external}/build
check_isolation
for license in sconce/LICENSE 'libtorch-*' 'libabseil-*/LICENSE' 'libprotobuf-*/LICENSE' 'libstdcxx-*/COPYING3'; do
  compgen -G "$sdk/licenses/$license" >/dev/null || fail "the SDK has no licenses/$license"
done

build external &
build cmake
wait $!
expect test/accuracy cmake/build/hello
check_resuming
check_component
expect_refusal ONE_ABSEIL_PER_PROGRAM 'add_library(absl::config INTERFACE IMPORTED)' \
  'target_link_libraries(hello PRIVATE absl::config)'
expect_refusal ONE_PROTOBUF_PER_PROGRAM 'add_library(protobuf::libprotobuf INTERFACE IMPORTED)' \
  'target_link_libraries(hello PRIVATE protobuf::libprotobuf)'
expect_refusal 'built for LibTorch' 'add_library(torch INTERFACE IMPORTED)' 'set(Torch_VERSION 1.13.0)'
echo "The SDK works."
