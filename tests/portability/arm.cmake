# Clang for 64-bit Arm Linux with libstdc++, from the environment of cross.yml.
set(prefix $ENV{RUNHOOK_TOOLCHAIN_PREFIX})
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_SYSROOT ${prefix}/aarch64-conda-linux-gnu/sysroot)
set(CMAKE_C_COMPILER ${prefix}/bin/clang-22)
set(CMAKE_CXX_COMPILER ${prefix}/bin/clang++-22)
set(CMAKE_C_COMPILER_TARGET aarch64-conda-linux-gnu)
set(CMAKE_CXX_COMPILER_TARGET aarch64-conda-linux-gnu)
# Without contraction, a model's results do not depend on the optimisation level.
set(CMAKE_CXX_FLAGS_INIT -ffp-contract=off)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld -static-libstdc++ -static-libgcc")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64)
