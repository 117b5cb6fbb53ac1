# passes: partial-eval,dce
# inputs: x=[1.0]
def main(x: f32[n]) {
  let r = ref(fn(v: f32[n]) { Exp(v) });
  store(r, fn(w: f32[n]) { Neg(w) });
  load(r)(x)
}

# expected:
# tenlo 1;
#
# def main<n: dim>(x: f32[n]) -> f32[n] {
#   Neg(x)
# }
