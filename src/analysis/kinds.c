#include "analysis/kinds.h"

#include "ir/facts.h"

typedef struct {
  tl_errors *errors;
  tl_module *module;
  uint32_t place;
} checker;

static bool complain(const checker *self, const char *shown, tl_sort has, tl_sort wanted) {
  tl_error_at(self->errors, self->place, "%s has kind %s, but kind %s is needed here", shown,
              tl_sort_name(has), tl_sort_name(wanted));
  return false;
}

/* Inference checks the values that stand for dimensions and shapes. */
static bool check_dims(const checker *self, const tl_expr *dims, size_t count) {
  tl_value_list mentions = {0};
  tl_expr_mentions(self->module, dims, count, &mentions);
  bool ok = true;
  for (size_t i = 0; ok && i < mentions.count; i++) {
    tl_value value = mentions.items[i];
    tl_sort sort = tl_sort_of(self->module, value);
    ok = sort == TL_SORT_DIM || complain(self, tl_name_of(self->module, value), sort, TL_SORT_DIM);
  }
  TL_LIST_FREE(self->module->context, &mentions);
  return ok;
}

static bool check_variable(const checker *self, tl_value variable, tl_sort wanted) {
  const tl_type *type = tl_type_of(self->module, variable);
  const char *name = tl_name_of(self->module, variable);
  tl_sort sort = tl_sort_of(self->module, variable);
  if (sort != TL_SORT_DIM || (type && type->kind == TL_TYPE_INT)) {
    return sort == wanted || complain(self, name, sort, wanted);
  }
  if (wanted == TL_SORT_SHAPE) return true;
  tl_error_at(self->errors, self->place, "%s is a value, but kind %s is needed here", name,
              tl_sort_name(wanted));
  return false;
}

static bool check(const checker *self, const tl_type *type, tl_sort wanted) {
  if (!type || type->kind == TL_TYPE_HOLE || type->kind == TL_TYPE_KIND) return true;
  if (type->kind == TL_TYPE_VARIABLE) return check_variable(self, type->variable, wanted);
  tl_sort sort = type->kind == TL_TYPE_ELEMENT ? TL_SORT_DTYPE : TL_SORT_TYPE;
  /* `shape[4, n]` is a shape, and also the type of the values that hold it. */
  if (type->kind == TL_TYPE_SHAPE && wanted == TL_SORT_SHAPE) sort = wanted;
  if (sort != wanted) return complain(self, tl_show_type(self->module, type), sort, wanted);
  if (type->kind == TL_TYPE_SHAPE) return check_dims(self, type->extents, type->count);
  for (size_t i = 0; tl_has_items(type) && i < type->count; i++) {
    if (!check(self, type->items[i], TL_SORT_TYPE)) return false;
  }
  return check(self, type->element, TL_SORT_DTYPE) && check(self, type->shape, TL_SORT_SHAPE) &&
         check_dims(self, type->dims, (size_t)type->rank) &&
         check(self, type->result, TL_SORT_TYPE);
}

bool tl_check_kind(tl_errors *errors, uint32_t place, const tl_type *type, tl_sort sort) {
  if (type && type->parts > TL_MAX_TYPE_PARTS) {
    tl_error_at(errors, place, "this type is too large; the limit is %d parts", TL_MAX_TYPE_PARTS);
    return false;
  }
  return check(&(checker){errors, errors->module, place}, type, sort);
}

static void check_value(tl_errors *errors, tl_value value) {
  tl_module *module = errors->module;
  const tl_type *type = tl_type_of(module, value);
  if (type) tl_check_kind(errors, tl_place_of_value(module, value), type, TL_SORT_TYPE);
}

void tl_check_kinds(tl_errors *errors, tl_op def) {
  tl_module *module = errors->module;
  tl_op_parts parts = tl_parts(module, def);
  /* An instantiation is checked against its generics, by inference. */
  bool instantiates =
      parts.code == TL_OP_CALL || parts.code == TL_OP_GLOBAL || parts.code == TL_OP_APPLY;
  for (size_t r = 0; r < parts.region_count; r++) {
    for (size_t i = 0; i < tl_param_count(module, parts.regions[r]); i++) {
      check_value(errors, tl_param(module, parts.regions[r], i));
    }
    TL_EACH_OP (module, parts.regions[r], op) tl_check_kinds(errors, op);
  }
  for (size_t i = 0; !instantiates && i < parts.type_count; i++) {
    tl_check_kind(errors, tl_place_of(module, def), parts.types[i], TL_SORT_TYPE);
  }
  for (size_t i = 0; i < parts.result_count; i++) check_value(errors, tl_result(module, def, i));
}
