"""NumPy's files and literals, in and out."""

import zipfile

import numpy as np
import pytest
from harness import assert_same, build, noise, parse

TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
RELU = parse("g (float[N] x) => (float[N] y) { y = Relu(x) }")


def echo(feed):
    """A model whose outputs are its inputs."""
    inputs = {k: (v.dtype.newbyteorder("="), [None] * v.ndim) for k, v in feed.items()}
    return build([], inputs, list(feed))


def native(feed):
    return {k: v.astype(v.dtype.newbyteorder("=")) for k, v in feed.items()}


def test_every_type_shape_and_order_comes_back(tenlo, engine):
    cube = np.arange(24).reshape(2, 3, 4)
    feed = {code: cube.astype(code) for code in TYPES}
    feed |= {"big " + code: np.asfortranarray(cube.astype(">" + code)) for code in TYPES}
    feed |= {"scalar": np.array(1.5), "empty": np.zeros((3, 0, 2)), "é/../a b.npy": noise(2)}
    assert_same(tenlo.run(echo(feed), feed, *engine), native(feed), 0, 0)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_header_version_is_read(tenlo, version):
    with open(tenlo.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, x := noise(5), version)
    tenlo("run", RELU, "--input", "x=x.npy", "-o", "y.npy", "--interpret")
    np.testing.assert_array_equal(np.load(tenlo.folder / "y.npy"), np.maximum(x, 0))


def test_zip64_is_read(tenlo, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    path = tenlo.save(feed := {"a": noise(9), "b": noise(4, 4)})
    monkeypatch.undo()
    assert b"PK\x06\x06" in path.read_bytes()
    assert_same(tenlo.run(echo(feed), path, "--interpret"), feed, 0, 0)


def test_its_own_archive_is_read_and_may_be_replaced(tenlo):
    model, path = echo(feed := {"a": noise(9), "b": noise(4, 4)}), tenlo.save(feed)
    for _ in range(2):
        tenlo("run", model, "--inputs", path, "-o", path, "--interpret")
    assert_same(dict(np.load(path)), feed, 0, 0)


def test_a_compressed_archive_is_refused_with_advice(tenlo):
    np.savez_compressed(tenlo.folder / "x.npz", x=noise(3))
    assert "numpy.savez," in tenlo.refusal("run", RELU, "--inputs", "x.npz")


def test_a_flipped_element_fails_the_checksum(tenlo):
    path = tenlo.save({"x": np.float32([1, 2])})
    path.write_bytes(path.read_bytes().replace(np.float32(2).tobytes(), np.float32(3).tobytes()))
    assert "array 'x': damaged" in tenlo.refusal("run", RELU, "--inputs", path)


@pytest.mark.parametrize("dtype", ["c8", "U3", "O", "i4,f4", "M8[s]"])
def test_other_types_are_refused(tenlo, dtype):
    np.save(tenlo.folder / "x.npy", np.zeros(2, dtype))
    assert "unsupported" in tenlo.refusal("run", RELU, "--input", "x=x.npy")


def test_a_failed_write_keeps_the_old_file(tenlo, full_disk):
    (out := tenlo.folder / "out.npz").write_text("old")
    words = ["run", tenlo.save(RELU), "--inputs", tenlo.save({"x": noise(9999)}), "-o", out]
    before = set(tenlo.folder.iterdir())
    message = tenlo.refusal(*words, "--interpret", preexec_fn=full_disk)
    assert "out.npz: cannot write: File too large" in message
    assert (out.read_text(), set(tenlo.folder.iterdir())) == ("old", before)


@pytest.mark.parametrize(
    ("dtype", "shape", "literal", "printed"),
    [
        ("f4", [2, 2], "[[1, 2.5], [-inf, 1e-3,]]", "f32[2, 2] = [[1.0, 2.5], [-inf, 0.001]]"),
        ("i8", [], "-9223372036854775808", "i64[] = -9223372036854775808"),
        ("?", [3], "[true,False,1]", "bool[3] = [true, false, true]"),
        ("u1", [2, 0], " [[], []] ", "u8[2, 0] = [[], []]"),
    ],
)
def test_a_literal_takes_the_inputs_type(tenlo, dtype, shape, literal, printed):
    model = build([], {"x": (dtype, shape)}, ["x"])
    assert tenlo("run", model, "--input", f"x={literal}", "--interpret").stdout == f"x: {printed}\n"


@pytest.mark.parametrize(
    ("literal", "cause"),
    [
        ("[256]", "column 2: the number does not fit u8"),
        ("[-1]", "does not fit"),
        ("[1.5]", "expected a value of type u8"),
        ("[[1], [1, 2]]", "differ"),
        ("[1, [2]]", "differ"),
        ("[1", "expected ',' or ']'"),
        ("[1] 2", "expected the end"),
        ("[" * 99, "rank"),
        ("", "expected a value"),
    ],
)
def test_a_bad_literal_is_refused(tenlo, literal, cause):
    model = build([], {"x": ("u1", ["N"])}, ["x"])
    assert cause in tenlo.refusal("run", model, "--input", f"x={literal}")
