"""Runs the kernels' unit tests for the vector widths and compilers that generated code meets.

The library is built without -march, so by themselves those tests cover only 128-bit vectors.
"""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SOURCES = sorted(ROOT.glob("runtime/*.c"))
BYTES = [f"runtime/{name}.c" for name in ["bytes", "pack_bytes", "split"]]
FLAGS = ["-std=c11", "-D_POSIX_C_SOURCE=200809L", "-ffp-contract=fast", "-fno-math-errno"]
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
SANITIZE = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
FEATURES = {
    "avx512": ["avx512f", "avx512dq", "avx512bw", "avx512vl", "fma"],
    "avx2": ["avx2", "fma"],
}

# The part of cmocka that the tests use, as it is seldom installed for a cross compiler.
CMOCKA = r"""
#pragma once
#include <stdio.h>
#include <stdlib.h>
struct CMUnitTest { void (*run)(void **); };
#define cmocka_unit_test(test) {test}
#define fail_msg(...) (fprintf(stderr, __VA_ARGS__), exit(1))
#define assert_true(x) ((x) ? (void)0 : fail_msg("%s:%d: %s", __FILE__, __LINE__, #x))
#define cmocka_run_group_tests(tests, setup, teardown) run_all(tests, sizeof tests / sizeof *tests)
static int run_all(const struct CMUnitTest *tests, size_t count) {
  for (size_t i = 0; i < count; i++) tests[i].run(NULL);
  return puts("passed") < 0;
}
"""

# For a CPU without it, vpdpbusd by its definition: products of unsigned and signed bytes, the even
# ones and then the odd ones. It replaces the instruction in what the compiler hands the assembler.
VNNI = r"""
.macro dot_of_bytes signed, unsigned, sum
  lea -192(%rsp), %rsp
  vmovups \unsigned, (%rsp); vmovups \signed, 64(%rsp); vmovups \sum, 128(%rsp)
  .irp shift, 8, 0
    vpsllw $\shift, \unsigned, \sum; vpsrlw $8, \sum, \sum
    vpsllw $\shift, \signed, \signed; vpsraw $8, \signed, \signed
    vpmaddwd \signed, \sum, \sum; vpaddd 128(%rsp), \sum, \sum
    vmovups \sum, 128(%rsp); vmovups 64(%rsp), \signed
  .endr
  lea 192(%rsp), %rsp
.endm
"""
ASSEMBLER = """#!/bin/sh
for source; do :; done
as "$@" && sed -Ei 's/([{{]vex[}}] )?vpdpbusd/dot_of_bytes/' "$source" && exec as {macros} "$@"
"""


def run(*command):
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)


def succeed(*command):
    done = run(*command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def cpu_has(*features):
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and set(features) <= set(cpu.read_text().split())


def check(folder, compiler, suites, sources=SOURCES, emulator=()):
    """Builds the runtime as one file, as generated code does, and runs the suites against it."""
    (folder / "cmocka.h").write_text(CMOCKA)
    (folder / "runtime.c").write_text("".join(f'#include "{source}"\n' for source in sources))
    compiler = [*compiler, *FLAGS, *WARNINGS, "-I.", f"-I{folder}"]
    succeed(*compiler, "-c", folder / "runtime.c", "-o", folder / "runtime.o")
    for suite in suites:
        test = f"tests/unit/test_runtime_{suite}.c"
        succeed(*compiler, test, folder / "runtime.o", "-lm", "-pthread", "-o", folder / suite)
        assert succeed(*emulator, folder / suite) == "passed\n"


@pytest.mark.parametrize("target", FEATURES)
@pytest.mark.parametrize(
    "compiler",
    [["gcc", *SANITIZE], ["gcc", "-O2"], ["clang", "-O2"]],
    ids=["sanitized", "gcc", "clang"],
)
def test_kernels_are_right_with_wide_vectors(tmp_path, compiler, target):
    require(compiler[0])
    if not cpu_has(*FEATURES[target]):
        pytest.skip(f"this CPU lacks {target}")
    flags = [f"-m{feature}" for feature in FEATURES[target]]
    check(tmp_path, [*compiler, *flags], ["vector", "gemm", "conv", "attention", "bytes", "bits"])


def test_kernels_are_right_with_neon(tmp_path):
    require("aarch64-linux-gnu-gcc", "qemu-aarch64")
    compiler = ["aarch64-linux-gnu-gcc", "-O2", "-static"]
    check(
        tmp_path,
        compiler,
        ["vector", "gemm", "conv", "attention", "bytes", "bits", "pool"],
        emulator=["qemu-aarch64"],
    )


def test_bytes_are_right_with_arm_dot_products(tmp_path):
    require("aarch64-linux-gnu-gcc", "qemu-aarch64")
    compiler = ["aarch64-linux-gnu-gcc", "-O2", "-static", "-march=armv8.2-a+dotprod"]
    check(tmp_path, compiler, ["bytes"], BYTES, ["qemu-aarch64"])


@pytest.mark.parametrize(
    ("features", "dot"),
    [(["ssse3"], None), (FEATURES["avx2"], "avx_vnni"), (FEATURES["avx512"], "avx512_vnni")],
    ids=["ssse3", "avx_vnni", "avx512_vnni"],
)
def test_bytes_are_right_with_other_x86_instructions(tmp_path, features, dot):
    require("gcc")
    if not cpu_has(*features):
        pytest.skip(f"this CPU lacks {features[0]}")
    compiler = ["gcc", "-O2", *(f"-m{feature}" for feature in features)]
    if dot:
        compiler.append(f"-m{dot.replace('_', '')}")
    if dot and not cpu_has(dot):
        (tmp_path / "vnni.s").write_text(VNNI)
        (tmp_path / "as").write_text(ASSEMBLER.format(macros=tmp_path / "vnni.s"))
        (tmp_path / "as").chmod(0o755)
        compiler += ["-mno-red-zone", f"-B{tmp_path}"]
    check(tmp_path, compiler, ["bytes"], BYTES)


def test_pool_has_no_data_race(tmp_path):
    require("gcc")
    compiler = ["gcc", "-O1", "-g", "-fsanitize=thread"]
    # ThreadSanitizer cannot cope with the address randomisation of some kernels.
    launcher = ["setarch", platform.machine(), "-R"] if shutil.which("setarch") else []
    if launcher and run(*launcher, "true").returncode:
        launcher = []
    (tmp_path / "empty.c").write_text("int main(void) { return 0; }\n")
    built = run(*compiler, tmp_path / "empty.c", "-o", tmp_path / "empty")
    if built.returncode or run(*launcher, tmp_path / "empty").returncode:
        pytest.skip("ThreadSanitizer does not run here")
    check(tmp_path, compiler, ["pool"], ["runtime/pool.c"], launcher)
