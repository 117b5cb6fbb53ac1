# passes: dce
# inputs: n=3
def main(n: int) { let r = ref(1); if n > 0 { store(r, n) } else { () }; n }

# expected:
# tenlo 1;
#
# def main(n: int) {
#   n
# }
