/* The C functions for the regions of kernels: one statement for each op. */
#include "codegen/emitter.h"
#include "ir/regions.h"
#include "ops/scalar.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

static tl_arena *arena_of(const tl_function_writer *writer) {
  return &writer->step->emitter->arena;
}

void tl_write_line(tl_function_writer *writer, const char *format, ...) {
  va_list args;
  tl_text_format(&writer->body, "%*s", 2 * writer->depth, "");
  va_start(args, format);
  tl_text_vformat(&writer->body, format, args);
  va_end(args);
  tl_text_add(&writer->body, "\n");
}

static void close_block(tl_function_writer *writer) {
  writer->depth--;
  tl_write_line(writer, "}");
}

/* Names. */

const char *tl_new_local(tl_function_writer *writer, const char *prefix) {
  return tl_arena_format(arena_of(writer), "%s%" PRIu32, prefix, writer->next_local++);
}

static const char *name_at(const tl_function_writer *writer, uint64_t key) {
  uint32_t found = tl_map_get(&writer->name_of, key);
  return found ? writer->names.items[found - 1] : NULL;
}

static const char *set_name(tl_function_writer *writer, uint64_t key, const char *name) {
  TL_PUSH(writer->module->context, &writer->names, name);
  tl_map_put(writer->module->context, &writer->name_of, key, (uint32_t)writer->names.count);
  return name;
}

const char *tl_local_name(const tl_function_writer *writer, tl_value value) {
  return name_at(writer, value.index);
}

const char *tl_argument_name(tl_function_writer *writer, size_t position) {
  uint64_t key = tl_pair_key(1, (uint32_t)position);
  if (name_at(writer, key)) return name_at(writer, key);
  struct tl_argument argument = writer->step->arguments.items[position - 1];
  const char *name =
      tl_arena_format(arena_of(writer), "%c%zu", argument.memory.index ? 'm' : 'n', position);
  if (argument.memory.index) {
    const char *type = tl_dtype_of(tl_dtype_in(writer->module, argument.memory))->c_stored;
    tl_text_format(&writer->declarations, "  %s%s *restrict %s = args[%zu].%s;\n",
                   argument.is_written ? "" : "const ", type, name, position,
                   argument.is_written ? "out" : "in");
  } else {
    tl_text_format(&writer->declarations, "  const int64_t %s = args[%zu].index;\n", name,
                   position);
  }
  return set_name(writer, key, name);
}

/* Values. */

static bool has_flag(const tl_function_writer *writer, const tl_fact_key *key, uint32_t id) {
  return tl_number_fact(writer->module, key, id, 0);
}

static bool is_varying(const tl_function_writer *writer, tl_value value) {
  return has_flag(writer, &tl_varying_fact, value.index);
}

static const char *c_type(tl_dtype dtype, bool is_vector) {
  return !is_vector ? tl_dtype_of(dtype)->c_value : dtype == TL_F32 ? "tl_vf" : "tl_vi";
}

/* What the names of the runtime's functions on such vectors begin with. */
static const char *vector_prefix(tl_dtype dtype) { return dtype == TL_F32 ? "tl_v" : "tl_vi"; }

static const char *wrapped(tl_function_writer *writer, const char *code, tl_dtype dtype) {
  if (dtype == TL_F32 || dtype == TL_BOOL) return code;
  return tl_arena_format(arena_of(writer), "tl_vwrap_%s(%s)", tl_dtype_of(dtype)->name, code);
}

static const char *splat(tl_function_writer *writer, const char *code, tl_dtype dtype) {
  if (dtype == TL_BOOL) return tl_arena_format(arena_of(writer), "tl_vsplat_mask(%s)", code);
  return tl_arena_format(arena_of(writer), "%ssplat(%s)", vector_prefix(dtype), code);
}

static const char *value_as(tl_function_writer *writer, tl_value value, bool is_vector) {
  const char *name = tl_local_name(writer, value);
  if (!is_vector || is_varying(writer, value)) return name;
  return splat(writer, name, tl_dtype_in(writer->module, value));
}

static void define(tl_function_writer *writer, tl_op op, const char *code) {
  tl_value result = tl_result(writer->module, op, 0);
  tl_write_line(writer, "const %s %s = %s;",
                c_type(tl_dtype_in(writer->module, result), is_varying(writer, result)),
                set_name(writer, result.index, tl_new_local(writer, "v")), code);
}

static const char *number_in_c(tl_arena *arena, tl_dtype dtype, tl_number number) {
  tl_number_class number_class = tl_dtype_of(dtype)->number_class;
  if (number_class == TL_SIGNED) return tl_int_in_c(arena, number.integer);
  if (number_class == TL_UNSIGNED) return tl_arena_format(arena, "%" PRIu64 "U", number.natural);
  if (!isfinite(number.real))
    return isnan(number.real) ? "NAN" : number.real < 0 ? "-INFINITY" : "INFINITY";
  tl_text text = {.context = arena->context};
  tl_print_number(&text, TL_F64, number);
  return tl_text_finish(&text, arena);
}

/* A primitive's own C expression, with the operands in place of a, b and c. */
static const char *apply(tl_function_writer *writer, tl_primitive_id id, tl_dtype dtype,
                         bool is_vector, const char *const *operands) {
  static const char *const widenings[] = {
      [TL_REAL] = "", [TL_SIGNED] = "(int64_t)", [TL_UNSIGNED] = "(uint64_t)"};
  const tl_primitive *row = tl_primitive_row(id);
  tl_number_class number_class = tl_dtype_of(dtype)->number_class;
  tl_text text = {.context = writer->module->context};
  if (!is_vector)
    tl_text_format(&text, "(%s)(", c_type(row->result == TL_SAME ? dtype : TL_BOOL, false));
  for (const char *at = is_vector ? row->c_vector[dtype != TL_F32] : row->c[number_class]; *at;) {
    size_t word = strspn(at, "abcdefghijklmnopqrstuvwxyz0123456789_"), length = word ? word : 1;
    if (word == 1 && *at >= 'a' && *at <= 'c') {
      bool widens = !is_vector && *at != 'c' && dtype != TL_BOOL;
      tl_text_format(&text, "%s%s", widens ? widenings[number_class] : "", operands[*at - 'a']);
    } else {
      tl_text_bytes(&text, at, length);
    }
    at += length;
  }
  if (!is_vector) tl_text_add(&text, ")");
  const char *code = tl_text_finish(&text, arena_of(writer));
  return is_vector && row->result == TL_SAME ? wrapped(writer, code, dtype) : code;
}

static const char *primitive_in_c(tl_function_writer *writer, tl_op op) {
  tl_module *module = writer->module;
  tl_op_parts parts = tl_parts(module, op);
  bool is_vector = is_varying(writer, tl_result(module, op, 0));
  const char *operands[3] = {0};
  for (size_t i = 0; i < parts.operand_count; i++)
    operands[i] = value_as(writer, tl_operand(module, op, i), is_vector);
  return apply(writer, (tl_primitive_id)parts.variant,
               tl_dtype_in(module, tl_operand(module, op, 0)), is_vector, operands);
}

static bool is_half(tl_dtype dtype) { return dtype == TL_F16 || dtype == TL_BF16; }

static const char *vector_conversion(tl_function_writer *writer, const char *code, tl_dtype from,
                                     tl_dtype to) {
  tl_arena *arena = arena_of(writer);
  if (from == TL_BOOL) code = tl_arena_format(arena, "-%s", code);
  if (to == TL_F32) return tl_arena_format(arena, "tl_vto_float(%s)", code);
  if (from == TL_F32)
    code = tl_arena_format(arena, "tl_vtruncate%s(%s)", tl_dtype_of(to)->size == 1 ? "_byte" : "",
                           code);
  return wrapped(writer, code, to);
}

static const char *conversion_in_c(tl_function_writer *writer, tl_op op) {
  tl_arena *arena = arena_of(writer);
  tl_value operand = tl_operand(writer->module, op, 0), result = tl_result(writer->module, op, 0);
  tl_dtype from = tl_dtype_in(writer->module, operand), to = tl_dtype_in(writer->module, result);
  const char *name = tl_local_name(writer, operand);
  if (to == TL_BOOL) return tl_arena_format(arena, "%s != 0", name);
  if (is_varying(writer, result)) return vector_conversion(writer, name, from, to);
  if (is_half(to))
    return tl_arena_format(arena, "tl_round_%s((double)%s)", tl_dtype_of(to)->name, name);
  bool truncates = tl_is_real(from) && !tl_is_real(to);
  return tl_arena_format(arena, truncates ? "(%s)tl_real_to_bits(%s)" : "(%s)%s", c_type(to, false),
                         name);
}

/* Memory. */

static const char *address_in_c(tl_function_writer *writer, tl_op op) {
  tl_value memory = tl_operand(writer->module, op, 0);
  const char *base = tl_local_name(writer, memory);
  if (!base) base = tl_argument_name(writer, tl_memory_argument(writer->step, memory));
  const char *offset = tl_index_in_c(writer, op, tl_expr_of(writer->module, op, 0));
  return tl_arena_format(arena_of(writer), "%s[%s]", base, offset);
}

/* The start of a call of a vector load or store, up to where the value would go. */
static const char *vector_access(tl_function_writer *writer, tl_op op, const char *verb,
                                 tl_expr stride) {
  const char *element = address_in_c(writer, op);
  tl_expr ahead = tl_expr_fact(writer->module, &tl_ahead_fact, op);
  if (ahead.index) {
    tl_write_line(writer, "TL_PREFETCH(%s, %s);", element,
                  tl_index_in_c(writer, writer->step->kernel, ahead));
  }
  tl_dtype dtype = tl_dtype_in(writer->module, tl_operand(writer->module, op, 0));
  if (dtype == TL_F32 && tl_is_int(writer->module->analyzer, stride, 1)) {
    return tl_arena_format(arena_of(writer), "tl_v%s(&%s", verb, element);
  }
  const char *kind = dtype == TL_F32    ? "strided"
                     : dtype == TL_BOOL ? "mask"
                                        : tl_dtype_of(dtype)->name;
  /* The stride is not among the op's own expressions, so narrow-ints did not look at it. */
  return tl_arena_format(arena_of(writer), "tl_v%s_%s(&%s, %s", verb, kind, element,
                         tl_index_in_c(writer, writer->step->kernel, stride));
}

static const char *load_in_c(tl_function_writer *writer, tl_op op) {
  tl_arena *arena = arena_of(writer);
  tl_expr stride = tl_expr_fact(writer->module, &tl_stride_fact, op);
  if (stride.index)
    return tl_arena_format(arena, "%s, %s)", vector_access(writer, op, "load", stride),
                           writer->lanes);
  tl_dtype dtype = tl_dtype_in(writer->module, tl_operand(writer->module, op, 0));
  const char *element = address_in_c(writer, op);
  return is_half(dtype)
             ? tl_arena_format(arena, "tl_unpack_%s(%s)", tl_dtype_of(dtype)->name, element)
             : element;
}

static void write_store(tl_function_writer *writer, tl_op op) {
  tl_expr stride = tl_expr_fact(writer->module, &tl_stride_fact, op);
  tl_value value = tl_operand(writer->module, op, 1);
  tl_dtype dtype = tl_dtype_in(writer->module, value);
  const char *stored = value_as(writer, value, stride.index);
  const char *target =
      stride.index ? vector_access(writer, op, "store", stride) : address_in_c(writer, op);
  if (stride.index) {
    tl_write_line(writer, "%s, %s, %s);", target, stored, writer->lanes);
  } else if (is_half(dtype)) {
    tl_write_line(writer, "%s = tl_pack_%s(%s);", target, tl_dtype_of(dtype)->name, stored);
  } else {
    tl_write_line(writer, "%s = %s;", target, stored);
  }
}

static void write_to_index(tl_function_writer *writer, tl_op op) {
  tl_module *module = writer->module;
  const char *position = tl_local_name(writer, tl_operand(module, op, 0));
  tl_value result = tl_result(module, op, 0);
  if (has_flag(writer, &tl_in_range_fact, op.index)) {
    tl_write_line(writer, "(void)%s;", set_name(writer, result.index, position));
    return;
  }
  const char *size = tl_index_in_c(writer, op, tl_expr_of(module, op, 0));
  const char *what = tl_string_in_c(arena_of(writer), tl_find_attr(module, op, "what")->strings[0]);
  tl_write_line(writer, "if (%s < -%s || %s >= %s) {", position, size, position, size);
  tl_write_line(writer, "  tl_rt_bad_index(args, %s, %s, %s);", what, position, size);
  tl_write_line(writer, "  return;");
  tl_write_line(writer, "}");
  const char *name = set_name(writer, result.index, tl_new_local(writer, "i"));
  tl_write_line(writer, "const int64_t %s = %s < 0 ? %s + %s : %s;", name, position, position, size,
                position);
  tl_write_line(writer, "(void)%s;", name);
}

/* Control flow. */

static void write_op(tl_function_writer *writer, tl_op op);

static void write_ops(tl_function_writer *writer, tl_region region) {
  tl_enter_region(writer->module, region);
  TL_EACH_OP (writer->module, region, op) write_op(writer, op);
  tl_leave_scope(writer->module->analyzer);
}

static void write_if(tl_function_writer *writer, tl_op op) {
  tl_module *module = writer->module;
  tl_value result = tl_result(module, op, 0);
  bool is_vector = is_varying(writer, result);
  const char *name = set_name(writer, result.index, tl_new_local(writer, "v"));
  tl_write_line(writer, "%s %s;", c_type(tl_dtype_in(module, result), is_vector), name);
  const char *condition = tl_index_in_c(writer, op, tl_expr_of(module, op, 0));
  for (size_t side = 0; side < 2; side++) {
    tl_write_line(writer, side ? "} else {" : "if (%s != 0) {", condition);
    writer->depth++;
    write_ops(writer, tl_region_of(module, op, side));
    tl_value yield = tl_yield(module, tl_region_of(module, op, side), 0);
    tl_write_line(writer, "%s = %s;", name, value_as(writer, yield, is_vector));
    writer->depth--;
  }
  tl_write_line(writer, "}");
}

/* What a reduction has gathered so far. */
typedef struct {
  const char *name, *identity;
  tl_primitive_id id;
  tl_dtype dtype;
  bool is_vector;
} accumulator;

/* Writes the ops of a loop whose block has been opened, and closes it. */
static void write_body(tl_function_writer *writer, tl_op loop, const accumulator *total,
                       bool is_tail) {
  tl_region body = tl_region_of(writer->module, loop, 0);
  writer->depth++;
  write_ops(writer, body);
  if (total) {
    const char *term = value_as(writer, tl_yield(writer->module, body, 0), total->is_vector);
    if (is_tail) {
      term = tl_arena_format(arena_of(writer), "%sselect(tl_vfirst(%s), %s, %s)",
                             vector_prefix(total->dtype), writer->lanes, term, total->identity);
    }
    tl_write_line(writer, "%s = %s;", total->name,
                  apply(writer, total->id, total->dtype, total->is_vector,
                        (const char *[3]){total->name, term}));
  }
  close_block(writer);
}

static bool fills_vectors(tl_module *module, tl_op loop) {
  tl_analyzer *analyzer = module->analyzer;
  tl_expr trips = tl_sub(analyzer, tl_expr_of(module, loop, 1), tl_expr_of(module, loop, 0));
  return tl_proves_equal(analyzer, tl_mod(analyzer, trips, tl_int(analyzer, TL_WIDEST_VECTOR)),
                         tl_int(analyzer, 0));
}

static void write_loop(tl_function_writer *writer, tl_op loop, const accumulator *total) {
  tl_module *module = writer->module;
  tl_value counter = tl_param(module, tl_region_of(module, loop, 0), 0);
  bool is_narrow = has_flag(writer, &tl_narrow_fact, loop.index);
  const char *type = is_narrow ? "int32_t" : "int64_t";
  const char *begin = tl_index_in_c(writer, loop, tl_expr_of(module, loop, 0));
  const char *limit = tl_index_in_c(writer, loop, tl_expr_of(module, loop, 1));
  const char *i = set_name(writer, counter.index, tl_new_local(writer, "i"));
  const char *end = tl_new_local(writer, "end");
  tl_map_put(module->context, &writer->narrow_ints, counter.index, is_narrow);
  tl_write_line(writer, "%s %s = %s, %s = %s;", type, i, begin, end, limit);
  if (!has_flag(writer, &tl_vector_fact, loop.index)) {
    tl_write_line(writer, "for (; %s < %s; %s++) {", i, end, i);
    write_body(writer, loop, total, false);
    return;
  }
  writer->lanes = "TL_LANES";
  tl_write_line(writer, "for (; %s + TL_LANES <= %s; %s += TL_LANES) {", i, end, i);
  write_body(writer, loop, total, false);
  if (fills_vectors(module, loop)) return;
  writer->lanes = tl_arena_format(arena_of(writer), "%s - %s", end, i);
  tl_write_line(writer, "if (%s < %s) {", i, end);
  write_body(writer, loop, total, true);
}

static void write_reduce(tl_function_writer *writer, tl_op op) {
  tl_module *module = writer->module;
  tl_value result = tl_result(module, op, 0);
  bool across_lanes = has_flag(writer, &tl_vector_fact, op.index);
  accumulator total = {.name = tl_new_local(writer, "total"),
                       .id = (tl_primitive_id)tl_parts(module, op).variant,
                       .dtype = tl_dtype_in(module, result),
                       .is_vector = across_lanes || is_varying(writer, result)};
  total.identity =
      number_in_c(arena_of(writer), total.dtype, tl_identity_number(total.id, total.dtype));
  if (total.is_vector) total.identity = splat(writer, total.identity, total.dtype);
  tl_write_line(writer, "%s %s = %s;", c_type(total.dtype, total.is_vector), total.name,
                total.identity);
  write_loop(writer, op, &total);
  if (!across_lanes) {
    set_name(writer, result.index, total.name);
    return;
  }
  define(writer, op,
         tl_arena_format(arena_of(writer), "%sreduce_%s(%s)", vector_prefix(total.dtype),
                         tl_primitive_row(total.id)->name, total.name));
}

static void write_op(tl_function_writer *writer, tl_op op) {
  tl_module *module = writer->module;
  tl_value result = tl_result(module, op, 0);
  tl_number number;
  switch (tl_code(module, op)) {
  case TL_OP_LITERAL:
    tl_as_literal(module, result, &number);
    define(writer, op, number_in_c(arena_of(writer), tl_dtype_in(module, result), number));
    break;
  case TL_OP_PRIMITIVE: define(writer, op, primitive_in_c(writer, op)); break;
  case TL_OP_CONVERT: define(writer, op, conversion_in_c(writer, op)); break;
  case TL_OP_FROM_INDEX:
    define(writer, op, tl_index_in_c(writer, op, tl_expr_of(module, op, 0)));
    break;
  case TL_OP_LOAD: define(writer, op, load_in_c(writer, op)); break;
  case TL_OP_TO_INDEX: write_to_index(writer, op); break;
  case TL_OP_STORE: write_store(writer, op); break;
  case TL_OP_IF: write_if(writer, op); break;
  case TL_OP_REDUCE: write_reduce(writer, op); break;
  case TL_OP_FOR: write_loop(writer, op, NULL); break;
  default: assert(!"this op cannot be in a kernel");
  }
}

/* Names the region's parameters, and returns those of the C function. */
static const char *take_parameters(tl_function_writer *writer, tl_region region) {
  static const char *const range_names[] = {"begin", "end"};
  static const char *const tile_names[TL_TILE_PARAMS] = {
      "values",    "tile.stride", "tile.batch",  "tile.row",
      "tile.rows", "tile.column", "tile.columns"};
  bool is_range = tl_code(writer->module, writer->step->kernel) == TL_OP_PARALLEL;
  for (size_t i = 0; i < tl_param_count(writer->module, region); i++) {
    set_name(writer, tl_param(writer->module, region, i).index,
             is_range ? range_names[i] : tile_names[i]);
  }
  if (is_range) {
    tl_text_add(&writer->declarations, "  (void)begin, (void)end;\n");
    return "const tl_rt_arg *args, int64_t begin, int64_t end";
  }
  tl_text_format(
      &writer->declarations,
      "  const tl_rt_arg *args = step;\n"
      "  const tl_rt_tile tile = *finished;\n"
      "  %s *restrict values = (void *)tile.values;\n"
      "  (void)args, (void)values;\n",
      c_type(tl_dtype_in(writer->module, tl_param(writer->module, region, TL_TILE_VALUES)), false));
  return "const void *step, const tl_rt_tile *finished";
}

const char *tl_emit_region_function(tl_step *step, tl_region region) {
  tl_context *context = step->emitter->module->context;
  tl_function_writer writer = {
      step, step->emitter->module, {.context = context}, {.context = context}, .depth = 1};
  const char *parameters = take_parameters(&writer, region);
  TL_PUSH(context, &step->emitter->headers, "integers.h");
  write_ops(&writer, region);
  tl_text_add(&writer.declarations, tl_text_string(&writer.body));
  const char *name =
      tl_add_c_function(step->emitter, parameters, tl_text_string(&writer.declarations));
  tl_text_free(&writer.declarations);
  tl_text_free(&writer.body);
  TL_LIST_FREE(context, &writer.names);
  tl_map_free(context, &writer.name_of);
  tl_map_free(context, &writer.narrow_ints);
  return name;
}
