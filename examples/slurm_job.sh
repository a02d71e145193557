#!/bin/bash
# Usage: sbatch slurm_job.sh PROGRAM ARGUMENT...
#SBATCH --ntasks=64
#SBATCH --time=24:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
srun --mpi=pmix --kill-on-bad-exit=0 "$@"
exit_code=$?
if [ "$exit_code" -eq 75 ]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$exit_code"
