# passes: dce
# inputs: n=3
def main(n: int) { let c = 1 > 2; if c { print(0); 1 } else { n } }

# expected:
# tenlo 1;
#
# def main(n: int) {
#   n
# }
