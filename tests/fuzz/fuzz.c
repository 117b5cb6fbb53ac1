/* The libFuzzer target for the reader that TENLO_READER names. run.py builds and starts it. */
#include "readers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char *name = getenv("TENLO_READER");
  for (size_t i = 0; name && i < TL_COUNT(readers); i++) {
    if (strcmp(readers[i].name, name) != 0) continue;
    accepts(readers[i].read, (tl_bytes){data, size});
    return 0;
  }
  fputs("TENLO_READER names no reader\n", stderr);
  abort();
}
