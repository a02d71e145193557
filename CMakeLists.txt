cmake_minimum_required(VERSION 4.4)
project(runhook VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "Training loops that survive being killed")

option(RUNHOOK_INSTALL "Generate install rules" ${PROJECT_IS_TOP_LEVEL})
option(RUNHOOK_CLI "Build the runhook command, which needs CLI11" OFF)

include(cmake/toolchain_check.cmake)
runhook_check_toolchain(toolchain_error)
if(toolchain_error)
  message(FATAL_ERROR "${toolchain_error}")
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/compiled_target.cmake)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  option(RUNHOOK_EXAMPLES "Build the examples, which the tests need" ${BUILD_TESTING})
  include(cmake/development.cmake)
endif()

add_library(runhook INTERFACE)
add_library(runhook::runhook ALIAS runhook)
target_compile_features(runhook INTERFACE cxx_std_23)
target_include_directories(runhook INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(runhook INTERFACE Eigen3::Eigen fmt::fmt nlohmann_json::nlohmann_json
  Threads::Threads)

runhook_add_compiled_target(${PROJECT_SOURCE_DIR}/src/runhook.cpp)

if(RUNHOOK_CLI)
  add_subdirectory(tools)
endif()
if(RUNHOOK_INSTALL)
  include(cmake/install.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
  runhook_enable_warnings(runhook_compiled)
  if(RUNHOOK_EXAMPLES)
    add_subdirectory(examples)
    if(UNIX)
      add_subdirectory(tests/benchmarks)
    endif()
  endif()
  if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
  endif()
endif()
