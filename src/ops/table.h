/* The operator table: one row, and one definition, for each tensor operator. */
#ifndef TL_OPS_TABLE_H
#define TL_OPS_TABLE_H

#include "ir/facts.h"
#include "runtime/heap.h"

/* The opset of the ops that the compiler itself makes, and the newest that it reads. */
enum { TL_OLDEST_OPSET = 7, TL_NEWEST_OPSET = 29 };

typedef enum {
#define OP(name, ...) TL_##name,
#include "ops/ops.def"
#undef OP
  TL_OPERATOR_COUNT
} tl_operator_id;

/* How an operator fuses with its neighbours, from most freely to least. */
typedef enum {
  TL_ELEMENTWISE,
  TL_BROADCAST,
  TL_INJECTIVE,
  TL_REDUCTION,
  TL_ANCHOR,
  TL_OPAQUE
} tl_fusion_kind;

/* Sets of element types. */
enum {
  TL_TAKES_REAL = 1,
  TL_TAKES_INTEGER = 2,
  TL_TAKES_BOOL = 4,
  TL_TAKES_NUMBER = TL_TAKES_REAL | TL_TAKES_INTEGER,
  TL_TAKES_ANY = TL_TAKES_NUMBER | TL_TAKES_BOOL,
  TL_TAKES_SEQUENCE = TL_TAKES_ANY | 8 /* or an optional */
};

typedef struct tl_call tl_call;

/* Checks the inputs, states what it requires of their dimensions, and sets the results' types. */
typedef void tl_type_rule(tl_call *call);
/* Builds the result's element at `index`. */
typedef tl_value tl_formula(tl_call *call, const tl_expr *index);
/* Builds each result from other operators. */
typedef void tl_composition(tl_call *call, tl_value *out_results);

enum { TL_MOST_ROUTINE_NUMBERS = 16 };

/* A function of runtime/ that computes an operator's results, and their sizes. */
typedef struct {
  tl_rt_routine *run;
  const char *name, *header;
  /* Gives the numbers that it takes, from the attributes. Those that it leaves are 0. */
  void (*numbers)(tl_call *call, int64_t *out_numbers);
  tl_rt_slot_routine *run_on_slots; /* in place of `run` */
  int effects;
} tl_routine;

/* A row has a type rule and a formula or a routine, or else a composition, from which the types
 * follow. */
typedef struct {
  const char *name;
  size_t min_inputs, max_inputs, max_results;
  int takes; /* the element types of its first input */
  tl_fusion_kind fusion;
  tl_type_rule *type_rule;
  tl_formula *formula;
  tl_composition *composition;
  const tl_routine *routine;
  int detail;             /* tells rows apart that share their functions */
  const char *attributes; /* the names that it understands, with spaces between */
} tl_operator;

#define OP(name, least, most, results, takes, definition, ...) definition
#define FORMULA(kind, rule, formula)                                                               \
  tl_type_rule tl_##rule##_rule;                                                                   \
  tl_formula tl_##formula##_formula;
#define COMPOSITION(name) tl_composition tl_##name##_composition;
#define ROUTINE(name)                                                                              \
  tl_type_rule tl_##name##_rule;                                                                   \
  extern const tl_routine tl_##name##_routine;
#include "ops/ops.def"
#undef OP
#undef ROUTINE
#undef FORMULA
#undef COMPOSITION

const tl_operator *tl_operator_row(tl_operator_id id);
/* Finds an operator of ONNX's default domain. */
bool tl_find_operator(const char *name, tl_operator_id *out_id);
/* The same for the domain com.microsoft. */
bool tl_find_microsoft_operator(const char *name, tl_operator_id *out_id);
/* Finds any row by its own name. */
bool tl_find_any_operator(const char *name, tl_operator_id *out_id);
/* Whether each element of the result comes from the inputs' elements at its position, whatever the
 * axes are. `row` may be NULL. */
bool tl_is_pointwise(const tl_operator *row);
/* Whether the row lists an attribute. */
bool tl_understands(const tl_operator *row, const char *name);

/* NULL if `op` is none, or no tensor operator. */
const tl_operator *tl_row_of(const tl_module *module, tl_op op);
bool tl_is_operator(const tl_module *module, tl_op op, tl_operator_id id);
/* Whether `op` is an operator whose operands and results have every dimension spelled out. */
bool tl_has_plain_types(tl_module *module, tl_op op);

#endif
