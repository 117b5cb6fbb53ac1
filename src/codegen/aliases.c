/* Which outputs may be written over which inputs. An op of the entry counts as one moment, however
 * many steps it holds. */
#include "codegen/emitter.h"
#include "ir/function.h"

static bool stores_to_references(tl_module *module) {
  tl_op_list ops = {0};
  tl_nested_ops(module, module->top, &ops);
  bool stores = false;
  for (size_t i = 0; i < ops.count; i++) stores |= tl_code(module, ops.items[i]) == TL_OP_WRITE_REF;
  TL_LIST_FREE(module->context, &ops);
  return stores;
}

/* Moments are counted back from the end of the run, which is 1. For each value, `first` is that of
 * its first use, and `last` that of the last use of it or of what may point into it. */
typedef struct {
  uint32_t first, last;
} span;

static void note_use(span *used, uint32_t first, uint32_t last) {
  used->first = first;
  if (!used->last || last < used->last) used->last = last;
}

static uint32_t needed_until(const tl_module *module, tl_op op, const span *spans, uint32_t now) {
  if (tl_code(module, op) == TL_OP_OPERATOR) return now; /* a routine makes new memory */
  for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
    tl_value result = tl_result(module, op, i);
    uint32_t last = spans[result.index].last;
    if (last && last < now && tl_may_own(tl_type_of(module, result))) now = last;
  }
  return now;
}

static span *find_spans(tl_module *module, tl_op def, uint32_t *out_start) {
  span *spans = tl_alloc(module->context, module->values.count, sizeof *spans);
  uint32_t now = 1;
  for (size_t i = 0; i < tl_output_count(module, def); i++) {
    note_use(&spans[tl_output(module, def, i).index], now, now);
  }
  tl_value_list captures = {0};
  TL_EACH_OP_REVERSED (module, tl_body(module, def), op) {
    uint32_t last = needed_until(module, op, spans, ++now);
    captures.count = 0;
    tl_captures(module, op, &captures);
    for (size_t i = 0; i < captures.count; i++)
      note_use(&spans[captures.items[i].index], now, last);
  }
  TL_LIST_FREE(module->context, &captures);
  *out_start = now + 1;
  return spans;
}

uint32_t *tl_find_moments(tl_module *module, tl_op def) {
  size_t inputs = tl_input_count(module, def), outputs = tl_output_count(module, def);
  uint32_t *moments = tl_alloc(module->context, inputs + outputs, sizeof *moments);
  if (stores_to_references(module)) return moments;
  uint32_t start;
  span *spans = find_spans(module, def, &start);
  for (size_t i = 0; i < inputs; i++) {
    uint32_t last = spans[tl_input(module, def, i).index].last;
    moments[i] = last ? start - last : 0;
  }
  for (size_t i = 0; i < outputs; i++) {
    tl_value output = tl_output(module, def, i);
    tl_op alloc = tl_definer(module, output);
    if (!alloc.index || !tl_find_attr(module, alloc, "output")) continue;
    moments[inputs + i] = start - spans[output.index].first;
  }
  tl_free(module->context, spans);
  return moments;
}
