def grow(t: f32[n]) { let grown = Exp(t); grown }

def main(x: f32[n], y: f32[n]) {
  let kept = Relu(y);
  let measured = for i in 0..3 with (s = x) { grow(s) };
  Reshape(kept, Shape(measured))
}
