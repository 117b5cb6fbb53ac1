"""The models that models.py measures by default, each with inputs at several sizes."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]


def minilm(path: Path) -> dict[str, Feed]:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    random = np.random.default_rng(0)
    return {
        f"{shape[0]}x{shape[1]}": {
            "input_ids": random.integers(1000, 30000, shape),
            "attention_mask": np.ones(shape, np.int64),
            "token_type_ids": np.zeros(shape, np.int64),
        }
        for shape in [(1, 16), (1, 128), (1, 512), (8, 37)]
    }


class ResNet:
    """Builds a residual network as exporters write one, with batch norm folded into the weights."""

    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="resnet")
        self.random = np.random.default_rng(0)
        self.channels = {"image": 3}

    def weights(self, deviation: float, *shape: int) -> str:
        name = f"w{len(self.graph.initializer)}"
        values = self.random.normal(0, deviation, shape).astype(np.float32)
        self.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.graph.node)}"
        self.graph.node.append(onnx.helper.make_node(operator, inputs, [name], **attributes))
        self.channels[name] = self.channels[inputs[0]]
        return name

    def conv(self, x: str, channels: int, size: int, stride: int = 1) -> str:
        depth = self.channels[x]
        filters = self.weights((depth * size * size) ** -0.5, channels, depth, size, size)
        bias = self.weights(0.1, channels)
        y = self.node("Conv", x, filters, bias, strides=[stride] * 2, pads=[size // 2] * 4)
        self.channels[y] = channels
        return y

    def block(self, x: str, width: int, stride: int, bottleneck: bool) -> str:
        if bottleneck:
            y = self.node("Relu", self.conv(x, width, 1))
            y = self.conv(self.node("Relu", self.conv(y, width, 3, stride)), 4 * width, 1)
        else:
            y = self.conv(self.node("Relu", self.conv(x, width, 3, stride)), width, 3)
        if self.channels[x] != self.channels[y]:
            x = self.conv(x, self.channels[y], 1, stride)
        return self.node("Relu", self.node("Add", y, x))

    def write(self, path: Path, depths: list[int], bottleneck: bool) -> dict[str, Feed]:
        x = self.node("Relu", self.conv("image", 64, 7, 2))
        x = self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, depth in enumerate(depths):
            for index in range(depth):
                x = self.block(x, 64 << stage, 2 if stage and not index else 1, bottleneck)
        x = self.node("Flatten", self.node("GlobalAveragePool", x))
        head = self.weights(0.03, 1000, self.channels[x])
        x = self.node("Gemm", x, head, self.weights(0.1, 1000), transB=1)
        declare, real = onnx.helper.make_tensor_value_info, onnx.TensorProto.FLOAT
        self.graph.input.append(declare("image", real, ["batch", 3, "height", "width"]))
        self.graph.output.append(declare(x, real, ["batch", 1000]))
        opsets = [onnx.helper.make_opsetid("", 18)]
        onnx.save(onnx.helper.make_model(self.graph, opset_imports=opsets, ir_version=9), path)
        return {
            f"{n}x{h}x{w}": {"image": self.random.standard_normal((n, 3, h, w), np.float32)}
            for n, h, w in [(1, 224, 224), (3, 161, 200)]
        }


MODELS: dict[str, Callable[[Path], dict[str, Feed]]] = {
    "minilm": minilm,
    "resnet18": lambda path: ResNet().write(path, [2, 2, 2, 2], bottleneck=False),
    "resnet50": lambda path: ResNet().write(path, [3, 4, 6, 3], bottleneck=True),
}


def prepare(name: str, store: Path) -> Path:
    """The model's folder, which appears only once it is whole."""
    folder, draft = store / name, store / f"{name}.draft"
    if not folder.exists():
        draft.mkdir(parents=True, exist_ok=True)
        for label, feed in MODELS[name](draft / "model.onnx").items():
            np.savez(draft / f"{label}.npz", allow_pickle=False, **feed)
        draft.rename(folder)
    return folder
