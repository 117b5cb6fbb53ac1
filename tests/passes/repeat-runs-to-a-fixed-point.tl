# passes: repeat(cse,fold-constant,dce)
# inputs: n=1
def main(n: int) { let r = ref(n); let q = ref(r); store(q, r); store(r, 2); n }

# expected:
# tenlo 1;
#
# def main(n: int) {
#   n
# }
