"""Residual networks with random weights."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from feeds import Feed, noise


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
            f"{n}x{h}x{w}": {"image": noise(n, 3, h, w)}
            for n, h, w in [(1, 224, 224), (3, 161, 200)]
        }
