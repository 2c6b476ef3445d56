#!/usr/bin/env bash
# Usage: sbatch --nodes=2 --ntasks-per-node=4 --time=4:00:00 srun.sh train --run_dir=RUN ...
#
# Runs one rank for each task. Two minutes before the time limit, the ranks save and the job is
# requeued.
#
# SLURM sends this signal to what srun has started, and not to this script.
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

if [[ $* != *--run_dir* ]]; then
  echo "error: give train a --run_dir, or the requeued job would start afresh" >&2
  exit 2
fi
# A bare number might requeue a whole array.
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}

# The first rank to exit must not get the others killed.
srun --kill-on-bad-exit=0 --wait=0 ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} "$@"
status=$?
((status == 128 + $(kill -l USR1))) || exit "$status"
scontrol requeue "${job:-$SLURM_JOB_ID}"
