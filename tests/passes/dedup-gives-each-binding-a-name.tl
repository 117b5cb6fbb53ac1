# passes: dedup
# inputs: x=1
def main(x: int) { let x = x + 1; let x_1 = x * 2; let x = x_1 + x; x }

# expected:
# tenlo 1;
#
# def main(x: int) {
#   let x_2 = x + 1;
#   let x_1 = x_2*2;
#   let x_3 = x_1 + x_2;
#   x_3
# }
