"""The commands: usage, results, and the messages for inputs that do not fit."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import (
    EXAMPLE,
    ROOT,
    SANITIZE,
    TENLO,
    build,
    nodes_in,
    noise,
    oracle,
    parse,
    rewritten,
    succeed,
)
from onnx import helper

PAIR = parse("g (float[N, 2] a, float[N, 2] b) => (float[N, 2] y) { y = Add(a, b) }")


def test_each_command_has_help_and_a_row_in_the_manual(tenlo):
    names = re.findall(r"^  (\w+) ", tenlo("--help").stdout, re.MULTILINE)
    manual = (ROOT / "docs/command-line.md").read_text()
    assert sorted(names) == sorted(re.findall(r"^\| `tenlo (\w+)", manual, re.MULTILINE)) != []
    for name in names:
        text = tenlo(name, "--help").stdout
        assert text.startswith(f"usage: tenlo {name}") and tenlo("help", name).stdout == text


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["frobnicate"],
        ["run"],
        ["run", "a", "b"],
        ["run", "a", "--threads", "0"],
        ["run", "a", "--input", "x"],
        ["bench", "a", "--seconds", "nan"],
        ["check", "a", "--dim", "N=-1"],
        ["check", "a", "--interpret"],
        ["check", "a", "--output", "y"],
        ["check", "a", "--out=y"],
        ["check", "a", "--js"],
        ["compile", "a"],
        ["opt", "a", "b", "--no-large-tensor", "KB"],
        ["help", "frobnicate"],
    ],
    ids=" ".join,
)
def test_wrong_usage_exits_with_2(tenlo, words):
    done = tenlo(*words, status=2)
    assert "--help" in done.stderr and not done.stdout


def test_slips_are_explained_and_cost_no_file(tenlo):
    shutil.copy(EXAMPLE, model := tenlo.folder / "model.onnx")
    feed = tenlo.save({"tokens": np.zeros((1, 1), int)})
    assert "end in .npz or .npy" in tenlo.refusal("run", model, "--inputs", feed, "-o", model)
    assert model.read_bytes() == EXAMPLE.read_bytes()
    assert "--inputs takes .npz" in tenlo.refusal("run", model, "--input", f"tokens={feed}")
    assert "no kernels" in tenlo.refusal("bench", model, "--interpret", "--profile")


def test_no_growth_at_all_can_be_asked_for(tenlo):
    model = parse("g () => (float[200] y) <int64[1] n = {200}> { y = ConstantOfShape(n) }")
    for size, left in [("1KB", {}), ("0KB", {"ConstantOfShape": 1})]:
        assert nodes_in(rewritten(tenlo, "opt", model, flags=["--no-large-tensor", size])) == left


def test_check_gives_the_type(tenlo):
    report = json.loads(tenlo("check", EXAMPLE, "--json").stdout)
    assert len(bytes.fromhex(report.pop("hash"))) == 8
    assert report == {
        "type": "forall<batch: dim, sequence: dim> fn(i64[batch, sequence]) -> f32[batch, 3]",
        "free_vars": [],
        "free_type_vars": [],
    }


def test_an_input_without_a_shape_can_be_given_one_to_compile(tenlo):
    model = build([helper.make_node("Neg", ["x"], ["y"])], {"x": ("f4", None)}, ["y"])
    flags = ["--overwrite-input-shape", "x:2,-1"]
    tenlo("compile", model, "-o", "out", *flags)
    assert '"y: f32[2, x_1]"' in (tenlo.folder / "out/model.h").read_text()
    result = rewritten(tenlo, "shapes", model, {"x": noise(2, 3)}, flags=flags)
    assert result.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 2


def test_one_compilation_serves_every_size(tenlo):
    feeds = [{"tokens": np.arange(b * s).reshape(b, s) % 32} for b, s in [(1, 1), (3, 17), (2, 64)]]
    tenlo.agrees(EXAMPLE, *feeds)
    assert len(list(tenlo.cache.glob("*/libmodel.so"))) == 1


@pytest.mark.parametrize(
    ("feed", "causes"),
    [
        ({}, ["missing inputs 'a' (f32[N, 2]), 'b' (f32[N, 2])"]),
        ({"c": noise(1)}, ["unknown input 'c'; the model has 'a', 'b'"]),
        ({"a": np.zeros((1, 2)), "b": noise(1, 2)}, ["'a': wrong element type", "f64", "f32"]),
        ({"a": noise(1, 2), "b": noise(2)}, ["'b': wrong rank"]),
        ({"a": noise(1, 3), "b": noise(1, 2)}, ["'a': axis 1 must have size 2"]),
        ({"a": noise(4, 2), "b": noise(1, 2)}, ["'N' is 1", "4 on axis 0 of 'a'", "equal names"]),
    ],
)
def test_inputs_that_do_not_fit_are_refused_before_compiling(tenlo, feed, causes):
    message = tenlo.refusal("run", PAIR, "--inputs", feed)
    assert all(cause in message for cause in causes), message
    assert not tenlo.cache.exists()


def test_a_broken_contract_gives_condition_sizes_and_reason(tenlo):
    message = tenlo.refusal("run", EXAMPLE, "--inputs", {"tokens": np.zeros((1, 65), int)})
    assert all(part in message for part in ["sequence <= 64", "sequence = 65", "node 'place'"])


def test_a_token_out_of_range_is_refused(tenlo, engine):
    for token in (32, -33, 2**62):
        words = ["run", EXAMPLE, "--input", f"tokens=[[0, {token}]]", "-o", "out.npz", *engine]
        message = tenlo.refusal(*words)
        assert "node 'embed'" in message and str(token) in message
    assert not (tenlo.folder / "out.npz").exists()


def test_bench_makes_up_inputs_that_satisfy_the_contract(tenlo):
    contract = ["--assume", "batch % 5 == 3", "--assume", "sequence + batch == 20"]
    done = tenlo("bench", EXAMPLE, *contract, "--seconds", "0", "--interpret")
    assert "making up 'tokens' as i64[3, 17]" in done.stderr


def test_bench_profiles_each_kernel(tenlo):
    flags = ["--seconds", "0", "--threads", "2", "--profile", "--json"]
    result = json.loads(tenlo("bench", EXAMPLE, *flags).stdout)
    assert result["min_ms"] <= result["median_ms"] <= result["max_ms"]
    assert (result["runs"], result["threads"]) == (3, 2)
    assert sum(kernel["share"] for kernel in result["profile"]) == pytest.approx(1, abs=0.01)
    assert any(kernel["gflop_per_s"] > 0 for kernel in result["profile"])
    assert result["peak_gflop_per_s"] > 0 and result["peak_gb_per_s"] > 0


def test_a_session_never_calls_the_applications_own_model_run(tenlo):
    source = (ROOT / "docs/c-api.md").read_text().split("```c file=app.c\n")[1].split("```")[0]
    (app := tenlo.folder / "app.c").write_text(source + "int model_run(void) { return 0; }\n")
    libraries = [TENLO.with_name("libtenlo.a"), "-lm", "-ldl", "-pthread"]
    if "TENLO_ISL:BOOL=ON" in TENLO.with_name("CMakeCache.txt").read_text():
        libraries.append("-lisl")
    program = app.with_suffix("")
    succeed("cc", *SANITIZE, "-rdynamic", "-Iinclude", app, *libraries, "-o", program, cwd=ROOT)
    env = os.environ | {"TENLO_CACHE": str(tenlo.cache)}
    want = oracle(EXAMPLE, {"tokens": np.array([[3, 1, 4]])})["classes"][0, 0]
    printed = subprocess.check_output(program, cwd=ROOT, env=env)
    assert float(printed) == pytest.approx(want, abs=1e-5)

    # The library leaves signals alone, so it can only say what is wrong.
    deaf = ["env", "--ignore-signal=CHLD", "CC=true", program]
    done = subprocess.run(deaf, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "ignores SIGCHLD" in done.stderr
