#!/usr/bin/env bash
# Usage: tools/reference/check_torchrun.sh TRAIN
#
# Trains the digits under two torchrun agents, in a network namespace that has only loopback. It
# kills a rank, lets them restart the job, and compares the result with an unbroken run's.
# Needs torchrun, unshare and ip.
set -euo pipefail

train=$(readlink -f "${1:?usage: check_torchrun.sh TRAIN}")
if [[ ${2:-} != inside ]]; then
  exec unshare --map-root-user --net "$0" "$train" inside
fi
ip link set lo up
scratch=$(mktemp -d)
readonly train scratch
readonly run=(model.dropout=0.1 trainer.max_epochs=100 trainer.accelerator=cpu trainer.threads=1)
agents=()
trap 'kill "${agents[@]}" 2>/dev/null || true; rm -rf "$scratch"' EXIT

fail() {
  tail -n 40 "$scratch"/node*.log >&2
  echo "FAILED: $1" >&2
  exit 1
}

start_node() {
  torchrun --no-python --nnodes=2 --nproc-per-node=1 --max-restarts=3 --rdzv-backend=c10d \
    --rdzv-endpoint=127.0.0.1:29400 --local-addr=127.0.0.1 --rdzv-id=check \
    "$train" --run_dir="$scratch/broken" "${run[@]}" >"$scratch/node$1.log" 2>&1 &
  agents+=($!)
}

"$train" --run_dir="$scratch/unbroken" trainer.devices=2 "${run[@]}" >/dev/null
start_node 0
start_node 1
until compgen -G "$scratch/broken/checkpoints/step_*" >/dev/null; do
  kill -0 "${agents[@]}" || fail "torchrun ended before the first checkpoint"
  sleep 0.05
done
kill -KILL "$(pgrep --parent "${agents[1]}" --full "^$train")"
for agent in "${agents[@]}"; do wait "$agent" || fail "torchrun failed"; done
agents=()

grep -h "^Ranks: 2 on 2 machines" "$scratch"/node*.log || fail "it did not see two nodes"
grep -h "^Resuming at step" "$scratch"/node*.log || fail "it did not resume"
grep -h "^error: " "$scratch"/node*.log || fail "the lost rank was not named"
for file in model.safetensors metrics.jsonl; do
  cmp "$scratch"/{broken,unbroken}/$file || fail "$file differs"
done
echo "After the restart, weights and metrics equal an unbroken run's."
