/* Walks a function op by op: branches, loops and calls. It keeps its position in the frame, and
 * finds the way out of a region from the IR, so it never recurses. */
#include "interp/interp.h"

#include "interp/machine.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "ops/compose.h"

static tl_rt_code run_frame;

/* Preparing. */

static void prepare_region(tl_machine *machine, tl_storage *storage, tl_region region);
static tl_prepared *prepared(tl_machine *machine, tl_op function);

static tl_region build_operator(tl_machine *machine, tl_storage *storage, tl_op op) {
  tl_module *module = machine->module;
  tl_call call = tl_call_of(module, op);
  if (call.row->formula) return tl_formula_region(module, op);
  call.region = tl_new_region(module);
  const tl_value *results = tl_compose(&call);
  for (size_t i = 0; i < tl_out_count(&call); i++) tl_add_yield(module, call.region, results[i]);
  prepare_region(machine, storage, call.region);
  return call.region;
}

static void prepare_op(tl_machine *machine, tl_storage *storage, tl_op op) {
  tl_module *module = machine->module;
  tl_op_parts parts = tl_parts(module, op);
  TL_PUSH(module->context, &machine->notes, tl_make_note(machine, op));
  tl_map_put(module->context, &machine->note_of, op.index, (uint32_t)machine->notes.count);
  for (size_t i = 0; i < parts.result_count; i++) tl_slot_of(storage, tl_result(module, op, i));
  if (parts.code == TL_OP_CLOSURE) {
    prepared(machine, op);
    return;
  }
  if (parts.code == TL_OP_LOOP) tl_slot_of_op(storage, op);
  for (size_t i = 0; i < parts.region_count; i++) {
    tl_enter_region(module, parts.regions[i]);
    prepare_region(machine, storage, parts.regions[i]);
    tl_leave_scope(module->analyzer);
  }
  if (parts.code != TL_OP_OPERATOR || tl_row_of(module, op)->routine) return;
  tl_region built = build_operator(machine, storage, op);
  TL_PUSH(module->context, &machine->built, built);
  tl_map_put(module->context, &machine->built_for, op.index, built.index);
  tl_map_put(module->context, &machine->built_for, tl_pair_key(1, built.index), op.index);
}

static void prepare_region(tl_machine *machine, tl_storage *storage, tl_region region) {
  tl_module *module = machine->module;
  for (size_t i = 0; i < tl_param_count(module, region); i++) {
    tl_slot_of(storage, tl_param(module, region, i));
  }
  TL_EACH_OP (module, region, op) {
    prepare_op(machine, storage, op);
    tl_assume_after(module, op);
  }
  tl_find_endings(storage, region);
}

static tl_prepared *prepared(tl_machine *machine, tl_op function) {
  tl_module *module = machine->module;
  uint32_t known = tl_map_get(&machine->function_of, function.index);
  if (known) return machine->functions.items[known - 1];
  tl_prepared *made = TL_NEW(&machine->arena, tl_prepared, 1);
  *made = (tl_prepared){{run_frame, 0}, function, tl_new_storage(module, function)};
  TL_PUSH(module->context, &machine->functions, made);
  tl_map_put(module->context, &machine->function_of, function.index,
             (uint32_t)machine->functions.count);
  tl_enter_region(module, tl_region_of(module, function, 0));
  prepare_region(machine, &made->storage, tl_region_of(module, function, 0));
  tl_leave_scope(module->analyzer);
  made->function.slot_count = made->storage.slot_count;
  return made;
}

/* Running. */

/* The op that runs next in a region, or none at its end. No region means that the frame stops. */
typedef struct {
  tl_region region;
  tl_op op;
} position;

static const position stopped = {{0}, {0}};

static void release(const tl_activation *self, tl_value value) {
  tl_rt_release(&self->machine->run, tl_slots(self, value),
                tl_slots_for(tl_type_of(self->module, value)));
}

static void release_all(const tl_activation *self, const tl_value *values) {
  for (; values->index; values++) release(self, *values);
}

static position enter(const tl_activation *self, tl_region region) {
  const tl_observer *observer = self->machine->observer;
  for (size_t i = 0; observer && i < tl_param_count(self->module, region); i++) {
    observer->see(observer->user, self, tl_param(self->module, region, i));
  }
  release_all(self, tl_never_used(self->storage, region));
  return (position){region, tl_first(self->module, region)};
}

static position after(const tl_activation *self, tl_op op) {
  const tl_observer *observer = self->machine->observer;
  for (size_t i = 0; observer && i < tl_parts(self->module, op).result_count; i++) {
    observer->see(observer->user, self, tl_result(self->module, op, i));
  }
  release_all(self, tl_ended_by(self->storage, op));
  return (position){tl_parent(self->module, op), tl_next(self->module, op)};
}

/* Between the rounds of a loop its results hold the state. A body takes it over from them. */
static position enter_with_state(const tl_activation *self, tl_op loop, size_t which) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, loop);
  size_t first = tl_opcode_of(parts.code)->flow->first_state;
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_value state = tl_result(module, loop, i);
    tl_hold_value(self, tl_slots(self, tl_param(module, parts.regions[which], first + i)), state);
    if (which + 1 == parts.region_count) release(self, state);
  }
  return enter(self, parts.regions[which]);
}

static tl_rt_slot *counter_of(const tl_activation *self, tl_op loop) {
  return tl_slots(self, tl_param(self->module, tl_region_of(self->module, loop, 0), 0));
}

static position next_round(const tl_activation *self, tl_op loop) {
  bool has_ended =
      tl_code(self->module, loop) == TL_OP_LOOP &&
      counter_of(self, loop)->number >= self->slots[tl_slot_of_op(self->storage, loop)].number;
  return has_ended ? after(self, loop) : enter_with_state(self, loop, 0);
}

static position start_loop(tl_activation *self, tl_op loop) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, loop);
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_hold_value(self, tl_slots(self, tl_result(module, loop, i)), tl_operand(module, loop, i));
  }
  for (size_t i = 0; i < parts.expr_count; i++) {
    int64_t bound;
    if (!tl_compute_int(self, loop, parts.exprs[i], &bound)) return stopped;
    *(i ? self->slots + tl_slot_of_op(self->storage, loop) : counter_of(self, loop)) =
        tl_rt_number(bound);
  }
  return next_round(self, loop);
}

static position leave(tl_activation *self, tl_region region) {
  tl_module *module = self->module;
  tl_op owner = tl_owner(module, region);
  if (!owner.index)
    owner.index = tl_map_get(&self->machine->built_for, tl_pair_key(1, region.index));
  tl_op_parts parts = tl_parts(module, owner);
  if (parts.code == TL_OP_WHILE && region.index == parts.regions[0].index) {
    bool goes_on = tl_slots(self, tl_yield(module, region, 0))->number;
    return goes_on ? enter_with_state(self, owner, 1) : after(self, owner);
  }
  bool returns = tl_opcode_of(parts.code)->flow->runs == TL_WHEN_CALLED;
  tl_rt_slot *to = returns ? self->machine->run.frame->results : NULL;
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    if (!returns) to = tl_slots(self, tl_result(module, owner, i));
    to = tl_hold_value(self, to, tl_yield(module, region, i));
  }
  release_all(self, tl_ended_with(self->storage, region));
  if (returns) {
    tl_rt_return(&self->machine->run);
    return stopped;
  }
  if (parts.code == TL_OP_LOOP) counter_of(self, owner)->number++;
  return tl_opcode_of(parts.code)->flow->carries_state ? next_round(self, owner)
                                                       : after(self, owner);
}

static bool make_closure(tl_activation *self, tl_op op, tl_op function) {
  tl_module *module = self->module;
  const tl_prepared *callee = prepared(self->machine, function);
  const tl_value_list *captures = &callee->storage.captures;
  tl_rt_slot *out = tl_slots(self, tl_result(module, op, 0));
  if (!tl_rt_new_record(&self->machine->run, out, (int64_t)tl_record_size(&callee->storage),
                        tl_note_on(self->machine, op))) {
    return false;
  }
  tl_rt_slot *fields = tl_rt_fields(*out);
  *fields++ = (tl_rt_slot){.function = &callee->function};
  for (size_t i = 0; i < captures->count; i++)
    fields = tl_hold_value(self, fields, captures->items[i]);
  return true;
}

static void start_call(tl_activation *self, tl_op op) {
  tl_module *module = self->module;
  tl_rt_run *run = &self->machine->run;
  tl_op_parts parts = tl_parts(module, op);
  tl_rt_slot *out = tl_slots(self, tl_result(module, op, 0)), *to;
  const char *place = tl_note_on(self->machine, op);
  bool is_direct = parts.code == TL_OP_CALL;
  run->frame->resume = (int)op.index;
  if (is_direct) {
    to = tl_rt_call(run, &prepared(self->machine, tl_callee(module, op))->function, out, place);
  } else {
    to = tl_rt_apply(run, tl_slots(self, tl_operand(module, op, 0)), out, place);
  }
  if (!to) return;
  for (size_t i = 0; i < parts.expr_count; i++) {
    int64_t dim;
    if (!tl_compute_int(self, op, parts.exprs[i], &dim)) return;
    *to++ = tl_rt_number(dim);
  }
  for (size_t i = !is_direct; i < parts.operand_count; i++) {
    to = tl_hold_value(self, to, tl_operand(module, op, i));
  }
}

static position run_op(tl_activation *self, tl_op op) {
  tl_module *module = self->module;
  const tl_operator *row = tl_row_of(module, op);
  if (row && row->composition) return enter(self, tl_built_for(self->machine, op));
  int64_t holds;
  switch (tl_code(module, op)) {
  case TL_OP_DATAFLOW: return enter(self, tl_region_of(module, op, 0));
  case TL_OP_IF:
    if (!tl_compute_int(self, op, tl_expr_of(module, op, 0), &holds)) return stopped;
    return enter(self, tl_region_of(module, op, !holds));
  case TL_OP_LOOP:
  case TL_OP_WHILE: return start_loop(self, op);
  case TL_OP_CALL:
  case TL_OP_APPLY: start_call(self, op); return stopped;
  case TL_OP_CLOSURE: return make_closure(self, op, op) ? after(self, op) : stopped;
  case TL_OP_GLOBAL:
    return make_closure(self, op, tl_callee(module, op)) ? after(self, op) : stopped;
  default: return tl_run_simple_op(self, op) ? after(self, op) : stopped;
  }
}

static position step(tl_activation *self, position at) {
  return at.op.index ? run_op(self, at.op) : leave(self, at.region);
}

static void run_frame(tl_rt_run *run, tl_rt_frame *frame) {
  tl_machine *machine = (tl_machine *)run;
  tl_prepared *function = (tl_prepared *)frame->function;
  tl_activation self = {machine, machine->module, &function->storage, frame->slots};
  position at = frame->resume ? after(&self, (tl_op){(uint32_t)frame->resume})
                              : enter(&self, tl_region_of(self.module, function->op, 0));
  while (at.region.index) at = step(&self, at);
}

/* Whole runs. */

static void *allocate_block(void *context, size_t size) { return tl_alloc(context, size, 1); }
static void free_block(void *context, void *block) { tl_free(context, block); }

static void *allocate_spilled(void *spill, size_t size) { return tl_spill_alloc(spill, size); }
static void free_spilled(void *spill, void *block) { tl_spill_free(spill, block); }

static void start_machine(tl_machine *machine, tl_module *module, const tl_model_call *callbacks) {
  *machine = (tl_machine){.run = {.call = &machine->allocator, .error = &machine->error},
                          .module = module,
                          .arena = {.context = module->context},
                          .allocator = {.user = module->context,
                                        .allocate = allocate_block,
                                        .free = free_block,
                                        .seed = callbacks->seed},
                          .callbacks = callbacks};
}

static void end_machine(tl_machine *machine) {
  tl_context *context = machine->module->context;
  for (size_t i = 0; i < machine->functions.count; i++) {
    tl_free_storage(&machine->functions.items[i]->storage);
  }
  while (machine->built.count) tl_erase_region(machine->module, TL_POP(&machine->built));
  TL_LIST_FREE(context, &machine->functions);
  TL_LIST_FREE(context, &machine->notes);
  TL_LIST_FREE(context, &machine->built);
  tl_map_free(context, &machine->function_of);
  tl_map_free(context, &machine->note_of);
  tl_map_free(context, &machine->built_for);
  tl_arena_free(&machine->arena);
}

/* Copies its shape into the arena, but not its elements. */
static tl_tensor tensor_at(const tl_rt_slot *slots, const tl_type *type, tl_arena *arena) {
  tl_model_tensor found = tl_rt_value_at(slots, (int)type->dtype, type->rank).type;
  return (tl_tensor){type->dtype, found.rank, TL_COPY(arena, found.shape, TL_MAX_RANK),
                     slots->data};
}

bool tl_interpret(tl_module *module, tl_op def, const int64_t *dims, const tl_tensor *inputs,
                  const tl_model_call *callbacks, tl_arena *arena, tl_tensor *out_outputs) {
  return tl_observe(module, def, dims, inputs, callbacks, NULL, arena, out_outputs);
}

bool tl_observe(tl_module *module, tl_op def, const int64_t *dims, const tl_tensor *inputs,
                const tl_model_call *callbacks, const tl_observer *observer, tl_arena *arena,
                tl_tensor *out_outputs) {
  tl_machine machine;
  start_machine(&machine, module, callbacks);
  machine.observer = observer;
  size_t outputs = tl_output_count(module, def);
  tl_rt_slot *results = TL_NEW(&machine.arena, tl_rt_slot, outputs * (1 + TL_MAX_RANK));
  tl_rt_slot *to = tl_rt_call(&machine.run, &prepared(&machine, def)->function, results, "main");
  /* In generated code the entry has no frame. */
  machine.run.depth--;
  for (size_t i = 0; i < tl_dim_count(module, def); i++) *to++ = tl_rt_number(dims[i]);
  for (size_t i = 0; i < tl_input_count(module, def); to += 1 + inputs[i++].rank) {
    tl_set_tensor(to, &inputs[i]);
  }
  bool ok =
      tl_rt_finish_calls(&machine.run) || tl_fail(module->context, "%s", machine.error.message);
  for (size_t i = 0; i < outputs && ok; i++) {
    const tl_type *type = tl_type_of(module, tl_output(module, def, i));
    tl_tensor *out = &out_outputs[i];
    *out = tensor_at(results, type, arena);
    results += tl_slots_for(type);
    out->data = tl_arena_copy(arena, out->data, tl_byte_count(out), 1);
  }
  tl_rt_close_heap(&machine.run, 0);
  end_machine(&machine);
  return ok;
}

bool tl_can_fold(tl_module *module, tl_op op, int64_t limit) {
  tl_op_parts parts = tl_parts(module, op);
  if (parts.code != TL_OP_OPERATOR || parts.expr_count || tl_effects(module, op)) return false;
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (operand.index && !tl_constant_of(module, operand)) return false;
  }
  for (size_t i = 0; i < parts.result_count; i++) {
    int64_t shape[TL_MAX_RANK], count;
    const tl_type *type = tl_type_of(module, tl_result(module, op, i));
    if (!tl_fixed_shape(module, type, shape, &count) || count > limit) return false;
  }
  /* Where nothing runs, everything is proved, even that an index is in range. */
  return !tl_proves(module->analyzer, tl_bool(module->analyzer, false));
}

void tl_fold(tl_module *module, tl_op op, tl_spill *spill) {
  tl_machine machine;
  start_machine(&machine, module, &(tl_model_call){0});
  if (spill) {
    machine.allocator =
        (tl_model_call){.user = spill, .allocate = allocate_spilled, .free = free_spilled};
  }
  tl_op_parts parts = tl_parts(module, op);
  tl_storage storage = tl_new_storage(module, (tl_op){0});
  for (size_t i = 0; i < parts.operand_count; i++) {
    if (parts.operands[i].index) tl_slot_of(&storage, tl_operand(module, op, i));
  }
  prepare_op(&machine, &storage, op);
  tl_activation self = {&machine, module, &storage,
                        TL_NEW(&machine.arena, tl_rt_slot, storage.slot_count)};
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (operand.index) tl_set_tensor(tl_slots(&self, operand), tl_constant_of(module, operand));
  }
  position at = run_op(&self, op);
  while (at.region.index && at.region.index != tl_parent(module, op).index) at = step(&self, at);
  /* Only the results are left, and the context keeps their memory from here on. */
  bool ok = !tl_rt_has_failed(&machine.run);
  for (size_t i = 0; i < parts.result_count && ok; i++) {
    tl_value result = tl_result(module, op, i);
    tl_tensor tensor =
        tensor_at(tl_slots(&self, result), tl_type_of(module, result), &module->arena);
    tl_set_fact(module, &tl_constant_fact, result.index, TL_COPY(&module->arena, &tensor, 1));
  }
  if (!ok) tl_rt_close_heap(&machine.run, 0);
  tl_free_storage(&storage);
  end_machine(&machine);
}
