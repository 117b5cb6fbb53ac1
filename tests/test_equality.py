"""`tenlo diff` and the hash agree on which programs are alpha-equal."""

import json

import pytest

EQUAL = {
    "bound names": ("fn(a: int) { let b = a + 1; b }", "fn(x: int) { x + 1 }"),
    "a copy": ("def main(x: f32[n]) { let y = x; Neg(y) }", "def main(z: f32[m]) { Neg(z) }"),
    "where a literal is bound": (
        "def main(x: f32[]) { let two = 2.0; Exp(x) * two + two }",
        "def main(x: f32[]) { Exp(x) * 2.0 + 2.0 }",
    ),
    "an annotation": (
        "def main(x: f32[n]) -> f32[n + n] { Concat(x, x, axis=0) }",
        "def main(x: f32[n]) { Concat(x, x, axis=0) }",
    ),
    "private names and order": (
        "def f(a: int) { a + 1 } def g(a: int) { f(a) } def main(x: int) { g(x) }",
        "def main(x: int) { p(x) } def p(a: int) { q(a) } def q(a: int) { a + 1 }",
    ),
    "the order of attributes": (
        "def main(x: f32[2]) { HardSigmoid(x, alpha=1.0, beta=2.0) }",
        "def main(x: f32[2]) { HardSigmoid(x, beta=2.0, alpha=1.0) }",
    ),
    "the order of conditions": (
        "def main(x: f32[n, m]) where n <= 4 and m <= 5 { x }",
        "def main(x: f32[n, m]) where m <= 5 and n <= 4 { x }",
    ),
    "NaN": ("nan", "nan"),
    "binders of a type": ("type forall<a: type> fn(a) -> a", "type forall<b: type> fn(b) -> b"),
}
UNEQUAL = {
    "an unused binding": ("let a = 1; 2", "2"),
    "a shared value": ("fn(x: int) { let a = x + 1; a * a }", "fn(x: int) { (x + 1) * (x + 1) }"),
    "the order of operands": ("fn(a: int, b: int) { a - b }", "fn(a: int, b: int) { b - a }"),
    "free names": ("a", "b"),
    "signed zeros": ("0.0", "-0.0"),
    "the shape of a constant": ("[[1, 2]]", "[[1], [2]]"),
    "an attribute": ("Softmax([[1.0]], axis=0)", "Softmax([[1.0]], axis=1)"),
    "an opset": ("Softmax<11>([[1.0]])", "Softmax([[1.0]])"),
    "a public name": ("pub def f() { 1 }", "pub def g() { 1 }"),
    "a parameter's shape": ("def main(x: f32[n, n]) { 1 }", "def main(x: f32[n, m]) { 1 }"),
    "a condition": ("def main(n: int) where n < 4 { n }", "def main(n: int) where n < 5 { n }"),
    "a kind": ("type forall<a: dim> int", "type forall<a: shape> int"),
}


def compare(tenlo, texts, status):
    """What `diff` prints, and the number of distinct hashes."""
    for name, text in zip("ab", texts, strict=True):
        (tenlo.folder / f"{name}.tl").write_text(text)
    hashes = {json.loads(tenlo("check", f, "--json").stdout)["hash"] for f in ("a.tl", "b.tl")}
    return tenlo("diff", "a.tl", "b.tl", status=status).stdout, len(hashes)


@pytest.mark.parametrize("case", EQUAL)
def test_this_makes_no_difference(tenlo, case):
    assert compare(tenlo, EQUAL[case], status=0) == ("", 1)


@pytest.mark.parametrize("case", UNEQUAL)
def test_this_makes_a_difference(tenlo, case):
    printed, hashes = compare(tenlo, UNEQUAL[case], status=1)
    assert hashes == 2
    assert "the first differs" in printed


def test_the_first_difference_is_shown_in_both_files(tenlo):
    texts = [
        "def main(x: f32[2]) {\n  let y = Exp(x);\n  Neg(y)\n}",
        "def main(x: f32[2]) { Abs(Exp(x)) }",
    ]
    printed, _ = compare(tenlo, texts, status=1)
    assert "a.tl:3:3" in printed
    assert "b.tl:1:23" in printed


def test_analyze_gives_valid_json_for_any_annotation_and_refuses_unknown_facts(tenlo):
    (tenlo.folder / "a.tl").write_text('def main(x: int) { let y @note("a", "b") = x + 1; y }')
    facts = json.loads(tenlo("analyze", "a.tl", "--facts", "note,type,live", "--json").stdout)
    assert facts["main"]["y"] == {"note": '"a", "b"', "type": "int", "live": True}
    assert "unknown fact 'nothing'" in tenlo.refusal("analyze", "a.tl", "--facts", "nothing")
