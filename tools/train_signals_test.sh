#!/usr/bin/env bash
# Usage: train_signals_test.sh TRAIN
#
# Checks what only a real process shows: signals, exit statuses and the folder's lock.
set -euo pipefail

readonly train=$PWD/$1
cd "$TEST_TMPDIR"
readonly endless=(trainer.max_epochs=-1 checkpoint.every_n_steps=1000000000 trainer.check_val_every_n_epoch=1000000)
pid=
trap '[[ -z $pid ]] || kill -KILL "$pid"' EXIT

fail() {
  echo "FAILED: $1" >&2
  cat output >&2
  exit 1
}

lines() {
  if [[ -f $1/metrics.jsonl ]]; then wc -l <"$1/metrics.jsonl"; else echo 0; fi
}

# Usage: start RUN_DIR. Returns once the run has logged a step beyond its newest checkpoint.
start() {
  local -r before=$(lines "$1")
  "$train" --run_dir="$1" "${endless[@]}" >output 2>&1 &
  pid=$!
  until (($(lines "$1") > before)); do
    kill -0 "$pid" || fail "the run ended"
    sleep 0.02
  done
}

# Usage: expect_exit STATUS
expect_exit() {
  local status=0
  wait "$pid" || status=$?
  pid=
  ((status == $1)) || fail "exit status $status, not $1"
}

for signal in TERM INT USR1; do
  start run
  kill -"$signal" "$pid"
  expect_exit $((128 + $(kill -l "$signal")))
  step=$(sed -n 's/^  "step": \([0-9]*\),$/\1/p' run/summary.json)
  [[ -d run/checkpoints/$(printf 'step_%09d' "$step") ]] || fail "SIG$signal did not save step $step"
done
grep -q 'Resuming at step' output || fail "it did not resume"

start run
status=0
"$train" --run_dir=run "${endless[@]}" 2>second || status=$?
if ((status != 2)) || ! grep -q 'another process' second; then fail "a second process was let in"; fi

kill -USR2 "$pid"
until grep -q 'Saving step' output; do
  kill -0 "$pid" || fail "SIGUSR2 ended the run"
  sleep 0.02
done

kill -KILL "$pid"
expect_exit 137
"$train" --run_dir=run trainer.max_epochs=1 >output 2>&1 || fail "a dead run's lock was in the way"

# A limit on file size stands in for a full disk.
status=0
(ulimit -f 200 && "$train" --run_dir=full model.hidden=2048 trainer.max_epochs=2 trainer.enable_progress_bar=false) >output 2>&1 ||
  status=$?
if ((status != 1)) || ! grep -q 'could not save' output; then fail "a failed save gave status $status"; fi

status=0
"$train" --run_dir=closed trainer.max_steps=1 <&- >&- 2>&- || status=$?
((status == 1)) || fail "a closed output gave status $status"
[[ -f closed/summary.json && ! -s closed/lock ]] || fail "a closed output harmed the run"
"$train" --version >/dev/full 2>output && fail "a full output was no failure"

# The pipe is full before the run starts, and this shell never reads it.
mkfifo pipe
exec 3<>pipe
dd if=/dev/zero of=pipe bs=4096 oflag=nonblock 2>/dev/null || true
"$train" --run_dir=stalled "${endless[@]}" >pipe 2>&1 &
pid=$!
until [[ -f stalled/config.txtpb ]]; do
  kill -0 "$pid" || fail "the run ended"
  sleep 0.02
done
kill -TERM "$pid"
expect_exit 143
[[ -f stalled/summary.json ]] || fail "a stalled reader cost the run its stop"
