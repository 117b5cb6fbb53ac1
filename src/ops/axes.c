#include "ops/axes.h"

bool tl_are_fixed(const tl_call *call, tl_ints list) {
  int64_t number;
  for (size_t i = 0; i < list.count; i++) {
    if (!tl_as_int(call->analyzer, list.items[i], &number)) return false;
  }
  return true;
}

tl_axes tl_fixed_axes(tl_call *call, unsigned set, int rank) {
  tl_axes axes = {call->analyzer, .rank = rank, .count = __builtin_popcount(set)};
  for (int axis = 0; axis < rank; axis++)
    axes.named[axis] = tl_bool(call->analyzer, set >> axis & 1);
  return axes;
}

static tl_expr entry_names(const tl_axes *axes, size_t entry, int axis) {
  tl_analyzer *analyzer = axes->analyzer;
  if (!axes->listed.present) return tl_bool(analyzer, entry == (size_t)axis);
  tl_expr from_start = tl_mod(analyzer, axes->listed.items[entry], tl_int(analyzer, axes->rank));
  return tl_eq(analyzer, from_start, tl_int(analyzer, axis));
}

tl_axes tl_axes_of(tl_call *call, tl_ints listed, int rank) {
  tl_analyzer *analyzer = call->analyzer;
  bool fixed = tl_are_fixed(call, listed);
  tl_axes axes = tl_fixed_axes(call, fixed ? tl_axis_set(call, listed, rank) : 0, rank);
  axes.listed = listed;
  if (fixed) return axes;
  if (listed.count > (size_t)rank) tl_reject(call, "it names more axes than there are");
  axes.count = (int)listed.count;
  for (size_t i = 0; i < listed.count; i++) {
    const char *why = "the axes must be in range, and distinct";
    tl_expr entry = listed.items[i];
    tl_require_at_least(call, entry, -rank, why);
    tl_require(call, tl_lt(analyzer, entry, tl_int(analyzer, rank)), why);
    for (size_t earlier = 0; earlier < i; earlier++) {
      tl_expr apart =
          tl_mod(analyzer, tl_sub(analyzer, entry, listed.items[earlier]), tl_int(analyzer, rank));
      tl_require_at_least(call, apart, 1, why);
    }
    for (int axis = 0; axis < rank; axis++) {
      axes.named[axis] = tl_or(analyzer, axes.named[axis], entry_names(&axes, i, axis));
    }
  }
  return axes;
}

tl_axes tl_distinct_axes(tl_call *call, tl_ints listed, int rank, size_t otherwise) {
  if (!listed.present) {
    tl_axes axes = tl_fixed_axes(call, (1U << otherwise) - 1, rank);
    axes.listed.count = otherwise;
    return axes;
  }
  tl_axes axes = tl_axes_of(call, listed, rank);
  if ((size_t)axes.count != listed.count) tl_reject(call, "an axis is named twice");
  return axes;
}

tl_expr tl_entry_for(const tl_axes *axes, int axis, const tl_expr *entries, tl_expr otherwise) {
  for (size_t i = 0; i < axes->listed.count; i++) {
    otherwise = tl_select(axes->analyzer, entry_names(axes, i, axis), entries[i], otherwise);
  }
  return otherwise;
}

/* Whether `axis` is kept, with `dropped` of the named ones before it. */
static tl_expr keeps_after(const tl_axes *axes, int axis, int dropped) {
  tl_analyzer *analyzer = axes->analyzer;
  tl_expr zero = tl_int(analyzer, 0), one = tl_int(analyzer, 1), before = zero;
  for (int i = 0; i < axis; i++)
    before = tl_add(analyzer, before, tl_select(analyzer, axes->named[i], one, zero));
  return tl_and(analyzer, tl_not(analyzer, axes->named[axis]),
                tl_eq(analyzer, before, tl_int(analyzer, dropped)));
}

int tl_without_axes(const tl_axes *axes, const tl_expr *items, tl_expr *out_items) {
  int left = axes->rank - axes->count;
  for (int i = 0; i < left; i++) {
    out_items[i] = items[i];
    for (int dropped = 1; dropped <= axes->count; dropped++) {
      out_items[i] = tl_select(axes->analyzer, keeps_after(axes, i + dropped, dropped),
                               items[i + dropped], out_items[i]);
    }
  }
  return left;
}

void tl_with_axes(const tl_axes *axes, const tl_expr *items, tl_expr filler, tl_expr *out_items) {
  for (int axis = 0; axis < axes->rank; axis++) out_items[axis] = filler;
  for (int i = 0; i < axes->rank - axes->count; i++) {
    for (int dropped = 0; dropped <= axes->count; dropped++) {
      out_items[i + dropped] = tl_select(axes->analyzer, keeps_after(axes, i + dropped, dropped),
                                         items[i], out_items[i + dropped]);
    }
  }
}
