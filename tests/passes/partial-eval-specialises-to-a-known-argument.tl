# passes: partial-eval,dce
# inputs: x=[2.0]
def power(t: f32[k], e: int) -> f32[k] { if e == 1 { t } else { t * power(t, e - 1) } }
def main(x: f32[n]) { power(x, 3) }

# expected:
# tenlo 1;
#
# def main<n: dim>(x: f32[n]) -> f32[n] {
#   let v1 = Mul(x, x);
#   Mul(x, v1)
# }
