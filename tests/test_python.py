"""Runs tests/python against the library beside the command under test.

They need a process of their own, since a sanitizer must be loaded before all else.
"""

import os
import re
import sys

import pytest
from harness import ROOT, SANITIZER_OPTIONS, TENLO, python_package, succeed

GROUPS = {
    "compiler": ["analyzer", "dataflow", "misuse", "module", "optimize"],
    "running": ["backend", "session"],
}


def test_every_file_is_in_a_group():
    files = sorted(path.stem for path in (ROOT / "tests/python").glob("test_*.py"))
    assert files == sorted(f"test_{name}" for names in GROUPS.values() for name in names)


@pytest.mark.long
@pytest.mark.parametrize("group", GROUPS)
def test_the_package(group, tmp_path):
    env = os.environ | SANITIZER_OPTIONS | {"TENLO_CACHE": str(tmp_path / "cache")}
    env["PYTHONPATH"] = str(python_package(TENLO.parent, tmp_path / "site"))
    env["CC"] = env.get("TENLO_CC", "cc")
    if found := re.search(r"libasan\S* => (\S+)", succeed("ldd", TENLO)):
        # The sanitizer looks for C++'s `throw` as it starts, and Python does not free all it has.
        env["LD_PRELOAD"] = f"{found[1]} libstdc++.so.6"
        env["ASAN_OPTIONS"] += ":detect_leaks=0"
    files = [ROOT / f"tests/python/test_{name}.py" for name in GROUPS[group]]
    flags = ["--capture=sys", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'scratch'}"]
    succeed(sys.executable, "-m", "pytest", *flags, *files, env=env)
