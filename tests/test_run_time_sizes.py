"""ONNX operators whose sizes come from the values of tensors."""

import numpy as np
from harness import noise, parse

SHAPED = parse("""
g (float[n, 6] x, int64[3] target, int64[2] starts, int64[2] ends, int64[3] wide, int64[4] pads,
   int64[2] repeats, int64 first, int64 limit, int64 delta, int64[2] sizes, int64[2] parts)
  => (float[] reshaped, float[] sliced, float[] expanded, float[] padded, float[] tiled,
      int64[] range, float[] filled, float[] left, float[] right, float[] total) {
  y = Relu(x)
  reshaped = Reshape(y, target)
  sliced = Slice(y, starts, ends)
  expanded = Expand(y, wide)
  padded = Pad(y, pads)
  tiled = Tile(y, repeats)
  range = Range(first, limit, delta)
  filled = ConstantOfShape<value = float[1] {7}>(sizes)
  left, right = Split<axis = 1>(y, parts)
  total = ReduceSum<keepdims = 0>(sliced)
}""")


def shaped(**changes):
    lists = {
        "target": [0, -1, 2],
        "starts": [1, -4],
        "ends": [2**63 - 1, -1],
        "wide": [2, 1, 6],
        "pads": [1, 0, 2, -1],
        "repeats": [2, 3],
        "first": 10,
        "limit": 1,
        "delta": -4,
        "sizes": [2, 3],
        "parts": [2, 4],
    } | changes
    return {"x": noise(4, 6)} | {name: np.array(v, np.int64) for name, v in lists.items()}


def test_operands_that_decide_shapes_may_be_inputs(tenlo):
    empty = shaped(
        target=[3, 4, 2], starts=[3, 0], ends=[-(2**63), 6], repeats=[0, 1], delta=1, sizes=[0, 5]
    )
    extreme = shaped(starts=[2**63 - 1, 3], ends=[-9, -(2**63)])
    tenlo.agrees(SHAPED, shaped(), empty, extreme)


def test_requirements_on_such_operands_are_checked_as_they_run(tenlo, engine):
    assert "contract\n  any sizes" in tenlo("shapes", SHAPED).stdout
    for changes, words in [
        ({"target": [5, 2, 2]}, ["Reshape", "numbers of elements", "n = 4"]),
        ({"target": [-1, -1, 2]}, ["Reshape", "only one size may be -1"]),
        ({"wide": [2, 3, 6]}, ["Expand", "broadcast", "wide_1 = 3"]),
        ({"delta": 0}, ["Range", "step"]),
        ({"sizes": [2, -3]}, ["ConstantOfShape", "sizes_1 = -3"]),
        ({"sizes": [2**40, 2**40]}, ["64 bits"]),
        ({"parts": [2, 5]}, ["Split"]),
    ]:
        message = tenlo.refusal("run", SHAPED, "--inputs", shaped(**changes), *engine)
        assert all(word in message for word in words), message
