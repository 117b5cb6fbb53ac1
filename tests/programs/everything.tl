# Each `print` is followed by what it prints, for n = 5, yes = true and x = [[1, 2], [0, -3], [4, 0]].
def sum(k: int) -> int { if k == 0 { 0 } else { k + sum(k - 1) } }
def fib(k: int) -> int { if k < 2 { k } else { fib(k - 1) + fib(k - 2) } }
def even(k: int) -> bool { if k == 0 { true } else { odd(k - 1) } }
def odd(k: int) -> bool { if k == 0 { false } else { even(k - 1) } }
def adder(k: int) { fn(v: int) { v + k } }
def inc(v: int) { v + 1 }
def twice<A: type>(f: fn(A) -> A, v: A) -> A { f(f(v)) }
def flip<T: dtype, a: dim, b: dim>(t: T[a, b]) { Transpose(t, perm=[1, 0]) }
def power<T: dtype, s: shape>(t: Tensor[T, s], k: int) -> Tensor[T, s] {
  if k == 1 { t } else { t * power(t, k - 1) }
}
def doubled(t: f32[a], k: int) -> f32[?] {
  if k == 0 { t } else { doubled(Concat(t, Neg(t), axis=0), k - 1) }
}
def counter() {
  let count = ref(0);
  fn() { store(count, load(count) + 1); load(count) }
}

def main(n: int, yes: bool, x: f32[m, 2]) {
  print((n // 2, -n // 2, -n % 4, n % -4, min(n, m), max(n, m)));  # (2, -3, 3, -3, 3, 5)
  print((n < m, not yes, yes and n != 0, n == 4 or m >= 3));  # (false, false, true, true)
  print(n * 1000000 * 1000000 // 7);  # 714285714285
  print(((), (n, (yes, x))));  # ((), (5, (true, [[1.0, 2.0], [0.0, -3.0], [4.0, 0.0]])))

  print(if yes { Relu(x) } else { Neg(x) });  # [[1.0, 2.0], [0.0, 0.0], [4.0, 0.0]]
  print(if n > 9 { Relu(x) } else { x });  # [[1.0, 2.0], [0.0, -3.0], [4.0, 0.0]]
  print(for i in 0..n with (s = 0) { s + i * i });  # 30
  print(for i in n..2 with (s = 7) { s + 1 });  # 7
  print(while i * i < 50 * n with (i = 0) { i + 1 });  # 16
  let column = ReduceSum(x, [0], keepdims=0);
  print(for i in 0..n with (a = column, b = [1.0, 1.0]) { (b, a + b) });  # ([20.0, 2.0], [33.0, 3.0])
  print(for i in 0..n with (a = column, b = [1.0, 1.0]) { (b, a) });  # ([1.0, 1.0], [5.0, -1.0])
  let square = MatMul(flip(x), x);
  print(for i in 0..n with (t = square + [0.0, 1.0]) { flip(t) });  # [[17.0, 2.0], [3.0, 14.0]]
  let walked = for i in 0..n with (t = x) {
    for j in 0..i with (u = t) { if j % 2 == 0 { MatMul(u, [[0.0, 1.0], [1.0, 0.0]]) } else { u + 1.0 } }
  };
  print(walked);  # [[5.0, 6.0], [4.0, 1.0], [8.0, 4.0]]

  print((sum(n * 10000), fib(n * 3), even(n), odd(n)));  # (1250025000, 610, false, true)
  print(power(x, n - 2));  # [[1.0, 8.0], [0.0, -27.0], [64.0, 0.0]]
  print(power(i32([2, -3]), n));  # [32, -243]
  print(doubled(column, n - 3));  # [5.0, -1.0, -5.0, 1.0, -5.0, 1.0, 5.0, -1.0]

  let chosen = if yes { adder(n) } else { inc };
  let other = if yes { inc } else { adder(n) };
  print((chosen(100), twice(chosen, 0), twice(other, 0)));  # (105, 10, 2)
  let shifted = Relu(x) + 1.0;
  let scale = if yes { fn(t: f32[m, 2]) { t * shifted } } else { fn(t: f32[m, 2]) { t } };
  print(twice(scale, x));  # [[4.0, 18.0], [0.0, -3.0], [100.0, 0.0]]
  let chain = for i in 0..n * 10000 with (f = inc) { fn(v: int) { f(v) + 1 } };
  print(chain(0));  # 50001
  let tick = counter();
  for i in 0..n { tick(); };
  print(tick());  # 6

  let kept = ref(column);
  let last = for i in 0..n with (t = column) { if i == 1 { store(kept, t) } else { () }; t + t };
  print((load(kept), last));  # ([10.0, -2.0], [160.0, -32.0])
  let knot = ref(inc);
  store(knot, fn(k: int) { if k == 0 { 1 } else { k * load(knot)(k - 1) } });
  print(load(knot)(n));  # 120

  print(Reshape(x, shape(2, m), allowzero=1));  # [[1.0, 2.0, 0.0], [-3.0, 4.0, 0.0]]
  print((shape(n, m), ConstantOfShape(shape(n - 3))));  # ([5, 3], [0.0, 0.0])
  let sizes = (Cast(shape(-n), to=3), Cast(shape(-n), to=2), Cast(shape(-n), to=6), Cast(shape(-n), to=13));
  print((element(sizes.0, 0), element(sizes.1, 0), element(sizes.2, 0), element(sizes.3, 0)));  # (-5, 251, -5, 9223372036854775807)
  let at = match_cast(NonZero(x), i64[2, found]);
  print((found, at));  # (4, [[0, 0, 1, 2], [0, 1, 1, 0]])
  let rows = Compress(x, ReduceSum(x, [1], keepdims=0) > 0.0, axis=0);
  (n + m, (Neg(rows), yes), ReduceMax(rows, [0], keepdims=0))  # (8, ([[-1.0, -2.0], [-4.0, -0.0]], true), [4.0, 2.0])
}
