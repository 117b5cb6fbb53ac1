"""Random operators: their distributions, and that a draw is never folded or shared."""

import math

import numpy as np
import onnx
import pytest
from harness import ENGINES, assert_same, parse

COUNT = 20000
MODEL = parse(
    """draws (float[N] x, bool training) => (
      float[?] uniform, double[?] normal, float16[?, ?] half, float[?, ?] fixed, bool[?] coins,
      int64[?, ?] classes, float[?] dropped, bool[?] mask, float[?] again)
    <float[2, 4] logits = {0, 1, -1000, 2, 0, 0, 0, 0}, float ratio = {0.25}, float p = {0.3}> {
      uniform = RandomUniformLike<low = -1.0, high = 3.0, seed = 1.0>(x)
      again = RandomUniformLike<low = -1.0, high = 3.0, seed = 1.0>(x)
      normal = RandomNormalLike<dtype = 11, mean = 2.0, scale = 0.5>(x)
      half = RandomUniform<dtype = 10, shape = [2, 3]>()
      fixed = RandomNormal<shape = [100, 200]>()
      chance = Mul(x, p)
      coins = Bernoulli<dtype = 9>(chance)
      classes = Multinomial<dtype = 7, sample_size = 20000>(logits)
      dropped, mask = Dropout(x, ratio, training)
    }"""
)
FEED = {"x": np.ones(COUNT, np.float32), "training": np.array(True)}


def distance(samples, distribution):
    """Kolmogorov's statistic, scaled so that it passes 2 less than once in a thousand tries."""
    ordered = np.sort(samples.ravel())
    steps = np.arange(ordered.size) / ordered.size
    return np.abs(np.vectorize(distribution)(ordered) - steps).max() * math.sqrt(ordered.size)


def bell(value):
    return (1 + math.erf(value / math.sqrt(2))) / 2


def test_draws_have_their_distributions_in_both_engines(tenlo):
    got = tenlo.run(MODEL, FEED, *ENGINES["compiled"])
    assert_same(tenlo.run(MODEL, FEED, *ENGINES["interpreted"]), got)
    assert distance(got["uniform"], lambda value: (value + 1) / 4) < 2
    assert distance(got["normal"], lambda value: bell((value - 2) / 0.5)) < 2
    assert distance(got["fixed"], bell) < 2
    assert abs(np.corrcoef(got["uniform"], got["again"])[0, 1]) < 0.03
    assert (got["half"].dtype, got["half"].shape) == (np.float16, (2, 3))
    assert got["coins"].mean() == pytest.approx(0.3, abs=0.015)
    weights = np.exp([[0, 1, -1000, 2], [0, 0, 0, 0]])
    shares = [np.bincount(row, minlength=4) / COUNT for row in got["classes"]]
    np.testing.assert_allclose(shares, weights / weights.sum(1, keepdims=True), atol=0.015)
    assert shares[0][2] == 0
    assert got["mask"].mean() == pytest.approx(0.75, abs=0.015)
    np.testing.assert_allclose(got["dropped"], got["mask"] / 0.75, rtol=1e-6)


def test_dropout_keeps_everything_out_of_training(tenlo):
    got = tenlo.run(MODEL, FEED | {"training": np.array(False)}, "--interpret")
    assert got["mask"].all()
    np.testing.assert_array_equal(got["dropped"], FEED["x"])


def test_simplifying_keeps_each_draw(tenlo):
    model = parse(
        """twice () => (float[2] y) {
          a = RandomUniform<shape = [2]>()
          b = RandomUniform<shape = [2]>()
          unused = RandomNormal<shape = [2]>()
          y = Sub(a, b)
        }"""
    )
    tenlo("opt", model, "-o", "out.onnx")
    nodes = onnx.load(tenlo.folder / "out.onnx").graph.node
    assert [node.op_type for node in nodes] == ["RandomUniform", "RandomUniform", "Sub"]


def test_the_seed_decides_the_draws(tenlo):
    model = parse("g () => (float[50] y) { y = RandomNormal<shape = [50]>() }")
    first, same, other = (tenlo.run(model, {}, "--interpret", "--seed", n)["y"] for n in (7, 7, 8))
    assert (first == same).all()
    assert (first != other).all()
