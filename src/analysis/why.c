/* A forward fact is explained by the tree of what the value is made from, and `live` by one path to
 * an effect or a result. A condition of the contract is explained by the op that asks for it, and
 * by the tensors behind that op whose sizes it quotes. */
#include "analysis/why.h"

#include "analysis/analyses.h"
#include "analysis/publish.h"
#include "ir/source.h"
#include "ops/table.h"

#include <string.h>

enum { MOST_LINES = 60, DEEPEST_SOURCE = 8, DEEPEST_SIZE = 4 };

typedef struct {
  uint32_t slot, next;
  tl_op op;
} link;

typedef struct {
  tl_text *text;
  tl_module *module;
  tl_flow *flow;
  const tl_fact_key *const *keys;
  size_t key_count;
  TL_LIST(link) links;
  uint32_t *sources, *users; /* by slot: the head of a list of links */
  tl_value *owners;          /* by slot */
  bool *shown;               /* by slot */
  int lines;
} explainer;

/* Who depends on whom. */

static void add_link(explainer *self, tl_op op, uint32_t from, uint32_t to) {
  TL_PUSH(self->module->context, &self->links, (link){from, self->sources[to], op});
  self->sources[to] = (uint32_t)self->links.count - 1;
  TL_PUSH(self->module->context, &self->links, (link){to, self->users[from], op});
  self->users[from] = (uint32_t)self->links.count - 1;
}

static void add_edge(void *user, const tl_edge *edge) {
  explainer *self = user;
  add_link(self, self->flow->points.items[edge->point].op, edge->from, edge->to);
}

static void add_uses(explainer *self, tl_point point, const tl_value_list *uses) {
  tl_module *module = self->module;
  for (size_t i = uses->count; i--;) {
    tl_slot_row used = tl_slots_of(self->flow, uses->items[i]);
    for (uint32_t from = used.first; from < used.first + tl_width(used.type); from++) {
      if (tl_effects(module, point.op) & TL_KEPT) add_link(self, point.op, from, TL_OUTSIDE);
      for (size_t k = 0; k < tl_parts(module, point.op).result_count; k++) {
        tl_slot_row made = tl_slots_of(self->flow, tl_result(module, point.op, k));
        for (uint32_t to = tl_width(made.type); to--;)
          add_link(self, point.op, from, made.first + to);
      }
    }
  }
}

static void find_links(explainer *self) {
  tl_flow *flow = self->flow;
  tl_value_list uses = {0};
  TL_PUSH(self->module->context, &self->links, (link){0});
  for (uint32_t i = 1; i < flow->points.count; i++) {
    tl_point point = flow->points.items[i];
    tl_region region = point.ended.index ? point.ended : tl_parent(self->module, point.op);
    if (region.index != self->module->top.index && !tl_runs(flow, region)) continue;
    uses.count = 0;
    tl_own_uses(self->module, point, &uses);
    add_uses(self, point, &uses);
    tl_value_edges(&(tl_edge_visitor){flow, true, add_edge, self}, i);
  }
  TL_LIST_FREE(self->module->context, &uses);
  for (tl_value value = {1}; value.index < flow->value_count; value.index++) {
    tl_slot_row slots = tl_slots_of(flow, value);
    for (uint32_t i = 0; slots.first && i < tl_width(slots.type); i++) {
      self->owners[slots.first + i] = value;
    }
  }
}

/* Lines. */

static const char *kind_of(const tl_module *module, tl_op op) {
  const tl_operator *row = tl_row_of(module, op);
  return row ? row->name : tl_opcode_of(tl_code(module, op))->name;
}

static void print_source(const explainer *self, tl_value value) {
  tl_module *module = self->module;
  tl_op op = tl_definer(module, value), owner = tl_owner(module, tl_home(module, value));
  uint32_t place = tl_place_of_value(module, value);
  if (tl_code(module, op) == TL_OP_INDEX) {
    tl_text_add(self->text, tl_show_index(module, tl_expr_of(module, op, 0)));
  } else if (op.index) {
    tl_text_add(self->text, kind_of(module, op));
  } else if (owner.index) {
    bool is_def = tl_code(module, owner) == TL_OP_DEF;
    tl_text_format(self->text, "parameter of %s",
                   is_def ? tl_function_name(module, owner) : kind_of(module, owner));
  }
  const char *origin = tl_get_fact(module, &tl_origin_fact, op.index);
  if (place || origin) {
    tl_text_format(self->text, ", %s", place ? tl_show_place(module, place) : origin);
  }
}

static void print_value(explainer *self, tl_value value, int depth) {
  tl_module *module = self->module;
  const char *name = tl_name_of(module, value);
  self->lines++;
  tl_text_format(self->text, "%*s%s: %s", 2 * depth, "", name ? name : "_",
                 tl_show_type(module, tl_slots_of(self->flow, value).type));
  for (size_t i = 0; i < self->key_count; i++) {
    const void *fact = tl_get_fact(module, self->keys[i], value.index);
    if (!fact) continue;
    tl_text_format(self->text, " @%s(", self->keys[i]->name);
    self->keys[i]->print(&(tl_printer){.module = module, .text = self->text}, fact);
    tl_text_add(self->text, ")");
  }
  tl_text_add(self->text, "  # ");
  print_source(self, value);
  tl_text_add(self->text, "\n");
}

/* A slot that is no value's, such as what a function returns, gets no line. */
static void print_sources(explainer *self, uint32_t slot, int depth) {
  for (uint32_t at = self->sources[slot]; at; at = self->links.items[at].next) {
    uint32_t source = self->links.items[at].slot;
    tl_value value = self->owners[source];
    if (source == TL_OUTSIDE || self->shown[source]) continue;
    if (depth > DEEPEST_SOURCE || self->lines >= MOST_LINES) {
      tl_text_format(self->text, "%*s...\n", 2 * depth, "");
      return;
    }
    self->shown[source] = true;
    if (value.index) print_value(self, value, depth);
    print_sources(self, source, depth + (value.index != 0));
  }
}

static void print_path_to_use(explainer *self, tl_slot_row start) {
  tl_module *module = self->module;
  size_t slots = self->flow->slots.count, count = 0;
  uint32_t *queue = TL_NEW(&self->flow->arena, uint32_t, slots);
  link *reached_by = TL_NEW(&self->flow->arena, link, slots);
  for (uint32_t i = 0; i < tl_width(start.type); i++) queue[count++] = start.first + i;
  for (size_t next = 0; next < count && !reached_by[TL_OUTSIDE].slot; next++) {
    for (uint32_t at = self->users[queue[next]]; at; at = self->links.items[at].next) {
      link user = self->links.items[at];
      if (reached_by[user.slot].slot || user.slot - start.first < tl_width(start.type)) continue;
      reached_by[user.slot] = (link){queue[next], 0, user.op};
      queue[count++] = user.slot;
    }
  }
  tl_op root = reached_by[TL_OUTSIDE].op;
  tl_text_add(self->text, root.index ? "is needed for\n" : "reaches no effect and no result\n");
  if (!root.index) return;
  count = 0;
  for (uint32_t at = reached_by[TL_OUTSIDE].slot; reached_by[at].slot; at = reached_by[at].slot) {
    if (self->owners[at].index) queue[count++] = at;
  }
  for (self->lines = 0; count && self->lines < MOST_LINES;) {
    print_value(self, self->owners[queue[--count]], 1);
  }
  if (count) tl_text_add(self->text, "  ...\n");
  if (tl_code(module, root) == TL_OP_DEF) {
    tl_text_format(self->text, "  the result of %s\n", tl_function_name(module, root));
  } else {
    tl_text_format(self->text, "  %s, %s\n", kind_of(module, root), tl_origin_of(module, root));
  }
}

/* The contract. */

static bool has_size(const explainer *self, tl_value value, const tl_expr_list *terms) {
  const tl_type *type = tl_slots_of(self->flow, value).type;
  for (int axis = 0; axis < type->rank; axis++) {
    int64_t size;
    if (!type->dims[axis].index || !tl_as_int(self->module->analyzer, type->dims[axis], &size))
      continue;
    for (size_t i = 0; size > 1 && i < terms->count; i++) {
      if (tl_same(terms->items[i], type->dims[axis])) return true;
    }
  }
  return false;
}

/* Prints the operands that lead to a tensor with a size among `terms`, and says if there are any.
 */
static bool print_sizes(explainer *self, tl_op op, const tl_expr_list *terms, int depth) {
  bool found = false;
  for (size_t i = 0; depth <= DEEPEST_SIZE && i < tl_parts(self->module, op).operand_count; i++) {
    tl_value operand = tl_operand(self->module, op, i);
    if (!operand.index || ++self->lines > MOST_LINES * MOST_LINES) continue;
    size_t mark = self->text->count;
    print_value(self, operand, depth + 1);
    if (has_size(self, operand, terms) ||
        print_sizes(self, tl_definer(self->module, operand), terms, depth + 1)) {
      found = true;
    } else {
      self->text->items[self->text->count = mark] = '\0';
    }
  }
  return found;
}

/* A reason begins with the origin of the op that gave it. */
static tl_op op_behind(const explainer *self, tl_op def, const char *reason) {
  tl_module *module = self->module;
  uint32_t end = self->flow->end_of[tl_body(module, def).index];
  for (uint32_t i = self->flow->ops[def.index].point; i < end; i++) {
    tl_op op = self->flow->points.items[i].op;
    if (tl_code(module, op) != TL_OP_OPERATOR) continue;
    const char *origin = tl_origin_of(module, op);
    if (!strncmp(reason, origin, strlen(origin)) && reason[strlen(origin)] == ':') return op;
  }
  return (tl_op){0};
}

static void print_conditions(explainer *self, tl_value value) {
  tl_module *module = self->module;
  tl_op def = tl_owner(module, tl_home(module, value));
  tl_expr var = tl_var_of(module, value);
  if (!def.index || tl_code(module, def) != TL_OP_DEF || !var.index) return;
  for (size_t i = 0; i < tl_condition_count(module, def); i++) {
    tl_expr condition = tl_condition(module, def, i);
    if (!tl_mentions(module->analyzer, condition, var)) continue;
    const char *reason = tl_condition_reason(module, def, i);
    tl_text_format(self->text, "  %s  # %s\n", tl_show_index(module, condition), reason);
    tl_expr_list terms = {0};
    tl_subterms(module->analyzer, condition, &terms);
    print_sizes(self, op_behind(self, def, reason), &terms, 1);
    TL_LIST_FREE(module->context, &terms);
  }
  self->lines = 0;
}

static tl_op function_of(const tl_module *module, tl_value value) {
  tl_op op = tl_owner(module, tl_home(module, value));
  while (op.index && tl_code(module, op) != TL_OP_DEF) op = tl_owner(module, tl_parent(module, op));
  return op;
}

/* A bare name is looked for first in main. */
static tl_value find_value(const tl_flow *flow, const char *wanted) {
  const tl_module *module = flow->module;
  tl_value found = {0};
  for (tl_value value = {1}; value.index < flow->value_count; value.index++) {
    const char *name = flow->slot_of[value.index] ? tl_name_of(module, value) : NULL;
    tl_op def = name ? function_of(module, value) : (tl_op){0};
    if (!def.index) continue;
    const char *function = tl_function_name(module, def);
    size_t length = strlen(function);
    bool is_bare = !strcmp(name, wanted);
    bool is_qualified = !strncmp(wanted, function, length) && wanted[length] == '.' &&
                        !strcmp(wanted + length + 1, name);
    if (is_qualified || (is_bare && !strcmp(function, "main"))) return value;
    if (is_bare && !found.index) found = value;
  }
  return found;
}

static void explain(explainer *self, tl_value value) {
  tl_slot_row slots = tl_slots_of(self->flow, value);
  bool forward = false, backward = false;
  for (size_t i = 0; i < self->key_count; i++) {
    *(self->keys[i] == &tl_live_fact ? &backward : &forward) = true;
  }
  find_links(self);
  print_value(self, value, 0);
  print_conditions(self, value);
  for (uint32_t i = 0; forward && i < tl_width(slots.type); i++) {
    self->shown[slots.first + i] = true;
    print_sources(self, slots.first + i, 1);
  }
  if (backward) print_path_to_use(self, slots);
}

bool tl_explain(tl_text *text, tl_module *module, const char *name, const tl_fact_key *const *keys,
                size_t count) {
  tl_flow *flow = tl_solved_flow(module, 0);
  size_t slots = flow->slots.count;
  explainer self = {text,
                    module,
                    flow,
                    keys,
                    count,
                    .sources = TL_NEW(&flow->arena, uint32_t, slots),
                    .users = TL_NEW(&flow->arena, uint32_t, slots),
                    .owners = TL_NEW(&flow->arena, tl_value, slots),
                    .shown = TL_NEW(&flow->arena, bool, slots)};
  tl_value value = find_value(flow, name);
  if (value.index) explain(&self, value);
  TL_LIST_FREE(module->context, &self.links);
  tl_free_flow(flow);
  return value.index || tl_fail(module->context, "no value is called '%s'", name);
}
