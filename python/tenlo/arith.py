"""The integer Analyzer, its expressions, and views of your own. See docs/analyzer.md."""

from __future__ import annotations

import enum
import operator
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, SupportsIndex, TypeAlias

from ._library import Context, callback, ffi, from_c_or_none, lib, refuse_copy, sized, to_c

__all__ = ["Analyzer", "Bounds", "Expr", "ExprLike", "Kind", "View"]

ExprLike: TypeAlias = "Expr | SupportsIndex | str"
Bounds: TypeAlias = tuple[int | None, int | None]
"""Both ends are included, and None is no bound."""

_LEAST, _MOST = -(2**63), 2**63 - 1
_TRUTHS = {None: lib.TL_UNKNOWN, True: lib.TL_TRUE, False: lib.TL_FALSE}


class Kind(enum.IntEnum):
    """What an expression is at its top. DIV and MOD round down."""

    INT, BOOL, VAR, ADD, SUB, MUL, DIV, MOD, TRUNCDIV, TRUNCMOD = range(10)
    MIN, MAX, SELECT, LT, LE, EQ, NE, AND, OR, NOT = range(10, 20)


def _is_like_expr(other: object) -> bool:
    return isinstance(other, Expr | str) or hasattr(other, "__index__")


def _operator(kind: Kind, swapped: bool = False) -> Callable[[Expr, ExprLike], Expr]:
    def apply(self: Expr, other: ExprLike) -> Expr:
        if not _is_like_expr(other):
            return NotImplemented  # type: ignore[no-any-return]
        return self.analyzer.apply(kind, *((other, self) if swapped else (self, other)))

    return apply


class Expr:
    """An integer or a condition. `&`, `|` and `~` stand for `and`, `or` and `not`.

    As a truth value, `a == b` says whether the two are written alike. Analyzer.prove says whether
    they are equal.
    """

    def __init__(self, analyzer: Analyzer, index: int) -> None:
        self.analyzer, self._index = analyzer, index
        self._truth: bool | None = None  # of what `==` or `!=` gave

    def _inspect(self) -> Any:
        info = sized("tl_expr_info")
        self.analyzer._call(lib.tl_analyzer_inspect, [self._index], info)
        return info

    @property
    def kind(self) -> Kind:
        return Kind(self._inspect().kind)

    @property
    def args(self) -> tuple[Expr, ...]:
        info = self._inspect()
        return tuple(Expr(self.analyzer, arg.index) for arg in info.args if arg.index)

    @property
    def name(self) -> str | None:
        """Of a variable."""
        return from_c_or_none(self._inspect().name)

    @property
    def value(self) -> int | None:
        """Of a literal."""
        info = self._inspect()
        if info.kind == Kind.BOOL:
            return bool(info.value)
        return int(info.value) if info.kind == Kind.INT else None

    def __str__(self) -> str:
        analyzer = self.analyzer
        return analyzer._context.text(lib.tl_analyzer_print, analyzer._pointer, [self._index])

    def __repr__(self) -> str:
        return f"<Expr {self}>"

    def __hash__(self) -> int:
        value = self.value
        return hash((id(self.analyzer), self._index) if value is None else value)

    def __int__(self) -> int:
        if (value := self.value) is None:
            raise TypeError(f"{self} is not a literal")
        return int(value)

    def __bool__(self) -> bool:
        if (value := self.value) is not None:
            return bool(value)
        if self._truth is None:
            raise TypeError(f"{self} has no truth value: use prove(), and & for a chain")
        return self._truth

    def _is_condition(self) -> bool:
        expr = self
        while (kind := expr.kind) == Kind.SELECT:
            expr = expr.args[1]
        return kind == Kind.BOOL or kind >= Kind.LT

    def _compare(self, kind: Kind, other: Any) -> Expr:
        if not _is_like_expr(other):
            return NotImplemented  # type: ignore[no-any-return]
        analyzer, other = self.analyzer, self.analyzer.expr(other)
        if self._is_condition():
            made = analyzer.expr(self._index == other._index) | analyzer.select(self, other, ~other)
            made = made if kind == Kind.EQ else ~made
        else:
            made = analyzer.apply(kind, self, other)
        made._truth = (self._index == other._index) == (kind == Kind.EQ)
        return made

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return self._compare(Kind.EQ, other)

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return self._compare(Kind.NE, other)

    __add__, __radd__ = _operator(Kind.ADD), _operator(Kind.ADD, swapped=True)
    __sub__, __rsub__ = _operator(Kind.SUB), _operator(Kind.SUB, swapped=True)
    __mul__, __rmul__ = _operator(Kind.MUL), _operator(Kind.MUL, swapped=True)
    __floordiv__, __rfloordiv__ = _operator(Kind.DIV), _operator(Kind.DIV, swapped=True)
    __mod__, __rmod__ = _operator(Kind.MOD), _operator(Kind.MOD, swapped=True)
    __and__, __rand__ = _operator(Kind.AND), _operator(Kind.AND, swapped=True)
    __or__, __ror__ = _operator(Kind.OR), _operator(Kind.OR, swapped=True)
    __lt__, __gt__ = _operator(Kind.LT), _operator(Kind.LT, swapped=True)
    __le__, __ge__ = _operator(Kind.LE), _operator(Kind.LE, swapped=True)

    def __neg__(self) -> Expr:
        return 0 - self

    def __abs__(self) -> Expr:
        return self.analyzer.max(self, -self)

    def __invert__(self) -> Expr:
        return self.analyzer.apply(Kind.NOT, self)


class View:
    """A subclass is asked what the built-in views leave open, and is trusted.

    It is handed the Analyzer that asks, which in a pass is the pass's own.
    """

    def prove(self, analyzer: Analyzer, condition: Expr) -> bool | None:
        return None

    def bounds(self, analyzer: Analyzer, expr: Expr) -> Bounds | None:
        return None


_analyzers: weakref.WeakValueDictionary[Any, Analyzer] = weakref.WeakValueDictionary()


def _bounds_to_c(bounds: Bounds | None) -> tuple[int, int]:
    low, high = bounds or (None, None)
    # What lies beyond 64 bits is weakened to a bound that fits.
    return (
        _LEAST if low is None else max(_LEAST, min(operator.index(low), _MOST - 1)),
        _MOST if high is None else min(_MOST, max(operator.index(high), _LEAST + 1)),
    )


class Analyzer:
    """Answers questions about unbounded integers. It may give up, but an answer holds.

    Wherever it takes an expression, it also takes an int, a bool, or text such as "n // 8".
    """

    def __init__(self) -> None:
        context = Context()
        self._adopt(context, context.get("tl_analyzer *", lib.tl_analyzer_create, context.pointer))

    __reduce__ = refuse_copy

    def _adopt(self, context: Context, pointer: Any) -> Analyzer:
        self._context, self._pointer, self._depth = context, pointer, 0
        _analyzers[pointer] = self
        return self

    def _call(self, function: Any, *arguments: Any) -> None:
        self._context.call(function, self._pointer, *arguments)

    def _get(self, result: str, function: Any, *arguments: Any) -> Any:
        return self._context.get(result, function, self._pointer, *arguments)

    def _id(self, expr: ExprLike | None) -> list[int]:
        return [0 if expr is None else self.expr(expr)._index]

    def _wrap(self, made: Any) -> Expr | None:
        return Expr(self, made.index) if made.index else None

    def _make(self, function: Any, *arguments: Any) -> Expr:
        return Expr(self, self._get("tl_expr", function, *arguments).index)

    # Expressions.

    def expr(self, source: ExprLike) -> Expr:
        if isinstance(source, Expr):
            if source.analyzer is not self:
                raise ValueError(f"{source} belongs to another Analyzer; pass it as text")
            return source
        text = source if isinstance(source, str | bool) else operator.index(source)
        made = ffi.new("tl_expr *")
        self._call(lib.tl_analyzer_parse, to_c(str(text)), made, ffi.NULL)
        return Expr(self, made.index)

    def var(self, name: str) -> Expr:
        """Equal names are the same variable, in text too."""
        return self._make(lib.tl_analyzer_var, to_c(name))

    def apply(self, kind: Kind, *args: ExprLike) -> Expr:
        return self._make(lib.tl_analyzer_apply, kind, [self._id(arg) for arg in args], len(args))

    def min(self, a: ExprLike, b: ExprLike) -> Expr:
        return self.apply(Kind.MIN, a, b)

    def max(self, a: ExprLike, b: ExprLike) -> Expr:
        return self.apply(Kind.MAX, a, b)

    def select(self, condition: ExprLike, a: ExprLike, b: ExprLike) -> Expr:
        return self.apply(Kind.SELECT, condition, a, b)

    # Assumptions.

    def _leave_to(self, depth: int) -> None:
        while self._depth > depth:
            self._call(lib.tl_analyzer_leave)
            self._depth -= 1

    @contextmanager
    def _restored(self) -> Iterator[None]:
        """What a callback assumes ends with it."""
        depth = self._depth
        try:
            yield
        finally:
            self._leave_to(depth)

    def _scope(self, function: Any, *exprs: ExprLike) -> AbstractContextManager[object]:
        depth = self._depth
        self._call(lib.tl_analyzer_enter)
        self._depth += 1
        with ExitStack() as ending:
            ending.callback(self._leave_to, depth)
            self._call(function, *map(self._id, exprs))
            return ending.pop_all()

    def assume(self, condition: ExprLike) -> AbstractContextManager[object]:
        """It holds from now on; in a `with` statement, until that ends."""
        return self._scope(lib.tl_analyzer_assume, condition)

    def bind(self, var: ExprLike, value: ExprLike) -> AbstractContextManager[object]:
        """Assumes `var == value`."""
        return self._scope(lib.tl_analyzer_bind, var, value)

    def bind_range(
        self, var: ExprLike, begin: ExprLike, end: ExprLike
    ) -> AbstractContextManager[object]:
        """Assumes `begin <= var < end`."""
        return self._scope(lib.tl_analyzer_bind_range, var, begin, end)

    @property
    def assumptions(self) -> list[Expr]:
        """Those in force, oldest first."""
        found = self._context.each(lib.tl_analyzer_assumption, self._pointer)
        return [Expr(self, each.index) for each in found]

    # Questions.

    def simplify(self, expr: ExprLike) -> Expr:
        return self._make(lib.tl_analyzer_simplify, self._id(expr))

    def prove(self, condition: ExprLike) -> bool | None:
        """True if it always holds, False if it never does, and None if that is not known."""
        truth = self._get("tl_truth", lib.tl_analyzer_prove, self._id(condition))
        return None if truth == lib.TL_UNKNOWN else bool(truth == lib.TL_TRUE)

    def bounds(self, expr: ExprLike) -> Bounds:
        ends = self._get("tl_bounds", lib.tl_analyzer_bounds, self._id(expr))
        return None if ends.low == _LEAST else ends.low, None if ends.high == _MOST else ends.high

    def modular(self, expr: ExprLike) -> tuple[int, int]:
        """`(coeff, base)`: every value is `coeff * k + base`."""
        found = self._get("tl_modular", lib.tl_analyzer_modular, self._id(expr))
        return found.coeff, found.base

    def interval(
        self, expr: ExprLike, ranges: Mapping[Any, tuple[ExprLike | None, ExprLike | None]]
    ) -> tuple[Expr | None, Expr | None]:
        """The ends of `expr` as each variable runs between its own. All ends are included."""
        variables = [self._id(var) for var in ranges]
        ends = [(self._id(low), self._id(high)) for low, high in ranges.values()]
        found = self._get(
            "tl_interval", lib.tl_analyzer_interval, self._id(expr), variables, ends, len(ends)
        )
        return self._wrap(found.low), self._wrap(found.high)

    def linear_form(
        self, expr: ExprLike, variables: Sequence[ExprLike]
    ) -> tuple[list[Expr], Expr] | None:
        """A coefficient for each variable, and the base; or None if no such form was found."""
        ids, factors = [self._id(var) for var in variables], ffi.new("tl_expr[]", len(variables))
        base = self._get(
            "tl_expr", lib.tl_analyzer_linear_form, self._id(expr), ids, len(ids), factors
        )
        if not base.index:
            return None
        return [Expr(self, each.index) for each in factors], Expr(self, base.index)

    def add_view(self, view: View) -> None:
        def asking(method: Callable[[Analyzer, Expr], Any], convert: Callable[[Any], Any]) -> Any:
            def ask(_user: Any, pointer: Any, expr: Any) -> Any:
                analyzer = _analyzers[pointer]
                with analyzer._restored():
                    return convert(method(analyzer, Expr(analyzer, expr.index)))

            return ask

        parameters = "(void *, tl_analyzer *, tl_expr)"
        prove = asking(view.prove, lambda truth: _TRUTHS[None if truth is None else bool(truth)])
        bounds = asking(view.bounds, _bounds_to_c)
        functions = {
            "prove": callback(f"tl_truth{parameters}", prove, lib.TL_UNKNOWN),
            "bounds": callback(f"tl_bounds{parameters}", bounds, (_LEAST, _MOST)),
        }
        self._context.kept.append(functions)
        self._call(lib.tl_analyzer_add_view, sized("tl_view", **functions))
