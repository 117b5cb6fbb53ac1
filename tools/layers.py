"""Checks that each folder includes only itself and the layers before it.

Usage: layers.py [ROOT]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC, COMMAND = "include/tenlo", "cli"
# Folders in one group do not include each other.
LAYERS = [
    ["runtime", PUBLIC],
    ["src/base"],
    ["src/npy"],
    ["src/arith"],
    ["src/ir"],
    ["src/ops"],
    ["src/interp"],
    ["src/analysis"],
    ["src/text"],
    ["src/onnx"],
    ["src/passes"],
    ["src/codegen"],
    ["src/view"],
    ["src/api"],
    [COMMAND],
]
DEPTH = {folder: depth for depth, group in enumerate(LAYERS) for folder in group}


def layer_of(path: Path) -> str | None:
    return next((folder for folder in DEPTH if path.is_relative_to(folder)), None)


def may_include(user: str, used: str | None) -> bool:
    if user == COMMAND:
        return used in (COMMAND, PUBLIC)
    return used is not None and (used == user or DEPTH[used] < DEPTH[user])


def faults_in(root: Path, file: Path) -> Iterator[str]:
    layer = layer_of(file)
    if layer is None:
        yield f"{file}: its folder is in no layer"
        return
    for number, line in enumerate((root / file).read_text().splitlines(), 1):
        if not (found := re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)):
            continue
        places = [
            Path(os.path.normpath(Path(b, found[1]))) for b in (file.parent, "include", "src", "")
        ]
        target = next((place for place in places if (root / place).is_file()), None)
        if target and not may_include(layer, layer_of(target)):
            yield f"{file}:{number}: {layer} may not include {target}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    faults = [
        fault
        for top in ("runtime", "include", "src", COMMAND)
        for file in sorted((root / top).rglob("*"))
        if file.suffix in (".c", ".h", ".def")
        for fault in faults_in(root, file.relative_to(root))
    ]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
