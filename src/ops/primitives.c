#include "ops/primitives.h"

#include "runtime/scalar.h"

#define NO 0
#define RESULT_SAME(member) member
#define RESULT_TEST(member) natural
#define RESULT_LOGIC(member) natural
#define COMPUTE(name, arity, result, member, type, expression)                                     \
  static void name##_##member(size_t count, const tl_number *const *operands, tl_number *out) {    \
    for (size_t i = 0; i < count; i++) {                                                           \
      type a = operands[0][i].member, b = operands[(arity) > 1][i].member;                         \
      bool c = operands[(arity)-1][i].natural;                                                     \
      (void)a, (void)b, (void)c;                                                                   \
      out[i].RESULT_##result(member) = (__typeof__(out->RESULT_##result(member)))(expression);     \
    }                                                                                              \
  }
#define PRIMITIVE(name, arity, result, on_real, on_signed, on_unsigned, on_floats, on_integers)    \
  COMPUTE(name, arity, result, real, double, on_real)                                              \
  COMPUTE(name, arity, result, integer, int64_t, on_signed)                                        \
  COMPUTE(name, arity, result, natural, uint64_t, on_unsigned)
#include "ops/primitives.def"
#undef PRIMITIVE
#undef NO

/* Of all the expressions, only NO has two letters and starts with N. */
#define TEXT(spelling) (sizeof(spelling) == sizeof "NO" && (spelling)[0] == 'N' ? NULL : (spelling))

const tl_primitive *tl_primitive_row(tl_primitive_id id) {
  static const tl_primitive rows[] = {
#define PRIMITIVE(name, arity, result, on_real, on_signed, on_unsigned, on_floats, on_integers)    \
  {#name,                                                                                          \
   arity,                                                                                          \
   TL_##result,                                                                                    \
   {name##_real, name##_integer, name##_natural},                                                  \
   {TEXT(#on_real), TEXT(#on_signed), TEXT(#on_unsigned)},                                         \
   {TEXT(#on_floats), TEXT(#on_integers)}},
#include "ops/primitives.def"
#undef PRIMITIVE
  };
  return &rows[id];
}

tl_number tl_identity_number(tl_primitive_id id, tl_dtype dtype) {
  if (id == TL_P_min) return tl_highest_number(dtype);
  if (id == TL_P_max) return tl_lowest_number(dtype);
  return tl_cast_number(TL_I64, dtype, (tl_number){.integer = id == TL_P_mul});
}
