if(NOT TARGET GTest::gmock_main)
  find_package(GTest REQUIRED)
endif()
include(GoogleTest)
include(CheckSourceRuns)

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support INTERFACE RUNHOOK_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(test_support INTERFACE GTest::gmock_main)

# runhook_add_test_program(<name> <source>... LABEL <label> [PREFIX <prefix of the test names>]
#                          [LIBRARY <target>] [OPTIMIZED])
# Test bodies are compiled at -O0 unless OPTIMIZED is given, since compiling them takes much longer
# than running them. The library keeps the flags of the build type.
function(runhook_add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg OPTIMIZED "LABEL;PREFIX" "")
  runhook_add_program(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE test_support)
  if(NOT arg_OPTIMIZED)
    target_compile_options(${name} PRIVATE -O0)
  endif()
  # With sanitizers, starting a process and checking it for leaks takes longer than most tests.
  if(NOT RUNHOOK_DISCOVER_TESTS)
    add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
    set_tests_properties(${name} PROPERTIES LABELS ${arg_LABEL})
    return()
  endif()
  if(arg_PREFIX)
    set(prefix_option TEST_PREFIX ${arg_PREFIX})
  endif()
  gtest_discover_tests(${name} ${prefix_option} NO_PRETTY_VALUES
    DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 PROPERTIES LABELS ${arg_LABEL})
endfunction()

# Unit tests: every *_test.cpp that does not need a program of its own.
file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(FILTER unit_sources EXCLUDE REGEX "^(adapters|project)/")
list(REMOVE_ITEM unit_sources
  process/allocation_test.cpp process/fast_math_test.cpp session/fault_injection_test.cpp)
if(NOT UNIX)
  list(REMOVE_ITEM unit_sources process/kill_test.cpp)
endif()
runhook_add_test_program(runhook_tests ${unit_sources} LABEL unit)

# A few unity groups, since the shared headers and templates dominate each file's compile time.
set_target_properties(runhook_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS unit_sources)
  if(source MATCHES "^(hooks|training)/")
    set(group hooks)
  elseif(source MATCHES "^(distributed|process|session)/")
    set(group session)
  else()
    set(group storage)
  endif()
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()

if(RUNHOOK_THREAD_TESTS)
  runhook_add_test_program(thread_tests checkpoint/copy_queue_test.cpp checkpoint/save_pipeline_test.cpp
    checkpoint/transfer_batch_test.cpp state/device_test.cpp LABEL threads)
  set_target_properties(thread_tests PROPERTIES UNITY_BUILD ON)
endif()

# A separate program, since the linker would otherwise select the -O0 copies of inline functions.
runhook_add_test_program(fault_tests session/fault_injection_test.cpp LABEL faults OPTIMIZED)
if(RUNHOOK_SAMPLE_FAULT_PAIRS)
  target_compile_definitions(fault_tests PRIVATE RUNHOOK_SAMPLE_FAULT_PAIRS)
endif()

runhook_add_test_program(allocation_tests process/allocation_test.cpp LABEL process)

# The fast-math tests run three times: with fast_math_flags on the caller, the library, and both.
set(fast_math_flags -O3 -ffast-math)
if(NOT CMAKE_CROSSCOMPILING)
  check_source_runs(CXX "int main() { return __builtin_cpu_supports(\"x86-64-v3\") ? 0 : 1; }"
    RUNHOOK_CPU_SUPPORTS_X86_64_V3)
  if(RUNHOOK_CPU_SUPPORTS_X86_64_V3)
    list(APPEND fast_math_flags -march=x86-64-v3)
  endif()
endif()

add_library(fast_math_library STATIC ../src/runhook.cpp)
target_link_libraries(fast_math_library PUBLIC runhook::runhook)
target_compile_definitions(fast_math_library PUBLIC RUNHOOK_SEPARATE_COMPILATION)
# At -O1, the compiler still folds NaN tests and reorders sums, in half the compile time.
target_compile_options(fast_math_library PRIVATE ${fast_math_flags} -O1 -ftree-vectorize)
runhook_enable_warnings(fast_math_library)

# runhook_add_test_object(<name> <source> <compile option>...): an object for several programs.
function(runhook_add_test_object name source)
  add_library(${name} OBJECT ${source})
  target_link_libraries(${name} PRIVATE runhook::runhook test_support)
  target_compile_definitions(${name} PRIVATE RUNHOOK_SEPARATE_COMPILATION)
  target_compile_options(${name} PRIVATE ${ARGN})
  runhook_enable_warnings(${name})
endfunction()
runhook_add_test_object(fast_math_caller process/fast_math_test.cpp ${fast_math_flags})
runhook_add_test_object(strict_math_caller process/fast_math_test.cpp -O0)
runhook_add_test_object(other_unit process/other_unit.cpp)

runhook_add_test_program(fast_math_caller_tests
  $<TARGET_OBJECTS:fast_math_caller> $<TARGET_OBJECTS:other_unit>
  LABEL process PREFIX Caller/)
runhook_add_test_program(fast_math_library_tests
  $<TARGET_OBJECTS:strict_math_caller> $<TARGET_OBJECTS:other_unit>
  LABEL process PREFIX Library/ LIBRARY fast_math_library)
runhook_add_test_program(fast_math_tests
  $<TARGET_OBJECTS:fast_math_caller> $<TARGET_OBJECTS:other_unit>
  LABEL process PREFIX CallerAndLibrary/ LIBRARY fast_math_library)

# One program with two header-only translation units and one that uses the compiled library.
runhook_add_program(compile_modes project/compile_modes/main.cpp
  project/compile_modes/header_only_unit.cpp project/compile_modes/separate_unit.cpp
  LIBRARY runhook::runhook)
target_link_libraries(compile_modes PRIVATE $<LINK_ONLY:runhook::compiled>)
target_compile_options(compile_modes PRIVATE -O0)
set_source_files_properties(project/compile_modes/separate_unit.cpp PROPERTIES
  COMPILE_DEFINITIONS RUNHOOK_SEPARATE_COMPILATION)
add_test(NAME Project.BothCompileModesTrainInOneProgram COMMAND compile_modes compile_modes_output)

add_test(NAME Project.IncludesFollowTheLayers COMMAND ${CMAKE_COMMAND}
  -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/.. -P ${CMAKE_CURRENT_SOURCE_DIR}/project/layers.cmake)

runhook_add_program(driver EXCLUDE_FROM_ALL interop/driver.cpp)
target_include_directories(driver PRIVATE .)
target_compile_options(driver PRIVATE -O0)

if(RUNHOOK_ALL_TESTS)
  include(all_tests.cmake)
endif()
