"""NumPy's arrays as tl_tensor, and back."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import Error, ffi, lib

Array = NDArray[Any]

_NAMES = {
    lib.TL_F16: "float16",
    lib.TL_BF16: "bfloat16",
    lib.TL_F32: "float32",
    lib.TL_F64: "float64",
    lib.TL_I8: "int8",
    lib.TL_I16: "int16",
    lib.TL_I32: "int32",
    lib.TL_I64: "int64",
    lib.TL_U8: "uint8",
    lib.TL_U16: "uint16",
    lib.TL_U32: "uint32",
    lib.TL_U64: "uint64",
    lib.TL_BOOL: "bool",
}
_NUMBERS = {name: number for number, name in _NAMES.items()}


def onnx_name(number: int) -> str:
    """Of an element type."""
    return {"float32": "float", "float64": "double"}.get(_NAMES[number], _NAMES[number])


def number_of(dtype: np.dtype[Any], place: str = "") -> int:
    if dtype.name not in _NUMBERS:
        raise Error(f"{place}unsupported element type {dtype}")
    return int(_NUMBERS[dtype.name])


def numpy_type(number: int) -> np.dtype[Any]:
    if number == lib.TL_BF16:
        importlib.import_module("ml_dtypes")  # it teaches NumPy the name
    return np.dtype(_NAMES[number])


def dense(value: ArrayLike) -> Array:
    """The same array if it is row-major and in the machine's byte order, and else a copy."""
    array = np.asarray(value)
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def is_plain(value: object) -> bool:
    """Whether it is one of Python's own numbers or lists, which have no element type."""
    return isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic)


def has_reals(value: Any) -> bool:
    array = np.asarray(value)
    return bool(array.size) and array.dtype.kind == "f"


def typed(plain: Any, number: int) -> Array:
    """With that element type, unless that would truncate."""
    dtype = numpy_type(number)
    return dense(plain) if dtype.kind in "biu" and has_reals(plain) else np.array(plain, dtype)


class Tensor:
    """A tl_tensor as `pointer`, which lasts as long as this object."""

    def __init__(self, value: ArrayLike) -> None:
        array = dense(value)
        number = number_of(array.dtype)
        self._parts = ffi.new("int64_t[]", array.shape), ffi.from_buffer(array)
        self.pointer = ffi.new("tl_tensor *", (number, array.ndim, *self._parts))


def copy_of(tensor: Any) -> Array:
    shape = ffi.unpack(tensor.shape, tensor.rank) if tensor.rank else ()
    array = np.empty(shape, numpy_type(tensor.dtype))
    if array.size:
        ffi.memmove(ffi.from_buffer(array), tensor.data, array.nbytes)
    return array
