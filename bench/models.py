"""Measures tenlo on real models, beside ONNX Runtime and OpenVINO: speed, start-up and memory.

A MODEL is a name from zoo.py, or a folder that holds model.onnx and one .npz file of inputs for
each case. The results are printed as Markdown.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from feeds import Feed
from processes import cost
from report import Race, Start, plot, speed_table, start_table
from zoo import MODELS, prepare

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 3
TOLERANCE = 1e-3
# Without VNNI, ONNX Runtime's integer products saturate.
QUANTISED_TOLERANCE = 0.15
# Prints the seconds from creating a session to its first result.
PEER_START = """
import sys, time, numpy, onnxruntime
feed, options = dict(numpy.load(sys.argv[2])), onnxruntime.SessionOptions()
options.log_severity_level = 3
start = time.perf_counter()
onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"]).run(None, feed)
print(time.perf_counter() - start)
"""

Runner = Callable[[Feed], object]


def open_peer(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def open_openvino(model: Path, threads: int, feeds: list[Feed]) -> Runner | None:
    """None if it cannot run the model."""
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    settings |= {"ENABLE_HYPER_THREADING": True, "ENABLE_CPU_PINNING": False}
    try:
        request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        for feed in feeds:
            request.infer(feed)
    except RuntimeError:
        return None
    return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True)


def median_ms(run: Runner, feed: Feed, seconds: float) -> float:
    run(feed)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run(feed)
        times.append(time.perf_counter() - start)
    time.sleep(0.1)  # its idle threads spin for a while, and would slow the next measurement
    return statistics.median(times) * 1e3


def peer_ms(session: onnxruntime.InferenceSession, feed: Feed, seconds: float) -> float:
    return median_ms(lambda given: session.run(None, given), feed, seconds)


def tenlo_ms(args: argparse.Namespace, model: Path, case: Path, threads: int) -> float:
    flags = [f"--inputs={case}", f"--threads={threads}", f"--seconds={args.seconds}", "--json"]
    printed = subprocess.check_output([args.tenlo, "bench", model, *flags])
    return float(json.loads(printed)["median_ms"])


def start_up(tenlo: Path, model: Path, case: Path, out: Path) -> Start:
    command = [tenlo, "run", model, "--inputs", case, "-o", out]
    cold = cost(*command).seconds
    warm, memory, _ = min(cost(*command) for _ in range(ROUNDS))
    peers = [cost(sys.executable, "-c", PEER_START, model, case) for _ in range(ROUNDS)]
    peer_seconds, peer_memory = min((float(printed), peak) for _, peak, printed in peers)
    return Start(model.parent.name, cold, warm, peer_seconds, memory, peer_memory)


def check(tenlo: Path, model: Path, cases: list[Path], out: Path) -> None:
    session = open_peer(model, 1)
    tolerance = QUANTISED_TOLERANCE if "int8" in model.parent.name else TOLERANCE
    for case in cases:
        cost(tenlo, "run", model, "--inputs", case, "-o", out)
        got, wanted = np.load(out), session.run(None, dict(np.load(case)))
        for value, want in zip(session.get_outputs(), wanted, strict=True):
            distance = np.linalg.norm(got[value.name].astype(np.float64) - want)
            if not distance <= tolerance * np.linalg.norm(want):
                sys.exit(f"{case}: '{value.name}' differs from ONNX Runtime's")


def race(args: argparse.Namespace, model: Path, cases: list[Path], threads: int) -> list[Race]:
    feeds = [dict(np.load(case)) for case in cases]
    session, other = open_peer(model, threads), open_openvino(model, threads, feeds)
    races = []
    for case, feed in zip(cases, feeds, strict=True):
        # Turns are taken, so that a busy moment on the machine does not hit just one side.
        rounds = [
            (
                tenlo_ms(args, model, case, threads),
                peer_ms(session, feed, args.seconds),
                median_ms(other, feed, args.seconds) if other else math.inf,
            )
            for _ in range(ROUNDS)
        ]
        best = map(min, zip(*rounds, strict=True))
        races.append(Race(f"{model.parent.name} {case.stem}", threads, *best))
        print(races[-1], file=sys.stderr)
    return races


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), metavar="MODEL")
    parser.add_argument("--tenlo", type=Path, default=ROOT / "build/tenlo")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.5, help="for each measurement")
    parser.add_argument("--plot", type=Path, help="a picture to write, such as speed.png")
    args = parser.parse_args()
    races, starts = [], []
    for name in args.models:
        folder = prepare(name, ROOT / "build/models") if name in MODELS else Path(name)
        model, cases = folder / "model.onnx", sorted(folder.glob("*.npz"), key=os.path.getsize)
        if not cases:
            sys.exit(f"{folder} has no .npz file of inputs")
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["TENLO_CACHE"], out = scratch, Path(scratch, "out.npz")
            starts.append(start_up(args.tenlo, model, cases[0], out))
            check(args.tenlo, model, cases, out)
            for threads in args.threads:
                races += race(args, model, cases, threads)
    print(speed_table(races), start_table(starts), sep="\n\n")
    if args.plot:
        plot(races, args.plot)


if __name__ == "__main__":
    main()
