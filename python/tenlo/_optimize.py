"""From an ONNX model to another: optimize and calibrate."""

from __future__ import annotations

import copy
import functools
import logging
import pathlib
import tempfile
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack, cast, overload

from numpy.typing import ArrayLike

from ._library import ffi, lib, listed, sized, to_c, to_c_or_null
from ._model import Choices, Model, Path, Serializable, Source
from .module import Module, Pass, _pass_rows

if TYPE_CHECKING:
    from onnx import ModelProto

Samples: TypeAlias = Iterable[Mapping[str, ArrayLike]]


class _Optimizing(Choices, total=False):
    passes: str
    own: Mapping[str, Pass]
    skip: str | Iterable[str]
    exact: bool
    external_data: bool
    constant_defaults: bool


class _Calibrating(Choices, total=False):
    least_squares: bool
    threads: int
    exact: bool
    interpret: bool


def write_optimized(model: Model, path: Path, exact: bool = False, **members: Any) -> None:
    """The members are those of tl_optimize_options."""
    compiling = sized("tl_compile_options", exact=exact)
    options = sized("tl_optimize_options", compile=compiling, **members)
    summary = model.context.text(lib.tl_model_optimize, model.pointer, to_c(path), options)
    logging.getLogger("tenlo").info("%s", summary.rstrip())


def read_onnx(path: Path) -> ModelProto:
    import onnx

    return onnx.load(path)


def _in_kind(model: Source, write: Callable[[Path], None]) -> bytes | ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        write(path := pathlib.Path(folder, "model.onnx"))
        return path.read_bytes() if isinstance(model, bytes) else read_onnx(path)


@overload
def optimize(model: Source, output: Path, **options: Unpack[_Optimizing]) -> None: ...
@overload
def optimize(model: Serializable | Path, **options: Unpack[_Optimizing]) -> ModelProto: ...
@overload
def optimize(model: bytes, **options: Unpack[_Optimizing]) -> bytes: ...
def optimize(model: Source, output: Path | None = None, **options: Any) -> Any:
    """A model with fewer nodes and the same results, as from `tenlo opt`.

    It is written to `output`, or else returned: as bytes for bytes, and otherwise as a ModelProto.
    `passes` replaces the default list, and may name those in `own`. `skip` leaves passes out.
    What the command would print goes to the logger "tenlo", as INFO.
    """
    if output is None:
        if options.get("external_data"):
            raise ValueError("external data needs an output")
        return _in_kind(model, lambda path: optimize(model, path, **options))
    with Model(model) as loaded:
        module_at = functools.cache(lambda pointer: Module(loaded.context, pointer))
        rows = _pass_rows(options.pop("own", None) or {}, module_at)
        members = {
            "passes": to_c_or_null(options.pop("passes", None)),
            "own": ffi.new("tl_user_pass[]", rows),
            "own_count": len(rows),
            "skipped": to_c(",".join(listed(options.pop("skip", None)))),
        }
        for flag in "exact", "external_data", "constant_defaults":
            members[flag] = bool(options.pop(flag, False))
        loaded.specialise(cast(Choices, options))
        write_optimized(loaded, output, **members)
    return None


def _sample(model: Model, name: str, feed: Mapping[str, ArrayLike], kept: list[Any]) -> Any:
    """The members of a tl_sample. What they point to is added to `kept`."""
    if not isinstance(feed, Mapping):
        raise TypeError(f"{name} is {type(feed).__name__}, not a mapping from names to arrays")
    # A generator may fill the same arrays again for its next sample.
    inputs = [(to_c(key), model.tensor_for(key, copy.copy(value))) for key, value in feed.items()]
    for key, _ in inputs:
        model.call(lib.tl_model_expect_input, key)
    kept.append(inputs)
    arrays = ffi.new("tl_array[]", [(key, tensor.pointer[0]) for key, tensor in inputs])
    return to_c(name), arrays, len(inputs)


@overload
def calibrate(
    model: Source, samples: Samples, output: Path, **options: Unpack[_Calibrating]
) -> None: ...
@overload
def calibrate(
    model: Serializable | Path, samples: Samples, **options: Unpack[_Calibrating]
) -> ModelProto: ...
@overload
def calibrate(model: bytes, samples: Samples, **options: Unpack[_Calibrating]) -> bytes: ...
def calibrate(model: Source, samples: Samples, output: Path | None = None, **options: Any) -> Any:
    """The model with the range of each tensor on those feeds, for the pass "quantize".

    It is written or returned as by `optimize`. `least_squares` clips rare outliers. The other
    keywords are those of a Session.
    """
    if output is None:
        return _in_kind(model, lambda path: calibrate(model, samples, path, **options))
    compiling = sized("tl_compile_options", exact=bool(options.pop("exact", False)))
    running = sized("tl_session_options", compile=compiling, threads=options.pop("threads", 0))
    running.interpret = bool(options.pop("interpret", False))
    chosen = sized("tl_calibrate_options", session=running)
    chosen.least_squares = bool(options.pop("least_squares", False))
    with Model(model) as loaded:
        loaded.specialise(cast(Choices, options))
        kept: list[Any] = []
        rows = [_sample(loaded, f"sample {i}", feed, kept) for i, feed in enumerate(samples)]
        loaded.call(lib.tl_model_calibrate, rows, len(rows), to_c(output), chosen)
    return None
