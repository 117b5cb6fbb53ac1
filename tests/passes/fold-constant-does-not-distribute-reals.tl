# passes: fold-constant,dce
def main() { (3e38 + -3e38) * 2.0 }

# expected:
# tenlo 1;
#
# def main() {
#   0.0
# }
