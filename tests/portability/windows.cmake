# Clang for 64-bit Windows with MinGW-w64 and libstdc++, from the environment of cross.yml.
set(prefix $ENV{RUNHOOK_TOOLCHAIN_PREFIX})
set(triple x86_64-w64-mingw32)
file(GLOB gcc_directory ${prefix}/lib/gcc/${triple}/*)
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_SYSROOT ${prefix}/${triple}/sysroot/usr)
set(CMAKE_C_COMPILER ${prefix}/bin/clang-22)
set(CMAKE_CXX_COMPILER ${prefix}/bin/clang++-22)
set(CMAKE_C_COMPILER_TARGET ${triple})
set(CMAKE_CXX_COMPILER_TARGET ${triple})
set(CMAKE_CXX_FLAGS_INIT
  "-stdlib++-isystem ${gcc_directory}/include/c++ -stdlib++-isystem ${gcc_directory}/include/c++/${triple}")
set(CMAKE_EXE_LINKER_FLAGS_INIT
  "-fuse-ld=lld -static -pthread -B${gcc_directory} -L${gcc_directory}")
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
