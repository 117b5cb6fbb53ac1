#include "random.h"

/* The output at one position of the SplitMix64 generator. */
static uint64_t tl_rt_random_bits(uint64_t seed, uint64_t position) {
  uint64_t bits = seed + (position + 1) * UINT64_C(0x9e3779b97f4a7c15);
  bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
  return bits ^ bits >> 31;
}

TL_RT bool tl_rt_draw(tl_rt_run *run, const tl_rt_slot *in, tl_rt_slot *out, const int64_t *numbers,
                      const char *place) {
  tl_model_tensor type = {.element_type = (int)numbers[0], .rank = (int)in[1].number};
  for (int axis = 0; axis < type.rank; axis++) type.shape[axis] = tl_rt_element(in->data, 7, axis);
  if (!tl_rt_new_value(run, out, &type, place)) return false;
  uint64_t seed = tl_rt_random_bits(tl_rt_random_bits(run->call->seed, 0), (uint64_t)numbers[1]);
  uint64_t stream = tl_rt_random_bits(seed, run->draws++);
  for (int64_t i = 0, count = tl_rt_count_of(&type, 0, type.rank); i < count; i++) {
    uint64_t bits = tl_rt_random_bits(stream, (uint64_t)i);
    if (type.element_type == 1) {
      ((float *)out->data)[i] = (float)(bits >> 40) * 0x1p-24F;
    } else {
      ((double *)out->data)[i] = (double)(bits >> 11) * 0x1p-53;
    }
  }
  return true;
}
