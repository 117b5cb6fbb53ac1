# Writes OUTPUT, a C file that holds every file under FOLDER and defines tl_embedded_file.
# The files are arrays of bytes, since C promises string literals of only 4095.
file(GLOB_RECURSE names RELATIVE "${FOLDER}" "${FOLDER}/*.[ch]" "${FOLDER}/*.in")
set(code "#include \"codegen/embedded.h\"\n\n#include <string.h>\n\n")
set(lookups "")
set(index 0)
foreach(name IN LISTS names)
  file(READ "${FOLDER}/${name}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(REPLACE "0x0a," "0x0a,\n" bytes "${bytes}")
  string(APPEND code "static const unsigned char file${index}[] = {\n${bytes}0};\n")
  string(APPEND lookups "  if (!strcmp(name, \"${name}\")) return (const char *)file${index};\n")
  math(EXPR index "${index} + 1")
endforeach()
file(WRITE "${OUTPUT}"
     "${code}\nconst char *tl_embedded_file(const char *name) {\n${lookups}  return NULL;\n}\n")
