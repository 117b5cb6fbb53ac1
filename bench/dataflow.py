"""Times the solver on a generated program, and dead-values beside MLIR's remove-dead-values.

Usage: dataflow.py [BUILD_FOLDER]
Each function has a hundred ops, among them a branch, a loop and two calls. The times are those
that each tool reports for the passes alone. It needs Debian's mlir-22-tools, or MLIR_OPT.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

COMPARED = 200  # functions; mlir-opt takes minutes on a thousand
SIGNS = {"+": "addi", "-": "subi", "%": "remsi"}


def function(number: int, count: int, rng: random.Random) -> tuple[str, str]:
    """The same function in both languages. Its third parameter is dead, as is some of its work."""
    ours = [f"def g{number}(v0: int, v1: int, v2: int) -> int {{"]
    private = "private " if number else ""
    theirs = [f"func.func {private}@g{number}(%v0: i64, %v1: i64, %v2: i64) -> i64 {{"]
    theirs += [f"%c{c} = arith.constant {c} : i64" for c in (0, 1, 7)]
    last = 1
    for i in range(3, 96):
        callee = 2 * number + (1 if i == 30 else 2)
        if i in (30, 60) and callee < count:
            ours.append(f"let v{i} = g{callee}(v{last}, v0, v2);")
            theirs.append(
                f"%v{i} = func.call @g{callee}(%v{last}, %v0, %v2) : (i64, i64, i64) -> i64"
            )
        elif i == 45:
            ours.append(f"let v{i} = if v0 < 7 {{ v0 + 1 }} else {{ v{last} }};")
            theirs += ["%t = arith.cmpi slt, %v0, %c7 : i64", f"%v{i} = scf.if %t -> i64 {{"]
            theirs += ["%a = arith.addi %v0, %c1 : i64", "scf.yield %a : i64 } else {"]
            theirs.append(f"scf.yield %v{last} : i64 }}")
        elif i == 75:
            ours.append(f"let v{i} = for i in 0..v1 with (s = v{last}) {{ s + i }};")
            theirs.append(f"%v{i} = scf.for %i = %c0 to %v1 step %c1 iter_args(%s = %v{last})")
            theirs.append("-> i64 : i64 { %b = arith.addi %s, %i : i64  scf.yield %b : i64 }")
        else:
            sign = rng.choice(list(SIGNS))
            other = "7" if sign == "%" or last == 1 else rng.choice(["1", "v1"])
            ours.append(f"let v{i} = v{last} {sign} {other};")
            operand = other if other == "v1" else f"c{other}"
            theirs.append(f"%v{i} = arith.{SIGNS[sign]} %v{last}, %{operand} : i64")
            if rng.random() < 0.2:
                continue
        last = i
    ours[0] = ours[0] if number else f"pub {ours[0]}"
    return "\n".join([*ours, f"v{last} }}"]), "\n".join([*theirs, f"return %v{last} : i64 }}"])


def seconds(command: list[str], pattern: str, unit: float) -> float:
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    if not (found := re.search(pattern, done.stderr)):
        sys.exit(f"{command[0]} reported no time:\n{done.stderr}")
    return unit * float(found[1])


def main() -> None:
    build = Path(sys.argv[1] if len(sys.argv) > 1 else "build")
    mlir = os.environ.get("MLIR_OPT", "mlir-opt-22")
    print(f"{'functions':>10}{'range,live s':>15}{'dead-values s':>15}{'mlir-opt s':>12}")
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "program.tl"), Path(folder, "program.mlir")
        solve, root = f"{folder}/solve", Path(__file__).resolve().parents[1]
        sources = [f"{root}/bench/solve.c", f"-I{root}/include", f"{build}/libtenlo.a"]
        subprocess.run(["cc", *sources, "-lm", "-pthread", "-ldl", "-o", solve], check=True)
        for count in (COMPARED, 1000, 10_000):
            rng = random.Random(0)
            texts = [function(number, count, rng) for number in range(count)]
            ours.write_text("\n".join(text for text, _ in texts))
            theirs.write_text("\n".join(text for _, text in texts))
            row = f"{count:10}"
            took = seconds([solve, str(ours), "range,live"], r"([\d.]+) s", 1)
            row += f"{took:15.3f}"
            command = [str(build / "tenlo"), "opt", str(ours), "-o", f"{folder}/out.tl"]
            command += ["--passes", "dead-values", "--time-passes"]
            row += f"{seconds(command, r'([0-9.]+) ms +dead-values', 1e-3):15.3f}"
            if count == COMPARED:
                command = [mlir, str(theirs), "--remove-dead-values", "--mlir-disable-threading"]
                command += ["--mlir-timing", "-o", os.devnull]
                row += f"{seconds(command, r'([0-9.]+) [(].*RemoveDeadValues', 1):12.2f}"
            print(row, flush=True)


if __name__ == "__main__":
    main()
