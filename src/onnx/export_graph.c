/* Writes the ops of a region as the nodes and initializers of a graph. */
#include "ir/regions.h"
#include "onnx/writer.h"
#include "ops/families.h"

#include <string.h>

/* Before this every initializer had to be an input too, so only the main graph could have any. */
enum { FIRST_WITH_CONSTANTS = 4 };

tl_graph_draft tl_new_graph_draft(tl_context *context) {
  return (tl_graph_draft){tl_new_message(context), .value_info = tl_new_message(context)};
}

void tl_free_graph_draft(tl_graph_draft *graph) {
  tl_context *context = graph->nodes.own.context;
  tl_free_message(&graph->nodes);
  tl_free_message(&graph->value_info);
  tl_dict_free(context, &graph->node_names);
  tl_dict_free(context, &graph->own_names);
}

/* Names. Each is used once in the whole file. A value keeps the one it had, and no new name is one
 * of the original file's. */

const char *tl_claim_onnx_name(tl_writer *writer, const char *name) {
  name = tl_dict_claim(writer->context, &writer->taken, &writer->arena, name);
  if (writer->file->model.ir_version >= FIRST_WITH_CONSTANTS)
    tl_dict_put(writer->context, &writer->graph.own_names, name, strlen(name), 1);
  return name;
}

static bool is_inner_name(const tl_writer *writer, const char *name) {
  return tl_dict_get(&writer->file->model.inner_names, name, strlen(name));
}

const char *tl_fresh_onnx_name(tl_writer *writer, const char *wanted) {
  const char *name;
  do name = tl_claim_onnx_name(writer, wanted);
  while (tl_find_symbol(&writer->original, name) || is_inner_name(writer, name));
  return name;
}

const char *tl_name_value_in_file(tl_writer *writer, tl_value value) {
  const char *given = tl_name_of(writer->module, value);
  if (writer->names[value.index]) return writer->names[value.index];
  if (!given || !*given) given = "value";
  bool is_free = given == tl_name_of(writer->module, value) &&
                 !tl_dict_get(&writer->taken, given, strlen(given)) &&
                 !(writer->carries_graphs && is_inner_name(writer, given));
  return writer->names[value.index] =
             (is_free ? tl_claim_onnx_name : tl_fresh_onnx_name)(writer, given);
}

const char *tl_written_name(tl_writer *writer, tl_value value) {
  writer->lacks_value |= value.index && !writer->names[value.index];
  return writer->names[value.index] ? writer->names[value.index] : "";
}

/* Nodes. */

void tl_write_identity(tl_writer *writer, const char *input, const char *output) {
  if (strcmp(input, output) == 0) return;
  tl_put_node(&writer->graph.nodes,
              &(tl_node_parts){"Identity", &input, &output, 1, .output_count = 1});
}

/* Gives a value that another tensor holds. */
static void alias(tl_writer *writer, tl_value value, const char *name) {
  if (writer->names[value.index]) {
    tl_write_identity(writer, name, writer->names[value.index]);
  } else {
    writer->names[value.index] = name;
  }
}

static const tl_onnx_source *source_of(const tl_writer *writer, tl_op op) {
  return tl_get_fact(writer->module, &tl_onnx_source_fact, op.index);
}

/* An op that a pass has made stands for the node whose result it gives. */
static const tl_onnx_node *original_node(const tl_writer *writer, tl_op op) {
  if (source_of(writer, op)) return source_of(writer, op)->node;
  const char *name = tl_name_of(writer->module, tl_result(writer->module, op, 0));
  const tl_onnx_symbol *symbol = name ? tl_find_symbol(&writer->original, name) : NULL;
  return symbol ? symbol->producer : NULL;
}

void tl_write_node(tl_writer *writer, tl_op op, tl_node_parts node) {
  const tl_onnx_node *original = original_node(writer, op);
  tl_dict *names = &writer->graph.node_names;
  if (original) {
    node.original = original->message;
    if (tl_dict_get(names, original->name, strlen(original->name)))
      node.left_out |= TL_FIELD(TL_NODE_NAME);
    tl_dict_put(writer->context, names, original->name, strlen(original->name), 1);
    if (!tl_is_operator(writer->module, op, TL_Opaque) && !tl_is_default_domain(original->domain)) {
      node.left_out |= TL_FIELD(TL_NODE_DOMAIN) | TL_FIELD(TL_NODE_OVERLOAD);
    }
  }
  node.module = writer->module;
  node.op = op;
  tl_put_node(&writer->graph.nodes, &node);
}

const char *tl_write_result(tl_writer *writer, tl_value result, const tl_onnx_value *declared) {
  bool is_output = writer->names[result.index];
  const char *name = tl_name_value_in_file(writer, result);
  const tl_type *type = tl_type_of(writer->module, result);
  tl_offer_sizes(writer, name, type);
  if (is_output) return name;
  tl_put_value_info(writer, &writer->graph.value_info, TL_GRAPH_VALUE_INFO,
                    (tl_value_parts){name, type, result, declared, writer->trusts_declarations});
  return name;
}

static const char **operand_names(tl_writer *writer, tl_op op) {
  size_t count = tl_parts(writer->module, op).operand_count;
  const char **names = TL_NEW(&writer->arena, const char *, count);
  for (size_t i = 0; i < count; i++)
    names[i] = tl_written_name(writer, tl_operand(writer->module, op, i));
  return names;
}

/* Operators. */

/* The ops that passes make are at the newest opset, where these mean what they always have. */
static bool suits_opset(const tl_writer *writer, tl_op_parts parts) {
  enum { EXPAND_OPSET = 8, ALLOWZERO_OPSET = 14 };
  int64_t opset = writer->file->model.opset;
  if (parts.variant == TL_Reshape) return !parts.attr_count || opset >= ALLOWZERO_OPSET;
  if (parts.version == opset) return true;
  switch (parts.variant) {
  case TL_Expand: return opset >= EXPAND_OPSET;
  case TL_Neg:
  case TL_Div:
  case TL_Sqrt:
  case TL_Reciprocal:
  case TL_Add:
  case TL_Sub:
  case TL_Mul:
  case TL_Cast:
  case TL_MatMul:
  case TL_Transpose: return true;
  default: return false;
  }
}

/* A Reshape is written with the target that it came with, rather than with the arithmetic that says
 * what that means. None if it has no other, or if that is no longer there. */
static tl_value given_target(const tl_writer *writer, tl_op op) {
  const tl_given_target *given = tl_get_fact(writer->module, &tl_given_target_fact, op.index);
  tl_value tensor = given ? tl_resolve(writer->module, given->tensor) : (tl_value){0};
  return writer->names[tensor.index] ? tensor : (tl_value){0};
}

static bool needs_allowzero(const tl_writer *writer, tl_op reshape) {
  tl_module *module = writer->module;
  const tl_given_target *given = tl_get_fact(module, &tl_given_target_fact, reshape.index);
  if (given_target(writer, reshape).index) return given->allows_zero;
  const tl_type *type = tl_type_of(module, tl_result(module, reshape, 0));
  int64_t shape[TL_MAX_RANK], count;
  return !tl_fixed_shape(module, type, shape, &count) || !count;
}

static bool write_operator(tl_writer *writer, tl_op op) {
  tl_module *module = writer->module;
  tl_op_parts parts = tl_parts(module, op);
  if (parts.variant == TL_Reshape && !needs_allowzero(writer, op)) parts.attr_count = 0;
  const char *op_type = tl_row_of(module, op)->name;
  tl_operator_id id;
  if (!suits_opset(writer, parts) || tl_find_attr(module, op, "channels_last") ||
      !tl_find_operator(op_type, &id)) {
    return tl_fail(writer->context,
                   "%s: unsupported: a pass made a form of %s that the model's opset lacks",
                   tl_origin_of(module, op), op_type);
  }
  if (given_target(writer, op).index) tl_set_operand(module, op, 1, given_target(writer, op));
  const char **inputs = operand_names(writer, op);
  const char **outputs = TL_NEW(&writer->arena, const char *, parts.result_count);
  for (size_t i = 0; i < parts.result_count; i++)
    outputs[i] = tl_write_result(writer, tl_result(module, op, i), NULL);
  tl_write_node(writer, op,
                (tl_node_parts){op_type, inputs, outputs, parts.operand_count, parts.result_count,
                                parts.attr_count, .attrs = parts.attrs});
  return true;
}

/* Whether its user is written without it. */
static bool is_implied(const tl_writer *writer, tl_value list, tl_op user) {
  tl_module *module = writer->module;
  if (!user.index) return false;
  bool is_spared = given_target(writer, user).index || tl_is_operator(module, user, TL_RowAt) ||
                   tl_is_operator(module, user, TL_StackRows);
  return is_spared && !tl_same_value(tl_operand(module, user, 0), list);
}

static bool write_indices(tl_writer *writer, tl_op op) {
  tl_value result = tl_result(writer->module, op, 0);
  tl_user_list users = tl_users_of(&writer->users, result);
  size_t implied = 0;
  while (implied < users.count && is_implied(writer, result, users.ops[implied])) implied++;
  if (implied == users.count) return true;
  const char *name = tl_write_indices(writer, op);
  if (name) alias(writer, result, name);
  return name;
}

/* What is only carried. */

bool tl_copy_attributes(tl_writer *writer, tl_op op, bool with_graphs, tl_message *fields) {
  enum { NAME = 1 };
  const tl_onnx_node *node = original_node(writer, op);
  tl_copier copier = {
      writer, .new_names = with_graphs ? operand_names(writer, op) + node->inputs.count : NULL};
  for (size_t i = 0; with_graphs && i < node->captures.count; i++) {
    const char *name = node->captures.items[i];
    tl_dict_put(writer->context, &copier.renamed, name, strlen(name), (uint32_t)i + 1);
  }
  bool ok = true;
  for (size_t i = 0; ok && node && i < node->attributes.count; i++) {
    const tl_onnx_attribute *attribute = &node->attributes.items[i];
    if (attribute->g && !with_graphs) continue;
    writer->needs_functions |= attribute->g || attribute->has_graphs;
    tl_message copy = tl_new_message(writer->context);
    tl_put_string(&copy, NAME, attribute->name);
    ok = tl_copy_message(&copier, TL_ATTRIBUTE, attribute->message, TL_FIELD(NAME), &copy);
    tl_put_message(fields, TL_NODE_ATTRIBUTE, &copy);
  }
  tl_dict_free(writer->context, &copier.renamed);
  return ok;
}

static bool write_opaque(tl_writer *writer, tl_op op) {
  tl_module *module = writer->module;
  const tl_onnx_source *source = source_of(writer, op);
  const tl_onnx_node *node = source->node;
  tl_op_parts parts = tl_parts(module, op);
  if (!node) {
    tl_value result = tl_result(module, op, 0);
    TL_PUSH(
        writer->context, &writer->initializers,
        (tl_initializer){tl_name_value_in_file(writer, result), .carried = source->initializer});
    return true;
  }
  writer->needs_functions |= tl_function_for(writer->context, &writer->file->model, node) != NULL;
  tl_message fields = tl_new_message(writer->context);
  if (!tl_copy_attributes(writer, op, true, &fields))
    return tl_fail(writer->context, "%s: %s", tl_origin_of(module, op),
                   tl_context_error(writer->context));
  const char **inputs = operand_names(writer, op);
  const char **outputs = TL_NEW(&writer->arena, const char *, parts.result_count);
  for (size_t i = 0; i < parts.result_count; i++) {
    const char *name = node->outputs.items[i];
    const tl_onnx_value *declared =
        writer->trusts_declarations ? tl_declaration(writer->file, source->graph, name) : NULL;
    outputs[i] = *name ? tl_write_result(writer, tl_result(module, op, i), declared) : "";
  }
  tl_write_node(writer, op,
                (tl_node_parts){node->op_type, inputs, outputs,
                                parts.operand_count - node->captures.count, parts.result_count,
                                .fields = &fields});
  return true;
}

/* Regions. */

static bool write_any_operator(tl_writer *writer, tl_op op) {
  switch (tl_parts(writer->module, op).variant) {
  case TL_IndexTensor: return write_indices(writer, op);
  case TL_Opaque: return write_opaque(writer, op);
  /* These are parts of a Loop or a Scan. */
  case TL_NoRows:
  case TL_AddRow:
  case TL_StackRows:
  case TL_RowAt:
  case TL_RowCount: return true;
  default: return write_operator(writer, op);
  }
}

static bool write_op(tl_writer *writer, tl_op op) {
  tl_module *module = writer->module;
  tl_value result = tl_result(module, op, 0);
  switch (tl_code(module, op)) {
  case TL_OP_OPERATOR: return write_any_operator(writer, op);
  case TL_OP_IF: return tl_write_branch(writer, op);
  case TL_OP_LOOP:
  case TL_OP_WHILE: return tl_write_loop(writer, op);
  case TL_OP_CONSTANT:
    TL_PUSH(writer->context, &writer->initializers,
            (tl_initializer){tl_name_value_in_file(writer, result), *tl_constant_of(module, result),
                             .value = result});
    return true;
  case TL_OP_COPY:
  case TL_OP_MATCH_CAST:
    alias(writer, result, tl_written_name(writer, tl_operand(module, op, 0)));
    tl_offer_sizes(writer, writer->names[result.index], tl_type_of(module, result));
    return true;
  /* Ints are computed where they are needed, and the operators make their own checks. */
  case TL_OP_INDEX:
  case TL_OP_ELEMENT:
  case TL_OP_CHECK: return true;
  default:
    return tl_fail(writer->context, "%s: writing '%s' to ONNX is unsupported",
                   tl_origin_of(module, op), tl_opcode_of(tl_code(module, op))->name);
  }
}

bool tl_write_ops(tl_writer *writer, tl_region region) {
  TL_EACH_OP (writer->module, region, op) {
    if (!write_op(writer, op)) return false;
    if (writer->lacks_value)
      return tl_fail(writer->context,
                     "%s: unsupported: a pass has given it an input that ONNX lacks",
                     tl_origin_of(writer->module, op));
  }
  return true;
}

static bool write_carried(tl_writer *writer, const tl_initializer *each, tl_message *graph) {
  const tl_onnx_tensor *carried = each->carried;
  tl_copier copier = {writer, .new_names = &each->name};
  tl_message copy = tl_new_message(writer->context);
  tl_dict_put(writer->context, &copier.renamed, carried->name, strlen(carried->name), 1);
  bool ok = tl_copy_message(&copier, carried->is_sparse ? TL_SPARSE : TL_TENSOR, carried->message,
                            0, &copy);
  tl_put_message(graph, carried->is_sparse ? TL_GRAPH_SPARSE_INITIALIZER : TL_GRAPH_INITIALIZER,
                 &copy);
  tl_dict_free(writer->context, &copier.renamed);
  return ok;
}

static void write_initializer(tl_writer *writer, const tl_initializer *each, tl_message *graph) {
  const tl_onnx_symbol *symbol = tl_find_symbol(&writer->original, each->name);
  const tl_onnx_tensor *original = symbol ? symbol->initializer : NULL;
  tl_message header = tl_tensor_header(writer->context, each->name, &each->tensor,
                                       original ? original->message : (tl_bytes){0});
  tl_put_annotations(&header, TL_TENSOR_METADATA, writer->module, each->value.index);
  tl_put_elements(writer, &header, (tl_bytes){each->tensor.data, tl_byte_count(&each->tensor)});
  tl_put_message(graph, TL_GRAPH_INITIALIZER, &header);
}

static void list_as_input(tl_writer *writer, const tl_initializer *each, tl_message *graph) {
  const tl_onnx_symbol *symbol =
      each->carried ? tl_find_symbol(&writer->original, each->carried->name) : NULL;
  const tl_type *type = each->carried ? NULL : tl_type_of_tensor(writer->module, &each->tensor);
  tl_put_value_info(writer, graph, TL_GRAPH_INPUT,
                    (tl_value_parts){each->name, type, .declared = symbol ? symbol->input : NULL});
}

bool tl_finish_graph(tl_writer *writer, size_t first, bool is_main, tl_message *out) {
  bool are_inputs = writer->file->model.ir_version < FIRST_WITH_CONSTANTS;
  tl_put_fields(out, &writer->graph.nodes);
  tl_put_fields(out, &writer->graph.value_info);
  if (are_inputs && !is_main) return true;
  for (size_t i = first; i < writer->initializers.count; i++) {
    const tl_initializer *each = &writer->initializers.items[i];
    if (each->carried && !write_carried(writer, each, out)) return false;
    if (!each->carried) write_initializer(writer, each, out);
    if (are_inputs) list_as_input(writer, each, out);
  }
  writer->initializers.count = first;
  return true;
}
