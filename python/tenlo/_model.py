"""Loading a model from whatever the user has, and specialising it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypedDict, Unpack

from numpy.typing import ArrayLike

from ._library import Context, ffi, lib, listed, sized, to_c, to_c_or_null
from ._tensors import Tensor, is_plain, typed
from .module import Module


class Serializable(Protocol):
    """An onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Path | bytes | bytearray | memoryview | Serializable | Module
Shapes: TypeAlias = Mapping[str, Sequence[int | None]] | Mapping[None, Sequence[int | None]]


class Choices(TypedDict, total=False):
    """The keywords that specialise a model, as the command's flags do."""

    dims: Mapping[str, int]
    """Sizes of dimensions, by name or as "INPUT:AXIS"."""
    shapes: Shapes
    """They overwrite what inputs declare. -1 or None leaves a size as it is, or else open."""
    assume: str | Iterable[str]
    """Conditions on the dimensions, which join the input contract."""
    constants: Mapping[str, ArrayLike]
    """Values of inputs."""
    outputs: str | Iterable[str]
    """The tensors that replace the outputs."""


class Model:
    """A tl_model, in a new context unless one is given."""

    def __init__(self, source: Source, context: Context | None = None) -> None:
        self.context = context or Context()
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        if isinstance(source, Module):
            self._folder = tempfile.TemporaryDirectory()
            module, source = source, os.path.join(self._folder.name, "module.tl")
            module.save(source)
        if isinstance(source, str | os.PathLike):
            loading = [lib.tl_model_load, self.context.pointer, to_c(source)]
        else:
            data = ffi.from_buffer(content_of(source))
            loading = [lib.tl_model_load_bytes, self.context.pointer, data, len(data)]
        self.pointer = self.context.get("tl_model *", *loading)

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._folder:
            self._folder.cleanup()

    def call(self, function: Any, *arguments: Any) -> None:
        self.context.call(function, self.pointer, *arguments)

    def get(self, result: str, function: Any, *arguments: Any) -> Any:
        return self.context.get(result, function, self.pointer, *arguments)

    def set_shapes(self, shapes: Shapes | None) -> None:
        for name, shape in (shapes or {}).items():
            sizes = [-1 if size is None else size for size in shape]
            self.call(lib.tl_model_set_shape, to_c_or_null(name), sizes, len(sizes))

    def tensor_for(self, name: str, value: ArrayLike) -> Tensor:
        """Python's own numbers and lists take the element type of the input."""
        if is_plain(value):
            empty = self.get("tl_tensor", lib.tl_model_parse_input, to_c(name), b"[]")
            value = typed(value, empty.dtype)
        return Tensor(value)

    def specialise(self, choices: Choices) -> None:
        if unknown := choices.keys() - Choices.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.set_shapes(choices.get("shapes"))
        for name, size in (choices.get("dims") or {}).items():
            self.call(lib.tl_model_fix_dim, to_c(name), size)
        for condition in listed(choices.get("assume")):
            self.call(lib.tl_model_assume, to_c(condition))
        for name, value in (choices.get("constants") or {}).items():
            tensor = self.tensor_for(name, value)
            self.call(lib.tl_model_fix_input, to_c(name), tensor.pointer)
        for name in listed(choices.get("outputs")):
            self.call(lib.tl_model_keep_output, to_c(name))


def content_of(source: object) -> bytes | bytearray | memoryview:
    if isinstance(source, bytes | bytearray | memoryview):
        return source
    if hasattr(source, "SerializeToString"):
        return bytes(source.SerializeToString())
    raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(source).__name__}")


def load(model: Source, **choices: Unpack[Choices]) -> Module:
    """The typed program of an ONNX model or a `.tl` file, which must not change while in use."""
    with Model(model) as loaded:
        loaded.specialise(choices)
        pointer = loaded.get("tl_module *", lib.tl_model_module, lib.TL_CLOSE_FOLD)
        return Module(loaded.context, pointer)


def view(
    model: Source,
    output: Path,
    *,
    passes: str | None = None,
    exact: bool = False,
    **choices: Unpack[Choices],
) -> None:
    """Draws it as `tenlo view` does: as a `.dot` file, or with Graphviz as an `.html` page."""
    with Model(model) as loaded:
        loaded.specialise(choices)
        options = sized("tl_compile_options", exact=exact)
        loaded.call(lib.tl_model_view, to_c_or_null(passes), to_c(output), options)
