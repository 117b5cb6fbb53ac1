# passes: fuse-ops,dce
# inputs: x=[1.0,2.0] y=[3.0]
def main(x: f32[?], y: f32[1]) {
  let a = Neg(y);
  let unused = match_cast(x, f32[s]);
  Relu(Expand(a, shape(s)))
}

# expected:
# tenlo 1;
#
# def main<v1: dim>(x: f32[v1], y: f32[1]) {
#   let a = fused_Neg(y);
#   let unused = match_cast(x, f32[s]);
#   fused_Expand_Relu<s>(a)
# }
#
# def fused_Neg(y: f32[1]) {
#   let a = Neg(y);
#   a
# }
#
# def fused_Expand_Relu<s: dim>(a: f32[1]) {
#   let v1 = shape(s);
#   let v2 = Expand(a, v1);
#   Relu(v2)
# }
