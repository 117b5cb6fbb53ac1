/* tl_model_optimize: runs passes on a model, writes the result, and counts its operators. */
#include "api/model.h"
#include "api/module.h"
#include "onnx/export.h"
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

static void count_operators(const tl_module *module, tl_region region, tally *tallies, int when) {
  TL_EACH_OP (module, region, op) {
    tl_op_parts parts = tl_parts(module, op);
    if (parts.code == TL_OP_OPERATOR) tallies[parts.variant].counts[when]++;
    for (size_t i = 0; i < parts.region_count; i++) {
      count_operators(module, parts.regions[i], tallies, when);
    }
  }
}

/* Index expressions have become nodes again, so the file itself is counted. */
static bool count_nodes(tl_context *context, const char *path, tally *tallies) {
  const tl_onnx_file *file = tl_open_onnx(context, path);
  for (size_t i = 0; file && i < file->model.graph.nodes.count; i++) {
    tl_operator_id id;
    if (tl_find_operator(file->model.graph.nodes.items[i].op_type, &id))
      tallies[id].counts[AFTER]++;
  }
  return file;
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const tally *)a)->name, ((const tally *)b)->name);
}

static void print_tally(tl_text *text, tally row) {
  tl_text_format(text, "%-26s %8zu %8zu\n", row.name, row.counts[BEFORE], row.counts[AFTER]);
}

static const char *summarise(tl_model *model, tl_text text, tally *tallies) {
  for (tl_operator_id id = 0; id < TL_OPERATOR_COUNT; id++) {
    tallies[id].name = tl_operator_row(id)->name;
  }
  qsort(tallies, TL_OPERATOR_COUNT, sizeof *tallies, by_name);
  tally total = {.name = "total"};
  tl_text_format(&text, "%-26s %8s %8s\n", "operator", "before", "after");
  for (const tally *row = tallies; row < tallies + TL_OPERATOR_COUNT; row++) {
    if (row->counts[BEFORE] || row->counts[AFTER]) print_tally(&text, *row);
    total.counts[BEFORE] += row->counts[BEFORE];
    total.counts[AFTER] += row->counts[AFTER];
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
  const char *passes = given.passes;
  bool as_onnx = has_extension(path, ".onnx");
  if (!as_onnx && !has_extension(path, ".tl")) {
    return tl_fail(model->context, "%s: unsupported format; the name must end in .onnx or .tl",
                   path);
  }
  if (as_onnx && !tl_is_onnx_model(model)) return false;
  bool kept_defaults = model->options.keep_defaults;
  model->options.keep_defaults = !given.constant_defaults;
  tl_module *module = tl_module_of(
      model, (tl_infer_options){closing_in(passes), .must_run = as_onnx, .loosely = as_onnx});
  model->options.keep_defaults = kept_defaults;
  if (!module) return false;
  tally tallies[TL_OPERATOR_COUNT] = {0};
  count_operators(module, module->top, tallies, BEFORE);
  if (!passes) passes = default_passes(&given, as_onnx);
  if (!tl_run_with_own(module, passes, given.own, given.own_count, options)) return false;
  if (as_onnx) {
    if (!tl_flatten_blocks(module, &options) ||
        !tl_export_onnx(module, model->file, path, given.external_data) ||
        !count_nodes(model->context, path, tallies)) {
      return false;
    }
  } else {
    count_operators(module, module->top, tallies, AFTER);
    if (!tl_save_text(module, path)) return false;
  }
  *out_summary = summarise(model, *options.report, tallies);
  return true;
}

tl_status tl_model_optimize(tl_model *model, const char *path, const tl_optimize_options *options,
                            const char **out_summary) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, optimize(model, path, options, out_summary));
}
