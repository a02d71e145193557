# Clang with libc++, from the environment of clang.yml.
set(prefix $ENV{RUNHOOK_TOOLCHAIN_PREFIX})
set(CMAKE_C_COMPILER ${prefix}/bin/clang)
set(CMAKE_CXX_COMPILER ${prefix}/bin/clang++)
set(CMAKE_CXX_FLAGS_INIT -stdlib=libc++)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${prefix}/lib -Wl,-rpath,${prefix}/lib")
