# passes: fuse-ops,dce
# inputs: c=true x=[1.0]
def main(c: bool, x: f32[n]) {
  let a = Relu(stop_fusion(Neg(x)));
  print(c);
  let b = Abs(a);
  if c { Neg(Floor(b)) } else { x }
}

# expected:
# tenlo 1;
#
# def main<n: dim>(c: bool, x: f32[n]) {
#   let v1 @stop_fusion() = fused_Neg(x);
#   let a = fused_Relu(v1);
#   print(c);
#   let b = fused_Abs(a);
#   if c {
#     fused_Floor_Neg(b)
#   } else {
#     x
#   }
# }
#
# def fused_Neg<n: dim>(x: f32[n]) {
#   let v1 @stop_fusion() = Neg(x);
#   v1
# }
#
# def fused_Relu<n: dim>(v1: f32[n]) {
#   let a = Relu(v1);
#   a
# }
#
# def fused_Abs<n: dim>(a: f32[n]) {
#   let b = Abs(a);
#   b
# }
#
# def fused_Floor_Neg<n: dim>(b: f32[n]) {
#   let v1 = Floor(b);
#   Neg(v1)
# }
