# Allocates in every way, and lets go of it all in each round.
def grown(t: f32[a], k: int) -> f32[?] { if k == 0 { t } else { grown(Concat(t, t, axis=0), k - 1) } }
def positive(t: f32[a]) { Compress(t, t > 0.0) }

def main(rounds: int, x: f32[m]) {
  let held = ref(positive(x));
  let total = for i in 0..rounds with (s = 0.0) {
    let t = grown(x, i % 3);
    let f = if i % 2 == 0 { fn(v: f32[]) { v + ReduceSum(t, keepdims=0) } } else { fn(v: f32[]) { v } };
    let pair = (ref(f), positive(t));
    store(held, pair.1);
    load(pair.0)(s)
  };
  (total, load(held), NonZero(x))
}
