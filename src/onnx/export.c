/* Writes a model: its interface, what it keeps of the original file, and the files themselves. */
#include "ir/regions.h"
#include "ir/storage.h"
#include "onnx/writer.h"
#include "ops/families.h"
#include "text/annotate.h"
#include "text/lexer.h"

#include <string.h>

/* Protocol buffers end at 2 GB. */
enum { LARGEST_MESSAGE = INT32_MAX };

static void find_disputes(tl_writer *writer) {
  tl_module *module = writer->module;
  tl_op_list ops = {0};
  tl_value_list uses = {0};
  bool any = false;
  writer->is_disputed = TL_NEW(&writer->arena, bool, module->values.count);
  TL_EACH_OP (module, tl_body(module, writer->def), outer) {
    TL_PUSH(writer->context, &ops, outer);
    for (size_t i = 0; tl_region_of(module, outer, i).index; i++)
      tl_nested_ops(module, tl_region_of(module, outer, i), &ops);
    bool is_disputed = false;
    for (size_t i = 0; i < ops.count; i++)
      is_disputed |=
          tl_has_disputed_size(module, ops.items[i]) || tl_has_disputed_scale(module, ops.items[i]);
    if (any) tl_captures(module, outer, &uses);
    while (uses.count) is_disputed |= writer->is_disputed[TL_POP(&uses).index];
    any |= is_disputed;
    for (; ops.count; ops.count--) {
      for (size_t i = 0; tl_result(module, TL_LAST(&ops), i).index; i++)
        writer->is_disputed[tl_result(module, TL_LAST(&ops), i).index] = is_disputed;
    }
  }
  TL_LIST_FREE(writer->context, &ops);
  TL_LIST_FREE(writer->context, &uses);
}

static bool start_writer(tl_writer *writer, tl_module *module, tl_onnx_file *file) {
  tl_context *context = module->context;
  *writer = (tl_writer){context,
                        module,
                        tl_main_function(module),
                        file,
                        {.context = context},
                        {.context = context},
                        .graph = tl_new_graph_draft(context)};
  writer->users = tl_find_users(module, module->top);
  writer->names = TL_NEW(&writer->arena, const char *, module->values.count);
  writer->is_list = TL_NEW(&writer->arena, bool, module->values.count);
  find_disputes(writer);
  writer->trusts_declarations = tl_declared_sizes_hold(file);
  return tl_plan_graph(&writer->original, &file->model.graph, &(tl_string_list){0});
}

static void end_writer(tl_writer *writer) {
  tl_context *context = writer->context;
  tl_free(context, writer->data);
  tl_free_plan(&writer->original);
  tl_users_free(writer->module, &writer->users);
  tl_free_graph_draft(&writer->graph);
  tl_dict_free(context, &writer->taken);
  tl_dict_free(context, &writer->written_by_key);
  TL_LIST_FREE(context, &writer->initializers);
  TL_LIST_FREE(context, &writer->written);
  tl_arena_free(&writer->arena);
}

/* The interface. */

/* An op can write an output under that name, unless it is also an input or an earlier output. */
static void name_interface(tl_writer *writer) {
  tl_module *module = writer->module;
  for (size_t i = 0; i < tl_input_count(module, writer->def); i++) {
    tl_value input = tl_input(module, writer->def, i);
    writer->names[input.index] = tl_claim_onnx_name(writer, tl_name_of(module, input));
    tl_offer_sizes(writer, writer->names[input.index], tl_type_of(module, input));
  }
  for (size_t i = 0; i < tl_output_count(module, writer->def); i++) {
    const char *name = tl_output_name(module, writer->def, i);
    tl_value value = tl_output(module, writer->def, i);
    tl_claim_onnx_name(writer, name);
    if (tl_code(module, tl_definer(module, value)) == TL_OP_MATCH_CAST)
      value = tl_operand(module, tl_definer(module, value), 0);
    if (!writer->names[value.index]) writer->names[value.index] = name;
  }
}

static bool write_body(tl_writer *writer) {
  tl_module *module = writer->module;
  name_interface(writer);
  tl_enter_region(module, tl_body(module, writer->def));
  bool ok = tl_write_ops(writer, tl_body(module, writer->def));
  tl_leave_scope(module->analyzer);
  for (size_t i = 0; i < tl_output_count(module, writer->def) && ok; i++) {
    tl_write_identity(writer, tl_written_name(writer, tl_output(module, writer->def, i)),
                      tl_output_name(module, writer->def, i));
  }
  return ok;
}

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
    if (!type && !as_it_was) continue;
    if (!as_it_was && is_as_declared(writer, declared, type)) type = NULL;
    tl_put_value_info(writer, graph, TL_GRAPH_INPUT,
                      (tl_value_parts){declared->name, type, input, .declared = declared});
  }
}

/* The module has each output once. If they are the file's own, so are their repeats. */
static void write_outputs(tl_writer *writer, tl_message *graph, bool keeps_sizes) {
  const tl_onnx_graph *original = &writer->file->model.graph;
  const tl_string_list *distinct = &writer->original.outputs;
  size_t count = tl_output_count(writer->module, writer->def);
  tl_dict positions = {0};
  bool are_own = distinct->count == count;
  for (size_t i = 0; i < count; i++) {
    const char *name = tl_output_name(writer->module, writer->def, i);
    tl_dict_put(writer->context, &positions, name, strlen(name), (uint32_t)i);
    are_own = are_own && !strcmp(name, distinct->items[i]);
  }
  for (size_t i = 0; i < (are_own ? original->outputs.count : count); i++) {
    const char *name =
        are_own ? original->outputs.items[i].name : tl_output_name(writer->module, writer->def, i);
    tl_value output =
        tl_output(writer->module, writer->def, tl_dict_get(&positions, name, strlen(name)));
    const tl_onnx_value *declared =
        are_own ? &original->outputs.items[i] : tl_declaration(writer->file, original, name);
    tl_put_value_info(
        writer, graph, TL_GRAPH_OUTPUT,
        (tl_value_parts){name, tl_type_of(writer->module, output), output, declared, keeps_sizes});
  }
  tl_dict_free(writer->context, &positions);
}

static bool can_have_shape(const tl_writer *writer, const tl_type *type, const tl_int_list *dims) {
  if (type->kind == TL_TYPE_FOREIGN) return true;
  bool fits = (size_t)type->rank == dims->count;
  for (int axis = 0; fits && axis < type->rank; axis++) {
    int64_t size;
    fits =
        !tl_as_int(writer->module->analyzer, type->dims[axis], &size) || size == dims->items[axis];
  }
  return fits;
}

static bool add_defaults(tl_writer *writer) {
  for (size_t i = 0; i < tl_input_count(writer->module, writer->def); i++) {
    tl_value input = tl_input(writer->module, writer->def, i);
    const char *name = tl_name_of(writer->module, input);
    const tl_onnx_symbol *symbol = tl_find_symbol(&writer->original, name);
    const tl_onnx_tensor *proto = symbol->initializer;
    if (!proto) continue;
    const tl_type *type = tl_type_of(writer->module, input);
    if (!is_as_declared(writer, symbol->input, type) && !can_have_shape(writer, type, &proto->dims))
      return tl_fail(writer->context, "input '%s': its default does not have the new shape", name);
    TL_PUSH(writer->context, &writer->initializers, (tl_initializer){name, .carried = proto});
  }
  return true;
}

/* `entry` gives the name of a scale or a zero point. */
static void add_parameter(tl_writer *writer, tl_bytes entry, tl_dict *written) {
  tl_bytes value = tl_decode_entry(&(tl_wire_fault){0}, entry).value;
  const char *name = tl_arena_string(&writer->arena, (const char *)value.data, value.size);
  const tl_onnx_symbol *symbol = tl_find_symbol(&writer->original, name);
  if (!symbol || !symbol->initializer || symbol->is_output ||
      tl_dict_get(written, name, strlen(name)))
    return;
  tl_dict_put(writer->context, written, name, strlen(name), 1);
  TL_PUSH(writer->context, &writer->initializers,
          (tl_initializer){name, .carried = symbol->initializer});
}

/* The graph's quantisation annotations are copied, and name initializers that no node may use. */
static void add_annotated(tl_writer *writer) {
  enum { QUANTISATION_ANNOTATION = 14, PARAMETER = 2 };
  tl_dict written = {0};
  for (size_t i = 0; i < writer->initializers.count; i++) {
    const char *name = writer->initializers.items[i].name;
    tl_dict_put(writer->context, &written, name, strlen(name), 1);
  }
  tl_wire_fault fault = {0};
  tl_bytes graph = writer->file->model.graph.message;
  TL_EACH_FIELD (&fault, graph, annotation) {
    if (annotation.number != QUANTISATION_ANNOTATION) continue;
    tl_wire_fault inner = {0};
    TL_EACH_FIELD (&inner, annotation.payload, field) {
      if (field.number == PARAMETER) add_parameter(writer, field.payload, &written);
    }
  }
  tl_dict_free(writer->context, &written);
}

/* Files. */

static bool start_data(tl_writer *writer, const char *path) {
  const char *data_path = tl_arena_format(&writer->arena, "%s.data", path),
             *slash = strrchr(data_path, '/');
  writer->data_location = slash ? slash + 1 : data_path;
  writer->data = tl_start_draft(writer->context, data_path);
  return writer->data;
}

/* An input that has been renamed still names its old data, which may be just where the new goes. */
static bool spares_input(const tl_writer *writer, const char *path) {
  return !writer->data || tl_is_model_file(writer->file, path) ||
         !tl_is_data_file(writer->file, writer->data->path) ||
         tl_fail(writer->context, "%s: it holds the weights of %s; choose another output",
                 writer->data->path, writer->file->path);
}

/* Adds the graph's other fields and the model's, and publishes the data, if any, with the model. */
static bool write_model(tl_writer *writer, tl_message *graph, uint32_t rewritten,
                        const char *path) {
  tl_context *context = writer->context;
  tl_bytes file = *writer->file->mappings.items[0];
  tl_copier copier = {.writer = writer};
  uint32_t moved = writer->data ? TL_FIELD(TL_MODEL_FUNCTION) | TL_FIELD(TL_MODEL_TRAINING) : 0;
  uint32_t dropped =
      TL_FIELD(TL_MODEL_GRAPH) | (writer->needs_functions ? 0 : TL_FIELD(TL_MODEL_FUNCTION));
  tl_message model = tl_new_message(context);
  tl_copy_unannotated(&model, TL_MODEL_METADATA, file, dropped | moved);
  tl_put_annotations(&model, TL_MODEL_METADATA, writer->module, TL_MODULE_ITSELF);
  bool ok = tl_copy_only(&copier, TL_MODEL, file, moved & ~dropped, &model);
  moved = writer->data ? TL_GRAPH_CONTENTS : 0;
  tl_wire_fault fault = {0};
  TL_EACH_FIELD (&fault, file, field) {
    if (field.number != TL_MODEL_GRAPH) continue;
    tl_copy_unannotated(graph, TL_GRAPH_METADATA, field.payload, rewritten | moved);
    ok = ok && tl_copy_only(&copier, TL_GRAPH, field.payload, moved & ~rewritten, graph);
  }
  tl_put_annotations(graph, TL_GRAPH_METADATA, writer->module, writer->def.index);
  tl_put_message(&model, TL_MODEL_GRAPH, graph);
  ok = ok && (model.size <= LARGEST_MESSAGE ||
              tl_fail(context, "%s: the graph itself would pass 2 GB", path));
  ok = ok && spares_input(writer, path);
  tl_draft *draft = ok ? tl_start_draft(context, path) : NULL, *data = writer->data;
  if (draft) tl_write_message(&model, draft->stream);
  ok = draft && tl_finish_draft(draft) &&
       (!data || (tl_finish_draft(data) && tl_publish_draft(data))) && tl_publish_draft(draft);
  tl_free(context, draft);
  tl_free_message(&model);
  return ok;
}

/* Looks ahead at the ops. Returns about how large they will be. */
static size_t survey(tl_writer *writer) {
  enum { OP_ALLOWANCE = 1 << 9, MODEL_ALLOWANCE = 1 << 26 };
  tl_module *module = writer->module;
  tl_op_list ops = {0};
  tl_nested_ops(module, tl_body(module, writer->def), &ops);
  size_t size = MODEL_ALLOWANCE + ops.count * OP_ALLOWANCE;
  for (size_t i = 0; i < writer->initializers.count; i++)
    size += writer->initializers.items[i].carried->message.size;
  for (size_t i = 0; i < ops.count; i++) {
    tl_op op = ops.items[i];
    if (tl_code(module, op) == TL_OP_CONSTANT)
      size += tl_byte_count(tl_constant_of(module, tl_result(module, op, 0)));
    if (!tl_is_operator(module, op, TL_Opaque)) continue;
    const tl_onnx_source *source = tl_get_fact(module, &tl_onnx_source_fact, op.index);
    size += source->node ? source->node->message.size : source->initializer->message.size;
    writer->carries_graphs |= source->node && tl_holds_graphs(&source->node->attributes);
  }
  TL_LIST_FREE(writer->context, &ops);
  return size;
}

static bool export_graph(tl_writer *writer, tl_message *graph, const char *path, bool external) {
  if (writer->file->model.has_training) {
    return tl_fail(writer->context,
                   "%s: unsupported: its training_info would name tensors that are gone; clear "
                   "that field first",
                   writer->file->path);
  }
  if (!add_defaults(writer)) return false;
  external |= survey(writer) > LARGEST_MESSAGE || writer->file->model.has_external_data;
  if ((external && !start_data(writer, path)) || !write_body(writer)) return false;
  add_annotated(writer);
  write_inputs(writer, graph, false);
  write_outputs(writer, graph, writer->trusts_declarations);
  return tl_finish_graph(writer, 0, true, graph) &&
         write_model(writer, graph, TL_GRAPH_TYPES | TL_GRAPH_CONTENTS, path);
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
      if (!symbol || !symbol->producer || symbol->is_output || tl_is_scalar(type)) continue;
      symbol->producer = NULL;
      bool is_carried = type->kind == TL_TYPE_FOREIGN || tl_is_operator(module, op, TL_Opaque);
      const tl_onnx_value *declared =
          is_carried && writer->trusts_declarations
              ? tl_declaration(writer->file, writer->original.graph, name)
              : NULL;
      tl_put_value_info(writer, graph, TL_GRAPH_VALUE_INFO,
                        (tl_value_parts){name, type, result, declared, true});
    }
  }
}

/* The stated dimensions hold only within the contract, so the file has to say what that is. */
static bool state_contract(const tl_writer *writer) {
  tl_module *module = writer->module;
  tl_text all = {.context = writer->context};
  for (size_t i = 0; i < tl_condition_count(module, writer->def); i++) {
    tl_text_format(&all, "%s%s", i ? ", " : "",
                   tl_show_index(module, tl_condition(module, writer->def, i)));
  }
  tl_text quoted = {.context = writer->context};
  if (all.count) tl_quote(&quoted, tl_text_finish(&all, &module->arena));
  const char *text = tl_text_finish(&quoted, &module->arena);
  const tl_fact_key *key = tl_checked_annotation_key(module, "contract", TL_ON_OPS);
  return key && tl_annotate(module, key, TL_MODULE_ITSELF, *text ? text : NULL);
}

bool tl_annotate_onnx(tl_module *module, tl_onnx_file *file, const char *path) {
  tl_writer writer;
  tl_message graph = tl_new_message(module->context);
  bool moves_data = file->model.has_external_data && !tl_is_beside_model(file, path);
  bool ok = start_writer(&writer, module, file) && state_contract(&writer) &&
            (!moves_data || start_data(&writer, path));
  if (ok) {
    writer.needs_functions = true;
    annotate(&writer, tl_body(module, writer.def), &graph);
    write_inputs(&writer, &graph, true);
    write_outputs(&writer, &graph, false);
    ok = write_model(&writer, &graph, TL_GRAPH_TYPES, path);
  }
  tl_free_message(&graph);
  end_writer(&writer);
  return ok;
}
