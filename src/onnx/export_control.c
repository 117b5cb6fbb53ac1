/* Writes branches as If, and the loops that control.c made as Loop or Scan. */
#include "ir/ints.h"
#include "ir/regions.h"
#include "onnx/writer.h"
#include "ops/table.h"

#include <string.h>

/* A graph inside a node, while it is written. */
typedef struct {
  tl_writer *writer;
  const char *name;              /* of the attribute */
  const tl_onnx_graph *original; /* or NULL */
  tl_message interface;
  size_t input_count, output_count;
  /* Of the graph around it. */
  tl_graph_draft outer;
  size_t first_initializer, first_size;
} subgraph;

static subgraph open_subgraph(tl_writer *writer, tl_op op, size_t region, const char *name) {
  const tl_onnx_source *source = tl_get_fact(writer->module, &tl_onnx_source_fact, op.index);
  const tl_onnx_attribute *attribute =
      source ? tl_find_attribute(&source->node->attributes, name) : NULL;
  subgraph graph = {writer,
                    name,
                    attribute ? attribute->g : NULL,
                    tl_new_message(writer->context),
                    .outer = writer->graph,
                    writer->initializers.count,
                    tl_mark_sizes(writer)};
  writer->graph = tl_new_graph_draft(writer->context);
  tl_enter_region(writer->module, tl_region_of(writer->module, op, region));
  return graph;
}

static void add_input(subgraph *graph, const char *name, const tl_type *type) {
  const tl_onnx_graph *original = graph->original;
  size_t position = graph->input_count++;
  const tl_onnx_value *declared =
      original && position < original->inputs.count ? &original->inputs.items[position] : NULL;
  tl_put_value_info(graph->writer, &graph->interface, TL_GRAPH_INPUT,
                    (tl_value_parts){name, type, .declared = declared});
  tl_dict_put(graph->writer->context, &graph->writer->graph.own_names, name, strlen(name), 0);
  if (type) tl_offer_sizes(graph->writer, name, type);
}

static void state_output(subgraph *graph, const char *name, const tl_type *type, tl_value value) {
  const tl_onnx_graph *original = graph->original;
  size_t position = graph->output_count++;
  const tl_onnx_value *declared =
      original && position < original->outputs.count ? &original->outputs.items[position] : NULL;
  tl_put_value_info(graph->writer, &graph->interface, TL_GRAPH_OUTPUT,
                    (tl_value_parts){name, type, value, .declared = declared});
}

/* Runtimes want each output to be a tensor of the graph's own. */
static void add_output(subgraph *graph, const char *name, const tl_type *type, tl_value value) {
  tl_writer *writer = graph->writer;
  if (!tl_dict_get(&writer->graph.own_names, name, strlen(name))) {
    const char *copy = tl_fresh_onnx_name(writer, name);
    tl_write_identity(writer, name, copy);
    name = copy;
  }
  tl_dict_put(writer->context, &writer->graph.own_names, name, strlen(name), 0);
  state_output(graph, name, type, value);
}

static void add_yield(subgraph *graph, tl_value value) {
  add_output(graph, tl_written_name(graph->writer, value), tl_type_of(graph->writer->module, value),
             value);
}

/* Adds it to the node's fields if all is `ok`. */
static bool close_subgraph(subgraph *graph, bool ok, tl_message *fields) {
  tl_writer *writer = graph->writer;
  tl_message whole = tl_new_message(writer->context);
  ok = ok && tl_finish_graph(writer, graph->first_initializer, false, &whole);
  tl_put_fields(&whole, &graph->interface);
  if (graph->original) {
    tl_copy_fields(&whole, graph->original->message, TL_GRAPH_CONTENTS | TL_GRAPH_TYPES);
  } else {
    tl_put_string(&whole, TL_GRAPH_NAME, graph->name);
  }
  tl_put_graph_attribute(fields, graph->name, &whole);
  tl_leave_scope(writer->module->analyzer);
  tl_forget_sizes(writer, graph->first_size);
  tl_free_graph_draft(&writer->graph);
  writer->graph = graph->outer;
  return ok;
}

enum { ANY_RANK = -1 };

/* An int or a condition, as a tensor of one element and at most one axis. NULL on failure. */
static const char *write_scalar(tl_writer *writer, tl_op op, tl_expr expr, int rank) {
  tl_module *module = writer->module;
  tl_analyzer *analyzer = module->analyzer;
  tl_op element = tl_definer(module, tl_named_by(module, expr));
  if (tl_code(module, element) == TL_OP_ELEMENT) {
    tl_value tensor = tl_operand(module, element, 0);
    const tl_type *type = tl_type_of(module, tensor);
    bool is_single = tl_is_int(analyzer, tl_product(analyzer, type->dims, type->rank), 1);
    bool fits = is_single && (rank == ANY_RANK || rank == type->rank) &&
                (type->dtype == TL_BOOL || type->dtype == TL_I64);
    if (fits || !type->dtype) return tl_written_name(writer, tensor);
  }
  const char *name =
      tl_write_scalar(writer, tl_simplify(analyzer, tl_unfold(module, expr)), rank == 1);
  if (!name)
    tl_fail(writer->context, "%s: unsupported: its condition or limit cannot be computed in ONNX",
            tl_origin_of(module, op));
  return name;
}

bool tl_write_branch(tl_writer *writer, tl_op op) {
  static const char *const names[] = {"then_branch", "else_branch"};
  tl_module *module = writer->module;
  size_t count = tl_parts(module, op).result_count;
  const char *condition = write_scalar(writer, op, tl_expr_of(module, op, 0), ANY_RANK);
  tl_message fields = tl_new_message(writer->context);
  bool ok = condition;
  for (size_t side = 0; ok && side < 2; side++) {
    tl_region region = tl_region_of(module, op, side);
    subgraph graph = open_subgraph(writer, op, side, names[side]);
    ok = tl_write_ops(writer, region);
    for (size_t i = 0; ok && i < count; i++) add_yield(&graph, tl_yield(module, region, i));
    ok = close_subgraph(&graph, ok, &fields);
  }
  if (!ok) return false;
  const char **outputs = TL_NEW(&writer->arena, const char *, count);
  for (size_t i = 0; i < count; i++)
    outputs[i] = tl_write_result(writer, tl_result(module, op, i), NULL);
  tl_write_node(writer, op,
                (tl_node_parts){"If", &condition, outputs, 1, count, .fields = &fields});
  return true;
}

/* Loops. Their states are numbered as in importer.h, though a counted one's counter has no operand,
 * yield or result. */

typedef struct {
  tl_writer *writer;
  tl_module *module;
  tl_op op;
  tl_region body;
  const int64_t *parts;
  size_t skipped;                              /* 1 if it is counted */
  size_t first_scanned, first_gathered, count; /* of the states */
} loop;

static tl_value state_of(const loop *self, size_t state) {
  return tl_param(self->module, self->body, state);
}

static tl_value first_of(const loop *self, size_t state) {
  return tl_operand(self->module, self->op, state - self->skipped);
}

static tl_value next_of(const loop *self, size_t state) {
  return tl_yield(self->module, self->body, state - self->skipped);
}

static tl_value last_of(const loop *self, size_t state) {
  return tl_result(self->module, self->op, state - self->skipped);
}

/* The result of the operator that takes the value, or none. */
static tl_value result_of_user(const loop *self, tl_value value, tl_operator_id id) {
  tl_user_list users = tl_users_of(&self->writer->users, value);
  for (size_t i = 0; i < users.count; i++) {
    if (tl_is_operator(self->module, users.ops[i], id))
      return tl_result(self->module, users.ops[i], 0);
  }
  return (tl_value){0};
}

static bool is_changed(const loop *self) {
  return tl_fail(self->writer->context,
                 "%s: unsupported: a pass has changed the states of this loop",
                 tl_origin_of(self->module, self->op));
}

/* A body takes its counter and its condition as it declared them: as scalars, or as lists. */
static int rank_of(const loop *self, size_t state) {
  const tl_onnx_source *source = tl_get_fact(self->module, &tl_onnx_source_fact, self->op.index);
  return tl_find_attribute(&source->node->attributes, "body")->g->inputs.items[state].dims.count ==
         1;
}

static const tl_type *type_in_body(const loop *self, size_t state) {
  tl_expr one = tl_int(self->module->analyzer, 1);
  return tl_tensor_type(self->module, state == TL_ROUNDS ? TL_I64 : TL_BOOL, rank_of(self, state),
                        &one);
}

static void add_inputs(const loop *self, subgraph *graph) {
  tl_writer *writer = self->writer;
  for (size_t state = 0; state < TL_LIMIT && !self->parts[TL_SCANNED]; state++) {
    writer->is_list[state_of(self, state).index] = rank_of(self, state);
    add_input(graph, tl_name_value_in_file(writer, state_of(self, state)),
              type_in_body(self, state));
  }
  for (size_t state = TL_FIRST_CARRIED; state < self->first_gathered; state++) {
    tl_value input = state < self->first_scanned
                         ? state_of(self, state)
                         : result_of_user(self, state_of(self, state), TL_RowAt);
    add_input(graph,
              input.index ? tl_name_value_in_file(writer, input)
                          : tl_fresh_onnx_name(writer, "row"),
              tl_type_of(self->module, input));
  }
}

static bool add_condition(const loop *self, subgraph *graph) {
  const char *name = write_scalar(self->writer, self->op,
                                  tl_condition_for(self->module, next_of(self, TL_GOES_ON)),
                                  rank_of(self, TL_GOES_ON));
  if (!name) return false;
  bool is_input = name == tl_written_name(self->writer, state_of(self, TL_GOES_ON));
  (is_input ? state_output : add_output)(graph, name, type_in_body(self, TL_GOES_ON),
                                         (tl_value){0});
  return true;
}

static bool add_outputs(const loop *self, subgraph *graph) {
  if (!self->parts[TL_SCANNED] && !add_condition(self, graph)) return false;
  for (size_t state = TL_FIRST_CARRIED; state < self->first_scanned; state++)
    add_yield(graph, next_of(self, state));
  for (size_t state = self->first_gathered; state < self->count; state++) {
    tl_op adder = tl_definer(self->module, next_of(self, state));
    if (!tl_is_operator(self->module, adder, TL_AddRow)) return is_changed(self);
    add_yield(graph, tl_operand(self->module, adder, 1));
  }
  return true;
}

/* False if one cannot be written. */
static bool list_inputs(const loop *self, tl_string_list *out) {
  static const struct {
    int part;
    size_t state;
  } own[] = {{TL_HAS_LIMIT, TL_LIMIT}, {TL_HEEDS_CONDITION, TL_GOES_ON}};
  tl_writer *writer = self->writer;
  for (size_t i = 0; i < TL_COUNT(own) && !self->parts[TL_SCANNED]; i++) {
    tl_expr first = tl_expr_for(self->module, first_of(self, own[i].state));
    TL_PUSH(writer->context, out,
            self->parts[own[i].part]
                ? write_scalar(writer, self->op, first,
                               own[i].state == TL_LIMIT ? ANY_RANK : rank_of(self, TL_GOES_ON))
                : "");
    if (!TL_LAST(out)) return false;
  }
  for (size_t state = TL_FIRST_CARRIED; state < self->first_gathered; state++) {
    TL_PUSH(writer->context, out, tl_written_name(writer, first_of(self, state)));
  }
  return true;
}

static void list_outputs(const loop *self, tl_string_list *out) {
  tl_writer *writer = self->writer;
  for (size_t state = TL_FIRST_CARRIED; state < self->first_scanned; state++) {
    TL_PUSH(writer->context, out, tl_write_result(writer, last_of(self, state), NULL));
  }
  for (size_t state = self->first_gathered; state < self->count; state++) {
    tl_value stacked = result_of_user(self, last_of(self, state), TL_StackRows);
    TL_PUSH(writer->context, out,
            stacked.index ? tl_write_result(writer, stacked, NULL)
                          : tl_fresh_onnx_name(writer, "rows"));
  }
}

bool tl_write_loop(tl_writer *writer, tl_op op) {
  tl_module *module = writer->module;
  const tl_attr *parts = tl_find_attr(module, op, "parts");
  size_t skipped = tl_code(module, op) == TL_OP_LOOP;
  loop self = {writer, module, op, tl_region_of(module, op, !skipped), .skipped = skipped};
  if (!parts || !tl_get_fact(module, &tl_onnx_source_fact, op.index)) return is_changed(&self);
  self.parts = parts->ints;
  self.first_scanned = TL_FIRST_CARRIED + (size_t)self.parts[TL_CARRIED];
  self.first_gathered = self.first_scanned + (size_t)self.parts[TL_SCANNED];
  self.count = self.first_gathered + (size_t)self.parts[TL_GATHERED];
  if (self.count != tl_param_count(module, self.body)) return is_changed(&self);
  tl_string_list inputs = {0}, outputs = {0};
  tl_message fields = tl_new_message(writer->context);
  if (!list_inputs(&self, &inputs) || !tl_copy_attributes(writer, op, false, &fields)) return false;
  subgraph graph = open_subgraph(writer, op, !skipped, "body");
  add_inputs(&self, &graph);
  if (!close_subgraph(&graph, tl_write_ops(writer, self.body) && add_outputs(&self, &graph),
                      &fields))
    return false;
  list_outputs(&self, &outputs);
  tl_write_node(writer, op,
                (tl_node_parts){self.parts[TL_SCANNED] ? "Scan" : "Loop", inputs.items,
                                outputs.items, inputs.count, outputs.count, .fields = &fields});
  TL_LIST_FREE(writer->context, &inputs);
  TL_LIST_FREE(writer->context, &outputs);
  return true;
}
