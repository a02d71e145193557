#!/usr/bin/env bash
# Usage: test_job.sh DATA_PARALLEL_PROGRAM
# run.sh runs it as root in new namespaces. One job is stopped twice by the time-limit signal and
# once by `scontrol requeue`, and must finish with the weights of an uninterrupted run.
set -euo pipefail
program=$1
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=tests/slurm/cluster.sh
source "$root/tests/slurm/cluster.sh"

get_digest() { sed -n 's/^weights digest //p' "$1"; }
has_job_field() { [[ $(scontrol --oneliner show job "$job_id") == *" $1 "* ]]; }
is_training() { [[ $(tail -n 1 job.log 2>/dev/null) == step* ]]; }

# expect_requeue RESTART_COUNT SIGNAL_NAME: sets stop_step, and appends it to stop_steps.
expect_requeue() {
  local signal_number
  wait_until 120 has_job_field "Restarts=$1"
  wait_until 60 has_job_field JobState=PENDING
  read -r signal_number stop_step < <(
    sed -n 's/^signal \(.*\): stopping after step /\1 /p' job.log | sed -n "$1p"
  ) || exit_with_error "requeue $1 happened without a stop on a signal"
  [[ $(kill -l "$signal_number") == "$2" ]] ||
    exit_with_error "requeue $1: expected SIG$2, got signal $signal_number"
  stop_steps+=("$stop_step")
  echo "$SECONDS s: requeue $1, after SIG$2 at step $stop_step"
}

[[ $(<"$root/docs/clusters.md") == *"$(<"$root/examples/slurm_job.sh")"* ]] ||
  exit_with_error "docs/clusters.md does not contain the text of examples/slurm_job.sh"

start_cluster
# Each start reads last_step from a file, so that the test does not depend on the step rate.
echo 1000000000 >last_step
# slurmctld checks time limits every 30 s, so it sends the signal 10 to 40 s after each start.
# shellcheck disable=SC2016 # Each task expands the command.
job_id=$(sbatch --parsable --ntasks=2 --time=2 --signal=USR1@80 --output=job.log \
  "$root/examples/slurm_job.sh" sh -c 'exec "$0" interrupted "$(cat last_step)"' "$program")
wait_until 60 is_training
echo "$(sinfo --version): the namespace's interfaces and listening sockets"
ip -brief address show up
ss -ltnp

stop_steps=()
expect_requeue 1 USR1
expect_requeue 2 USR1
scontrol update JobId="$job_id" TimeLimit=60 # Prevents further time-limit signals.
wait_until 60 is_training
scontrol requeue "$job_id"
expect_requeue 3 TERM
last_step=$((stop_step + 1000))
echo "$last_step" >last_step
wait_until 120 has_job_field JobState=COMPLETED

# A restart from step 0 or from a periodic checkpoint would also give the expected digest.
for step in "${stop_steps[@]}"; do
  grep -q "^resumed from step $step " job.log || exit_with_error "no start resumed from step $step"
done

srun --ntasks=2 --mpi=pmix "$program" uninterrupted "$last_step" &>reference.log
actual=$(get_digest job.log)
expected=$(get_digest reference.log)
[[ $expected && $actual == "$expected" ]] ||
  exit_with_error "weights digest at step $last_step: expected '$expected', got '$actual'"
echo "$SECONDS s: passed, with the uninterrupted run's digest $actual at step $last_step"
