"""Modules from Python: reading, facts, passes and rewrite rules."""

import _thread
import copy
import gc
import operator
import pickle
import signal

import numpy as np
import pytest
import tenlo
from harness import EXAMPLE, noise
from tenlo import Pending, Transfer
from tenlo._library import Context, callback

SIGNS = """
def scaled(v: f32[k], by: f32[k]) { -v * by }
def main(x: f32[n], y: f32[n]) { let p = scaled(x, y); (y + p, p * -x, Relu(p)) }
"""


def kinds(module):
    return [op.kind for op in module.ops() if op.kind[0].isupper()]


def results(module, **feed):
    return tenlo.Session(module, interpret=True).run(None, feed)


def test_a_module_prints_and_parses_back(tmp_path):
    module = tenlo.load(EXAMPLE, dims={"batch": 2})
    assert module.value("classes").type == "f32[2, 3]"
    module.save(tmp_path / "saved.tl")
    for again in tenlo.parse(str(module)), tenlo.load(tmp_path / "saved.tl"):
        assert module.difference(again) is None
        assert module.structural_hash() == again.structural_hash()
    assert "differs" in module.difference(tenlo.load(EXAMPLE.read_bytes()))


def test_definitions_can_be_added_and_typed():
    module = tenlo.parse("def twice(x: f32[n]) { Concat(x, x, axis=0) }")
    module.add("def main(x: f32[3]) { twice(twice(x)) }")
    assert list(module.functions) == ["twice", "main"]
    assert module.type() == module.type("main") == "fn(f32[3]) -> f32[12]"
    assert module.type_of("twice([1.0])") == "f32[2]"


def test_ops_and_values_can_be_read():
    module = tenlo.parse("""def main(x: f32[n, 3]) {
        let t = Transpose(x, perm=[1, 0]);
        let c = Clip(LeakyRelu(t, alpha=0.5), _, 6.0);
        let k = n + 1;
        (c, k) }""")
    t, clip = module.value("t"), module.value("c").definer
    assert (t.dtype, [str(size) for size in t.shape]) == (np.float32, ["3", "n"])
    assert t.definer.attributes == {"perm": [1, 0]} and t.definer.results == [t]
    leaky, low, high = clip.operands
    assert leaky.definer.attributes == {"alpha": 0.5}
    assert (low, high.constant, t.constant) == (None, 6, None)
    (body,) = module.functions["main"].regions
    assert [param.name for param in body.params] == ["n", "x"] and body.params[1].definer is None
    assert body.yields[0].definer == body.ops[-1]
    assert str(module.value("k").expr) == "n + 1"
    with pytest.raises(tenlo.Error, match="no tensor"):
        module.value("k").shape  # noqa: B018


def test_a_value_keeps_its_module():
    value = tenlo.parse("def main(x: f32[n]) { x }").value("x")
    gc.collect()
    assert value.type == "f32[n]"


def test_errors_name_their_place(tmp_path):
    with pytest.raises(tenlo.Error, match=r"mine.tl:2:\d+"):
        tenlo.parse("def main(x: f32[2]) {\n x + [1.0, 2.0, 3.0] }", "mine.tl")
    (path := tmp_path / "late.tl").write_text(
        "def f<T: dtype>(x: T[2]) { Exp(x) } def main() { f([1, 2]) }"
    )
    with pytest.raises(tenlo.Error, match=r"^[^:]*late.tl:1:\d+: "):
        tenlo.Session(path, interpret=True)
    with pytest.raises(tenlo.Error, match="absent.onnx"):
        tenlo.load(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match="'dim'"):
        tenlo.load(EXAMPLE, dim={"batch": 1})
    module, other = tenlo.parse(SIGNS), tenlo.parse(SIGNS)
    with pytest.raises(tenlo.Error, match="nonesuch"):
        module.run_passes("dce,nonesuch")
    with pytest.raises(ValueError, match="another module"):
        module.value("x").replace_with(other.value("y"))
    with pytest.raises(tenlo.Error, match="nonesuch"):
        module.solve("nonesuch")
    module.verify()
    module.value("x").replace_with(module.value("p"))
    with pytest.raises(tenlo.Error, match="ill-formed"):
        module.run_passes("dce")


@pytest.mark.parametrize(
    "transfer, copies", [(Transfer.ANNOTATION, 2), (Transfer.GUARDED, 2), (Transfer.CONTEXTUAL, 0)]
)
def test_facts_follow_their_policy_through_passes(transfer, copies):
    module = tenlo.parse("def f(v: f32[k]) { let e = Exp(v); e } def main(x: f32[n]) { f(f(x)) }")
    fact = {"why": 'a ")" # é\n', "sizes": [1, -2.5e-7, None, True]}
    module.facts("note", transfer)[module.value("e", "f")] = fact
    module.run_passes("inline,dce")
    for each in module, tenlo.parse(str(module)):
        notes = each.facts("note")
        assert [notes[v] for op in each.ops() for v in op.results if v in notes] == [fact] * copies


def test_facts_behave_as_a_mapping():
    module = tenlo.parse("def main(x: f32[n]) { let r = Clip(x, 0.0, 6.0); let m = n % 4; (r, m) }")
    notes, r = module.facts("note"), module.value("r")
    notes[r], notes[r.definer], notes[module] = 1, "op", "whole"
    del notes[r]
    assert (notes.get(r), notes[r.definer], notes[module]) == (None, "op", "whole")
    with pytest.raises(KeyError):
        notes[r]
    ranges = module.solve("range")
    assert (ranges[r], ranges[module.value("m")]) == ([0, 6, "nan"], [0, 3])
    assert "n" in module.explain("m")
    with pytest.raises(tenlo.Error, match="only tenlo"):
        ranges[r] = [0, 1]


def test_groups_can_be_read():
    module = tenlo.parse("def main(x: f32[n]) { (Relu(Exp(x)), Tanh(Neg(x))) }")
    module.run_passes("group-ops")
    groups = module.facts("group")
    a, b, c, d = (groups[op.results[0]] for op in module.ops() if op.kind[0].isupper())
    assert a == b != c == d


def negate(op, pending):
    return op.add("Neg", pending.value)


def neg_rule(op, x):
    return x.value if x.realise else Pending(x.value, negate)


def mul_rule(op, a, b):
    if a.realise or b.realise:
        return Pending(op.add("Mul", a.value, b.value), None if a.realise and b.realise else negate)


def add_rule(op, a, b):
    if b.realise and not a.realise:
        return op.add("Sub", a.value, b.value)


def test_rules_pass_pending_work_on():
    module, x, y = tenlo.parse(SIGNS), noise(5), noise(5, seed=1)
    rules = {"Neg": neg_rule, "Mul": mul_rule, "Add": add_rule}
    module.run_passes("inline,signs,dce", {"signs": lambda m: m.rewrite(rules)}, verify_each=True)
    assert kinds(module) == ["Mul", "Neg", "Sub", "Mul", "Relu"]
    want = [y - x * y, x * y * x, np.maximum(-x * y, 0)]
    np.testing.assert_allclose(results(module, x=x, y=y), want, rtol=1e-6)
    module.rewrite({"Relu": lambda op, x: None})  # the earlier rules are gone
    assert kinds(module) == ["Mul", "Neg", "Sub", "Mul", "Relu"]


def test_a_pass_builds_ops_with_attributes_and_constants():
    module = tenlo.parse("def main(x: f32[n, 2]) { Relu(x) }")

    def swap(module, slope):
        for op in module.ops():
            if op.kind == "Relu":
                x = op.add("Transpose", op.operands[0], perm=(1, 0))
                x = op.add("Gelu", op.add("LeakyRelu", x, alpha=float(slope)), approximate="tanh")
                ones = op.add("ConstantOfShape", op.add("Shape", x), value=np.ones(1, np.float32))
                x = op.add("Clip", op.add("Add", x, ones), None, np.float32(2))
                op.results[0].replace_with(op.add("Einsum", x, equation="ij->ji"))

    module.run_passes("swap=0.5,dce", {"swap": swap})
    x = np.array([[-2, 3]], np.float32)
    np.testing.assert_allclose(results(module, x=x)[0], [[0.841192, 2]], rtol=1e-5)


def test_an_exception_in_a_callback_reaches_the_caller():
    module, calls = tenlo.parse(SIGNS), []

    def fail(*arguments):
        calls.append(arguments)
        raise KeyboardInterrupt

    for start in [
        lambda: module.walk(fail),
        lambda: module.rewrite({"Neg": fail}),
        lambda: module.rewrite({"Neg": lambda op, x: Pending(x.value, fail)}),
        lambda: module.run_passes("outer", {"outer": lambda m: m.rewrite({"Mul": fail})}),
    ]:
        with pytest.raises(KeyboardInterrupt):
            start()
    assert len(calls) == 4
    with pytest.raises(TypeError, match="expected tenlo.Value"):
        module.rewrite({"Neg": lambda op, x: 3})
    with pytest.raises(tenlo.Error, match="Nonesuch"):
        module.rewrite({"Neg": neg_rule, "Nonesuch": neg_rule})
    assert module.difference(tenlo.parse(SIGNS)) is None


def test_an_interrupt_between_two_callbacks_is_not_lost():
    """These steps run no Python, so the signal is noticed just as the callback is entered."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    steps = map(operator.call, [_thread.interrupt_main, callback("void()", lambda: None)])
    with pytest.raises(KeyboardInterrupt):
        Context().call(list, steps)


@pytest.mark.parametrize(
    "whole",
    [
        lambda m: m.run_passes("partial-eval,dce"),
        lambda m: m.rewrite({"Relu": lambda op, x: x.value}),
        lambda m: m.add("def other() { 1 }"),
        lambda m: m.solve("range"),
        tenlo.Solver,
    ],
)
def test_what_takes_the_whole_module_needs_it_at_rest_and_sound(whole):
    module = tenlo.parse(SIGNS)
    for start in module.walk, lambda visit: module.rewrite({"Relu": visit}):
        with pytest.raises(tenlo.Error, match="inside a walk"):
            start(lambda *_: whole(module))
    with module.analyzer.assume("n > 9"), pytest.raises(tenlo.Error, match="own Analyzer"):
        whole(module)
    assert module.difference(tenlo.parse(SIGNS)) is None
    module.run_passes("mine", {"mine": whole})
    module = tenlo.parse(SIGNS)
    module.value("x").replace_with(module.value("p"))
    with pytest.raises(tenlo.Error, match="ill-formed"):
        whole(module)


def test_an_op_is_not_taken_for_a_value():
    module = tenlo.parse(SIGNS)
    p = module.value("p")
    for mistake in [
        lambda: p.replace_with(p.definer),
        lambda: p.definer.add("Neg", p.definer),
        lambda: module.rewrite({"Relu": lambda op, x: op}),
    ]:
        with pytest.raises(TypeError, match="expected tenlo.Value, not Op"):
            mistake()


def test_a_float_takes_the_type_of_the_other_operands():
    module = tenlo.parse("def main(x: f16[n]) { Relu(x) }")
    module.rewrite({"Relu": lambda op, x: op.add("Mul", 0.5, op.add("Pow", x.value, 2))})
    (y,) = results(module, x=np.float16([-3]))
    np.testing.assert_array_equal(y, np.float16([4.5]), strict=True)


def test_a_copy_is_a_module_of_its_own():
    module = tenlo.parse(SIGNS)
    copies = [copy.copy(module), copy.deepcopy(module), pickle.loads(pickle.dumps(module))]
    for part in module.value("p"), module.analyzer, tenlo.Solver(module):
        with pytest.raises(TypeError, match="cannot be copied"):
            copy.deepcopy(part)
    module.run_passes("inline,dce")
    assert [each.difference(tenlo.parse(SIGNS)) for each in copies] == [None] * 3


def test_a_model_can_be_drawn(tmp_path):
    tenlo.view(EXAMPLE, path := tmp_path / "graph.dot", dims={"batch": 5})
    assert "i64[5, sequence]" in path.read_text()
    for passes in None, "inline,dce":
        tenlo.view(tenlo.parse(SIGNS), path, passes=passes)
        assert ("scaled" in path.read_text()) == (passes is None)
