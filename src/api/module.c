/* tenlo/module.h, and the module of a model that is `.tl` text. */
#include "api/module.h"

#include "analysis/equality.h"
#include "analysis/scopes.h"
#include "analysis/verify.h"
#include "api/model.h"
#include "arith/public.h"
#include "ir/blocks.h"
#include "ir/function.h"
#include "ir/source.h"
#include "passes/fix_input.h"
#include "passes/keep_outputs.h"
#include "text/parse.h"
#include "text/print.h"

#include <inttypes.h>
#include <string.h>

bool tl_is_lowered(const tl_module *module) {
  TL_EACH_OP (module, module->top, def) {
    if (tl_find_attr(module, def, "lowered")) return true;
  }
  return false;
}

static bool infer(tl_module *module, tl_infer_options options) {
  if (options.closing > TL_CLOSE_AS_WRITTEN)
    return tl_fail(module->context, "no such way to close scopes");
  tl_errors errors = {.module = module};
  TL_EACH_OP (module, module->top, def) {
    if (options.closing == TL_CLOSE_AS_WRITTEN) tl_check_bound_once(&errors, def);
  }
  if (tl_is_lowered(module) ? !tl_verify(module) : !tl_infer(module, &options)) {
    if (!errors.count) return false;
    tl_text_format(&errors.text, "\n%s", tl_context_error(module->context));
  }
  return tl_finish_errors(&errors) &&
         ((module->source && !module->source->repeats_names) || tl_dedup(module, NULL));
}

static tl_expr dim_called(void *user, const char *name) {
  tl_module *module = user;
  tl_op def = tl_main_function(module);
  for (size_t i = 0; def.index && i < tl_param_count(module, tl_body(module, def)); i++) {
    tl_value param = tl_param(module, tl_body(module, def), i);
    const char *own = tl_name_of(module, param);
    if (own && !strcmp(own, name) && tl_type_of(module, param) == &tl_int_type) {
      return tl_variable_for(module, param);
    }
  }
  return (tl_expr){0};
}

static bool parse_assumption(tl_module *module, const char *text, tl_expr *out_condition) {
  if (!tl_parse_expr(module->analyzer, text, dim_called, module, out_condition)) {
    return tl_fail(module->context, "assumption '%s': %s", text, tl_context_error(module->context));
  }
  if (!tl_is_condition(module->analyzer, *out_condition) || !tl_main_function(module).index) {
    return tl_fail(module->context, "assumption '%s': it is no condition on 'main'", text);
  }
  return true;
}

static void add_assumption(tl_module *module, tl_expr condition) {
  tl_add_condition(module, tl_main_function(module), condition, "it was assumed");
}

static bool assume(tl_module *module, const char *text) {
  tl_expr condition;
  if (!parse_assumption(module, text, &condition)) return false;
  add_assumption(module, condition);
  return true;
}

static bool names_main(const tl_module *module) {
  for (tl_op op = {1}; op.index < module->ops.count; op.index++) {
    tl_opcode code = tl_code(module, op);
    if (module->ops.items[op.index].erased || (code != TL_OP_CALL && code != TL_OP_GLOBAL))
      continue;
    if (tl_callee(module, op).index == tl_main_function(module).index) return true;
  }
  return false;
}

/* The two Analyzers have their own expressions, so an assumption crosses as text. */
static bool consult(tl_module *module, tl_analyzer *other) {
  size_t count = 0;
  if (other == module->analyzer) return true;
  while (tl_analyzer_assumption(other, count).index) count++;
  /* Inference has already checked such calls against the contract. */
  if (count && names_main(module)) {
    return tl_fail(module->context, "nothing more can be assumed of a 'main' that is called");
  }
  tl_expr *conditions = TL_NEW(&module->arena, tl_expr, count);
  for (size_t i = 0; i < count; i++) {
    const char *text;
    if (tl_analyzer_print(other, tl_analyzer_assumption(other, i), &text)) {
      return tl_fail(module->context, "assumption %zu cannot be read", i);
    }
    if (!parse_assumption(module, text, &conditions[i])) return false;
  }
  for (size_t i = 0; i < count; i++) add_assumption(module, conditions[i]);
  tl_borrow_views(tl_ir_analyzer(module), other);
  return true;
}

tl_status tl_module_consult(tl_module *module, tl_analyzer *analyzer) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, consult(module, analyzer));
}

static bool fix_dim(tl_module *module, tl_fixed_dim dim) {
  tl_expr axis = tl_axis_called(module, dim.name);
  if (axis.index) {
    add_assumption(module, tl_eq(module->analyzer, axis, tl_int(module->analyzer, dim.size)));
    return true;
  }
  if (strchr(dim.name, ':')) return tl_fail(module->context, "no input has an axis '%s'", dim.name);
  return assume(module, tl_arena_format(&module->arena, "%s == %" PRId64, dim.name, dim.size));
}

static bool specialise(tl_module *module, const tl_import_options *options) {
  for (size_t i = 0; i < options->constants.count; i++) {
    if (tl_is_lowered(module)) return tl_fail(module->context, "a lowered program is fixed");
    if (!tl_fix_input(module, &options->constants.items[i])) return false;
  }
  if (options->outputs.count && !tl_is_lowered(module) &&
      !tl_keep_outputs(module, options->outputs.items, options->outputs.count)) {
    return false;
  }
  for (size_t i = 0; i < options->dims.count; i++) {
    if (!fix_dim(module, options->dims.items[i])) return false;
  }
  for (size_t i = 0; i < options->assumptions.count; i++) {
    if (!assume(module, options->assumptions.items[i])) return false;
  }
  return true;
}

static bool can_run(const tl_module *module) {
  tl_context *context = module->context;
  if (!tl_main_function(module).index) return tl_fail(context, "there is no 'main' to run");
  if (tl_is_lowered(module))
    return tl_fail(context, "a lowered program can only be checked and compared");
  if (module->is_absent)
    return tl_fail(context, "the text names its weights by their digests alone");
  return !tl_is_polymorphic(module, tl_main_function(module)) ||
         tl_fail(context, "'main' cannot run, since it has generics other than dimensions");
}

tl_module *tl_module_of(tl_model *model, tl_infer_options options) {
  if (!tl_has_source(model)) return NULL;
  tl_module *module = tl_new_module(model->context);
  if (model->file) {
    options.is_graph = true;
    if (model->options.purpose != TL_TO_RUN) options.declared_type = tl_declared_type;
    if (tl_import_onnx(module, model->file, &model->options) && tl_infer(module, &options)) {
      /* On the way to C they would only be flattened again. */
      if (!options.must_run) tl_form_blocks(module, tl_body(module, tl_main_function(module)));
      return module;
    }
  } else if (!tl_parse_text(module, model->path, (const char *)model->text->data, model->text->size,
                            "main")) {
    return NULL;
  } else if (specialise(module, &model->options) && (!options.must_run || can_run(module))) {
    return infer(module, options) ? module : NULL;
  }
  tl_fail_in_model(model);
  return NULL;
}

tl_status tl_model_module(tl_model *model, tl_closing closing, tl_module **out_module) {
  *out_module = NULL;
  TL_ENTER(model->context);
  *out_module = tl_module_of(model, (tl_infer_options){.closing = closing});
  return TL_LEAVE(model->context, *out_module != NULL);
}

static bool parse(tl_context *context, const char *path, const char *text, size_t size,
                  tl_module **out_module) {
  tl_module *module = tl_new_module(context);
  if (!tl_parse_text(module, path ? path : "<text>", text, size, "main")) return false;
  *out_module = module;
  return true;
}

tl_status tl_module_parse(tl_context *context, const char *path, const char *text, size_t size,
                          tl_module **out_module) {
  *out_module = NULL;
  TL_ENTER(context);
  return TL_LEAVE(context, parse(context, path, text, size, out_module));
}

tl_status tl_module_infer(tl_module *module, tl_closing closing) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, infer(module, (tl_infer_options){.closing = closing}));
}

static const tl_type *type_of_definition(tl_module *module, tl_op def) {
  return tl_find_attr(module, def, "block") ? tl_result_type(module, def)
                                            : tl_signature(module, def);
}

/* With `out_type` the text is an expression, which is taken out again. */
static bool add(tl_module *module, const char *text, const char **out_type) {
  tl_module before = *module;
  tl_op last = tl_last(module, module->top);
  const char *name = tl_fresh_function_name(module, "expression");
  if (tl_is_lowered(module))
    return tl_fail(module->context, "nothing can be added to a lowered program");
  bool ok = tl_parse_text(module, "<text>", text, strlen(text), name);
  tl_op block = tl_find_function(module, name);
  tl_op first = last.index ? tl_next(module, last) : tl_first(module, module->top);
  if (ok && (!first.index || !block.index != !out_type || tl_is_lowered(module))) {
    ok = tl_fail(module->context, out_type ? "expected an expression" : "expected definitions");
  }
  ok = ok && infer(module, (tl_infer_options){.first = first});
  if (ok && !out_type) return true;
  if (ok) *out_type = tl_show_type(module, type_of_definition(module, block));
  tl_remove_functions_after(module, last);
  module->lone_type = before.lone_type;
  module->has_free_variables = before.has_free_variables;
  module->is_open = before.is_open;
  module->is_absent = before.is_absent;
  return ok;
}

tl_status tl_module_add(tl_module *module, const char *text) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, add(module, text, NULL));
}

tl_status tl_module_type_of(tl_module *module, const char *expression, const char **out_type) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, add(module, expression, out_type));
}

const tl_type *tl_type_of_module(tl_module *module) {
  if (module->lone_type) return module->lone_type;
  if (tl_main_function(module).index) return type_of_definition(module, tl_main_function(module));
  TL_LIST(const tl_type *) types = {0};
  TL_EACH_OP (module, module->top, def)
    TL_PUSH(module->context, &types, type_of_definition(module, def));
  const tl_type *type =
      types.count == 1 ? types.items[0] : tl_tuple_type(module, types.items, types.count);
  TL_LIST_FREE(module->context, &types);
  return type;
}

static bool show_type(tl_module *module, const char *name, const char **out_type) {
  tl_op def = name ? tl_find_function(module, name) : (tl_op){0};
  if (name && !def.index)
    return tl_fail(module->context, "there is no definition called '%s'", name);
  *out_type =
      tl_show_type(module, name ? type_of_definition(module, def) : tl_type_of_module(module));
  return true;
}

tl_status tl_module_type(tl_module *module, const char *name, const char **out_type) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, show_type(module, name, out_type));
}

tl_status tl_module_verify(tl_module *module) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, tl_verify(module));
}

static void list_free(tl_module *module, bool of_types, const char *const **out_names,
                      size_t *out_count) {
  tl_value_list lists[2] = {{0}};
  tl_free_variables(module, &lists[0], &lists[1]);
  const char **names = TL_NEW(&module->arena, const char *, lists[of_types].count);
  for (size_t i = 0; i < lists[of_types].count; i++)
    names[i] = tl_name_of(module, lists[of_types].items[i]);
  *out_names = names;
  *out_count = lists[of_types].count;
  TL_LIST_FREE(module->context, &lists[0]);
  TL_LIST_FREE(module->context, &lists[1]);
}

tl_status tl_module_free_variables(tl_module *module, bool of_types, const char *const **out_names,
                                   size_t *out_count) {
  TL_ENTER(module->context);
  list_free(module, of_types, out_names, out_count);
  return TL_LEAVE(module->context, true);
}

static const char *printed(tl_module *module) {
  tl_text text = {.context = module->context};
  tl_print_with(&text, module, &(tl_print_options){.types = true, .constants = TL_PRINT_ELEMENTS});
  return tl_text_string(&text);
}

tl_status tl_module_print(tl_module *module, const char **out_text) {
  TL_ENTER(module->context);
  *out_text = printed(module);
  return TL_LEAVE(module->context, true);
}

tl_status tl_module_save(tl_module *module, const char *path) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, tl_save_text(module, path));
}

static void describe_side(tl_text *text, const char *side, tl_module *module, tl_op op) {
  uint32_t place = tl_place_of(module, op);
  if (place) {
    tl_errors shown = {.module = module};
    tl_error_at(&shown, place, "the %s differs here", side);
    tl_finish_errors(&shown);
    tl_text_format(text, "%s\n", tl_context_error(module->context));
  } else if (op.index && tl_code(module, op) == TL_OP_DEF) {
    tl_text_format(text, "the %s differs in the signature or the result of '%s'\n", side,
                   tl_function_name(module, op));
  } else {
    tl_text_format(text, "the %s differs at %s\n", side,
                   op.index            ? tl_origin_of(module, op)
                   : module->lone_type ? "its type"
                                       : "its end");
  }
}

static bool compare(tl_module *a, tl_module *b, const char **out_difference) {
  tl_op ops[2];
  *out_difference = NULL;
  if (a->context != b->context) return tl_fail(a->context, "the modules are of different contexts");
  if (tl_alpha_equal(a, b, ops)) return true;
  tl_text text = {.context = a->context};
  describe_side(&text, "first", a, ops[0]);
  describe_side(&text, "second", b, ops[1]);
  *out_difference = tl_text_finish(&text, &a->arena);
  return true;
}

tl_status tl_module_compare(tl_module *a, tl_module *b, const char **out_difference) {
  TL_ENTER(a->context);
  return TL_LEAVE(a->context, compare(a, b, out_difference));
}

tl_status tl_module_hash(tl_module *module, uint64_t *out_hash) {
  TL_ENTER(module->context);
  *out_hash = tl_structural_hash(module);
  return TL_LEAVE(module->context, true);
}
