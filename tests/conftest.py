"""Fixtures. TENLO names the command under test, and TENLO_CC the compiler of generated code."""

import os
import resource
import signal
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import BUILD, ENGINES, Tenlo, python_package, succeed


def pytest_addoption(parser):
    parser.addoption("--update", action="store_true", help="rewrite what the pass tests expect")


def pytest_collection_modifyitems(items):
    """A long test that came last would leave the other cores idle."""
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.fixture
def tenlo(tmp_path):
    return Tenlo(tmp_path)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The environment of someone who has installed the plain build."""
    prefix = tmp_path_factory.mktemp("prefix")
    succeed("cmake", "--install", BUILD, "--prefix", prefix)
    libraries = next(prefix.rglob("libtenlo.so")).parent
    return os.environ | {
        "PATH": os.pathsep.join(
            [f"{prefix}/bin", str(Path(sys.executable).parent), os.environ["PATH"]]
        ),
        "CMAKE_PREFIX_PATH": str(prefix),
        "LD_LIBRARY_PATH": str(libraries),
        "PKG_CONFIG_PATH": str(libraries / "pkgconfig"),
        "PYTHONPATH": str(python_package(BUILD, prefix / "python")),
        "TENLO_CACHE": str(tmp_path_factory.mktemp("cache")),
    }


@pytest.fixture(params=ENGINES)
def engine(request):
    """The flags that choose the interpreter, and then those for compiled code."""
    return ENGINES[request.param]


@pytest.fixture
def full_disk():
    """A `preexec_fn` under which no file can grow past 1000 bytes."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    return limit
