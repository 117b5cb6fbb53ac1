# passes: cse,dce
# inputs: c=true x=[1.0]
def main(c: bool, x: f32[n]) {
  let a = Neg(x);
  let b = if c { Neg(x) + Abs(x) } else { a };
  b + Abs(x)
}

# expected:
# tenlo 1;
#
# def main<n: dim>(c: bool, x: f32[n]) {
#   let a = Neg(x);
#   let b = if c {
#     let v1 = Abs(x);
#     Add(a, v1)
#   } else {
#     a
#   };
#   let v2 = Abs(x);
#   Add(b, v2)
# }
