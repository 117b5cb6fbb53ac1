/* The inside of a typed module, for people who write passes: reading it, and editing it.
 *
 * Ops, values and regions are ids that are never reused. Id 0 is none: a function that reads gives
 * none, 0 or NULL for it, for an id that is not the module's, and for a position past the end. What
 * pointers lead to lasts as long as the module. */
#ifndef TENLO_IR_H
#define TENLO_IR_H

#include "tenlo/arith.h"
#include "tenlo/tensor.h"

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tl_module tl_module;
typedef struct {
  uint32_t index;
} tl_op;
typedef struct {
  uint32_t index;
} tl_value;
typedef struct {
  uint32_t index;
} tl_region;

typedef enum {
  TL_ATTR_INT = 0,
  TL_ATTR_FLOAT = 1,
  TL_ATTR_STRING = 2,
  TL_ATTR_TENSOR = 3,
  TL_ATTR_INTS = 4,
  TL_ATTR_FLOATS = 5,
  TL_ATTR_STRINGS = 6
} tl_attr_kind;

/* An attribute of one op, as in ONNX. A single value is a list of one. */
typedef struct {
  const char *name;
  tl_attr_kind kind;
  size_t count;
  union {
    const int64_t *ints;
    const float *floats;
    const char *const *strings;
    const tl_tensor *tensor;
  };
} tl_attr;

/* Regions. */

/* Its ops are the definitions, each with its body as region 0. */
TL_API tl_region tl_ir_top(const tl_module *module);
TL_API tl_op tl_ir_first(const tl_module *module, tl_region region);
TL_API tl_value tl_ir_param(const tl_module *module, tl_region region, size_t position);
TL_API tl_value tl_ir_yield(tl_module *module, tl_region region, size_t position);

/* Ops. */

TL_API tl_op tl_ir_next(const tl_module *module, tl_op op);
/* ONNX's name for a tensor operator, and else a word such as "def", "if", "call" or "constant". */
TL_API const char *tl_ir_kind(const tl_module *module, tl_op op);
TL_API size_t tl_ir_operand_count(const tl_module *module, tl_op op);
/* Also none for an optional input that was left out. */
TL_API tl_value tl_ir_operand(tl_module *module, tl_op op, size_t position);
TL_API tl_value tl_ir_result(const tl_module *module, tl_op op, size_t position);
TL_API tl_region tl_ir_region(const tl_module *module, tl_op op, size_t position);
TL_API const tl_attr *tl_ir_attr(const tl_module *module, tl_op op, const char *name);
TL_API const tl_attr *tl_ir_attr_at(const tl_module *module, tl_op op, size_t position);

/* Values. */

/* None for a parameter. */
TL_API tl_op tl_ir_definer(const tl_module *module, tl_value value);
TL_API const char *tl_ir_name(const tl_module *module, tl_value value);
/* NULL unless the value is known. */
TL_API const tl_tensor *tl_ir_constant(const tl_module *module, tl_value value);
/* The type of a tensor, with -1 for each size that is not a number, and no data. Fails for a value
 * of another type, or whose element type or rank is generic. */
TL_API tl_status tl_ir_tensor_type(tl_module *module, tl_value value, tl_tensor *out_type);

/* Integers. */

/* The module's own Analyzer, which cannot be reset or destroyed. In a walk or a rewrite it assumes
 * what holds at the op, and text can name the dimensions and counters there. Make assumptions of
 * your own only in a scope of your own, and leave it before any pass runs or fact is solved. */
TL_API tl_analyzer *tl_ir_analyzer(tl_module *module);
/* What an int or a bool is to that Analyzer. */
TL_API tl_status tl_ir_expr(tl_module *module, tl_value value, tl_expr *out_expr);
/* The size of a tensor's axis, or none if that is unknown. */
TL_API tl_status tl_ir_dim(tl_module *module, tl_value value, int axis, tl_expr *out_expr);

/* Editing. These copy their arguments. New ops go just before `next`. */

TL_API tl_status tl_ir_add_constant(tl_module *module, tl_op next, const tl_tensor *tensor,
                                    tl_value *out_value);
/* An ONNX operator at the newest opset, with one result. Fails, adding nothing, if it is ill typed.
 * What it requires of dimensions, and is not proved, is checked when the program runs. */
TL_API tl_status tl_ir_add_operator(tl_module *module, tl_op next, const char *name,
                                    const tl_value *operands, size_t operand_count,
                                    const tl_attr *attrs, size_t attr_count, tl_value *out_value);
/* Makes every use of `old` a use of `value`, which gains the facts that it lacks. Fails unless they
 * have the same type. `value` must be in scope at those uses, and must not depend on `old`. */
TL_API tl_status tl_ir_replace(tl_module *module, tl_value old, tl_value value);
/* The same inside one region only, types included, and with no change to the facts of `value`. */
TL_API tl_status tl_ir_substitute(tl_module *module, tl_region region, tl_value old,
                                  tl_value value);

/* Visits every op, each before those inside it. Meanwhile dimensions are compared under all that
 * holds at the op. What `visit` adds before the op is not visited. A failure ends the walk. */
TL_API tl_status tl_ir_walk(tl_module *module,
                            tl_status (*visit)(tl_module *module, tl_op op, void *user),
                            void *user);

#ifdef __cplusplus
}
#endif
#endif
