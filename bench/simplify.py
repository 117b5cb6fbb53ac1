"""Measures `tenlo opt` beside onnxsim, onnxslim and onnxscript: nodes left, time and memory.

A MODEL is a name from zoo.py, or a folder that holds model.onnx. Each tool runs as a whole process
with its defaults, under GNU time. The results are printed as Markdown.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from processes import cost
from zoo import MODELS, prepare

ROOT = Path(__file__).resolve().parents[1]
PEERS = {
    "onnxsim": "onnxsim.simplify(model)[0]",
    "onnxslim": "onnxslim.slim(model)",
    "onnxscript.optimizer": "onnxscript.optimizer.optimize(model)",
}
SCRIPT = "import sys, onnx, {}; model = onnx.load(sys.argv[1]); onnx.save({}, sys.argv[2])"


def count(graph: onnx.GraphProto) -> int:
    return sum(
        (node.op_type != "Constant") + sum(count(each.g) for each in node.attribute)
        for node in graph.node
    )


def nodes_in(path: Path) -> int:
    return count(onnx.load(path, load_external_data=False).graph)


def measure(command: list[str], model: Path) -> tuple[float, float, float] | None:
    """Nodes, seconds and peak megabytes, or None if the tool fails."""
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        out = Path(folder) / "out.onnx"
        try:
            seconds, megabytes, _ = cost(*command, model, out)
        except subprocess.CalledProcessError:
            return None
        return nodes_in(out), seconds, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure tenlo opt beside its peers.")
    parser.add_argument("models", nargs="*", metavar="MODEL", default=list(MODELS))
    parser.add_argument("--tenlo", default=str(ROOT / "build/tenlo"))
    parser.add_argument("--store", type=Path, default=ROOT / "build/models")
    args = parser.parse_args()
    print("| Model | Nodes | Left | By the best peer | Times faster | Share of its memory |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for name in args.models:
        model = (prepare(name, args.store) if name in MODELS else Path(name)) / "model.onnx"
        ours = measure([args.tenlo, "opt"], model)
        runs = [measure([sys.executable, "-c", SCRIPT.format(*p)], model) for p in PEERS.items()]
        if not ours or not any(runs):
            sys.exit(f"{name}: {'every peer' if ours else 'tenlo'} failed")
        nodes, seconds, memory = map(min, zip(*filter(None, runs), strict=True))
        ratios.append((ours[0] / nodes, seconds / ours[1], ours[2] / memory))
        counts = f"{model.parent.name} | {nodes_in(model)} | {ours[0]} | {nodes}"
        print(f"| {counts} | {ratios[-1][1]:.0f} | {ratios[-1][2]:.2f} |", flush=True)
    left, speed, share = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"| Geometric mean | | {left:.2f} of the peer's | | {speed:.0f} | {share:.2f} |")


if __name__ == "__main__":
    main()
