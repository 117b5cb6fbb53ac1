"""Builds small models, runs them through the `tenlo` command, and compares with ONNX Runtime."""

import collections
import itertools
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
TENLO = Path(os.environ.get("TENLO", BUILD / "tenlo")).resolve()
EXAMPLE = ROOT / "examples/classifier.onnx"
ENGINES = {"interpreted": ["--interpret"], "compiled": ["--verify-each"]}
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# A sanitizer's report must not look like a refusal, whose status is 1.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "exitcode=99:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
}


def succeed(*words, **options):
    """Runs a command that must succeed, and returns what it prints."""
    done = subprocess.run(words, capture_output=True, errors="replace", **options)
    assert done.returncode == 0, f"{words}\n{done.stdout}{done.stderr}"
    return done.stdout


def python_package(build, folder):
    """Lays the package out in `folder` as a wheel does, but with the library of `build`."""
    shutil.copytree(ROOT / "python/tenlo", folder / "tenlo")
    (folder / "tenlo/libtenlo.so").symlink_to(build / "libtenlo.so")
    succeed(sys.executable, ROOT / "tools/declarations.py", folder / "tenlo/_declarations.py")
    return folder


def parse(graph, opset=18, ir_version=9):
    """A model from a graph in ONNX's text syntax."""
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}]>'
    return onnx.parser.parse_model(header + graph)


def build(nodes, inputs, outputs, weights=None, opset=18):
    """A model from nodes. `inputs` maps names to (dtype, shape), and `weights` to arrays."""
    helper = onnx.helper
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in inputs.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def noise(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def oracle(model, feed):
    """The outputs of ONNX Runtime with no optimisation, by name."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model if isinstance(model, Path) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [value.name for value in session.get_outputs()]
    return dict(zip(names, session.run(names, feed), strict=True))


def nodes_of(graph):
    """All but the Constants, with those of subgraphs."""
    for each in graph.node:
        if each.op_type != "Constant":
            yield each
        for attribute in each.attribute:
            yield from nodes_of(attribute.g)


def assert_same(got, want, rtol=1e-4, atol=1e-5):
    assert list(got) == list(want)
    for name, array in want.items():
        assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), name
        if array.dtype.kind == "f":
            np.testing.assert_allclose(got[name], array, rtol, atol, err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], array, err_msg=name)


def nodes_in(model):
    """How many nodes of each operator it has, with those of subgraphs and functions."""
    graphs = (model.graph, *model.functions)
    return collections.Counter(node.op_type for graph in graphs for node in nodes_of(graph))


def rewritten(tenlo, command, model, *feeds, flags=(), checks=True, **tolerance):
    """What `opt` or `shapes` writes, after checking it against the original in ONNX Runtime."""
    out = tenlo.folder / "out.onnx"
    tenlo(command, model, "-o", out, *["--verify-each"] * (command == "opt"), *flags)
    if checks:
        onnx.checker.check_model(out, full_check=True)
    for feed in feeds:
        assert_same(oracle(out, feed), oracle(model, feed), **tolerance)
    return onnx.load(out)


@dataclass
class Tenlo:
    """The command, in a scratch folder with a cache of its own. A model as an argument is saved."""

    folder: Path
    env: dict = field(default_factory=dict)
    numbers: itertools.count = field(default_factory=itertools.count)

    @property
    def cache(self):
        return self.folder / "cache"

    def save(self, content):
        """Writes a model or a feed, and returns its path."""
        if isinstance(content, dict):
            np.savez(path := self.folder / f"feed{next(self.numbers)}.npz", **content)
        else:
            path = self.folder / f"model{next(self.numbers)}.onnx"
            path.write_bytes(content.SerializeToString())
        return path

    def start(self, *arguments, **options):
        words = [self.save(a) if isinstance(a, onnx.ModelProto | dict) else a for a in arguments]
        env = os.environ | SANITIZER_OPTIONS | {"TENLO_CACHE": str(self.cache)}
        if "TENLO_CC" in env:
            env["CC"] = env["TENLO_CC"]
        return subprocess.Popen(
            [TENLO, *map(str, words)],
            cwd=self.folder,
            env=env | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            **options,
        )

    def __call__(self, *arguments, status=0, **options):
        with self.start(*arguments, **options) as process:
            out, err = process.communicate()
        assert process.returncode == status, err
        return subprocess.CompletedProcess(process.args, status, out, err)

    def refusal(self, *arguments, **options):
        """The message of a command that must fail on its input."""
        done = self(*arguments, status=1, **options)
        assert not done.stdout
        return done.stderr

    def run(self, model, feed, *flags):
        out = self.folder / f"out{next(self.numbers)}.npz"
        self("run", model, "--inputs", feed, "-o", out, *flags)
        with np.load(out) as archive:
            return dict(archive)

    def agrees(self, model, *feeds, flags=(), engines=ENGINES, **tolerance):
        """Asserts that each engine gives ONNX Runtime's outputs for each feed."""
        for feed in feeds or [{}]:
            want = oracle(model, feed)
            for engine in engines:
                assert_same(self.run(model, feed, *ENGINES[engine], *flags), want, **tolerance)
