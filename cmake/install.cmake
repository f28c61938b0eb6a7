# The headers, a relocatable CMake package that suits any architecture, and a pkg-config file.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(fp4_package_dir ${CMAKE_INSTALL_DATADIR}/cmake/fp4)

install(DIRECTORY include/fp4 TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/fp4)
install(TARGETS fp4 EXPORT fp4 INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT fp4 NAMESPACE fp4:: FILE fp4Config.cmake DESTINATION ${fp4_package_dir})

write_basic_package_version_file(${PROJECT_BINARY_DIR}/fp4ConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/fp4ConfigVersion.cmake DESTINATION ${fp4_package_dir})

file(RELATIVE_PATH fp4_include_from_pkgconfig ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/fp4.pc.in fp4.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/fp4.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)
