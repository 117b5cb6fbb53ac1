#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool tl_fail_on_file(tl_context *context, const char *path, const char *action) {
  return tl_fail(context, "%s: cannot %s: %s", path, action, strerror(errno));
}

static void unmap(void *block) {
  tl_bytes *file = block;
  if (file->size) munmap((void *)file->data, file->size);
}

/* Returns why it cannot, or NULL. */
static const char *map_descriptor(int descriptor, tl_bytes *out_file) {
  struct stat status;
  if (descriptor < 0 || fstat(descriptor, &status)) return strerror(errno);
  if (!S_ISREG(status.st_mode)) return "not a regular file";
  size_t size = (size_t)status.st_size;
  const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
  if (data == MAP_FAILED) return strerror(errno);
  *out_file = (tl_bytes){data, size};
  return NULL;
}

const tl_bytes *tl_map_file(tl_context *context, const char *path) {
  tl_bytes *file = tl_alloc(context, 1, sizeof *file);
  tl_on_free(file, unmap);
  /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const char *cause = map_descriptor(descriptor, file);
  if (descriptor >= 0) close(descriptor);
  if (!cause) return file;
  tl_free(context, file);
  tl_fail(context, "%s: cannot read: %s", path, cause);
  return NULL;
}

const tl_bytes *tl_map_copy(tl_context *context, tl_bytes bytes) {
  tl_bytes *copy = tl_alloc(context, 1, sizeof *copy);
  tl_on_free(copy, unmap);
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

/* The temporary file lies beside the final one, since rename cannot cross file systems. */
static FILE *open_temporary(tl_draft *draft, size_t capacity) {
  const char *slash = strrchr(draft->path, '/');
  int folder_length = slash ? (int)(slash + 1 - draft->path) : 0;
  for (unsigned attempt = 0;; attempt++) {
    snprintf(draft->temporary, capacity, "%.*s.tenlo-%ld-%u", folder_length, draft->path,
             (long)getpid(), attempt);
    FILE *stream = fopen(draft->temporary, "wbxe");
    if (stream) return stream;
    if (errno != EEXIST) break;
  }
  *draft->temporary = '\0';
  return NULL;
}

tl_draft *tl_start_draft(tl_context *context, const char *path) {
  struct stat old;
  char resolved[PATH_MAX];
  bool exists = !stat(path, &old), special = exists && !S_ISREG(old.st_mode);
  /* A symbolic link stays, and what it leads to is replaced. */
  const char *target = exists && !special && realpath(path, resolved) ? resolved : path;
  size_t size = strlen(target) + 1, capacity = size + 48;
  tl_draft *draft = tl_alloc(context, 1, sizeof *draft + size + capacity);
  draft->context = context;
  draft->path = memcpy(draft + 1, target, size);
  draft->temporary = draft->path + size;
  tl_on_free(draft, discard);
  draft->stream = special ? fopen(path, "wbe") : open_temporary(draft, capacity);
  if (!draft->stream) {
    tl_fail_on_file(context, path, "write");
    tl_free(context, draft);
    return NULL;
  }
  if (exists && !special) fchmod(fileno(draft->stream), old.st_mode & 0777);
  return draft;
}

bool tl_finish_draft(tl_draft *draft) {
  FILE *stream = draft->stream;
  bool ok = !fflush(stream) && !ferror(stream) && (!*draft->temporary || !fsync(fileno(stream)));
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
