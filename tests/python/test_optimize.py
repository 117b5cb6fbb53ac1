"""tenlo.optimize and tenlo.simplify, beside ONNX Runtime."""

import logging

import numpy as np
import onnx
import pytest
import tenlo
from harness import assert_same, noise, oracle, parse

GRAPH = """g (float[n, 4] x, float[4] bias) => (float[n, 4] y, float[n, 4] z)
<float[4] bias = {1, 2, 3, 4}, float two = {2}> {
    four = Mul(two, two)
    size = Shape(x)
    same = Reshape(x, size)
    flipped = Transpose(same)
    back = Transpose(flipped)
    scaled = Mul(back, four)
    y = Add(scaled, bias)
    z = Neg(x)
}"""
FEED = {"x": noise(3, 4)}


def operators(model):
    return sorted(node.op_type for node in model.graph.node)


def shape_of(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def test_optimize_answers_in_kind(tmp_path):
    model = parse(GRAPH)
    smaller = tenlo.optimize(model)
    assert model == parse(GRAPH) and operators(smaller) == ["Add", "Mul", "Neg"]
    feed = FEED | {"bias": noise(4)}
    assert_same(oracle(smaller, feed), oracle(model, feed))
    assert onnx.load_from_string(tenlo.optimize(model.SerializeToString())) == smaller
    onnx.save(model, path := tmp_path / "model.onnx")
    assert tenlo.optimize(path) == smaller
    assert tenlo.optimize(path, path) is None and onnx.load(path) == smaller


def test_optimize_takes_the_commands_choices():
    smaller = tenlo.optimize(parse(GRAPH), dims={"n": 3}, outputs="scaled", skip=["merge-moves"])
    assert operators(smaller) == ["Mul", "Transpose", "Transpose"]
    assert shape_of(smaller.graph.output[0]) == [3, 4]
    fixed = tenlo.optimize(parse(GRAPH), constant_defaults=True)
    assert [value.name for value in fixed.graph.input] == ["x"]


def test_a_python_pass_changes_an_onnx_model():
    def no_neg(module):
        module.rewrite({"Neg": lambda op, x: op.add("Mul", x.value, np.float32(-1))})

    smaller = tenlo.optimize(parse(GRAPH), passes="no-neg,simplify", own={"no-neg": no_neg})
    onnx.checker.check_model(smaller, full_check=True)
    assert operators(smaller) == ["Add", "Mul", "Mul"]
    assert_same(oracle(smaller, FEED), oracle(parse(GRAPH), FEED))


def test_external_data_needs_a_path(tmp_path):
    model = parse("g (float[2000] x) => (y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(noise(2000), "w"))
    tenlo.optimize(model, path := tmp_path / "out.onnx", external_data=True)
    assert tenlo.optimize(path).graph.initializer[0].raw_data == noise(2000).tobytes()
    with pytest.raises(tenlo.Error, match="load it by path"):
        tenlo.optimize(path.read_bytes())


def test_simplify_takes_the_keywords_of_onnxsim(tmp_path):
    model = parse(GRAPH)
    shapes, path = {"x": [3, 4]}, tmp_path / "out.onnx"
    smaller, ok = tenlo.simplify(
        model, 2, overwrite_input_shapes=shapes, unused_output=["z"], output_path=path
    )
    assert ok is True and model == parse(GRAPH) and smaller == onnx.load(path)
    assert [(v.name, shape_of(v)) for v in smaller.graph.input] == [("x", [3, 4])]
    assert_same(oracle(smaller, FEED), {"y": oracle(model, FEED)["y"]})

    def simplified(**keywords):
        return tenlo.simplify(model, **keywords)[0]

    assert [v.name for v in simplified(mutable_initializer=True).graph.input] == ["x", "bias"]
    assert shape_of(simplified(overwrite_input_shapes={"x": [0, -1]}).graph.input[0]) == ["n", 4]
    assert operators(simplified(skip_constant_folding=True)).count("Mul") == 2
    assert "Transpose" in operators(simplified(perform_optimization=False))
    assert "Transpose" in operators(simplified(skipped_optimizers=["fuse_consecutive_transposes"]))


def test_the_size_threshold_decides_what_is_folded():
    model = parse(
        "g (float[1] x) => (y) <int64[1] s = {4000}> { c = ConstantOfShape(s) y = Max(x, c) }"
    )
    for size, left in ("1KB", ["ConstantOfShape", "Max"]), ("0.5 MB", ["Max"]):
        assert operators(tenlo.simplify(model, tensor_size_threshold=size)[0]) == left


def test_a_check_can_fail(tmp_path):
    """Taking the factor into the weights changes rounding."""
    model = parse("g (float[n, 8] x) => (y) <float f = {0.3}> { p = MatMul(x, w) y = Mul(p, f) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(noise(8, 8), "w"))
    feed = {"x": noise(5, 8)}
    assert tenlo.simplify(model, 1, input_data=feed)[1]
    with pytest.warns(UserWarning, match="'y' differs"):
        assert not tenlo.simplify(model, 1, input_data=feed, check_rtol=0, check_atol=0)[1]
    onnx.save(model, path := tmp_path / "model.onnx")
    with pytest.warns(UserWarning, match="'y' differs"):
        tenlo.simplify(path, 1, input_data=feed, check_rtol=0, check_atol=0, output_path=path)


def test_a_check_on_given_inputs_follows_overwritten_shapes():
    model, feed = parse("g (float[1, 4] x) => (y) { y = Neg(x) }"), {"x": noise(3, 4)}
    assert tenlo.simplify(model, 1, overwrite_input_shapes={None: [3, 4]}, input_data=feed)[1]


def test_calibrating_and_quantising(caplog):
    model = parse("g (float[n, 64] x) => (y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(noise(64, 64), "w"))
    batches = [noise(8, 64) * 4, noise(8, 64, seed=1)]

    def samples():
        reused = np.empty((8, 64), "f")
        for batch in batches:
            reused[:] = batch
            yield {"x": reused}

    calibrated = tenlo.calibrate(model, samples(), interpret=True)
    module = tenlo.load(calibrated)
    assert module.facts("observed")[module.value("x")] == pytest.approx(
        [np.min(batches), np.max(batches)]
    )
    with caplog.at_level(logging.INFO, "tenlo"):
        small = tenlo.optimize(calibrated, passes="simplify,quantize")
    assert "static" in caplog.text and "QuantizeLinear" in operators(small)
    got, want = (oracle(each, {"x": batches[0]})["y"] for each in (small, model))
    assert np.linalg.norm(got - want) < 0.03 * np.linalg.norm(want)
    with pytest.raises(tenlo.Error, match="sample 1: .*wrong rank"):
        tenlo.calibrate(model, [{"x": batches[0].tolist()}, {"x": [1]}], interpret=True)
