# passes: convert-layout,fold-constant,dce
# inputs: k=2 x=[[[1.0,2.0],[3.0,-4.0]]]
def main(k: int, x: f32[1, 2, w]) {
  for i in 0..k with (s = x) { Relu(Conv(s, [[[1.0], [2.0]], [[0.0], [1.0]]])) }
}

# expected:
# tenlo 1;
#
# def main<w: dim>(k: int, x: f32[1, 2, w]) {
#   for i in 0..k with (s: f32[1, 2, w] = x) {
#     check(w >= 1, "line 4, column 37: the window must fit the padded input");
#     let v1 = Transpose(s, perm=[0, 2, 1]);
#     let v2 = Conv(v1, [[[1.0], [2.0]], [[0.0], [1.0]]], channels_last=1);
#     let v3 = Relu(v2);
#     Transpose(v3, perm=[0, 2, 1])
#   }
# }
