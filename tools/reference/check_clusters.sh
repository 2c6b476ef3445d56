#!/usr/bin/env bash
# Usage: tools/reference/check_clusters.sh TRAIN
#
# Runs a SLURM cluster of two nodes, and Open MPI, in namespaces that have only loopback and whose
# processes all end with this script. It checks which ways of starting `train` make one job, and
# that each script in examples/slurm is signalled, is requeued and ends as an unbroken run does.
# Needs root, torchrun, and Debian's slurm-wlm, openmpi-bin, iproute2 and procps.
set -euo pipefail

train=$(readlink -f "${1:?usage: check_clusters.sh TRAIN}")
if [[ ${2:-} != inside ]]; then
  exec unshare --net --uts --pid --kill-child --mount-proc "$0" "$train" inside
fi
ip link set lo up
# With 127.0.0.1 alone, getaddrinfo tells SLURM that there is no IPv4.
ip address add 127.0.0.2/8 dev lo
hostname localhost
examples=$(readlink -f "$(dirname "$0")/../../examples/slurm")
scratch=$(mktemp -d)
readonly train examples scratch
readonly run=(model.dropout=0.1 trainer.accelerator=cpu trainer.threads=1 trainer.max_epochs=40)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM
cd "$scratch"

fail() {
  tail -n 30 ./*.log >&2
  echo "FAILED: $1" >&2
  exit 1
}

# Usage: await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + 180))
  until "${@:2}" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "waited in vain for $1"
    sleep 0.1
  done
}

nodes_are_idle() { [[ $(sinfo --noheader --format='%D %t') == "2 idle" ]]; }
job_has_ended() { [[ -z $(squeue --noheader --jobs="$1") ]]; }
was_requeued() { [[ $(scontrol show job "$1") == *Restarts=1\ * ]]; }

start_slurm() {
  export SLURM_CONF=$scratch/slurm.conf
  cat >"$SLURM_CONF" <<END
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
# A requeued job waits this many seconds.
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
LaunchParameters=use_interactive_step
SlurmdParameters=config_overrides
MailProg=/bin/true
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool_%n
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/%n.pid
NodeName=node[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[7001-7002] CPUs=2
PartitionName=all Nodes=ALL Default=YES
END
  mkdir state spool_node{1,2}
  slurmctld -D >slurmctld.log 2>&1 &
  for node in node{1,2}; do slurmd -D -N "$node" >"$node.log" 2>&1 & done
  await "SLURM to start" nodes_are_idle
}

expect_unbroken_result() {
  for file in model.safetensors metrics.jsonl; do
    cmp {"$1",unbroken}/$file || fail "$1: $file differs"
  done
}

# Usage: expect_one_job NAME LAUNCHER...
expect_one_job() {
  "${@:2}" "$train" --run_dir="$1" "${run[@]}" >"$1.log" 2>&1 || fail "$1 failed"
  expect_unbroken_result "$1"
  echo "$1: two ranks make one job."
}

# Usage: expect_alone NAME COMMAND... The command's shell must run $ALONE, on a terminal if need be.
expect_alone() {
  SHELL=/bin/bash ALONE="${train@Q} --run_dir=$1 trainer.max_steps=2 trainer.rank_timeout_seconds=10; exit" \
    script --quiet --return --command "${*:2}" >"$1.log" /dev/null </dev/null || fail "$1 failed"
  [[ -f $1/model.safetensors ]] || fail "$1 did not train"
  ! grep "^Ranks:" "$1/train.log" || fail "$1 was not alone"
  echo "$1: one process."
}

# Usage: expect_requeue NAME SBATCH_ARGUMENT...
expect_requeue() {
  local job ranks
  job=$(sbatch --parsable --nodes=2 --time=60 --output="$1.log" "${@:2}" "$train" --run_dir="$1" "${run[@]}")
  await "$1 to save" compgen -G "$1/checkpoints/step_*"
  # SLURM looks at time limits only twice a minute, so the ranks are held. It wakes them to signal.
  mapfile -t ranks < <(pgrep --full "^$train")
  kill -STOP "${ranks[@]}"
  scontrol update JobId="$job" TimeLimit=2
  await "$1 to be requeued" was_requeued "$job"
  scontrol update JobId="$job" TimeLimit=60
  await "$1 to end" job_has_ended "$job"
  [[ $(scontrol show job "$job") == *JobState=COMPLETED*Restarts=1\ * ]] ||
    fail "$1 did not complete after one requeue"
  grep "^Resuming at step" "$1.log" || fail "$1 did not resume"
  expect_unbroken_result "$1"
  echo "$1: signalled and requeued, with an unbroken run's weights and metrics."
}

"$train" --run_dir=unbroken trainer.devices=2 "${run[@]}" >/dev/null
readonly mpirun=(mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -np 2)
expect_one_job mpirun "${mpirun[@]}"

start_slurm
expect_one_job mpirun_in_salloc salloc --ntasks=2 "${mpirun[@]}"
# The nodes' names do not resolve.
export MASTER_ADDR=127.0.0.1
expect_one_job srun_in_salloc salloc --nodes=2 srun
expect_one_job bash_in_srun srun --nodes=2 bash -c '"$@"; exit' bash

cat >alone.sh <<'END'
#!/bin/bash
eval "$ALONE"
END
chmod +x alone.sh
expect_alone batch_script sbatch --wait --ntasks=2 --output=batch.log alone.sh
expect_alone salloc_shell SHELL=./alone.sh salloc --job-name=named --ntasks=2
expect_alone srun_shell "srun --ntasks=2 --pty bash -c '((SLURM_PROCID)) || ./alone.sh'"

expect_requeue srun --ntasks-per-node=1 "$examples/srun.sh"
expect_requeue torchrun "$examples/torchrun.sh" 1
