/* Writes the folder of `tenlo compile`. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for memmem */
#include "api/build.h"
#include "api/compiler.h"
#include "api/interface.h"
#include "base/hash.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { SOURCE, HEADER, EXAMPLE, MAKEFILE, WEIGHTS, LIBRARY, FILES };
enum { LONGEST_NAME = 64, MOST_EMBEDDED_MEGABYTES = 256 };

typedef struct {
  tl_context *context;
  tl_arena arena;
  tl_compile_options options;
  tl_cpu_set cpus;
  tl_program program;
  const char *paths[FILES];
  bool is_ours[FILES];   /* it is there, and tenlo wrote it */
  bool is_edited[FILES]; /* by the user, since then */
  tl_draft *drafts[FILES];
} folder_writer;

static bool check_name(tl_context *context, const char *name) {
  static const char allowed[] = "0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  size_t length = strlen(name);
  if (!length || length > LONGEST_NAME || strspn(name, allowed) != length ||
      strchr("0123456789_", *name)) {
    return tl_fail(context,
                   "the name '%s' must be a C identifier that starts with a letter and has at most "
                   "%d characters",
                   name, LONGEST_NAME);
  }
  if (!strcasecmp(name, "example") || !strcasecmp(name, "tl") || !strncasecmp(name, "tl_", 3)) {
    return tl_fail(context, "the name '%s' is reserved, for the example or for tenlo's own", name);
  }
  return true;
}

static bool is_wanted(const folder_writer *w, int which) {
  return which == WEIGHTS ? !w->options.embed_weights : which != LIBRARY || w->options.shared;
}

/* A text has the mark in its first line. */
static bool is_marked(tl_context *context, const char *path, bool is_text) {
  enum { LINE = 64 };
  const tl_bytes *file = tl_map_file(context, path);
  bool found = file && memmem(file->data, is_text && file->size > LINE ? LINE : file->size, TL_MARK,
                              strlen(TL_MARK));
  tl_free(context, file);
  return found;
}

/* The example and the Makefile invite changes, so their first line has a hash of the rest. */
static const char *first_line(folder_writer *w, int which, const void *rest, size_t size) {
  return tl_arena_format(
      &w->arena,
      "%s " TL_MARK ", which replaces this file unless you change it: %016" PRIx64 "%s\n",
      which == MAKEFILE ? "#" : "/*", tl_hash_bytes(0, rest, size), which == MAKEFILE ? "" : " */");
}

static bool was_edited(folder_writer *w, int which) {
  const tl_bytes *file = tl_map_file(w->context, w->paths[which]);
  size_t length = strlen(first_line(w, which, "", 0));
  bool is_same =
      file && file->size >= length &&
      !memcmp(file->data, first_line(w, which, file->data + length, file->size - length), length);
  tl_free(w->context, file);
  return !is_same;
}

static bool claim_paths(folder_writer *w, const char *folder) {
  const char *name = w->program.name;
  w->paths[SOURCE] = tl_arena_format(&w->arena, "%s/%s.c", folder, name);
  w->paths[HEADER] = tl_arena_format(&w->arena, "%s/%s.h", folder, name);
  w->paths[WEIGHTS] = tl_arena_format(&w->arena, "%s/%s.weights", folder, name);
  w->paths[LIBRARY] = tl_arena_format(&w->arena, "%s/lib%s.so", folder, name);
  w->paths[EXAMPLE] = tl_arena_format(&w->arena, "%s/example.c", folder);
  w->paths[MAKEFILE] = tl_arena_format(&w->arena, "%s/Makefile", folder);
  for (int i = 0; i < FILES; i++) {
    if (access(w->paths[i], F_OK)) continue;
    /* The weights have no line to mark, so they count as ours beside our source. */
    w->is_ours[i] = is_marked(w->context, w->paths[i == WEIGHTS ? SOURCE : i], i != LIBRARY);
    w->is_edited[i] = (i == EXAMPLE || i == MAKEFILE) && was_edited(w, i);
    if (w->is_ours[i] || !is_wanted(w, i)) continue;
    return tl_fail(w->context, "%s: tenlo did not write this file, and will not replace it",
                   w->paths[i]);
  }
  return true;
}

/* Weights to embed are first written as a file too, which is then never published. */
static bool write_weights(folder_writer *w, tl_module *module) {
  if (w->options.embed_weights && w->program.weights_size > (size_t)MOST_EMBEDDED_MEGABYTES << 20) {
    return tl_fail(w->context, "the weights take %zu MiB, and the limit for embedding them is %d",
                   w->program.weights_size >> 20, MOST_EMBEDDED_MEGABYTES);
  }
  tl_draft *draft = w->drafts[WEIGHTS] =
      tl_start_draft(w->context, w->paths[is_wanted(w, WEIGHTS) ? WEIGHTS : SOURCE]);
  if (!draft) return false;
  tl_progress(w->context, "packing the weights");
  tl_write_weights(module, &w->program, draft->stream);
  return tl_finish_draft(draft);
}

static bool write_text(folder_writer *w, int which, const char *text) {
  tl_draft *draft = w->drafts[which] = tl_start_draft(w->context, w->paths[which]);
  if (!draft) return false;
  fputs(text, draft->stream);
  if (which == SOURCE && w->options.embed_weights) {
    const tl_bytes *weights = tl_map_file(w->context, w->drafts[WEIGHTS]->temporary);
    if (!weights) return false;
    tl_write_embedded(weights->data, weights->size, draft->stream);
    tl_free(w->context, weights);
  }
  return tl_finish_draft(draft);
}

static bool write_template(folder_writer *w, int which, const char *file) {
  static const char *const fields[] = {"@flags@", TL_C_FLAGS,   "@libraries@", TL_LIBRARIES,
                                       "@x86@",   TL_X86_FLAGS, NULL};
  if (w->is_edited[which]) {
    tl_progress(w->context,
                tl_arena_format(&w->arena, "keeping %s, which was changed", w->paths[which]));
    return true;
  }
  tl_text text = {.context = w->context};
  tl_fill_template(&text, file, w->program.name, fields);
  const char *first = first_line(w, which, text.items, text.count);
  return write_text(w, which,
                    tl_arena_format(&w->arena, "%s%s", first, tl_text_finish(&text, &w->arena)));
}

static bool write_library(folder_writer *w) {
  tl_draft *draft = w->drafts[LIBRARY] = tl_start_draft(w->context, w->paths[LIBRARY]);
  if (!draft) return false;
  tl_progress(w->context, "compiling the C code, once for all sizes");
  tl_build *build = tl_start_build(
      w->context, &(tl_build_plan){&w->program, w->drafts[SOURCE]->temporary,
                                   w->drafts[HEADER]->temporary, draft->temporary, w->cpus, true});
  return build && tl_finish_build(build) && tl_finish_draft(draft);
}

/* Every file is whole before the first one is published. One from an earlier run that this run does
 * not write would belong to another model, so it goes first. */
static bool write_files(folder_writer *w, tl_module *module) {
  bool ok = write_weights(w, module) && write_text(w, SOURCE, w->program.source) &&
            write_text(w, HEADER, w->program.header) && write_template(w, EXAMPLE, "example.c") &&
            write_template(w, MAKEFILE, "Makefile") && (!w->options.shared || write_library(w));
  for (int i = 0; ok && i < FILES; i++) {
    if (is_wanted(w, i) || !w->is_ours[i]) continue;
    ok = !unlink(w->paths[i]) || tl_fail_on_file(w->context, w->paths[i], "remove");
  }
  for (int i = 0; ok && i < FILES; i++) {
    if (is_wanted(w, i) && !w->is_edited[i]) ok = tl_publish_draft(w->drafts[i]);
  }
  return ok;
}

static bool choose_cpus(folder_writer *w) {
  if (w->options.cpus && !w->options.shared) {
    return tl_fail(w->context, "only a shared library is built for chosen CPUs");
  }
  return tl_parse_cpus(w->context, w->options.cpus ? w->options.cpus : "native", &w->cpus);
}

static bool write_folder(folder_writer *w, tl_model *model, const char *folder,
                         const tl_pass_options *options) {
  if (!check_name(w->context, w->program.name) || !choose_cpus(w) || !claim_paths(w, folder)) {
    return false;
  }
  tl_module *module = tl_take_module(model);
  if (!module) return false;
  tl_rt_interface *interface = tl_interface_of(model, module);
  tl_add_example_dims(interface, module);
  interface->embeds_weights = w->options.embed_weights;
  w->program.interface = interface;
  if (!tl_generate(module, options, &w->program)) return tl_fail_in_model(model);
  bool is_new = access(folder, F_OK) != 0;
  bool ok = tl_make_folders(w->context, folder, 0777) && write_files(w, module);
  for (int i = 0; i < FILES; i++) tl_free(w->context, w->drafts[i]);
  if (!ok && is_new) rmdir(folder);
  return ok;
}

tl_status tl_model_compile(tl_model *model, const char *folder, const char *name,
                           const tl_compile_options *options) {
  TL_ENTER(model->context);
  folder_writer writer = {model->context, {.context = model->context}, .program.name = name};
  tl_pass_options passes;
  bool ok = tl_read_options(model->context, options, &writer.options, sizeof writer.options) &&
            tl_read_compile_options(model->context, options, &passes) &&
            write_folder(&writer, model, folder, &passes);
  tl_arena_free(&writer.arena);
  return TL_LEAVE(model->context, ok);
}
