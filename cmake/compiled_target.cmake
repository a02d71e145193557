# Shared by the source tree and the installed package.

# Defines runhook::compiled. `source_file` is compiled in the consumer's build, with the consumer's
# flags, and only if a target links runhook::compiled.
function(runhook_add_compiled_target source_file)
  if(TARGET runhook::compiled)
    return()
  endif()

  # Position-independent, so that shared libraries can link it.
  add_library(runhook_compiled STATIC EXCLUDE_FROM_ALL "${source_file}")
  set_target_properties(runhook_compiled PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_SCAN_FOR_MODULES OFF)
  target_link_libraries(runhook_compiled PUBLIC runhook::runhook)
  target_compile_definitions(runhook_compiled PUBLIC RUNHOOK_SEPARATE_COMPILATION)
  # With -fPIC, GCC otherwise does not inline one non-inline function into another.
  target_compile_options(runhook_compiled PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)

  # Imported instead of an alias, so that a consumer can install(EXPORT) a target that links it.
  add_library(runhook::compiled INTERFACE IMPORTED GLOBAL)
  set_target_properties(runhook::compiled PROPERTIES SYSTEM OFF)
  target_link_libraries(runhook::compiled INTERFACE runhook_compiled)
endfunction()
