#!/usr/bin/env bash
# Usage: sbatch --nodes=2 --gpus-per-node=4 --time=4:00:00 torchrun.sh 4 train --run_dir=RUN ...
#
# Runs torchrun on each machine with the given number of ranks, which it restarts after a failure.
# Two minutes before the time limit, the ranks save and the job is requeued.
#
# SLURM sends this signal to the agents and their ranks, and not to this script.
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --ntasks-per-node=1
set -u

if [[ $* != *--run_dir* ]]; then
  echo "error: give train a --run_dir, or the requeued job would start afresh" >&2
  exit 2
fi

# An agent would die of the signal or, with --signals-to-handle, kill ranks that save for over 30 s.
agent() {
  trap '' USR1
  exec torchrun "$@"
}

# A stop for the signal is reported as success, so that the agent does not restart the ranks.
rank() {
  # The agent signals the whole group, and then waits only for this shell.
  trap : TERM INT
  "$@"
  local status=$?
  ((status == 128 + $(kill -l USR1))) || return "$status"
  # A bare number might requeue a whole array.
  local job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
  ((RANK != 0)) || scontrol requeue "${job:-$SLURM_JOB_ID}"
}

export -f agent rank
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun --export=ALL ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
  bash -c 'agent "$@"' agent --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="$1" --max-restarts=3 \
  --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" \
  --rdzv-endpoint="${MASTER_ADDR:-$first}:${MASTER_PORT:-$((15000 + SLURM_JOB_ID % 15000))}" \
  --no-python bash -c 'rank "$@"' rank "${@:2}"
