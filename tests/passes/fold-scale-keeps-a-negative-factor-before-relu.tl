# passes: fold-scale,fold-constant,dce
# inputs: x=[[1.0,-2.0]]
def main(x: f32[n, 2]) { MatMul(Relu(x * [2.0, -4.0]), [[1.0], [3.0]]) }

# expected:
# tenlo 1;
#
# def main<n: dim>(x: f32[n, 2]) {
#   let v1 = Mul(x, [2.0, -4.0]);
#   let v2 = Relu(v1);
#   MatMul(v2, [[1.0], [3.0]])
# }
