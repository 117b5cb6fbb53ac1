/* tl_model_optimize: runs passes on a model, writes the result, and counts its operators. */
#include "api/model.h"
#include "api/module.h"
#include "onnx/export.h"
#include "onnx/importer.h"
#include "ops/table.h"
#include "tenlo/passes.h"
#include "text/print.h"

#include <stdlib.h>
#include <string.h>

enum { BEFORE, AFTER };
enum { FOLDED_IN_MEMORY = 1 << 26 };

typedef struct {
  const char *name;
  size_t counts[2];
} tally;

typedef struct {
  tl_context *context;
  TL_LIST(tally) rows;
  tl_dict row_by_name; /* from 1 */
} table;

static void count(table *self, const char *name, int when) {
  uint32_t row = tl_dict_get(&self->row_by_name, name, strlen(name));
  if (!row) {
    TL_PUSH(self->context, &self->rows, (tally){.name = name});
    row = (uint32_t)self->rows.count;
    tl_dict_put(self->context, &self->row_by_name, name, strlen(name), row);
  }
  self->rows.items[row - 1].counts[when]++;
}

static void count_operators(table *self, const tl_module *module, int when) {
  tl_op_list ops = {0};
  tl_nested_ops(module, module->top, &ops);
  for (size_t i = 0; i < ops.count; i++) {
    if (tl_row_of(module, ops.items[i])) count(self, tl_row_of(module, ops.items[i])->name, when);
  }
  TL_LIST_FREE(self->context, &ops);
}

/* A Constant is no more work than an initializer, so it does not count. */
static void count_nodes(table *self, const tl_onnx_graph *graph, int when) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tl_onnx_node *node = &graph->nodes.items[i];
    if (strcmp(node->op_type, "Constant") != 0) count(self, node->op_type, when);
    for (size_t k = 0; k < node->attributes.count; k++) {
      if (node->attributes.items[k].g) count_nodes(self, node->attributes.items[k].g, when);
    }
  }
}

static void count_model(table *self, const tl_onnx_model *model, int when) {
  count_nodes(self, &model->graph, when);
  for (size_t i = 0; i < model->functions.count; i++)
    count_nodes(self, &model->functions.items[i].body, when);
}

static void free_table(table *self) {
  TL_LIST_FREE(self->context, &self->rows);
  tl_dict_free(self->context, &self->row_by_name);
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const tally *)a)->name, ((const tally *)b)->name);
}

static void print_tally(tl_text *text, tally row) {
  tl_text_format(text, "%-26s %8zu %8zu\n", row.name, row.counts[BEFORE], row.counts[AFTER]);
}

static const char *summarise(tl_model *model, tl_text text, table *counted) {
  tally *rows = counted->rows.items, total = {.name = "total"};
  if (rows) qsort(rows, counted->rows.count, sizeof *rows, by_name);
  tl_text_format(&text, "%-26s %8s %8s\n", "operator", "before", "after");
  for (size_t i = 0; rows && i < counted->rows.count; i++) {
    print_tally(&text, rows[i]);
    total.counts[BEFORE] += rows[i].counts[BEFORE];
    total.counts[AFTER] += rows[i].counts[AFTER];
  }
  print_tally(&text, total);
  return tl_text_finish(&text, &model->arena);
}

/* The mode of inference is named among the passes. */
static tl_closing closing_in(const char *passes) {
  if (passes && strstr(passes, "close-scopes=strict")) return TL_CLOSE_STRICT;
  return passes && strstr(passes, "close-scopes=export") ? TL_CLOSE_EXPORT : TL_CLOSE_FOLD;
}

static bool has_extension(const char *path, const char *extension) {
  const char *dot = strrchr(path, '.');
  return dot && !strcmp(dot, extension);
}

/* The passes that do the work of an optimiser of onnxsim, by how its name begins. */
static const char *passes_like(const char *optimiser) {
  static const char *const rows[][2] = {
      {"eliminate_common_", "cse"},
      {"eliminate_duplicate_", "cse"},
      {"eliminate_deadend", "dce"},
      {"eliminate_unused_", "dce"},
      {"eliminate_if_", "fold-constant"},
      {"eliminate_shape_", "fold-constant"},
      {"eliminate_slice_after_", "fold-constant"},
      {"eliminate_", "drop-no-ops"},
      {"extract_constant_", ""},
      {"nop", ""},
      {"rewrite_where", "merge-signs"},
      {"fuse_concat_", "merge-moves"},
      {"fuse_consecutive_", "merge-moves,merge-slices"},
      {"fuse_pad_", "merge-pads"},
      {"fuse_", "merge-layers,fold-scale"},
  };
  for (size_t i = 0; i < TL_COUNT(rows); i++) {
    if (!strncmp(optimiser, rows[i][0], strlen(rows[i][0]))) return rows[i][1];
  }
  return NULL;
}

/* NULL on failure. */
static const char *skipped_passes(tl_model *model, const tl_optimize_options *given) {
  const char *all = "";
  for (const char *at = given->skipped; at && *at; at += *at == ',') {
    const char *name = tl_arena_string(&model->arena, at, strcspn(at, ","));
    const tl_pass *pass = tl_find_pass(name, strlen(name));
    const char *passes = pass && !pass->steps ? name : passes_like(name);
    if (!passes) {
      tl_fail(model->context, "cannot skip '%s': it is no pass, nor an optimiser of onnxsim", name);
      return NULL;
    }
    all = tl_arena_format(&model->arena, "%s,%s", all, passes);
    at += strlen(name);
  }
  return all;
}

static const char *default_passes(const tl_optimize_options *given, bool as_onnx) {
  if (!given->skip_optimization) return as_onnx ? "simplify" : "default";
  return as_onnx ? "flatten,repeat(fold-constant=file,dce)" : "fold-constant,dce";
}

/* Nodes that no output needs are left out at once, or what they require would narrow the inputs. */
static tl_module *module_to_optimize(tl_model *model, const tl_optimize_options *given,
                                     bool as_onnx, bool keeps_calls) {
  tl_import_options chosen = model->options;
  model->options.purpose = as_onnx ? TL_TO_REWRITE : TL_TO_RUN;
  model->options.keeps_calls = keeps_calls;
  model->options.keep_defaults = !given->constant_defaults;
  model->options.only_needed = as_onnx && !given->passes;
  tl_module *module =
      tl_module_of(model, (tl_infer_options){closing_in(given->passes), .must_run = as_onnx,
                                             .loosely = as_onnx});
  model->options = chosen;
  return module;
}

/* A function's nodes count once in a file, however often it is called. */
static bool has_grown_by_inlining(const tl_model *model, const tl_module *module) {
  if (!model->file->model.functions.count) return false;
  table original = {.context = model->context};
  count_model(&original, &model->file->model, BEFORE);
  tl_op_list ops = {0};
  tl_nested_ops(module, module->top, &ops);
  size_t before = 0, after = 0;
  for (size_t i = 0; i < original.rows.count; i++) before += original.rows.items[i].counts[BEFORE];
  for (size_t i = 0; i < ops.count; i++) {
    after += tl_row_of(module, ops.items[i]) ||
             (tl_region_of(module, ops.items[i], 0).index &&
              tl_get_fact(module, &tl_onnx_source_fact, ops.items[i].index));
  }
  TL_LIST_FREE(model->context, &ops);
  free_table(&original);
  return after > before;
}

/* Index expressions become nodes again, so the files themselves are counted. */
static bool write_onnx(tl_model *model, tl_module *module, const char *path, bool external,
                       table *counted) {
  if (!tl_export_onnx(module, model->file, path, external)) return false;
  const tl_onnx_file *written = tl_open_onnx(model->context, path);
  count_model(counted, &model->file->model, BEFORE);
  if (written) count_model(counted, &written->model, AFTER);
  return written;
}

static bool optimize(tl_model *model, const char *path, const tl_optimize_options *user,
                     const char **out_summary) {
  tl_optimize_options given = {0};
  tl_pass_options options;
  if (!tl_read_options(model->context, user, &given, sizeof given) ||
      !tl_read_compile_options(model->context, given.compile, &options)) {
    return false;
  }

  options.opset = model->file ? (int)model->file->model.opset : 0;
  options.folds_only_new = given.skip_constant_folding;
  options.most_growth = given.most_growth;
  tl_spill spill = {model->context, path, FOLDED_IN_MEMORY};
  options.spill = &spill;
  options.report = &(tl_text){.context = model->context};
  options.skipped = skipped_passes(model, &given);
  if (!options.skipped) return false;
  bool as_onnx = options.writes_onnx = has_extension(path, ".onnx");
  if (!as_onnx && !has_extension(path, ".tl")) {
    return tl_fail(model->context, "%s: unsupported format; the name must end in .onnx or .tl",
                   path);
  }
  if (as_onnx && !tl_is_onnx_model(model)) return false;
  tl_module *module = module_to_optimize(model, &given, as_onnx, false);
  if (!module) return false;
  table counted = {.context = model->context};
  if (!as_onnx) count_operators(&counted, module, BEFORE);
  const char *passes = given.passes ? given.passes : default_passes(&given, as_onnx);
  bool ok = tl_run_with_own(module, passes, given.own, given.own_count, options);
  /* Passes that were asked for may add nodes, as quantize does, and must see every layer. */
  if (ok && as_onnx && !given.passes && has_grown_by_inlining(model, module)) {
    module = module_to_optimize(model, &given, as_onnx, true);
    ok = module && tl_run_with_own(module, passes, given.own, given.own_count, options);
  }
  ok = ok && (as_onnx ? tl_flatten_blocks(module, &options) &&
                            write_onnx(model, module, path, given.external_data, &counted)
                      : tl_save_text(module, path));
  if (!as_onnx) count_operators(&counted, module, AFTER);
  if (ok) *out_summary = summarise(model, *options.report, &counted);
  free_table(&counted);
  return ok;
}

tl_status tl_model_optimize(tl_model *model, const char *path, const tl_optimize_options *options,
                            const char **out_summary) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, optimize(model, path, options, out_summary));
}
