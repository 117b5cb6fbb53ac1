# passes: dce
def main() {
  if false { Neg([1.0, 2.0]) + Neg(Expand([1.0], [8, 8, 1])) * Neg([1.0]); 1 } else { 2 }
}

# expected:
# tenlo 1;
#
# def main() {
#   2
# }
