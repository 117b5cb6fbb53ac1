#include "ops/table.h"

#include "ops/primitives.h"
#include "runtime/recurrent.h"
#include "runtime/running.h"

#include <string.h>

static const tl_operator rows[] = {
#define MANY SIZE_MAX
#define FORMULA(kind, rule, formula) TL_##kind, tl_##rule##_rule, tl_##formula##_formula, NULL, NULL
#define COMPOSITION(name) TL_OPAQUE, NULL, NULL, tl_##name##_composition, NULL
#define ROUTINE(name) TL_OPAQUE, tl_##name##_rule, NULL, NULL, &tl_##name##_routine
#define OP(name, least, most, results, takes, definition, detail, attributes)                      \
  {#name, least, most, results, TL_TAKES_##takes, definition, detail, attributes},
#include "ops/ops.def"
};

const tl_operator *tl_operator_row(tl_operator_id id) { return &rows[id]; }

bool tl_find_any_operator(const char *name, tl_operator_id *out_id) {
  for (tl_operator_id id = 0; *name && id < TL_OPERATOR_COUNT; id++) {
    const char *own = rows[id].name;
    if (own[0] != name[0] || own[1] != name[1] || strcmp(own, name) != 0) continue;
    *out_id = id;
    return true;
  }
  return false;
}

static const char microsoft[] = "Ms";

static bool is_microsofts(const char *row_name) {
  return !strncmp(row_name, microsoft, strlen(microsoft));
}

bool tl_find_microsoft_operator(const char *name, tl_operator_id *out_id) {
  for (tl_operator_id id = 0; id < TL_OPERATOR_COUNT; id++) {
    const char *own = rows[id].name;
    if (!is_microsofts(own) || strcmp(own + strlen(microsoft), name) != 0) continue;
    *out_id = id;
    return true;
  }
  return false;
}

bool tl_find_operator(const char *name, tl_operator_id *out_id) {
  static const tl_operator_id own[] = {
      TL_Determinants, TL_Fractions,   TL_MaxPoolPositions, TL_BitMatMul, TL_UnpackBits,
      TL_AddRow,       TL_AnyRank,     TL_ItemAt,           TL_NoRows,    TL_Opaque,
      TL_RowAt,        TL_RowCount,    TL_StackRows,        TL_ByteConv,  TL_ByteMatMul,
      TL_Draw,         TL_IndexTensor, TL_OverlapAdd};
  bool found = !is_microsofts(name) && tl_find_any_operator(name, out_id);
  for (size_t i = 0; found && i < TL_COUNT(own); i++) found = *out_id != own[i];
  return found;
}

const tl_operator *tl_row_of(const tl_module *module, tl_op op) {
  if (!op.index || tl_code(module, op) != TL_OP_OPERATOR) return NULL;
  return &rows[tl_parts(module, op).variant];
}

bool tl_is_operator(const tl_module *module, tl_op op, tl_operator_id id) {
  return tl_row_of(module, op) == &rows[id];
}

bool tl_has_plain_types(tl_module *module, tl_op op) {
  if (!tl_row_of(module, op)) return false;
  tl_op_parts parts = tl_parts(module, op);
  for (size_t i = 0; i < parts.operand_count + parts.result_count; i++) {
    tl_value value = i < parts.operand_count ? tl_operand(module, op, i)
                                             : tl_result(module, op, i - parts.operand_count);
    if (value.index && !tl_is_plain_tensor(tl_type_of(module, value))) return false;
  }
  return parts.result_count > 0; /* a bad node stays in a branch that cannot run */
}

bool tl_understands(const tl_operator *row, const char *name) {
  size_t length = strlen(name);
  for (const char *at = row->attributes; *at; at += strcspn(at, " "), at += *at == ' ') {
    if (strcspn(at, " ") == length && !strncmp(at, name, length)) return true;
  }
  return false;
}

bool tl_is_pointwise(const tl_operator *row) {
  if (!row || row->fusion > TL_BROADCAST) return false;
  static tl_type_rule *const rules[] = {
      tl_same_rule,  tl_broadcast_rule, tl_test_rule,  tl_cast_rule,  tl_pow_rule,
      tl_where_rule, tl_clip_rule,      tl_prelu_rule, tl_gated_rule, tl_shift_rule};
  for (size_t i = 0; i < TL_COUNT(rules); i++) {
    if (row->type_rule == rules[i]) return true;
  }
  return false;
}
