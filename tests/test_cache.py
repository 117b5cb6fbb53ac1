"""The build cache: its key, and races, kills and damage."""

import fcntl
import os

import pytest
from harness import parse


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


def test_later_runs_change_nothing(tenlo):
    assert builds(tenlo(*RUN))
    before = contents(tenlo)
    done = tenlo("run", adding(1), "--input", "x=[5]", "--threads", "3")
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


def test_the_key_has_the_features_that_the_compiler_sees(tenlo):
    tenlo.env["CC"] = "cc -include features.h"
    for feature in ("ONE_CPU", "ANOTHER"):
        (tenlo.folder / "features.h").write_text(f"#define {feature}\n")
        assert builds(tenlo(*RUN))


def test_processes_that_race_build_once(tenlo):
    compiler(tenlo, "echo >> builds")
    racers = [tenlo.start(*RUN) for _ in range(4)]
    assert [racer.communicate()[0] for racer in racers] == [RESULT] * 4
    assert (tenlo.folder / "builds").read_text() == "\n"


def test_a_reader_waits_for_a_builder(tenlo):
    tenlo(*RUN)
    lock = os.open(next(tenlo.cache.iterdir()), os.O_RDONLY)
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


@pytest.mark.parametrize("name", ["model.so", "model.weights", "checksum"])
def test_a_damaged_entry_is_rebuilt(tenlo, name):
    tenlo(*RUN)
    (path,) = tenlo.cache.glob(f"*/{name}")
    for damage in (
        lambda data: path.write_bytes(data[:-1] + bytes([data[-1] ^ 1])),
        lambda data: path.write_bytes(data[: len(data) // 2]),
        lambda _: path.unlink(),
    ):
        damage(path.read_bytes())
        done = tenlo(*RUN)
        assert builds(done) and done.stdout == RESULT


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
    assert list(tenlo.folder.glob("xdg/tenlo/*/model.so"))


def test_a_cache_that_cannot_be_made_is_named(tenlo):
    tenlo.cache.write_text("a file")
    assert "TENLO_CACHE" in tenlo.refusal(*RUN)
