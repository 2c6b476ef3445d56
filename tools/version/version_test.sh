#!/usr/bin/env bash
# Usage: version_test.sh WORKSPACE_STATUS TOOL...
set -euo pipefail

readonly workspace_status=$PWD/$1

# Usage: expect PATTERN TEXT
expect() {
  grep -Eqx "$1" <<<"$2" || {
    echo "FAILED: no line is '$1' in: $2" >&2
    exit 1
  }
}

for tool in "${@:2}"; do
  version=$(ATEN_CPU_CAPABILITY=default CUDA_VISIBLE_DEVICES='' "$tool" --version)
  expect 'Sconce: +([0-9a-f]{12,}(-modified)?|unknown)' "$version"
  expect 'LibTorch: +2\.[0-9]+\.[0-9]+, .*, in /.*' "$version"
  expect 'Processor: +.+, vector level (DEFAULT|NO AVX)' "$version"
  expect 'GPUs: +none' "$version"
  expect '.*--version.*' "$("$tool" --help)"
done

cd "$TEST_TMPDIR"
expect '' "$("$workspace_status")"
git init --quiet .
expect '' "$("$workspace_status")"
echo first >file
git add file
git -c user.name=test -c user.email= -c commit.gpgsign=false commit --quiet --no-verify --message=First
commit=$(git rev-parse HEAD | head -c 12)
expect "STABLE_SCONCE_COMMIT $commit" "$("$workspace_status")"
echo second >file
expect "STABLE_SCONCE_COMMIT $commit-modified" "$("$workspace_status")"
mkdir copy
expect '' "$(cd copy && "$workspace_status")"
