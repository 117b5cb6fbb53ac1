"""Small graphs on which optimisers and shape inference have gone wrong, one for each kind of fault.

A file in traps/ says what must hold, and then has its feeds: sizes of dimensions and values of
inputs. `only: opt` marks one on which the standard and ONNX Runtime disagree.
"""

import math
import re

import numpy as np
import onnx
import pytest
from harness import ROOT, nodes_in, oracle, rewritten

TEXTS = {path.stem: path.read_text() for path in sorted((ROOT / "tests/traps").glob("*.onnxtxt"))}
AGREED = [name for name, text in TEXTS.items() if "\n# only: opt\n" not in text]
FUNCTIONS = {
    "select": lambda condition, a, b: a if condition else b,
    "truncdiv": lambda a, b: math.trunc(a / b),
}


def make_feed(graph, given):
    defaults = {tensor.name for tensor in graph.initializer}
    feed = {}
    for value in graph.input:
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if value.name in given:
            feed[value.name] = np.array(given[value.name], dtype)
        elif value.name not in defaults:
            shape = [given[d.dim_param] if d.dim_param else d.dim_value for d in tensor.shape.dim]
            eighths = np.random.default_rng(len(feed)).integers(-32, 33, shape)
            feed[value.name] = np.array(eighths / 8).astype(dtype)
    return feed


def load(name):
    model = onnx.parser.parse_model(TEXTS[name])
    lines = re.findall(r"^# feed: *(.*)$", TEXTS[name], re.MULTILINE) or [""]
    numbers = {"nan": math.nan, "inf": math.inf}
    return model, [make_feed(model.graph, eval(f"dict({line})", numbers)) for line in lines]


@pytest.mark.parametrize("name", TEXTS)
def test_opt_keeps_the_interface_and_the_results(tenlo, name):
    model, feeds = load(name)
    result = rewritten(tenlo, "opt", model, *feeds)
    assert result.graph.input == model.graph.input
    assert nodes_in(result).total() <= nodes_in(model).total()


@pytest.mark.parametrize("name", AGREED)
def test_every_stated_dimension_is_true(tenlo, name):
    model, feeds = load(name)
    tenlo("shapes", model, "-o", out := tenlo.folder / "out.onnx")
    graph = onnx.load(out).graph
    stated = [v for v in (*graph.value_info, *graph.output) if v.type.tensor_type.HasField("shape")]
    assert stated
    del model.graph.output[:]
    for value in stated:
        model.graph.node.append(onnx.helper.make_node("Shape", [value.name], [f"#{value.name}"]))
        model.graph.output.add(name=f"#{value.name}")
    for feed in feeds:
        sizes = FUNCTIONS | {
            dim.dim_param: size
            for value in graph.input
            if value.name in feed
            for dim, size in zip(
                value.type.tensor_type.shape.dim, feed[value.name].shape, strict=True
            )
        }
        for value, shape in zip(stated, oracle(model, feed).values(), strict=True):
            for dim, size in zip(value.type.tensor_type.shape.dim, shape, strict=True):
                names = set(re.findall(r"[A-Za-z_]\w*", dim.dim_param)) - {"min", "max"}
                if dim.HasField("dim_value"):
                    assert dim.dim_value == size, value.name
                elif dim.dim_param and names <= set(sizes):
                    assert eval(dim.dim_param, sizes) == size, value.name


@pytest.mark.parametrize("name", AGREED)
def test_the_interpreter_gives_the_results(tenlo, name):
    model, feeds = load(name)
    tenlo.agrees(model, *feeds, engines=["interpreted"])
