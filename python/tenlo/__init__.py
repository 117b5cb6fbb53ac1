"""tenlo, a tensor-program compiler. See docs/python.md."""

import importlib
from types import ModuleType

from ._library import Error, from_c, lib
from ._model import load, view
from ._onnxruntime import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)
from ._optimize import calibrate, optimize
from ._simplify import simplify
from .arith import Analyzer, Expr, Kind, View
from .dataflow import Lattice, Solver
from .ir import Facts, Op, Region, Transfer, Value
from .module import Module, parse
from .rewrite import Pending
from .session import ModelMetadata, NodeArg, Session

__version__ = from_c(lib.tl_version())
del from_c, lib

InferenceSession = Session
"""So that only an import has to change."""

__all__ = [
    "Analyzer",
    "Error",
    "ExecutionMode",
    "Expr",
    "Facts",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Kind",
    "Lattice",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "Op",
    "Pending",
    "Region",
    "RunOptions",
    "Session",
    "SessionOptions",
    "Solver",
    "Transfer",
    "Value",
    "View",
    "calibrate",
    "get_available_providers",
    "get_device",
    "load",
    "optimize",
    "parse",
    "simplify",
    "view",
]


def __getattr__(name: str) -> ModuleType:
    if name == "backend":  # it needs onnx
        return importlib.import_module("tenlo.backend")
    raise AttributeError(f"module 'tenlo' has no attribute {name!r}")
