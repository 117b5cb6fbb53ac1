"""Analyses written in Python."""

import functools
import math
import operator
import random

import pytest
import tenlo
from harness import ROOT
from tenlo import Lattice, Solver

SETS = Lattice(frozenset(), operator.or_)


def test_a_backward_analysis_crosses_loops_and_calls():
    module, (nothing, shape, elements) = tenlo.load(ROOT / "examples/needs.tl"), range(3)

    def transfer(needs, op, used):
        if op.kind == "Exp":
            return needs[op.results[0]]
        return shape if op.kind == "Shape" else elements

    solver = Solver(module)
    needs = solver.add_sparse(Lattice(nothing, max), transfer, unknown=elements, backward=True)
    solver.run()
    assert needs[module.value("grown", "grow")] == needs[module.value("x")] == shape
    assert needs[module.value("kept")] == elements


def test_a_dense_analysis_reads_a_sparse_one():
    module = tenlo.parse("""def main(x: f32[n], y: f32[n]) {
        let mixed = for i in 0..n with (s = Exp(x)) { s + Tanh(y) };
        let plain = Relu(y);
        if n > 3 { print(mixed) };
        let last = Neg(y);
        (plain, last) }""")
    solver = Solver(module)

    def made_by(states, op, value):
        return frozenset([op.kind]).union(*(states[operand] for operand in op.operands))

    def shown(op, state):
        return state | makers[op.operands[0]] if op.kind == "print" else state

    makers = solver.add_sparse(SETS, made_by, unknown=frozenset(["input"]))
    printed = solver.add_dense(SETS, shown, unknown=frozenset())
    solver.run()
    assert makers[module.value("plain")] == {"Relu", "input"}
    assert printed.after(module.value("plain").definer) == set()
    assert printed.before(module.value("last").definer) == {"Add", "Exp", "Tanh", "input"}


def test_a_graph_analysis_finds_what_search_does():
    rng = random.Random(0)
    edges = [rng.sample(range(40), rng.randrange(3)) for _ in range(40)]

    def task(reach, node):
        reach.raise_to(node, frozenset([node]).union(*(reach[other] for other in edges[node])))

    solver = Solver()
    reach = solver.add_graph(SETS, task, anchors=40, tasks=40)
    solver.run()
    for node in range(40):
        found = [node]
        for each in found:
            found += [other for other in edges[each] if other not in found]
        assert reach[node] == set(found)


@pytest.mark.parametrize("meet, most", [(None, math.inf), (min, 10**9)])
def test_widening_ends_a_long_climb_and_meeting_wins_it_back(meet, most):
    def count(states, _task):
        states.raise_to(0, min(states[0] + 1, 10**9), may_widen=True)

    solver = Solver()
    states = solver.add_graph(Lattice(0, max, meet, lambda *_: math.inf), count, anchors=1, tasks=1)
    solver.run()
    assert states[0] == most


def test_a_run_that_fails_leaves_no_states_to_trust():
    module = tenlo.parse("def main(x: f32[n]) { Exp(x) }")
    x = module.value("x")
    for transfer, kind, message in [
        (lambda *_: [], TypeError, "unhashable"),
        (lambda *_: module.run_passes("fuse-ops"), tenlo.Error, "inside a walk"),
        (lambda _states, op, _value: op.add("Neg", x), tenlo.Error, "only the facts"),
    ]:
        solver = Solver(module)
        states = solver.add_sparse(SETS, transfer, unknown=frozenset())
        with pytest.raises(kind, match=message):
            solver.run()
        for use in solver.run, functools.partial(states.__getitem__, x):
            with pytest.raises(tenlo.Error, match="incomplete"):
                use()
    with pytest.raises(ValueError, match="no module"):
        Solver().add_dense(SETS, lambda op, state: state, unknown=frozenset())


def test_once_its_module_has_changed_a_solver_can_only_be_read():
    module = tenlo.parse("def main(x: f32[n]) { let dead = (Neg(x), x); let e = Exp(x); e }")
    solver, dead, e = Solver(module), module.value("dead"), module.value("e")
    states = solver.add_sparse(SETS, lambda _s, op, _v: frozenset([op.kind]), unknown=frozenset())
    points = solver.add_dense(SETS, lambda op, state: state | {op.kind}, unknown=frozenset())
    solver.run()
    erased = dead.definer
    module.run_passes("dce")  # it only erases
    with pytest.raises(tenlo.Error, match="has changed"):
        solver.run()
    assert states[e] == {"Exp"}
    for read in lambda: states[dead], lambda: points.after(erased):
        with pytest.raises(tenlo.Error, match="no (value|function)"):
            read()
