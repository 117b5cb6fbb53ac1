/* cse: replaces each pure op by an equal one that is in scope before it. */
#include "base/file.h"
#include "base/hash.h"
#include "base/map.h"
#include "ir/facts.h"
#include "ir/regions.h"
#include "passes/passes.h"
#include "passes/splice.h"

#include <string.h>

/* Weights that differ nearly always do so early, and reading them all would cost more than cse. */
enum { MOST_HASHED_BYTES = 1 << 10 };

typedef struct {
  tl_module *module;
  tl_map seen;   /* a hash to the last op that had it */
  bool *is_open; /* by region: it encloses the op at hand */
} eliminator;

typedef struct {
  const void *data;
  size_t size;
} bytes;

/* Reals compare by their bits. */
static bytes item_of(const tl_attr *attr, size_t position) {
  switch (attr->kind) {
  case TL_ATTR_INT:
  case TL_ATTR_INTS: return (bytes){&attr->ints[position], sizeof(int64_t)};
  case TL_ATTR_FLOAT:
  case TL_ATTR_FLOATS: return (bytes){&attr->floats[position], sizeof(float)};
  case TL_ATTR_TENSOR: return (bytes){attr->tensor->data, tl_byte_count(attr->tensor)};
  default: return (bytes){attr->strings[position], strlen(attr->strings[position])};
  }
}

static uint64_t hash_attr(tl_context *context, const tl_attr *attr) {
  uint64_t hash = tl_hash_bytes(attr->kind, attr->name, strlen(attr->name));
  for (size_t i = 0; i < attr->count; i++) {
    bytes item = item_of(attr, i);
    hash = tl_hash_bytes(hash, item.data,
                         item.size < MOST_HASHED_BYTES ? item.size : MOST_HASHED_BYTES);
    tl_let_pages_go(context, (tl_bytes){item.data, item.size});
  }
  return hash;
}

static bool same_attr(const tl_attr *a, const tl_attr *b) {
  if (!b || a->kind != b->kind || a->count != b->count) return false;
  if (a->kind == TL_ATTR_TENSOR && a->tensor->dtype != b->tensor->dtype) return false;
  for (size_t i = 0; i < a->count; i++) {
    bytes left = item_of(a, i), right = item_of(b, i);
    if (left.size != right.size) return false;
    if (left.size && memcmp(left.data, right.data, left.size) != 0) return false;
  }
  return true;
}

static uint64_t hash_op(tl_module *module, tl_op op) {
  tl_op_parts parts = tl_parts(module, op);
  uint64_t hash = tl_hash_word(parts.code, (uint64_t)parts.variant);
  for (size_t i = 0; i < parts.operand_count; i++) {
    hash = tl_hash_word(hash, tl_operand(module, op, i).index);
  }
  for (size_t i = 0; i < parts.expr_count; i++) hash = tl_hash_word(hash, parts.exprs[i].index);
  /* A sum, since the order of attributes means nothing. */
  for (size_t i = 0; i < parts.attr_count; i++) hash += hash_attr(module->context, &parts.attrs[i]);
  const tl_type *type = tl_type_of(module, tl_result(module, op, 0));
  for (int axis = 0; type && axis < type->rank; axis++)
    hash = tl_hash_word(hash, type->dims[axis].index);
  return hash;
}

static bool same_op(tl_module *module, tl_op a, tl_op b) {
  tl_op_parts left = tl_parts(module, a), right = tl_parts(module, b);
  bool same = left.code == right.code && left.variant == right.variant &&
              left.version == right.version && left.operand_count == right.operand_count &&
              left.expr_count == right.expr_count && left.attr_count == right.attr_count &&
              left.result_count == right.result_count && left.type_count == right.type_count;
  for (size_t i = 0; i < left.operand_count && same; i++) {
    same = tl_same_value(tl_operand(module, a, i), tl_operand(module, b, i));
  }
  for (size_t i = 0; i < left.expr_count && same; i++) {
    same = tl_same(left.exprs[i], right.exprs[i]);
  }
  for (size_t i = 0; i < left.attr_count && same; i++) {
    same = same_attr(&left.attrs[i], tl_find_attr(module, b, left.attrs[i].name));
  }
  for (size_t i = 0; i < left.type_count && same; i++)
    same = tl_is_same_type(module, left.types[i], right.types[i]);
  for (size_t i = 0; i < left.result_count && same; i++) {
    same = tl_is_same_type(module, tl_type_of(module, tl_result(module, a, i)),
                           tl_type_of(module, tl_result(module, b, i)));
  }
  return same;
}

static bool may_be_shared(tl_module *module, tl_op op) {
  switch (tl_code(module, op)) {
  case TL_OP_CONSTANT:
  case TL_OP_OPERATOR:
  case TL_OP_INDEX:
  case TL_OP_ELEMENT:
  case TL_OP_TUPLE:
  case TL_OP_FIELD:
  case TL_OP_MATCH_CAST:
  case TL_OP_CHECK:
  case TL_OP_GLOBAL:
  /* If the earlier one has ended, so would this one. */
  case TL_OP_CALL: return !(tl_effects(module, op) & (TL_READS | TL_WRITES | TL_ALLOCATES));
  default: return false;
  }
}

static void share(eliminator *self, tl_op op) {
  tl_module *module = self->module;
  uint64_t hash = hash_op(module, op);
  tl_op earlier = {tl_map_get(&self->seen, hash)};
  if (!earlier.index || !self->is_open[tl_parent(module, earlier).index] ||
      !same_op(module, earlier, op)) {
    tl_map_put(module->context, &self->seen, hash, op.index);
    return;
  }
  for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
    tl_replace(module, tl_result(module, op, i), tl_result(module, earlier, i));
  }
  tl_erase(module, op);
}

static void eliminate(eliminator *self, tl_region region) {
  tl_module *module = self->module;
  self->is_open[region.index] = true;
  TL_EACH_OP (module, region, op) {
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++) {
      eliminate(self, tl_region_of(module, op, i));
    }
    if (tl_code(module, op) == TL_OP_COPY) {
      tl_remove_copy(module, op, tl_operand(module, op, 0));
    } else if (may_be_shared(module, op)) {
      share(self, op);
    }
  }
  self->is_open[region.index] = false;
}

bool tl_cse(tl_module *module, const tl_pass_options *options) {
  (void)options;
  eliminator self = {module,
                     .is_open = tl_alloc(module->context, module->regions.count, sizeof(bool))};
  eliminate(&self, module->top);
  tl_free(module->context, self.is_open);
  tl_map_free(module->context, &self.seen);
  return true;
}
