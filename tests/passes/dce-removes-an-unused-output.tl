# passes: dce
# inputs: x=[1.0]
def main(x: f32[n]) { dataflow { let a = Exp(x); let b = Neg(x); output a, b; } b }

# expected:
# tenlo 1;
#
# def main<n: dim>(x: f32[n]) {
#   dataflow {
#     let b = Neg(x);
#     output b;
#   }
#   b
# }
