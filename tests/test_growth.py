"""Small programs on which inference or the Analyzer could work for ever, and must not."""

import functools

import pytest
from harness import build, noise
from onnx.helper import make_node
from test_limits import leash


def write(tenlo, text):
    (tenlo.folder / "program.tl").write_text(text)
    return "program.tl"


def type_of(tenlo, text):
    return tenlo("check", write(tenlo, text), preexec_fn=leash).stdout.strip()


def test_broadcasts_past_what_the_prover_follows_are_still_right(tenlo):
    names = [f"x{i}" for i in range(12)]
    sums = [names[0]] + [f"y{i}" for i in range(1, len(names))]
    nodes = [make_node("Add", [sums[i - 1], names[i]], [sums[i]]) for i in range(1, len(names))]
    model = build(nodes, {x: ("f4", [f"{x}_rows", f"{x}_columns"]) for x in names}, sums[-1:])
    shapes = [(1, 1), (1, 5), (3, 1), (3, 5)]
    mixed = {x: noise(*shapes[i * 7 // 3 % 4], seed=i) for i, x in enumerate(names)}
    single = {x: noise(1, 1, seed=i) for i, x in enumerate(names)}
    tenlo.agrees(model, mixed, single | {"x0": noise(3, 1), "x11": noise(1, 5)})
    wrong = single | {"x0": noise(2, 1), "x11": noise(3, 1)}
    assert "broadcast" in tenlo.refusal("run", model, "--inputs", wrong, "--interpret")


def test_nested_loops_whose_states_grow_are_not_retried_in_every_combination(tenlo):
    body = functools.reduce(
        lambda inner, i: f"for _ in 0..2 with (s{i} = x) {{ {inner}; Concat(s{i}, x, axis=0) }}",
        range(40),
        "x",
    )
    steady = "for _ in 0..2 with (s = x) { Neg(s) }"
    text = f"def main(x: f32[2]) {{ ({body}, {steady}) }}"
    assert type_of(tenlo, text) == "fn(f32[2]) -> (f32[?], f32[2])"


def test_an_int_that_doubles_at_each_step_is_not_written_out(tenlo):
    squares = "".join(f"let a{i + 1} = a{i} * a{i};" for i in range(60))
    text = f"def main(a0: int, x: f32[n]) {{ {squares} let y: f32[a60] = x; y }}"
    run = ["run", write(tenlo, text), "--interpret", "--input", "a0=1", "--input"]
    assert tenlo(*run, "x=[2]", preexec_fn=leash).stdout.strip() == "[2.0]"
    assert "'y' must be" in tenlo.refusal(*run, "x=[2, 3]", preexec_fn=leash)


def test_what_a_full_contract_cannot_take_is_checked_where_it_runs(tenlo):
    where = " and ".join(f"k != {3 * i}" for i in range(1, 1001))
    text = f"def main(x: i64[2], k: int) where {where} {{ element(x, k) }}"
    run = ["run", write(tenlo, text), "--interpret", "--input", "x=[5, 6]", "--input"]
    assert tenlo(*run, "k=1", preexec_fn=leash).stdout.strip() == "6"
    assert "inside the tensor" in tenlo.refusal(*run, "k=2", preexec_fn=leash)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def main(x: f32[n" + " // 2" * 50_000 + "]) { x }", "the limit is 4000"),
        (
            "def main(k: int) where " + " and ".join(f"k != {i}" for i in range(1001)) + " { k }",
            "the limit is 1000",
        ),
    ],
    ids=["chain in a type", "conditions"],
)
def test_it_is_refused(tenlo, text, cause):
    assert cause in tenlo.refusal("check", write(tenlo, text), "--json", preexec_fn=leash)
