"""Programs of the language, interpreted and compiled."""

import json
import re

import numpy as np
import pytest
from harness import ENGINES, ROOT, SANITIZE
from test_folder import STRICT, call, compiled

PROGRAMS = ROOT / "tests/programs"


def inputs(**literals):
    return [word for name, value in literals.items() for word in ("--input", f"{name}={value}")]


def program(tenlo, text):
    (path := tenlo.folder / f"program{next(tenlo.numbers)}.tl").write_text(text)
    return path


def test_every_form_prints_what_it_should(tenlo):
    path = PROGRAMS / "everything.tl"
    expected = re.findall(r"\S  # (.*)", path.read_text())
    feed = inputs(n=5, yes="true", x=[[1, 2], [0, -3], [4, 0]])
    for engine in ENGINES.values():
        assert tenlo("run", path, *feed, *engine).stdout.splitlines() == expected

    # The other branches, and empty tensors.
    for x in [np.zeros((0, 2), np.float32), np.float32([[-1, -2]])]:
        feed = ["--inputs", {"x": x}, *inputs(n=3, yes="false")]
        command = ["run", path, *feed]
        assert tenlo(*command).stdout == tenlo(*command, "--interpret").stdout


@pytest.mark.parametrize("engine", [[], ["--interpret"]])
def test_a_failure_says_where_and_why_and_keeps_what_was_printed(tenlo, engine):
    def run(which, n, status):
        feed = inputs(which=which, n=n, x=[1, 2, 3])
        return tenlo("run", PROGRAMS / "failures.tl", *feed, *engine, status=status)

    for which, good, result, bad, words in [
        (0, 3037000499, 3037000499**2, 3037000500, ["line 8", "overflow", "n = 3037000500"]),
        (1, -2, -4, 0, ["line 9", "division by zero"]),
        (2, 99990, 99990, 10**9, ["line 2", "too deep", "100000"]),
        (3, 3, 0, 2, ["line 11", "size = 3", "size = 2"]),
        (4, 3, 0, 4, ["line 12", "numbers of elements", "n = 4"]),
        (5, -3, 0, 3, ["line 13", "index 3 is out of range"]),
        (6, 3, 0, 2, ["line 14", "2", "3"]),
        (7, 9, 9, 10, ["n = 10"]),
        (10, 1, 0, 2**32, ["line 17", "overflow"]),
        (9, 3 - 2**63, 2 - 2**63, -(2**63), ["overflow"]),
    ]:
        assert run(which, good, 0).stdout.splitlines()[-1] == str(result)
        failed = run(which, bad, 1)
        assert failed.stdout == ("" if which == 9 else f"{which}\n")
        assert all(word in failed.stderr for word in words), failed.stderr
    assert "line 16" in run(8, 0, 1).stderr
    assert "which >= 0" in run(-1, 0, 1).stderr.replace("0 <= which", "which >= 0")


def test_the_inputs_of_a_program_can_be_fixed(tenlo):
    source = program(
        tenlo,
        """def main(rate: int, on: bool, bias: f32[2], x: f32[?, 2]) {
             if on and rate == 16 { x + bias } else { Exp(x) } }""",
    )
    flags = ["--const", "rate=16", "--const", "on=true", "--const", "bias=[1, 2]", "--dim", "x:0=1"]
    feed = inputs(x=[[3, 4]], rate=16)
    assert tenlo("run", source, *flags, *feed).stdout == "[[4.0, 6.0]]\n"
    assert "fixed to another" in tenlo.refusal("run", source, *flags, *inputs(x=[[3, 4]], rate=8))
    assert "== 1" in tenlo.refusal("run", source, *flags, *inputs(x=[[3, 4], [5, 6]]))
    tenlo("opt", source, *flags, "-o", "small.tl", "--verify-each")
    small = (tenlo.folder / "small.tl").read_text()
    assert "Add" in small and "Exp" not in small and "rate" not in small
    for flag, cause in [("bias=[1]", "of that type"), ("x=[[1, 2]]", "sizes that are numbers")]:
        assert cause in tenlo.refusal("check", source, "--const", flag)
    assert "no input has an axis" in tenlo.refusal("check", source, "--dim", "x:2=1")
    source = program(tenlo, "def main(n: int) -> int where n > 0 { n }")
    assert "unsupported" in tenlo.refusal("check", source, "--const", "n=1")


def test_main_takes_tuples_and_sizes_that_are_expressions(tenlo, engine):
    source = program(
        tenlo,
        """def main(p: (int, f32[?]), odd: i32[2*k + 1], s: shape[k, 2]) -> int {
             print((k, p.1, s));
             if p.0 == 0 { 0 } else { k + main((p.0 - 1, p.1), odd, s) } }""",
    )
    feed = inputs(**{"p.0": 1, "p.1": [7], "s": [2, 2]})
    printed = tenlo("run", source, *feed, *inputs(odd=[1, 2, 3, 4, 5]), *engine).stdout
    assert printed == "(2, [7.0], [2, 2])\n" * 2 + "2\n"
    assert "odd_0 = 4" in tenlo.refusal("run", source, *feed, *inputs(odd=[1, 2, 3, 4]), *engine)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def f(a: int) { a }", "no 'main'"),
        ("let a: int = b; a", "free variables"),
        ("def main(f: fn(int) -> int) { f(1) }", "cannot be given 'f'"),
        ("def main(x: f32[a * b]) { x }", "dimension 'a'"),
        (
            "def f<A: type>(a: A, k: int) -> int { if k == 0 { 0 } else { f(ref(a), k - 1) } }"
            "def main() { f(1, 2) }",
            "too many types",
        ),
    ],
)
def test_what_cannot_run_is_refused(tenlo, text, words):
    assert words in tenlo.refusal("run", program(tenlo, text), "--interpret")


def test_results_can_be_saved_and_timed(tenlo):
    source = program(tenlo, "def main(n: int, x: f32[m]) { print(n); (n + m, NonZero(x)) }")
    saved = tenlo.run(source, {"n": np.array(2), "x": np.float32([0, 3])})
    assert {name: value.tolist() for name, value in saved.items()} == {
        "result.0": 4,
        "result.1": [[1]],
    }
    assert json.loads(tenlo("bench", source, "--seconds", "0.01", "--json").stdout)["runs"] >= 3


def test_memory_is_given_back_as_it_goes_and_after_any_failure(tenlo):
    text = (PROGRAMS / "memory.tl").read_text()
    # A wide parameter gives the recursive function a frame as large as a tensor that is padded.
    types, values = ", ".join(["int"] * 520), ", ".join(["i"] * 520)
    text = text.replace("k: int) -> f32[?] {", f"k: int, w: ({types})) -> f32[?] {{ print(w);")
    text = text.replace("k - 1)", "k - 1, w)").replace("i % 3)", f"i % 3, ({values}))")
    folder = compiled(tenlo, program(tenlo, text))
    assert "It needs `allocate`" in (folder / "model.h").read_text()
    sources = [ROOT / "tests/count_allocations.c", "model.c"]
    call(folder, "gcc", *SANITIZE, "-iquote.", *sources, "-lm", "-pthread")
    call(folder, "./a.out")


def test_branches_and_loops_of_known_sizes_need_no_allocator(tenlo):
    source = program(
        tenlo,
        """def step(t: f32[a]) { Relu(t) + 1.0 }
           def main(n: int, x: f32[m]) {
             let (t, k) = while k < n + 2 with (t = x, k = 0) {
               (if k % 2 == 0 { step(t) } else { t * t }, k + 1) };
             (t, k) }""",
    )
    folder = compiled(tenlo, source)
    assert "It allocates nothing" in (folder / "model.h").read_text()
    call(folder, "make", STRICT)
    assert call(folder, "./example", "1").stdout == "result.0 [1]: 1.12891\nresult.1 []: 2\n"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_code_has_no_warnings_allocator_or_globals(tenlo, compiler):
    folder = compiled(tenlo, PROGRAMS / "everything.tl")
    call(folder, compiler, "-std=c11", "-Wall", "-Wextra", "-Werror", "-c", "model.c")
    rows = [line.split()[-2:] for line in call(folder, "nm", "model.o").stdout.splitlines()]
    assert not {"malloc", "calloc", "realloc", "free"} & {name for _, name in rows}
    assert not [name for kind, name in rows if kind in "bBC"]
