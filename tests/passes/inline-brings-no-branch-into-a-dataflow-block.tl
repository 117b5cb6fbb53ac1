# passes: inline,dce
# inputs: x=[1.0,2.0]
def straight(t: f32[k]) { dataflow { let u = Neg(t); output u; } u }
def branching(t: f32[k]) { if k > 1 { t } else { Neg(t) } }
def main(x: f32[n]) { dataflow { let y = branching(straight(x)); output y; } y }

# expected:
# tenlo 1;
#
# def branching<k: dim>(t: f32[k]) {
#   let v1 = k > 1;
#   if v1 {
#     t
#   } else {
#     Neg(t)
#   }
# }
#
# def main<n: dim>(x: f32[n]) {
#   dataflow {
#     let u = Neg(x);
#     let y = branching(u);
#     output y;
#   }
#   y
# }
