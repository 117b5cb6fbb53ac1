/* An entry is a folder named by its key. Its `checksum` file is written last and covers the key,
 * the library and the weights, so an entry that is damaged or unfinished is just a miss. Readers
 * share a lock on the folder; a builder holds it alone. */
#include "api/cache.h"

#include "api/compiler.h"
#include "base/hash.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CHECKSUM, LIBRARY, WEIGHTS, SOURCE, HEADER, FILES };
static const char *const file_names[] = {"checksum", TL_CACHED_NAME ".so",
                                         TL_CACHED_NAME ".weights", TL_CACHED_NAME ".c",
                                         TL_CACHED_NAME ".h"};

typedef struct {
  tl_context *context;
  tl_arena arena;
  uint64_t key;
  const char *folder, *paths[FILES];
  int lock; /* the folder's descriptor, or -1 */
} entry;

/* The key. */

static uint64_t hash_string(uint64_t hash, const char *string) {
  return tl_hash_bytes(hash, string, strlen(string));
}

/* Gives each piece back when it is done, so that hashing does not make the whole file resident. */
static uint64_t hash_mapping(uint64_t hash, const tl_bytes *file) {
  enum { PIECE = 1 << 22 };
  for (size_t at = 0; at < file->size; at += PIECE) {
    size_t size = file->size - at < PIECE ? file->size - at : PIECE;
    hash = tl_hash_bytes(hash, file->data + at, size);
    madvise((void *)(file->data + at), size, MADV_DONTNEED);
  }
  return tl_hash_word(hash, file->size);
}

static bool find_key(entry *e, const tl_model *model, tl_module *module, bool exact) {
  /* The predefined macros tell the compiler's version and every feature of the CPU that it uses. */
  static const char *const list_macros[] = {"-dM", "-E", "-x", "c", "/dev/null", NULL};
  tl_compiler_run *run = tl_start_compiler(e->context, list_macros);
  if (!run) return false;
  uint64_t key = hash_string(tl_hash_word(model->options_hash, exact), tl_build_id);
  tl_op def = tl_main_function(module);
  for (size_t i = 0; i < tl_input_count(module, def); i++) {
    key = hash_string(key, tl_name_of(module, tl_input(module, def, i)));
  }
  if (model->text) key = hash_mapping(key, model->text);
  for (size_t i = 0; model->file && i < model->file->mappings.count; i++) {
    key = hash_mapping(key, model->file->mappings.items[i]);
  }
  tl_text macros = {.context = e->context};
  bool ok = tl_finish_compiler(run, &macros);
  e->key = hash_string(hash_string(key, tl_compiler_command()), tl_text_string(&macros));
  tl_text_free(&macros);
  return ok;
}

/* The folder and its lock. */

static const char *cache_root(tl_arena *arena) {
  const char *own = getenv("TENLO_CACHE"), *xdg = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  /* The "./" keeps a relative path from looking like one of the compiler's options. */
  if (own && *own) return tl_arena_format(arena, "%s%s", *own == '/' ? "" : "./", own);
  if (xdg && *xdg == '/') return tl_arena_format(arena, "%s/tenlo", xdg);
  if (home && *home == '/') return tl_arena_format(arena, "%s/.cache/tenlo", home);
  return NULL;
}

static void unlock(void *block) {
  entry *e = block;
  if (e->lock < 0) return;
  flock(e->lock, LOCK_UN); /* closing would not do, if a child has kept a copy */
  close(e->lock);
}

static bool lock(entry *e, int mode) {
  if (!flock(e->lock, mode | LOCK_NB)) return true;
  if (errno == EWOULDBLOCK) tl_progress(e->context, "waiting for another build of this model");
  while (flock(e->lock, mode)) {
    if (errno != EINTR) return tl_fail_on_file(e->context, e->folder, "lock");
  }
  return true;
}

static bool open_entry(entry *e) {
  const char *root = cache_root(&e->arena);
  if (!root) return tl_fail(e->context, "no folder for the cache: set TENLO_CACHE or HOME");
  e->folder = tl_arena_format(&e->arena, "%s/%016" PRIx64, root, e->key);
  for (int i = 0; i < FILES; i++) {
    e->paths[i] = tl_arena_format(&e->arena, "%s/%s", e->folder, file_names[i]);
  }
  if (!tl_make_folders(e->context, e->folder, 0700)) {
    return tl_fail(e->context, "%s; TENLO_CACHE can name another place for the cache",
                   tl_context_error(e->context));
  }
  /* The C compiler inherits this, so if we are killed the lock lasts until it stops writing. */
  e->lock = open(e->folder, O_RDONLY | O_DIRECTORY);
  return e->lock >= 0 || tl_fail_on_file(e->context, e->folder, "open");
}

/* Reading and building. */

/* NULL if a file is missing. */
static const char *checksum(entry *e) {
  uint64_t hash = e->key;
  for (int i = LIBRARY; i <= WEIGHTS; i++) {
    const tl_bytes *file = tl_map_file(e->context, e->paths[i]);
    if (!file) return NULL;
    hash = hash_mapping(hash, file);
    tl_free(e->context, file);
  }
  return tl_arena_format(&e->arena, "%016" PRIx64 "\n", hash);
}

static bool is_sound(entry *e) {
  const tl_bytes *stored = tl_map_file(e->context, e->paths[CHECKSUM]);
  const char *actual = stored ? checksum(e) : NULL;
  bool same =
      actual && stored->size == strlen(actual) && !memcmp(stored->data, actual, stored->size);
  tl_free(e->context, stored);
  return same;
}

static void close_stream(void *block) {
  FILE **stream = block;
  if (*stream) fclose(*stream);
}

/* Writes `text`, or else the program's weights. The checksum stands in for a draft's care. */
static bool write_file(entry *e, int which, const char *text, tl_module *module,
                       const tl_program *program) {
  FILE **stream = tl_alloc(e->context, 1, sizeof(FILE *));
  tl_on_free(stream, close_stream);
  *stream = fopen(e->paths[which], "wbe");
  if (*stream && text) fputs(text, *stream);
  if (*stream && !text) tl_write_weights(module, program, *stream);
  bool ok = (*stream && !fflush(*stream) && !ferror(*stream)) ||
            tl_fail_on_file(e->context, e->paths[which], "write");
  tl_free(e->context, stream);
  return ok;
}

static bool build(entry *e, tl_module *module, const tl_program *program) {
  /* Another process may have the old files mapped, so they are not written over. */
  for (int i = 0; i < FILES; i++) unlink(e->paths[i]);
  if (!write_file(e, SOURCE, program->source, NULL, NULL)) return false;
  if (!write_file(e, HEADER, program->header, NULL, NULL)) return false;
  tl_progress(e->context, "compiling the C code, once for all sizes");
  const char *arguments[] = {"-shared",    "-fPIC", e->paths[SOURCE], "-o", e->paths[LIBRARY],
                             TL_LIBRARIES, NULL};
  tl_compiler_run *run = tl_start_compiler(e->context, arguments);
  if (!run) return false;
  bool written = write_file(e, WEIGHTS, NULL, module, program);
  tl_text output = {.context = e->context};
  bool compiled = tl_finish_compiler(run, &output);
  tl_text_free(&output);
  const char *sum = written && compiled ? checksum(e) : NULL;
  if (sum) return write_file(e, CHECKSUM, sum, NULL, NULL);
  unlink(e->paths[WEIGHTS]);
  return false;
}

static bool generate(const tl_model *model, tl_module *module, const tl_pass_options *options,
                     tl_program *program) {
  return program->source || tl_generate(module, options, TL_CACHED_NAME, program) ||
         tl_fail_in_model(model);
}

/* Leaves the entry sound and locked. */
static bool prepare(entry *e, const tl_model *model, tl_module *module,
                    const tl_pass_options *options) {
  tl_program program = {0};
  bool watches_passes = options->verify_each || options->print || options->time;
  if (watches_passes && !generate(model, module, options, &program)) return false;
  if (!find_key(e, model, module, options->exact) || !open_entry(e)) return false;
  if (!lock(e, LOCK_SH)) return false;
  if (is_sound(e)) return true;
  if (!lock(e, LOCK_EX)) return false;
  return is_sound(e) || (generate(model, module, options, &program) && build(e, module, &program));
}

static void close_library(void *block) {
  tl_compiled *compiled = block;
  if (compiled->library) dlclose(compiled->library);
}

static tl_compiled *load(const entry *e) {
  tl_compiled *compiled = tl_alloc(e->context, 1, sizeof *compiled);
  tl_on_free(compiled, close_library);
  compiled->library = dlopen(e->paths[LIBRARY], RTLD_NOW | RTLD_LOCAL);
  if (compiled->library) {
    compiled->weights = tl_map_file(e->context, e->paths[WEIGHTS]);
  } else {
    tl_fail(e->context, "cannot load the compiled model: %s", dlerror());
  }
  if (compiled->weights) return compiled;
  tl_free(e->context, compiled);
  return NULL;
}

tl_compiled *tl_load_compiled(const tl_model *model, tl_module *module,
                              const tl_pass_options *options) {
  tl_context *context = model->context;
  entry *e = tl_alloc(context, 1, sizeof *e);
  *e = (entry){context, {.context = context}, .lock = -1};
  tl_on_free(e, unlock);
  tl_compiled *compiled = prepare(e, model, module, options) ? load(e) : NULL;
  tl_arena_free(&e->arena);
  tl_free(context, e);
  return compiled;
}
