/* Resolves a graph's names, and finds which nodes to import, in what order. */
#ifndef TL_ONNX_PLAN_H
#define TL_ONNX_PLAN_H

#include "onnx/import.h"

/* What one name in the graph stands for. An input with a default has two of the first three. */
typedef struct {
  const char *name;
  const tl_onnx_value *input;
  const tl_onnx_tensor *initializer;
  const tl_onnx_node *producer;
  bool is_used, is_output;
  /* For the importer. */
  bool is_overridden;
  const tl_tensor *fixed;
  tl_value value;
} tl_onnx_symbol;

typedef struct {
  tl_context *context;
  bool is_inner; /* it is a node's graph, and what it does not define is defined around it */
  const tl_onnx_graph *graph;
  bool only_needed; /* it leaves out the nodes that the graph's own outputs do not need */
  tl_dict symbol_by_name;
  TL_LIST(tl_onnx_symbol) symbols;
  TL_LIST(const tl_onnx_node *) nodes; /* each after those that it needs */
  tl_string_list outputs;              /* each once */
} tl_onnx_plan;

/* Start the plan as `{.context = context}`. With `outputs`, it leaves out what they do not need. */
bool tl_plan_graph(tl_onnx_plan *plan, const tl_onnx_graph *graph, const tl_string_list *outputs);
void tl_free_plan(tl_onnx_plan *plan);
/* NULL if the graph does not define the name. */
tl_onnx_symbol *tl_find_symbol(const tl_onnx_plan *plan, const char *name);

/* Appends the node as a message names it. */
void tl_print_node(tl_text *text, const tl_onnx_node *node);

#endif
