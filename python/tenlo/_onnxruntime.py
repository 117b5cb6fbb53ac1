"""The names that everyday code takes from onnxruntime, so that `import tenlo as ort` serves."""

import enum
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

CPU = "CPUExecutionProvider"
Providers: TypeAlias = Sequence[str | tuple[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    """It has no effect."""

    ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED, ORT_ENABLE_LAYOUT = range(4)
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """It has no effect."""

    ORT_SEQUENTIAL, ORT_PARALLEL = range(2)


@dataclass
class SessionOptions:
    """ONNX Runtime's serves as well. Other attributes may be set, and have no effect."""

    intra_op_num_threads: int = 0
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        """It has no effect."""


@dataclass
class RunOptions:
    """ONNX Runtime's serves as well. Other attributes may be set, and have no effect."""

    terminate: bool = False
    """Refuses the runs that have not yet begun."""


def get_available_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def warn_unless_cpu(providers: Providers | None) -> None:
    given = [providers] if isinstance(providers, str) else providers or ()
    names = [each if isinstance(each, str) else each[0] for each in given]
    if names and CPU not in names:
        warnings.warn(f"tenlo runs on the CPU, not on {', '.join(names)}", stacklevel=3)
