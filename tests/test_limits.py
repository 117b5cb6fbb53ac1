"""Input far past each limit of docs/limits.md is refused, on a small stack and a short leash."""

import resource

import numpy as np
import onnx
import pytest
from harness import EXAMPLE, build, parse
from onnx import helper

MANY = 100_000


def leash():
    """It stops only work that has run away, and does not measure speed."""
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))


def negation(shape, opset=18):
    return build([helper.make_node("Neg", ["x"], ["y"])], {"x": ("f4", shape)}, ["y"], opset=opset)


def delimited(number, content):
    """A field of a message. Python's own protobuf refuses to nest as deep as this."""
    size, head = len(content), bytes([number << 3 | 2])
    while size > 127:
        size, head = size >> 7, head + bytes([size & 127 | 128])
    return head + bytes([size]) + content


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        attribute = delimited(1, b"then_branch") + delimited(6, graph)
        graph = delimited(1, delimited(4, b"If") + delimited(5, attribute))
    return negation([1]).SerializeToString() + delimited(7, graph)


def growing_size(steps):
    """Each step mentions the size before it twice."""
    body = "\n".join(
        f"a{i} = Slice(x{i}, zero, end, zero, two)  b{i} = Slice(x{i}, zero, end, zero, three)"
        f"  x{i + 1} = Concat<axis = 0>(a{i}, b{i})"
        for i in range(steps)
    )
    numbers = {"zero": 0, "two": 2, "three": 3, "end": 2**63 - 1}
    constants = ", ".join(f"int64[1] {name} = {{{n}}}" for name, n in numbers.items())
    return parse(f"g (float[N] x0) => (float[?] x{steps}) <{constants}> {{ {body} }}")


def sparse_file(size):
    def write(path):
        with path.open("wb") as file:
            file.truncate(size)

    return write


def large_weights(path):
    table = onnx.TensorProto(name="table", data_type=1, dims=[65 << 20], data_location=1)
    table.external_data.add(key="location", value="data")
    sparse_file(260 << 20)(path.with_name("data"))
    model = build([helper.make_node("Gather", ["table", "at"], ["y"])], {"at": ("i8", [])}, ["y"])
    model.graph.initializer.append(table)
    onnx.save(model, path)


def sparse_table(size):
    model = parse("g (int64 at) => (float y) { y = Gather(table, at) }")
    values = helper.make_tensor("table", onnx.TensorProto.FLOAT, [1], [1])
    indices = helper.make_tensor("", onnx.TensorProto.INT64, [1], [0])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [size]))
    return model


def varying_ranks(count):
    """All of them vary up to the outputs, so each doubles the copies."""
    inputs = {f"x{i}": ("f4", [f"N{i}"]) for i in range(count)}
    nodes = [helper.make_node("Squeeze", [name], [f"{name}'"]) for name in inputs]
    nodes += [helper.make_node("Neg", [f"{name}'"], [f"-{name}"]) for name in inputs]
    return build(nodes, inputs, [f"-{name}" for name in inputs])


def doubling_type(steps):
    body = " ".join(f"let t{i + 1} = (t{i}, t{i});" for i in range(steps))
    return f"def main(t0: int) {{ {body} t{steps} }}"


# The file, the command with its flags, and a part of the message.
CASES = {
    "old opset": (negation([1], opset=1), "run --input x=[1]", "opset"),
    "new opset": (negation([1], opset=MANY), "run --input x=[1]", "opset"),
    "sequence as an input": (
        parse("g (seq(float[2]) s) => (int64 n) { n = SequenceLength(s) }"),
        "compile -o out",
        "unsupported",
    ),
    "element type": (
        parse("g (complex64[2] x) => (complex64[2] y) { y = Identity(x) }"),
        "compile -o out",
        "unsupported",
    ),
    "varying ranks": (varying_ranks(40), "compile -o out", "vary in too many ways"),
    "sparse initializer": (sparse_table(1 << 40), "compile -o out", "would pass 2 GB"),
    "points of a transform": (
        parse("g (float[1, 1000000, 1] x) => (float[?, ?, 2] y) { y = DFT(x) }"),
        "compile -o out",
        "more than 4096 points",
    ),
    "samples of a bin": (
        parse(
            "g (float[1, 1, 1, 1] x, float[1, 4] at, int64[1] of) => (float[1, 1, 1, 1] y)"
            "{ y = RoiAlign<sampling_ratio = 1000000>(x, at, of) }"
        ),
        "run --interpret --input x=[[[[1]]]] --input at=[[0,0,1,1]] --input of=[0]",
        "65536",
    ),
    "rank": (negation([1] * MANY), "compile -o out", "the limit is 12"),
    "size of a tensor": (negation([1 << 31, 1 << 31]), "check", "overflows"),
    "nested graphs": (nested_graphs(5000), "check", "more than 32 deep"),
    "dimension": (growing_size(200), "check", "over 2000 operators"),
    "computed list": (
        parse("g (float[N] x, int64[100000] s) => (float[?] y) { y = Reshape(x, s) }"),
        "compile -o out",
        "unsupported",
    ),
    "name": (negation(["a\0b"]), "check", "NUL"),
    "embedded weights": (large_weights, "compile -o out --embed-weights", "embedding them is 256"),
    "size of a program": (sparse_file(1 << 31), "check", "1 GiB"),
    "nesting": ("(" * MANY, "check", "the limit is 200"),
    "parts of a type": (doubling_type(100), "check", "16384 parts"),
    "errors shown": (
        "".join(f"def f{i}() -> bool {{ 1 }}\n" for i in range(MANY // 10)),
        "check",
        "stopped after 20 errors",
    ),
    "kinds of annotation": (
        "".join(f"let v{i} @key{i}(1) = 1; " for i in range(MANY)) + "1",
        "check",
        "the limit is 64",
    ),
    "attributes": (
        "Neg(1.0, " + ", ".join(f"a{i} = 1" for i in range(MANY)) + ")",
        "check",
        "too many attributes",
    ),
    "int": (f"def main(n: int) {{ n * {1 << 62} }}", "run --interpret --input n=2", "overflow"),
    "depth of calls": (
        "def main(n: int) -> int { 1 + main(n) }",
        "run --interpret --input n=0",
        "deep",
    ),
    "uses of a generic": (
        "def f<A: type>(a: A) -> int { f(ref(a)) } def main() { f(1) }",
        "compile -o out",
        "too many types",
    ),
    "lists of passes": ("1", "opt -o out.tl --passes " + "repeat(" * 9000, "more than 8 deep"),
    "made-up input": (negation([1 << 40]), "bench", "too large to make up"),
    "name of an array": (
        build([helper.make_node("Neg", ["x"], ["y" * MANY])], {"x": ("f4", [])}, ["y" * MANY]),
        "run --interpret --input x=1 -o out.npz",
        "too long",
    ),
}


@pytest.mark.parametrize("limit", CASES)
def test_it_is_refused(tenlo, limit):
    content, command, cause = CASES[limit]
    is_text = isinstance(content, str) or "program" in limit
    path = tenlo.folder / ("input.tl" if is_text else "input.onnx")
    if isinstance(content, onnx.ModelProto):
        content = content.SerializeToString()
    if callable(content):
        content(path)
    else:
        path.write_bytes(content.encode() if is_text else content)
    verb, *flags = command.split()
    assert cause in tenlo.refusal(verb, path, *flags, preexec_fn=leash)
    assert not list(tenlo.folder.glob("out*"))


def test_arrays_queries_and_flags_are_refused(tenlo):
    np.save(tenlo.folder / "deep.npy", np.zeros([1] * 32))
    np.savez_compressed(tenlo.folder / "packed.npz", tokens=np.zeros((1, 1 << 20), int))
    for words, status, cause in [
        (["run", EXAMPLE, "--input", "tokens=deep.npy"], 1, "rank"),
        (["run", EXAMPLE, "--input", "tokens=" + "[" * MANY], 1, "12"),
        (["run", EXAMPLE, "--inputs", "packed.npz"], 1, "compressed"),
        (["run", "/dev/zero"], 1, "not a regular file"),
        (["run", EXAMPLE, "--threads", "1025"], 2, "1 to 1024"),
        (["bench", EXAMPLE, "--seconds", "86401"], 2, "up to 86400"),
        (["arith", "simplify", "(" * MANY], 1, "200 deep"),
        (["arith", "simplify", "x" * MANY], 1, "1024 bytes"),
    ]:
        done = tenlo(*words, status=status, preexec_fn=leash)
        assert cause in done.stdout + done.stderr
