/* An entry is a folder named by a key of the model's contents. Its `checksum` file is written last
 * and covers the key, the library and the weights, so an entry that is damaged or unfinished is
 * just a miss. Readers share a lock on the folder; a builder holds it alone.
 *
 * Reading all those bytes would take longer than a run. So a ticket, named by a key of the model
 * file's stamp, remembers an entry that was found sound. It holds the entry's key; a seal, which
 * covers the library and the stamps of the weights and the external data; and that data's
 * locations, each ended by a NUL. A ticket that no longer fits is just ignored. */
#include "api/cache.h"

#include "api/build.h"
#include "api/cache_folder.h"
#include "api/compiler.h"
#include "api/interface.h"
#include "base/hash.h"
#include "codegen/embedded.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { CHECKSUM, LIBRARY, WEIGHTS, SOURCE, HEADER, FILES };
static const char *const file_names[] = {"checksum", "libmodel.so", "model.weights", "model.c",
                                         "model.h"};

typedef struct {
  uint64_t key, seal;
} ticket_header;

typedef struct {
  tl_context *context;
  tl_arena arena;
  tl_model *model;
  tl_cpu_set cpu;
  uint64_t settings, key;
  const char *root, *ticket, *folder, *paths[FILES];
  int lock; /* the folder's descriptor, or -1 */
} entry;

/* The keys. */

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

/* A library loads only on its own architecture, and with a C library that is new enough. */
static uint64_t hash_system(uint64_t hash) {
  struct utsname system;
  char libc[64] = "";
  if (!uname(&system)) hash = hash_string(hash, system.machine);
#ifdef _CS_GNU_LIBC_VERSION
  confstr(_CS_GNU_LIBC_VERSION, libc, sizeof libc);
#endif
  return tl_hash_word(hash_string(hash, libc), sizeof(void *));
}

static const tl_bytes *source_of(const tl_model *model) {
  return model->file ? model->file->mappings.items[0] : model->text;
}

static uint64_t ticket_key(const entry *e) {
  const tl_import_options *options = &e->model->options;
  uint64_t fed = options->keep_defaults; /* a sum, since their order does not matter */
  for (size_t i = 0; i < options->overridden.count; i++) {
    fed += hash_string(0, options->overridden.items[i]);
  }
  return tl_hash_word(tl_hash_word(e->settings, fed), tl_stamp_of(source_of(e->model)));
}

static uint64_t entry_key(const entry *e, const tl_model_info *info) {
  uint64_t key = hash_mapping(e->settings, source_of(e->model));
  for (size_t i = 0; i < info->input_count; i++) key = hash_string(key, info->inputs[i].name);
  const tl_onnx_file *file = e->model->file;
  for (size_t i = 1; file && i < file->mappings.count; i++) {
    key = hash_mapping(key, file->mappings.items[i]);
  }
  return key;
}

/* The folder and its lock. */

static void unlock(void *block) {
  entry *e = block;
  if (e->lock < 0) return;
  flock(e->lock, LOCK_UN); /* closing would not do, if a child has kept a copy */
  close(e->lock);
  e->lock = -1;
}

static entry *new_entry(tl_model *model, const tl_pass_options *options) {
  entry *e = tl_alloc(model->context, 1, sizeof *e);
  *e = (entry){model->context, {.context = model->context}, model, tl_own_cpu(), .lock = -1};
  tl_on_free(e, unlock);
  e->settings = tl_hash_word(tl_hash_word(model->options_hash, options->exact), e->cpu);
  e->settings = hash_string(hash_string(e->settings, tl_build_id), tl_compiler_command());
  e->settings = hash_system(e->settings);
  e->root = tl_cache_root(&e->arena);
  if (!e->root) return e;
  e->ticket = tl_arena_format(&e->arena, "%s/%016" PRIx64 TL_TICKET_SUFFIX, e->root, ticket_key(e));
  return e;
}

static void free_entry(entry *e) {
  tl_arena_free(&e->arena);
  tl_free(e->context, e);
}

static void name_entry(entry *e, uint64_t key) {
  e->key = key;
  e->folder = tl_arena_format(&e->arena, "%s/%016" PRIx64, e->root, key);
  for (int i = 0; i < FILES; i++) {
    e->paths[i] = tl_arena_format(&e->arena, "%s/%s", e->folder, file_names[i]);
  }
}

static bool lock(entry *e, int mode) {
  /* The C compiler inherits this, so if we are killed the lock lasts until it stops writing. */
  e->lock = open(e->folder, O_RDONLY | O_DIRECTORY);
  if (e->lock < 0) return tl_fail_on_file(e->context, e->folder, "open");
  if (!flock(e->lock, mode | LOCK_NB)) return true;
  if (errno == EWOULDBLOCK) tl_progress(e->context, "waiting for another build of this model");
  while (flock(e->lock, mode)) {
    if (errno != EINTR) return tl_fail_on_file(e->context, e->folder, "lock");
  }
  return true;
}

static bool was_evicted(const entry *e) {
  struct stat held, named;
  return stat(e->folder, &named) ||
         (e->lock >= 0 && !fstat(e->lock, &held) && held.st_ino != named.st_ino);
}

static bool make_and_lock(entry *e, int mode) {
  enum { ATTEMPTS = 100 };
  for (int attempt = 1;; attempt++) {
    unlock(e);
    if (!tl_make_folders(e->context, e->folder, 0700)) {
      return tl_fail(e->context, "%s; TENLO_CACHE can name another place for the cache",
                     tl_context_error(e->context));
    }
    bool is_locked = lock(e, mode);
    if (attempt == ATTEMPTS || !was_evicted(e)) return is_locked;
  }
}

/* Tickets. */

/* Of a library that has just been found sound, or that a ticket says was. 0 if there is none. */
static uint64_t seal_of(const entry *e, const char *locations, const char *end) {
  const tl_bytes *library = tl_map_file(e->context, e->paths[LIBRARY]);
  const tl_bytes *weights = tl_map_file(e->context, e->paths[WEIGHTS]);
  bool ok = library && weights && tl_has_settled(weights);
  uint64_t seal = hash_string(e->key, strrchr(e->ticket, '/'));
  if (ok)
    seal = tl_hash_word(tl_hash_bytes(seal, library->data, library->size), tl_stamp_of(weights));
  tl_free(e->context, library);
  tl_free(e->context, weights);
  for (const char *at = locations; ok && at < end; at += strlen(at) + 1) {
    const tl_bytes *data = e->model->file ? tl_map_external(e->model->file, at) : NULL;
    ok = data && tl_has_settled(data);
    if (ok) seal = tl_hash_word(hash_string(seal, at), tl_stamp_of(data));
  }
  return ok ? seal : 0;
}

static bool redeem(entry *e, const tl_bytes *ticket) {
  ticket_header header;
  if (ticket->size < sizeof header) return false;
  memcpy(&header, ticket->data, sizeof header);
  const char *locations = (const char *)ticket->data + sizeof header;
  const char *end = (const char *)ticket->data + ticket->size;
  if (!header.seal || (locations < end && end[-1])) return false;
  name_entry(e, header.key);
  return lock(e, LOCK_SH) && seal_of(e, locations, end) == header.seal;
}

/* If it cannot, the next start is only slower. */
static void write_ticket(entry *e) {
  const tl_onnx_file *file = e->model->file;
  if (!tl_has_settled(source_of(e->model))) return;
  tl_text text = {.context = e->context};
  for (size_t i = 0; file && i < file->locations.count; i++) {
    tl_text_bytes(&text, file->locations.items[i], strlen(file->locations.items[i]) + 1);
  }
  const char *locations = tl_text_string(&text);
  ticket_header header = {e->key, seal_of(e, locations, locations + text.count)};
  tl_draft *draft = header.seal ? tl_start_draft(e->context, e->ticket) : NULL;
  if (draft) {
    fwrite(&header, sizeof header, 1, draft->stream);
    fwrite(locations, 1, text.count, draft->stream);
    if (tl_finish_draft(draft)) tl_publish_draft(draft);
  }
  tl_free(e->context, draft);
  tl_text_free(&text);
}

static bool watches_passes(const tl_pass_options *options) {
  return options->verify_each || options->print || options->time;
}

static tl_library *open_entry(const entry *e) {
  tl_note_use(e->ticket);
  tl_note_use(e->folder);
  return tl_open_library(e->context, e->paths[LIBRARY]);
}

tl_library *tl_recall_library(tl_model *model, const tl_pass_options *options) {
  if (watches_passes(options)) return NULL;
  entry *e = new_entry(model, options);
  const tl_bytes *ticket = e->root ? tl_map_file(e->context, e->ticket) : NULL;
  tl_library *library = ticket && redeem(e, ticket) ? open_entry(e) : NULL;
  tl_free(e->context, ticket);
  free_entry(e);
  return library;
}

/* Checking and building. */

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

/* Writes `text`, or else the program's weights. The checksum stands in for a draft's care, but a
 * ticket vouches for the weights unread, so those must outlast a loss of power. */
static bool write_file(entry *e, int which, const char *text, tl_module *module,
                       const tl_program *program) {
  FILE **stream = tl_alloc(e->context, 1, sizeof(FILE *));
  tl_on_free(stream, close_stream);
  *stream = fopen(e->paths[which], "wbe");
  if (*stream && text) fputs(text, *stream);
  if (*stream && !text) tl_write_weights(module, program, *stream);
  bool ok = (*stream && tl_flush(*stream) && (text || !fsync(fileno(*stream)))) ||
            tl_fail_on_file(e->context, e->paths[which], "write");
  tl_free(e->context, stream);
  return ok;
}

static bool fill(entry *e, tl_module *module, const tl_program *program) {
  if (!write_file(e, SOURCE, program->source, NULL, NULL)) return false;
  if (!write_file(e, HEADER, program->header, NULL, NULL)) return false;
  tl_progress(e->context, "compiling the C code, once for all sizes");
  tl_build *build =
      tl_start_build(e->context, &(tl_build_plan){program, e->paths[SOURCE], e->paths[HEADER],
                                                  e->paths[LIBRARY], .cpus = e->cpu});
  if (!build) return false;
  bool written = write_file(e, WEIGHTS, NULL, module, program);
  const char *sum = tl_finish_build(build) && written ? checksum(e) : NULL;
  return sum && write_file(e, CHECKSUM, sum, NULL, NULL);
}

static bool generate(const entry *e, tl_module *module, const tl_pass_options *options,
                     tl_program *program) {
  return program->source || tl_generate(module, options, program) || tl_fail_in_model(e->model);
}

/* Leaves the entry sound and locked. */
static bool prepare(entry *e, tl_module *module, const tl_pass_options *options,
                    tl_program *program) {
  if (watches_passes(options) && !generate(e, module, options, program)) return false;
  name_entry(e, entry_key(e, program->interface->info));
  if (!make_and_lock(e, LOCK_SH)) return false;
  if (is_sound(e)) return true;
  if (!make_and_lock(e, LOCK_EX)) return false;
  if (is_sound(e)) return true;
  /* Another process may have the old files mapped, so they are not written over. */
  tl_empty_entry(e->folder);
  if (generate(e, module, options, program) && fill(e, module, program)) return true;
  unlink(e->paths[WEIGHTS]);
  return false;
}

tl_library *tl_cached_library(tl_model *model, tl_module *module, tl_rt_interface *interface,
                              const tl_pass_options *options) {
  entry *e = new_entry(model, options);
  tl_library *library = NULL;
  uint64_t limit;
  tl_add_example_dims(interface, module);
  if (!e->root) {
    tl_fail(e->context, "no folder for the cache: set TENLO_CACHE or HOME");
  } else if (tl_cache_limit(e->context, &limit) &&
             prepare(e, module, options, &(tl_program){"model", .interface = interface})) {
    tl_evict(e->context, e->root, limit);
    write_ticket(e);
    library = open_entry(e);
  }
  free_entry(e);
  return library;
}
