# passes: cse,dce
def main() { let r = ref(1); let q = ref(1); let a = load(r); store(r, 2); (a, load(r), load(q)) }

# expected:
# tenlo 1;
#
# def main() {
#   let v1 = 1;
#   let r: ref[int] = ref(v1);
#   let q: ref[int] = ref(v1);
#   let a = load(r);
#   store(r, 2);
#   let v2 = load(r);
#   let v3 = load(q);
#   (a, v2, v3)
# }
