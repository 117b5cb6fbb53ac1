#include "onnx/plan.h"

#include <string.h>

void tl_print_node(tl_text *text, const tl_onnx_node *node) {
  if (*node->name || !node->outputs.count) {
    tl_text_format(text, "node '%s' (%s)", node->name, node->op_type);
  } else {
    tl_text_format(text, "node for '%s' (%s)", node->outputs.items[0], node->op_type);
  }
}

tl_onnx_symbol *tl_find_symbol(const tl_onnx_plan *plan, const char *name) {
  uint32_t number = tl_dict_get(&plan->symbol_by_name, name, strlen(name));
  return number ? &plan->symbols.items[number - 1] : NULL;
}

static tl_onnx_symbol *intern(tl_onnx_plan *plan, const char *name) {
  tl_onnx_symbol *known = tl_find_symbol(plan, name);
  if (known) return known;
  TL_PUSH(plan->context, &plan->symbols, (tl_onnx_symbol){.name = name});
  tl_dict_put(plan->context, &plan->symbol_by_name, name, strlen(name),
              (uint32_t)plan->symbols.count);
  return &TL_LAST(&plan->symbols);
}

static bool defined_twice(tl_onnx_plan *plan, const tl_onnx_symbol *symbol) {
  return tl_fail(plan->context, "the tensor '%s' is defined twice", symbol->name);
}

static bool define_names(tl_onnx_plan *plan, const tl_onnx_graph *graph) {
  for (size_t i = 0; i < graph->inputs.count; i++) {
    tl_onnx_symbol *symbol = intern(plan, graph->inputs.items[i].name);
    if (symbol->input) return defined_twice(plan, symbol);
    symbol->input = &graph->inputs.items[i];
  }
  for (size_t i = 0; i < graph->initializers.count; i++) {
    tl_onnx_symbol *symbol = intern(plan, graph->initializers.items[i].name);
    if (symbol->initializer) return defined_twice(plan, symbol);
    symbol->initializer = &graph->initializers.items[i];
  }
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tl_onnx_node *node = &graph->nodes.items[i];
    for (size_t k = 0; k < node->outputs.count; k++) {
      if (!*node->outputs.items[k]) continue;
      tl_onnx_symbol *symbol = intern(plan, node->outputs.items[k]);
      if (symbol->input || symbol->initializer || symbol->producer) {
        return defined_twice(plan, symbol);
      }
      symbol->producer = node;
    }
  }
  return true;
}

/* A depth-first search with its own stack, since a chain of nodes may be very long. */

typedef enum { UNSEEN, OPEN, PLACED } mark;

typedef struct {
  const tl_onnx_node *node;
  size_t next_input;
} frame;

typedef struct {
  tl_onnx_plan *plan;
  const tl_onnx_node *first;
  mark *marks;
  TL_LIST(frame) stack;
} search;

static bool fail_on_input(search *s, const char *name, const char *cause) {
  tl_text place = {.context = s->plan->context};
  tl_print_node(&place, TL_LAST(&s->stack).node);
  tl_fail(place.context, "%s: its input '%s' %s", tl_text_string(&place), name, cause);
  tl_text_free(&place);
  return false;
}

static void open_node(search *s, const tl_onnx_node *node) {
  if (!node || s->marks[node - s->first] != UNSEEN) return;
  s->marks[node - s->first] = OPEN;
  TL_PUSH(s->plan->context, &s->stack, (frame){node, 0});
}

static bool place(search *s, const tl_onnx_node *root) {
  for (open_node(s, root); s->stack.count;) {
    frame *top = &TL_LAST(&s->stack);
    const tl_string_list *inputs = &top->node->inputs, *captures = &top->node->captures;
    if (top->next_input == inputs->count + captures->count) {
      s->marks[top->node - s->first] = PLACED;
      TL_PUSH(s->plan->context, &s->plan->nodes, TL_POP(&s->stack).node);
      continue;
    }
    size_t next = top->next_input++;
    const char *name =
        next < inputs->count ? inputs->items[next] : captures->items[next - inputs->count];
    if (!*name) continue;
    tl_onnx_symbol *symbol = tl_find_symbol(s->plan, name);
    if (!symbol && s->plan->is_inner) continue;
    if (!symbol) return fail_on_input(s, name, "is not defined");
    if (symbol->producer && s->marks[symbol->producer - s->first] == OPEN) {
      return fail_on_input(s, name, "is part of a cycle");
    }
    symbol->is_used = true;
    open_node(s, symbol->producer);
  }
  return true;
}

static bool add_output(search *s, const char *name) {
  tl_onnx_symbol *symbol = tl_find_symbol(s->plan, name);
  if (!symbol && s->plan->is_inner) return true;
  if (!symbol) return tl_fail(s->plan->context, "output '%s': no tensor has that name", name);
  if (!symbol->is_output) TL_PUSH(s->plan->context, &s->plan->outputs, symbol->name);
  symbol->is_output = symbol->is_used = true;
  return place(s, symbol->producer);
}

static void need(const tl_onnx_plan *plan, const tl_string_list *names, bool *is_needed) {
  for (size_t i = 0; i < names->count; i++) {
    const tl_onnx_symbol *symbol = tl_find_symbol(plan, names->items[i]);
    if (symbol && symbol->producer) is_needed[symbol->producer - plan->graph->nodes.items] = true;
  }
}

/* The others keep their order. */
static void drop_unneeded(tl_onnx_plan *plan) {
  const tl_onnx_node *first = plan->graph->nodes.items, **nodes = plan->nodes.items;
  bool *is_needed = tl_alloc(plan->context, plan->graph->nodes.count, sizeof(bool));
  need(plan, &plan->outputs, is_needed);
  for (size_t i = plan->nodes.count; i--;) {
    if (!is_needed[nodes[i] - first]) continue;
    need(plan, &nodes[i]->inputs, is_needed);
    need(plan, &nodes[i]->captures, is_needed);
  }
  size_t kept = 0;
  for (size_t i = 0; i < plan->nodes.count; i++) {
    if (is_needed[nodes[i] - first]) nodes[kept++] = nodes[i];
  }
  plan->nodes.count = kept;
  tl_free(plan->context, is_needed);
}

bool tl_plan_graph(tl_onnx_plan *plan, const tl_onnx_graph *graph, const tl_string_list *outputs) {
  plan->graph = graph;
  if (!define_names(plan, graph)) return false;
  search s = {plan, graph->nodes.items,
              .marks = tl_alloc(plan->context, graph->nodes.count, sizeof(mark))};
  bool ok = true;
  for (size_t i = 0; ok && i < outputs->count; i++) ok = add_output(&s, outputs->items[i]);
  if (!outputs->count) {
    for (size_t i = 0; ok && i < graph->nodes.count; i++) ok = place(&s, &graph->nodes.items[i]);
    for (size_t i = 0; ok && i < graph->outputs.count; i++) {
      ok = add_output(&s, graph->outputs.items[i].name);
    }
    if (ok && plan->only_needed) drop_unneeded(plan);
  }
  tl_free(plan->context, s.marks);
  TL_LIST_FREE(plan->context, &s.stack);
  return ok;
}

void tl_free_plan(tl_onnx_plan *plan) {
  tl_dict_free(plan->context, &plan->symbol_by_name);
  TL_LIST_FREE(plan->context, &plan->symbols);
  TL_LIST_FREE(plan->context, &plan->nodes);
  TL_LIST_FREE(plan->context, &plan->outputs);
}
