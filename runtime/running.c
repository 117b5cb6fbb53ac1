#include "running.h"

static double tl_rt_accumulate(int64_t kind, double total, double term) {
  if (kind == TL_RT_RUNNING_PRODUCT) return total * term;
  if (kind == TL_RT_RUNNING_SUM || isnan(total) || isnan(term)) return total + term;
  double top = fmax(total, term);
  return isinf(top) ? top : top + log1p(exp(fmin(total, term) - top));
}

static void tl_rt_run_line(const tl_rt_operands *operands, int64_t at, int64_t step, int64_t size) {
  const tl_model_value *in = operands->inputs, *out = operands->outputs;
  int64_t kind = operands->numbers[0], exclusive = operands->numbers[1];
  uint64_t bits = kind == TL_RT_RUNNING_PRODUCT;
  double total = kind == TL_RT_RUNNING_LOG_SUM ? -INFINITY : (double)bits;
  for (int64_t i = 0; i < size; i++, at += step) {
    if (tl_rt_is_real(in->type.element_type)) {
      double next = tl_rt_accumulate(kind, total, tl_rt_real_at(in, at));
      tl_rt_set_real(out, at, exclusive ? total : next);
      total = next;
    } else {
      uint64_t term = tl_rt_bits_at(in, at),
               next = kind == TL_RT_RUNNING_SUM ? bits + term : bits * term;
      tl_rt_set_bits(out, at, exclusive ? bits : next);
      bits = next;
    }
  }
}

TL_RT const char *tl_rt_running(const tl_rt_operands *operands) {
  const tl_model_value *in = operands->inputs;
  int64_t axis = operands->numbers[3], rank = in->type.rank, reverse = operands->numbers[2];
  if (operands->input_count > 1) axis = tl_rt_element(in[1].data, in[1].type.element_type, 0);
  if (axis < -rank || axis >= rank) return "the axis is out of range";
  tl_rt_copy_shape(operands->outputs, in);
  if (!operands->outputs->data) return NULL;
  tl_rt_lines lines = tl_rt_lines_of(in, (int)(axis < 0 ? axis + rank : axis));
  for (int64_t line = 0; line < lines.count; line++) {
    int64_t start = tl_rt_line_start(lines, line) + (reverse ? (lines.size - 1) * lines.step : 0);
    tl_rt_run_line(operands, start, reverse ? -lines.step : lines.step, lines.size);
  }
  return NULL;
}
