# passes: dce
# inputs: n=0
def main(n: int) { while i != 0 with (i = n) { i - 2 }; n }

# expected:
# tenlo 1;
#
# def main(n: int) -> int {
#   let v1 = while i != 0 with (i: int = n) {
#     i - 2
#   };
#   n
# }
