#include "api/library.h"

#include "base/text.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#ifdef __ELF__
#include <link.h>
#endif

enum { PREFIX = sizeof "lib" - 1, SUFFIX = sizeof ".so" - 1 };

static bool is_folder(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISDIR(status.st_mode);
}

static bool ends_in_so(const char *path) {
  return strlen(path) > SUFFIX && !strcmp(path + strlen(path) - SUFFIX, ".so");
}

bool tl_names_a_library(const char *path) { return ends_in_so(path) || is_folder(path); }

static bool is_library_name(const char *file) {
  return !strncmp(file, "lib", PREFIX) && ends_in_so(file);
}

static const char *find_in_folder(tl_arena *arena, const char *folder) {
  DIR *listing = opendir(folder);
  if (!listing) return tl_fail_on_file(arena->context, folder, "read"), NULL;
  char file[NAME_MAX + 1];
  int count = 0;
  for (const struct dirent *next; (next = readdir(listing));) {
    if (!is_library_name(next->d_name)) continue;
    snprintf(file, sizeof file, "%s", next->d_name);
    count++;
  }
  closedir(listing);
  if (count == 1) return tl_arena_format(arena, "%s/%s", folder, file);
  tl_fail(arena->context, "%s: %s", folder,
          count ? "the folder has several libraries; name the one to load"
                : "it is a folder, and has no library from `tenlo compile --shared`");
  return NULL;
}

/* dlopen maps a file without looking at its size, and faults if it was cut short. */
static bool is_truncated(const tl_bytes *file) {
#ifdef __ELF__
  ElfW(Ehdr) header;
  if (file->size < sizeof header) return true;
  memcpy(&header, file->data, sizeof header);
  if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return false;
  return header.e_shoff > file->size ||
         (size_t)header.e_shnum * header.e_shentsize > file->size - header.e_shoff;
#else
  return !file->size;
#endif
}

/* For a path that it has loaded before, dlopen gives the old code even if the file has since been
 * replaced. So each file gets a spelling of its own, with the bits of its stamp as "/" and "./". */
static const char *own_spelling(tl_arena *arena, const char *folder, const char *file,
                                uint64_t stamp) {
  tl_text text = {.context = arena->context};
  tl_text_add(&text, folder);
  for (int bit = 0; bit < 48; bit++) tl_text_add(&text, stamp >> bit & 1 ? "./" : "/");
  tl_text_add(&text, file);
  return tl_text_finish(&text, arena);
}

static bool load_code(tl_library *library, tl_arena *arena, const char *path, const char *folder,
                      const char *file) {
  tl_context *context = library->context;
  const tl_bytes *bytes = tl_map_file(context, path);
  if (!bytes) return false;
  bool is_whole = !is_truncated(bytes);
  const char *spelling = own_spelling(arena, folder, file, tl_stamp_of(bytes));
  tl_free(context, bytes);
  if (!is_whole) return tl_fail(context, "%s: the library is truncated", path);
  library->handle = dlopen(spelling, RTLD_NOW | RTLD_LOCAL);
  if (library->handle) return true;
  const char *cause = dlerror();
  if (!strncmp(cause, spelling, strlen(spelling))) cause += strlen(spelling) + strlen(": ");
  return tl_fail(context, "%s: cannot load it on this machine: %s", path, cause);
}

static bool load(tl_library *library, tl_arena *arena, const char *path) {
  tl_context *context = library->context;
  const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;
  const char *folder = slash ? tl_arena_string(arena, path, (size_t)(file - path)) : "./";
  if (!is_library_name(file)) return tl_fail(context, "%s: a library is called libNAME.so", path);
  const char *name = tl_arena_string(arena, file + PREFIX, strlen(file) - PREFIX - SUFFIX);
  if (!load_code(library, arena, path, folder, file)) return false;
  const tl_rt_interface *interface = library->interface =
      dlsym(library->handle, tl_arena_format(arena, "%s_interface", name));
  if (!interface) return tl_fail(context, "%s: it has no model called '%s'", path, name);
  if (interface->version != TL_RT_INTERFACE_VERSION) {
    return tl_fail(context, "%s: it has version %d of the format, and this tenlo reads version %d",
                   path, interface->version, TL_RT_INTERFACE_VERSION);
  }
  tl_bytes weights = {0};
  if (!interface->embeds_weights) {
    library->weights = tl_map_file(context, tl_arena_format(arena, "%s%s.weights", folder, name));
    if (!library->weights) return false;
    weights = *library->weights;
  }
  tl_model_error error;
  return !interface->init(&library->call, weights.data, weights.size, &error) ||
         tl_fail(context, "%s: %s", path, error.message);
}

static void unload(void *block) {
  tl_library *library = block;
  if (library->handle) dlclose(library->handle);
}

tl_library *tl_open_library(tl_context *context, const char *path) {
  tl_arena arena = {.context = context};
  tl_library *library = tl_alloc(context, 1, sizeof *library);
  library->context = context;
  tl_on_free(library, unload);
  if (is_folder(path)) path = find_in_folder(&arena, path);
  bool ok = path && load(library, &arena, path);
  tl_arena_free(&arena);
  if (!ok) tl_close_library(library);
  return ok ? library : NULL;
}

void tl_close_library(tl_library *library) {
  if (!library) return;
  tl_free(library->context, library->weights);
  tl_free(library->context, library);
}
