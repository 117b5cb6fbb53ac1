#include "base/context.h"

#include "base/file.h"
#include "base/text.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct header {
  _Alignas(max_align_t) struct header *newer;
  struct header *older;
  void (*release)(void *block);
} header;

struct tl_context {
  header blocks; /* the sentinel of a ring */
  tl_entry *entry;
  bool exhausted;
  char *message;
  void (*report)(void *user, const char *step);
  void *report_user;
  struct tl_mapping *mappings;
};

const char *tl_version(void) { return TL_VERSION; }

tl_context *tl_context_create(void) {
  tl_context *context = calloc(1, sizeof *context);
  if (context) context->blocks.newer = context->blocks.older = &context->blocks;
  return context;
}

void tl_context_destroy(tl_context *context) {
  if (!context) return;
  /* Every release runs before any memory goes, since one may read other blocks. */
  header *ring = &context->blocks;
  for (header *block = ring->older; block != ring; block = block->older) {
    if (block->release) block->release(block + 1);
  }
  for (header *block = ring->older, *next; block != ring; block = next) {
    next = block->older;
    free(block);
  }
  free(context);
}

const char *tl_context_error(const tl_context *context) {
  if (context->exhausted) return "out of memory";
  return context->message ? context->message : "";
}

void tl_context_on_progress(tl_context *context, void (*report)(void *user, const char *step),
                            void *user) {
  context->report = report;
  context->report_user = user;
}

struct tl_mapping **tl_mappings_of(tl_context *context) {
  return &context->mappings;
}

void tl_progress(tl_context *context, const char *step) {
  if (context->report) context->report(context->report_user, step);
}

static _Noreturn void out_of_memory(tl_context *context) {
  tl_entry *entry = context->entry;
  assert(entry && "allocation outside TL_ENTER");
  context->exhausted = true;
  context->entry = entry->outer;
  longjmp(entry->landing, 1);
}

static size_t block_size(tl_context *context, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX - sizeof(header)) {
    out_of_memory(context);
  }
  return bytes + sizeof(header);
}

/* A large table is read at random, so most of its cost would be in page faults and the TLB. */
static void prefer_huge_pages(void *block, size_t bytes) {
#ifdef MADV_HUGEPAGE
  enum { LARGE = 1 << 22 };
  if (bytes < LARGE) return;
  size_t into_page = (uintptr_t)block % (size_t)sysconf(_SC_PAGESIZE);
  madvise((char *)block - into_page, into_page + bytes, MADV_HUGEPAGE);
#else
  (void)block, (void)bytes;
#endif
}

static void *relink(header *block) {
  block->newer->older = block->older->newer = block;
  return block + 1;
}

void *tl_alloc(tl_context *context, size_t count, size_t size) {
  header *block = calloc(1, block_size(context, count, size));
  if (!block) out_of_memory(context);
  prefer_huge_pages(block, sizeof *block + count * size);
  block->newer = &context->blocks;
  block->older = context->blocks.older;
  return relink(block);
}

void *tl_resize(tl_context *context, void *block, size_t count, size_t size) {
  if (!block) return tl_alloc(context, count, size);
  header *moved = realloc((header *)block - 1, block_size(context, count, size));
  if (!moved) out_of_memory(context);
  prefer_huge_pages(moved, sizeof *moved + count * size);
  return relink(moved);
}

void tl_free(tl_context *context, const void *block) {
  (void)context;
  if (!block) return;
  header *freed = (header *)block - 1;
  if (freed->release) freed->release(freed + 1);
  freed->newer->older = freed->older;
  freed->older->newer = freed->newer;
  free(freed);
}

void tl_on_free(void *block, void (*release)(void *block)) {
  ((header *)block - 1)->release = release;
}

bool tl_fail(tl_context *context, const char *format, ...) {
  tl_text text = {.context = context};
  va_list args;
  va_start(args, format);
  tl_text_vformat(&text, format, args);
  va_end(args);
  tl_free(context, context->message);
  context->message = text.items;
  return false;
}

bool tl_enter(tl_context *context, tl_entry *entry) {
  if (context->exhausted) return false;
  entry->outer = context->entry;
  context->entry = entry;
  return true;
}

tl_status tl_leave(tl_context *context, tl_entry *entry, bool ok) {
  context->entry = entry->outer;
  if (context->exhausted) return TL_OUT_OF_MEMORY;
  return ok ? TL_OK : TL_ERROR;
}
