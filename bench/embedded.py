"""Compares speed and code size with emx-onnx-cgen, at fixed shapes and on one thread.

Both compile the same ONNX file, which `tenlo opt` has specialised, since the peer takes no branch
whose shapes are unknown. Both are built by `cc` for this CPU, the peer at -O3, and without
-ffast-math. Code is the .text of the object file; the weights are apart.
"""

import argparse
import ctypes
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from models import ROOT, TOLERANCE, median_ms, open_peer

# isort: split
import numpy as np
from zoo import prepare

PEER_FLAGS = ["-O3", "-march=native", "-ffp-contract=fast", "-fno-math-errno", "-fPIC"]


def run(*words: object, folder: Path | None = None) -> str:
    return subprocess.check_output([*map(str, words)], cwd=folder, text=True)


# Each model's case in the zoo, and the inputs that become constants.
MODELS = {"silero-vad": ("16k", ["sr"]), "magika": ("1", []), "resnet18": ("1x224x224", [])}


def code_bytes(path: Path) -> int:
    rows = [line.split() for line in run("size", "-A", path).splitlines()]
    return sum(int(row[1]) for row in rows if row and row[0].startswith(".text"))


def check(tool: str, got: list[Any], wanted: list[Any]) -> None:
    for ours, want in zip(got, wanted, strict=True):
        if not np.linalg.norm(ours - want) <= TOLERANCE * np.linalg.norm(want):
            sys.exit(f"{tool}'s results differ from ONNX Runtime's")


def of_tenlo(args: argparse.Namespace, folder: Path, wanted: list[Any]) -> tuple[float, int]:
    out, feed = folder / "tenlo", f"--inputs={folder / 'feed.npz'}"
    run(args.tenlo, "compile", folder / "fixed.onnx", "-o", out, "--shared")
    run("make", "model.o", "THREAD_FLAGS=-DTL_NO_THREADS", folder=out)
    run(args.tenlo, "run", out, feed, "-o", folder / "out.npz")
    check("tenlo", list(np.load(folder / "out.npz").values()), wanted)
    timed = run(
        args.tenlo, "bench", out, feed, "--threads=1", f"--seconds={args.seconds}", "--json"
    )
    return json.loads(timed)["median_ms"], code_bytes(out / "model.o")


def of_peer(args: argparse.Namespace, folder: Path, wanted: list[Any]) -> tuple[float, int]:
    run(sys.executable, "-m", "emx_onnx_cgen", "compile", "fixed.onnx", "model.c", folder=folder)
    run("cc", *PEER_FLAGS, "-c", "model.c", folder=folder)
    run("cc", "-shared", "model.o", "-lm", "-o", "peer.so", folder=folder)
    library = ctypes.CDLL(str(folder / "peer.so"))
    library.model_load.restype = ctypes.c_bool
    if not library.model_load(bytes(folder / "model.bin")):
        sys.exit("emx-onnx-cgen's model did not load")
    got = [np.zeros_like(want) for want in wanted]
    arrays = [*np.load(folder / "feed.npz").values(), *got]
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    library.model(*pointers)
    check("emx-onnx-cgen", got, wanted)
    return median_ms(lambda _: library.model(*pointers), {}, args.seconds), code_bytes(
        folder / "model.o"
    )


def compare(args: argparse.Namespace, name: str, folder: Path) -> None:
    (case, constants), source = MODELS[name], prepare(name, ROOT / "build/models")
    feed = dict(np.load(source / f"{case}.npz"))
    flags = [f"--const={constant}={feed.pop(constant)}" for constant in constants]
    np.savez(folder / "feed.npz", allow_pickle=False, **feed)
    dims = [f"--dim={k}:{axis}={n}" for k, v in feed.items() for axis, n in enumerate(v.shape)]
    run(args.tenlo, "opt", source / "model.onnx", "-o", folder / "fixed.onnx", *flags, *dims)
    wanted = open_peer(folder / "fixed.onnx", 1).run(None, feed)
    (peer_ms, peer_size), (ms, size) = of_peer(args, folder, wanted), of_tenlo(args, folder, wanted)
    speeds = f"{ms:.3g} | {peer_ms:.4g} | {peer_ms / ms:.1f}"
    print(f"| {name} | {speeds} | {size / 1000:.0f} | {peer_size / 1000:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--tenlo", type=Path, default=ROOT / "build/tenlo")
    parser.add_argument("--seconds", type=float, default=1, help="for each measurement")
    args = parser.parse_args()
    print("| Model | tenlo, ms | emx, ms | Times as fast | tenlo, KB of code | emx, KB of code |")
    for name in args.models:
        with tempfile.TemporaryDirectory() as scratch:
            compare(args, name, Path(scratch))


if __name__ == "__main__":
    main()
