/* Describes a model's types, for people and as JSON. */
#include "analysis/equality.h"
#include "analysis/scopes.h"
#include "analysis/shapes.h"
#include "api/model.h"
#include "api/module.h"
#include "ir/storage.h"
#include "onnx/export.h"
#include "text/print.h"

#include <inttypes.h>

typedef struct {
  tl_text *text;
  tl_module *module;
  tl_op def;
} report;

static const char *type_of(const report *r, tl_value value) {
  return tl_show_type(r->module, tl_type_of(r->module, value));
}

static const char *condition_at(const report *r, size_t position) {
  return tl_show_index(r->module, tl_condition(r->module, r->def, position));
}

static const char *signature_of(const report *r) {
  return tl_show_type(r->module, tl_type_of_module(r->module));
}

static void print_names_json(const report *r, const char *key, tl_value_list *values) {
  tl_text_format(r->text, ", \"%s\": [", key);
  for (size_t i = 0; i < values->count; i++) {
    if (i) tl_text_add(r->text, ", ");
    tl_text_json(r->text, tl_name_of(r->module, values->items[i]));
  }
  tl_text_add(r->text, "]");
  TL_LIST_FREE(r->module->context, values);
}

static void print_type_json(const report *r) {
  tl_value_list values = {0}, types = {0};
  tl_free_variables(r->module, &values, &types);
  tl_text_add(r->text, "{\"type\": ");
  tl_text_json(r->text, signature_of(r));
  print_names_json(r, "free_vars", &values);
  print_names_json(r, "free_type_vars", &types);
  tl_text_format(r->text, ", \"hash\": \"%016" PRIx64 "\"}", tl_structural_hash(r->module));
}

/* The named tensors, in three sections. */

typedef enum { INPUTS, VALUES, OUTPUTS, SECTIONS } section;
static const char *const titles[] = {"inputs", "values", "outputs"};

typedef struct {
  const char *name;
  tl_value value;
} row;
typedef TL_LIST(row) row_list;

static row_list rows_of(const report *r, section which) {
  tl_module *module = r->module;
  row_list rows = {0};
  for (size_t i = 0; which == INPUTS && i < tl_input_count(module, r->def); i++) {
    tl_value input = tl_input(module, r->def, i);
    TL_PUSH(module->context, &rows, (row){tl_name_of(module, input), input});
  }
  for (size_t i = 0; which == OUTPUTS && i < tl_output_count(module, r->def); i++) {
    const char *name = tl_output_name(module, r->def, i);
    TL_PUSH(module->context, &rows, (row){name ? name : "result", tl_output(module, r->def, i)});
  }
  if (which != VALUES) return rows;
  TL_EACH_OP (module, tl_body(module, r->def), op) {
    for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
      row result = {tl_name_of(module, tl_result(module, op, i)), tl_result(module, op, i)};
      if (result.name) TL_PUSH(module->context, &rows, result);
    }
  }
  return rows;
}

static void print_shapes(const report *r) {
  for (section which = 0; which < SECTIONS; which++) {
    row_list rows = rows_of(r, which);
    if (rows.count) tl_text_format(r->text, "%s\n", titles[which]);
    for (size_t i = 0; i < rows.count; i++) {
      tl_text_format(r->text, "  %s: %s\n", rows.items[i].name, type_of(r, rows.items[i].value));
    }
    TL_LIST_FREE(r->module->context, &rows);
  }
  size_t count = tl_condition_count(r->module, r->def);
  tl_text_add(r->text, count ? "contract" : "contract\n  any sizes");
  for (size_t i = 0; i < count; i++) {
    tl_text_format(r->text, "\n  %s  # %s", condition_at(r, i),
                   tl_condition_reason(r->module, r->def, i));
  }
}

static void print_row_json(const report *r, row tensor) {
  const tl_type *type = tl_type_of(r->module, tensor.value);
  tl_text_json(r->text, tensor.name);
  if (!tl_is_tensor(type) || !type->dtype || type->shape) {
    tl_text_add(r->text, ": {\"type\": ");
    tl_text_json(r->text, type_of(r, tensor.value));
    tl_text_add(r->text, "}");
    return;
  }
  tl_text_format(r->text, ": {\"dtype\": \"%s\", \"shape\": [", tl_dtype_of(type->dtype)->name);
  for (int axis = 0; axis < type->rank; axis++) {
    int64_t size;
    if (axis) tl_text_add(r->text, ", ");
    if (!type->dims[axis].index) {
      tl_text_add(r->text, "null");
    } else if (tl_as_int(r->module->analyzer, type->dims[axis], &size)) {
      tl_text_format(r->text, "%" PRId64, size);
    } else {
      tl_text_json(r->text, tl_show_index(r->module, type->dims[axis]));
    }
  }
  tl_text_add(r->text, "]}");
}

static void print_shapes_json(const report *r) {
  tl_text_add(r->text, "{\n  \"dims\": [");
  for (size_t i = 0; i < tl_dim_count(r->module, r->def); i++) {
    if (i) tl_text_add(r->text, ", ");
    tl_text_json(r->text, tl_name_of(r->module, tl_dim(r->module, r->def, i)));
  }
  tl_text_add(r->text, "],\n  \"contract\": [");
  for (size_t i = 0; i < tl_condition_count(r->module, r->def); i++) {
    if (i) tl_text_add(r->text, ", ");
    tl_text_json(r->text, condition_at(r, i));
  }
  tl_text_add(r->text, "]");
  for (section which = 0; which < SECTIONS; which++) {
    row_list rows = rows_of(r, which);
    tl_text_format(r->text, ",\n  \"%s\": {", titles[which]);
    for (size_t i = 0; i < rows.count; i++) {
      tl_text_add(r->text, i ? ",\n    " : "\n    ");
      print_row_json(r, rows.items[i]);
    }
    tl_text_add(r->text, "\n  }");
    TL_LIST_FREE(r->module->context, &rows);
  }
  tl_text_add(r->text, "\n}");
}

/* What cannot run is described too, as far as the file declares it. */
static tl_module *described_module(tl_model *model) {
  if (!model->file) return tl_typed_module(model);
  model->options.purpose = TL_TO_DESCRIBE;
  if (!model->described) {
    model->described = tl_module_of(model, (tl_infer_options){.must_run = true});
    if (model->described) tl_sharpen_contract(model->described);
  }
  model->options.purpose = TL_TO_RUN;
  return model->described;
}

static bool print_report(tl_model *model, tl_report kind, const char **out_text) {
  bool is_of_main = kind == TL_REPORT_SHAPES || kind == TL_REPORT_SHAPES_JSON;
  tl_module *module =
      is_of_main ? described_module(model) : tl_module_of(model, (tl_infer_options){0});
  if (!module) return false;
  tl_text text = {.context = model->context};
  report r = {&text, module, tl_main_function(module)};
  switch (kind) {
  case TL_REPORT_TYPE: tl_text_add(&text, signature_of(&r)); break;
  case TL_REPORT_SHAPES: print_shapes(&r); break;
  case TL_REPORT_IR: tl_print_module(&text, module); break;
  case TL_REPORT_TYPE_JSON: print_type_json(&r); break;
  case TL_REPORT_SHAPES_JSON: print_shapes_json(&r); break;
  default: return tl_fail(model->context, "there is no report number %d", (int)kind);
  }
  if (kind != TL_REPORT_IR) tl_text_add(&text, "\n");
  *out_text = tl_text_string(&text);
  return true;
}

tl_status tl_model_report(tl_model *model, tl_report kind, const char **out_text) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, print_report(model, kind, out_text));
}

tl_status tl_model_annotate(tl_model *model, const char *path) {
  TL_ENTER(model->context);
  tl_module *module = tl_is_onnx_model(model) ? described_module(model) : NULL;
  return TL_LEAVE(model->context, module && tl_annotate_onnx(module, model->file, path));
}
