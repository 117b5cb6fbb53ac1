# passes: fold-scale,fold-constant,dce
# inputs: q=[[1.0,2.0]] k=[[3.0,4.0]]
def main(q: f32[n, 2], k: f32[n, 2]) { MatMul(q * 0.5, Transpose(k * 0.25, perm=[1, 0])) }

# expected:
# tenlo 1;
#
# def main<n: dim>(q: f32[n, 2], k: f32[n, 2]) {
#   let v1 = Transpose(k, perm=[1, 0]);
#   let v2 = MatMul(q, v1);
#   Mul(v2, 0.125)
# }
