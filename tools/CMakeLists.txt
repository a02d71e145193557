find_package(CLI11 REQUIRED)

add_executable(runhook_cli control.cpp diff.cpp export.cpp inspect.cpp main.cpp terminal.cpp)
target_link_libraries(runhook_cli PRIVATE runhook::compiled CLI11::CLI11)
set_target_properties(runhook_cli PROPERTIES OUTPUT_NAME runhook UNITY_BUILD ON CXX_SCAN_FOR_MODULES OFF)
target_compile_definitions(runhook_cli PRIVATE RUNHOOK_CLI_VERSION="${PROJECT_VERSION}")
# An operator's machine may have an older C++ library than the compiler's.
target_link_options(runhook_cli PRIVATE $<$<CXX_COMPILER_ID:GNU>:-static-libstdc++ -static-libgcc>)

if(PROJECT_IS_TOP_LEVEL)
  runhook_enable_warnings(runhook_cli)
endif()
if(RUNHOOK_INSTALL)
  install(TARGETS runhook_cli)
endif()
