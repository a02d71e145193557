# Clang as a cross compiler, with a sysroot and libstdc++ for 64-bit Arm and for MinGW-w64.
channels:
  - conda-forge
dependencies:
  - clang-22
  - lld=22
  - sysroot_linux-aarch64
  - libgcc-devel_linux-aarch64=16
  - libstdcxx-devel_linux-aarch64=16
  - m2w64-sysroot_win-64
  - libgcc-devel_win-64>=15
  - libstdcxx-devel_win-64>=15
