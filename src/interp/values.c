/* The ops that make one value from others. */
#include "interp/elements.h"
#include "interp/machine.h"
#include "ir/complaints.h"
#include "ops/call.h"

#include <assert.h>
#include <string.h>

typedef struct {
  const char *layout;
  size_t count;
  const tl_leaf *leaves;
} print_note;

/* Most ops only need their place, for messages. */
const void *tl_make_note(tl_machine *machine, tl_op op) {
  tl_module *module = machine->module;
  if (tl_code(module, op) == TL_OP_MATCH_CAST) return tl_cast_steps(module, &machine->arena, op);
  if (tl_code(module, op) != TL_OP_PRINT) return tl_origin_of(module, op);
  tl_leaf_list leaves = {0};
  const tl_type *type = tl_type_of(module, tl_operand(module, op, 0));
  print_note note = {.layout = tl_find_leaves(&machine->arena, type, &leaves)};
  note.count = leaves.count;
  note.leaves = TL_COPY(&machine->arena, leaves.items, leaves.count);
  TL_LIST_FREE(module->context, &leaves);
  return TL_COPY(&machine->arena, &note, 1);
}

void tl_set_tensor(tl_rt_slot *slots, const tl_tensor *tensor) {
  slots[0] = tl_rt_borrow(tensor->data);
  for (int axis = 0; axis < tensor->rank; axis++)
    slots[1 + axis] = tl_rt_number(tensor->shape[axis]);
}

static size_t width_of(const tl_activation *self, tl_value value) {
  return tl_slots_for(tl_type_of(self->module, value));
}

tl_rt_slot *tl_hold_value(const tl_activation *self, tl_rt_slot *to, tl_value value) {
  if (tl_is_stored_once(self->module, value)) {
    tl_set_tensor(to, tl_constant_of(self->module, value));
  } else {
    tl_rt_hold(to, tl_slots(self, value), width_of(self, value));
  }
  return to + width_of(self, value);
}

static const void *data_of(void *user, tl_value tensor) {
  const tl_activation *self = user;
  if (tl_is_stored_once(self->module, tensor)) return tl_constant_of(self->module, tensor)->data;
  return tl_slots(self, tensor)->data;
}

static int64_t value_of(void *user, tl_expr var) {
  const tl_activation *self = user;
  size_t slots = self->storage->slot_count;
  const tl_rt_slot *slot = tl_slots(self, tl_value_of(self->module, var));
  assert(slots == self->storage->slot_count && "an int is out of scope");
  return slot->number;
}

static bool fail(tl_activation *self, const char *cause) {
  tl_rt_fail(&self->machine->run, TL_MODEL_BAD_INPUT, cause, NULL, NULL, 0);
  return false;
}

static bool complain(tl_activation *self, tl_complaint complaint) {
  int64_t *numbers = TL_NEW(&self->machine->arena, int64_t, complaint.count);
  for (size_t i = 0; i < complaint.count; i++) numbers[i] = value_of(self, complaint.vars[i]);
  tl_rt_fail(&self->machine->run, TL_MODEL_BAD_INPUT, complaint.cause, complaint.names, numbers,
             (int)complaint.count);
  return false;
}

bool tl_compute_int(tl_activation *self, tl_op op, tl_expr expr, int64_t *out_value) {
  tl_module *module = self->module;
  if (tl_evaluate(module->analyzer, expr, value_of, self, out_value) && *out_value != TL_INVALID) {
    return true;
  }
  int64_t by_zero = 0;
  tl_evaluate(module->analyzer, tl_divides_by_zero(module, expr), value_of, self, &by_zero);
  return complain(self, tl_complain_of_number(module, &self->machine->arena, op, expr, by_zero));
}

/* Operators. */

static bool run_formula(tl_activation *self, tl_op op, tl_rt_slot *out) {
  tl_module *module = self->module;
  const tl_type *type = tl_type_of(module, tl_result(module, op, 0));
  int64_t shape[TL_MAX_RANK];
  for (int axis = 0; axis < type->rank; axis++) {
    if (!tl_compute_int(self, op, type->dims[axis], &shape[axis])) return false;
    out[1 + axis] = tl_rt_number(shape[axis]);
  }
  const char *place = tl_note_on(self->machine, op);
  size_t bytes;
  if (!tl_checked_size(type->dtype, type->rank, shape, &bytes)) {
    return fail(self,
                tl_arena_format(&self->machine->arena, "%s: the size of %s does not fit 64 bits",
                                place, tl_show_type(module, type)));
  }
  if (!tl_rt_new_tensor(&self->machine->run, out, (int64_t)bytes, place)) return false;
  tl_surroundings outside = {data_of, value_of, self};
  return tl_compute_elements(module, tl_built_for(self->machine, op), &outside,
                             &(tl_tensor){type->dtype, type->rank, shape, NULL}, out->data) ||
         fail(self, tl_context_error(module->context));
}

static tl_model_value tensor_value(tl_activation *self, tl_value value) {
  const tl_type *type = tl_type_of(self->module, value);
  tl_rt_slot slots[1 + TL_MAX_RANK];
  tl_hold_value(self, slots, value);
  tl_rt_release(&self->machine->run, slots, 1);
  return tl_rt_value_at(slots, (int)type->dtype, type->rank);
}

/* A routine wants aligned elements, which those in a mapped file need not be. Returns the copy that
 * it makes, or NULL. */
static void *align(tl_context *context, tl_model_value *value) {
  if ((uintptr_t)value->data % tl_rt_element_size(value->type.element_type) == 0) return NULL;
  return value->data =
             memcpy(tl_alloc(context, value->type.bytes, 1), value->data, value->type.bytes);
}

static bool run_on_slots(tl_activation *self, tl_call *call, const int64_t *numbers,
                         tl_rt_slot *out) {
  tl_rt_run *run = &self->machine->run;
  tl_rt_slot *in = tl_alloc(self->module->context, tl_arg_count(call),
                            (1 + TL_MAX_RANK) * sizeof *in),
             *end = in;
  for (size_t i = 0; i < tl_arg_count(call); i++) {
    if (tl_has_arg(call, i)) end = tl_hold_value(self, end, tl_arg_value(call, i));
  }
  bool ok =
      call->row->routine->run_on_slots(run, in, out, numbers, tl_note_on(self->machine, call->op));
  tl_rt_release(run, in, (size_t)(end - in));
  tl_free(self->module->context, in);
  return ok;
}

static bool run_routine(tl_activation *self, tl_op op, tl_rt_slot *out) {
  tl_module *module = self->module;
  tl_call call = tl_call_of(module, op);
  int64_t numbers[TL_MOST_ROUTINE_NUMBERS] = {0};
  if (call.row->routine->numbers) call.row->routine->numbers(&call, numbers);
  if (call.row->routine->run_on_slots) return run_on_slots(self, &call, numbers, out);
  size_t inputs = tl_arg_count(&call), outputs = tl_out_count(&call);
  tl_model_value *values = tl_alloc(module->context, inputs + outputs, sizeof *values);
  void **copies = tl_alloc(module->context, inputs, sizeof *copies);
  for (size_t i = 0; i < inputs; i++) {
    if (!tl_has_arg(&call, i)) continue;
    values[i] = tensor_value(self, tl_arg_value(&call, i));
    copies[i] = align(module->context, &values[i]);
  }
  for (size_t i = 0; i < outputs; i++) {
    const tl_type *type = tl_type_of(module, tl_result(module, op, i));
    values[inputs + i].type =
        (tl_model_tensor){.element_type = (int)type->dtype, .rank = type->rank};
  }
  tl_rt_operands operands = {values, inputs, values + inputs, outputs, numbers, NULL};
  bool ok = tl_rt_run_routine(&self->machine->run, call.row->routine->run, &operands, out,
                              tl_note_on(self->machine, op));
  for (size_t i = 0; i < inputs; i++) tl_free(module->context, copies[i]);
  tl_free(module->context, copies);
  tl_free(module->context, values);
  return ok;
}

/* The rest. */

static bool run_check(tl_activation *self, tl_op op) {
  tl_module *module = self->module;
  tl_expr condition = tl_expr_of(module, op, 0);
  int64_t holds;
  if (!tl_compute_int(self, op, condition, &holds)) return false;
  const char *what = tl_find_attr(module, op, "what")->strings[0];
  return holds ||
         complain(self, tl_complain_of_check(module, &self->machine->arena, what, condition));
}

static bool run_cast(tl_activation *self, tl_op op, tl_rt_slot *out) {
  tl_hold_value(self, out, tl_operand(self->module, op, 0));
  for (const tl_cast_step *step = tl_note_on(self->machine, op); step->dim.index; step++) {
    const tl_rt_slot *slot = &out[step->slot];
    int64_t sizes[2] = {step->element < 0 ? slot->number
                                          : tl_rt_element(slot->data, TL_I64, step->element)};
    if (step->defines) {
      *tl_slots(self, tl_value_of(self->module, step->dim)) = tl_rt_number(sizes[0]);
      continue;
    }
    if (!tl_compute_int(self, op, step->dim, &sizes[1])) return false;
    if (!tl_rt_same_size(&self->machine->run, sizes[0], sizes[1], step->cause)) return false;
  }
  return true;
}

static void run_print(tl_activation *self, tl_op op) {
  const tl_model_call *callbacks = self->machine->callbacks;
  if (!callbacks->print) return;
  const print_note *note = tl_note_on(self->machine, op);
  tl_value printed = tl_operand(self->module, op, 0);
  tl_model_value *values = tl_alloc(self->module->context, note->count, sizeof *values);
  for (size_t i = 0; i < note->count; i++) {
    tl_leaf leaf = note->leaves[i];
    if (tl_is_stored_once(self->module, printed)) {
      values[i] = tensor_value(self, printed);
    } else {
      tl_rt_slot *slots = tl_slots(self, printed) + leaf.slot;
      values[i] = tl_is_scalar(leaf.type) ? tl_rt_scalar_at(slots, (int)leaf.dtype)
                                          : tl_rt_value_at(slots, (int)leaf.dtype, leaf.rank);
    }
  }
  callbacks->print(callbacks->user, note->layout, values);
  tl_free(self->module->context, values);
}

static bool read_element(tl_activation *self, tl_op op, tl_rt_slot *out) {
  tl_value tensor = tl_operand(self->module, op, 0);
  int64_t position;
  if (!tl_compute_int(self, op, tl_expr_of(self->module, op, 0), &position)) return false;
  int type = (int)tl_type_of(self->module, tensor)->dtype;
  *out = tl_rt_number(tl_rt_element(data_of(self, tensor), type, position));
  return true;
}

bool tl_run_simple_op(tl_activation *self, tl_op op) {
  tl_module *module = self->module;
  tl_rt_run *run = &self->machine->run;
  tl_op_parts parts = tl_parts(module, op);
  if (parts.code == TL_OP_CONSTANT) return true;
  if (parts.code == TL_OP_CHECK) return run_check(self, op);
  tl_value result = tl_result(module, op, 0), first = tl_operand(module, op, 0);
  tl_rt_slot *out = tl_slots(self, result);
  switch (parts.code) {
  case TL_OP_OPERATOR:
    return tl_row_of(module, op)->routine ? run_routine(self, op, out) : run_formula(self, op, out);
  case TL_OP_INDEX:
    out->owner = NULL;
    return tl_compute_int(self, op, parts.exprs[0], &out->number);
  case TL_OP_ELEMENT: return read_element(self, op, out);
  case TL_OP_MATCH_CAST: return run_cast(self, op, out);
  case TL_OP_PRINT: run_print(self, op); break;
  case TL_OP_COPY:
  case TL_OP_TUPLE:
    for (size_t i = 0; i < parts.operand_count; i++) {
      out = tl_hold_value(self, out, tl_operand(module, op, i));
    }
    break;
  case TL_OP_FIELD: {
    size_t offset = tl_field_slot(tl_type_of(module, first), (size_t)parts.variant);
    tl_rt_hold(out, tl_slots(self, first) + offset, width_of(self, result));
    break;
  }
  case TL_OP_NEW_REF:
    if (!tl_rt_new_record(run, out, (int64_t)width_of(self, first), tl_note_on(self->machine, op)))
      return false;
    tl_hold_value(self, tl_rt_fields(*out), first);
    break;
  case TL_OP_READ_REF:
    tl_rt_hold(out, tl_rt_fields(*tl_slots(self, first)), width_of(self, result));
    break;
  case TL_OP_WRITE_REF: {
    tl_rt_slot *held = tl_rt_fields(*tl_slots(self, first));
    tl_rt_release(run, held, width_of(self, tl_operand(module, op, 1)));
    tl_hold_value(self, held, tl_operand(module, op, 1));
    break;
  }
  default: assert(!"the interpreter has no such op");
  }
  return true;
}
