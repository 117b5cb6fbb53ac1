"""tenlo, a tensor-program compiler. See docs/python.md."""

import importlib
from types import ModuleType

from ._library import Error, from_c, lib
from ._model import load
from ._optimize import optimize, simplify
from .arith import Analyzer, Expr, Kind, View
from .dataflow import Lattice, Solver
from .ir import Facts, Op, Region, Transfer, Value
from .module import Module, parse
from .rewrite import Pending
from .session import Session, SessionOptions

__version__ = from_c(lib.tl_version())
del from_c, lib

InferenceSession = Session
"""So that only an import has to change."""

__all__ = [
    "Analyzer",
    "Error",
    "Expr",
    "Facts",
    "InferenceSession",
    "Kind",
    "Lattice",
    "Module",
    "Op",
    "Pending",
    "Region",
    "Session",
    "SessionOptions",
    "Solver",
    "Transfer",
    "Value",
    "View",
    "load",
    "optimize",
    "parse",
    "simplify",
]


def __getattr__(name: str) -> ModuleType:
    if name == "backend":  # it needs onnx
        return importlib.import_module("tenlo.backend")
    raise AttributeError(f"module 'tenlo' has no attribute {name!r}")
