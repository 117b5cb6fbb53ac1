# passes: dce
# inputs: x=[1.0,2.0] y=[3.0,4.0]
def main(x: f32[?], y: f32[?]) { let unused = match_cast(x, f32[s]); Neg(match_cast(y, f32[s])) }

# expected:
# tenlo 1;
#
# def main<v1: dim, v2: dim>(x: f32[v1], y: f32[v2]) {
#   let unused = match_cast(x, f32[s]);
#   let v3 = match_cast(y, f32[s]);
#   Neg(v3)
# }
