/* Tarjan's algorithm, with a stack of its own, since a chain of calls may be long. */
#include "analysis/call_graph.h"

#include "ir/function.h"
#include "ir/regions.h"

typedef struct {
  tl_op def;
  size_t next_edge, last_edge;
  uint32_t order, lowest; /* from 1 */
  bool on_stack, names_itself;
} node;

typedef struct {
  tl_module *module;
  TL_LIST(node) nodes;
  tl_map numbers; /* a definition to its node, from 1 */
  TL_LIST(uint32_t) edges, path, stack;
  uint32_t visited;
  tl_call_graph graph;
} search;

static void add_edges(search *self, tl_region region) {
  tl_module *module = self->module;
  TL_EACH_OP (module, region, op) {
    tl_opcode code = tl_code(module, op);
    if (code == TL_OP_CALL || code == TL_OP_GLOBAL) {
      uint32_t number = tl_map_get(&self->numbers, tl_callee(module, op).index);
      if (number) TL_PUSH(module->context, &self->edges, number - 1);
    }
    for (size_t i = 0; tl_region_of(module, op, i).index; i++)
      add_edges(self, tl_region_of(module, op, i));
  }
}

static void visit(search *self, uint32_t number) {
  node *at = &self->nodes.items[number];
  at->order = at->lowest = ++self->visited;
  at->on_stack = true;
  TL_PUSH(self->module->context, &self->path, number);
  TL_PUSH(self->module->context, &self->stack, number);
}

static void close_component(search *self, uint32_t root) {
  tl_component component = {self->graph.defs.count, 0, self->nodes.items[root].names_itself};
  for (uint32_t number = UINT32_MAX; number != root; component.count++) {
    number = TL_POP(&self->stack);
    self->nodes.items[number].on_stack = false;
    TL_PUSH(self->module->context, &self->graph.defs, self->nodes.items[number].def);
  }
  component.is_recursive |= component.count > 1;
  TL_PUSH(self->module->context, &self->graph.components, component);
}

static void step(search *self) {
  uint32_t number = TL_LAST(&self->path);
  node *at = &self->nodes.items[number];
  if (at->next_edge < at->last_edge) {
    uint32_t target = self->edges.items[at->next_edge++];
    const node *to = &self->nodes.items[target];
    at->names_itself |= target == number;
    if (to->on_stack && to->order < at->lowest) at->lowest = to->order;
    if (!to->order) visit(self, target);
    return;
  }
  self->path.count--;
  if (at->lowest == at->order) close_component(self, number);
  node *caller = self->path.count ? &self->nodes.items[TL_LAST(&self->path)] : at;
  if (at->lowest < caller->lowest) caller->lowest = at->lowest;
}

tl_call_graph tl_find_call_graph(tl_module *module, tl_op first) {
  tl_context *context = module->context;
  search self = {.module = module};
  for (tl_op def = first; def.index; def = tl_next(module, def)) {
    TL_PUSH(context, &self.nodes, (node){.def = def});
    tl_map_put(context, &self.numbers, def.index, (uint32_t)self.nodes.count);
  }
  for (size_t i = 0; i < self.nodes.count; i++) {
    self.nodes.items[i].next_edge = self.edges.count;
    add_edges(&self, tl_body(module, self.nodes.items[i].def));
    self.nodes.items[i].last_edge = self.edges.count;
  }
  for (uint32_t i = 0; i < self.nodes.count; i++) {
    if (!self.nodes.items[i].order) visit(&self, i);
    while (self.path.count) step(&self);
  }
  TL_LIST_FREE(context, &self.nodes);
  TL_LIST_FREE(context, &self.edges);
  TL_LIST_FREE(context, &self.path);
  TL_LIST_FREE(context, &self.stack);
  tl_map_free(context, &self.numbers);
  return self.graph;
}

void tl_call_graph_free(tl_module *module, tl_call_graph *graph) {
  TL_LIST_FREE(module->context, &graph->defs);
  TL_LIST_FREE(module->context, &graph->components);
}

bool tl_is_named(const tl_module *module, tl_op def) {
  for (tl_op op = {1}; op.index < module->ops.count; op.index++) {
    tl_opcode code = tl_code(module, op);
    if ((code != TL_OP_CALL && code != TL_OP_GLOBAL) || module->ops.items[op.index].erased)
      continue;
    if (tl_callee(module, op).index == def.index) return true;
  }
  return false;
}

void tl_summarise_effects(tl_module *module, const tl_call_graph *graph) {
  for (size_t c = 0; c < graph->components.count; c++) {
    tl_component component = graph->components.items[c];
    const tl_op *defs = graph->defs.items + component.first;
    int effects = component.is_recursive ? TL_MAY_NOT_END : TL_PURE;
    for (size_t i = 0; i < component.count; i++) {
      tl_set_number_fact(module, &tl_effects_fact, defs[i].index, effects);
    }
    for (size_t i = 0; i < component.count; i++) {
      TL_EACH_OP (module, tl_body(module, defs[i]), op) effects |= tl_effects(module, op);
    }
    for (size_t i = 0; i < component.count; i++) {
      tl_set_number_fact(module, &tl_effects_fact, defs[i].index, effects & TL_ANY_EFFECT);
    }
  }
}
