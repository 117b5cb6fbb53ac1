# passes: fold-constant,dce
# inputs: c=false
def main(c: bool) { let zero = 0; if c { 1 // zero + 4611686018427387904 * (zero + 4) } else { 7 } }

# expected:
# tenlo 1;
#
# def main(c: bool) {
#   if c {
#     let v1 = 1 // 0;
#     let v2 = 4611686018427387904*4;
#     v1 + v2
#   } else {
#     7
#   }
# }
