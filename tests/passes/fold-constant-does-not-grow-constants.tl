# passes: fold-constant,dce
def main() { ReduceSum(Expand([1.0], [100, 100]), keepdims=0) }

# expected:
# tenlo 1;
#
# def main() {
#   let v1 = Expand([1.0], [100, 100]);
#   ReduceSum(v1, keepdims=0)
# }
