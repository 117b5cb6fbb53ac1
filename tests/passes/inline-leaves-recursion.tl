# passes: inline,dce
# inputs: n=3
def even(n: int) -> bool { if n == 0 { true } else { odd(n - 1) } }
def odd(n: int) -> bool { if n == 0 { false } else { even(n - 1) } }
def twice(n: int) { n * 2 }
def main(n: int) { even(twice(n)) }

# expected:
# tenlo 1;
#
# def even(n: int) -> bool {
#   let v1 = n == 0;
#   if v1 {
#     true
#   } else {
#     let v2 = n - 1;
#     odd(v2)
#   }
# }
#
# def odd(n: int) -> bool {
#   let v1 = n == 0;
#   if v1 {
#     false
#   } else {
#     let v2 = n - 1;
#     even(v2)
#   }
# }
#
# def main(n: int) -> bool {
#   let v1 = n*2;
#   even(v1)
# }
