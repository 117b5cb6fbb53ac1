"""Typed programs: reading them, running passes on them, and printing them."""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeAlias

from ._library import (
    Context,
    Error,
    Leeway,
    callback,
    ffi,
    from_c_or_none,
    lib,
    listed,
    sized,
    to_c,
    to_c_or_null,
)
from .arith import Analyzer
from .ir import Facts, Op, Region, Transfer, Value
from .rewrite import Rule, _rewrite

__all__ = ["Module", "Pass", "parse"]

Pass: TypeAlias = Callable[..., object]
"""It gets the module and, if it is named as in "mine=2", the text after the sign."""


class Module:
    """A typed program, from tenlo.parse or tenlo.load. `str` gives its text.

    `copy.copy` and pickle give a module that is parsed from that text.
    """

    def __init__(self, context: Context, pointer: Any) -> None:
        self._context, self._pointer = context, pointer
        self._changes = 0
        self._may_be_ill_formed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (str(self),)

    def _call(self, function: Any, *arguments: Any) -> None:
        self._context.call(function, self._pointer, *arguments)

    def _get(self, result: str, function: Any, *arguments: Any) -> Any:
        return self._context.get(result, function, self._pointer, *arguments)

    def _text(self, function: Any, *arguments: Any) -> str:
        return self._context.text(function, self._pointer, *arguments)

    # C trusts its callers to keep to the rules that these enforce.

    @contextmanager
    def _calling_back(self, leeway: Leeway) -> Iterator[None]:
        self._context.leeway = leeway
        try:
            with self.analyzer._restored():
                yield
        finally:
            self._context.leeway = Leeway.FACTS

    @contextmanager
    def _as_a_whole(self, may_assume: bool = False) -> Iterator[None]:
        """For what goes through all of it, and so needs it at rest and well formed."""
        with self._context.lock:
            if self._context.leeway < Leeway.ALL:
                raise Error("that cannot be done to a module inside a walk, rule, view or analysis")
            if self.analyzer._depth and not may_assume:
                raise Error(
                    "the module's own Analyzer assumes what its contract does not say; "
                    "end that, or consult another Analyzer"
                )
            if self._may_be_ill_formed:
                self.verify()
            yield

    def _change(self, function: Any, *arguments: Any) -> None:
        with self._as_a_whole():
            self._changes += 1
            self._may_be_ill_formed = True
            self._call(function, *arguments)
            self._may_be_ill_formed = False

    def _edit(self, function: Any, *arguments: Any) -> None:
        with self._context.lock:
            if self._context.leeway < Leeway.OPS:
                raise Error("only the facts of a module may change inside a view or an analysis")
            self._changes += 1
            self._may_be_ill_formed = True
            self._call(function, *arguments)

    def _id(self, part: object, kind: builtins.type[Value] | builtins.type[Op]) -> list[int]:
        if not isinstance(part, kind):
            raise TypeError(f"expected tenlo.{kind.__name__}, not {type(part).__name__}")
        if part.module is not self:
            raise ValueError(f"{part} belongs to another module")
        return [part.index]

    # Reading.

    def __str__(self) -> str:
        return self._text(lib.tl_module_print)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.tl` file, and large constants to PATH.weights."""
        if os.fspath(path).lower().endswith(".onnx"):
            raise ValueError("a module is saved as .tl; to write ONNX give your pass to optimize")
        self._call(lib.tl_module_save, to_c(path))

    def type(self, function: str | None = None) -> str:
        """Of a definition, or else of the whole module."""
        return self._text(lib.tl_module_type, to_c_or_null(function))

    def type_of(self, expression: str) -> str:
        """The expression may name the module's definitions."""
        with self._as_a_whole():
            return self._text(lib.tl_module_type_of, to_c(expression))

    def structural_hash(self) -> int:
        """It is equal for alpha-equal modules, within one version of tenlo."""
        return int(self._get("uint64_t", lib.tl_module_hash))

    def difference(self, other: Module) -> str | None:
        """Where two modules first differ, or None if they are alpha-equal."""
        if not isinstance(other, Module):
            raise TypeError(f"expected tenlo.Module, not {type(other).__name__}")
        context = Context()
        a, b = (_parse(context, str(each), None) for each in (self, other))
        return from_c_or_none(a._get("const char *", lib.tl_module_compare, b._pointer))

    @property
    def functions(self) -> dict[str, Op]:
        """The definitions by name. The body of each is its one region."""
        top = Region(self, self._context.read(lib.tl_ir_top, self._pointer).index)
        return {op.attributes["name"]: op for op in top.ops}

    def ops(self) -> Iterator[Op]:
        """Every op, each before those inside it."""
        return iter(list(_nested(self.functions.values())))

    def value(self, name: str, function: str = "main") -> Value:
        for op in _nested([self.functions[function]]):
            for value in op.results + [each for region in op.regions for each in region.params]:
                if value.name == name:
                    return value
        raise KeyError(name)

    @cached_property
    def analyzer(self) -> Analyzer:
        """Its own. In a walk or a rewrite it assumes what holds at the op."""
        pointer = self._context.read(lib.tl_ir_analyzer, self._pointer)
        return Analyzer.__new__(Analyzer)._adopt(self._context, pointer)

    # Facts.

    def facts(self, name: str, transfer: Transfer | None = None) -> Facts:
        """Those under any key. `transfer` gives a key of your own its policy."""
        if transfer is not None:
            self._call(lib.tl_fact_declare, to_c(name), transfer)
        return Facts(self, name)

    def solve(self, name: str) -> Facts:
        """Works out anew one of range, live, callees, points_to, readable and layout."""
        if not name.isidentifier():
            raise ValueError(f"{name!r} is not the name of one fact")
        with self._as_a_whole():
            self._call(lib.tl_facts_solve, to_c(name))
        return Facts(self, name)

    def explain(self, value: str, facts: str | Iterable[str] = "range") -> str:
        """What leads to those facts about "NAME" or "FUNCTION.NAME"."""
        with self._as_a_whole():
            return self._text(lib.tl_facts_explain, to_c(",".join(listed(facts))), to_c(value))

    # Changing.

    def add(self, definitions: str) -> None:
        self._change(lib.tl_module_add, to_c(definitions))

    def verify(self) -> None:
        """Checks scopes and types, as is done after each rewrite and each pass of your own."""
        with self._context.lock:
            self._call(lib.tl_module_verify)
            self._may_be_ill_formed = False

    def walk(self, visit: Callable[[Op], object]) -> None:
        """Visits every op, each before those inside it, and not what is added before it."""

        def run(_module: Any, op: Any, _user: Any) -> Any:
            with self._calling_back(Leeway.OPS):
                visit(Op(self, op.index))
            return lib.TL_OK

        c_visit = callback("tl_status(tl_module *, tl_op, void *)", run, lib.TL_ERROR)
        with self._as_a_whole(may_assume=True):
            self._call(lib.tl_ir_walk, c_visit, ffi.NULL)

    def rewrite(self, rules: Mapping[str, Rule]) -> None:
        """Offers each operator to the rule under its name, operands before users."""
        with self._as_a_whole():
            _rewrite(self, rules)

    def consult(self, analyzer: Analyzer) -> None:
        """Hands an Analyzer to all later passes.

        What it now assumes joins the input contract of main, and its views are asked.
        """
        self._context.kept += [analyzer, self.analyzer]
        with analyzer._context.lock:
            self._change(lib.tl_module_consult, analyzer._pointer)

    def run_passes(
        self,
        passes: str,
        own: Mapping[str, Pass] | None = None,
        *,
        analyzer: Analyzer | None = None,
        exact: bool = False,
        verify_each: bool = False,
    ) -> None:
        """Runs a list such as "inline,repeat(cse,dce)", which may name those in `own`.

        `analyzer` is consulted, by later passes too.
        """
        if analyzer:
            self.consult(analyzer)
        rows = _pass_rows(own or {}, lambda _pointer: self)
        options = sized("tl_compile_options", exact=exact, verify_each=verify_each)
        self._change(lib.tl_module_run_passes, to_c(passes), rows, len(rows), options)


def _nested(ops: Iterable[Op]) -> Iterator[Op]:
    for op in ops:
        yield op
        for region in op.regions:
            yield from _nested(region.ops)


def _pass_rows(own: Mapping[str, Pass], module_at: Callable[[Any], Module]) -> list[dict[str, Any]]:
    """The members of a tl_user_pass for each."""

    def wrapped(function: Pass) -> Any:
        def run(pointer: Any, argument: Any, _user: Any) -> Any:
            module = module_at(pointer)
            with module._calling_back(Leeway.ALL):
                function(module, *([from_c_or_none(argument)] if argument else []))
            return lib.TL_OK

        return callback("tl_status(tl_module *, char *, void *)", run, lib.TL_ERROR)

    return [{"name": to_c(name), "run": wrapped(function)} for name, function in own.items()]


def _parse(context: Context, text: str, path: str | os.PathLike[str] | None) -> Module:
    data, name = text.encode(errors="surrogateescape"), to_c(path) if path else ffi.NULL
    pointer = context.get(
        "tl_module *", lib.tl_module_parse, context.pointer, name, data, len(data)
    )
    context.call(lib.tl_module_infer, pointer, lib.TL_CLOSE_FOLD)
    return Module(context, pointer)


def parse(text: str, path: str | os.PathLike[str] | None = None) -> Module:
    """Reads a program and infers its types. `path` is for messages, and for finding weights."""
    if not isinstance(text, str):
        raise TypeError(f"a program is a str, not {type(text).__name__}; tenlo.load reads files")
    return _parse(Context(), text, path)
