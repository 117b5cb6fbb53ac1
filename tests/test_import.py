"""Reading ONNX: what is taken, what is refused, and the flags that specialise a model."""

import json

import numpy as np
import pytest
from harness import EXAMPLE, assert_same, build, noise, oracle, parse
from onnx import TensorProto, helper

ADD = "g (float[N, 2] x, float[2] w) => (float[N, 2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"
X = {"x": noise(3, 2)}


def shapes(tenlo, *arguments):
    return json.loads(tenlo("shapes", *arguments, "--json").stdout)


def with_weight(tensor):
    model = build([], {}, [tensor.name])
    model.graph.initializer.append(tensor)
    return model


def test_typed_fields_hold_every_type(tenlo):
    codes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
    want = {code: np.array([[0, -1, 100]]).astype(code) for code in codes}
    model = build([], {}, codes)
    for code, array in want.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.initializer.append(helper.make_tensor(code, kind, array.shape, array))
    assert not any(tensor.raw_data for tensor in model.graph.initializer)
    assert_same(tenlo.run(model, {}, "--interpret"), want, 0, 0)


def test_repeated_fields_come_packed_or_not_and_messages_merge(tenlo):
    def field(number, payload):
        return bytes([number << 3 | 2, len(payload)]) + payload

    dims, elements = field(1, b"\x01\x03"), b"\x38\x05" + field(7, b"\x06") + b"\x38\x07"
    tensor = dims + b"\x10\x07" + elements + field(8, b"w")
    path = tenlo.save(build([], {}, ["w"]))
    path.write_bytes(path.read_bytes() + field(7, field(5, tensor)))
    assert tenlo("run", path, "--interpret").stdout == "w: i64[1, 3] = [[5, 6, 7]]\n"


def test_constant_nodes_take_every_numeric_form(tenlo):
    tenlo.agrees(
        parse("""g () => (int64 a, int64[2] b, float c, float[2] d, double[1] e) {
            a = Constant<value_int = -3>()
            b = Constant<value_ints = [1, 2]>()
            c = Constant<value_float = 0.5>()
            d = Constant<value_floats = [1.5, 2.0]>()
            e = Constant<value = double[1] {7}>() }""")
    )


def test_nodes_are_sorted_even_in_a_long_chain(tenlo):
    nodes = [helper.make_node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in range(20000)]
    model = build(nodes[::-1], {"t0": ("f4", ["N"])}, ["t20000"])
    assert tenlo("check", model).stdout == "forall<N: dim> fn(f32[N]) -> f32[N]\n"


def test_omitted_inputs_stale_shapes_and_unused_domains_are_taken(tenlo):
    model = parse('g (float[N, 2] x) => (float[7] y) <float c = {0.5}> { y = Clip(x, "", c) }')
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    assert_same(tenlo.run(model, X, "--interpret"), {"y": np.minimum(X["x"], 0.5)})


def test_dimensions_without_names_are_all_distinct(tenlo):
    inputs = {
        "x.1": ("f4", [None, "?", "?", -1, "", "None", "None", "x_1_0", 0]),
        "y": ("f4", ["x_1_0"]),
    }
    found = shapes(tenlo, build([], inputs, ["y"]))
    assert len(set(found["dims"])) == 8
    assert found["inputs"]["x.1"]["shape"] == [*found["dims"], 0]
    assert found["inputs"]["y"]["shape"] == ["x_1_0"]


def test_all_unsupported_operators_are_listed_at_once(tenlo):
    model = parse("""g (float[2] x) => (float[2] d) {
        a = Frobnicate(x)  b = com.example.Relu(a)  c = Frobnicate(b)  d = Relu(c) }""")
    listed = "unsupported operators: Frobnicate (2 nodes), com.example.Relu (1 node)"
    assert listed in tenlo.refusal("run", model)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (parse(ADD, opset=6), "unsupported opset 6"),
        (parse(ADD, opset=999), "unsupported opset 999"),
        (parse("g (string[1] x) => (string[1] x) {}"), "'x': unsupported element type string"),
        (parse("g (float[] x) => (float[] x) {}"), "unknown rank is unsupported"),
        (parse("g (seq(float[1]) x) => (seq(float[1]) x) {}"), "unsupported kind of value: seq"),
        (build([], {"x": ("f4", [1] * 13)}, ["x"]), "unsupported rank 13"),
        (build([], {"x": ("f4", [2**40, 2**40])}, ["x"]), "overflows"),
        (build([], {"x\0y": ("f4", [1])}, ["x\0y"]), "NUL"),
        (parse('g () => (string y) { y = Constant<value_string = "a">() }'), "unsupported"),
        (parse("g () => (float y) { y = Neg(z)  z = Neg(y) }"), "cycle"),
        (parse("g () => (float y) { [n] y = Neg(z) }"), "'n' (Neg): its input 'z' is not defined"),
        (parse("g (float x) => (float x) { x = Neg(x) }"), "'x' is defined twice"),
        (parse("g (float x) => (float y) {}"), "output 'y'"),
        (with_weight(TensorProto(name="w", data_type=1, dims=[2], raw_data=b"abc")), "8 bytes"),
        (with_weight(TensorProto(name="w", data_type=1, dims=[2**62, 4])), "overflows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(tenlo, model, cause):
    assert cause in tenlo.refusal("check", model)


@pytest.mark.parametrize("content", [b"", b"hello, world\n", EXAMPLE.read_bytes()[:999]], ids=len)
def test_what_is_no_model_is_refused(tenlo, content):
    (tenlo.folder / "bad.onnx").write_bytes(content)
    assert "bad.onnx: not an ONNX model, or a truncated one" in tenlo.refusal("run", "bad.onnx")


def test_a_default_is_a_constant_unless_it_is_fed(tenlo):
    tenlo.agrees(model := parse(ADD), X, X | {"w": noise(2)})
    assert list(shapes(tenlo, model)["inputs"]) == ["x", "w"]


def test_before_ir_version_4_an_initializer_is_never_an_input(tenlo):
    model = parse(ADD, opset=8, ir_version=3)
    assert list(shapes(tenlo, model)["inputs"]) == ["x"]
    assert "IR version 4" in tenlo.refusal("run", model, "--inputs", X | {"w": noise(2)})


def external(tenlo, **entries):
    """A model in a folder of its own, whose data file holds the floats 0 to 3 after one byte."""
    (folder := tenlo.folder / "m").mkdir()
    for place in (folder, tenlo.folder):
        (place / "data").write_bytes(b"x" + np.arange(4, dtype="f4").tobytes())
    tensor = TensorProto(name="w", data_type=1, dims=[2], data_location=TensorProto.EXTERNAL)
    for key, value in ({"location": "data", "offset": "5"} | entries).items():
        tensor.external_data.add(key=key, value=value.format(top=tenlo.folder))
    return tenlo.save(with_weight(tensor)).rename(folder / "model.onnx")


def test_external_data_is_read_at_any_offset_and_is_part_of_the_key(tenlo, engine):
    path = external(tenlo)
    assert tenlo("run", path, *engine).stdout == "w: f32[2] = [1.0, 2.0]\n"
    path.with_name("data").write_bytes(bytes(17))
    assert tenlo("run", path, *engine).stdout == "w: f32[2] = [0.0, 0.0]\n"


def test_a_model_in_a_cache_of_links_is_read(tenlo):
    path = external(tenlo)
    (snapshot := tenlo.folder / "snapshot").mkdir()
    for name, blob in {"model.onnx": "1f", "data": "2e"}.items():
        path.with_name(name).rename(path.with_name(blob))
        (snapshot / name).symlink_to(f"../m/{blob}")
    assert "[1.0, 2.0]" in tenlo("run", "snapshot/model.onnx", "--interpret").stdout


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "../data"}, "outside the model's folder"),
        ({"location": "{top}/data"}, "outside the model's folder"),
        ({"location": "link"}, "links outside the model's folder"),
        ({"location": "absent"}, "No such file"),
        ({"offset": "10"}, "past the end"),
        ({"offset": "9" * 30}, "past the end"),
        ({"offset": "-1"}, "not a decimal number"),
        ({"length": "4"}, "needs 8 bytes"),
    ],
)
def test_external_data_stays_in_its_folder_and_its_file(tenlo, entries, cause):
    path = external(tenlo, **entries)
    path.with_name("link").symlink_to("../data")
    assert cause in tenlo.refusal("check", path)


def test_dimensions_can_be_fixed_and_narrowed(tenlo):
    found = shapes(tenlo, EXAMPLE, "--dim", "tokens:1=5", "--assume", "batch <= 8")
    assert found["inputs"]["tokens"]["shape"] == ["batch", 5]
    assert found["contract"] == ["batch <= 8"]
    assert shapes(tenlo, EXAMPLE, "--dim", "batch=4")["outputs"]["classes"]["shape"] == [4, 3]


def test_an_input_can_be_fixed(tenlo, engine):
    model = parse("g (float[N, 2] x, int64[2] to) => (float[A, B] y) { y = Reshape(x, to) }")
    want = oracle(model, X | {"to": np.array([2, -1])})
    assert_same(tenlo.run(model, X, "--const", "to=[2, -1]", *engine), want)
    other = ["--const", "to=[2, -1]", "--input", "to=[1, -1]", "--inputs", X]
    assert "fixed to another value" in tenlo.refusal("run", model, *other)


def test_outputs_are_pruned_before_operators_are_checked(tenlo):
    model = parse("g (float[N, 2] x, string s) => (float c) { a = Neg(x)  c = Frobnicate(a, s) }")
    assert_same(tenlo.run(model, X, "--outputs", "a,x", "--interpret"), {"a": -X["x"]} | X)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--dim", "rows=1"], "no input has a dimension 'rows'; there are 'batch', 'sequence'"),
        (["--dim", "tokens:2=1"], "no input has a dimension 'tokens:2'"),
        (["--dim", "batch=1", "--dim", "tokens:0=2"], "its size is 1, so it cannot be 2"),
        (["--assume", "rows < 2"], "assumption 'rows < 2'"),
        (["--assume", "batch + 1"], "not a condition"),
        (["--assume", "batch < 0"], "never hold"),
        (["--const", "tokens=[1]"], "the rank must be 2, not 1"),
        (["--const", "words=1"], "unknown input 'words'"),
        (["--outputs", "nothing"], "output 'nothing'"),
    ],
)
def test_a_choice_that_does_not_fit_is_refused(tenlo, flags, cause):
    assert cause in tenlo.refusal("shapes", EXAMPLE, *flags)
