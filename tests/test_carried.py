"""What tenlo cannot compute passes through `opt` and `shapes`, and is refused only when run."""

import numpy as np
import onnx
import pytest
from harness import assert_same, nodes_in, noise, oracle, parse, rewritten
from onnx import TensorProto, helper, numpy_helper

COMMANDS = ["opt", "shapes"]


def with_domain(graph, domain, opset=18):
    model = parse(graph, opset, 10)
    model.opset_import.add(domain=domain, version=1)
    return model


def stated(model):
    values = (*model.graph.value_info, *model.graph.output)
    dims = {value.name: value.type.tensor_type.shape.dim for value in values}
    return {name: [d.dim_param or d.dim_value for d in each] for name, each in dims.items()}


CUSTOM = with_domain(
    """g (float[n, 4] x) => (float[?, ?] y, float[?, ?] z, float[?, ?] w) <float[n, 4] declared> {
      same = Identity(x)
      [first] declared = ai.onnx.ml.Scaler<scale = [2.0], offset = [1.0]>(same)
      twice = Neg(declared)
      again = Neg(declared)
      y = Concat<axis = 1>(twice, again)
      undeclared = ai.onnx.ml.Binarizer(x)
      unused = ai.onnx.ml.Binarizer(y)
      size = Shape(undeclared)
      z = Reshape(undeclared, size)
      w = Identity(undeclared)
    }""",
    "ai.onnx.ml",
)


def test_unknown_operators_are_kept_with_their_declared_types(tenlo):
    feed = {"x": noise(3, 4)}
    result = rewritten(tenlo, "opt", CUSTOM, feed)
    assert nodes_in(result) == dict.fromkeys(
        ["Scaler", "Neg", "Concat", "Binarizer", "Shape", "Reshape"], 1
    )
    kept, original = result.graph.node[0], CUSTOM.graph.node[1]
    assert (kept.name, kept.domain, kept.attribute) == (
        "first",
        original.domain,
        original.attribute,
    )
    assert stated(result)["declared"] == ["n", 4]
    assert stated(rewritten(tenlo, "shapes", CUSTOM, feed))["y"] == ["n", 8]
    assert "ai.onnx.ml.Scaler (1 node)" in tenlo.refusal("run", CUSTOM, "--inputs", feed)


def test_no_rewrite_rests_on_a_declared_size(tenlo):
    model = with_domain(
        """g (float[n] x) => (int64[1] y) <float[1] stale> {
          stale = ai.onnx.ml.Binarizer(x)
          y = Shape(stale)
        }""",
        "ai.onnx.ml",
    )
    assert nodes_in(rewritten(tenlo, "opt", model))["Shape"] == 1


def test_equal_unknown_nodes_are_not_shared(tenlo):
    model = with_domain(
        """g (float[2] x) => (float[2] y) {
          a, , b = own.Draw(x, , x)
          c, , d = own.Draw(x, , x)
          y = Sum(a, b, c, d)
        }""",
        "own",
    )
    assert rewritten(tenlo, "opt", model).graph.node == model.graph.node


def test_a_carried_graph_captures_values_by_their_new_names(tenlo):
    model = parse("""g (float[n, 2] x) => (float[?, 2] y) <float[2] one = {1, 1}> {
      same = Identity(one)
      two = Add(one, one)
      rows = SplitToSequence(x)
      mapped = SequenceMap(rows) <body = each (float[1, 2] row) => (float[1, 2] out) {
        value = Mul(row, two)
        out = Add(value, same)
      }>
      y = ConcatFromSequence<axis = 0>(mapped)
    }""")
    result = rewritten(tenlo, "opt", model, {"x": noise(3, 2)})
    assert len(result.graph.node) == 3


@pytest.mark.parametrize("command", COMMANDS)
def test_values_of_unknown_type_pass_through_branches_and_loops(tenlo, command):
    model = with_domain(
        """g (float[2] x, int64 trips) => (float[?] y, float[?, ?] rows, float[?, ?] scanned) {
          odd = ai.onnx.ml.Binarizer<threshold = -9.0>(x)
          top = ReduceMax<keepdims = 0>(odd)
          flag = Cast<to = 9>(top)
          y, rows = Loop(trips, flag, x) <
            body = step (int64 i, bool go, float[?] u) => (bool more, float[?] v, float[?] row) {
              more = Identity(go)
              v = If(flag) <
                then_branch = yes () => (float[?] a) { a = Add(u, odd) },
                else_branch = no () => (float[?] b) { b = Neg(x) }>
              row = Neg(v)
            }>
          scanned = Scan<num_scan_inputs = 1,
            body = each (float[?] line) => (float[?] out) { out = Abs(line) }>(rows)
        }""",
        "ai.onnx.ml",
    )
    rewritten(tenlo, command, model, {"x": noise(2), "trips": np.array(3)})


def odd_types():
    model = parse(
        """g (string[n] words, float[8, 2048] x, seq(float[2]) list) => (
            bool[?] found, string[?] copy, float[8, 2048] y, float[8, 2048] z, float[3] s,
            float[2] first)
          <string[1] word = {"a"}, float scale = {0.5}, int64 zero = {0}> {
          found = Equal(words, word)
          more = Constant<value_strings = ["b", "c"]>()
          copy = Concat<axis = 0>(words, more)
          wide = DequantizeLinear(nibbles, scale)
          y = Add(x, wide)
          narrow = Cast<to = 17>(x)
          back = Cast<to = 1>(narrow)
          small = Cast<to = 1>(bytes)
          z = Add(back, small)
          s = Neg(sparse)
          first = SequenceAt(list, zero)
        }""",
        21,
        10,
    )
    data = np.random.default_rng(0).integers(0, 100, 8 * 1024, np.uint8).tobytes()
    graph = model.graph
    graph.initializer.add(name="nibbles", data_type=TensorProto.INT4, dims=[8, 2048], raw_data=data)
    graph.initializer.add(
        name="bytes", data_type=TensorProto.FLOAT8E4M3FN, dims=[2048], raw_data=data[:2048]
    )
    values = numpy_helper.from_array(np.float32([5]), "sparse")
    indices = numpy_helper.from_array(np.int64([1]), "indices")
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [3]))
    return model, {"words": np.array(["a", "z"], object), "x": noise(8, 2048), "list": [noise(2)]}


@pytest.mark.parametrize("command", COMMANDS)
def test_other_element_types_are_unharmed(tenlo, command):
    model, feed = odd_types()
    result = rewritten(tenlo, command, model, feed, checks=False)
    assert result.graph.input == model.graph.input
    assert stated(result)["wide"] == [8, 2048]
    assert result.graph.sparse_initializer == model.graph.sparse_initializer
    for tensor in model.graph.initializer:
        assert tensor in result.graph.initializer or tensor.name in ("scale", "zero")
    assert "unsupported" in tenlo.refusal("compile", model, "-o", "out")


@pytest.mark.parametrize("command", COMMANDS)
def test_carried_external_data_follows_the_model_to_another_folder(tenlo, command):
    model, feed = odd_types()
    weight = numpy_helper.from_array(noise(2048, 2), "weight")
    body = parse("each (float[2] item) => (float[2048] out) { out = MatMul(weight, item) }").graph
    body.initializer.append(weight)
    model.graph.node.append(helper.make_node("SequenceMap", ["list"], ["mapped"], body=body))
    model.graph.node.append(helper.make_node("ConcatFromSequence", ["mapped"], ["all"], axis=0))
    model.graph.output.append(helper.make_tensor_value_info("all", TensorProto.FLOAT, [None]))
    want = oracle(model, feed)
    (tenlo.folder / "out").mkdir()
    onnx.save(model, tenlo.folder / "in.onnx", save_as_external_data=True, location="weights")
    tenlo(command, "in.onnx", "-o", "out/model.onnx")
    (tenlo.folder / "weights").unlink()
    assert (tenlo.folder / "out/model.onnx").stat().st_size < 8000
    assert_same(oracle(tenlo.folder / "out/model.onnx", feed), want)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_model_of_another_domain_alone_is_kept(tenlo, command):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["ai.onnx.ml": 3]>
      g (float[n, 2] x) => (float[n, 2] y) { y = ai.onnx.ml.Normalizer<norm = "L2">(x) }""")
    result = rewritten(tenlo, command, model, {"x": noise(3, 2)})
    assert (result.graph.node, result.graph.output) == (model.graph.node, model.graph.output)


def test_a_sparse_initializer_is_filled_in_to_run(tenlo):
    def with_indices(indices):
        model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, sparse) }")
        values = numpy_helper.from_array(np.float32([5, 7]), "sparse")
        positions = numpy_helper.from_array(np.int64(indices), "indices")
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, positions, [2, 3]))
        return model

    for indices in ([1, 5], [[0, 2], [1, 0]]):
        tenlo.agrees(with_indices(indices), {"x": noise(2, 3)}, engines=["interpreted"])
    for indices in ([1, 6], [[0, 3], [1, 0]], [-1, 0]):
        assert "out of range" in tenlo.refusal("check", with_indices(indices))
    assert "do not match" in tenlo.refusal("check", with_indices([1]))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_size_that_the_checker_disputes_is_stated_as_an_expression(tenlo, command):
    """Before opset 22 ONNX's inference counts a window that starts beyond the input."""
    model = parse("""g (float[1, 1, 4, 4] x) => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z) {
      pooled = MaxPool<kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1>(x)
      y = Neg(pooled)
      z = Neg(x)
    }""")
    sizes = stated(rewritten(tenlo, command, model, {"x": noise(1, 1, 4, 4)}))
    assert (sizes["y"], sizes["z"]) == (["1", "1", "2", "2"], [1, 1, 4, 4])
