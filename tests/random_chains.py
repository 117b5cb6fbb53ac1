"""Short random chains of the operators that `tenlo opt` merges.

A chain is built to be valid at one choice of sizes, with shape arithmetic that happens to fit
there. At other sizes it may mean something else or fail, which is what tries the proofs.
"""

import itertools
import math
import random

import numpy as np
import onnx
from harness import build, noise

BASE = {"a": 2, "b": 3}
END = 2**63 - 1
FLOAT, INT64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL


class Chain:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.opset = self.random.choice([9, 11, 13, 15, 18])
        self.nodes, self.weights, self.names = [], {}, (f"v{i}" for i in itertools.count())
        self.declared = self.random.choices(["a", "b", "a", 1, 2, 4], k=self.random.randint(2, 4))
        self.value, self.shape = "x", [BASE.get(size, size) for size in self.declared]
        self.seen = {"x": self.shape, "other": list(BASE.values())}

    def constant(self, content):
        self.weights[name := next(self.names)] = content
        return name

    def ints(self, numbers):
        return self.constant(np.array(numbers, np.int64))

    def node(self, operator, *inputs, **attributes):
        name = next(self.names)
        self.nodes.append(onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def then(self, shape, operator, *others, **attributes):
        self.value = self.node(operator, self.value, *others, **attributes)
        self.shape = self.seen[self.value] = list(shape)

    def then_on_axes(self, shape, operator, axes, since=13, **attributes):
        if self.opset < since:
            self.then(shape, operator, axes=axes, **attributes)
        else:
            self.then(shape, operator, self.ints(axes), **attributes)

    def size(self, number):
        """A list of one element, mostly computed from some tensor's size."""
        sizes = [(name, axis, n) for name, dims in self.seen.items() for axis, n in enumerate(dims)]
        equal = [each for each in sizes if each[2] == number]
        name, axis, own = self.random.choice(equal if equal and self.flip(0.8) else sizes)
        if self.flip(0.25):
            return self.ints([number])
        read = self.node("Gather", self.node("Shape", name), self.ints([axis]))
        if own == number:
            return read
        if number % own == 0 and number > 0:
            return self.node("Mul", read, self.ints([number // own]))
        if self.flip(0.5):
            halved = self.node("Div", read, self.ints([2]))
            return self.node("Add", halved, self.ints([number - own // 2]))
        return self.node("Add", read, self.ints([number - own]))

    def sizes(self, numbers):
        return self.node("Concat", *map(self.size, numbers), axis=0)

    def flip(self, chance):
        return self.random.random() < chance

    def axis(self):
        return self.random.randrange(len(self.shape))

    def reshape(self):
        shape, axis = self.shape[:], self.axis()
        if self.flip(0.5):
            shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
        elif len(shape) < 5:
            part = self.random.choice([n for n in (1, 2, 3) if shape[axis] % n == 0])
            shape[axis : axis + 1] = self.random.sample([part, shape[axis] // part], 2)
        if self.flip(0.6):
            allowed = {"allowzero": 1} if self.opset >= 14 and self.flip(0.3) else {}
            return self.then(shape, "Reshape", self.sizes(shape), **allowed)
        target = [0 if self.shape[i : i + 1] == [n] else n for i, n in enumerate(shape)]
        target[self.random.randrange(len(target))] = -1
        return self.then(shape, "Reshape", self.ints(target))

    def transpose(self):
        perm = self.random.sample(range(len(self.shape)), len(self.shape))
        self.then([self.shape[i] for i in perm], "Transpose", perm=perm)

    def squeeze(self):
        axis, shape = self.axis(), self.shape[:]
        if 1 in shape and len(shape) > 1 and self.flip(0.7):
            del shape[axis := shape.index(1)]
            self.then_on_axes(shape, "Squeeze", [axis])
        elif len(shape) < 5:
            self.then_on_axes([*shape[:axis], 1, *shape[axis:]], "Unsqueeze", [axis])

    def slice(self):
        axis, shape = self.random.choice([0, self.axis()]), self.shape[:]
        start, end = self.random.choice([0, 0, 1, -1]), self.random.choice([END, 1, 2, 3, -1])
        step = self.random.choice([1, 1, 2]) if self.opset > 9 else 1
        shape[axis] = len(range(shape[axis])[start:end:step])
        if not shape[axis]:
            return
        if self.opset == 9:
            self.then(shape, "Slice", starts=[start], ends=[end], axes=[axis])
            return
        last = self.size(end) if end != END and self.flip(0.5) else self.ints([end])
        self.then(shape, "Slice", self.ints([start]), last, self.ints([axis]), self.ints([step]))

    def swap_parts(self):
        axis, cut = self.axis(), self.random.choice([1, 2, -1])
        if self.opset > 9:
            bounds = [map(self.ints, [[a], [b], [axis]]) for a, b in [(cut, END), (0, cut)]]
            late, early = (self.node("Slice", self.value, *each) for each in bounds)
            self.value = self.node("Neg", late)
            self.then(self.shape, "Concat", early, axis=axis)

    def concat(self):
        axis, shape = self.random.choice([0, self.axis()]), self.shape[:]
        shape[axis] *= 2
        self.then(shape, "Concat", self.node("Neg", self.value), axis=axis)

    def expand(self):
        shape = [self.random.randint(1, 3) if n == 1 else n for n in self.shape]
        self.then(shape, "Expand", self.sizes(shape))
        if self.flip(0.5):
            self.then(shape, "Sub", self.constant(noise(shape[-1])))

    def reduce(self):
        axis, shape = self.axis(), self.shape[:]
        keeps = len(shape) == 1 or self.flip(0.5)
        shape[axis : axis + 1] = [1] * keeps
        self.then_on_axes(shape, "ReduceSum", [axis], keepdims=int(keeps))

    def pointwise(self):
        operator = self.random.choice(["Neg", "Relu", "Mul", "Div", "Add"])
        number = np.float32(self.random.choice([0, 1, 3] if operator == "Add" else [1, -2, 3]))
        others = [] if operator in ("Neg", "Relu") else [self.constant(number)]
        self.then(self.shape, operator, *others)

    def product(self):
        rows, columns = self.shape[:-1], self.shape[-1]
        flat = [math.prod(rows), 2]
        self.then([flat[0], columns], "Reshape", self.ints([-1, columns]))
        self.then(flat, "MatMul", self.constant(noise(columns, 2)))
        if self.flip(0.5):
            self.then(flat, "Add", self.constant(noise(2)))
        self.then([*rows, 2], "Reshape", self.sizes([*rows, 2]))

    def grow(self, length):
        """Returns the names of two results: the value, and its shape."""
        steps = [self.reshape, self.transpose, self.squeeze, self.slice] * 3
        steps += [self.concat, self.expand, self.reduce, self.product, self.swap_parts]
        steps += [self.pointwise] * 2
        for step in self.random.choices(self.random.sample(steps, 5), k=length):
            step()
        return [self.node("Tanh", self.value), self.node("Shape", self.value)]

    def subgraph(self, inputs=()):
        """Goes on in a graph of its own, which gives a sum and a list of sizes."""
        outer = self.nodes, self.value, self.shape, self.seen
        self.nodes, self.seen = [], dict(self.seen)
        value, shape = self.grow(4)
        results = {self.node("ReduceSum", value, keepdims=0): FLOAT, shape: INT64}
        if inputs:
            results = {self.node("Identity", "goes_on"): BOOL} | results
        described = [onnx.helper.make_tensor_value_info(*each, None) for each in results.items()]
        graph = onnx.helper.make_graph(self.nodes, "inner", inputs, described)
        self.nodes, self.value, self.shape, self.seen = outer
        return graph

    def branch_or_loop(self):
        self.opset = max(self.opset, 11)
        self.grow(2)
        results = [next(self.names), next(self.names)]
        if self.flip(0.6):
            test = self.node("Less", self.size(2), self.size(self.random.choice([2, 3])))
            graphs = {"then_branch": self.subgraph(), "else_branch": self.subgraph()}
            self.nodes.append(onnx.helper.make_node("If", [test], results, **graphs))
            return results
        kinds = {"round": INT64, "goes_on": BOOL}
        state = [onnx.helper.make_tensor_value_info(*each, []) for each in kinds.items()]
        body = self.subgraph(state)
        self.nodes.append(onnx.helper.make_node("Loop", [self.ints(2), ""], results, body=body))
        return results


def random_chain(seed, least_size=1):
    """A model, and feeds of which it accepts at least one. Every third has subgraphs."""
    chain = Chain(seed)
    outputs = chain.grow(6) if seed % 3 else chain.branch_or_loop()
    inputs = {"x": (np.float32, chain.declared), "other": (np.float32, list(BASE))}
    model = build(chain.nodes, inputs, outputs, chain.weights, chain.opset)
    if seed % 3 == 0:
        rounds = [None] * (chain.nodes[-1].op_type == "Loop")
        kinds = zip(outputs, [FLOAT, INT64], [rounds, [*rounds, None]], strict=True)
        del model.graph.output[:]
        model.graph.output.extend(onnx.helper.make_tensor_value_info(*each) for each in kinds)
    feeds = [
        {"x": noise(*({"a": a, "b": b}.get(n, n) for n in chain.declared)), "other": noise(a, b)}
        for a, b in itertools.product(range(least_size, 5), repeat=2)
    ]
    return model, feeds
