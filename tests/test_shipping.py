"""The three ways to ship a model: inside an application, on a device, and as a shared library."""

import os
import platform
import re
import shutil
import struct
import sys

import numpy as np
import onnxruntime
import pytest
from harness import BUILD, EXAMPLE, ROOT, SANITIZE, TENLO, assert_same, noise, oracle, parse
from onnx import numpy_helper
from random_graphs import random_model
from test_folder import NEGATE, STRICT, assert_classifies, call, compiled

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs an x86 machine")
CHECKED = ["gcc", "-std=c11", "-Wall", "-Wextra", "-Werror", "-O0", *SANITIZE, "-pthread"]
FEED = {"tokens": np.arange(34).reshape(2, 17) % 32}


def voice(seconds):
    """Vowels from a buzz and three resonances, with pauses between them."""
    time = np.arange(int(16000 * seconds)) / 16000
    pitch = 130 + 25 * np.sin(2 * np.pi * 1.3 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / 16000
    glide = np.sin(2 * np.pi * 2.5 * time)
    formants = [550 + 220 * glide, 1500 - 500 * glide, 2600]
    sound = sum(
        np.sin(k * phase) * sum(1 / (1 + ((k * pitch - f) / 70) ** 2) for f in formants) / k
        for k in range(1, 28)
    )
    sound = sound * np.clip(3 * np.sin(2 * np.pi * 0.8 * (time - 0.4)), 0, 1)
    return np.int16(
        12000 * sound / abs(sound).max() + np.random.default_rng(0).normal(0, 9, len(time))
    )


def wav(samples, channels=1, rate=16000):
    form = struct.pack("<HHIIHH", 1, channels, rate, 2 * channels * rate, 2 * channels, 16)
    chunks = [(b"fmt ", form), (b"LIST", b"odd"), (b"data", samples.repeat(channels).tobytes())]
    chunks.append((b"LIST", b"not samples!"))
    body = b"".join(tag + struct.pack("<I", len(d)) + d + bytes(len(d) % 2) for tag, d in chunks)
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body


def test_the_voice_detector_is_small_and_agrees_with_onnx_runtime(tmp_path):
    for name in ("Makefile", "vad.c"):
        shutil.copy(ROOT / "examples/vad" / name, tmp_path)
    call(tmp_path, "make", f"TENLO={TENLO}", f"PYTHON={sys.executable}", "CFLAGS=-Werror")
    header = (tmp_path / "silero/silero.h").read_text()
    weights = re.search(r"WEIGHTS_SIZE (\d+)", header)[1]
    workspace = re.search(r"define SILERO_WORKSPACE_SIZE.*", header)[0]
    assert 0 < sum(map(int, re.findall(r"\d+", workspace))) < 20_000
    assert 0 < (tmp_path / "vad").stat().st_size - int(weights) < 150_000
    shutil.rmtree(tmp_path / "silero")

    samples = voice(2.51)
    audio = np.pad(np.float32(samples) / 32768, (64, -len(samples) % 512))
    session = onnxruntime.InferenceSession(tmp_path / "silero_vad.onnx")
    state, want = np.zeros((2, 1, 128), np.float32), []
    for at in range(0, len(samples), 512):
        feed = {"input": audio[None, at : at + 576], "state": state, "sr": np.array(16000)}
        probability, state = session.run(None, feed)
        want.append([at / 16000, probability.item()])
    assert np.ptp(np.array(want)[:, 1]) > 0.5
    for channels in (1, 2):
        (tmp_path / "voice.wav").write_bytes(wav(samples, channels))
        got = np.loadtxt(call(tmp_path, "./vad", "voice.wav").stdout.splitlines())
        np.testing.assert_allclose(got, want, atol=1e-4)
    (tmp_path / "voice.wav").write_bytes(wav(samples, rate=44100))
    assert "16 kHz" in call(tmp_path, "./vad", "voice.wav", status=1).stderr


@on_x86
@pytest.mark.parametrize(
    ("compiler", "emulator"),
    [
        ("aarch64-linux-gnu-gcc", ["qemu-aarch64"]),
        ("arm-linux-gnueabihf-gcc", ["qemu-arm", "-cpu", "cortex-a9,neon=off"]),
    ],
    ids=["aarch64", "arm without vectors"],
)
def test_it_runs_on_arm_with_no_files_threads_or_stdio(tenlo, compiler, emulator):
    folder = compiled(tenlo, EXAMPLE, "--embed-weights")
    assert not (folder / "model.weights").exists()
    call(folder, compiler, "--version")
    call(
        folder, "make", f"CC={compiler}", "LDFLAGS=-static", "THREAD_FLAGS=-DTL_NO_THREADS", STRICT
    )
    assert_classifies(call(folder, *emulator, "./example", "2", "19").stdout, 2, 19)
    needed = call(folder, compiler.replace("gcc", "nm"), "-uj", "model.o").stdout.split()
    assert all(
        re.fullmatch(r"mem\w+|str\w+|(exp|log|erf|tanh|sqrt)f?|__a\w+", name) for name in needed
    )
    assert not re.search(
        r"stdio|pthread",
        call(folder, compiler, "-DTL_NO_THREADS", "-M", "model.c").stdout.replace(
            "pthreadtypes", ""
        ),
    )


def test_two_models_share_a_program_and_a_pool(tenlo):
    alphabet = 'a\0"\\??/\n*/ é' + "x" * 5000
    model = parse("g (float[N] x) => (float[N] y) { y = Neg(x) }")
    model.metadata_props.add(key="alphabet", value=alphabet)
    tenlo("compile", model, "-o", "out", "--name", "negate", "--embed-weights")
    tenlo("compile", EXAMPLE, "-o", "other", "--name", "classify")
    sources = [ROOT / "tests/two_models.c", "out/negate.c", "other/classify.c"]
    call(tenlo.folder, *CHECKED, "-Iout", "-Iother", *sources, "-lm")
    classes, text = call(tenlo.folder, "./a.out").stdout.split("\n", 1)
    want = oracle(EXAMPLE, FEED)["classes"]
    np.testing.assert_allclose(np.float32(classes.split()), want.ravel(), 1e-4)
    assert text == alphabet


def test_the_headers_constants_hold_at_every_size(tenlo):
    model = parse(
        """g (float[N, M] a, float[N, M] b, float[N, M] c, float[N, M] d)
           => (float[N, M] early, float[?, ?] turned, float[N, M] either, float[N, M] looped,
               float[N, M] same)
           <int64 three = {3}, float zero = {0}> {
             soft = Softmax<axis = 0>(a)
             early = Softmax(soft)
             turned = Transpose(b)
             total = ReduceSum<keepdims = 0>(c)
             is_positive = Greater(total, zero)
             either = If(is_positive)<
               then_branch = t () => (float[N, M] x) { x = Identity(b) },
               else_branch = e () => (float[N, M] y) { y = Add(c, soft) }>
             looped = Loop(three, "", either)<
               body = l (int64 i, bool on, float[N, M] s) => (bool more, float[N, M] next) {
                 more = Identity(on)
                 next = Add(s, c) }>
             same = Identity(d) }"""
    )
    folder = compiled(tenlo, model, "--embed-weights", "--assume", "1 <= N <= 7 and 1 <= M <= 5")
    call(folder, *CHECKED, "-I.", ROOT / "tests/overlay.c", "model.c", "-lm")
    *pairs, most, promised = call(folder, "./a.out").stdout.split()
    assert {"early/a", "turned/a", "looped/a", "same/c"} <= set(pairs)
    assert not {"turned/b", "early/c", "same/d"} & set(pairs)
    assert int(most) == int(promised)
    tenlo("compile", model, "-o", "unbounded", "--assume", "N <= 7")
    assert "define MODEL_WORKSPACE_SIZE" not in (tenlo.folder / "unbounded/model.h").read_text()


def test_scratch_that_is_sized_by_a_bound_serves_every_size_below_it(tenlo):
    model = parse(
        """g (float[1, 32, N] x) => (float[N, N] products, float[N, 32] y) <int64[1] first = {0}> {
             wide = Conv<pads = [1, 1]>(x, three)
             strided = Conv<pads = [3, 3]>(wide, seven)
             columns = Squeeze(strided, first)
             rows = Transpose(columns)
             q = MatMul(rows, matrix)
             scores = MatMul(q, columns)
             weights = Softmax(scores)
             y = MatMul(weights, rows)
             products = MatMul(y, columns) }"""
    )
    for name, shape in {"three": (32, 32, 3), "seven": (32, 32, 7), "matrix": (32, 32)}.items():
        model.graph.initializer.append(numpy_helper.from_array(noise(*shape) / 16, name))
    feeds = [{"x": noise(1, 32, size)} for size in (1, 7, 18, 19)]
    flags = ["--assume", "N <= 19", "--threads", "2"]
    tenlo.agrees(model, *feeds, flags=flags, engines=["compiled"], atol=1e-4)


@pytest.mark.parametrize(
    "flags", [[], ["--embed-weights", "--name", "Net"]], ids=["file", "embedded"]
)
def test_a_library_runs_with_no_compiler_and_writes_nothing(tenlo, flags):
    model = parse(
        """g (float[N] x, int64 rate, float bias) => (float[N] y, int64[1, ?] at)
           <float bias = {2}> {
             scale = Cast<to = 1>(rate)
             scaled = Mul(x, scale)
             y = Add(scaled, bias)
             at = NonZero(x) }"""
    )
    folder = compiled(tenlo, model, "--shared", "--const", "rate=3", "--assume", "N < 9", *flags)
    for path in folder.iterdir():
        if path.suffix not in (".so", ".weights"):
            path.unlink()
    tenlo.env |= {
        "PATH": "",
        "CC": "absent",
        "TENLO_CACHE": "/dev/null/cache",
        "TMPDIR": "/dev/null",
    }
    before = [(path, path.stat().st_mtime_ns) for path in (folder, *folder.iterdir())]
    feed = {"x": np.float32([1, 0, -2]), "rate": np.array(3)}
    assert_same(tenlo.run(folder, feed), oracle(model, feed))
    assert "[8.0]" in tenlo("run", next(folder.glob("*.so")), "--input", "x=[2]").stdout
    assert "making up 'x' as f32[1]" in tenlo("bench", folder, "--seconds", "0").stderr
    assert before == [(path, path.stat().st_mtime_ns) for path, _ in before]
    for words, cause in [
        (["--input", "x=[1]", "--input", "rate=4"], "fixed to another value"),
        (["--inputs", feed | {"bias": np.float32(1)}], "default has been made a constant"),
        (["--input", "z=1"], "unknown input 'z'"),
        (["--inputs", {"x": np.zeros(9, np.float32)}], "N < 9"),
        ([], "missing input 'x' (f32[N])"),
        (["--dim", "N=1"], "compiled already"),
        (["--input", "x=[1]", "--interpret"], "compiled already"),
    ]:
        assert cause in tenlo.refusal("run", folder, *words)
    assert "compiled already" in tenlo.refusal("shapes", folder)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core compiles it whole")
def test_a_large_library_is_compiled_in_parts(tenlo):
    model, feeds = random_model(3, 8, 6)
    script = tenlo.folder / "noting-cc"
    script.write_text('#!/bin/sh\necho "$@" >> commands\nexec clang "$@" -O0 -Wall -Werror\n')
    script.chmod(0o755)
    call(tenlo.folder, "clang", "--version")
    tenlo.env["CC"] = str(script)
    tenlo("compile", model, "-o", "./-out", "--shared")
    assert "TL_PART=2" in (tenlo.folder / "commands").read_text()
    assert not list((tenlo.folder / "-out").glob(".*"))
    assert_same(tenlo.run("./-out", feeds[0]), oracle(model, feeds[0]), atol=1e-4)


def test_a_damaged_or_foreign_library_is_refused(tenlo):
    folder = compiled(tenlo, parse("g (float[N] x) => (float[N] y) { y = Abs(x) }"), "--shared")
    library, weights = folder / "libmodel.so", folder / "model.weights"
    for path, damage, cause in [
        (library, lambda data: data[: len(data) // 2], "truncated"),
        (library, lambda data: data[:18] + b"\x03\x01" + data[20:], "cannot load it"),
        (library, lambda _: b"text" * 99, "cannot load it"),
        (
            weights,
            lambda data: data[:16] + bytes([data[16] ^ 1]) + data[17:],
            "not compiled together",
        ),
        (weights, lambda data: data[:8] + b"\x02" + data[9:], "another format version"),
        (weights, lambda _: b"", "missing"),
    ]:
        path.write_bytes(damage(whole := path.read_bytes()))
        assert cause in tenlo.refusal("run", folder, "--input", "x=[1]")
        path.write_bytes(whole)
    shutil.copy(library, folder / "libother.so")
    assert "several libraries" in tenlo.refusal("run", folder)
    assert "no model called 'other'" in tenlo.refusal("run", folder / "libother.so")
    (folder / "libother.so").unlink()
    tenlo("compile", NEGATE, "-o", folder, "--embed-weights")
    assert not library.exists() and not weights.exists()
    assert "has no library" in tenlo.refusal("run", folder)
    library.write_text("mine")
    assert "did not write" in tenlo.refusal("compile", NEGATE, "-o", folder, "--shared")


@on_x86
def test_version_1_of_each_format_stays_as_it_is_and_others_are_refused(tenlo):
    """What has been shipped relies on these numbers. To change one takes a new version."""
    folder = compiled(tenlo, NEGATE, "--const", "x=[1, 2, 3]")
    source, header = (folder / "model.c").read_text(), (folder / "model.h").read_text()
    assert '{"x", 1, 1, 0xc7ac4131bb493eb3U}' in source
    assert (folder / "model.weights").read_bytes()[:16] == b"TENLOWTS" + struct.pack("<Q", 1)
    sizes = {"model_call": 184, "model_tensor": 120, "model_value": 128, "model_info": 72}
    sizes |= {"model_port": 24, "model_axis": 24, "model_property": 24, "model_error": 1024}
    sizes |= {"model_step": 24, "parallel": 24, "rt_interface": 120, "rt_absent_input": 24}
    checks = "".join(f'_Static_assert(sizeof(tl_{k}) == {n}, "{k}");\n' for k, n in sizes.items())
    newer = source.replace("TL_RT_INTERFACE_VERSION = 1", "TL_RT_INTERFACE_VERSION = 2")
    (folder / "model.c").write_text(newer + checks)
    build = ["-DTL_LIBRARY", "-include", "model.h", "-fPIC", "-shared", "model.c", "-lm"]
    call(folder, "cc", *build, "-o", "libmodel.so")
    assert "version 2 of the format, and this tenlo reads version 1" in tenlo.refusal("run", folder)

    (folder / "newer.h").write_text(
        re.sub(r"(VERSION( !=)?) 1", r"\1 2", header).replace("COMPILED", "NEWER")
    )
    both = ["cc", "-E", "-include", "model.h", "newer.h"]
    assert "types of another version" in call(folder, *both, status=1).stderr


def test_a_failed_build_leaves_no_folder(tenlo):
    words = ["compile", NEGATE, "-o", "out"]
    assert "unknown CPU 'z80'" in tenlo.refusal(*words, "--shared", "--cpu", "generic,z80")
    assert "only a shared library" in tenlo.refusal(*words, "--cpu", "generic")
    for compiler, cause in [
        ("absent", "cannot run the C compiler"),
        ("false", "failed with status"),
    ]:
        tenlo.env["CC"] = compiler
        assert cause in tenlo.refusal(*words, "--shared")
    assert not (tenlo.folder / "out").exists()


def on_cpu(tenlo, cpu, *words, status=0):
    """The plain build, since the sanitizers do not run in an emulator."""
    command = ["qemu-x86_64", "-cpu", cpu, BUILD / "tenlo", *words]
    return call(tenlo.folder, "env", f"TENLO_CACHE={tenlo.cache}", "CC=cc", *command, status=status)


@on_x86
def test_a_library_picks_the_best_code_that_the_cpu_runs(tenlo):
    # Only with a fused multiply-add is the result not 0.
    model = parse("g (float[N] x, float[N] z) => (float[N] y) { s = Mul(x, x)  y = Sub(s, z) }")
    call(tenlo.folder, "qemu-x86_64", "--version")
    tenlo.env["CC"] = "cc"
    folder = compiled(tenlo, model, "--shared", "--cpu", "x86-64-v2,x86-64-v4,x86-64-v3")
    words = ["run", folder, "--input", f"x=[{1 + 2**-13}]", "--input", f"z=[{1 + 2**-12}]"]
    assert "[0.0]" in on_cpu(tenlo, "Nehalem", *words).stdout
    assert "[1.4901161e-08]" in on_cpu(tenlo, "Haswell", *words).stdout
    assert "needs a CPU with x86-64-v2" in on_cpu(tenlo, "core2duo", *words, status=1).stderr


@on_x86
def test_different_cpus_share_a_cache(tenlo):
    call(tenlo.folder, "qemu-x86_64", "--version")
    words = ["run", tenlo.save(NEGATE), "--input", "x=[1]"]
    for cpu, builds in [("Haswell", True), ("core2duo", True), ("Broadwell", False)]:
        done = on_cpu(tenlo, cpu, *words)
        assert "[-1.0]" in done.stdout and ("compiling" in done.stderr) == builds
