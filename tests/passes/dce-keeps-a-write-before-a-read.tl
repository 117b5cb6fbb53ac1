# passes: dce
def main() { let r = ref(1); store(r, 2); load(r) }

# expected:
# tenlo 1;
#
# def main() {
#   let r: ref[int] = ref(1);
#   store(r, 2);
#   load(r)
# }
