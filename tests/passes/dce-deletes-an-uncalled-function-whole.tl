# passes: dce
def noisy(n: int) { for i in 0..n { print(i) } }
def address(a: int, unused: int) { a }
pub def kept(a: int, unused: int) { a }
def main() { let f = address; kept(f(1, 2), 7) }

# expected:
# tenlo 1;
#
# def address(a: int, unused: int) {
#   a
# }
#
# pub def kept(a: int, unused: int) {
#   a
# }
#
# def main() -> int {
#   let f = address;
#   let v1 = f(1, 2);
#   kept(v1, 7)
# }
