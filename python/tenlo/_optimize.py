"""Smaller ONNX models: optimize, and simplify for those who come from onnxsim."""

from __future__ import annotations

import functools
import os
import pathlib
import re
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from ._library import ffi, from_c_or_none, lib, sized, to_c, to_c_or_null
from ._model import Choices, Model, Path, Serializable, Shapes, Source, listed
from .module import Module, Pass, _pass_rows
from .session import Session

if TYPE_CHECKING:
    from onnx import ModelProto


class _Options(Choices, total=False):
    passes: str
    own: Mapping[str, Pass]
    skip: str | Iterable[str]
    exact: bool
    external_data: bool


def _write(model: Model, path: Path, exact: bool = False, **members: Any) -> None:
    compiling = sized("tl_compile_options", exact=exact)
    options = sized("tl_optimize_options", compile=compiling, **members)
    model.get("const char *", lib.tl_model_optimize, to_c(path), options)


def _read(path: Path) -> ModelProto:
    import onnx

    return onnx.load(path)


@overload
def optimize(model: Source, output: Path, **options: Unpack[_Options]) -> None: ...
@overload
def optimize(model: Serializable | Path, **options: Unpack[_Options]) -> ModelProto: ...
@overload
def optimize(model: bytes, **options: Unpack[_Options]) -> bytes: ...
def optimize(model: Source, output: Path | None = None, **options: Any) -> Any:
    """A model with fewer nodes and the same results, as from `tenlo opt`.

    It is written to `output`, or else returned: as bytes for bytes, and otherwise as a ModelProto.
    `passes` replaces the default list, and may name those in `own`. `skip` leaves passes out.
    """
    if output is None:
        with tempfile.TemporaryDirectory() as folder:
            if options.get("external_data"):
                raise ValueError("external data needs an output")
            optimize(model, path := pathlib.Path(folder, "model.onnx"), **options)
            return path.read_bytes() if isinstance(model, bytes) else _read(path)
    with Model(model) as loaded:
        module_at = functools.cache(lambda pointer: Module(loaded.context, pointer))
        rows = _pass_rows(options.pop("own", None) or {}, module_at)
        members = {
            "passes": to_c_or_null(options.pop("passes", None)),
            "own": ffi.new("tl_user_pass[]", rows),
            "own_count": len(rows),
            "skipped": to_c(",".join(listed(options.pop("skip", None)))),
            "exact": options.pop("exact", False),
            "external_data": options.pop("external_data", False),
        }
        loaded.specialise(cast(Choices, options))
        _write(loaded, output, **members)
    return None


def _byte_count(size: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d*)?) *([KMGT]?)B", size.strip().upper())
    if not found:
        raise ValueError(f"{size!r} is not a size such as '1.5GB'")
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " "))


def _difference_on(
    feed: Mapping[str, ArrayLike], original: Source, smaller: Path, rtol: float, atol: float
) -> str | None:
    after = Session(smaller, interpret=True)
    names = [output.name for output in after.get_outputs()]
    wanted = Session(original, interpret=True).run(names, feed)
    for name, got, want in zip(names, after.run(names, feed), wanted, strict=True):
        if got.shape != want.shape or not np.allclose(got, want, rtol, atol, equal_nan=True):
            return f"output '{name}' differs"
    return None


def simplify(
    model: Serializable | Path | bytes,
    check_n: int = 0,
    perform_optimization: bool = True,
    skip_fuse_bn: bool = False,
    overwrite_input_shapes: Shapes | None = None,
    test_input_shapes: Shapes | None = None,
    skipped_optimizers: Iterable[str] | None = None,
    skip_constant_folding: bool = False,
    skip_shape_inference: bool = False,
    input_data: Mapping[str, ArrayLike] | None = None,
    dynamic_input_shape: bool = False,
    custom_lib: None = None,
    include_subgraph: bool = False,
    unused_output: Iterable[str] | None = None,
    tensor_size_threshold: str | None = None,
    mutable_initializer: bool = False,
    *,
    input_shapes: Shapes | None = None,
    check_rtol: float = 1e-4,
    check_atol: float = 1e-5,
    output_path: Path | None = None,
) -> tuple[ModelProto, bool]:
    """As onnxsim.simplify: the smaller model, and whether it passed the `check_n` comparisons.

    The tolerances are for `input_data`. `skip_shape_inference`, `dynamic_input_shape` and
    `include_subgraph` have no effect.
    """
    if custom_lib is not None:
        raise ValueError("custom_lib is unsupported: tenlo does not run ONNX Runtime")
    original = Model(model)
    original.set_shapes(overwrite_input_shapes or input_shapes)
    for name in listed(unused_output):
        original.call(lib.tl_model_drop_output, to_c(name))
    skipped = listed(skipped_optimizers) + ["fuse_bn_into_conv"] * skip_fuse_bn
    with tempfile.TemporaryDirectory() as folder:
        path = output_path or os.path.join(folder, "model.onnx")
        _write(
            original,
            path,
            skipped=to_c(",".join(skipped)),
            most_growth=max(1, _byte_count(tensor_size_threshold)) if tensor_size_threshold else 0,
            skip_constant_folding=skip_constant_folding,
            skip_optimization=not perform_optimization,
            constant_defaults=not mutable_initializer,
        )
        difference = None
        if check_n > 0 and input_data:
            difference = _difference_on(input_data, model, path, check_rtol, check_atol)
        elif check_n > 0:
            smaller = Model(path, original.context)
            original.set_shapes(test_input_shapes)
            exact = sized("tl_compile_options", exact=True)
            arguments = smaller.pointer, check_n, sized("tl_session_options", compile=exact)
            difference = from_c_or_none(original.get("char *", lib.tl_model_compare, *arguments))
        if difference:
            warnings.warn(f"the simplified model fails its check: {difference}", stacklevel=2)
        return _read(path), not difference
