/* Operators that read or write at positions which another tensor holds. */
#include "ops/families.h"

#include <string.h>

static void copy_dims(tl_expr *to, const tl_expr *from, int count) {
  memcpy(to, from, (size_t)count * sizeof *to);
}

static int gather_axis(tl_call *call) {
  return tl_axis(call, tl_attr_int(call, "axis", 0), tl_in(call, 0)->rank);
}

/* Positions that are known in advance are checked in advance. */
static void require_in_range(tl_call *call, tl_expr size) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_symbolic *positions = tl_symbolic_of(call->module, tl_arg_value(call, 1));
  if (!positions || positions->count != 1) return;
  tl_expr position = positions->elements[0];
  tl_require(call, tl_lt(analyzer, position, size), "the index must be below the size of the axis");
  tl_require_at_least(call, tl_add(analyzer, position, size), 0,
                      "a negative index must not pass the start of the axis");
}

void tl_gather_rule(tl_call *call) {
  const tl_type *data = tl_in(call, 0), *positions = tl_in(call, 1);
  tl_require_dtype(call, 1, TL_TAKES_INTEGER);
  int axis = gather_axis(call), rank = tl_checked_rank(call, data->rank - 1 + positions->rank);
  require_in_range(call, data->dims[axis]);
  tl_expr dims[TL_MAX_RANK];
  copy_dims(dims, data->dims, axis);
  copy_dims(dims + axis, positions->dims, positions->rank);
  copy_dims(dims + axis + positions->rank, data->dims + axis + 1, data->rank - axis - 1);
  tl_set_out(call, data->dtype, rank, dims);
}

static tl_expr hoisted_position(tl_call *call, const tl_expr *index, int axis) {
  return tl_read_position(call, 1, index, tl_in(call, 0)->dims[axis]);
}

/* A single position that is known needs no load, which lets the op become a view. */
static tl_expr gather_position(tl_call *call, const tl_expr *index, int axis) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_symbolic *positions = tl_symbolic_of(call->module, tl_arg_value(call, 1));
  if (!positions || positions->count != 1) return hoisted_position(call, index, axis);
  tl_expr given = positions->elements[0], size = tl_in(call, 0)->dims[axis];
  tl_expr zero = tl_int(analyzer, 0);
  tl_expr position =
      tl_select(analyzer, tl_lt(analyzer, given, zero), tl_add(analyzer, given, size), given);
  tl_expr inside =
      tl_and(analyzer, tl_le(analyzer, zero, position), tl_lt(analyzer, position, size));
  return tl_proves(analyzer, inside) ? position : hoisted_position(call, index, axis);
}

tl_value tl_gather_formula(tl_call *call, const tl_expr *index) {
  int axis = gather_axis(call);
  tl_expr source[TL_MAX_RANK];
  copy_dims(source, index, axis);
  source[axis] = gather_position(call, index + axis, axis);
  copy_dims(source + axis + 1, index + axis + tl_in(call, 1)->rank,
            tl_in(call, 0)->rank - axis - 1);
  return tl_read(call, 0, source);
}

void tl_require_positions_within(tl_call *call, int chosen_axis) {
  const tl_type *data = tl_in(call, 0), *positions = tl_in(call, 1);
  tl_require_rank(call, 1, data->rank, data->rank);
  for (int axis = 0; axis < data->rank; axis++) {
    if (axis == chosen_axis) continue;
    tl_require(call, tl_le(call->analyzer, positions->dims[axis], data->dims[axis]),
               "the indices must be no larger than the data, off the indexed axis");
  }
}

void tl_gather_elements_rule(tl_call *call) {
  tl_require_dtype(call, 1, TL_TAKES_INTEGER);
  tl_require_positions_within(call, gather_axis(call));
  tl_set_out(call, tl_in(call, 0)->dtype, tl_in(call, 1)->rank, tl_in(call, 1)->dims);
}

tl_value tl_gather_elements_formula(tl_call *call, const tl_expr *index) {
  tl_expr source[TL_MAX_RANK];
  copy_dims(source, index, tl_out(call)->rank);
  source[gather_axis(call)] = hoisted_position(call, index, gather_axis(call));
  return tl_read(call, 0, source);
}

typedef struct {
  int batch;  /* leading axes that data and positions share */
  int listed; /* axes of the positions, but for the last */
  int depth;  /* axes of the data that one row of positions selects */
} nd_layout;

static nd_layout gather_nd_layout(tl_call *call) {
  tl_require_rank(call, 1, 1, TL_MAX_RANK);
  const tl_type *positions = tl_in(call, 1);
  int listed = positions->rank - 1;
  int64_t batch = tl_attr_int(call, "batch_dims", 0);
  int64_t depth = tl_known_int(call, positions->dims[listed], "the last size of the indices");
  if (batch < 0 || batch > listed || depth > tl_in(call, 0)->rank - batch) {
    tl_reject(call, "the indices select more axes than the data has");
  }
  return (nd_layout){(int)batch, listed, (int)depth};
}

int tl_gathered_nd_shape(tl_call *call, tl_expr *out_dims) {
  const tl_type *data = tl_in(call, 0), *positions = tl_in(call, 1);
  tl_require_dtype(call, 1, TL_TAKES_INTEGER);
  nd_layout layout = gather_nd_layout(call);
  for (int axis = 0; axis < layout.batch; axis++) {
    tl_require_equal(call, data->dims[axis], positions->dims[axis], "batch sizes must be equal");
  }
  int rest = data->rank - layout.batch - layout.depth;
  int rank = tl_checked_rank(call, layout.listed + rest);
  copy_dims(out_dims, positions->dims, layout.listed);
  copy_dims(out_dims + layout.listed, data->dims + data->rank - rest, rest);
  return rank;
}

void tl_gather_nd_rule(tl_call *call) {
  tl_expr dims[TL_MAX_RANK];
  int rank = tl_gathered_nd_shape(call, dims);
  tl_set_out(call, tl_in(call, 0)->dtype, rank, dims);
}

tl_value tl_gather_nd_formula(tl_call *call, const tl_expr *index) {
  nd_layout layout = gather_nd_layout(call);
  tl_expr source[TL_MAX_RANK], row[TL_MAX_RANK];
  copy_dims(source, index, layout.batch);
  copy_dims(row, index, layout.listed);
  for (int i = 0; i < layout.depth; i++) {
    row[layout.listed] = tl_int(call->analyzer, i);
    source[layout.batch + i] = hoisted_position(call, row, layout.batch + i);
  }
  copy_dims(source + layout.batch + layout.depth, index + layout.listed,
            tl_out(call)->rank - layout.listed);
  return tl_read(call, 0, source);
}

static int batch_axis(tl_call *call) {
  return tl_axis(call, tl_attr_int(call, "batch_axis", 1), 2);
}

void tl_reverse_rule(tl_call *call) {
  tl_require_rank(call, 0, 2, TL_MAX_RANK);
  if (tl_axis(call, tl_attr_int(call, "time_axis", 0), 2) == batch_axis(call)) {
    tl_reject(call, "the axes of time and of the batch must differ");
  }
  tl_require_dtype(call, 1, TL_TAKES_INTEGER);
  tl_require_shape(call, 1, tl_in(call, 0)->dims + batch_axis(call), 1);
  tl_same_rule(call);
}

tl_value tl_reverse_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  int time = !batch_axis(call);
  tl_expr one = tl_int(analyzer, 1), source[TL_MAX_RANK];
  tl_expr length = tl_read_position(call, 1, index + !time, tl_add(analyzer, in->dims[time], one));
  tl_expr mirrored = tl_sub(analyzer, tl_sub(analyzer, length, one), index[time]);
  copy_dims(source, index, in->rank);
  source[time] = tl_select(analyzer, tl_lt(analyzer, index[time], length), mirrored, index[time]);
  return tl_read(call, 0, source);
}

static int cache_axis(tl_call *call) {
  int axis = tl_axis(call, tl_attr_int(call, "axis", -2), tl_in(call, 0)->rank);
  if (!axis) tl_reject(call, "the axis must not be that of the batch");
  return axis;
}

void tl_cache_rule(tl_call *call) {
  const tl_type *cache = tl_in(call, 0), *update = tl_in(call, 1);
  if (cache->dtype != update->dtype) tl_reject(call, "inputs 0 and 1 must have one element type");
  tl_require_rank(call, 1, cache->rank, cache->rank);
  int axis = cache_axis(call);
  tl_expr dims[TL_MAX_RANK];
  copy_dims(dims, cache->dims, cache->rank);
  dims[axis] = update->dims[axis];
  tl_require_shape(call, 1, dims, cache->rank);
  tl_require(call, tl_le(call->analyzer, dims[axis], cache->dims[axis]),
             "the update must be no longer than the cache");
  if (tl_has_arg(call, 2)) {
    tl_require_dtype(call, 2, TL_TAKES_INTEGER);
    tl_require_shape(call, 2, dims, 1);
  }
  tl_same_rule(call);
}

/* How far a position of the cache lies past the start of the update. */
static tl_expr past_start(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  int axis = cache_axis(call);
  bool wraps = tl_attr_choice(call, "mode", (const char *[]){"linear", "circular", NULL});
  tl_expr size = tl_in(call, 0)->dims[axis];
  if (!tl_has_arg(call, 2)) return index[axis];
  if (!wraps) {
    tl_expr room = tl_sub(analyzer, size, tl_in(call, 1)->dims[axis]);
    tl_expr start = tl_read_position(call, 2, index, tl_add(analyzer, room, tl_int(analyzer, 1)));
    return tl_sub(analyzer, index[axis], start);
  }
  tl_value start = tl_convert(at, tl_read(call, 2, index), TL_I64);
  start = tl_binary(at, TL_P_mod, start, tl_from_index(at, size));
  tl_expr first = tl_to_index(at, start, size, tl_origin_of(call->module, call->op));
  return tl_mod(analyzer, tl_sub(analyzer, index[axis], first), size);
}

tl_value tl_cache_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  int axis = cache_axis(call);
  tl_expr source[TL_MAX_RANK];
  copy_dims(source, index, tl_out(call)->rank);
  source[axis] = past_start(call, index);
  tl_expr started = tl_le(analyzer, tl_int(analyzer, 0), source[axis]);
  tl_begin_if(call->at,
              tl_and(analyzer, started, tl_lt(analyzer, source[axis], tl_in(call, 1)->dims[axis])));
  tl_else(call->at, tl_read(call, 1, source));
  return tl_end_if(call->at, tl_read(call, 0, index));
}
