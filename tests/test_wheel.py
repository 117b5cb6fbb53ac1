"""`pip install`, into new environments outside the checkout, and MiniLM run from there."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, assert_same, oracle, succeed
from huggingface_hub import hf_hub_download

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
RUN = """
import importlib.util, sys, numpy, tenlo
assert not importlib.util.find_spec("onnx")
(states,) = tenlo.Session(sys.argv[1]).run(None, numpy.load("feed.npz"))
numpy.savez("session.npz", last_hidden_state=states)
"""


def repository_at(path):
    """Of the working tree, with what is not yet committed."""
    shutil.copytree(ROOT, path, ignore=shutil.ignore_patterns("build", ".*", "__pycache__"))
    git = ["git", "-C", path, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]:
        succeed(*git, *words)
    return path


def scores_of(script, env):
    return [
        float(line.split()[0])
        for line in succeed(sys.executable, "-c", script, env=env).splitlines()
    ]


@pytest.mark.long
def test_a_wheel_and_the_repository_each_install_and_run_minilm(tmp_path):
    # With the compiler and the folder of the plain build, ccache has every object already.
    env = {"CC": "cc", "SKBUILD_BUILD_DIR": "build"} | os.environ
    env |= {"TENLO_CACHE": str(tmp_path / "cache"), "TMPDIR": str(tmp_path)}
    env["CCACHE_BASEDIR"] = str(tmp_path)
    env.pop("PYTHONPATH", None)
    source = repository_at(tmp_path / "source")
    succeed(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, source, env=env)
    (wheel,) = tmp_path.glob("tenlo-*-py3-none-*.whl")

    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    ids = np.random.default_rng(0).integers(1000, 30000, (2, 9))
    feed = {"input_ids": ids, "attention_mask": ids // ids, "token_type_ids": ids * 0}
    want = oracle(model, feed)
    for name, package in {"wheel": wheel, "git": f"git+{source.as_uri()}"}.items():
        venv = tmp_path / name
        succeed(sys.executable, "-m", "venv", "--without-pip", venv)
        succeed(*PIP, "--python", venv / "bin/python", "install", "--no-compile", package, env=env)
        np.savez(venv / "feed.npz", **feed)
        run = ["run", model, "--inputs", "feed.npz", "-o", "command.npz"]
        succeed(venv / "bin/tenlo", *run, cwd=venv, env=env)
        succeed(venv / "bin/python", "-c", RUN, model, cwd=venv, env=env)
        for result in "command.npz", "session.npz":
            assert_same(dict(np.load(venv / result)), want, atol=1e-4)

    (package,) = venv.glob("lib/*/site-packages/tenlo")
    assert (package / "py.typed").exists()
    (tmp_path / "alone").mkdir()
    (tmp_path / "alone/tenlo").symlink_to(package)
    env["PYTHONPATH"] = str(tmp_path / "alone")
    example = (ROOT / "examples/embed.py").read_text()
    theirs = example.replace("from tenlo import", "from onnxruntime import")
    assert theirs != example
    scores = scores_of(example, env)
    np.testing.assert_allclose(scores, scores_of(theirs, env), atol=1e-5)
    assert np.argmax(scores) == 1
