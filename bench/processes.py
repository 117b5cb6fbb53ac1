"""What a whole process costs."""

import subprocess
import tempfile
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


def cost(*command: object) -> Cost:
    """GNU time measures the peak, since a child of ours would inherit our own."""
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        words = ["time", "-f%M", f"-o{usage.name}", *map(str, command)]
        printed = subprocess.check_output(words, text=True)
        return Cost(time.perf_counter() - start, int(usage.read()) / 1024, printed)
