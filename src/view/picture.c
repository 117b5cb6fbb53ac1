/* Takes a picture of a module: its nodes, their details, and later on their kernels. */
#include "view/picture.h"

#include "ir/function.h"
#include "ir/ints.h"
#include "ir/regions.h"
#include "onnx/importer.h"
#include "ops/table.h"
#include "passes/group_ops.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_SHOWN_ELEMENTS = 8, MOST_SHOWN_ITEMS = 32 };

const struct tl_look tl_looks[TL_LOOK_COUNT] = {[TL_PORT] = {"input or output", "#ffffff"},
                                                [TL_PRODUCT] = {"product", "#bcd7f5"},
                                                [TL_ARITHMETIC] = {"elementwise", "#fbe3b9"},
                                                [TL_MOVE] = {"moves data", "#dfe3e8"},
                                                [TL_OTHER_OPERATOR] = {"other operator", "#cde8d0"},
                                                [TL_LANGUAGE] = {"control or int", "#e6d9f2"}};

typedef struct {
  tl_picture picture;
  tl_module *module;
  tl_context *context;
  uint32_t *node_of; /* by value, from 1 */
  uint32_t box;
} artist;

static const char *name_of(const tl_module *module, tl_value value) {
  return tl_name_of(module, value) ? tl_name_of(module, value) : "";
}

static const char *type_of(tl_module *module, tl_value value) {
  return tl_type_of(module, value) ? tl_show_type(module, tl_type_of(module, value)) : "?";
}

/* Details. */

/* Adds `"key": text`, and empties the text. */
static void add_member(tl_text *out, size_t *count, const char *key, tl_text *text) {
  if ((*count)++) tl_text_add(out, ",");
  tl_text_json(out, key);
  tl_text_add(out, ":");
  tl_text_json(out, tl_text_string(text));
  tl_text_free(text);
}

static void add_facts(tl_text *out, size_t *count, tl_module *module, tl_fact_anchor anchor,
                      uint32_t id) {
  for (size_t i = 0; i < module->facts.count; i++) {
    const tl_fact_key *key = module->facts.items[i].key;
    bool is_shown = key->anchor == anchor && key->print && key != &tl_group_fact;
    const void *fact = is_shown ? tl_get_fact(module, key, id) : NULL;
    if (!fact) continue;
    tl_text text = {.context = module->context};
    key->print(&(tl_printer){module, &text, NULL}, fact);
    add_member(out, count, key->name, &text);
  }
}

static void add_value(tl_text *out, tl_module *module, tl_value value, const char *name) {
  tl_text text = {.context = module->context};
  size_t count = 0;
  tl_text_add(out, "[");
  tl_text_json(out, name);
  tl_text_add(out, ",{");
  tl_text_add(&text, type_of(module, value));
  add_member(out, &count, "type", &text);
  add_facts(out, &count, module, TL_ON_VALUES, value.index);
  tl_text_add(out, "}]");
}

static void print_attribute(tl_text *text, tl_module *module, const tl_attr *attr) {
  for (size_t i = 0; i < attr->count && i < MOST_SHOWN_ITEMS; i++) {
    if (i) tl_text_add(text, ", ");
    switch (attr->kind) {
    case TL_ATTR_INT:
    case TL_ATTR_INTS: tl_text_format(text, "%" PRId64, attr->ints[i]); break;
    case TL_ATTR_FLOAT:
    case TL_ATTR_FLOATS: tl_print_number(text, TL_F32, (tl_number){.real = attr->floats[i]}); break;
    case TL_ATTR_STRING:
    case TL_ATTR_STRINGS: tl_text_add(text, attr->strings[i]); break;
    case TL_ATTR_TENSOR:
      tl_print_type(&(tl_printer){module, text, NULL}, tl_type_of_tensor(module, attr->tensor));
      break;
    }
  }
  if (attr->count > MOST_SHOWN_ITEMS) tl_text_add(text, ", ...");
}

/* A part that has no name prints as "?", so a short formula is written out whole. */
static const char *show_formula(tl_module *module, tl_expr expr) {
  const char *text = tl_show_index(module, expr);
  tl_expr whole = strchr(text, '?') ? tl_unfold(module, expr) : expr;
  bool is_short = tl_written_size(module->analyzer, whole) <= MOST_SHOWN_ITEMS;
  return is_short ? tl_show_index(module, whole) : text;
}

static const char *details_of_op(tl_module *module, tl_op op) {
  tl_op_parts parts = tl_parts(module, op);
  tl_text out = {.context = module->context}, text = out;
  size_t count = 0;
  tl_text_add(&out, "\"origin\":");
  tl_text_json(&out, tl_origin_of(module, op));
  tl_text_add(&out, ",\"attributes\":{");
  for (size_t i = 0; i < parts.attr_count; i++) {
    print_attribute(&text, module, &parts.attrs[i]);
    add_member(&out, &count, parts.attrs[i].name, &text);
  }
  for (size_t i = 0; i < parts.expr_count; i++) {
    const char *formula = parts.exprs[i].index ? show_formula(module, parts.exprs[i]) : "?";
    tl_text_format(&text, "%s%s", i ? ", " : "", formula);
  }
  /* A lone value without a name is shown better by its edge. */
  if (text.count && strcmp(tl_text_string(&text), "?") != 0) {
    add_member(&out, &count, "expressions", &text);
  }
  tl_text_free(&text);
  add_facts(&out, &count, module, TL_ON_OPS, op.index);
  tl_text_add(&out, "},\"values\":[");
  for (size_t i = 0; i < parts.result_count; i++) {
    if (i) tl_text_add(&out, ",");
    add_value(&out, module, tl_result(module, op, i), name_of(module, tl_result(module, op, i)));
  }
  tl_text_add(&out, "]");
  return tl_text_finish(&out, &module->arena);
}

/* Nodes and edges. */

static uint32_t add_node(artist *self, tl_picture_node node) {
  node.box = self->box;
  TL_PUSH(self->context, &self->picture.nodes, node);
  return (uint32_t)self->picture.nodes.count;
}

static uint32_t add_port(artist *self, const char *title, const char *name, tl_value value) {
  tl_text details = {.context = self->context};
  tl_text_add(&details, "\"values\":[");
  add_value(&details, self->module, value, name);
  tl_text_add(&details, "]");
  return add_node(self,
                  (tl_picture_node){title, name, TL_PORT,
                                    .details = tl_text_finish(&details, &self->module->arena)});
}

static bool is_literal(tl_module *module, tl_op op) {
  int64_t number;
  return tl_code(module, op) == TL_OP_CONSTANT ||
         (tl_code(module, op) == TL_OP_INDEX &&
          tl_as_int(module->analyzer, tl_expr_of(module, op, 0), &number));
}

/* Its elements if they are few, and else its type. */
static const char *show_literal(tl_module *module, tl_value value) {
  tl_op op = tl_definer(module, value);
  if (tl_code(module, op) == TL_OP_INDEX) return tl_show_index(module, tl_expr_of(module, op, 0));
  const tl_tensor *tensor = tl_find_attr(module, op, "value")->tensor;
  int64_t count = tl_element_count(tensor);
  if (!tensor->data || !count || count > MOST_SHOWN_ELEMENTS) return type_of(module, value);
  tl_text text = {.context = module->context};
  tl_print_tensor(&text, tensor);
  return tl_text_finish(&text, &module->arena);
}

static tl_shown_value shown(tl_module *module, tl_value value, const char *role, const char *text) {
  if (role) text = tl_arena_format(&module->arena, "%s: %s", role, text);
  return (tl_shown_value){name_of(module, value), text};
}

/* Has the newest node take a value, in a role unless that is NULL. A dimension has no node, and is
 * named by the types. */
static void take(artist *self, tl_value value, const char *role) {
  tl_module *module = self->module;
  tl_picture *picture = &self->picture;
  uint32_t from = self->node_of[value.index];
  if (from) {
    TL_PUSH(self->context, &picture->edges,
            (tl_picture_edge){from - 1, (uint32_t)picture->nodes.count - 1,
                              shown(module, value, role, type_of(module, value))});
  } else if (tl_definer(module, value).index && is_literal(module, tl_definer(module, value))) {
    TL_PUSH(self->context, &TL_LAST(&picture->nodes).constants,
            shown(module, value, role, show_literal(module, value)));
  }
}

static tl_node_look look_of(const tl_operator *row) {
  if (!row) return TL_LANGUAGE;
  if (row == tl_operator_row(TL_Gemm) || row->fusion == TL_ANCHOR) return TL_PRODUCT;
  if (row->formula && row->fusion <= TL_BROADCAST) return TL_ARITHMETIC;
  return row->formula && row->fusion == TL_INJECTIVE ? TL_MOVE : TL_OTHER_OPERATOR;
}

static const char *title_of(tl_module *module, tl_op op) {
  const tl_operator *row = tl_row_of(module, op);
  tl_opcode code = tl_code(module, op);
  const tl_onnx_source *source = tl_get_fact(module, &tl_onnx_source_fact, op.index);
  if (tl_is_operator(module, op, TL_Opaque) && source && source->node) return source->node->op_type;
  if (row) return row->name;
  if (code == TL_OP_INDEX) return show_formula(module, tl_expr_of(module, op, 0));
  if (code == TL_OP_CALL || code == TL_OP_GLOBAL)
    return tl_find_attr(module, op, "callee")->strings[0];
  return tl_opcode_of(code)->name;
}

static void draw_op(artist *self, tl_op op);

static void draw_parameters(artist *self, tl_op op, tl_region region) {
  tl_module *module = self->module;
  const tl_region_flow *flow = tl_opcode_of(tl_code(module, op))->flow;
  bool is_def = tl_code(module, op) == TL_OP_DEF;
  size_t first = is_def ? tl_dim_count(module, op) : tl_code(module, op) == TL_OP_CLOSURE;
  for (size_t i = first; i < tl_param_count(module, region); i++) {
    tl_value param = tl_param(module, region, i);
    bool is_state = flow->carries_state && i >= flow->first_state;
    const char *title = is_state ? "state" : flow->carries_state ? "counter" : "input";
    self->node_of[param.index] = add_port(self, title, name_of(module, param), param);
    if (is_state) take(self, tl_operand(module, op, i - flow->first_state), NULL);
  }
}

static void draw_region(artist *self, tl_op op, tl_region region, const char *label) {
  tl_module *module = self->module;
  tl_picture *picture = &self->picture;
  uint32_t outer = self->box;
  TL_PUSH(self->context, &picture->boxes,
          (tl_picture_box){label, (uint32_t)picture->nodes.count, 0});
  self->box = (uint32_t)picture->boxes.count;
  if (op.index == tl_main_function(module).index) picture->main_box = self->box;
  draw_parameters(self, op, region);
  TL_EACH_OP (module, region, inner) draw_op(self, inner);
  for (size_t i = 0; tl_code(module, op) == TL_OP_DEF && i < tl_yield_count(module, region); i++) {
    const char *name = tl_output_name(module, op, i);
    add_port(self, "output", name ? name : "", tl_yield(module, region, i));
    take(self, tl_yield(module, region, i), NULL);
  }
  picture->boxes.items[self->box - 1].end = (uint32_t)picture->nodes.count;
  self->box = outer;
}

static const char *label_of_region(const tl_module *module, tl_op op, size_t which) {
  switch (tl_code(module, op)) {
  case TL_OP_IF: return which ? "else" : "then";
  case TL_OP_WHILE: return which ? "body" : "test";
  default: return "body";
  }
}

static void take_uses(artist *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  for (size_t i = 0; !parts.region_count && i < parts.operand_count; i++) {
    take(self, tl_operand(module, op, i), NULL);
  }
  tl_value_list ints = {0};
  tl_map taken = {0};
  tl_expr_mentions(module, parts.exprs, parts.expr_count, &ints);
  for (size_t i = 0; i < ints.count; i++) {
    if (!tl_map_get(&taken, ints.items[i].index)) take(self, ints.items[i], NULL);
    tl_map_put(self->context, &taken, ints.items[i].index, 1);
  }
  TL_LIST_FREE(self->context, &ints);
  tl_map_free(self->context, &taken);
  for (size_t r = 0; r < parts.region_count; r++) {
    const char *role = parts.region_count > 1 ? label_of_region(module, op, r) : NULL;
    for (size_t i = 0; i < tl_yield_count(module, parts.regions[r]); i++) {
      take(self, tl_yield(module, parts.regions[r], i), role);
    }
  }
}

static void draw_op(artist *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  if (is_literal(module, op)) return;
  for (size_t i = 0; i < parts.region_count; i++) {
    draw_region(self, op, parts.regions[i], label_of_region(module, op, i));
  }
  uint32_t node = add_node(self, (tl_picture_node){title_of(module, op),
                                                   name_of(module, tl_result(module, op, 0)),
                                                   look_of(tl_row_of(module, op)),
                                                   .details = details_of_op(module, op)});
  take_uses(self, op);
  for (size_t i = 0; i < parts.result_count; i++)
    self->node_of[tl_result(module, op, i).index] = node;
  const char *origin = tl_arena_format(&module->arena, "%s", tl_origin_of(module, op));
  tl_set_fact(module, &tl_origin_fact, op.index, origin);
  tl_dict_put(self->context, &self->picture.node_by_origin, (const void *)&origin, sizeof origin,
              node);
}

tl_picture tl_take_picture(tl_module *module) {
  artist self = {{.module = module},
                 module,
                 module->context,
                 .node_of = tl_alloc(module->context, module->values.count, sizeof(uint32_t))};
  TL_EACH_OP (module, module->top, def) {
    draw_region(&self, def, tl_body(module, def), tl_function_name(module, def));
  }
  tl_free(module->context, self.node_of);
  return self.picture;
}

void tl_free_picture(tl_picture *picture) {
  tl_context *context = picture->module->context;
  for (size_t i = 0; i < picture->nodes.count; i++)
    TL_LIST_FREE(context, &picture->nodes.items[i].constants);
  TL_LIST_FREE(context, &picture->nodes);
  TL_LIST_FREE(context, &picture->edges);
  TL_LIST_FREE(context, &picture->boxes);
  tl_dict_free(context, &picture->node_by_origin);
}

/* Kernels. */

uint32_t tl_node_behind(const tl_picture *picture, tl_op op) {
  const void *origin = tl_get_fact(picture->module, &tl_origin_fact, op.index);
  return tl_dict_get(&picture->node_by_origin, (const void *)&origin, sizeof origin);
}

/* A node that has become several ops is shown with the one that does the most. */
static int share_of(const tl_operator *row) {
  return row->fusion == TL_ANCHOR ? 3 : row->fusion == TL_INJECTIVE ? 1 : 2;
}

void tl_note_kernels(tl_picture *picture) {
  tl_module *module = picture->module;
  tl_op_list ops = {0};
  tl_nested_ops(module, module->top, &ops);
  for (size_t i = 0; i < ops.count; i++) {
    const tl_operator *row = tl_row_of(module, ops.items[i]);
    tl_value root = tl_group_of(module, tl_result(module, ops.items[i], 0));
    uint32_t number = tl_node_behind(picture, ops.items[i]);
    if (!row || !root.index || !number) continue;
    tl_picture_node *node = &picture->nodes.items[number - 1];
    if (share_of(row) <= node->share) continue;
    node->share = share_of(row);
    node->kernel = root.index;
  }
  picture->knows_kernels = true;
  TL_LIST_FREE(module->context, &ops);
}
