"""simplify, for those who come from onnxsim."""

from __future__ import annotations

import os
import re
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from ._library import from_c_or_none, lib, listed, sized, to_c
from ._model import Model, Path, Serializable, Shapes
from ._optimize import read_onnx, write_optimized
from ._tensors import Array
from .session import Session

if TYPE_CHECKING:
    from onnx import ModelProto


def _byte_count(size: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d*)?) *([KMGT]?)B", size.strip().upper())
    if not found:
        raise ValueError(f"{size!r} is not a size such as '1.5GB'")
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " "))


def _without_zeros(shapes: Shapes | None) -> Shapes:
    """To onnxsim a size of 0, like -1, leaves an axis as it is."""
    kept = {name: [size or None for size in shape] for name, shape in (shapes or {}).items()}
    return cast(Shapes, kept)


def _results(
    model: Serializable | Path | bytes, feed: Mapping[str, ArrayLike], shapes: Shapes | None = None
) -> dict[str, Array]:
    session = Session(model, interpret=True, shapes=shapes or {})
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def _difference(
    results: dict[str, Array], wanted: dict[str, Array], rtol: float, atol: float
) -> str | None:
    for name, got in results.items():
        want = wanted[name]
        if got.shape != want.shape or not np.allclose(got, want, rtol, atol, equal_nan=True):
            return f"output '{name}' differs"
    return None


def _difference_at_random(original: Model, path: Path, count: int) -> str | None:
    smaller, exact = Model(path, original.context), sized("tl_compile_options", exact=True)
    arguments = smaller.pointer, count, sized("tl_session_options", compile=exact)
    return from_c_or_none(original.get("char *", lib.tl_model_compare, *arguments))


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
    import_custom_schemas: bool = True,
    providers: Sequence[object] | None = None,
    check_rtol: float = 1e-4,
    check_atol: float = 1e-5,
    output_path: Path | None = None,
) -> tuple[ModelProto, bool]:
    """As onnxsim.simplify: the smaller model, and whether it passed the `check_n` comparisons.

    The tolerances are for `input_data`. `skip_shape_inference`, `dynamic_input_shape`,
    `include_subgraph`, `import_custom_schemas` and `providers` have no effect.
    """
    if custom_lib is not None:
        raise ValueError("custom_lib is unsupported: tenlo does not run ONNX Runtime")
    original = Model(model)
    original.set_shapes(shapes := _without_zeros(overwrite_input_shapes or input_shapes))
    for name in listed(unused_output):
        original.call(lib.tl_model_drop_output, to_c(name))
    skipped = listed(skipped_optimizers) + ["fuse_bn_into_conv"] * skip_fuse_bn
    feed = input_data if check_n > 0 else None
    wanted = _results(model, feed, shapes) if feed else {}  # now, as the output may replace it
    with tempfile.TemporaryDirectory() as folder:
        path = output_path or os.path.join(folder, "model.onnx")
        write_optimized(
            original,
            path,
            skipped=to_c(",".join(skipped)),
            most_growth=max(1, _byte_count(tensor_size_threshold)) if tensor_size_threshold else 0,
            skip_constant_folding=bool(skip_constant_folding),
            skip_optimization=not perform_optimization,
            constant_defaults=not mutable_initializer,
        )
        difference = None
        if feed:
            difference = _difference(_results(path, feed), wanted, check_rtol, check_atol)
        elif check_n > 0:
            original.set_shapes(_without_zeros(test_input_shapes))
            difference = _difference_at_random(original, path, check_n)
        if difference:
            warnings.warn(f"the simplified model fails its check: {difference}", stacklevel=2)
        return read_onnx(path), not difference
