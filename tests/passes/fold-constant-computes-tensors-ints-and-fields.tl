# passes: fold-constant,dce
# inputs: x=[1.0,2.0]
def main(x: f32[2]) { let p = (2 * 3, [1.0, 2.0] * 3.0); if p.0 > 5 { x + p.1 } else { x } }

# expected:
# tenlo 1;
#
# def main(x: f32[2]) {
#   Add(x, [3.0, 6.0])
# }
