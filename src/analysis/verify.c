#include "analysis/verify.h"

#include "ir/function.h"
#include "ir/regions.h"

typedef struct {
  tl_module *module;
  bool *in_scope; /* by value */
  tl_value_list defined, uses;
} verifier;

static bool complain(const verifier *self, tl_op op, const char *problem, tl_value value) {
  const tl_module *module = self->module;
  const char *name = tl_name_of(module, value);
  return tl_fail(module->context, "ill-formed program: '%s' of %s: %s%s%s",
                 tl_opcode_of(tl_code(module, op))->name, tl_origin_of(module, op), problem,
                 name ? ": " : "", name ? name : "");
}

static bool define(verifier *self, tl_op op, tl_value value) {
  if (!tl_type_of(self->module, value)) return complain(self, op, "a value has no type", value);
  self->in_scope[value.index] = true;
  TL_PUSH(self->module->context, &self->defined, value);
  return true;
}

static bool check_use(const verifier *self, tl_op op, tl_value value) {
  const tl_value_node *node = &self->module->values.items[value.index];
  bool is_free = !node->op.index && !node->region.index;
  return is_free || self->in_scope[value.index] ||
         complain(self, op, "it uses a value out of scope", value);
}

static bool check_uses(verifier *self, tl_op op) {
  self->uses.count = 0;
  tl_uses(self->module, op, &self->uses);
  for (size_t i = 0; i < self->uses.count; i++) {
    if (!check_use(self, op, self->uses.items[i])) return false;
  }
  return true;
}

static bool check_yields(const verifier *self, tl_op op, tl_region region, bool match_results) {
  tl_module *module = self->module;
  size_t count = tl_yield_count(module, region);
  if (match_results && count != tl_parts(module, op).result_count) {
    return complain(self, op, "a region yields the wrong number of values", (tl_value){0});
  }
  for (size_t i = 0; i < count; i++) {
    tl_value yield = tl_yield(module, region, i);
    if (!check_use(self, op, yield)) return false;
    if (match_results && tl_type_of(module, yield) &&
        tl_type_of(module, tl_result(module, op, i)) &&
        tl_type_of(module, tl_result(module, op, i))->kind != TL_TYPE_FOREIGN &&
        tl_type_of(module, yield)->dtype != tl_type_of(module, tl_result(module, op, i))->dtype) {
      return complain(self, op, "a region yields the wrong type", yield);
    }
  }
  return true;
}

static bool check_op(verifier *self, tl_op op);

static bool check_region(verifier *self, tl_op op, tl_region region) {
  tl_module *module = self->module;
  const tl_region_flow *flow = tl_opcode_of(tl_code(module, op))->flow;
  size_t outer = self->defined.count, params = tl_param_count(module, region);
  if (flow->params != TL_ANY_COUNT && params != (size_t)flow->params) {
    return complain(self, op, "a region has the wrong number of parameters", (tl_value){0});
  }
  for (size_t i = 0; i < params; i++) {
    if (!define(self, op, tl_param(module, region, i))) return false;
  }
  TL_EACH_OP (module, region, inner) {
    if (!check_op(self, inner)) return false;
  }
  if (!check_yields(self, op, region, flow->yields_results)) return false;
  while (self->defined.count > outer) self->in_scope[TL_POP(&self->defined).index] = false;
  return true;
}

static bool has_attr(const tl_module *module, tl_op op, const char *name, tl_attr_kind kind) {
  const tl_attr *attr = tl_find_attr(module, op, name);
  return attr && attr->kind == kind;
}

static bool fits_callee(const tl_module *module, tl_op op) {
  tl_op_parts parts = tl_parts(module, op);
  tl_op def = has_attr(module, op, "callee", TL_ATTR_STRING) ? tl_callee(module, op) : (tl_op){0};
  size_t given = parts.expr_count + parts.type_count;
  return def.index && (!given || given == tl_dim_count(module, def)) &&
         (parts.code == TL_OP_GLOBAL || parts.operand_count == tl_input_count(module, def));
}

static bool carries_state(const tl_module *module, tl_op_parts parts) {
  size_t first = tl_opcode_of(parts.code)->flow->first_state;
  for (size_t i = 0; i < parts.region_count; i++) {
    size_t yields = i + 1 == parts.region_count ? parts.result_count : 1;
    if (tl_param_count(module, parts.regions[i]) != first + parts.result_count ||
        tl_yield_count(module, parts.regions[i]) != yields) {
      return false;
    }
  }
  return parts.operand_count == parts.result_count && parts.expr_count == 2 * first;
}

/* Whether it has the parts that opcodes.def says. */
static bool is_whole(tl_module *module, tl_op op) {
  tl_op_parts parts = tl_parts(module, op);
  bool has_result = parts.result_count == 1, has_operand = tl_operand(module, op, 0).index;
  switch (parts.code) {
  case TL_OP_IF: return parts.expr_count == 1 && tl_is_condition(module->analyzer, parts.exprs[0]);
  case TL_OP_INDEX: return has_result && parts.expr_count == 1;
  case TL_OP_CHECK: return parts.expr_count == 1 && has_attr(module, op, "what", TL_ATTR_STRING);
  case TL_OP_ELEMENT: return has_result && has_operand && parts.expr_count == 1;
  case TL_OP_MATCH_CAST: return has_operand && parts.result_count;
  case TL_OP_COPY:
  case TL_OP_FIELD:
  case TL_OP_APPLY: return has_result && has_operand;
  case TL_OP_LOOP:
  case TL_OP_WHILE: return carries_state(module, parts);
  case TL_OP_CLOSURE: return has_result && tl_param_count(module, parts.regions[0]);
  case TL_OP_GLOBAL:
  case TL_OP_CALL: return has_result && fits_callee(module, op);
  case TL_OP_LITERAL:
    return has_result && has_attr(module, op, "bits", TL_ATTR_INT) &&
           tl_type_of(module, tl_result(module, op, 0))->dtype;
  default: return true;
  }
}

static bool check_op(verifier *self, tl_op op) {
  tl_op_parts parts = tl_parts(self->module, op);
  const tl_region_flow *flow = tl_opcode_of(parts.code)->flow;
  if (flow->regions != TL_ANY_COUNT && parts.region_count != (size_t)flow->regions) {
    return complain(self, op, "it has the wrong number of regions", (tl_value){0});
  }
  if (!check_uses(self, op)) return false;
  for (size_t i = 0; i < parts.region_count; i++) {
    if (!check_region(self, op, parts.regions[i])) return false;
  }
  for (size_t i = 0; i < parts.result_count; i++) {
    if (!define(self, op, tl_result(self->module, op, i))) return false;
  }
  return is_whole(self->module, op) || complain(self, op, "it has the wrong parts", (tl_value){0});
}

bool tl_verify(tl_module *module) {
  verifier self = {.module = module,
                   .in_scope = tl_alloc(module->context, module->values.count, sizeof(bool))};
  bool ok = true;
  TL_EACH_OP (module, module->top, def) ok = ok && check_op(&self, def);
  tl_free(module->context, self.in_scope);
  TL_LIST_FREE(module->context, &self.defined);
  TL_LIST_FREE(module->context, &self.uses);
  return ok;
}
