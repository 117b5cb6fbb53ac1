find_package(cmocka REQUIRED)

# Each tests/unit/test_NAME.c is one cmocka program, which may use the library's inner headers.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ../src ..)
  target_link_libraries(${name} PRIVATE tenlo cmocka)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
