# passes: inline,fold-constant,dce
def pad(t: f32[k]) -> f32[?] { if k == 4 { t + [1.0, 2.0, 3.0, 4.0] } else { t } }
def main() { pad([1.0, 2.0]) }

# expected:
# tenlo 1;
#
# def main() {
#   [1.0, 2.0]
# }
