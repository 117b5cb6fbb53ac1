#include "api/cache_folder.h"

#include "base/list.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { KEY_DIGITS = 16, USUAL_MEGABYTES = 8192, BLOCK = 4096 };

const char *tl_cache_root(tl_arena *arena) {
  const char *own = getenv("TENLO_CACHE"), *xdg = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  if (own && *own) return own;
  if (xdg && *xdg == '/') return tl_arena_format(arena, "%s/tenlo", xdg);
  if (home && *home == '/') return tl_arena_format(arena, "%s/.cache/tenlo", home);
  return NULL;
}

bool tl_cache_limit(tl_context *context, uint64_t *out_bytes) {
  enum { MOST_DIGITS = 12 };
  const char *text = getenv("TENLO_CACHE_MB");
  *out_bytes = (uint64_t)USUAL_MEGABYTES << 20;
  if (!text || !*text) return true;
  *out_bytes = (uint64_t)strtoull(text, NULL, 10) << 20;
  return (strspn(text, "0123456789") == strlen(text) && strlen(text) <= MOST_DIGITS) ||
         tl_fail(context, "TENLO_CACHE_MB must be a number of megabytes, not '%s'", text);
}

/* Only files of the names that tenlo gives, in case the cache's folder is used for more. Returns
 * their size. */
static uint64_t visit_files(const char *folder, bool removes) {
  static const char *const starts[] = {"model.", "libmodel.so", "checksum", ".tenlo-"};
  DIR *listing = opendir(folder);
  if (!listing) return 0;
  uint64_t size = 0;
  for (const struct dirent *next; (next = readdir(listing));) {
    for (size_t i = 0; i < TL_COUNT(starts); i++) {
      struct stat status;
      if (strncmp(next->d_name, starts[i], strlen(starts[i])) != 0) continue;
      if (!fstatat(dirfd(listing), next->d_name, &status, 0)) size += (uint64_t)status.st_size;
      if (removes) unlinkat(dirfd(listing), next->d_name, 0);
    }
  }
  closedir(listing);
  return size;
}

void tl_empty_entry(const char *folder) { visit_files(folder, true); }

/* Seldom, so that most warm starts write nothing. */
void tl_note_use(const char *path) {
  enum { HOUR = 3600 };
  struct stat status;
  if (!stat(path, &status) && time(NULL) - status.st_mtime > HOUR) {
    utimensat(AT_FDCWD, path, NULL, 0);
  }
}

typedef struct {
  const char *path;
  bool is_entry;
  time_t used;
  uint64_t size;
} item;

typedef TL_LIST(item) item_list;

static void close_listing(void *block) {
  DIR **listing = block;
  if (*listing) closedir(*listing);
}

static void list_items(tl_arena *arena, const char *root, item_list *out) {
  DIR **listing = tl_alloc(arena->context, 1, sizeof(DIR *));
  tl_on_free(listing, close_listing);
  *listing = opendir(root);
  for (const struct dirent *next; *listing && (next = readdir(*listing));) {
    if (strspn(next->d_name, "0123456789abcdef") != KEY_DIGITS) continue;
    item found = {.path = tl_arena_format(arena, "%s/%s", root, next->d_name)};
    struct stat status;
    if (lstat(found.path, &status)) continue;
    found.is_entry = S_ISDIR(status.st_mode);
    if (strcmp(next->d_name + KEY_DIGITS, found.is_entry ? "" : TL_TICKET_SUFFIX) != 0) continue;
    found.used = status.st_mtime;
    found.size = BLOCK + (found.is_entry ? visit_files(found.path, false) : 0);
    TL_PUSH(arena->context, out, found);
  }
  tl_free(arena->context, listing);
}

static int older_first(const void *left, const void *right) {
  const item *a = left, *b = right;
  if (a->used == b->used) return b->is_entry - a->is_entry;
  return a->used < b->used ? -1 : 1;
}

/* A process that has loaded the entry keeps its mappings. */
static bool remove_item(const item *old) {
  if (!old->is_entry) return !unlink(old->path);
  int lock = open(old->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (lock < 0) return false;
  bool is_free = !flock(lock, LOCK_EX | LOCK_NB);
  if (is_free) {
    tl_empty_entry(old->path);
    rmdir(old->path);
  }
  close(lock);
  return is_free;
}

void tl_evict(tl_context *context, const char *root, uint64_t limit) {
  tl_arena arena = {.context = context};
  item_list items = {0};
  list_items(&arena, root, &items);
  uint64_t total = 0;
  for (size_t i = 0; i < items.count; i++) total += items.items[i].size;
  if (items.count) qsort(items.items, items.count, sizeof(item), older_first);
  for (size_t i = 0; i < items.count && total > limit; i++) {
    if (remove_item(&items.items[i])) total -= items.items[i].size;
  }
  TL_LIST_FREE(context, &items);
  tl_arena_free(&arena);
}
