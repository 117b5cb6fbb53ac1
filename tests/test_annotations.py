"""Annotations travel through ONNX metadata and `.tl` text, and stay with what they are about."""

import numpy as np
import onnx
import pytest
from harness import build, noise, oracle, parse
from random_graphs import random_model
from test_random_programs import write

node = onnx.helper.make_node


def mark(message, key, text):
    message.metadata_props.add(key=key, value=text)


def entries(message):
    return sorted((entry.key, entry.value) for entry in message.metadata_props)


def annotated_everywhere():
    weights = {"w": noise(4, 3)}
    nodes = [node("Identity", ["x"], ["same"]), node("MatMul", ["same", "w"], ["h"])]
    model = build([*nodes, node("Tanh", ["h"], ["y"])], {"x": ("f4", ["N", 4])}, ["y"], weights)
    model.graph.value_info.add(name="h")
    for place, message in places_in(model).items():
        mark(message, "tenlo.note", f'"{place}", [-1.5e-3, 2]')
        if place != "value":
            mark(message, "other", "it's (theirs")
    mark(model.graph.value_info[0], "tenlo.stop_fusion", "")
    return model


def places_in(model):
    graph = model.graph
    return {
        "model": model,
        "graph": graph,
        "node": graph.node[-1],
        "input": graph.input[0],
        "output": graph.output[0],
        "weight": graph.initializer[0],
        "value": next(value for value in graph.value_info if value.name == "h"),
    }


@pytest.mark.parametrize("command", ["opt", "shapes"])
def test_annotations_and_other_metadata_come_out_as_they_went_in(tenlo, command):
    model = annotated_everywhere()
    tenlo(command, model, "-o", out := tenlo.folder / "out.onnx")
    tenlo(command, out, "-o", out)
    onnx.checker.check_model(out, full_check=True)
    got = {place: entries(message) for place, message in places_in(onnx.load(out)).items()}
    assert got == {place: entries(message) for place, message in places_in(model).items()}


def test_metadata_becomes_text_that_reads_back(tenlo):
    model = annotated_everywhere()
    tenlo("opt", model, "--passes", "dce", "-o", "first.tl")
    tenlo("opt", "first.tl", "--passes", "dce", "-o", "second.tl")
    text = (tenlo.folder / "second.tl").read_text()
    assert 'module @note("model", [-1.5e-3, 2]);' in text
    assert all(f'@note("{place}", ' in text for place in places_in(model))
    assert "stop_fusion" in text


def test_a_bare_block_can_have_facts_about_the_module(tenlo):
    tenlo("opt", write(tenlo, "module @a(1) @b(); 1 + 2"), "-o", "out.tl")
    assert "module @a(1) @b();" in (tenlo.folder / "out.tl").read_text()


def test_the_values_of_a_branch_have_their_own_annotations(tenlo):
    model = parse("""g (bool c, float[2] x) => (float[2] y) { y = If(c) <
        then_branch = a () => (float[2] t) { t = Relu(x) },
        else_branch = b () => (float[2] t) { t = Tanh(x) }> }""")
    for branch in model.graph.node[0].attribute:
        mark(branch.g.output[0], "tenlo.note", branch.g.node[0].op_type)
    lines = tenlo("analyze", model, "--facts", "note").stdout.splitlines()
    for name in ["Relu", "Tanh"]:
        assert any(f"@note({name}) = {name}" in line for line in lines), lines


@pytest.mark.parametrize(
    ("key", "text"), [("two words", "1"), ("note", "1) = 2; ("), ("note", "a\rb"), ("note", "a\0")]
)
def test_an_entry_that_could_not_be_printed_is_refused(tenlo, key, text):
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    mark(model.graph.input[0], f"tenlo.{key}", text)
    assert f"tensor 'x': metadata 'tenlo.{key}'" in tenlo.refusal("check", model)


def layers_that_merge():
    weights = {name: noise(4, seed=seed) for seed, name in enumerate(["g", "b", "m"])}
    weights |= {"w": noise(4, 4, 1, 1), "v": np.float32([1, 2, 3, 4]), "k": np.float32(3)}
    nodes = [
        node("Conv", ["x", "w"], ["conv"]),
        node("BatchNormalization", ["conv", "g", "b", "m", "v"], ["normal"]),
        node("Relu", ["normal"], ["relu"]),
        node("Mul", ["relu", "k"], ["scaled"]),
        node("Conv", ["scaled", "w"], ["again"]),
        node("Tanh", ["again"], ["y"]),
    ]
    return build(nodes, {"x": ("f4", [1, 4, 2, 2])}, ["y"], weights), [{"x": noise(1, 4, 2, 2)}]


def all_values(model, feed):
    shown = onnx.ModelProto.FromString(model.SerializeToString())
    inner = {name for each in shown.graph.node for name in each.output}
    inner -= {value.name for value in shown.graph.output}
    shown.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(inner))
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in shown.graph.initializer}
    return weights | feed | oracle(shown, feed)


@pytest.mark.parametrize("seed", [None, 0, 1, 2])
def test_after_simplifying_an_annotation_is_only_on_a_value_that_equals_its_own(tenlo, seed):
    model, feeds = layers_that_merge() if seed is None else random_model(seed, chains=8, length=8)
    for each in model.graph.node:
        mark(model.graph.value_info.add(name=each.output[0]), "tenlo.was", f'"{each.output[0]}"')
    for each in model.graph.initializer:
        mark(each, "tenlo.was", f'"{each.name}"')
    tenlo("opt", model, "-o", out := tenlo.folder / "out.onnx")
    result = onnx.load(out)
    before, after = all_values(model, feeds[0]), all_values(result, feeds[0])
    kept = 0
    for value in (*result.graph.value_info, *result.graph.output, *result.graph.initializer):
        for _, text in entries(value):
            np.testing.assert_allclose(after[value.name], before[text[1:-1]], 1e-4, 2e-4)
            kept += 1
    assert kept >= len(result.graph.node) // 2
