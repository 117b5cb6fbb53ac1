"""The solver's facts and the passes made from them. TENLO_SEEDS is as in test_random_programs."""

import itertools
import json
import re
import subprocess

import numpy as np
import onnx
import pytest
import standard
from harness import TENLO, build, parse
from random_programs import INPUTS, program
from test_random_programs import SEEDS, assert_prints_alike, write

OURS = "direct-calls,sccp,dead-stores,drop-clamps,dead-values"
STEPS = "def inc(v: int) { v + 1 } def dec(v: int) { v - 1 }"

FACTS = {
    "while": ("def main() { let y = while i < 10 with (i = 0) { i + 1 }; y }", [10, 10]),
    "countdown": ("def main() { let y = while i > 0 with (i = 90) { i - 1 }; y }", [0, 0]),
    "counter": ("def main(n: int) { for i in 0..n with (y = 0) { y + 1 } }", [0, None]),
    "clamp": ("def main(x: int) { let y = if x < 10 { max(x, 0) } else { 10 }; y }", [0, 10]),
    "relation": (
        "def main(a: int, b: int) { if a < b { let y = b - a; y } else { 1 } }",
        [1, None],
    ),
    "fields": ("def f(p: (int, int)) { p.1 } def main(x: int) { let y = f((x, 4)); y }", [4, 4]),
    "last-store": ("def main() { let r = ref(1); store(r, 7); let y = load(r); y }", [7, 7]),
    "public": ("pub def f(v: int) { v } def main() { let y = f(1); y }", [None, None]),
    "negative-extent": (
        "def main(x: int) { let s: shape[?] = shape(x); match_cast(s, shape[k]); let y = k; y }",
        [None, None],
    ),
    "size": (
        "def main(x: bool[n]) { match_cast(NonZero(x), i64[1, k]); let y = k; y }",
        [0, None],
    ),
    "written-wrong": ("def main(x: int) { let y @range([0, 0]) = x % 5; y }", [0, 4]),
    "nan": ("def main(x: f32[n]) { let y = Clip(x, 0.0, 6.0); y }", [0, 6, "nan"]),
    "wrapping": ("def main(x: u8[n]) { let y = x + u8(1); y }", [0, 255]),
    "callee": (
        f"{STEPS} def main() {{ let r = ref(inc); if 1 > 2 {{ store(r, dec) }} else {{ () }};"
        "let y = load(r); y(1) }",
        ["inc"],
    ),
    "dead": ("def f(a: int, b: int) { a } def main(x: int) { let y = x + 2; f(x, y) }", False),
    "backward": ("def main(y: f32[?, ?], w: f32[8, 3]) { MatMul(Relu(y), w) }", "f32[?, 8]"),
    "through-a-cast": (
        "def f(t: f32[n], c: bool) -> f32[?] { if c { t } else { Concat(t, t, axis=0) } }"
        "def main(x: f32[n], c: bool) { let y = f(x, c); match_cast(y, f32[6]) }",
        "f32[6]",
    ),
}
KEYS = {"callee": "callees", "dead": "live", "backward": "type", "through-a-cast": "type"}

# A program, and what the passes make of it, if they may change it at all.
REWRITES = {
    "passed-only-to-itself": (
        "def f(a: int, b: int) -> () { print(a); f(a, b) } def main(x: int) { f(x, x) }",
        "def f(a: int) -> () { print(a); f(a) } def main(x: int) { f(x) }",
    ),
    "unused-result": (
        "def f(a: int, b: int) { (a, b) } def main(x: int, y: int) { f(x, y).0 }",
        "def f(a: int) { a } def main(x: int, y: int) { f(x) }",
    ),
    "loop-state": (
        "def main(n: int) { (for i in 0..n with (a = 0, b = 1) { (a + i, b * 2) }).0 }",
        "def main(n: int) { for i in 0..n with (a = 0) { a + i } }",
    ),
    "branch-result": (
        "def main(x: int) { (if x < 0 { (x + 1, x * 2) } else { (x, x * 3) }).1 }",
        "def main(x: int) { if x < 0 { x * 2 } else { x * 3 } }",
    ),
    "guard": (
        "def main(x: int) { if x < 10 { if x < 100 { 1 } else { 2 } } else { 3 } }",
        "def main(x: int) { if x < 10 { 1 } else { 3 } }",
    ),
    "overwritten": (
        "pub def main(r: ref[int]) { store(r, 1); store(r, 2) }",
        "pub def main(r: ref[int]) { store(r, 2) }",
    ),
    "one-callee": (
        "def inc(v: int) { v + 1 } def main(x: int) { let r = ref(inc); load(r)(x) }",
        "def inc(v: int) { v + 1 } def main(x: int) { inc(x) }",
    ),
    "clamps": (
        "def main(x: f32[n]) { Relu(Clip(Sigmoid(x), 0.0, 1.0)) }",
        "def main(x: f32[n]) { Sigmoid(x) }",
    ),
    "nan-takes-the-other-side": (
        "def main(x: f32[n], z: f32[n]) { let r = Relu(x); Where(r >= 0.0, r, z) }",
        None,
    ),
    "public-signature": ("pub def f(a: int, b: int) { a } def main(x: int) { f(x, 7) }", None),
    "address-taken": ("def f(a: int, b: int) { a } def main() { f }", None),
    "uncalled-loop": ("def f(n: int) { for i in 0..n { print(i) } } def main() { 1 }", None),
    "alias": (
        "pub def main(r: ref[int], q: ref[int]) { store(r, 1); print(load(q)); store(r, 2) }",
        None,
    ),
    "read-by-a-closure": (
        "def main(x: int) { let r = ref(x); let f = fn() { load(r) }; store(r, x + 1); f }",
        None,
    ),
    "counter-from-0": (
        "def main(n: int) { for i in 0..n with (s = 0) { if s == 0 { s + 5 } else { s + 1 } } }",
        "def main(n: int) { for i in 0..n with (s = 0) { if s == 0 { 5 } else { s + 1 } } }",
    ),
}


@pytest.mark.parametrize("name", FACTS)
def test_fact(tenlo, name):
    (text, want), key = FACTS[name], KEYS.get(name, "range")
    report = tenlo("analyze", write(tenlo, text), "--facts", key, "--json").stdout
    assert json.loads(report)["main"]["y"][key] == want


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(tenlo, name):
    text, want = REWRITES[name]
    tenlo("opt", write(tenlo, text), "--passes", OURS, "--verify-each", "-o", "got.tl")
    tenlo("diff", "got.tl", write(tenlo, want or text, "want.tl"))


@pytest.mark.parametrize("seed", SEEDS)
def test_passes_keep_what_a_generated_program_prints(tenlo, seed):
    source, inputs = write(tenlo, program(seed)), INPUTS[seed % len(INPUTS)]
    want = tenlo("run", source, "--interpret", *inputs).stdout
    for passes in ["dead-values", OURS]:
        tenlo("opt", source, "--passes", passes, "--verify-each", "-o", "after.tl")
        assert_prints_alike(tenlo("run", "after.tl", "--interpret", *inputs).stdout, want, passes)


@pytest.mark.parametrize("seed", SEEDS)
def test_facts_are_true_of_what_the_interpreter_sees_in_any_order_of_work(seed):
    text = program(seed).replace("def main(", "pub def subject(" if seed % 2 else "def subject(")
    text += """def main() {
      print(subject(5, [1.0, -2.0], [[1.0, 2.0, 3.0], [0.0, -1.0, 4.0]]));
      print(subject(-3, [3.0], [[2.0, -2.0, 1.0]]));
      0.0 }"""
    lists = ["", "anf,inline,cse,dce", "partial-eval,fuse-ops", OURS]
    command = [TENLO.parent / "tests/check_facts", text, *lists]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 1000


def test_a_clamped_position_needs_no_check(tenlo):
    for low, checks in [(0, False), (-9, True)]:
        model = parse(f"""g (float[5] x, int64[N] at) => (float[N] y)
            <int64 low = {{{low}}}, int64 high = {{4}}>
            {{ clamped = Clip(at, low, high)  y = Gather(x, clamped) }}""")
        feed = {"x": np.arange(5, dtype=np.float32), "at": np.array([-2, 3, 70])}
        flags = ["--inputs", feed, "--print-after", "simplify-indices"]
        done = tenlo("run", model, *flags)
        assert ("in_range" not in done.stderr) == checks


def test_why_leads_from_a_bound_to_the_table_that_sets_it(tenlo):
    model = parse("""g (float[N, 2] x) => (float[N, 2] y)
        <float[3, 2] table = {1, 2, 3, 4, 5, 6}, int64[1] zero = {0}>
        { size = Shape<end = 1>(x)  rows = Slice(table, zero, size)
          y = Concat<axis = 1>(x, rows) }""")
    model.graph.output[0].ClearField("type")
    chain = tenlo("analyze", model, "--why", "N").stdout
    assert re.search(r"@range\(\[0, 3\]\).*Concat.*rows.*table: f32\[3, 2\]", chain, re.S), chain


def test_why_follows_the_users_names_and_lines(tenlo):
    source = write(tenlo, "def main(x: int) {\nlet low = x % 8;\nlet y = low + 1;\nprint(y * 2) }")
    chain = tenlo("analyze", source, "--facts", "range,live", "--why", "y").stdout
    assert re.search(r"\[1, 8\].*line 3.*low.*\[0, 7\].*line 2.*print, line 4", chain, re.S), chain
    assert "no value" in tenlo.refusal("analyze", source, "--facts", "live", "--why", "z")


def hide(model, names):
    """Puts these constants behind a choice, so that what follows has a range and is not folded."""
    model.graph.input.append(onnx.helper.make_tensor_value_info("c", onnx.TensorProto.BOOL, []))
    for each in model.graph.initializer:
        if (name := each.name) in names:
            each.name = f"{name}/constant"
            model.graph.node.insert(
                0, onnx.helper.make_node("Where", ["c", *[each.name] * 2], [name])
            )


def assert_within_ranges(tenlo, model, values):
    """Returns how many of the values have a range that is narrower than a float's."""
    facts = json.loads(tenlo("analyze", model, "--facts", "range", "--json").stdout)["main"]
    bounded = 0
    for name, array in values.items():
        low, high, *nan = facts[name].get("range", [None, None, "nan"])
        for x in array.ravel().tolist():
            inside = (low is None or low <= x) and (high is None or x <= high)
            assert nan if x != x else inside, (name, x, facts[name])
        bounded += low is not None or high is not None
    return bounded


def test_the_ranges_of_elements_hold_the_results_that_the_standard_expects(tenlo):
    chosen = [
        case
        for case in standard.cases()
        if len(case.model.graph.node) == 1
        and re.match(
            "test_(arg|cast|clip|gather|hard|max|m[io]|pad|re[dl]|s[hilq]|tri|wh)", case.name
        )
        and sum(array.size for array in case.feed.values()) < 200
    ]
    bounded = 0
    for _, batch in itertools.groupby(sorted(chosen, key=standard.opset_of), standard.opset_of):
        model, feed = standard.merged(batch := list(batch))
        del model.graph.input[:]
        model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in feed.items())
        hide(model, {f"{case.name}/{next(iter(case.feed))}" for case in batch})
        want = {f"{case.name}/{k}": v for case in batch for k, v in case.want.items()}
        bounded += assert_within_ranges(tenlo, model, want)
    assert bounded > 100


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i4", "i8"])
def test_the_ranges_of_elements_hold_at_the_ends_of_their_type(tenlo, dtype):
    unary, binary = ["Abs", "Sign", "Relu"], ["Add", "Sub", "Mul", "Max", "Min", "Less", "Equal"]
    if dtype[0] == "f":
        most, least = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
        edges = [-np.inf, -most, -3, -least, 0, least, 0.1, 2.5, most, np.inf, np.nan]
        unary += ["Sqrt", "Exp", "Tanh", "Erf", "Cos", "Round", "Sigmoid", "HardSwish", "Softsign"]
        unary += ["Reciprocal", "Softplus", "Elu", "LeakyRelu", "ReduceSum", "ReduceMax"]
        binary += ["Div"]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        edges = [low, low // 2 + 1, max(low, -1), 0, 1, 7, high // 2, high - 1, high]
        binary += ["BitwiseAnd", "Div", "Mod"]
    rng, nodes, weights = np.random.default_rng(0), [], {}
    for i in range(40):
        a, b = (np.array([edges[k] for k in rng.integers(len(edges), size=2)], dtype) for _ in "ab")
        weights |= {f"a{i}": a.reshape(2, 1), f"b{i}": b}
        for name in unary + binary:
            if name not in ("Div", "Mod") or dtype[0] == "f" or b.min() > 0:
                operands = [f"a{i}", f"b{i}"][: 1 + (name in binary)]
                nodes.append(onnx.helper.make_node(name, operands, [f"{name}{i}"]))
        for to in ["FLOAT16", "FLOAT", "UINT8", "INT64", "BOOL"]:
            code = getattr(onnx.TensorProto, to)
            nodes.append(onnx.helper.make_node("Cast", [f"a{i}"], [f"{to}{i}"], to=code))
    model = build(nodes, {}, [each.output[0] for each in nodes], weights)
    hide(model, weights)
    values = tenlo.run(model, {"c": np.array(True)}, "--interpret")
    assert assert_within_ranges(tenlo, model, values) > 300


WEIGHTS = "w: f32[8, 2], c: bool"
# The parameters and the body of a `main` with `x: f32[n]`, and its contract.
CONTRACTS = {
    "cast": ("", "let y: f32[?] = x; match_cast(y, f32[6])", ["n == 6"]),
    "both-branches": (WEIGHTS, "if c { MatMul(x, w) } else { Relu(MatMul(x, w)) }", ["n == 8"]),
    "one-branch": (WEIGHTS, "if c { MatMul(x, w) } else { [1.0, 2.0] }", []),
    "the-weaker-bound": (
        "c: bool",
        'if c { check(n <= 4, "a"); x } else { check(n <= 9, "b"); x }',
        ["n <= 9"],
    ),
    "after-a-branch": (
        "c: bool",
        "match_cast(if c { Concat(x, x, axis=0) } else { Pad(x, [0, 3]) }, f32[6])",
        ["n == 3"],
    ),
    "either-input": ("z: f32[m], c: bool", "match_cast(if c { x } else { z }, f32[6])", []),
    "a-loop-that-runs": (WEIGHTS, "for i in 0..3 { print(MatMul(x, w)) }", ["n == 8"]),
    "a-loop-that-may-not": (f"{WEIGHTS}, k: int", "for i in 0..k { print(MatMul(x, w)) }", []),
    "a-closure": (WEIGHTS, "let f = fn() { MatMul(x, w) }; if c { f() } else { [0.0, 0.0] }", []),
}


@pytest.mark.parametrize("name", CONTRACTS)
def test_what_every_run_needs_later_joins_the_contract(tenlo, name):
    params, body, want = CONTRACTS[name]
    source = write(tenlo, f"def main(x: f32[n]{params and ', '}{params}) {{ {body} }}")
    assert json.loads(tenlo("shapes", source, "--json").stdout)["contract"] == want


def test_what_both_branches_of_a_model_need_joins_its_contract(tenlo):
    model = parse("""g (bool c, float[N] x, float[8, 2] w) => (float[2] y) { y = If(c) <
        then_branch = a () => (float[2] t) { t = MatMul(x, w) },
        else_branch = b () => (float[2] u) { m = MatMul(x, w)  u = Relu(m) }> }""")
    assert json.loads(tenlo("shapes", model, "--json").stdout)["contract"] == ["N == 8"]


TWO_HEADS = """def main(x: f32[n], w: f32[8, 2]) -> (scores: f32[2], total: f32[]) {
  dataflow { let hidden = Relu(x); let sum = ReduceSum(hidden, keepdims=0); output sum; }
  let (a, b) = for i in 0..n with (a = 0, b = 1) { (a + i, b * 1000000) };
  (MatMul(x, w), sum) }"""


def test_outputs_prune_a_program_and_loosen_its_contract(tenlo):
    source, feed = (
        write(tenlo, TWO_HEADS),
        {"x": np.float32([1, -2, 3]), "w": np.zeros((8, 2), "f")},
    )
    assert "n == 8" in tenlo.refusal("run", source, "--inputs", feed, "--interpret")
    got = tenlo.run(source, feed, "--outputs", "total,hidden,a,total", "--interpret")
    assert {k: v.tolist() for k, v in got.items()} == {"total": 4, "hidden": [1, 0, 3], "a": 3}
    tenlo("opt", source, "--outputs", "a", "--verify-each", "-o", "out.tl")
    assert not re.search("MatMul|Relu|1000000", (tenlo.folder / "out.tl").read_text())
    assert "output 'i'" in tenlo.refusal("shapes", source, "--outputs", "i")
    recursive = write(tenlo, "def main(k: int) -> int { let j = k - 1; main(j) }")
    assert "nothing calls" in tenlo.refusal("shapes", recursive, "--outputs", "j")


def test_the_default_pipeline_follows_values_through_calls_and_references(tenlo):
    text = """def f(a: int, b: int) -> () { print(a); if a < 0 { () } else { f(a - 1, b) } }
        pub def g(r: ref[int], x: int) { %s }"""
    before = (
        "store(r, 1); store(r, 2); let y = while i < x % 1 + 500 with (i = 0) { i + 1 }; f(x, y)"
    )
    tenlo("opt", write(tenlo, text % before), "--verify-each", "-o", "out.tl")
    after = (tenlo.folder / "out.tl").read_text()
    assert after.count("store(") == 1
    assert "def f(a: int)" in after


def test_memory_is_free_again_once_the_tuple_or_the_call_that_had_it_is_done(tenlo):
    rounds = """let p = again((Exp(t), k)); let t = stop_fusion(Neg(p.0));""" * 6
    source = write(
        tenlo,
        f"""def again(p: (f32[64], int)) -> (f32[64], int) {{
              if p.1 > 0 {{ again((p.0, p.1 - 1)) }} else {{ p }} }}
            def main(t: f32[64], k: int) {{ {rounds} t }}""",
    )
    feed = {"t": np.linspace(-1, 1, 64, dtype="f"), "k": np.array(2)}
    done = tenlo("run", source, "--inputs", feed, "-o", "got.npz", "--print-after", "plan-memory")
    assert int(re.search(r"@workspace\((\d+)\)", done.stderr)[1]) == 2 * 64 * 4
    want = feed["t"]
    for _ in range(6):
        want = -np.exp(want)
    np.testing.assert_allclose(np.load(tenlo.folder / "got.npz")["result"], want, 1e-5)
