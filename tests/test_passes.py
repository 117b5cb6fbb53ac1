"""The pass tests in passes/, the pass manager, and programs that are large or share much.

A pass test is a program with the comments `# passes: LIST` and `# inputs: NAME=LITERAL ...`. It
ends with `# expected:` and the exact output as comments, which `pytest --update` rewrites. Both
versions are interpreted first, so an update cannot hide a changed result.
"""

import re
import resource

import pytest
from harness import ROOT

MARK = "\n# expected:\n"
CASES = sorted((ROOT / "tests/passes").glob("*.tl"))
EVERY_PASS = "dedup,anf,cse,fold-scale,convert-layout,fuse-ops,inline,flatten,fold-constant,default"


def optimized(tenlo, text, *flags, **options):
    (tenlo.folder / "in.tl").write_text(text)
    tenlo("opt", "in.tl", "-o", "out.tl", *flags, **options)
    return (tenlo.folder / "out.tl").read_text()


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(tenlo, request, path):
    source, _, expected = path.read_text().partition(MARK)
    settings = dict(re.findall(r"^# (passes|inputs): (.*)", source, re.M))
    got = optimized(tenlo, source, "--passes", settings["passes"], "--verify-each")
    inputs = [f"--input={each}" for each in settings.get("inputs", "").split()]
    before, after = (tenlo("run", f, "--interpret", *inputs).stdout for f in ("in.tl", "out.tl"))
    assert after == before != ""
    commented = "".join(f"# {line}".rstrip() + "\n" for line in got.splitlines())
    if request.config.getoption("--update"):
        path.write_text(source + MARK + commented)
    else:
        assert commented == expected


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        ("dce,cse2", "unknown pass 'cse2'"),
        ("dce,", "unknown pass ''"),
        ("dce=1", "takes no argument"),
        ("fuse-ops=7", "takes 0|1|2|3"),
        ("repeat(dce", "lacks a ')'"),
        ("dce)", "expected ','"),
        ("repeat(" * 1000, "nest more than"),
    ],
    ids=lambda text: text[:16],
)
def test_a_bad_list_of_passes_runs_none_and_writes_nothing(tenlo, passes, words):
    (tenlo.folder / "in.tl").write_text("1")
    message = tenlo.refusal("opt", "in.tl", "-o", "out.tl", "--passes", passes, "--time-passes")
    assert words in message
    assert " ms " not in message
    assert not (tenlo.folder / "out.tl").exists()


def test_opt_counts_operators_and_reports_each_pass(tenlo):
    (tenlo.folder / "in.tl").write_text("def main(x: f32[n]) { Exp(x) + Exp(x) }")
    flags = ["--passes", "cse,fold-scale,dce", "--exact", "--time-passes", "--print-after", "cse"]
    done = tenlo("opt", "in.tl", "-o", "out.tl", *flags)
    rows = [line.split() for line in done.stdout.splitlines()[1:]]
    assert rows == [["Add", "1", "1"], ["Exp", "2", "1"], ["total", "3", "2"]]
    assert re.findall(r" ms +(\S+)", done.stderr) == ["cse", "dce"]
    assert done.stderr.count("Exp(") == 1


def test_the_manual_lists_every_pass_and_no_other(tenlo):
    (tenlo.folder / "in.tl").write_text("1")
    message = tenlo.refusal("opt", "in.tl", "-o", "out.tl", "--passes", "none")
    cells = re.findall(r"^\| (`[a-z].*?) \|", (ROOT / "docs/passes.md").read_text(), re.M)
    listed = re.findall(r"`([a-z-]+)", " ".join(cells))
    assert sorted(listed) == sorted(message.partition("there are ")[2].strip().split(", "))


def test_only_arithmetic_that_fits_is_narrowed(tenlo):
    text = "def main(x: f32[n]) { let small = n * 4; let large = n * n; (small, large) }"
    (tenlo.folder / "in.tl").write_text(text)
    flags = ["--assume", "n <= 100000", "--passes", "narrow-ints", "--print-after", "all"]
    printed = tenlo("opt", "in.tl", "-o", "out.tl", *flags).stderr
    assert re.findall(r"let (\w+).*@narrow", printed) == ["small"]
    tenlo("check", "out.tl")


def test_opt_refuses_an_unknown_format(tenlo):
    (tenlo.folder / "in.tl").write_text("1")
    assert "unsupported format" in tenlo.refusal("opt", "in.tl", "-o", "out.txt")


def chain(kind, step, length):
    links = "".join(f"let v{i + 1} = {step.format(v=f'v{i}')};\n" for i in range(length))
    return f"def main(v0: {kind}) {{\n{links}v{length} }}"


def small_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))


@pytest.mark.parametrize(("kind", "step"), [("int", "{v} + 1"), ("f32[n]", "Neg({v})")])
def test_a_long_chain_needs_little_stack(tenlo, kind, step):
    text = optimized(
        tenlo, chain(kind, step, 10000), "--passes", EVERY_PASS, preexec_fn=small_stack
    )
    assert text.count("\n") > 10000


@pytest.mark.parametrize("kind", ["int", "f32[n]", "i64[2]"])
def test_shared_values_stay_shared(tenlo, kind):
    text = optimized(tenlo, chain(kind, "{v} + {v}", 100), "--passes", EVERY_PASS, "--verify-each")
    assert 100 <= text.count("\n") < 110


def test_calls_that_double_are_left_as_calls(tenlo):
    levels = [f"def g{i + 1}(v: int) {{ g{i}(g{i}(v)) }}" for i in range(100)]
    text = "\n".join(["def g0(v: int) { v * v }", *levels, "def main(v: int) { g100(v) }"])
    assert "g100(v)" in optimized(tenlo, text, "--passes", "inline")


def test_inlining_nests_no_deeper_than_can_be_parsed(tenlo):
    opens, closes = "if c { " * 45, " } else { 0 }" * 45
    levels = [f"def g{i + 1}(c: bool) {{ {opens} g{i}(c) + 1 {closes} }}" for i in range(5)]
    text = "\n".join(["def g0(c: bool) { 0 }", *levels, "def main(c: bool) { g5(c) }"])
    optimized(tenlo, text, "--passes", "inline,anf,dce")
    assert tenlo("run", "out.tl", "--interpret", "--input", "c=true").stdout == "5\n"


def test_groups_split_at_the_limit_on_parameters(tenlo):
    names = [f"x{i}" for i in range(300)]
    params = ", ".join(f"{name}: f32[n]" for name in names)
    sums = "".join(f"let s{i + 1} = s{i} + {name};" for i, name in enumerate(names))
    text = optimized(
        tenlo, f"def main(s0: f32[n], {params}) {{ {sums} s300 }}", "--passes", "fuse-ops"
    )
    counts = [line.count(": f32[") for line in text.splitlines() if line.startswith("def fused")]
    assert 3 <= len(counts) <= 4
    assert max(counts) <= 128


def test_a_program_with_nothing_public_is_not_written_as_an_empty_file(tenlo):
    path = tenlo.folder / "library.tl"
    path.write_text(text := "def helper(n: int) { n + 1 }")
    assert "no definition is main or pub" in tenlo.refusal("opt", path, "-o", path)
    assert path.read_text() == text
