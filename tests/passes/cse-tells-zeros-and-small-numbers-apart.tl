# passes: cse,dce
# inputs: x=[1.0]
def main(x: f32[n]) { (x / 0.0, x / -0.0, x / 1e-10, x / 0.0) }

# expected:
# tenlo 1;
#
# def main<n: dim>(x: f32[n]) {
#   let v1 = Div(x, 0.0);
#   let v2 = Div(x, -0.0);
#   let v3 = Div(x, 1e-10);
#   (v1, v2, v3, v1)
# }
