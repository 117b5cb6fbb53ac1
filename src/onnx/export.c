#include "ir/regions.h"
#include "onnx/writer.h"
#include "ops/families.h"

#include <string.h>

/* Protocol buffers end at 2 GB. Small tensors stay in the model, where shape inference looks. */
enum { LARGEST_MESSAGE = INT32_MAX, SMALLEST_EXTERNAL = 1 << 12, EXTERNAL_ALIGNMENT = 1 << 12 };

static bool start_writer(tl_writer *writer, tl_module *module, tl_onnx_file *file) {
  tl_context *context = module->context;
  *writer = (tl_writer){context,
                        module,
                        tl_main_function(module),
                        file,
                        {.context = context},
                        {.context = context},
                        .nodes = tl_new_message(context)};
  writer->users = tl_find_users(module, module->top);
  writer->names = TL_NEW(&writer->arena, const char *, module->values.count);
  return tl_plan_graph(&writer->original, &file->model.graph, &(tl_string_list){0});
}

static void end_writer(tl_writer *writer) {
  tl_context *context = writer->context;
  tl_free_plan(&writer->original);
  tl_users_free(writer->module, &writer->users);
  tl_free_message(&writer->nodes);
  tl_dict_free(context, &writer->taken);
  tl_dict_free(context, &writer->written_by_key);
  TL_LIST_FREE(context, &writer->initializers);
  TL_LIST_FREE(context, &writer->written);
  tl_arena_free(&writer->arena);
}

/* Names. A value keeps the one it had, and no new name is one of the original file's. */

const char *tl_fresh_onnx_name(tl_writer *writer, const char *wanted) {
  const char *name;
  do name = tl_dict_claim(writer->context, &writer->taken, &writer->arena, wanted);
  while (tl_find_symbol(&writer->original, name));
  return name;
}

static const char *claim(tl_writer *writer, const char *name) {
  return tl_dict_claim(writer->context, &writer->taken, &writer->arena, name);
}

static const char *name_value(tl_writer *writer, tl_value value) {
  const char *given = tl_name_of(writer->module, value);
  if (writer->names[value.index]) return writer->names[value.index];
  bool is_free = given && *given && !tl_dict_get(&writer->taken, given, strlen(given));
  return writer->names[value.index] =
             is_free ? claim(writer, given) : tl_fresh_onnx_name(writer, "value");
}

/* An op can write an output under that name, unless it is also an input or an earlier output. */
static void name_interface(tl_writer *writer) {
  tl_module *module = writer->module;
  for (size_t i = 0; i < tl_input_count(module, writer->def); i++) {
    tl_value input = tl_input(module, writer->def, i);
    tl_offer_sizes(writer, name_value(writer, input), tl_type_of(module, input));
  }
  for (size_t i = 0; i < tl_output_count(module, writer->def); i++) {
    const char *name = tl_output_name(module, writer->def, i);
    tl_value value = tl_output(module, writer->def, i);
    claim(writer, name);
    if (!writer->names[value.index]) writer->names[value.index] = name;
  }
}

/* Nodes. */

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

static void copy_as(tl_writer *writer, const char *input, const char *output) {
  if (strcmp(input, output) == 0) return;
  tl_put_node(&writer->nodes, &(tl_node_parts){"Identity", &input, &output, 1, .output_count = 1});
}

/* Gives a value that another tensor holds. */
static void alias(tl_writer *writer, tl_value value, const char *name) {
  if (writer->names[value.index]) {
    copy_as(writer, name, writer->names[value.index]);
  } else {
    writer->names[value.index] = name;
  }
}

/* The node of the file that this op came from, once at most. */
static tl_bytes original_node(tl_writer *writer, tl_op op) {
  const char *name = tl_name_of(writer->module, tl_result(writer->module, op, 0));
  tl_onnx_symbol *symbol = name ? tl_find_symbol(&writer->original, name) : NULL;
  const tl_onnx_node *node = symbol ? symbol->producer : NULL;
  if (!node) return (tl_bytes){0};
  symbol->producer = NULL;
  return node->message;
}

/* A Reshape is written with the target that it came with, rather than with the arithmetic that says
 * what that means. None if it has no other, or if that is no longer there. */
static tl_value given_target(const tl_writer *writer, tl_op op) {
  const tl_given_target *given = tl_get_fact(writer->module, &tl_given_target_fact, op.index);
  tl_value tensor = given ? tl_resolve(writer->module, given->tensor) : (tl_value){0};
  return writer->names[tensor.index] ? tensor : (tl_value){0};
}

static bool is_unwritten_target(const tl_writer *writer, tl_value list) {
  tl_user_list users = tl_users_of(&writer->users, list);
  return users.count == 1 && given_target(writer, users.ops[0]).index &&
         !tl_same_value(tl_operand(writer->module, users.ops[0], 0), list);
}

static bool needs_allowzero(const tl_writer *writer, tl_op reshape) {
  tl_module *module = writer->module;
  const tl_given_target *given = tl_get_fact(module, &tl_given_target_fact, reshape.index);
  if (given_target(writer, reshape).index) return given->allows_zero;
  const tl_type *type = tl_type_of(module, tl_result(module, reshape, 0));
  int64_t shape[TL_MAX_RANK], count;
  return !tl_fixed_shape(module, type, shape, &count) || !count;
}

static bool write_operator(tl_writer *writer, tl_op op, tl_message *infos) {
  tl_module *module = writer->module;
  tl_op_parts parts = tl_parts(module, op);
  if (parts.variant == TL_Reshape && !needs_allowzero(writer, op)) parts.attr_count = 0;
  const char *op_type = tl_row_of(module, op)->name;
  if (!suits_opset(writer, parts) || tl_find_attr(module, op, "channels_last")) {
    return tl_fail(writer->context,
                   "%s: unsupported: a pass made a form of %s that the model's opset lacks",
                   tl_origin_of(module, op), op_type);
  }
  const char **names =
      TL_NEW(&writer->arena, const char *, parts.operand_count + parts.result_count);
  const char **outputs = names + parts.operand_count;
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    names[i] = operand.index ? writer->names[operand.index] : "";
  }
  if (given_target(writer, op).index) names[1] = writer->names[given_target(writer, op).index];
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_value result = tl_result(module, op, i);
    bool is_output = writer->names[result.index];
    outputs[i] = name_value(writer, result);
    tl_offer_sizes(writer, outputs[i], tl_type_of(module, result));
    if (is_output) continue;
    tl_put_value_info(writer, infos, TL_GRAPH_VALUE_INFO, outputs[i], tl_type_of(module, result),
                      result, (tl_bytes){0});
  }
  tl_put_node(&writer->nodes, &(tl_node_parts){op_type, names, outputs, parts.operand_count,
                                               parts.result_count, parts.attr_count, parts.attrs,
                                               original_node(writer, op), module, op});
  return true;
}

static bool write_op(tl_writer *writer, tl_op op, tl_message *infos) {
  tl_module *module = writer->module;
  tl_value result = tl_result(module, op, 0);
  if (tl_is_operator(module, op, TL_IndexTensor)) {
    if (is_unwritten_target(writer, result)) return true;
    const char *name = tl_write_indices(writer, op);
    if (name) alias(writer, result, name);
    return name;
  }
  switch (tl_code(module, op)) {
  case TL_OP_OPERATOR: return write_operator(writer, op, infos);
  case TL_OP_CONSTANT:
    TL_PUSH(writer->context, &writer->initializers,
            (tl_initializer){name_value(writer, result), *tl_constant_of(module, result), result});
    return true;
  case TL_OP_COPY:
  case TL_OP_MATCH_CAST:
    alias(writer, result, writer->names[tl_operand(module, op, 0).index]);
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

static bool write_body(tl_writer *writer, tl_message *infos) {
  tl_module *module = writer->module;
  bool ok = true;
  name_interface(writer);
  tl_enter_region(module, tl_body(module, writer->def));
  TL_EACH_OP (module, tl_body(module, writer->def), op) ok = ok && write_op(writer, op, infos);
  tl_leave_scope(module->analyzer);
  for (size_t i = 0; i < tl_output_count(module, writer->def) && ok; i++) {
    copy_as(writer, writer->names[tl_output(module, writer->def, i).index],
            tl_output_name(module, writer->def, i));
  }
  return ok;
}

/* The interface. */

static bool is_as_declared(const tl_writer *writer, const tl_onnx_value *declared,
                           const tl_type *type) {
  if (declared->is_overwritten) return false;
  for (int axis = 0; axis < type->rank; axis++) {
    bool is_fixed = tl_kind_of(writer->module->analyzer, type->dims[axis]) == TL_EXPR_INT;
    if (is_fixed != (declared->dims.items[axis].value >= 0)) return false;
  }
  return true;
}

/* For the graph as it was, all its inputs stay, and dimensions without a name get those that the
 * other types use. */
static void write_inputs(tl_writer *writer, tl_message *graph, bool as_it_was) {
  tl_module *module = writer->module;
  const tl_onnx_graph *original = &writer->file->model.graph;
  for (size_t i = 0; i < tl_input_count(module, writer->def); i++) {
    tl_value input = tl_input(module, writer->def, i);
    tl_find_symbol(&writer->original, tl_name_of(module, input))->value = input;
  }
  for (size_t i = 0; i < original->inputs.count; i++) {
    const tl_onnx_value *declared = &original->inputs.items[i];
    tl_value input = tl_find_symbol(&writer->original, declared->name)->value;
    const tl_type *type = tl_type_of(module, input);
    if (type && (as_it_was || !is_as_declared(writer, declared, type))) {
      tl_put_value_info(writer, graph, TL_GRAPH_INPUT, declared->name, type, input,
                        declared->message);
    } else if (type) {
      tl_message info = tl_new_message(writer->context);
      tl_copy_unannotated(&info, TL_VALUE_METADATA, declared->message, 0);
      tl_put_annotations(&info, TL_VALUE_METADATA, module, input.index);
      tl_put_message(graph, TL_GRAPH_INPUT, &info);
    } else if (as_it_was) {
      tl_put_bytes(graph, TL_GRAPH_INPUT, declared->message);
    }
  }
}

static void write_outputs(tl_writer *writer, tl_message *graph) {
  tl_module *module = writer->module;
  const tl_onnx_graph *original = &writer->file->model.graph;
  tl_dict declared = {0};
  for (size_t i = 0; i < original->outputs.count; i++) {
    const char *name = original->outputs.items[i].name;
    tl_dict_put(writer->context, &declared, name, strlen(name), (uint32_t)i + 1);
  }
  for (size_t i = 0; i < tl_output_count(module, writer->def); i++) {
    const char *name = tl_output_name(module, writer->def, i);
    uint32_t found = tl_dict_get(&declared, name, strlen(name));
    tl_value output = tl_output(module, writer->def, i);
    tl_put_value_info(writer, graph, TL_GRAPH_OUTPUT, name, tl_type_of(module, output), output,
                      found ? original->outputs.items[found - 1].message : (tl_bytes){0});
  }
  tl_dict_free(writer->context, &declared);
}

static bool add_defaults(tl_writer *writer) {
  for (size_t i = 0; i < tl_input_count(writer->module, writer->def); i++) {
    const char *name = tl_name_of(writer->module, tl_input(writer->module, writer->def, i));
    const tl_onnx_tensor *proto = tl_find_symbol(&writer->original, name)->initializer;
    tl_tensor tensor;
    if (!proto) continue;
    if (!tl_onnx_elements(writer->file, proto, &tensor)) {
      return tl_fail(writer->context, "initializer '%s': %s", name,
                     tl_context_error(writer->context));
    }
    TL_PUSH(writer->context, &writer->initializers, (tl_initializer){name, .tensor = tensor});
  }
  return true;
}

/* Weights and files. */

typedef struct {
  tl_draft *draft; /* NULL to keep all weights in the model */
  const char *location;
  size_t size;
} data_file;

static void append_external(data_file *data, const tl_tensor *tensor, tl_message *header) {
  static const char zeros[EXTERNAL_ALIGNMENT];
  size_t padding = -data->size % EXTERNAL_ALIGNMENT, size = tl_byte_count(tensor);
  fwrite(zeros, 1, padding, data->draft->stream);
  tl_stream_bytes(data->draft->context, (tl_bytes){tensor->data, size}, data->draft->stream);
  tl_put_location(header, data->location, data->size + padding, size);
  data->size += padding + size;
}

static void write_initializers(tl_writer *writer, tl_message *graph, data_file *data) {
  for (size_t i = 0; i < writer->initializers.count; i++) {
    const tl_initializer *each = &writer->initializers.items[i];
    const tl_onnx_symbol *symbol = tl_find_symbol(&writer->original, each->name);
    tl_bytes original =
        symbol && symbol->initializer ? symbol->initializer->message : (tl_bytes){0};
    tl_message header = tl_tensor_header(writer->context, each->name, &each->tensor, original);
    tl_put_annotations(&header, TL_TENSOR_METADATA, writer->module, each->value.index);
    if (data->draft && tl_byte_count(&each->tensor) >= SMALLEST_EXTERNAL) {
      append_external(data, &each->tensor, &header);
    } else {
      tl_put_elements(&header, &each->tensor);
    }
    tl_put_message(graph, TL_GRAPH_INITIALIZER, &header);
    /* Before IR version 4 every initializer had to be listed as an input. */
    if (writer->file->model.ir_version >= 4) continue;
    tl_put_value_info(writer, graph, TL_GRAPH_INPUT, each->name,
                      tl_type_of_tensor(writer->module, &each->tensor), (tl_value){0},
                      (tl_bytes){0});
  }
}

static bool needs_external_data(const tl_writer *writer, const tl_message *graph) {
  enum { HEADER_ALLOWANCE = 1 << 8, MODEL_ALLOWANCE = 1 << 26 };
  size_t size = graph->size + MODEL_ALLOWANCE;
  for (size_t i = 0; i < writer->initializers.count; i++) {
    const tl_initializer *each = &writer->initializers.items[i];
    size += tl_byte_count(&each->tensor) + strlen(each->name) + HEADER_ALLOWANCE;
  }
  return size > LARGEST_MESSAGE || writer->file->mappings.count > 1;
}

/* Adds the graph's other fields and the model's, and publishes `data`, if any, with the model. */
static bool write_model(tl_writer *writer, tl_message *graph, uint32_t rewritten, const char *path,
                        tl_draft *data) {
  tl_context *context = writer->context;
  tl_bytes file = *writer->file->mappings.items[0];
  tl_message model = tl_new_message(context);
  tl_copy_unannotated(&model, TL_MODEL_METADATA, file, TL_FIELD(TL_MODEL_GRAPH));
  tl_put_annotations(&model, TL_MODEL_METADATA, writer->module, TL_MODULE_ITSELF);
  tl_wire_fault fault = {0};
  TL_EACH_FIELD (&fault, file, field) {
    if (field.number == TL_MODEL_GRAPH)
      tl_copy_unannotated(graph, TL_GRAPH_METADATA, field.payload, rewritten);
  }
  tl_put_annotations(graph, TL_GRAPH_METADATA, writer->module, writer->def.index);
  tl_put_message(&model, TL_MODEL_GRAPH, graph);
  bool ok = model.size <= LARGEST_MESSAGE ||
            tl_fail(context, "%s: the graph itself would pass 2 GB", path);
  tl_draft *draft = ok ? tl_start_draft(context, path) : NULL;
  if (draft) tl_write_message(&model, draft->stream);
  ok = draft && tl_finish_draft(draft) &&
       (!data || (tl_finish_draft(data) && tl_publish_draft(data))) && tl_publish_draft(draft);
  tl_free(context, draft);
  tl_free_message(&model);
  return ok;
}

static const uint32_t described =
    TL_FIELD(TL_GRAPH_INPUT) | TL_FIELD(TL_GRAPH_OUTPUT) | TL_FIELD(TL_GRAPH_VALUE_INFO);

static bool export_graph(tl_writer *writer, tl_message *graph, const char *path, bool external) {
  if (!write_body(writer, graph) || !add_defaults(writer)) return false;
  tl_put_fields(graph, &writer->nodes);
  write_inputs(writer, graph, false);
  write_outputs(writer, graph);
  const char *data_path = tl_arena_format(&writer->arena, "%s.data", path),
             *slash = strrchr(data_path, '/');
  data_file data = {.location = slash ? slash + 1 : data_path};
  if (external || needs_external_data(writer, graph)) {
    data.draft = tl_start_draft(writer->context, data_path);
    if (!data.draft) return false;
  }
  write_initializers(writer, graph, &data);
  uint32_t contents = TL_FIELD(TL_GRAPH_NODE) | TL_FIELD(TL_GRAPH_INITIALIZER) |
                      TL_FIELD(TL_GRAPH_SPARSE_INITIALIZER);
  bool ok = write_model(writer, graph, described | contents, path, data.draft);
  tl_free(writer->context, data.draft);
  return ok;
}

bool tl_export_onnx(tl_module *module, tl_onnx_file *file, const char *path, bool external) {
  tl_writer writer;
  tl_message graph = tl_new_message(module->context);
  bool ok = start_writer(&writer, module, file) && export_graph(&writer, &graph, path, external);
  tl_free_message(&graph);
  end_writer(&writer);
  return ok;
}

/* Describes the results of the file's nodes, each once. A later value of a name is the more exact.
 */
static void annotate(tl_writer *writer, tl_region region, tl_message *graph) {
  tl_module *module = writer->module;
  TL_EACH_OP_REVERSED (module, region, op) {
    if (tl_code(module, op) == TL_OP_DATAFLOW) annotate(writer, tl_region_of(module, op, 0), graph);
    for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
      tl_value result = tl_result(module, op, i);
      const char *name = tl_name_of(module, result);
      tl_onnx_symbol *symbol = name ? tl_find_symbol(&writer->original, name) : NULL;
      const tl_type *type = tl_type_of(module, result);
      if (!symbol || !symbol->producer || symbol->is_output || type->kind != TL_TYPE_TENSOR)
        continue;
      symbol->producer = NULL;
      tl_put_value_info(writer, graph, TL_GRAPH_VALUE_INFO, name, type, result, (tl_bytes){0});
    }
  }
}

bool tl_annotate_onnx(tl_module *module, tl_onnx_file *file, const char *path) {
  tl_writer writer;
  tl_message graph = tl_new_message(module->context);
  bool ok = start_writer(&writer, module, file);
  if (ok) {
    annotate(&writer, tl_body(module, writer.def), &graph);
    write_inputs(&writer, &graph, true);
    write_outputs(&writer, &graph);
    ok = write_model(&writer, &graph, described, path, NULL);
  }
  tl_free_message(&graph);
  end_writer(&writer);
  return ok;
}
