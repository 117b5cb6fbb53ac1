"""Operators against ONNX Runtime, at symbolic sizes and with seeded attributes.

Each family is one model of many nodes, so that it is compiled once. OPERATOR_SEEDS=N tries more.
"""

import os
import random

import numpy as np
import onnx
import pytest
from batches import Batch, integers
from harness import ENGINES, assert_same, build, noise, oracle, parse, rewritten

SEEDS = range(int(os.environ.get("OPERATOR_SEEDS", "1")))
INT64 = np.iinfo(np.int64)


class Graph:
    """Collects nodes that read the image `x`, of shape [N, 4, H, W]."""

    def __init__(self, seed, opset=19):
        self.random, self.opset = random.Random(seed), opset
        self.nodes, self.weights, self.outputs = [], {}, []

    def pick(self, *choices):
        return self.random.choice(choices)

    def ints(self, count, low, high):
        return [self.random.randint(low, high) for _ in range(count)]

    def noise(self, *shape):
        return noise(*shape, seed=len(self.weights))

    def name(self, operand):
        if isinstance(operand, str):
            return operand
        self.weights[name := f"w{len(self.weights)}"] = np.asarray(operand)
        return name

    def inner(self, operator, *operands, results=1, **attributes):
        """An operand is a name, or else the value of a constant."""
        names = [f"{operator}{len(self.nodes)}_{i}" for i in range(results)]
        inputs = [self.name(operand) for operand in operands]
        self.nodes.append(onnx.helper.make_node(operator, inputs, names, **attributes))
        return names[0] if results == 1 else names

    def output(self, operator, *operands, results=1, **attributes):
        names = self.inner(operator, *operands, results=results, **attributes)
        self.outputs += [names] if results == 1 else names

    def size(self, axis):
        return self.inner("Gather", self.inner("Shape", "x"), [axis])

    def join(self, *lists):
        return self.inner("Concat", *lists, axis=0)

    def model(self):
        inputs = {"x": (np.float32, ["N", 4, "H", "W"])}
        return build(self.nodes, inputs, self.outputs, self.weights, self.opset)


def floats(*values):
    return np.array(values, np.float32)


def slices(g):
    bounds = [0, 1, 2, 5, -1, -2, -6, 100, -100, INT64.min]
    step = g.pick(1, 1, 2, 3, -1, -2, INT64.max)
    end = g.pick(*bounds, *[INT64.max] * (step > 0))
    g.output("Slice", "x", [g.pick(*bounds)], [end], [g.pick(0, 2, -1)], [step])
    g.output("Slice", "x", [g.pick(0, 1, -3)], g.size(2), [3])


def constant_pads(g):
    g.output("Pad", "x", g.ints(4, 0, 3), np.float32(7), g.pick([2, 3], [-1, 0], [1, 2]))


def copied_pads(g):
    mode = g.pick("edge", "wrap", "reflect", "constant")
    g.output("Pad", "x", g.ints(4, -1 if mode == "constant" else 0, 2), "", [2, 3], mode=mode)


def broadcasts(g):
    def part():
        axes = g.random.sample(range(4), g.pick(1, 2, 3))
        return g.inner("ReduceSum", "x", axes, keepdims=1)

    g.output(g.pick("Add", "Mul", "Max", "Sub"), part(), part())
    g.output("Expand", part(), g.inner("Shape", "x"))
    g.output("Tile", "x", g.ints(4, 0, 2))


def reductions(g):
    operator = "Reduce" + g.pick("Sum", "L1", "L2", "SumSquare", "Max", "Min", "Prod", "LogSumExp")
    g.output(operator, "x", g.random.sample(range(-4, 0), g.pick(1, 2)), keepdims=g.pick(0, 1))
    g.output("CumSum", "x", g.pick(0, 2, -1), reverse=g.pick(0, 1), exclusive=g.pick(0, 1))


def reshapes(g):
    n, h, w = g.size(0), g.size(2), g.size(3)
    target = g.pick([[0, 0, -1]], [[-1], w], [n, [2, -1], h], [w, [2], h, [-1, 1]], [[-1]])
    g.output("Transpose", g.inner("Reshape", "x", g.join(*target)))
    g.output("Flatten", "x", axis=g.pick(0, 1, -1, 4))
    blocks = g.inner("DepthToSpace", "x", blocksize=2, mode=g.pick("DCR", "CRD"))
    g.output("SpaceToDepth", blocks, blocksize=2)
    g.output("CenterCropPad", "x", g.ints(2, 1, 6), axes=[3, 2])
    limit = g.inner("Cast", g.inner("Squeeze", w), to=onnx.TensorProto.FLOAT)
    g.output("Range", np.float32(g.pick(0, 2)), limit, np.float32(g.pick(1, 2)))


def window(g, dilates=True):
    sizes = g.ints(2, 1, 3)
    attributes = {"kernel_shape": sizes, "strides": g.ints(2, 1, 3)}
    if g.pick(0, 0, 1):
        attributes["strides"] = [g.random.randint(1, size) for size in sizes]
        return attributes | {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    pads = [g.random.randrange(size) for size in sizes * 2]
    return attributes | {"pads": pads, "dilations": g.ints(2, 1, 1 + dilates)}


def image(g):
    """The input, or what a convolution makes of it, which has its channels last when compiled."""
    return g.inner("Conv", "x", g.noise(4, 4, 1, 1)) if g.pick(0, 1) else "x"


def pools(g):
    def rounding(attributes):
        return attributes | {"ceil_mode": g.pick(0, "pads" in attributes)}

    g.output("MaxPool", image(g), **rounding(window(g)))
    g.output("AveragePool", image(g), **rounding(window(g, False)), count_include_pad=g.pick(0, 1))
    g.output("LpPool", image(g), **window(g), p=g.pick(1, 2, 3))
    g.output("LRN", image(g), size=g.pick(1, 3, 5), alpha=0.5)


def convolutions(g):
    group, attributes = g.pick(1, 2, 4), window(g)
    weights = g.noise(group * g.pick(1, 3), 4 // group, *attributes["kernel_shape"])
    g.output("Conv", "x", weights, g.noise(len(weights)), group=group, **attributes)


def transposed_convolutions(g):
    group, width, attributes = g.pick(1, 2, 4), g.pick(1, 3), window(g)
    if "pads" in attributes:
        attributes["output_padding"] = [g.random.randrange(s) for s in attributes["strides"]]
    weights = g.noise(4, width, *attributes["kernel_shape"])
    g.output("ConvTranspose", image(g), weights, g.noise(group * width), group=group, **attributes)
    g.output("ConvTranspose", "x", g.noise(4, width, 2, 3), group=group, strides=[2, 3])
    shaped = g.inner("Slice", "x", [0, 0], [4, 5], [2, 3])
    sizes = [g.pick(8, 9), g.pick(10, 11)]
    g.output("ConvTranspose", shaped, g.noise(4, 1, 3, 3), strides=[2, 2], output_shape=sizes)


def resizes(g):
    mode = g.pick("nearest", "linear", "cubic")
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": g.pick(
            "half_pixel",
            "half_pixel_symmetric",
            "pytorch_half_pixel",
            "align_corners",
            "asymmetric",
        ),
        "nearest_mode": g.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "exclude_outside": g.pick(0, mode == "cubic"),
    }
    # Where a coordinate is a tie, ONNX Runtime's rounding decides, unless the scale is exact.
    exact = mode == "nearest"
    if exact and attributes["coordinate_transformation_mode"].endswith(("corners", "symmetric")):
        attributes["coordinate_transformation_mode"] = "asymmetric"
    scales = [g.pick(2, 4, 0.5) if exact else g.pick(2, 3, 0.5, 0.75, 2.5) for _ in "hw"]
    g.output("Resize", image(g), "", floats(1, 1, *scales), **attributes)
    height = g.inner("Mul", g.size(2), [2])
    sizes = g.join(g.size(0), [4], height, g.size(3) if exact else g.ints(1, 1, 9))
    g.output("Resize", image(g), "", "", sizes, **attributes)


def early_resizes(g):
    g.opset = 10
    scales = floats(1, 1, g.pick(1, 2, 0.5), g.pick(2, 3, 0.5))
    g.output("Resize", image(g), scales, mode=g.pick("nearest", "linear"))
    g.output(g.pick("Softmax", "LogSoftmax", "Hardmax"), "x", axis=g.pick(0, 1, 2, 3))


def grids(g):
    g.opset = 20
    corners = g.pick(0, 1)
    theta = g.inner("Expand", g.noise(1, 2, 3), g.join(g.size(0), [2, 3]))
    grid = g.inner("AffineGrid", theta, g.join(g.size(0), [4, 3, 5]), align_corners=corners)
    attributes = {
        "mode": g.pick("linear", "nearest", "cubic"),
        "padding_mode": g.pick("zeros", "border", "reflection"),
    }
    g.output("GridSample", "x", grid, align_corners=corners, **attributes)


def regions(g):
    corners = 4 * np.abs(g.noise(3, 2)) - 2
    boxes = np.hstack([corners, corners + 6 * np.abs(g.noise(3, 2)[::-1])])
    attributes = {
        "coordinate_transformation_mode": g.pick("half_pixel", "output_half_pixel"),
        "output_height": g.pick(1, 3),
        "sampling_ratio": g.pick(0, 2),
        "spatial_scale": g.pick(1.0, 0.5),
    }
    g.output("RoiAlign", "x", boxes, [0, 0, 0], output_width=2, **attributes)


def einsums(g):
    other = g.inner("Tanh", "x")
    equations = [
        "nchw,ncvw->nchv",
        "nchw,mchw",
        "...hw,...vw->...vh",
        "nchw,ndhw->dc",
        "nchw,nchw->",
    ]
    g.output("Einsum", "x", other, equation=g.pick(*equations))
    g.output("Einsum", "x", g.noise(4, 3), g.noise(3, 2, 3), equation="nchw, cA, AbA -> wbn")


def normalisations(g):
    g.opset = 23
    scale, bias = g.noise(4), g.noise(4) + 1
    g.output("GroupNormalization", image(g), scale, bias, num_groups=g.pick(1, 2))
    g.output("LpNormalization", "x", axis=g.pick(1, -1), p=g.pick(1, 2))
    g.output("RMSNormalization", g.inner("Transpose", "x", perm=[0, 2, 3, 1]), scale)
    g.output(g.pick("Softmax", "LogSoftmax", "Hardmax"), image(g), axis=g.pick(0, 1, 3))
    g.output(g.pick("Mish", "Softplus", "Elu", "Selu", "Celu", "Softsign"), image(g))


def attentions(g):
    g.opset = 23
    heads = g.pick(1, 2, 4)

    def project(axis, count):
        """[N, count, H or W, 8]"""
        rows = g.inner("ReduceMean", "x", [5 - axis], keepdims=0)
        rows = g.inner("Unsqueeze", g.inner("Slice", rows, [0], [count], [1]), [3])
        return g.inner("Sin", g.inner("Mul", rows, 3 * g.noise(count, 1, 8)))

    scores = g.inner("ReduceMax", "x", [0, 1], keepdims=0)
    mask = g.pick("", scores, g.inner("Less", g.inner("Hardmax", scores), np.float32(2)))
    q, k, v = project(2, 4), project(3, heads), project(3, heads)
    g.output("Attention", q, k, v, mask, is_causal=g.pick(0, 1), softcap=g.pick(0.0, 2.0))


def quantised(g):
    def weights(*shape):
        return np.random.default_rng(len(g.weights)).integers(0, 256, shape).astype(np.uint8)

    q, scale, zero = g.inner("DynamicQuantizeLinear", "x", results=3)
    g.output("DequantizeLinear", q, scale, zero)
    g.output("QuantizeLinear", "x", floats(0.5, 0.01, 2, 1), weights(4).view(np.int8))
    terms = 4 * g.pick(1, 64, 200)
    rows = g.inner("Tile", g.inner("Transpose", q, perm=[0, 2, 3, 1]), [1, 1, 1, terms // 4])
    g.output("MatMulInteger", rows, weights(terms, 3), zero, weights(3))
    g.output("ConvInteger", q, weights(2, 4, 3, 3), zero, np.uint8(7), pads=[1, 1, 1, 1])


def run_time_axes(g):
    def late(*axes):
        """The same axes, as a function of the data."""
        zero = g.inner("Greater", g.inner("ReduceMax", "x", keepdims=0), np.float32(100))
        return g.inner("Add", g.inner("Cast", zero, to=onnx.TensorProto.INT64), axes)

    axes = [axis - g.pick(0, 4) for axis in g.random.sample(range(4), g.pick(1, 2))]
    operator = "Reduce" + g.pick("Mean", "Max", "LogSumExp")
    g.output(operator, image(g), late(*axes), keepdims=g.pick(0, 1))
    g.output("Unsqueeze", "x", late(*axes))
    g.output("Squeeze", g.inner("ReduceSum", "x", axes), late(axes[0]))
    g.output(
        "Slice", image(g), [g.pick(0, -1)], [g.pick(-9, 2)], late(axes[0]), late(g.pick(2, -1))
    )
    g.output("Pad", "x", [1, 2], "", late(axes[0]), mode=g.pick("constant", "edge"))


def scatters(g):
    axis, reduction = g.pick(0, 2, -1), g.pick("none", "add", "mul", "min", "max")
    g.output("TopK", "x", g.pick([1], g.size(axis)), axis=axis, largest=g.pick(0, 1), results=2)
    whole = g.inner("Cast", g.inner("Mul", "x", np.float32(3)), to=onnx.TensorProto.INT32)
    data = g.pick("x", whole)
    values, positions = g.inner("TopK", data, g.size(axis), axis=axis, results=2)
    g.output(
        "ScatterElements", data, positions, g.inner("Neg", values), axis=axis, reduction=reduction
    )
    rows = np.array([[0, 3], [0, -3]])
    updates = g.inner("Tanh", g.inner("GatherND", "x", rows[::-1]))
    g.output("ScatterND", "x", rows, updates, reduction=reduction)


def selections(g):
    whole = g.inner("Cast", "x", to=onnx.TensorProto.INT64)
    g.output("Unique", whole, sorted=g.pick(0, 1), results=4, **g.pick({}, {"axis": 3}))
    flat = g.inner("Reshape", "x", [0, 4, -1])
    boxes, scores = g.inner("Transpose", flat, perm=[0, 2, 1]), g.inner("Sin", flat)
    limits = [g.pick(2, 50)], floats(0.1), floats(-0.5)
    g.output("NonMaxSuppression", boxes, scores, *limits, center_point_box=g.pick(0, 1))


def recurrences(g):
    operator, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4), ("LSTM", 4))
    direction = g.pick("forward", "reverse", "bidirectional")
    ways, size = 1 + (direction == "bidirectional"), g.pick(3, 18)
    steps = g.inner("Transpose", g.inner("ReduceSum", "x", [3], keepdims=0), perm=[2, 0, 1])
    shorter = g.inner("Expand", g.inner("Sub", g.size(2), [2]), g.size(0))
    lengths = g.pick("", g.inner("Cast", shorter, to=onnx.TensorProto.INT32))
    first = g.inner("Expand", g.noise(ways, 1, size), g.join([1], g.size(0), [1]))
    rows = gates * size
    operands = [steps, g.noise(ways, rows, 4) / 2, g.noise(ways, rows, size) / size]
    operands += [g.pick("", g.noise(ways, 2 * rows)), lengths, g.pick("", first)]
    attributes = {"hidden_size": size, "direction": direction} | g.pick({}, {"clip": 0.7})
    if operator == "GRU":
        attributes["linear_before_reset"] = g.pick(0, 1)
    if operator == "LSTM":
        operands += [g.pick("", first), g.pick("", g.noise(ways, 3 * size))]
        attributes["input_forget"] = g.pick(0, 0, 1)
        attributes["activations"] = ["Sigmoid", g.pick("Tanh", "Relu"), "Tanh"] * ways
    g.output(operator, *operands, results=2 + (operator == "LSTM"), **attributes)


def transforms(g):
    signal, flat = g.inner("Reshape", "x", [0, -1, 1]), g.inner("Flatten", "x")
    window = g.inner(
        g.pick("HannWindow", "HammingWindow", "BlackmanWindow"), 8, periodic=g.pick(0, 1)
    )
    g.output("STFT", flat, 2, window)
    g.output("STFT", signal, g.pick(1, 3), window, onesided=g.pick(0, 1))
    spectrum = g.inner("DFT", g.inner("Unsqueeze", "x", [4]), axis=g.pick(1, 2, 3))
    g.output("DFT", spectrum, axis=g.pick(2, 3), inverse=g.pick(0, 1))


EMPTY = [(0, 3, 2), (2, 0, 3), (1, 2, 0)]
SMALL = [(1, 1, 1), (2, 1, 4), (3, 7, 5)]
LARGE = [(1, 5, 5), (2, 6, 9), (1, 11, 8)]
# The family, how many times to draw it, and the sizes N, H and W at which it is valid.
FAMILIES = [
    (slices, 12, EMPTY + SMALL),
    (constant_pads, 6, EMPTY + SMALL),
    (copied_pads, 8, LARGE),
    (broadcasts, 5, EMPTY + SMALL),
    (reductions, 8, EMPTY + SMALL),
    (reshapes, 4, SMALL),
    (pools, 6, [(0, 5, 5), *LARGE]),
    (convolutions, 8, [(0, 5, 5), *LARGE]),
    (transposed_convolutions, 8, LARGE),
    (resizes, 10, [(1, 2, 3), *LARGE]),
    (early_resizes, 5, LARGE),
    (grids, 8, LARGE),
    (regions, 4, LARGE),
    (einsums, 5, SMALL),
    (normalisations, 4, SMALL),
    (attentions, 5, SMALL),
    (quantised, 3, SMALL),
    (run_time_axes, 1, SMALL[1:]),
    (scatters, 6, SMALL),
    (selections, 3, SMALL),
    (recurrences, 10, LARGE),
    (transforms, 2, LARGE),
]


def feeds(sizes):
    return [{"x": noise(n, 4, h, w)} for n, h, w in sizes]


def drawn(families, seed):
    g = Graph(seed)
    for family in families:
        family(g)
    return g.model()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("family", "draws", "sizes"), FAMILIES, ids=[f[0].__name__ for f in FAMILIES]
)
def test_a_family_agrees_with_onnx_runtime(tenlo, family, draws, sizes, seed):
    engines = ["interpreted", "compiled"] if len(SEEDS) > 1 else ["interpreted"]
    tenlo.agrees(drawn([family] * draws, seed), *feeds(sizes), engines=engines, atol=1e-4)


def test_a_sample_agrees_when_compiled(tenlo):
    families = [resizes, selections, recurrences]
    tenlo.agrees(drawn(families, 0), *feeds(LARGE[:2]), engines=["compiled"], atol=1e-4)


def test_log_softmax_keeps_a_loss_that_is_smaller_than_a_step_of_1(tenlo):
    model = parse("g (float[2] x) => (y) { y = LogSoftmax(x) }")
    y = tenlo.run(model, {"x": floats(0, -30)}, "--interpret")["y"]
    np.testing.assert_allclose(y, [-np.exp(-30), -30], rtol=1e-6)


def test_a_scale_means_the_fraction_that_it_rounds(tenlo):
    model = parse('g (float[N] x) => (y) <float[1] s = {0.7}> { y = Resize(x, "", s) }')
    assert tenlo.run(model, {"x": noise(10)}, "--interpret")["y"].shape == (7,)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_bytes_are_resized_linearly(tenlo, dtype):
    b = Batch()
    x = b.input(integers(dtype, 1, 2, 5, 4))
    for scales in floats(1, 1, 2, 4), floats(1, 1, 0.5, 1):
        b.case("Resize", x, "", scales, mode="linear")
    tenlo.agrees(b.model(), b.feed, engines=["interpreted"])


@pytest.mark.parametrize("size", ["100", "n"])
def test_a_scale_gives_the_size_that_its_product_in_floats_does(tenlo, size):
    """0.53 and 1.3 lie well below their fractions, and 0.29 a little."""
    model = parse(f"""g (float[1, {size}] x, float[2] given) => (float[?, ?] a, float[?, ?] b,
        float[?, ?] c, float[?, ?] d, int64[2] seen)
      <float[2] short = {{1, 0.53}}, float[2] wide = {{1, 1.3}}, float[2] near = {{1, 0.29}}> {{
      a = Resize<mode = "linear">(x, "", short)
      b = Resize<mode = "linear">(x, "", wide)
      c = Resize<mode = "linear">(x, "", near)
      d = Resize<mode = "linear">(x, "", given)
      seen = Shape(a)
    }}""")
    lengths = [100, 90, 7] if size == "n" else [100]
    feeds = [{"x": noise(1, length), "given": floats(1, 0.53)} for length in lengths]
    tenlo.agrees(model, *feeds, engines=["interpreted"], atol=1e-4)
    rewritten(tenlo, "opt", model, *feeds)


def test_a_product_that_rounds_up_gives_the_larger_size(tenlo):
    """This many times 441/160 falls short of a whole number by 1/160."""
    b = Batch()
    x, scales = b.input(np.ones((1, 100_119), np.float32)), floats(1, 44100 / 16000)
    for given in scales, b.input(scales):
        b.case("Shape", b.step("Resize", x, "", given))
    tenlo.agrees(b.model(), b.feed, engines=["interpreted"])
    rewritten(tenlo, "opt", b.model(), b.feed, checks=False)


def test_a_huge_step_takes_one_element(tenlo):
    g = Graph(0)
    for step in (INT64.max, INT64.min, 2**40):
        g.output("Slice", "x", [1], [100 if step > 0 else -100], [2], [step])
    x = noise(1, 4, 3, 2)
    for y in tenlo.run(g.model(), {"x": x}, "--interpret").values():
        np.testing.assert_array_equal(y, x[:, :, 1:2])


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("y = PRelu(x, wide)", "input 1 must have at most 4 axes"),
        ("y = Clip(x, pair)", "input 1 must have one element"),
        ("y = LayerNormalization(x, wide)", "input 1 must have at most 4 axes"),
        ("y = BitShift(two, two)", "'direction' is missing"),
        ("y = DepthToSpace<blocksize=0>(x)", "'blocksize' must be given"),
        ("y = SpaceToDepth<blocksize=2>(x)", "axis 2 of input 0"),
        ('y = Einsum<equation="abcd->aa">(x)', "distinct letters"),
        ('y = Einsum<equation="ab,b">(x, pair)', "term 0 of the equation does not fit"),
        ("y = Resize(x)", "either scales or sizes"),
        ('y = Resize(x, "", pair)', "input 2 must have 4 entries"),
        ('y = Resize<axes=[2, 3]>(x, "", pair)', "a scale must be positive"),
        ("y = ConvTranspose<group=0>(x, x)", "at least one group"),
        ("y = GroupNormalization<num_groups=3>(x, pair, pair)", "groups must divide"),
        ("y, z = TopK<axis=0>(x, two)", "from 0 to the size of the axis"),
        ("y = ScatterElements(pair, two, one)", "an index is out of range"),
        ("y = CumSum(pair, two)", "the axis is out of range"),
        (
            "y = AveragePool<kernel_shape=[2, 2], strides=[2, 2], dilations=[2, 2], ceil_mode=1,"
            " count_include_pad=1>(x)",
            "unsupported",
        ),
    ],
)
def test_a_bad_node_is_refused_with_its_cause(tenlo, node, cause):
    constants = "float[1,1,1,1,1] wide = {1}, float[2] pair = {0, 1}, float[1] one = {1}"
    model = parse(
        f"g (float[1,4,3,3] x) => (y) <{constants}, int64[1] two = {{2}}> {{ {node} }}", 21
    )
    assert cause in tenlo.refusal("run", model, "--inputs", {"x": noise(1, 4, 3, 3)}, "--interpret")


def test_a_clip_without_a_bound_stops_at_the_largest_finite_number(tenlo):
    model = parse("g (float[3] x) => (float[3] y) <float low = {0}> { y = Clip(x, low) }")
    tenlo.agrees(model, {"x": np.float32([np.inf, -np.inf, 1])}, engines=["interpreted"])


def test_positions_determinants_and_deformed_taps(tenlo):
    model = parse(
        """g (float[n, 4, 5, 5] x, float[6, 2, 2, 3] w, float[n, 24, 3, 3] offsets, float[6] bias,
              float[n, 12, 3, 3] mask)
          => (float[] top, int64[] rows, float[] same, int64[] columns, float[] det, float[] bent) {
          coarse = Round(x)
          top, rows = MaxPool<kernel_shape = [2, 3], strides = [2, 1], pads = [1, 0, 0, 1]>(coarse)
          same, columns = MaxPool<kernel_shape = [2, 2], dilations = [2, 1], storage_order = 1>(x)
          det = Det(x)
          bent = DeformConv<group = 2, offset_group = 2, strides = [2, 1], pads = [1, 1, 0, 1],
            dilations = [1, 2]>(x, w, offsets, bias, mask)
        }""",
        19,
    )
    shapes = {"x": (2, 4, 5, 5), "w": (6, 2, 2, 3), "offsets": (2, 24, 3, 3), "mask": (2, 12, 3, 3)}
    feed = {name: noise(*shape) for name, shape in shapes.items()} | {"bias": noise(6)}
    tenlo.agrees(model, feed, engines=["interpreted"])


def test_a_deformed_tap_on_a_pixel_reads_only_that_pixel(tenlo):
    model = parse(
        """g (float[1, 1, 3, 999] x, float[1, 2, 3, 999] offsets) => (float[] y)
          <float[1, 1, 1, 1] w = {1}> { y = DeformConv(x, w, offsets) }""",
        19,
    )
    feed = {"x": noise(1, 1, 3, 999), "offsets": np.zeros((1, 2, 3, 999), np.float32)}
    np.testing.assert_array_equal(tenlo.run(model, feed, "--interpret")["y"], feed["x"])


def test_an_empty_list_for_a_window_is_left_out(tenlo):
    plain = parse("g (float[1, 2, 5] x, float[3, 2, 2] w) => (float[] y) { y = Conv(x, w) }")
    feed = {"x": noise(1, 2, 5), "w": noise(3, 2, 2)}
    want = oracle(plain, feed)
    for name in "pads", "strides", "dilations", "kernel_shape":
        plain.graph.node[0].attribute.add(name=name, type=onnx.AttributeProto.INTS)
    assert_same(tenlo.run(plain, feed, "--interpret"), want)


def test_an_lstm_takes_the_hard_sigmoid_of_keras(tenlo):
    graph = """g (float[3, 2, 4] x, float[1, 8, 4] w, float[1, 8, 2] r) => (float[] y) {
      y = LSTM<hidden_size = 2, activations = ["HardSigmoid", "Tanh", "Tanh"],
        activation_alpha = [0.2], activation_beta = [0.5]>(x, w, r) }"""
    feed = {"x": 2 * noise(3, 2, 4), "w": noise(1, 8, 4), "r": noise(1, 8, 2)}
    tenlo.agrees(parse(graph), feed, engines=["interpreted"])
    steeper = parse(graph.replace("0.2", "0.3"))
    assert "unsupported: 'activation_alpha'" in tenlo.refusal("check", steeper)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("kind", ["INT4", "UINT4", "INT2", "UINT2"])
def test_weights_of_under_8_bits_are_dequantised(tenlo, kind, raw):
    bits, number = int(kind[-1]), onnx.TensorProto.DataType.Value(kind)
    weights = np.arange(21).reshape(3, 7) % 2**bits - (kind[0] == "I") * 2 ** (bits - 1)
    model = parse(
        """g () => (float[] y) <float[3] scale = {1, 2, 4}> {
          y = DequantizeLinear<axis = 0>(w, scale, zero) }""",
        25,
    )
    for name, array in ("w", weights), ("zero", weights[:, 0]):
        narrow = array.astype(onnx.helper.tensor_dtype_to_np_dtype(number))
        model.graph.initializer.append(
            onnx.helper.make_tensor(name, number, array.shape, narrow, raw)
        )
    got = tenlo.run(model, {}, "--interpret")["y"]
    np.testing.assert_array_equal(got, (weights - weights[:, :1]) * [[1], [2], [4]])


def test_a_recurrent_layer_takes_halves(tenlo):
    model = parse("""g (float16[3, 2, 4] x, float16[1, 8, 4] w, float16[1, 8, 2] r)
      => (float16[] y, float16[] h) { y, h = LSTM<hidden_size = 2>(x, w, r) }""")
    shapes = {"x": (3, 2, 4), "w": (1, 8, 4), "r": (1, 8, 2)}
    feed = {name: noise(*shape, dtype=np.float16) for name, shape in shapes.items()}
    tenlo.agrees(model, feed, engines=["interpreted"], atol=1e-3)


def test_bfloat16_is_rounded_after_each_operator(tenlo):
    model = parse("""g (float[n, 3] x, float[3, 3] w) => (float[] y) {
      a = Cast<to = 16>(x)
      b = Cast<to = 16>(w)
      c = Mul(a, a)
      d = MatMul(c, b)
      parts = SplitToSequence<keepdims = 0>(d)
      e = ConcatFromSequence<axis = 1, new_axis = 1>(parts)
      y = Cast<to = 1>(e)
    }""")

    def rounded(array):
        bits = array.view(np.uint32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)

    x, w = noise(5, 3), noise(3, 3)
    want = rounded(rounded(rounded(x) ** 2) @ rounded(w)).T
    for flags in ENGINES.values():
        np.testing.assert_array_equal(tenlo.run(model, {"x": x, "w": w}, *flags)["y"], want)
