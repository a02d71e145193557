# Shared by the source tree and the installed package. Older CMake releases must be able to parse it.

# Sets `error_variable` to a message if CMake or the C++ compiler is too old, and else clears it.
function(runhook_check_toolchain error_variable)
  set(error "")
  set(requirement "runhook requires GCC 16 or later, or Clang 22 or later")
  set(compiler "${CMAKE_CXX_COMPILER}")
  set(version "${CMAKE_CXX_COMPILER_VERSION}")
  if(CMAKE_VERSION VERSION_LESS 4.4)
    set(error "runhook requires CMake 4.4 or later, but this is CMake ${CMAKE_VERSION}.")
  elseif(CMAKE_CXX_COMPILER_ID MATCHES "^GNU$" AND version VERSION_LESS 16)
    set(error "${requirement}, but ${compiler} is GCC ${version}.")
  elseif(CMAKE_CXX_COMPILER_ID MATCHES "^Clang$" AND version VERSION_LESS 22)
    set(error "${requirement}, but ${compiler} is Clang ${version}.")
  elseif(CMAKE_CXX_COMPILER_ID MATCHES "^MSVC$")
    set(error "${requirement}, but ${compiler} is MSVC.")
  endif()
  set(${error_variable} "${error}" PARENT_SCOPE)
endfunction()
