/* Values outside kernels: where they are, and the ops that make one from others. */
#include "codegen/emitter.h"
#include "ir/function.h"
#include "ir/ints.h"
#include "ops/call.h"

#include <assert.h>
#include <inttypes.h>

static size_t slot_of(tl_emitter *emitter, tl_value value) {
  return tl_slot_of(&emitter->driver->storage, value);
}

static size_t width_of(const tl_emitter *emitter, tl_value value) {
  return tl_slots_for(tl_type_of(emitter->module, value));
}

const char *tl_place_in_c(tl_emitter *emitter) {
  return tl_string_in_c(&emitter->arena, tl_origin_of(emitter->module, emitter->driver->op));
}

/* Where values are. */

static bool in_entry(const tl_emitter *emitter) {
  return emitter->driver->function.index == emitter->def.index;
}

static bool is_entry_parameter(const tl_emitter *emitter, tl_value value) {
  return in_entry(emitter) && emitter->module->values.items[value.index].region.index ==
                                  tl_body(emitter->module, emitter->def).index;
}

bool tl_is_fixed_memory(const tl_emitter *emitter, tl_value value) {
  tl_module *module = emitter->module;
  tl_op definer = tl_definer(module, value);
  if (tl_is_stored_once(module, value)) return true;
  if (!definer.index)
    return is_entry_parameter(emitter, value) && tl_is_tensor(tl_type_of(module, value));
  return in_entry(emitter) && tl_code(module, definer) == TL_OP_ALLOC &&
         (tl_expr_fact(module, &tl_offset_fact, definer).index ||
          tl_find_attr(module, definer, "output"));
}

const char *tl_memory_in_c(tl_emitter *emitter, tl_value memory) {
  tl_module *module = emitter->module;
  tl_arena *arena = &emitter->arena;
  if (!tl_is_fixed_memory(emitter, memory)) {
    return tl_arena_format(arena, "v[%zu].data", slot_of(emitter, memory));
  }
  tl_op definer = tl_definer(module, memory);
  for (size_t i = 0; !definer.index; i++) {
    if (tl_same_value(tl_input(module, emitter->def, i), memory))
      return tl_arena_format(arena, "call->inputs[%zu]", i);
  }
  if (tl_is_stored_once(module, memory)) {
    return tl_arena_format(arena, "weights + %zu",
                           tl_weight_offset(module, emitter->weights, memory));
  }
  const tl_attr *output = tl_find_attr(module, definer, "output");
  if (output) return tl_arena_format(arena, "call->outputs[%" PRId64 "]", output->ints[0]);
  return tl_arena_format(arena, "workspace + %s",
                         tl_size_in_c(emitter, tl_expr_fact(module, &tl_offset_fact, definer)));
}

static void set_number(tl_emitter *emitter, size_t slot, const char *code) {
  tl_write_statement(emitter, "v[%zu] = tl_rt_number(%s);", slot, code);
}

static void set_dims(tl_emitter *emitter, tl_value tensor) {
  const tl_type *type = tl_type_of(emitter->module, tensor);
  for (int axis = 0; axis < type->rank; axis++) {
    set_number(emitter, slot_of(emitter, tensor) + 1 + (size_t)axis,
               tl_checked_in_c(emitter, type->dims[axis]));
  }
}

size_t tl_load_slots(tl_emitter *emitter, tl_value value) {
  size_t slot = slot_of(emitter, value);
  if (tl_is_fixed_memory(emitter, value)) {
    tl_write_statement(emitter, "v[%zu] = tl_rt_borrow(%s);", slot, tl_memory_in_c(emitter, value));
    set_dims(emitter, value);
  } else if (is_entry_parameter(emitter, value)) {
    set_number(emitter, slot, tl_size_in_c(emitter, tl_variable_for(emitter->module, value)));
  }
  return slot;
}

static void copy_slots(tl_emitter *emitter, const char *to, size_t first, const char *from,
                       size_t source, const tl_type *type) {
  size_t count = tl_slots_for(type);
  if (tl_is_scalar(type)) {
    tl_write_statement(emitter, "%s[%zu] = %s[%zu];", to, first, from, source);
  } else if (count) {
    tl_write_statement(emitter, "tl_rt_hold(%s + %zu, %s + %zu, %zu);", to, first, from, source,
                       count);
  }
}

size_t tl_write_hold(tl_emitter *emitter, const char *base, size_t first, tl_value value) {
  copy_slots(emitter, base, first, "v", tl_load_slots(emitter, value),
             tl_type_of(emitter->module, value));
  return first + width_of(emitter, value);
}

void tl_write_release(tl_emitter *emitter, tl_value value) {
  const tl_type *type = tl_type_of(emitter->module, value);
  if (!tl_may_own(type) || tl_is_fixed_memory(emitter, value)) return;
  tl_write_statement(emitter, "tl_rt_release(run, v + %zu, %zu);", slot_of(emitter, value),
                     tl_is_tensor(type) ? 1 : tl_slots_for(type));
}

static const char *leaf_in_c(tl_emitter *emitter, size_t first, tl_leaf leaf) {
  if (tl_is_scalar(leaf.type)) {
    return tl_arena_format(&emitter->arena, "tl_rt_scalar_at(v + %zu, %d)", first + leaf.slot,
                           (int)leaf.dtype);
  }
  return tl_arena_format(&emitter->arena, "tl_rt_value_at(v + %zu, %d, %d)", first + leaf.slot,
                         (int)leaf.dtype, leaf.rank);
}

const char *tl_tensor_in_c(tl_emitter *emitter, tl_value value) {
  const tl_type *type = tl_type_of(emitter->module, value);
  return leaf_in_c(emitter, tl_load_slots(emitter, value),
                   (tl_leaf){type, 0, type->dtype, type->rank});
}

/* Tensors. */

static void write_alloc(tl_emitter *emitter, tl_value memory) {
  if (tl_is_fixed_memory(emitter, memory)) return;
  set_dims(emitter, memory);
  const char *bytes =
      tl_checked_in_c(emitter, tl_bytes_of(emitter->module, tl_type_of(emitter->module, memory)));
  tl_write_statement(emitter, "if (!tl_rt_new_tensor(run, v + %zu, %s, %s)) return;",
                     slot_of(emitter, memory), bytes, tl_place_in_c(emitter));
  emitter->allocates = true;
}

static void write_view(tl_emitter *emitter, tl_op op, tl_value view) {
  tl_module *module = emitter->module;
  tl_value memory = tl_operand(module, op, 0);
  size_t slot = slot_of(emitter, view);
  set_dims(emitter, view);
  if (tl_is_fixed_memory(emitter, memory)) {
    tl_write_statement(emitter, "v[%zu] = tl_rt_borrow(%s);", slot,
                       tl_memory_in_c(emitter, memory));
  } else {
    tl_write_statement(emitter, "tl_rt_hold(v + %zu, v + %zu, 1);", slot, slot_of(emitter, memory));
  }
  if (tl_is_int(module->analyzer, tl_expr_of(module, op, 0), 0)) return;
  tl_write_statement(emitter, "v[%zu].data = (%s *)v[%zu].data + %s;", slot,
                     tl_dtype_of(tl_type_of(module, view)->dtype)->c_stored, slot,
                     tl_checked_in_c(emitter, tl_expr_of(module, op, 0)));
}

static const char *numbers_in_c(tl_emitter *emitter, tl_call *call) {
  int64_t numbers[TL_MOST_ROUTINE_NUMBERS] = {0};
  size_t count = TL_COUNT(numbers);
  if (call->row->routine->numbers) call->row->routine->numbers(call, numbers);
  while (count > 1 && !numbers[count - 1]) count--;
  tl_text list = {.context = call->module->context};
  tl_text_format(&list, "(const int64_t[%zu]){", TL_COUNT(numbers));
  for (size_t i = 0; i < count; i++) {
    tl_text_format(&list, "%s%s", tl_int_in_c(&emitter->arena, numbers[i]),
                   i + 1 < count ? ", " : "}");
  }
  return tl_text_finish(&list, &emitter->arena);
}

static void write_slot_routine(tl_emitter *emitter, tl_call *call) {
  tl_text slots = {.context = call->module->context};
  for (size_t i = 0; i < tl_arg_count(call); i++) {
    if (!tl_has_arg(call, i)) continue;
    size_t first = tl_load_slots(emitter, tl_arg_value(call, i));
    for (size_t k = 0; k < width_of(emitter, tl_arg_value(call, i)); k++)
      tl_text_format(&slots, "v[%zu], ", first + k);
  }
  tl_write_statement(emitter, "const tl_rt_slot in[] = {%s{.owner = NULL}};",
                     tl_text_finish(&slots, &emitter->arena));
  tl_write_statement(emitter, "if (!%s(run, in, v + %zu, %s, %s)) return;",
                     call->row->routine->name,
                     slot_of(emitter, tl_result(call->module, call->op, 0)),
                     numbers_in_c(emitter, call), tl_place_in_c(emitter));
}

static void write_tensor_routine(tl_emitter *emitter, tl_call *call) {
  tl_module *module = emitter->module;
  size_t inputs = tl_arg_count(call), outputs = tl_out_count(call);
  tl_text values = {.context = module->context};
  for (size_t i = 0; i < inputs; i++) {
    tl_text_format(&values, "%s, ",
                   tl_has_arg(call, i) ? tl_tensor_in_c(emitter, tl_arg_value(call, i))
                                       : "{.data = NULL}");
  }
  for (size_t i = 0; i < outputs; i++) {
    const tl_type *type = tl_type_of(module, tl_result(module, call->op, i));
    slot_of(emitter, tl_result(module, call->op, i)); /* they follow each other */
    tl_text_format(&values, "{.type = {.element_type = %d, .rank = %d}}, ", (int)type->dtype,
                   type->rank);
  }
  tl_write_statement(emitter, "tl_model_value values[] = {%s};",
                     tl_text_finish(&values, &emitter->arena));
  tl_write_statement(emitter,
                     "const tl_rt_operands operands = {values, %zu, values + %zu, %zu, %s, NULL};",
                     inputs, inputs, outputs, numbers_in_c(emitter, call));
  tl_write_statement(emitter, "if (!tl_rt_run_routine(run, %s, &operands, v + %zu, %s)) return;",
                     call->row->routine->name, slot_of(emitter, tl_result(module, call->op, 0)),
                     tl_place_in_c(emitter));
  tl_write_statement(emitter, "tl_rt_report_step(run, \"%s\", 0, 0);", call->row->name);
}

static void write_routine(tl_emitter *emitter, tl_op op) {
  tl_call call = tl_call_of(emitter->module, op);
  (call.row->routine->run_on_slots ? write_slot_routine : write_tensor_routine)(emitter, &call);
  TL_PUSH(emitter->module->context, &emitter->headers, call.row->routine->header);
  emitter->allocates = true;
}

static const char *element_in_c(tl_emitter *emitter, const char *data, tl_dtype dtype,
                                const char *position) {
  return tl_arena_format(&emitter->arena, "tl_rt_element(%s, %d, %s)", data, (int)dtype, position);
}

static void write_element(tl_emitter *emitter, tl_op op, size_t slot) {
  tl_value tensor = tl_operand(emitter->module, op, 0);
  const char *position = tl_checked_in_c(emitter, tl_expr_of(emitter->module, op, 0));
  set_number(emitter, slot,
             element_in_c(emitter, tl_memory_in_c(emitter, tensor),
                          tl_type_of(emitter->module, tensor)->dtype, position));
}

/* The rest. */

static void write_check(tl_emitter *emitter, tl_op op) {
  tl_module *module = emitter->module;
  tl_expr condition = tl_expr_of(module, op, 0);
  const char *fails = tl_arena_format(&emitter->arena, "!%s", tl_checked_in_c(emitter, condition));
  const char *what = tl_find_attr(module, op, "what")->strings[0];
  tl_write_failure(emitter, fails, tl_complain_of_check(module, &emitter->arena, what, condition));
}

static void write_cast(tl_emitter *emitter, tl_op op, size_t first) {
  tl_module *module = emitter->module;
  tl_arena *arena = &emitter->arena;
  tl_write_hold(emitter, "v", first, tl_operand(module, op, 0));
  for (const tl_cast_step *step = tl_cast_steps(module, arena, op); step->dim.index; step++) {
    const char *size = tl_arena_format(arena, "v[%zu].%s", first + step->slot,
                                       step->element < 0 ? "number" : "data");
    if (step->element >= 0)
      size = element_in_c(emitter, size, TL_I64, tl_int_in_c(arena, step->element));
    if (step->defines) {
      set_number(emitter, slot_of(emitter, tl_value_of(module, step->dim)), size);
      continue;
    }
    tl_write_statement(emitter, "if (!tl_rt_same_size(run, %s, %s, %s)) return;", size,
                       tl_checked_in_c(emitter, step->dim), tl_string_in_c(arena, step->cause));
  }
}

static void write_print(tl_emitter *emitter, tl_value value) {
  tl_module *module = emitter->module;
  tl_leaf_list leaves = {0};
  const char *layout = tl_find_leaves(&emitter->arena, tl_type_of(module, value), &leaves);
  size_t first = tl_load_slots(emitter, value);
  tl_text list = {.context = module->context};
  for (size_t i = 0; i < leaves.count; i++)
    tl_text_format(&list, "%s, ", leaf_in_c(emitter, first, leaves.items[i]));
  tl_write_statement(emitter, "const tl_model_value values[] = {%s{.data = NULL}};",
                     tl_text_finish(&list, &emitter->arena));
  /* A layout has only characters that need no escape, and must not be cut short. */
  tl_write_statement(emitter, "if (call->print) call->print(call->user, \"%s\", values);", layout);
  TL_LIST_FREE(module->context, &leaves);
}

static const char *fields_in_c(tl_emitter *emitter, tl_value ref) {
  return tl_arena_format(&emitter->arena, "tl_rt_fields(v[%zu])", slot_of(emitter, ref));
}

static void write_reference_op(tl_emitter *emitter, tl_op op, tl_value result) {
  tl_module *module = emitter->module;
  tl_value first = tl_operand(module, op, 0), second = tl_operand(module, op, 1);
  if (tl_code(module, op) == TL_OP_NEW_REF) {
    tl_write_statement(emitter, "if (!tl_rt_new_record(run, v + %zu, %zu, %s)) return;",
                       slot_of(emitter, result), width_of(emitter, first), tl_place_in_c(emitter));
    tl_write_hold(emitter, fields_in_c(emitter, result), 0, first);
    emitter->allocates = true;
  } else if (tl_code(module, op) == TL_OP_READ_REF) {
    copy_slots(emitter, "v", slot_of(emitter, result), fields_in_c(emitter, first), 0,
               tl_type_of(module, result));
  } else {
    if (tl_may_own(tl_type_of(module, second))) {
      tl_write_statement(emitter, "tl_rt_release(run, %s, %zu);", fields_in_c(emitter, first),
                         width_of(emitter, second));
    }
    tl_write_hold(emitter, fields_in_c(emitter, first), 0, second);
  }
}

void tl_emit_simple_op(tl_emitter *emitter, tl_op op) {
  tl_module *module = emitter->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_value result = tl_result(module, op, 0), first = tl_operand(module, op, 0);
  switch (parts.code) {
  case TL_OP_CONSTANT:
  case TL_OP_PACK: break;
  case TL_OP_ALLOC: write_alloc(emitter, result); break;
  case TL_OP_VIEW: write_view(emitter, op, result); break;
  case TL_OP_OPERATOR: write_routine(emitter, op); break;
  case TL_OP_ELEMENT: write_element(emitter, op, slot_of(emitter, result)); break;
  case TL_OP_CHECK: write_check(emitter, op); break;
  case TL_OP_MATCH_CAST: write_cast(emitter, op, slot_of(emitter, result)); break;
  case TL_OP_PRINT: write_print(emitter, first); break;
  case TL_OP_INDEX:
    set_number(emitter, slot_of(emitter, result), tl_checked_in_c(emitter, parts.exprs[0]));
    break;
  case TL_OP_COPY:
  case TL_OP_TUPLE:
    for (size_t i = 0, slot = slot_of(emitter, result); i < parts.operand_count; i++) {
      slot = tl_write_hold(emitter, "v", slot, tl_operand(module, op, i));
    }
    break;
  case TL_OP_FIELD:
    copy_slots(emitter, "v", slot_of(emitter, result), "v",
               slot_of(emitter, first) +
                   tl_field_slot(tl_type_of(module, first), (size_t)parts.variant),
               tl_type_of(module, result));
    break;
  case TL_OP_NEW_REF:
  case TL_OP_READ_REF:
  case TL_OP_WRITE_REF: write_reference_op(emitter, op, result); break;
  default: assert(!"this op cannot be outside a kernel");
  }
}
