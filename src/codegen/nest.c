/* Loop nests, from the formulas of a group's operators.
 *
 * A nest has two loops: over rows, which the threads share, and along a row. It takes as many axes
 * into the row as leave every offset linear in the inner counter, so that loop can be vectorised.
 * Each element is built outside the loops that its position does not mention, which is what makes a
 * normalisation compute its mean once for each row. */
#include "codegen/loop_passes.h"
#include "codegen/lowering.h"
#include "ir/regions.h"
#include "passes/fuse_ops.h"

enum { SHORTEST_PIECE = 4, SHORTEST_ROW = 8, TYPICAL_WINDOW = 3 };

static tl_value read_operand(void *user, tl_builder *at, tl_value tensor, const tl_expr *index) {
  return tl_nest_element(user, at, tensor, index);
}

static tl_value build_element(tl_nest *nest, tl_builder *at, tl_value value, const tl_expr *index) {
  tl_module *module = at->module;
  const tl_type *type = tl_type_of(module, value);
  const tl_tensor *constant = tl_constant_of(module, value);
  if (constant && tl_element_count(constant) == 1) {
    return tl_literal(at, type->dtype, tl_load_number(type->dtype, constant->data, 0));
  }
  tl_op op = tl_definer(module, value);
  bool is_member = nest->root.index && tl_same_value(tl_group_of(module, value), nest->root);
  if (is_member || tl_is_inline(module, op))
    return tl_build_element(at, op, index, read_operand, nest);
  tl_strided view = tl_view_of(nest->lowering, value);
  return tl_load(at, view.memory, tl_offset_in(nest->lowering, &view, type, index));
}

tl_value tl_nest_element(tl_nest *nest, tl_builder *at, tl_value value, const tl_expr *index) {
  if (tl_same_value(value, nest->given)) return nest->given_element;
  size_t rank = (size_t)tl_type_of(at->module, value)->rank;
  tl_frame *inner = at->frame, *frame = tl_outermost_frame(at, index, rank);
  uint32_t key[2 + TL_MAX_RANK] = {frame->region.index, value.index};
  for (size_t axis = 0; axis < rank; axis++) key[2 + axis] = index[axis].index;
  size_t key_size = (2 + rank) * sizeof *key;
  tl_value element = {tl_dict_get(&nest->built, key, key_size)};
  if (element.index) return element;
  at->frame = frame;
  element = build_element(nest, at, value, index);
  at->frame = inner;
  tl_dict_put(at->module->context, &nest->built, key, key_size, element.index);
  return element;
}

void tl_nest_free(tl_nest *nest) { tl_dict_free(nest->lowering->module->context, &nest->built); }

/* A row is the axes from `first_axis` on, or one of the pieces of `piece` elements of that. If
 * `rotated`, the loops take the last axis first, and `first_axis` counts in that order. */
typedef struct {
  int first_axis;
  int64_t piece;
  bool rotated;
} schedule;

static void dims_in_loop_order(const tl_type *type, bool rotated, tl_expr *out_dims) {
  for (int axis = 0; axis < type->rank; axis++) {
    out_dims[(axis + rotated) % type->rank] = type->dims[axis];
  }
}

static tl_op build_nest(tl_lowering *self, const tl_group *group, const tl_strided *destination,
                        schedule plan) {
  tl_module *module = self->module;
  tl_analyzer *analyzer = self->analyzer;
  const tl_type *type = tl_type_of(module, group->root);
  tl_expr dims[TL_MAX_RANK];
  dims_in_loop_order(type, plan.rotated, dims);
  const tl_expr *row_dims = dims + plan.first_axis;
  int row_rank = type->rank - plan.first_axis;
  tl_expr zero = tl_int(analyzer, 0), one = tl_int(analyzer, 1);
  tl_expr whole = tl_product(analyzer, row_dims, row_rank);
  tl_expr length = plan.piece ? tl_int(analyzer, plan.piece) : whole;
  tl_expr pieces = plan.piece ? tl_simplify(analyzer, tl_div(analyzer, whole, length)) : one;
  tl_expr rows = tl_mul(analyzer, tl_product(analyzer, dims, plan.first_axis), pieces);
  bool one_row = tl_is_int(analyzer, rows, 1);

  tl_region region = tl_new_region(module);
  tl_expr begin = tl_define_int(module, tl_add_param(module, region), "begin");
  tl_expr end = tl_define_int(module, tl_add_param(module, region), "end");
  tl_builder at = tl_build_in(module, region);
  tl_expr row = one_row ? zero : tl_begin_loop(&at, "row", begin, end);
  tl_expr column = tl_begin_loop(&at, "column", one_row ? begin : zero, one_row ? end : length);
  tl_expr looped[TL_MAX_RANK], index[TL_MAX_RANK];
  tl_unflatten(analyzer, tl_div(analyzer, row, pieces), dims, plan.first_axis, looped);
  tl_expr along = tl_add(analyzer, tl_mul(analyzer, tl_mod(analyzer, row, pieces), length), column);
  tl_unflatten(analyzer, along, row_dims, row_rank, looped + plan.first_axis);
  for (int axis = 0; axis < type->rank; axis++)
    index[axis] = looped[(axis + plan.rotated) % type->rank];

  tl_nest nest = {.lowering = self, .root = group->ops.count ? group->root : (tl_value){0}};
  tl_value element = tl_nest_element(&nest, &at, group->root, index);
  tl_nest_free(&nest);
  tl_store(&at, destination->memory, tl_offset_in(self, destination, type, index), element);
  tl_end_for(&at);
  if (!one_row) tl_end_for(&at);

  /* Without elements there are no rows either, so nothing that was hoisted runs. */
  tl_expr count = tl_select(analyzer, tl_eq(analyzer, length, zero), zero, rows);
  tl_expr exprs[] = {tl_simplify(analyzer, one_row ? length : count), one};
  tl_attr grain = tl_int_attr(module, "grain", one_row ? TL_WIDEST_VECTOR : 1);
  return tl_new_op(module,
                   &(tl_op_parts){TL_OP_PARALLEL, .expr_count = 2, .exprs = exprs, .attr_count = 1,
                                  .attrs = &grain, .region_count = 1, .regions = &region});
}

/* What keeps a nest from being vectorised. */
typedef struct {
  tl_module *module;
  tl_op loop; /* the inner one that the walk is in */
  bool is_irregular;
  int64_t divisor; /* the least number that the counter is divided by, or 0 */
} inspection;

static void note_divisors(inspection *found, tl_expr offset, tl_expr counter) {
  tl_analyzer *analyzer = found->module->analyzer;
  tl_expr_list terms = {0};
  tl_subterms(analyzer, offset, &terms);
  for (size_t i = 0; i < terms.count; i++) {
    tl_expr term = terms.items[i];
    tl_expr_kind kind = tl_kind_of(analyzer, term);
    int64_t divisor;
    if (kind != TL_EXPR_DIV && kind != TL_EXPR_MOD) continue;
    if (!tl_as_int(analyzer, tl_arg(analyzer, term, 1), &divisor)) continue;
    if (found->divisor && found->divisor < divisor) continue;
    if (tl_mentions(analyzer, term, counter)) found->divisor = divisor;
  }
  TL_LIST_FREE(found->module->context, &terms);
}

static void inspect(void *user, tl_op op) {
  inspection *found = user;
  tl_module *module = found->module;
  if (tl_is_inner_loop(module, op)) found->loop = op;
  if (!found->loop.index ||
      !tl_encloses(module, tl_region_of(module, found->loop, 0), tl_parent(module, op)))
    return;
  tl_expr counter = tl_counter_of(module, found->loop), stride;
  tl_opcode code = tl_code(module, op);
  found->is_irregular |= code == TL_OP_TO_INDEX;
  if (!tl_op_mentions(module, op, counter)) return;
  bool is_offset = code == TL_OP_LOAD || code == TL_OP_STORE;
  if (is_offset && tl_stride_along(module, op, counter, &stride)) return;
  found->is_irregular = true;
  if (is_offset) note_divisors(found, tl_expr_of(module, op, 0), counter);
}

static inspection simplify_and_inspect(tl_module *module, tl_op kernel) {
  inspection found = {.module = module};
  tl_region region = tl_region_of(module, kernel, 0);
  tl_simplify_kernel(module, kernel);
  tl_enter_region(module, region);
  tl_walk_in_context(module, region, inspect, &found);
  tl_leave_scope(module->analyzer);
  return found;
}

/* About how many ops one pass through a region runs. */
static tl_expr cost_of(tl_module *module, tl_region region, tl_region kernel) {
  tl_analyzer *analyzer = module->analyzer;
  tl_expr cost = tl_int(analyzer, 0);
  TL_EACH_OP (module, region, op) {
    tl_op_parts parts = tl_parts(module, op);
    tl_expr own =
        parts.region_count ? cost_of(module, parts.regions[0], kernel) : tl_int(analyzer, 1);
    bool is_loop = parts.code == TL_OP_FOR || parts.code == TL_OP_REDUCE;
    /* The loop over the kernel's own range is not counted. */
    if (is_loop && (parts.code == TL_OP_REDUCE || region.index != kernel.index)) {
      tl_expr trips = tl_sub(analyzer, parts.exprs[1], parts.exprs[0]);
      if (!tl_is_outside(module, trips, kernel)) trips = tl_int(analyzer, TYPICAL_WINDOW);
      own = tl_mul(analyzer, own, trips);
    }
    cost = tl_add(analyzer, cost, own);
  }
  return tl_simplify(analyzer, cost);
}

/* The nest, if all its offsets are linear. Otherwise none. */
static tl_op regular_nest(tl_lowering *self, const tl_group *group, const tl_strided *destination,
                          schedule plan, int64_t *out_divisor) {
  tl_op kernel = build_nest(self, group, destination, plan);
  inspection found = simplify_and_inspect(self->module, kernel);
  *out_divisor = found.divisor;
  if (!found.is_irregular) return kernel;
  tl_erase(self->module, kernel);
  return (tl_op){0};
}

static bool is_short(tl_analyzer *analyzer, tl_expr size) {
  return tl_bounds_of(analyzer, size).high < SHORTEST_ROW;
}

static bool suits_pieces(tl_analyzer *analyzer, tl_expr size, int64_t piece) {
  return piece >= SHORTEST_PIECE &&
         tl_proves_equal(analyzer, tl_mod(analyzer, size, tl_int(analyzer, piece)),
                         tl_int(analyzer, 0));
}

/* The regular nest with the longest rows in one order of the axes, or none. */
static tl_op longest_rows(tl_lowering *self, const tl_group *group, const tl_strided *destination,
                          bool rotated) {
  tl_analyzer *analyzer = self->analyzer;
  const tl_type *type = tl_type_of(self->module, group->root);
  tl_expr dims[TL_MAX_RANK], size = {0};
  dims_in_loop_order(type, rotated, dims);
  schedule plan = {.rotated = rotated};
  int64_t divisor = 0;
  for (int axis = 0; axis < type->rank; axis++) {
    if (tl_is_int(analyzer, dims[axis], 1)) continue;
    size = tl_product(analyzer, dims + axis, type->rank - axis);
    if (is_short(analyzer, size)) return (tl_op){0};
    plan.first_axis = axis;
    tl_op kernel = regular_nest(self, group, destination, plan, &divisor);
    if (kernel.index) return kernel;
  }
  /* A counter that is divided by a number runs through pieces of that size in a regular way. */
  if (!size.index || !suits_pieces(analyzer, size, divisor)) return (tl_op){0};
  plan.piece = divisor;
  return regular_nest(self, group, destination, plan, &divisor);
}

static tl_op best_nest(tl_lowering *self, const tl_group *group, const tl_strided *destination) {
  const tl_type *type = tl_type_of(self->module, group->root);
  int last = type->rank ? type->rank - 1 : 0;
  tl_op kernel = longest_rows(self, group, destination, false);
  /* A short last axis, such as the colours of an image, cannot fill a vector. */
  if (!kernel.index && last && is_short(self->analyzer, type->dims[last])) {
    kernel = longest_rows(self, group, destination, true);
  }
  if (kernel.index) return kernel;
  while (last && tl_is_int(self->analyzer, type->dims[last], 1)) last--;
  kernel = build_nest(self, group, destination, (schedule){.first_axis = last});
  tl_simplify_kernel(self->module, kernel);
  return kernel;
}

void tl_lower_to_nest(tl_lowering *self, const tl_group *group, const tl_strided *destination) {
  tl_module *module = self->module;
  const tl_type *type = tl_type_of(module, group->root);
  if (tl_is_int(self->analyzer, tl_product(self->analyzer, type->dims, type->rank), 0)) return;
  tl_op kernel = best_nest(self, group, destination);
  tl_region region = tl_region_of(module, kernel, 0);
  tl_expr exprs[] = {tl_expr_of(module, kernel, 0), cost_of(module, region, region)};
  tl_set_exprs(module, kernel, exprs, TL_COUNT(exprs));
  tl_add_step(self, group, kernel);
}
