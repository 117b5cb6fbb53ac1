# The Analyzer's rewrite rules, and its optional isl view.

# rules.txt is compiled in as it is, so the file that the tests prove is the one that ships.
set(rules_file ${PROJECT_SOURCE_DIR}/src/arith/rules.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rules_file})
file(READ ${rules_file} rules_bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," rules_bytes ${rules_bytes})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/arith_rules.c
     CONTENT "const unsigned char tl_rules_text[] = {${rules_bytes}0};\n")
target_sources(tenlo PRIVATE ${PROJECT_BINARY_DIR}/arith_rules.c)

option(TENLO_ISL "Build the Analyzer's isl view, which needs libisl" OFF)
if(TENLO_ISL)
  find_path(ISL_INCLUDE_DIR isl/ctx.h REQUIRED)
  find_library(ISL_LIBRARY isl REQUIRED)
  target_include_directories(tenlo PRIVATE ${ISL_INCLUDE_DIR})
  target_link_libraries(tenlo PUBLIC ${ISL_LIBRARY})
  target_compile_definitions(tenlo PUBLIC $<BUILD_INTERFACE:TL_WITH_ISL>)
endif()
