# passes: partial-eval,dce
# inputs: x=[1.0]
def main(x: f32[n]) {
  let steps = while i * i < 5 with (i = 0) { i + 1 };
  let short = for i in 0..steps with (s = x) { s + x };
  for j in 0..1000 with (t = short) { Neg(t) }
}

# expected:
# tenlo 1;
#
# def main<n: dim>(x: f32[n]) -> f32[n] {
#   let v1 = Add(x, x);
#   let v2 = Add(v1, x);
#   let short = Add(v2, x);
#   for j in 0..1000 with (t: f32[n] = short) {
#     Neg(t)
#   }
# }
