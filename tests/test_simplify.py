"""What each rewrite of `tenlo opt` does, and where it must not fire, against ONNX Runtime."""

import contextlib
import itertools
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import assert_same, build, nodes_in, nodes_of, noise, oracle, parse, rewritten
from random_chains import random_chain

node = onnx.helper.make_node
END = 2**63 - 1
REJECTED = (
    onnxruntime.capi.onnxruntime_pybind11_state.Fail,
    onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument,
    onnxruntime.capi.onnxruntime_pybind11_state.RuntimeException,
)


def simplify(tenlo, model, *flags):
    return rewritten(tenlo, "opt", model, flags=flags)


def operators(model):
    return " ".join(each.op_type for each in nodes_of(model.graph))


def assert_agree(result, model, feeds, **tolerance):
    """On each feed that the original takes, of which there must be one."""
    taken = 0
    for feed in feeds:
        want = None
        with contextlib.suppress(*REJECTED):
            want = oracle(model, feed)
        if want is not None:
            assert_same(oracle(result, feed), want, **tolerance)
            taken += 1
    assert taken


def feeds_at(model, sizes):
    """Noise at every choice of the sizes for the named dimensions."""
    shapes = {v.name: v.type.tensor_type.shape.dim for v in model.graph.input}
    names = sorted({dim.dim_param for dims in shapes.values() for dim in dims} - {""})
    for chosen in itertools.product(sizes, repeat=len(names)):
        size = dict(zip(names, chosen, strict=True))
        yield {
            k: noise(*(size.get(d.dim_param, d.dim_value) for d in v)) for k, v in shapes.items()
        }


def small(inputs, rank, body, opset=18):
    """A model with the one output y."""
    return parse(f"g ({inputs}) => (float[{', '.join('?' * rank)}] y) {{ {body} }}", opset)


def ints(name, *numbers):
    return f"{name} = Constant<value = int64[{len(numbers)}] {{{str(list(numbers))[1:-1]}}}>() "


def real(name, number):
    return f"{name} = Constant<value = float {{{number}}}>() "


def weights(name, *shape):
    numbers = ", ".join(f"{number:.3f}" for number in abs(noise(*shape)).flat)
    return f"{name} = Constant<value = float[{str(list(shape))[1:-1]}] {{{numbers}}}>() "


SLICES = ints("zero", 0) + ints("one", 1) + ints("two", 2) + ints("last", -1) + ints("end", END)
REWRITES = {
    "slices of two axes": (
        small("float[n, m] x", 2, SLICES + "t = Slice(x, one, end) y = Slice(t, zero, last, one)"),
        "Slice",
    ),
    "slices of one axis": (
        small("float[n] x", 1, SLICES + "t = Slice(x, one, last) y = Slice(t, one, last)"),
        "Slice",
    ),
    "a slice counted from the end of a clamped one": (
        small("float[n] x", 1, SLICES + "t = Slice(x, zero, two) y = Slice(t, zero, last)"),
        "Slice Slice",
    ),
    "a slice up to a computed size": (
        small("float[n] x", 1, SLICES + "size = Shape(x) y = Slice(x, one, size)"),
        "Slice",
    ),
    "a squeezed slice": (
        small("float[n, 3] x", 1, SLICES + "t = Slice(x, one, two, one) y = Squeeze(t, one)"),
        "Gather",
    ),
    "concats of one axis": (
        small("float[n] x, float[0] e", 1, "t = Concat<axis=0>(x, x) y = Concat<axis=-1>(t, e, x)"),
        "Concat",
    ),
    "a concat that is empty on another axis": (
        small("float[0, 0] x, float[0, 3] z", 2, "t = Neg(x) y = Concat<axis=1>(t, z)"),
        None,
    ),
    "a transposition between reshapings": (
        small(
            "float[n, 2, m, 4] x",
            4,
            ints("tail", 2, 4)
            + ints("open", -1)
            + """rows = Shape<start = 2>(x) flat = Concat<axis = 0>(open, rows)
            a = Reshape(x, flat) b = Transpose<perm = [0, 2, 1]>(a)
            first = Shape<end = 1>(x) last = Shape<start = 2, end = 3>(x)
            target = Concat<axis = 0>(first, tail, last) y = Reshape(b, target)""",
        ),
        "Transpose",
    ),
    "transpositions around pointwise work": (
        small("float[n, m] x", 2, "a = Transpose(x) b = Tanh(a) y = Transpose(b)"),
        "Tanh",
    ),
    "a reduction that is unsqueezed": (
        small(
            "float[n, m] x",
            2,
            "t = ReduceSum<axes = [1], keepdims = 0>(x) y = Unsqueeze<axes = [1]>(t)",
            opset=11,
        ),
        "ReduceSum",
    ),
    "an expansion by fixed amounts": (
        small(
            "float[n, 1] x",
            2,
            ints("three", 3)
            + "a = Shape<end = 1>(x) b = Concat<axis=0>(a, three) y = Expand(x, b)",
        ),
        "Expand",
    ),
    "an expansion that broadcasting repeats": (
        small("float[n, 1] x, float[n, m] z", 2, "s = Shape(z) t = Expand(x, s) y = Mul(t, z)"),
        "Mul",
    ),
    "rows flattened for a Gemm": (
        small(
            "float[n, m, 2] x",
            3,
            weights("w", 2, 2)
            + weights("b", 2)
            + "f = Flatten<axis = 2>(x) t = Gemm(f, w, b) s = Shape(x) y = Reshape(t, s)",
        ),
        "Shape Flatten Gemm Reshape",  # for n = 2 and m = 0, the target's 0 copies the 2 columns
    ),
    "rows flattened for a Gemm, with literal zeros": (
        small(
            "float[n, m, 2] x",
            3,
            weights("w", 2, 2)
            + weights("b", 2)
            + """f = Flatten<axis = 2>(x) t = Gemm(f, w, b) s = Shape(x)
            y = Reshape<allowzero = 1>(t, s)""",
        ),
        "MatMul Add",
    ),
    "empty rows that change in number": (
        small(
            "float[2, 3, 4] x, float[4, n] w",
            3,
            ints("rows", 5, 7)
            + """f = Flatten<axis = 2>(x) t = MatMul(f, w) width = Shape<start = 1>(w)
            s = Concat<axis = 0>(rows, width) y = Reshape<allowzero = 1>(t, s)""",
        ),
        None,
    ),
    "a transposed matrix": (
        small("float[n, 2] x", 2, "t = Transpose(x) y = MatMul(x, t)"),
        "Gemm",
    ),
    "a batch norm after a transposed convolution": (
        small(
            "float[n, 2, m] x",
            3,
            weights("w", 2, 3, 2)
            + weights("p", 3)
            + "dead = Constant<value = float[3] {0, 1e-20, -2}>() "
            + "t = ConvTranspose(x, w) y = BatchNormalization(t, dead, p, p, p)",
        ),
        "ConvTranspose",
    ),
    "padding of an average": (
        small(
            "float[n, 1, 4] x",
            3,
            ints("pads", 0, 0, 1, 0, 0, 2)
            + "t = Pad(x, pads) y = AveragePool<kernel_shape=[3]>(t)",
        ),
        "AveragePool",
    ),
    "padding of an average that may be all there is": (
        small(
            "float[1, 1, n] x",
            3,
            ints("pads", 0, 0, 1, 0, 0, 2)
            + "t = Pad(x, pads) y = AveragePool<kernel_shape=[3]>(t)",
        ),
        "Pad AveragePool",
    ),
    "padding of a convolution": (
        small(
            "float[1, 1, n] x",
            3,
            ints("pads", 0, 0, 1, 0, 0, 2)
            + weights("w", 2, 1, 2)
            + "t = Pad(x, pads) y = Conv(t, w)",
        ),
        "Conv",
    ),
    "factors in a row": (
        small("float[n] x", 1, real("six", 6.0) + "t = Div(x, six) u = Mul(six, t) y = Tanh(u)"),
        "Tanh",
    ),
    "factors of a size": (
        small(
            "float[n] x",
            1,
            real("a", 41.0)
            + "s = Shape(x) f = Cast<to = 1>(s) t = Div(f, a) u = Mul(t, a) y = Floor(u)",
        ),
        "Shape Cast Div Mul Floor",
    ),
    "slices that take a whole axis": (
        small(
            "float[n, 3] x",
            2,
            SLICES
            + """b = Slice(x, last, end, one) a = Slice(x, zero, two, one)
            c = Slice(x, one, two, one) y = Sum(a, b, c)""",
        ),
        "Split Slice Sum",
    ),
    "slices that leave a gap": (
        small(
            "float[n, 3] x",
            2,
            SLICES + "a = Slice(x, zero, one, one) b = Slice(x, two, end, one) y = Sub(a, b)",
        ),
        "Slice Slice Sub",
    ),
    "negations": (
        small(
            "float[n] x",
            1,
            real("c", 3.0)
            + """a = Neg(x) b = Mul(c, a) d = Tanh(b) e = Mul(d, c) f = Neg(e) g = Add(a, f)
            h = Less(g, x) i = Not(h) y = Where(i, g, x)""",
        ),
        "Mul Tanh Mul Sub Less Where",
    ),
    "a softmax between transpositions": (
        small(
            "float[n, 2, m] x",
            3,
            "a = Transpose<perm = [1, 2, 0]>(x) b = Softmax(a) y = Transpose<perm = [2, 0, 1]>(b)",
        ),
        "Softmax",
    ),
    "an old softmax over other axes": (
        small("float[n, 2, 3] x", 3, "a = Transpose(x) b = Softmax(a) y = Transpose(b)", opset=11),
        "Transpose Softmax Transpose",
    ),
    "the count of elements": (
        small("float[n, m, 3] x", 0, "t = Size(x) y = Cast<to = 1>(t)"),
        "Size Cast",
    ),
    "a height and a width, both doubled": (
        small(
            "float[2, n, m] x",
            2,
            ints("two", 2) + "s = Shape<start = 1>(x) t = Mul(s, two) y = ConstantOfShape(t)",
        ),
        "Shape Mul ConstantOfShape",
    ),
    "arithmetic on whole shapes": (
        small(
            "float[n, m] x",
            2,
            ints("size", 3, 4)
            + ints("two", 2)
            + """s = Shape(x) most = Max(s, size) gap = Sub(most, s)
            before = Div(gap, two) after = Sub(gap, before) pads = Concat<axis = 0>(before, after)
            y = Pad(x, pads)""",
        ),
        "Shape Max Sub Div Sub Concat Pad",
    ),
    # The original runs on these at sizes where a stricter reading would say that it cannot.
    "a computed size of 0 that copies": (
        small(
            "float[n, 6] x, float[m] z",
            1,
            ints("open", -1)
            + """s = Shape(z) target = Concat<axis = 0>(s, open) t = Reshape(x, target)
            u = Shape(t) y = Cast<to = 1>(u)""",
        ),
        None,
    ),
    "a computed size of -1": (
        small(
            "float[n] x, float[m] z",
            1,
            ints("two", 2)
            + "s = Shape(z) d = Sub(s, two) t = Reshape<allowzero = 1>(x, d) "
            + "u = Shape(t) y = Cast<to = 1>(u)",
        ),
        None,
    ),
    "a window that does not fit": (
        small(
            "float[1, 1, n] x",
            1,
            "t = MaxPool<kernel_shape = [4], strides = [2]>(x) s = Shape(t) y = Cast<to = 1>(s)",
        ),
        None,
    ),
    "sizes that wrap in i32": (
        small(
            "float[n] x",
            1,
            """large = Constant<value = int32 {1500000000}>() zero = Constant<value = int32 {0}>()
            s = Shape(x) t = Cast<to = 6>(s) u = Mul(t, large) v = Less(u, zero)
            y = Cast<to = 1>(v)""",
        ),
        None,
    ),
}


@pytest.mark.parametrize("name", REWRITES)
def test_a_rewrite_fires_only_where_it_is_right(tenlo, name):
    model, left = REWRITES[name]
    result = simplify(tenlo, model)
    assert_agree(result, model, feeds_at(model, [0, 1, 2, 3, 5]))
    if left is not None:
        assert sorted(operators(result).split()) == sorted(left.split())


@pytest.mark.parametrize("first", range(0, 60, 10))
def test_random_chains_agree_at_every_size_that_they_take(tenlo, first):
    for seed in range(first, first + 10):
        model, feeds = random_chain(seed, least_size=0)
        result = simplify(tenlo, model)
        assert nodes_in(result).total() <= nodes_in(model).total(), seed
        assert_agree(result, model, feeds[::2] + feeds[13:14], atol=1e-4)


ZERO = real("zero", 0.0) + real("one", 1.0) + real("minus", -1.0) + "t = Add(x, zero) "
LOOP = """three = Constant<value = int64 {3}>()
u = Loop(three, , t) <body = step (int64 i, bool go, float[n] a) => (bool on, float[n] b) {
  on = Identity(go) b = %s(a) }> y = Exp(u)"""


@pytest.mark.parametrize(
    ("rest", "goes"),
    [
        ("y = Exp(t)", True),
        ("u = Tanh(t) v = Mul(u, x) y = Sub(one, v)", True),
        ("y = Softmax(t)", True),
        ("u = Pow(t, one) y = Abs(u)", True),
        (LOOP % "Neg", True),
        ("y = Neg(t)", False),
        ("u = Reciprocal(t) y = Exp(u)", False),
        ("u = Sqrt(t) v = Pow(u, minus) y = Exp(v)", False),
        ("u = Exp(t) y = Div(u, t)", False),
        (LOOP % "Reciprocal", False),
    ],
)
def test_adding_zero_goes_only_where_no_sign_matters(tenlo, rest, goes):
    model = small("float[n] x", 1, ZERO + rest)
    result = simplify(tenlo, model, "--exact")
    assert ("Add" not in operators(result).split()) == goes
    feed = {"x": np.float32([-0.0, 0.0, 2])}
    assert oracle(result, feed)["y"].tobytes() == oracle(model, feed)["y"].tobytes()


def test_exact_folds_only_what_every_runtime_rounds_alike(tenlo):
    body = weights("w", 60) + "a = Sqrt(w) b = Erf(a) c = Abs(b) y = Add(x, c)"
    model, feed = small("float[60] x", 1, body), {"x": noise(60)}
    assert operators(simplify(tenlo, model)) == "Add"
    result = simplify(tenlo, model, "--exact")
    assert operators(result) == "Erf Abs Add"
    assert oracle(result, feed)["y"].tobytes() == oracle(model, feed)["y"].tobytes()


def test_exact_keeps_the_integers_that_come_from_such_reals(tenlo):
    body = weights("w", 60) + real("large", 1e9) + ints("one", 1)
    body += """a = Exp(w) b = Mul(a, large) c = Cast<to = 7>(b) d = Add(c, one)
    e = Cast<to = 1>(d) y = Add(x, e)"""
    model, feed = small("float[60] x", 1, body), {"x": noise(60)}
    result = simplify(tenlo, model, "--exact")
    assert oracle(result, feed)["y"].tobytes() == oracle(model, feed)["y"].tobytes()
    assert "Exp" in operators(result)


def test_small_quantised_weights_stay_quantised(tenlo):
    body = "q = Constant<value = int8[2, 2] {1, 2, 3, 4}>() " + real("scale", 0.5)
    body += "w = DequantizeLinear(q, scale) t = Neg(w) u = MatMul(x, t) y = Mul(u, scale)"
    result = simplify(tenlo, small("float[3, n, 2] x", 3, body))
    assert operators(result) == "DequantizeLinear Neg MatMul Mul"


def test_a_weight_that_is_only_cut_up_is_folded(tenlo):
    nodes = [
        node("Slice", ["w", "zero", "half"], ["top"]),
        node("Slice", ["w", "half", "whole"], ["bottom"]),
        node("Concat", ["bottom", "top"], ["swapped"], axis=0),
        node("Slice", ["v", "zero", "most"], ["early"]),
        node("Slice", ["v", "one", "whole"], ["late"]),
        node("Concat", ["x", "swapped", "early", "late"], ["y"], axis=0),
    ]
    bounds = {"zero": [0], "one": [1], "half": [40], "most": [79], "whole": [80]}
    tables = {"w": noise(80, 80), "v": noise(80, 80, seed=1)}
    model = build(nodes, {"x": ("f4", ["n", 80])}, ["y"], bounds | tables)
    result = simplify(tenlo, model)
    assert operators(result) == "Slice Slice Concat"
    assert_agree(result, model, [{"x": noise(1, 80)}])


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.int64])
def test_large_constants_fold_to_the_same_bits(tenlo, dtype):
    table = (noise(5, 70, 1, 9) * 30).astype(dtype)
    nodes = [
        node("Transpose", ["table"], ["turned"], perm=[3, 2, 0, 1]),
        node("Slice", ["other", "last", "first", "one", "last"], ["reversed"]),
        node("Div", ["reals", "column"], ["divided"]),
        node("Sub", ["number", "divided"], ["lowered"]),
    ]
    given = {"table": table, "other": table[1:], "last": [-1], "first": [-END], "one": [1]}
    given |= {"reals": noise(40, 3, 11), "column": noise(40, 1, 1), "number": np.float32(3)}
    model = build(nodes, {}, ["turned", "reversed", "lowered"], given)
    result = simplify(tenlo, model)
    assert not operators(result)
    assert_same(oracle(result, {}), oracle(model, {}), rtol=0, atol=0)


def test_what_is_folded_past_the_budget_leaves_no_file_behind(tenlo):
    table = np.arange(9 * 2**20, dtype=np.int64).reshape(-1, 1024)
    model = build([node("Transpose", ["table"], ["y"])], {}, ["y"], {"table": table})
    (folded,) = simplify(tenlo, model).graph.initializer
    assert np.array_equal(onnx.numpy_helper.to_array(folded), table.T)
    assert sorted(path.name for path in tenlo.folder.iterdir()) == ["model0.onnx", "out.onnx"]


def test_sizes_that_are_computed_in_reals_go_only_where_they_cannot_round(tenlo):
    body = real("three", 3.0) + real("half", 0.5) + real("least", 2.0)
    body += """s = Shape(x) f = Cast<to = 1>(s) third = Div(f, three) up = Ceil(third)
    part = Mul(up, half) rest = Sub(f, part) kept = Clip(rest, least) size = Cast<to = 7>(kept)
    y = ConstantOfShape(size)"""
    model = small("float[n] x", 1, body)
    assert "Ceil" in operators(simplify(tenlo, model))
    result = simplify(tenlo, model, "--assume", "n <= 4096")
    assert "Ceil" not in operators(result)
    assert_agree(result, model, feeds_at(model, range(12)))


# The flags that onnxsim has.


def layers():
    body = weights("w", 3, 2, 1) + weights("p", 3) + ints("shape", 3, 200)
    body += """minus = Neg(w) c = Conv(x, minus) b = BatchNormalization(c, p, p, p, p)
    y = Identity(b) fill = ConstantOfShape(shape) z = MatMul(other, fill)"""
    head = "g (float[n, 2, 4] x, float[n, 3] other) => (float[n, 3, 4] y, float[n, 200] z)"
    return parse(f"{head} {{ {body} }}")


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ([], "Conv MatMul"),
        (["--no-large-tensor"], "Conv ConstantOfShape MatMul"),
        (["--no-large-tensor", "3KB"], "Conv MatMul"),
        (["--skip-constant-folding"], "Neg Conv BatchNormalization ConstantOfShape MatMul"),
        (["--skip-optimization"], "Conv BatchNormalization Identity MatMul"),
        (["--skip-optimization", "fuse_bn_into_conv"], "Conv BatchNormalization MatMul"),
        (["--skip-optimization", "nop", "extract_constant_to_initializer"], "Conv MatMul"),
        (["--skip-optimization", "cse", "drop-no-ops"], "Conv Identity MatMul"),
    ],
)
def test_flags_choose_the_rewrites(tenlo, flags, left):
    result = simplify(tenlo, layers(), *flags)
    assert operators(result) == left
    assert_agree(result, layers(), feeds_at(layers(), [2]))


def shapes_of(values):
    return [[d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in values]


def test_an_overwritten_shape_reaches_the_outputs_and_the_axes_of_its_name(tenlo):
    graph = simplify(tenlo, layers(), "--overwrite-input-shape", "x:5,-1,7").graph
    assert shapes_of(graph.input) == [[5, 2, 7], [5, 3]]
    assert shapes_of(graph.output) == [[5, 3, 7], [5, 200]]
    graph = simplify(tenlo, layers(), "--overwrite-input-shape", "x:5,2,4", "other:1,3").graph
    assert shapes_of(graph.input) == [[5, 2, 4], [1, 3]]
    alone = small("float[n] x", 1, "y = Neg(x)")
    assert shapes_of(simplify(tenlo, alone, "--overwrite-input-shape", "9").graph.input) == [[9]]


def test_an_unused_output_goes_with_what_it_required(tenlo):
    body = ints("pair", 2) + "z = Reshape(x, pair) s = Shape(x) y = Cast<to = 1>(s)"
    model = parse(f"g (float[n] x, float[1] idle) => (float[1] y, float[2] z) {{ {body} }}")
    result = simplify(tenlo, model, "--unused-output", "z")
    assert_same(oracle(result, {"x": noise(7), "idle": noise(1)}), {"y": np.float32([7])})


def test_a_default_is_folded_only_when_asked(tenlo):
    graph = "g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {2}>"
    model = parse(graph + "{ t = Neg(w) y = Add(x, t) }")
    assert operators(simplify(tenlo, model)) == "Sub"
    result = simplify(tenlo, model, "--constant-defaults", "--check", "1", "--interpret")
    assert (operators(result), len(result.graph.input)) == ("Add", 1)


def test_weights_are_external_when_asked(tenlo):
    product = [node("MatMul", ["x", "w"], ["y"])]
    model = build(product, {"x": ("f4", [1, 64])}, ["y"], {"w": noise(64, 64)})
    result = simplify(tenlo, model, "--save-as-external-data")
    assert (tenlo.folder / "out.onnx").stat().st_size < 1000
    assert_agree(result, model, feeds_at(model, []))


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--overwrite-input-shape", "1,2,4"], 1, "the model has 2 inputs"),
        (["--overwrite-input-shape", "x:1,2"], 1, "input 'x': it has 3 axes, not 2"),
        (["--overwrite-input-shape", "w:1"], 1, "unknown input 'w'"),
        (["--overwrite-input-shape", "x:1,,2"], 2, "bad value 'x:1,,2'"),
        (["--unused-output", "b"], 1, "unknown output 'b'"),
        (["--unused-output", "y", "z"], 1, "output 'z' is the only one left"),
        (["--skip-optimization", "magic"], 1, "cannot skip 'magic'"),
        (["--no-large-tensor", "1 ton"], 2, "bad value '1 ton'"),
        (["--check", "-1"], 2, "bad value '-1'"),
        (["3", "4"], 2, "expected one model"),
    ],
)
def test_a_bad_flag_writes_nothing(tenlo, flags, status, message):
    assert message in tenlo("opt", layers(), "out.onnx", *flags, status=status).stderr
    assert not (tenlo.folder / "out.onnx").exists()


def test_the_check_passes_a_right_result(tenlo):
    done = tenlo("opt", layers(), "out.onnx", "3", "--interpret", "--time-passes")
    assert done.stderr.count("make-splits") == 1
    assert "gives the original's results" in done.stderr
    counts = Counter({row.split()[0]: int(row.split()[2]) for row in done.stdout.splitlines()[1:]})
    assert +counts == {"Conv": 1, "MatMul": 1, "total": 2}


def test_the_check_finds_a_result_that_rounding_has_changed(tenlo):
    """The Conv's result is lost beside the first number, unless the two numbers are added first."""
    body = weights("w", 1, 1, 1) + real("huge", 1e9) + "c = Conv(x, w) t = Add(c, huge) "
    model = small("float[n, 1, m] x", 3, body + "y = Sub(t, huge)")
    flags = ["--check", "2", "--interpret"]
    before = (path := tenlo.save(model)).read_bytes()
    message = tenlo.refusal("opt", path, path, *flags)
    assert path.read_bytes() == before and list(tenlo.folder.iterdir()) == [path]
    assert "differs from the original: element 0 of output 'y'" in message
    tenlo("opt", model, "out.onnx", *flags, "--exact")
