#include "base/file.h"

#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

bool tl_fail_on_file(tl_context *context, const char *path, const char *action) {
  return tl_fail(context, "%s: cannot %s: %s", path, action, strerror(errno));
}

/* Less than this is not worth a system call. */
enum { FEWEST_PAGED_BYTES = 1 << 16, STREAMED_AT_ONCE = 1 << 22 };

typedef struct tl_mapping {
  tl_bytes bytes;
  struct tl_mapping *next, **link;
  struct stat status; /* zeros unless it is of a named file */
} mapping;

static void unmap(void *block) {
  mapping *self = block;
  if (self->bytes.size) munmap((void *)self->bytes.data, self->bytes.size);
  *self->link = self->next;
  if (self->next) self->next->link = self->link;
}

static mapping *new_mapping(tl_context *context) {
  mapping *self = tl_alloc(context, 1, sizeof *self), **head = tl_mappings_of(context);
  *self = (mapping){.next = *head, .link = head};
  if (self->next) self->next->link = &self->next;
  tl_on_free(self, unmap);
  return *head = self;
}

/* NULL if the address is in none. */
static mapping *mapping_at(tl_context *context, const void *address) {
  mapping *each = *tl_mappings_of(context);
  while (each && (uintptr_t)address - (uintptr_t)each->bytes.data >= each->bytes.size) {
    each = each->next;
  }
  return each;
}

/* Returns why it cannot, or NULL. */
static const char *map_descriptor(int descriptor, mapping *out_file) {
  struct stat status;
  if (descriptor < 0 || fstat(descriptor, &status)) return strerror(errno);
  if (!S_ISREG(status.st_mode)) return "not a regular file";
  size_t size = (size_t)status.st_size;
  const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
  if (data == MAP_FAILED) return strerror(errno);
  out_file->bytes = (tl_bytes){data, size};
  out_file->status = status;
  return NULL;
}

const tl_bytes *tl_map_file(tl_context *context, const char *path) {
  mapping *file = new_mapping(context);
  /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const char *cause = map_descriptor(descriptor, file);
  if (descriptor >= 0) close(descriptor);
  if (!cause) return &file->bytes;
  tl_free(context, file);
  tl_fail(context, "%s: cannot read: %s", path, cause);
  return NULL;
}

const tl_bytes *tl_map_copy(tl_context *context, tl_bytes bytes) {
  tl_bytes *copy = &new_mapping(context)->bytes;
  copy->data = (const uint8_t *)"";
  if (!bytes.size) return copy;
  void *data = mmap(NULL, bytes.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    tl_fail(context, "cannot copy %zu bytes: %s", bytes.size, strerror(errno));
    tl_free(context, copy);
    return NULL;
  }
  *copy = (tl_bytes){memcpy(data, bytes.data, bytes.size), bytes.size};
  return copy;
}

void tl_let_pages_go(tl_context *context, tl_bytes bytes) {
  const mapping *whole = bytes.size < FEWEST_PAGED_BYTES ? NULL : mapping_at(context, bytes.data);
  /* All of it, since the system maps pages around those that are read. */
  if (whole) madvise((void *)whole->bytes.data, whole->bytes.size, MADV_DONTNEED);
}

void tl_stream_bytes(tl_context *context, tl_bytes bytes, FILE *stream) {
  for (size_t done = 0; done < bytes.size && !ferror(stream); done += STREAMED_AT_ONCE) {
    size_t left = bytes.size - done;
    tl_bytes piece = {bytes.data + done, left < STREAMED_AT_ONCE ? left : STREAMED_AT_ONCE};
#ifdef MADV_POPULATE_READ
    /* A page fault in the middle of a write costs much more than one before it. */
    size_t into_page = (uintptr_t)piece.data % (size_t)sysconf(_SC_PAGESIZE);
    if (piece.size >= FEWEST_PAGED_BYTES) {
      madvise((void *)(piece.data - into_page), into_page + piece.size, MADV_POPULATE_READ);
    }
#endif
    fwrite(piece.data, 1, piece.size, stream);
    tl_let_pages_go(context, piece);
  }
}

static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash + 1 - path) : 0;
}

/* NULL if it cannot. The room is taken at once, since a full disk would later be a signal. */
static void *map_scratch(const char *near, size_t size) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s.tenlo-XXXXXX", folder_length(near), near);
  int descriptor = mkstemp(path);
  if (descriptor < 0) return NULL;
  unlink(path);
  void *data = posix_fallocate(descriptor, 0, (off_t)size)
                   ? MAP_FAILED
                   : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  close(descriptor);
  return data == MAP_FAILED ? NULL : data;
}

void *tl_spill_alloc(tl_spill *spill, size_t size) {
  if (size <= spill->budget) {
    spill->budget -= size;
  } else if (spill->near && size >= FEWEST_PAGED_BYTES) {
    mapping *self = new_mapping(spill->context);
    void *data = map_scratch(spill->near, size);
    self->bytes = (tl_bytes){data, data ? size : 0};
    if (data) return data;
    tl_free(spill->context, self);
  }
  return tl_alloc(spill->context, size, 1);
}

void tl_spill_free(tl_spill *spill, void *block) {
  const mapping *mapped = spill->near ? mapping_at(spill->context, block) : NULL;
  tl_free(spill->context, mapped ? (const void *)mapped : block);
}

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

static double seconds_in(struct timespec time) {
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* The sample is for read-only images, in which all files may have one time. */
uint64_t tl_stamp_of(const tl_bytes *mapped) {
  enum { PIECES = 4, PIECE = 256 };
  const struct stat *s = &((const mapping *)mapped)->status;
  if (!s->st_mode) return tl_hash_bytes(0, mapped->data, mapped->size);
  const int64_t facts[] = {(int64_t)s->st_dev, (int64_t)s->st_ino, s->st_size,
                           s->st_mtim.tv_sec,  s->st_mtim.tv_nsec, s->st_ctim.tv_sec,
                           s->st_ctim.tv_nsec};
  uint64_t hash = tl_hash_bytes(0, facts, sizeof facts);
  size_t share = mapped->size / (PIECES + 1);
  for (size_t i = 1; i <= PIECES; i++) {
    hash = tl_hash_bytes(hash, mapped->data + i * share, share < PIECE ? share : PIECE);
  }
  return hash;
}

/* Times have the step of the kernel's tick, or on some file systems one of two seconds. */
bool tl_has_settled(const tl_bytes *mapped) {
  struct timespec now, changed = ((const mapping *)mapped)->status.st_ctim;
  clock_gettime(CLOCK_REALTIME, &now);
  return seconds_in(now) - seconds_in(changed) > (changed.tv_nsec ? 0.02 : 2.0);
}

bool tl_make_folders(tl_context *context, const char *path, unsigned mode) {
  size_t length = strlen(path);
  char *prefix = tl_alloc(context, length + 1, 1);
  bool ok = length || tl_fail(context, "the folder's name is empty");
  for (size_t end = 1; ok && end <= length; end++) {
    prefix[end - 1] = path[end - 1];
    if (path[end] && path[end] != '/') continue;
    ok = !mkdir(prefix, mode) || errno == EEXIST ||
         tl_fail_on_file(context, prefix, "make the folder");
  }
  tl_free(context, prefix);
  return ok;
}

static void discard(void *block) {
  tl_draft *draft = block;
  if (draft->stream) fclose(draft->stream);
  if (*draft->temporary) unlink(draft->temporary);
}

/* The temporary file lies beside the final one, since rename cannot cross file systems. The command
 * knows these names, to remove them when it is killed: see cli/signals.c. */
static FILE *open_temporary(tl_draft *draft, size_t capacity) {
  for (unsigned attempt = 0;; attempt++) {
    snprintf(draft->temporary, capacity, "%.*s.tenlo-%ld-%u", folder_length(draft->path),
             draft->path, (long)getpid(), attempt);
    FILE *stream = fopen(draft->temporary, "wbxe");
    if (stream) return stream;
    if (errno != EEXIST) break;
  }
  *draft->temporary = '\0';
  return NULL;
}

/* These are links to whatever a descriptor has open, which may be a regular file. */
static bool names_a_descriptor(const char *path) {
  static const char *const starts[] = {"/dev/std", "/dev/fd/", "/proc/self/fd/"};
  for (size_t i = 0; i < TL_COUNT(starts); i++) {
    if (!strncmp(path, starts[i], strlen(starts[i]))) return true;
  }
  return false;
}

/* A symbolic link is replaced, and not what it leads to. That may be shared, or named by its
 * content, as in a Hugging Face cache. NULL on failure, and errno says why. */
static FILE *open_draft(tl_draft *draft, size_t capacity) {
  struct stat old, named;
  bool exists = !stat(draft->path, &old);
  if (names_a_descriptor(draft->path) || (exists && !S_ISREG(old.st_mode))) {
    return fopen(draft->path, "wbe");
  }
  if (!exists) return open_temporary(draft, capacity);
  bool is_link = !lstat(draft->path, &named) && S_ISLNK(named.st_mode);
  if (!is_link && !(old.st_mode & 0222)) return errno = EACCES, NULL;
  FILE *stream = open_temporary(draft, capacity);
  if (!stream) return NULL;
  draft->replaces = true;
  /* As far as the system allows: only root can give a file away. */
  if (!is_link) (void)!fchown(fileno(stream), geteuid() ? (uid_t)-1 : old.st_uid, old.st_gid);
  fchmod(fileno(stream), (old.st_mode & 0777) | S_IWUSR);
  return stream;
}

tl_draft *tl_start_draft(tl_context *context, const char *path) {
  size_t size = strlen(path) + 1, capacity = size + 48;
  tl_draft *draft = tl_alloc(context, 1, sizeof *draft + size + capacity);
  draft->context = context;
  draft->path = memcpy(draft + 1, path, size);
  draft->temporary = draft->path + size;
  tl_on_free(draft, discard);
  draft->stream = open_draft(draft, capacity);
  if (draft->stream) return draft;
  tl_fail_on_file(context, path, "write");
  tl_free(context, draft);
  return NULL;
}

bool tl_flush(FILE *stream) {
  bool has_failed = ferror(stream);
  /* A stream keeps no cause, and errno has moved on, so the write is made to fail again. */
  if (has_failed) putc('\0', stream);
  if (fflush(stream)) return false;
  if (has_failed) errno = EIO;
  return !has_failed;
}

bool tl_finish_draft(tl_draft *draft) {
  FILE *stream = draft->stream;
  bool ok = tl_flush(stream) && (!draft->replaces || !fsync(fileno(stream)));
  if (ok) {
    draft->stream = NULL;
    ok = !fclose(stream);
  }
  return ok || tl_fail_on_file(draft->context, draft->path, "write");
}

bool tl_publish_draft(tl_draft *draft) {
  if (*draft->temporary && rename(draft->temporary, draft->path)) {
    return tl_fail_on_file(draft->context, draft->path, "write");
  }
  *draft->temporary = '\0';
  return true;
}
