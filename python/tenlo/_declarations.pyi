"""The build makes this module from the public headers, with tools/declarations.py."""

from typing import Any

ffi: Any
