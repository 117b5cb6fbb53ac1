"""The dataflow solver, for analyses of your own. See docs/dataflow.md."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ._library import Context, Error, callback, ffi, lib, refuse_copy, sized
from .ir import Op, Value
from .module import Module

__all__ = ["DenseAnalysis", "GraphAnalysis", "Lattice", "Solver", "SparseAnalysis"]

State = TypeVar("State", bound=Hashable)


@dataclass(frozen=True)
class Lattice(Generic[State]):
    """States are any hashable values. The functions must not use tenlo."""

    bottom: State
    """The least state: nothing has been seen yet."""
    join: Callable[[State, State], State]
    meet: Callable[[State, State], State] | None = None
    """With it, what widening lost is won back."""
    widen: Callable[[State, State], State] | None = None
    """For a tall lattice: from a state that has just risen and the one before, a far higher one."""


class _Analysis(Generic[State]):
    """C knows each state by a number, which is 0 for the least."""

    _pointer: Any

    def __init__(self, solver: Solver, lattice: Lattice[State]) -> None:
        self._solver, self._context = solver, solver._context
        self._states, self._numbers = [lattice.bottom], {lattice.bottom: 0}
        self._lattice = {"state_size": ffi.sizeof("uint32_t")}
        for name in "join", "meet", "widen":
            if function := getattr(lattice, name):
                self._lattice[name] = self._combining(function, tells_change=name != "widen")

    def _combining(self, function: Callable[[State, State], State], tells_change: bool) -> Any:
        def combine(state: Any, other: Any) -> bool | None:
            changed = self._store(state, function(self._load(state), self._load(other)))
            return changed if tells_change else None

        if tells_change:
            return callback("bool(void *, void *)", combine, False)
        return callback("void(void *, void *)", combine)

    def _load(self, place: Any) -> State:
        return self._states[int(ffi.cast("uint32_t *", place)[0])]

    def _store(self, place: Any, state: State) -> bool:
        """Says whether that is a change."""
        if state not in self._numbers:
            self._numbers[state] = len(self._states)
            self._states.append(state)
        number = ffi.cast("uint32_t *", place)
        before, number[0] = number[0], self._numbers[state]
        return bool(before != number[0])

    def _new(self, state: State) -> Any:
        place = ffi.new("uint32_t *")
        self._store(place, state)
        return place

    def _read(self, function: Any, *arguments: Any) -> State:
        self._solver._check_intact()
        return self._states[int(self._context.get("uint32_t", function, self._pointer, *arguments))]

    def _start(self, kind: str, **members: Any) -> None:
        """Adds it to the solver, as a tl_KIND_analysis with those members."""
        add = getattr(lib, f"tl_solver_add_{kind}")
        description = sized(f"tl_{kind}_analysis", lattice=self._lattice, **members)
        self._context.kept.append((self, members))
        with self._solver._ready():
            self._pointer = self._context.get(
                "tl_analysis *", add, self._solver._pointer, description
            )


class SparseAnalysis(_Analysis[State]):
    """It has a state for each value. A transfer that reads one runs again when that changes."""

    def __getitem__(self, value: Value) -> State:
        return self._read(lib.tl_analysis_read_value, self._solver._module_of()._id(value, Value))


class DenseAnalysis(_Analysis[State]):
    """It has a state between each two ops."""

    def before(self, op: Op) -> State:
        return self._read(lib.tl_analysis_read_at, self._solver._module_of()._id(op, Op), False)

    def after(self, op: Op) -> State:
        return self._read(lib.tl_analysis_read_at, self._solver._module_of()._id(op, Op), True)


class GraphAnalysis(_Analysis[State]):
    """It has a state at each of its anchors, which are numbered from 0."""

    def __getitem__(self, anchor: int) -> State:
        return self._read(lib.tl_analysis_read, anchor)

    def raise_to(self, anchor: int, state: State, *, may_widen: bool = False) -> None:
        """Joins `state` into the anchor's. With widening, every cycle needs a `may_widen`."""
        self._context.call(
            lib.tl_analysis_raise, self._pointer, anchor, self._new(state), may_widen
        )


class Solver:
    """Takes analyses, which may read each other, to their common fixed point.

    Once more than the facts of its module has changed, its analyses can only be read.
    """

    def __init__(self, module: Module | None = None) -> None:
        self._module, self._has_failed = module, False
        if module is None:
            self._context = context = Context()
            self._pointer = context.get("tl_solver *", lib.tl_solver_create, context.pointer)
            return
        with module._as_a_whole():
            self._context, self._changes = module._context, module._changes
            self._pointer = module._get("tl_solver *", lib.tl_solver_create_for)

    __reduce__ = refuse_copy

    def _check_intact(self) -> None:
        if self._has_failed:
            raise Error("the solver's run ended in an exception, so its states are incomplete")

    @contextmanager
    def _ready(self) -> Iterator[None]:
        with self._module._as_a_whole() if self._module else self._context.lock:
            self._check_intact()
            if self._module and self._module._changes != self._changes:
                raise Error("the module has changed since its solver was made")
            yield

    def _module_of(self) -> Module:
        if not self._module:
            raise ValueError("this solver was made for no module")
        return self._module

    def add_sparse(
        self,
        lattice: Lattice[State],
        transfer: Callable[[SparseAnalysis[State], Op, Value], State],
        *,
        unknown: State,
        backward: bool = False,
    ) -> SparseAnalysis[State]:
        """The solver takes states through tuples, branches, loops, calls and references.

        `transfer` gives the state of a value that an op computes in any other way or, going
        backward, what an op asks of a value that it uses. `unknown` is that of unknown code.
        """
        module, analysis = self._module_of(), SparseAnalysis(self, lattice)

        def run(_user: Any, _analysis: Any, op: Any, value: Any, state: Any) -> None:
            found = transfer(analysis, Op(module, op.index), Value(module, value.index))
            analysis._store(state, found)

        step = callback("void(void *, tl_analysis *, tl_op, tl_value, void *)", run)
        analysis._start("sparse", transfer=step, backward=backward, unknown=analysis._new(unknown))
        return analysis

    def add_dense(
        self,
        lattice: Lattice[State],
        transfer: Callable[[Op, State], State],
        *,
        unknown: State,
        backward: bool = False,
    ) -> DenseAnalysis[State]:
        """The solver takes states into and out of regions and calls; `transfer`, across other ops.

        `unknown` is the state where unknown code ends or, going backward, where it begins.
        """
        module, analysis = self._module_of(), DenseAnalysis(self, lattice)

        def run(_user: Any, op: Any, state: Any) -> None:
            analysis._store(state, transfer(Op(module, op.index), analysis._load(state)))

        step = callback("void(void *, tl_op, void *)", run)
        analysis._start("dense", transfer=step, backward=backward, unknown=analysis._new(unknown))
        return analysis

    def add_graph(
        self,
        lattice: Lattice[State],
        task: Callable[[GraphAnalysis[State], int], object],
        *,
        anchors: int,
        tasks: int,
    ) -> GraphAnalysis[State]:
        """For any graph. Each task runs once, and again when a state that it has read changes."""
        analysis = GraphAnalysis(self, lattice)

        def run(_user: Any, _analysis: Any, number: int) -> None:
            task(analysis, number)

        step = callback("void(void *, tl_analysis *, uint32_t)", run)
        analysis._start("graph", run=step, anchor_count=anchors, task_count=tasks)
        return analysis

    def run(self) -> None:
        """After an exception the states are incomplete, and the solver is of no more use."""
        with self._ready():
            try:
                self._context.call(lib.tl_solver_run, self._pointer)
            except BaseException:
                self._has_failed = True
                raise
