"""The solver's facts and the passes made from them. TENLO_SEEDS is as in test_random_programs."""

import json
import re
import subprocess

import numpy as np
import pytest
from harness import TENLO, parse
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
