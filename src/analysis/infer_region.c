/* Types the ops that have regions, and closes each region's scope as it leaves it. */
#include "analysis/inference.h"

#include "ir/regions.h"

/* Each retry of a loop repeats those of the loops inside it. After so many in one nest, its states
 * forget all their dimensions at once; and if even that does not end it, inference gives up. */
enum { CAREFUL_RETRIES = 1 << 8, MOST_RETRIES = 1 << 12 };

size_t tl_enter_inferred(tl_inference *in, tl_region region) {
  for (size_t i = 0; i < tl_param_count(in->module, region); i++) {
    tl_define_at(in, tl_param(in->module, region, i),
                 tl_point_of(in, tl_owner(in->module, region)).time);
  }
  tl_enter_region(in->module, region);
  return in->casts.count;
}

/* A cast that was asked for inside may stand outside, and what it says still holds. */
void tl_leave_inferred(tl_inference *in, size_t first_cast) {
  tl_leave_scope(in->analyzer);
  for (size_t i = first_cast; i < in->casts.count; i++) {
    if (tl_parent(in->module, in->casts.items[i]).index)
      tl_assume_after(in->module, in->casts.items[i]);
  }
}

/* Also instantiates the generic definitions that it yields. */
static tl_outcome infer_ops(tl_inference *in, tl_region region) {
  tl_module *module = in->module;
  tl_outcome outcome = tl_infer_region(in, region);
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    tl_set_yield(module, region, i,
                 tl_instantiated(in, tl_yield(module, region, i), region, (tl_op){0}));
  }
  return outcome;
}

/* The type as it is seen from outside the op. NULL, with an error, if it cannot be. */
static const tl_type *closed(tl_inference *in, tl_op op, const tl_type *type, tl_point outside) {
  const tl_type *seen = tl_seen_from(in, type, outside);
  if (seen == type || tl_widens_to(in, type, seen)) return seen;
  tl_type_error(in, op,
                "%s cannot leave its scope: it names a local dimension in a reference or a "
                "function's parameter; declare that dimension as ?",
                tl_show_type(in->module, type));
  return NULL;
}

/* Branches. */

static uint64_t guess_key(const tl_inference *in, tl_op op, size_t position) {
  return tl_pair_key(tl_place_of(in->module, op), (uint32_t)position);
}

/* One branch recurses, so its type depends on the result's. The other's type stands for it, but
 * for the dimensions that earlier attempts have seen vary. */
static tl_outcome guess(tl_inference *in, tl_op op, size_t position, const tl_type *type) {
  tl_value result = tl_result(in->module, op, position);
  if (tl_map_get(&in->guessed, result.index)) return TL_WAITS;
  uint32_t varying = tl_map_get(&in->varying, guess_key(in, op, position));
  const tl_type *wider = tl_forget_dims(in, type, in->can_retry ? varying : UINT32_MAX);
  tl_map_put(in->context, &in->guessed, result.index, 1);
  in->progress++;
  in->pressure = TL_PATIENT;
  return tl_worse(TL_WAITS,
                  tl_give(in, op, position, tl_widens_to(in, type, wider) ? wider : type));
}

static tl_outcome check_guess(tl_inference *in, tl_op op, size_t position, const tl_type *joined) {
  const tl_type *guessed = tl_known(in, tl_result(in->module, op, position));
  if (tl_widens_to(in, joined, guessed)) return TL_DONE;
  uint64_t key = guess_key(in, op, position);
  uint32_t before = tl_map_get(&in->varying, key), varying = 0;
  if (!in->can_retry || before == UINT32_MAX) return tl_fit(in, op, joined, guessed, "this branch");
  /* Those that cannot be kept while all the others are forgotten. Once some are forgotten the
   * positions have shifted, so the rest go too. */
  for (int bit = 0; bit < 32; bit++) {
    if (!tl_widens_to(in, joined, tl_forget_dims(in, guessed, ~(1U << bit)))) varying |= 1U << bit;
  }
  tl_map_put(in->context, &in->varying, key, before || !varying ? UINT32_MAX : varying);
  in->guessed_wrong = true;
  return TL_DONE;
}

static bool has_no_dims(const tl_type *type) {
  return type->kind == TL_TYPE_INT || type->kind == TL_TYPE_BOOL || type == &tl_unit_type;
}

static tl_outcome join_branches(tl_inference *in, tl_op op, size_t position) {
  tl_module *module = in->module;
  const tl_type *types[2];
  for (size_t i = 0; i < 2; i++) {
    types[i] = tl_known(in, tl_yield(module, tl_region_of(module, op, i), position));
    if (!tl_is_hole(types[i])) types[i] = closed(in, op, types[i], tl_point_of(in, op));
    if (!types[i]) return TL_FAILED;
  }
  const tl_type *known = types[tl_is_hole(types[0])];
  if ((tl_is_hole(types[0]) || tl_is_hole(types[1])) && !has_no_dims(known)) {
    if (in->pressure == TL_GUESSING && !tl_is_hole(known)) return guess(in, op, position, known);
    if (in->pressure < TL_EXPECTING) return TL_WAITS;
    for (size_t i = 0; i < 2; i++) types[i] = tl_seen_from(in, types[i], tl_point_of(in, op));
  }
  const tl_type *joined = (in->options.is_graph ? tl_join_loosely : tl_join)(
      in, types[0], types[1], tl_unfold(module, tl_expr_of(module, op, 0)));
  if (!joined) {
    return tl_type_error(in, op, "%sthe branches differ: one is %s, and the other %s",
                         tl_is_collection(types[0]) || tl_is_collection(types[1]) ? "unsupported: "
                                                                                  : "",
                         tl_show_type(module, types[0]), tl_show_type(module, types[1]));
  }
  if (tl_map_get(&in->guessed, tl_result(module, op, position).index)) {
    return check_guess(in, op, position, joined);
  }
  return tl_give(in, op, position, tl_filled(in, joined));
}

tl_outcome tl_infer_side(tl_inference *in, tl_op branch, size_t which) {
  size_t first_cast = tl_enter_inferred(in, tl_region_of(in->module, branch, which));
  tl_outcome outcome = infer_ops(in, tl_region_of(in->module, branch, which));
  tl_leave_inferred(in, first_cast);
  return outcome;
}

tl_outcome tl_infer_if(tl_inference *in, tl_op op) {
  if (tl_check_condition(in, op)) return TL_FAILED;
  bool is_graph = in->options.is_graph && !in->errors.count;
  tl_outcome outcome = is_graph ? tl_infer_graph_sides(in, op) : tl_infer_side(in, op, 0);
  if (!is_graph) outcome = tl_worse(outcome, tl_infer_side(in, op, 1));
  if (op.index == in->spent.index) return outcome;
  for (size_t i = 0; i < tl_parts(in->module, op).result_count && outcome != TL_FAILED; i++) {
    outcome = tl_worse(outcome, join_branches(in, op, i));
  }
  return outcome;
}

/* Loops. A state starts with the type of its first value. If the body changes a dimension, that
 * becomes unknown, and the body is inferred again from a copy. */

typedef struct {
  tl_op op;
  tl_region body;
  size_t first, count; /* of the states among the parameters */
} loop;

static tl_value state_of(const tl_inference *in, const loop *self, size_t position) {
  return tl_param(in->module, self->body, self->first + position);
}

static void set_state(tl_inference *in, const loop *self, size_t position, const tl_type *type) {
  tl_set_type(in->module, state_of(in, self, position), type);
  if (self->first) return;
  tl_set_type(in->module, tl_param(in->module, tl_region_of(in->module, self->op, 0), position),
              type);
}

static bool may_widen(const tl_inference *in, const loop *self, size_t position) {
  return tl_map_get(&in->widening, tl_pair_key(self->op.index, (uint32_t)position));
}

static const tl_type *type_to_try(tl_inference *in, const loop *self, size_t position,
                                  const tl_type *type) {
  if (in->retries <= CAREFUL_RETRIES || !may_widen(in, self, position)) return type;
  const tl_type *widest = tl_forget_dims(in, type, UINT32_MAX);
  return tl_widens_to(in, type, widest) ? widest : type;
}

static void back_up(tl_inference *in, tl_op op) {
  tl_cloner cloner = {.module = in->module};
  tl_map_put(in->context, &in->backups, op.index, tl_clone_op(&cloner, op).index);
  tl_cloner_free(&cloner);
}

static void drop_backup(tl_inference *in, tl_op op) {
  tl_op backup = {tl_map_get(&in->backups, op.index)};
  if (!backup.index) return;
  tl_erase(in->module, backup);
  tl_map_put(in->context, &in->backups, op.index, 0);
}

static tl_outcome start_loop(tl_inference *in, const loop *self) {
  tl_module *module = in->module;
  tl_op op = self->op;
  for (size_t i = 0; i < 2 * self->first; i++) {
    tl_expr bound = tl_expr_of(module, op, i);
    tl_outcome outcome = tl_check_index(in, op, &bound);
    if (outcome) return outcome;
  }
  for (size_t i = 0; i < self->count; i++) {
    if (tl_is_hole(tl_known(in, tl_operand(module, op, i))) && in->pressure < TL_EXPECTING) {
      return TL_WAITS;
    }
  }
  if (self->first) {
    const tl_type *written = tl_type_of(module, tl_param(module, self->body, 0));
    if (written && tl_fit(in, op, &tl_int_type, written, "the counter")) return TL_FAILED;
    tl_define_int(module, tl_param(module, self->body, 0), NULL);
  }
  bool needs_backup = false;
  for (size_t i = 0; i < self->count; i++) {
    const tl_type *type = tl_type_of(module, state_of(in, self, i));
    bool is_written = type != NULL;
    if (tl_read_written(in, op, tl_point_of(in, op), &type) == TL_FAILED ||
        tl_coerce_operand(in, op, i, type, "the state's first value") == TL_FAILED) {
      return TL_FAILED;
    }
    type = tl_filled(in, type);
    if (!is_written && !has_no_dims(type)) {
      tl_map_put(in->context, &in->widening, tl_pair_key(op.index, (uint32_t)i), 1);
      needs_backup = true;
    }
    set_state(in, self, i, type_to_try(in, self, i, type));
  }
  if (needs_backup) back_up(in, op);
  tl_map_put(in->context, &in->started, op.index, 1);
  return TL_DONE;
}

/* Sets `out_wider[i]` if state i has to widen. */
static tl_outcome carry_state(tl_inference *in, const loop *self, const tl_type **out_wider) {
  tl_module *module = in->module;
  tl_outcome outcome = TL_DONE;
  bool can_widen = tl_map_get(&in->backups, self->op.index);
  for (size_t i = 0; i < self->count; i++) {
    const tl_type *state = tl_known(in, state_of(in, self, i));
    const tl_type *next = tl_known(in, tl_yield(module, self->body, i));
    if (can_widen && may_widen(in, self, i) && !tl_is_hole(next) &&
        !tl_widens_to(in, next, state)) {
      const tl_type *wider =
          (in->options.declared_type ? tl_join_loosely : tl_join)(in, state, next, (tl_expr){0});
      if (in->options.is_graph &&
          (!wider || (!in->options.declared_type && wider->kind == TL_TYPE_FOREIGN))) {
        return tl_type_error(in, self->op, "unsupported: a carried value changes from %s to %s",
                             tl_show_type(module, state), tl_show_type(module, next));
      }
      /* An empty sequence takes its tensors' type from the body. */
      if (wider) wider = tl_seen_from(in, wider, tl_point_of(in, self->op));
      if (wider && tl_widens_to(in, state, wider) && !tl_widens_to(in, wider, state))
        out_wider[i] = wider;
    }
    if (out_wider[i]) continue;
    outcome = tl_worse(outcome, tl_coerce_yield(in, self->body, i, state, "the next state"));
  }
  return outcome;
}

static tl_outcome run_loop_body(tl_inference *in, const loop *self, const tl_type **out_wider) {
  tl_outcome outcome = TL_DONE;
  for (size_t i = 0; i < tl_parts(in->module, self->op).region_count; i++) {
    tl_region region = tl_region_of(in->module, self->op, i);
    size_t first_cast = tl_enter_inferred(in, region);
    outcome = tl_worse(outcome, infer_ops(in, region));
    outcome =
        tl_worse(outcome, region.index == self->body.index
                              ? carry_state(in, self, out_wider)
                              : tl_coerce_yield(in, region, 0, &tl_bool_type, "the condition"));
    tl_leave_inferred(in, first_cast);
  }
  return outcome;
}

static bool widen(tl_inference *in, loop *self, const tl_type **wider) {
  bool any = false;
  for (size_t i = 0; i < self->count; i++) any |= wider[i] != NULL;
  if (!any || in->errors.count) return false;
  if (++in->retries > MOST_RETRIES) {
    tl_type_error(in, self->op, "unsupported: the types of too many nested loops' states change");
    return false;
  }
  for (size_t i = 0; i < self->count; i++) {
    if (!wider[i]) wider[i] = tl_known(in, state_of(in, self, i));
  }
  tl_swap_regions(in->module, self->op, (tl_op){tl_map_get(&in->backups, self->op.index)});
  drop_backup(in, self->op);
  self->body = tl_region_of(in->module, self->op, !self->first);
  for (size_t i = 0; i < self->count; i++) {
    set_state(in, self, i, type_to_try(in, self, i, wider[i]));
    wider[i] = NULL;
  }
  back_up(in, self->op);
  return true;
}

tl_outcome tl_infer_loop(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  size_t first = tl_opcode_of(tl_code(module, op))->flow->first_state;
  loop self = {op, tl_region_of(module, op, !first), first, tl_parts(module, op).result_count};
  if (!in->open_loops) in->retries = 0;
  tl_outcome outcome = tl_map_get(&in->started, op.index) ? TL_DONE : start_loop(in, &self);
  if (outcome) return outcome;
  const tl_type **wider = TL_NEW(&module->arena, const tl_type *, self.count);
  in->open_loops++;
  do outcome = run_loop_body(in, &self, wider);
  while (widen(in, &self, wider));
  in->open_loops--;
  bool has_backup = tl_map_get(&in->backups, op.index);
  if (outcome == TL_WAITS && has_backup && !in->pressure) return outcome;
  drop_backup(in, op);
  for (size_t i = 0; i < self.count; i++) {
    outcome = tl_worse(outcome, tl_give(in, op, i, tl_known(in, state_of(in, &self, i))));
  }
  return outcome;
}

/* Closures. */

static tl_outcome start_closure(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_region body = parts.regions[0];
  tl_point outside = tl_point_of(in, op);
  size_t count = tl_param_count(module, body) - 1;
  const tl_type **types = TL_NEW(&module->arena, const tl_type *, count + 1);
  for (size_t i = 0; i <= count; i++) {
    tl_value param = i < count ? tl_param(module, body, i + 1) : (tl_value){0};
    types[i] = i < count ? tl_type_of(module, param) : parts.type_count ? parts.types[0] : NULL;
    if (tl_read_written(in, op, outside, &types[i]) == TL_FAILED) return TL_FAILED;
    if (i == count) break;
    tl_set_type(module, param, types[i]);
    if (tl_seen_from(in, types[i], outside) == types[i]) continue;
    return tl_type_error(in, op,
                         "the type of a closure's parameter cannot name another parameter; "
                         "write ? and use match_cast");
  }
  if (parts.type_count) tl_set_types(module, op, &types[count], 1);
  const tl_type *result = closed(in, op, types[count], outside);
  if (!result) return TL_FAILED;
  tl_set_type(module, tl_param(module, body, 0), tl_function_type(module, types, count, result));
  tl_map_put(in->context, &in->started, op.index, 1);
  return tl_give(in, op, 0, tl_type_of(module, tl_param(module, body, 0)));
}

tl_outcome tl_infer_closure(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  if (!tl_map_get(&in->started, op.index) && start_closure(in, op) == TL_FAILED) return TL_FAILED;
  tl_op_parts parts = tl_parts(module, op);
  tl_region body = parts.regions[0];
  const tl_type *result =
      parts.type_count ? parts.types[0] : tl_type_of(module, tl_param(module, body, 0))->result;
  size_t first_cast = tl_enter_inferred(in, body);
  tl_outcome outcome = infer_ops(in, body);
  if (!outcome || in->pressure >= TL_EXPECTING ||
      !tl_is_hole(tl_known(in, tl_yield(module, body, 0)))) {
    outcome = tl_worse(outcome, tl_coerce_yield(in, body, 0, result, "the closure's result"));
  }
  tl_leave_inferred(in, first_cast);
  return outcome;
}

/* Dataflow blocks. */

static void add_output(tl_inference *in, tl_op op, tl_value local) {
  tl_module *module = in->module;
  size_t count = tl_parts(module, op).result_count;
  tl_value old = tl_result(module, op, 0);
  tl_renew_results(module, op, count + 1);
  for (size_t i = 0; i < count; i++) {
    tl_value from = {old.index + (uint32_t)i};
    tl_set_type(module, tl_result(module, op, i), tl_type_of(module, from));
    tl_replace(module, from, tl_result(module, op, i));
  }
  tl_add_yield(module, tl_region_of(module, op, 0), local);
  tl_set_fact(module, &tl_name_fact, tl_result(module, op, count).index, tl_name_of(module, local));
}

/* Exports or refuses the named locals that the types of the outputs mention. */
static tl_outcome close_outputs(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_region region = tl_region_of(module, op, 0);
  tl_value_list mentions = {0};
  tl_map outputs = {0};
  tl_outcome outcome = TL_DONE;
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    tl_map_put(in->context, &outputs, tl_yield(module, region, i).index, 1);
  }
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    tl_value output = tl_yield(module, region, i);
    if (tl_type_of(module, output))
      tl_type_mentions(module, tl_filled(in, tl_type_of(module, output)), &mentions);
    for (size_t k = 0; k < mentions.count; k++) {
      tl_value local = mentions.items[k];
      const char *name = tl_name_of(module, local), *whose = tl_name_of(module, output);
      if (!name || tl_home(module, local).index != region.index ||
          tl_map_get(&outputs, local.index))
        continue;
      tl_map_put(in->context, &outputs, local.index, 1);
      if (in->options.closing == TL_CLOSE_EXPORT) {
        add_output(in, op, local);
        continue;
      }
      tl_error_at(&in->errors, tl_place_of_value(module, output),
                  "the type of '%s' names '%s', which is local to this dataflow block; add '%s' to "
                  "the block's output",
                  whose ? whose : "an output", name, name);
      outcome = TL_FAILED;
    }
    mentions.count = 0;
  }
  TL_LIST_FREE(in->context, &mentions);
  tl_map_free(in->context, &outputs);
  return outcome;
}

static void carry_symbolic(tl_inference *in, tl_cloner *outward, tl_value inner, tl_value result,
                           tl_point after) {
  tl_module *module = in->module;
  tl_set_fact(module, &tl_constant_fact, result.index, tl_constant_of(module, inner));
  const tl_symbolic *symbolic = tl_get_fact(module, &tl_symbolic_fact, inner.index);
  if (!symbolic) return;
  symbolic = tl_symbolic_fact.rename(outward, symbolic);
  in->mentions.count = 0;
  tl_expr_mentions(module, symbolic->elements, symbolic->count, &in->mentions);
  for (size_t i = 0; i < in->mentions.count; i++) {
    if (!tl_is_visible(in, in->mentions.items[i], after)) return;
  }
  tl_set_fact(module, &tl_symbolic_fact, result.index, symbolic);
}

static tl_outcome give_outputs(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_region region = tl_region_of(module, op, 0);
  size_t count = tl_yield_count(module, region);
  tl_point after = tl_point_of(in, op);
  tl_cloner outward = {.module = module};
  for (size_t i = 0; i < count; i++) {
    tl_value inner = tl_yield(module, region, i), result = tl_result(module, op, i);
    tl_define_at(in, result, after.time);
    if (tl_home(module, inner).index == region.index) tl_clone_as(&outward, inner, result);
    if (tl_known(in, inner) == &tl_int_type) tl_set_type(module, result, &tl_int_type);
  }
  after.time++;
  tl_outcome outcome = TL_DONE;
  for (size_t i = 0; i < count && outcome != TL_FAILED; i++) {
    tl_value inner = tl_yield(module, region, i);
    const tl_type *whole = tl_clone_type(&outward, tl_known(in, inner));
    if (tl_is_hole(whole) && in->pressure < TL_EXPECTING) {
      outcome = TL_WAITS;
      continue;
    }
    const tl_type *type = closed(in, op, whole, after);
    outcome = tl_worse(outcome, type ? tl_give(in, op, i, type) : TL_FAILED);
    carry_symbolic(in, &outward, inner, tl_result(module, op, i), after);
    if (type == whole) continue;
    TL_PUSH(in->context, &in->lost, whole);
    tl_map_put(in->context, &in->before_loss, tl_result(module, op, i).index,
               (uint32_t)in->lost.count);
  }
  tl_cloner_free(&outward);
  return outcome;
}

tl_outcome tl_infer_dataflow(tl_inference *in, tl_op op) {
  tl_closing closing = in->options.closing;
  /* An annotation is unfolded when it is checked, so it is looked at first. */
  if (closing != TL_CLOSE_FOLD && !tl_map_get(&in->started, op.index)) {
    tl_map_put(in->context, &in->started, op.index, 1);
    if (close_outputs(in, op)) return TL_FAILED;
  }
  /* It always runs, so what is learnt inside holds after it. */
  tl_outcome outcome = infer_ops(in, tl_region_of(in->module, op, 0));
  if ((closing == TL_CLOSE_EXPORT || closing == TL_CLOSE_STRICT) && close_outputs(in, op)) {
    return TL_FAILED;
  }
  return tl_worse(outcome, give_outputs(in, op));
}
