# passes: fuse-ops=0,dce
# inputs: x=[[1.0,2.0]]
def main(x: f32[n, 2]) { let (a, b) = Split(x, axis=1, num_outputs=2); Reshape(a + b, shape(n)) }

# expected:
# tenlo 1;
#
# def main<n: dim>(x: f32[n, 2]) {
#   let v1 = fused_Split(x);
#   let a = v1.0;
#   let b = v1.1;
#   let v2 = fused_Add(a, b);
#   fused_Reshape(v2)
# }
#
# def fused_Split<n: dim>(x: f32[n, 2]) {
#   let (a, b) = Split(x, axis=1, num_outputs=2);
#   (a, b)
# }
#
# def fused_Add<n: dim>(a: f32[n, 1], b: f32[n, 1]) {
#   Add(a, b)
# }
#
# def fused_Reshape<n: dim>(v1: f32[n, 1]) {
#   let v2 = shape(n);
#   Reshape(v1, v2)
# }
