# shellcheck shell=bash
# Sourced by the run.sh scripts: installs missing dependencies, and builds.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
job_count=$(getconf _NPROCESSORS_ONLN)
# shellcheck disable=SC2034 # The scripts that source this file use it.
library_packages=(ninja-build libc6-dev libeigen3-dev libfmt-dev nlohmann-json3-dev)

# install_packages DEBIAN_PACKAGE...
install_packages() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "apt-get was not found. If the build fails, install your system's equivalents of: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing with apt: ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# create_conda_environment FILE: prints the prefix of the environment, which is cached by content.
create_conda_environment() {
  local prefix
  prefix=${XDG_CACHE_HOME:-$HOME/.cache}/runhook/$(cksum <"$1" | cut -d' ' -f1)
  if [[ ! -e $prefix/.complete ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "micromamba is required to install the packages in $1" >&2
      return 1
    fi
    echo "Installing from conda-forge into $prefix: $1" >&2
    rm -rf "$prefix"
    micromamba create -y -p "$prefix" -f "$1" >/dev/null || return 1
    touch "$prefix/.complete"
  fi
  echo "$prefix"
}

is_cmake_supported() {
  [[ $(cmake --version 2>/dev/null) =~ ([0-9]+)\.([0-9]+) ]] &&
    ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 404))
}

is_compiler_supported() {
  printf '#if __clang_major__ < 22 && __GNUC__ < 16\n#error\n#endif\n' |
    "${CXX:-c++}" -E -xc++ - &>/dev/null
}

# exit_with_requirement REQUIREMENT PROGRAM ADVICE
exit_with_requirement() {
  local found="'$2' was not found"
  if command -v "$2" >/dev/null; then found="'$2' is $("$2" --version | sed -n 1p)"; fi
  echo "runhook requires $1, but $found. $3" >&2
  exit 1
}

# Puts CMake 4.4 on PATH, and GCC 16 in CXX unless the caller has set it. A missing or older one
# is replaced with conda-forge's, since the distribution's packages may also be too old.
require_toolchain() {
  local prefix compilers="GCC 16 or later, or Clang 22 or later"
  local advice="Install it, or install micromamba so that this script can."
  if ! is_compiler_supported; then
    [[ -z ${CXX:-} ]] || exit_with_requirement "$compilers" "$CXX" "Change or unset CXX."
    [[ $(uname) == Linux && $(command -v micromamba) ]] ||
      exit_with_requirement "$compilers" c++ "$advice"
    prefix=$(create_conda_environment "$root/cmake/gcc.yml") || exit
    export CXX=$prefix/bin/g++-system-sysroot
    if [[ ! -x $CXX ]]; then
      # The libraries are the system's, so conda-forge's own sysroot must not be used.
      printf '#!/bin/sh\nexec "%s/bin/g++" --sysroot=/ "$@"\n' "$prefix" >"$CXX"
      chmod +x "$CXX"
    fi
  fi
  if ! is_cmake_supported; then
    command -v micromamba >/dev/null || exit_with_requirement "CMake 4.4 or later" cmake "$advice"
    prefix=$(create_conda_environment "$root/cmake/cmake.yml") || exit
    # Only CMake's own programs: the environment also has other tools, and their libraries' files.
    mkdir -p "$prefix/cmake-only"
    ln -sf ../bin/cmake ../bin/ctest "$prefix/cmake-only"
    PATH=$prefix/cmake-only:$PATH
  fi
}

# configure_build BUILD_DIRECTORY CMAKE_OPTION...: discards a cache that another generator wrote.
configure_build() {
  local options=(-B "$1" -G Ninja)
  [[ -e $1/build.ninja ]] || options+=(--fresh)
  cmake "${options[@]}" "${@:2}"
}

# build_program NAME [CMAKE_OPTION...]: prints the path of the optimised program.
build_program() {
  local name=$1 build_directory=$root/build/programs
  shift
  configure_build "$build_directory" -S "$root" --preset release --log-level=WARNING \
    -DBUILD_TESTING=OFF -DRUNHOOK_EXAMPLES=ON "$@" >/dev/null || return 1
  cmake --build "$build_directory" --parallel "$job_count" --target "$name" >&2 || return 1
  echo "$build_directory/bin/$name"
}
