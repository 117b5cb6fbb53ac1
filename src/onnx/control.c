/* If becomes a branch, and Loop a `while` whose state is the count of its rounds, whether it goes
 * on, the carried tensors, and the rows of each scan output so far. */
#include "ir/ints.h"
#include "onnx/importer.h"
#include "onnx/inputs.h"
#include "ops/compose.h"

#include <string.h>

enum { ROUNDS, GOES_ON, FIRST_CARRIED };

/* Adds ops to one region, on behalf of one node. */
typedef struct {
  tl_module *module;
  tl_region region;
  const char *origin;
} writer;

bool tl_is_control_flow(const tl_onnx_node *node) {
  return !strcmp(node->op_type, "If") || !strcmp(node->op_type, "Loop");
}

static writer new_writer(writer outer) {
  return (writer){outer.module, tl_new_region(outer.module), outer.origin};
}

static tl_value add(writer at, tl_op op) {
  tl_append(at.module, at.region, op);
  tl_set_fact(at.module, &tl_origin_fact, op.index, at.origin);
  return tl_result(at.module, op, 0);
}

static tl_value add_op(writer at, tl_op_parts parts) {
  parts.result_count = 1;
  parts.version = parts.code == TL_OP_OPERATOR ? TL_NEWEST_OPSET : 0;
  return add(at, tl_new_op(at.module, &parts));
}

static tl_value add_index(writer at, tl_expr expr) {
  return add(at, tl_new_index(at.module, expr));
}

/* The one element of a tensor, as an int or a bool. */
static tl_value add_element(writer at, tl_value tensor, const tl_type *type) {
  tl_expr first = tl_int(at.module->analyzer, 0);
  tl_value element = add_op(
      at, (tl_op_parts){TL_OP_ELEMENT, TL_OPERANDS(tensor), .expr_count = 1, .exprs = &first});
  tl_set_type(at.module, element, type);
  return element;
}

static tl_value add_scalar_tensor(writer at, tl_value scalar, tl_dtype dtype) {
  tl_expr element = tl_expr_for(at.module, scalar);
  tl_attr attrs[] = {tl_ints_attr(at.module, "shape", NULL, 0),
                     tl_int_attr(at.module, "to", dtype)};
  return add_op(at,
                (tl_op_parts){TL_OP_OPERATOR, TL_IndexTensor, .expr_count = 1, .exprs = &element,
                              .attr_count = TL_COUNT(attrs), .attrs = attrs});
}

static const tl_onnx_graph *graph_of(const tl_importer *im, const tl_onnx_node *node,
                                     const char *name) {
  for (size_t i = 0; i < node->attributes.count; i++) {
    const tl_onnx_attribute *attribute = &node->attributes.items[i];
    if (attribute->g && !strcmp(attribute->name, name)) return attribute->g;
  }
  tl_fail(im->context, "the graph '%s' is missing", name);
  return NULL;
}

/* Imports a graph into a region. `arguments` has a value for each of its inputs. NULL on failure,
 * and else the values of its outputs. */
static tl_value *import_graph(tl_importer *outer, const tl_onnx_graph *graph, tl_region region,
                              const tl_value *arguments) {
  tl_importer im = {outer->context, outer->module, outer->file, {outer->context, .is_inner = true},
                    region,         outer};
  tl_value *outputs = TL_NEW(&im.module->arena, tl_value, graph->outputs.count + 1);
  bool ok = tl_plan_graph(&im.plan, graph, &(tl_string_list){0});
  for (size_t i = 0; ok && i < graph->inputs.count; i++) {
    tl_find_symbol(&im.plan, graph->inputs.items[i].name)->value = arguments[i];
    tl_set_name(im.module, arguments[i], graph->inputs.items[i].name);
  }
  ok = ok && tl_import_nodes(&im);
  for (size_t i = 0; ok && i < graph->outputs.count; i++) {
    ok = tl_import_value(&im, graph->outputs.items[i].name, &outputs[i]);
  }
  tl_free_plan(&im.plan);
  return ok ? outputs : NULL;
}

/* Leaves it none if the input is left out. */
static bool import_input(tl_importer *im, const tl_onnx_node *node, size_t position,
                         tl_value *out) {
  return position >= node->inputs.count || !*node->inputs.items[position] ||
         tl_import_value(im, node->inputs.items[position], out);
}

static bool import_if(tl_importer *im, const tl_onnx_node *node, writer at) {
  static const char *const names[] = {"then_branch", "else_branch"};
  tl_value flag = {0};
  if (!import_input(im, node, 0, &flag)) return false;
  if (!flag.index || node->inputs.count > 1) return tl_fail(im->context, "it must have one input");
  tl_expr condition = tl_condition_for(im->module, add_element(at, flag, &tl_bool_type));
  tl_region sides[2];
  for (size_t side = 0; side < 2; side++) {
    const tl_onnx_graph *graph = graph_of(im, node, names[side]);
    if (!graph) return false;
    if (graph->inputs.count || graph->outputs.count != node->outputs.count) {
      return tl_fail(im->context, "'%s' must have no inputs, and the node's outputs", names[side]);
    }
    sides[side] = tl_new_region(im->module);
    const tl_value *outputs = import_graph(im, graph, sides[side], &flag);
    if (!outputs) return false;
    for (size_t i = 0; i < graph->outputs.count; i++)
      tl_add_yield(im->module, sides[side], outputs[i]);
  }
  tl_op op = tl_new_op(im->module, &(tl_op_parts){TL_OP_IF, .expr_count = 1, .exprs = &condition,
                                                  .region_count = 2, .regions = sides,
                                                  .result_count = node->outputs.count});
  tl_place_imported(im, op, at.origin, node->outputs.items);
  return true;
}

/* Loops. */

/* A scan output before the first round: no rows, each as large as the body declares. */
static bool add_no_rows(writer at, const tl_onnx_value *row, tl_value *out) {
  tl_context *context = at.module->context;
  tl_dtype dtype;
  if (!row->has_shape || row->dims.count >= TL_MAX_RANK || !tl_input_dtype(context, row, &dtype)) {
    return tl_fail(
        context,
        "unsupported: the scan output '%s' must declare its element type, and a rank below %d",
        row->name, TL_MAX_RANK);
  }
  int64_t shape[TL_MAX_RANK] = {0};
  for (size_t axis = 0; axis < row->dims.count; axis++) {
    shape[axis + 1] = row->dims.items[axis].value > 0 ? row->dims.items[axis].value : 0;
  }
  *out =
      add(at, tl_new_constant(at.module, &(tl_tensor){dtype, (int)row->dims.count + 1, shape, ""}));
  return true;
}

static tl_value add_row(writer at, tl_expr is_first, tl_value rows, tl_value row) {
  static const int64_t first_axis[] = {0}, one_axis[] = {1};
  tl_module *module = at.module;
  tl_value axes = add(at, tl_new_constant(module, &(tl_tensor){TL_I64, 1, one_axis, first_axis}));
  tl_value alone = add_op(at, (tl_op_parts){TL_OP_OPERATOR, TL_Unsqueeze, TL_OPERANDS(row, axes)});
  writer first = new_writer(at), later = new_writer(at);
  tl_add_yield(module, first.region, alone);
  tl_add_yield(module, later.region,
               add_op(later, (tl_op_parts){TL_OP_OPERATOR, TL_Concat, TL_OPERANDS(rows, alone),
                                           TL_ATTRS(tl_int_attr(module, "axis", 0))}));
  return add_op(at, (tl_op_parts){TL_OP_IF, .expr_count = 1, .exprs = &is_first, .region_count = 2,
                                  .regions = (tl_region[]){first.region, later.region}});
}

static tl_value *add_state(writer at, size_t count) {
  tl_value *state = TL_NEW(&at.module->arena, tl_value, count);
  for (size_t i = 0; i < count; i++) state[i] = tl_add_param(at.module, at.region);
  tl_define_int(at.module, state[ROUNDS], "round");
  tl_set_type(at.module, state[GOES_ON], &tl_bool_type);
  return state;
}

/* `limit` is none if there is none. Without a first condition, the body's has no say. */
static tl_region make_test(writer outer, size_t states, tl_value limit, bool heeds_condition) {
  tl_module *module = outer.module;
  tl_analyzer *analyzer = module->analyzer;
  writer at = new_writer(outer);
  const tl_value *state = add_state(at, states);
  tl_expr runs =
      heeds_condition ? tl_condition_for(module, state[GOES_ON]) : tl_bool(analyzer, true);
  if (limit.index) {
    runs =
        tl_and(analyzer, runs,
               tl_lt(analyzer, tl_var_of(module, state[ROUNDS]), tl_variable_for(module, limit)));
  }
  tl_add_yield(module, at.region, add_index(at, runs));
  return at.region;
}

static bool make_body(tl_importer *im, const tl_onnx_graph *graph, writer at) {
  tl_module *module = im->module;
  tl_analyzer *analyzer = module->analyzer;
  size_t states = graph->outputs.count + 1;
  const tl_value *state = add_state(at, states);
  tl_value *arguments = TL_COPY(&module->arena, state, states);
  arguments[ROUNDS] = add_scalar_tensor(at, state[ROUNDS], TL_I64);
  arguments[GOES_ON] = add_scalar_tensor(at, state[GOES_ON], TL_BOOL);
  const tl_value *outputs = import_graph(im, graph, at.region, arguments);
  if (!outputs) return false;
  tl_expr round = tl_var_of(module, state[ROUNDS]),
          is_first = tl_eq(analyzer, round, tl_int(analyzer, 0));
  tl_add_yield(module, at.region, add_index(at, tl_add(analyzer, round, tl_int(analyzer, 1))));
  tl_add_yield(module, at.region, add_element(at, outputs[0], &tl_bool_type));
  for (size_t i = FIRST_CARRIED; i < states; i++) {
    tl_value next = outputs[i - 1];
    tl_add_yield(module, at.region,
                 i < graph->inputs.count ? next : add_row(at, is_first, state[i], next));
  }
  return true;
}

static bool import_loop(tl_importer *im, const tl_onnx_node *node, writer at) {
  tl_module *module = im->module;
  const tl_onnx_graph *graph = graph_of(im, node, "body");
  if (!graph) return false;
  size_t states = graph->outputs.count + 1, inputs = graph->inputs.count;
  if (inputs != (node->inputs.count > FIRST_CARRIED ? node->inputs.count : FIRST_CARRIED) ||
      states < inputs || node->outputs.count > states - FIRST_CARRIED) {
    return tl_fail(im->context, "its inputs and outputs do not match those of its body");
  }
  tl_value *first = TL_NEW(&module->arena, tl_value, states);
  for (size_t i = 0; i < states; i++) {
    if (!(i < inputs ? import_input(im, node, i, &first[i])
                     : add_no_rows(at, &graph->outputs.items[i - 1], &first[i])))
      return false;
    if (i >= FIRST_CARRIED && !first[i].index)
      return tl_fail(im->context, "input %zu is missing", i);
  }
  tl_value limit =
      first[ROUNDS].index ? add_element(at, first[ROUNDS], &tl_int_type) : (tl_value){0};
  tl_region test = make_test(at, states, limit, first[GOES_ON].index);
  first[ROUNDS] = add_index(at, tl_int(module->analyzer, 0));
  first[GOES_ON] = first[GOES_ON].index ? add_element(at, first[GOES_ON], &tl_bool_type)
                                        : add_index(at, tl_bool(module->analyzer, true));
  writer body = new_writer(at);
  if (!make_body(im, graph, body)) return false;

  const char **names = TL_NEW(&module->arena, const char *, states);
  for (size_t i = 0; i < states; i++) {
    names[i] = i >= FIRST_CARRIED && i - FIRST_CARRIED < node->outputs.count
                   ? node->outputs.items[i - FIRST_CARRIED]
                   : "";
  }
  tl_op op = tl_new_op(module, &(tl_op_parts){TL_OP_WHILE, .operand_count = states,
                                              .operands = first, .region_count = 2,
                                              .regions = (tl_region[]){test, body.region},
                                              .result_count = states});
  tl_place_imported(im, op, at.origin, names);
  return true;
}

bool tl_import_control_flow(tl_importer *im, const tl_onnx_node *node, const char *origin) {
  writer at = {im->module, im->body, origin};
  return !strcmp(node->op_type, "If") ? import_if(im, node, at) : import_loop(im, node, at);
}
