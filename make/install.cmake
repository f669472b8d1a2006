# The installed package. No file of it names the prefix, so it can be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/mshadow_kv)
install(DIRECTORY mshadow_kv DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
# Like its place in a checkout, this one is a level below the include path.
install(FILES make/mshadow_kv.mk DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/mshadow_kv)

install(TARGETS mshadow_kv mshadow_kv_compat EXPORT mshadow_kv)
install(EXPORT mshadow_kv NAMESPACE mshadow_kv:: FILE mshadow_kvConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(mshadow_kvConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/mshadow_kvConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH includes_from_pc
  ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(make/mshadow_kv.pc.in mshadow_kv.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/mshadow_kv.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)
