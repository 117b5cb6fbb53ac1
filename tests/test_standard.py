"""The node tests of the ONNX standard, and the table of operators in the docs."""

import runpy

import standard
from harness import ENGINES, ROOT

# How many must pass at the first try, and how many once refused ones get constants as small inputs.
FLOOR, FLOOR_WITH_CONSTANTS = 1857, 1866
COMPILED = ["Attention", "BitShift", "Det", "Gemm", "LinearAttention", "Log1p", "ScatterND"]


def passed_and_refused(tenlo, cases, engine):
    outcomes = standard.run(tenlo, cases, ENGINES[engine])
    passed, refused = outcomes.pop("passed", []), outcomes.pop("unsupported", [])
    assert not outcomes
    return passed, refused


def is_slow(case):
    """With run-time axes these take seconds to type. test_operators.py tries such axes."""
    return "axes" in case.feed and (
        "expanded" in case.name or case.operators & {"Slice", "Unsqueeze"}
    )


def test_each_case_passes_or_is_refused_as_unsupported(tenlo):
    cases = [case.with_constants() if is_slow(case) else case for case in standard.cases()]
    passed, refused = passed_and_refused(tenlo, cases, "interpreted")
    again = [case.with_constants() for case in standard.cases() if case.name in refused]
    more, _ = passed_and_refused(tenlo, again, "interpreted")
    assert len(passed) >= FLOOR
    assert len(passed) + len(more) >= FLOOR_WITH_CONSTANTS


def test_a_sample_passes_when_compiled(tenlo):
    """These operators mean the same at the newest opset, so that one model holds them all."""
    sample = []
    for operator in COMPILED:
        own = [case for case in standard.cases() if case.operators == {operator}]
        sample += [own[len(own) // 3].at_opset(29)]
    passed, _ = passed_and_refused(tenlo, sample, "compiled")
    assert len(passed) == len(sample)


def test_the_table_in_the_docs_is_current():
    tool = runpy.run_path(str(ROOT / "tools/operators.py"))
    assert tool["PAGE"].read_text() == tool["current_page"](), "run tools/operators.py"
