"""A full disk or a kill in mid-write loses no file, and leaves none that passes for a result."""

import resource
import signal

import numpy as np
import pytest
from harness import build, noise
from onnx import helper

ROOM = 1 << 20


def lookup(seed):
    """Its weights and its output are each larger than the room."""
    node = helper.make_node("Gather", ["table", "at"], ["y"])
    return build([node], {"at": ("i8", [])}, ["y"], {"table": noise(2, ROOM // 2, seed=seed)})


def stop_writes(how):
    """Writing past the room then fails, as on a full disk, or else kills the process."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN if how == "full" else signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, ROOM))

    return {"preexec_fn": limit, "status": 1 if how == "full" else -signal.SIGXFSZ}


@pytest.mark.parametrize("how", ["full", "killed"])
@pytest.mark.parametrize(
    "command",
    [
        "compile -o out",
        "compile -o out --embed-weights",
        "opt -o out/small.onnx",
        "opt -o out/small.onnx --save-as-external-data",
        "opt -o out/small.tl",
        "shapes -o out/shaped.onnx",
        "run --interpret --input at=1 -o out/result.npz",
    ],
)
def test_what_was_there_stays(tenlo, command, how):
    def contents(pattern):
        return {path: path.read_bytes() for path in folder.glob(pattern)}

    (folder := tenlo.folder / "out").mkdir()
    verb, *flags = command.split()
    tenlo(verb, lookup(1), *flags)
    before = contents("*")
    done = tenlo(verb, lookup(2), *flags, **stop_writes(how))
    assert how == "killed" or "File too large" in done.stderr
    assert contents("*" if how == "full" else "[!.]*") == before
    tenlo(verb, lookup(2), *flags)
    assert contents("[!.]*").keys() == before.keys() and contents("[!.]*") != before


@pytest.mark.parametrize("how", ["full", "killed"])
def test_the_cache_recovers(tenlo, how):
    model = tenlo.save(lookup(1))
    done = tenlo("run", model, "--input", "at=1", **stop_writes(how))
    assert "compiling" in done.stderr and (how == "killed" or "File too large" in done.stderr)
    got = tenlo.run(model, {"at": np.array(1)})
    np.testing.assert_array_equal(got["y"], noise(2, ROOM // 2, seed=1)[1])


def test_a_device_with_no_room_is_reported(tenlo):
    words = ["run", lookup(1), "--interpret", "--input", "at=0", "-o", "/dev/full"]
    assert "No space left on device" in tenlo.refusal(*words)
