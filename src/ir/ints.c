#include "ir/ints.h"

/* More than any shape needs, and few enough that asking about each link of a chain stays linear. */
enum { MOST_UNFOLDED = 64 };
/* In operators. A chain in which each link names the last twice would double at each. */
enum { MOST_GROWTH = TL_LONGEST_SIZE / 2 };

tl_expr tl_condition_for(tl_module *module, tl_value value) {
  return tl_ne(module->analyzer, tl_variable_for(module, value), tl_int(module->analyzer, 0));
}

static bool is_bool(const tl_module *module, tl_value value) {
  const tl_type *type = tl_type_of(module, value);
  return type && type->kind == TL_TYPE_BOOL;
}

tl_expr tl_expr_for(tl_module *module, tl_value value) {
  return is_bool(module, value) ? tl_condition_for(module, value) : tl_variable_for(module, value);
}

tl_value tl_named_by(const tl_module *module, tl_expr expr) {
  const tl_analyzer *analyzer = module->analyzer;
  tl_expr_kind kind = tl_kind_of(analyzer, expr);
  if (kind == TL_EXPR_VAR) return tl_value_of(module, expr);
  if (kind != TL_EXPR_NE || !tl_is_int(analyzer, tl_arg(analyzer, expr, 1), 0) ||
      tl_kind_of(analyzer, tl_arg(analyzer, expr, 0)) != TL_EXPR_VAR) {
    return (tl_value){0};
  }
  tl_value value = tl_value_of(module, tl_arg(analyzer, expr, 0));
  const tl_type *type = tl_type_of(module, value);
  return type && type->kind == TL_TYPE_INT ? (tl_value){0} : value;
}

const tl_sign_info *tl_sign_row(tl_sign sign) {
  static const tl_sign_info rows[] = {
#define SIGN(code, text, arity, kind, swaps, name) {text, arity, TL_EXPR_##kind, swaps, name},
#include "ir/signs.def"
#undef SIGN
  };
  return &rows[sign];
}

bool tl_takes_condition(tl_sign sign, size_t position) {
  return sign == TL_SIGN_AND || sign == TL_SIGN_OR || sign == TL_SIGN_NOT ||
         (sign == TL_SIGN_SELECT && !position);
}

tl_expr tl_sign_expr(tl_analyzer *analyzer, tl_sign sign, const tl_expr *operands) {
  const tl_sign_info *row = tl_sign_row(sign);
  tl_expr a = operands[0], zero = tl_int(analyzer, 0);
  if (sign == TL_SIGN_NEG) return tl_sub(analyzer, zero, a);
  if (sign == TL_SIGN_ABS) return tl_max(analyzer, a, tl_sub(analyzer, zero, a));
  if (sign == TL_SIGN_CEILDIV) return tl_ceildiv(analyzer, a, operands[1]);
  if ((sign == TL_SIGN_EQ || sign == TL_SIGN_NE) && tl_is_condition(analyzer, a)) {
    tl_expr same = sign == TL_SIGN_EQ ? operands[1] : tl_not(analyzer, operands[1]);
    return tl_select(analyzer, a, same, tl_not(analyzer, same));
  }
  return tl_build_expr(analyzer, row->kind, row->swaps ? (tl_expr[]){operands[1], a} : operands);
}

tl_op tl_new_index(tl_module *module, tl_expr expr) {
  tl_op op = tl_new_op(
      module, &(tl_op_parts){TL_OP_INDEX, .expr_count = 1, .exprs = &expr, .result_count = 1});
  tl_set_type(module, tl_result(module, op, 0),
              tl_is_condition(module->analyzer, expr) ? &tl_bool_type : &tl_int_type);
  return op;
}

typedef struct {
  tl_module *module;
  int budget;
  bool keeps_names;
} unfolder;

/* None if the value does not merely stand for an expression. */
static tl_expr definition_of(tl_module *module, tl_value value) {
  tl_op op = tl_definer(module, value);
  switch (tl_code(module, op)) {
  case TL_OP_INDEX: return tl_expr_of(module, op, 0);
  case TL_OP_COPY: return tl_variable_for(module, tl_operand(module, op, 0));
  case TL_OP_DATAFLOW: {
    size_t position = value.index - tl_result(module, op, 0).index;
    tl_region block = tl_region_of(module, op, 0);
    if (position >= tl_yield_count(module, block)) return (tl_expr){0};
    return tl_variable_for(module, tl_yield(module, block, position));
  }
  default: return (tl_expr){0};
  }
}

static bool mentions_local(tl_module *module, tl_expr expr, tl_region region) {
  tl_value_list mentions = {0};
  tl_expr_mentions(module, &expr, 1, &mentions);
  bool found = false;
  while (mentions.count) found |= tl_home(module, TL_POP(&mentions)).index == region.index;
  TL_LIST_FREE(module->context, &mentions);
  return found;
}

static tl_expr unfold_var(void *user, tl_expr var) {
  unfolder *self = user;
  tl_module *module = self->module;
  tl_analyzer *analyzer = module->analyzer;
  tl_value value = tl_resolve(module, tl_value_of(module, var));
  bool stays = self->budget <= 0 || (self->keeps_names && tl_name_of(module, value));
  tl_expr definition = stays ? (tl_expr){0} : definition_of(module, value);
  if (!definition.index) return tl_variable_for(module, value);
  self->budget--;
  tl_expr unfolded = tl_substitute(analyzer, definition, unfold_var, self);
  tl_region block = tl_region_of(module, tl_definer(module, value), 0);
  if (tl_written_size(analyzer, unfolded) > tl_written_size(analyzer, definition) + MOST_GROWTH ||
      (block.index && mentions_local(module, unfolded, block))) {
    return tl_variable_for(module, value);
  }
  if (!tl_is_condition(analyzer, unfolded)) return unfolded;
  return tl_select(analyzer, unfolded, tl_int(analyzer, 1), tl_int(analyzer, 0));
}

tl_expr tl_unfold(tl_module *module, tl_expr expr) {
  unfolder self = {module, MOST_UNFOLDED, false};
  return tl_substitute(module->analyzer, expr, unfold_var, &self);
}

tl_expr tl_unfold_unnamed(tl_module *module, tl_expr expr) {
  unfolder self = {module, MOST_UNFOLDED, true};
  return tl_substitute(module->analyzer, expr, unfold_var, &self);
}
