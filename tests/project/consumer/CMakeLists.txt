# A user's project. WAY says how it gets runhook, and FROM where.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)

if(WAY STREQUAL "find_package")
  find_package(runhook 0.1 REQUIRED PATHS ${FROM} NO_DEFAULT_PATH)
elseif(WAY STREQUAL "add_subdirectory")
  # This parent has a target of its own for one dependency, which must not be looked up again.
  add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
  set(CMAKE_DISABLE_FIND_PACKAGE_nlohmann_json ON)
  add_subdirectory(${FROM} runhook)
else()
  include(FetchContent)
  FetchContent_Declare(runhook GIT_REPOSITORY ${FROM} GIT_TAG main)
  FetchContent_MakeAvailable(runhook)
endif()

get_target_property(options runhook::runhook INTERFACE_COMPILE_OPTIONS)
if(options OR TARGET quickstart OR TARGET runhook_tests OR CMAKE_BUILD_TYPE)
  message(FATAL_ERROR "runhook has brought more than itself into this build")
endif()

add_executable(first ${PROGRAM})
target_link_libraries(first PRIVATE runhook::runhook)
