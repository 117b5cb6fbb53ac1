/* Holes, and what a type may mention where. */
#include "analysis/inference.h"

static tl_hole *hole_of(const tl_inference *in, const tl_type *hole) {
  return &in->holes.items[hole->hole - 1];
}

const tl_type *tl_new_hole(tl_inference *in, tl_point point) {
  TL_PUSH(in->context, &in->holes, (tl_hole){NULL, point});
  return tl_new_type(in->module, (tl_type){TL_TYPE_HOLE, .hole = (uint32_t)in->holes.count});
}

/* The end of a chain of holes, which it shortens. */
static const tl_type *follow(tl_inference *in, const tl_type *type) {
  const tl_type *end = type;
  while (end->hole && hole_of(in, end)->filling) end = hole_of(in, end)->filling;
  while (type != end) {
    const tl_type *next = hole_of(in, type)->filling;
    hole_of(in, type)->filling = end;
    type = next;
  }
  return end;
}

typedef struct {
  tl_inference *in;
  uint32_t parts, depth;
} filler;

static const tl_type *fill_leaf(void *user, const tl_type *leaf) {
  filler *self = user;
  const tl_type *end = follow(self->in, leaf);
  if (!end->depth) return end;
  /* Holes that are filled with each other can stand for a huge type. */
  if (self->parts > TL_MAX_TYPE_PARTS || self->depth > TL_MAX_NESTING) {
    if (!self->in->errors.count) tl_type_error(self->in, self->in->def, "a type grows too large");
    return &tl_unit_type;
  }
  self->parts += end->parts;
  self->depth += end->depth;
  const tl_type *filled = tl_map_type(&(tl_type_map){self->in->module, self, NULL, fill_leaf}, end);
  self->depth -= end->depth;
  return filled;
}

const tl_type *tl_filled(tl_inference *in, const tl_type *type) {
  type = follow(in, type);
  if (!type->depth) return type;
  filler self = {.in = in};
  return tl_map_type(&(tl_type_map){in->module, &self, NULL, fill_leaf}, type);
}

const tl_type *tl_known(tl_inference *in, tl_value value) {
  const tl_type *type = tl_type_of(in->module, value);
  if (type && type != &tl_hole_type) return tl_filled(in, type);
  /* A free variable. */
  type = tl_new_hole(in, (tl_point){in->module->top, 0});
  tl_set_type(in->module, value, type);
  return type;
}

bool tl_has_holes(const tl_type *type) {
  if (!type) return false;
  for (size_t i = 0; tl_has_items(type) && i < type->count; i++) {
    if (tl_has_holes(type->items[i])) return true;
  }
  return tl_is_hole(type) || tl_has_holes(type->element) || tl_has_holes(type->shape) ||
         tl_has_holes(type->result);
}

bool tl_is_visible(const tl_inference *in, tl_value value, tl_point point) {
  tl_region home = tl_home(in->module, value);
  if (!home.index) return true;
  uint32_t time = value.index < in->defined_at.capacity ? in->defined_at.items[value.index] : 0;
  return time < point.time && tl_encloses(in->module, home, point.region);
}

typedef struct {
  tl_inference *in;
  tl_point point;
  const tl_type *hole; /* that is being filled */
  bool occurs;
} viewer;

static tl_expr keep_if_visible(void *user, tl_expr dim) {
  const viewer *self = user;
  tl_inference *in = self->in;
  in->mentions.count = 0;
  tl_expr_mentions(in->module, &dim, 1, &in->mentions);
  for (size_t i = 0; i < in->mentions.count; i++) {
    if (!tl_is_visible(in, in->mentions.items[i], self->point)) return (tl_expr){0};
  }
  return dim;
}

/* A hole that is seen from a point must not be filled with more than is in scope there. */
static const tl_type *restrict_leaf(void *user, const tl_type *leaf) {
  viewer *self = user;
  const tl_module *module = self->in->module;
  if (leaf->kind == TL_TYPE_VARIABLE) {
    self->occurs |= !tl_is_visible(self->in, leaf->variable, self->point);
    return leaf;
  }
  if (!leaf->hole) return leaf;
  self->occurs |= self->hole && leaf->hole == self->hole->hole;
  tl_point *point = &hole_of(self->in, leaf)->point;
  while (!tl_encloses(module, point->region, self->point.region)) {
    tl_region outer = tl_parent(module, tl_owner(module, point->region));
    point->region = outer.index ? outer : module->top;
  }
  if (self->point.time < point->time) point->time = self->point.time;
  return leaf;
}

static const tl_type *view(viewer *self, const tl_type *type) {
  return tl_map_type(&(tl_type_map){self->in->module, self, keep_if_visible, restrict_leaf}, type);
}

const tl_type *tl_seen_from(tl_inference *in, const tl_type *type, tl_point point) {
  return view(&(viewer){.in = in, .point = point}, type);
}

bool tl_fill(tl_inference *in, const tl_type *hole, const tl_type *type) {
  viewer self = {in, hole_of(in, hole)->point, hole, false};
  type = view(&self, tl_filled(in, type));
  if (self.occurs) return false;
  hole_of(in, hole)->filling = type;
  in->progress++;
  in->pressure = TL_PATIENT;
  return true;
}

static tl_expr forget_by_mask(void *user, tl_expr dim) {
  uint32_t *mask = user, forget = *mask & 1;
  *mask = *mask >> 1 | (*mask & 1U << 31);
  return forget ? (tl_expr){0} : dim;
}

const tl_type *tl_forget_dims(tl_inference *in, const tl_type *type, uint32_t mask) {
  return tl_map_type(&(tl_type_map){in->module, &mask, forget_by_mask, NULL}, type);
}

static const char *name_or(const tl_module *module, tl_value value, const char *otherwise) {
  const char *name = tl_name_of(module, value);
  return name ? tl_arena_format((tl_arena *)&module->arena, "'%s'", name) : otherwise;
}

tl_outcome tl_check_index(tl_inference *in, tl_op op, tl_expr *expr) {
  tl_value_list mentions = {0};
  tl_expr_mentions(in->module, expr, 1, &mentions);
  bool is_alone = tl_kind_of(in->analyzer, *expr) == TL_EXPR_VAR;
  tl_outcome outcome = TL_DONE;
  for (size_t i = 0; i < mentions.count && outcome != TL_FAILED; i++) {
    tl_value value = mentions.items[i];
    const tl_type *type = tl_known(in, value);
    tl_op definer = tl_definer(in->module, value);
    if (tl_is_hole(type)) {
      tl_fill(in, type, &tl_int_type);
    } else if (type->kind != TL_TYPE_INT && (type->kind != TL_TYPE_BOOL || is_alone)) {
      outcome = tl_type_error(in, op, "expected int, but %s is %s",
                              name_or(in->module, value, "this"), tl_show_type(in->module, type));
    }
    /* Its definition is about to be known. */
    if (definer.index && tl_code(in->module, definer) == TL_OP_SIGN && !in->pressure) {
      outcome = tl_worse(outcome, TL_WAITS);
    }
  }
  TL_LIST_FREE(in->context, &mentions);
  if (outcome == TL_DONE) *expr = tl_unfold(in->module, *expr);
  return outcome;
}

typedef struct {
  tl_inference *in;
  tl_op op;
  tl_point point;
  tl_outcome outcome;
} reader;

static tl_expr read_dim(void *user, tl_expr dim) {
  reader *self = user;
  tl_outcome outcome = tl_check_index(self->in, self->op, &dim);
  if (outcome == TL_FAILED) self->outcome = outcome;
  return dim;
}

static const tl_type *read_leaf(void *user, const tl_type *leaf) {
  reader *self = user;
  tl_inference *in = self->in;
  if (tl_is_hole(leaf)) return leaf->hole ? leaf : tl_new_hole(in, self->point);
  const tl_type *type = tl_known(in, leaf->variable);
  if (type->kind == TL_TYPE_KIND) return leaf;
  if (type->kind == TL_TYPE_SHAPE) return tl_known(in, tl_with_named_dims(in, leaf->variable));
  if (!tl_is_hole(type)) {
    self->outcome =
        tl_type_error(in, self->op, "expected a shape, but %s is %s",
                      name_or(in->module, leaf->variable, "this"), tl_show_type(in->module, type));
  }
  self->outcome = tl_worse(self->outcome, TL_WAITS);
  return tl_new_hole(in, self->point);
}

tl_outcome tl_read_written(tl_inference *in, tl_op op, tl_point point, const tl_type **type) {
  reader self = {in, op, point, TL_DONE};
  *type = tl_map_type(&(tl_type_map){in->module, &self, read_dim, read_leaf},
                      *type ? *type : &tl_hole_type);
  return self.outcome;
}
