"""Times `tenlo opt` on long chains of bindings, with a 1 MB stack.

Usage: passes.py [TENLO]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHAINS = {"int": "{v} + 1", "f32[n]": "{v} + {v}"}


def small_stack() -> None:
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))


def measure(tenlo: str, folder: Path, kind: str, length: int) -> str:
    with (folder / "chain.tl").open("w") as file:
        file.write(f"def main(v0: {kind}) {{\n")
        for i in range(length):
            file.write(f"  let v{i + 1} = {CHAINS[kind].format(v=f'v{i}')};\n")
        file.write(f"  v{length}\n}}\n")
    start = time.perf_counter()
    command = [tenlo, "opt", str(folder / "chain.tl"), "-o", str(folder / "out.tl")]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=small_stack)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"tenlo failed on {length} bindings of {kind}")
    wall, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{kind:8}{length:10}{wall:9.2f}{busy:9.2f}{usage.ru_maxrss // 1024:8}"


def main() -> None:
    tenlo = sys.argv[1] if len(sys.argv) > 1 else "build/tenlo"
    print(f"{'type':8}{'bindings':>10}{'wall s':>9}{'CPU s':>9}{'MB':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for kind in CHAINS:
            for length in (100_000, 1_000_000):
                print(measure(tenlo, Path(folder), kind, length), flush=True)


if __name__ == "__main__":
    main()
