"""A seeded generator of well-typed programs that end, trap nowhere and keep their numbers small.

Usage: random_programs.py SEED
"""

import random
import sys
from dataclasses import dataclass, field, replace

INT, BOOL, REF, FN, PAIR = "int", "bool", "ref[int]", "fn(int) -> int", "(int, f32[n])"
LIST, ROW, MATRIX = "f32[n]", "f32[3]", "f32[n, 3]"
TENSORS = [LIST, ROW, MATRIX]
TYPES = [INT, INT, INT, BOOL, REF, FN, PAIR, *TENSORS, *TENSORS]
INPUTS = [
    ["--input", "a=5", "--input", "x=[1.0, -2.0]", "--input", "m=[[1, 2, 3], [0, -1, 4]]"],
    ["--input", "a=-3", "--input", "x=[3.0]", "--input", "m=[[2, -2, 1]]"],
]


@dataclass(frozen=True)
class Scope:
    variables: tuple = ()  # of (name, type)
    is_straight: bool = False  # inside a dataflow block

    def plus(self, name, kind):
        return replace(self, variables=(*self.variables, (name, kind)))

    def of(self, kind):
        return [name for name, own in self.variables if own == kind]


@dataclass
class Generator:
    """With `reuses_names` it writes the same program, but binds names again once they are free."""

    rng: random.Random
    reuses_names: bool = False
    names: int = 0
    functions: list = field(default_factory=list)  # of (name, extra parameter, result)

    def fresh(self, scope):
        self.names += 1
        return f"u{len(scope.variables)}" if self.reuses_names else f"v{self.names}"

    def pick(self, *choices):
        return self.rng.choice(choices)

    def numbers(self, count):
        return "[" + ", ".join(str(float(self.rng.randint(-2, 3))) for _ in range(count)) + "]"

    def leaf(self, kind, scope):
        known = scope.of(kind)
        if known and (kind in (LIST, MATRIX) or self.rng.random() < 0.7):
            return self.rng.choice(known[-4:])
        if kind == FN:
            return self.closure(scope, 0)
        return {
            INT: lambda: self.pick("n", "0", "1", "2", "3", "7"),
            BOOL: lambda: self.pick("true", "false"),
            REF: lambda: f"ref({self.leaf(INT, scope)})",
            PAIR: lambda: f"({self.leaf(INT, scope)}, {self.leaf(LIST, scope)})",
            ROW: lambda: self.numbers(3),
        }[kind]()

    def expression(self, kind, scope, depth):
        if depth <= 0 or self.rng.random() < 0.1:
            return self.leaf(kind, scope)
        if not scope.is_straight and self.rng.random() < 0.35:
            return self.pick(self.branch, self.call, self.call, self.loop)(kind, scope, depth - 1)
        if kind == FN:
            return self.closure(scope, depth - 1) if self.rng.random() < 0.8 else "step"
        template = self.rng.choice(self.templates(kind, scope))
        parts = template.split("$")
        parts[1::2] = [self.expression(part, scope, depth - 1) for part in parts[1::2]]
        return "".join(parts)

    def templates(self, kind, scope):
        """Each has the types of its operands between dollar signs."""
        own, number = f"${kind}$", "$int$"
        if kind == INT:
            pure = [f"({number} {sign} {number})" for sign in "+-"]
            pure += [f"({number} * {number} % 11)", f"({number} // 3)", f"min({number}, {number})"]
            effects = [f"load(${REF}$)", f"(${FN}$)({number})"] * 2
            return [*pure, f"(${PAIR}$).0", *([] if scope.is_straight else effects)]
        if kind == BOOL:
            logic = [f"({own} and {own})", f"({own} or {own})", f"(not {own})"]
            return [f"({number} {sign} {number})" for sign in ("<", "<=", "==", "!=")] + logic
        if kind == REF:
            return [f"ref({number})"]
        if kind == PAIR:
            return [f"({number}, ${LIST}$)"]
        weights = "[" + ", ".join(self.numbers(3) for _ in range(3)) + "]"
        special = {
            LIST: [f"ReduceMax(${MATRIX}$, [1], keepdims=0)", f"(${PAIR}$).1"],
            ROW: [f"ReduceSum(${MATRIX}$, [0], keepdims=0)"],
            MATRIX: [
                f"(Reshape(${LIST}$, shape(n, 1)) + ${ROW}$)",
                f"Clip(MatMul(Relu({own} * [2.0, 1.0, 0.5]), {weights}) * 2.0, -9.0, 9.0)",
                f"Transpose(Neg(Transpose({own}, perm=[1, 0])), perm=[1, 0])",
            ],
        }[kind]
        common = [f"({own} + {own})", f"({own} - {own})", f"Max({own}, {own})", f"Relu({own})"]
        common += [f"Clip({own} * {own}, -4.0, 4.0)", f"({own} * 0.5)", f"stop_fusion(Neg({own}))"]
        return [*special, *special, *common, f"match_cast({own}, {kind})", f"twice({own})"]

    def closure(self, scope, depth):
        name = self.fresh(scope)
        return f"fn({name}: int) {self.block(INT, scope.plus(name, INT), depth)}"

    def branch(self, kind, scope, depth):
        test = self.expression(BOOL, scope, depth)
        return f"(if {test} {self.block(kind, scope, depth)} else {self.block(kind, scope, depth)})"

    def loop(self, kind, scope, depth):
        first, end = self.expression(kind, scope, depth), self.expression(INT, scope, depth)
        index = self.fresh(scope)
        state = self.fresh(scope := scope.plus(index, INT))
        body = self.block(kind, scope.plus(state, kind), depth)
        if self.rng.random() < 0.6:
            return f"(for {index} in 0..({end} % 4) with ({state} = {first}) {body})"
        states = f"{index} = {end} % 4, {state} = {first}"
        following = f"({index} - 1, if true {body} else {{ {state} }})"
        return f"(while {index} > 0 with ({states}) {{ {following} }}).1"

    def call(self, kind, scope, depth):
        fitting = [function for function in self.functions if function[2] == kind]
        if not fitting:
            return self.branch(kind, scope, depth)
        name, extra, _ = self.rng.choice(fitting)
        count, *rest = (self.expression(own, scope, depth) for own in (INT, LIST, MATRIX, extra))
        return f"{name}({count} % 3, {', '.join(rest)})"

    def binding(self, kind, scope, depth):
        value, name = self.expression(kind, scope, depth), self.fresh(scope)
        return f"let {name} = {value};", scope.plus(name, kind)

    def dataflow(self, scope, depth):
        inner, lines = replace(scope, is_straight=True), []
        for _ in range(self.rng.randint(2, 4)):
            line, inner = self.binding(self.pick(INT, *TENSORS), inner, depth)
            lines.append(line)
        *hidden, first, second = inner.variables[len(scope.variables) :]
        for _ in hidden:
            scope = scope.plus("", None)
        text = f"dataflow {{ {' '.join(lines)} output {first[0]}, {second[0]}; }}"
        return text, scope.plus(*first).plus(*second)

    def statement(self, scope, depth):
        draw = self.rng.random()
        if draw < 0.15:
            return f"print({self.expression(self.pick(INT, BOOL, LIST), scope, depth)});", scope
        if draw < 0.35 and scope.of(REF):
            return f"store({self.leaf(REF, scope)}, {self.expression(INT, scope, depth)});", scope
        if draw < 0.45:
            return self.dataflow(scope, depth)
        return self.binding(self.rng.choice(TYPES), scope, depth)

    def statements(self, scope, depth, count):
        lines = []
        for _ in range(count):
            line, scope = self.statement(scope, depth)
            lines.append(line)
        return lines, scope

    def block(self, kind, scope, depth):
        lines, scope = self.statements(scope, depth, self.rng.randint(0, min(depth + 1, 3)))
        return "{ " + "\n".join([*lines, self.expression(kind, scope, depth)]) + " }"

    def definition(self, name):
        extra, result, recurs = self.rng.choice(TYPES), self.rng.choice(TYPES), self.pick(0, 0, 1)
        scope = Scope((("a", INT), ("x", LIST), ("m", MATRIX), ("p", extra)))
        body = self.block(result, scope, 2)
        if recurs:
            again = f"let r = {name}(a - 1, x, m, {self.expression(extra, scope, 1)});"
            rest = self.expression(result, scope.plus("r", result), 2)
            body = f"{{ if a <= 0 {body} else {{ {again} {rest} }} }}"
        self.functions.append((name, extra, result))
        return f"def {name}(a: int, x: {LIST}, m: {MATRIX}, p: {extra}) -> {result} {body}"

    def program(self, size):
        lines = ["def step(i: int) { i + 1 }", "def twice<s: shape>(t: Tensor[f32, s]) { t + t }"]
        lines += [self.definition(f"f{i}") for i in range(size)]
        body, scope = self.statements(Scope((("a", INT), ("x", LIST), ("m", MATRIX))), 3, 2 * size)
        shown = {INT: "{}", BOOL: "{}", REF: "load({})", FN: "{}(2)", PAIR: "{}"}
        results = [
            shown.get(kind, "{}").format(name) for name, kind in scope.variables[1::2] if kind
        ]
        lines += [f"def main(a: int, x: {LIST}, m: {MATRIX}) {{", *body]
        return "\n".join([*lines, f"(a, {', '.join(results)})", "}", ""])


def program(seed, size=5, reuses_names=False):
    return Generator(random.Random(seed), reuses_names).program(size)


if __name__ == "__main__":
    print(program(int(sys.argv[1])), end="")
