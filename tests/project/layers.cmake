# Checks the #include lines of every header against the architecture's rules.
# Usage: cmake -DSOURCE=<repository> -P layers.cmake
cmake_minimum_required(VERSION 4.4)

# A directory may include from itself and from the directories before it.
set(layers core os io tensor state distributed checkpoint summary session hooks training
  runhook.hpp impl adapters)

set(include_root ${SOURCE}/include/runhook)
file(GLOB_RECURSE headers RELATIVE ${include_root} ${include_root}/*.hpp)
if(NOT headers)
  message(FATAL_ERROR "No headers were found under ${include_root}")
endif()

function(get_layer_index path index_variable)
  string(REGEX MATCH "^[^/]+" layer ${path})
  list(FIND layers ${layer} index)
  if(index EQUAL -1)
    message(SEND_ERROR "${path} is not in a known layer: ${layers}")
  endif()
  set(${index_variable} ${index} PARENT_SCOPE)
endfunction()

foreach(header IN LISTS headers)
  get_layer_index(${header} header_index)
  file(STRINGS ${include_root}/${header} lines REGEX "^# *include")
  foreach(line IN LISTS lines)
    if(line MATCHES "[\"<]runhook/([^\">]+)")
      set(included ${CMAKE_MATCH_1})
      get_layer_index(${included} included_index)
      if(included_index GREATER header_index)
        message(SEND_ERROR "${header} includes ${included}, which is in a later layer")
      elseif(header MATCHES "^hooks/" AND included MATCHES
          "^(session/detail|checkpoint/format|summary/format)/|_manager(-inl)?\\.hpp$")
        message(SEND_ERROR "${header} includes ${included}, which is not a public interface")
      endif()
    elseif(line MATCHES "\"" AND NOT line MATCHES "\"runhook requires ")
      message(SEND_ERROR "${header} has ${line}, but a quoted path must start with runhook/")
    elseif(line MATCHES "\\.h>" AND NOT line MATCHES "<fmt/" AND NOT header MATCHES "^(os|adapters)/")
      message(SEND_ERROR "${header} has ${line}, but only os/ and adapters/ may include system headers")
    endif()
  endforeach()
endforeach()

# Each x-inl.hpp is included by x.hpp in header-only mode, and else by impl/src.hpp.
list(FILTER headers INCLUDE REGEX "-inl\\.hpp$")
foreach(header IN LISTS headers)
  string(REPLACE "-inl.hpp" ".hpp" declarations ${header})
  foreach(includer ${declarations} impl/src.hpp)
    set(lines "")
    if(EXISTS ${include_root}/${includer})
      file(STRINGS ${include_root}/${includer} lines REGEX "^# *include \"runhook/${header}\"")
    endif()
    if(NOT lines)
      message(SEND_ERROR "${includer} does not include ${header}")
    endif()
  endforeach()
endforeach()
