/* A plug-in view that asks isl, which decides all of Presburger arithmetic.
 *
 * It reads the question through the public API alone, as any plug-in would. What is not affine,
 * such as a product of variables, becomes a dimension about which nothing is known. */
#include "arith/state.h"

#ifdef TL_WITH_ISL

#include <isl/aff.h>
#include <isl/ctx.h>
#include <isl/ilp.h>
#include <isl/local_space.h>
#include <isl/options.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/val.h>

enum { MAX_TERMS = 512, MAX_DIMENSIONS = 16, MAX_DEPTH = 64, MAX_OPERATIONS = 20000 };

/* isl passes a NULL on, as it does when its budget runs out, so only the last result is checked. */
typedef struct {
  tl_analyzer *analyzer;
  isl_ctx *isl;
  int count, dimensions;
  struct {
    tl_expr expr;
    isl_pw_aff *value;
  } terms[MAX_TERMS];
  int visits;
} translation;

static isl_pw_aff *integer_of(translation *work, tl_expr expr, int depth);

static isl_space *space_of(const translation *work) {
  return isl_space_set_alloc(work->isl, 0, MAX_DIMENSIONS);
}

static bool inspect(translation *work, tl_expr expr, int depth, tl_expr_info *out_info) {
  out_info->size = sizeof *out_info;
  return depth < MAX_DEPTH && work->visits++ < 8 * MAX_TERMS &&
         tl_analyzer_inspect(work->analyzer, expr, out_info) == TL_OK;
}

static isl_set *set_of(translation *work, tl_expr condition, int depth) {
  tl_expr_info info;
  if (!inspect(work, condition, depth, &info)) return NULL;
  if (info.kind == TL_EXPR_BOOL) {
    return info.value ? isl_set_universe(space_of(work)) : isl_set_empty(space_of(work));
  }
  if (info.kind >= TL_EXPR_AND) {
    isl_set *first = set_of(work, info.args[0], depth + 1);
    if (info.kind == TL_EXPR_NOT) return isl_set_complement(first);
    isl_set *second = set_of(work, info.args[1], depth + 1);
    return (info.kind == TL_EXPR_AND ? isl_set_intersect : isl_set_union)(first, second);
  }
  isl_pw_aff *a = integer_of(work, info.args[0], depth + 1);
  isl_pw_aff *b = integer_of(work, info.args[1], depth + 1);
  switch (info.kind) {
  case TL_EXPR_LT: return isl_pw_aff_lt_set(a, b);
  case TL_EXPR_LE: return isl_pw_aff_le_set(a, b);
  case TL_EXPR_EQ: return isl_pw_aff_eq_set(a, b);
  default: return isl_pw_aff_ne_set(a, b);
  }
}

static isl_pw_aff *new_dimension(translation *work) {
  if (work->dimensions == MAX_DIMENSIONS) return NULL;
  isl_local_space *space = isl_local_space_from_space(space_of(work));
  return isl_pw_aff_var_on_domain(space, isl_dim_set, (unsigned)work->dimensions++);
}

static bool is_nonzero_literal(translation *work, tl_expr expr) {
  tl_expr_info info;
  return inspect(work, expr, 0, &info) && info.kind == TL_EXPR_INT && info.value;
}

static bool is_affine(translation *work, const tl_expr_info *info) {
  if (info->kind < TL_EXPR_MUL || info->kind > TL_EXPR_TRUNCMOD) return info->kind != TL_EXPR_VAR;
  return is_nonzero_literal(work, info->args[1]) ||
         (info->kind == TL_EXPR_MUL && is_nonzero_literal(work, info->args[0]));
}

/* Takes both operands. */
static isl_pw_aff *divided(tl_expr_kind kind, isl_pw_aff *a, isl_pw_aff *b) {
  isl_pw_aff *ratio = isl_pw_aff_div(isl_pw_aff_copy(a), isl_pw_aff_copy(b));
  isl_pw_aff *quotient = isl_pw_aff_floor(isl_pw_aff_copy(ratio));
  if (kind == TL_EXPR_TRUNCDIV || kind == TL_EXPR_TRUNCMOD) {
    isl_set *upward = isl_pw_aff_nonneg_set(isl_pw_aff_copy(ratio));
    isl_pw_aff *ceiling = isl_pw_aff_ceil(isl_pw_aff_copy(ratio));
    quotient = isl_pw_aff_cond(isl_set_indicator_function(upward), quotient, ceiling);
  }
  isl_pw_aff_free(ratio);
  if (kind == TL_EXPR_MOD || kind == TL_EXPR_TRUNCMOD) {
    return isl_pw_aff_sub(a, isl_pw_aff_mul(quotient, b));
  }
  isl_pw_aff_free(a);
  isl_pw_aff_free(b);
  return quotient;
}

static isl_pw_aff *translate(translation *work, const tl_expr_info *info, int depth) {
  if (!is_affine(work, info)) return new_dimension(work);
  if (info->kind == TL_EXPR_INT) {
    uint64_t size = (uint64_t)tl_magnitude(info->value);
    isl_val *value = isl_val_int_from_chunks(work->isl, 1, sizeof size, &size);
    if (info->value < 0) value = isl_val_neg(value);
    return isl_pw_aff_val_on_domain(isl_set_universe(space_of(work)), value);
  }
  const tl_expr *operands = info->kind == TL_EXPR_SELECT ? info->args + 1 : info->args;
  isl_pw_aff *a = integer_of(work, operands[0], depth), *b = integer_of(work, operands[1], depth);
  switch (info->kind) {
  case TL_EXPR_ADD: return isl_pw_aff_add(a, b);
  case TL_EXPR_SUB: return isl_pw_aff_sub(a, b);
  case TL_EXPR_MUL: return isl_pw_aff_mul(a, b);
  case TL_EXPR_MIN: return isl_pw_aff_min(a, b);
  case TL_EXPR_MAX: return isl_pw_aff_max(a, b);
  case TL_EXPR_SELECT:
    return isl_pw_aff_cond(isl_set_indicator_function(set_of(work, info->args[0], depth)), a, b);
  default: return divided(info->kind, a, b);
  }
}

static isl_pw_aff *integer_of(translation *work, tl_expr expr, int depth) {
  for (int i = 0; i < work->count; i++) {
    if (tl_same(work->terms[i].expr, expr)) return isl_pw_aff_copy(work->terms[i].value);
  }
  tl_expr_info info;
  isl_pw_aff *value = inspect(work, expr, depth, &info) ? translate(work, &info, depth + 1) : NULL;
  if (value && work->count < MAX_TERMS) {
    work->terms[work->count].expr = expr;
    work->terms[work->count++].value = isl_pw_aff_copy(value);
  }
  return value;
}

static void start(translation *work, isl_ctx *isl, tl_analyzer *analyzer) {
  work->analyzer = analyzer;
  work->isl = isl;
  work->count = work->dimensions = work->visits = 0;
  isl_ctx_reset_operations(isl);
  isl_ctx_reset_error(isl);
}

/* Ends the translation, and returns the assumptions, less any that are too large to translate. */
static isl_set *finish(translation *work) {
  isl_set *context = isl_set_universe(space_of(work));
  for (size_t i = 0; tl_analyzer_assumption(work->analyzer, i).index; i++) {
    isl_set *assumed = set_of(work, tl_analyzer_assumption(work->analyzer, i), 0);
    if (assumed) context = isl_set_intersect(context, assumed);
  }
  while (work->count) isl_pw_aff_free(work->terms[--work->count].value);
  return context;
}

static tl_truth prove(void *isl, tl_analyzer *analyzer, tl_expr condition) {
  translation work;
  start(&work, isl, analyzer);
  isl_set *claim = set_of(&work, condition, 0), *context = finish(&work);
  tl_truth truth = TL_UNKNOWN;
  if (claim && context && isl_set_is_subset(context, claim) == isl_bool_true) {
    truth = TL_TRUE;
  } else if (claim && context && isl_set_is_disjoint(context, claim) == isl_bool_true) {
    truth = TL_FALSE;
  }
  isl_set_free(claim);
  isl_set_free(context);
  return isl_ctx_last_error(isl) == isl_error_none ? truth : TL_UNKNOWN;
}

/* Takes `value`, which may be an infinity or too large. */
static int64_t end_of(isl_val *value, int64_t unbounded) {
  uint64_t size = 0;
  bool fits = value && isl_val_is_int(value) == isl_bool_true &&
              isl_val_n_abs_num_chunks(value, sizeof size) <= 1 &&
              isl_val_get_abs_num_chunks(value, sizeof size, &size) == isl_stat_ok &&
              size <= INT64_MAX;
  int64_t end = fits ? isl_val_sgn(value) * (int64_t)size : unbounded;
  isl_val_free(value);
  return end;
}

static tl_bounds bounds(void *isl, tl_analyzer *analyzer, tl_expr expr) {
  translation work;
  start(&work, isl, analyzer);
  isl_pw_aff *value = integer_of(&work, expr, 0);
  value = isl_pw_aff_intersect_domain(value, finish(&work));
  int64_t low = end_of(isl_pw_aff_min_val(isl_pw_aff_copy(value)), INT64_MIN);
  int64_t high = end_of(isl_pw_aff_max_val(value), INT64_MAX);
  bool failed = isl_ctx_last_error(isl) != isl_error_none;
  return failed ? (tl_bounds){INT64_MIN, INT64_MAX} : (tl_bounds){low, high};
}

static void release(void *isl) { isl_ctx_free(isl); }

static tl_status add_isl_view(tl_analyzer *analyzer) {
  isl_ctx *isl = isl_ctx_alloc();
  if (!isl) return TL_OUT_OF_MEMORY;
  isl_options_set_on_error(isl, ISL_ON_ERROR_CONTINUE);
  isl_ctx_set_max_operations(isl, MAX_OPERATIONS);
  tl_view view = {sizeof view, isl, prove, bounds, release};
  tl_status status = tl_analyzer_add_view(analyzer, &view);
  if (status != TL_OK) isl_ctx_free(isl);
  return status;
}

#else

static tl_status add_isl_view(tl_analyzer *analyzer) {
  TL_ENTER(analyzer->context);
  tl_fail(analyzer->context, "this build has no isl view; configure it with -DTENLO_ISL=ON");
  return TL_LEAVE(analyzer->context, false);
}

#endif

tl_status tl_analyzer_add_isl_view(tl_analyzer *analyzer) { return add_isl_view(analyzer); }
