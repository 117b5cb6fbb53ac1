/* The page of `tenlo view`: runtime/templates/view.html.in, with the drawing and its data. */
#include "codegen/embedded.h"
#include "codegen/lifetimes.h"
#include "codegen/loop_passes.h"
#include "view/picture.h"

#include <inttypes.h>
#include <string.h>

/* The memory plan. */

typedef struct {
  tl_module *module;
  tl_op def;
  const int64_t *dims;
} sizing;

static int64_t size_of_dim(void *user, tl_expr var) {
  const sizing *self = user;
  size_t at = 0;
  while (!tl_same(tl_var_of(self->module, tl_dim(self->module, self->def, at)), var)) at++;
  return self->dims[at];
}

/* 0 for one that cannot be computed at these sizes. */
static int64_t bytes(sizing *self, tl_expr expr) {
  int64_t number;
  return tl_evaluate(self->module->analyzer, expr, size_of_dim, self, &number) && number > 0
             ? number
             : 0;
}

/* By point: how many kernels have begun up to there. */
static const uint32_t *count_kernels(tl_flow *flow, tl_op def) {
  uint32_t *counts = TL_NEW(&flow->arena, uint32_t, flow->points.count);
  uint32_t first = flow->ops[def.index].point, end = flow->end_of[tl_body(flow->module, def).index];
  for (uint32_t i = 1; i < flow->points.count; i++) {
    tl_point at = flow->points.items[i];
    bool is_step = tl_is_kernel(flow->module, at.op) || at.code == TL_OP_OPERATOR;
    counts[i] = counts[i - 1] + (i > first && i < end && !at.ended.index && is_step);
  }
  return counts;
}

static void write_tenants(tl_text *out, const tl_picture *picture, sizing *sizes) {
  tl_module *module = picture->module;
  tl_flow *flow = tl_new_flow(module, 0);
  tl_analysis *lifetimes = tl_add_lifetimes(flow);
  tl_solve(flow->solver);
  const uint32_t *steps = count_kernels(flow, sizes->def), last = (uint32_t)flow->points.count - 1;
  tl_text_format(out, ",\"steps\":%u,\"tensors\":[", steps[last]);
  for (uint32_t i = 1, count = 0; i <= last; i++) {
    tl_op op = flow->points.items[i].op;
    tl_expr offset = tl_expr_fact(module, &tl_offset_fact, op);
    if (!offset.index) continue;
    tl_value memory = tl_result(module, op, 0);
    const tl_lifetime *life = tl_state(lifetimes, flow->slot_of[memory.index]);
    tl_text_format(out,
                   "%s\n{\"node\":%" PRId64 ",\"first\":%u,\"last\":%u,\"offset\":%" PRId64
                   ",\"size\":%" PRId64 ",\"type\":",
                   count++ ? "," : "", (int64_t)tl_node_behind(picture, op) - 1,
                   steps[life->first < last ? life->first : last],
                   steps[life->last < last ? life->last : last], bytes(sizes, offset),
                   bytes(sizes, tl_bytes_of(module, tl_type_of(module, memory))));
    tl_text_json(out, tl_show_type(module, tl_type_of(module, memory)));
    tl_text_add(out, "}");
  }
  tl_text_add(out, "]");
  tl_free_flow(flow);
}

void tl_write_memory_plan(tl_text *out, const tl_picture *picture, const int64_t *dims) {
  tl_module *module = picture->module;
  sizing sizes = {module, tl_main_function(module), dims};
  tl_text_format(out, "{\"size\":%" PRId64 ",\"dims\":[",
                 bytes(&sizes, tl_expr_fact(module, &tl_workspace_fact, sizes.def)));
  for (size_t i = 0; i < tl_dim_count(module, sizes.def); i++) {
    tl_text_add(out, i ? ",[" : "[");
    tl_text_json(out, tl_show_index(module, tl_var_of(module, tl_dim(module, sizes.def, i))));
    tl_text_format(out, ",%" PRId64 "]", dims[i]);
  }
  tl_text_add(out, "]");
  write_tenants(out, picture, &sizes);
  tl_text_add(out, "}");
}

/* The page. */

static void write_pair(tl_text *out, const char *before, const char *first, const char *second) {
  tl_text_add(out, before);
  tl_text_json(out, first);
  tl_text_add(out, ",");
  tl_text_json(out, second);
  tl_text_add(out, "]");
}

static void write_data(tl_text *out, const tl_picture *picture, const tl_page *page) {
  tl_text_add(out, "{\"title\":");
  tl_text_json(out, page->title);
  for (tl_node_look look = 0; look < TL_LOOK_COUNT; look++) {
    tl_text_format(out, "%s\"%s\":\"%s\"", look ? "," : ",\"looks\":{", tl_looks[look].meaning,
                   tl_looks[look].colour);
  }
  tl_text_format(out, "},\"contract\":%s,\"grouped\":%s,\"nodes\":[", page->contract,
                 picture->knows_kernels ? "true" : "false");
  for (size_t i = 0; i < picture->nodes.count; i++) {
    const tl_picture_node *node = &picture->nodes.items[i];
    write_pair(out, i ? ",\n{\"label\":[" : "\n{\"label\":[", node->title, node->name);
    tl_text_format(out, ",\"main\":%d,\"operator\":%d,\"kernel\":%u,%s,\"constants\":[",
                   node->box == picture->main_box, tl_shows_operator(node), node->kernel,
                   node->details);
    for (size_t k = 0; k < node->constants.count; k++) {
      write_pair(out, k ? ",[" : "[", node->constants.items[k].name, node->constants.items[k].type);
    }
    tl_text_add(out, "]}");
  }
  tl_text_add(out, "],\n\"edges\":[");
  for (size_t i = 0; i < picture->edges.count; i++) {
    const tl_picture_edge *edge = &picture->edges.items[i];
    tl_text_format(out, "%s[%u,%u", i ? ",\n" : "", edge->from, edge->to);
    write_pair(out, ",", edge->value.name, edge->value.type);
  }
  tl_text_format(out, "],\n\"memory\":%s}", page->memory);
}

/* Copies the template up to a field, and returns what follows that. */
static const char *copy_up_to(tl_text *out, const char *template, const char *field) {
  const char *at = strstr(template, field);
  tl_text_bytes(out, template, (size_t)(at - template));
  return at + strlen(field);
}

void tl_write_page(tl_text *out, const tl_picture *picture, const tl_page *page) {
  tl_text data = {.context = out->context};
  write_data(&data, picture, page);
  const char *rest = copy_up_to(out, tl_embedded_file("templates/view.html.in"), "@drawing@");
  tl_text_add(out, page->svg);
  rest = copy_up_to(out, rest, "@data@");
  /* No name may end the script that holds the data. */
  for (const char *at = tl_text_string(&data); *at; at += *at == '<') {
    size_t plain = strcspn(at, "<");
    tl_text_bytes(out, at, plain);
    at += plain;
    if (*at) tl_text_add(out, "\\u003c");
  }
  tl_text_add(out, rest);
  tl_text_free(&data);
}
