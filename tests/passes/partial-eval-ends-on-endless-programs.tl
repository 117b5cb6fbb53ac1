# passes: partial-eval,dce
# inputs: c=false
def forever(i: int) -> int { print(i); forever(i + 1) }
def main(c: bool) { if c { forever(while true with (i = 0) { i + 1 }) } else { 0 } }

# expected:
# tenlo 1;
#
# def forever(i: int) -> int {
#   print(i);
#   let v1 = i + 1;
#   forever(v1)
# }
#
# def main(c: bool) -> int {
#   if c {
#     let v1 = while true with (i: int = 0) {
#       i + 1
#     };
#     forever(v1)
#   } else {
#     0
#   }
# }
