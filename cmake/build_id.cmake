# Writes OUTPUT, a C file that defines tl_build_id as a hash of the library's sources under ROOT.
# It is part of the cache's key, so that no build of tenlo loads what another generated.
file(GLOB_RECURSE files "${ROOT}/src/*" "${ROOT}/runtime/*" "${ROOT}/include/*")
set(hashes "${SETTINGS}")
foreach(path IN LISTS files)
  file(SHA256 "${path}" hash)
  string(APPEND hashes "${hash}")
endforeach()
string(SHA256 id "${hashes}")
file(WRITE "${OUTPUT}" "const char tl_build_id[] = \"${id}\";\n")
