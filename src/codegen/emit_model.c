/* NAME.c: the runtime that it needs, the kernels, and the functions that its header declares. */
#include "codegen/emitter.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "runtime/model.h"

#include <inttypes.h>
#include <string.h>

_Static_assert((int)TL_MODEL_MAX_RANK == (int)TL_MAX_RANK, "a model's tensors must be describable");

/* A late output has -1 for each size that is not known ahead, and no bytes. */
static const char *size_ahead(tl_emitter *emitter, tl_expr size, const char *otherwise) {
  if (!tl_is_known_ahead(emitter->module, emitter->def, &size, 1)) return otherwise;
  tl_need_size(emitter, size);
  return tl_size_in_c(emitter, size);
}

static bool is_late(const tl_emitter *emitter, const tl_type *type) {
  return !tl_is_known_ahead(emitter->module, emitter->def, type->dims, (size_t)type->rank);
}

static void write_tensor(tl_emitter *emitter, const char *array, size_t position, const char *name,
                         tl_value value, tl_text *out) {
  const tl_type *type = tl_type_of(emitter->module, value);
  tl_text_format(out, "  if (%s) {\n    %s[%zu] = (tl_model_tensor){%s, %d, %d, {", array, array,
                 position, tl_name_in_c(&emitter->arena, name), (int)type->dtype, type->rank);
  for (int axis = 0; axis < type->rank; axis++) {
    tl_text_format(out, "%s%s", axis ? ", " : "", size_ahead(emitter, type->dims[axis], "-1"));
  }
  tl_text_format(
      out, "%s}, (size_t)%s};\n  }\n", type->rank ? "" : "0",
      is_late(emitter, type) ? "0" : size_ahead(emitter, tl_bytes_of(emitter->module, type), "0"));
}

static void write_descriptions(tl_emitter *emitter, tl_text *out) {
  tl_module *module = emitter->module;
  tl_op def = emitter->def;
  tl_text_add(out, "static void tl_describe(const int64_t *sizes, tl_model_tensor *inputs, "
                   "tl_model_tensor *outputs) {\n"
                   "  (void)sizes, (void)inputs, (void)outputs;\n");
  for (size_t i = 0; i < tl_input_count(module, def); i++) {
    tl_value input = tl_input(module, def, i);
    write_tensor(emitter, "inputs", i, tl_name_of(module, input), input, out);
  }
  for (size_t i = 0; i < tl_output_count(module, def); i++) {
    write_tensor(emitter, "outputs", i, tl_output_name(module, def, i), tl_output(module, def, i),
                 out);
  }
  tl_text_add(out, "}\n\n");
}

static void write_refusal(tl_emitter *emitter, const char *condition, const char *cause,
                          tl_text *out) {
  tl_text_format(out, "  if (%s) {\n    return tl_rt_bad_dims(error, %s, names, dims, %zu);\n  }\n",
                 condition, tl_string_in_c(&emitter->arena, cause),
                 tl_dim_count(emitter->module, emitter->def));
}

/* An output's size may rest on a check that the run has yet to make, and is sure to fail. */
static void write_output_checks(tl_emitter *emitter, tl_text *out) {
  tl_module *module = emitter->module;
  for (size_t i = 0; i < tl_output_count(module, emitter->def); i++) {
    const tl_type *type = tl_type_of(module, tl_output(module, emitter->def, i));
    for (int axis = 0; axis < type->rank; axis++) {
      int64_t size;
      if (!tl_is_known_ahead(module, emitter->def, &type->dims[axis], 1)) continue;
      if (tl_as_int(module->analyzer, type->dims[axis], &size) && size >= 0) continue;
      write_refusal(
          emitter,
          tl_arena_format(&emitter->arena, "%s < 0", tl_size_in_c(emitter, type->dims[axis])),
          "an output would have a negative size", out);
    }
  }
}

const char *tl_broken_contract(tl_module *module, tl_arena *arena, size_t condition) {
  tl_op def = tl_main_function(module);
  return tl_arena_format(arena, "the input contract requires %s (%s)",
                         tl_show_index(module, tl_condition(module, def, condition)),
                         tl_condition_reason(module, def, condition));
}

static void write_checks(tl_emitter *emitter, tl_text *out) {
  tl_module *module = emitter->module;
  tl_arena *arena = &emitter->arena;
  tl_op def = emitter->def;
  for (size_t i = 0; i < tl_dim_count(module, def); i++) {
    write_refusal(emitter, tl_arena_format(arena, "dims[%zu] < 0", i), "a dimension is negative",
                  out);
  }
  for (size_t i = 0; i < tl_condition_count(module, def); i++) {
    tl_expr condition = tl_condition(module, def, i);
    write_refusal(emitter, tl_arena_format(arena, "%s != 1", tl_size_in_c(emitter, condition)),
                  tl_broken_contract(module, arena, i), out);
  }
  tl_expr workspace = tl_expr_fact(module, &tl_workspace_fact, def);
  tl_text_format(out, "  *needed = tl_checked_add(%s, (int64_t)threads * %zu);\n",
                 tl_size_in_c(emitter, workspace), emitter->scratch);
  tl_text overflow = {.context = module->context};
  tl_text_add(&overflow, "!tl_fits(*needed)");
  for (size_t i = 0; i < emitter->needed_sizes.count; i++) {
    tl_text_format(&overflow, " ||\n      !tl_fits(%s)",
                   tl_size_in_c(emitter, emitter->needed_sizes.items[i]));
  }
  write_refusal(emitter, tl_text_finish(&overflow, arena), "a size is too large for this machine",
                out);
  if (!emitter->is_straight) write_output_checks(emitter, out);
}

/* It comes last, when all the sizes are known. */
static void write_sizes(tl_emitter *emitter, tl_text *out) {
  tl_module *module = emitter->module;
  tl_text checks = {.context = module->context};
  write_checks(emitter, &checks);
  tl_text_format(out, "enum { TL_SIZE_COUNT = %" PRIu32 " };\n\n", emitter->slot_count + 1);
  tl_text_add(
      out,
      "static tl_model_status tl_compute_sizes(const int64_t *dims, int threads, int64_t *sizes,\n"
      "                                        int64_t *needed, tl_model_error *error) {\n"
      "  const char *const names[] = {");
  for (size_t i = 0; i < tl_dim_count(module, emitter->def); i++) {
    const char *name = tl_name_of(module, tl_dim(module, emitter->def, i));
    tl_text_format(out, "%s, ", tl_string_in_c(&emitter->arena, name));
  }
  tl_text_format(out, "NULL};\n  sizes[TL_SIZE_COUNT - 1] = 0;\n%s%s  return TL_MODEL_OK;\n}\n\n",
                 tl_text_string(&emitter->sizes), tl_text_finish(&checks, &emitter->arena));
}

static size_t result_count(const tl_emitter *emitter) {
  size_t count = tl_output_count(emitter->module, emitter->def);
  for (size_t i = 0; i < count; i++) {
    if (is_late(emitter, tl_type_of(emitter->module, tl_output(emitter->module, emitter->def, i))))
      return count;
  }
  return 0;
}

static void write_run(const tl_emitter *emitter, tl_text *out) {
  tl_text_add(
      out, "static tl_model_status tl_run(const tl_model_call *call, tl_model_error *error) {\n");
  if (result_count(emitter))
    tl_text_format(out, "  tl_rt_clear_results(call, %zu);\n", result_count(emitter));
  tl_text_format(out,
                 "  int64_t sizes[TL_SIZE_COUNT], needed = 0;\n"
                 "  tl_model_status status = tl_compute_sizes(call->dims, tl_rt_threads_of(call), "
                 "sizes, &needed, error);\n"
                 "  if (status != TL_MODEL_OK) return status;\n"
                 "  tl_rt_run run = {.call = call, .error = error};\n"
                 "  status = tl_rt_start(&run, TL_WEIGHTS_HEADER, (size_t)needed, %zu);\n"
                 "  if (status != TL_MODEL_OK) return status;\n"
                 "  tl_run_steps(&run, sizes);\n",
                 emitter->scratch);
  if (emitter->allocates)
    tl_text_format(out, "  tl_rt_close_heap(&run, %zu);\n", result_count(emitter));
  tl_text_add(out, "  return run.failure;\n}\n\n");
}

static void write_entries(const tl_emitter *emitter, tl_text *out) {
  tl_text_add(
      out,
      "static tl_model_status tl_plan(const int64_t *dims, int threads, tl_model_tensor "
      "*out_inputs,\n"
      "    tl_model_tensor *out_outputs, size_t *out_workspace_size, tl_model_error *error) {\n"
      "  int64_t sizes[TL_SIZE_COUNT], needed = 0;\n"
      "  tl_model_status status = tl_compute_sizes(dims, threads > 1 ? threads : 1, sizes, "
      "&needed, error);\n"
      "  if (status != TL_MODEL_OK) return status;\n"
      "  tl_describe(sizes, out_inputs, out_outputs);\n"
      "  if (out_workspace_size) *out_workspace_size = (size_t)needed;\n"
      "  return TL_MODEL_OK;\n"
      "}\n\n");
  write_run(emitter, out);
  tl_text_add(out, "TL_ENTRIES = {tl_plan, tl_run};\n");
}

static void write_prelude(const tl_emitter *emitter, const char *name, tl_text *out) {
  static const char *const in_header[] = {"parallel.h", "model.h"};
  static const char *const always[] = {"parts.h",  "interface.h", "launch.h", "index.h",
                                       "scalar.h", "maths.h",     "pool.h"};
  tl_text_format(
      out,
      "/* " TL_MARK " %s. %s.h says how to call it. */\n"
      "#ifndef _POSIX_C_SOURCE\n#define _POSIX_C_SOURCE 200809L\n#endif\n"
      "#ifndef TL_LIBRARY\n#include \"%s.h\"\n#endif\n\n"
      "/* A model uses only part of the runtime, and may compare a value with itself. */\n"
      "#pragma GCC diagnostic ignored \"-Wunused-function\"\n"
      "#pragma GCC diagnostic ignored \"-Wtautological-compare\"\n"
      "#define TL_RT static __attribute__((unused))\n\n",
      tl_version(), name, name);
  tl_dict pasted = {0};
  for (size_t i = 0; i < TL_COUNT(in_header); i++)
    tl_dict_put(out->context, &pasted, in_header[i], strlen(in_header[i]), 1);
  for (size_t i = 0; i < TL_COUNT(always); i++) tl_paste_runtime(out, &pasted, always[i]);
  for (size_t i = 0; i < emitter->headers.count; i++)
    tl_paste_runtime(out, &pasted, emitter->headers.items[i]);
  tl_dict_free(out->context, &pasted);
}

static void write_parts(tl_emitter *emitter, const tl_text *steps, tl_text *out) {
  tl_text *parts[] = {&emitter->prototypes, &emitter->routines, &emitter->loops,
                      &emitter->launchers};
  tl_text_format(out,
                 "/* The model itself. */\n\n#define TL_WEIGHTS_SIZE %zuU\n"
                 "#define TL_WEIGHTS_HEADER tl_rt_header_for(0x%" PRIx64 "U, TL_WEIGHTS_SIZE)\n\n"
                 "%s\n#if TL_HAS_ROUTINES\n%s%s#endif\n#if TL_HAS_STEPS\n%s%s#endif\n\n",
                 emitter->weights->size, emitter->weights->fingerprint, tl_text_string(parts[0]),
                 tl_text_string(parts[1]), tl_text_string(parts[2]), tl_text_string(parts[3]),
                 tl_text_string(steps));
  for (size_t i = 0; i < TL_COUNT(parts); i++) tl_text_free(parts[i]);
}

void tl_emit_program(tl_module *module, tl_program *program) {
  tl_context *context = module->context;
  tl_text steps = {.context = context}, source = steps;
  tl_emitter emitter = {module,
                        module->analyzer,
                        tl_main_function(module),
                        {.context = context},
                        tl_new_weights(module),
                        .is_straight = true};
  emitter.prototypes = emitter.launchers = emitter.routines = emitter.loops = steps;
  emitter.sizes = emitter.drivers = steps;
  tl_emit_functions(&emitter, &steps);
  tl_enter_region(module, tl_body(module, emitter.def));
  write_descriptions(&emitter, &steps);
  write_sizes(&emitter, &steps);
  write_entries(&emitter, &steps);
  write_prelude(&emitter, program->name, &source);
  write_parts(&emitter, &steps, &source);
  tl_emit_front(&emitter, program, &source);
  program->header = tl_emit_header(&emitter, program);
  tl_leave_scope(module->analyzer);

  program->source = tl_text_finish(&source, &module->arena);
  program->weights = emitter.weights;
  program->weights_size = emitter.weights->size;
  program->loop_groups = emitter.loop_groups;
  tl_text_free(&steps);
  tl_text_free(&emitter.sizes);
  TL_LIST_FREE(context, &emitter.headers);
  TL_LIST_FREE(context, &emitter.needed_sizes);
  tl_dict_free(context, &emitter.function_of);
  tl_map_free(context, &emitter.slot_of);
  tl_arena_free(&emitter.arena);
}
