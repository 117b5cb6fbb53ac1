"""Compiled code at the edges: empty tensors, odd outputs and every element type."""

import re

import numpy as np
import onnx
from harness import assert_same, build, noise, parse

node = onnx.helper.make_node


def test_outputs_that_are_inputs_constants_or_views_of_each_other(tenlo):
    model = parse("""
    outputs (float[n, 4] x) => (float[n, 4] same, float[2] fixed, float[n, 4] y, float[?] flat,
                                float[4, n] turned, float[n, 2] part, int64[2] shape,
                                float[n, 4] again)
    <float[2] w = {1, 2}, int64[1] all = {-1}, int64[1] one = {1}, int64[1] three = {3}> {
      same = Identity(x)
      fixed = Identity(w)
      y = Relu(x)
      flat = Reshape(y, all)
      turned = Transpose(y)
      part = Slice(y, one, three, one)
      shape = Shape(x)
      again = Identity(y)
    }""")
    tenlo.agrees(model, *({"x": noise(n, 4)} for n in (0, 1, 37)))


def test_any_extent_may_be_zero(tenlo, engine):
    model = parse("""
    empty (float[m, k] a, float[k, n] b) => (float[m, n] product, float[m, 1] sum, float[m, k] soft,
                                             float[?, k] twice, float[m, k] mixed)
    <int64[1] last = {-1}> {
      plain = MatMul(a, b)
      product = Cos(plain)
      sum = ReduceSum(a, last)
      soft = Softmax(a)
      twice = Concat<axis = 0>(a, a)
      weights = Softmax(plain)
      turned = Transpose(b)
      mixed = MatMul(weights, turned)
    }""")

    def softmax(x):
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    for m, k, n in [(0, 3, 4), (3, 0, 4), (3, 4, 0), (0, 0, 0), (2, 3, 4)]:
        a, b = noise(m, k), noise(k, n, seed=1)
        want = {
            "product": np.cos(a @ b),
            "sum": a.sum(-1, keepdims=True),
            "soft": softmax(a),
            "twice": np.concatenate([a, a]),
            "mixed": softmax(a @ b) @ b.T,
        }
        assert_same(tenlo.run(model, {"a": a, "b": b}, *engine), want)


def test_dimensions_that_broadcast_only_at_run_time(tenlo):
    model = parse("""
    spread (float[p, 3, q] x, float[r, 1, s] z, float[p, 2, 3] a, float[r, 3, 2] b)
        => (float[?, 3, ?] sum, float[?, 2, 2] product) {
      sum = Add(x, z)
      product = MatMul(a, b)
    }""")
    sizes = [(1, 1, 4, 21), (4, 21, 1, 1), (4, 21, 4, 21), (1, 21, 4, 1)]
    feeds = [
        {"x": noise(p, 3, q), "z": noise(r, 1, s), "a": noise(p, 2, 3), "b": noise(r, 3, 2)}
        for p, q, r, s in sizes
    ]
    tenlo.agrees(model, *feeds)


def test_every_element_type_computes_as_in_numpy(tenlo, engine):
    types = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    types += ["float16", "float32", "float64"]
    nodes, feed, want = [], {}, {}
    for name in types:
        limits = np.finfo(name) if "float" in name else np.iinfo(name)
        x = feed[name] = np.array([limits.min, limits.max, 0, 1, 3, 100], name)
        nodes += [
            node("Mul", [name, name], [f"{name} square"]),
            node("Max", [name, f"{name} square"], [f"{name} max"]),
            node("Less", [name, f"{name} square"], [f"{name} less"]),
            node("Cast", [name], [f"{name} half"], to=onnx.TensorProto.FLOAT16),
        ]
        with np.errstate(over="ignore"):
            want[f"{name} max"], want[f"{name} less"] = np.maximum(x, x * x), x < x * x
            want[f"{name} half"] = x.astype(np.float16)
    model = build(nodes, {name: (name, ["n"]) for name in types}, want)
    assert_same(tenlo.run(model, feed, *engine), want, rtol=0, atol=0)


def test_threads_do_not_change_results(tenlo):
    model = parse("""
    large (float[n, 301] x) => (float[n, 301] rows, float[n, 301] flat, float[301, n] turned) {
      rows = Softmax(x)
      flat = Tanh(x)
      turned = Transpose(x)
    }""")
    feed = {"x": noise(1003, 301)}
    alone = tenlo.run(model, feed, "--threads", 1)
    np.testing.assert_array_equal(alone["turned"], feed["x"].T)
    for threads in (2, 7):
        assert_same(tenlo.run(model, feed, "--threads", threads), alone, rtol=0, atol=0)


def test_like_layers_share_kernels_and_memory(tenlo):
    def compiled(depth):
        nodes = []
        for i in range(depth):
            nodes += [
                node("MatMul", [f"x{i}", f"w{i}"], [f"y{i}"]),
                node("Relu", [f"y{i}"], [f"x{i + 1}"]),
            ]
        weights = {f"w{i}": noise(16, 16, seed=i) for i in range(depth)}
        model = build(nodes, {"x0": (np.float32, [64, 16])}, [f"x{depth}"], weights)
        done = tenlo("compile", model, "-o", f"deep{depth}", "--print-after", "plan-memory")
        source = (tenlo.folder / f"deep{depth}/model.c").read_text()
        places = {
            line.split("@offset")[1] for line in done.stderr.splitlines() if "@offset" in line
        }
        return len(re.findall(r"TL_KERNEL void .*{", source)), len(places)

    assert compiled(3) == compiled(30) == (2, 2)


def test_a_long_chain_of_broadcasts_over_unrelated_dimensions(tenlo):
    count = 11
    nodes = [node("Add", [f"sum{i}", f"x{i}"], [f"sum{i + 1}"]) for i in range(count)]
    names = ["sum0", *(f"x{i}" for i in range(count))]
    model = build(nodes, {name: (np.float32, [None]) for name in names}, [f"sum{count}"])
    feeds = [
        {name: noise(size if i % 5 == 3 else 1, seed=i) for i, name in enumerate(names)}
        for size in (0, 1, 19)
    ]
    tenlo.agrees(model, *feeds)


def test_the_algebra_of_indices_is_not_applied_to_reals(tenlo):
    """Distributing the factor would give inf - inf."""
    model = parse("""
    cancel (float[n] x, float[n] z) => (float[n] y, float[n] shifted)
    <float two = {2}, float huge = {-3e38}> {
      sum = Add(x, z)
      y = Mul(sum, two)
      lowered = Add(x, huge)
      shifted = Mul(lowered, two)
    }""")
    tenlo.agrees(model, {"x": np.float32([3e38]), "z": np.float32([-3e38])})
