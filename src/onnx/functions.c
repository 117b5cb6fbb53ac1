/* Local functions. A call is replaced by the function's nodes, unless the model is to be written
 * again and could not hold them. */
#include "onnx/importer.h"
#include "ops/compose.h"

enum { MOST_INLINED_NODES = 1 << 20 };

static const tl_onnx_attribute *given_attribute(const tl_importer *im, const char *name) {
  if (!im->call) return NULL;
  const tl_onnx_attribute *given = tl_find_attribute(&im->call->attributes, name);
  return given ? given : tl_find_attribute(&im->function->defaults, name);
}

const tl_onnx_node *tl_resolve_attributes(tl_importer *im, const tl_onnx_node *node) {
  bool refers = false;
  for (size_t i = 0; i < node->attributes.count; i++)
    refers |= *node->attributes.items[i].reference != '\0';
  if (!refers) return node;
  tl_onnx_node *copy = TL_COPY(&im->module->arena, node, 1);
  copy->attributes.items = TL_NEW(&im->module->arena, tl_onnx_attribute, node->attributes.count);
  copy->attributes.count = 0;
  for (size_t i = 0; i < node->attributes.count; i++) {
    const tl_onnx_attribute *own = &node->attributes.items[i];
    const tl_onnx_attribute *given = *own->reference ? given_attribute(im, own->reference) : own;
    if (!given) continue;
    copy->attributes.items[copy->attributes.count++] = *given;
    TL_LAST(&copy->attributes).name = own->name;
  }
  return copy;
}

/* A carried graph is copied as it is, and so would still refer to the function's attributes. */
static bool carries_graphs(const tl_importer *im, const tl_onnx_graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tl_onnx_node *node = &graph->nodes.items[i];
    if (tl_holds_graphs(&node->attributes) && !tl_is_control_flow(im, node)) return true;
    for (size_t k = 0; k < node->attributes.count; k++) {
      if (node->attributes.items[k].g && carries_graphs(im, node->attributes.items[k].g))
        return true;
    }
  }
  return false;
}

static bool stays_a_call(const tl_importer *im, const tl_onnx_function *function) {
  if (im->options->purpose != TL_TO_REWRITE) return false;
  for (size_t i = 0; i < function->opsets.count; i++) {
    const char *domain = function->opsets.items[i].domain;
    if (tl_opset_of(&function->opsets, domain) != tl_opset_of(&im->file->model.opsets, domain))
      return true;
  }
  return im->options->keeps_calls || carries_graphs(im, &function->body);
}

static size_t nodes_for_call(const tl_importer *im, const tl_onnx_function *function, int depth);

/* It stops counting past the limit, and at a depth that importing will refuse. */
static size_t nodes_for_graph(const tl_importer *im, const tl_onnx_graph *graph, int depth) {
  size_t count = 0;
  for (size_t i = 0;
       graph && depth <= TL_DEEPEST_IMPORT && i < graph->nodes.count && count <= MOST_INLINED_NODES;
       i++) {
    const tl_onnx_node *node = &graph->nodes.items[i];
    const tl_onnx_function *callee = tl_function_for(im->context, &im->file->model, node);
    count += callee ? nodes_for_call(im, callee, depth + 1) : 1;
    for (size_t k = 0; k < node->attributes.count; k++)
      count += nodes_for_graph(im, node->attributes.items[k].g, depth + 1);
  }
  return count;
}

static size_t nodes_for_call(const tl_importer *im, const tl_onnx_function *function, int depth) {
  size_t *known = &im->inlined_nodes[function - im->file->model.functions.items];
  if (*known) return *known;
  *known = 1; /* for a call of itself */
  return *known = 1 + nodes_for_graph(im, &function->body, depth);
}

static bool check_size(const tl_importer *im, const tl_onnx_function *function) {
  size_t *total = &im->inlined_nodes[im->file->model.functions.count];
  if (!im->function) *total += nodes_for_call(im, function, im->depth + 1);
  return *total <= MOST_INLINED_NODES ||
         tl_fail(im->context, "unsupported: the calls of functions stand for more than %d nodes",
                 MOST_INLINED_NODES);
}

/* NULL on failure. */
static const tl_value *import_body(tl_importer *im, const tl_onnx_node *node,
                                   const tl_onnx_function *function, tl_region region) {
  const tl_onnx_graph *body = &function->body;
  tl_importer inner = *im;
  inner.outer = NULL;
  inner.function = function;
  inner.call = node;
  if (tl_opset_of(&function->opsets, "")) inner.opset = tl_opset_of(&function->opsets, "");
  if (tl_holds_graphs(&node->attributes) || tl_holds_graphs(&function->defaults)) {
    tl_fail(im->context, "unsupported: a graph as an attribute of a function");
    return NULL;
  }
  if (node->inputs.count > body->inputs.count || node->outputs.count > body->outputs.count) {
    tl_fail(im->context, "it has more inputs or outputs than its function");
    return NULL;
  }
  if (!check_size(im, function)) return NULL;
  const tl_value *arguments = tl_import_values(im, &node->inputs, body->inputs.count);
  return arguments ? tl_import_graph(inner, body, region, arguments) : NULL;
}

bool tl_import_call(tl_importer *im, const tl_onnx_node *node, const tl_onnx_function *function,
                    const char *origin) {
  tl_module *module = im->module;
  tl_region region = tl_new_region(module);
  const tl_value *outputs = import_body(im, node, function, region);
  if (!outputs) return tl_may_carry(im) && tl_carry_node(im, node, origin, (tl_region){0});
  if (stays_a_call(im, function)) {
    for (size_t i = 0; i < node->outputs.count; i++) tl_add_yield(module, region, outputs[i]);
    return tl_carry_node(im, node, origin, region);
  }
  TL_EACH_OP (module, region, op) {
    tl_detach(module, op);
    tl_append(module, im->body, op);
  }
  for (size_t i = 0; i < node->outputs.count; i++) {
    tl_op copy =
        tl_new_op(module, &(tl_op_parts){TL_OP_COPY, TL_OPERANDS(outputs[i]), .result_count = 1});
    tl_name_imported(im, tl_add_imported(module, im->body, copy, origin), node->outputs.items[i]);
  }
  return true;
}
