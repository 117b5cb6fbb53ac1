/* What the files of the C emitter share.
 *
 * All that depends on the input dimensions alone is computed once for each run, with checks, into
 * the array `sizes` (emit_model.c). A step gets what it needs as arguments (emit_step.c), so the
 * functions of like steps (emit_kernel.c) have the same text, and are emitted once. */
#ifndef TL_CODEGEN_EMITTER_H
#define TL_CODEGEN_EMITTER_H

#include "codegen/loop_passes.h"
#include "codegen/weights.h"

typedef struct {
  tl_module *module;
  tl_analyzer *analyzer;
  tl_op def;
  tl_arena arena;
  tl_weights *weights;
  TL_LIST(const char *) headers; /* of the runtime, with repeats */
  size_t scratch;                /* bytes for each thread */

  tl_text functions;
  tl_dict function_of; /* a function's text to its number, from 1 */

  tl_text sizes; /* the statements that fill the array */
  tl_map slot_of;
  uint32_t slot_count;
  tl_expr_list needed_sizes; /* the run fails if one of these is invalid */
} tl_emitter;

/* The arguments of one step, after the run itself. Each is memory, or else an index. */
typedef struct {
  tl_emitter *emitter;
  tl_op kernel;
  TL_LIST(struct tl_argument {
    tl_value memory;
    tl_expr index;
    bool is_written;
  })
  arguments;
  tl_map position_of;
} tl_step;

/* One C function of a step, in the making. */
typedef struct {
  tl_step *step;
  tl_module *module;
  tl_text declarations, body;
  int depth;
  TL_LIST(const char *) names;
  tl_map name_of;     /* a value, or an argument, to its place in `names`, from 1 */
  tl_map narrow_ints; /* the values that are declared as int32_t */
  uint32_t next_local;
  const char *lanes; /* how many are in use, inside a vector loop */
} tl_function_writer;

/* emit_sizes.c */

/* C for an expression in the input dimensions: a number, or an element of `sizes`. */
const char *tl_size_in_c(tl_emitter *emitter, tl_expr expr);
void tl_need_size(tl_emitter *emitter, tl_expr expr);
const char *tl_int_in_c(tl_arena *arena, int64_t value);
const char *tl_string_in_c(tl_arena *arena, const char *string);

/* emit_step.c */

/* Appends the statement that runs a kernel. */
void tl_emit_step(tl_emitter *emitter, tl_op kernel, tl_text *out);
size_t tl_memory_argument(tl_step *step, tl_value memory);
size_t tl_index_argument(tl_step *step, tl_expr index);
/* Adds a function, unless one has that text already, and returns its name. */
const char *tl_add_c_function(tl_emitter *emitter, const char *parameters, const char *body);

/* emit_kernel.c */

/* The function for one region of a step's kernel. Returns its name. */
const char *tl_emit_region_function(tl_step *step, tl_region region);
void tl_write_line(tl_function_writer *writer, const char *format, ...) TL_PRINTF(2);
const char *tl_new_local(tl_function_writer *writer, const char *prefix);
/* Of a value that the function has defined. */
const char *tl_local_name(const tl_function_writer *writer, tl_value value);
/* Declares it on first use. */
const char *tl_argument_name(tl_function_writer *writer, size_t position);

/* emit_index.c */

/* C for one of an op's index expressions, in the width that narrow-ints chose for the op. Parts
 * that it shares are first written as statements. */
const char *tl_index_in_c(tl_function_writer *writer, tl_op op, tl_expr expr);

/* emit_model.c, emit_header.c and amalgam.c */

const char *tl_emit_source(tl_module *module, const char *name, tl_weights *weights);
const char *tl_emit_header(tl_module *module, const char *name);
/* Appends a file of runtime/, after those that it includes and followed by its `.c` file if it has
 * one. `pasted` is the set of files that are left out, and gains these. */
void tl_paste_runtime(tl_text *out, tl_dict *pasted, const char *file);

#endif
