"""Vector loops over integers, and the kernel for products of bytes, against ONNX Runtime."""

import numpy as np
import pytest
from batches import Batch, byte_products, integers
from harness import assert_same, noise
from onnx.helper import np_dtype_to_tensor_dtype

TYPES = [np.int8, np.uint8, np.int16, np.uint16, np.int32]


def test_vector_arithmetic_wraps_as_numpy_does(tenlo):
    batch, want = Batch(), {}
    for dtype in TYPES:
        x, y = integers(dtype, 3, 37), integers(dtype, 3, 37, seed=1)
        x[0, :2] = np.iinfo(dtype).min, np.iinfo(dtype).max
        counts = np.arange(37).astype(dtype)
        a, b, step = batch.input(x), batch.input(y), batch.step
        mixed = step("Max", step("Abs", step("Mul", a, b)), step("Neg", step("Sub", a, b)))
        bits = step("BitwiseXor", step("BitwiseNot", a), step("Min", step("Add", a, b), b))
        want[batch.case("Where", step("Less", mixed, bits), mixed, bits)] = np.minimum(
            np.maximum(abs(x * y), -(x - y)), ~x ^ np.minimum(x + y, y)
        )
        left = step("BitShift", a, counts, direction="LEFT")
        right = step("BitShift", b, counts, direction="RIGHT")
        want[batch.case("Add", left, right)] = (x << counts) + (y >> counts)
        want[batch.case("ReduceMax", a, np.array([1]))] = x.max(1, keepdims=True)
        want[batch.case("ReduceSum", a, np.array([1]))] = x.sum(1, dtype, keepdims=True)
        want[batch.case("Add", step("Transpose", a), y.T.copy())] = (x + y).T
    assert_same(tenlo.run(batch.model(), batch.feed), want)


def test_vector_casts_agree_with_the_interpreter_on_any_value(tenlo):
    edges = [2.0**n + d for n in (7, 8, 15, 16, 31, 32, 63) for d in (-256, -0.5, 0, 512)]
    reals = np.array([*edges, *(-e for e in edges), np.nan, np.inf, -np.inf, -0.9, 3e38], "f4")
    batch = Batch()
    sources = [reals, reals > 200, *(integers(dtype, len(reals)) for dtype in TYPES)]
    names = [batch.input(source) for source in sources]
    for to in [*TYPES, np.float32, np.bool_]:
        code = np_dtype_to_tensor_dtype(np.dtype(to))
        batch.case("Concat", *(batch.step("Cast", name, to=code) for name in names), axis=0)
    model = batch.model()
    assert_same(tenlo.run(model, batch.feed), tenlo.run(model, batch.feed, "--interpret"), 0, 0)


@pytest.mark.parametrize("flags", [["--interpret"], ["--verify-each", "--threads", "2"]])
def test_products_of_bytes_never_saturate(tenlo, flags):
    batch, want = Batch(), {}
    for left, right in [("u1", "i1"), ("i1", "i1"), ("u1", "u1"), ("i1", "u1")]:
        a, b = integers(left, 2, 7, 300), integers(right, 300, 45)
        a[0, 0], b[:, 0] = np.iinfo(left).max, np.iinfo(right).max
        a_zero, b_zero, x = integers(left), integers(right, 45), batch.input(a)
        want[batch.case("MatMulInteger", x, b)] = a.astype("i4") @ b.astype("i4")
        turned = batch.step("Transpose", b.T.copy())
        product = batch.case("MatMulInteger", x, turned, batch.input(a_zero), b_zero)
        want[product] = (a.astype("i4") - a_zero) @ (b.astype("i4") - b_zero)
    want[batch.case("MatMulInteger", batch.input(a[1, 1]), b)] = a[1, 1].astype("i4") @ b
    assert_same(tenlo.run(batch.model(), batch.feed, *flags), want)


def test_quantised_operators_match_onnx_runtime(tenlo):
    """The weights are unsigned, where ONNX Runtime is exact on every CPU."""
    batch, scale, zero = Batch(), np.float32(2**-5), np.uint8(99)
    image = batch.input(integers("u1", 2, 6, 9, 11))
    for outputs, size, attributes in [
        (20, 3, {"pads": [1, 2, 0, 1], "strides": [2, 1]}),
        (64, 2, {"group": 2, "dilations": [1, 2], "auto_pad": "VALID"}),
        (6, 3, {"group": 6, "pads": [1, 1, 1, 1]}),
    ]:
        weights = integers("u1", outputs, 6 // attributes.get("group", 1), size, size)
        batch.case("ConvInteger", image, weights, zero, np.uint8(140), **attributes)
        scales = (2.0 ** -(5 + np.arange(outputs) % 3)).astype("f4")
        bias = integers("i2", outputs).astype("i4")
        operands = [image, scale, zero, weights, scales, np.full(outputs, 120, "u1")]
        y = batch.step("QLinearConv", *operands, np.float32(0.25), zero, bias, **attributes)
        batch.case("MaxPool", y, kernel_shape=[2, 2])
    line = batch.input(integers("u1", 1, 5, 30))
    batch.case("ConvInteger", line, integers("u1", 7, 5, 3), zero, pads=[1, 1])
    right = [integers("u1", 30, 18), scale, np.uint8(128)]
    batch.case("QLinearMatMul", line, scale, zero, *right, np.float32(0.5), zero)
    tenlo.agrees(model := batch.model(), batch.feed)
    assert byte_products(tenlo, model) == 6


def test_dequantised_operands_are_multiplied_as_bytes(tenlo):
    batch = Batch()

    def real(data, axis=None, zero=True):
        shape = () if axis is None else (data.shape[axis],)
        scale = np.asarray((1 + integers("u1", *shape).astype("f4")) / 9000, "f4")
        given = [scale, integers(data.dtype, *shape, seed=1)] if zero else [scale]
        source = batch.input(data) if data.shape[0] == 2 else data
        return batch.step("DequantizeLinear", source, *given, axis=axis or 0)

    rows, image = real(integers("i1", 2, 40)), real(integers("u1", 2, 4, 6, 7), zero=False)
    batch.case("MatMul", rows, real(integers("i1", 40, 11), 1))
    batch.case("MatMul", rows, batch.step("Transpose", real(integers("u1", 12, 40), 0)))
    bias = np.arange(13, dtype="f4")
    batch.case("Gemm", rows, real(integers("i1", 13, 40), 0), bias, transB=1, alpha=0.5, beta=2.0)
    batch.case("Conv", image, real(integers("i1", 13, 4, 3, 3), 0), bias, pads=[1, 1, 1, 1])
    # As training leaves them: weights in f32 that are quantised in the graph.
    levels = [np.full(14, 2**-7, "f4"), np.zeros(14, "i1")]
    trained = batch.step("QuantizeLinear", noise(14, 4, 1, 1), *levels, axis=0)
    batch.case("Conv", image, batch.step("DequantizeLinear", trained, *levels, axis=0))
    tenlo.agrees(batch.model(), batch.feed, engines=["compiled"], atol=1e-4)
    assert byte_products(tenlo, batch.model()) == 5
    # Scales along the sum cannot be taken out of it.
    batch.case("MatMul", rows, real(integers("i1", 40, 15), 0))
    batch.case("MatMul", real(integers("i1", 2, 40), 1), real(integers("i1", 40, 16)))
    batch.case("Conv", image, real(integers("i1", 17, 4, 3, 3), 1))
    assert byte_products(tenlo, batch.model()) == 5
