# What `cmake --install` gives: the command, both libraries, the headers, and the files by which
# pkg-config and find_package find them. The installed tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set_target_properties(tenlo PROPERTIES EXPORT_NAME static)
set_target_properties(tenlo_command PROPERTIES EXPORT_NAME command)
set_target_properties(tenlo_shared PROPERTIES EXPORT_NAME tenlo VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS tenlo tenlo_shared tenlo_command EXPORT tenlo
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tenlo TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tenlo)
install(EXPORT tenlo NAMESPACE tenlo:: FILE tenlo-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(tenlo-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/tenlo-config.cmake ${PROJECT_BINARY_DIR}/tenlo-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(private_libraries m ${CMAKE_DL_LIBS} $<$<BOOL:${TENLO_ISL}>:isl>)
file(GENERATE OUTPUT tenlo.pc CONTENT "libdir=\${pcfiledir}/..
includedir=\${libdir}/${headers_from_libraries}

Name: tenlo
Description: ${PROJECT_DESCRIPTION}
Version: ${PROJECT_VERSION}
Cflags: -I\${includedir}
Libs: -L\${libdir} -ltenlo
Libs.private: -pthread -l$<JOIN:${private_libraries}, -l>
")
install(FILES ${PROJECT_BINARY_DIR}/tenlo.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
