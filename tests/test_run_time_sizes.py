"""ONNX operators whose sizes come from the values of tensors."""

import numpy as np
from harness import nodes_in, noise, parse, rewritten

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

SELECTED = parse("""
g (float[n, m] x, bool[k] keep)
  => (int64[] at, float[] rows, float[] columns, float[] flat, float[] picked) {
  at = NonZero(x)
  rows = Compress<axis = 0>(x, keep)
  columns = Compress<axis = -1>(x, keep)
  flat = Compress(x, keep)
  pairs = Transpose(at)
  values = GatherND(x, pairs)
  picked = Exp(values)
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

    # What they require is checked as they run.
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
        for engine in [], ["--interpret"]:
            message = tenlo.refusal("run", SHAPED, "--inputs", shaped(**changes), *engine)
            assert all(word in message for word in words), message


def test_sizes_may_depend_on_elements(tenlo):
    x = np.array([[0, 1.5, -0.0], [np.nan, 0, -2], [0, 0, 4]], np.float32)
    tenlo.agrees(
        SELECTED,
        {"x": x, "keep": np.array([True, False, True])},
        {"x": x, "keep": np.array([False, True])},
        {"x": np.zeros((2, 2), np.float32), "keep": np.array([False, False])},
    )


CONTROL = parse("""
g (float[n, 2] x, bool flag, int64 trips, float limit)
  => (float[] chosen, float[] same, float[] grown, float[] rows, float[] doubled, int64[] rounds)
  <float[2, 2] w = {0, 1, 2, 0.5}, bool yes = {1}> {
  y = Relu(x)
  chosen, same = If(flag) <
    then_branch = one () => (float[?, ?] a, float[?, ?] p) {
      a = Concat<axis = 0>(y, x)
      p = MatMul(y, w)
    },
    else_branch = other () => (float[?, ?] b, float[?, ?] q) { b = Neg(y)  q = MatMul(x, w) }
  >
  grown, rows = Loop(trips, , chosen) <
    body = step (int64 i, bool go, float[?, ?] t) => (bool again, float[?, ?] next, float[2] row) {
      again = Identity(go)
      next = Concat<axis = 0>(t, same)
      axes = Constant<value_ints = [0]>()
      row = ReduceSum<keepdims = 0>(next, axes)
    }
  >
  doubled, rounds = Loop(, yes, w) <
    body = twice (int64 k, bool more, float[2, 2] u) => (bool below, float[2, 2] v, int64 round) {
      v = If(flag) <
        then_branch = product () => (float[2, 2] c) { c = MatMul(u, w) },
        else_branch = sum () => (float[2, 2] d) { d = Add(u, u) }
      >
      top = ReduceMax<keepdims = 0>(v)
      below = Less(top, limit)
      round = Identity(k)
    }
  >
}""")


def test_branches_and_loops_carry_tensors_of_any_size(tenlo):
    def feed(rows, flag, trips, limit):
        scalars = {"flag": np.array(flag), "trips": np.array(trips), "limit": np.array(limit, "f4")}
        return {"x": noise(rows, 2)} | scalars

    tenlo.agrees(CONTROL, feed(3, True, 4, 100), feed(1, False, 1, 0), feed(2, False, 0, 9))


def test_graphs_that_do_not_fit_their_nodes_are_refused(tenlo):
    def refusal(node):
        return tenlo.refusal("check", parse(f"g (float x, bool c) => (float y) {{ {node} }}"))

    def branch(node):
        return f"g () => (float z) {{ {node} }}"

    plain = branch("z = Neg(x)")
    for sides, words in [
        (f"then_branch = {plain}", "'else_branch' is missing"),
        (f"then_branch = {plain}, else_branch = {branch('z = Neg(w)')}", "'w' is not defined"),
        (f"then_branch = {plain}, else_branch = {branch('z = Neg(y)')}", "cycle"),
        (f"then_branch = {plain}, else_branch = {branch('z = Novel(x)')}", "operator: Novel"),
        (f"then_branch = {plain}, else_branch = {branch('z = Shape(x)')}", "branches differ"),
    ]:
        assert words in refusal(f"y = If(c) <{sides}>")
    assert "do not match" in refusal(f"y = Loop(, c, x) <body = {plain}>")


def test_real_numbers_decide_sizes_at_run_time(tenlo):
    model = parse("""g (float[1, 2, h, w] x, float[2] zoom, float limit, float depth)
      => (float[] near, float[] smooth, float[] steps, float[] hot)
      <float[2] ones = {1, 1}, float start = {0.5}, float step = {0.75},
       int64[2] classes = {0, 2}> {
      scales = Concat<axis = 0>(ones, zoom)
      near = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(
        x, , scales)
      smooth = Resize<mode = "linear">(x, , scales)
      steps = Range(start, limit, step)
      hot = OneHot(classes, depth, zoom)
    }""")

    def feed(rows, columns, zoom, limit):
        reals = {"zoom": zoom, "limit": limit, "depth": 3.0 + rows}
        return {"x": noise(1, 2, rows, columns)} | {k: np.array(v, "f4") for k, v in reals.items()}

    feeds = [feed(4, 6, [2, 1.5], 4.2), feed(5, 8, [3, 0.5], -1)]
    tenlo.agrees(model, *feeds)
    assert nodes_in(rewritten(tenlo, "opt", model, *feeds, checks=False)) == nodes_in(model)
    assert "a scale must lie" in tenlo.refusal("run", model, "--inputs", feed(1, 1, [0, 1], 0))
