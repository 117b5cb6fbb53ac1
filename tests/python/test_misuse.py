"""Random calls on a module, with stale and ill-scoped parts: each must return, or be an Error."""

import contextlib
import random

import pytest
import tenlo
from harness import ROOT

PASSES = ["anf", "dce", "dead-values", "inline", "partial-eval", "fuse-ops", "group-ops", "default"]
FACTS = ["range", "live", "callees", "points_to", "readable", "layout"]
OPERATORS = ["Add", "Neg", "Shape", "Reshape", "Gather", "MatMul", "Where", "Slice", "NonZero"]
LATTICE = tenlo.Lattice(0, max)


class Script:
    """It keeps every part that the module has ever had."""

    def __init__(self, module, seed):
        self.module, self.rng = module, random.Random(seed)
        self.ops, self.regions, self.values, self.analyses = [], [], [], []
        self.look()

    def look(self):
        for op in self.module.ops():
            self.ops.append(op)
            self.regions += op.regions
            self.values += op.results + [param for region in op.regions for param in region.params]

    def twin(self, value):
        others = self.rng.choices(self.values, k=40)
        return next((other for other in others if other.type == value.type), value)

    def solve(self):
        solver, backward = tenlo.Solver(self.module), self.rng.random() < 0.5
        sparse = solver.add_sparse(LATTICE, lambda *_: 1, unknown=2, backward=backward)
        dense = solver.add_dense(LATTICE, lambda _op, state: state, unknown=1, backward=backward)
        self.analyses = [(sparse, dense)]
        solver.run()

    def rule(self, op, first, *_others):
        self.step(is_nested=True)
        twin = self.twin(op.results[0])
        return self.rng.choice([None, twin, first, tenlo.Pending(twin, lambda *_: twin)])

    def step(self, is_nested=False):
        module, pick = self.module, self.rng.choice
        value, op, region = pick(self.values), pick(self.ops), pick(self.regions)
        operands = self.rng.choices([value, [0], *op.operands], k=pick([1, 2, 3]))
        calls = [
            lambda: value.replace_with(self.twin(value)),
            lambda: region.substitute(value, self.twin(value)),
            lambda: self.values.append(op.add(pick(OPERATORS), *operands)),
            lambda: (value.constant, value.definer, value.shape),
            lambda: str(value.expr),
            lambda: (op.attributes, op.results, region.ops, region.yields),
            lambda: (str(module), module.structural_hash(), module.type()),
            lambda: (module.run_passes(pick(PASSES)), self.look()),
            lambda: (module.solve(pick(FACTS)), module.explain(value.name or "x")),
            lambda: [module.facts(key).get(value) for key in [*FACTS, "symbolic", "group"]],
            self.solve,
            lambda: [(sparse[value], dense.after(op)) for sparse, dense in self.analyses],
        ]
        if not is_nested:
            calls.append(lambda: module.walk(lambda at: at == op and self.step(is_nested=True)))
            calls.append(lambda: module.rewrite(dict.fromkeys(["Add", "Exp", "Mul"], self.rule)))
        with contextlib.suppress(tenlo.Error):
            pick(calls)()


@pytest.mark.parametrize("path", ["tests/programs/everything.tl", "examples/needs.tl"])
def test_no_calls_end_the_process_and_what_verifies_can_be_read_again(path):
    sound = 0
    for seed in range(25):
        script = Script(tenlo.load(ROOT / path), seed)
        for _ in range(12):
            script.step()
        try:
            script.module.verify()
        except tenlo.Error:
            continue
        assert tenlo.parse(str(script.module)).functions.keys() == script.module.functions.keys()
        sound += 1
    assert sound >= 5
