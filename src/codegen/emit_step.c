/* One step of a run: its arguments, the function that launches its kernel, and the call of that. */
#include "codegen/emitter.h"
#include "codegen/routine.h"

#include <inttypes.h>
#include <string.h>

static void group_loops(tl_emitter *emitter) {
  enum { GROUP_BYTES = 1 << 12 };
  if (emitter->loop_groups && emitter->loops.count - emitter->group_start < GROUP_BYTES) return;
  emitter->group_start = emitter->loops.count;
  tl_text_format(&emitter->loops, "#endif\n#if TL_HAS_LOOPS(%zu)\n", emitter->loop_groups++);
}

static const char *add_function(tl_emitter *emitter, tl_text *part, const char *parameters,
                                const char *body) {
  uint32_t number = tl_dict_get(&emitter->function_of, body, strlen(body));
  if (!number) {
    number = (uint32_t)emitter->function_of.entries.count + 1;
    tl_dict_put(emitter->module->context, &emitter->function_of, body, strlen(body), number);
    if (part == &emitter->loops) group_loops(emitter);
    tl_text_format(&emitter->prototypes, "TL_KERNEL void tl_kernel%" PRIu32 "(%s);\n", number,
                   parameters);
    tl_text_format(part, "TL_KERNEL void tl_kernel%" PRIu32 "(%s) {\n%s}\n\n", number, parameters,
                   body);
  }
  return tl_arena_format(&emitter->arena, "tl_kernel%" PRIu32, number);
}

const char *tl_add_c_function(tl_emitter *emitter, const char *parameters, const char *body) {
  return add_function(emitter, &emitter->loops, parameters, body);
}

static size_t argument_position(tl_step *step, struct tl_argument argument) {
  tl_context *context = step->emitter->module->context;
  uint64_t key = tl_pair_key(argument.memory.index, argument.index.index);
  if (!tl_map_get(&step->position_of, key)) {
    TL_PUSH(context, &step->arguments, argument);
    tl_map_put(context, &step->position_of, key, (uint32_t)step->arguments.count);
  }
  return tl_map_get(&step->position_of, key);
}

size_t tl_memory_argument(tl_step *step, tl_value memory) {
  return argument_position(step, (struct tl_argument){.memory = memory});
}

size_t tl_index_argument(tl_step *step, tl_expr index) {
  return argument_position(step, (struct tl_argument){.index = index});
}

static void add_written_memory(tl_step *step, tl_region region) {
  tl_module *module = step->emitter->module;
  tl_op_list ops = {0};
  tl_nested_ops(module, region, &ops);
  for (size_t i = 0; i < ops.count; i++) {
    tl_value memory = tl_operand(module, ops.items[i], 0);
    if (tl_code(module, ops.items[i]) != TL_OP_STORE || !tl_definer(module, memory).index) continue;
    argument_position(step, (struct tl_argument){.memory = memory, .is_written = true});
  }
  TL_LIST_FREE(module->context, &ops);
}

static const char *launcher_number(tl_step *step, tl_expr expr) {
  int64_t number;
  if (tl_as_int(step->emitter->analyzer, expr, &number))
    return tl_int_in_c(&step->emitter->arena, number);
  return tl_arena_format(&step->emitter->arena, "args[%zu].index", tl_index_argument(step, expr));
}

static void launch_parallel(tl_step *step, tl_text *out) {
  tl_module *module = step->emitter->module;
  const char *function = tl_emit_region_function(step, tl_region_of(module, step->kernel, 0));
  const char *count = launcher_number(step, tl_expr_of(module, step->kernel, 0));
  const char *cost = launcher_number(step, tl_expr_of(module, step->kernel, 1));
  tl_need_size(step->emitter, tl_expr_of(module, step->kernel, 0));
  tl_text_format(out, "  tl_rt_ranges(%s, args, %s, %s, %" PRId64 ");\n", function, count, cost,
                 tl_find_attr(module, step->kernel, "grain")->ints[0]);
}

static const char *const *strings_of(const tl_step *step, const char *attribute) {
  return tl_find_attr(step->emitter->module, step->kernel, attribute)->strings;
}

static void launch_routine(tl_step *step, tl_text *out) {
  tl_emitter *emitter = step->emitter;
  tl_module *module = emitter->module;
  tl_op_parts parts = tl_parts(module, step->kernel);
  tl_text_format(out, "  const tl_rt_%s_args call = {\n", strings_of(step, "family")[0]);
  for (size_t i = 0; i < parts.region_count; i++) {
    tl_text_format(out, "      .%s = {%s, args},\n", strings_of(step, "epilogues")[i],
                   tl_emit_region_function(step, parts.regions[i]));
  }
  for (size_t i = 0; i < parts.operand_count; i++) {
    size_t position = tl_memory_argument(step, tl_operand(module, step->kernel, i));
    tl_text_format(
        out, "      .%s = (const %s *)args[%zu].in + %s,\n", strings_of(step, "pointers")[i],
        tl_dtype_of(tl_type_of(module, tl_operand(module, step->kernel, i))->dtype)->c_stored,
        position, launcher_number(step, tl_routine_offsets(&parts)[i]));
  }
  for (size_t i = 0; i < tl_find_attr(module, step->kernel, "numbers")->count; i++) {
    tl_text_format(out, "      .%s = %s,\n", strings_of(step, "numbers")[i],
                   launcher_number(step, tl_routine_numbers(&parts)[i]));
  }
  tl_text_format(out, "  };\n  %s(&args[0].run->machine, &call);\n", strings_of(step, "kernel")[0]);
  TL_PUSH(module->context, &emitter->headers,
          tl_arena_format(&emitter->arena, "%s.h", strings_of(step, "family")[0]));
  size_t scratch = (size_t)tl_find_attr(module, step->kernel, "scratch")->ints[0];
  if (scratch > emitter->scratch) emitter->scratch = scratch;
}

static void write_call(tl_step *step, const char *launcher) {
  tl_emitter *emitter = step->emitter;
  tl_module *module = emitter->module;
  tl_expr zero = tl_int(module->analyzer, 0), bytes = zero;
  tl_text list = {.context = module->context};
  for (size_t i = 0; i < step->arguments.count; i++) {
    struct tl_argument argument = step->arguments.items[i];
    if (argument.memory.index) {
      tl_text_format(&list, ", {.%s = %s}", argument.is_written ? "out" : "in",
                     tl_memory_in_c(emitter, argument.memory));
      bytes =
          tl_add(module->analyzer, bytes, tl_bytes_of(module, tl_type_of(module, argument.memory)));
    } else {
      /* No tensor's size need vouch for an int that the program computes. */
      if (!tl_is_known_ahead(module, emitter->driver->function, &argument.index, 1)) {
        tl_need_size(emitter, argument.index);
      }
      tl_text_format(&list, ", {.index = %s}", tl_size_in_c(emitter, argument.index));
    }
  }
  tl_op_parts parts = tl_parts(module, step->kernel);
  const char *flops =
      tl_size_in_c(emitter, parts.code == TL_OP_ROUTINE ? tl_routine_flops(&parts) : zero);
  const char *traffic = tl_size_in_c(emitter, tl_simplify(module->analyzer, bytes));
  tl_write_statement(emitter, "const tl_rt_arg args[] = {{.run = run}%s};", tl_text_string(&list));
  tl_write_statement(emitter, "tl_rt_step(%s, args, %s, %s, %s);", launcher,
                     tl_string_in_c(&emitter->arena, strings_of(step, "label")[0]), flops, traffic);
  tl_text_free(&list);
}

void tl_emit_step(tl_emitter *emitter, tl_op kernel) {
  tl_module *module = emitter->module;
  tl_step step = {.emitter = emitter, .kernel = kernel};
  for (size_t i = 0; i < tl_parts(module, kernel).region_count; i++) {
    add_written_memory(&step, tl_region_of(module, kernel, i));
  }
  tl_text launcher = {.context = module->context};
  if (tl_code(module, kernel) == TL_OP_PARALLEL) {
    launch_parallel(&step, &launcher);
  } else {
    launch_routine(&step, &launcher);
  }
  tl_text *part =
      tl_code(module, kernel) == TL_OP_PARALLEL ? &emitter->launchers : &emitter->routines;
  write_call(&step,
             add_function(emitter, part, "const tl_rt_arg *args", tl_text_string(&launcher)));
  tl_text_free(&launcher);
  TL_LIST_FREE(module->context, &step.arguments);
  tl_map_free(module->context, &step.position_of);
}
