/* Runs the user's C compiler. */
#ifndef TL_API_COMPILER_H
#define TL_API_COMPILER_H

#include "api/process.h"
#include "base/text.h"

/* How generated code is built, in the cache and by its Makefile. */
#define TL_C_FLAGS "-std=c11 -O2 -ffp-contract=fast -fno-math-errno"
#define TL_LIBRARIES "-lm"
#define TL_X86_FLAGS "-mprefer-vector-width=512 -mtune=generic"

/* The command, with any arguments: CC, or else "cc". */
const char *tl_compiler_command(void);

/* Starts it with TL_C_FLAGS, the words of `flags`, and then `arguments`, which end with NULL.  */
tl_process *tl_start_compiler(tl_context *context, const char *flags, const char *const *arguments);

#endif
