#include "ir/regions.h"

#include "ir/function.h"
#include "ir/ints.h"
#include "runtime/kernel.h"

const tl_fact_key tl_effects_fact = {"effects", TL_ON_OPS, TL_ANNOTATION, NULL, NULL};

static tl_expr param_var(tl_module *module, tl_op op, size_t which, size_t position) {
  return tl_variable_for(module, tl_param(module, tl_region_of(module, op, which), position));
}

void tl_assume_sizes(tl_module *module, tl_op def) {
  tl_analyzer *analyzer = module->analyzer;
  for (size_t i = 0; i < tl_dim_count(module, def); i++) {
    if (tl_sort_of(module, tl_dim(module, def, i)) != TL_SORT_DIM) continue;
    tl_assume(analyzer, tl_le(analyzer, tl_int(analyzer, 0), param_var(module, def, 0, i)));
  }
}

static void assume_contract(tl_module *module, tl_op def, size_t which) {
  (void)which;
  tl_assume_sizes(module, def);
  tl_op_parts parts = tl_parts(module, def);
  for (size_t i = 0; i < parts.expr_count; i++) tl_assume(module->analyzer, parts.exprs[i]);
}

static void assume_branch(tl_module *module, tl_op op, size_t which) {
  tl_expr condition = tl_unfold(module, tl_expr_of(module, op, 0));
  tl_assume(module->analyzer, which ? tl_not(module->analyzer, condition) : condition);
}

static void assume_counter(tl_module *module, tl_op op, size_t which) {
  tl_bind_range(module->analyzer, param_var(module, op, which, 0),
                tl_unfold(module, tl_expr_of(module, op, 0)),
                tl_unfold(module, tl_expr_of(module, op, 1)));
}

static void assume_range(tl_module *module, tl_op op, size_t which) {
  tl_analyzer *analyzer = module->analyzer;
  tl_expr begin = param_var(module, op, which, 0), end = param_var(module, op, which, 1);
  tl_expr count = tl_expr_of(module, op, 0), one = tl_int(analyzer, 1);
  tl_bind_range(analyzer, begin, tl_int(analyzer, 0), count);
  tl_bind_range(analyzer, end, tl_add(analyzer, begin, one), tl_add(analyzer, count, one));
}

static void assume_span(tl_analyzer *analyzer, tl_expr first, tl_expr count, tl_expr extent) {
  tl_expr one = tl_int(analyzer, 1);
  tl_bind_range(analyzer, first, tl_int(analyzer, 0), extent);
  tl_bind_range(analyzer, count, one, tl_add(analyzer, tl_sub(analyzer, extent, first), one));
}

/* A routine's exprs begin with the batches, rows and columns that each region's tiles cover. */
static void assume_tile(tl_module *module, tl_op op, size_t which) {
  tl_analyzer *analyzer = module->analyzer;
  const tl_expr *extents = tl_parts(module, op).exprs + 3 * which;
  tl_expr zero = tl_int(analyzer, 0);
  tl_bind_range(analyzer, param_var(module, op, which, TL_TILE_BATCH), zero, extents[0]);
  assume_span(analyzer, param_var(module, op, which, TL_TILE_ROW),
              param_var(module, op, which, TL_TILE_ROWS), extents[1]);
  assume_span(analyzer, param_var(module, op, which, TL_TILE_COLUMN),
              param_var(module, op, which, TL_TILE_COLUMNS), extents[2]);
  tl_bind_range(analyzer, param_var(module, op, which, TL_TILE_STRIDE), tl_int(analyzer, 1),
                tl_add(analyzer, extents[2], tl_int(analyzer, TL_RT_STRIDE_SLACK + 1)));
  tl_expr widest = tl_int(analyzer, TL_WIDEST_VECTOR);
  if (!tl_proves_equal(analyzer, tl_mod(analyzer, extents[2], widest), zero)) return;
  tl_expr columns = param_var(module, op, which, TL_TILE_COLUMNS);
  tl_assume(analyzer, tl_eq(analyzer, tl_mod(analyzer, columns, widest), zero));
}

#define ANY TL_ANY_COUNT
// clang-format off
static const tl_region_flow
  flow_NONE     = {0},
  flow_FUNCTION = {1,   ANY,            false, true,  assume_contract, TL_WHEN_CALLED,  false, 0},
  flow_DEFERRED = {1,   ANY,            false, false, NULL,            TL_WHEN_CALLED,  false, 0},
  flow_BLOCK    = {1,   0,              true,  false, NULL,            TL_ONCE,         false, 0},
  flow_BRANCHES = {2,   0,              true,  false, assume_branch,   TL_AT_MOST_ONCE, false, 0},
  flow_COUNTED  = {1,   ANY,            true,  false, assume_counter,  TL_REPEATEDLY,   true,  1},
  flow_GUARDED  = {2,   ANY,            false, false, NULL,            TL_REPEATEDLY,   true,  0},
  flow_TERMS    = {1,   1,              true,  false, assume_counter,  TL_REPEATEDLY,   false, 0},
  flow_LOOP     = {1,   1,              true,  false, assume_counter,  TL_REPEATEDLY,   false, 0},
  flow_RANGES   = {1,   2,              true,  false, assume_range,    TL_REPEATEDLY,   false, 0},
  flow_TILES    = {ANY, TL_TILE_PARAMS, true,  false, assume_tile,     TL_REPEATEDLY,   false, 0};
// clang-format on
#undef ANY

const tl_opcode_info *tl_opcode_of(tl_opcode code) {
  static const tl_opcode_info opcodes[] = {
#define OPCODE(code, name, effects, flow) {name, TL_##effects, &flow_##flow},
#include "ir/opcodes.def"
#undef OPCODE
  };
  return &opcodes[code];
}

bool tl_has_ops(const tl_module *module, uint64_t codes) {
  _Static_assert(TL_OP_COUNT <= 64, "a set of codes is one word");
  for (size_t i = 0; i < module->ops.count; i++) {
    const tl_op_node *node = &module->ops.items[i];
    if (codes >> node->parts.code & 1 && !node->erased) return true;
  }
  return false;
}

int tl_effects(const tl_module *module, tl_op op) {
  tl_op_parts parts = tl_parts(module, op);
  const tl_opcode_info *info = tl_opcode_of(parts.code);
  if (parts.code == TL_OP_CALL) {
    return (int)tl_number_fact(module, &tl_effects_fact, tl_callee(module, op).index,
                               TL_ANY_EFFECT);
  }
  if (parts.code == TL_OP_OPERATOR)
    return (int)tl_number_fact(module, &tl_effects_fact, op.index, TL_PURE);
  int inner = TL_PURE;
  for (size_t i = 0; info->flow->runs != TL_WHEN_CALLED && i < parts.region_count; i++) {
    TL_EACH_OP (module, parts.regions[i], each) inner |= tl_effects(module, each);
  }
  return info->effects | (info->flow->runs == TL_ONCE ? inner : inner & TL_ANY_EFFECT);
}

void tl_assume_after(tl_module *module, tl_op op) {
  tl_analyzer *analyzer = module->analyzer;
  tl_opcode code = tl_code(module, op);
  if (code == TL_OP_TO_INDEX) {
    tl_expr position = tl_var_of(module, tl_result(module, op, 0));
    tl_bind_range(analyzer, position, tl_int(analyzer, 0), tl_expr_of(module, op, 0));
  }
  if (code == TL_OP_CHECK) tl_assume(analyzer, tl_unfold(module, tl_expr_of(module, op, 0)));
  if (code != TL_OP_MATCH_CAST && code != TL_OP_DATAFLOW) return;
  /* An int that is alone as a tensor's dimension is no less than 0. */
  for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
    const tl_type *type = tl_type_of(module, tl_result(module, op, i));
    for (int axis = 0; type && axis < type->rank; axis++) {
      tl_expr dim = type->dims[axis];
      if (!dim.index || tl_kind_of(analyzer, dim) != TL_EXPR_VAR) continue;
      if (tl_definer(module, tl_value_of(module, dim)).index != op.index) continue;
      tl_assume(analyzer, tl_le(analyzer, tl_int(analyzer, 0), dim));
    }
  }
}

void tl_enter_region(tl_module *module, tl_region region) {
  tl_op owner = tl_owner(module, region);
  size_t which = 0;
  while (tl_region_of(module, owner, which).index != region.index) which++;
  tl_enter_scope(module->analyzer);
  const tl_region_flow *flow = tl_opcode_of(tl_code(module, owner))->flow;
  if (flow->assume) flow->assume(module, owner, which);
}

void tl_walk_in_context(tl_module *module, tl_region region, void (*visit)(void *user, tl_op op),
                        void *user) {
  tl_analyzer *analyzer = module->analyzer;
  TL_EACH_OP (module, region, op) {
    visit(user, op);
    if (module->ops.items[op.index].erased) continue;
    tl_op_parts parts = tl_parts(module, op);
    for (size_t i = 0; i < parts.region_count; i++) {
      tl_enter_region(module, parts.regions[i]);
      tl_walk_in_context(module, parts.regions[i], visit, user);
      tl_leave_scope(analyzer);
    }
    tl_assume_after(module, op);
  }
}
