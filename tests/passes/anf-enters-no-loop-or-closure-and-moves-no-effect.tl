# passes: anf
# inputs: c=true k=2
def main(c: bool, k: int) {
  let r = ref(k); let old = load(r); store(r, 0);
  let a = k * k; let b = k + 5;
  if c { (fn(v: int) { v + b })(for i in 0..k with (s = old) { s + a }) } else { 0 }
}

# expected:
# tenlo 1;
#
# def main(c: bool, k: int) -> int {
#   let r: ref[int] = ref(k);
#   let old = load(r);
#   store(r, 0);
#   if c {
#     let a = k*k;
#     let b = k + 5;
#     let v1 = fn(v: int) {
#       v + b
#     };
#     let v2 = for i in 0..k with (s: int = old) {
#       s + a
#     };
#     v1(v2)
#   } else {
#     0
#   }
# }
