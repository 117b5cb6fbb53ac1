"""`tenlo arith`: its answers, its messages and its handling of lines."""

import itertools
import re
import subprocess

import pytest
from harness import ROOT

# Each row is a query, `=>` and the exact answer.
ANSWERS = {
    "simplify": """
        x//6*6 + x//3%2*3 + x%3 => x
        (i*n + j) // n given 0 <= j < n => i
        b*s*384 // (b*12) given b > 0 => s*32
        b*s*384 // (b*12) given b >= 0 => b*s*384 // (b*12)
        ((((h-1)//2+1-1)//2+1-1)//2+1-1)//2+1 => (h + 15) // 16
        (h + 6 - 7)//2 + 1 >= 1 => h >= 1
        min(s, 512) == s or min(s, 512) == 1 => s <= 512
        min(s, 512) given min(s, 512) == s or min(s, 512) == 1 => s
        select(n == 1, m, n) => select(n == 1, m, n)
        select(n == 1, m, n) given n == m or n == 1 => m
        max(n + -9223372036854775808, 0) given 0 <= n <= 1000 => 0
        (r // ((h-2)*w)*(h-2) + r // w % (h-2))*w + r % w given h > 2 and w > 0 => r
        8*o + i < 192 given 0 <= i < 8 => o <= 23
        (x + i) % v given v > 0 and x % v == 0 and 0 <= i < v => i
        n // 2 + (n + 1) // 2 => n
        min(n, 4) + max(n - 4, 0) => n
        min(min(n, 408), 384) => min(n, 384)
        n // t + select(n % t != 0, 1, 0) given t > 0 => (n - 1) // t + 1
        select(i < 0, i + n, i) given -n <= i < n => i % n
        truncmod(truncmod(x, 24) + 24, 24) => x % 24
        truncdiv(x, -4) given x <= 0 and x > -4 => 0
        truncmod(x, n) given x >= 0 and n > 0 => x % n
        b*s*384 % (b*12) + x % b % b => x % b
        (x - y) // 8 given y <= x < z <= y + 8 => 0
        select(x > 4, x + 1, 5) => max(x + 1, 5)
        x < 5 and y > 0 and x < 3 => y >= 1 and x <= 2
        b*w == b*h*w given b > 0 and w > 0 => h == 1
        b*w == b*h*w given b > 0 and w >= 0 => w == w*h
        x // -1 + x % -1 => x*-1
        99999999999999999999999999 + x - 99999999999999999999999998 => x + 1
        x*9223372036854775807*4 => x*9223372036854775807*4
        x // 0 => x // 0
    """,
    "prove": """
        a < d given a < b and b <= c and c < d + 1 => true
        0 <= 2*o + k - 1 < h given max(0, 1 - 2*o) <= k < min(3, h + 1 - 2*o) => true
        (c*h + y)*w + x < n*h*w given 0 <= c < n and 0 <= y < h and 0 <= x < w => true
        (c*h + y)*w + x < n*h*w given 0 <= c < n and 0 <= y < h and 0 <= x <= w => unknown
        o*t + i < n given t > 0 and 0 <= o < n // t and 0 <= i < t => true
        o*n // a < n given n > 0 and 0 <= o < a => true
        3*x + 5*y == 7 given x >= 0 and y >= 0 => false
        x*x >= 0 => true
        a % n + min(a, c) == b % n + min(c, b) given a == b => true
        x // 24 >= truncdiv(x, 24) => unknown
        n // n == 1 => unknown
        x // n == 0 and x % n == x given n == 0 => unknown
        x == 5 given 1 < x < 1 => true
    """,
    "bound": """
        (n + 3) // 4*4 - n => 0 3
        o*2 + r given 0 <= o < (n - 3) // 2 + 1 and 0 <= r < 3 and n <= 9 => 0 8
        select(i < 3, 3 - i, i - 3) given 0 <= i < 10 => 0 6
        x % -5 => -4 0
        x*4 given 0 <= x <= 9223372036854775807 => 0 inf
        x => -inf inf
    """,
    "modular": """
        (2*h + 1)*(2*w + 1)*12 => 24 12
        x + 1 given x % 4 == 1 and x % 6 == 3 => 12 10
        x*12 % 4 - 3 => 0 -3
        x => 1 0
    """,
}

# Wrong answers that TVM has shipped, with the right ones.
TVM_FAULTS = {
    "simplify": """
        (truncdiv(x + 1073741826, 3) - 357913942)*1536 given x == 0 => 0
        ceildiv(n, 10) given n == 24 => 3
        8*x + y - z < 16 given 0 <= y < 8 and 0 <= z < 2 => x*8 + y <= z + 15
        i % 20 // 2 * 2 % 4 => i // 2 % 2*2
    """,
    "prove": """
        2*a + 2*b + 2*c - 1 < -d given {abcd} => unknown
        144115188075855872 >= (n + 63) // 64 given 0 <= n <= 9223372036854775806 => true
    """.format(abcd=" and ".join(f"-167772160 <= {v} < 335544320" for v in "abcd")),
    "bound": "(320*n + 255) % 256 => 63 255",
}


def answer(tenlo, verb, data, status=0):
    (path := tenlo.folder / "queries").write_bytes(data.encode() if type(data) is str else data)
    with path.open() as queries:
        return tenlo("arith", verb, stdin=queries, status=status)


def assert_answers(tenlo, verb, rows):
    queries = [query for query, _ in rows]
    answers = answer(tenlo, verb, "\n".join(queries)).stdout.splitlines()
    assert list(zip(queries, answers, strict=True)) == rows


@pytest.mark.parametrize(
    ("verb", "table"),
    [*ANSWERS.items(), *TVM_FAULTS.items()],
    ids=[*ANSWERS, *(f"tvm-{verb}" for verb in TVM_FAULTS)],
)
def test_answers(tenlo, verb, table):
    rows = [tuple(row.strip().split(" => ")) for row in table.strip().splitlines()]
    assert_answers(tenlo, verb, rows)


def test_the_manuals_examples_are_right(tenlo):
    manual = (ROOT / "docs/analyzer.md").read_text()
    examples = re.findall(r"^\$ tenlo arith (\w+) '(.*)'\n(.*)$", manual, re.MULTILINE)
    assert len(examples) >= 4
    for verb, query, expected in examples:
        assert tenlo("arith", verb, query).stdout == f"{expected}\n"


def flatten(digits, extents):
    pairs = zip(digits, extents, strict=True)
    return "(" * len(digits) + "0" + "".join(f"*{extent} + {digit})" for digit, extent in pairs)


def split(offset, extents):
    return [
        f"{offset} // ({'*'.join([*extents[i + 1 :], '1'])}) % {e}" for i, e in enumerate(extents)
    ]


@pytest.mark.parametrize("shape", ["7 12 8 3", "a b c d", "4 a 6 b", "(a-2) 8 ((b+1)//2)"])
def test_every_transpose_stays_in_range_and_is_undone_by_its_inverse(tenlo, shape):
    extents = shape.split()
    total = "*".join(extents)
    given = " and ".join([*(f"{extent} > 0" for extent in extents), f"0 <= x < {total}"])
    round_trips, ranges = [], []
    for order in itertools.permutations(range(len(extents))):
        moved, digits = [extents[i] for i in order], split("x", extents)
        offset = flatten([digits[i] for i in order], moved)
        digits = split(offset, moved)
        back = flatten([digits[order.index(i)] for i in range(len(order))], extents)
        round_trips.append((f"{back} given {given}", "x"))
        ranges.append((f"0 <= {offset} < {total} given {given}", "true"))
    assert_answers(tenlo, "simplify", round_trips)
    assert_answers(tenlo, "prove", ranges)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("x + < 1", "column 5: expected an operand, found '<'"),
        ("(x < 1", "column 7: expected ')', found the end"),
        ("x / 2 < 1", "column 3: division is written '//'"),
        ("x = 1", "column 3: expected an operator, found '='"),
        ("x < 1.5", "column 6: expected an operator, found '.'"),
        ("x < 0x10", "column 5: malformed number '0x10'"),
        ("é\u22121 < 2", "column 2: expected an operator, found '\u2212'"),
        ("f(x) < 1", "column 1: unknown function 'f'"),
        ("min(x) < 1", "column 6: expected ',', found ')'"),
        ("(x < 1) + 1 < 2", "column 1: expected an integer, found a condition"),
        ("x < 1 given x", "column 13: expected a condition, found an integer"),
        ("x + 1", "column 1: expected a condition, found an integer"),
        ("x <\0 1", "column 4: a NUL byte; the input must be UTF-8 text"),
        pytest.param("(" * 9999, "column 202: nested more than 200 deep", id="deep"),
    ],
)
def test_a_malformed_query_is_placed_and_the_others_answered(tenlo, query, message):
    done = answer(tenlo, "prove", f"1 < 2\n{query}\n2 < 1\n", status=1)
    assert done.stdout == "true\nerror\nfalse\n"
    assert done.stderr == f"tenlo arith: line 2, {message}\n"


@pytest.mark.parametrize(
    "text",
    [
        "x + 1 - 1\n\n2*3",
        "x + 1 - 1\r\n\r\n2*3\r\n",
        "x + 1 - 1\r\r2*3\r",
        "\ufeffx\t+\u00a01 - 1\n \t\n  2*3  \n",
        pytest.param("x" + " + 1 - 1" * 9999 + "\n\n2*3\n", id="long"),
    ],
)
def test_line_ends_and_spacing_do_not_matter(tenlo, text):
    assert answer(tenlo, "simplify", text).stdout == "x\n\n6\n"


def test_each_line_is_answered_before_the_next_is_read(tenlo):
    with tenlo.start("arith", "bound", stdin=subprocess.PIPE) as process:
        for modulus in (3, 5):
            print(f"x % {modulus}", file=process.stdin, flush=True)
            assert process.stdout.readline() == f"0 {modulus - 1}\n"
    assert process.returncode == 0


def test_a_query_may_begin_with_a_minus(tenlo):
    assert tenlo("arith", "simplify", "-x + 2*x").stdout == "x\n"
    assert tenlo("arith", "simplify", "--", "--x").stdout == "x\n"


@pytest.mark.parametrize("words", [[], ["solve"], ["prove", "--fast"], ["prove", "x", "<", "1"]])
def test_wrong_usage_shows_the_usage(tenlo, words):
    assert "usage: tenlo arith" in tenlo("arith", *words, status=2).stderr


def test_help_names_every_verb(tenlo):
    assert all(f"\n  {verb} " in tenlo("arith", "--help").stdout for verb in ANSWERS)
