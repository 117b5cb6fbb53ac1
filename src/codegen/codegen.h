/* From a typed module to C. */
#ifndef TL_CODEGEN_CODEGEN_H
#define TL_CODEGEN_CODEGEN_H

#include "passes/passes.h"

#include <stdio.h>

typedef struct {
  const char *source; /* NAME.c, which includes "NAME.h" */
  const char *header; /* NAME.h */
  const struct tl_weights *weights;
} tl_program;

/* Runs the whole pipeline on "main", and leaves the module lowered: its dimensions, inputs, outputs
 * and contract stay as they were, but it can no longer be interpreted. `name` is a C identifier.
 * The program lasts as long as the module. */
bool tl_generate(tl_module *module, const tl_pass_options *options, const char *name,
                 tl_program *out_program);

/* Packs and writes one tensor at a time. The caller checks the stream for errors. */
void tl_write_weights(tl_module *module, const tl_program *program, FILE *file);

#endif
