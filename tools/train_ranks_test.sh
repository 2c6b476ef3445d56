#!/usr/bin/env bash
# Usage: train_ranks_test.sh TRAIN
#
# Checks the processes that `train` starts itself, and those that SLURM would.
set -euo pipefail

readonly train=$PWD/$1
cd "$TEST_TMPDIR"
readonly two=(trainer.devices=2 trainer.accelerator=cpu 'model.hidden=[8]')
launcher=
ranks=()
trap '[[ -z $launcher ]] || kill -KILL "$launcher"' EXIT

fail() {
  echo "FAILED: $1" >&2
  cat output >&2
  exit 1
}

expect_once() {
  [[ $(grep -c "$1" output) == 1 ]] || fail "'$1' was not said once"
}

# Usage: start RUN_DIR [OVERRIDE...]. Returns once the run has logged.
start() {
  "$train" --run_dir="$1" "${two[@]}" trainer.max_epochs=-1 "${@:2}" >output 2>&1 &
  launcher=$!
  until [[ -s $1/metrics.jsonl ]]; do
    kill -0 "$launcher" || fail "the run ended"
    sleep 0.05
  done
  read -ra ranks <<<"$(grep -ls "^PPid:\s$launcher$" /proc/[0-9]*/status | cut -d/ -f3 | sort -n | xargs)"
  ((${#ranks[@]} == 2)) || fail "it has ${#ranks[@]} ranks"
}

is_running() {
  grep -qs '^State:\s[^Z]' "/proc/$1/status"
}

# Usage: expect_exit STATUS
expect_exit() {
  local status=0 rank
  wait "$launcher" || status=$?
  launcher=
  ((status == $1)) || fail "exit status $status, not $1"
  for rank in "${ranks[@]}"; do
    for _ in {1..100}; do if is_running "$rank"; then sleep 0.1; fi; done
    ! is_running "$rank" || fail "process $rank was left behind"
  done
}

expect_loopback_only() {
  local inodes addresses
  inodes=$(find "${ranks[@]/#//proc/}" -path '*/fd/*' -lname 'socket:*' -printf '%l\n' 2>/dev/null | tr -dc '0-9\n' || true)
  addresses=$(cat /proc/net/tcp* | awk '$4 == "0A" { print $10, $2 }' | grep -wF "$inodes") || fail "nothing listens"
  ! grep -v ' 0100007F:' <<<"$addresses" || fail "a rank listens beyond 127.0.0.1"
}

"$train" --run_dir=whole "${two[@]}" trainer.max_epochs=2 >output 2>&1 || fail "it did not train"
expect_once "Ranks: 2 on one machine, with a global batch of 64"
expect_once "Finished at step 40"

# A terminal sends Ctrl-C to every process.
start stopped
expect_loopback_only
kill -INT "$launcher" "${ranks[@]}"
expect_exit 130
expect_once "Stopped by signal 2"

# `timeout` signals its child, and then the child's group.
start echoed
kill -INT "$launcher" "$launcher" "${ranks[@]}"
expect_exit 130
expect_once "Stopped by signal 2"

start killed
kill -KILL "${ranks[1]}"
expect_exit 1
expect_once "rank 1 was killed by signal 9"

start hung trainer.rank_timeout_seconds=8
kill -STOP "${ranks[1]}"
expect_exit 1
expect_once "rank 1 did not answer"

start orphaned
kill -KILL "$launcher"
expect_exit 137

"$train" --run_dir=whole "${two[@]}" seed=5 >output 2>&1 && fail "another seed was accepted"
(($? == 2)) || fail "a refusal's exit status is not 2"
expect_once "cannot go on with seed"

"$train" --run_dir=sweep "${two[@]}" trainer.max_steps=2 \
  'sweep={axis { path: "trainer.devices" values: ["1", "2"] }}' >output 2>&1 || fail "the sweep failed"
expect_once "Ranks: 2"

"$train" --run_dir=refused/sweep "${two[@]}" data=idx data.path=nowhere \
  'sweep={axis { path: "seed" values: "1" }}' >output 2>&1 && fail "missing data was accepted"
(($? == 2)) || fail "a sweep's bad input does not exit with 2"
[[ ! -e refused ]] || fail "a sweep's bad input left a folder"

# This launcher does not say that its ranks share a machine, and names an interface.
ranks=()
for rank in 0 1; do
  RANK=$rank WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=$((10000 + $$ % 5000)) GLOO_SOCKET_IFNAME=elsewhere \
    "$train" --run_dir=bare trainer.accelerator=cpu trainer.max_epochs=-1 >>output 2>&1 &
  ranks+=($!)
done
launcher=${ranks[0]}
until [[ -s bare/metrics.jsonl ]]; do
  kill -0 "$launcher" || fail "the run ended"
  sleep 0.05
done
expect_loopback_only
kill -TERM "$launcher"
expect_exit 143

export SLURM_NTASKS=2 SLURM_NNODES=1 SLURM_NODELIST=localhost SLURM_JOB_ID=$$
SLURM_PROCID=1 SLURM_LOCALID=1 "$train" --run_dir=slurm "${two[@]}" trainer.max_epochs=2 &
launcher=$!
SLURM_PROCID=0 SLURM_LOCALID=0 "$train" --run_dir=slurm "${two[@]}" trainer.max_epochs=2 >output 2>&1 ||
  fail "it did not train under SLURM"
expect_exit 0
cmp {slurm,whole}/model.safetensors || fail "SLURM's run differs"
