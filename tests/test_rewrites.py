"""fold-scale and convert-layout on the way to C, against ONNX Runtime."""

import re

import numpy as np
import onnx
from harness import build, noise

node = onnx.helper.make_node


def positive(*shape, seed=0):
    return np.abs(noise(*shape, seed=seed)) + np.float32(0.5)


def scaled_model():
    """Five products with factors that can move, and two whose factors must stay."""
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1, 1, 1, 1]),
        node("BatchNormalization", ["c1", "gamma", "beta", "mean", "variance"], ["norm"]),
        node("Mul", ["up", "x"], ["m2"]),
        node("Relu", ["m2"], ["r2"]),
        node("MaxPool", ["r2"], ["p2"], kernel_shape=[2, 2]),
        node("Conv", ["p2", "w2"], ["c2"], pads=[1, 0, 0, 1]),
        node("Add", ["c2", "one"], ["a2"]),
        node("Mul", ["a2", "half"], ["both"]),
        node("Mul", ["x", "signed"], ["m3"]),
        node("Conv", ["m3", "w3"], ["depthwise"], group=4),
        node("MatMul", ["x", "w4"], ["c4"]),
        node("Sub", ["c4", "columns"], ["s4"]),
        node("Mul", ["s4", "columns"], ["matrix"]),
        node("Mul", ["x", "row"], ["m5"]),
        node("MatMul", ["m5", "w5"], ["rows"]),
        node("Mul", ["signed", "x"], ["m6"]),
        node("Relu", ["m6"], ["r6"]),
        node("Conv", ["r6", "w6"], ["negative"]),
        node("Conv", ["x", "w7"], ["c7"]),
        node("Mul", ["c7", "row"], ["spatial"]),
    ]
    weights = {f"w{i}": noise(5, 4, 3, 3, seed=i) for i in (1, 2, 6)}
    weights |= {"w3": noise(4, 1, 2, 2), "w4": noise(6, 3), "w5": noise(6, 2)}
    weights |= {"w7": noise(6, 4, 1, 1), "up": positive(4, 1, 1), "variance": positive(5)}
    weights |= {name: noise(5, seed=i) for i, name in enumerate(["b1", "gamma", "beta", "mean"])}
    weights |= {"signed": np.float32([2, -3, 1, -1]).reshape(1, 4, 1, 1), "row": noise(6)}
    weights |= {"columns": noise(3), "one": np.float32(1), "half": np.float32(0.5)}
    outputs = ["norm", "both", "depthwise", "matrix", "rows", "negative", "spatial"]
    return build(nodes, {"x": ("f4", ["n", 4, 5, 6])}, outputs, weights)


def operators_before_grouping(tenlo, model, *flags):
    done = tenlo("compile", model, "-o", "out", "--print-after", "group-ops", *flags)
    return re.findall(r"\b([A-Z]\w+)(?:<\d+>)?\(", done.stderr)


def test_folded_factors_give_the_same_results(tenlo):
    tenlo.agrees(scaled_model(), {"x": noise(2, 4, 5, 6)}, engines=["compiled"], atol=1e-4)


def test_factors_move_only_where_they_commute(tenlo):
    assert operators_before_grouping(tenlo, scaled_model()).count("Mul") == 2


def test_exact_keeps_every_factor(tenlo):
    assert operators_before_grouping(tenlo, scaled_model(), "--exact").count("Mul") == 8


def test_transposes_are_left_only_at_the_edges(tenlo):
    nodes = [
        node("Conv", ["x", "w"], ["a"], pads=[1, 1, 1, 1]),
        node("Relu", ["a"], ["b"]),
        node("Concat", ["a", "b"], ["c"], axis=2),
        node("Pad", ["c", "pads"], ["d"]),
        node("Slice", ["d", "first", "last", "axis"], ["e"]),
        node("Conv", ["e", "w"], ["f"]),
        node("ReduceMax", ["f", "axis"], ["g"]),
        node("Sub", ["f", "g"], ["y"]),
    ]
    weights = {"w": noise(4, 4, 3, 3), "pads": [0, 0, 1, 0, 0, 0, 0, 2]}
    weights |= {"first": [1], "last": [-1], "axis": [3]}
    model = build(nodes, {"x": ("f4", ["n", 4, 5, 6])}, ["y"], weights)
    assert operators_before_grouping(tenlo, model).count("Transpose") == 2
    tenlo.agrees(model, {"x": noise(2, 4, 5, 6)}, engines=["compiled"], atol=1e-4)
