"""Fixtures. TENLO names the command under test, and TENLO_CC the compiler of generated code."""

import resource
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import ENGINES, Tenlo


def pytest_addoption(parser):
    parser.addoption("--update", action="store_true", help="rewrite what the pass tests expect")


@pytest.fixture
def tenlo(tmp_path):
    return Tenlo(tmp_path)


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
