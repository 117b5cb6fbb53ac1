"""The C library: loading it, calling it, and being called back."""

import enum
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any, NoReturn

from . import _declarations

ffi: Any = _declarations.ffi
lib: Any = ffi.dlopen(os.path.join(os.path.dirname(_declarations.__file__), "libtenlo.so"))


class Error(Exception):
    """tenlo refused a model, a program or an input. The message says where and why."""

    __module__ = "tenlo"


def to_c(text: str | os.PathLike[str]) -> Any:
    """A C string, which lasts as long as the result."""
    if not isinstance(text, str | os.PathLike):
        raise TypeError(f"expected a str, not {type(text).__name__}")
    data = os.fspath(text).encode(errors="surrogateescape")
    if b"\0" in data:
        raise ValueError(f"{text!r} has a NUL in it")
    return ffi.new("char[]", data)


def to_c_or_null(text: str | None) -> Any:
    return ffi.NULL if text is None else to_c(text)


def from_c(string: Any) -> str:
    return str(ffi.string(string).decode(errors="surrogateescape"))


def from_c_or_none(string: Any) -> str | None:
    return from_c(string) if string else None


def listed(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(() if names is None else names)


def sized(struct: str, **members: Any) -> Any:
    """A struct that begins with its own size. The caller keeps alive what members point to."""
    return ffi.new(f"{struct} *", {"size": ffi.sizeof(struct), **members})


class _Thread(threading.local):
    raised: BaseException | None = None  # by a callback, until control is back in Python


_thread = _Thread()


def callback(signature: str, function: Callable[..., Any], otherwise: Any = None) -> Any:
    """A C function, which lasts as long as the result.

    If `function` raises, C gets `otherwise` from it and from every later callback, and the
    exception goes on from the call that led here.
    """

    def guarded(*arguments: Any) -> Any:
        return function(*arguments) if _thread.raised is None else otherwise

    # A `try` would miss a KeyboardInterrupt that is raised on the way into `guarded`.
    def note(_kind: object, error: BaseException, traceback: Any) -> Any:
        _thread.raised = error.with_traceback(traceback)
        return otherwise

    return ffi.callback(signature, guarded, onerror=note)


def refuse_copy(self: object) -> NoReturn:
    """The `__reduce__` of what stands for a C object."""
    raise TypeError(f"tenlo's {type(self).__name__} cannot be copied or pickled")


class Leeway(enum.IntEnum):
    """What may be done to a module, given the calls into C that are under way."""

    FACTS = 0
    """Reading it and setting facts, as in a view or an analysis."""
    OPS = 1
    """Also adding ops and replacing values, as in a walk or a rule."""
    ALL = 2


class Context:
    """Owns C objects, which end with it. Threads take turns at it."""

    def __init__(self) -> None:
        pointer = lib.tl_context_create()
        if not pointer:
            raise MemoryError
        self.pointer = ffi.gc(pointer, lib.tl_context_destroy)
        self.lock = threading.RLock()
        self.kept: list[object] = []  # what its objects point to
        self.leeway = Leeway.ALL

    __reduce__ = refuse_copy

    def failure(self, status: int) -> Exception:
        if status == lib.TL_OUT_OF_MEMORY:
            return MemoryError("tenlo ran out of memory")
        return Error(from_c(lib.tl_context_error(self.pointer)).rstrip())

    def call(self, function: Any, *arguments: Any) -> None:
        """For a function that returns a status."""
        with self.lock:
            outer, self.leeway = self.leeway, Leeway.FACTS
            try:
                status = function(*arguments)
            finally:
                self.leeway, raised, _thread.raised = outer, _thread.raised, None
            if raised is not None:
                raise raised
            if status:
                raise self.failure(status)

    def get(self, result: str, function: Any, *arguments: Any) -> Any:
        """The same, for one whose last parameter receives a result of that type."""
        out = ffi.new(f"{result} *")
        self.call(function, *arguments, out)
        return out[0]

    def text(self, function: Any, *arguments: Any) -> str:
        with self.lock:
            return from_c(self.get("const char *", function, *arguments))

    def read(self, function: Any, *arguments: Any) -> Any:
        """For a function that cannot fail."""
        with self.lock:
            return function(*arguments)

    def each(self, function: Any, *arguments: Any) -> Iterator[Any]:
        """What a function gives for the positions from 0, until that is none or NULL."""
        for position in count():
            item = self.read(function, *arguments, position)
            if not (item if ffi.typeof(item).kind == "pointer" else item.index):
                return
            yield item
