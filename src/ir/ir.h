/* The IR: ops in A-normal form, in structured regions.
 *
 * Ops, values and regions have dense ids that are never reused, so a new value cannot inherit a
 * dead one's facts. Id 0 is none. The arrays that accessors return last as long as the module. */
#ifndef TL_IR_IR_H
#define TL_IR_IR_H

#include "arith/analyzer.h"
#include "base/map.h"
#include "base/tensor.h"
#include "tenlo/ir.h"

/* How deep regions, expressions and types may nest. All that recurses does so along these. */
enum { TL_MAX_NESTING = 200 };

typedef struct tl_type tl_type;

typedef TL_LIST(tl_op) tl_op_list;
typedef TL_LIST(tl_value) tl_value_list;

typedef enum {
#define OPCODE(code, name, effects, flow) TL_OP_##code,
#include "ir/opcodes.def"
#undef OPCODE
  TL_OP_COUNT
} tl_opcode;

/* The `variant` of an IF, a CHECK or an INDEX whose expression names values that are not yet known
 * to be ints and bools. */
enum { TL_AS_WRITTEN = 1 };

typedef enum {
#define SIGN(code, ...) TL_SIGN_##code,
#include "ir/signs.def"
#undef SIGN
  TL_SIGN_COUNT
} tl_sign;

/* What an op is made from. tl_new_op copies the arrays, but not what attributes point to. An
 * operand may be none, for an input that was left out. */
typedef struct {
  tl_opcode code;
  int variant; /* the row of a table, for the codes that have one */
  int version; /* the ONNX opset that gives an operator its meaning */
  size_t operand_count, expr_count, attr_count, result_count, region_count, type_count;
  const tl_value *operands;
  const tl_expr *exprs;
  const tl_attr *attrs;
  const tl_region *regions; /* not yet part of any op */
  const tl_type *const *types;
} tl_op_parts;

typedef struct {
  tl_op_parts parts;
  uint32_t first_result;
  tl_region parent;
  tl_op previous, next;
  uint32_t place; /* see ir/source.h */
  uint32_t epoch; /* the module's, when its exprs and types last followed replacements */
  bool erased;
} tl_op_node;

typedef struct {
  tl_op op;         /* that gives it as a result, or */
  tl_region region; /* that takes it as a parameter */
  tl_expr var;      /* how index expressions name it, if it is an int or a bool */
  tl_value replacement;
  uint32_t place, epoch; /* as for an op */
} tl_value_node;

typedef struct {
  tl_op parent, first, last;
  tl_value_list params, yields;
} tl_region_node;

struct tl_module {
  tl_context *context;
  tl_analyzer *analyzer;
  tl_arena arena;
  tl_region top; /* the definitions */
  TL_LIST(tl_op_node) ops;
  TL_LIST(tl_value_node) values;
  TL_LIST(tl_region_node) regions;
  TL_LIST(struct tl_fact_column) facts;
  tl_dict functions;        /* a name to its definition */
  uint32_t epoch;           /* counts the replacements of values that types and exprs can mention */
  const tl_type *lone_type; /* all that a file `type T` holds */
  uint32_t lone_type_place;
  bool has_free_variables;
  bool is_open;             /* some types are holes, and some ops are not typed */
  bool is_absent;           /* some constant has no elements here */
  struct tl_source *source; /* the text that it was parsed from, or NULL */
  struct tl_attribute_column *operator_attributes; /* see ops/attributes.h */
};

tl_module *tl_new_module(tl_context *context);

/* Ops. A new op is in no region until it is placed. */

tl_op tl_new_op(tl_module *module, const tl_op_parts *parts);
void tl_append(tl_module *module, tl_region region, tl_op op);
void tl_insert_before(tl_module *module, tl_op next, tl_op op);
/* Takes an op out of its region, to be placed elsewhere. */
void tl_detach(tl_module *module, tl_op op);
/* Moves all ops of `region` to just before `next`. */
void tl_splice_before(tl_module *module, tl_op next, tl_region region);
/* Ends an op and all inside it, with their facts. */
void tl_erase(tl_module *module, tl_op op);
void tl_erase_region(tl_module *module, tl_region region);

/* Makes an op another one with the same results, regions and place. */
void tl_change_op(tl_module *module, tl_op op, const tl_op_parts *parts);

/* Puts an op of other parts in the place of `op`, with its regions and its facts. The old one stays
 * just after it, without regions, until its results have been replaced. */
tl_op tl_remake_op(tl_module *module, tl_op op, const tl_op_parts *parts);
/* Gives an op `count` new results. The old ones are to be replaced. */
void tl_renew_results(tl_module *module, tl_op op, size_t count);
/* Each op gets the other's regions. */
void tl_swap_regions(tl_module *module, tl_op a, tl_op b);

/* Has the op's exprs and types follow the replacements so far. Its meaning stays as it is. */
void tl_refresh_op(const tl_module *module, tl_op op);
/* Read operands through tl_operand, which follows replacements. */
static inline tl_op_parts tl_parts(const tl_module *module, tl_op op) {
  if (module->ops.items[op.index].epoch != module->epoch) tl_refresh_op(module, op);
  return module->ops.items[op.index].parts;
}
static inline tl_opcode tl_code(const tl_module *module, tl_op op) {
  return module->ops.items[op.index].parts.code;
}
static inline tl_region tl_parent(const tl_module *module, tl_op op) {
  return module->ops.items[op.index].parent;
}
static inline tl_op tl_next(const tl_module *module, tl_op op) {
  return module->ops.items[op.index].next;
}
static inline tl_op tl_previous(const tl_module *module, tl_op op) {
  return module->ops.items[op.index].previous;
}

/* None past the end. */
tl_value tl_operand(tl_module *module, tl_op op, size_t position);
tl_value tl_result(const tl_module *module, tl_op op, size_t position);
tl_region tl_region_of(const tl_module *module, tl_op op, size_t position);
tl_expr tl_expr_of(const tl_module *module, tl_op op, size_t position);
void tl_set_operand(tl_module *module, tl_op op, size_t position, tl_value value);
void tl_set_exprs(tl_module *module, tl_op op, const tl_expr *exprs, size_t count);
void tl_set_types(tl_module *module, tl_op op, const tl_type *const *types, size_t count);

/* Attributes. */

const tl_attr *tl_find_attr(const tl_module *module, tl_op op, const char *name);
/* Adds the attribute, or replaces the one of that name. */
void tl_set_attr(tl_module *module, tl_op op, tl_attr attr);
/* These copy their values into the module, but not `name`. */
tl_attr tl_int_attr(tl_module *module, const char *name, int64_t value);
tl_attr tl_ints_attr(tl_module *module, const char *name, const int64_t *values, size_t count);
tl_attr tl_float_attr(tl_module *module, const char *name, float value);
tl_attr tl_string_attr(tl_module *module, const char *name, const char *value);
tl_attr tl_strings_attr(tl_module *module, const char *name, const char *const *values,
                        size_t count);

/* Values. */

static inline bool tl_same_value(tl_value a, tl_value b) { return a.index == b.index; }
/* None for a parameter. */
static inline tl_op tl_definer(const tl_module *module, tl_value value) {
  return module->values.items[value.index].op;
}
/* The region whose parameter or op defines the value. None for a free variable. */
tl_region tl_home(const tl_module *module, tl_value value);
/* A value that no op or region defines: a free variable, or a binder of a forall type. */
tl_value tl_new_variable(tl_module *module);
/* Makes every use of `old` a use of the equal value `replacement`, in constant time. Mentions in
 * index expressions, types and facts follow too, when they are next read. */
void tl_replace(tl_module *module, tl_value old, tl_value replacement);
/* What stands for `value` after all replacements. */
tl_value tl_resolve(tl_module *module, tl_value value);

/* Makes `value` an int, and returns the variable by which index expressions name it. `name` may be
 * NULL. */
tl_expr tl_define_int(tl_module *module, tl_value value, const char *name);
/* The variable of a value, made if it has none yet. That of a bool is 0 or 1. */
tl_expr tl_variable_for(tl_module *module, tl_value value);
/* None if nothing has asked for one; but every int parameter of a typed program has one. */
static inline tl_expr tl_var_of(const tl_module *module, tl_value value) {
  return module->values.items[value.index].var;
}
static inline tl_value tl_value_of(const tl_module *module, tl_expr var) {
  return (tl_value){tl_var_tag(module->analyzer, var)};
}

/* A constant op, not yet placed. The tensor's data is not copied. */
tl_op tl_new_constant(tl_module *module, const tl_tensor *tensor);

/* Regions. */

tl_region tl_new_region(tl_module *module);
tl_value tl_add_param(tl_module *module, tl_region region);
/* Moves the last parameter to `position`. */
void tl_move_last_param(tl_module *module, tl_region region, size_t position);
/* Each keeps the parameters or the yields whose flag is set. */
void tl_keep_params(tl_module *module, tl_region region, const bool *kept);
void tl_keep_yields(tl_module *module, tl_region region, const bool *kept);
void tl_add_yield(tl_module *module, tl_region region, tl_value value);
void tl_set_yield(tl_module *module, tl_region region, size_t position, tl_value value);
tl_value tl_yield(tl_module *module, tl_region region, size_t position);

static inline size_t tl_yield_count(const tl_module *module, tl_region region) {
  return module->regions.items[region.index].yields.count;
}
static inline size_t tl_param_count(const tl_module *module, tl_region region) {
  return module->regions.items[region.index].params.count;
}
static inline tl_value tl_param(const tl_module *module, tl_region region, size_t position) {
  return module->regions.items[region.index].params.items[position];
}
static inline tl_op tl_owner(const tl_module *module, tl_region region) {
  return module->regions.items[region.index].parent;
}
static inline tl_op tl_first(const tl_module *module, tl_region region) {
  return module->regions.items[region.index].first;
}
static inline tl_op tl_last(const tl_module *module, tl_region region) {
  return module->regions.items[region.index].last;
}
/* Whether `inner` is `outer`, or nested in it. */
bool tl_encloses(const tl_module *module, tl_region outer, tl_region inner);

/* The body may erase the current op, or insert before it. */
#define TL_EACH_OP(module, region, op)                                                             \
  for (tl_op op = tl_first(module, region), op##_after;                                            \
       (op).index && (op##_after = tl_next(module, op), true); (op) = op##_after)
#define TL_EACH_OP_REVERSED(module, region, op)                                                    \
  for (tl_op op = tl_last(module, region), op##_after;                                             \
       (op).index && (op##_after = tl_previous(module, op), true); (op) = op##_after)

/* Appends every op of `region` and of the regions inside it, each before its own regions' ops. */
void tl_nested_ops(const tl_module *module, tl_region region, tl_op_list *out);

/* The one operand iterator. Appends what `op` itself uses, with repeats: its operands, and the
 * values that its index expressions, its types and the types of its results and its regions'
 * parameters mention. Leaves out what the op itself defines. */
void tl_uses(tl_module *module, tl_op op, tl_value_list *out);
/* Only the mentions, including those of what the op itself defines. */
void tl_all_mentions(tl_module *module, tl_op op, tl_value_list *out);
/* Appends the values defined outside `op` that it or anything inside it uses, once each, in
 * post-order. */
void tl_captures(tl_module *module, tl_op op, tl_value_list *out);
/* Appends the values that index expressions mention, from left to right, perhaps with repeats. */
void tl_expr_mentions(tl_module *module, const tl_expr *exprs, size_t count, tl_value_list *out);

#endif
