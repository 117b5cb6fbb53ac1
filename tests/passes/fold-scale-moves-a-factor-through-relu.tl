# passes: fold-scale,fold-constant,dce
# inputs: x=[[1.0,-2.0]]
def main(x: f32[n, 2]) { MatMul(Relu(x * [2.0, 4.0]), [[1.0], [3.0]]) }

# expected:
# tenlo 1;
#
# def main<n: dim>(x: f32[n, 2]) {
#   let v1 = Relu(x);
#   MatMul(v1, [[2.0], [12.0]])
# }
