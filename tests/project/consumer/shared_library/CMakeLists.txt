# A second call of find_package must not define the targets again.
if(METHOD STREQUAL "find_package")
  find_package(runhook 0.1 REQUIRED)
endif()

add_library(shared_library SHARED library.cpp)
target_link_libraries(shared_library PUBLIC runhook::compiled)
target_link_options(shared_library PRIVATE LINKER:--no-undefined)

add_executable(shared_library_program main.cpp)
target_link_libraries(shared_library_program PRIVATE shared_library)

# A consumer can export a target that links runhook::compiled.
install(TARGETS shared_library EXPORT consumer-targets)
install(EXPORT consumer-targets DESTINATION share/cmake/consumer)
