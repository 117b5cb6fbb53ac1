# passes: partial-eval,dce
def sum(n: int) -> int { if n == 0 { 0 } else { n + sum(n - 1) } }
def main() { sum(300) }

# expected:
# tenlo 1;
#
# def main() -> int {
#   45150
# }
