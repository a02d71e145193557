#!/usr/bin/env bash
# Usage: tests/run.sh [--all | --portability | --slurm]
# Installs what the tests need, builds them, and runs ctest.
#   --all          adds linters, sanitizers, the adapters, and tests against real tools
#   --portability  tests with Clang and libc++, for 64-bit Arm, and for Windows
#   --slurm        tests the manual's SLURM recipe on a one-node cluster
set -euo pipefail
# shellcheck source=cmake/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../cmake/setup.sh"
cd "$root"

# run_stage NAME COMMAND...: also prints the command's CPU time.
run_stage() {
  local TIMEFORMAT="Stage '$1': %0U s user, %0S s system, %0R s elapsed"
  time "${@:2}"
}

configure_preset() { configure_build "build/$1" --preset "$@"; }
build_preset() { run_stage "$1 build" cmake --build --preset "$1" --parallel "$job_count"; }
test_preset() { run_stage "$1 tests" ctest --preset "$1" --parallel "$job_count" "${@:2}"; }

packages=("${library_packages[@]}" libgtest-dev libgmock-dev zlib1g-dev)
case ${1:-} in
  "")
    require_toolchain
    install_packages "${packages[@]}"
    configure_preset release -DRUNHOOK_ALL_TESTS=OFF -DRUNHOOK_CLI=OFF
    build_preset release
    test_preset release
    ;;
  --all)
    require_toolchain
    install_packages "${packages[@]}" ccache shellcheck git pkg-config \
      dataset-fashion-mnist libbenchmark-dev libcli11-dev libopenmpi-dev openmpi-bin libceres-dev qemu-user
    tools=$(create_conda_environment tests/environment.yml)
    configure_preset release -DRUNHOOK_ALL_TESTS=ON -DRUNHOOK_WERROR=ON -DRUNHOOK_CLI=ON \
      "-DRUNHOOK_TOOLS=$tools"
    configure_preset sanitize
    configure_preset threads
    # The linters run at the lowest priority, on whichever core the other stages leave idle.
    run_stage lint nice -n 19 tests/lint.sh "$tools" &>build/lint.log &
    lint_process=$!
    trap 'wait; cat build/lint.log' EXIT
    for preset in release sanitize threads; do
      build_preset "$preset"
      test_preset "$preset"
    done
    wait "$lint_process"
    ;;
  --portability) exec tests/portability/run.sh "${@:2}" ;;
  --slurm) exec tests/slurm/run.sh ;;
  *)
    echo "Usage: tests/run.sh [--all | --portability | --slurm]" >&2
    exit 2
    ;;
esac
