/* simplify-indices: simplifies each index expression under the loops and branches around it, and
 * drops the branches and bounds checks that this decides. An inner loop is cut in two where a
 * branch inside it changes sides, so that borders do not slow the middle. */
#include "analysis/spans.h"
#include "codegen/loop_passes.h"
#include "ir/clone.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "passes/splice.h"

enum { MOST_CUTS = 32 };

const tl_fact_key tl_in_range_fact = {"in_range", TL_ON_OPS, TL_CONTEXTUAL, tl_print_number_fact,
                                      NULL};

static void simplify_exprs(tl_module *module, tl_op op) {
  tl_op_parts parts = tl_parts(module, op);
  if (!parts.expr_count) return;
  tl_expr *simple = TL_NEW(&module->arena, tl_expr, parts.expr_count);
  for (size_t i = 0; i < parts.expr_count; i++)
    simple[i] = tl_simplify(module->analyzer, parts.exprs[i]);
  tl_set_exprs(module, op, simple, parts.expr_count);
}

static void take_branch(tl_module *module, tl_op op, bool holds) {
  tl_take_region(module, op, !holds);
}

static bool within(tl_analyzer *analyzer, tl_expr low, tl_expr high, tl_expr size) {
  return tl_proves(analyzer, tl_le(analyzer, tl_int(analyzer, 0), low)) &&
         tl_proves(analyzer, tl_lt(analyzer, high, size));
}

/* Whether a position stays on its axis: as an index expression, or by the range of its value. */
static bool is_in_range(tl_module *module, tl_op to_index) {
  tl_analyzer *analyzer = module->analyzer;
  tl_expr size = tl_expr_of(module, to_index, 0);
  tl_value position = tl_operand(module, to_index, 0);
  tl_op source = tl_definer(module, position);
  tl_expr index = tl_expr_of(module, source, 0);
  if (tl_code(module, source) == TL_OP_FROM_INDEX && !tl_is_condition(analyzer, index)) {
    return within(analyzer, index, index, size);
  }
  tl_span span = tl_span_of(&(tl_span_source){.module = module}, position, NULL);
  return span.low >= 0 && span.high < TL_EXACT_ENDS &&
         within(analyzer, tl_int(analyzer, (int64_t)span.low), tl_int(analyzer, (int64_t)span.high),
                size);
}

static void simplify_op(void *user, tl_op op) {
  tl_module *module = user;
  simplify_exprs(module, op);
  if (tl_code(module, op) == TL_OP_TO_INDEX && is_in_range(module, op)) {
    tl_set_number_fact(module, &tl_in_range_fact, op.index, 1);
  }
  if (tl_code(module, op) != TL_OP_IF) return;
  tl_truth truth = tl_decide(module->analyzer, tl_expr_of(module, op, 0));
  if (truth == TL_UNKNOWN) return;
  tl_walk_in_context(module, tl_region_of(module, op, truth == TL_FALSE), simplify_op, module);
  take_branch(module, op, truth == TL_TRUE);
}

static void simplify_regions(tl_module *module, tl_op kernel) {
  for (size_t i = 0; i < tl_parts(module, kernel).region_count; i++) {
    tl_enter_region(module, tl_region_of(module, kernel, i));
    tl_walk_in_context(module, tl_region_of(module, kernel, i), simplify_op, module);
    tl_leave_scope(module->analyzer);
  }
}

/* A branch whose condition has one value before `counter` reaches `at`, and the other from there.
 */
typedef struct {
  tl_op branch;
  tl_expr at;
  bool holds_before;
} cut;

static bool find_cut(tl_module *module, tl_op loop, tl_op branch, cut *out_cut) {
  tl_analyzer *analyzer = module->analyzer;
  tl_expr condition = tl_expr_of(module, branch, 0), counter = tl_counter_of(module, loop);
  tl_expr_kind kind = tl_kind_of(analyzer, condition);
  if (kind != TL_EXPR_LT && kind != TL_EXPR_LE) return false;
  /* The condition is `slope * counter + base < 0`. */
  tl_expr gap = tl_sub(analyzer, tl_arg(analyzer, condition, 0), tl_arg(analyzer, condition, 1));
  gap = tl_sub(analyzer, gap, tl_int(analyzer, kind == TL_EXPR_LE));
  tl_expr slope, base, zero = tl_int(analyzer, 0);
  int64_t number;
  if (!tl_linear_form(analyzer, gap, &counter, 1, &slope, &base)) return false;
  if (!tl_as_int(analyzer, slope, &number) || !number ||
      !tl_is_outside(module, base, tl_region_of(module, loop, 0)))
    return false;
  tl_expr root = tl_sub(analyzer, zero, base);
  tl_expr at = number > 0 ? tl_ceildiv(analyzer, root, slope)
                          : tl_add(analyzer, tl_div(analyzer, root, slope), tl_int(analyzer, 1));
  *out_cut = (cut){branch, at, number > 0};
  return true;
}

/* Returns the new loop, which runs the part before the cut. */
static tl_op cut_loop(tl_module *module, tl_op loop, cut where) {
  tl_analyzer *analyzer = module->analyzer;
  tl_expr begin = tl_expr_of(module, loop, 0), end = tl_expr_of(module, loop, 1);
  tl_cloner cloner = {.module = module};
  tl_op before = tl_clone_op(&cloner, loop);
  tl_value cloned = {tl_map_get(&cloner.values, tl_result(module, where.branch, 0).index)};
  tl_cloner_free(&cloner);
  tl_insert_before(module, loop, before);
  tl_set_exprs(module, before, (tl_expr[]){begin, tl_min(analyzer, end, where.at)}, 2);
  tl_set_exprs(module, loop, (tl_expr[]){tl_max(analyzer, begin, where.at), end}, 2);
  take_branch(module, tl_definer(module, cloned), where.holds_before);
  take_branch(module, where.branch, !where.holds_before);
  return before;
}

static bool first_cut(tl_module *module, tl_op loop, cut *out_cut) {
  tl_op_list ops = {0};
  tl_nested_ops(module, tl_region_of(module, loop, 0), &ops);
  bool found = false;
  for (size_t i = 0; i < ops.count && !found; i++) {
    found =
        tl_code(module, ops.items[i]) == TL_OP_IF && find_cut(module, loop, ops.items[i], out_cut);
  }
  TL_LIST_FREE(module->context, &ops);
  return found;
}

static bool cut_loops(tl_module *module, tl_op kernel) {
  tl_op_list pending = {0};
  for (size_t i = 0; i < tl_parts(module, kernel).region_count; i++) {
    tl_nested_ops(module, tl_region_of(module, kernel, i), &pending);
  }
  int cuts = 0;
  for (size_t i = 0; i < pending.count; i++) {
    tl_op loop = pending.items[i];
    cut where;
    while (cuts < MOST_CUTS && tl_is_inner_loop(module, loop) && first_cut(module, loop, &where)) {
      TL_PUSH(module->context, &pending, cut_loop(module, loop, where));
      cuts++;
    }
  }
  TL_LIST_FREE(module->context, &pending);
  return cuts > 0;
}

void tl_simplify_kernel(tl_module *module, tl_op kernel) {
  simplify_exprs(module, kernel);
  simplify_regions(module, kernel);
  if (cut_loops(module, kernel)) simplify_regions(module, kernel);
}

static void simplify_routines(tl_module *module, tl_region region) {
  TL_EACH_OP (module, region, op) {
    /* Lowering has done the nests, to choose among them. */
    if (tl_code(module, op) == TL_OP_ROUTINE) tl_simplify_kernel(module, op);
    if (tl_is_kernel(module, op)) continue;
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++) {
      tl_enter_region(module, tl_region_of(module, op, i));
      simplify_routines(module, tl_region_of(module, op, i));
      tl_leave_scope(module->analyzer);
    }
    tl_assume_after(module, op);
  }
}

void tl_simplify_indices(tl_module *module, tl_op def, const tl_pass_options *options) {
  (void)options;
  simplify_routines(module, tl_body(module, def));
}
