/* What a tensor's users wish of its layout: sparse and backward. It reads the levels, since a
 * product wants words only if both its operands have one bit. */
#include "analysis/layout.h"

#include "analysis/analyses.h"
#include "ops/call.h"

#include <math.h>

/* Sets of axes, and flags as in tl_bit_layout. */
typedef struct {
  unsigned summed, gathered;
  bool is_used_whole, feeds_constant;
} wishes;

static bool join(void *state, const void *other) {
  wishes *own = state, old = *own;
  const wishes *added = other;
  *own = (wishes){old.summed | added->summed, old.gathered | added->gathered,
                  old.is_used_whole || added->is_used_whole,
                  old.feeds_constant || added->feeds_constant};
  return own->summed != old.summed || own->gathered != old.gathered ||
         own->is_used_whole != old.is_used_whole || own->feeds_constant != old.feeds_constant;
}

/* The largest magnitude of one or two whole numbers, and otherwise infinity. */
static double magnitude_of_pair(const tl_levels *levels, tl_dtype dtype) {
  double most = levels->count == 1 || levels->count == 2 ? 1 : INFINITY;
  for (size_t i = 0; i < levels->count; i++) {
    double value = tl_cast_number(dtype, TL_F64, levels->items[i]).real;
    most = value == trunc(value) ? fmax(most, fabs(value)) : INFINITY;
  }
  return most;
}

/* Every sum on the way must be a whole number that an f32 holds, so that no order rounds. */
bool tl_is_bit_product(tl_module *module, tl_op op, const tl_levels *a, const tl_levels *b) {
  enum { SHORTEST_SUM = 32, LARGEST_SUM = 1 << 24 };
  if (!tl_is_operator(module, op, TL_MatMul) && !tl_is_operator(module, op, TL_MatMulInteger)) {
    return false;
  }
  if (!tl_has_plain_types(module, op) || tl_parts(module, op).operand_count != 2) return false;
  tl_call call = tl_call_of(module, op);
  const tl_type *left = tl_in(&call, 0), *right = tl_in(&call, 1);
  int64_t terms, same;
  if (left->rank < 2 || right->rank < 2 || left->rank == TL_MAX_RANK ||
      right->rank == TL_MAX_RANK ||
      !tl_as_int(module->analyzer, left->dims[left->rank - 1], &terms) ||
      !tl_as_int(module->analyzer, right->dims[right->rank - 2], &same)) {
    return false;
  }
  double term = magnitude_of_pair(a, left->dtype) * magnitude_of_pair(b, right->dtype);
  return terms >= SHORTEST_SUM && terms == same && (double)terms * term <= LARGEST_SUM;
}

static tl_levels levels_of(const tl_layouts *self, tl_value value) {
  tl_levels levels = *(const tl_levels *)tl_state(self->levels, self->flow->slot_of[value.index]);
  if (!levels.are_many || tl_slots_of(self->flow, value).type->dtype != TL_BOOL) return levels;
  return (tl_levels){.count = 2, .items = {{.natural = 0}, {.natural = 1}}};
}

static wishes wishes_of_product(const tl_layouts *self, tl_op op, tl_value value) {
  tl_module *module = self->flow->module;
  tl_value left = tl_operand(module, op, 0), right = tl_operand(module, op, 1);
  tl_levels a = levels_of(self, left), b = levels_of(self, right);
  if (!tl_is_bit_product(module, op, &a, &b)) {
    return (wishes){.is_used_whole = true,
                    .feeds_constant = tl_is_operator(module, op, TL_MatMulInteger)};
  }
  int last = tl_type_of(module, value)->rank - 1;
  return (wishes){.summed = (unsigned)tl_same_value(value, left) << last |
                            (unsigned)tl_same_value(value, right) << (last - 1)};
}

static void use(void *user, tl_analysis *analysis, tl_op op, tl_value value, void *state) {
  const tl_layouts *self = user;
  tl_module *module = self->flow->module;
  const tl_operator *row = tl_row_of(module, op);
  wishes *wished = state;
  (void)analysis;
  if (!row || !tl_has_plain_types(module, op) || tl_is_operator(module, op, TL_Gemm)) return;
  if (tl_is_operator(module, op, TL_MatMul) || tl_is_operator(module, op, TL_MatMulInteger)) {
    *wished = wishes_of_product(self, op, value);
  } else if (!row->formula || row->fusion == TL_ANCHOR) {
    wished->feeds_constant = true;
  } else {
    wished->is_used_whole = false;
  }
  if (tl_is_operator(module, op, TL_Gather) && tl_same_value(value, tl_operand(module, op, 0))) {
    tl_call call = tl_call_of(module, op);
    wished->gathered = 1U << tl_axis(&call, tl_attr_int(&call, "axis", 0), tl_in(&call, 0)->rank);
  }
}

/* Tuples, calls and loop states take tensors as they are. */
static void carry(void *user, const tl_edge *edge, void *state) {
  (void)user, (void)edge;
  ((wishes *)state)->is_used_whole = true;
}

tl_layouts tl_solve_layouts(tl_flow *flow) {
  if (!flow->elements) tl_add_element_ranges(flow);
  tl_solve(flow->solver);
  tl_layouts *self = TL_NEW(&flow->arena, tl_layouts, 1);
  *self = (tl_layouts){flow, tl_add_levels(flow), NULL};
  tl_solve(flow->solver);
  self->wishes = tl_add_sparse(flow, &(tl_sparse){.lattice = {sizeof(wishes), .join = join},
                                                  .backward = true,
                                                  .kinds = 1U << TL_TYPE_TENSOR,
                                                  .unknown = &(wishes){.is_used_whole = true},
                                                  .compute = use,
                                                  .carry = carry,
                                                  .user = self});
  tl_solve(flow->solver);
  return *self;
}

/* The axis of a fixed size that fills its bytes best, and is not gathered from; or -1. */
static int best_axis(const tl_module *module, const tl_type *type, int bits, unsigned gathered) {
  const double least_filled = 0.75, gathering = 0.125;
  double best = 0;
  int chosen = -1;
  for (int axis = 0; axis < type->rank; axis++) {
    int64_t size, fields = 8 / bits;
    if (!tl_as_int(module->analyzer, type->dims[axis], &size) || size < 1) continue;
    double filled = (double)size / (ceil((double)size / (double)fields) * (double)fields);
    double score = filled - (gathered >> axis & 1 ? gathering : 0);
    if (filled < least_filled || score <= best) continue;
    best = score;
    chosen = axis;
  }
  return chosen;
}

const tl_bit_layout *tl_layout_of(const tl_layouts *layouts, tl_value value) {
  tl_module *module = layouts->flow->module;
  const tl_type *type = tl_slots_of(layouts->flow, value).type;
  if (type->kind != TL_TYPE_TENSOR || !tl_is_plain_tensor(type) || type->rank == TL_MAX_RANK)
    return NULL;
  const wishes *wished = tl_state(layouts->wishes, layouts->flow->slot_of[value.index]);
  tl_bit_layout layout = {.levels = levels_of(layouts, value),
                          .dtype = type->dtype,
                          .is_used_whole = wished->is_used_whole,
                          .feeds_constant = wished->feeds_constant};
  if (!layout.levels.count) return NULL;
  layout.bits = layout.levels.count <= 2 ? 1 : layout.levels.count <= 4 ? 2 : 4;
  layout.axis = wished->summed ? __builtin_ctz(wished->summed) : -1;
  layout.feeds_product = layout.axis >= 0 && layout.axis < type->rank && layout.bits == 1 &&
                         tl_kind_of(module->analyzer, type->dims[layout.axis]) == TL_EXPR_INT;
  layout.word = layout.feeds_product ? TL_I32 : TL_U8;
  if (!layout.feeds_product) layout.axis = best_axis(module, type, layout.bits, wished->gathered);
  return layout.axis < 0 ? NULL : TL_COPY(&module->arena, &layout, 1);
}

static void print_layout(const tl_printer *printer, const void *fact) {
  const tl_bit_layout *layout = fact;
  tl_text_format(printer->text, "{\"bits\": %d, \"axis\": %d, \"word\": \"%s\", \"values\": [",
                 layout->bits, layout->axis, tl_dtype_of(layout->word)->name);
  for (size_t i = 0; i < layout->levels.count; i++) {
    tl_number level = layout->levels.items[i];
    const char *quote = tl_is_real(layout->dtype) && !isfinite(level.real) ? "\"" : "";
    tl_text_format(printer->text, "%s%s", i ? ", " : "", quote);
    tl_print_number(printer->text, layout->dtype, level);
    tl_text_add(printer->text, quote);
  }
  tl_text_add(printer->text, "]}");
}

/* A copy may have other users, for which the choice is poor; but it is never wrong. */
const tl_fact_key tl_layout_fact = {"layout", TL_ON_VALUES, TL_GUARDED, print_layout, NULL};
