#!/usr/bin/env bash
# Usage: tests/run.sh --portability [clang] [arm] [windows]
# Builds and runs the tests with other toolchains, and exchanges a checkpoint with each.
set -euo pipefail
script_directory=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=cmake/setup.sh
source "$script_directory/../../cmake/setup.sh"
cd "$root"

# test_toolchain NAME CONDA_PREFIX DEPENDENCY_INCLUDE_DIRECTORY [EXCLUDED_TEST_REGEX]
# Uses NAME.cmake in this directory.
test_toolchain() {
  export RUNHOOK_TOOLCHAIN_PREFIX=$2
  configure_build "build/$1" -S "$script_directory" \
    --toolchain "$script_directory/$1.cmake" "-DDEPENDENCY_INCLUDE_DIRECTORY=$3" \
    -DRUNHOOK_WERROR=ON -DCMAKE_CXX_FLAGS_RELEASE=-O2 -Wno-deprecated
  cmake --build "build/$1" --parallel "$job_count" --target all driver
  # Pairs of faults are slow under an emulator, and run no platform-specific code.
  ctest --test-dir "build/$1" --parallel "$job_count" --output-on-failure --no-tests=error \
    --exclude-regex "FaultPairTest${4:+|$4}"
}

# exchange_checkpoint COMMAND...: that build of the driver must write the same bytes as the native
# build, and read the native build's file.
exchange_checkpoint() {
  local native_driver=build/release/bin/driver directory=build/exchange
  configure_build build/release --preset release >/dev/null
  cmake --build build/release --parallel "$job_count" --target driver
  rm -rf "$directory"
  "$native_driver" write-tensors "$directory/native"
  "$@" write-tensors "$directory/other"
  cmp "$directory/native" "$directory/other"
  "$@" read-tensors "$directory/native"
}

require_toolchain
install_packages "${library_packages[@]}" libgtest-dev libgmock-dev googletest
(($#)) || set -- clang arm windows
for toolchain in "$@"; do
  case $toolchain in
    clang)
      prefix=$(create_conda_environment "$script_directory/clang.yml")
      test_toolchain clang "$prefix" "$prefix/include"
      exchange_checkpoint build/clang/bin/driver
      ;;
    arm)
      install_packages qemu-user
      prefix=$(create_conda_environment "$script_directory/cross.yml")
      export QEMU_LD_PREFIX=$prefix/aarch64-conda-linux-gnu/sysroot
      # qemu-user runs vfork as fork, so posix_spawn cannot report that a program is missing.
      test_toolchain arm "$prefix" /usr/include Test.MissingProgram
      exchange_checkpoint qemu-aarch64 build/arm/bin/driver
      ;;
    windows)
      install_packages wine wine64
      prefix=$(create_conda_environment "$script_directory/cross.yml")
      export WINEPREFIX=$root/build/wine WINEDEBUG=-all LC_ALL=C.UTF-8
      wineserver -k 2>/dev/null || true
      wineboot --init
      test_toolchain windows "$prefix" /usr/include
      exchange_checkpoint wine build/windows/bin/driver.exe
      ;;
    *)
      echo "Unknown toolchain '$toolchain'. Choose from: clang arm windows" >&2
      exit 2
      ;;
  esac
done
