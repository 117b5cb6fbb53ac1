"""Session, which runs a model as onnxruntime.InferenceSession does."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from numpy.typing import ArrayLike

from ._library import Error, ffi, from_c, lib, listed, sized, to_c
from ._model import Choices, Model, Source, content_of
from ._onnxruntime import CPU, Providers, SessionOptions, warn_unless_cpu
from ._runner import Runners
from ._tensors import Array, onnx_name

__all__ = ["ModelMetadata", "NodeArg", "Session"]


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


def _as_it_is(source: Source) -> Callable[[], Source]:
    """Gives the same model later, whatever has become of the user's object or working folder."""
    if not isinstance(source, str | os.PathLike):
        content = bytes(content_of(source))
        return lambda: content
    path = os.path.join(os.getcwd(), source)

    def stamp() -> object:
        found = os.stat(path) if os.path.exists(path) else None
        return found and (found.st_ino, found.st_size, found.st_mtime_ns)

    def unchanged() -> str:
        if stamp() != first:
            raise Error(f"{path} has changed, and is needed to override a default")
        return path

    first = stamp()
    return unchanged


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
        providers: Providers | None = None,
        provider_options: Any = None,
        *,
        threads: int | None = None,
        exact: bool = False,
        interpret: bool = False,
        seed: int = 0,
        **choices: Unpack[Choices],
    ) -> None:
        warn_unless_cpu(providers)
        self._options = sess_options or SessionOptions()
        count = self._options.intra_op_num_threads if threads is None else threads
        self._settings = {"threads": count, "interpret": bool(interpret)}
        self._exact, self._seed, self._choices = bool(exact), seed, choices
        choices["dims"] = {**getattr(self._options, "_dims", {}), **(choices.get("dims") or {})}
        choices["assume"] = listed(choices.get("assume"))
        choices["outputs"] = listed(choices.get("outputs"))
        self._runners = self._start(path_or_bytes)
        self._positions = {output.name: i for i, output in enumerate(self.get_outputs())}
        # A default is compiled in, so each set of them that is fed has a compilation of its own.
        self._defaults = frozenset(map(from_c, self._runners.each(lib.tl_session_default)))
        if self._defaults:
            self._source, self._choices = _as_it_is(path_or_bytes), copy.deepcopy(choices)
            self._variants: dict[frozenset[str], Runners] = {}
            self._starting = threading.Lock()

    def _start(
        self, source: Source, overridden: frozenset[str] = frozenset(), **settings: Any
    ) -> Runners:
        compiling = sized("tl_compile_options", exact=self._exact)
        options = sized("tl_session_options", compile=compiling, **self._settings | settings)
        with Model(source) as model:
            model.specialise(self._choices)
            for name in sorted(overridden):
                model.call(lib.tl_model_expect_input, to_c(name))
            pointer = model.get("tl_session *", lib.tl_session_create, options)
        return Runners(model.context, pointer, self._seed, can_clone=not options.interpret)

    def _runners_for(self, overridden: frozenset[str]) -> Runners:
        with self._starting:
            if overridden not in self._variants:
                self._variants[overridden] = self._start(self._source(), overridden)
        return self._variants[overridden]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: Any = None,
    ) -> list[Array]:
        """New arrays with the outputs named, or with all. Threads may call this at once."""
        if run_options is not None and run_options.terminate:
            raise Error("the run's options say to terminate")
        runners = self._runners
        if self._defaults and not self._defaults.isdisjoint(input_feed):
            runners = self._runners_for(self._defaults.intersection(input_feed))
        if not output_names:
            return runners.run(input_feed)
        try:
            positions = [self._positions[name] for name in listed(output_names)]
        except KeyError as error:
            known = ", ".join(map(repr, self._positions))
            raise Error(f"unknown output {error}; the model has {known}") from None
        outputs = runners.run(input_feed)
        return [outputs[position] for position in positions]

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._runners.each(lib.tl_session_input)]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._runners.each(lib.tl_session_output)]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have defaults, which `get_inputs` leaves out."""
        if not self._defaults:
            return []
        runners = self._start(self._source(), self._defaults, interpret=True)
        inputs = [_node_arg(port) for port in runners.each(lib.tl_session_input)]
        return [each for each in inputs if each.name in self._defaults]

    def _properties(self, function: Any) -> dict[str, str]:
        return {
            from_c(each.key): ffi.unpack(each.value, each.size).decode(errors="surrogateescape")
            for each in self._runners.each(function)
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
        return [CPU]

    def set_providers(
        self, providers: Providers | None = None, provider_options: Any = None
    ) -> None:
        warn_unless_cpu(providers)

    def get_session_options(self) -> Any:
        return self._options

    @property
    def threads(self) -> int:
        """How many it has."""
        return int(lib.tl_session_threads(self._runners.pointer))
