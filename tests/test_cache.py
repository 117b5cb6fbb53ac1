"""The build cache: its key, and races, kills and damage."""

import ctypes
import fcntl
import os
import platform
import shutil
import signal
import time

import numpy as np
import onnx
import pytest
from harness import build, parse, succeed


def adding(number):
    return parse(f"g (float[N] x) => (float[N] y) <float c = {{{number}}}> {{ y = Add(x, c) }}")


RUN = ["run", adding(1), "--input", "x=[1, 2]"]
RESULT = "y: f32[2] = [2.0, 3.0]\n"


def builds(done):
    return "compiling the C code" in done.stderr


def compiler(tenlo, before_building):
    """Sets CC to a script, at a path with a blank, that runs a shell command before it builds."""
    script = tenlo.folder / "my cc"
    script.write_text(f'#!/bin/sh\ncase "$*" in *-shared*) {before_building};; esac\ncc "$@"\n')
    script.chmod(0o755)
    tenlo.env["CC"] = f"'{script}' -w"


def contents(tenlo):
    return {path: path.stat().st_mtime_ns for path in tenlo.cache.rglob("*")}


def entries(tenlo):
    return {path for path in tenlo.cache.iterdir() if path.is_dir()}


def settle():
    """A file that has only just changed gets no ticket."""
    time.sleep(0.05)


def test_later_runs_change_nothing_and_need_no_compiler(tenlo):
    assert builds(tenlo("run", model := tenlo.save(adding(1)), "--input", "x=[1]"))
    before = contents(tenlo)
    assert len(list(tenlo.cache.glob("*.ticket"))) == 1
    tenlo.env["PATH"] = ""
    done = tenlo("run", model, "--input", "x=[5]", "--threads", "3")
    assert (done.stdout, done.stderr, contents(tenlo)) == ("y: f32[1] = [6.0]\n", "", before)


def test_the_key_has_the_model_the_options_and_the_compiler(tenlo):
    assert builds(tenlo(*RUN))
    assert "[3.0]" in tenlo("run", adding(2), "--input", "x=[1]").stdout
    for flags in (["--exact"], ["--dim", "N=2"], ["--assume", "N < 9"]):
        assert builds(tenlo(*RUN, *flags))
    for value in (4, 5):
        assert f"[{value + 1}.0]" in tenlo("run", adding(1), "--const", f"x=[{value}]").stdout
    compiler(tenlo, ":")
    assert builds(tenlo(*RUN))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it poses as a 32-bit x86")
def test_another_architecture_has_its_own_entries(tenlo):
    def pose_as_32_bits():
        ctypes.CDLL(None).personality(8)

    if succeed("uname", "-m", preexec_fn=pose_as_32_bits) == "x86_64\n":
        pytest.skip("this system does not let a process pose")
    assert builds(tenlo(*RUN)) and builds(tenlo(*RUN, preexec_fn=pose_as_32_bits))


def test_it_builds_though_its_parent_ignores_children(tenlo):
    done = tenlo(*RUN, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert done.stdout == RESULT


@pytest.mark.parametrize("external", [False, True])
def test_a_change_that_keeps_a_files_size_and_time_is_seen(tenlo, external):
    table = np.ones(1 << 14, np.float32)
    table[3] = 1234.5
    node = onnx.helper.make_node("Gather", ["table", "at"], ["y"])
    model = build([node], {"at": ("i8", [])}, ["y"], {"table": table})
    onnx.save(model, tenlo.folder / "m.onnx", save_as_external_data=external, location="data")
    words = ["run", "m.onnx", "--input", "at=3"]
    assert "1234.5" in tenlo(*words).stdout and list(tenlo.cache.glob("*.ticket"))
    path = tenlo.folder / ("data" if external else "m.onnx")
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(table[3].tobytes()))
        file.write(np.float32(7).tobytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "= 7.0" in tenlo(*words).stdout


def test_what_was_used_longest_ago_is_evicted(tenlo):
    def run(number):
        node = onnx.helper.make_node("Gather", ["table", "at"], ["y"])
        table = np.arange(1 << 19, dtype=np.float32) + number
        model = build([node], {"at": ("i8", [])}, ["y"], {"table": table})
        before = entries(tenlo)
        assert f"= {number}.0" in tenlo("run", model, "--input", "at=0").stdout
        return entries(tenlo) - before

    tenlo.env["TENLO_CACHE_MB"] = "6"
    (tenlo.cache / "notes").mkdir(parents=True)
    (first,), (second,) = run(1), run(2)
    for entry, time_of_use in ((tenlo.cache / "notes", 0), (first, 1), (second, 2)):
        os.utime(entry, (time_of_use, time_of_use))
    assert not run(1)
    (third,) = run(3)
    assert entries(tenlo) == {first, third, tenlo.cache / "notes"}
    tenlo.env["TENLO_CACHE_MB"] = "0"
    assert not run(3) and entries(tenlo) == {third, tenlo.cache / "notes"}
    tenlo.env["TENLO_CACHE_MB"] = "lots"
    assert "TENLO_CACHE_MB must be" in tenlo.refusal(*RUN)


def test_a_cache_that_was_copied_is_used(tenlo):
    words = ["run", tenlo.save(adding(1)), "--input", "x=[1, 2]"]
    tenlo(*words)
    tenlo.env["TENLO_CACHE"] = str(shutil.copytree(tenlo.cache, tenlo.folder / "-copy").name)
    done = tenlo(*words)
    assert (done.stdout, done.stderr) == (RESULT, "")


def test_processes_that_race_build_once(tenlo):
    compiler(tenlo, "echo >> builds")
    racers = [tenlo.start(*RUN) for _ in range(4)]
    assert [racer.communicate()[0] for racer in racers] == [RESULT] * 4
    assert (tenlo.folder / "builds").read_text() == "\n"


def test_a_reader_waits_for_a_builder(tenlo):
    tenlo(*RUN)
    lock = os.open(entries(tenlo).pop(), os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    with tenlo.start(*RUN) as reader:
        first_line = reader.stderr.readline()
        os.close(lock)
        assert "waiting" in first_line and reader.communicate()[0] == RESULT


def test_a_build_that_was_killed_is_redone(tenlo):
    compiler(tenlo, "[ -e killed ] || { touch killed; kill -9 $PPID; }")
    tenlo(*RUN, status=-9)
    done = tenlo(*RUN)
    assert builds(done) and done.stdout == RESULT


@pytest.mark.parametrize("name", ["*/libmodel.so", "*/model.weights", "*/checksum", "*.ticket"])
def test_damage_never_gives_a_wrong_result(tenlo, name):
    words = ["run", model := tenlo.save(adding(1)), "--input", "x=[1, 2]"]
    tenlo(*words)
    (path,) = tenlo.cache.glob(name)
    for damage in (
        lambda data: path.write_bytes(data[:-1] + bytes([data[-1] ^ 1])),
        lambda data: path.write_bytes(data[: len(data) // 2]),
        lambda _: path.unlink(),
    ):
        damage(path.read_bytes())
        if "checksum" in name:
            model.touch()  # a ticket does not need it
        settle()
        done = tenlo(*words)
        assert builds(done) == ("ticket" not in name) and done.stdout == RESULT


def test_a_missing_compiler_is_named(tenlo):
    tenlo.env["CC"] = "no-such-compiler; touch injected"
    assert "cannot run the C compiler 'no-such-compiler;'" in tenlo.refusal(*RUN)
    assert not (tenlo.folder / "injected").exists()
    assert tenlo(*RUN, "--interpret").stdout == RESULT


def test_a_failing_compiler_is_quoted(tenlo):
    compiler(tenlo, "echo out of cheese >&2; exit 3")
    assert "failed with status 3:\nout of cheese" in tenlo.refusal(*RUN)


def test_the_default_place_follows_xdg(tenlo):
    tenlo.env |= {"TENLO_CACHE": "", "XDG_CACHE_HOME": str(tenlo.folder / "xdg")}
    tenlo(*RUN)
    assert list(tenlo.folder.glob("xdg/tenlo/*/libmodel.so"))


def test_a_cache_that_cannot_be_made_is_named(tenlo):
    tenlo.cache.write_text("a file")
    assert "TENLO_CACHE" in tenlo.refusal(*RUN)
