/* How types relate: one fits another if it is the same but for dimensions that the other leaves
 * unknown. Dimensions are compared by the Analyzer. */
#include "analysis/inference.h"

#include "ir/regions.h"
#include "ir/require.h"

typedef enum { CASTABLE, COVARIANT, INVARIANT } variance;

typedef struct {
  tl_inference *in;
  bool needs_cast;
  tl_expr unproved;   /* all equalities together, or none */
  tl_expr unequal[2]; /* the dimensions that were refuted */
  const char *cause;
} relation;

static bool relate_dims(relation *r, const tl_expr *a, const tl_expr *b, size_t count, variance v) {
  tl_analyzer *analyzer = r->in->analyzer;
  for (size_t i = 0; i < count; i++) {
    if (tl_same(a[i], b[i]) || (!b[i].index && v != INVARIANT)) continue;
    if (!a[i].index || !b[i].index) {
      if (v != CASTABLE) return false;
      r->needs_cast = true;
      continue;
    }
    tl_expr equal = tl_eq(analyzer, a[i], b[i]);
    tl_truth truth = tl_decide(analyzer, equal);
    if (truth == TL_FALSE) {
      r->unequal[0] = a[i];
      r->unequal[1] = b[i];
      return false;
    }
    if (truth == TL_TRUE) continue;
    equal = tl_simplify(analyzer, equal);
    r->unproved = r->unproved.index ? tl_and(analyzer, r->unproved, equal) : equal;
  }
  return true;
}

static bool relate(relation *r, const tl_type *a, const tl_type *b, variance v);

static bool relate_holes(relation *r, const tl_type *a, const tl_type *b, variance v) {
  if (tl_is_hole(a) && tl_is_hole(b) && a->hole == b->hole) return true;
  const tl_type *hole = tl_is_hole(b) && b->hole ? b : a;
  if (!hole->hole) return true;
  if (tl_fill(r->in, hole, hole == a ? b : a)) return relate(r, a, b, v);
  r->cause = "the type would have to contain itself, or a generic that is out of scope";
  return false;
}

static bool relate_foralls(relation *r, const tl_type *a, const tl_type *b, variance v) {
  tl_module *module = r->in->module;
  tl_cloner cloner = {.module = module};
  bool agree = true;
  for (size_t i = 0; i < a->count; i++) {
    agree &= tl_sort_of(module, a->binders[i]) == tl_sort_of(module, b->binders[i]);
    tl_clone_as(&cloner, a->binders[i], b->binders[i]);
  }
  /* An equality of bound dimensions cannot be left to a check. */
  relation inner = {.in = r->in};
  agree = agree && relate(&inner, tl_clone_type(&cloner, a->result), b->result, v);
  tl_cloner_free(&cloner);
  return agree && !inner.unproved.index;
}

static bool relate_tensors(relation *r, const tl_type *a, const tl_type *b, variance v) {
  tl_module *module = r->in->module;
  if (!relate(r, tl_element_of(a), tl_element_of(b), INVARIANT)) return false;
  if (a->shape || b->shape) return relate(r, tl_shape_of(module, a), tl_shape_of(module, b), v);
  return a->rank == b->rank && relate_dims(r, a->dims, b->dims, (size_t)a->rank, v);
}

/* Of a tensor of any rank, and else 0. */
static tl_dtype element_dtype(const tl_type *type) {
  return type->element ? type->element->dtype : type->dtype;
}

static bool relate(relation *r, const tl_type *a, const tl_type *b, variance v) {
  a = tl_filled(r->in, a);
  b = tl_filled(r->in, b);
  if (a == b) return true;
  if (tl_is_hole(a) || tl_is_hole(b)) return relate_holes(r, a, b, v);
  if (a->kind == TL_TYPE_SHAPE && b->kind == TL_TYPE_TENSOR && v != INVARIANT) {
    return relate_tensors(r, a, b, v);
  }
  if (b->kind == TL_TYPE_FOREIGN) return !b->element || element_dtype(a) == element_dtype(b);
  if (tl_is_collection(a) && a->kind == b->kind && !a->count) return v != INVARIANT || !b->count;
  if (a->kind != b->kind || a->count != b->count) return false;
  variance inner = v == CASTABLE ? COVARIANT : v;
  switch (a->kind) {
  case TL_TYPE_ELEMENT: return a->dtype == b->dtype;
  case TL_TYPE_TENSOR: return relate_tensors(r, a, b, v);
  case TL_TYPE_SHAPE: return relate_dims(r, a->extents, b->extents, a->count, v);
  case TL_TYPE_REF: return relate(r, a->items[0], b->items[0], INVARIANT);
  case TL_TYPE_SEQUENCE:
  case TL_TYPE_OPTIONAL: return relate(r, a->items[0], b->items[0], inner);
  case TL_TYPE_FORALL: return relate_foralls(r, a, b, inner);
  case TL_TYPE_VARIABLE: return tl_same_value(a->variable, b->variable);
  case TL_TYPE_TUPLE:
    for (size_t i = 0; i < a->count; i++) {
      if (!relate(r, a->items[i], b->items[i], v)) return false;
    }
    return true;
  case TL_TYPE_FUNCTION:
    for (size_t i = 0; i < a->count; i++) {
      if (!relate(r, b->items[i], a->items[i], inner)) return false;
    }
    return relate(r, a->result, b->result, inner);
  default: return true;
  }
}

bool tl_widens_to(tl_inference *in, const tl_type *type, const tl_type *wider) {
  relation r = {.in = in};
  return relate(&r, type, wider, COVARIANT) && !r.unproved.index;
}

bool tl_is_refuted(tl_inference *in, const tl_type *a, const tl_type *b) {
  relation r = {.in = in};
  return !relate(&r, a, b, CASTABLE);
}

static tl_outcome mismatch(relation *r, tl_op op, const tl_type *actual, const tl_type *expected,
                           const char *what) {
  tl_module *module = r->in->module;
  if (r->unequal[0].index) {
    r->cause =
        tl_arena_format(&module->arena, "%s is never %s", tl_show_index(module, r->unequal[0]),
                        tl_show_index(module, r->unequal[1]));
  }
  return tl_type_error(r->in, op, "%s must be %s, but is %s%s%s", what,
                       tl_show_type(module, tl_filled(r->in, expected)),
                       tl_show_type(module, tl_filled(r->in, actual)), r->cause ? ": " : "",
                       r->cause ? r->cause : "");
}

static void require_at(relation *r, tl_op op, const tl_type *expected, const char *what) {
  tl_module *module = r->in->module;
  if (!r->unproved.index) return;
  tl_establish(module, op, r->unproved,
               tl_arena_format(&module->arena, "%s: %s must be %s", tl_origin_of(module, op), what,
                               tl_show_type(module, tl_filled(r->in, expected))));
}

tl_outcome tl_fit(tl_inference *in, tl_op op, const tl_type *actual, const tl_type *expected,
                  const char *what) {
  relation r = {.in = in};
  if (!relate(&r, actual, expected, COVARIANT)) return mismatch(&r, op, actual, expected, what);
  require_at(&r, op, expected, what);
  return TL_DONE;
}

/* Casts. */

static tl_op new_cast(tl_inference *in, tl_value value, const tl_type *type, size_t new_dims) {
  tl_op cast = tl_new_op(
      in->module, &(tl_op_parts){TL_OP_MATCH_CAST, .operand_count = 1, .operands = &value,
                                 .result_count = 1 + new_dims, .type_count = 1, .types = &type});
  tl_set_type(in->module, tl_result(in->module, cast, 0), type);
  return cast;
}

/* Waiting may tell more about a hole than what is merely expected of it. */
static bool is_worth_waiting(const tl_inference *in, const tl_type *actual,
                             const tl_type *expected) {
  return tl_is_hole(actual) && in->pressure < TL_EXPECTING && !tl_is_hole(expected) &&
         expected->kind != TL_TYPE_INT && expected->kind != TL_TYPE_BOOL;
}

tl_outcome tl_coerce_operand(tl_inference *in, tl_op op, size_t position, const tl_type *expected,
                             const char *what) {
  tl_module *module = in->module;
  tl_region region = tl_parent(module, op);
  tl_value value = tl_operand(module, op, position);
  expected = tl_filled(in, expected);
  if (expected->kind != TL_TYPE_FORALL) value = tl_instantiated(in, value, region, op);
  tl_set_operand(module, op, position, value);
  const tl_type *actual = tl_known(in, value);
  if (is_worth_waiting(in, actual, expected)) return TL_WAITS;
  relation r = {.in = in};
  if (!relate(&r, actual, expected, CASTABLE)) return mismatch(&r, op, actual, expected, what);
  if (!r.needs_cast) {
    require_at(&r, op, expected, what);
    return TL_DONE;
  }
  tl_op cast = new_cast(in, value, tl_filled(in, expected), 0);
  tl_copy_origin(module, op, cast);
  tl_insert(in, region, op, cast, tl_point_of(in, op).time - 1);
  tl_set_operand(module, op, position, tl_result(module, cast, 0));
  return TL_DONE;
}

tl_outcome tl_coerce_yield(tl_inference *in, tl_region region, size_t position,
                           const tl_type *expected, const char *what) {
  tl_module *module = in->module;
  tl_value value = tl_yield(module, region, position);
  if (tl_known(in, value) == expected) return TL_DONE;
  /* Casts and checks go before an op, so the yield is one for a moment. */
  tl_op user =
      tl_new_op(module, &(tl_op_parts){TL_OP_COPY, .operand_count = 1, .operands = &value});
  bool is_local = tl_definer(module, value).index && tl_home(module, value).index == region.index;
  tl_copy_origin(module, is_local ? tl_definer(module, value) : tl_owner(module, region), user);
  tl_insert(in, region, (tl_op){0}, user, in->time += 2);
  tl_outcome outcome = tl_coerce_operand(in, user, 0, expected, what);
  tl_set_yield(module, region, position, tl_operand(module, user, 0));
  tl_erase(module, user);
  return outcome;
}

/* The users of a result were promised more than its op gives, so a cast takes its place. */
static void cast_result(tl_inference *in, tl_op op, size_t position, const tl_type *actual,
                        const tl_type *promised) {
  tl_module *module = in->module;
  tl_value old = tl_result(module, op, 0);
  size_t count = tl_parts(module, op).result_count;
  uint32_t time = tl_point_of(in, op).time;
  tl_renew_results(module, op, count);
  tl_value raw = tl_result(module, op, position);
  tl_op cast = new_cast(in, raw, promised, 0);
  tl_copy_origin(module, op, cast);
  tl_insert(in, tl_parent(module, op), tl_next(module, op), cast, time);
  for (size_t i = 0; i < count; i++) {
    tl_value from = {old.index + (uint32_t)i}, to = tl_result(module, op, i);
    tl_define_at(in, to, time);
    tl_set_type(module, to, i == position ? actual : tl_type_of(module, from));
    tl_replace(module, from, i == position ? tl_result(module, cast, 0) : to);
  }
}

tl_outcome tl_give(tl_inference *in, tl_op op, size_t position, const tl_type *type) {
  tl_module *module = in->module;
  tl_value result = tl_result(module, op, position);
  if (type->parts > TL_MAX_TYPE_PARTS || type->depth > TL_MAX_NESTING) {
    return tl_type_error(in, op, "this type is too large; the limits are %d parts and %d levels",
                         TL_MAX_TYPE_PARTS, TL_MAX_NESTING);
  }
  const tl_type *promised = tl_type_of(module, result);
  if (promised && promised != type) {
    tl_outcome outcome = tl_read_written(in, op, tl_point_of(in, op), &promised);
    if (outcome == TL_FAILED || (outcome == TL_WAITS && in->pressure < TL_EXPECTING))
      return outcome;
    const char *name = tl_name_of(module, result);
    const char *what = name ? tl_arena_format(&module->arena, "'%s'", name) : "this value";
    relation r = {.in = in};
    if (!relate(&r, type, promised, CASTABLE)) return mismatch(&r, op, type, promised, what);
    /* A check before the op cannot mention what the op defines. */
    if (r.needs_cast || (r.unproved.index && tl_parts(module, op).result_count > 1)) {
      cast_result(in, op, position, type, tl_filled(in, promised));
      return TL_DONE;
    }
    require_at(&r, op, promised, what);
  }
  tl_set_type(module, result, type);
  return TL_DONE;
}

/* Joins. */

static tl_expr join_dim(tl_analyzer *analyzer, tl_expr a, tl_expr b, tl_expr condition) {
  if (tl_same(a, b)) return a;
  if (!a.index || !b.index) return (tl_expr){0};
  tl_expr equal = tl_eq(analyzer, a, b);
  if (tl_proves(analyzer, equal)) return a;
  if (condition.index && tl_proves(analyzer, tl_or(analyzer, condition, equal))) return a;
  if (condition.index && tl_proves(analyzer, tl_or(analyzer, tl_not(analyzer, condition), equal))) {
    return b;
  }
  return (tl_expr){0};
}

static const tl_expr *join_dims(tl_inference *in, const tl_expr *a, const tl_expr *b, size_t count,
                                tl_expr condition) {
  tl_expr *dims = TL_NEW(&in->module->arena, tl_expr, count);
  for (size_t i = 0; i < count; i++) dims[i] = join_dim(in->analyzer, a[i], b[i], condition);
  return dims;
}

const tl_type *tl_join(tl_inference *in, const tl_type *a, const tl_type *b, tl_expr condition) {
  a = tl_filled(in, a);
  b = tl_filled(in, b);
  if (a == b) return a;
  tl_type joined = *a;
  bool alike = a->kind == b->kind && a->count == b->count && a->rank == b->rank;
  if (alike && a->kind == TL_TYPE_TENSOR && !a->shape && !b->shape) {
    if (!tl_widens_to(in, tl_element_of(a), tl_element_of(b))) return NULL;
    joined.dims = join_dims(in, a->dims, b->dims, (size_t)a->rank, condition);
  } else if (alike && a->kind == TL_TYPE_SHAPE) {
    joined.extents = join_dims(in, a->extents, b->extents, a->count, condition);
  } else if (alike && (a->kind == TL_TYPE_TUPLE || tl_is_collection(a))) {
    const tl_type **items = TL_NEW(&in->module->arena, const tl_type *, a->count);
    for (size_t i = 0; i < a->count; i++) {
      items[i] = tl_join(in, a->items[i], b->items[i], condition);
      if (!items[i]) return NULL;
    }
    joined.items = items;
  } else if (alike && a->kind == TL_TYPE_FUNCTION) {
    const tl_type **params = TL_NEW(&in->module->arena, const tl_type *, a->count);
    for (size_t i = 0; i < a->count; i++) {
      params[i] = tl_widens_to(in, a->items[i], b->items[i]) ? a->items[i] : b->items[i];
      if (!tl_widens_to(in, params[i], a->items[i])) return NULL;
    }
    joined.items = params;
    joined.result = tl_join(in, a->result, b->result, condition);
    if (!joined.result) return NULL;
  } else {
    return tl_widens_to(in, b, a) ? a : tl_widens_to(in, a, b) ? b : NULL;
  }
  return tl_new_type(in->module, joined);
}

const tl_type *tl_join_loosely(tl_inference *in, const tl_type *a, const tl_type *b,
                               tl_expr condition) {
  const tl_type *joined = tl_join(in, a, b, condition);
  tl_dtype first = element_dtype(a), second = element_dtype(b);
  if (joined) return joined;
  if (first && second) return first == second ? tl_foreign_type(in->module, first) : NULL;
  return in->options.declared_type ? tl_foreign_type(in->module, 0) : NULL;
}

/* Naming unknown dimensions. */

static const tl_expr *sizes_in(const tl_type *type, size_t *out_count) {
  *out_count = type->kind == TL_TYPE_SHAPE ? type->count : (size_t)type->rank;
  return type->kind == TL_TYPE_SHAPE ? type->extents : type->dims;
}

static tl_op place_after_definition(tl_inference *in, tl_value value, tl_op cast) {
  tl_module *module = in->module;
  tl_op definer = tl_definer(module, value);
  tl_region region =
      tl_home(module, value).index ? tl_home(module, value) : tl_body(module, in->def);
  tl_op next = definer.index ? tl_next(module, definer) : tl_first(module, region);
  /* An earlier cast may define dimensions that this one names. */
  while (next.index && tl_map_get(&in->named, tl_operand(module, next, 0).index) == next.index) {
    next = tl_next(module, next);
  }
  tl_copy_origin(module, definer.index ? definer : tl_owner(module, region), cast);
  tl_insert(in, region, next, cast,
            value.index < in->defined_at.capacity ? in->defined_at.items[value.index] : 0);
  return cast;
}

/* Dimensions that were one expression before they were forgotten get one name. 0 if it was none. */
static uint64_t key_of_lost(const tl_inference *in, tl_value value, size_t axis) {
  uint32_t place = tl_map_get(&in->before_loss, value.index);
  size_t count = 0;
  const tl_expr *lost = place ? sizes_in(in->lost.items[place - 1], &count) : NULL;
  if (axis >= count || !lost[axis].index) return 0;
  return tl_pair_key(tl_definer(in->module, value).index, lost[axis].index);
}

tl_value tl_with_named_dims(tl_inference *in, tl_value value) {
  tl_module *module = in->module;
  const tl_type *type = tl_known(in, value);
  size_t count, unknown = 0;
  const tl_expr *old = sizes_in(type, &count);
  for (size_t i = 0; i < count; i++) unknown += !old[i].index;
  if (!unknown) return value;
  tl_op cast = {tl_map_get(&in->named, value.index)};
  if (cast.index && tl_parent(module, cast).index) return tl_result(module, cast, 0);

  tl_expr *dims = TL_COPY(&module->arena, old, count);
  size_t fresh = 0;
  for (size_t i = 0; i < count; i++) {
    uint64_t key = dims[i].index ? 0 : key_of_lost(in, value, i);
    bool repeats = false;
    for (size_t k = 0; key && k < i; k++)
      repeats |= !old[k].index && key_of_lost(in, value, k) == key;
    fresh += !dims[i].index && !repeats && !(key && tl_map_get(&in->renamed_dims, key));
  }
  cast = new_cast(in, value, type, fresh);
  for (size_t i = 0, next = 1; i < count; i++) {
    if (dims[i].index) continue;
    uint64_t key = key_of_lost(in, value, i);
    dims[i].index = key ? tl_map_get(&in->renamed_dims, key) : 0;
    if (!dims[i].index) dims[i] = tl_define_int(module, tl_result(module, cast, next++), NULL);
    if (key) tl_map_put(in->context, &in->renamed_dims, key, dims[i].index);
  }
  tl_type named = *type;
  *(type->kind == TL_TYPE_SHAPE ? &named.extents : &named.dims) = dims;
  type = tl_new_type(module, named);
  tl_set_types(module, cast, &type, 1);
  tl_set_type(module, tl_result(module, cast, 0), type);
  tl_assume_after(module, place_after_definition(in, value, cast));
  tl_map_put(in->context, &in->named, value.index, cast.index);
  TL_PUSH(in->context, &in->casts, cast);
  return tl_result(module, cast, 0);
}
