"""The standard's own runner, against tenlo.backend."""

import types
import unittest

import numpy as np
import onnx.backend.test
import pytest
import standard
import tenlo
from harness import noise, parse

# test_standard.py tries every operator; these are for the way in and out, and for compiled code.
INTERPRETED = "(if|(add|cast_FLOAT_to_BFLOAT16|constant|loop11|split_equal|top_k|where).*)"
COMPILED = "(gemm_all_attributes|nonzero_example)"


@pytest.mark.parametrize(
    "pattern, least", [(INTERPRETED, 35), (COMPILED, 2)], ids=["interpreted", "compiled"]
)
def test_the_runner_passes(pattern, least):
    def prepare(model, device):
        return tenlo.backend.prepare(model, device, interpret=pattern == INTERPRETED)

    standard.cases()  # without the slow ones, for the runner too
    backend = types.SimpleNamespace(prepare=prepare, supports_device=tenlo.backend.supports_device)
    runner = onnx.backend.test.BackendTest(tenlo.backend if pattern == COMPILED else backend)
    result = unittest.TestResult()
    runner.include(f"^test_{pattern}_cpu$").test_suite.run(result)
    assert not [trace for _, trace in result.errors + result.failures]
    assert result.testsRun - len(result.skipped) >= least


def test_inputs_and_outputs_go_by_position_or_name():
    model = parse("g (float[n] a, float[n] b) => (difference) { difference = Sub(a, b) }")
    ready, a, b = tenlo.backend.prepare(model, interpret=True), noise(3), noise(3, seed=1)
    np.testing.assert_array_equal(ready.run([a, b])[0], a - b)
    np.testing.assert_array_equal(ready.run({"b": a, "a": b})["difference"], b - a)
    with pytest.raises(ValueError, match="expected 2 inputs"):
        ready.run(a)
    assert not tenlo.backend.supports_device("CUDA")


def test_one_node_runs():
    node, x = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"]), noise(5)
    (y,) = tenlo.backend.run_node(node, [x, np.float32(0)], interpret=True)
    np.testing.assert_array_equal(y, np.minimum(x, 0))


def test_only_what_is_unsupported_is_incompatible():
    assert tenlo.backend.is_compatible(parse("g (float[2] x) => (y) { y = Neg(x) }"))
    assert not tenlo.backend.is_compatible(parse("g (string[2] x) => (y) { y = Identity(x) }"))
    with pytest.raises(tenlo.Error):
        tenlo.backend.is_compatible(parse("g (float[2] x, float[3] z) => (y) { y = Add(x, z) }"))
