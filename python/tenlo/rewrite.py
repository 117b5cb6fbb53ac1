"""Rules for the forward rewrite, which Module.rewrite runs. See docs/passes.md."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ._library import Leeway, callback, ffi, lib, to_c
from .ir import Op, Value

if TYPE_CHECKING:
    from .module import Module

__all__ = ["Pending", "Rule"]


@dataclass(frozen=True)
class Pending:
    """What stands for a value: `value` itself, or else what `realise` makes of it.

    `realise` is called only if something still uses the original value. It gets the op that defined
    that, before which it adds its own, and this object. `work` is for you.
    """

    value: Value
    realise: Callable[[Op, Pending], Value | None] | None = None
    work: Any = None


Rule: TypeAlias = Callable[..., Pending | Value | None]
"""It gets an op and then a Pending for each operand, or None for one left out. None declines."""

_ATTRIBUTE = b"python"


def _rewrite(module: Module, rules: Mapping[str, Rule]) -> None:
    waiting: list[Pending] = []  # C knows each by its position

    def op_of(rewrite: Any) -> Op:
        return Op(module, lib.tl_rewrite_op(rewrite).index)

    def from_c(given: Any) -> Pending | None:
        if given.realise:
            return waiting[int(ffi.cast("size_t", given.work))]
        return Pending(Value(module, given.value.index)) if given.value.index else None

    def realise(rewrite: Any, given: Any) -> list[int]:
        pending = from_c(given)
        assert pending and pending.realise
        with module._calling_back(Leeway.OPS):
            value = pending.realise(op_of(rewrite), pending)
        return [0] if value is None else module._id(value, Value)

    def apply(rewrite: Any) -> tuple[Any, Any, Any]:
        op = op_of(rewrite)
        operands = [from_c(lib.tl_rewrite_operand(rewrite, i)) for i in range(len(op.operands))]
        with module._calling_back(Leeway.OPS):
            answer = rules[str(op.kind)](op, *operands)
        if answer is None:
            return declined
        pending = answer if isinstance(answer, Pending) else Pending(answer)
        if not pending.realise:
            return module._id(pending.value, Value), ffi.NULL, ffi.NULL
        waiting.append(pending)
        return module._id(pending.value, Value), c_realise, ffi.cast("void *", len(waiting) - 1)

    declined = [0], ffi.NULL, ffi.NULL
    c_realise = callback("tl_value(tl_rewrite *, tl_pending *)", realise, [0])
    c_apply = callback("tl_pending(tl_rewrite *)", apply, declined)
    rule, offered = ffi.new("tl_rewrite_rule *", [c_apply]), []
    try:
        for operator in map(to_c, rules):
            module._call(lib.tl_module_set_attribute, operator, _ATTRIBUTE, rule)
            offered.append(operator)
        module._change(lib.tl_module_rewrite, _ATTRIBUTE, ffi.NULL, ffi.NULL)
    finally:
        for operator in offered:
            module._call(lib.tl_module_set_attribute, operator, _ATTRIBUTE, ffi.NULL)
