# passes: inline,dce
# inputs: x=[[1.0,2.0]]
def rows(t: f32[r, c]) { let flat @note("kept") = Reshape(t, shape(r * c)); (flat, r) }
def main(x: f32[n, 2]) { let (y, count) = rows(x); (y, count) }

# expected:
# tenlo 1;
#
# def main<n: dim>(x: f32[n, 2]) {
#   let v1 = n*2;
#   let v2 = shape(v1);
#   let flat @note("kept") = Reshape(x, v2);
#   let v3 = (flat, n);
#   let y = v3.0;
#   let count = v3.1;
#   (y, count)
# }
