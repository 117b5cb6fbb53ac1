# passes: partial-eval,dce
# inputs: n=2
def main(n: int) {
  let r = ref(1);
  let a = if n > 0 { store(r, 2); load(r) } else { load(r) };
  let b = load(r);
  store(r, 3);
  for i in 0..n { print(load(r)); store(r, i) };
  (a, b, load(r))
}

# expected:
# tenlo 1;
#
# def main(n: int) {
#   let v1 = 1;
#   let r: ref[int] = ref(v1);
#   let v2 = n > 0;
#   let a = if v2 {
#     let v3 = 2;
#     store(r, v3);
#     v3
#   } else {
#     v1
#   };
#   let b = load(r);
#   store(r, 3);
#   for i in 0..n {
#     let v4 = load(r);
#     print(v4);
#     store(r, i);
#   };
#   let v5 = load(r);
#   (a, b, v5)
# }
