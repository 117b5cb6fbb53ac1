"""The path of a call from Session.run into C, on which each microsecond counts."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._library import Context, ffi, from_c, lib, to_c
from ._tensors import Array, copy_of, dense, is_plain, number_of, numpy_type, typed

_address, _unpack, _empty, _ndarray = ffi.from_buffer, ffi.unpack, np.empty, np.ndarray
_plan, _run_into = lib.tl_session_plan, lib.tl_session_run_into


def _print_line(_user: Any, text: Any) -> None:
    print(from_c(text))


_print = ffi.callback("void(void *, char *)", _print_line)


class _Runner:
    """A tl_session, for one thread at a time. Each call reuses the arguments of the last."""

    def __init__(self, context: Context, pointer: Any, seed: int) -> None:
        self._context, self._pointer = context, pointer
        self._outputs, self._count = ffi.new("tl_array **"), ffi.new("size_t *")
        inputs = context.each(lib.tl_session_input, pointer)
        self._input_types = {from_c(port.name): port.dtype for port in inputs}
        ports = list(context.each(lib.tl_session_output, pointer))
        self._buffers = ffi.new("tl_buffer[]", len(ports))
        self._ports = [
            (position, self._buffers[position], port.rank, numpy_type(port.dtype))
            for position, port in enumerate(ports)
        ]
        self._kinds: list[Any] | None = None  # the name, element type and rank of each input
        self._planned_sizes: list[int] | None = None  # of all their axes
        lib.tl_session_seed(pointer, seed % 2**64)
        lib.tl_session_on_print(pointer, _print, ffi.NULL)

    def _as_array(self, name: str, value: Any) -> Array:
        if is_plain(value) and name in self._input_types:
            return typed(value, self._input_types[name])
        return dense(value)

    def _describe(self, names: list[str], arrays: list[Array]) -> None:
        self._kinds = self._planned_sizes = None
        self._names = [to_c(name) for name in names]
        self._sizes = sizes = ffi.new("int64_t[]", sum(array.ndim for array in arrays))
        self._inputs = ffi.new("tl_array[]", len(names))
        self._tensors = [each.tensor for each in self._inputs]
        for i, array in enumerate(arrays):
            number = number_of(array.dtype, f"input '{names[i]}': ")
            self._inputs[i] = self._names[i], (number, array.ndim, sizes)
            sizes += array.ndim

    def _make_plan(self, sizes: list[int]) -> None:
        self._planned_sizes = None
        self._sizes[0 : len(sizes)] = sizes
        status = _plan(self._pointer, self._inputs, len(self._names), self._outputs, self._count)
        if status:
            raise self._context.failure(status)
        planned = self._outputs[0]
        self._early, self._late = [], []
        for position, buffer, rank, dtype in self._ports:
            shape = _unpack(planned[position].tensor.shape, rank) if rank else ()
            if -1 in shape:
                self._late.append(position)
                buffer.data = ffi.NULL
            else:
                self._early.append((buffer, shape, dtype))
        self._planned_sizes = sizes

    def run(self, feed: Mapping[str, Any]) -> list[Array]:
        arrays = []
        sizes: list[int] = []
        kinds: list[Any] = []
        for name, value in feed.items():
            if type(value) is not _ndarray or not value.flags.c_contiguous:
                value = self._as_array(name, value)
            arrays.append(value)
            sizes += value.shape
            kinds += name, value.dtype, value.ndim
        if kinds != self._kinds:
            if not all(array.dtype.isnative for array in arrays):
                return self.run(dict(zip(feed, map(dense, arrays), strict=True)))
            self._describe(list(feed), arrays)
            self._kinds = kinds
        for tensor, array in zip(self._tensors, arrays):  # noqa: B905
            tensor.data = _address(array)
        if sizes != self._planned_sizes:
            self._make_plan(sizes)
        results = []
        for buffer, shape, dtype in self._early:
            results.append(array := _empty(shape, dtype))
            buffer.data, buffer.size = _address(array), array.nbytes
        status = _run_into(
            self._pointer, self._inputs, len(arrays), self._buffers, self._outputs, self._count
        )
        if status:
            raise self._context.failure(status)
        for position in self._late:
            results.insert(position, copy_of(self._outputs[0][position].tensor))
        return results


class Runners:
    """A session, with a clone for each further thread that has run it at the same time."""

    def __init__(self, context: Context, pointer: Any, seed: int, can_clone: bool) -> None:
        self.context, self.pointer, self._can_clone = context, pointer, can_clone
        self._seeds = itertools.count(seed, 2**48)  # so that no two draw the same numbers
        self._idle = [_Runner(context, pointer, next(self._seeds))]

    def each(self, function: Any) -> list[Any]:
        """What a function that describes the session gives, which lasts as long as this object."""
        return list(self.context.each(function, self.pointer))

    def _clone(self) -> _Runner:
        context = Context()
        clone = context.get("tl_session *", lib.tl_session_clone, self.pointer, context.pointer)
        return _Runner(context, clone, next(self._seeds))

    def run(self, feed: Mapping[str, Any]) -> list[Array]:
        if not self._can_clone:
            with self.context.lock:
                return self._idle[0].run(feed)
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = self._clone()
        try:
            return runner.run(feed)
        finally:
            self._idle.append(runner)
