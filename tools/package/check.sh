#!/usr/bin/env bash
# Usage: tools/package/check.sh [BAZEL_FLAG...]
#
# Builds both archives and unpacks them elsewhere. With an empty environment, and with the checkout
# and the build's cache hidden, each must train the digits, read Parquet and pass the smoke test.
# Hiding them takes bubblewrap or unshare, and a kernel that allows user namespaces.
set -euo pipefail

# shellcheck source=tools/package/isolation.sh
source "$(dirname "${BASH_SOURCE[0]}")/isolation.sh"
readonly thin_limit=40000000
readonly full="$scratch/some where/sconce" thin="$scratch/some where/sconce-thin"

# Usage: expect_refusal PATTERN [NAME=VALUE...] COMMAND...
expect_refusal() {
  local output status=0
  output=$(isolated "${@:2}" 2>&1) || status=$?
  ((status == 2)) || fail "${*:2} exited with $status, not 2: $output"
  grep -Eq "$1" <<<"$output" || fail "${*:2} printed no '$1' in: $output"
}

# Usage: check_tools FOLDER [NAME=VALUE...]
check_tools() {
  local -r run=runs/${1##*/}
  expect "^LibTorch: .* in $full/lib$" "${@:2}" "$1/bin/train" --version
  expect 'test/accuracy (0\.9[4-9]|1\.0)' "${@:2}" "$1/bin/train" --run_dir="$run" \
    --config="$1/examples/digits.txtpb"
  expect max_steps "${@:2}" "$1/bin/train" trainer.{accelerator=cpu,devices=2,max_steps=5}
  expect max_steps "${@:2}" "$1/bin/train" --config="$1/examples/table.txtpb" data.path=rows.parquet \
    data.target=y trainer.max_steps=5
  expect 'weight' "${@:2}" "$1/bin/checkpoint" inspect "$run"
  expect ' passed, 0 failed' "${@:2}" "$1/bin/smoke"
  for license in sconce/LICENSE 'libprotobuf-*/LICENSE' 'libstdcxx-*/COPYING3'; do
    compgen -G "$1/licenses/$license" >/dev/null || fail "$1 has no licenses/$license"
  done
}

cd "$root"
./bazelw build "$@" //tools/package:full //tools/package:thin
archives=$(./bazelw info "$@" bazel-bin)/tools/package
mkdir "$scratch/some where"
for name in sconce sconce-thin; do
  tar -xzf "$archives/$name.tar.gz" -C "$scratch/some where"
  echo "$name.tar.gz: $(($(stat --format=%s "$archives/$name.tar.gz") / 1000000)) MB," \
    "$(du --summarize --apparent-size --block-size=MB "$scratch/some where/$name" | cut -dM -f1) MB unpacked"
done
(($(stat --format=%s "$archives/sconce-thin.tar.gz") < thin_limit)) || fail "the thin archive is too large"

cp trainer/data/table/testdata/rows.parquet "$scratch"
cd "$scratch"
check_isolation
check_tools "$full"
# MKL opens another library of kernels for each kind of processor.
for instructions in SSE4_2 AVX2; do
  expect max_steps MKL_ENABLE_INSTRUCTIONS=$instructions "$full/bin/train" trainer.{stock_kernels=true,max_steps=5}
done

# The full archive stands in for an installed LibTorch.
check_tools "$thin" LIBTORCH_ROOT="$full"
expect Sconce: CONDA_PREFIX="$full" "$thin/bin/train" --version
expect_refusal 'needs an installed LibTorch' PATH=/usr/bin:/bin PYTHONHOME=/none "$thin/bin/train"
expect_refusal 'has no lib/libtorch_cpu.so' LIBTORCH_ROOT="$scratch" "$thin/bin/train"
mkdir -p "$full/include/torch/headeronly"
printf '#define TORCH_VERSION_%s\n' 'MAJOR 1' 'MINOR 13' >"$full/include/torch/headeronly/version.h"
expect_refusal 'is LibTorch 1\.13' LIBTORCH_ROOT="$full" "$thin/bin/train"
echo "Both archives work."
