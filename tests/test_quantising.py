"""`tenlo calibrate` and the pass `quantize`. ONNX Runtime and NumPy judge what they write."""

import json
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from batches import Batch, byte_products
from harness import assert_same, noise, oracle, parse

RELU = parse("g (float[n] x) => (float[n] y) { r = Relu(x) y = Neg(r) }")


def facts_in(path, key="observed"):
    graph = onnx.load(path).graph
    return {
        value.name: json.loads(entry.value)
        for value in [*graph.input, *graph.value_info, *graph.output]
        for entry in value.metadata_props
        if entry.key == f"tenlo.{key}"
    }


def calibrated(tenlo, model, feeds, *flags):
    out = tenlo.folder / f"calibrated{next(tenlo.numbers)}.onnx"
    tenlo("calibrate", model, "--inputs", *feeds, "-o", out, *flags)
    return out


def quantised(tenlo, model, passes="quantize"):
    """The file, and each layer's row of the report."""
    out = tenlo.folder / f"quantised{next(tenlo.numbers)}.onnx"
    report = tenlo("opt", model, "--passes", passes, "--verify-each", "-o", out).stdout
    return out, [line.split()[:4] for line in report.splitlines() if "%" in line]


def distance(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def layers():
    """One of each kind that is quantised, and then two that are not."""
    batch = Batch()
    rows, image = batch.input(noise(3, 5, 48)), batch.input(noise(2, 16, 7, 6) + 1)
    matrix, positions = batch.input(noise(4, 48) - 3), batch.input(np.array([[0, 39], [-2, 7]]))
    batch.case("MatMul", batch.step("Relu", rows), noise(48, 33))
    batch.case("MatMul", rows, batch.step("Transpose", noise(34, 48)))
    batch.case("Gemm", matrix, noise(35, 48), noise(35), transB=1, alpha=0.5, beta=3.0)
    batch.case("Gemm", matrix, noise(48, 36) * np.logspace(-3, 3, 36, dtype="f4"))
    batch.case("Conv", image, noise(24, 16, 3, 2), noise(24), pads=[1, 0, 1, 1], strides=[2, 1])
    batch.case("Gather", noise(40, 32), positions)
    batch.case("Conv", image, noise(16, 1, 8, 8), group=16, pads=[1, 1, 1, 1])
    batch.case("MatMul", matrix, noise(48, 2))
    return batch


def test_calibration_records_the_extremes_of_all_samples(tenlo, engine):
    feeds = [{"x": np.array(x, "f4")} for x in [[-1.5, 0.25], [], [np.nan, 1e30, -np.inf, 1]]]
    out = calibrated(tenlo, RELU, feeds, *set(engine) - {"--verify-each"})
    assert facts_in(out) == {"x": [-1.5, 1e30], "r": [0, 1e30], "y": [-1e30, 0]}


def test_calibrating_again_widens_a_range_and_opt_keeps_it(tenlo):
    first = calibrated(tenlo, RELU, [{"x": np.array([-4, 1], "f4")}], "--interpret")
    second = calibrated(tenlo, first, [{"x": np.array([-1, 2], "f4")}], "--interpret")
    tenlo("opt", second, "-o", "small.onnx")
    assert facts_in(tenlo.folder / "small.onnx") == {"x": [-4, 2], "r": [0, 2], "y": [-2, 0]}


def test_an_observed_range_is_no_proof(tenlo, engine):
    out = calibrated(tenlo, RELU, [{"x": np.array([1, 2], "f4")}], "--interpret")
    tenlo("opt", out, "--passes", "simplify,drop-clamps,sccp", "-o", "small.onnx")
    got = tenlo.run(tenlo.folder / "small.onnx", {"x": np.array([-5, 9], "f4")}, *engine)
    assert got["y"].tolist() == [0, -9]


def test_least_squares_finds_the_range_that_a_search_does(tenlo):
    rng = np.random.default_rng(0)
    samples = [rng.laplace(0.5, spread, 200_000).astype("f4") for spread in (0.3, 1, 0.5)]
    feeds, x = [{"x": sample} for sample in samples], np.concatenate(samples)

    def error(low, high):
        step = (high - low) / 255
        return distance(np.clip(np.rint(x / step), round(low / step), round(high / step)) * step, x)

    out = calibrated(tenlo, RELU, feeds, "--interpret", "--least-squares")
    found = error(*facts_in(out)["x"])
    fractions = np.linspace(0.4, 1, 7)
    assert found <= 1.02 * min(
        error(a * x.min(), b * x.max()) for a in fractions for b in fractions
    )
    assert found < 0.95 * error(x.min(), x.max())
    assert facts_in(out, "observed_error")["x"] == pytest.approx(found, rel=0.05)


def test_a_bad_sample_is_named_and_nothing_is_written(tenlo):
    good, bad = tenlo.save({"x": noise(2)}), tenlo.save({"x": noise(2, 2)})
    command = ["calibrate", RELU, "--interpret", "-o", "out.onnx", "--inputs", good]
    assert re.search(f"{bad.name}: .*'x'", tenlo.refusal(*command, bad))
    assert "absent.npz" in tenlo.refusal(*command, "absent.npz")
    assert not (tenlo.folder / "out.onnx").exists()


@pytest.mark.parametrize("opset", [11, 13, 21])
@pytest.mark.parametrize("method", ["dynamic", "static"])
def test_quantised_layers_are_close_and_standard(tenlo, method, opset):
    batch = layers()
    source = model = batch.model(opset)
    if method == "static":
        source = calibrated(tenlo, model, [batch.feed], "--interpret")
    out, report = quantised(tenlo, source)
    assert [row[3] for row in report] == [method] * 5 + ["table"]
    onnx.checker.check_model(out, full_check=True)
    want, got = oracle(model, batch.feed), oracle(out, batch.feed)
    errors = [distance(got[name], want[name]) for name in batch.outputs]
    assert errors[6:] == [0, 0]
    for error, row in zip(errors, report, strict=False):
        assert 0.001 < error < min(0.02, 2 * float(row[2].rstrip("%")) / 100)
    assert_same(tenlo.run(out, batch.feed, "--interpret"), got, 1e-4, 1e-2)
    if (method, opset) == ("dynamic", 21):
        kept = {name: got[name] for name in batch.outputs[3:6]}
        compiled = tenlo.run(out, batch.feed, "--verify-each", "--outputs", ",".join(kept))
        assert_same(compiled, kept, 1e-4, 1e-2)
    assert byte_products(tenlo, out) == 5


def test_one_large_row_costs_the_others_nothing(tenlo):
    batch, rows = Batch(), noise(4, 64) * np.array([[1], [1e6], [1e-6], [0]], "f4")
    name = batch.case("MatMul", batch.input(rows), weights := noise(64, 32))
    got = oracle(quantised(tenlo, batch.model())[0], batch.feed)[name]
    assert max(map(distance, got[:3], rows[:3] @ weights)) < 0.02 and not got[3].any()


def test_neighbouring_weights_fit_16_bits_and_their_errors_cancel(tenlo):
    batch, weights = Batch(), np.sign(noise(20, 16, 3, 3)) + noise(20, 16, 3, 3, seed=1) / 50
    batch.case("Conv", batch.input(noise(1, 16, 5, 5)), weights)
    stored = onnx.load(quantised(tenlo, batch.model())[0]).graph.initializer
    arrays = {each.name: onnx.numpy_helper.to_array(each) for each in stored}
    levels = arrays["w0_quantized"].astype(int) - 128
    fours = levels.transpose(0, 2, 3, 1).reshape(-1, 2, 2, 2)
    assert 120 < max(np.maximum(sign * fours, 0).sum((1, 3)).max() for sign in (1, -1)) <= 128
    errors = levels - weights / arrays["w0_scale"].reshape(-1, 1, 1, 1)
    assert abs(errors).max() < 1 and abs(errors.sum((1, 2, 3))).max() < 0.501
    assert errors.sum((2, 3)).std() < 0.5  # against 0.87 for the nearest levels


def test_errors_of_weights_with_few_values_cancel_too(tenlo):
    batch, weights = Batch(), np.where(noise(512, 8) > 0, 1, 0.3).astype("f4")
    batch.case("MatMul", batch.input(noise(2, 512)), weights)
    stored = onnx.load(quantised(tenlo, batch.model())[0]).graph.initializer
    arrays = {each.name: onnx.numpy_helper.to_array(each) for each in stored}
    errors = arrays["w0_quantized"] - weights / arrays["w0_scale"].astype("f8")
    assert abs(errors).max() < 1 and abs(errors.sum(0)).max() < 0.501


def test_a_dead_channel_keeps_its_bias_where_a_runtime_fuses_the_layer(tenlo):
    batch, gains = Batch(), np.float32([0, 1e-7, *[1] * 30])
    filters = noise(32, 16, 3, 3) * gains.reshape(-1, 1, 1, 1)
    image = batch.step(
        "Conv", batch.input(noise(1, 16, 8, 8)), filters, 20 * (gains < 1).astype("f4")
    )
    batch.case("Conv", batch.step("Relu", image), noise(32, 32, 1, 1))
    rows = batch.step("Gemm", batch.input(noise(5, 64)), noise(64, 32) * gains, noise(32) + 9)
    batch.case("Gemm", rows, noise(32, 40))
    out, _ = quantised(tenlo, calibrated(tenlo, batch.model(), [batch.feed], "--interpret"))
    got = onnxruntime.InferenceSession(out).run(None, batch.feed)
    assert max(map(distance, got, oracle(batch.model(), batch.feed).values())) < 0.03


def test_layers_inside_local_functions_are_quantised(tenlo):
    model = onnx.parser.parse_model("""
      <ir_version: 9, opset_import: ["": 18, "local": 1]>
      g (float[n, 64] x) => (float[n, 64] y) { y = local.layer(x, w) }
      <domain: "local", opset_import: ["": 18]>
      layer (x, w) => (y) { h = MatMul(x, w)  y = Relu(h) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(noise(64, 64), "w"))
    out, report = quantised(tenlo, model)
    assert [row[3] for row in report] == ["dynamic"]
    feed = {"x": noise(3, 64)}
    assert distance(oracle(out, feed)["y"], oracle(model, feed)["y"]) < 0.02


def test_layers_past_the_budget_stay_in_float(tenlo):
    batch, spiked, endless = Batch(), noise(64, 64), noise(64, 64)
    spiked[0, 0], endless[5, 5] = 150, np.inf
    x = batch.input(noise(2, 64))
    for weights in [noise(64, 64), spiked, endless]:
        batch.case("MatMul", x, weights)
    batch.case("MatMul", batch.input(np.tile(spiked, (4, 1)).clip(-9, 9)), noise(64, 64))
    batch.feed["x1"][0, 0] = 100
    model = calibrated(tenlo, batch.model(), [batch.feed], "--interpret")
    for passes, kept in [
        ("quantize=1", [2]),
        ("quantize", [2, 3]),
        ("quantize=0.015", [1, 2, 3]),
        ("quantize=0", [0, 1, 2, 3]),
    ]:
        out, report = quantised(tenlo, model, passes)
        assert [i for i, row in enumerate(report) if row[3] == "float"] == kept
        got, want = oracle(out, batch.feed), oracle(batch.model(), batch.feed)
        assert [i for i, n in enumerate(batch.outputs) if np.array_equal(got[n], want[n])] == kept


def test_quantising_twice_changes_nothing_more(tenlo):
    batch = layers()
    for source in [batch.model(), calibrated(tenlo, batch.model(), [batch.feed], "--interpret")]:
        assert quantised(tenlo, quantised(tenlo, source)[0])[1] == []


def test_quantize_refuses_what_it_cannot_do(tenlo):
    model = layers().model()

    def refusal(source, passes, *flags):
        return tenlo.refusal("opt", source, "--passes", passes, "-o", "out.onnx", *flags)

    for budget in ["much", "-1", "nan"]:
        assert f"such as 0.02, not '{budget}'" in refusal(model, f"quantize={budget}")
    assert "cannot be exact" in refusal(model, "quantize", "--exact")
    assert "unsupported opset 10" in refusal(layers().model(10), "quantize")
    entry = model.graph.input[0].metadata_props.add(key="tenlo.observed")
    for entry.value in ["[2, 1]", "3", "[0, inf]", "wide"]:
        assert "'x0': the fact 'observed' must be [low, high]" in refusal(model, "quantize")
    assert not (tenlo.folder / "out.onnx").exists()
