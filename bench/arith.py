#!/usr/bin/env python3
"""Times `tenlo arith` against TVM's Analyzer on the same queries, in the same run.

tenlo's time is the CPU time of its whole process, start-up and parsing included. TVM's is the CPU
time inside its analyzer's calls alone. Without apache-tvm, only tenlo is timed.
"""

import argparse
import ast
import contextlib
import importlib
import importlib.util
import itertools
import random
import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SIZES = (2, 3, 4, 7, 8, 12, 16, 24, 64, 112, 384, 768)
VERBS = ("prove", "simplify", "bound", "modular")


@dataclass(frozen=True)
class Identity:
    """`expr` equals `simple` wherever `given` holds."""

    expr: str
    simple: str
    given: str


def draw_extents(rng: random.Random, count: int) -> tuple[list[str], list[str]]:
    """Some constant and some symbolic extents, and the facts about the latter."""
    symbolic = rng.random() < 0.4
    extents = [
        "abcd"[axis] if symbolic and rng.random() < 0.6 else str(rng.choice(SIZES))
        for axis in range(count)
    ]
    return extents, [f"{extent} >= 1" for extent in extents if extent.isalpha()]


def flatten(indices: list[str], extents: list[str]) -> str:
    total = indices[0]
    for index, extent in zip(indices[1:], extents[1:], strict=True):
        total = f"({total})*{extent} + {index}"
    return total


def unflatten(offset: str, extents: list[str]) -> list[str]:
    strides = ["*".join(extents[axis + 1 :]) or "1" for axis in range(len(extents))]
    return [f"({offset}) // ({s}) % {e}" for s, e in zip(strides, extents, strict=True)]


def transpose_and_back(rng: random.Random) -> Identity:
    extents, facts = draw_extents(rng, rng.randint(2, 4))
    order = rng.sample(range(len(extents)), len(extents))
    moved = [extents[axis] for axis in order]
    digits = unflatten("x", extents)
    again = unflatten(flatten([digits[axis] for axis in order], moved), moved)
    expr = flatten([again[order.index(axis)] for axis in range(len(order))], extents)
    return Identity(expr, "x", " and ".join([*facts, f"0 <= x < {'*'.join(extents)}"]))


def fuse_and_split(rng: random.Random) -> Identity:
    extents, facts = draw_extents(rng, rng.randint(2, 4))
    indices = list("ijkl"[: len(extents)])
    facts += [f"0 <= {index} < {extent}" for index, extent in zip(indices, extents, strict=True)]
    axis = rng.randrange(len(extents))
    expr = unflatten(flatten(indices, extents), extents)[axis]
    return Identity(expr, indices[axis], " and ".join(facts))


def convolution_sizes(rng: random.Random) -> Identity:
    size, total = "n", 1
    for _ in range(rng.randint(1, 5)):
        pad, stride = rng.randint(0, 3), rng.randint(1, 3)
        size, total = f"({size} + {2 * pad} - {2 * pad + 1}) // {stride} + 1", total * stride
    return Identity(size, f"(n + {total - 1}) // {total}" if total > 1 else "n", "n >= 1")


def full_tile(rng: random.Random) -> Identity:
    (tile,), facts = draw_extents(rng, 1)
    given = " and ".join([*facts, f"0 <= o < n // {tile}"])
    return Identity(f"min({tile}, n - o*{tile})", tile, given)


def clamped_interior(rng: random.Random) -> Identity:
    pad = rng.randint(1, 5)
    return Identity(f"min(max(i - {pad}, 0), n - 1)", f"i - {pad}", f"{pad} <= i < n + {pad}")


FAMILIES = (transpose_and_back, fuse_and_split, convolution_sizes, full_tile, clamped_interior)


def identities(count: int, seed: int) -> list[Identity]:
    rng = random.Random(seed)
    return [family(rng) for family in itertools.islice(itertools.cycle(FAMILIES), count)]


def query(verb: str, identity: Identity) -> str:
    subject = f"{identity.expr} == {identity.simple}" if verb == "prove" else identity.expr
    return f"{subject} given {identity.given}"


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_tenlo(tenlo: str, verb: str, queries: list[str]) -> float:
    start, text = child_seconds(), "".join(f"{line}\n" for line in queries)
    command = [tenlo, "arith", verb]
    subprocess.run(command, input=text, text=True, stdout=subprocess.DEVNULL, check=True)
    return child_seconds() - start


class Tvm:
    """Asks one question of a fresh analyzer, with each range bound and each fact assumed."""

    def __init__(self) -> None:
        self.sym, tir = importlib.import_module("tvm.sym"), importlib.import_module("tvm.tirx")
        self.range = importlib.import_module("tvm.ir").Range
        self.tir, self.seconds = tir, 0.0
        self.variables: dict[str, Any] = {}
        self.operators: dict[object, Callable[..., Any]] = {
            ast.Add: tir.Add, ast.Sub: tir.Sub, ast.Mult: tir.Mul, ast.FloorDiv: tir.FloorDiv,
            ast.Mod: tir.FloorMod, ast.Lt: tir.LT, ast.LtE: tir.LE, ast.Gt: tir.GT,
            ast.GtE: tir.GE, ast.Eq: tir.EQ, ast.NotEq: tir.NE, ast.And: tir.all, ast.Or: tir.any,
            ast.Not: tir.Not, ast.USub: lambda a: -a, "min": tir.Min, "max": tir.Max,
            "select": tir.Select, "truncdiv": tir.Div, "truncmod": tir.Mod, "abs": tir.abs,
            "ceildiv": tir.ceildiv,
        }  # fmt: skip

    def build(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return self.tir.IntImm("bool" if isinstance(value, bool) else "int64", value)
            case ast.Name(name):
                return self.variables.setdefault(name, self.tir.Var(name, "int64"))
            case ast.BinOp(left, op, right):
                return self.operators[type(op)](self.build(left), self.build(right))
            case ast.UnaryOp(unary, operand):
                return self.operators[type(unary)](self.build(operand))
            case ast.BoolOp(connective, values):
                return self.operators[type(connective)](*map(self.build, values))
            case ast.Call(ast.Name(name), args):
                return self.operators[name](*map(self.build, args))
            case ast.Compare():
                return self.tir.all(*self.links(node))
        raise SyntaxError(ast.unparse(node))

    def links(self, chain: ast.Compare) -> Iterator[Any]:
        sides = itertools.pairwise(map(self.build, [chain.left, *chain.comparators]))
        for op, (left, right) in zip(chain.ops, sides, strict=True):
            yield self.operators[type(op)](left, right)

    def timed(self, method: Callable[..., Any], *args: object) -> Any:
        start = time.process_time()
        try:
            return method(*args)
        finally:
            self.seconds += time.process_time() - start

    def assume(self, analyzer: Any, fact: ast.expr, scopes: contextlib.ExitStack) -> None:
        match fact:
            case ast.BoolOp(ast.And(), values):
                for value in values:
                    self.assume(analyzer, value, scopes)
                return
            case ast.Compare(begin, [ast.LtE(), ast.Lt()], [ast.Name() as var, end]):
                ends = self.range(self.build(begin), self.build(end))
                self.timed(analyzer.bind, self.build(var), ends)
        self.timed(scopes.enter_context, analyzer.constraint_scope(self.build(fact)))

    def ask(self, verb: str, line: str) -> None:
        expr, *given = (ast.parse(part, mode="eval").body for part in line.split(" given "))
        analyzer = self.sym.Analyzer()
        method = {
            "prove": analyzer.can_prove,
            "simplify": analyzer.simplify,
            "bound": analyzer.const_int_bound,
            "modular": analyzer.modular_set,
        }[verb]
        # TVM raises when a constant outgrows 64 bits, which counts as giving up.
        with contextlib.suppress(RuntimeError, ValueError), contextlib.ExitStack() as scopes:
            for fact in given:
                self.assume(analyzer, fact, scopes)
            subject = self.build(expr)
            # Its bounds and modular sets do not simplify first, as tenlo's do.
            if verb in ("bound", "modular"):
                subject = self.timed(analyzer.simplify, subject)
            self.timed(method, subject)


def time_tvm(verb: str, queries: list[str]) -> float:
    peer = Tvm()
    for line in queries:
        peer.ask(verb, line)
    return peer.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenlo", default="build/tenlo", help="the command to time")
    parser.add_argument("--verb", choices=VERBS, action="append", help="time only this verb")
    parser.add_argument("--count", type=int, default=1000, help="how many queries to generate")
    parser.add_argument("--queries", type=Path, help="time the lines of this file instead")
    args = parser.parse_args()

    print(f"{'verb':10}{'queries':>8}{'tenlo us':>10}{'TVM us':>10}{'ratio':>8}")
    for verb in args.verb or VERBS:
        queries = [query(verb, identity) for identity in identities(args.count, seed=1)]
        if args.queries:
            queries = args.queries.read_text().splitlines()
        ours = time_tenlo(args.tenlo, verb, queries) / len(queries) * 1e6
        row = f"{verb:10}{len(queries):8}{ours:10.1f}"
        if importlib.util.find_spec("tvm"):
            theirs = time_tvm(verb, queries) / len(queries) * 1e6
            row += f"{theirs:10.1f}{ours / theirs:8.3f}"
        print(row)


if __name__ == "__main__":
    main()
