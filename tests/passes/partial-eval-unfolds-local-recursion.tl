# passes: partial-eval,dce
def main() { let f = fn(n: int) -> int { if n == 0 { 0 } else { n + f(n - 1) } }; f(10) }

# expected:
# tenlo 1;
#
# def main() -> int {
#   55
# }
