# passes: anf
# inputs: c=true d=false x=[1.0]
def main(c: bool, d: bool, x: f32[n]) {
  let a = Abs(x); let b = Neg(a); let both = Relu(x);
  if c { if d { b } else { both } } else { both }
}

# expected:
# tenlo 1;
#
# def main<n: dim>(c: bool, d: bool, x: f32[n]) {
#   let both = Relu(x);
#   if c {
#     if d {
#       let a = Abs(x);
#       let b = Neg(a);
#       b
#     } else {
#       both
#     }
#   } else {
#     both
#   }
# }
