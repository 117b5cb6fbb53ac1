"""Session, which runs a model as onnxruntime.InferenceSession does."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from numpy.typing import ArrayLike

from ._library import Error, ffi, from_c, lib, sized, to_c
from ._model import Choices, Model, Source
from ._runner import Runners
from ._tensors import Array, onnx_name

__all__ = ["ModelMetadata", "NodeArg", "Session", "SessionOptions"]

_CPU = "CPUExecutionProvider"


@dataclass
class SessionOptions:
    """ONNX Runtime's serves as well. Other attributes may be set, and have no effect."""

    intra_op_num_threads: int = 0


@dataclass(frozen=True)
class NodeArg:
    """An input or an output."""

    name: str
    type: str
    """As in "tensor(float)"."""
    shape: list[int | str | None]
    """Numbers, dimensions and expressions in those. None is a size that only a run finds."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(port: Any) -> NodeArg:
    def size(axis: int) -> int | str | None:
        if port.shape[axis] >= 0:
            return int(port.shape[axis])
        return from_c(port.sizes[axis]) if port.sizes[axis] else None

    shape = [size(axis) for axis in range(port.rank)]
    return NodeArg(from_c(port.name), f"tensor({onnx_name(port.dtype)})", shape)


def _warn_unless_cpu(providers: Sequence[str | tuple[str, Any]] | None) -> None:
    names = [each if isinstance(each, str) else each[0] for each in providers or ()]
    if names and _CPU not in names:
        warnings.warn(f"tenlo runs on the CPU, not on {', '.join(names)}", stacklevel=3)


class Session:
    """Compiles a model, or finds it in the cache, and runs it at any sizes that it allows.

    The model is a path, bytes, a ModelProto, a Module, or a folder from `tenlo compile --shared`.
    `threads` is 0 for as many as the process has CPUs. `exact` turns off rewrites that change
    rounding. `interpret` uses the slow reference interpreter, which needs no C compiler. `seed`
    is for random operators, which draw anew in each run.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, Any]] | None = None,
        provider_options: Any = None,
        *,
        threads: int | None = None,
        exact: bool = False,
        interpret: bool = False,
        seed: int = 0,
        **choices: Unpack[Choices],
    ) -> None:
        _warn_unless_cpu(providers)
        self._options = sess_options or SessionOptions()
        count = self._options.intra_op_num_threads if threads is None else threads

        def start(overridden: frozenset[str]) -> Runners:
            compiling = sized("tl_compile_options", exact=exact)
            options = sized("tl_session_options", compile=compiling, threads=count)
            options.interpret = interpret
            with Model(path_or_bytes) as model:
                model.specialise(choices)
                for name in overridden:
                    model.call(lib.tl_model_expect_input, to_c(name))
                pointer = model.get("tl_session *", lib.tl_session_create, options)
            return Runners(model.context, pointer, seed, can_clone=not interpret)

        self._runners = start(frozenset())
        self._positions = {output.name: i for i, output in enumerate(self.get_outputs())}
        # A default is compiled in, so each set of them that is fed has a compilation of its own.
        self._defaults = frozenset(map(from_c, self._each(lib.tl_session_default)))
        self._variants = {frozenset[str](): self._runners}
        self._start: Callable[[frozenset[str]], Runners] | None = start if self._defaults else None
        self._starting = threading.Lock()

    def _each(self, function: Any) -> list[Any]:
        return list(self._runners.context.each(function, self._runners.pointer))

    def _runners_for(self, overridden: frozenset[str]) -> Runners:
        with self._starting:
            if self._start and overridden not in self._variants:
                self._variants[overridden] = self._start(overridden)
        return self._variants[overridden]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: Any = None,
    ) -> list[Array]:
        """New arrays with the outputs named, or with all. Threads may call this at once."""
        runners = self._runners
        if self._defaults and not self._defaults.isdisjoint(input_feed):
            runners = self._runners_for(self._defaults.intersection(input_feed))
        if not output_names:
            return runners.run(input_feed)
        try:
            positions = [self._positions[name] for name in output_names]
        except KeyError as error:
            known = ", ".join(map(repr, self._positions))
            raise Error(f"unknown output {error}; the model has {known}") from None
        outputs = runners.run(input_feed)
        return [outputs[position] for position in positions]

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._each(lib.tl_session_input)]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._each(lib.tl_session_output)]

    def _properties(self, function: Any) -> dict[str, str]:
        return {
            from_c(each.key): ffi.unpack(each.value, each.size).decode(errors="surrogateescape")
            for each in self._each(function)
        }

    def get_modelmeta(self) -> ModelMetadata:
        about = self._properties(lib.tl_session_about)
        return ModelMetadata(
            producer_name=about.get("producer_name", ""),
            graph_name=about.get("graph_name", ""),
            domain=about.get("domain", ""),
            description=about.get("doc_string", ""),
            graph_description=about.get("graph_doc_string", ""),
            version=int(about.get("model_version", 0)),
            custom_metadata_map=self._properties(lib.tl_session_metadata),
        )

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_session_options(self) -> Any:
        return self._options

    @property
    def threads(self) -> int:
        """How many it has."""
        return int(lib.tl_session_threads(self._runners.pointer))
