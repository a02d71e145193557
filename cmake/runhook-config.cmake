include(CMakeFindDependencyMacro)
macro(runhook_find)
  find_dependency(${ARGV})
endmacro()
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)

if(NOT DEFINED runhook_FOUND OR runhook_FOUND)
  include(${CMAKE_CURRENT_LIST_DIR}/runhook-targets.cmake)
endif()
