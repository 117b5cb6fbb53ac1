"""A full disk or a kill in mid-write loses no file, and leaves none that passes for a result."""

import resource
import signal
import subprocess

import numpy as np
import pytest
from harness import EXAMPLE, TENLO, build, noise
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


def heed_interrupts():
    """A shell has its background jobs ignore them."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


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
    assert contents("*") == before
    tenlo(verb, lookup(2), *flags)
    assert contents("*").keys() == before.keys() and contents("*") != before


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_nothing_unless_it_cannot_be_caught(tenlo, name):
    number = signal.Signals[name]
    tenlo.env["CC"] = f"sh -c 'kill -{number:d} $PPID'"
    words = ["compile", lookup(1), "-o", "out"]
    tenlo(*words, "--shared", status=-number, preexec_fn=heed_interrupts)
    if name == "SIGKILL":
        assert not list(tenlo.folder.glob("out/[!.]*"))
        tenlo(*words)
    else:
        assert not (tenlo.folder / "out").exists()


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


def test_a_link_is_replaced_and_its_target_stays(tenlo):
    (blob := tenlo.folder / "blob").write_bytes(EXAMPLE.read_bytes())
    blob.chmod(0o440)
    (link := tenlo.folder / "model.onnx").symlink_to("blob")
    tenlo("opt", link, "-o", link, "--dim", "batch=1")
    assert blob.read_bytes() == EXAMPLE.read_bytes() != link.read_bytes()
    assert link.lstat().st_mode == 0o100640


def test_a_file_keeps_its_permissions_and_a_protected_one_stays(tenlo):
    (out := tenlo.folder / "out.onnx").write_text("old")
    out.chmod(0o400)
    assert "out.onnx: cannot write: Permission denied" in tenlo.refusal("opt", EXAMPLE, "-o", out)
    assert out.read_text() == "old"
    out.chmod(0o604)
    tenlo("opt", EXAMPLE, "-o", out)
    assert out.stat().st_mode == 0o100604 and out.stat().st_size > 3


def test_a_descriptor_is_written_to_even_if_it_is_of_a_file(tmp_path):
    words = [TENLO, "run", EXAMPLE, "--interpret", "--input", "tokens=[[1]]", "-o", "/dev/fd/1"]
    with (tmp_path / "out").open("w+b") as file:
        subprocess.run(words, stdout=file, check=True)
        assert np.load(file)["classes"].shape == (1, 3)
