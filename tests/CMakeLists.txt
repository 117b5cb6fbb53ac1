set(unpacked ${PROJECT_BINARY_DIR}/cmocka)
find_path(CMOCKA_HEADERS cmocka.h HINTS ${unpacked}/usr/include)
if(NOT CMOCKA_HEADERS)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/get-cmocka.sh ${unpacked})
  find_path(CMOCKA_HEADERS cmocka.h HINTS ${unpacked}/usr/include REQUIRED)
endif()
find_library(CMOCKA_LIBRARY cmocka HINTS ${unpacked}/usr/lib REQUIRED)
add_library(cmocka UNKNOWN IMPORTED)
set_target_properties(cmocka PROPERTIES IMPORTED_LOCATION ${CMOCKA_LIBRARY}
                                        INTERFACE_INCLUDE_DIRECTORIES ${CMOCKA_HEADERS})

# Each tests/unit/test_NAME.c is one cmocka program, which may use the library's inner headers.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ../src ..)
  target_compile_definitions(${name} PRIVATE TL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE tenlo cmocka)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
target_link_options(test_out_of_memory PRIVATE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign,--wrap=free)

# The worked example of a pass, which sees only the public headers. Of two negations one is left.
add_executable(absorb_signs ../examples/absorb_signs.c)
target_link_libraries(absorb_signs PRIVATE tenlo)
add_test(NAME absorb_signs COMMAND absorb_signs)
set_tests_properties(absorb_signs PROPERTIES
  PASS_REGULAR_EXPRESSION "Mul\\(x, y\\).*Neg\\(v1\\).*Sub\\(y, v1\\).*Mul\\(v1, x\\).*Relu\\(p\\)"
  FAIL_REGULAR_EXPRESSION "Neg.*Neg;Sanitizer")

# test_dataflow.py runs this.
add_executable(check_facts check_facts.c)
target_include_directories(check_facts PRIVATE ../src ..)
target_link_libraries(check_facts PRIVATE tenlo)

add_executable(needs ../examples/needs.c)
target_link_libraries(needs PRIVATE tenlo)
add_test(NAME example_needs COMMAND needs ${PROJECT_SOURCE_DIR}/examples/needs.tl)
set_tests_properties(example_needs PROPERTIES PASS_REGULAR_EXPRESSION "@needs\\(\"shape\"\\)[^\n]*Exp"
                                              FAIL_REGULAR_EXPRESSION "kept @needs|Sanitizer")
