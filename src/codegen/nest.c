/* Loop nests, from the formulas of a group's operators.
 *
 * A nest loops over rows, which the threads share, and along a row. It takes as many axes
 * into the row as leave every offset linear in the inner counter, so that loop can be vectorised.
 * Each element is built outside the loops that its position does not mention, which is what makes a
 * normalisation compute its mean once for each row. */
#include "codegen/loop_passes.h"
#include "codegen/lowering.h"
#include "ir/regions.h"
#include "passes/group_ops.h"

#include <string.h>

enum { SHORTEST_PIECE = 4, SHORTEST_ROW = 8, LONG_ROW = 64, TYPICAL_WINDOW = 3 };

static tl_value read_operand(void *user, tl_builder *at, tl_value tensor, const tl_expr *index) {
  return tl_nest_element(user, at, tensor, index);
}

static bool is_member(const tl_nest *nest, tl_value value) {
  return nest->root.index && tl_same_value(tl_group_of(nest->lowering->module, value), nest->root);
}

static tl_value build_element(tl_nest *nest, tl_builder *at, tl_value value, const tl_expr *index) {
  tl_module *module = at->module;
  const tl_type *type = tl_type_of(module, value);
  const tl_tensor *constant = tl_constant_of(module, value);
  if (constant && tl_element_count(constant) == 1) {
    return tl_literal(at, type->dtype, tl_load_number(type->dtype, constant->data, 0));
  }
  tl_op op = tl_definer(module, value);
  if (is_member(nest, value) || tl_is_inline(module, op))
    return tl_build_element(at, op, index, read_operand, nest);
  tl_strided view = tl_view_of(nest->lowering, value);
  return tl_load(at, view.memory, tl_offset_in(nest->lowering, &view, type, index));
}

tl_value tl_nest_element(tl_nest *nest, tl_builder *at, tl_value value, const tl_expr *index) {
  if (tl_same_value(value, nest->given)) return nest->given_element;
  size_t rank = (size_t)tl_type_of(at->module, value)->rank;
  /* What may need the given element stays beside it, even at a fixed position. */
  bool stays = nest->given.index && is_member(nest, value);
  tl_frame *inner = at->frame, *frame = stays ? inner : tl_outermost_frame(at, index, rank);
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

/* What a nest computes: `value`, which the group makes or reads. */
typedef struct {
  tl_lowering *lowering;
  const tl_group *group;
  tl_value value;
  const tl_strided *destination;
} task;

/* A row is the axes from `first_axis` on. With `piece` it is so many neighbours among those, and
 * with `phases` every so many-th. If `rotated`, the last axis is not in the row, and `first_axis`
 * counts in the order of the loops. With `by_lines`, the rows along the axis before have a loop of
 * their own. */
typedef struct {
  int first_axis;
  int64_t piece, phases;
  bool rotated, by_lines;
} schedule;

/* The axis that comes at a place in the order of the loops. Rotating puts the last axis just before
 * the row, so that a thread writes what lies together while it is in the cache. */
static int axis_at(int place, int rank, schedule plan) {
  if (!plan.rotated || place < plan.first_axis - 1) return place;
  return place == plan.first_axis - 1 ? rank - 1 : place - 1;
}

static void dims_in_loop_order(const tl_type *type, schedule plan, tl_expr *out_dims) {
  for (int place = 0; place < type->rank; place++)
    out_dims[place] = type->dims[axis_at(place, type->rank, plan)];
}

/* Opens loops over the rows [begin, end) of `count` axes, one over lines and one along a line. The
 * first takes the divisions that find a row's position. */
static void begin_lines(tl_builder *at, tl_expr begin, tl_expr end, const tl_expr *dims, int count,
                        tl_expr *out_index) {
  tl_analyzer *analyzer = at->module->analyzer;
  tl_expr zero = tl_int(analyzer, 0), length = dims[count - 1];
  tl_expr last =
      tl_min(analyzer, tl_ceildiv(analyzer, end, length), tl_product(analyzer, dims, count - 1));
  tl_expr line =
      tl_begin_loop(at, "line", tl_max(analyzer, tl_div(analyzer, begin, length), zero), last);
  tl_unflatten(analyzer, line, dims, count - 1, out_index);
  tl_expr start = tl_mul(analyzer, line, length);
  out_index[count - 1] =
      tl_begin_loop(at, "row", tl_max(analyzer, tl_sub(analyzer, begin, start), zero),
                    tl_min(analyzer, tl_sub(analyzer, end, start), length));
}

static void store_element(const task *job, tl_builder *at, const tl_expr *index) {
  const tl_type *type = tl_type_of(at->module, job->value);
  tl_nest nest = {.lowering = job->lowering,
                  .root = job->group->ops.count ? job->group->root : (tl_value){0}};
  tl_value element = tl_nest_element(&nest, at, job->value, index);
  tl_nest_free(&nest);
  tl_store(at, job->destination->memory, tl_offset_in(job->lowering, job->destination, type, index),
           element);
}

static tl_op build_nest(const task *job, schedule plan) {
  tl_module *module = job->lowering->module;
  tl_analyzer *analyzer = module->analyzer;
  const tl_type *type = tl_type_of(module, job->value);
  tl_expr dims[TL_MAX_RANK], outer[TL_MAX_RANK + 1], looped[TL_MAX_RANK + 1], index[TL_MAX_RANK];
  dims_in_loop_order(type, plan, dims);
  int outer_rank = plan.first_axis, row_rank = type->rank - plan.first_axis;
  tl_expr zero = tl_int(analyzer, 0), one = tl_int(analyzer, 1);
  tl_expr length = tl_product(analyzer, dims + plan.first_axis, row_rank), parts = one;
  memcpy(outer, dims, (size_t)outer_rank * sizeof *dims);
  if (plan.piece || plan.phases) {
    tl_expr factor = tl_int(analyzer, plan.piece ? plan.piece : plan.phases);
    tl_expr rest = tl_simplify(analyzer, tl_div(analyzer, length, factor));
    length = plan.piece ? factor : rest;
    outer[outer_rank++] = parts = plan.piece ? rest : factor;
  }
  tl_expr rows = tl_product(analyzer, outer, outer_rank);
  bool one_row = tl_is_int(analyzer, rows, 1);

  tl_region region = tl_new_region(module);
  tl_expr begin = tl_define_int(module, tl_add_param(module, region), "begin");
  tl_expr end = tl_define_int(module, tl_add_param(module, region), "end");
  tl_builder at = tl_build_in(module, region);
  if (plan.by_lines) {
    begin_lines(&at, begin, end, outer, outer_rank, looped);
  } else {
    tl_unflatten(analyzer, one_row ? zero : tl_begin_loop(&at, "row", begin, end), outer,
                 outer_rank, looped);
  }
  tl_expr along = tl_begin_loop(&at, "column", one_row ? begin : zero, one_row ? end : length);
  if (plan.piece)
    along = tl_add(analyzer, tl_mul(analyzer, looped[plan.first_axis], length), along);
  if (plan.phases)
    along = tl_add(analyzer, tl_mul(analyzer, along, parts), looped[plan.first_axis]);
  tl_unflatten(analyzer, along, dims + plan.first_axis, row_rank, looped + plan.first_axis);
  for (int place = 0; place < type->rank; place++)
    index[axis_at(place, type->rank, plan)] = looped[place];
  store_element(job, &at, index);
  while (at.frame->outer) tl_end_for(&at);

  /* Without elements there are no rows either, so nothing that was hoisted runs. */
  tl_expr count = tl_select(analyzer, tl_eq(analyzer, length, zero), zero, rows);
  tl_expr exprs[] = {tl_simplify(analyzer, one_row ? length : count), one};
  tl_attr grain = tl_int_attr(module, "grain", one_row ? TL_WIDEST_VECTOR : 1);
  tl_op kernel = tl_new_op(module, &(tl_op_parts){TL_OP_PARALLEL, .expr_count = 2, .exprs = exprs,
                                                  .attr_count = 1, .attrs = &grain,
                                                  .region_count = 1, .regions = &region});
  tl_simplify_kernel(module, kernel);
  return kernel;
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

static inspection inspect_nest(tl_module *module, tl_op kernel) {
  inspection found = {.module = module};
  tl_region region = tl_region_of(module, kernel, 0);
  tl_enter_region(module, region);
  tl_walk_in_context(module, region, inspect, &found);
  tl_leave_scope(module->analyzer);
  return found;
}

/* Whether some index takes a division by a size that is no number, for each row. */
static bool divides_rows(tl_module *module, tl_op kernel) {
  tl_analyzer *analyzer = module->analyzer;
  tl_op rows = tl_last(module, tl_region_of(module, kernel, 0));
  if (tl_is_inner_loop(module, rows)) return false;
  tl_op_list ops = {0};
  tl_expr_list terms = {0};
  tl_nested_ops(module, tl_region_of(module, rows, 0), &ops);
  for (size_t i = 0; i < ops.count; i++) {
    tl_op_parts parts = tl_parts(module, ops.items[i]);
    for (size_t e = 0; e < parts.expr_count; e++) tl_subterms(analyzer, parts.exprs[e], &terms);
  }
  bool divides = false;
  for (size_t i = 0; i < terms.count && !divides; i++) {
    tl_expr_kind kind = tl_kind_of(analyzer, terms.items[i]);
    divides = (kind == TL_EXPR_DIV || kind == TL_EXPR_MOD) &&
              tl_kind_of(analyzer, tl_arg(analyzer, terms.items[i], 1)) != TL_EXPR_INT &&
              tl_mentions(analyzer, terms.items[i], tl_counter_of(module, rows));
  }
  TL_LIST_FREE(module->context, &ops);
  TL_LIST_FREE(module->context, &terms);
  return divides;
}

/* About how many ops one pass through a region runs. */
static tl_expr cost_of(tl_module *module, tl_region region, tl_region kernel) {
  tl_analyzer *analyzer = module->analyzer;
  tl_expr cost = tl_int(analyzer, 0);
  TL_EACH_OP (module, region, op) {
    tl_op_parts parts = tl_parts(module, op);
    tl_expr own =
        parts.region_count ? cost_of(module, parts.regions[0], kernel) : tl_int(analyzer, 1);
    /* The loops over the kernel's own range are not counted. */
    if (parts.code == TL_OP_REDUCE ||
        (tl_is_inner_loop(module, op) && region.index != kernel.index)) {
      tl_expr trips = tl_sub(analyzer, parts.exprs[1], parts.exprs[0]);
      if (!tl_is_outside(module, trips, kernel)) trips = tl_int(analyzer, TYPICAL_WINDOW);
      own = tl_mul(analyzer, own, trips);
    }
    cost = tl_add(analyzer, cost, own);
  }
  return tl_simplify(analyzer, cost);
}

/* The nest, if all its offsets are linear. Otherwise none. */
static tl_op regular_nest(const task *job, schedule plan, int64_t *out_divisor) {
  tl_module *module = job->lowering->module;
  tl_op kernel = build_nest(job, plan);
  inspection found = inspect_nest(module, kernel);
  *out_divisor = found.divisor;
  if (!found.is_irregular) return kernel;
  tl_erase(module, kernel);
  return (tl_op){0};
}

static bool is_short(tl_analyzer *analyzer, tl_expr size) {
  return tl_bounds_of(analyzer, size).high < SHORTEST_ROW;
}

/* The regular nest with the longest rows in one order of the axes, or none. */
static tl_op longest_rows(const task *job, schedule *plan) {
  tl_analyzer *analyzer = job->lowering->analyzer;
  const tl_type *type = tl_type_of(job->lowering->module, job->value);
  tl_expr dims[TL_MAX_RANK], size = {0};
  schedule tried = *plan;
  int64_t divisor = 0;
  for (int axis = plan->first_axis; axis < type->rank; axis++) {
    tried.first_axis = axis;
    dims_in_loop_order(type, tried, dims);
    if (tl_is_int(analyzer, dims[axis], 1)) continue;
    tl_expr longer = tl_product(analyzer, dims + axis, type->rank - axis);
    if (is_short(analyzer, longer)) break;
    size = longer;
    tl_op kernel = regular_nest(job, *plan = tried, &divisor);
    if (kernel.index) return kernel;
  }
  /* A counter that is divided by a number runs in a regular way through pieces of that size, and
   * from one piece to the next. */
  tl_expr zero = tl_int(analyzer, 0);
  if (!size.index || divisor < 2 ||
      !tl_proves_equal(analyzer, tl_mod(analyzer, size, tl_int(analyzer, divisor)), zero))
    return (tl_op){0};
  tl_op kernel = {0};
  int64_t ignored;
  plan->piece = divisor;
  if (divisor >= SHORTEST_ROW) return regular_nest(job, *plan, &ignored);
  schedule phased = *plan;
  phased.piece = 0;
  phased.phases = divisor;
  kernel = regular_nest(job, phased, &ignored);
  if (kernel.index) *plan = phased;
  return kernel.index || divisor < SHORTEST_PIECE ? kernel : regular_nest(job, *plan, &ignored);
}

static tl_op best_nest(const task *job) {
  tl_module *module = job->lowering->module;
  const tl_type *type = tl_type_of(module, job->value);
  int last = type->rank ? type->rank - 1 : 0;
  schedule plan = {0};
  tl_op kernel = longest_rows(job, &plan);
  /* A short last axis, such as the colours of an image, cannot fill a vector. */
  if (!kernel.index && last && is_short(module->analyzer, type->dims[last])) {
    plan = (schedule){.first_axis = last, .rotated = true};
    while (plan.first_axis > 1 &&
           tl_bounds_of(module->analyzer,
                        tl_product(module->analyzer, type->dims + plan.first_axis - 1,
                                   type->rank - plan.first_axis))
                   .high < LONG_ROW)
      plan.first_axis--;
    kernel = longest_rows(job, &plan);
  }
  if (!kernel.index) {
    while (last && tl_is_int(module->analyzer, type->dims[last], 1)) last--;
    kernel = build_nest(job, plan = (schedule){.first_axis = last});
  }
  if (plan.first_axis + (plan.piece || plan.phases) < 2 || !divides_rows(module, kernel))
    return kernel;
  tl_erase(module, kernel);
  plan.by_lines = true;
  return build_nest(job, plan);
}

void tl_lower_part_to_nest(tl_lowering *self, const tl_group *group, tl_value part,
                           const tl_strided *destination) {
  tl_module *module = self->module;
  const tl_type *type = tl_type_of(module, part);
  if (tl_is_int(self->analyzer, tl_product(self->analyzer, type->dims, type->rank), 0)) return;
  tl_op kernel = best_nest(&(task){self, group, part, destination});
  tl_region region = tl_region_of(module, kernel, 0);
  tl_expr exprs[] = {tl_expr_of(module, kernel, 0), cost_of(module, region, region)};
  tl_set_exprs(module, kernel, exprs, TL_COUNT(exprs));
  tl_add_step(self, group, kernel);
}

void tl_lower_to_nest(tl_lowering *self, const tl_group *group, const tl_strided *destination) {
  tl_lower_part_to_nest(self, group, group->root, destination);
}
