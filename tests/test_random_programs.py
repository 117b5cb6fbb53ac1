"""Properties of generated programs. TENLO_SEEDS=FIRST:END tries others than the usual ones."""

import json
import os
import random
import re

import pytest
from random_programs import INPUTS, program

SEEDS = range(*map(int, os.environ.get("TENLO_SEEDS", "0:4").split(":")))
PASSES = [
    "anf",
    "cse",
    "dce",
    "dead-stores",
    "dead-values",
    "default",
    "flatten",
    "fold-constant",
    "fold-scale",
    "fuse-ops=0",
    "fuse-ops=3",
    "inline",
    "partial-eval",
    "sccp",
]
NUMBER = r"-?\d+\.\d+(?:e[-+]?\d+)?|-?\d+e[-+]?\d+"


def write(tenlo, text, name="program.tl"):
    (tenlo.folder / name).write_text(text)
    return name


def assert_prints_alike(got, want, why):
    """Reals may differ in their last digits, since some passes and all kernels reorder sums."""
    assert re.sub(NUMBER, "_", got) == re.sub(NUMBER, "_", want), why
    reals = [[float(real) for real in re.findall(NUMBER, text)] for text in (got, want)]
    assert reals[0] == pytest.approx(reals[1], rel=1e-4, abs=1e-4), why


@pytest.mark.parametrize("seed", SEEDS)
def test_a_printed_program_parses_back_to_an_equal_one(tenlo, seed):
    source = write(tenlo, program(seed))
    tenlo("opt", source, "--passes", "", "-o", "printed.tl")
    tenlo("check", "printed.tl", "--as-written")
    tenlo("diff", source, "printed.tl")


@pytest.mark.parametrize("seed", SEEDS)
def test_only_names_make_no_difference_to_the_hash(tenlo, seed):
    text, renamed = program(seed), program(seed, reuses_names=True)
    assert text != renamed
    changed = text.replace("i + 1", "i + 2")
    files = [write(tenlo, each, f"{i}.tl") for i, each in enumerate([text, renamed, changed])]
    hashes = [json.loads(tenlo("check", file, "--json").stdout)["hash"] for file in files]
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize("seed", SEEDS)
def test_passes_keep_a_program_well_formed_and_its_results_equal(tenlo, seed):
    source, inputs = write(tenlo, program(seed)), INPUTS[seed % len(INPUTS)]
    want = tenlo("run", source, "--interpret", *inputs).stdout
    mixed = ",".join(random.Random(seed).sample(PASSES, 6))
    for passes in [*PASSES, mixed]:
        tenlo("opt", source, "--passes", passes, "--verify-each", "-o", "after.tl")
        assert_prints_alike(tenlo("run", "after.tl", "--interpret", *inputs).stdout, want, passes)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_compiled_code_agrees_with_the_interpreter(tenlo, seed):
    source = write(tenlo, program(seed))
    for inputs in INPUTS:
        want = tenlo("run", source, "--interpret", *inputs).stdout
        assert_prints_alike(tenlo("run", source, *inputs).stdout, want, inputs)
