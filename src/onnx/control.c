/* If becomes a branch. Loop, Scan and SequenceMap become loops, whose states importer.h lists. */
#include "ir/ints.h"
#include "onnx/importer.h"
#include "ops/compose.h"

#include <string.h>

enum { FIRST_UNBATCHED_SCAN = 9, MOST_STEPS_BACK = 8 };

/* Adds ops to one region, on behalf of one node. */
typedef struct {
  tl_importer *im;
  tl_module *module;
  tl_region region;
  const tl_onnx_node *node;
  const char *origin;
} writer;

bool tl_is_control_flow(const tl_importer *im, const tl_onnx_node *node) {
  if (!tl_is_default_domain(node->domain)) return false;
  return !strcmp(node->op_type, "If") || !strcmp(node->op_type, "Loop") ||
         (!strcmp(node->op_type, "Scan") && im->opset >= FIRST_UNBATCHED_SCAN) ||
         (!strcmp(node->op_type, "SequenceMap") && im->options->purpose != TL_TO_REWRITE);
}

static writer new_writer(writer outer) {
  outer.region = tl_new_region(outer.module);
  return outer;
}

static tl_value add_op(writer at, tl_op_parts parts) {
  parts.result_count = 1;
  return tl_add_imported(at.module, at.region, tl_new_op(at.module, &parts), at.origin);
}

static tl_value add_operator(writer at, tl_operator_id id, tl_op_parts parts) {
  parts.code = TL_OP_OPERATOR;
  parts.variant = id;
  parts.version = (int)at.im->opset;
  return add_op(at, parts);
}

static tl_value add_index(writer at, tl_expr expr) {
  return tl_add_imported(at.module, at.region, tl_new_index(at.module, expr), at.origin);
}

/* The one element of a tensor, as an int or a bool. */
static tl_value add_element(writer at, tl_value tensor, const tl_type *type) {
  tl_expr first = tl_int(at.module->analyzer, 0);
  tl_value element = add_op(
      at, (tl_op_parts){TL_OP_ELEMENT, TL_OPERANDS(tensor), .expr_count = 1, .exprs = &first});
  tl_set_type(at.module, element, type);
  return element;
}

/* A scalar, or a list of one. */
static tl_value add_tensor(writer at, tl_expr element, bool is_list) {
  tl_dtype dtype = tl_is_condition(at.module->analyzer, element) ? TL_BOOL : TL_I64;
  tl_attr shape = tl_ints_attr(at.module, "shape", (int64_t[]){1}, is_list);
  return add_operator(at, TL_IndexTensor,
                      (tl_op_parts){.expr_count = 1,
                                    .exprs = &element,
                                    TL_ATTRS(shape, tl_int_attr(at.module, "to", dtype))});
}

static const tl_onnx_graph *graph_of(writer at, const char *name) {
  const tl_onnx_attribute *attribute = tl_find_attribute(&at.node->attributes, name);
  if (attribute && attribute->g) return attribute->g;
  tl_fail(at.im->context, "the graph '%s' is missing", name);
  return NULL;
}

static tl_value *import_graph(writer at, const tl_onnx_graph *graph, const tl_value *arguments) {
  tl_importer inner = *at.im;
  inner.outer = at.im;
  return tl_import_graph(inner, graph, at.region, arguments);
}

/* The node's, of which only the first `optional` may be left out. NULL on failure. */
static tl_value *import_inputs(writer at, size_t optional) {
  tl_value *inputs = tl_import_values(at.im, &at.node->inputs, optional + 1);
  for (size_t i = optional; inputs && (!i || i < at.node->inputs.count); i++) {
    if (inputs[i].index) continue;
    tl_fail(at.im->context, "input %zu is missing", i);
    return NULL;
  }
  return inputs;
}

static bool import_if(writer at) {
  static const char *const names[] = {"then_branch", "else_branch"};
  size_t count = at.node->outputs.count;
  const tl_value *flag = import_inputs(at, 0);
  if (!flag) return false;
  if (at.node->inputs.count > 1) return tl_fail(at.im->context, "it must have one input");
  tl_expr condition = tl_condition_for(at.module, add_element(at, *flag, &tl_bool_type));
  tl_region sides[2];
  for (size_t side = 0; side < 2; side++) {
    const tl_onnx_graph *graph = graph_of(at, names[side]);
    if (!graph) return false;
    if (graph->inputs.count || graph->outputs.count != count) {
      return tl_fail(at.im->context, "'%s' must have no inputs, and the node's outputs",
                     names[side]);
    }
    writer inside = new_writer(at);
    const tl_value *outputs = import_graph(inside, graph, flag);
    if (!outputs) return false;
    sides[side] = inside.region;
    for (size_t i = 0; i < count; i++) tl_add_yield(at.module, sides[side], outputs[i]);
  }
  tl_op op = tl_new_op(at.module,
                       &(tl_op_parts){TL_OP_IF, .expr_count = 1, .exprs = &condition,
                                      .region_count = 2, .regions = sides, .result_count = count});
  return tl_place_node(at.im, op, at.node, at.origin, 0, count);
}

/* What all loops have in common. */

typedef struct {
  writer outside, inside;
  const tl_onnx_graph *body;
  int64_t parts[TL_LOOP_PARTS];
  size_t count;                   /* of states */
  tl_value *first, *state, *next; /* each has one for every state */
  tl_op op;
} loop;

static bool does_not_match(const loop *self) {
  return tl_fail(self->outside.im->context,
                 "its inputs and outputs do not match those of its body");
}

static tl_value *add_state(writer at, size_t count) {
  tl_value *state = TL_NEW(&at.module->arena, tl_value, count);
  for (size_t i = 0; i < count; i++) state[i] = tl_add_param(at.module, at.region);
  tl_define_int(at.module, state[TL_ROUNDS], "round");
  tl_set_type(at.module, state[TL_GOES_ON], &tl_bool_type);
  tl_define_int(at.module, state[TL_LIMIT], "limit");
  return state;
}

static size_t first_gathered(const loop *self) {
  return self->count - (size_t)self->parts[TL_GATHERED];
}

/* `limit` and `goes_on` are tensors, or none. `given` has the carried and the scanned ones. */
static void start_loop(loop *self, tl_value limit, tl_value goes_on, const tl_value *given) {
  writer at = self->outside;
  tl_analyzer *analyzer = at.module->analyzer;
  self->parts[TL_HAS_LIMIT] = limit.index != 0;
  self->parts[TL_HEEDS_CONDITION] = goes_on.index != 0;
  self->count = (size_t)(TL_FIRST_CARRIED + self->parts[TL_CARRIED] + self->parts[TL_SCANNED] +
                         self->parts[TL_GATHERED]);
  tl_value *first = self->first = TL_NEW(&at.module->arena, tl_value, self->count);
  first[TL_ROUNDS] = add_index(at, tl_int(analyzer, 0));
  first[TL_GOES_ON] = goes_on.index ? add_element(at, goes_on, &tl_bool_type)
                                    : add_index(at, tl_bool(analyzer, true));
  first[TL_LIMIT] = limit.index ? add_element(at, limit, &tl_int_type) : first[TL_ROUNDS];
  for (size_t i = TL_FIRST_CARRIED; i < self->count; i++) {
    first[i] = i < first_gathered(self) ? *given++ : add_operator(at, TL_NoRows, (tl_op_parts){0});
  }
  self->inside = new_writer(at);
  self->state = add_state(self->inside, self->count);
  self->next = TL_COPY(&at.module->arena, self->state, self->count);
}

static tl_expr round_of(const loop *self) {
  return tl_var_of(self->inside.module, self->state[TL_ROUNDS]);
}

static tl_expr limit_of(const loop *self) {
  return tl_variable_for(self->inside.module, self->first[TL_LIMIT]);
}

/* `outputs` has the next carried values, and then the rows. */
static void take_outputs(loop *self, const tl_value *outputs) {
  for (int64_t i = 0; i < self->parts[TL_CARRIED]; i++)
    self->next[TL_FIRST_CARRIED + i] = *outputs++;
  for (size_t i = first_gathered(self); i < self->count; i++, outputs++) {
    self->next[i] =
        add_operator(self->inside, TL_AddRow, (tl_op_parts){TL_OPERANDS(self->state[i], *outputs)});
  }
}

static tl_region make_test(const loop *self) {
  writer at = new_writer(self->outside);
  tl_module *module = at.module;
  tl_analyzer *analyzer = module->analyzer;
  const tl_value *state = add_state(at, self->count);
  tl_expr runs = self->parts[TL_HEEDS_CONDITION] ? tl_condition_for(module, state[TL_GOES_ON])
                                                 : tl_bool(analyzer, true);
  tl_expr within =
      tl_lt(analyzer, tl_var_of(module, state[TL_ROUNDS]), tl_var_of(module, state[TL_LIMIT]));
  tl_add_yield(module, at.region,
               add_index(at, self->parts[TL_HAS_LIMIT] ? tl_and(analyzer, runs, within) : runs));
  return at.region;
}

static bool finish_loop(loop *self, bool is_counted) {
  writer at = self->outside;
  tl_analyzer *analyzer = at.module->analyzer;
  if (!is_counted)
    self->next[TL_ROUNDS] =
        add_index(self->inside, tl_add(analyzer, round_of(self), tl_int(analyzer, 1)));
  for (size_t i = is_counted; i < self->count; i++)
    tl_add_yield(at.module, self->inside.region, self->next[i]);
  tl_region regions[] = {is_counted ? self->inside.region : make_test(self), self->inside.region};
  tl_expr bounds[] = {tl_int(analyzer, 0), limit_of(self)};
  size_t states = self->count - is_counted;
  self->op = tl_new_op(at.module,
                       &(tl_op_parts){is_counted ? TL_OP_LOOP : TL_OP_WHILE,
                                      .operand_count = states, .operands = self->first + is_counted,
                                      .expr_count = is_counted ? 2 : 0, .exprs = bounds,
                                      .region_count = is_counted ? 1 : 2, .regions = regions,
                                      .result_count = states});
  /* Only the exporter reads it, and the language has no way to write it. */
  if (at.im->options->purpose == TL_TO_REWRITE)
    tl_set_attr(at.module, self->op, tl_ints_attr(at.module, "parts", self->parts, TL_LOOP_PARTS));
  return tl_place_node(at.im, self->op, at.node, at.origin, TL_FIRST_CARRIED - is_counted,
                       (size_t)self->parts[TL_CARRIED]);
}

static tl_value gathered(const loop *self, size_t position) {
  tl_module *module = self->outside.module;
  size_t results = tl_parts(module, self->op).result_count;
  return tl_result(module, self->op, results - (size_t)self->parts[TL_GATHERED] + position);
}

/* Entry `position` of a list of Scan's, which is 0 if there is no list. */
static int64_t entry_of(const loop *self, const char *name, size_t position) {
  const tl_onnx_attribute *list = tl_find_attribute(&self->outside.node->attributes, name);
  return list && position < list->ints.count ? list->ints.items[position] : 0;
}

static void stack_rows(const loop *self) {
  writer at = self->outside;
  tl_analyzer *analyzer = at.module->analyzer;
  bool is_counted = tl_code(at.module, self->op) == TL_OP_LOOP;
  for (size_t i = 0, output = (size_t)self->parts[TL_CARRIED]; output < at.node->outputs.count;
       i++, output++) {
    tl_value operands[2] = {gathered(self, i)};
    if (is_counted)
      operands[1] = add_tensor(at, tl_max(analyzer, limit_of(self), tl_int(analyzer, 0)), false);
    tl_attr axis = tl_int_attr(at.module, "axis", entry_of(self, "scan_output_axes", i));
    tl_attr reverse =
        tl_int_attr(at.module, "reverse", entry_of(self, "scan_output_directions", i));
    tl_op_parts parts = {
        .operand_count = 1 + (size_t)is_counted, .operands = operands, TL_ATTRS(axis, reverse)};
    tl_name_imported(at.im, add_operator(at, TL_StackRows, parts), at.node->outputs.items[output]);
  }
}

/* Loop. */

/* Whether a condition is the constant true, or else `same`, but for copies. */
static bool stays_true(tl_module *module, tl_value condition, tl_value same) {
  for (int steps = 0; steps < MOST_STEPS_BACK && !tl_same_value(condition, same); steps++) {
    const tl_tensor *constant = tl_constant_of(module, condition);
    if (constant)
      return constant->dtype == TL_BOOL && tl_element_count(constant) == 1 &&
             *(const char *)constant->data;
    tl_op op = tl_definer(module, condition);
    if (!tl_is_operator(module, op, TL_Identity) && !tl_is_operator(module, op, TL_Cast))
      return false;
    condition = tl_operand(module, op, 0);
  }
  return condition.index && tl_same_value(condition, same);
}

/* Without a first condition the body's has no say. It is kept all the same, since ONNX Runtime
 * heeds it. */
static bool import_loop(loop *self) {
  enum { OWN_INPUTS = 2 };
  writer at = self->outside;
  const tl_onnx_graph *body = self->body;
  size_t inputs = at.node->inputs.count > OWN_INPUTS ? at.node->inputs.count : OWN_INPUTS;
  if (body->inputs.count != inputs || body->outputs.count + 1 < inputs ||
      at.node->outputs.count >= body->outputs.count)
    return does_not_match(self);
  self->parts[TL_CARRIED] = (int64_t)(inputs - OWN_INPUTS);
  self->parts[TL_GATHERED] = (int64_t)(body->outputs.count + 1 - inputs);
  const tl_value *given = import_inputs(at, OWN_INPUTS);
  if (!given) return false;
  start_loop(self, given[0], given[1], given + OWN_INPUTS);
  tl_value *arguments =
      TL_COPY(&at.module->arena, self->state + TL_FIRST_CARRIED - OWN_INPUTS, inputs);
  for (size_t i = 0; i < OWN_INPUTS; i++) {
    arguments[i] = add_tensor(self->inside, tl_expr_for(at.module, self->state[i]),
                              body->inputs.items[i].dims.count == 1);
  }
  const tl_value *outputs = import_graph(self->inside, body, arguments);
  if (!outputs) return false;
  bool is_counted = given[0].index &&
                    (!given[1].index || stays_true(at.module, given[1], (tl_value){0})) &&
                    stays_true(at.module, outputs[0], arguments[1]);
  if (!is_counted) self->next[TL_GOES_ON] = add_element(self->inside, outputs[0], &tl_bool_type);
  take_outputs(self, outputs + 1);
  if (!finish_loop(self, is_counted)) return false;
  stack_rows(self);
  return true;
}

/* Scan. */

static tl_value row_at(const loop *self, size_t position) {
  writer at = self->inside;
  tl_analyzer *analyzer = at.module->analyzer;
  tl_expr from_end =
      tl_sub(analyzer, tl_sub(analyzer, limit_of(self), tl_int(analyzer, 1)), round_of(self));
  tl_value index = add_tensor(
      at, entry_of(self, "scan_input_directions", position) ? from_end : round_of(self), false);
  tl_value whole = self->state[TL_FIRST_CARRIED + (size_t)self->parts[TL_CARRIED] + position];
  tl_attr axis = tl_int_attr(at.module, "axis", entry_of(self, "scan_input_axes", position));
  return add_operator(at, TL_RowAt, (tl_op_parts){TL_OPERANDS(whole, index), TL_ATTRS(axis)});
}

static bool import_scan(loop *self) {
  writer at = self->outside;
  const tl_onnx_attribute *stated = tl_find_attribute(&at.node->attributes, "num_scan_inputs");
  size_t inputs = at.node->inputs.count, scanned = stated ? (size_t)stated->i : 0,
         carried = inputs - scanned;
  if (!scanned || scanned > inputs)
    return tl_fail(at.im->context, "'num_scan_inputs' must be from 1 to its number of inputs");
  if (self->body->inputs.count != inputs || self->body->outputs.count < carried ||
      at.node->outputs.count > self->body->outputs.count)
    return does_not_match(self);
  self->parts[TL_CARRIED] = (int64_t)carried;
  self->parts[TL_SCANNED] = (int64_t)scanned;
  self->parts[TL_GATHERED] = (int64_t)(self->body->outputs.count - carried);
  tl_value *given = import_inputs(at, 0);
  if (!given) return false;
  int64_t *axes = TL_NEW(&at.module->arena, int64_t, scanned);
  for (size_t i = 0; i < scanned; i++) {
    axes[i] = entry_of(self, "scan_input_axes", i);
    /* This has inference name its unknown sizes outside the loop. */
    given[carried + i] =
        add_operator(at, TL_Identity, (tl_op_parts){TL_OPERANDS(given[carried + i])});
  }
  tl_op_parts count = {.operand_count = scanned,
                       .operands = given + carried,
                       TL_ATTRS(tl_ints_attr(at.module, "axes", axes, scanned))};
  start_loop(self, add_operator(at, TL_RowCount, count), (tl_value){0}, given);
  tl_value *arguments = TL_COPY(&at.module->arena, self->state + TL_FIRST_CARRIED, inputs);
  for (size_t i = 0; i < scanned; i++) arguments[carried + i] = row_at(self, i);
  const tl_value *outputs = import_graph(self->inside, self->body, arguments);
  if (!outputs) return false;
  take_outputs(self, outputs);
  if (!finish_loop(self, true)) return false;
  stack_rows(self);
  return true;
}

/* SequenceMap. */

static bool import_map(loop *self) {
  writer at = self->outside;
  size_t inputs = at.node->inputs.count, outputs = at.node->outputs.count;
  if (self->body->inputs.count != inputs || self->body->outputs.count != outputs)
    return does_not_match(self);
  self->parts[TL_GATHERED] = (int64_t)outputs;
  tl_value *given = import_inputs(at, 0);
  if (!given) return false;
  start_loop(self, add_operator(at, TL_SequenceLength, (tl_op_parts){TL_OPERANDS(given[0])}),
             (tl_value){0}, given);
  tl_value position = add_tensor(self->inside, round_of(self), false);
  for (size_t i = 0; i < inputs; i++) {
    given[i] =
        add_operator(self->inside, TL_ItemAt, (tl_op_parts){TL_OPERANDS(given[i], position)});
  }
  const tl_value *items = import_graph(self->inside, self->body, given);
  if (!items) return false;
  take_outputs(self, items);
  if (!finish_loop(self, true)) return false;
  for (size_t i = 0; i < outputs; i++)
    tl_name_imported(at.im, gathered(self, i), at.node->outputs.items[i]);
  return true;
}

bool tl_import_control_flow(tl_importer *im, const tl_onnx_node *node, const char *origin) {
  writer at = {im, im->module, im->body, node, origin};
  if (!strcmp(node->op_type, "If")) return import_if(at);
  loop self = {at, .body = graph_of(at, "body")};
  if (!self.body) return false;
  return !strcmp(node->op_type, "Loop")   ? import_loop(&self)
         : !strcmp(node->op_type, "Scan") ? import_scan(&self)
                                          : import_map(&self);
}
