# Settings for runhook's own tests and examples. None reaches a user's build.
option(RUNHOOK_WERROR "Treat warnings as errors" OFF)
option(RUNHOOK_ALL_TESTS "Add the adapters, and the tests against real tools" OFF)
option(RUNHOOK_SAMPLE_FAULT_PAIRS "Test a sample of the pairs of fault points instead of all" OFF)
option(RUNHOOK_DISCOVER_TESTS "Run each test in its own process, instead of each program" ON)
option(RUNHOOK_THREAD_TESTS "Add a program of the tests that start workers" OFF)
set(RUNHOOK_TOOLS "" CACHE PATH "The environment created from tests/environment.yml")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Explicit, so that compile_commands.json has a -std flag whatever the compiler's default is.
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let checkouts share the cache. Depend mode skips the preprocessor on a miss.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_DEPEND=1 ${CCACHE_PROGRAM})
endif()

function(runhook_enable_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow)
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${RUNHOOK_WERROR})
endfunction()

# runhook_add_program(<name> [EXCLUDE_FROM_ALL] <source>... [LIBRARY <target>])
# LIBRARY defaults to runhook::compiled.
function(runhook_add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" LIBRARY "")
  if(NOT arg_LIBRARY)
    set(arg_LIBRARY runhook::compiled)
  endif()
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARY})
  runhook_enable_warnings(${name})
endfunction()
