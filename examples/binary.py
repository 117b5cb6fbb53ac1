"""Writes a binary network with seeded random weights: binary.py OUT.onnx

Weights and activations are -1 or 1. Each unit has a threshold, into which training would have
folded its batch norm.
"""

import sys
from itertools import pairwise

import numpy as np
import onnx

GRAPH = """
<ir_version: 9, opset_import: ["": 18]>
binary (float[batch, 784] pixels) => (float[batch, 10] scores)
<float one = {1}, float minus_one = {-1}, float grey = {0.5}>
{
  bright = GreaterOrEqual(pixels, grey)
  x0 = Where(bright, one, minus_one)
  sums1 = MatMul(x0, weights1)
  fires1 = GreaterOrEqual(sums1, thresholds1)
  x1 = Where(fires1, one, minus_one)
  sums2 = MatMul(x1, weights2)
  fires2 = GreaterOrEqual(sums2, thresholds2)
  x2 = Where(fires2, one, minus_one)
  scores = MatMul(x2, weights3)
}
"""
WIDTHS = [784, 1024, 1024, 10]


def main() -> None:
    model = onnx.parser.parse_model(GRAPH)
    random = np.random.default_rng(0)
    arrays = {}
    for layer, shape in enumerate(pairwise(WIDTHS), 1):
        arrays[f"weights{layer}"] = random.choice([-1.0, 1.0], shape)
        if layer < len(WIDTHS) - 1:
            arrays[f"thresholds{layer}"] = random.normal(0, 8, shape[1])
    for name, array in arrays.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype("f"), name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, sys.argv[1])


if __name__ == "__main__":
    main()
