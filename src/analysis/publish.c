#include "analysis/publish.h"

#include "analysis/analyses.h"
#include "analysis/layout.h"
#include "ir/source.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void print_bound(tl_text *text, int64_t bound) {
  if (bound == INT64_MIN || bound == INT64_MAX) {
    tl_text_add(text, "null");
  } else {
    tl_text_format(text, "%" PRId64, bound);
  }
}

static void print_end(tl_text *text, double end) {
  if (isinf(end)) {
    tl_text_add(text, "null");
  } else if (end == trunc(end) && fabs(end) <= TL_EXACT_ENDS) {
    print_bound(text, (int64_t)end);
  } else {
    tl_print_number(text, TL_F64, (tl_number){.real = end});
  }
}

static void print_range(const tl_printer *printer, const void *fact) {
  const tl_range_info *range = fact;
  for (int side = 0; side < 2; side++) {
    tl_text_add(printer->text, side ? ", " : "[");
    if (range->of_elements) {
      print_end(printer->text, side ? range->span.high : range->span.low);
    } else {
      print_bound(printer->text, side ? range->bounds.high : range->bounds.low);
    }
  }
  tl_text_add(printer->text, range->span.may_be_nan ? ", \"nan\"]" : "]");
}

static void print_json(const tl_printer *printer, const void *fact) {
  tl_text_add(printer->text, fact);
}

/* A closure or a `ref` is named as it was written, which stands for all its copies. */
const tl_fact_key tl_range_fact = {"range", TL_ON_VALUES, TL_GUARDED, print_range, NULL};
const tl_fact_key tl_live_fact = {"live", TL_ON_VALUES, TL_USE_DEPENDENT, print_json, NULL};
const tl_fact_key tl_callees_fact = {"callees", TL_ON_VALUES, TL_GUARDED, print_json, NULL};
const tl_fact_key tl_points_to_fact = {"points_to", TL_ON_VALUES, TL_GUARDED, print_json, NULL};
const tl_fact_key tl_readable_fact = {"readable", TL_ON_VALUES, TL_USE_DEPENDENT, print_json, NULL};

typedef struct {
  tl_flow *flow;
  tl_analysis *live, *readable;
  tl_layouts layouts;
} solution;

static const void *range_of(const solution *solved, tl_value value) {
  const tl_flow *flow = solved->flow;
  uint32_t slot = flow->slot_of[value.index];
  tl_slot_info info = flow->slots.items[slot];
  tl_range_info range = {.of_elements = info.kind == TL_TYPE_TENSOR};
  if (!info.value.index) return NULL;
  if (range.of_elements) {
    range.span = tl_elements_of(flow, value);
    bool says_nothing = range.span.may_be_nan && range.span.low < 0 && isinf(range.span.low) &&
                        range.span.high > 0 && isinf(range.span.high);
    if (!range.span.occurs || says_nothing) return NULL;
  } else {
    tl_int_range ints = tl_range_in(flow, slot);
    if (!ints.occurs || (info.kind != TL_TYPE_INT && info.kind != TL_TYPE_BOOL)) return NULL;
    range.bounds = ints.bounds;
  }
  return TL_COPY(&flow->module->arena, &range, 1);
}

static const void *live_of(const solution *solved, tl_value value) {
  return tl_any_live(solved->live, tl_slots_of(solved->flow, value)) ? "true" : "false";
}

static const void *readable_of(const solution *solved, tl_value value) {
  tl_op op = tl_definer(solved->flow->module, value);
  if (tl_code(solved->flow->module, op) != TL_OP_WRITE_REF) return NULL;
  return tl_may_be_read(solved->flow, solved->readable, op) ? "true" : "false";
}

static const char *target_name(tl_module *module, tl_op op) {
  if (tl_code(module, op) == TL_OP_DEF) return tl_function_name(module, op);
  const char *name = tl_name_of(module, tl_result(module, op, 0));
  return name ? name : tl_origin_of(module, op);
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const void *names_of(const tl_flow *flow, tl_analysis *analysis, tl_value value,
                            tl_type_kind kind) {
  tl_module *module = flow->module;
  tl_slot_row slots = tl_slots_of(flow, value);
  const tl_targets *targets = tl_state(analysis, slots.first);
  if (slots.type->kind != kind || targets->outside || !targets->count) return NULL;
  const char *names[TL_MOST_TARGETS];
  for (size_t i = 0; i < targets->count; i++) names[i] = target_name(module, targets->ops[i]);
  qsort((void *)names, targets->count, sizeof *names, compare_names);
  tl_text text = {.context = module->context};
  for (size_t i = 0; i < targets->count; i++) {
    tl_text_add(&text, i ? ", " : "[");
    tl_text_json(&text, names[i]);
  }
  tl_text_add(&text, "]");
  return tl_text_finish(&text, &module->arena);
}

static const void *callees_of(const solution *solved, tl_value value) {
  return names_of(solved->flow, solved->flow->callees, value, TL_TYPE_FUNCTION);
}

static const void *points_to_of(const solution *solved, tl_value value) {
  return names_of(solved->flow, solved->flow->points_to, value, TL_TYPE_REF);
}

static const void *layout_of(const solution *solved, tl_value value) {
  return tl_layout_of(&solved->layouts, value);
}

static const struct {
  const tl_fact_key *key;
  const void *(*fact_of)(const solution *solved, tl_value value);
} table[] = {
    {&tl_range_fact, range_of},       {&tl_live_fact, live_of},
    {&tl_callees_fact, callees_of},   {&tl_points_to_fact, points_to_of},
    {&tl_readable_fact, readable_of}, {&tl_layout_fact, layout_of},
};

const tl_fact_key *tl_solved_fact(const char *name) {
  for (size_t i = 0; i < TL_COUNT(table); i++) {
    if (!strcmp(table[i].key->name, name)) return table[i].key;
  }
  return NULL;
}

static bool is_among(const tl_fact_key *key, const tl_fact_key *const *keys, size_t count) {
  while (count && keys[count - 1] != key) count--;
  return count > 0;
}

void tl_publish_facts(tl_module *module, const tl_fact_key *const *keys, size_t count) {
  size_t values = module->values.count;
  solution solved = {0};
  for (size_t i = 0; i < TL_COUNT(table) && !solved.flow; i++) {
    if (is_among(table[i].key, keys, count)) solved.flow = tl_solved_flow(module, 0);
  }
  if (!solved.flow) return;
  if (is_among(&tl_live_fact, keys, count)) solved.live = tl_add_liveness(solved.flow, false);
  if (is_among(&tl_readable_fact, keys, count)) solved.readable = tl_add_readable(solved.flow);
  if (is_among(&tl_range_fact, keys, count)) tl_add_element_ranges(solved.flow);
  tl_solve(solved.flow->solver);
  if (is_among(&tl_layout_fact, keys, count)) solved.layouts = tl_solve_layouts(solved.flow);
  for (size_t i = 0; i < TL_COUNT(table); i++) {
    if (!is_among(table[i].key, keys, count)) continue;
    for (tl_value value = {1}; value.index < values; value.index++) {
      if (!solved.flow->slot_of[value.index]) continue;
      tl_set_fact(module, table[i].key, value.index, table[i].fact_of(&solved, value));
    }
  }
  tl_free_flow(solved.flow);
}
