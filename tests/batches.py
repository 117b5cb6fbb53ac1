"""Models of many independent cases, since each compilation takes seconds."""

import numpy as np
from harness import build
from onnx.helper import make_node


def integers(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    rng = np.random.default_rng([seed, *shape])
    return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))


class Batch:
    def __init__(self):
        self.nodes, self.weights, self.feed, self.outputs = [], {}, {}, []

    def input(self, array):
        self.feed[name := f"x{len(self.feed)}"] = array
        return name

    def step(self, operator, *inputs, **attributes):
        names = []
        for given in inputs:
            if not isinstance(given, str):
                self.weights[f"w{len(self.weights)}"] = given
            names.append(given if isinstance(given, str) else f"w{len(self.weights) - 1}")
        self.nodes.append(
            make_node(operator, names, [f"{operator}{len(self.nodes)}"], **attributes)
        )
        return self.nodes[-1].output[0]

    def case(self, *arguments, **attributes):
        self.outputs.append(self.step(*arguments, **attributes))
        return self.outputs[-1]

    def model(self, opset=21):
        inputs = {name: (array.dtype, array.shape) for name, array in self.feed.items()}
        return build(self.nodes, inputs, self.outputs, self.weights, opset)


def byte_products(tenlo, model):
    """How many steps of the compiled model call the kernel for bytes."""
    tenlo("compile", model, "-o", "folder")
    return (tenlo.folder / "folder/model.c").read_text().count(' by bytes"')
