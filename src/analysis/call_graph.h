/* Which definitions name which. */
#ifndef TL_ANALYSIS_CALL_GRAPH_H
#define TL_ANALYSIS_CALL_GRAPH_H

#include "ir/ir.h"

/* Definitions that all reach each other, or one by itself. */
typedef struct {
  size_t first, count; /* in `defs` */
  bool is_recursive;
} tl_component;

typedef struct {
  tl_op_list defs;
  TL_LIST(tl_component) components; /* each after all that it names */
} tl_call_graph;

/* Of the definitions from `first` on, by their CALL and GLOBAL ops. */
tl_call_graph tl_find_call_graph(tl_module *module, tl_op first);
void tl_call_graph_free(tl_module *module, tl_call_graph *graph);

/* Whether any op calls the definition, or uses it as a value. */
bool tl_is_named(const tl_module *module, tl_op def);

/* Sets the `effects` fact of each of the graph's definitions. */
void tl_summarise_effects(tl_module *module, const tl_call_graph *graph);

#endif
