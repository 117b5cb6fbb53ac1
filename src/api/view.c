/* tl_model_view: draws a program as it was written, and then compiles it to learn which of its
 * nodes share a kernel, and where their tensors lie. */
#include "analysis/layout.h"
#include "analysis/publish.h"
#include "analysis/shapes.h"
#include "api/example.h"
#include "api/module.h"
#include "api/process.h"
#include "passes/entry.h"
#include "view/picture.h"

#include <string.h>
#include <strings.h>

/* Graphviz takes more than linear time. */
enum { MOST_NODES_ON_A_PAGE = 10000 };

typedef struct {
  tl_model *model;
  tl_context *context;
  tl_module *module;
  tl_pass_options options;
  const char *obstacle; /* why the program cannot be compiled, or NULL */
} viewer;

static void note_obstacle(viewer *self) {
  if (self->obstacle) return;
  self->obstacle = tl_arena_format(&self->model->arena, "%s", tl_context_error(self->context));
}

static bool load(viewer *self, const char *passes) {
  self->module = tl_module_of(self->model, (tl_infer_options){.must_run = true});
  if (self->module) {
    tl_sharpen_contract(self->module);
  } else {
    note_obstacle(self);
    self->model->options.purpose = TL_TO_DESCRIBE;
    self->module = tl_module_of(self->model, (tl_infer_options){0});
    self->model->options.purpose = TL_TO_RUN;
  }
  if (!self->module) return false;
  if (tl_is_lowered(self->module)) {
    return tl_fail(self->context, "%s: a lowered program cannot be drawn", self->model->path);
  }
  return tl_run_pipeline(self->module, passes ? passes : "", &self->options) &&
         tl_run_pipeline(self->module, "flatten", &self->options);
}

static bool fits_a_page(const viewer *self) {
  tl_op_list ops = {0};
  size_t count = 0;
  tl_nested_ops(self->module, self->module->top, &ops);
  for (size_t i = 0; i < ops.count; i++)
    count += tl_code(self->module, ops.items[i]) != TL_OP_CONSTANT;
  TL_LIST_FREE(self->context, &ops);
  return count <= MOST_NODES_ON_A_PAGE ||
         tl_fail(self->context,
                 "%s: %zu nodes are too many for a page; the limit is %d. Keep some "
                 "outputs only, or write a .dot file",
                 self->model->path, count, MOST_NODES_ON_A_PAGE);
}

static const char *contract_of(tl_module *module) {
  tl_op def = tl_main_function(module);
  tl_text text = {.context = module->context};
  tl_text_add(&text, "[");
  for (size_t i = 0; def.index && i < tl_condition_count(module, def); i++) {
    if (i) tl_text_add(&text, ",");
    tl_text_json(&text, tl_show_index(module, tl_condition(module, def, i)));
  }
  tl_text_add(&text, "]");
  return tl_text_finish(&text, &module->arena);
}

static void find_kernels(viewer *self, tl_picture *picture) {
  tl_module *module = self->module;
  /* The back end's passes know nothing of nodes that are only carried. */
  if (self->obstacle && self->model->file) return;
  if (!self->obstacle && !(tl_specialise(module) && tl_make_entry(module))) {
    note_obstacle(self);
  } else if (!module->is_absent && tl_run_pipeline(module, TL_TO_KERNELS, &self->options)) {
    tl_note_kernels(picture);
  } else {
    note_obstacle(self);
  }
}

static const char *memory_plan(viewer *self, const tl_picture *picture) {
  tl_text text = {.context = self->context};
  if (!self->obstacle && !tl_lower_kernels(self->module, &self->options)) note_obstacle(self);
  const int64_t *dims = self->obstacle ? NULL : tl_pick_dims(self->module, 0);
  if (dims) {
    tl_write_memory_plan(&text, picture, dims);
  } else {
    tl_text_json(&text, self->obstacle ? self->obstacle
                                       : "found no sizes that satisfy the input contract");
  }
  return tl_text_finish(&text, &self->module->arena);
}

/* Finished, and not yet published. NULL on failure. */
static tl_draft *draft_of(const tl_text *text, const char *path) {
  tl_draft *draft = tl_start_draft(text->context, path);
  if (draft) fwrite(tl_text_string(text), 1, text->count, draft->stream);
  if (!draft || tl_finish_draft(draft)) return draft;
  tl_free(text->context, draft);
  return NULL;
}

/* Graphviz reads and writes drafts beside `path`, which are then discarded. NULL on failure. */
static const char *lay_out(viewer *self, const tl_text *dot, const char *path) {
  tl_context *context = self->context;
  tl_arena *arena = &self->module->arena;
  tl_draft *in = draft_of(dot, tl_arena_format(arena, "%s.dot", path));
  tl_draft *out =
      in ? draft_of(&(tl_text){.context = context}, tl_arena_format(arena, "%s.svg", path)) : NULL;
  tl_process *process = NULL;
  if (out) {
    const char *words[] = {
        "dot", "-Tsvg", tl_arena_format(arena, "-o%s", out->temporary),
        tl_arena_format(arena, "%s%s", *in->temporary == '/' ? "" : "./", in->temporary), NULL};
    process =
        tl_start_process(context, words, "the program", "install Graphviz, or write a .dot file");
  }
  const tl_bytes *drawn =
      process && tl_finish_process(process) ? tl_map_file(context, out->temporary) : NULL;
  const char *svg =
      drawn ? strstr(tl_arena_string(arena, (const char *)drawn->data, drawn->size), "<svg") : NULL;
  if (drawn && !svg) tl_fail(context, "the program 'dot' drew nothing");
  tl_free(context, drawn);
  tl_free(context, in);
  tl_free(context, out);
  return svg;
}

static bool write_picture(viewer *self, tl_picture *picture, const char *path, bool as_page) {
  const char *slash = strrchr(self->model->path, '/');
  tl_page page = {slash ? slash + 1 : self->model->path, .contract = contract_of(self->module)};
  tl_text text = {.context = self->context};
  find_kernels(self, picture);
  tl_write_dot(&text, picture);
  if (as_page) {
    tl_progress(self->context, "laying out the graph");
    page.svg = lay_out(self, &text, path);
    tl_text_free(&text);
    if (!page.svg) return false;
    page.memory = memory_plan(self, picture);
    tl_write_page(&text, picture, &page);
  }
  tl_draft *draft = draft_of(&text, path);
  bool ok = draft && tl_publish_draft(draft);
  tl_free(self->context, draft);
  tl_text_free(&text);
  return ok;
}

static bool view(tl_model *model, const char *passes, const char *path,
                 const tl_compile_options *options) {
  viewer self = {.model = model, .context = model->context};
  const char *extension = strrchr(path, '.') ? strrchr(path, '.') : "";
  bool as_page = !strcasecmp(extension, ".html");
  if (!as_page && strcasecmp(extension, ".dot") != 0) {
    return tl_fail(self.context, "%s: unsupported format; the name must end in .html or .dot",
                   path);
  }
  if (!tl_read_compile_options(self.context, options, &self.options) || !load(&self, passes))
    return false;
  if (as_page && !fits_a_page(&self)) return false;
  static const tl_fact_key *const keys[] = {&tl_range_fact,     &tl_live_fact,     &tl_callees_fact,
                                            &tl_points_to_fact, &tl_readable_fact, &tl_layout_fact};
  tl_publish_facts(self.module, keys, TL_COUNT(keys));
  tl_picture picture = tl_take_picture(self.module);
  bool ok = write_picture(&self, &picture, path, as_page);
  tl_free_picture(&picture);
  return ok;
}

tl_status tl_model_view(tl_model *model, const char *passes, const char *path,
                        const tl_compile_options *options) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, view(model, passes, path, options));
}
