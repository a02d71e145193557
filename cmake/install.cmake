include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/runhook)
write_basic_package_version_file(runhook-config-version.cmake
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

# Relative to the .pc file, so that the prefix can be moved.
file(RELATIVE_PATH pc_to_include
  ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/runhook.pc.in runhook.pc @ONLY)

install(DIRECTORY include/runhook TYPE INCLUDE)
install(TARGETS runhook EXPORT runhook-targets)
install(EXPORT runhook-targets NAMESPACE runhook:: DESTINATION ${package_dir})
install(FILES cmake/runhook-config.cmake cmake/compiled_target.cmake cmake/dependencies.cmake
              cmake/toolchain_check.cmake src/runhook.cpp
              ${PROJECT_BINARY_DIR}/runhook-config-version.cmake
        DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/runhook.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)
install(FILES LICENSE TYPE DOC)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  find_program(DPKG_PROGRAM dpkg)
  if(DPKG_PROGRAM)
    list(APPEND CPACK_GENERATOR DEB)
  endif()
  set(CPACK_PACKAGE_VENDOR "The runhook authors")
  set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libeigen3-dev, libfmt-dev, nlohmann-json3-dev")
  include(CPack)
endif()
