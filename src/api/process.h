/* Runs another program, with no shell, and keeps what it prints for a message. */
#ifndef TL_API_PROCESS_H
#define TL_API_PROCESS_H

#include "base/context.h"

typedef struct tl_process tl_process;

/* `words` end with NULL. It inherits every descriptor that is not close-on-exec. NULL on failure,
 * with a message that has its `role`, such as "the C compiler", and the `remedy`. */
tl_process *tl_start_process(tl_context *context, const char *const *words, const char *role,
                             const char *remedy);
/* Waits for it, and frees `run`. If it fails, the message quotes it. tl_free only waits. */
bool tl_finish_process(tl_process *run);

#endif
