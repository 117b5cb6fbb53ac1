# passes: fuse-ops=2,dce
# inputs: x=[[1.0,2.0]] w=[[1.0],[-3.0]]
def main(x: f32[n, 2], w: f32[2, 1]) { let m = MatMul(x, w); Relu(m) + Neg(m) * 2.0 }

# expected:
# tenlo 1;
#
# def main<n: dim>(x: f32[n, 2], w: f32[2, 1]) {
#   fused_MatMul_Relu_Neg_Mul(x, w)
# }
#
# def fused_MatMul_Relu_Neg_Mul<n: dim>(x: f32[n, 2], w: f32[2, 1]) {
#   let m = MatMul(x, w);
#   let v1 = Relu(m);
#   let v2 = Neg(m);
#   let v3 = Mul(v2, 2.0);
#   Add(v1, v3)
# }
