"""`tenlo opt` and `tenlo shapes -o` write ONNX that means what the original does."""

import json
from collections import Counter

import numpy as np
import onnx
import pytest
from harness import assert_same, build, noise, oracle, parse, rewritten
from random_graphs import SIZES, random_model

node = onnx.helper.make_node


def simplified(tenlo, model, *feeds, flags=(), **tolerance):
    """The valid result, after checking it against the original in ONNX Runtime."""
    tenlo("opt", model, "-o", out := tenlo.folder / "out.onnx", "--verify-each", *flags)
    onnx.checker.check_model(out, full_check=True)
    for feed in feeds:
        assert_same(oracle(out, feed), oracle(model, feed), **tolerance)
    return onnx.load(out)


def operators(model):
    return Counter(each.op_type for each in model.graph.node)


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_keep_their_results_and_do_not_grow(tenlo, seed):
    model, feeds = random_model(seed, chains=8, length=8)
    result = simplified(tenlo, model, *feeds, atol=2e-4)
    assert len(result.graph.node) < len(model.graph.node)


@pytest.mark.parametrize("seed", range(3))
def test_every_stated_shape_is_the_true_one(tenlo, seed):
    model, feeds = random_model(seed, chains=8, length=8)
    tenlo("shapes", model, "-o", "shapes.onnx")
    graph = onnx.load(tenlo.folder / "shapes.onnx").graph
    assert graph.node == model.graph.node
    stated = {v.name: v.type.tensor_type.shape.dim for v in (*graph.value_info, *graph.output)}
    assert set(stated) == {each.output[0] for each in graph.node}
    model.graph.output.extend(onnx.ValueInfoProto(name=v.name) for v in graph.value_info)
    for which, feed in enumerate(feeds):
        names = {name: sizes[which] for name, sizes in SIZES.items()}
        names["select"] = lambda condition, a, b: a if condition else b
        for name, array in oracle(model, feed).items():
            claim = [eval(d.dim_param, names) if d.dim_param else d.dim_value for d in stated[name]]
            assert claim == list(array.shape), name


def test_shape_arithmetic_becomes_a_constant_target(tenlo):
    model = parse("""
    heads (float[b, s, 12] x) => (float[b, s, 3, 4] y) <int64[2] tail = {3, 4}> {
      head = Shape<end = 2>(x)
      target = Concat<axis = 0>(head, tail)
      y = Reshape(x, target)
    }""")
    result = simplified(tenlo, model, {"x": noise(2, 5, 12)}, {"x": noise(0, 5, 12)})
    assert operators(result) == {"Reshape": 1}


@pytest.mark.parametrize("opset", [11, 18])
def test_sizes_that_stay_are_computed_in_the_models_opset(tenlo, opset):
    model = parse(
        """
    sizes (float[n, m] x) => (int64[4] y, int32 z, bool[1] w)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] five = {5}, int64 first = {0}> {
      shape = Shape(x)
      rows = Gather(shape, zero)
      columns = Gather(shape, one)
      gap = Sub(rows, columns)
      truncated = Div(gap, five)
      rest = Mod(gap, five)
      w = Less(rows, columns)
      least = Where(w, rows, columns)
      y = Concat<axis = 0>(truncated, rest, least, five)
      scalar = Gather(shape, first)
      z = Cast<to = 6>(scalar)
    }""",
        opset,
    )
    simplified(tenlo, model, {"x": noise(2, 9)}, {"x": noise(13, 1)})


def test_only_true_no_ops_go(tenlo):
    model = parse("""
    idle (float[n, 3] x) => (float[n, 3] y, float[n, 3] signed, float[n, 3] x_again)
    <float[3] ones = {1, 1, 1}, float zero = {0}, int64[1] start = {0},
     int64[1] end = {9223372036854775807}, int64[4] pads = {0, 0, 0, 0}> {
      a = Mul(ones, x)
      b = Sub(a, zero)
      c = Slice(b, start, end)
      d = Pad(c, pads)
      e = Transpose(d)
      f = Transpose(e)
      g = Cast<to = 11>(f)
      h = Cast<to = 1>(g)
      i = Dropout(h)
      y = Relu(i)
      signed = Add(x, zero)
      x_again = Concat<axis = 0>(i)
    }""")
    result = simplified(tenlo, model, {"x": noise(4, 3)})
    assert operators(result) == {"Relu": 1, "Add": 1, "Identity": 1}


def test_layers_merge_unless_results_must_be_exact(tenlo):
    nodes = [
        node("Pad", ["x", "pads"], ["padded"]),
        node("Conv", ["padded", "w"], ["product"], pads=[1, 0, 0, 0]),
        node("BatchNormalization", ["product", "scale", "shift", "mean", "spread"], ["normal"]),
        node("Flatten", ["normal"], ["rows"], axis=3),
        node("MatMul", ["rows", "v"], ["mixed"]),
        node("Add", ["shift", "mixed"], ["y"]),
    ]
    weights = {name: noise(4, seed=i) for i, name in enumerate(["scale", "shift", "mean"])}
    weights |= {"spread": np.float32([1, 2, 3, 4]), "w": noise(4, 2, 3, 3), "v": noise(6, 4)}
    weights["pads"] = [0, 0, 1, 2, 0, 0, 0, 1]
    model = build(nodes, {"x": (np.float32, ["n", 2, "h", 5])}, ["y"], weights)
    feed = {"x": noise(2, 2, 6, 5)}
    assert operators(simplified(tenlo, model, feed)) == {"Conv": 1, "Flatten": 1, "Gemm": 1}
    exact = simplified(tenlo, model, feed, flags=["--exact"])
    assert {"BatchNormalization", "MatMul"} <= set(operators(exact))


def test_folding_neither_grows_the_file_nor_undoes_quantisation(tenlo):
    nodes = [
        node("Tile", ["row", "shape"], ["wide"]),
        node("Transpose", ["shared"], ["turned"]),
        node("Cast", ["half"], ["single"], to=onnx.TensorProto.FLOAT),
        node("DequantizeLinear", ["small", "scale"], ["real"]),
        node("Transpose", ["own"], ["folded"]),
        node("Sum", ["x", "wide", "turned", "shared", "single", "real", "folded"], ["y"]),
    ]
    weights = {
        "row": noise(1, 80),
        "shape": [80, 1],
        "shared": noise(80, 80),
        "own": noise(80, 80, seed=1),
        "half": noise(80, 80, dtype=np.float16),
        "small": np.int8([3]),
        "scale": np.float32(0.5),
    }
    model = build(nodes, {"x": (np.float32, [80, 80])}, ["y"], weights)
    left = operators(simplified(tenlo, model, {"x": noise(80, 80)}))
    assert left == {"Tile": 1, "Transpose": 1, "Cast": 1, "DequantizeLinear": 1, "Sum": 1}


def test_what_the_ir_does_not_hold_is_kept(tenlo):
    model = parse("""
    kept (float[n, ?] x, float[2] unused, float[1] bias) => (float[n, ?] y) <float[1] bias = {2}> {
      y = Add(x, bias)
    }""")
    model.doc_string, model.producer_name, model.graph.doc_string = "model", "us", "graph"
    model.graph.node[0].name, model.graph.node[0].doc_string = "adder", "node"
    model.graph.initializer[0].doc_string = "default"
    onnx.helper.set_model_props(model, {"alphabet": "abc"})
    unknown_field = b"\xf8\x3e\x07"
    model.ParseFromString(model.SerializeToString() + unknown_field)
    x = noise(2, 3)
    feed = {"x": x, "unused": noise(2)}
    result = simplified(tenlo, model, feed, feed | {"bias": noise(1)})
    assert result.graph.node == model.graph.node
    assert result.graph.input == model.graph.input
    assert (result.graph.doc_string, result.graph.initializer[0].doc_string) == ("graph", "default")
    result.ClearField("graph")
    model.ClearField("graph")
    assert result.SerializeToString() == model.SerializeToString()


def test_old_models_list_their_initializers_as_inputs(tenlo):
    graph = """
    old (float[n] x, float[1] a) => (float[n] y) <float[1] a = {2}> {
      b = Neg(a)
      y = Add(x, b)
    }"""
    result = simplified(tenlo, parse(graph, opset=8, ir_version=3), {"x": noise(3)})
    assert [value.name for value in result.graph.input] == ["x", "b"]


def test_a_model_with_external_data_may_replace_itself(tenlo):
    nodes = [node("Neg", ["w"], ["minus"]), node("MatMul", ["x", "minus"], ["y"])]
    model = build(nodes, {"x": (np.float32, ["n", 64])}, ["y"], {"w": noise(64, 64)})
    want = oracle(model, feed := {"x": noise(3, 64)})
    path = tenlo.folder / "own.onnx"
    onnx.save(model, path, save_as_external_data=True, location="own.onnx.data")
    tenlo("opt", path, "-o", path)
    once = path.read_bytes()
    assert len(once) < 1000
    assert_same(oracle(path, feed), want)
    tenlo("opt", path, "-o", path)
    assert path.read_bytes() == once


def test_the_weights_of_a_renamed_input_are_not_overwritten(tenlo):
    nodes = [node("Neg", ["w"], ["minus"]), node("MatMul", ["x", "minus"], ["y"])]
    model = build(nodes, {"x": (np.float32, ["n", 64])}, ["y"], {"w": noise(64, 64)})
    path, data = tenlo.folder / "old.onnx", tenlo.folder / "own.onnx.data"
    onnx.save(model, path, save_as_external_data=True, location=data.name)
    before = data.read_bytes()
    message = tenlo.refusal("opt", path.name, "own.onnx")
    assert "own.onnx.data: it holds the weights of old.onnx" in message
    assert data.read_bytes() == before
    assert not (tenlo.folder / "own.onnx").exists()


@pytest.mark.parametrize("command", [["opt"], ["opt", "--dim", "n=2"], ["shapes"]])
def test_values_keep_their_denotations_and_doc_strings(tenlo, command):
    model = parse("g (float[n, 3] x) => (float[?, ?] y) <float[1, 3] r> { r = Relu(x) y = Exp(r) }")

    def values(graph):
        return (*graph.input, *graph.value_info, *graph.output)

    for value in values(model.graph):
        value.doc_string, value.type.denotation = f"about {value.name}", "TENSOR"
        value.type.tensor_type.shape.dim[1].denotation = "DATA_FEATURE"
    tenlo(command[0], model, "-o", out := tenlo.folder / "out.onnx", *command[1:])
    kept = values(onnx.load(out).graph)
    assert [value.doc_string for value in kept] == ["about x", "about r", "about y"]
    for value in kept:
        rows, columns = value.type.tensor_type.shape.dim
        assert (value.type.denotation, columns.denotation) == ("TENSOR", "DATA_FEATURE")
        assert (rows.dim_param or rows.dim_value) == (2 if "--dim" in command else "n")


@pytest.mark.parametrize("name", ["m", "past + 1", "a#b;("])
def test_shapes_records_the_contract_under_which_its_sizes_hold(tenlo, name):
    model = parse("""g (float[n, m] x) => (float[?, ?] y) <int64[2] back = {1, 0}> {
      size = Shape(x)
      swapped = Gather(size, back)
      y = Reshape(x, swapped)
    }""")
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = name
    contract = json.loads(tenlo("shapes", model, "--json").stdout)["contract"]
    twice = rewritten(tenlo, "shapes", rewritten(tenlo, "shapes", model))
    assert contract
    assert [(each.key, each.value) for each in twice.metadata_props] == [
        ("tenlo.contract", '"' + ", ".join(contract) + '"')
    ]
    assert not rewritten(
        tenlo, "shapes", twice, flags=["--dim", "n=2", "--dim", "x:1=3"]
    ).metadata_props


def test_a_dimension_whose_name_is_a_sum_stays_one_term(tenlo):
    model = parse(
        """g (float[n, m] x) => (float[?, ?] y, float[?, ?] z) {
          y = Neg(x)
          z = Flatten<axis = 0>(x)
        }"""
    )
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "past + 1"
    outputs = rewritten(tenlo, "shapes", model).graph.output
    last = [value.type.tensor_type.shape.dim[1].dim_param for value in outputs]
    assert last == ["past + 1", "n*(past + 1)"]


def test_a_model_with_training_info_is_described_but_not_rewritten(tenlo):
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    model.training_info.add().algorithm.name = "step"
    assert "unsupported: its training_info" in tenlo.refusal("opt", model, "-o", "out.onnx")
    assert rewritten(tenlo, "shapes", model).training_info == model.training_info


def test_a_new_shape_must_suit_the_default(tenlo):
    model = parse("g (float[2] x = {1, 2}) => (float[?] y) { y = Relu(x) }")
    message = tenlo.refusal("opt", model, "out.onnx", "--overwrite-input-shape", "x:3")
    assert "input 'x': its default does not have the new shape" in message
    simplified(tenlo, model, {}, flags=["--overwrite-input-shape", "x:2"])


@pytest.mark.parametrize("opset", [7, 8, 9])
def test_sizes_are_computed_in_opsets_without_where_or_mod(tenlo, opset):
    text = """g (float[a, b] x, float[c, 1] v) => (int64[2] s, int64[2] t, int64[4] u, int64 m) {
      inner = Slice<starts = [1], ends = [-1], axes = [0]>(x) s = Shape(inner)
      sum = Add(x, v) t = Shape(sum)
      image = Unsqueeze<axes = [0, 1]>(x)
      pooled = MaxPool<kernel_shape = [1, 2], strides = [2, 3]>(image) u = Shape(pooled)
      sizes = Shape(x) m = ReduceMax<keepdims = 0>(sizes)
    }"""
    sizes = [(1, 2, 4), (5, 7, 1), (2, 9, 2), (6, 1, 6)]
    feeds = [{"x": noise(a, b), "v": noise(c, 1)} for a, b, c in sizes]
    simplified(tenlo, parse(text, opset), *feeds)


def test_a_failed_write_leaves_the_old_file(tenlo, full_disk):
    model = build(
        [node("Add", ["x", "w"], ["y"])], {"x": (np.float32, [999])}, ["y"], {"w": noise(999)}
    )
    source = tenlo.save(model)
    (out := tenlo.folder / "out.onnx").write_text("old")
    assert "cannot write" in tenlo.refusal("opt", source, "-o", out, preexec_fn=full_disk)
    assert out.read_text() == "old"


@pytest.mark.parametrize("opset", [13, 18])
def test_a_target_that_is_data_stays_as_it_was(tenlo, opset):
    feeds = [
        {"x": noise(rows, 3), "target": np.int64(target)}
        for rows, target in [(2, [3, -1]), (2, [0, 3]), (0, [0, 3]), (0, [5, -1])]
    ]
    head = "g (float[n, m] x, int64[2] target) => "
    alone = parse(head + "(float[?, ?] y) { y = Reshape(x, target) }", opset)
    assert operators(simplified(tenlo, alone, *feeds)) == {"Reshape": 1}
    measured = parse(head + "(int64[2] s) { y = Reshape(x, target) s = Shape(y) }", opset)
    simplified(tenlo, measured, *feeds)


@pytest.mark.parametrize("opset", [11, 18])
def test_layers_merge_when_their_constants_are_too_large_to_fold(tenlo, opset):
    nodes = [
        node("Conv", ["x", "u"], ["first"]),
        node("Add", ["first", "number"], ["shifted"]),
        node("Conv", ["x", "v"], ["second"]),
        node("BatchNormalization", ["second", "list", "list", "list", "list"], ["normal"]),
        node("MatMul", ["x", "w"], ["third"]),
        node("Mul", ["third", "list"], ["scaled"]),
        node("Sub", ["scaled", "list"], ["lowered"]),
    ]
    weights = {"u": noise(2048, 1, 1), "v": noise(2048, 1, 1, seed=1), "w": noise(2, 2048)}
    weights |= {"number": np.float32(2), "list": abs(noise(2048)) + 1}
    inputs = {"x": (np.float32, ["n", 1, 2])}
    model = build(nodes, inputs, ["shifted", "normal", "lowered"], weights, opset)
    simplified(tenlo, model, {"x": noise(3, 1, 2)})


@pytest.mark.parametrize("command", ["opt", "shapes"])
def test_repeated_outputs_and_annotated_initializers_are_kept(tenlo, command):
    model = parse("""
    g (float[n] x) => (float[n] y, float[n] z, float[n] y) <float used = {2}, float scale = {3}> {
      y = Mul(x, used)
      z = Neg(x)
    }""")
    annotation = model.graph.quantization_annotation.add(tensor_name="y")
    for key, value in {"SCALE_TENSOR": "scale", "ZERO_POINT_TENSOR": "used"}.items():
        annotation.quant_parameter_tensor_names.add(key=key, value=value)
    graph = rewritten(tenlo, command, model, {"x": noise(3)}).graph
    assert [output.name for output in graph.output] == ["y", "z", "y"]
    assert sorted(tensor.name for tensor in graph.initializer) == ["scale", "used"]
    assert list(graph.quantization_annotation) == [annotation]
