"""`bitpack` stores tensors of few values as words, and changes no result."""

import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from harness import ENGINES, ROOT, assert_same, build, noise, oracle
from test_random_programs import write

node = onnx.helper.make_node
EXACT = {"rtol": 0, "atol": 0}

# The body of a `main` that binds y, and y's bits and values, if it has a layout.
LAYOUTS = {
    "mask": ("let y = x > 0.0", (1, [False, True])),
    "choice": ("let y = Where(x > 0.0, 1.0, -1.0)", (1, [-1, 1])),
    "scaled": ("let y = Cast(x > 0.0, to=f32) * 2.0 - 1.0", (1, [-1, 1])),
    "sum": ("let y = Cast(x > 0.0, to=f32) + Cast(x > 1.0, to=f32)", (2, [0, 1, 2])),
    "rounding": ("let y = Where(x > 0.0, 3.0, 7.0) * 0.1", None),
    "sign": ("let y = Sign(k)", (2, [-1, 0, 1])),
    "real-sign": ("let y = Sign(x)", (4, [-1, -0.0, 0, 1, "nan"])),
    "clipped": ("let y = Clip(k, i32(-8), i32(7))", (4, list(range(-8, 8)))),
    "one-too-many": ("let y = Clip(k, i32(-8), i32(8))", None),
    "padded": ("let y = Pad(Where(x > 0.0, 1.0, -1.0), [0, 0, 0, 8])", (2, [-1, 0, 1])),
    "loop": (
        "let y = for i in 0..n with (s = Cast(x > 0.0, to=f32)) { -s }",
        (2, [-1, -0.0, 0, 1]),
    ),
    "growing": ("let y = for i in 0..n with (s = Cast(x > 0.0, to=f32)) { s + 1.0 }", None),
    "no-fixed-axis": ("let y = ReduceSum(x, [1], keepdims=0) > 0.0", None),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(tenlo, name):
    body, want = LAYOUTS[name]
    source = write(tenlo, f"def main(x: f32[n, 64], k: i32[n, 64]) {{ {body}; y }}")
    facts = json.loads(tenlo("analyze", source, "--facts", "layout", "--json").stdout)["main"]["y"]
    got = facts.get("layout")
    assert bool(got) == bool(want)
    if want:
        assert (got["bits"], len(got["values"])) == (want[0], len(want[1]))
        assert set(got["values"]) == set(want[1])


def test_users_choose_the_axis_and_the_word(tenlo):
    source = write(
        tenlo,
        """def main(x: f32[64, 64], at: i64[n]) {
             let left = Cast(x > 0.0, to=f32); let right = Cast(x > 1.0, to=f32);
             let rows = x > 2.0; let columns = x > 3.0; let alone = Cast(x > 4.0, to=f32);
             (MatMul(left, right), MatMul(x, alone),
              Gather(rows, at), Gather(columns, at, axis=1)) }""",
    )
    facts = json.loads(tenlo("analyze", source, "--facts", "layout", "--json").stdout)["main"]
    want = {"left": (1, "i32"), "right": (0, "i32"), "rows": (1, "u8"), "columns": (0, "u8")}
    want["alone"] = (0, "u8")
    assert {k: (facts[k]["layout"]["axis"], facts[k]["layout"]["word"]) for k in want} == want


def pick(values, *shape, dtype="f"):
    return np.random.default_rng(shape).choice(np.array(values, dtype), shape)


def packed(tenlo, model):
    tenlo("opt", model, "--passes", "bitpack", "--verify-each", "-o", "packed.tl")
    return (tenlo.folder / "packed.tl").read_text()


class Graph:
    """Independent cases in one model, so that it is compiled once."""

    def __init__(self):
        self.nodes, self.weights, self.inputs, self.outputs, self.feed = [], {}, {}, [], {}

    def add(self, operator, *operands, **attributes):
        names = [
            self.constant(x) if isinstance(x, np.ndarray | np.generic) else x for x in operands
        ]
        self.nodes.append(node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, array):
        self.weights[name := f"w{len(self.weights)}"] = array
        return name

    def input(self, array, *shape):
        name = f"x{len(self.inputs)}"
        self.inputs[name], self.feed[name] = (array.dtype, shape or array.shape), array
        return name

    def either(self, levels, array, *shape, dtype="f"):
        is_positive = self.add("Greater", self.input(array, *shape), np.float32(0))
        return self.add("Where", is_positive, *np.array(levels, dtype))

    def show(self, operator, *operands, **attributes):
        self.outputs.append(self.add(operator, *operands, **attributes))

    def model(self):
        return build(self.nodes, self.inputs, self.outputs, self.weights)


def test_products_of_bits_are_exact(tenlo):
    g = Graph()
    for depth, a, b in [(64, [1, -1], [1, -1]), (100, [0, 1], [1, -1]), (33, [-3, 5], [0, 2])]:
        g.show("MatMul", g.either(a, noise(7, depth), "N", depth), pick(b, depth, 70))
    both = g.either([0, 1], noise(2, 3, 40, 40))
    g.show("MatMul", both, both)
    g.show("MatMul", g.either([1, -1], noise(2, 1, 5, 96)), g.either([1, 1], noise(3, 96, 17)))
    signs = g.either([1, -1], noise(5, 128))
    g.show("Gemm", signs, pick([1, -1], 9, 128), noise(9).round(), transB=1)
    g.show("MatMul", signs, g.add("Cast", pick([1, -1], 128, 64, dtype="i1"), to=1))
    g.outputs.append(signs)
    small = g.add("Cast", g.either([1, -1], noise(4, 64)), to=onnx.TensorProto.INT8)
    g.show("MatMulInteger", small, pick([1, -1], 64, 20, dtype="i1"))
    text = packed(tenlo, g.model())
    assert not re.search(r"= (MatMul|Gemm)", text)
    want = oracle(g.model(), g.feed)
    for flags in ENGINES.values():
        assert_same(tenlo.run("packed.tl", g.feed, *flags), want, **EXACT)
    tenlo("opt", "packed.tl", "--passes", "bitpack", "--verify-each", "-o", "twice.tl")
    assert_same(tenlo.run("twice.tl", g.feed, "--interpret"), want, **EXACT)


@pytest.mark.parametrize("levels", [[0.1, -0.1], [0, 1, 2], [3001, -3001], [1, np.inf]])
def test_a_product_that_counting_would_change_stays(tenlo, levels):
    g = Graph()
    g.show("MatMul", g.either([3, -3], noise(3, 2048)), pick(levels, 2048, 8))
    assert "BitMatMul" not in packed(tenlo, g.model())


def few_valued():
    g, rows = Graph(), np.int64([3, 0, 62, 3])
    codebook = [*noise(13), np.nan, np.inf, -0.0]
    g.show("Gather", pick(codebook, 63, 100), g.input(rows))
    g.show("Gather", pick([1, 2, 3], 64, 256, dtype="i1"), g.input(rows), axis=1)
    g.show("Where", pick([True, False], 128, 130, dtype="?"), g.input(noise(130)), np.float32(7))
    g.show("Mul", pick([0.5, 0.25], 90, 96, dtype="f2"), g.input(noise(96).astype("f2")))
    g.show("MatMul", g.input(noise(3, 64).round(), "N", 64), pick([-2, -1, 0, 1], 64, 80))
    g.show("Conv", g.input(noise(1, 64, 4, 4).round()), pick([-1, 1], 64, 64, 1, 1))
    return g


def test_weights_of_few_values_are_stored_small_and_come_back_whole(tenlo):
    g = few_valued()
    text, want = packed(tenlo, g.model()), oracle(g.model(), g.feed)
    assert text.count("UnpackBits") == len(g.outputs)
    for flags in ENGINES.values():
        assert_same(got := tenlo.run("packed.tl", g.feed, *flags), want, **EXACT)
        assert (np.signbit(got["t0"]) == np.signbit(want["t0"])).all()
    lowered = tenlo("compile", "packed.tl", "-o", "out", "--print-after", "lower").stderr
    assert "tl_rt_conv" in lowered
    stored = (tenlo.folder / "out/model.weights").stat().st_size - 64 * 64 * 4
    assert stored < sum(array.nbytes for array in g.weights.values()) // 7


def test_a_model_stays_standard_onnx(tenlo):
    g = few_valued()
    tenlo(
        "opt",
        g.model(),
        "--passes",
        "bitpack",
        "--verify-each",
        "-o",
        out := tenlo.folder / "out.onnx",
    )
    onnx.checker.check_model(out, full_check=True)
    assert_same(oracle(out, g.feed), oracle(g.model(), g.feed), **EXACT)
    assert out.stat().st_size < g.model().ByteSize() * 0.6


def test_masks_and_signs_that_are_stored_are_packed(tenlo):
    source = write(
        tenlo,
        """def main(x: f32[n, 50], y: f32[3, 1, 1]) -> (a: f32[3, n, 50], b: f32[3, n, 50]) {
             let mask = x > 0.5; let signs = Sign(x);
             (Where(mask, y, 0.0), y / signs) }""",
    )
    assert packed(tenlo, source).count("UnpackBits") == 2
    x, y = noise(5, 50), noise(3, 1, 1)
    x[0, :4] = 0, -0.0, np.nan, -np.inf
    with np.errstate(divide="ignore"):
        want = {"a": np.where(x > 0.5, y, 0), "b": y / np.where(x == 0, x, np.sign(x))}
    for flags in ENGINES.values():
        assert_same(tenlo.run("packed.tl", {"x": x, "y": y}, *flags), want, **EXACT)


def test_the_binary_network_is_the_same_with_a_25th_of_the_weights(tenlo):
    subprocess.run(
        [sys.executable, ROOT / "examples/binary.py", path := tenlo.folder / "net.onnx"], check=True
    )
    assert packed(tenlo, path).count("BitMatMul") == 3
    feed = {"pixels": noise(9, 784)}
    assert_same(tenlo.run("packed.tl", feed, "--threads", "2"), oracle(path, feed), **EXACT)
    tenlo("compile", "packed.tl", "-o", "out")
    assert 25 * (tenlo.folder / "out/model.weights").stat().st_size < path.stat().st_size


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("UnpackBits(w, [1.0, 2.0], axis=0, size=33)", "just enough words"),
        ("UnpackBits(w, [1.0, 2.0, 3.0], axis=0, size=32)", "2, 4 or 16"),
        ("UnpackBits(w, [1.0, 2.0], axis=2, size=32)", "axis"),
        ("BitMatMul(w, w)", "i32"),
    ],
)
def test_words_that_do_not_fit_are_refused(tenlo, call, words):
    assert words in tenlo.refusal("check", write(tenlo, f"def main(w: u8[4, 4]) {{ {call} }}"))
