/* make-splits: Slices that together take a whole axis become one Split. */
#include "ir/regions.h"
#include "passes/merging.h"

enum { SIZES_AS_INPUT_OPSET = 13, MOST_PARTS = 64 };

typedef struct {
  tl_module *module;
  tl_users users;
  int opset;
} splitter;

typedef struct {
  tl_op slice;
  int axis;
  int64_t start, length;
} part;

/* Whether the op takes a stretch of one axis of a fixed size, and has not been replaced. */
static bool find_part(tl_module *module, tl_op op, part *out) {
  if (!tl_is_operator(module, op, TL_Slice) || !tl_is_offered(module, op)) return false;
  tl_call slice = tl_call_of(module, op);
  tl_value result = tl_result(module, op, 0);
  tl_slice_range ranges[TL_MAX_RANK] = {0};
  if (!tl_same_value(tl_resolve(module, result), result) || !tl_find_slice_ranges(&slice, ranges))
    return false;
  int cuts = 0;
  for (int axis = 0; axis < tl_out(&slice)->rank; axis++) {
    if (tl_is_whole_axis(ranges[axis])) continue;
    *out = (part){op, axis, .start = ranges[axis].start};
    cuts++;
  }
  int64_t size;
  if (cuts != 1 || ranges[out->axis].step != 1 ||
      !tl_as_int(slice.analyzer, tl_in(&slice, 0)->dims[out->axis], &size) ||
      !tl_as_int(slice.analyzer, tl_out(&slice)->dims[out->axis], &out->length)) {
    return false;
  }
  if (out->start < 0) out->start = out->start < -size ? 0 : out->start + size;
  return out->length > 0;
}

/* The parts that cover the axis in order, of which `first` comes before all others in the region.
 * Returns how many, or 0. */
static size_t find_cover(const splitter *self, part first, int64_t size, part *out_parts) {
  tl_module *module = self->module;
  tl_value source = tl_operand(module, first.slice, 0);
  tl_user_list users = tl_users_of(&self->users, source);
  part found[MOST_PARTS];
  size_t count = 0, chosen = 0;
  for (size_t i = 0; i < users.count && users.count <= MOST_PARTS; i++) {
    tl_op user = users.ops[i];
    if (!count && user.index != first.slice.index) continue;
    count += find_part(module, user, &found[count]) && found[count].axis == first.axis &&
             tl_same_value(tl_operand(module, user, 0), source) &&
             tl_parent(module, user).index == tl_parent(module, first.slice).index;
  }
  for (int64_t covered = 0; covered < size; covered += out_parts[chosen++].length) {
    size_t next = 0;
    while (next < count && found[next].start != covered) next++;
    if (next == count) return 0;
    out_parts[chosen] = found[next];
  }
  return chosen;
}

static void make_split(void *user, tl_op op) {
  const splitter *self = user;
  tl_module *module = self->module;
  part first, parts[MOST_PARTS];
  if (!find_part(module, op, &first)) return;
  tl_call call = tl_call_of(module, op);
  /* Runtimes have Split for fewer types than Slice. */
  if (tl_out(&call)->dtype != TL_F32) return;
  int64_t size = 0, lengths[MOST_PARTS];
  tl_as_int(call.analyzer, tl_in(&call, 0)->dims[first.axis], &size);
  size_t count = find_cover(self, first, size, parts);
  if (count < 2) return;
  for (size_t i = 0; i < count; i++) lengths[i] = parts[i].length;
  int opset = self->opset ? self->opset : call.version;
  bool is_old = opset < SIZES_AS_INPUT_OPSET;
  tl_value operands[] = {tl_arg_value(&call, 0),
                         is_old ? (tl_value){0} : tl_emit_numbers(&call, lengths, count)};
  tl_attr attrs[] = {tl_int_attr(module, "axis", first.axis),
                     tl_ints_attr(module, "split", lengths, count)};
  tl_op split =
      tl_new_op(module, &(tl_op_parts){TL_OP_OPERATOR, TL_Split, opset, .operand_count = 2 - is_old,
                                       .operands = operands, .attr_count = 1 + is_old,
                                       .attrs = attrs, .result_count = count});
  tl_place_and_infer(&call, split);
  for (size_t i = 0; i < count; i++) {
    tl_replace(module, tl_result(module, parts[i].slice, 0), tl_result(module, split, i));
  }
}

bool tl_make_splits(tl_module *module, const tl_pass_options *options) {
  splitter self = {module, tl_find_users(module, module->top), options->opset};
  tl_walk_in_context(module, module->top, make_split, &self);
  tl_users_free(module, &self.users);
  return true;
}
