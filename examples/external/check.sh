#!/usr/bin/env bash
# Builds and runs a copy of this workspace twice: with Sconce from a git URL, and from an archive.
# Both hold the working tree, with changes that are not yet committed.
set -euo pipefail

example=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
root=$(readlink -f "$example/../..")
scratch=$(mktemp -d)
readonly example root scratch

clean_up() {
  if [[ -e $scratch/acme/WORKSPACE ]]; then (cd "$scratch/acme" && "$root/bazelw" clean --expunge); fi
  rm -rf "$scratch"
}
trap clean_up EXIT

fail() {
  echo "FAILED: $1" >&2
  exit 1
}

# Usage: expect PATTERN COMMAND...
expect() {
  local output
  output=$("${@:2}") || fail "${*:2} exited with $?"
  grep -Eq "$1" <<<"$output" || fail "${*:2} printed no '$1' in: $output"
}

snapshot() {
  git init --quiet "$scratch/sconce"
  (cd "$root" && git ls-files -z --cached --others --exclude-standard |
    tar --null --files-from=- --ignore-failed-read -cf -) | tar -xf - -C "$scratch/sconce"
  git -C "$scratch/sconce" add --all
  git -C "$scratch/sconce" -c user.name=check -c user.email= -c commit.gpgsign=false \
    commit --quiet --no-verify --message=Snapshot
  git -C "$scratch/sconce" archive --prefix=sconce/ --output="$scratch/sconce.tar.gz" HEAD
}

# Usage: check_with FILE RULE ARGUMENTS. RULE, from Bazel's FILE, replaces the local_repository.
check_with() {
  echo "--- $2"
  {
    echo 'workspace(name = "acme")'
    echo "load('@bazel_tools//tools/build_defs/repo:$1', '$2')"
    echo "$2(name = 'sconce', $3)"
    sed -n '/^load("@sconce/,$p' "$example/WORKSPACE"
  } >WORKSPACE
  # Without a cache of downloads, each snapshot would stay on the disk. Sconce is compiled again
  # under its name here, which takes half as long without optimising.
  "$root/bazelw" build --repository_cache= --copt=-O0 //...

  expect 'test/accuracy (0\.9[4-9]|1\.0)' bazel-bin/train --config=gated.txtpb
  expect "The hidden layer's width" bazel-bin/train --help=model.gated
  expect '\(requested\)' bazel-bin/own_main gated.txtpb "runs/own_$2"
  expect '1 passed, 0 failed' bazel-bin/smoke
  expect 'OK \] Zoo/SmokeTest.Passes/gated_narrow' bazel-bin/smoke_test
  expect max_steps bazel-bin/train --config=gated.txtpb --run_dir="runs/norm_$2" trainer.max_steps=1 \
    'trainer.callbacks=[{weight_norm {}}]'
  expect acme/weight_norm cat "runs/norm_$2/metrics.jsonl"
  expect 'side: 2.5' bazel-bin/config_alone side=2.5
  expect 'area 9' bazel-bin/registry_alone
  expect 'side 8' bazel-bin/modules_alone
  expect 'run 1' bazel-bin/checkpoint_alone "runs/store_$2"
  expect 'run 2' bazel-bin/checkpoint_alone "runs/store_$2"
  expect libtorch ldd bazel-bin/modules_alone
  for program in config_alone registry_alone; do
    [[ $(ldd "bazel-bin/$program") != *lib@(torch|c10)* ]] || fail "$program links LibTorch"
  done
}

# PPO reaches its goal, and a run that was stopped on the way ends with the same weights.
check_ppo() {
  expect 'val/return (47[5-9]|4[89][0-9]|500)\.' bazel-bin/ppo ppo.txtpb runs/ppo
  expect max_steps bazel-bin/ppo ppo.txtpb runs/ppo_resumed trainer.max_steps=73
  expect 'Resuming at step 73' bazel-bin/ppo ppo.txtpb runs/ppo_resumed
  cmp runs/ppo{,_resumed}/model.safetensors || fail "the resumed PPO run ended differently"
}

snapshot
cp -R "$scratch/sconce/examples/external" "$scratch/acme"
cd "$scratch/acme"
check_with git.bzl git_repository \
  "remote = 'file://$scratch/sconce', commit = '$(git -C "$scratch/sconce" rev-parse HEAD)'"
check_with http.bzl http_archive \
  "url = 'file://$scratch/sconce.tar.gz', strip_prefix = 'sconce', sha256 = '$(sha256sum <"$scratch/sconce.tar.gz" | head -c 64)'"
check_ppo
echo "The external workspace works both ways."
