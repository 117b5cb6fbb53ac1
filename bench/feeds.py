"""Inputs that depend only on their sizes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]


def noise(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def tokens(limit: int, *shape: int) -> NDArray[np.int64]:
    return np.random.default_rng(shape).integers(1, limit, shape)
