"""Sizes that a model computes with floats stay symbolic, and are those that the floats give."""

import json
import random

import numpy as np
from harness import build
from onnx import TensorProto
from onnx.helper import make_node

LARGEST = 2**23


def sized_by_reals(chains):
    """Output i has the size that chain i makes of `n`. A step is an operator and its number."""
    nodes = [make_node("Shape", ["x"], ["n"])]
    nodes.append(make_node("Cast", ["n"], ["real"], to=TensorProto.FLOAT))
    weights = {}
    for i, steps in enumerate(chains):
        value = "real"
        for k, (operator, number) in enumerate([*steps, ("Clip", 0)]):
            operands = [value]
            if number is not None:
                weights[f"c{i}_{k}"] = np.float32(number)
                operands.append(f"c{i}_{k}")
            nodes.append(make_node(operator, operands, [value := f"v{i}_{k}"]))
        nodes.append(make_node("Cast", [value], [f"size{i}"], to=TensorProto.INT64))
        nodes.append(make_node("ConstantOfShape", [f"size{i}"], [f"y{i}"]))
    outputs = [f"y{i}" for i in range(len(chains))]
    return build(nodes, {"x": ("bool", ["n"])}, outputs, weights)


def random_steps(rng):
    steps = []
    for _ in range(rng.randint(1, 3)):
        operator = rng.choice(["Add", "Sub", "Mul", "Div", "Min", "Max"])
        steps.append((operator, rng.choice([0.25, 0.5, 1.5, 2, 3, 7, 41])))
        if operator == "Div" or rng.random() < 0.3:
            steps.append((rng.choice(["Floor", "Ceil"]), None))
    return steps


def sizes_of(tenlo, model, *flags):
    report = json.loads(tenlo("shapes", model, "--json", *flags).stdout)
    return [str(output["shape"][0]) for output in report["outputs"].values()]


def test_sizes_are_expressions_and_agree_with_onnx_runtime(tenlo):
    rng = random.Random(0)
    model = sized_by_reals([random_steps(rng) for _ in range(60)])
    flags = ["--assume", "n <= 100"]
    assert not any("size" in size for size in sizes_of(tenlo, model, *flags))
    feeds = [{"x": np.zeros(n, bool)} for n in (0, 1, 2, 6, 41, 82, 83)]
    tenlo.agrees(model, *feeds, flags=flags, engines=["interpreted"])


def test_what_rounds_is_left_to_the_run(tenlo):
    chains = [[("Mul", 0.1)], [("Div", 41), ("Mul", 41)], [("Add", 1e9), ("Sub", 1e9)]]
    chains.append([("Mul", 441), ("Div", 160)])
    model = sized_by_reals(chains)
    assert all("size" in size for size in sizes_of(tenlo, model))
    feeds = [{"x": np.zeros(n, bool)} for n in (1, 70, 48000)]
    tenlo.agrees(model, *feeds, engines=["interpreted"])


def test_a_size_that_floats_could_round_is_refused(tenlo):
    model = sized_by_reals([[("Div", 1024), ("Ceil", None)]])
    assert tenlo.run(model, {"x": np.zeros(LARGEST, bool)}, "--interpret")["y0"].shape == (8192,)
    message = tenlo.refusal("run", model, "--inputs", {"x": np.zeros(LARGEST + 1, bool)})
    assert "computed with reals" in message
