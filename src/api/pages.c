#include "api/pages.h"

#include "runtime/model.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 1 << 21, LEAST_KEPT = 1 << 17, MOST_KEPT = 16 };

void *tl_new_pages(size_t size) {
  void *data;
  size_t alignment = size >= HUGE_PAGE ? HUGE_PAGE : TL_MODEL_ALIGNMENT;
  if (size > PTRDIFF_MAX / 2 || posix_memalign(&data, alignment, size ? size : 1)) return NULL;
#ifdef MADV_HUGEPAGE
  if (size >= HUGE_PAGE) madvise(data, size, MADV_HUGEPAGE);
#endif
  return data;
}

/* It stands before each block. Spare ones are in order of size. */
typedef struct tl_spare_block {
  _Alignas(max_align_t) size_t size;
  struct tl_spare_block *larger;
} header;

static header **first_that_holds(tl_recycler *recycler, size_t size) {
  header **link = &recycler->spare;
  while (*link && (*link)->size < size) link = &(*link)->larger;
  return link;
}

static void drop_smallest(tl_recycler *recycler) {
  header *smallest = recycler->spare;
  recycler->spare = smallest->larger;
  free(smallest);
}

void *tl_take_block(tl_recycler *recycler, size_t size) {
  if (size > PTRDIFF_MAX / 2) return NULL;
  header **link = first_that_holds(recycler, size), *block = *link;
  if (block && size >= LEAST_KEPT) {
    *link = block->larger;
    return block + 1;
  }
  /* Sizes that only grow, as a loop's may, must not pile up. */
  if (size >= LEAST_KEPT) tl_empty_recycler(recycler);
  block = size >= LEAST_KEPT ? tl_new_pages(sizeof *block + size) : malloc(sizeof *block + size);
  if (!block) return NULL;
  block->size = size;
  return block + 1;
}

void tl_give_block(tl_recycler *recycler, void *block) {
  header *given = block ? (header *)block - 1 : NULL;
  if (!given || given->size < LEAST_KEPT) {
    free(given);
    return;
  }
  header **link = first_that_holds(recycler, given->size);
  given->larger = *link;
  *link = given;
  int count = 0;
  for (const header *spare = recycler->spare; spare; spare = spare->larger) count++;
  if (count > MOST_KEPT) drop_smallest(recycler);
}

void tl_empty_recycler(tl_recycler *recycler) {
  while (recycler->spare) drop_smallest(recycler);
}
