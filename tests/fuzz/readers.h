/* Each of tenlo's readers, given bytes that may be anything. What a reader accepts goes on to the
 * code that trusts it. The caller's bytes are a heap block of their exact size, so the sanitizer
 * sees a read past their end, which it would not in a mapping. */
#ifndef TL_TESTS_READERS_H
#define TL_TESTS_READERS_H

#include "analysis/verify.h"
#include "api/interface.h"
#include "api/module.h"
#include "arith/analyzer.h"
#include "base/hash.h"
#include "codegen/weights.h"
#include "npy/npz.h"
#include "onnx/properties.h"
#include "runtime/launch.h"
#include "tenlo/module.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef bool reader(tl_arena *arena, tl_bytes file);

static void insist(bool holds, const tl_context *context) {
  if (holds) return;
  fprintf(stderr, "the last message was: %s\n", tl_context_error(context));
  abort();
}

static bool touch(const void *data, size_t size) {
  volatile uint64_t hash = tl_hash_bytes(0, data, size);
  (void)hash;
  return true;
}

static bool read_npy(tl_arena *arena, tl_bytes file) {
  tl_tensor tensor;
  return tl_parse_npy(arena, file, &tensor) && touch(tensor.data, tl_byte_count(&tensor));
}

static bool read_npz(tl_arena *arena, tl_bytes file) {
  tl_array_list arrays = {0};
  if (!tl_parse_npz(arena, file, &arrays)) return false;
  for (size_t i = 0; i < arrays.count; i++) {
    touch(arrays.items[i].tensor.data, tl_byte_count(&arrays.items[i].tensor));
  }
  return true;
}

static bool read_arrays(tl_arena *arena, tl_bytes file) {
  return read_npy(arena, file) || read_npz(arena, file);
}

static bool check_module(tl_model *model) {
  tl_module *module = tl_module_of(model, (tl_infer_options){0});
  if (!module) return false;
  insist(tl_verify(module), model->context);
  const char *text;
  return tl_module_print(module, &text) == TL_OK;
}

/* What `opt` writes, it must take again. */
static void optimise(tl_model *model) {
  char folder[] = P_tmpdir "/tenlo-XXXXXX";
  insist(mkdtemp(folder), model->context);
  const char *path =
      tl_arena_format(&model->arena, "%s/out.%s", folder, model->file ? "onnx" : "tl");
  const char *summary;
  tl_model *written;
  if (tl_model_optimize(model, path, NULL, &summary) == TL_OK) {
    insist(tl_model_load(model->context, path, &written) == TL_OK &&
               tl_model_optimize(written, path, NULL, &summary) == TL_OK,
           model->context);
  }
  unlink(path);
  rmdir(folder);
}

static bool generate(tl_model *model, tl_program *out_program) {
  tl_module *module = tl_take_module(model);
  if (!module) return false;
  *out_program = (tl_program){"model", .interface = tl_interface_of(model, module)};
  return tl_generate(module, &(tl_pass_options){0}, out_program);
}

static bool optimise_and_generate(tl_model *model) {
  optimise(model);
  return generate(model, &(tl_program){0});
}

static bool use_model(tl_arena *arena, tl_bytes bytes, bool (*use)(tl_model *)) {
  tl_onnx_file file = {*arena, .path = "model.onnx", .is_in_memory = true};
  if (!tl_decode_onnx(&file.arena, bytes, &file.model)) return false;
  TL_PUSH(arena->context, &file.mappings, &bytes);
  tl_property_list properties = {0};
  tl_read_properties(&file, &properties, &properties);
  return use(&(tl_model){arena->context, {.context = arena->context}, file.path, .file = &file});
}

static bool use_program(tl_arena *arena, tl_bytes text, bool (*use)(tl_model *)) {
  return use(&(tl_model){arena->context, *arena, "program.tl", .text = &text});
}

static bool read_model(tl_arena *arena, tl_bytes bytes) {
  return use_model(arena, bytes, check_module);
}

static bool read_program(tl_arena *arena, tl_bytes text) {
  return use_program(arena, text, check_module);
}

static bool compile_model(tl_arena *arena, tl_bytes bytes) {
  return use_model(arena, bytes, optimise_and_generate);
}

static bool compile_program(tl_arena *arena, tl_bytes text) {
  return use_program(arena, text, optimise_and_generate);
}

static bool read_query(tl_arena *arena, tl_bytes text) {
  tl_analyzer *analyzer;
  tl_expr expr, given, simpler;
  const char *printed, *query = tl_arena_string(arena, (const char *)text.data, text.size);
  if (tl_analyzer_create(arena->context, &analyzer) ||
      tl_analyzer_parse(analyzer, query, &expr, &given) || tl_analyzer_assume(analyzer, given)) {
    return false;
  }
  if (tl_is_condition(analyzer, expr)) {
    tl_decide(analyzer, expr);
  } else {
    tl_bounds_of(analyzer, expr);
    tl_modular_of(analyzer, expr);
  }
  return !tl_analyzer_simplify(analyzer, expr, &simpler) &&
         !tl_analyzer_print(analyzer, simpler, &printed);
}

/* That of the example model, as its generated code has it. */
static tl_rt_weights_header example_header(tl_context *context) {
  static tl_rt_weights_header header;
  if (header.size) return header;
  tl_model *model;
  insist(!tl_model_load(context, TL_SOURCE_DIR "/examples/classifier.onnx", &model), context);
  tl_program program;
  insist(generate(model, &program), context);
  return header = tl_rt_header_for(program.weights->fingerprint, program.weights->size);
}

/* A model may read every byte of weights that it has accepted. */
static bool read_weights(tl_arena *arena, tl_bytes file) {
  tl_rt_weights_header expected = example_header(arena->context);
  void *weights;
  insist(!posix_memalign(&weights, TL_MODEL_ALIGNMENT, file.size ? file.size : 1), arena->context);
  memcpy(weights, file.data, file.size);
  tl_model_error error;
  bool ok = !tl_rt_check_weights(&(tl_model_call){weights, .weights_size = file.size}, expected,
                                 &error) &&
            touch(weights, expected.size);
  free(weights);
  return ok || tl_fail(arena->context, "%s", error.message);
}

static const struct {
  const char *name;
  reader *read;
} readers[] = {{"onnx", read_model},
               {"program", read_program},
               {"query", read_query},
               {"arrays", read_arrays},
               {"weights", read_weights},
               {"onnx-passes", compile_model},
               {"program-passes", compile_program}};

static tl_status enter_and_read(tl_context *context, reader *read, tl_bytes file) {
  TL_ENTER(context);
  return TL_LEAVE(context, read(&(tl_arena){.context = context}, file));
}

/* It ends the process unless the bytes are accepted, or refused with a message. */
static bool accepts(reader *read, tl_bytes file) {
  tl_context *context = tl_context_create();
  tl_status status = enter_and_read(context, read, file);
  insist(status == TL_OK || (status == TL_ERROR && *tl_context_error(context)), context);
  tl_context_destroy(context);
  return status == TL_OK;
}

#endif
