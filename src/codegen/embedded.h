/* The files of runtime/, embedded in the compiler when it is built. */
#ifndef TL_CODEGEN_EMBEDDED_H
#define TL_CODEGEN_EMBEDDED_H

/* `name` is relative to runtime/, as in "gemm.c". Returns NULL if there is no such file. */
const char *tl_embedded_file(const char *name);

/* A hash of the sources that this library was built from. */
extern const char tl_build_id[];

#endif
