"""The inside of a module: its ops, values and regions, and the facts about them."""

from __future__ import annotations

import enum
import json
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ._library import ffi, from_c, from_c_or_none, lib, refuse_copy, to_c, to_c_or_null
from ._tensors import Array, Tensor, copy_of, has_reals, is_plain, numpy_type
from .arith import Expr

if TYPE_CHECKING:
    from .module import Module

__all__ = ["Facts", "Op", "Region", "Transfer", "Value"]


@dataclass(frozen=True, repr=False)
class _Part:
    module: Module
    index: int

    __reduce__ = refuse_copy

    def _read(self, function: Any, *arguments: Any) -> Any:
        return self.module._context.read(function, self.module._pointer, [self.index], *arguments)

    def _each(self, function: Any) -> Iterator[Any]:
        return self.module._context.each(function, self.module._pointer, [self.index])

    def _get(self, result: str, function: Any, *arguments: Any) -> Any:
        return self.module._get(result, function, [self.index], *arguments)

    def _values(self, function: Any) -> list[Value]:
        return [Value(self.module, each.index) for each in self._each(function)]


class Value(_Part):
    """A parameter, or a result of an op."""

    @property
    def name(self) -> str | None:
        return from_c_or_none(self._read(lib.tl_ir_name))

    @property
    def definer(self) -> Op | None:
        """None for a parameter."""
        index = self._read(lib.tl_ir_definer).index
        return Op(self.module, index) if index else None

    @property
    def type(self) -> str:
        """As in "f32[n, 3]"."""
        return from_c_or_none(self._get("const char *", lib.tl_fact_get, b"type")) or "?"

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of a tensor."""
        return numpy_type(self._get("tl_tensor", lib.tl_ir_tensor_type).dtype)

    @property
    def shape(self) -> tuple[Expr | None, ...]:
        """Of a tensor, with None for a size that is unknown."""
        rank = self._get("tl_tensor", lib.tl_ir_tensor_type).rank
        dims = [self._get("tl_expr", lib.tl_ir_dim, axis) for axis in range(rank)]
        return tuple(map(self.module.analyzer._wrap, dims))

    @property
    def expr(self) -> Expr:
        """What an int or a bool is to the module's Analyzer."""
        return Expr(self.module.analyzer, self._get("tl_expr", lib.tl_ir_expr).index)

    @property
    def constant(self) -> Array | None:
        """A copy of its elements, if they are known."""
        tensor = self._read(lib.tl_ir_constant)
        return copy_of(tensor) if tensor else None

    def replace_with(self, value: Value) -> None:
        """Makes each use one of `value`, which must be equal, and in scope there."""
        self.module._edit(lib.tl_ir_replace, [self.index], self.module._id(value, Value))

    def __repr__(self) -> str:
        return f"<Value {self.name or self.index}: {self.type}>"


def _attribute_from_c(attr: Any) -> Any:
    if attr.kind == lib.TL_ATTR_TENSOR:
        return copy_of(attr.tensor)
    if attr.kind in (lib.TL_ATTR_STRING, lib.TL_ATTR_STRINGS):
        items = [from_c(attr.strings[i]) for i in range(attr.count)]
    else:
        is_real = attr.kind in (lib.TL_ATTR_FLOAT, lib.TL_ATTR_FLOATS)
        items = [(attr.floats if is_real else attr.ints)[i] for i in range(attr.count)]
    return items if attr.kind >= lib.TL_ATTR_INTS else items[0]


def _attribute_to_c(name: str, value: Any, kept: list[Any]) -> dict[str, Any]:
    """The members of a tl_attr. What they point to is added to `kept`."""
    is_list = isinstance(value, list | tuple)
    items = list(value) if is_list else [value]
    if isinstance(value, np.ndarray):
        kept.append(Tensor(value))
        kind, data = "TENSOR", kept[-1].pointer
    elif all(isinstance(item, numbers.Integral) for item in items):
        kind, data = "INT", ffi.new("int64_t[]", items)
    elif all(isinstance(item, numbers.Real) for item in items):
        kind, data = "FLOAT", ffi.new("float[]", items)
    else:
        kept.append([to_c(item) for item in items])
        kind, data = "STRING", ffi.new("char *[]", kept[-1])
    members = {
        "name": to_c(name),
        "kind": getattr(lib, f"TL_ATTR_{kind}S" if is_list else f"TL_ATTR_{kind}"),
        "count": len(items),
        "tensor" if kind == "TENSOR" else f"{kind.lower()}s": data,
    }
    kept.append(members)
    return members


class Op(_Part):
    """A tensor operator, a definition, or one of the language's other constructs."""

    @property
    def kind(self) -> str | None:
        """ONNX's name, or a word such as "def", "if" or "call". None once the op is erased."""
        return from_c_or_none(self._read(lib.tl_ir_kind))

    @property
    def operands(self) -> list[Value | None]:
        """None stands for an optional input that was left out."""
        count = self._read(lib.tl_ir_operand_count)
        found = (self._read(lib.tl_ir_operand, position).index for position in range(count))
        return [Value(self.module, index) if index else None for index in found]

    @property
    def results(self) -> list[Value]:
        return self._values(lib.tl_ir_result)

    @property
    def regions(self) -> list[Region]:
        return [Region(self.module, each.index) for each in self._each(lib.tl_ir_region)]

    @property
    def attributes(self) -> dict[str, Any]:
        return {from_c(a.name): _attribute_from_c(a) for a in self._each(lib.tl_ir_attr_at)}

    def _add(self, function: Any, *arguments: Any) -> Value:
        made = ffi.new("tl_value *")
        self.module._edit(function, [self.index], *arguments, made)
        return Value(self.module, made.index)

    def add_constant(self, elements: ArrayLike) -> Value:
        """Adds a constant just before this op."""
        tensor = Tensor(elements)
        return self._add(lib.tl_ir_add_constant, tensor.pointer)

    def add(self, operator: str, /, *operands: Value | ArrayLike | None, **attrs: Any) -> Value:
        """Adds an ONNX operator with one result just before this op.

        An array is a constant. Python's own floats get the element type of the real operands.
        """
        reals = [v.dtype for v in operands if isinstance(v, Value) and v.dtype.kind not in "biu"]

        def id_of(operand: Value | ArrayLike | None) -> list[int]:
            if is_plain(operand) and has_reals(operand):
                operand = np.array(operand, reals[0] if reals else np.float32)
            if operand is not None and not isinstance(operand, _Part):
                operand = self.add_constant(operand)
            return [0] if operand is None else self.module._id(operand, Value)

        ids = [id_of(operand) for operand in operands]
        kept: list[Any] = []
        members = [_attribute_to_c(name, value, kept) for name, value in attrs.items()]
        return self._add(
            lib.tl_ir_add_operator, to_c(operator), ids, len(ids), members, len(members)
        )

    def __repr__(self) -> str:
        return f"<Op {self.index}: {self.kind}>"


class Region(_Part):
    """The body of a definition, a branch, a loop, a closure or a block."""

    @property
    def params(self) -> list[Value]:
        return self._values(lib.tl_ir_param)

    @property
    def yields(self) -> list[Value]:
        return self._values(lib.tl_ir_yield)

    @property
    def ops(self) -> list[Op]:
        ops, index = [], self._read(lib.tl_ir_first).index
        while index:
            ops.append(Op(self.module, index))
            index = ops[-1]._read(lib.tl_ir_next).index
        return ops

    def substitute(self, old: Value, value: Value) -> None:
        """Makes each use of `old` in this region one of `value`."""
        module = self.module
        ids = module._id(old, Value), module._id(value, Value)
        module._edit(lib.tl_ir_substitute, [self.index], *ids)

    def __repr__(self) -> str:
        return f"<Region {self.index}>"


class Transfer(enum.IntEnum):
    """Who else has a value's fact once a pass has copied or replaced the value."""

    ANNOTATION = lib.TL_FACT_ANNOTATION
    """Its copies, and an equal value that takes its place and has none."""
    GUARDED = lib.TL_FACT_GUARDED
    """Its copies."""
    CONTEXTUAL = lib.TL_FACT_CONTEXTUAL
    """No other."""
    USE_DEPENDENT = lib.TL_FACT_USE_DEPENDENT
    """No other, and a value that takes its place loses its own."""


class Facts:
    """The facts under one key, indexed by a value, an op or the module itself.

    A fact is whatever JSON can hold. One that is not JSON, such as a type, is read as its text.
    """

    def __init__(self, module: Module, name: str) -> None:
        self.module, self.name = module, name

    def _place(self, part: Value | Op | Module) -> tuple[list[int], Any]:
        kind = Op if isinstance(part, Op) else Value
        return [0] if part is self.module else self.module._id(part, kind), to_c(self.name)

    def _text(self, part: Value | Op | Module) -> str | None:
        getter = lib.tl_fact_get if isinstance(part, Value) else lib.tl_fact_get_on_op
        return from_c_or_none(self.module._get("const char *", getter, *self._place(part)))

    def _set_text(self, part: Value | Op | Module, text: str | None) -> None:
        setter = lib.tl_fact_set if isinstance(part, Value) else lib.tl_fact_set_on_op
        self.module._call(setter, *self._place(part), to_c_or_null(text))

    def __contains__(self, part: Value | Op | Module) -> bool:
        return self._text(part) is not None

    def __getitem__(self, part: Value | Op | Module) -> Any:
        if (text := self._text(part)) is None:
            raise KeyError(part)
        try:
            return json.loads(text)
        except json.JSONDecodeError:
            return text

    def get(self, part: Value | Op | Module, default: Any = None) -> Any:
        return self[part] if part in self else default  # noqa: SIM401

    def __setitem__(self, part: Value | Op | Module, fact: Any) -> None:
        self._set_text(part, json.dumps(fact, ensure_ascii=False))

    def __delitem__(self, part: Value | Op | Module) -> None:
        self._set_text(part, None)
