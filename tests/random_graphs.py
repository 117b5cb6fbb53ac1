"""Seeded random ONNX graphs over symbolic shapes, which exercise fusion, views and loop nests.

A dimension here is its size in each feed, so the generator needs no algebra of its own."""

import random
from dataclasses import dataclass

import numpy as np
import onnx
from harness import build

SIZES = {"a": (2, 1, 3), "b": (5, 17, 1), "c": (19, 4, 32)}
FEEDS = 3
MOST_ELEMENTS = 20_000


def fixed(size):
    return (size,) * FEEDS


def is_fixed(dim):
    return len(set(dim)) == 1


def each(function, *dims):
    return tuple(map(function, *dims))


@dataclass
class Value:
    name: str
    dims: list

    @property
    def rank(self):
        return len(self.dims)


class Graph:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights, self.outputs = [], {}, {}, []

    def constant(self, array):
        self.weights[name := f"w{len(self.weights)}"] = np.asarray(array)
        return name

    def noise(self, *shape):
        return self.constant(self.numbers.uniform(-1, 1, shape).astype(np.float32))

    def node(self, op, *inputs, **attributes):
        names = [getattr(x, "name", x) for x in inputs]
        names = [x if isinstance(x, str) else self.constant(x) for x in names]
        name = f"v{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(op, names, [name], **attributes))
        return name

    def new_input(self):
        choices = [*SIZES, *SIZES, 1, 3, 8, 16, 24]
        while True:
            shape = [self.random.choice(choices) for _ in range(self.random.randint(1, 4))]
            value = Value(f"x{len(self.inputs)}", [SIZES.get(d) or fixed(d) for d in shape])
            if np.prod(value.dims, axis=0).max() <= MOST_ELEMENTS / 4:
                self.inputs[value.name] = (np.float32, shape)
                return value

    def size_of(self, x, axis):
        return self.node("Gather", self.node("Shape", x), [axis])

    def reshape(self, x, parts, dims):
        return Value(self.node("Reshape", x, self.node("Concat", *parts, axis=0)), dims)

    # Each step takes the newest value and the older ones, and returns a new one or None.

    def step_unary(self, x, _):
        op = self.random.choice(["Relu", "Tanh", "Sigmoid", "Neg", "Erf", "Abs", "Sin", "Identity"])
        return Value(self.node(op, x), x.dims)

    def step_binary(self, x, older):
        def fits(y):
            pairs = zip(y.dims[::-1], x.dims[::-1], strict=False)
            return y.rank <= x.rank and all(p in (q, fixed(1)) for p, q in pairs)

        operands = [x, self.random.choice([y for y in older if fits(y)])]
        self.random.shuffle(operands)
        return Value(self.node(self.random.choice(["Add", "Sub", "Max"]), *operands), x.dims)

    def step_scale(self, x, _):
        shape = [d[0] if is_fixed(d) and self.random.random() < 0.6 else 1 for d in x.dims]
        weight = self.noise(*shape[self.random.randint(0, x.rank) :])
        return Value(self.node(self.random.choice(["Add", "Mul"]), x, weight), x.dims)

    def step_where(self, x, _):
        positive = self.node("Greater", x, np.float32(0))
        if self.random.random() < 0.5:
            return Value(self.node("Where", positive, x, self.node("Tanh", x)), x.dims)
        return Value(self.node("Mul", x, self.node("Cast", positive, to=1)), x.dims)

    def step_transpose(self, x, _):
        perm = self.random.sample(range(x.rank), x.rank)
        return Value(self.node("Transpose", x, perm=perm), [x.dims[i] for i in perm])

    def step_merge(self, x, _):
        if x.rank < 2:
            return None
        at = self.random.randrange(x.rank - 1)
        parts = [[-1] if i == at else self.size_of(x, i) for i in range(x.rank) if i != at + 1]
        merged = each(int.__mul__, x.dims[at], x.dims[at + 1])
        return self.reshape(x, parts, [*x.dims[:at], merged, *x.dims[at + 2 :]])

    def step_split(self, x, _):
        at, factor = self.random.randrange(x.rank), self.random.choice([1, 2, 4, 8])
        if x.rank > 4 or any(size % factor for size in x.dims[at]):
            return None
        parts = [self.size_of(x, i) for i in range(x.rank)]
        parts[at] = [-1, factor]
        halves = [each(lambda size: size // factor, x.dims[at]), fixed(factor)]
        return self.reshape(x, parts, [*x.dims[:at], *halves, *x.dims[at + 1 :]])

    def along(self, x, axis, function):
        return [each(function, d) if i == axis else d for i, d in enumerate(x.dims)]

    def step_slice(self, x, _):
        axis = self.random.randrange(x.rank)
        part = self.random.choice([(0, 3, 1), (-2, 99, 1), (0, 99, 2), (-1, -99, -1), (1, 9, 1)])
        dims = self.along(x, axis, lambda size: len(range(size)[slice(*part)]))
        name = self.node("Slice", x, [part[0]], [part[1]], [axis], [part[2]])
        return Value(name, dims) if min(dims[axis]) else None

    def step_concat(self, x, older):
        axis = self.random.randrange(x.rank)

        def others(y):
            return y.rank, y.dims[:axis], y.dims[axis + 1 :]

        fitting = [y for y in older if others(y) == others(x)] or [x]
        parts = [x, *self.random.choices(fitting, k=self.random.randint(1, 2))]
        self.random.shuffle(parts)
        total = each(lambda *sizes: sum(sizes), *(y.dims[axis] for y in parts))
        dims = [*x.dims[:axis], total, *x.dims[axis + 1 :]]
        return Value(self.node("Concat", *parts, axis=axis), dims)

    def step_pad(self, x, _):
        axis, amounts = self.random.randrange(x.rank), self.random.choices([0, 1, 2], k=2)
        mode = self.random.choice(["constant", "constant", "edge"])
        name = self.node("Pad", x, amounts, np.float32(0.5), [axis], mode=mode)
        return Value(name, self.along(x, axis, lambda size: size + sum(amounts)))

    def step_expand(self, x, _):
        if x.rank > 3:
            return None
        axis = self.random.randint(0, x.rank)
        shape = [3 if i == axis else 1 for i in range(x.rank + 1)]
        name = self.node("Expand", self.node("Unsqueeze", x, [axis]), shape)
        return Value(name, [*x.dims[:axis], fixed(3), *x.dims[axis:]])

    def step_gather(self, x, _):
        axis = self.random.randrange(x.rank)
        size = min(x.dims[axis])
        positions = self.numbers.integers(-size, size, self.random.choice([1, 4]))
        dims = self.along(x, axis, lambda _: len(positions))
        return Value(self.node("Gather", x, positions, axis=axis), dims)

    def step_reduce(self, x, _):
        axes = self.random.sample(range(x.rank), self.random.randint(1, min(x.rank, 2)))
        keep = len(axes) == x.rank or self.random.random() < 0.6
        op = self.random.choice(["ReduceMean", "ReduceMax", "ReduceMin"])
        dims = [fixed(1) if i in axes else d for i, d in enumerate(x.dims) if keep or i not in axes]
        return Value(self.node(op, x, axes, keepdims=int(keep)), dims)

    def step_branches(self, x, older):
        """Branches that only a Concat reads, so that their kernels may write into it."""
        steps = [self.step_dense, self.step_window, self.step_normalise, self.step_unary]
        steps += [self.step_transpose, self.step_concat]
        step = self.random.choice(steps)
        branches = [self.random.choice([step, step, *steps])(x, older) for _ in range(3)]
        branches = [branch for branch in branches if branch]
        return self.step_concat(branches[0], branches[1:]) if branches else None

    def step_upsample(self, x, _):
        scales = [self.random.choice([1, 1, 2, 3, 8]) for _ in x.dims]
        dims = [each(int.__mul__, d, fixed(k)) for d, k in zip(x.dims, scales, strict=True)]
        return Value(self.node("Resize", x, "", np.float32(scales)), dims)

    def step_normalise(self, x, _):
        axis = self.random.choice([-1, -1, self.random.randrange(x.rank)])
        if self.random.random() < 0.5:
            return Value(self.node("Softmax", x, axis=axis), x.dims)
        return Value(self.node("Sub", x, self.node("ReduceMean", x, [axis])), x.dims)

    def step_dense(self, x, _):
        if not is_fixed(x.dims[-1]):
            return None
        width = self.random.choice([1, 5, 16, 40])
        product = self.node("MatMul", x, self.noise(x.dims[-1][0], width))
        return Value(self.node("Tanh", product), [*x.dims[:-1], fixed(width)])

    def step_attend(self, x, _):
        if x.rank < 2:
            return None
        perm = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        scores = self.node("MatMul", x, self.node("Transpose", x, perm=perm))
        scores = self.node("Mul", scores, np.float32(1 / max(x.dims[-1])))
        if self.random.random() < 0.3:
            return Value(scores, [*x.dims[:-1], x.dims[-2]])
        weights = self.node("Softmax", scores)
        if self.random.random() < 0.3:
            weights = self.node("Where", self.node("IsNaN", weights), np.float32(0), weights)
        return Value(self.node("MatMul", weights, x), x.dims)

    def step_window(self, x, _):
        if x.rank not in (3, 4):
            return None
        size, stride, axes = self.random.choice([1, 3]), self.random.choice([1, 1, 2]), x.rank - 2
        window = {"strides": [stride] * axes, "pads": [size // 2] * 2 * axes}
        spatial = [each(lambda n: (n - 1) // stride + 1, d) for d in x.dims[2:]]
        if not is_fixed(x.dims[1]) or self.random.random() < 0.3:
            op = self.random.choice(["MaxPool", "AveragePool"])
            return Value(
                self.node(op, x, kernel_shape=[size] * axes, **window), x.dims[:2] + spatial
            )
        channels = x.dims[1][0]
        groups, out = self.random.choice([(1, 16), (1, 7), (channels, channels)])
        weight = self.noise(out, channels // groups, *[size] * axes)
        name = self.node("Conv", x, weight, self.noise(out), group=groups, **window)
        return Value(self.node("Tanh", name), [x.dims[0], fixed(out), *spatial])

    def add_chain(self, length):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        steps += [self.step_binary, self.step_window, self.step_dense]
        values = [self.new_input()]
        while len(values) <= length:
            source = values[-1] if self.random.random() < 0.85 else self.random.choice(values)
            count = len(self.nodes)
            made = self.random.choice(steps)(source, values)
            if made and np.prod(made.dims, axis=0).max() <= MOST_ELEMENTS:
                values.append(made)
            else:
                del self.nodes[count:]
        extra = self.random.sample(values[1:-1], self.random.choice([0, 0, 1]))
        self.outputs += [value.name for value in (*extra, values[-1])]

    def feed(self, which):
        def array(shape):
            sizes = [SIZES[d][which] if d in SIZES else d for d in shape]
            return self.numbers.uniform(-1, 1, sizes).astype(np.float32)

        return {name: array(shape) for name, (_, shape) in self.inputs.items()}


def random_model(seed, chains, length):
    """Independent chains in one model, since each compilation costs seconds; and its feeds."""
    graph = Graph(seed)
    for _ in range(chains):
        graph.add_chain(length)
    model = build(graph.nodes, graph.inputs, graph.outputs, graph.weights)
    return model, [graph.feed(which) for which in range(FEEDS)]
