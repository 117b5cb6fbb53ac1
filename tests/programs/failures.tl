# Each value of `which` may fail in its own way, after one line has been printed.
def deep(k: int) -> int { if k == 0 { 0 } else { 1 + deep(k - 1) } }
def pair(a: f32[k], b: f32[k]) { a + b }
def small(k: int) -> int where k < 10 { k }

def main(which: int, n: int, x: f32[m]) -> int where which >= 0 {
  print(which);
  if which == 0 { n * n } else {
  if which == 1 { 7 // n } else {
  if which == 2 { deep(n) } else {
  if which == 3 { print(match_cast(x, f32[n])); 0 } else {
  if which == 4 { print(Reshape(x, shape(n, 1))); 0 } else {
  if which == 5 { print(Gather(x, Cast(Cast(shape(n), to=10), to=7))); print(1); 0 } else {
  if which == 6 { print(pair(x, ConstantOfShape(shape(n)))); 0 } else {
  if which == 7 { small(n) } else {
  if which == 8 { print(ConstantOfShape(shape(m - 5, 6 // (m - 3)))); 0 } else {
  if which == 10 { print(ReduceSum(Slice(x, shape(0), shape(n * n)), keepdims=0)); 0 } else {
  n - 1 }}}}}}}}}}
}
