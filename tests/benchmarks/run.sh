#!/usr/bin/env bash
# Usage: tests/benchmarks/run.sh [FILTER | --peers | --compile | --ranks | --huge | --gpu | --s3 | --plot]
# Prints each figure beside its baseline. Files go under build/, so that is the disk it measures.
#   FILTER     only the rows whose names contain this
#   --peers    everything, and then TensorFlow, PyTorch, Ignite, safetensors and ensmallen
#   --compile  only the CPU time of compilation
#   --ranks    synchronization and per-rank saves on two MPI ranks
#   --huge     the extra memory of a 5 GiB checkpoint
#   --s3       mirroring to SeaweedFS on loopback, beside a bare rclone
#   --gpu      a CUDA device, and then Orbax and PyTorch, which python3 must have for that device
#   --plot     measures nothing, and draws the first table of docs/performance.md
set -euo pipefail
script_directory=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=cmake/setup.sh
source "$script_directory/../../cmake/setup.sh"

require_toolchain
install_packages "${library_packages[@]}" pkg-config libbenchmark-dev
mkdir -p "$root/build"
scratch_directory=$(mktemp -d "$root/build/scratch.XXXXXX")
trap 'rm -rf "$scratch_directory"' EXIT

# run_benchmark NAME [FILTER]
run_benchmark() {
  local program
  program=$(build_program "benchmark_$1")
  "$program" "$scratch_directory" "${@:2}"
}

# run_comparisons [FILTER]
run_comparisons() {
  local name
  for name in steps steps_header_only summaries checkpoints; do run_benchmark "$name" "$@"; done
}

# measure_compilation FILE [FLAG]: prints the user and system CPU time, in milliseconds.
measure_compilation() {
  local TIMEFORMAT='%3U %3S' flags times user_seconds system_seconds
  read -ra flags <<<"$(pkg-config --cflags eigen3 fmt)"
  times=$({ time "${CXX:-c++}" -std=c++23 -O2 -I"$root/include" "${flags[@]}" "${@:2}" \
    -c "$1" -o "$scratch_directory/unit.o" 2>&3; } 2>&1) || return 1
  read -r user_seconds system_seconds <<<"${times//[.,]/}"
  echo $((10#$user_seconds + 10#$system_seconds))
} 3>&2

# Interleaves the files, and reports the best of five rounds for each.
compare_compile_times() {
  local separate=-DRUNHOOK_SEPARATE_COMPILATION best=() index name file flag target time verdict
  local rows=(
    "Eigen/Core and fmt|tests/benchmarks/compile_baseline.cpp||"
    "the quickstart (compiled)|examples/quickstart.cpp|$separate|3"
    "the quickstart (header-only)|examples/quickstart.cpp||13"
    "a custom hook (compiled)|tests/benchmarks/compile_hook.cpp|$separate|"
    "a custom hook (header-only)|tests/benchmarks/compile_hook.cpp||"
    "the library, once per build|src/runhook.cpp|$separate|"
  )
  for _ in 1 2 3 4 5; do
    for index in "${!rows[@]}"; do
      IFS='|' read -r name file flag target <<<"${rows[index]}"
      time=$(measure_compilation "$root/$file" ${flag:+"$flag"})
      if ((time < ${best[index]:-time + 1})); then best[index]=$time; fi
    done
  done
  for ((index = 1; index < ${#rows[@]}; ++index)); do
    IFS='|' read -r name file flag target <<<"${rows[index]}"
    time=${best[index]}
    if ((time <= ${target:-0} * best[0])); then verdict=met; else verdict=MISSED; fi
    printf '%-60s %6d ms = %3d.%02d x %6d ms %s%s\n' "compile: $name" "$time" \
      $((time / best[0])) $((100 * time / best[0] % 100)) "${best[0]}" "${rows[0]%%|*}" \
      "${target:+  target $target $verdict}"
  done
}

time_peers() {
  local prefix
  prefix=$(create_conda_environment "$script_directory/peers.yml")
  "${CXX:-c++}" -std=c++23 -O2 -DNDEBUG -DARMA_DONT_USE_WRAPPER -isystem "$prefix/include" \
    "$script_directory/ensmallen_step.cpp" -o "$scratch_directory/ensmallen_step"
  "$scratch_directory/ensmallen_step"
  TF_CPP_MIN_LOG_LEVEL=3 "$prefix/bin/python" "$script_directory/peers.py" "$scratch_directory"
}

case ${1:-} in
  "" | --peers)
    run_comparisons
    compare_compile_times
    [[ -z ${1:-} ]] || time_peers
    ;;
  --compile) compare_compile_times ;;
  --plot)
    prefix=$(create_conda_environment "$script_directory/plot.yml")
    "$prefix/bin/python" "$script_directory/plot.py"
    ;;
  --huge) run_benchmark huge ;;
  --gpu)
    tools=$(create_conda_environment "$root/tests/environment.yml")
    program=$(build_program benchmark_gpu "-DRUNHOOK_TOOLS=$tools")
    "$program" "$scratch_directory"
    XLA_PYTHON_CLIENT_PREALLOCATE=false python3 "$script_directory/gpu_peers.py" "$scratch_directory"
    ;;
  --s3)
    tools=$(create_conda_environment "$root/tests/environment.yml")
    program=$(build_program benchmark_object_store)
    "$tools/bin/python" -B "$root/tests/interop/s3_server.py" "$scratch_directory" "$program" "$scratch_directory"
    ;;
  --ranks)
    install_packages libopenmpi-dev openmpi-bin
    program=$(build_program benchmark_ranks)
    options=(--oversubscribe --mca btl "self,vader" --mca oob_tcp_if_include lo)
    ((EUID != 0)) || options+=(--allow-run-as-root)
    mpirun "${options[@]}" -n 2 "$program" "$scratch_directory"
    ;;
  *) run_comparisons "$1" ;;
esac
