/* What ONNX allows of branches, and the language does not: a side that could never be typed, and
 * sides that differ in rank.
 *
 * A side that is sure to fail gives way to a check. That often shows only in the ops after the
 * branch, so those are tried on each side. If both sides live, the ops move into them, as far as
 * the difference reaches. A model that is to be written again gets an unknown rank instead. */
#include "analysis/inference.h"

#include "ir/regions.h"
#include "ir/require.h"
#include "ops/compose.h"
#include "ops/families.h"

#include <string.h>

enum { LONGEST_TRIAL = 1 << 10, LONGEST_LIST = 64, MOST_MOVED_OPS = 1 << 16, DEEPEST_BRANCH = 64 };

static bool is_foreign(const tl_module *module, tl_value value) {
  const tl_type *type = tl_type_of(module, value);
  return type && type->kind == TL_TYPE_FOREIGN;
}

/* Before `next`, or last in the region of `op`. */
static void place_for(tl_module *module, tl_op op, tl_op next, tl_op made) {
  if (next.index) {
    tl_insert_before(module, next, made);
  } else {
    tl_append(module, tl_parent(module, op), made);
  }
}

/* A branch that ends a side with an unknown rank is typed again when ops come to follow it. */
static void reopen(tl_inference *in, tl_region side) {
  tl_module *module = in->module;
  tl_op last = tl_last(module, side);
  if (in->options.declared_type || tl_code(module, last) != TL_OP_IF) return;
  bool varies = false;
  for (size_t i = 0; tl_result(module, last, i).index; i++)
    varies |= is_foreign(module, tl_result(module, last, i));
  if (!varies) return;
  for (size_t i = 0; tl_result(module, last, i).index; i++)
    tl_set_type(module, tl_result(module, last, i), NULL);
  in->finished.items[last.index] = false;
}

static tl_outcome take_side(tl_inference *in, tl_op op, size_t which) {
  tl_module *module = in->module;
  tl_region side = tl_region_of(module, op, which);
  tl_op next = tl_next(module, op);
  reopen(in, side);
  TL_EACH_OP (module, side, inner) {
    tl_detach(module, inner);
    place_for(module, op, next, inner);
  }
  for (size_t i = 0; i < tl_yield_count(module, side); i++) {
    tl_value yield = tl_yield(module, side, i);
    tl_op copy =
        tl_new_op(module, &(tl_op_parts){TL_OP_COPY, TL_OPERANDS(yield), .result_count = 1});
    tl_copy_origin(module, op, copy);
    place_for(module, op, next, copy);
    tl_replace(module, tl_result(module, op, i), tl_result(module, copy, 0));
  }
  in->spent = op;
  return TL_DONE;
}

static tl_expr condition_of(tl_inference *in, tl_op op) {
  return tl_unfold(in->module, tl_expr_of(in->module, op, 0));
}

/* `cause` says why the side fails. */
static tl_outcome rule_out(tl_inference *in, tl_op op, size_t which, const char *cause) {
  tl_expr condition = which ? condition_of(in, op) : tl_not(in->analyzer, condition_of(in, op));
  tl_establish(in->module, op, tl_simplify(in->analyzer, condition),
               tl_arena_format(&in->module->arena, "%s: one branch cannot run: %.*s",
                               tl_origin_of(in->module, op), (int)strcspn(cause, "\n"), cause));
  return take_side(in, op, !which);
}

/* Takes back all errors, and returns their text. NULL if there are none. */
static const char *withdraw_errors(tl_inference *in) {
  if (!in->errors.count) return NULL;
  in->errors.count = 0;
  return tl_text_finish(&in->errors.text, &in->module->arena);
}

/* What tenlo lacks says nothing about whether the model would run. */
static bool is_fault(const char *errors) { return errors && !strstr(errors, "unsupported"); }

/* The ops that follow a branch in its region, and what they make of each side. */

typedef struct {
  tl_inference *in;
  tl_op op;
  tl_map forms[2]; /* a value to its form on each side, if it was tried */
  tl_map varies;
  tl_value_list uses;
} sequel;

/* Two values of one form can share a type that later operators accept. Never 0. */
static uint32_t form_of(const tl_module *module, const tl_type *type) {
  int64_t shape[TL_MAX_RANK], count = 0;
  if (tl_is_collection(type))
    return type->count ? form_of(module, tl_tensor_type((tl_module *)module, TL_F32,
                                                        type->items[0]->rank, type->items[0]->dims))
                       : 1;
  bool is_list = type->rank == 1 && type->dtype == TL_I64 && type->dims[0].index &&
                 tl_fixed_shape(module, type, shape, &count) && count <= LONGEST_LIST;
  return 2 + (uint32_t)type->rank + (is_list ? (uint32_t)(count + 1) * TL_MAX_RANK : 0);
}

static void note_forms(sequel *self, size_t which, tl_cloner *cloner, tl_op op) {
  tl_module *module = self->in->module;
  for (size_t i = 0; tl_result(module, op, i).index; i++) {
    tl_value result = tl_result(module, op, i), copy = tl_clone_use(cloner, result);
    if (is_foreign(module, copy)) continue;
    tl_map_put(module->context, &self->forms[which], result.index,
               form_of(module, tl_known(self->in, copy)));
  }
}

static tl_cloner cloner_into(tl_module *module, tl_op op, tl_region side) {
  tl_cloner cloner = {.module = module};
  for (size_t i = 0; i < tl_yield_count(module, side); i++) {
    tl_clone_as(&cloner, tl_result(module, op, i), tl_yield(module, side, i));
  }
  return cloner;
}

/* Types copies of the ops at the end of one side, and erases them. Returns the errors, if any. */
static const char *try_sequel(sequel *self, size_t which) {
  tl_inference *in = self->in;
  tl_module *module = in->module;
  tl_region side = tl_region_of(module, self->op, which);
  tl_op last = tl_last(module, side), next = tl_next(module, self->op);
  tl_cloner cloner = cloner_into(module, self->op, side);
  size_t first_cast = tl_enter_inferred(in, side);
  tl_infer_region(in, side);
  note_forms(self, which, &cloner, self->op);
  in->is_trial = true;
  in->ranks_varied = false;
  for (size_t i = 0; i < tl_yield_count(module, side); i++) {
    in->ranks_varied |= !in->options.declared_type && is_foreign(module, tl_yield(module, side, i));
  }
  for (int count = 0; next.index && count < LONGEST_TRIAL && !in->ranks_varied;
       count++, next = tl_next(module, next)) {
    tl_op copy = tl_clone_op(&cloner, next);
    tl_append(module, side, copy);
    if (tl_infer_from(in, copy) || in->errors.count) break;
    if (!in->ranks_varied) note_forms(self, which, &cloner, next);
  }
  const char *errors = withdraw_errors(in);
  in->is_trial = false;
  while (tl_last(module, side).index != last.index) tl_erase(module, tl_last(module, side));
  tl_leave_inferred(in, first_cast);
  tl_cloner_free(&cloner);
  return errors;
}

/* A result that was not tried is taken to vary if the op's operands do. */
static void note_variation(sequel *self, tl_op op, bool operands_vary) {
  tl_module *module = self->in->module;
  for (size_t i = 0; tl_result(module, op, i).index; i++) {
    uint32_t result = tl_result(module, op, i).index;
    uint32_t first = tl_map_get(&self->forms[0], result),
             second = tl_map_get(&self->forms[1], result);
    tl_map_put(module->context, &self->varies, result,
               first && second ? first != second : operands_vary);
  }
}

static bool uses_vary(sequel *self) {
  bool varies = false;
  while (self->uses.count) varies |= tl_map_get(&self->varies, TL_POP(&self->uses).index);
  return varies;
}

static void add_yields(sequel *self) {
  tl_module *module = self->in->module;
  tl_region region = tl_parent(module, self->op);
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    TL_PUSH(module->context, &self->uses, tl_yield(module, region, i));
  }
}

/* The first op from which on nothing varies, or none. */
static tl_op end_of_variation(sequel *self) {
  tl_module *module = self->in->module;
  tl_op end = tl_next(module, self->op);
  note_variation(self, self->op, true);
  for (tl_op op = end; op.index; op = tl_next(module, op)) {
    tl_captures(module, op, &self->uses);
    if (!uses_vary(self)) continue;
    note_variation(self, op, true);
    end = tl_next(module, op);
  }
  add_yields(self);
  return uses_vary(self) ? (tl_op){0} : end;
}

/* The results of `ops` that are used from `end` on. */
static tl_value_list still_used(sequel *self, const tl_op_list *ops, tl_op end) {
  tl_module *module = self->in->module;
  tl_map used = {0};
  tl_value_list values = {0};
  for (tl_op op = end; op.index; op = tl_next(module, op)) tl_captures(module, op, &self->uses);
  add_yields(self);
  while (self->uses.count) tl_map_put(module->context, &used, TL_POP(&self->uses).index, 1);
  for (size_t k = 0; k < ops->count; k++) {
    for (size_t i = 0; tl_result(module, ops->items[k], i).index; i++) {
      tl_value result = tl_result(module, ops->items[k], i);
      if (tl_map_get(&used, result.index)) TL_PUSH(module->context, &values, result);
    }
  }
  tl_map_free(module->context, &used);
  return values;
}

/* `ops` is the branch, and then those that move into its sides. A new branch before `end` gives
 * `results`. */
static void absorb(tl_inference *in, const tl_op_list *ops, const tl_value_list *results,
                   tl_op end) {
  tl_module *module = in->module;
  tl_op op = ops->items[0];
  tl_op_parts parts = tl_parts(module, op);
  for (size_t which = 0; which < 2; which++) {
    tl_region side = parts.regions[which];
    tl_cloner cloner = cloner_into(module, op, side);
    reopen(in, side);
    for (size_t k = 1; k < ops->count; k++)
      tl_append(module, side, tl_clone_op(&cloner, ops->items[k]));
    tl_keep_yields(module, side, TL_NEW(&module->arena, bool, parts.result_count));
    for (size_t i = 0; i < results->count; i++)
      tl_add_yield(module, side, tl_clone_use(&cloner, results->items[i]));
    tl_cloner_free(&cloner);
  }
  parts.result_count = results->count;
  tl_op wider = tl_remake_op(module, op, &parts);
  tl_detach(module, wider);
  place_for(module, op, end, wider);
  for (size_t i = 0; i < results->count; i++)
    tl_replace(module, results->items[i], tl_result(module, wider, i));
  for (size_t k = 1; k < ops->count; k++) tl_erase(module, ops->items[k]);
  in->spent = op;
}

static size_t depth_of(const tl_module *module, tl_op op) {
  size_t depth = 0;
  for (; op.index; op = tl_owner(module, tl_parent(module, op))) depth++;
  return depth;
}

/* Constants stay outside, so that no weight is stored twice. */
static tl_outcome move_sequel(sequel *self) {
  tl_inference *in = self->in;
  tl_module *module = in->module;
  tl_op end = end_of_variation(self);
  tl_op_list ops = {0};
  for (tl_op op = self->op; op.index != end.index; op = tl_next(module, op)) {
    if (tl_code(module, op) != TL_OP_CONSTANT) TL_PUSH(in->context, &ops, op);
  }
  tl_value_list results = still_used(self, &ops, end);
  size_t before = module->ops.count;
  if (ops.count > 1 || results.count < tl_parts(module, self->op).result_count)
    absorb(in, &ops, &results, end);
  in->moved_ops += module->ops.count - before;
  TL_LIST_FREE(in->context, &ops);
  TL_LIST_FREE(in->context, &results);
  if (in->moved_ops <= MOST_MOVED_OPS && depth_of(module, self->op) <= DEEPEST_BRANCH)
    return TL_DONE;
  return tl_type_error(in, self->op,
                       "unsupported: the ranks vary in too many ways; fix a dimension");
}

static tl_outcome settle_ranks(tl_inference *in, tl_op op) {
  sequel self = {in, .op = op};
  const char *errors[] = {try_sequel(&self, 0), NULL};
  errors[1] = try_sequel(&self, 1);
  size_t failing = is_fault(errors[1]);
  tl_outcome outcome = is_fault(errors[0]) != is_fault(errors[1])
                           ? rule_out(in, op, failing, errors[failing])
                       : in->options.declared_type ? TL_DONE
                                                   : move_sequel(&self);
  tl_map *maps[] = {&self.forms[0], &self.forms[1], &self.varies};
  for (size_t i = 0; i < TL_COUNT(maps); i++) tl_map_free(in->context, maps[i]);
  TL_LIST_FREE(in->context, &self.uses);
  return outcome;
}

/* Branches. */

static bool ranks_vary(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
    const tl_type *first = tl_known(in, tl_yield(module, tl_region_of(module, op, 0), i));
    const tl_type *second = tl_known(in, tl_yield(module, tl_region_of(module, op, 1), i));
    if (first->kind == TL_TYPE_FOREIGN || second->kind == TL_TYPE_FOREIGN) {
      if (!in->options.declared_type) return true;
    } else if (first->dtype == second->dtype && first->rank != second->rank) {
      return true;
    }
  }
  return false;
}

tl_outcome tl_infer_graph_sides(tl_inference *in, tl_op op) {
  tl_truth truth = tl_decide(in->analyzer, condition_of(in, op));
  if (truth != TL_UNKNOWN) return take_side(in, op, truth == TL_FALSE);
  const char *errors[2];
  tl_outcome outcome = TL_DONE;
  for (size_t which = 0; which < 2; which++) {
    outcome = tl_worse(outcome, tl_infer_side(in, op, which));
    errors[which] = withdraw_errors(in);
  }
  size_t failing = !errors[0];
  if (is_fault(errors[failing]) && !errors[!failing])
    return rule_out(in, op, failing, errors[failing]);
  for (size_t which = 0; which < 2; which++) {
    if (errors[which]) tl_error_at(&in->errors, 0, "%s", errors[which]);
  }
  if (in->errors.count) return TL_FAILED;
  if (outcome || !ranks_vary(in, op)) return outcome;
  in->ranks_varied = true;
  return in->is_trial ? TL_DONE : settle_ranks(in, op);
}

bool tl_split_by_rank(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_expr condition = tl_rank_depends_on(module, op);
  if (!condition.index) return false;
  tl_region sides[2];
  for (size_t which = 0; which < 2; which++) {
    tl_cloner cloner = {.module = module};
    tl_op copy = tl_clone_op(&cloner, op);
    sides[which] = tl_new_region(module);
    tl_append(module, sides[which], copy);
    tl_add_yield(module, sides[which], tl_result(module, copy, 0));
    tl_cloner_free(&cloner);
  }
  tl_op branch =
      tl_new_op(module, &(tl_op_parts){TL_OP_IF, .expr_count = 1, .exprs = &condition,
                                       .region_count = 2, .regions = sides, .result_count = 1});
  tl_copy_origin(module, op, branch);
  place_for(module, op, tl_next(module, op), branch);
  tl_replace(module, tl_result(module, op, 0), tl_result(module, branch, 0));
  in->spent = op;
  return true;
}

static tl_value add_cast(tl_module *module, tl_op op, tl_op next, tl_value value, tl_dtype dtype) {
  tl_op cast = tl_new_op(
      module, &(tl_op_parts){TL_OP_OPERATOR, TL_Cast, TL_NEWEST_OPSET, TL_OPERANDS(value),
                             TL_ATTRS(tl_int_attr(module, "to", dtype)), .result_count = 1});
  tl_copy_origin(module, op, cast);
  place_for(module, op, next, cast);
  return tl_result(module, cast, 0);
}

bool tl_widen_layer(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_op_parts parts = tl_parts(module, op);
  const tl_type *first = tl_type_of(module, tl_operand(module, op, 0));
  if (tl_row_of(module, op)->routine != &tl_recur_routine || !first ||
      (first->dtype != TL_F16 && first->dtype != TL_BF16))
    return false;
  tl_op next = tl_next(module, op), wide = tl_new_op(module, &parts);
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (operand.index && tl_dtype_in(module, operand) == first->dtype)
      tl_set_operand(module, wide, i, add_cast(module, op, next, operand, TL_F32));
  }
  tl_copy_origin(module, op, wide);
  place_for(module, op, next, wide);
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_replace(module, tl_result(module, op, i),
               add_cast(module, op, next, tl_result(module, wide, i), first->dtype));
  }
  in->spent = op;
  return true;
}

/* Outputs. One of unknown rank is a result of a branch, whose sides may be such in turn. */

static tl_value yield_for(tl_module *module, tl_value result, size_t which, size_t *out_position) {
  tl_op branch = tl_definer(module, result);
  *out_position = result.index - tl_result(module, branch, 0).index;
  return tl_yield(module, tl_region_of(module, branch, which), *out_position);
}

static int highest_rank(tl_module *module, tl_value value) {
  size_t position;
  if (!is_foreign(module, value)) return tl_type_of(module, value)->rank;
  int first = highest_rank(module, yield_for(module, value, 0, &position));
  int second = highest_rank(module, yield_for(module, value, 1, &position));
  return first > second ? first : second;
}

static void give_room(tl_inference *in, tl_value result, int rank) {
  tl_module *module = in->module;
  tl_op branch = tl_definer(module, result);
  for (size_t which = 0, position; which < 2; which++) {
    tl_value yield = yield_for(module, result, which, &position);
    if (is_foreign(module, yield)) {
      give_room(in, yield, rank);
    } else {
      tl_call call = {module, in->analyzer, branch, .region = tl_region_of(module, branch, which)};
      yield = tl_emit(&call, TL_AnyRank,
                      (tl_op_parts){TL_OPERANDS(tl_with_named_dims(in, yield)),
                                    TL_ATTRS(tl_int_attr(module, "most", rank))});
      tl_set_yield(module, call.region, position, yield);
    }
    tl_set_type(module, result, tl_type_of(module, yield));
  }
}

void tl_finish_graph_outputs(tl_inference *in, tl_op def) {
  tl_module *module = in->module;
  for (size_t i = 0; i < tl_output_count(module, def); i++) {
    tl_value output = tl_output(module, def, i);
    const tl_type *type = tl_type_of(module, output);
    if (type->kind == TL_TYPE_FOREIGN && type->element) {
      give_room(in, output, highest_rank(module, output));
    } else if (type->kind != TL_TYPE_TENSOR && in->options.must_run) {
      tl_error_at(&in->errors, 0, "unsupported: the output '%s' is a sequence or an optional",
                  tl_output_name(module, def, i));
    }
  }
}
