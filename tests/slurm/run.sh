#!/usr/bin/env bash
# Usage: tests/run.sh --slurm
# Tests examples/slurm_job.sh on a one-node SLURM cluster. Requires root or sudo.
set -euo pipefail
# shellcheck source=cmake/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../cmake/setup.sh"

as_root=()
((EUID == 0)) || as_root=(sudo)

# Debian starts and enables a package's service on installation. This prevents both.
install_slurm() (
  local service new_services=() policy=/usr/sbin/policy-rc.d
  for service in munge slurmctld slurmd; do
    [[ -e /etc/init.d/$service ]] || new_services+=("$service")
  done
  if ((${#new_services[@]})) && [[ ! -e $policy ]]; then
    trap '"${as_root[@]}" rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install -m 755 /dev/stdin "$policy"
  fi
  install_packages slurm-wlm
  for service in "${new_services[@]}"; do "${as_root[@]}" update-rc.d "$service" disable; done
)

require_toolchain
install_packages "${library_packages[@]}" libopenmpi-dev openmpi-bin iproute2
install_slurm
program=$(build_program data_parallel)
# srun cannot be configured to bind to one address, so the network namespace has only `lo`.
# The PID namespace ensures that no slurmstepd or task outlives the test.
exec "${as_root[@]}" unshare --net --uts --pid --mount-proc --kill-child \
  "$root/tests/slurm/test_job.sh" "$program"
