# passes: inline,dce
# inputs: x=[1.0] y=[[2]]
def twice<T: dtype, s: shape>(t: Tensor[T, s]) { t + t }
def main(x: f32[n], y: i32[1, 1]) { (twice(x), twice(y)) }

# expected:
# tenlo 1;
#
# def main<n: dim>(x: f32[n], y: i32[1, 1]) {
#   let v1 = Add(x, x);
#   let v2 = Add(y, y);
#   (v1, v2)
# }
