#!/usr/bin/env bash
# Builds and runs a copy of this workspace with Sconce from a git URL and from an archive, which share
# their objects, and a part of it with Sconce from a Bzlmod registry. Each holds the working tree, with
# changes that are not yet committed.
set -euo pipefail

example=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
root=$(readlink -f "$example/../..")
scratch=$(mktemp -d)
readonly example root scratch

clean_up() {
  if [[ -e $scratch/acme/bazelw ]]; then (cd "$scratch/acme" && ./bazelw clean --expunge); fi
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

# Usage: expect_failure PATTERN COMMAND...
expect_failure() {
  local output
  if output=$("${@:2}" 2>&1); then fail "${*:2} succeeded"; fi
  grep -Eq "$1" <<<"$output" || fail "${*:2} printed no '$1' in: $output"
}

# Without a cache of downloads, each snapshot would stay on the disk. Sconce is compiled again under
# its name here, which takes half as long without optimising.
build() {
  ./bazelw build --repository_cache= --copt=-O0 "$@"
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
  build //...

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
  [[ $(bazel-bin/train --help=model) != *resnet* && $(ldd bazel-bin/train) != *libjpeg* ]] || fail "train is not lean"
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

# Usage: check_neighbours [BAZEL_FLAG...]. Targets that are not Sconce's kind keep the system's compiler,
# and a second Abseil or Protobuf is refused.
check_neighbours() {
  expect_failure 'second Abseil: [^ ]*neighbours:helper -> [^ ]*stand_in[^ ]*:abseil' build "$@" //neighbours:two_abseils
  expect_failure 'second Protobuf' build "$@" //neighbours:two_protobufs
  if ! command -v gcc >/dev/null; then
    echo "The system's toolchain is not checked: there is no gcc."
    return
  fi
  expect_failure needs_a_sconce_macro build "$@" //neighbours:plain_with_abseil
  build "$@" --extra_toolchains=@sconce//third_party:toolchain //neighbours:plain_with_abseil
  expect 'NOT_FOUND: whole' bazel-bin/neighbours/plain_with_abseil
  build "$@" --compilation_mode=dbg //neighbours:unrelated
  expect_failure 'Assertion.*asserts are on' bazel-bin/neighbours/unrelated
  # The debugging data names the folder of each header that declares something.
  grep -qzx /usr/include bazel-bin/neighbours/unrelated || fail "/usr/include is lost"
  ./bazelw test --repository_cache= --copt=-O0 "$@" //neighbours:arguments_test
}

write_neighbours() {
  mkdir -p neighbours ../stand_in/{absl/status,google/protobuf}
  touch ../stand_in/{WORKSPACE,absl/status/status.h,google/protobuf/message.h}
  echo 'module(name = "stand_in")' >../stand_in/MODULE.bazel
  cat >../stand_in/BUILD.bazel <<'END'
package(default_visibility = ["//visibility:public"])
cc_library(name = "abseil", hdrs = ["absl/status/status.h"])
cc_library(name = "protobuf", hdrs = ["google/protobuf/message.h"])
END
  cat >neighbours/BUILD.bazel <<'END'
load("@sconce//third_party:rules.bzl", "sconce_binary", "sconce_library", "sconce_test")
cc_binary(name = "unrelated", srcs = ["unrelated.cc"])
cc_binary(name = "plain_with_abseil", srcs = ["status.cc"], deps = ["@sconce//third_party:abseil"])
cc_library(name = "helper", implementation_deps = ["@stand_in//:abseil"])
sconce_binary(name = "two_abseils", srcs = ["status.cc"], deps = [":helper"])
sconce_library(name = "two_protobufs", deps = ["@stand_in//:protobuf"])
sconce_test(name = "arguments_test", args = ["$(rootpath status.cc)"], data = ["status.cc"], env = {"WORD": "given"}, torch = False)
END
  printf '%s\n' '#include <cassert>' '#include <cstdio>' 'int main() { assert(!"asserts are on"); }' \
    >neighbours/unrelated.cc
  printf '%s\n' '#include <iostream>' '#include "absl/status/status.h"' \
    'int main() { std::cout << absl::NotFoundError("whole"); }' >neighbours/status.cc
  printf '%s\n' '#include <unistd.h>' '#include <cstdlib>' \
    'int main(int n, char** words) { return n != 2 || access(words[1], R_OK) || !getenv("WORD"); }' \
    >neighbours/arguments_test.cc
}

check_bzlmod() {
  echo "--- Bzlmod"
  "$example/write_registry.sh" "$scratch/registry" "$scratch/sconce.tar.gz" "$(./bazelw info output_base)"
  local -r flags=(--config=bzlmod --registry="file://$scratch/registry")
  # The example's own MODULE.bazel finds Sconce two folders up.
  sed -i 's|"../.."|"../sconce"|' MODULE.bazel
  build "${flags[@]}" --nobuild //:all @sconce//tools:train
  printf '%s\n' 'bazel_dep(name = "sconce", version = "0.0.1")' 'bazel_dep(name = "stand_in")' \
    'local_path_override(module_name = "stand_in", path = "../stand_in")' >MODULE.bazel
  build "${flags[@]}" //:config_alone //:registry_alone
  expect 'side: 2.5' bazel-bin/config_alone side=2.5
  expect 'area 9' bazel-bin/registry_alone
  check_neighbours "${flags[@]}"
}

snapshot
cp -R "$scratch/sconce/examples/external" "$scratch/acme"
cd "$scratch/acme"
cp "$root/bazelw" .
check_with git.bzl git_repository \
  "remote = 'file://$scratch/sconce', commit = '$(git -C "$scratch/sconce" rev-parse HEAD)'"
check_with http.bzl http_archive \
  "url = 'file://$scratch/sconce.tar.gz', strip_prefix = 'sconce', sha256 = '$(sha256sum <"$scratch/sconce.tar.gz" | head -c 64)'"
check_ppo
write_neighbours
echo 'local_repository(name = "stand_in", path = "../stand_in")' >>WORKSPACE
check_neighbours
check_bzlmod
echo "The external workspace works in all three ways."
