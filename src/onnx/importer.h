/* What the files of the importer share. */
#ifndef TL_ONNX_IMPORTER_H
#define TL_ONNX_IMPORTER_H

#include "onnx/plan.h"

/* One graph, on its way into a region. */
typedef struct tl_importer {
  tl_context *context;
  tl_module *module;
  tl_onnx_file *file;
  tl_onnx_plan plan;
  tl_region body;
  struct tl_importer *outer; /* of the graph whose node holds this one, or NULL */
} tl_importer;

/* import.c */

/* Those of the plan. */
bool tl_import_nodes(tl_importer *im);
/* `name` is one that this graph or one around it defines. */
bool tl_import_value(tl_importer *im, const char *name, tl_value *out_value);
/* Appends an op, whose results are the tensors of these names. A name may be empty. */
void tl_place_imported(tl_importer *im, tl_op op, const char *origin, const char *const *names);

/* control.c */

bool tl_is_control_flow(const tl_onnx_node *node);
bool tl_import_control_flow(tl_importer *im, const tl_onnx_node *node, const char *origin);

#endif
