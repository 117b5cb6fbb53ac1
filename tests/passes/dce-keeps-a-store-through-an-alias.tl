# passes: dce
# inputs: c=true
def main(c: bool) { let r = ref(1); let q = if c { r } else { ref(5) }; store(q, 2); load(r) }

# expected:
# tenlo 1;
#
# def main(c: bool) {
#   let r: ref[int] = ref(1);
#   let q = if c {
#     r
#   } else {
#     let v1: ref[int] = ref(5);
#     v1
#   };
#   store(q, 2);
#   load(r)
# }
