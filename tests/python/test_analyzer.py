"""The Analyzer from Python, and on its way into and out of passes."""

import gc
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tenlo


@pytest.fixture
def a():
    return tenlo.Analyzer()


def test_an_assumption_lasts_for_its_with_statement(a):
    with a.assume("0 <= x < 8"):
        assert str(a.simplify("x // 8")) == "0"
        with pytest.raises(ZeroDivisionError), a.bind("x", 3):
            assert a.simplify("x * x") == 9
            raise ZeroDivisionError
        assert a.bounds("x") == (0, 7)
    assert (a.bounds("x"), a.assumptions) == ((None, None), [])
    a.bind_range("x", 2, "n")
    assert [str(each) for each in a.assumptions] == ["x >= 2", "x < n"]


def random_text(rng, depth):
    if not depth:
        return rng.choice(["x", "y", "x", str(rng.randint(-4, 4))])
    left, right = random_text(rng, depth - 1), random_text(rng, rng.randrange(depth))
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} // 3)", "({} % -4)", "(-{})", "abs({})"]
    return rng.choice([*forms, "(7 // (abs({}) + 1))", "(7 % (abs({}) + 1))"]).format(left, right)


def test_operators_mean_what_they_do_on_ints(a):
    rng, symbols = random.Random(0), {"x": a.var("x"), "y": a.var("y")}
    for _ in range(60):
        sides = [random_text(rng, 3) for _ in range(4)]
        signs = [rng.choice(["<", "<=", ">", ">=", "==", "!="]) for _ in range(2)]
        first, second = f"({sides[0]} {signs[0]} {sides[1]})", f"({sides[2]} {signs[1]} {sides[3]})"
        for text in sides[0], f"{first} {rng.choice(['&', '|', '==', '!='])} {second}":
            expr = eval(text, dict(symbols))
            for x, y in itertools.product([-3, 0, 2], [-1, 5]):
                with a.bind("x", x), a.bind("y", y):
                    assert a.simplify(expr).value == eval(text, {"x": x, "y": y}), text


def test_the_questions(a):
    i, j, n = map(a.var, "ijn")
    with a.assume((j >= 0) & ~(j >= n)):
        assert a.simplify((i * n + j) // n) == i
        assert [a.prove(j < n), a.prove(n <= 0), a.prove(i < n)] == [True, False, None]
    assert a.modular((2 * i + 1) * 12) == (24, 12)
    assert a.bounds(a.min(a.max(i, np.int8(-2)), 5)) == (-2, 5)
    low, high = a.interval(4 * i + j, {i: (0, n - 1), "j": (0, 3)})
    assert low == 0 and a.prove(high == 4 * n - 1)
    assert a.interval(i, {i: (1, None)})[1] is None
    assert a.linear_form(i * n + 2 * j + 5, [i, j]) == ([n, 2], 5)
    assert a.linear_form(i * j, [i, j]) is None
    assert a.prove(i + 2**70 > i + 2**69)


def test_an_expression_can_be_taken_apart(a):
    kinds = {
        "INT": "3", "BOOL": "True", "VAR": "x", "ADD": "x + y", "SUB": "x - y", "MUL": "x * y",
        "DIV": "x // y", "MOD": "x % y", "TRUNCDIV": "truncdiv(x, y)", "TRUNCMOD": "truncmod(x, y)",
        "MIN": "min(x, y)", "MAX": "max(x, y)", "SELECT": "select(x < y, x, 1)", "LT": "x < y",
        "LE": "x <= y", "EQ": "x == y", "NE": "x != y", "AND": "x < y and y < 3",
        "OR": "x < y or y < 3", "NOT": "not (x < y or y < 3)",
    }  # fmt: skip
    assert [a.expr(kinds[kind.name]).kind for kind in tenlo.Kind] == list(tenlo.Kind)
    left, right = a.expr("x // 8").args
    assert (left.name, left.value, right.name, int(right)) == ("x", None, None, 8)
    assert {left: 1, right: 2}[a.var("x")] == 1


def test_equality_is_a_truth_value_for_conditions_too(a):
    x, y = a.var("x"), a.var("y")
    exprs = [x < 1, x < 2, x == y, a.select(x < 1, y < 1, y < 2)]
    assert [exprs.index(each) for each in exprs] == [0, 1, 2, 3]
    assert exprs[0] != exprs[1] and x != y
    with pytest.raises(TypeError, match="no truth value"):
        bool(a.simplify("x + 1 == y + 1"))


def test_mistakes_are_exceptions(a):
    x = a.var("x")
    with pytest.raises(TypeError, match="no truth value"):
        a.assume(0 <= x < 8)
    with pytest.raises(tenlo.Error, match="column 4"):
        a.simplify("x +")
    with pytest.raises(tenlo.Error, match="expected a condition"):
        a.assume(x + 1)
    with pytest.raises(TypeError):
        x + 1.5
    with pytest.raises(ValueError, match="another Analyzer"):
        tenlo.Analyzer().simplify(x)
    with pytest.raises(ValueError, match="NUL"):
        a.simplify("x\0 + 1")
    assert a.assumptions == []


def test_an_expression_keeps_its_analyzer():
    x = tenlo.Analyzer().var("x")
    gc.collect()
    assert str(x.analyzer.simplify(x + x - x)) == "x"


def test_threads_take_turns(a):
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda k: str(a.simplify(f"(v{k} * 4 + 1) // 4")), range(400))
    assert list(answers) == [f"v{k}" for k in range(400)]


class Lanes(tenlo.View):
    def __init__(self):
        self.askers = []

    def bounds(self, analyzer, expr):
        return (0, 15) if expr.name == "lane" else None

    def prove(self, analyzer, condition):
        self.askers.append(analyzer)
        analyzer.assume("0 <= lane < 16")  # it ends with the callback
        return analyzer.prove(condition)


def test_a_view_answers_what_is_left_open(a):
    a.add_view(Lanes())
    gc.collect()
    assert (a.bounds("lane"), a.bounds("other")) == ((0, 15), (None, None))
    assert [a.prove(c) for c in ("lane < 16", "lane > 20", "lane > 3")] == [True, False, None]
    assert a.assumptions == []


def test_an_exception_in_a_view_reaches_the_caller(a):
    class Broken(tenlo.View):
        def prove(self, analyzer, condition):
            raise KeyError("mine")

    a.add_view(Broken())
    with pytest.raises(KeyError, match="mine"):
        a.prove("x < y")
    assert a.prove("x < x + 1")


BRANCHES = "def main(x: f32[lane]) { if lane < 16 { Relu(x) } else { Tanh(x) } }"


def test_a_built_in_pass_uses_the_assumptions_that_it_is_handed(a):
    module = tenlo.parse(BRANCHES)
    module.run_passes("fold-constant,dce")
    assert "Tanh" in str(module)
    with a.assume("lane <= 8"):
        module.run_passes("fold-constant,dce", analyzer=a)
    assert "Tanh" not in str(module) and "where lane <= 8" in str(module)


def test_a_built_in_pass_hands_its_own_analyzer_to_a_view():
    module, view, analyzer = tenlo.parse(BRANCHES), Lanes(), tenlo.Analyzer()
    analyzer.add_view(view)
    module.consult(analyzer)
    del analyzer
    gc.collect()
    module.run_passes("fold-constant,dce")
    assert "Tanh" not in str(module)
    assert view.askers and all(asker is module.analyzer for asker in view.askers)


@pytest.mark.parametrize(
    "text, message",
    [
        (BRANCHES, "other"),
        ("def main(lane: int, other: int) -> int { main(other, lane) }", "called"),
    ],
)
def test_assumptions_that_cannot_join_the_contract_change_nothing(a, text, message):
    module = tenlo.parse(text)
    with a.assume("lane < 4 and other < 4"), pytest.raises(tenlo.Error, match=message):
        module.consult(a)
    assert "where" not in str(module)


def test_a_callback_can_ask_what_holds_at_its_op():
    module = tenlo.parse("""
        def other(y: f32[n]) where n >= 100 { Exp(y) }
        def main(x: f32[n]) {
          let twice = Concat(x, x, axis=0);
          if n < 4 { for i in 0..n with (s = twice) { Tanh(s) } } else { Relu(twice) }
        }""")
    a, seen = module.analyzer, {}

    def visit(op):
        if op.kind in ("Exp", "Tanh", "Relu"):
            (size,) = op.operands[0].shape
            seen[op.kind] = a.bounds(size), a.prove("i < 3")
            a.assume("n == 1")  # it ends with the callback

    module.walk(visit)
    assert seen == {"Exp": ((100, None), None), "Tanh": ((2, 6), True), "Relu": ((8, None), None)}
    assert a.prove(module.value("twice").shape[0] == 2 * module.value("n").expr)
