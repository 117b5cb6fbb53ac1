"""Seeded graphs of nested branches, loops and sequences, whose ranks vary, beside ONNX Runtime."""

import itertools
import random

import numpy as np
import pytest
from harness import noise, parse, rewritten

FEEDS = [
    {"x": noise(a, b, 3), "flag": np.array(flag), "trips": np.array(trips)}
    for a, b, flag, trips in [(1, 1, True, 1), (1, 2, False, 3), (3, 1, False, 2), (2, 2, True, 1)]
]
CONSTANTS = """<int64[2] wide = {-1, 3}, int64[1] front = {0}, int64 zero = {0}, int64 one = {1},
  int64 two = {2}, int64 last = {-1}, float level = {0.1}, bool yes = {1},
  float[3] w = {1, -2, 3}>"""


class Graph:
    """Every tensor in `known` has a last axis of 3, and at least one row."""

    def __init__(self, rng, numbers, known, depth):
        self.rng, self.numbers, self.known, self.depth = rng, numbers, list(known), depth
        self.lines = []

    def name(self):
        return f"v{next(self.numbers)}"

    def add(self, call):
        self.lines.append(f"{(name := self.name())} = {call}")
        return name

    def add_pair(self, call):
        self.known.append(self.name())
        self.lines.append(f"{self.known[-1]},")
        return self.add(call)

    def pick(self):
        return self.rng.choice(self.known[-4:])

    def rows(self):
        return self.add(f"Reshape({self.pick()}, wide)")

    def total(self):
        return self.add(f"ReduceMean<keepdims = 0>({self.rows()}, front)")

    def inner(self, *inputs):
        return Graph(self.rng, self.numbers, [*self.known, *inputs], self.depth + 1).grow(3)

    def text(self, inputs, outputs):
        outputs = [self.add(f"Identity({name})") for name in outputs]
        return f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {' '.join(self.lines)} }}"

    def condition(self):
        shape = self.add(f"Shape({self.pick()})")
        first, rank = self.add(f"Gather({shape}, zero)"), self.add(f"Size({shape})")
        top = self.add(f"ReduceMax<keepdims = 0>({self.pick()})")
        tests = [f"Equal({first}, one)", f"Equal({rank}, two)", f"Less({top}, level)"]
        return self.add(self.rng.choice([*tests, "Not(flag)", "Not(yes)"]))

    def branch(self):
        sides = [side.text([], [side.pick(), side.pick()]) for side in (self.inner(), self.inner())]
        call = f"If({self.condition()}) <then_branch = {sides[0]}, else_branch = {sides[1]}>"
        return self.add_pair(call)

    def loop(self):
        counter, going, state = self.name(), self.name(), self.name()
        body = self.inner(state)
        more = self.rng.choice([going, body.condition()])
        inputs = [f"int64 {counter}", f"bool {going}", f"float[?, 3] {state}"]
        text = body.text(inputs, [more, body.rows(), body.total()])
        call = f"Loop({self.rng.choice(['trips', 'two'])}, yes, {self.rows()}) <body = {text}>"
        return self.add_pair(call)

    def scan(self):
        state, row = self.name(), self.name()
        body = self.inner(state, row)
        text = body.text([f"float[3] {state}", f"float[3] {row}"], [body.total(), body.total()])
        attributes = f"num_scan_inputs = 1, scan_input_directions = [{self.rng.randrange(2)}]"
        call = f"Scan<{attributes}, body = {text}>({self.total()}, {self.rows()})"
        return self.add_pair(call)

    def sequence(self):
        parts = self.add(f"SplitToSequence({self.rows()}, two)")
        if self.rng.randrange(2):
            parts = self.add(f"SequenceInsert({parts}, {self.rows()}, zero)")
        calls = [f"SequenceAt({parts}, last)", f"ConcatFromSequence<axis = 0>({parts})"]
        return self.add(self.rng.choice(calls))

    def plain(self):
        kind = self.rng.randrange(4)
        if kind == 0:
            return self.add(f"Concat<axis = 0>({self.rows()}, {self.rows()})")
        if kind == 1:
            return self.add(f"Add({self.pick()}, {self.total()})")
        calls = ["Squeeze({})", "Tanh({})", "Mul({}, w)", "Unsqueeze({}, front)"]
        return self.add(self.rng.choice(calls).format(self.pick()))

    def grow(self, count):
        kinds = [self.plain] * 5 + [self.sequence]
        kinds += [self.branch, self.branch, self.loop, self.scan] * (self.depth < 2)
        for _ in range(count):
            self.known.append(self.rng.choice(kinds)())
        return self


def random_model(seed):
    graph = Graph(random.Random(seed), itertools.count(), ["x"], 0).grow(5)
    text = graph.text(["float[a, b, 3] x", "bool flag", "int64 trips"], graph.known[-2:])
    return parse(text.replace(" { ", f" {CONSTANTS} {{ ", 1))


@pytest.mark.parametrize("seed", range(10, 26))
def test_it_runs_and_is_rewritten_with_the_same_results(tenlo, seed):
    model = random_model(seed)
    tenlo.agrees(model, *FEEDS, engines=["interpreted"])
    rewritten(tenlo, "opt", model, *FEEDS, checks=False)
    rewritten(tenlo, "shapes", model, FEEDS[0], checks=False)
