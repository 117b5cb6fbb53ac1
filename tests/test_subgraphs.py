"""Scan, sequences, functions and ranks that vary: run, and written as ONNX again."""

import numpy as np
import onnx
import pytest
from harness import ENGINES, assert_same, nodes_in, noise, oracle, parse, rewritten

LOOPS = parse("""
g (float[t, n, 2] x, int64 trips, float limit) => (
    float[?, 2] total, float[?, ?, 2] running, float[?, 2, ?] backward, float[?] scaled,
    int64[?] rounds, float[?, ?, ?] table, float[?, ?, 2] listed, float[?, 2] grown, float[?] sums)
  <bool yes = {1}, int64 zero = {0}, int64[1] front = {0}, float half = {0.5}> {
  first = ReduceSum<keepdims = 0>(x, front)
  total, running, backward = Scan<
    num_scan_inputs = 2, scan_input_directions = [0, 1], scan_output_axes = [0, -1],
    scan_output_directions = [0, 1],
    body = step (float[?, 2] sum, float[?, 2] a, float[?, 2] b)
        => (float[?, 2] next, float[?, 2] copy, float[?, 2] product) {
      next = Add(sum, a)
      copy = Identity(next)
      product = Mul(a, b)
    }>(first, x, x)
  sums = Scan<num_scan_inputs = 1, scan_input_axes = [-1],
    body = across (float[?, ?] plane) => (float s) { s = ReduceSum<keepdims = 0>(plane) }>(x)
  flat = Abs(sums)
  scaled, rounds = Loop(trips, yes, flat) <
    body = shrink (int64 i, bool go, float[?] u) => (bool more, float[?] v, int64 round) {
      v = Mul(u, half)
      top = ReduceMax<keepdims = 0>(v)
      more = Greater(top, limit)
      round = Identity(i)
    }>
  size = Shape(x)
  count = Gather(size, zero)
  none = SequenceEmpty()
  list, grown, table = Loop(count, yes, none, first) <
    body = gather (int64 k, bool on, seq(float[?, 2]) before, float[?, 2] tall)
        => (bool still, seq(float[?, 2]) after, float[?, 2] taller, float[?, ?] line) {
      still = Identity(on)
      row = Gather(x, k)
      after = SequenceInsert(before, row)
      taller = Concat<axis = 0>(tall, row)
      line = Loop(trips, yes) <body = inner (int64 j, bool c) => (bool d, float[?] cell) {
        d = Identity(c)
        both = Add(j, k)
        real = Cast<to = 1>(both)
        cell = Mul(flat, real)
      }>
    }>
  listed = ConcatFromSequence<axis = 0, new_axis = 1>(list)
}""")
LOOP_FEEDS = [
    {"x": noise(t, n, 2), "trips": np.array(trips), "limit": np.array(limit, "f4")}
    for t, n, trips, limit in [(3, 4, 5, 0.2), (1, 1, 1, 0), (9, 2, 0, 0)]
]

SEQUENCES = parse("""
g (float[7, n] x, int64 at, int64[k] sizes, bool flag) => (
    float[?, ?] tail, int64 count, float[?] line, float[?, ?] joined, float[?, ?] one,
    float[?, ?] other, float[?, ?] part, float[?, ?] mapped, bool has, float[?, ?] held)
  <int64 three = {3}, int64 last = {-1}, int64 zero = {0}> {
  thirds = SplitToSequence(x, three)
  tail = SequenceAt(thirds, last)
  columns = SplitToSequence<axis = -1, keepdims = 0>(x)
  count = SequenceLength(columns)
  line = SequenceAt(columns, last)
  minus = Neg(x)
  pair = SequenceConstruct(x, tail)
  longer = SequenceInsert(pair, minus, at)
  shorter = SequenceErase(longer, zero)
  joined = ConcatFromSequence<axis = 0>(shorter)
  left = SequenceInsert(longer, x)
  right = SequenceInsert(longer, tail)
  one = ConcatFromSequence<axis = -2>(left)
  same = Identity(right)
  other = ConcatFromSequence<axis = 0>(same)
  parts = SplitToSequence(x, sizes)
  part = SequenceAt(parts, last)
  products = SequenceMap(parts, parts, tail) <
    body = each (float[?, ?] a, float[?, ?] b, float[?, ?] c) => (float[?, ?] e) {
      d = Mul(a, b)
      e = Add(d, c)
    }>
  mapped = ConcatFromSequence<axis = 0>(products)
  maybe = If(flag) <
    then_branch = some () => (optional(float[?, ?]) s) { s = Optional(x) },
    else_branch = none () => (optional(float[?, ?]) o) { o = Optional<type = float[?, ?]>() }>
  has = OptionalHasElement(maybe)
  held = If(has) <
    then_branch = get () => (float[?, ?] got) { got = OptionalGetElement(maybe) },
    else_branch = fall () => (float[?, ?] back) { back = Identity(minus) }>
}""")
SEQUENCE_FEEDS = [
    {"x": noise(7, n), "at": np.array(at), "sizes": np.array(sizes), "flag": np.array(flag)}
    for n, at, sizes, flag in [(3, 2, [2, 1, 4], True), (1, -2, [7], False), (2, 1, [6, 1], True)]
]

RANKS = parse("""
g (float[a, b, 3] x, bool flag)
  => (float[] squeezed, float[] picked, int64[?] size, float[?, 3] rows)
  <int64[2] wide = {-1, 3}, int64[1] front = {0}, float[3] w = {1, 2, 3}> {
  squeezed = Squeeze(x)
  either = If(flag) <
    then_branch = low () => (float[?, 3] sum) { sum = ReduceSum<keepdims = 0>(x, front) },
    else_branch = high () => (float[?, ?, 3] same) { same = Neg(x) }>
  scaled = Mul(either, w)
  size = Shape(scaled)
  flat = Reshape(scaled, wide)
  rows = Relu(flat)
  picked = Add(either, w)
}""")
RANK_FEEDS = [
    {"x": noise(a, b, 3), "flag": np.array(flag)}
    for a, b, flag in [(1, 1, True), (1, 2, False), (2, 1, True), (4, 2, False)]
]

FUNCTIONS = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["": 18, "local": 1]>
g (float[n, 2] x, bool flag) => (float[?, 2] a, float[?, 2] b, float[?, 2] c) <float top = {0.25}> {
  a = local.outer<gain = 0.5>(x, flag)
  b = local.outer(x, flag)
  c = local.clamp(x, , top)
}
<domain: "local", opset_import: ["": 18, "local": 1]>
outer <gain: float = 3.0> (x, flag) => (y) {
  y = If(flag) <
    then_branch = one () => (float[?, 2] p) { p = local.inner<slope: float = @gain>(x) },
    else_branch = other () => (float[?, 2] q) { q = local.inner(x) }>
}
<domain: "local", opset_import: ["": 18]>
inner <slope> (x) => (y) { t = Neg(x)  y = LeakyRelu<alpha: float = @slope>(t) }
<domain: "local", opset_import: ["": 18]>
clamp (x, low, high) => (y) { y = Clip(x, low, high) }
""")
FUNCTION_FEEDS = [{"x": noise(3, 2), "flag": np.array(flag)} for flag in (True, False)]

MODELS = {
    "loops": (LOOPS, LOOP_FEEDS),
    "sequences": (SEQUENCES, SEQUENCE_FEEDS),
    "ranks": (RANKS, RANK_FEEDS),
    "functions": (FUNCTIONS, FUNCTION_FEEDS),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_runs_as_in_onnx_runtime(tenlo, name):
    model, feeds = MODELS[name]
    tenlo.agrees(model, *feeds, engines=["interpreted"] if name == "functions" else ENGINES)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("command", ["opt", "shapes"])
def test_it_is_written_again_with_the_same_results(tenlo, name, command):
    model, feeds = MODELS[name]
    result = rewritten(tenlo, command, model, *feeds, checks=name != "ranks")
    assert nodes_in(result).total() <= nodes_in(model).total()
    for control in ("Scan", "Loop", "SequenceMap"):
        assert nodes_in(result)[control] == nodes_in(model)[control]


@pytest.mark.parametrize("name", ["loops", "sequences", "ranks"])
def test_it_can_be_stored_as_a_program(tenlo, name):
    model, feeds = MODELS[name]
    tenlo("opt", model, "-o", "stored.tl", "--verify-each")
    assert_same(tenlo.run("stored.tl", feeds[0], "--interpret"), oracle(model, feeds[0]))


@pytest.mark.parametrize(("opset", "ir_version"), [(11, 3), (18, 9)])
def test_subgraphs_are_simplified_and_keep_their_names(tenlo, opset, ir_version):
    model = parse(
        """g (float[n] x, bool flag) => (float[?] y, float[?] z, float[?] k) {
          [choice] y, z, k = If(flag) <
            then_branch = yes () => (float[?] a, float[?] b, float[?] c) {
              two = Constant<value = float[1] {2}>()
              four = Mul(two, two)
              [scale] a = Mul(x, four)
              b = Mul(x, four)
              c = Neg(four)
            },
            else_branch = no () => (float[?] a, float[?] b, float[?] c) {
              a = Identity(x)
              size = Shape(x)
              b = Reshape(x, size)
              [scale] c = Abs(x)
            }>
        }""",
        opset,
        ir_version,
    )
    feeds = [{"x": noise(3), "flag": np.array(flag)} for flag in (True, False)]
    result = rewritten(tenlo, "opt", model, *feeds)
    assert set(nodes_in(result)) == {"If", "Mul", "Abs", "Identity"}
    assert nodes_in(result)["Mul"] == 1
    (choice,) = result.graph.node
    sides = [attribute.g for attribute in choice.attribute]
    assert (choice.name, [side.name for side in sides]) == ("choice", ["yes", "no"])
    assert all(side.node[0].name == "scale" for side in sides)


def test_a_side_that_cannot_run_gives_way_to_a_check(tenlo):
    """PyTorch exports `squeeze(axis)` so, and then only one rank fits what follows."""
    model = parse("""g (float[n, 2, m] x) => (float[?, 2] y)
      <int64 last = {-1}, int64 one = {1}, int64[1] axes = {-1}, float[2, 2] w = {1, 2, 3, 4}> {
      size = Shape(x)
      width = Gather(size, last)
      single = Equal(width, one)
      z = If(single) <
        then_branch = yes () => (float[?, 2] a) { a = Squeeze(x, axes) },
        else_branch = no () => (float[?, 2, ?] b) { b = Identity(x) }>
      y = Gemm(z, w)
    }""")
    feed = {"x": noise(3, 2, 1)}
    tenlo.agrees(model, feed, engines=["interpreted"])
    message = tenlo.refusal("run", model, "--inputs", {"x": noise(3, 2, 2)}, "--interpret")
    assert "m == 1" in message
    assert "Gemm" in message
    assert set(nodes_in(rewritten(tenlo, "opt", model, feed))) == {"Squeeze", "Gemm"}


def test_a_side_that_is_unsupported_is_not_taken_for_one_that_cannot_run(tenlo):
    model = parse("""g (float[2] x, bool flag) => (float[2] y) {
      y = If(flag) <
        then_branch = yes () => (float[2] a) { a = Relu<novel = 1>(x) },
        else_branch = no () => (float[2] b) { b = Neg(x) }>
    }""")
    assert "unsupported attribute 'novel'" in tenlo.refusal("check", model)


def test_many_ranks_in_a_row_do_not_multiply(tenlo):
    steps = "".join(f"s{i} = Squeeze(x{i})  x{i + 1} = Reshape(s{i}, flat) " for i in range(40))
    model = parse(f"g (float[n] x0) => (float[?] x40) <int64[1] flat = {{-1}}> {{ {steps} }}")
    tenlo.agrees(model, {"x0": noise(1)}, {"x0": noise(5)}, engines=["interpreted"])


def test_an_input_without_a_shape_takes_its_rank_from_the_feed(tenlo):
    model = parse("g (float[] x) => (float[] y) { z = Transpose(x)  y = Relu(z) }")
    feeds = [{"x": noise(2, 3)}, {"x": noise(2, 1, 3)}, {"x": noise()}]
    tenlo.agrees(model, *feeds, engines=["interpreted"])
    assert "--overwrite-input-shape" in tenlo.refusal("compile", model, "-o", "out")
    assert rewritten(tenlo, "opt", model, *feeds, checks=False).graph.input == model.graph.input


def test_a_long_scan_output_is_right(tenlo):
    model = parse("""g (float[1000] x, int64 trips) => (float[?, 1000] y) {
      y = Loop(trips, ) <body = step (int64 i, bool go) => (bool more, float[1000] row) {
        more = Identity(go)
        real = Cast<to = 1>(i)
        row = Add(x, real)
      }>
    }""")
    got = tenlo.run(model, {"x": noise(1000), "trips": np.array(300)}, "--interpret")
    np.testing.assert_array_equal(got["y"], noise(1000) + np.arange(300, dtype="f4")[:, None])


def test_bad_uses_of_sequences_fail_with_their_cause(tenlo):
    def message(**changes):
        feed = SEQUENCE_FEEDS[0] | {name: np.array(value) for name, value in changes.items()}
        return tenlo.refusal("run", SEQUENCES, "--inputs", feed, "--interpret")

    assert "(SequenceInsert): the position is out of range" in message(at=3)
    assert "(SplitToSequence): the sizes of the parts" in message(sizes=[3, 3])
    assert "(SplitToSequence): the sizes of the parts" in message(sizes=[8, -1])
    model = parse("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x, x) }")
    assert "unsupported: the output 'y'" in tenlo.refusal("compile", model, "-o", "out")


def layers(calls, opset=18):
    nodes = "".join(f"x{i + 1} = local.layer(x{i}) " for i in range(calls))
    return onnx.parser.parse_model(f"""
      <ir_version: 10, opset_import: ["": 18, "local": 1]>
      g (float[n, 2] x0) => (float[?, ?] y) {{
        {nodes} size = Shape(x0)  y = Reshape(x{calls}, size)
      }}
      <domain: "local", opset_import: ["": {opset}]>
      layer (x) => (y) {{ a = Sin(x)  b = Cos(a)  c = Tanh(b)  y = Add(c, x) }}""")


def test_functions_are_inlined_only_where_the_model_does_not_grow(tenlo):
    feed = {"x0": noise(3, 2)}
    assert not rewritten(tenlo, "opt", layers(1), feed).functions
    for model in (layers(5), layers(1, opset=17)):
        result = rewritten(tenlo, "opt", model, feed)
        assert result.functions == model.functions
        assert {node.op_type for node in result.graph.node} == {"layer"}


def test_functions_that_call_themselves_or_stand_for_too_much_are_refused(tenlo):
    def chain(count, last):
        head = '<domain: "local", opset_import: ["": 18, "local": 1]>'
        calls = [f"t = local.f{i + 1}(x)  y = local.f{i + 1}(t)" for i in range(count)] + [last]
        return onnx.parser.parse_model(
            '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
            "g (float[2] x) => (float[2] y) { y = local.f0(x) }"
            + "".join(f"{head} f{i} (x) => (y) {{ {body} }}" for i, body in enumerate(calls))
        )

    assert "nest more than 48 deep" in tenlo.refusal("check", chain(1, "y = local.f0(x)"))
    assert "stand for more than" in tenlo.refusal("check", chain(40, "y = Neg(x)"))
    assert "Novel (1 node)" in tenlo.refusal("check", chain(3, "y = Novel(x)"))


def test_what_is_read_from_a_sequence_is_taken_from_its_source(tenlo):
    model = parse("""g (float[7, n] x, int64 at) => (
        float[?, ?] a, float[?, ?] b, float[?] c, float[?, ?] d, int64 count)
      <int64 five = {5}, int64 last = {-1}, int64 one = {1}, int64[3] sizes = {1, 4, 2}> {
      fives = SplitToSequence(x, five)
      a = SequenceAt(fives, last)
      listed = SplitToSequence(x, sizes)
      b = SequenceAt(listed, one)
      columns = SplitToSequence<axis = 1, keepdims = 0>(x)
      c = SequenceAt(columns, at)
      pair = SequenceConstruct(a, b)
      picked = SequenceAt(pair, last)
      d = Neg(picked)
      count = SequenceLength(fives)
    }""")
    feeds = [{"x": noise(7, 3), "at": np.array(at)} for at in (-3, 2)]
    assert nodes_in(rewritten(tenlo, "opt", model, *feeds)) == {"Slice": 2, "Gather": 1, "Neg": 1}


@pytest.mark.parametrize("again", ["Identity(go)", "Less(i, two)"])
def test_a_loop_may_hold_its_counter_and_condition_in_lists(tenlo, again):
    model = parse(f"""g (float[2] x, int64[1] trips, bool[1] start)
      => (float[?] y, bool[?, 1] flags) <int64[1] two = {{2}}> {{
      y, flags = Loop(trips, start, x) <
        body = step (int64[1] i, bool[1] go, float[?] u)
            => (bool[1] more, float[?] v, bool[1] seen) {{
          more = {again}
          seen = Not(go)
          real = Cast<to = 1>(i)
          v = Concat<axis = 0>(u, real)
        }}>
    }}""")
    feed = {"x": noise(2), "trips": np.array([5]), "start": np.array([True])}
    tenlo.agrees(model, feed, engines=["interpreted"])
    assert nodes_in(rewritten(tenlo, "opt", model, feed)).total() <= nodes_in(model).total()


def test_a_long_sequence_is_given_back_whole(tenlo):
    """Its record is as large as a tensor that is padded to a cache line."""
    model = parse("""g (float[n, 2] x, int64 at) => (float[?, ?] y) {
      rows = SplitToSequence(x)
      fewer = SequenceErase(rows, at)
      more = SequenceInsert(fewer, x, at)
      y = ConcatFromSequence<axis = 0>(more)
    }""")
    tenlo.agrees(model, *({"x": noise(n, 2), "at": np.array(3)} for n in (200, 1001)))
