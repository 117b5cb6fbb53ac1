"""Fuzzes tenlo's readers with libFuzzer, from seeds in the project's own examples and tests.

What it finds goes to build/fuzz/found/READER. Once the fault is mended, move the file to
tests/fuzz/inputs/READER, which every run of the tests replays. That also holds a few inputs with
which the fuzzer reached new code.
"""

import argparse
import ast
import contextlib
import io
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

import numpy as np
import onnx
from harness import EXAMPLE, TENLO, noise, parse
from random_graphs import random_model
from random_programs import program
from test_operators import FAMILIES, drawn

BUILD = ROOT / "build/fuzz"
LONGEST = 1 << 14


def strings(pattern: str) -> Iterator[str]:
    for path in sorted(ROOT.glob(f"tests/{pattern}")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def slices_of(model: onnx.ModelProto) -> Iterator[bytes]:
    """A model for each output, with only what that needs."""
    for output in model.graph.output:
        needed, nodes = {output.name}, []
        for node in reversed(model.graph.node):
            if needed & set(node.output):
                needed |= set(node.input)
                nodes.insert(0, node)
        constants = [tensor for tensor in model.graph.initializer if tensor.name in needed]
        graph = onnx.helper.make_graph(nodes, "g", model.graph.input, [output], constants)
        yield onnx.helper.make_model(graph, opset_imports=model.opset_import).SerializeToString()


def models() -> Iterator[bytes]:
    yield EXAMPLE.read_bytes()
    for text in strings("*.py"):
        with contextlib.suppress(onnx.parser.ParseError):
            if "=>" in text:
                yield parse(text).SerializeToString()
    for family, *_ in FAMILIES:
        yield from slices_of(drawn([family] * 2, 0))
    for seed in range(30):
        yield random_model(seed, 1, 3)[0].SerializeToString()


def programs() -> Iterator[bytes]:
    for folder in ("tests", "examples"):
        yield from (path.read_bytes() for path in sorted((ROOT / folder).rglob("*.tl")))
    yield from (text.encode(errors="replace") for text in strings("*.py") if "def " in text)
    yield from (program(seed, 2).encode() for seed in range(20))


def queries() -> Iterator[bytes]:
    yield from (text.encode(errors="replace") for text in strings("test_arith.py"))
    for rule in (ROOT / "src/arith/rules.txt").read_text().splitlines():
        yield rule.replace("->", "==").replace(" if ", " given ").encode()


def arrays() -> Iterator[bytes]:
    for dtype in ("<f4", ">i2", "?", "<u8", "<f2"):
        for array in (
            noise(2, 3).astype(dtype),
            noise(2, 1, 3).T.astype(dtype),
            np.ones((), dtype),
        ):
            np.save(single := io.BytesIO(), array)
            np.savez(archive := io.BytesIO(), a=array, b=array.T)
            yield from (single.getvalue(), archive.getvalue())


def weights() -> Iterator[bytes]:
    subprocess.run([TENLO, "compile", EXAMPLE, "-o", BUILD / "example"], check=True)
    yield (BUILD / "example/model.weights").read_bytes()


SEEDS = {
    "onnx": models,
    "program": programs,
    "query": queries,
    "arrays": arrays,
    "weights": weights,
    "onnx-passes": models,
    "program-passes": programs,
}


def fuzz(reader: str, seconds: int) -> bool:
    corpus, found = BUILD / "corpus" / reader, BUILD / "found" / reader
    for folder in (corpus, found):
        folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[reader]()):
        (corpus / f"seed{number}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", f"-max_len={LONGEST}", f"-artifact_prefix={found}/"]
    command = [BUILD / "fuzz", *flags, "-timeout=60", "-print_final_stats=1", corpus]
    return not subprocess.run(command, env=os.environ | {"TENLO_READER": reader}).returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", default=list(SEEDS), help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=600, help="for each reader")
    args = parser.parse_args()
    options = ["-DCMAKE_C_COMPILER=clang", "-DTENLO_SANITIZE=ON", "-DTENLO_FUZZ=ON"]
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, *options], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", "fuzz"], check=True)
    failed = [reader for reader in args.readers if not fuzz(reader, args.seconds)]
    if failed:
        sys.exit(f"faults in: {', '.join(failed)}")


if __name__ == "__main__":
    main()
