/* Type inference: the walk over ops and definitions. See inference.h. */
#include "analysis/inference.h"

#include "analysis/call_graph.h"
#include "analysis/kinds.h"
#include "analysis/scopes.h"
#include "ir/regions.h"
#include "ir/require.h"

/* How often it may look at each op, on average, before it asks for annotations. */
enum { VISITS_PER_OP = 64, VISITS_ANYWAY = 1 << 24 };

tl_outcome tl_type_error(tl_inference *in, tl_op op, const char *format, ...) {
  tl_text message = {.context = in->context};
  uint32_t place = tl_place_of(in->module, op);
  if (!place) tl_text_format(&message, "%s: ", tl_origin_of(in->module, op));
  va_list args;
  va_start(args, format);
  tl_text_vformat(&message, format, args);
  va_end(args);
  tl_error_at(&in->errors, place, "%s", tl_text_string(&message));
  tl_text_free(&message);
  return TL_FAILED;
}

tl_outcome tl_demand(tl_inference *in, tl_op op, tl_expr condition, const char *why) {
  tl_module *module = in->module;
  tl_truth truth = tl_decide(in->analyzer, condition);
  if (truth == TL_FALSE) return tl_type_error(in, op, "%s, which never holds here", why);
  if (truth == TL_TRUE) return TL_DONE;
  tl_establish(module, op, tl_simplify(in->analyzer, condition),
               tl_arena_format(&module->arena, "%s: %s", tl_origin_of(module, op), why));
  return TL_DONE;
}

bool tl_is_finished(const tl_inference *in, tl_op op) {
  return op.index < in->finished.capacity && in->finished.items[op.index];
}

void tl_finish(tl_inference *in, tl_op op) {
  TL_RESERVE(in->context, &in->finished, (size_t)op.index + 1);
  in->finished.items[op.index] = true;
  in->progress++;
}

void tl_define_at(tl_inference *in, tl_value value, uint32_t time) {
  TL_RESERVE(in->context, &in->defined_at, (size_t)value.index + 1);
  in->defined_at.items[value.index] = time;
}

void tl_reach_at(tl_inference *in, tl_op op, uint32_t time) {
  TL_RESERVE(in->context, &in->reached_at, (size_t)op.index + 1);
  in->reached_at.items[op.index] = time;
  for (size_t i = 0; tl_result(in->module, op, i).index; i++) {
    tl_define_at(in, tl_result(in->module, op, i), time);
  }
}

tl_point tl_point_of(const tl_inference *in, tl_op op) {
  return (tl_point){tl_parent(in->module, op), in->reached_at.items[op.index]};
}

void tl_insert(tl_inference *in, tl_region region, tl_op next, tl_op op, uint32_t time) {
  if (next.index) {
    tl_insert_before(in->module, next, op);
  } else {
    tl_append(in->module, region, op);
  }
  tl_reach_at(in, op, time);
  TL_RESERVE(in->context, &in->finished, (size_t)op.index + 1);
  in->finished.items[op.index] = true;
}

/* So that the ops after it can go on. */
static void leave_holes(tl_inference *in, tl_op op, bool has_failed) {
  tl_module *module = in->module;
  for (size_t i = 0; tl_result(module, op, i).index; i++) {
    const tl_type *type = tl_type_of(module, tl_result(module, op, i));
    if (has_failed && type != &tl_int_type) type = NULL;
    tl_read_written(in, op, tl_point_of(in, op), &type);
    tl_set_type(module, tl_result(module, op, i), type);
  }
}

static bool is_reached(const tl_inference *in, tl_op op) {
  return op.index < in->reached_at.capacity && in->reached_at.items[op.index];
}

/* An operator's rule puts typed ops before it, such as those that read its sizes from a tensor.
 * Without a time, they would seem to be in scope from the start of their region. */
static void reach_inserted(tl_inference *in, tl_op op, size_t first_new) {
  for (tl_op made = tl_previous(in->module, op); made.index >= first_new;
       made = tl_previous(in->module, made)) {
    if (is_reached(in, made)) continue;
    tl_reach_at(in, made, tl_point_of(in, op).time - 1);
    tl_finish(in, made);
  }
}

tl_outcome tl_visit(tl_inference *in, tl_op op) {
  static tl_op_rule *const rules[TL_OP_COUNT] = {
      [TL_OP_CONSTANT] = tl_infer_constant,
      [TL_OP_OPERATOR] = tl_infer_operator,
      [TL_OP_IF] = tl_infer_if,
      [TL_OP_INDEX] = tl_infer_index,
      [TL_OP_SIGN] = tl_infer_sign,
      [TL_OP_ELEMENT] = tl_infer_element,
      [TL_OP_COPY] = tl_infer_copy,
      [TL_OP_TUPLE] = tl_infer_tuple,
      [TL_OP_FIELD] = tl_infer_field,
      [TL_OP_MATCH_CAST] = tl_infer_match_cast,
      [TL_OP_CHECK] = tl_check_condition,
      [TL_OP_DATAFLOW] = tl_infer_dataflow,
      [TL_OP_LOOP] = tl_infer_loop,
      [TL_OP_WHILE] = tl_infer_loop,
      [TL_OP_CLOSURE] = tl_infer_closure,
      [TL_OP_GLOBAL] = tl_infer_global,
      [TL_OP_CALL] = tl_infer_call,
      [TL_OP_APPLY] = tl_infer_apply,
      [TL_OP_NEW_REF] = tl_infer_new_ref,
      [TL_OP_READ_REF] = tl_infer_ref_access,
      [TL_OP_WRITE_REF] = tl_infer_ref_access,
      [TL_OP_PRINT] = tl_infer_print,
  };
  /* Odd times are left for what is inserted. */
  if (!is_reached(in, op)) tl_reach_at(in, op, in->time += 2);
  size_t first_new = in->module->ops.count;
  tl_op_rule *rule = rules[tl_code(in->module, op)];
  tl_outcome outcome = rule ? rule(in, op) : tl_type_error(in, op, "this op is already lowered");
  if (tl_code(in->module, op) == TL_OP_OPERATOR) reach_inserted(in, op, first_new);
  if (outcome) leave_holes(in, op, outcome == TL_FAILED);
  if (outcome != TL_WAITS) tl_finish(in, op);
  return outcome;
}

/* Walks the blocks that were finished before, for what their checks and casts say. */
static void assume_after(tl_inference *in, tl_op op, bool is_new) {
  if (!is_new && tl_code(in->module, op) == TL_OP_DATAFLOW) {
    TL_EACH_OP (in->module, tl_region_of(in->module, op, 0), inner) assume_after(in, inner, false);
  }
  if (!in->errors.count) tl_assume_after(in->module, op);
}

tl_outcome tl_infer_from(tl_inference *in, tl_op first) {
  tl_outcome outcome = TL_DONE;
  for (tl_op op = first, next; op.index; op = next) {
    bool is_new = !tl_is_finished(in, op);
    in->visits++;
    if (is_new && tl_visit(in, op) == TL_WAITS) outcome = TL_WAITS;
    assume_after(in, op, is_new);
    if (in->has_new_work) outcome = TL_WAITS;
    next = tl_next(in->module, op);
    if (op.index == in->spent.index) tl_erase(in->module, op);
  }
  return outcome;
}

tl_outcome tl_infer_region(tl_inference *in, tl_region region) {
  return tl_infer_from(in, tl_first(in->module, region));
}

/* Definitions. */

static void check_contract(tl_inference *in, tl_op def) {
  for (size_t i = 0; i < tl_condition_count(in->module, def); i++) {
    tl_expr condition = tl_condition(in->module, def, i);
    tl_check_index(in, def, &condition);
  }
}

/* A model's outputs are its yields, whatever passes make of them. */
static bool keeps_result_type(const tl_module *module, tl_op def) {
  return tl_parts(module, def).type_count || !tl_output_name(module, def, 0);
}

static void start_definition(tl_inference *in, tl_op def) {
  tl_module *module = in->module;
  tl_region body = tl_body(module, def);
  in->def = def;
  tl_reach_at(in, def, in->time += 2);
  for (size_t i = 0; i < tl_param_count(module, body); i++) {
    tl_value param = tl_param(module, body, i);
    const tl_type *type = tl_type_of(module, param);
    tl_define_at(in, param, in->time);
    tl_read_written(in, def, (tl_point){module->top, 0}, &type);
    tl_set_type(module, param, type);
  }
  check_contract(in, def);
  if (!keeps_result_type(module, def)) return;
  tl_op_parts parts = tl_parts(module, def);
  const tl_type *result = parts.type_count ? parts.types[0] : NULL;
  tl_read_written(in, def, (tl_point){body, in->time + 1}, &result);
  tl_set_types(module, def, &result, 1);
}

static tl_outcome return_result(tl_inference *in, tl_op def, tl_outcome body_outcome) {
  tl_module *module = in->module;
  tl_region body = tl_body(module, def);
  const tl_type *result = tl_filled(in, tl_result_type(module, def));
  size_t count = tl_yield_count(module, body);
  const char *what =
      tl_arena_format(&module->arena, "the result of '%s'", tl_function_name(module, def));
  if (count != 1 && result->hole) {
    const tl_type **holes = TL_NEW(&module->arena, const tl_type *, count);
    for (size_t i = 0; i < count; i++) holes[i] = tl_new_hole(in, (tl_point){body, in->time});
    tl_fill(in, result, tl_tuple_type(module, holes, count));
    result = tl_filled(in, result);
  }
  tl_outcome outcome = TL_DONE;
  for (size_t i = 0; i < count; i++) {
    const tl_type *expected = count == 1 ? result : result->items[i];
    const tl_type *actual = tl_known(in, tl_yield(module, body, i));
    if (tl_is_hole(actual) && body_outcome && in->pressure < TL_EXPECTING) continue;
    /* Nothing that runs gets the result of the program itself, so that may stay generic. */
    if (actual->kind == TL_TYPE_FORALL && expected->hole && !in->options.must_run &&
        def.index == tl_main_function(module).index) {
      tl_fill(in, expected, actual);
    }
    outcome = tl_worse(outcome, tl_coerce_yield(in, body, i, expected, what));
  }
  return outcome;
}

static void visit_definition(tl_inference *in, tl_op def) {
  tl_module *module = in->module;
  in->def = def;
  in->has_new_work = false;
  tl_enter_region(module, tl_body(module, def));
  tl_outcome outcome = tl_infer_region(in, tl_body(module, def));
  if (keeps_result_type(module, def)) outcome = tl_worse(outcome, return_result(in, def, outcome));
  if (in->options.is_graph && !in->options.declared_type && !outcome && !in->errors.count)
    tl_finish_graph_outputs(in, def);
  bool is_finished = outcome == TL_FAILED || (outcome == TL_DONE && !in->has_new_work);
  in->progress += in->has_new_work;
  tl_leave_scope(in->analyzer);
  if (is_finished && !in->errors.count) tl_restate_types(module, def);
  if (is_finished && !in->errors.count) tl_prune_contract(module, def);
  if (is_finished) tl_finish(in, def);
}

/* Returns whether all are finished. */
static bool infer_until_stuck(tl_inference *in, const tl_op *defs, size_t count, tl_pressure most) {
  for (in->pressure = TL_PATIENT; !tl_enough_errors(&in->errors) && !in->guessed_wrong;) {
    size_t before = in->progress, left = 0;
    for (size_t i = 0; i < count; i++) {
      if (!tl_is_finished(in, defs[i])) visit_definition(in, defs[i]);
      left += !tl_is_finished(in, defs[i]);
    }
    if (!left) return true;
    if (in->visits > VISITS_PER_OP * in->module->ops.count + VISITS_ANYWAY && !in->errors.count) {
      tl_type_error(in, in->def, "inference takes too long; annotate the parameters of closures");
      return false;
    }
    /* After an error, settling for less would only find its echoes. */
    if (in->progress != before &&
        in->visits <= VISITS_PER_OP * in->module->ops.count + VISITS_ANYWAY) {
      in->pressure = TL_PATIENT;
    } else if (in->pressure == most || in->errors.count) {
      return false;
    } else {
      in->pressure++;
    }
  }
  return false;
}

static bool is_annotated(const tl_module *module, tl_op def) {
  for (size_t i = 0; i < tl_input_count(module, def); i++) {
    const tl_type *type = tl_type_of(module, tl_input(module, def, i));
    if (!type || tl_has_holes(type)) return false;
  }
  return true;
}

static void restore(tl_inference *in, tl_op def, tl_op backup) {
  tl_op_parts parts = tl_parts(in->module, backup);
  tl_swap_regions(in->module, def, backup);
  tl_change_op(in->module, def, &parts);
  in->finished.items[def.index] = false;
}

/* A recursive definition's result is guessed. If that turns out too precise, it starts again from a
 * copy. One whose parameters its callers decide is left for when those are inferred. */
static void infer_component(tl_inference *in, const tl_op *defs, tl_component component) {
  tl_module *module = in->module;
  bool is_ready = true, guesses = false;
  for (size_t i = 0; i < component.count; i++) {
    is_ready &= is_annotated(module, defs[i]);
    guesses |= component.is_recursive && !tl_parts(module, defs[i]).type_count;
  }
  in->can_retry = is_ready && guesses;
  tl_op *backups = TL_NEW(&module->arena, tl_op, component.count);
  do {
    in->guessed_wrong = false;
    for (size_t i = 0; i < component.count; i++) {
      tl_cloner cloner = {.module = module};
      if (in->can_retry) backups[i] = tl_clone_op(&cloner, defs[i]);
      tl_cloner_free(&cloner);
      start_definition(in, defs[i]);
    }
    infer_until_stuck(in, defs, component.count, is_ready ? TL_GUESSING : TL_PATIENT);
    for (size_t i = 0; in->can_retry && i < component.count; i++) {
      TL_RESERVE(in->context, &in->finished, (size_t)defs[i].index + 1);
      if (in->guessed_wrong) restore(in, defs[i], backups[i]);
      tl_erase(module, backups[i]);
    }
  } while (in->guessed_wrong);
  in->can_retry = false;
}

static void infer_definitions(tl_inference *in, tl_op first) {
  tl_module *module = in->module;
  tl_call_graph graph = tl_find_call_graph(module, first);
  for (size_t i = 0; i < graph.components.count; i++) {
    tl_component component = graph.components.items[i];
    infer_component(in, graph.defs.items + component.first, component);
  }
  infer_until_stuck(in, graph.defs.items, graph.defs.count,
                    module->has_free_variables ? TL_EXPECTING : TL_DEFAULTING);
  tl_summarise_effects(module, &graph);
  for (tl_op def = first; def.index; def = tl_next(module, def)) {
    tl_check_dataflow(&in->errors, def);
    if (!in->errors.count) tl_settle(in, def);
  }
  tl_call_graph_free(module, &graph);
}

static void free_inference(tl_inference *in) {
  tl_map *maps[] = {&in->named,   &in->before_loss, &in->renamed_dims,
                    &in->backups, &in->widening,    &in->started,
                    &in->guessed, &in->varying,     &in->spent_globals};
  for (size_t i = 0; i < TL_COUNT(maps); i++) tl_map_free(in->context, maps[i]);
  const void *lists[] = {in->defined_at.items, in->reached_at.items, in->finished.items,
                         in->holes.items,      in->lost.items,       in->casts.items,
                         in->mentions.items};
  for (size_t i = 0; i < TL_COUNT(lists); i++) tl_free(in->context, lists[i]);
}

bool tl_infer(tl_module *module, const tl_infer_options *options) {
  tl_inference in = {module, module->context, module->analyzer, *options,
                     .errors = {.module = module}};
  if (options->loosely) tl_loosen_contracts(module);
  tl_op first = options->first.index ? options->first : tl_first(module, module->top);
  if (options->first.index) {
    TL_EACH_OP (module, module->top, def) tl_finish(&in, def);
  }
  for (tl_op def = first; def.index; def = tl_next(module, def)) {
    if (options->first.index) in.finished.items[def.index] = false;
    tl_check_kinds(&in.errors, def);
  }
  tl_check_kind(&in.errors, module->lone_type_place, module->lone_type, TL_SORT_TYPE);
  if (options->must_run) tl_check_runnable(&in);
  if (!in.errors.count) infer_definitions(&in, first);
  free_inference(&in);
  return tl_finish_errors(&in.errors);
}
