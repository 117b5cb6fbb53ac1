/* What the files of the importer share. */
#ifndef TL_ONNX_IMPORTER_H
#define TL_ONNX_IMPORTER_H

#include "onnx/plan.h"

enum { TL_DEEPEST_IMPORT = 48 };

/* One graph or function, on its way into a region. */
typedef struct tl_importer {
  tl_context *context;
  tl_module *module;
  tl_onnx_file *file;
  tl_onnx_plan plan;
  tl_region body;
  struct tl_importer *outer; /* of the graph whose node holds this one, or NULL */
  const tl_import_options *options;
  int64_t opset;
  int depth; /* of graphs and calls around it */
  /* For each function, once it is known, how many nodes a call stands for; and then for all calls
   * so far. */
  size_t *inlined_nodes;
  /* Inside a function: that, and the node which calls it. */
  const tl_onnx_function *function;
  const tl_onnx_node *call;
} tl_importer;

/* On an op: what it stands for in the file. */
typedef struct {
  const tl_onnx_node *node;          /* with the attributes that its function's caller gave, or */
  const tl_onnx_tensor *initializer; /* that tenlo cannot read */
  tl_onnx_file *file;
  const tl_onnx_graph *graph; /* that declares its results */
  bool trusts_sizes;          /* as they are declared there */
} tl_onnx_source;
extern const tl_fact_key tl_onnx_source_fact;

/* import.c */

/* Imports a graph into a region. `inner` is a copy of the importer around it, with the changes that
 * a function needs. `arguments` has a value for each input, which may be none. NULL on failure, and
 * else the values of its outputs. */
tl_value *tl_import_graph(tl_importer inner, const tl_onnx_graph *graph, tl_region region,
                          const tl_value *arguments);
/* `name` is one that this graph or one around it defines. An empty one gives none. */
bool tl_import_value(tl_importer *im, const char *name, tl_value *out_value);
/* One value for each name, and then `spare` that are none. NULL on failure. */
tl_value *tl_import_values(tl_importer *im, const tl_string_list *names, size_t spare);
/* Appends an op, and returns its first result. */
tl_value tl_add_imported(tl_module *module, tl_region region, tl_op op, const char *origin);
/* The name may be empty. */
void tl_name_imported(tl_importer *im, tl_value value, const char *name);
/* Appends the op that stands for a node. Its outputs are the results from `first` on, as far as
 * there are both. */
bool tl_place_node(tl_importer *im, tl_op op, const tl_onnx_node *node, const char *origin,
                   size_t first, size_t count);

/* control.c */

/* The states that every loop starts with. The first is a counted loop's counter. The carried values
 * follow, then the tensors that it scans, and then the rows of each scan output so far. */
enum { TL_ROUNDS, TL_GOES_ON, TL_LIMIT, TL_FIRST_CARRIED };
/* The entries of a loop's attribute "parts": how many of each of those it has, and whether its
 * condition and its limit count. */
enum { TL_CARRIED, TL_SCANNED, TL_GATHERED, TL_HEEDS_CONDITION, TL_HAS_LIMIT, TL_LOOP_PARTS };

/* Whether it becomes a branch or a loop. */
bool tl_is_control_flow(const tl_importer *im, const tl_onnx_node *node);
bool tl_import_control_flow(tl_importer *im, const tl_onnx_node *node, const char *origin);

/* functions.c */

/* The node itself, or a copy in which each attribute by reference has its value or is left out. */
const tl_onnx_node *tl_resolve_attributes(tl_importer *im, const tl_onnx_node *node);
bool tl_import_call(tl_importer *im, const tl_onnx_node *node, const tl_onnx_function *function,
                    const char *origin);

/* opaque.c */

/* Whether what has just failed can be carried instead. */
bool tl_may_carry(const tl_importer *im);
/* Adds an Opaque op, whose operands are the node's inputs and then its captures. `meaning` is none,
 * or a region whose yields have the results' types. */
bool tl_carry_node(tl_importer *im, const tl_onnx_node *node, const char *origin,
                   tl_region meaning);
tl_op tl_carry_initializer(tl_importer *im, const tl_onnx_tensor *initializer);

#endif
