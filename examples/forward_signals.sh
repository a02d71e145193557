#!/usr/bin/env bash
# Usage: forward_signals.sh mpirun ARGUMENT...
# Open MPI kills the ranks one second after SIGTERM or SIGINT, but forwards SIGUSR1. This script
# translates the first two into that, and exits with the job's exit code.
set -m # The job gets its own process group, so Ctrl-C reaches only this script.
"$@" </dev/null &
job=$!
set +m
trap 'kill -USR1 "$job"' TERM INT USR1
# A trapped signal interrupts the wait.
while kill -0 "$job" 2>/dev/null; do wait "$job"; done
wait "$job"
