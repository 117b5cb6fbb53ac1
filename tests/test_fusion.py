"""Fusion, views and loop nests keep results, and do what they are for."""

import re

import numpy as np
import onnx
import pytest
from harness import build, noise, parse
from onnx.helper import make_node
from random_graphs import random_model

ATTENTION = """
attention (float[b, s, 32] x, float[b, s] mask) => (float[b, s, 32] y)
<int64[4] heads = {0, 0, 2, 16}, int64[3] joined = {0, 0, 32}, int64[2] axes = {1, 2},
 float zero = {0}> {
  split = Reshape(x, heads)
  q = Transpose<perm = [0, 2, 1, 3]>(split)
  k = Transpose<perm = [0, 2, 3, 1]>(split)
  scores = MatMul(q, k)
  wide = Unsqueeze(mask, axes)
  masked = Add(scores, wide)
  soft = Softmax(masked)
  undefined = IsNaN(soft)
  cleared = Where(undefined, zero, soft)
  mixed = MatMul(WEIGHTS, q)
  back = Transpose<perm = [0, 2, 1, 3]>(mixed)
  y = Reshape(back, joined)
}"""


def lowered(tenlo, model, *flags):
    """The loops, as the emitter gets them."""
    folder = tenlo.folder / "out"
    done = tenlo("compile", model, "-o", folder, "--print-after", "plan-memory", *flags)
    return done.stdout + done.stderr


def kernels(text):
    return re.findall(r'label="([^ ]*)', text)


@pytest.mark.parametrize("seed", range(2))
def test_random_graphs_agree_with_onnx_runtime(tenlo, seed):
    model, feeds = random_model(seed, chains=10, length=8)
    tenlo.agrees(model, *feeds, atol=2e-4)


@pytest.mark.parametrize("weights", ["soft", "cleared"])
def test_attention_is_one_kernel_and_keeps_masked_rows(tenlo, weights):
    model = parse(ATTENTION.replace("WEIGHTS", weights))
    assert len(kernels(lowered(tenlo, model))) == 1
    mask = np.zeros((3, 21), np.float32)
    mask[1, 5:] = mask[2] = -np.inf
    tenlo.agrees(model, {"x": noise(3, 21, 32), "mask": mask})


def test_normalisation_is_one_kernel_of_vector_loops(tenlo):
    model = parse("""
    norm (float[b, s, n] x, float[n] scale) => (float[b, s, n] y) {
      normal = LayerNormalization(x, scale)
      y = Softmax(normal)
    }""")
    text = lowered(tenlo, model)
    assert len(kernels(text)) == 1
    assert len(re.findall(r"!reduce\.[^}]*} @vector", text)) == text.count("!reduce.") == 4


def test_shape_arithmetic_and_reshapes_cost_no_kernel(tenlo):
    model = parse("""
    flat (float[a, b, 6] x) => (float[?, ?] y) <int64[1] rest = {-1}> {
      first = Shape<end = 1>(x)
      target = Concat<axis = 0>(first, rest)
      active = Relu(x)
      y = Reshape(active, target)
    }""")
    assert kernels(lowered(tenlo, model)) == ["Relu+Reshape"]


def test_a_value_that_is_broadcast_is_computed_once(tenlo):
    model = parse("""
    gate (float[n, c] x, float[c] g) => (float[n, c] y) {
      open = Sigmoid(g)
      y = Mul(x, open)
    }""")
    assert kernels(lowered(tenlo, model)) == ["Sigmoid", "Mul"]


def test_a_long_chain_of_pads_is_cut_into_kernels(tenlo):
    modes = ["reflect", "constant", "edge"] * 2
    nodes = [
        onnx.helper.make_node("Pad", [f"x{i}", "pads"], [f"x{i + 1}"], mode=mode)
        for i, mode in enumerate(modes)
    ]
    model = build(nodes, {"x0": (np.float32, ["n"])}, ["x6"], {"pads": [1, 1]})
    assert kernels(lowered(tenlo, model)) == ["Pad+Pad+Pad+Pad", "Pad+Pad"]


def test_inner_loops_hold_no_division_and_no_branch(tenlo):
    model = parse("""
    merge (float[b, 4, s, 16] x, float[b, s, 8] z) => (float[b, s, 64] y, float[b, s, 16] both)
    <int64[3] joined = {0, 0, 64}> {
      active = Relu(x)
      moved = Transpose<perm = [0, 2, 1, 3]>(active)
      y = Reshape(moved, joined)
      both = Concat<axis = 2>(z, z)
    }""")
    text = lowered(tenlo, model)
    accesses = re.findall(r"(?:load|store)_element\(.*", text)
    assert accesses
    assert all("@stride(1)" in access for access in accesses)
    assert "if(" not in text


def test_indices_narrow_only_where_they_are_proved_to_fit(tenlo):
    model = parse("double (float[n, 384] x, float[384] w) => (float[n, 384] y) { y = Mul(x, w) }")

    def store_is_narrow(*flags):
        return "@narrow" in re.search(r"store_element\(.*", lowered(tenlo, model, *flags))[0]

    assert not store_is_narrow()
    assert store_is_narrow("--assume", f"n <= {2**31 // 384 - 1}")
    assert not store_is_narrow("--assume", f"n <= {2**31 // 384 + 1}")


def test_an_epilogue_narrows_with_its_result(tenlo):
    nodes = [onnx.helper.make_node("MatMul", ["x", "w"], ["y"])]
    model = build(nodes, {"x": (np.float32, ["n", 8])}, ["y"], {"w": noise(8, 384)})
    accesses = re.findall(
        r"(?:load|store)_element\(.*", lowered(tenlo, model, "--assume", "n <= 4096")
    )
    assert len(accesses) == 2
    assert all("@narrow" in access for access in accesses)


def test_positions_past_32_bits_are_computed_rightly(tenlo, engine):
    """The expanded tensor has over 2^32 elements, of which only the last few are ever made."""
    model = parse("""
    far (float[n, 1] x, float[m] w) => (float[?] y)
    <int64[1] flat = {-1}, int64[1] start = {-5}, int64[1] end = {9223372036854775807}> {
      size = Shape(w)
      wide = Expand(x, size)
      line = Reshape(wide, flat)
      y = Slice(line, start, end)
    }""")
    feed = {"x": noise(70_000, 1), "w": noise(70_000)}
    if "--interpret" in engine:  # which makes every tensor whole
        feed = {"x": noise(70, 1), "w": noise(70)}
    np.testing.assert_array_equal(tenlo.run(model, feed, *engine)["y"], [feed["x"][-1, 0]] * 5)


def test_only_positions_that_may_be_out_of_range_are_checked(tenlo, engine):
    model = parse("""
    lookup (float[n, 4] table, int64[k] ids) => (float[?, 4] all, float[k, 2] only)
    <int64 zero = {0}, int64 one = {1}, float[1, 2] row = {1, 2}> {
      shape = Shape(table)
      rows = Gather(shape, zero)
      each = Range(zero, rows, one)
      all = Gather(table, each)
      only = Gather(row, ids)
    }""")
    checks = re.findall(r"to_index\(.*", lowered(tenlo, model))
    assert ["@in_range" in check for check in checks] == [True, False]
    feed = {"table": noise(3, 4), "ids": np.array([0, -1, 1])}
    message = tenlo.refusal("run", model, "--inputs", feed, *engine)
    assert "index 1 is out of range for an axis of size 1" in message


def test_a_long_chain_of_slices_has_a_short_shape(tenlo):
    nodes = [onnx.helper.make_node("Slice", [f"x{i}", "a", "b"], [f"x{i + 1}"]) for i in range(500)]
    model = build(nodes, {"x0": (np.float32, ["n"])}, ["x500"], {"a": [1], "b": [-1]})
    assert "f32[max(n - 1000, 0)]" in tenlo("check", model).stdout
    assert kernels(lowered(tenlo, model)) == ["copy"]


def test_work_after_a_reshape_joins_the_product(tenlo):
    nodes = [
        onnx.helper.make_node("MatMul", ["x", "w"], ["product"]),
        onnx.helper.make_node("Reshape", ["product", "shape"], ["split"]),
        onnx.helper.make_node("Add", ["split", "bias"], ["raised"]),
        onnx.helper.make_node("Transpose", ["raised"], ["turned"], perm=[1, 0, 2]),
        onnx.helper.make_node("Sigmoid", ["turned"], ["gate"]),
        onnx.helper.make_node("Mul", ["turned", "gate"], ["y"]),
    ]
    weights = {"w": noise(8, 20), "shape": [-1, 2, 20], "bias": noise(20)}
    model = build(nodes, {"x": (np.float32, ["n", 8])}, ["y"], weights)
    assert kernels(lowered(tenlo, model)) == ["MatMul+Add+Sigmoid+Mul", "copy"]
    tenlo.agrees(model, {"x": noise(14, 8)})


def test_work_on_one_reshaped_element_keeps_its_shape(tenlo):
    model = parse("""
    single (float[1, 2] x, float[1] z) => (float[1] y) <float[2, 1] w = {1, 2}, int64[1] s = {1}> {
      product = MatMul(x, w)
      slope = Reshape(product, s)
      y = PRelu(z, slope)
    }""")
    tenlo("opt", model, "--passes", "to-groups", "--verify-each", "-o", "out.tl")
    feed = {"x": np.float32([[1, 2]]), "z": np.float32([-3])}
    assert tenlo.run("out.tl", feed, "--interpret")["y"].tolist() == [-15]


def test_a_bound_that_follows_a_product_is_computed_with_its_tile(tenlo):
    model = parse("""
    bound (float[1, 2] x, float[1, 1] z) => (float[1, 1] y) <float[2, 1] w = {1, 2}> {
      product = MatMul(x, w)
      least = Neg(product)
      y = Clip(z, least)
    }""")
    feed = {"x": np.float32([[1, 2]]), "z": np.float32([[-9]])}
    assert tenlo.run(model, feed, "--verify-each")["y"].tolist() == [[-5]]


def test_products_of_halves_use_the_tuned_kernel(tenlo):
    nodes = [onnx.helper.make_node("MatMul", ["x", "w"], ["y"])]
    weights = {"w": noise(8, 20, dtype=np.float16)}
    model = build(nodes, {"x": (np.float16, ["n", 8])}, ["y"], weights)
    assert "tl_rt_gemm" in lowered(tenlo, model)
    tenlo.agrees(model, {"x": noise(5, 8, dtype=np.float16)}, rtol=1e-3)


GROUPED_HEADS = """
grouped (float[b, 6, q, 16] query, float[b, 2, k, 16] key, float[b, 2, k, 16] value)
  => (float[b, 6, q, 16] y) <int64[1] two = {2}, int64[5] thrice = {1, 1, 3, 1, 1},
                             int64[4] heads = {0, 6, -1, 16}> {
  keys = Unsqueeze(key, two)
  more_keys = Expand(keys, thrice)
  all_keys = Reshape(more_keys, heads)
  values = Unsqueeze(value, two)
  more_values = Tile(values, thrice)
  all_values = Reshape(more_values, heads)
  turned = Transpose<perm = [0, 1, 3, 2]>(all_keys)
  scores = MatMul(query, turned)
  soft = Softmax(scores)
  y = MatMul(soft, all_values)
}"""


def test_heads_that_share_keys_do_not_copy_them(tenlo):
    model = parse(GROUPED_HEADS)
    assert len(kernels(lowered(tenlo, model))) == 1
    feeds = [
        {
            "query": noise(2, 6, q, 16),
            "key": noise(2, 2, k, 16),
            "value": noise(2, 2, k, 16, seed=1),
        }
        for q, k in [(1, 300), (9, 21)]
    ]
    tenlo.agrees(model, *feeds, engines=["compiled"])


def test_projections_of_one_input_are_one_product(tenlo):
    nodes, weights = [], {"shape": np.array([0, 0, -1, 4])}
    for name, width in {"q": 24, "k": 8, "v": 8}.items():
        weights[f"w{name}"] = noise(10, width, seed=ord(name))
        nodes.append(make_node("MatMul", ["x", f"w{name}"], [f"{name}0"]))
        if name != "k":
            weights[f"b{name}"] = noise(width)
            nodes.append(make_node("Add", [f"b{name}", f"{name}0"], [f"{name}1"]))
        nodes.append(make_node("Reshape", [nodes[-1].output[0], "shape"], [name]))
    model = build(nodes, {"x": ("float32", ["b", "s", 10])}, ["q", "k", "v"], weights)
    assert [label for label in kernels(lowered(tenlo, model)) if label != "copy"] == ["MatMul+Add"]
    tenlo.agrees(model, {"x": noise(2, 7, 10)}, engines=["compiled"])


def test_kernels_write_into_the_concat_after_them(tenlo):
    nodes = [
        make_node("MatMul", ["x", "a"], ["left"]),
        make_node("MatMul", ["x", "b"], ["product"]),
        make_node("Relu", ["product"], ["right"]),
        make_node("Concat", ["left", "right"], ["inner"], axis=2),
        make_node("Softmax", ["x"], ["soft"]),
        make_node("Neg", ["x"], ["negated"]),
        make_node("Concat", ["negated", "inner", "soft"], ["y"], axis=2),
    ]
    weights = {"a": noise(12, 20), "b": noise(12, 9)}
    model = build(nodes, {"x": ("float32", ["b", "s", 12])}, ["y"], weights)
    text = lowered(tenlo, model)
    assert len(kernels(text)) == 4 and text.count("!alloc") == 1
    tenlo.agrees(model, {"x": noise(2, 7, 12)}, {"x": noise(0, 3, 12)}, engines=["compiled"])


def test_short_rows_and_upsampling_are_vector_loops_on_any_threads(tenlo):
    model = parse("""
    images (float[n, 3, h, w] x, float[n, h, w, 16] z) => (float[?, ?, ?, ?] a, float[?, ?, ?, ?] b,
      float[?, ?, ?, ?] c) <float[4] planes = {1, 1, 2, 3}, float[4] pixels = {1, 2, 2, 1}> {
      turned = Transpose<perm = [0, 2, 3, 1]>(x)
      a = Tanh(turned)
      b = Resize(x, , planes)
      c = Resize(z, , pixels)
    }""")
    assert lowered(tenlo, model).count("@vector") == 3
    feed = {"x": noise(2, 3, 67, 59), "z": noise(2, 67, 59, 16)}
    tenlo.agrees(model, feed, engines=["compiled"], flags=["--threads", "3"])


def test_only_inexact_builds_drop_subnormal_weights_and_divisions(tenlo):
    nodes = [
        make_node("MatMul", ["x", "w"], ["product"]),
        make_node("Div", ["product", "d"], ["share"]),
        make_node("Add", ["share", "share"], ["y"]),
        make_node("Div", ["product", "d"], ["exact"]),
        make_node("Floor", ["exact"], ["whole"]),
    ]
    weights = {"w": np.array([[41, 1e-40]], np.float32), "d": np.float32(41)}
    assert np.float32(41) * (1 / weights["d"]) < 1
    model = build(nodes, {"x": ("float32", [1, 1])}, ["y", "whole"], weights)
    feed = {"x": np.ones((1, 1), np.float32)}
    fast = tenlo.run(model, feed)
    assert fast["whole"][0, 0] == 1 and fast["y"][0, 1] == 0 and 1.999 < fast["y"][0, 0] < 2
    tenlo.agrees(model, feed, engines=["compiled"], flags=["--exact"], rtol=0, atol=0)


def test_a_filter_that_is_not_finite_is_summed_plainly(tenlo):
    for tap, kernel in [(1, "winograd"), (np.inf, "direct"), (3e38, "direct")]:
        weights = noise(16, 16, 3, 3)
        weights[2, 3, 1, 1] = tap
        inputs = {"x": ("float32", [1, 16, 5, 5])}
        model = build([make_node("Conv", ["x", "w"], ["y"])], inputs, ["y"], {"w": weights})
        assert f"tl_rt_conv_{kernel}" in lowered(tenlo, model)


def test_a_mask_that_is_added_between_reshapes_keeps_attention_whole(tenlo):
    """As in windowed attention, and in exports that fold the heads into the batch."""
    model = parse("""
    windows (float[b, 2, 3, s, 8] x, float[2, 1, s, s] mask, float[1, 1, 1, s] bias)
      => (float[?, 3, s, 8] y) {
      size = Shape<start = 3, end = 4>(x)
      first = Constant<value_ints = [-1, 3]>()
      eight = Constant<value_ints = [8]>()
      folded = Concat<axis = 0>(first, size, eight)
      q = Reshape(x, folded)
      k = Transpose<perm = [0, 1, 3, 2]>(q)
      scores = MatMul(q, k)
      leading = Shape<end = 4>(x)
      apart = Concat<axis = 0>(leading, size)
      split = Reshape(scores, apart)
      masked = Add(split, mask)
      biased = Add(masked, bias)
      together = Shape(scores)
      joined = Reshape(biased, together)
      soft = Softmax(joined)
      y = MatMul(soft, q)
    }""")
    assert "tl_rt_attention" in lowered(tenlo, model)
    feed = {"x": noise(3, 2, 3, 5, 8), "mask": noise(2, 1, 5, 5), "bias": noise(1, 1, 1, 5)}
    tenlo.agrees(model, feed, engines=["compiled"])


def test_a_head_that_flattens_images_keeps_their_channels_last(tenlo):
    nodes = [make_node("Conv", ["x", "w"], [f"c{s}"], strides=[s, s]) for s in (1, 2)]
    nodes += [make_node("Reshape", [f"c{s}", "flat"], [f"r{s}"]) for s in (1, 2)]
    nodes.append(make_node("Concat", ["r1", "r2"], ["all"], axis=2))
    nodes.append(make_node("Transpose", ["all"], ["y"], perm=[0, 2, 1]))
    weights = {"w": noise(20, 3, 1, 1), "flat": [0, 20, -1]}
    model = build(nodes, {"x": ("float32", ["n", 3, "h", "w"])}, ["y"], weights)
    assert not any("Transpose" in label for label in kernels(lowered(tenlo, model)))
    tenlo.agrees(model, {"x": noise(2, 3, 7, 6)}, engines=["compiled"])


def test_volumes_and_few_channels_use_the_tuned_kernels(tenlo):
    geometries = [
        ((3, 3, 3), {"pads": [1, 0, 2, 2, 1, 0]}),
        ((2, 1, 3), {"strides": [2, 1, 3], "dilations": [3, 1, 1]}),
        ((1, 3, 2), {"pads": [1, 0, 0, 0, 0, 0]}),
        ((1, 1, 1), {"strides": [3, 1, 1]}),
        ((4, 2, 2), {"auto_pad": "SAME_LOWER", "strides": [2, 2, 1]}),
    ]
    nodes, weights = [], {"bias": noise(2)}
    for i, (size, attributes) in enumerate(geometries):
        weights[f"w{i}"] = noise(2, 7, *size, seed=i) / 4
        nodes.append(make_node("Conv", ["x", f"w{i}", "bias"], [f"c{i}"], **attributes))
        nodes.append(make_node("Relu", [f"c{i}"], [f"y{i}"]))
    outputs = [f"y{i}" for i in range(len(geometries))]
    model = build(nodes, {"x": ("float32", ["n", 7, "d", "h", "w"])}, outputs, weights)
    text = lowered(tenlo, model)
    assert kernels(text).count("Conv+Relu") == text.count('"tl_rt_conv_') == len(geometries)
    assert "tl_rt_conv_narrow" in text
    tenlo.agrees(model, {"x": noise(2, 7, 7, 4, 5)}, engines=["compiled"])


def test_the_position_of_an_extreme_is_found_by_vector_loops(tenlo):
    nodes = [
        make_node(operator, ["x"], [f"{operator}{last}"], axis=1, select_last_index=last)
        for operator in ("ArgMax", "ArgMin")
        for last in (0, 1)
    ]
    model = build(nodes, {"x": ("float32", ["n", 37])}, [node.output[0] for node in nodes])
    text = lowered(tenlo, model)
    assert len(re.findall(r"!reduce\.[^}]*} @vector", text)) == text.count("!reduce.") > 0
    x = noise(9, 37).round()
    x[1], x[2, [5, 30]] = -np.inf, np.nan
    got = tenlo.run(model, {"x": x})
    for operator, find in {"ArgMax": np.argmax, "ArgMin": np.argmin}.items():
        np.testing.assert_array_equal(got[f"{operator}0"][:, 0], find(x, 1))
        np.testing.assert_array_equal(got[f"{operator}1"][:, 0], 36 - find(x[:, ::-1], 1))


def test_a_computed_row_holds_its_own_extreme(tenlo):
    """Along an open axis one loop has vectors and the next has none, so they round differently."""
    model = parse(
        """g (float[n, m] x, float[n, m] y) => (int64[n, 1] a, int64[n, 1] b, double[n, m] c) {
      power = Exp(x)
      a = ArgMax<axis = 1>(power)
      square = Mul(x, x)
      product = Mul(x, y)
      sum = Add(square, product)
      b = ArgMin<axis = 1>(sum)
      other = Exp(y)
      top = ReduceMax<axes = [1]>(other)
      is_top = GreaterOrEqual(other, top)
      c = Cast<to = 11>(is_top)
    }""",
        opset=17,
    )
    tenlo.agrees(model, {"x": noise(200, 37), "y": noise(200, 37, seed=1)}, engines=["compiled"])


def test_a_flattened_image_is_normalised_in_one_kernel_and_added_in_an_epilogue(tenlo):
    nodes = [
        make_node("Conv", ["x", "filter"], ["image"]),
        make_node("Reshape", ["image", "flat"], ["line"]),
        make_node("Transpose", ["line"], ["tokens"], perm=[0, 2, 1]),
        make_node("LayerNormalization", ["tokens", "scale"], ["normal"]),
        make_node("MatMul", ["normal", "w"], ["product"]),
        make_node("Add", ["tokens", "product"], ["y"]),
    ]
    weights = {"filter": noise(20, 3, 1, 1), "flat": [0, 20, -1]}
    weights |= {"scale": noise(20), "w": noise(20, 20)}
    model = build(nodes, {"x": ("float32", ["n", 3, 1, "w"])}, ["y"], weights)
    labels = [label for label in kernels(lowered(tenlo, model)) if label != "copy"]
    assert [label.split("+")[0] for label in labels] == ["Conv", "ReduceMean", "MatMul"]
