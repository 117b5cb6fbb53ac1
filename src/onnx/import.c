#include "onnx/import.h"

#include "onnx/importer.h"
#include "onnx/inputs.h"
#include "onnx/metadata.h"
#include "ops/table.h"

#include <inttypes.h>
#include <string.h>

/* What cannot be imported. */

static bool is_constant(const tl_onnx_node *node) {
  return tl_is_default_domain(node->domain) && !strcmp(node->op_type, "Constant");
}

/* The model's own function for a name of ONNX Runtime's comes first. */
static bool find_operator(const tl_importer *im, const tl_onnx_node *node, tl_operator_id *out_id) {
  if (tl_is_default_domain(node->domain)) return tl_find_operator(node->op_type, out_id);
  return !strcmp(node->domain, "com.microsoft") &&
         !tl_function_for(im->context, &im->file->model, node) &&
         tl_find_microsoft_operator(node->op_type, out_id);
}

static bool is_supported(const tl_importer *im, const tl_onnx_node *node) {
  tl_operator_id id;
  return is_constant(node) || tl_is_control_flow(im, node) || find_operator(im, node, &id);
}

typedef TL_LIST(const tl_onnx_node *) node_list;

static void add_nodes(tl_importer *im, const tl_onnx_graph *graph, node_list *out) {
  for (size_t i = 0; graph && i < graph->nodes.count; i++)
    TL_PUSH(im->context, out, &graph->nodes.items[i]);
}

/* Of the plan, its nodes' graphs and the functions that they call. */
static node_list unsupported_nodes(tl_importer *im) {
  const tl_onnx_model *model = &im->file->model;
  bool *is_called = TL_NEW(&im->module->arena, bool, model->functions.count);
  node_list nodes = {0}, unsupported = {0};
  for (size_t i = 0; i < im->plan.nodes.count; i++)
    TL_PUSH(im->context, &nodes, im->plan.nodes.items[i]);
  for (size_t i = 0; i < nodes.count; i++) {
    const tl_onnx_node *node = nodes.items[i];
    for (size_t k = 0; k < node->attributes.count; k++)
      add_nodes(im, node->attributes.items[k].g, &nodes);
    if (is_supported(im, node)) continue;
    const tl_onnx_function *function = tl_function_for(im->context, model, node);
    if (!function) {
      TL_PUSH(im->context, &unsupported, node);
    } else if (!is_called[function - model->functions.items]) {
      is_called[function - model->functions.items] = true;
      add_nodes(im, &function->body, &nodes);
    }
  }
  TL_LIST_FREE(im->context, &nodes);
  return unsupported;
}

/* Names every missing operator, so that the user learns the whole of it in one try. */
static bool check_operators(tl_importer *im) {
  typedef struct {
    const char *name;
    size_t uses;
  } tally;
  TL_LIST(tally) missing = {0};
  tl_dict numbers = {0};
  node_list nodes = unsupported_nodes(im);
  for (size_t i = 0; i < nodes.count; i++) {
    const tl_onnx_node *node = nodes.items[i];
    const char *name = node->op_type;
    if (!tl_is_default_domain(node->domain)) {
      name = tl_arena_format(&im->module->arena, "%s.%s", node->domain, name);
    }
    uint32_t number = tl_dict_get(&numbers, name, strlen(name));
    if (!number) {
      TL_PUSH(im->context, &missing, (tally){name, 0});
      number = (uint32_t)missing.count;
      tl_dict_put(im->context, &numbers, name, strlen(name), number);
    }
    missing.items[number - 1].uses++;
  }
  TL_LIST_FREE(im->context, &nodes);
  if (!missing.count) return true;
  tl_text list = {.context = im->context};
  for (size_t i = 0; i < missing.count; i++) {
    tally entry = missing.items[i];
    tl_text_format(&list, "%s%s (%zu node%s)", i ? ", " : "", entry.name, entry.uses,
                   entry.uses == 1 ? "" : "s");
  }
  tl_fail(im->context, "unsupported operator%s: %s", missing.count == 1 ? "" : "s", list.items);
  tl_text_free(&list);
  tl_dict_free(im->context, &numbers);
  TL_LIST_FREE(im->context, &missing);
  return false;
}

static bool check_opset(const tl_importer *im) {
  int64_t opset = im->opset;
  bool is_needed = false;
  for (size_t i = 0; i < im->plan.nodes.count; i++)
    is_needed |= tl_is_default_domain(im->plan.nodes.items[i]->domain);
  if (!is_needed || (opset >= TL_OLDEST_OPSET && opset <= TL_NEWEST_OPSET)) return true;
  if (!opset) return tl_fail(im->context, "the model does not import ONNX's default opset");
  return tl_fail(im->context, "unsupported opset %" PRId64 "; tenlo reads %d to %d", opset,
                 TL_OLDEST_OPSET, TL_NEWEST_OPSET);
}

/* Attributes. */

static bool import_strings(tl_importer *im, const tl_bytes *strings, size_t count, tl_attr *out) {
  const char **copies = TL_NEW(&im->module->arena, const char *, count);
  for (size_t i = 0; i < count; i++) {
    copies[i] = tl_arena_string(&im->module->arena, (const char *)strings[i].data, strings[i].size);
    if (strlen(copies[i]) != strings[i].size) {
      return tl_fail(im->context, "a string with a NUL byte in it is unsupported");
    }
  }
  out->count = count;
  out->strings = copies;
  return true;
}

static bool import_attribute(tl_importer *im, const tl_onnx_attribute *from, tl_attr *out) {
  tl_arena *arena = &im->module->arena;
  const char *name = from->name;
  switch (from->type) {
  case TL_ONNX_INT: *out = tl_int_attr(im->module, name, from->i); return true;
  case TL_ONNX_FLOAT: *out = tl_float_attr(im->module, name, from->f); return true;
  case TL_ONNX_INTS:
    *out = tl_ints_attr(im->module, name, from->ints.items, from->ints.count);
    return true;
  case TL_ONNX_FLOATS:
    *out = (tl_attr){name, TL_ATTR_FLOATS, from->floats.count,
                     .floats = TL_COPY(arena, from->floats.items, from->floats.count)};
    return true;
  case TL_ONNX_STRING:
    *out = (tl_attr){.name = name, .kind = TL_ATTR_STRING};
    return import_strings(im, &from->s, 1, out);
  case TL_ONNX_STRINGS:
    *out = (tl_attr){.name = name, .kind = TL_ATTR_STRINGS};
    return import_strings(im, from->strings.items, from->strings.count, out);
  case TL_ONNX_TENSOR: {
    if (!from->t) return tl_fail(im->context, "it holds no tensor");
    tl_tensor *tensor = TL_NEW(arena, tl_tensor, 1);
    *out = (tl_attr){name, TL_ATTR_TENSOR, 1, .tensor = tensor};
    return tl_onnx_elements(im->file, from->t, tensor);
  }
  case TL_ONNX_UNDEFINED: return tl_fail(im->context, "it has no type");
  default: return tl_fail(im->context, "unsupported attribute type number %" PRId64, from->type);
  }
}

/* NULL on failure. */
static const tl_attr *import_attributes(tl_importer *im, const tl_onnx_node *node) {
  tl_attr *attrs = TL_NEW(&im->module->arena, tl_attr, node->attributes.count);
  tl_dict seen = {0};
  for (size_t i = 0; attrs && i < node->attributes.count; i++) {
    const char *name = node->attributes.items[i].name;
    bool ok = tl_dict_get(&seen, name, strlen(name))
                  ? tl_fail(im->context, "it is given twice")
                  : import_attribute(im, &node->attributes.items[i], &attrs[i]);
    tl_dict_put(im->context, &seen, name, strlen(name), 1);
    if (ok) continue;
    tl_fail(im->context, "attribute '%s': %s", name, tl_context_error(im->context));
    attrs = NULL;
  }
  tl_dict_free(im->context, &seen);
  return attrs;
}

/* Values and nodes. */

tl_value tl_add_imported(tl_module *module, tl_region region, tl_op op, const char *origin) {
  tl_append(module, region, op);
  tl_set_fact(module, &tl_origin_fact, op.index, origin);
  return tl_result(module, op, 0);
}

/* A function's names mean nothing outside it. */
void tl_name_imported(tl_importer *im, tl_value value, const char *name) {
  if (!*name) return;
  tl_find_symbol(&im->plan, name)->value = value;
  if (!im->function) tl_set_name(im->module, value, name);
}

bool tl_place_node(tl_importer *im, tl_op op, const tl_onnx_node *node, const char *origin,
                   size_t first, size_t count) {
  tl_module *module = im->module;
  tl_add_imported(module, im->body, op, origin);
  for (size_t i = 0; i < count && i < node->outputs.count; i++)
    tl_name_imported(im, tl_result(module, op, first + i), node->outputs.items[i]);
  if (im->options->purpose != TL_TO_RUN) {
    /* Declared sizes are often stale, and no rewrite may rest on them. */
    tl_onnx_source source = {node, NULL, im->file, im->plan.graph,
                             im->options->purpose == TL_TO_DESCRIBE};
    tl_set_fact(module, &tl_onnx_source_fact, op.index, TL_COPY(&module->arena, &source, 1));
  }
  return tl_import_metadata(module, TL_NODE_METADATA, node->message, op.index);
}

/* An initializer is read at its first use, so one that nothing uses may be of any type. */
bool tl_import_value(tl_importer *im, const char *name, tl_value *out_value) {
  *out_value = (tl_value){0};
  if (!*name) return true;
  while (!tl_find_symbol(&im->plan, name)) im = im->outer;
  tl_onnx_symbol *symbol = tl_find_symbol(&im->plan, name);
  if (!symbol->value.index && (symbol->fixed || symbol->initializer)) {
    const char *origin = tl_arena_format(&im->module->arena, "%s '%s'",
                                         symbol->fixed ? "input" : "initializer", name);
    tl_tensor stored;
    bool stays_sparse =
        !symbol->fixed && symbol->initializer->is_sparse && im->options->purpose == TL_TO_REWRITE;
    bool is_read = symbol->fixed ||
                   (!stays_sparse && tl_onnx_elements(im->file, symbol->initializer, &stored));
    if (!is_read && !stays_sparse && !tl_may_carry(im))
      return tl_fail(im->context, "%s: %s", origin, tl_context_error(im->context));
    tl_op op = is_read ? tl_new_constant(im->module, symbol->fixed ? symbol->fixed : &stored)
                       : tl_carry_initializer(im, symbol->initializer);
    tl_name_imported(im, tl_add_imported(im->module, im->body, op, origin), name);
  }
  *out_value = symbol->value;
  return true;
}

tl_value *tl_import_values(tl_importer *im, const tl_string_list *names, size_t spare) {
  tl_value *values = TL_NEW(&im->module->arena, tl_value, names->count + spare + 1);
  for (size_t i = 0; i < names->count; i++) {
    if (!tl_import_value(im, names->items[i], &values[i])) return NULL;
  }
  return values;
}

static bool new_constant(tl_importer *im, const tl_onnx_node *node, const tl_attr *attr,
                         tl_op *out_op) {
  static const char *const names[] = {
      [TL_ATTR_INT] = "value_int",       [TL_ATTR_INTS] = "value_ints",
      [TL_ATTR_FLOAT] = "value_float",   [TL_ATTR_FLOATS] = "value_floats",
      [TL_ATTR_STRING] = "value_string", [TL_ATTR_STRINGS] = "value_strings",
      [TL_ATTR_TENSOR] = "value"};
  if (node->inputs.count || node->outputs.count != 1 || node->attributes.count != 1 ||
      strcmp(attr->name, names[attr->kind]) != 0) {
    return tl_fail(im->context, "it must have no input, one output and one value");
  }
  int64_t count = (int64_t)attr->count;
  tl_tensor tensor;
  switch (attr->kind) {
  case TL_ATTR_TENSOR: tensor = *attr->tensor; break;
  case TL_ATTR_INT: tensor = (tl_tensor){TL_I64, 0, &count, attr->ints}; break;
  case TL_ATTR_INTS: tensor = (tl_tensor){TL_I64, 1, &count, attr->ints}; break;
  case TL_ATTR_FLOAT: tensor = (tl_tensor){TL_F32, 0, &count, attr->floats}; break;
  case TL_ATTR_FLOATS: tensor = (tl_tensor){TL_F32, 1, &count, attr->floats}; break;
  default: return tl_fail(im->context, "unsupported element type string");
  }
  *out_op = tl_new_constant(im->module, &tensor);
  return true;
}

static size_t count_to_last_given(const tl_string_list *names) {
  size_t count = names->count;
  while (count && !*names->items[count - 1]) count--;
  return count;
}

/* An initializer of under 8 bits that is only to be dequantised may as well have 8. Else none. */
static tl_value widened_initializer(tl_importer *im, const char *name) {
  if (!*name || im->options->purpose != TL_TO_RUN) return (tl_value){0};
  while (!tl_find_symbol(&im->plan, name)) im = im->outer;
  const tl_onnx_symbol *symbol = tl_find_symbol(&im->plan, name);
  tl_tensor wide;
  if (!symbol->initializer || symbol->value.index ||
      !tl_onnx_widened_elements(im->file, symbol->initializer, &wide))
    return (tl_value){0};
  return tl_add_imported(im->module, im->body, tl_new_constant(im->module, &wide),
                         tl_arena_format(&im->module->arena, "initializer '%s'", name));
}

static bool new_operator(tl_importer *im, const tl_onnx_node *node, const tl_attr *attrs,
                         tl_op *out_op) {
  tl_operator_id id;
  find_operator(im, node, &id);
  bool dequantises = tl_operator_row(id)->composition == tl_dequantise_composition;
  tl_value *operands = TL_NEW(&im->module->arena, tl_value, node->inputs.count);
  for (size_t i = 0; i < node->inputs.count; i++) {
    const char *name = node->inputs.items[i];
    if (dequantises) operands[i] = widened_initializer(im, name);
    if (!operands[i].index && !tl_import_value(im, name, &operands[i])) return false;
  }
  size_t count = node->inputs.count;
  while (count && !operands[count - 1].index) count--;
  *out_op = tl_new_op(
      im->module,
      &(tl_op_parts){TL_OP_OPERATOR, (int)id, (int)im->opset, .operand_count = count,
                     .operands = operands, .attr_count = attrs ? node->attributes.count : 0,
                     .attrs = attrs, .result_count = count_to_last_given(&node->outputs)});
  return true;
}

/* A formula has one result, so the second output of MaxPool gets an op of its own. */
static tl_op without_positions(tl_importer *im, const tl_onnx_node *node, tl_op pool,
                               const char *origin) {
  tl_op_parts parts = tl_parts(im->module, pool);
  if (!tl_is_operator(im->module, pool, TL_MaxPool) || parts.result_count != 2 ||
      im->options->purpose == TL_TO_REWRITE)
    return pool;
  parts.result_count = 1;
  tl_erase(im->module, pool);
  pool = tl_new_op(im->module, &parts);
  parts.variant = TL_MaxPoolPositions;
  tl_value positions = tl_add_imported(im->module, im->body, tl_new_op(im->module, &parts), origin);
  tl_name_imported(im, positions, node->outputs.items[1]);
  return pool;
}

/* A node of another domain is written back as it came, and its op only gives the types. */
static bool carry_with_types(tl_importer *im, const tl_onnx_node *node, tl_op op,
                             const char *origin) {
  tl_region meaning = tl_new_region(im->module);
  tl_add_imported(im->module, meaning, op, origin);
  size_t count = tl_parts(im->module, op).result_count;
  if (!count) return tl_fail(im->context, "it has no output");
  /* Outputs that are left out at the end may have any type. */
  for (size_t i = 0; i < node->outputs.count; i++)
    tl_add_yield(im->module, meaning, tl_result(im->module, op, i < count ? i : 0));
  return tl_carry_node(im, node, origin, meaning);
}

static bool import_operator(tl_importer *im, const tl_onnx_node *node, const char *origin) {
  /* What an empty optional would have held makes no difference to a run. */
  bool is_typed = im->options->purpose == TL_TO_RUN && !strcmp(node->op_type, "Optional");
  const tl_attr *attrs = is_typed ? NULL : import_attributes(im, node);
  tl_op op = {0};
  if ((attrs || is_typed) &&
      (is_constant(node) ? new_constant : new_operator)(im, node, attrs, &op)) {
    if (im->options->purpose != TL_TO_RUN && !tl_is_default_domain(node->domain))
      return carry_with_types(im, node, op, origin);
    op = without_positions(im, node, op, origin);
    return tl_place_node(im, op, node, origin, 0, tl_parts(im->module, op).result_count);
  }
  return tl_may_carry(im) && tl_carry_node(im, node, origin, (tl_region){0});
}

static bool import_resolved(tl_importer *im, const tl_onnx_node *node, const char *origin) {
  if (tl_is_control_flow(im, node)) return tl_import_control_flow(im, node, origin);
  if (is_supported(im, node)) return import_operator(im, node, origin);
  const tl_onnx_function *function = tl_function_for(im->context, &im->file->model, node);
  if (function) return tl_import_call(im, node, function, origin);
  if (im->options->purpose == TL_TO_RUN) return tl_fail(im->context, "unsupported in this opset");
  return tl_carry_node(im, node, origin, (tl_region){0});
}

static bool import_node(tl_importer *im, const tl_onnx_node *node) {
  tl_text text = {.context = im->context};
  tl_print_node(&text, node);
  if (im->function) tl_text_format(&text, " in function '%s'", im->function->name);
  const char *origin = tl_text_finish(&text, &im->module->arena);
  return import_resolved(im, tl_resolve_attributes(im, node), origin) ||
         tl_fail(im->context, "%s: %s", origin, tl_context_error(im->context));
}

static bool import_nodes(tl_importer *im) {
  for (size_t i = 0; i < im->plan.nodes.count; i++) {
    if (!import_node(im, im->plan.nodes.items[i])) return false;
  }
  return tl_import_value_metadata(im);
}

static bool check_depth(const tl_importer *im) {
  return im->depth <= TL_DEEPEST_IMPORT ||
         tl_fail(im->context, "graphs and calls of functions nest more than %d deep",
                 TL_DEEPEST_IMPORT);
}

tl_value *tl_import_graph(tl_importer inner, const tl_onnx_graph *graph, tl_region region,
                          const tl_value *arguments) {
  inner.plan = (tl_onnx_plan){inner.context, .is_inner = inner.outer != NULL};
  inner.body = region;
  inner.depth++;
  tl_value *outputs = TL_NEW(&inner.module->arena, tl_value, graph->outputs.count + 1);
  bool ok = check_depth(&inner) && tl_plan_graph(&inner.plan, graph, &(tl_string_list){0}) &&
            check_opset(&inner);
  for (size_t i = 0; ok && i < graph->inputs.count; i++) {
    if (arguments[i].index) tl_name_imported(&inner, arguments[i], graph->inputs.items[i].name);
  }
  ok = ok && import_nodes(&inner);
  for (size_t i = 0; ok && i < graph->outputs.count; i++) {
    const char *name = graph->outputs.items[i].name;
    ok = tl_import_value(&inner, name, &outputs[i]) &&
         (outputs[i].index ||
          tl_fail(inner.context, "unsupported: its output '%s' is an input that was left out",
                  name));
  }
  tl_free_plan(&inner.plan);
  return ok ? outputs : NULL;
}

static bool import_body(tl_importer *im) {
  if (!import_nodes(im)) return false;
  for (size_t i = 0; i < im->plan.outputs.count; i++) {
    tl_value value = {0};
    if (!tl_import_value(im, im->plan.outputs.items[i], &value)) return false;
    tl_add_yield(im->module, im->body, value);
  }
  return true;
}

bool tl_import_onnx(tl_module *module, tl_onnx_file *file, const tl_import_options *options) {
  tl_importer im = {module->context,
                    module,
                    file,
                    {.context = module->context},
                    .body = tl_new_region(module),
                    .options = options,
                    .opset = file->model.opset,
                    .inlined_nodes =
                        TL_NEW(&module->arena, size_t, file->model.functions.count + 1)};
  tl_onnx_inputs inputs = {module, file, &im.plan, .options = options};
  im.plan.only_needed = options->only_needed;
  bool ok = tl_plan_graph(&im.plan, &file->model.graph, &options->outputs) &&
            (options->purpose != TL_TO_RUN || check_operators(&im)) && check_opset(&im) &&
            tl_add_parameters(&inputs, im.body) && import_body(&im) &&
            tl_add_assumptions(&inputs, tl_add_function(module, "main", im.body, inputs.dim_count,
                                                        im.plan.outputs.items)) &&
            tl_import_model_metadata(module, file);
  tl_free_inputs(&inputs);
  tl_free_plan(&im.plan);
  return ok;
}
