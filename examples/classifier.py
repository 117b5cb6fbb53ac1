"""Writes classifier.onnx: one attention layer over tokens, with seeded random weights.

Both dimensions of its input are symbolic. Nothing declares a limit on `sequence`, but the table of
positions has 64 rows, and tenlo finds that.
"""

from pathlib import Path

import numpy as np
import onnx

GRAPH = """
<ir_version: 9, opset_import: ["": 18]>
classifier (int64[batch, sequence] tokens) => (float[batch, 3] classes)
<int64[1] zero = {0}, int64[1] one = {1}, float scale = {0.25}>
{
  length = Shape<start = 1>(tokens)
  places = Slice(positions, zero, length)
  [embed] words = Gather(vocabulary, tokens)
  [place] x = Add(words, places)
  q = MatMul(x, query)
  k = MatMul(x, key)
  keys = Transpose<perm = [0, 2, 1]>(k)
  scores = MatMul(q, keys)
  scaled = Mul(scores, scale)
  attention = Softmax(scaled)
  mixed = MatMul(attention, x)
  active = Tanh(mixed)
  pooled = ReduceMean<keepdims = 0>(active, one)
  logits = MatMul(pooled, head)
  classes = Softmax(logits)
}
"""
SHAPES = {
    "vocabulary": (32, 16),
    "positions": (64, 16),
    "query": (16, 16),
    "key": (16, 16),
    "head": (16, 3),
}


def main() -> None:
    model = onnx.parser.parse_model(GRAPH)
    random = np.random.default_rng(0)
    for name, shape in SHAPES.items():
        weights = random.normal(0, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_suffix(".onnx"))


if __name__ == "__main__":
    main()
