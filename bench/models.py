"""Measures tenlo on real models: speed beside ONNX Runtime, start-up times and peak memory.

A MODEL is minilm (fetched from the Hugging Face hub), resnet18 or resnet50 (built here, with random
weights), or a folder that holds model.onnx and one .npz file of inputs for each case.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from zoo import MODELS, Feed, prepare

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 3
TOLERANCE = 1e-3


def open_peer(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def peer_ms(session: onnxruntime.InferenceSession, feed: Feed, seconds: float) -> float:
    session.run(None, feed)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    time.sleep(0.1)  # its idle threads spin for a while, and would slow the next measurement
    return statistics.median(times) * 1e3


def tenlo_ms(args: argparse.Namespace, model: Path, case: Path, threads: int) -> float:
    flags = [f"--inputs={case}", f"--threads={threads}", f"--seconds={args.seconds}", "--json"]
    printed = subprocess.check_output([args.tenlo, "bench", model, *flags])
    return float(json.loads(printed)["median_ms"])


def cost(tenlo: Path, model: Path, case: Path, out: Path) -> str:
    """GNU time measures the memory, since a child of this process would inherit its peak."""
    usage = out.with_suffix(".txt")
    command = [tenlo, "run", model, "--inputs", case, "-o", out]
    start = time.perf_counter()
    subprocess.run(["time", "-f%M", f"-o{usage}", *map(str, command)], check=True)
    return f"{time.perf_counter() - start:.2f} s, {int(usage.read_text()) / 1024:.0f} MB"


def check(model: Path, case: Path, out: Path) -> None:
    session, got = open_peer(model, 1), np.load(out)
    wanted = session.run(None, dict(np.load(case)))
    for value, want in zip(session.get_outputs(), wanted, strict=True):
        distance = np.linalg.norm(got[value.name].astype(np.float64) - want)
        if not distance <= TOLERANCE * np.linalg.norm(want):
            sys.exit(f"{case}: '{value.name}' differs from ONNX Runtime's")


def measure(args: argparse.Namespace, folder: Path, out: Path) -> dict[int, list[float]]:
    model, cases = folder / "model.onnx", sorted(folder.glob("*.npz"), key=os.path.getsize)
    if not cases:
        sys.exit(f"{folder} has no .npz file of inputs")
    cold, warm = (cost(args.tenlo, model, cases[0], out) for _ in range(2))
    print(f"{folder.name}: first result on {cases[0].stem}: cold {cold}; warm {warm}")
    for case in cases:
        cost(args.tenlo, model, case, out)
        check(model, case, out)
    ratios: dict[int, list[float]] = {threads: [] for threads in args.threads}
    for threads in args.threads:
        session = open_peer(model, threads)
        for case in cases:
            # Turns are taken, so that a busy moment on the machine does not hit just one side.
            feed = dict(np.load(case))
            rounds = [
                (tenlo_ms(args, model, case, threads), peer_ms(session, feed, args.seconds))
                for _ in range(ROUNDS)
            ]
            ours, theirs = map(min, zip(*rounds, strict=True))
            ratios[threads].append(theirs / ours)
            times = f"tenlo {ours:8.2f} ms, ONNX Runtime {theirs:8.2f} ms"
            print(f"  {case.stem:12}{threads:2} threads {theirs / ours:5.2f}x  {times}", flush=True)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), metavar="MODEL")
    parser.add_argument("--tenlo", type=Path, default=ROOT / "build/tenlo")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.5, help="for each measurement")
    args = parser.parse_args()
    results = []
    for name in args.models:
        folder = prepare(name, ROOT / "build/models") if name in MODELS else Path(name)
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["TENLO_CACHE"] = scratch
            results.append(measure(args, folder, Path(scratch, "out.npz")))
    for threads in args.threads:
        mean = statistics.geometric_mean(ratio for each in results for ratio in each[threads])
        print(f"{threads} threads: {mean:.2f} times ONNX Runtime's speed (geometric mean)")


if __name__ == "__main__":
    main()
