/* Memory for runs. Its size comes from the inputs, so a lack of it is a plain error, unlike the
 * context's. */
#ifndef TL_API_PAGES_H
#define TL_API_PAGES_H

#include <stddef.h>

/* Aligned for a model, and in huge pages if it is large. NULL if there is none. Use `free`. */
void *tl_new_pages(size_t size);

/* Keeps large blocks for the next request, since fresh pages from the system cost more than most
 * kernels that write them. Start from zeros. */
typedef struct {
  struct tl_spare_block *spare;
} tl_recycler;

/* NULL if there is no memory. */
void *tl_take_block(tl_recycler *recycler, size_t size);
/* `block` may be NULL. */
void tl_give_block(tl_recycler *recycler, void *block);
void tl_empty_recycler(tl_recycler *recycler);

#endif
