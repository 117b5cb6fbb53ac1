/* The walks over a type: what it mentions, and making another from it. */
#include "ir/types.h"

static bool binds(const tl_type *forall, tl_value value) {
  for (size_t i = 0; i < forall->count; i++) {
    if (tl_same_value(forall->binders[i], value)) return true;
  }
  return false;
}

void tl_type_mentions(tl_module *module, const tl_type *type, tl_value_list *out) {
  if (!type) return;
  size_t kept = out->count;
  if (type->kind == TL_TYPE_VARIABLE) TL_PUSH(module->context, out, type->variable);
  if (type->kind == TL_TYPE_SHAPE) tl_expr_mentions(module, type->extents, type->count, out);
  tl_type_mentions(module, type->element, out);
  tl_type_mentions(module, type->shape, out);
  tl_expr_mentions(module, type->dims, (size_t)type->rank, out);
  for (size_t i = 0; tl_has_items(type) && i < type->count; i++) {
    tl_type_mentions(module, type->items[i], out);
  }
  tl_type_mentions(module, type->result, out);
  if (type->kind != TL_TYPE_FORALL) return;
  for (size_t i = kept; i < out->count; i++) {
    if (!binds(type, out->items[i])) out->items[kept++] = out->items[i];
  }
  out->count = kept;
}

bool tl_stands_alone(const tl_module *module, const tl_type *type, tl_value variable, bool deeply) {
  if (!type || (!deeply && (type->kind == TL_TYPE_REF || tl_is_collection(type) || type->result)))
    return false;
  bool is_shape = type->kind == TL_TYPE_SHAPE;
  for (size_t i = 0; i < (is_shape ? type->count : (size_t)type->rank); i++) {
    tl_expr dim = is_shape ? type->extents[i] : type->dims[i];
    if (dim.index && tl_same(dim, tl_var_of(module, variable))) return true;
  }
  for (size_t i = 0; tl_has_items(type) && i < type->count; i++) {
    if (tl_stands_alone(module, type->items[i], variable, deeply)) return true;
  }
  return tl_same_value(type->variable, variable) ||
         tl_stands_alone(module, type->element, variable, deeply) ||
         tl_stands_alone(module, type->shape, variable, deeply) ||
         tl_stands_alone(module, type->result, variable, deeply);
}

static const tl_expr *map_dims(const tl_type_map *map, const tl_expr *dims, size_t count) {
  tl_expr *copies = NULL;
  for (size_t i = 0; map->dim && i < count; i++) {
    tl_expr dim = dims[i].index ? map->dim(map->user, dims[i]) : dims[i];
    if (tl_same(dim, dims[i])) continue;
    if (!copies) copies = TL_COPY(&map->module->arena, dims, count);
    copies[i] = dim;
  }
  return copies ? copies : dims;
}

static const tl_type *const *map_items(const tl_type_map *map, const tl_type *type) {
  const tl_type **copies = NULL;
  for (size_t i = 0; i < type->count; i++) {
    const tl_type *item = tl_map_type(map, type->items[i]);
    if (item == type->items[i]) continue;
    if (!copies) copies = (const tl_type **)tl_copy_types(map->module, type->items, type->count);
    copies[i] = item;
  }
  return copies ? copies : type->items;
}

static void spell_out(tl_type *tensor) {
  if (tensor->element && tensor->element->kind == TL_TYPE_ELEMENT) {
    tensor->dtype = tensor->element->dtype;
    tensor->element = NULL;
  }
  if (tensor->shape && tensor->shape->kind == TL_TYPE_SHAPE) {
    tensor->rank = (int)tensor->shape->count;
    tensor->dims = tensor->shape->extents;
    tensor->shape = NULL;
  }
}

const tl_type *tl_tensor_of(tl_module *module, const tl_type *element, const tl_type *shape) {
  tl_type tensor = {TL_TYPE_TENSOR, .element = element, .shape = shape};
  spell_out(&tensor);
  return tl_new_type(module, tensor);
}

const tl_type *tl_element_of(const tl_type *tensor) {
  return tensor->element ? tensor->element : tl_element_type(tensor->dtype);
}

const tl_type *tl_shape_of(tl_module *module, const tl_type *tensor) {
  return tensor->shape ? tensor->shape : tl_shape_type(module, tensor->dims, (size_t)tensor->rank);
}

const tl_type *tl_map_type(const tl_type_map *map, const tl_type *type) {
  if (!type) return NULL;
  if (type->kind == TL_TYPE_VARIABLE || type->kind == TL_TYPE_HOLE) {
    return map->leaf ? map->leaf(map->user, type) : type;
  }
  tl_type copy = *type;
  copy.element = tl_map_type(map, type->element);
  copy.shape = tl_map_type(map, type->shape);
  if (type->kind == TL_TYPE_TENSOR) copy.dims = map_dims(map, type->dims, (size_t)type->rank);
  if (type->kind == TL_TYPE_SHAPE) copy.extents = map_dims(map, type->extents, type->count);
  if (tl_has_items(type)) copy.items = map_items(map, type);
  copy.result = tl_map_type(map, type->result);
  if (copy.element == type->element && copy.shape == type->shape && copy.dims == type->dims &&
      copy.items == type->items && copy.result == type->result) {
    return type;
  }
  spell_out(&copy);
  return tl_new_type(map->module, copy);
}
