"""Proves each rewrite rule of src/arith/rules.txt, the file that the matcher is built from."""

import ast
import itertools
import operator
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
import z3

RULES_FILE = Path(__file__).parent.parent / "src" / "arith" / "rules.txt"

# Z3 gives up on these, which multiply or divide by unknowns. They are checked over SMALL instead.
UNSETTLED = set()
SMALL = range(-12, 13)

# A count of Z3's own steps, so that the outcome does not depend on the machine's speed.
RESOURCE_LIMIT = 3_000_000


@dataclass(frozen=True)
class Rule:
    pattern: str
    replacement: str
    guard: str

    @staticmethod
    def parse(line):
        pattern, _, rest = " ".join(line.split()).partition(" -> ")
        replacement, _, guard = rest.partition(" if ")
        return Rule(pattern, replacement, guard or "True")

    def __str__(self):
        return f"{self.pattern} -> {self.replacement}"


RULES = [
    Rule.parse(line)
    for line in RULES_FILE.read_text().splitlines()
    if line.strip() and not line.startswith("#")
]


def tree(text):
    return ast.parse(text, mode="eval").body


def operands(node):
    if isinstance(node, ast.Call):
        return node.args
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def wildcards(node):
    if isinstance(node, ast.Name):
        return Counter([node.id])
    return sum(map(wildcards, operands(node)), Counter())


class Integers:
    """The operators' meaning, from a few that Z3 has in the same form."""

    every, some, negation = staticmethod(all), staticmethod(any), staticmethod(operator.not_)

    def constant(self, value):
        return value

    def select(self, condition, a, b):
        return a if condition else b

    def by_positive(self, a, b):
        return a // b if b > 0 else 0

    def div(self, a, b):
        by_negative = self.select(b == 0, 0, self.by_positive(-a, -b))
        return self.select(b > 0, self.by_positive(a, b), by_negative)

    def mod(self, a, b):
        return a - self.div(a, b) * b

    def truncdiv(self, a, b):
        return self.select((a < 0) == (b < 0), self.div(a, b), -self.div(-a, b))

    def truncmod(self, a, b):
        return a - self.truncdiv(a, b) * b

    def min(self, a, b):
        return self.select(a < b, a, b)

    def max(self, a, b):
        return self.select(a < b, b, a)

    def evaluate(self, node, values):
        args = [self.evaluate(operand, values) for operand in operands(node)]
        binary = {
            ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
            ast.FloorDiv: self.div, ast.Mod: self.mod, ast.Lt: operator.lt, ast.LtE: operator.le,
            ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Eq: operator.eq, ast.NotEq: operator.ne,
        }  # fmt: skip
        match node:
            case ast.Constant(value):
                return self.constant(value)
            case ast.Name(name):
                return values[name]
            case ast.Call(ast.Name(name)):
                return getattr(self, name)(*args)
            case ast.UnaryOp(op):
                return -args[0] if isinstance(op, ast.USub) else self.negation(args[0])
            case ast.BinOp(_, op, _):
                return binary[type(op)](*args)
            case ast.BoolOp(op):
                return self.every(args) if isinstance(op, ast.And) else self.some(args)
            case ast.Compare(_, ops):
                links = zip(ops, itertools.pairwise(args), strict=True)
                return self.every([binary[type(op)](a, b) for op, (a, b) in links])
        raise SyntaxError(ast.unparse(node))


class Terms(Integers):
    every, some, negation = staticmethod(z3.And), staticmethod(z3.Or), staticmethod(z3.Not)

    def constant(self, value):
        return z3.BoolVal(value) if isinstance(value, bool) else z3.IntVal(value)

    def select(self, condition, a, b):
        return z3.If(condition, a, b)

    def by_positive(self, a, b):
        return a / b


def parts(rule):
    return tree(rule.pattern), tree(rule.replacement), tree(rule.guard)


def ask_z3(rule):
    """z3.unsat if the rule holds."""
    values = {name: z3.Int(name) for name in wildcards(tree(rule.pattern))}
    pattern, replacement, guard = (Terms().evaluate(part, values) for part in parts(rule))
    solver = z3.Solver()
    solver.set("rlimit", RESOURCE_LIMIT)
    solver.add(guard)
    assert solver.check() == z3.sat, "the guard never holds"
    return solver.check(pattern != replacement)


def small_counterexample(rule):
    names, (pattern, replacement, guard) = list(wildcards(tree(rule.pattern))), parts(rule)
    evaluate = Integers().evaluate
    for point in itertools.product(SMALL, repeat=len(names)):
        values = dict(zip(names, point, strict=True))
        if evaluate(guard, values) and evaluate(pattern, values) != evaluate(replacement, values):
            return values
    return None


def holds(rule, unsettled):
    return small_counterexample(rule) is None if unsettled else ask_z3(rule) == z3.unsat


def is_literal(name):
    return re.match(r"c\d", name) is not None


def size(node):
    """Operators, less those on literals alone, which the builders fold."""
    if not operands(node) or all(map(is_literal, wildcards(node))):
        return 0
    return max(len(operands(node)) - 1, 1) if isinstance(node, ast.BoolOp) else 1


def total_size(node):
    return size(node) + sum(map(total_size, operands(node)))


def shrinks(rule):
    """Whether every instance gets smaller, whatever the wildcards stand for."""
    pattern, replacement, _ = parts(rule)
    copied = wildcards(replacement) - wildcards(pattern)
    return total_size(replacement) < total_size(pattern) and all(map(is_literal, copied))


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_rule_holds(rule):
    assert holds(rule, rule.pattern in UNSETTLED)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_rule_shrinks_and_binds_its_wildcards(rule):
    pattern, replacement, guard = parts(rule)
    assert shrinks(rule)
    assert set(wildcards(replacement) + wildcards(guard)) <= set(wildcards(pattern))


def test_the_unsettled_list_is_short_and_current():
    assert UNSETTLED.issubset(rule.pattern for rule in RULES)
    assert len(UNSETTLED) <= len(RULES) // 8


@pytest.mark.parametrize("unsettled", [False, True], ids=["z3", "exhaustive"])
@pytest.mark.parametrize(
    "planted",
    [
        "x % 20 // 2 * 2 % 4 -> x % 4",
        "x*c0 // c0 -> x",
        "x // c0 // c1 -> x // (c0*c1) if c0 > 0",
        "truncdiv(x + c0, c0) -> truncdiv(x, c0) + 1 if c0 > 0",
        "8*x + y - z < 16 -> x < 2 if 0 <= y < 8 and 0 <= z < 2",
    ],
)
def test_a_planted_false_rule_fails(planted, unsettled):
    assert not holds(Rule.parse(planted), unsettled)


@pytest.mark.parametrize("planted", ["x + y -> y + x", "x*2 + 0*y -> x + x"])
def test_a_planted_rule_that_could_loop_fails(planted):
    assert not shrinks(Rule.parse(planted))


def test_the_operators_are_pythons_and_cs():
    meaning = Integers()
    for a, b in itertools.product(SMALL, repeat=2):
        floor = divmod(a, b) if b else (0, a)
        assert (meaning.div(a, b), meaning.mod(a, b)) == floor
        assert meaning.truncdiv(a, b) == (int(a / b) if b else 0)
