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
    cpu = Path("/proc/cpuinfo")
    if not cpu.exists() or not set(FEATURES[target]) <= set(cpu.read_text().split()):
        pytest.skip(f"this CPU lacks {target}")
    flags = [f"-m{feature}" for feature in FEATURES[target]]
    check(tmp_path, [*compiler, *flags], ["vector", "gemm", "conv", "attention"])


def test_kernels_are_right_with_neon(tmp_path):
    require("aarch64-linux-gnu-gcc", "qemu-aarch64")
    compiler = ["aarch64-linux-gnu-gcc", "-O2", "-static"]
    check(
        tmp_path,
        compiler,
        ["vector", "gemm", "conv", "attention", "pool"],
        emulator=["qemu-aarch64"],
    )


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
