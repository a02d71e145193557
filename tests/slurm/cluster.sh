# shellcheck shell=bash
# Sourced by test_job.sh: starts and stops a one-node SLURM cluster in a temporary directory.

daemon_pids=()

exit_with_error() {
  echo "error: $*" >&2
  exit 1
}

# wait_until TIMEOUT_SECONDS COMMAND...
wait_until() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || exit_with_error "timeout after $1 s waiting for: ${*:2}"
    sleep 0.5
  done
}

start_daemon() {
  "$@" &>"$1.log" &
  daemon_pids+=($!)
}

is_node_idle() { [[ $(sinfo --noheader --format=%T) == idle ]]; }

# Also changes the working directory to the temporary one.
start_cluster() {
  # The daemons bind to 0.0.0.0, which is loopback only if there is no other interface.
  [[ -z $(ip -oneline link show up) ]] ||
    exit_with_error "expected a new network namespace; use tests/run.sh --slurm"
  ip link set lo up
  # SLURM resolves with AI_ADDRCONFIG, which fails if 127.0.0.1 is the only IPv4 address.
  ip address add 127.0.0.2/8 dev lo
  hostname localhost

  cluster_directory=$(mktemp -d)
  trap stop_cluster EXIT
  trap 'exit 1' INT TERM
  export SLURM_CONF=$cluster_directory/slurm.conf TMPDIR=$cluster_directory
  sed "s|@DIRECTORY@|$cluster_directory|" "$(dirname "${BASH_SOURCE[0]}")/slurm.conf" >"$SLURM_CONF"
  cd "$cluster_directory" || exit
  chmod 711 . # munged requires a socket directory that all users can search.
  mkdir state spool
  mungekey --create --keyfile=munge.key
  start_daemon munged --foreground --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed"
  wait_until 30 test -S munge.socket
  start_daemon slurmctld -D
  start_daemon slurmd -D
  wait_until 60 is_node_idle
}

stop_cluster() {
  local exit_code=$?
  ((exit_code == 0)) || tail -n 30 "$cluster_directory"/*.log >&2 || true
  kill "${daemon_pids[@]}" || true
  wait
  rm -rf "$cluster_directory"
}
