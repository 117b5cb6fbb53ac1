"""The operators that ONNX Runtime's optimisers and quantiser write, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from batches import Batch, integers
from harness import ENGINES, assert_same, nodes_in, noise, oracle, parse, rewritten

DOMAIN = "com.microsoft"


class Microsoft(Batch):
    def add(self, operator, *inputs, outputs=(0,), **attributes):
        """A case of that domain, of which those outputs are named."""
        first = self.case(operator, *inputs, domain=DOMAIN, **attributes)
        others = [f"{first}_{i}" * (i in outputs) for i in range(1, max(outputs) + 1)]
        self.nodes[-1].output.extend(others)
        self.outputs += filter(None, others)

    def model(self, opset=21):
        model = super().model(opset)
        model.opset_import.add(domain=DOMAIN, version=1)
        return model


def fused(b):
    x, skip, image = b.input(noise(2, 5, 8)), b.input(noise(5, 8)), b.input(noise(2, 4, 5, 5))
    scale, shift, bias = (noise(8, seed=seed) for seed in range(3))
    b.add("Gelu", x)
    b.add("BiasGelu", x, bias)
    b.add("FastGelu", x)
    b.add("FastGelu", x, bias)
    b.add("QuickGelu", x)
    b.add(
        "SkipLayerNormalization", b.input(noise(1, 5, 8) / 1e4), b.input(noise(5, 8) / 1e4), scale
    )
    b.add("SkipLayerNormalization", x, skip, scale, shift, bias, epsilon=0.1, outputs=(0, 3))
    b.add("SkipSimplifiedLayerNormalization", x, skip, scale, bias, outputs=(0, 3))
    b.case("SimplifiedLayerNormalization", x, scale, axis=-1)
    for name, numbers in [("Clip", [-1.0, 2.0]), ("LeakyRelu", [0.3]), ("HardSigmoid", [0.1, 0.4])]:
        b.add(
            "FusedConv",
            image,
            noise(4, 2, 3, 3),
            group=2,
            activation=name,
            activation_params=numbers,
        )
    b.add("FusedConv", image, noise(4, 4, 3, 3), noise(4), image, pads=[1] * 4, activation="Relu")
    b.add(
        "FusedGemm",
        skip,
        noise(3, 8),
        noise(3),
        transB=1,
        alpha=2.0,
        activation="LeakyRelu",
        activation_alpha=0.2,
    )
    b.add("FusedMatMul", x, x, transB=1, alpha=0.5)
    b.add("FusedMatMul", x, x, transA=1)
    b.add("FusedMatMul", image, image, transBatchA=1, transBatchB=1, transB=1)


def bert(b):
    words = b.input(np.int32([[1, 5, 2, 0, 0], [3, 3, 6, 4, 1]]))
    mask = b.input(np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]]))
    words_and_positions, norm = [noise(7, 8), noise(9, 8)], [noise(8), noise(8, seed=1)]
    b.add(
        "EmbedLayerNormalization",
        words,
        mask,
        *words_and_positions,
        noise(2, 8),
        *norm,
        mask,
        outputs=(0, 1, 2),
    )
    b.add(
        "EmbedLayerNormalization",
        words,
        "",
        *words_and_positions,
        "",
        *norm,
        "",
        words,
        outputs=(0, 1),
    )
    layer = b.input(noise(2, 5, 8)), noise(8, 24) / 3, noise(24)
    for keys in "", mask, b.input(np.int32([3, 5])), b.input(np.int32(noise(2, 5, 5) > -1)):
        b.add("Attention", *layer, keys, num_heads=2)
    b.add("Attention", *layer, mask, num_heads=4, unidirectional=1, scale=0.3)
    b.add(
        "Attention", *layer, mask, "", noise(1, 2, 5, 5), num_heads=2, qkv_hidden_sizes=[6, 6, 12]
    )


def decoders(b):
    query, key, value = (b.input(noise(2, 3, 32, seed=seed)) for seed in range(3))
    old = [b.input(noise(2, 2, 4, 16, seed=seed)) for seed in range(2)]
    lengths, all_three = b.input(np.int32([7, 5])), (0, 1, 2)
    b.add(
        "MultiHeadAttention",
        query,
        key,
        value,
        noise(96),
        lengths,
        noise(2, 1, 3, 7),
        *old,
        num_heads=2,
        outputs=all_three,
    )
    b.add(
        "MultiHeadAttention",
        query,
        key,
        value,
        "",
        "",
        "",
        *old,
        num_heads=2,
        unidirectional=1,
        outputs=all_three,
    )
    b.add("MultiHeadAttention", query, *old, noise(96), np.int32([[1, 0, 1, 1]] * 2), num_heads=2)
    tables, positions = [noise(9, 8), noise(9, 8, seed=1)], np.int64([[4, 0, 2], [1, 2, 3]])
    b.add("RotaryEmbedding", query, positions, *tables)
    b.add("RotaryEmbedding", old[0], np.int64([2]), *tables, interleaved=1)
    b.add(
        "RotaryEmbedding",
        query,
        positions,
        noise(9, 2),
        noise(9, 2),
        num_heads=4,
        rotary_embedding_dim=4,
    )
    heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": all_three}
    prompt = b.input(noise(2, 3, 64)), key, value, "", "", np.int32([2, 2]), np.int32(3)
    b.add("GroupQueryAttention", *prompt, *tables, do_rotary=1, softcap=2.0, **heads)
    b.add("GroupQueryAttention", *prompt, *tables, positions, do_rotary=1, **heads)
    b.add("GroupQueryAttention", *prompt, local_window_size=2, scale=0.1, **heads)
    step = b.input(noise(2, 1, 128)), "", "", *old
    for last, total in ([4, 2], 5), ([1, 2], 3):
        sizes = b.input(np.int32(last)), np.int32(total)
        b.add(
            "GroupQueryAttention",
            *step,
            *sizes,
            *tables,
            do_rotary=1,
            rotary_interleaved=1,
            **heads,
        )
    more = [b.input(noise(1, 3, width, seed=i)) for i, width in enumerate([64, 32, 32])]
    more += [noise(1, 2, 4, 16), noise(1, 2, 4, 16, seed=1), np.int32([6]), np.int32(7)]
    b.add(
        "GroupQueryAttention",
        *more,
        *tables,
        positions[:1],
        noise(1, 1, 3, 7),
        do_rotary=1,
        **heads,
    )


def products(b):
    x, small = b.input(noise(2, 3, 40)), b.input(integers(np.uint8, 3, 40))
    # Without VNNI, ONNX Runtime saturates products of larger weights.
    weights, scales = integers(np.int8, 40, 6) // 2, np.abs(noise(6)) / 100
    b.add("DynamicQuantizeMatMul", x, weights, scales, np.int8([1, 0, -2, 3, 0, 0]), noise(6))
    b.add(
        "MatMulIntegerToFloat", small, weights, np.float32(0.01), scales, np.uint8(99), "", noise(6)
    )
    left = small, np.float32(0.01), np.uint8(99)
    b.add(
        "QGemm",
        *left,
        weights.T.copy(),
        scales,
        np.zeros(6, np.int8),
        np.arange(6, dtype=np.int32),
        transB=1,
        alpha=0.5,
    )
    for bits, zeros in itertools.product([4, 8], [False, True]):
        packed = integers(np.uint8, 6, 3, 2 * bits), np.abs(noise(6, 3)) / 100
        given = [integers(np.uint8, 6, (3 * bits + 7) // 8), "", noise(6)] * zeros
        b.add("MatMulNBits", x, *packed, *given, K=40, N=6, bits=bits, block_size=16)


def layers():
    batch = Microsoft()
    for family in fused, bert, decoders, products:
        family(batch)
    return batch


@pytest.mark.parametrize("engine", ENGINES)
def test_fused_layers_agree(tenlo, engine):
    batch = layers()
    if engine == "compiled":
        batch.outputs = batch.outputs[::9]
    tenlo.agrees(batch.model(), batch.feed, engines=[engine])


@pytest.mark.parametrize("command", ["opt", "shapes"])
def test_they_are_written_back_as_they_came_and_with_their_types(tenlo, command):
    batch = layers()
    model = batch.model()
    written = rewritten(tenlo, command, model, batch.feed, checks=False)
    assert nodes_in(written) == nodes_in(model)
    want = oracle(model, batch.feed)
    for value in written.graph.output:
        sizes = tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim)
        assert sizes == want[value.name].shape


def test_operators_on_bytes_agree_to_within_a_step(tenlo):
    b = Microsoft()
    for dtype in np.uint8, np.int8:
        x = b.input(integers(dtype, 2, 3, 4, 4)), np.float32(0.02), dtype(100)
        y = b.input(integers(dtype, 2, 3, 4, 4, seed=1)), np.float32(0.03), dtype(7)
        result, share = (np.float32(0.05), dtype(90)), (np.float32(1 / 256), dtype(0))
        b.add("QLinearAdd", *x, *y, *result)
        b.add("QLinearMul", *x, *y, *result)
        b.add("QLinearSigmoid", *x, *share)
        b.add("QLinearLeakyRelu", *x, *result, alpha=0.2)
        b.add("QLinearGlobalAveragePool", *x, *result)
        b.add("QLinearAveragePool", *x, *result, kernel_shape=[2, 3], pads=[0, 1, 1, 0])
        b.add("QLinearConcat", *result, *x, *y, axis=1)
        b.add("QLinearWhere", noise(4) > 0, *x, *y, *result)
        for opset in 11, 13:
            lowest = dtype(np.iinfo(dtype).min)
            b.add("QLinearSoftmax", *x, share[0], lowest, axis=2, opset=opset)
        b.add("QuantizeLinear", b.input(noise(5)), *result)
        b.add("DequantizeLinear", *x)
    got, want = tenlo.run(b.model(), b.feed, "--interpret"), oracle(b.model(), b.feed)
    for name, array in want.items():
        assert got[name].dtype == array.dtype
        np.testing.assert_allclose(got[name].astype(float), array, atol=1, err_msg=name)


@pytest.mark.parametrize("channels", [(2,), (2, 16)])
def test_an_lstm_in_bytes_agrees_to_within_the_rounding_of_its_input(tenlo, channels):
    b = Microsoft()
    weights = integers(np.int8, 2, 3, 16) // 2, integers(np.int8, 2, 4, 16) // 2
    steps = np.abs(noise(*channels)) / 200, np.zeros(channels, np.int8)
    inputs = b.input(noise(5, 2, 3)), *weights, noise(2, 32), *[""] * 4, *steps, *steps
    b.add(
        "DynamicQuantizeLSTM", *inputs, hidden_size=4, direction="bidirectional", outputs=(0, 1, 2)
    )
    assert_same(tenlo.run(b.model(), b.feed, "--interpret"), oracle(b.model(), b.feed), atol=0.01)


def test_sums_that_f16_cannot_hold_are_scaled_first(tenlo):
    b = Microsoft()
    left, right = b.input(integers(np.uint8, 3, 40) | 128), np.abs(integers(np.int8, 40, 6) // 2)
    b.add("MatMulIntegerToFloat", left, right, np.float16(0.01), np.float16(0.001))
    tenlo.agrees(b.model(), b.feed, engines=["interpreted"], rtol=2e-3)


QUERY, KEYS, NO_KEYS = noise(2, 1, 32), noise(2, 5, 32), noise(2, 0, 32)
CACHE, STEP = noise(2, 2, 4, 16), (np.float32(0.02), np.uint8(100))
UNLIKE_THE_STANDARD = {
    "Attention": ([KEYS, noise(32, 24), noise(24), np.int32([[1], [0]])], {"num_heads": 2}),
    "MultiHeadAttention": ([QUERY, KEYS, KEYS], {"num_heads": 2, "unidirectional": 1}),
    "GroupQueryAttention": (
        [QUERY, NO_KEYS, NO_KEYS, CACHE, CACHE, np.int32([3, 3]), np.int32(4)],
        {"num_heads": 2, "kv_num_heads": 2, "outputs": (0, 1, 2)},
    ),
    "QLinearAveragePool": (
        [integers(np.uint8, 1, 2, 5), *STEP, *STEP],
        {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1},
    ),
}


@pytest.mark.parametrize("operator", UNLIKE_THE_STANDARD)
def test_a_form_that_the_standard_operator_would_get_wrong_is_refused(tenlo, operator):
    b = Microsoft()
    (first, *others), attributes = UNLIKE_THE_STANDARD[operator]
    b.add(operator, b.input(first), *others, **attributes)
    assert "unsupported" in tenlo.refusal("run", b.model(), "--inputs", b.feed)
    rewritten(tenlo, "opt", b.model(), b.feed, checks=False)


def test_a_form_that_is_refused_when_run_is_still_carried(tenlo):
    b = Microsoft()
    past = b.input(noise(2, 1, 2, 3, 4))
    b.add(
        "Attention",
        b.input(noise(1, 5, 8)),
        noise(8, 24),
        noise(24),
        "",
        past,
        num_heads=2,
        outputs=(0, 1),
    )
    b.nodes[-1].output.append("")
    assert "unsupported: a past" in tenlo.refusal("run", b.model(), "--inputs", b.feed)
    tenlo("opt", b.model(), "-o", "out.onnx")
    assert nodes_in(onnx.load(tenlo.folder / "out.onnx")) == {"Attention": 1}


def test_a_decoder_runs_its_prompt_and_then_steps_at_symbolic_sizes(tenlo):
    model = parse("""g (float[1, new, 64] x, int64[1, total] mask, float[1, 1, past, 16] keys,
        float[1, 1, past, 16] values)
      => (float[?, ?, ?] y, float[?, ?, ?, ?] k, float[?, ?, ?, ?] v)
      <int64 one = {1}, int64[1] along = {1}> {
      seen = ReduceSum(mask, along)
      before = Sub(seen, one)
      last = Cast<to = 6>(before)
      size = Shape(mask)
      length = Gather(size, one)
      all = Cast<to = 6>(length)
      y, k, v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
        x, , , keys, values, last, all)
    }""")
    model.opset_import.add(domain=DOMAIN, version=1)
    feeds = [
        {"x": noise(1, new, 64), "mask": np.ones((1, past + new), np.int64)}
        | {"keys": noise(1, 1, past, 16), "values": noise(1, 1, past, 16, seed=1)}
        for past, new in [(0, 5), (5, 1), (0, 1)]
    ]
    tenlo.agrees(model, *feeds, engines=["interpreted"])
    rewritten(tenlo, "opt", model, *feeds)
