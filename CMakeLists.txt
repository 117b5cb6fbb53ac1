cmake_minimum_required(VERSION 3.18)
project(tenlo VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "A tensor-program compiler for ONNX models with symbolic shapes")

option(TENLO_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TENLO_TESTS "Build the unit tests, which need cmocka" OFF)
option(TENLO_FUZZ "Build the libFuzzer target, which needs clang" OFF)
option(TENLO_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Assertions stay on: a broken invariant must not become a wrong answer.
set(CMAKE_C_FLAGS_RELEASE "-O2")

add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla)
add_compile_definitions(_XOPEN_SOURCE=700 _DEFAULT_SOURCE)
if(TENLO_WERROR)
  add_compile_options(-Werror)
endif()
if(TENLO_SANITIZE)
  # A report needs only line numbers, and the rest would add two fifths to the time of the build.
  set(CMAKE_C_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
if(TENLO_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  # clang takes many minutes to optimise the unrolled kernels once they are instrumented.
  file(GLOB kernels runtime/*.c)
  set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -O0)
endif()

find_package(Threads REQUIRED)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c runtime/*.c)
file(GLOB_RECURSE runtime_files CONFIGURE_DEPENDS runtime/*.[ch] runtime/*.in)
file(GLOB_RECURSE library_headers CONFIGURE_DEPENDS src/*.h src/*.def src/*.txt include/*.h)
add_custom_command(
  OUTPUT embedded.c
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/runtime -DOUTPUT=embedded.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS cmake/embed.cmake ${runtime_files}
  VERBATIM)
add_custom_command(
  OUTPUT build_id.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=build_id.c
          "-DSETTINGS=${PROJECT_VERSION} ${TENLO_ISL}" -P ${PROJECT_SOURCE_DIR}/cmake/build_id.cmake
  DEPENDS cmake/build_id.cmake ${library_sources} ${library_headers} ${runtime_files}
  VERBATIM)

add_library(tenlo STATIC ${library_sources} embedded.c build_id.c)
target_include_directories(tenlo PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                 PRIVATE src .)
target_link_libraries(tenlo PUBLIC m Threads::Threads ${CMAKE_DL_LIBS})
set_property(SOURCE src/base/context.c PROPERTY COMPILE_DEFINITIONS
             TL_VERSION="${PROJECT_VERSION}")

include(cmake/arith.cmake)

add_library(tenlo_shared SHARED $<TARGET_OBJECTS:tenlo>)
target_link_libraries(tenlo_shared PRIVATE $<TARGET_PROPERTY:tenlo,LINK_LIBRARIES>)
set_target_properties(tenlo_shared PROPERTIES OUTPUT_NAME tenlo)
# Or a parallel make would compile the same objects for both at once.
add_dependencies(tenlo_shared tenlo)

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(tenlo_command ${command_sources})
set_target_properties(tenlo_command PROPERTIES OUTPUT_NAME tenlo)
target_link_libraries(tenlo_command PRIVATE tenlo)

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()

if(TENLO_FUZZ OR TENLO_TESTS)
  add_executable(fuzz EXCLUDE_FROM_ALL tests/fuzz/fuzz.c)
  target_include_directories(fuzz PRIVATE src .)
  target_compile_definitions(fuzz PRIVATE TL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(fuzz PRIVATE tenlo -fsanitize=fuzzer)
endif()

if(TENLO_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
