"""The node tests of the ONNX standard, and a way to run many of them as one model."""

import collections
import dataclasses
import functools
import re
import sys
import types
import warnings

import numpy as np
import onnx
from onnx.backend.test.case import node

NUMPY_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}  # the element types that .npz can carry
RANDOM = ("bernoulli", "training_dropout")
# Making the cases of these modules takes longer than running all the others.
SLOW_MODULES = ("maxpool", "lppool", "image_decoder")
BATCH = 24


@dataclasses.dataclass
class Case:
    name: str
    model: onnx.ModelProto
    feed: dict
    want: dict
    rtol: float
    atol: float

    @property
    def operators(self):
        return {each.op_type for each in self.model.graph.node}

    def with_constants(self):
        """Small inputs become initializers, as shapes and axes are in real models."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        graph, feed = model.graph, dict(self.feed)
        for value in list(graph.input)[len(graph.input) > 1 :]:
            if feed[value.name].size <= 16:
                graph.initializer.append(
                    onnx.numpy_helper.from_array(feed.pop(value.name), value.name)
                )
                graph.input.remove(value)
        return dataclasses.replace(self, model=model, feed=feed)

    def at_opset(self, version):
        model = onnx.helper.make_model(self.model.graph)
        model.opset_import[0].version = version
        return dataclasses.replace(self, model=model)

    def is_named_by(self, message):
        missing = re.findall(r"(\w+) \(\d+ nodes?\)", message)
        return f"'{self.name}/" in message or self.operators.intersection(missing)

    def is_met_by(self, outputs):
        for name, want in self.want.items():
            got = outputs[f"{self.name}/{name}"]
            if (got.dtype, got.shape) != (want.dtype, want.shape):
                return False
            if want.dtype.kind != "f":
                close = np.array_equal(got, want)
            else:  # the expected values were rounded too, at the scale of the largest
                rounding = (
                    4 * np.finfo(want.dtype).eps * np.abs(want[np.isfinite(want)]).max(initial=0)
                )
                close = np.allclose(got, want, self.rtol, max(self.atol, rounding), equal_nan=True)
            if not close:
                return False
        return True


def by_name(values, data):
    return {
        value.name: onnx.numpy_helper.to_array(item)
        if isinstance(item, onnx.TensorProto)
        else np.asarray(item)
        for value, item in zip(values, data, strict=False)
    }


@functools.cache
def cases():
    for name in SLOW_MODULES:
        sys.modules[f"{node.__name__}.{name}"] = types.ModuleType(name)
    with warnings.catch_warnings(action="ignore"):
        tests = node.collect_testcases()
    found = []
    for test in tests:
        graph, (inputs, outputs) = test.model.graph, test.data_sets[0]
        dtypes = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        if any(each.domain for each in graph.node) or any(word in test.name for word in RANDOM):
            continue
        if dtypes <= NUMPY_TYPES:
            data = by_name(graph.input, inputs), by_name(graph.output, outputs)
            found.append(Case(test.name, test.model, *data, test.rtol, test.atol))
    return found


def opset_of(case):
    return next(entry.version for entry in case.model.opset_import if not entry.domain)


def add_prefix(graph, prefix):
    """Unlike onnx.compose, it also renames what subgraphs capture."""
    for item in (*graph.input, *graph.output, *graph.initializer, *graph.value_info, *graph.node):
        item.name = item.name and prefix + item.name
    for each in graph.node:
        for names in (each.input, each.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in each.attribute:
            if attribute.HasField("g"):
                add_prefix(attribute.g, prefix)


def merged(batch):
    """One model and one feed, in which each name starts with that of its case."""
    model, feed = onnx.ModelProto(ir_version=9), {}
    model.opset_import.add(version=opset_of(batch[0]))
    for case in batch:
        graph = onnx.GraphProto.FromString(case.model.graph.SerializeToString())
        add_prefix(graph, f"{case.name}/")
        model.graph.MergeFrom(graph)
        feed |= {f"{case.name}/{name}": array for name, array in case.feed.items()}
    return model, feed


def run_batch(tenlo, batch, flags):
    """Yields each case with "passed", "wrong", "unsupported", or the message of another failure."""
    (model, feed), out = merged(batch), tenlo.folder / "out.npz"
    with tenlo.start("run", model, "--inputs", feed, "-o", out, *flags) as process:
        message = process.communicate()[1]
    if not process.returncode:
        with np.load(out) as outputs:
            yield from ((case, "passed" if case.is_met_by(outputs) else "wrong") for case in batch)
        return
    refused = process.returncode == 1 and "unsupported" in message
    blamed = [case for case in batch if len(batch) == 1 or (refused and case.is_named_by(message))]
    yield from (
        (case, "unsupported" if refused else f"{process.returncode}: {message}") for case in blamed
    )
    rest = [case for case in batch if all(case is not other for other in blamed)]
    for part in [rest] if blamed else [rest[::2], rest[1::2]]:
        if part:
            yield from run_batch(tenlo, part, flags)


def run(tenlo, chosen, flags):
    """The names of the cases with each outcome."""
    groups, outcomes = collections.defaultdict(list), collections.defaultdict(list)
    for case in chosen:
        # What is assumed about the run-time axes of one case would slow the proofs of the others.
        groups[case.name if "axes" in case.feed else opset_of(case)].append(case)
    for group in groups.values():
        for first in range(0, len(group), BATCH):
            for case, outcome in run_batch(tenlo, group[first : first + BATCH], flags):
                outcomes[outcome].append(case.name)
    return outcomes
