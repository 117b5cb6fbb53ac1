"""The `.tl` text: how it is read, how its faults are shown, and that each stage parses back."""

import json
import resource

import numpy as np
import pytest
from harness import EXAMPLE, assert_same, build, noise, oracle
from onnx.helper import make_node


def write(tenlo, text, name="program.tl"):
    path = tenlo.folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def reprinted(tenlo, source, passes="dedup"):
    tenlo("opt", source, "--passes", passes, "-o", "printed.tl")
    return (tenlo.folder / "printed.tl").read_text()


def test_one_run_shows_each_error_with_its_line_and_a_caret(tenlo):
    text = "def f(x: int) {\n\tlet a = x +;\n  let b = (a, 1;\n  b + c\n}\ndef main( { 1 }\n"
    assert tenlo.refusal("check", write(tenlo, text)).removeprefix("tenlo: ").splitlines() == [
        "program.tl:2:13: expected an expression, but found ';'",
        "  \tlet a = x +;",
        "  \t           ^",
        "program.tl:3:16: expected ',' or ')', but found ';'",
        "    let b = (a, 1;",
        "                 ^",
        "program.tl:4:7: unknown name 'c'",
        "    b + c",
        "        ^",
        "program.tl:6:11: expected a name, but found '{'",
        "  def main( { 1 }",
        "            ^",
    ]


def test_one_run_shows_several_type_errors_but_not_their_echoes(tenlo):
    text = "let a = 1 + true;\nlet b = a * 2;\nlet c = Relu(3);\n(b, Neg(c))"
    message = tenlo.refusal("check", write(tenlo, text))
    assert message.count("program.tl:") == 2
    assert "program.tl:1:11" in message
    assert "program.tl:3:9" in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "the text ends"),
        ("9223372036854775808", "64 bits"),
        ("[[1], [2, 3]]", "differ in length"),
        ("i8([300])", "does not fit i8"),
        ('check(true, "open)', "does not end"),
        ('%"a\\q"', "bad escape"),
        ("1 \x00 2", "0x00"),
        ("Frobnicate(1.0)", "unsupported operator 'Frobnicate'"),
        ("Relu<3>(1.0)", "unsupported opset"),
        ("Transpose([1], perm=[0], perm=[0])", "given twice"),
        ("def f() { 1 }\ndef f() { 2 }", "defined twice"),
        ("tenlo 2;\n1", "version 1"),
        ('weights "../secret";\n1', "this file's folder"),
        ('f32[2](stored "0000000000000000" at 0)', "no 'weights' line"),
        ("def main() { !literal(bits=0) }", "expected an expression"),
        ("let n = 2; [n, 3]", "use shape("),
        ("def f<T: dtype>(x: T[1]) { Cast(x, to=T) }", "expected a constant"),
        ("type f32[" + "1, " * 13 + "]", "rank"),
    ],
)
def test_bad_text_is_refused_with_its_cause(tenlo, text, words):
    assert words in tenlo.refusal("check", write(tenlo, text))


def test_line_ends_a_byte_order_mark_and_tabs_change_nothing(tenlo):
    text = "# caf\u00e9\ndef main(n: int) {\n  let a = n + 1; # one more\n  a\n}\n"
    plain = write(tenlo, text, "plain.tl")
    for other in (text.replace("\n", "\r\n"), text.replace("\n", "\r"), "\ufeff" + text):
        tenlo("diff", plain, write(tenlo, other.replace("  ", "\t")))
    assert "UTF-16" in tenlo.refusal("check", write(tenlo, text.encode("utf-16")))


def test_signs_bind_as_in_python(tenlo):
    sums = ["-7 // 2", "-a % 4", "a - b - 2", "a * b // 2 % 5", "-a * -b", "abs(b - a * 3)"]
    tests = ["not a < b == 3", "0 <= a < 10 < b", "a > b or b > 0 and a < 0", "not a > 1 or a > 2"]
    tuple_of_all = "(" + ", ".join(sums + tests) + ")"
    source = write(tenlo, f"def main(a: int, b: int) {{ {tuple_of_all} }}")
    printed = tenlo("run", source, "--input", "a=7", "--input", "b=3", "--interpret").stdout
    assert printed.strip() == str(eval(tuple_of_all, {"a": 7, "b": 3})).lower()


def test_a_remainder_of_tensors_has_the_divisors_sign_generic_or_not(tenlo):
    text = "def rest<T: dtype>(a: T[2], b: T[]) { a % b }\n"
    text += "([7.0, -7.0] % 2.0, rest([7.0, -7.0], 2.0), [7, -7] % i64(2))"
    reals, ints = (np.array([7.0, -7.0]) % 2).tolist(), (np.array([7, -7]) % 2).tolist()
    assert tenlo("run", write(tenlo, text), "--interpret").stdout.strip() == str(
        (reals, reals, ints)
    )


def test_a_failure_quotes_what_was_written(tenlo):
    text = "def main(x: int) { if x > 0 { check(x * 2 < 7); 1 } else { 10 // (x + 3) } }"
    run = ["run", write(tenlo, text), "--interpret", "--input"]
    assert "a check, which requires x*2 < 7" in tenlo.refusal(*run, "x=4")
    assert "zero in 10 // (x + 3); here x + 3 = 0" in tenlo.refusal(*run, "x=-3")


def test_what_a_select_skips_is_skipped_after_printing_too(tenlo):
    """With a size of 0, Reshape must not divide by it to find one that is -1."""
    text = """def main(x: f32[2, n], s: i64[2], k: int) {
      (Shape(Reshape(x, s)), lazy(k != 0 and 10 // k > 1), lazy(select(k == 0, 7, 10 % k)))
    }"""
    reprinted(tenlo, write(tenlo, text), "infer-type")
    inputs = ["--input", "x=[[], []]", "--input", "s=[2, 0]", "--input", "k=0"]
    for words in (["program.tl", "--interpret"], ["printed.tl", "--interpret"], ["printed.tl"]):
        assert tenlo("run", *words, *inputs).stdout.strip() == "([2, 0], false, 7)"


def test_a_program_stored_by_version_1_still_runs(tenlo):
    (tenlo.folder / "old.weights").write_bytes(bytes(64) + np.arange(19, dtype="<f4").tobytes())
    text = 'tenlo 1;\nweights "old.weights";\nReduceSum(f32[19](stored "077455d0827c23fc" at %d))'
    assert tenlo("run", write(tenlo, text % 64), "--interpret").stdout.strip() == "[171.0]"
    assert "multiple" in tenlo.refusal("check", write(tenlo, text % 63))


def test_printing_keeps_names_facts_and_every_bit(tenlo):
    text = (
        'def %"if"(%"a b\\n": f32[%"?"]) @origin("x") { %"a b\\n" }\n'
        'def main() { let Relu @note("h\\"i") @weight([1, 2]) = stop_fusion([nan, -nan, -0.0]);\n'
        '  let Relu = %"if"(Relu); (Relu, 1e-45, f64(0.1), u64([18446744073709551615])) }'
    )
    printed = reprinted(tenlo, write(tenlo, text))
    for part in ('%"a b\\x0a"', '@note("h\\"i")', "@weight([1, 2])", "@stop_fusion", "Relu_1"):
        assert part in printed
    tenlo("diff", "program.tl", "printed.tl")
    tenlo("diff", write(tenlo, text.replace("-nan", "nan")), "printed.tl", status=1)


NESTS = {
    "parentheses": lambda n: "(" * n + "1" + ")" * n,
    "signs": lambda n: "not " * n + "true",
    "branches": lambda n: "if true { " * n + "1" + " } else { 2 }" * n,
    "else if": lambda n: "if false { 1 } else " * n + "{ 2 }",
    "loops": lambda n: "while false { " * n + "}" * n,
    "closures": lambda n: "fn() { " * n + "1" + " }" * n,
    "blocks": lambda n: "dataflow { " * n + "}" * n + " 1",
    "types": lambda n: "type " + "ref[" * n + "int" + "]" * n,
    "dimensions": lambda n: "type f32[" + "(" * n + "1" + ")" * n + "]",
}


def small_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))


@pytest.mark.parametrize("kind", NESTS)
def test_nesting_works_up_to_the_limit_and_is_refused_past_it(tenlo, kind):
    tenlo("check", write(tenlo, NESTS[kind](190)), "--ir", preexec_fn=small_stack)
    deep = write(tenlo, NESTS[kind](20000))
    assert "the limit is 200" in tenlo.refusal("check", deep, preexec_fn=small_stack)


def test_long_chains_need_no_stack(tenlo):
    count = 20000
    links = "".join(f"let v{i + 1} = v{i} + v{i};\n" for i in range(count))
    calls = "".join(f"def f{i}(x: int) {{ f{i + 1}(x) }}\n" for i in range(count))
    for text, expected in [
        (f"let t: int = {{ {links} v{count} }}; v0", "int"),
        ("1" + " + 1" * count, "int"),
        (f"{calls}def f{count}(x: int) {{ x < 1 }}\nf0(1)", "bool"),
    ]:
        done = tenlo("check", write(tenlo, text), preexec_fn=small_stack)
        assert done.stdout.strip() == expected


def test_a_name_that_is_bound_twice_is_ill_formed_as_written_only(tenlo):
    once = "let f = fn(n) { f(n) + 1 }; dataflow { let y = 1; output y; } "
    once += "while i < y with (i = 0) { f(i) }"
    tenlo("check", write(tenlo, once), "--as-written")
    twice = write(tenlo, "let x = 1; if true { let x = x + 1; x } else { x }")
    assert "'x' is bound twice" in tenlo.refusal("check", twice, "--as-written")
    assert "x_1 = x + 1" in reprinted(tenlo, twice)
    tenlo("check", "printed.tl", "--as-written")


def test_free_variables_come_in_post_order_and_stop_a_run(tenlo):
    source = write(tenlo, "let t: T[n] = p; (a + g(b), fn(a) { a + c })")
    facts = json.loads(tenlo("check", source, "--json").stdout)
    assert facts["free_vars"] == ["p", "a", "g", "b", "c"]
    assert facts["free_type_vars"] == ["T", "n"]
    assert "unknown name 'p'" in tenlo.refusal("run", source, "--interpret")


ESCAPE = """def main(x: f32[n]) {
  dataflow { let a = match_cast(NonZero(x), i64[1, k]); let b = Neg(a); output a, b%s; }
  Concat(a, b, axis=0)
}"""


def test_each_way_of_closing_scopes(tenlo):
    source = write(tenlo, ESCAPE % "")
    folded = reprinted(tenlo, source, "close-scopes=fold")
    assert folded.count("match_cast") == 3
    assert "check(" not in folded, "the dimension that was forgotten has one name outside"
    reprinted(tenlo, source, "close-scopes=export")
    tenlo("diff", "printed.tl", write(tenlo, ESCAPE % ", k", "exported.tl"))
    refusal = tenlo.refusal("opt", source, "--passes", "close-scopes=strict", "-o", "strict.tl")
    assert "add 'k' to the block's output" in refusal
    tenlo("opt", "exported.tl", "--passes", "close-scopes=strict", "-o", "strict.tl")


def test_an_unproved_equality_is_checked_only_where_it_runs(tenlo):
    text = "def main(c: bool, x: f32[n]) { if c { let y: f32[2] = Neg(x); 1 } else { 0 } }"
    run = ["run", write(tenlo, text), "--interpret", "--input", "x=[1.0]", "--input"]
    assert tenlo(*run, "c=false").stdout.strip() == "0"
    assert "'y' must be f32[2]" in tenlo.refusal(*run, "c=true")


def test_an_imported_model_is_a_block_whose_weights_stay_outside_the_text(tenlo):
    nodes = [
        make_node("MatMul", ["in put", "w/0"], ["fn"]),
        make_node("Softmax", ["fn"], ["out:0"], axis=1),
    ]
    inputs = {"in put": (np.float32, ["batch size", 3, 64])}
    model = build(nodes, inputs, ["out:0"], {"w/0": noise(64, 64)}, opset=11)
    feed = {"in put": noise(2, 3, 64)}
    path = tenlo.save(model)
    printed = reprinted(tenlo, path)
    assert all(part in printed for part in ("dataflow {", "Softmax<11>(", 'f32[64, 64](stored "'))
    tenlo("diff", path, "printed.tl")
    tenlo("run", "printed.tl", "--inputs", feed, "--interpret", "-o", "out.npz")
    assert_same(dict(np.load(tenlo.folder / "out.npz")), oracle(model, feed))

    shown = write(tenlo, tenlo("check", path, "--ir").stdout, "shown.tl")
    tenlo("diff", path, shown)
    assert "digests" in tenlo.refusal("run", shown, "--inputs", feed, "--interpret")
    weights = tenlo.folder / "printed.tl.weights"
    weights.write_bytes(weights.read_bytes()[::-1])
    assert "other data" in tenlo.refusal("check", "printed.tl")
    weights.write_bytes(b"short")
    assert "past the end" in tenlo.refusal("check", "printed.tl")


PROGRAM = """def main(x: f32[n], c: bool) {
  let r = ref(fn(v: f32[?]) { Neg(v) });
  (for i in 0..2 with (s = x) { Concat(s, load(r)(x), axis=0) }, not c)
}"""


@pytest.mark.parametrize("is_text", [False, True])
def test_every_stage_on_the_way_to_c_parses_back(tenlo, is_text):
    model = write(tenlo, PROGRAM, "model.tl") if is_text else EXAMPLE
    log = tenlo("compile", model, "-o", "out", "--print-after", "all").stderr
    stages = {stage.split("\n", 1)[1].split("tenlo: ")[0] for stage in log.split("# after ")[1:]}
    assert any("lowered def" in stage for stage in stages)
    for stage in sorted(stages):
        source = write(tenlo, stage)
        again = tenlo("check", source, "--as-written", "--ir").stdout
        tenlo("diff", source, write(tenlo, again, "again.tl"))
        if "lowered def" in stage:
            assert again.count("\n") == stage.rstrip().count("\n") + 1
            assert "lowered" in tenlo.refusal("run", source)
