#include "onnx/import.h"

#include "onnx/importer.h"
#include "onnx/inputs.h"
#include "onnx/metadata.h"
#include "ops/table.h"

#include <inttypes.h>
#include <string.h>

/* What cannot be imported. */

static bool is_constant(const tl_onnx_node *node) { return !strcmp(node->op_type, "Constant"); }

static bool is_supported(const tl_onnx_node *node) {
  tl_operator_id id;
  return tl_is_default_domain(node->domain) &&
         (is_constant(node) || tl_is_control_flow(node) || tl_find_operator(node->op_type, &id));
}

typedef TL_LIST(const tl_onnx_node *) node_list;

static void add_with_inner_nodes(tl_importer *im, const tl_onnx_node *node, node_list *out) {
  TL_PUSH(im->context, out, node);
  for (size_t i = 0; i < node->attributes.count; i++) {
    const tl_onnx_graph *graph = node->attributes.items[i].g;
    for (size_t k = 0; graph && k < graph->nodes.count; k++)
      add_with_inner_nodes(im, &graph->nodes.items[k], out);
  }
}

/* Names every missing operator, so that the user learns the whole of it in one try. */
static bool check_operators(tl_importer *im) {
  typedef struct {
    const char *name;
    size_t uses;
  } tally;
  TL_LIST(tally) missing = {0};
  tl_dict numbers = {0};
  node_list nodes = {0};
  for (size_t i = 0; i < im->plan.nodes.count; i++)
    add_with_inner_nodes(im, im->plan.nodes.items[i], &nodes);
  for (size_t i = 0; i < nodes.count; i++) {
    const tl_onnx_node *node = nodes.items[i];
    if (is_supported(node)) continue;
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

static bool check_opset(tl_importer *im) {
  int64_t opset = im->file->model.opset;
  if (!im->plan.nodes.count || (opset >= TL_OLDEST_OPSET && opset <= TL_NEWEST_OPSET)) return true;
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

void tl_place_imported(tl_importer *im, tl_op op, const char *origin, const char *const *names) {
  tl_append(im->module, im->body, op);
  tl_set_fact(im->module, &tl_origin_fact, op.index, origin);
  for (size_t i = 0; i < tl_parts(im->module, op).result_count; i++) {
    if (!*names[i]) continue;
    tl_find_symbol(&im->plan, names[i])->value = tl_result(im->module, op, i);
    tl_set_name(im->module, tl_result(im->module, op, i), names[i]);
  }
}

/* An initializer is read at its first use, so one that nothing uses may be of any type. */
bool tl_import_value(tl_importer *im, const char *name, tl_value *out_value) {
  while (!tl_find_symbol(&im->plan, name)) im = im->outer;
  tl_onnx_symbol *symbol = tl_find_symbol(&im->plan, name);
  if (!symbol->value.index) {
    const char *origin = tl_arena_format(&im->module->arena, "%s '%s'",
                                         symbol->fixed ? "input" : "initializer", name);
    tl_tensor stored;
    if (!symbol->fixed && !tl_onnx_elements(im->file, symbol->initializer, &stored)) {
      return tl_fail(im->context, "%s: %s", origin, tl_context_error(im->context));
    }
    tl_place_imported(im, tl_new_constant(im->module, symbol->fixed ? symbol->fixed : &stored),
                      origin, &name);
  }
  *out_value = symbol->value;
  return true;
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

static bool new_operator(tl_importer *im, const tl_onnx_node *node, const tl_attr *attrs,
                         tl_op *out_op) {
  size_t count = count_to_last_given(&node->inputs);
  tl_value *operands = TL_NEW(&im->module->arena, tl_value, count);
  for (size_t i = 0; i < count; i++) {
    const char *name = node->inputs.items[i];
    if (*name && !tl_import_value(im, name, &operands[i])) return false;
  }
  tl_operator_id id;
  tl_find_operator(node->op_type, &id);
  *out_op =
      tl_new_op(im->module, &(tl_op_parts){TL_OP_OPERATOR, (int)id, (int)im->file->model.opset,
                                           .operand_count = count, .operands = operands,
                                           .attr_count = node->attributes.count, .attrs = attrs,
                                           .result_count = count_to_last_given(&node->outputs)});
  return true;
}

static bool import_node(tl_importer *im, const tl_onnx_node *node) {
  tl_text text = {.context = im->context};
  tl_print_node(&text, node);
  const char *origin = tl_text_finish(&text, &im->module->arena);
  if (tl_is_control_flow(node)) {
    return tl_import_control_flow(im, node, origin) ||
           tl_fail(im->context, "%s: %s", origin, tl_context_error(im->context));
  }
  const tl_attr *attrs = import_attributes(im, node);
  tl_op op = {0};
  if (!attrs || !(is_constant(node) ? new_constant : new_operator)(im, node, attrs, &op) ||
      !tl_import_metadata(im->module, TL_NODE_METADATA, node->message, op.index)) {
    return tl_fail(im->context, "%s: %s", origin, tl_context_error(im->context));
  }
  tl_place_imported(im, op, origin, node->outputs.items);
  return true;
}

bool tl_import_nodes(tl_importer *im) {
  for (size_t i = 0; i < im->plan.nodes.count; i++) {
    if (!import_node(im, im->plan.nodes.items[i])) return false;
  }
  return tl_import_value_metadata(im);
}

static bool import_body(tl_importer *im) {
  if (!tl_import_nodes(im)) return false;
  for (size_t i = 0; i < im->plan.outputs.count; i++) {
    tl_value value = {0};
    if (!tl_import_value(im, im->plan.outputs.items[i], &value)) return false;
    tl_add_yield(im->module, im->body, value);
  }
  return true;
}

bool tl_import_onnx(tl_module *module, tl_onnx_file *file, const tl_import_options *options) {
  tl_importer im = {
      module->context, module, file, {.context = module->context}, .body = tl_new_region(module)};
  tl_onnx_inputs inputs = {module, file, &im.plan, .options = options};
  im.plan.only_needed = options->only_needed;
  bool ok = tl_plan_graph(&im.plan, &file->model.graph, &options->outputs) &&
            check_operators(&im) && check_opset(&im) && tl_add_parameters(&inputs, im.body) &&
            import_body(&im) &&
            tl_add_assumptions(&inputs, tl_add_function(module, "main", im.body, inputs.dim_count,
                                                        im.plan.outputs.items)) &&
            tl_import_model_metadata(module, file);
  tl_free_inputs(&inputs);
  tl_free_plan(&im.plan);
  return ok;
}
