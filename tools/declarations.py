"""Writes the module from which cffi learns the public headers.

Usage: declarations.py OUT.py
"""

import re
import sys
from pathlib import Path

import cffi

HEADERS = Path(__file__).resolve().parents[1] / "include/tenlo"


def declarations(name: str, seen: set[str]) -> str:
    """A header after those that it includes, without what only a C compiler understands."""
    if name in seen:
        return ""
    seen.add(name)
    text = (HEADERS / name).read_text()
    before = [declarations(each, seen) for each in re.findall(r'#include "tenlo/(.*)"', text)]
    own = re.sub(r"^#ifdef __cplusplus\n.*\n|^#.*|\bTL_API\b", "", text, flags=re.M)
    return "".join(before) + own


def main() -> None:
    seen: set[str] = set()
    ffi = cffi.FFI()
    ffi.cdef("".join(declarations(path.name, seen) for path in sorted(HEADERS.glob("*.h"))))
    ffi.set_source("tenlo._declarations", None)
    ffi.emit_python_code(sys.argv[1])


if __name__ == "__main__":
    main()
