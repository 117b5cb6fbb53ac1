/* Rounding never reverses an order, so the ends of a result follow from the ends of the operands,
 * rounded outward. Functions that the runtime approximates get a margin. */
#include "analysis/spans.h"

#include "ops/scalar.h"

#include <math.h>

enum { MOST_SCANNED_ELEMENTS = 1 << 16, MOST_OPS = 96 };

static tl_span between(double low, double high, bool may_be_nan) {
  return (tl_span){true, may_be_nan, low, high};
}

static double as_double(tl_dtype dtype, tl_number number) {
  return tl_cast_number(dtype, TL_F64, number).real;
}

tl_span tl_span_of_dtype(tl_dtype dtype) {
  if (tl_is_real(dtype)) return between(-INFINITY, INFINITY, true);
  double low = as_double(dtype, tl_lowest_number(dtype));
  double high = as_double(dtype, tl_highest_number(dtype));
  return between(low < -TL_EXACT_ENDS ? -INFINITY : low, high > TL_EXACT_ENDS ? INFINITY : high,
                 false);
}

bool tl_join_spans(void *state, const void *other) {
  tl_span *own = state, old = *own;
  const tl_span *added = other;
  if (!added->occurs) return false;
  *own = !old.occurs ? *added
                     : between(fmin(old.low, added->low), fmax(old.high, added->high),
                               old.may_be_nan || added->may_be_nan);
  return !old.occurs || own->low < old.low || own->high > old.high ||
         own->may_be_nan != old.may_be_nan;
}

static tl_span span_of_number(tl_dtype dtype, tl_number number) {
  double value = as_double(dtype, number);
  if (isnan(value)) return tl_span_of_dtype(dtype);
  if (tl_is_real(dtype) || fabs(value) < TL_EXACT_ENDS) return between(value, value, false);
  return value < 0 ? between(-INFINITY, -TL_EXACT_ENDS, false)
                   : between(TL_EXACT_ENDS, INFINITY, false);
}

tl_span tl_span_of_tensor(const tl_tensor *tensor) {
  int64_t count = tl_element_count(tensor);
  if (!count || count > MOST_SCANNED_ELEMENTS || !tensor->data)
    return tl_span_of_dtype(tensor->dtype);
  tl_span span = {0};
  for (int64_t i = 0; i < count; i++) {
    tl_span one = span_of_number(tensor->dtype, tl_load_number(tensor->dtype, tensor->data, i));
    tl_join_spans(&span, &one);
  }
  return span;
}

static double end_towards(tl_dtype dtype, double end, float side) {
  if (dtype == TL_F64) return end == 0 || isinf(end) ? end : nextafter(end, side);
  float rounded = (float)end;
  if (side < 0 ? rounded > end : rounded < end) rounded = nextafterf(rounded, side);
  return tl_cast_number(TL_F32, dtype, (tl_number){.real = rounded}).real;
}

/* What an exact result becomes in its type. An integer that does not fit may wrap to anything. */
static tl_span fitted(tl_dtype dtype, tl_span span) {
  tl_span all = tl_span_of_dtype(dtype);
  if (isnan(span.low) || isnan(span.high)) return all;
  if (tl_is_real(dtype)) {
    return between(end_towards(dtype, span.low, -INFINITY), end_towards(dtype, span.high, INFINITY),
                   span.may_be_nan);
  }
  bool fits = !span.may_be_nan && span.low >= all.low && span.high <= all.high &&
              span.low > -TL_EXACT_ENDS && span.high < TL_EXACT_ENDS;
  return fits ? between(trunc(span.low), trunc(span.high), false) : all;
}

static bool has_zero(tl_span a) { return a.low <= 0 && a.high >= 0; }
static bool has_infinity(tl_span a) { return isinf(a.low) || isinf(a.high); }
static tl_span negated(tl_span a) { return between(-a.high, -a.low, a.may_be_nan); }

static tl_span sum(tl_span a, tl_span b) {
  bool cancels = isnan(a.low + b.high) || isnan(a.high + b.low);
  return between(a.low + b.low, a.high + b.high, a.may_be_nan || b.may_be_nan || cancels);
}

static tl_span of_corners(const double corners[4], bool may_be_nan) {
  return between(fmin(fmin(corners[0], corners[1]), fmin(corners[2], corners[3])),
                 fmax(fmax(corners[0], corners[1]), fmax(corners[2], corners[3])), may_be_nan);
}

static double times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

static tl_span product(tl_span a, tl_span b) {
  bool is_undefined = (has_zero(a) && has_infinity(b)) || (has_zero(b) && has_infinity(a));
  return of_corners((double[]){times(a.low, b.low), times(a.low, b.high), times(a.high, b.low),
                               times(a.high, b.high)},
                    a.may_be_nan || b.may_be_nan || is_undefined);
}

static tl_span quotient(tl_span a, tl_span b) {
  if (has_zero(b) || (has_infinity(a) && has_infinity(b))) return tl_span_of_dtype(TL_F64);
  return of_corners((double[]){a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high},
                    a.may_be_nan || b.may_be_nan);
}

static tl_span verdict(bool surely, bool possibly) { return between(surely, possibly, false); }

static tl_span test(tl_primitive_id id, tl_span a, tl_span b) {
  bool ordered = !a.may_be_nan && !b.may_be_nan;
  switch (id) {
  case TL_P_lt: return verdict(ordered && a.high < b.low, a.low < b.high);
  case TL_P_le: return verdict(ordered && a.high <= b.low, a.low <= b.high);
  case TL_P_eq:
    return verdict(ordered && a.low == b.high && a.high == b.low,
                   a.low <= b.high && b.low <= a.high);
  case TL_P_isnan: return verdict(false, a.may_be_nan);
  case TL_P_and: return verdict(a.low > 0 && b.low > 0, a.high > 0 && b.high > 0);
  case TL_P_or: return verdict(a.low > 0 || b.low > 0, a.high > 0 || b.high > 0);
  case TL_P_not: return verdict(a.high == 0, a.low == 0);
  default: return verdict(false, true);
  }
}

static tl_span arithmetic(tl_primitive_id id, tl_dtype dtype, tl_span a, tl_span b) {
  const double near_one = 1.001;
  bool is_real = tl_is_real(dtype), nan = a.may_be_nan;
  switch (id) {
  case TL_P_add: return sum(a, b);
  case TL_P_sub: return sum(a, negated(b));
  case TL_P_mul: return product(a, b);
  case TL_P_div: return quotient(a, b);
  case TL_P_neg: return negated(a);
  case TL_P_abs: return between(fmax(0, fmax(a.low, -a.high)), fmax(-a.low, a.high), nan);
  case TL_P_floor:
  case TL_P_ceil:
  case TL_P_round: return between(floor(a.low), ceil(a.high), nan);
  case TL_P_sqrt: return between(0, sqrt(fmax(a.high, 0)) * near_one, nan || a.low < 0);
  case TL_P_exp: return between(0, INFINITY, nan);
  case TL_P_erf:
  case TL_P_tanh: return between(-near_one, near_one, nan);
  case TL_P_sin:
  case TL_P_cos: return between(-near_one, near_one, nan || has_infinity(a));
  case TL_P_rem:
  case TL_P_mod:
    if (is_real || b.low < 1) break;
    return between(id == TL_P_mod || a.low >= 0 ? 0 : 1 - b.high, b.high - 1, false);
  case TL_P_bit_and:
    if (a.low < 0 && b.low < 0) break;
    return between(0, fmin(a.low < 0 ? INFINITY : a.high, b.low < 0 ? INFINITY : b.high), false);
  default: break;
  }
  return tl_span_of_dtype(TL_F64);
}

/* Following the ops. */

typedef struct {
  tl_span span;
  tl_value tensor; /* of which it is an element, unchanged */
} element_info;

typedef struct {
  const tl_span_source *source;
  int fuel;
} evaluator;

static element_info info_of(evaluator *self, tl_value element);

static element_info computed(tl_span span) { return (element_info){span, {0}}; }

/* min and max give NaN if either operand is. */
static element_info extreme(bool is_max, element_info a, element_info b) {
  tl_span x = is_max ? a.span : negated(a.span), y = is_max ? b.span : negated(b.span);
  if (x.low >= y.high && !y.may_be_nan) return a;
  if (y.low >= x.high && !x.may_be_nan) return b;
  tl_span span = between(fmax(x.low, y.low), fmax(x.high, y.high), x.may_be_nan || y.may_be_nan);
  return computed(is_max ? span : negated(span));
}

static element_info either(element_info a, element_info b) {
  tl_join_spans(&a.span, &b.span);
  return computed(a.span);
}

static element_info of_primitive(evaluator *self, tl_op op, tl_dtype dtype) {
  tl_module *module = self->source->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_primitive_id id = (tl_primitive_id)parts.variant;
  element_info args[3] = {0};
  for (size_t i = 0; i < parts.operand_count; i++)
    args[i] = info_of(self, tl_operand(module, op, i));
  tl_span a = args[0].span, b = args[1].span;
  if (id == TL_P_select) {
    if (args[2].span.low == args[2].span.high) return args[args[2].span.low == 0];
    return either(args[0], args[1]);
  }
  if (id == TL_P_min || id == TL_P_max) return extreme(id == TL_P_max, args[0], args[1]);
  if (tl_primitive_row(id)->result != TL_SAME) return computed(test(id, a, b));
  tl_span span = arithmetic(id, dtype, a, b);
  if (id == TL_P_mul && tl_same_value(tl_operand(module, op, 0), tl_operand(module, op, 1))) {
    span.low = fmax(span.low, 0);
  }
  return computed(fitted(dtype, span));
}

static element_info of_conversion(evaluator *self, tl_value operand, tl_dtype to) {
  const tl_module *module = self->source->module;
  tl_dtype from = tl_dtype_in(module, operand);
  element_info info = info_of(self, operand);
  tl_span span = info.span;
  if (to == TL_BOOL) {
    return computed(verdict(!has_zero(span), span.may_be_nan || span.low < 0 || span.high > 0));
  }
  bool widens =
      tl_is_real(from) == tl_is_real(to) && tl_dtype_of(to)->size > tl_dtype_of(from)->size;
  bool returns = info.tensor.index && tl_dtype_in(module, info.tensor) == to;
  if (tl_is_real(from) && (widens || returns)) return info;
  return computed(fitted(to, span));
}

static tl_span of_index(tl_analyzer *analyzer, tl_expr expr) {
  tl_bounds bounds = tl_bounds_of(analyzer, expr);
  return between(span_of_number(TL_I64, (tl_number){.integer = bounds.low}).low,
                 span_of_number(TL_I64, (tl_number){.integer = bounds.high}).high, false);
}

static tl_span of_reduction(evaluator *self, tl_op op, tl_dtype dtype) {
  tl_module *module = self->source->module;
  tl_primitive_id id = (tl_primitive_id)tl_parts(module, op).variant;
  tl_span term = info_of(self, tl_yield(module, tl_region_of(module, op, 0), 0)).span;
  if (id == TL_P_min || id == TL_P_max) {
    tl_span none = span_of_number(dtype, tl_identity_number(id, dtype));
    tl_expr has_terms =
        tl_lt(module->analyzer, tl_expr_of(module, op, 0), tl_expr_of(module, op, 1));
    if (!tl_proves(module->analyzer, has_terms)) tl_join_spans(&term, &none);
    return term;
  }
  bool stays_positive = id == TL_P_add && tl_is_real(dtype) && term.low >= 0;
  return stays_positive ? between(0, INFINITY, term.may_be_nan) : tl_span_of_dtype(dtype);
}

static element_info of_load(const tl_span_source *source, tl_value tensor, tl_dtype dtype) {
  const tl_tensor *constant = tl_constant_of(source->module, tensor);
  if (constant) return (element_info){tl_span_of_tensor(constant), tensor};
  if (!source->of_tensor) return (element_info){tl_span_of_dtype(dtype), tensor};
  return (element_info){source->of_tensor(source->user, tensor), tensor};
}

static element_info info_of(evaluator *self, tl_value element) {
  tl_module *module = self->source->module;
  tl_op op = tl_definer(module, element);
  tl_dtype dtype = tl_dtype_in(module, element);
  tl_number number;
  if (tl_as_literal(module, element, &number)) return computed(span_of_number(dtype, number));
  if (--self->fuel < 0) return computed(tl_span_of_dtype(dtype));
  switch (tl_code(module, op)) {
  case TL_OP_PRIMITIVE: return of_primitive(self, op, dtype);
  case TL_OP_CONVERT: return of_conversion(self, tl_operand(module, op, 0), dtype);
  case TL_OP_FROM_INDEX: return computed(of_index(module->analyzer, tl_expr_of(module, op, 0)));
  case TL_OP_LOAD: return of_load(self->source, tl_operand(module, op, 0), dtype);
  case TL_OP_REDUCE: return computed(of_reduction(self, op, dtype));
  case TL_OP_IF: {
    size_t which = element.index - tl_result(module, op, 0).index;
    element_info first = info_of(self, tl_yield(module, tl_region_of(module, op, 0), which));
    return either(first, info_of(self, tl_yield(module, tl_region_of(module, op, 1), which)));
  }
  default: return computed(tl_span_of_dtype(dtype));
  }
}

tl_span tl_span_of(const tl_span_source *source, tl_value element, tl_value *out_tensor) {
  element_info info = info_of(&(evaluator){source, MOST_OPS}, element);
  if (out_tensor) *out_tensor = info.tensor;
  return info.span;
}
