/* Prints definitions, and writes files. */
#include "text/print.h"

#include "base/file.h"
#include "ir/annotations.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "text/lexer.h"
#include "text/parse.h"
#include "text/printer.h"

static bool holds_lowered(const tl_module *module, tl_op op) {
  for (size_t i = 0; tl_region_of(module, op, i).index; i++) {
    TL_EACH_OP (module, tl_region_of(module, op, i), inner) {
      if (holds_lowered(module, inner)) return true;
    }
  }
  return tl_is_lowered_code(tl_code(module, op));
}

static void print_result(tl_program_printer *self, tl_op def) {
  tl_module *module = self->module;
  size_t outputs = tl_output_count(module, def);
  if (tl_output_name(module, def, 0)) {
    const tl_type *result = tl_result_type(module, def);
    for (size_t i = 0; i < outputs; i++) {
      tl_text_format(self->base.text, "%s%s: ", i ? ", " : " -> (",
                     tl_spelled(self, tl_output_name(module, def, i)));
      tl_print_type(&self->base, outputs == 1 ? result : result->items[i]);
    }
    tl_put(self, ")");
    return;
  }
  /* Recursion may leave inference too little to go by. */
  bool recurses =
      tl_number_fact(module, &tl_effects_fact, def.index, TL_ANY_EFFECT) & TL_MAY_NOT_END;
  if (!self->options.types && !self->is_lowered && !recurses &&
      !tl_find_attr(module, def, "declared"))
    return;
  const tl_type *result = tl_result_type(module, def);
  if (result->kind == TL_TYPE_HOLE) return;
  tl_put(self, " -> ");
  tl_print_type(&self->base, result);
}

static void print_contract(tl_program_printer *self, tl_op def) {
  tl_module *module = self->module;
  for (size_t i = 0; i < tl_condition_count(module, def); i++) {
    bool is_or = tl_kind_of(module->analyzer, tl_condition(module, def, i)) == TL_EXPR_OR;
    tl_text_format(self->base.text, " %s %s", i ? "and" : "where", is_or ? "(" : "");
    tl_print_index(&self->base, tl_condition(module, def, i));
    if (is_or) tl_put(self, ")");
  }
}

static void print_function(tl_program_printer *self, tl_op def) {
  tl_module *module = self->module;
  tl_text_format(self->base.text, "%s%sdef %s", tl_find_attr(module, def, "public") ? "pub " : "",
                 self->is_lowered ? "lowered " : "",
                 tl_spelled(self, tl_function_name(module, def)));
  tl_print_generics(&self->base, tl_generics(module, def), tl_dim_count(module, def));
  tl_put(self, "(");
  for (size_t i = 0, count = 0; i < tl_input_count(module, def); i++) {
    tl_separate(self, &count);
    tl_print_binder(self, tl_input(module, def, i), true);
  }
  tl_put(self, ")");
  print_result(self, def);
  print_contract(self, def);
  tl_print_facts(self, TL_ON_OPS, def.index);
  tl_put(self, " ");
  tl_print_block(self, tl_body(module, def));
  tl_put(self, "\n");
}

static bool is_bare_block(const tl_program_printer *self, tl_op def) {
  return def.index == tl_main_function(self->module).index && !self->is_lowered &&
         tl_find_attr(self->module, def, "block") &&
         !tl_param_count(self->module, tl_body(self->module, def));
}

static void print_program(tl_program_printer *self) {
  tl_module *module = self->module;
  self->arena.context = module->context;
  self->names = tl_alloc(module->context, module->values.count, sizeof *self->names);
  self->uses = tl_alloc(module->context, module->values.count, sizeof *self->uses);
  TL_EACH_OP (module, module->top, def) {
    self->is_lowered |= tl_find_attr(module, def, "lowered") || holds_lowered(module, def);
  }
  if (tl_has_printed_facts(self, TL_ON_OPS, TL_MODULE_ITSELF)) {
    tl_put(self, "module");
    tl_print_facts(self, TL_ON_OPS, TL_MODULE_ITSELF);
    tl_put(self, ";\n\n");
  }
  /* The bare block comes last. */
  for (int blocks = 0, count = 0; blocks < 2; blocks++) {
    TL_EACH_OP (module, module->top, def) {
      if (is_bare_block(self, def) != blocks) continue;
      if (count++) tl_put(self, "\n");
      tl_name_values(self, def);
      if (blocks) tl_print_statements(self, tl_body(module, def));
      if (!blocks) print_function(self, def);
    }
  }
  if (module->lone_type) {
    tl_put(self, "type ");
    tl_print_type(&self->base, module->lone_type);
    tl_put(self, "\n");
  }
  tl_free(module->context, (const void *)self->names);
  tl_free(module->context, self->uses);
  tl_dict_free(module->context, &self->taken);
  tl_map_free(module->context, &self->unannotated);
  tl_arena_free(&self->arena);
}

void tl_print_with(tl_text *text, tl_module *module, const tl_print_options *options) {
  print_program(
      &(tl_program_printer){{module, text, tl_printed_name}, module, .options = *options});
}

void tl_print_module(tl_text *text, tl_module *module) {
  tl_print_with(text, module, &(tl_print_options){.types = true, .all_facts = true});
}

static void write_weights(tl_module *module, const tl_op_list *stored, FILE *stream) {
  static const char padding[TL_STORED_ALIGNMENT];
  for (size_t i = 0; i < stored->count; i++) {
    const tl_tensor *tensor = tl_find_attr(module, stored->items[i], "value")->tensor;
    fwrite(tensor->data, 1, tl_byte_count(tensor), stream);
    fwrite(padding, 1, -tl_byte_count(tensor) % TL_STORED_ALIGNMENT, stream);
  }
}

bool tl_save_text(tl_module *module, const char *path) {
  tl_context *context = module->context;
  if (!tl_first(module, module->top).index)
    return tl_fail(context, "%s: nothing is left to write, since no definition is main or pub",
                   path);
  tl_text body = {.context = context}, opening = {.context = context};
  tl_op_list stored = {0};
  print_program(&(tl_program_printer){{module, &body, tl_printed_name}, module, .stored = &stored});
  const char *weights_path = tl_arena_format(&module->arena, "%s.weights", path);
  tl_text_format(&opening, "tenlo %d;\n", TL_TEXT_VERSION);
  if (stored.count) {
    const char *slash = strrchr(weights_path, '/');
    tl_text_add(&opening, "weights ");
    tl_quote(&opening, slash ? slash + 1 : weights_path);
    tl_text_add(&opening, ";\n");
  }
  tl_draft *draft = tl_start_draft(context, path);
  tl_draft *weights = draft && stored.count ? tl_start_draft(context, weights_path) : NULL;
  if (draft) fprintf(draft->stream, "%s\n", tl_text_string(&opening));
  if (draft) fwrite(tl_text_string(&body), 1, body.count, draft->stream);
  if (weights) write_weights(module, &stored, weights->stream);
  bool ok = draft && (weights || !stored.count) && tl_finish_draft(draft) &&
            (!weights || (tl_finish_draft(weights) && tl_publish_draft(weights))) &&
            tl_publish_draft(draft);
  tl_free(context, draft);
  tl_free(context, weights);
  tl_text_free(&body);
  tl_text_free(&opening);
  TL_LIST_FREE(context, &stored);
  return ok;
}
