# passes: dce
# inputs: n=3
def main(n: int) { let unused = n + 1; print(n); n }

# expected:
# tenlo 1;
#
# def main(n: int) {
#   print(n);
#   n
# }
