# The tests, for a toolchain that has no build of GoogleTest or fmt. run.sh configures it.
cmake_minimum_required(VERSION 4.4)
project(runhook_portability C CXX)

include(../../cmake/development.cmake)

add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
foreach(target gtest gmock gmock_main)
  target_compile_options(${target} PRIVATE -w -O0)
endforeach()

# Only these three are linked, since the directory may also have another platform's system headers.
set(headers ${PROJECT_BINARY_DIR}/headers)
file(MAKE_DIRECTORY ${headers})
foreach(directory eigen3 fmt nlohmann)
  file(CREATE_LINK ${DEPENDENCY_INCLUDE_DIRECTORY}/${directory} ${headers}/${directory} SYMBOLIC)
endforeach()
foreach(target Eigen3::Eigen fmt::fmt nlohmann_json::nlohmann_json)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${headers} ${headers}/eigen3)
endforeach()
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)

add_subdirectory(../.. runhook)
runhook_enable_warnings(runhook_compiled)
enable_testing()
add_subdirectory(.. tests)
