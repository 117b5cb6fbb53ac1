"""Simplifies a generated model of 5 GB, and reports the peak of anonymous memory.

Usage: large_model.py [--gigabytes N] [--folder DIR] [TENLO]

Each layer is a MatMul, and every other one has a Transpose of its weights to fold. It needs Linux,
and two and a half times the model's size on the disk. The exit status is 1 past 300 MB.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

WIDTH, MOST_MEGABYTES = 4096, 300
LAYER_BYTES = WIDTH * WIDTH * 4


def weights_of(layer: int, first: np.ndarray) -> np.ndarray:
    return np.asarray(first + np.float32(layer))


def generate(folder: Path, layers: int, first: np.ndarray) -> Path:
    nodes, tensors = [], []
    with (folder / "model.data").open("wb") as data:
        for i in range(layers):
            tensor = onnx.TensorProto(name=f"w{i}", data_type=onnx.TensorProto.FLOAT)
            tensor.dims.extend(first.shape)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": "model.data", "offset": data.tell(), "length": LAYER_BYTES}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            tensors.append(tensor)
            weights_of(i, first).tofile(data)
            nodes.append(
                helper.make_node("Transpose" if i % 2 else "Identity", [f"w{i}"], [f"v{i}"])
            )
            nodes.append(helper.make_node("MatMul", [f"x{i}", f"v{i}"], [f"x{i + 1}"]))
    ends = [
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["batch", "rows", WIDTH])
        for i in (0, layers)
    ]
    graph = helper.make_graph(nodes, "large", ends[:1], ends[1:], tensors)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "model.onnx"
    )
    return folder / "model.onnx"


def peaks(command: list[str]) -> dict[str, float]:
    """In MB, sampled every 5 ms. Shared memory counts as anonymous."""
    most = {"anonymous": 0.0, "resident": 0.0}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            now = {
                name: int(size) / 1024 for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)
            }
            most["anonymous"] = max(
                most["anonymous"], now.get("RssAnon", 0) + now.get("RssShmem", 0)
            )
            most["resident"] = max(most["resident"], now.get("VmHWM", 0))
            time.sleep(0.005)
    if process.returncode:
        sys.exit("tenlo failed")
    return most


def is_right(path: Path, layers: int, first: np.ndarray) -> bool:
    graph = onnx.load(path, load_external_data=False).graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    if [each.op_type for each in graph.node] != ["MatMul"] * layers:
        return False
    for i in {0, 1, layers - 2, layers - 1}:
        got = onnx.numpy_helper.to_array(tensors[graph.node[i].input[1]], str(path.parent))
        if not np.array_equal(got.T if i % 2 else got, weights_of(i, first)):
            return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description="Simplify a large generated model.")
    parser.add_argument("tenlo", nargs="?", default="build/tenlo")
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--folder", default="build", help="on a disk, not in memory")
    args = parser.parse_args()
    layers = max(2, round(args.gigabytes * 2**30 / LAYER_BYTES))
    first = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32)
    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        model, out = generate(Path(name), layers, first), Path(name) / "out.onnx"
        start = time.perf_counter()
        most = peaks([args.tenlo, "opt", str(model), str(out)])
        seconds = time.perf_counter() - start
        if not is_right(out, layers, first):
            sys.exit("the result is wrong")
    print(f"{layers * LAYER_BYTES / 2**30:.1f} GB in {seconds:.0f} s:", end=" ")
    print(f"{most['anonymous']:.1f} MB anonymous, {most['resident']:.0f} MB resident")
    return most["anonymous"] >= MOST_MEGABYTES


if __name__ == "__main__":
    sys.exit(main())
