# passes: partial-eval,dce
# inputs: n=3
def up(i: int, n: int) -> int { if i < n { up(i + 1, n) } else { i } }
def main(n: int) { up(0, n) }

# expected:
# tenlo 1;
#
# def up(i: int, n: int) -> int {
#   let v1 = i < n;
#   if v1 {
#     let v2 = i + 1;
#     up(v2, n)
#   } else {
#     i
#   }
# }
#
# def main(n: int) -> int {
#   up(0, n)
# }
