"""Compares the binary network of examples/binary.py with and without `bitpack`, on one thread.

Usage: bitpack.py [TENLO]
"MatMul" is the time in the kernels that hold the products, with the thresholds after them.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
BATCHES = (1, 16, 256)
ROUNDS = 3


def main() -> None:
    command = Path(sys.argv[1] if len(sys.argv) > 1 else "build/tenlo").resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def tenlo(*words: str) -> str:
            env = os.environ | {"TENLO_CACHE": name}
            return subprocess.check_output([command, *words], cwd=folder, env=env, text=True)

        def times(model: str) -> tuple[float, float]:
            flags = ["bench", model, "--inputs=feed.npz", "--threads=1", "--seconds=0.3"]
            rows = re.findall(r"^ *([\d.]+) +[\d.]+%.*MatMul", tenlo(*flags, "--profile"), re.M)
            return sum(map(float, rows)), json.loads(tenlo(*flags, "--json"))["median_ms"]

        subprocess.run(
            [sys.executable, ROOT / "examples/binary.py", "plain.onnx"], cwd=folder, check=True
        )
        tenlo("opt", "plain.onnx", "--passes=bitpack", "-o", "packed.tl")
        models, sizes = ("plain.onnx", "packed.tl"), []
        for model in models:
            tenlo("compile", model, "-o", f"{model}.out")
            sizes.append((folder / f"{model}.out/model.weights").stat().st_size)
        print(f"weights: {sizes[0]} and {sizes[1]} bytes, {sizes[0] / sizes[1]:.1f} times smaller")
        print(f"{'batch':>6}{'MatMul ms':>18}{'ratio':>7}{'whole run ms':>18}{'ratio':>7}")
        for batch in BATCHES:
            pixels = np.random.default_rng(0).random((batch, 784), np.float32)
            np.savez(folder / "feed.npz", pixels=pixels)
            if len({tenlo("run", model, "--inputs=feed.npz") for model in models}) != 1:
                sys.exit("the results differ")
            best = np.min([[times(model) for model in models] for _ in range(ROUNDS)], axis=0)
            cells = (f"{plain:9.3f}{packed:9.3f}{plain / packed:7.1f}" for plain, packed in best.T)
            print(f"{batch:6}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
