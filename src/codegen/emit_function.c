/* The C functions that drive the kernels: branches, loops and calls.
 *
 * The entry is a plain function. Any other keeps all its values in a frame, and makes a call by
 * adding a frame and returning; the runtime later runs it again, and it jumps to where it was. */
#include "codegen/emitter.h"
#include "ir/function.h"
#include "ir/regions.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

static const char locals[] = "  const tl_model_call *call = run->call;\n"
                             "  const char *weights = call->weights;\n";

/* Statements. Those of one op form a block, so that no local lives across a call. */

void tl_write_statement(tl_emitter *emitter, const char *format, ...) {
  va_list args;
  va_start(args, format);
  tl_text_vformat(&emitter->driver->statements, format, args);
  va_end(args);
  tl_text_add(&emitter->driver->statements, "\n");
}

static void write_line(tl_driver *driver, const char *line, size_t length) {
  tl_text_format(&driver->body, "%*s%.*s\n", 2 * driver->depth, "", (int)length, line);
}

static void end_block(tl_driver *driver) {
  const char *text = tl_text_string(&driver->statements);
  bool declares = strstr(text, "const ") != NULL;
  if (declares) write_line(driver, "{", 1);
  driver->depth += declares;
  for (const char *line = text; *line; line += strcspn(line, "\n") + 1) {
    write_line(driver, line, strcspn(line, "\n"));
  }
  driver->depth -= declares;
  if (declares) write_line(driver, "}", 1);
  tl_text_free(&driver->statements);
  tl_map_free(driver->body.context, &driver->local_of);
  driver->local_count = 0;
}

/* A line between blocks. It closes a brace if it starts with one, and opens one if it ends so. */
static void write_between(tl_emitter *emitter, const char *line) {
  tl_driver *driver = emitter->driver;
  end_block(driver);
  driver->depth -= line[0] == '}';
  write_line(driver, line, strlen(line));
  driver->depth += line[strlen(line) - 1] == '{';
}

static size_t slot_of(tl_emitter *emitter, tl_value value) {
  return tl_slot_of(&emitter->driver->storage, value);
}

static void release_all(tl_emitter *emitter, const tl_value *values) {
  for (; values->index; values++) tl_write_release(emitter, *values);
}

/* Regions. */

static void write_op(tl_emitter *emitter, tl_op op);

/* Leaves the Analyzer inside the region, for its yields. */
static void open_region(tl_emitter *emitter, tl_region region) {
  tl_module *module = emitter->module;
  tl_driver *driver = emitter->driver;
  tl_enter_region(module, region);
  tl_find_endings(&driver->storage, region);
  release_all(emitter, tl_never_used(&driver->storage, region));
  TL_EACH_OP (module, region, op) {
    end_block(driver);
    driver->op = op;
    write_op(emitter, op);
    release_all(emitter, tl_ended_by(&driver->storage, op));
    tl_assume_after(module, op);
  }
  end_block(driver);
  driver->op = tl_owner(module, region);
}

static void close_region(tl_emitter *emitter, tl_region region) {
  release_all(emitter, tl_ended_with(&emitter->driver->storage, region));
  tl_leave_scope(emitter->analyzer);
}

static void write_into_results(tl_emitter *emitter, tl_op op, size_t which) {
  tl_module *module = emitter->module;
  tl_region region = tl_region_of(module, op, which);
  open_region(emitter, region);
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    tl_write_hold(emitter, "v", slot_of(emitter, tl_result(module, op, i)),
                  tl_yield(module, region, i));
  }
  close_region(emitter, region);
}

/* Computes the op's last expression into its own slot, and returns C for that. */
static const char *keep_expr(tl_emitter *emitter, tl_op op) {
  tl_op_parts parts = tl_parts(emitter->module, op);
  const char *kept = tl_arena_format(&emitter->arena, "v[%zu].number",
                                     tl_slot_of_op(&emitter->driver->storage, op));
  tl_write_statement(emitter, "%s = %s;", kept,
                     tl_checked_in_c(emitter, parts.exprs[parts.expr_count - 1]));
  return kept;
}

static void write_if(tl_emitter *emitter, tl_op op) {
  write_between(emitter, tl_arena_format(&emitter->arena, "if (%s) {", keep_expr(emitter, op)));
  write_into_results(emitter, op, 0);
  write_between(emitter, "} else {");
  write_into_results(emitter, op, 1);
  write_between(emitter, "}");
}

/* Between the rounds of a loop its results hold the state. A body takes it over from them. */
static void pass_state(tl_emitter *emitter, tl_op loop, size_t which) {
  tl_module *module = emitter->module;
  tl_op_parts parts = tl_parts(module, loop);
  size_t first = tl_opcode_of(parts.code)->flow->first_state;
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_value state = tl_result(module, loop, i);
    tl_write_hold(emitter, "v", slot_of(emitter, tl_param(module, parts.regions[which], first + i)),
                  state);
    if (which + 1 == parts.region_count) tl_write_release(emitter, state);
  }
}

static void open_for(tl_emitter *emitter, tl_op loop) {
  tl_module *module = emitter->module;
  size_t counter = slot_of(emitter, tl_param(module, tl_region_of(module, loop, 0), 0));
  tl_write_statement(emitter, "v[%zu] = tl_rt_number(%s);", counter,
                     tl_checked_in_c(emitter, tl_expr_of(module, loop, 0)));
  write_between(emitter,
                tl_arena_format(&emitter->arena, "for (; v[%zu].number < %s; v[%zu].number++) {",
                                counter, keep_expr(emitter, loop), counter));
}

static void open_while(tl_emitter *emitter, tl_op loop) {
  tl_region test = tl_region_of(emitter->module, loop, 0);
  write_between(emitter, "for (;;) {");
  pass_state(emitter, loop, 0);
  open_region(emitter, test);
  tl_write_statement(emitter, "if (!v[%zu].number) break;",
                     slot_of(emitter, tl_yield(emitter->module, test, 0)));
  close_region(emitter, test);
}

static void write_loop(tl_emitter *emitter, tl_op loop) {
  tl_module *module = emitter->module;
  tl_op_parts parts = tl_parts(module, loop);
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_write_hold(emitter, "v", slot_of(emitter, tl_result(module, loop, i)),
                  tl_operand(module, loop, i));
  }
  (parts.code == TL_OP_LOOP ? open_for : open_while)(emitter, loop);
  pass_state(emitter, loop, parts.region_count - 1);
  write_into_results(emitter, loop, parts.region_count - 1);
  write_between(emitter, "}");
}

/* Functions. */

const char *tl_function_in_c(tl_emitter *emitter, tl_op function) {
  if (!tl_map_get(&emitter->number_of, function.index)) {
    TL_PUSH(emitter->module->context, &emitter->called, function);
    tl_map_put(emitter->module->context, &emitter->number_of, function.index,
               (uint32_t)emitter->called.count);
  }
  emitter->allocates = true;
  return tl_arena_format(&emitter->arena, "tl_function%" PRIu32,
                         tl_map_get(&emitter->number_of, function.index));
}

static void write_function(tl_emitter *emitter, tl_op function);

static void write_closure(tl_emitter *emitter, tl_op op, tl_op function) {
  tl_module *module = emitter->module;
  tl_storage callee = tl_new_storage(module, function);
  size_t slot = slot_of(emitter, tl_result(module, op, 0));
  const char *fields = tl_arena_format(&emitter->arena, "tl_rt_fields(v[%zu])", slot);
  tl_write_statement(emitter, "if (!tl_rt_new_record(run, v + %zu, %zu, %s)) return;", slot,
                     tl_record_size(&callee), tl_place_in_c(emitter));
  tl_write_statement(emitter, "%s[0] = (tl_rt_slot){.function = &%s};", fields,
                     tl_function_in_c(emitter, function));
  for (size_t i = 0, next = 1; i < callee.captures.count; i++) {
    next = tl_write_hold(emitter, fields, next, callee.captures.items[i]);
  }
  tl_free_storage(&callee);
  /* Here the Analyzer knows what holds where the closure is made. */
  if (op.index == function.index) write_function(emitter, op);
}

static void write_call(tl_emitter *emitter, tl_op op) {
  tl_module *module = emitter->module;
  tl_driver *driver = emitter->driver;
  tl_op_parts parts = tl_parts(module, op);
  bool is_direct = parts.code == TL_OP_CALL;
  const char *start = is_direct ? tl_arena_format(&emitter->arena, "tl_rt_call(run, &%s",
                                                  tl_function_in_c(emitter, tl_callee(module, op)))
                                : tl_arena_format(&emitter->arena, "tl_rt_apply(run, v + %zu",
                                                  slot_of(emitter, tl_operand(module, op, 0)));
  tl_write_statement(emitter, "tl_rt_slot *const to = %s, v + %zu, %s);", start,
                     slot_of(emitter, tl_result(module, op, 0)), tl_place_in_c(emitter));
  tl_write_statement(emitter, "if (!to) return;");
  for (size_t i = 0; i < parts.expr_count; i++) {
    tl_write_statement(emitter, "to[%zu] = tl_rt_number(%s);", i,
                       tl_checked_in_c(emitter, parts.exprs[i]));
  }
  for (size_t i = !is_direct, next = parts.expr_count; i < parts.operand_count; i++) {
    next = tl_write_hold(emitter, "to", next, tl_operand(module, op, i));
  }
  if (driver->function.index == emitter->def.index) {
    tl_write_statement(emitter, "if (!tl_rt_finish_calls(run)) return;");
    return;
  }
  tl_write_statement(emitter, "frame->resume = %" PRIu32 ";", ++driver->calls);
  tl_write_statement(emitter, "return;");
  write_between(emitter, tl_arena_format(&emitter->arena, "resume%" PRIu32 ":;", driver->calls));
}

static void write_op(tl_emitter *emitter, tl_op op) {
  tl_module *module = emitter->module;
  if (tl_is_kernel(module, op)) {
    tl_emit_step(emitter, op);
    /* A straight line needs no test, since its later steps do nothing. */
    if (!emitter->is_straight) tl_write_statement(emitter, "if (tl_rt_has_failed(run)) return;");
    return;
  }
  emitter->driver->may_skip |=
      tl_parts(module, op).region_count || tl_code(module, op) == TL_OP_CHECK;
  switch (tl_code(module, op)) {
  case TL_OP_DATAFLOW: write_into_results(emitter, op, 0); break;
  case TL_OP_IF: write_if(emitter, op); break;
  case TL_OP_LOOP:
  case TL_OP_WHILE: write_loop(emitter, op); break;
  case TL_OP_CALL:
  case TL_OP_APPLY: write_call(emitter, op); break;
  case TL_OP_CLOSURE: write_closure(emitter, op, op); break;
  case TL_OP_GLOBAL: write_closure(emitter, op, tl_callee(module, op)); break;
  default: tl_emit_simple_op(emitter, op);
  }
}

/* A C compiler's time on one function grows faster than its length, while a run spends next to
 * none of its own outside the kernels. */
static const char *effort_for(const tl_driver *driver) {
  enum { LONGEST_OPTIMISED = 1 << 15 };
  return driver->body.count > LONGEST_OPTIMISED ? "TL_HARDLY_OPTIMISED " : "";
}

static tl_driver new_driver(const tl_emitter *emitter, tl_op function) {
  tl_context *context = emitter->module->context;
  bool is_entry = function.index == emitter->def.index;
  return (tl_driver){function,
                     tl_new_storage(emitter->module, is_entry ? (tl_op){0} : function),
                     {.context = context},
                     .depth = 1,
                     .op = function,
                     .statements = {.context = context}};
}

static void write_function(tl_emitter *emitter, tl_op function) {
  tl_module *module = emitter->module;
  tl_driver driver = new_driver(emitter, function), *outer = emitter->driver;
  emitter->driver = &driver;
  tl_region body = tl_region_of(module, function, 0);
  open_region(emitter, body);
  for (size_t i = 0, next = 0; i < tl_yield_count(module, body); i++) {
    next = tl_write_hold(emitter, "frame->results", next, tl_yield(module, body, i));
  }
  close_region(emitter, body);
  write_between(emitter, "tl_rt_return(run);");
  emitter->driver = outer;

  tl_text *out = &emitter->drivers;
  const char *name = tl_function_in_c(emitter, function);
  tl_text_format(out,
                 "%sstatic void %s_code(tl_rt_run *run, tl_rt_frame *frame) {\n%s"
                 "  tl_rt_slot *const v = frame->slots;\n  (void)weights, (void)v;\n",
                 effort_for(&driver), name, locals);
  for (uint32_t call = 1; call <= driver.calls; call++) {
    tl_text_format(out, "  if (frame->resume == %" PRIu32 ") goto resume%" PRIu32 ";\n", call,
                   call);
  }
  tl_text_format(out, "%s}\nstatic const tl_rt_function %s = {%s_code, %zu};\n\n",
                 tl_text_string(&driver.body), name, name, driver.storage.slot_count);
  tl_text_free(&driver.body);
  tl_free_storage(&driver.storage);
}

static bool is_straight(tl_emitter *emitter) {
  tl_module *module = emitter->module;
  TL_EACH_OP (module, tl_body(module, emitter->def), op) {
    tl_value result = tl_result(module, op, 0);
    if (!tl_is_kernel(module, op) && !(result.index && tl_is_fixed_memory(emitter, result)))
      return false;
  }
  return true;
}

static void write_entry(tl_emitter *emitter, tl_text *out) {
  tl_module *module = emitter->module;
  tl_driver driver = new_driver(emitter, emitter->def);
  emitter->driver = &driver;
  emitter->is_straight = is_straight(emitter);
  tl_region body = tl_body(module, emitter->def);
  open_region(emitter, body);
  for (size_t i = 0; i < tl_yield_count(module, body); i++) {
    tl_value output = tl_yield(module, body, i);
    const tl_type *type = tl_type_of(module, output);
    if (tl_is_known_ahead(module, emitter->def, type->dims, (size_t)type->rank)) continue;
    tl_write_statement(emitter, "tl_rt_deliver(run, %zu, %s, %s);", i,
                       tl_name_in_c(&emitter->arena, tl_output_name(module, emitter->def, i)),
                       tl_tensor_in_c(emitter, output));
    emitter->allocates = true;
  }
  close_region(emitter, body);
  end_block(&driver);
  emitter->driver = NULL;

  tl_text_format(out,
                 "%sstatic void tl_run_steps(tl_rt_run *run, const int64_t *sizes) {\n%s"
                 "  char *workspace = call->workspace;\n"
                 "  (void)sizes, (void)weights, (void)workspace;\n",
                 effort_for(&driver), locals);
  if (!emitter->is_straight) {
    tl_text_format(out, "  tl_rt_slot v[%zu] = {{.owner = NULL}};\n  (void)v;\n",
                   driver.storage.slot_count + 1);
    TL_PUSH(module->context, &emitter->headers, "heap.h");
  }
  tl_text_format(out, "%s}\n\n", tl_text_string(&driver.body));
  tl_text_free(&driver.body);
  tl_free_storage(&driver.storage);
}

void tl_emit_functions(tl_emitter *emitter, tl_text *out) {
  tl_context *context = emitter->module->context;
  tl_text entry = {.context = context};
  write_entry(emitter, &entry);
  for (size_t i = 0; i < emitter->called.count; i++) {
    tl_op function = emitter->called.items[i];
    tl_text_format(out, "static const tl_rt_function %s;\n", tl_function_in_c(emitter, function));
    if (tl_code(emitter->module, function) == TL_OP_DEF) write_function(emitter, function);
  }
  tl_text_format(out, "%s%s", tl_text_string(&emitter->drivers), tl_text_string(&entry));
  tl_text_free(&entry);
  tl_text_free(&emitter->drivers);
  TL_LIST_FREE(context, &emitter->called);
  tl_map_free(context, &emitter->number_of);
}
