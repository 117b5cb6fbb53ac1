"""The folder that `tenlo compile` writes."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import EXAMPLE, ROOT, SANITIZE, build, noise, oracle, parse
from onnx import helper

FILES = ["Makefile", "example.c", "model.c", "model.h", "model.weights"]
STRICT = "CFLAGS=-Wall -Wextra -Werror"
NEGATE = parse("g (float[N] x) => (float[N] y) { y = Neg(x) }")
HOSTILE = [
    '"); abort(); ("',
    "*/ #error entered /*",
    "\n#error entered\n",
    "%s%n%s",
    "back\\",
    "??/",
    "$(shell touch entered)",
    "@name@",
    "int",
    "COUNT",
    "a.b",
    "a_b",
    "A_B",
    "9",
    "名前",
    "x" * 5000,
]


def call(folder, *words, status=0):
    if not shutil.which(words[0]) and "/" not in words[0]:
        pytest.skip(f"{words[0]} is not installed")
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def compiled(tenlo, model, *flags):
    tenlo("compile", model, "-o", "out", *flags)
    return (tenlo.folder / "out").rename(tenlo.folder / "somewhere else")


def assert_classifies(printed, *shape):
    want = oracle(EXAMPLE, {"tokens": np.zeros(shape, np.int64)})["classes"]
    head, numbers = printed.split(":")
    assert head == f"classes [{shape[0]}, 3]"
    np.testing.assert_allclose(np.float32(numbers.split()), want.ravel(), 1e-4)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_it_builds_without_warnings_and_the_example_runs(tenlo, compiler):
    folder = compiled(tenlo, EXAMPLE)
    assert sorted(path.name for path in folder.iterdir()) == FILES
    call(folder, compiler, "--version")
    call(folder, "make", f"CC={compiler}", STRICT)
    assert_classifies(call(folder, "./example").stdout, 1, 32)
    assert_classifies(call(folder, "./example", "2", "5").stdout, 2, 5)
    assert "sequence <= 64" in call(folder, "./example", "1", "65", status=1).stderr

    listing = call(folder, "nm", "--format=sysv", "model.o").stdout
    rows = [[cell.strip() for cell in line.split("|")] for line in listing.splitlines()]
    symbols = [(row[0], row[2], row[6]) for row in rows if len(row) == 7]
    assert not [name for name, _, _ in symbols if "alloc" in name or name in ("free", "mmap")]
    assert all(kind not in "bBdDC" or ".rel.ro" in section for _, kind, section in symbols)
    assert all(name.startswith("model_") for name, kind, _ in symbols if kind in "TR")

    (folder / "model.weights").write_bytes((folder / "model.weights").read_bytes()[:-1])
    assert "truncated" in call(folder, "./example", status=1).stderr


def test_two_threads_of_a_cpp_program_run_it_at_once(tenlo):
    folder = compiled(tenlo, EXAMPLE)
    call(folder, "make", "model.o", "CC=gcc", "CFLAGS=-O0 " + " ".join(SANITIZE))
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-pthread", "-iquote."]
    call(folder, "g++", *flags, *SANITIZE, ROOT / "tests/two_threads.cpp", "model.o")
    assert not call(folder, "./a.out").stderr


def test_a_model_with_no_inputs_builds_under_another_name(tenlo):
    model = parse("g () => (int64[2] y) { y = Constant<value_ints = [4, -2]>() }")
    folder = compiled(tenlo, model, "--name", "Net2")
    call(folder, "make", STRICT)
    assert call(folder, "./example").stdout == "y [2]: 4 -2\n"


def test_names_of_any_spelling_stay_text(tenlo):
    nodes = [helper.make_node("Gather", [n, "at"], [n + "'"], name=n) for n in HOSTILE]
    inputs = {name: ("f4", [name]) for name in HOSTILE} | {"at": ("i8", [])}
    model = build(nodes, inputs, [name + "'" for name in HOSTILE])
    assert json.loads(tenlo("shapes", model, "--json").stdout)["dims"] == HOSTILE
    feed = {name: noise(3, seed=len(name)) for name in HOSTILE}
    tenlo.agrees(model, feed | {"at": np.array(2)})
    feed |= {"%s%n%s": noise(1), "at": np.array(2)}
    assert "node '%s%n%s'" in tenlo.refusal("run", model, "--inputs", feed)
    folder = compiled(tenlo, model)
    call(folder, "make", STRICT)
    assert call(folder, "./example").stdout == "".join(f"{n}' []: 0.0625\n" for n in HOSTILE)


@pytest.mark.parametrize("name", ["", "a b", "9x", "../x", "$(x)", "example", "tl_rt", "x" * 65])
def test_a_name_must_be_a_free_identifier(tenlo, name):
    assert "the name" in tenlo.refusal("compile", NEGATE, "-o", "out", "--name", name)
    assert not (tenlo.folder / "out").exists()


def test_it_replaces_its_own_files_with_the_same_bytes_and_keeps_others(tenlo):
    folder = compiled(tenlo, EXAMPLE)
    (folder / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    tenlo("compile", NEGATE, "-o", folder)
    assert (folder / "model.c").read_bytes() != before[folder / "model.c"]
    tenlo("compile", EXAMPLE, "-o", folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("name", ["example.c", "Makefile"])
def test_an_example_or_makefile_that_was_changed_is_kept(tenlo, name):
    folder = compiled(tenlo, EXAMPLE)
    (folder / name).write_text(mine := (folder / name).read_text() + "\n")
    done = tenlo("compile", NEGATE, "-o", folder, "--name", "other")
    assert f"{name}, which was changed" in done.stderr and (folder / name).read_text() == mine
    (untouched,) = {"example.c", "Makefile"} - {name}
    assert "other.h" in (folder / untouched).read_text()


def test_a_ports_size_is_named_as_the_port_is(tenlo):
    inputs = {"a.b": ("f4", ["N"]), "a_b": ("f4", [2]), "COUNT": ("f4", [3])}
    header = (compiled(tenlo, build([], inputs, list(inputs))) / "model.h").read_text()
    constants = dict(re.findall(r'MODEL_(INPUT_\w+), /\* "(.*):', header))
    sizes = re.findall(r"#define MODEL_SIZE_OF_(INPUT_\w+) (\d+)", header)
    assert {constants[name]: int(size) for name, size in sizes} == {"a_b": 8, "COUNT": 12}


def test_fast_math_is_refused(tenlo):
    folder = compiled(tenlo, NEGATE)
    assert "-fno-fast-math" in call(folder, "cc", "-E", "-Ofast", "model.c", status=1).stderr
    call(folder, "cc", "-E", "-Ofast", "-fno-fast-math", "model.c")


@pytest.mark.parametrize("name", FILES)
def test_it_will_not_replace_a_file_of_the_users(tenlo, name):
    (folder := tenlo.folder / "out").mkdir()
    (folder / name).write_text("mine")
    assert f"{name}: tenlo did not write" in tenlo.refusal("compile", NEGATE, "-o", folder)
    assert [path.read_text() for path in folder.iterdir()] == ["mine"]


def test_a_failed_write_leaves_no_folder(tenlo, full_disk):
    message = tenlo.refusal("compile", EXAMPLE, "-o", "out", preexec_fn=full_disk)
    assert "File too large" in message and not list(tenlo.folder.iterdir())


@pytest.mark.parametrize("header", sorted((ROOT / "include/tenlo").iterdir()), ids=lambda p: p.name)
def test_each_public_header_stands_alone_in_cpp(header):
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", "-Iinclude"]
    assert not call(ROOT, "g++", *flags, "-x", "c++", header).stderr
