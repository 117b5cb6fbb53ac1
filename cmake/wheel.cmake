# What a wheel holds beside the sources in python/tenlo: the command, the shared library, and its
# declarations for cffi.
find_package(Python REQUIRED COMPONENTS Interpreter)

file(GLOB public_headers CONFIGURE_DEPENDS include/tenlo/*.h)
add_custom_command(
  OUTPUT _declarations.py
  COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/tools/declarations.py _declarations.py
  DEPENDS tools/declarations.py ${public_headers}
  VERBATIM)
add_custom_target(declarations ALL DEPENDS _declarations.py)

set_target_properties(tenlo_shared PROPERTIES SUFFIX .so)
install(TARGETS tenlo_shared LIBRARY DESTINATION tenlo)
install(FILES ${PROJECT_BINARY_DIR}/_declarations.py DESTINATION tenlo)
install(TARGETS tenlo_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
