/* What the files of the C emitter share.
 *
 * All that depends on the input dimensions alone is computed once for each run, with checks, into
 * the array `sizes` (emit_model.c). A step gets what it needs as arguments (emit_step.c), so the
 * functions of like steps (emit_kernel.c) have the same text, and are emitted once. Whatever
 * else a function holds is in its slots, `v` (ir/storage.h); a straight line of kernels has none.
 */
#ifndef TL_CODEGEN_EMITTER_H
#define TL_CODEGEN_EMITTER_H

#include "codegen/codegen.h"
#include "codegen/loop_passes.h"
#include "codegen/weights.h"
#include "ir/complaints.h"
#include "ir/storage.h"

/* The C function for the entry, a definition or a closure, in the making. */
typedef struct {
  tl_op function;
  tl_storage storage;
  tl_text body;
  int depth;
  uint32_t calls; /* so far; each is a place where it resumes */
  bool may_skip;  /* a run need not get as far as this, so sizes are checked where they are used */

  /* The op whose statements are being written, and the ints that they have computed. */
  tl_op op;
  tl_text statements;
  tl_map local_of;
  uint32_t local_count;
} tl_driver;

typedef struct {
  tl_module *module;
  tl_analyzer *analyzer;
  tl_op def;
  tl_arena arena;
  tl_weights *weights;
  TL_LIST(const char *) headers; /* of the runtime, with repeats */
  size_t scratch;                /* bytes for each thread */

  /* The steps' functions: all their prototypes, and their definitions by part (runtime/parts.h). */
  tl_text prototypes, launchers, routines, loops;
  size_t loop_groups, group_start; /* where in `loops` the last one begins */
  tl_dict function_of;             /* a function's text to its number, from 1 */

  tl_text sizes; /* the statements that fill the array */
  tl_map slot_of;
  uint32_t slot_count;
  tl_expr_list needed_sizes; /* the run fails if one of these is invalid */

  tl_driver *driver; /* NULL outside the functions */
  tl_op_list called; /* the definitions and closures that have a number */
  tl_map number_of;  /* from 1 */
  tl_text drivers;   /* their C functions */
  bool allocates, is_straight;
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

/* C for an expression: a number, an element of `sizes`, a slot, or a local that the op's statements
 * compute. It may be TL_INVALID. */
const char *tl_size_in_c(tl_emitter *emitter, tl_expr expr);
/* The same after a statement that fails the run if it is, unless that is proved away. */
const char *tl_checked_in_c(tl_emitter *emitter, tl_expr expr);
/* Adds the statement that fails the run if `condition`, which is C, holds. */
void tl_write_failure(tl_emitter *emitter, const char *condition, tl_complaint complaint);
/* Makes sure of an expression: before the run if it can, and else where it is used. */
void tl_need_size(tl_emitter *emitter, tl_expr expr);
const char *tl_int_in_c(tl_arena *arena, int64_t value);
/* String literals. The second cuts a long one short. */
const char *tl_name_in_c(tl_arena *arena, const char *name);
const char *tl_string_in_c(tl_arena *arena, const char *string);

/* emit_step.c */

/* Adds the statements that run a kernel. */
void tl_emit_step(tl_emitter *emitter, tl_op kernel);
size_t tl_memory_argument(tl_step *step, tl_value memory);
size_t tl_index_argument(tl_step *step, tl_expr index);
/* Adds a function, unless one has that text already, and returns its name. */
const char *tl_add_c_function(tl_emitter *emitter, const char *parameters, const char *body);

/* emit_function.c and emit_values.c */

/* Appends tl_run_steps, after all the functions that it may call. */
void tl_emit_functions(tl_emitter *emitter, tl_text *out);
/* The name of the tl_rt_function for a definition or a closure. */
const char *tl_function_in_c(tl_emitter *emitter, tl_op function);
/* Adds a line to the statements of the present op. */
void tl_write_statement(tl_emitter *emitter, const char *format, ...) TL_PRINTF(2);
/* Those of an op that has no region of its own and calls nothing. */
void tl_emit_simple_op(tl_emitter *emitter, tl_op op);
/* A pointer to a tensor's elements. */
const char *tl_memory_in_c(tl_emitter *emitter, tl_value memory);
/* Whether that pointer is the same throughout a run, and so is in no slot. */
bool tl_is_fixed_memory(const tl_emitter *emitter, tl_value value);
/* The place in `v` of a value that is read. One that has no slots of its own is first put there. */
size_t tl_load_slots(tl_emitter *emitter, tl_value value);
/* Puts a value in the slots from `base[first]` on, and returns the place after it. */
size_t tl_write_hold(tl_emitter *emitter, const char *base, size_t first, tl_value value);
void tl_write_release(tl_emitter *emitter, tl_value value);
/* C for the tl_model_value of a tensor. */
const char *tl_tensor_in_c(tl_emitter *emitter, tl_value value);
const char *tl_place_in_c(tl_emitter *emitter);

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

/* emit_model.c, emit_header.c, emit_interface.c, aliases.c and amalgam.c */

/* Fills in the rest of the program. */
void tl_emit_program(tl_module *module, tl_program *program);
/* These two come after all the functions, with the Analyzer inside the entry. */
const char *tl_emit_header(tl_emitter *emitter, const tl_program *program);
void tl_emit_front(tl_emitter *emitter, const tl_program *program, tl_text *out);

/* When a run last reads each input, and then when it first writes each output; a late output has 0.
 * Only their order means anything. The caller frees them. */
uint32_t *tl_find_moments(tl_module *module, tl_op def);

char *tl_in_upper_case(tl_arena *arena, const char *name);
/* Appends a file of runtime/, after those that it includes and followed by its `.c` file if it has
 * one. `pasted` is the set of files that are left out, and gains these. */
void tl_paste_runtime(tl_text *out, tl_dict *pasted, const char *file);
/* The same as a text of its own. */
const char *tl_runtime_text(tl_arena *arena, const char *file);

#endif
