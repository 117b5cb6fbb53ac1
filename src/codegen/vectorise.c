/* vectorise: marks the loops that can take a vector of iterations at a time, and the values that
 * then differ between lanes. The marks hold for any width, which the C compiler's target decides.
 *
 * Floats, bools and the integers that fit int32_t have vectors. Each load and store must move by a
 * stride, and all lanes must agree on branches and on the bounds of inner loops. */
#include "codegen/loop_passes.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "ops/scalar.h"

enum { SHORTEST_LOOP = 3 };

const tl_fact_key tl_vector_fact = {"vector", TL_ON_OPS, TL_CONTEXTUAL, tl_print_number_fact, NULL};
const tl_fact_key tl_varying_fact = {"varying", TL_ON_VALUES, TL_CONTEXTUAL, tl_print_number_fact,
                                     NULL};
const tl_fact_key tl_stride_fact = {"stride", TL_ON_OPS, TL_CONTEXTUAL, tl_print_expr_fact, NULL};

typedef struct {
  tl_module *module;
  tl_expr counter;
  bool strided_reduction; /* an inner reduction would have to gather its lanes */
} attempt;

static bool is_varying(const tl_module *module, tl_value value) {
  return tl_number_fact(module, &tl_varying_fact, value.index, 0);
}

static bool has_vectors(const tl_module *module, tl_value value) {
  tl_dtype dtype = tl_dtype_in(module, value);
  return dtype == TL_F32 || dtype == TL_I32 || (!tl_is_real(dtype) && tl_dtype_of(dtype)->size < 4);
}

static bool takes_varying(tl_module *module, tl_op op) {
  tl_op_parts parts = tl_parts(module, op);
  bool varying = false;
  for (size_t i = 0; i < parts.operand_count; i++)
    varying |= is_varying(module, tl_operand(module, op, i));
  for (size_t i = 0; i < parts.region_count; i++) {
    varying |= is_varying(module, tl_yield(module, parts.regions[i], 0));
  }
  return varying;
}

static bool has_vector_form(tl_module *module, tl_op op) {
  tl_op_parts parts = tl_parts(module, op);
  tl_value result = tl_result(module, op, 0);
  if (parts.code == TL_OP_TO_INDEX || !has_vectors(module, result)) return false;
  if (parts.code == TL_OP_REDUCE) return tl_dtype_in(module, result) != TL_BOOL;
  if (parts.code != TL_OP_PRIMITIVE) return true;
  const tl_primitive *row = tl_primitive_row((tl_primitive_id)parts.variant);
  tl_dtype dtype = tl_dtype_in(module, tl_operand(module, op, 0));
  if (dtype == TL_BOOL) return row->result == TL_LOGIC || parts.variant == TL_P_select;
  return row->c_vector[dtype != TL_F32];
}

static bool mark_access(attempt *self, tl_op op, bool in_reduction) {
  tl_module *module = self->module;
  tl_expr stride;
  if (!has_vectors(module, tl_operand(module, op, 0))) return false;
  if (!tl_stride_along(module, op, self->counter, &stride)) return false;
  tl_set_expr_fact(module, &tl_stride_fact, op, stride);
  self->strided_reduction |= in_reduction && !tl_is_int(module->analyzer, stride, 1);
  return true;
}

static bool mark_region(attempt *self, tl_region region, bool in_reduction);

static bool mark_op(attempt *self, tl_op op, bool in_reduction) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  bool moves = tl_op_mentions(module, op, self->counter);
  if (parts.code == TL_OP_STORE) return mark_access(self, op, false);
  if (moves && (parts.code != TL_OP_LOAD || !mark_access(self, op, in_reduction))) return false;
  for (size_t i = 0; i < parts.region_count; i++) {
    if (!mark_region(self, parts.regions[i], in_reduction || parts.code == TL_OP_REDUCE))
      return false;
  }
  if (!moves && !takes_varying(module, op)) return true;
  tl_set_number_fact(module, &tl_varying_fact, tl_result(module, op, 0).index, 1);
  return has_vector_form(module, op);
}

static bool mark_region(attempt *self, tl_region region, bool in_reduction) {
  tl_enter_region(self->module, region);
  bool ok = true;
  TL_EACH_OP (self->module, region, op) ok = ok && mark_op(self, op, in_reduction);
  tl_leave_scope(self->module->analyzer);
  return ok;
}

static void unmark(tl_module *module, tl_region region) {
  tl_op_list ops = {0};
  tl_nested_ops(module, region, &ops);
  for (size_t i = 0; i < ops.count; i++) {
    tl_set_fact(module, &tl_stride_fact, ops.items[i].index, NULL);
    tl_set_fact(module, &tl_varying_fact, tl_result(module, ops.items[i], 0).index, NULL);
  }
  TL_LIST_FREE(module->context, &ops);
}

static bool try_loop(tl_module *module, tl_op loop, bool allow_strided_reduction) {
  tl_analyzer *analyzer = module->analyzer;
  bool is_reduction = tl_code(module, loop) == TL_OP_REDUCE;
  if (!is_reduction && !tl_is_inner_loop(module, loop)) return false;
  tl_expr trips = tl_sub(analyzer, tl_expr_of(module, loop, 1), tl_expr_of(module, loop, 0));
  if (tl_bounds_of(analyzer, trips).high < SHORTEST_LOOP) return false;
  tl_region body = tl_region_of(module, loop, 0);
  attempt self = {module, tl_counter_of(module, loop), false};
  bool ok = mark_region(&self, body, false) && (allow_strided_reduction || !self.strided_reduction);
  if (ok && is_reduction) ok = takes_varying(module, loop) && has_vector_form(module, loop);
  if (ok) {
    tl_set_number_fact(module, &tl_vector_fact, loop.index, 1);
  } else {
    unmark(module, body);
  }
  return ok;
}

/* Takes the outermost loop that reads memory in order, or else one that does not. Returns whether
 * it took any. */
static bool vectorise_region(tl_module *module, tl_region region) {
  bool any = false;
  TL_EACH_OP (module, region, op) {
    size_t regions = tl_parts(module, op).region_count;
    bool done = regions && try_loop(module, op, false), inside = false;
    for (size_t i = 0; i < regions && !done; i++) {
      tl_enter_region(module, tl_region_of(module, op, i));
      inside |= vectorise_region(module, tl_region_of(module, op, i));
      tl_leave_scope(module->analyzer);
    }
    any |= done || inside || (regions && try_loop(module, op, true));
    tl_assume_after(module, op);
  }
  return any;
}

void tl_vectorise(tl_module *module, tl_op def, const tl_pass_options *options) {
  (void)options;
  vectorise_region(module, tl_body(module, def));
}
