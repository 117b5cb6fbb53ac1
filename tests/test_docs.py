"""Runs the commands and the code in the README and the docs.

The blocks of a page run in order, in a scratch folder, with tenlo installed. That folder has
`examples`, and `model.onnx`, `feed.npz` and `program.tl` for a reader's own. What follows a block's
opening fence says what becomes of it:

    sh             runs, and every command must succeed
    console        each `$ ` line runs, and must print what follows it
    python         runs, as one script with the python blocks next to it
    text output    is what the block before it prints
    ANY file=NAME  is saved, for later blocks
    ANY from=PATH  is quoted from that file of the project
    ANY skip       is left alone, as is a block of `text` or of no language

In what is printed or quoted, `...` stands for anything. A block in an HTML comment runs unseen.
"""

import re
import shutil
import textwrap

import numpy as np
import pytest
from harness import BUILD, EXAMPLE, ROOT, succeed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(text):
    """The language, the mark and the content of each block that is not left alone."""
    blocks = []
    for found in re.finditer(r"^( *)```(\S*) *(.*?)\n(.*?)^\1```$", text, re.M | re.S):
        kind, content = (found[2], found[3]), textwrap.dedent(found[4])
        if kind == ("python", "") and blocks and blocks[-1][:2] == kind:
            blocks[-1] = (*kind, blocks[-1][2] + content)
        elif kind[1] != "skip" and kind not in [("", ""), ("text", "")]:
            blocks.append((*kind, content))
    return blocks


def pattern_of(text):
    """It matches `text`, however that is spaced."""
    return ".*?".join(r"\s*".join(map(re.escape, part.split())) for part in text.split("..."))


def assert_prints(printed, shown):
    assert re.fullmatch(pattern_of(shown), printed.strip(), re.S), f"{printed}is not\n{shown}"


def follow(text, folder, env):
    def shell(script):
        # `set -e` alone would pass over a failure in `a && b`.
        stops = re.sub(r"^([^#\n]* && [^#;\n]*[^\\\n#;{])$", r"\1 || exit", script, flags=re.M)
        return succeed("bash", "-e", "-o", "pipefail", "-c", stops, cwd=folder, env=env)

    printed = ""
    for language, mark, content in blocks_of(text):
        match language, *mark.split("=", 1):
            case "sh", "":
                printed = shell(content)
            case "console", "":
                for turn in re.split(r"^\$ ", content, flags=re.M)[1:]:
                    command, shown = re.split(r"(?<!\\)\n", turn, maxsplit=1)
                    assert_prints(shell(command), shown)
            case "python", "":
                printed = succeed("python", "-c", content, cwd=folder, env=env)
            case "text", "output":
                assert_prints(printed, content)
            case _, "file", name:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(content)
            case _, "from", path:
                is_there = re.search(pattern_of(content), (ROOT / path).read_text(), re.S)
                assert is_there, f"{path} lacks\n{content}"
            case _:
                raise AssertionError(f"nothing checks this block:\n{language} {mark}\n{content}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_shows_works(page, tmp_path, installed):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(EXAMPLE, tmp_path / "model.onnx")
    shutil.copy(ROOT / "examples/needs.tl", tmp_path / "program.tl")
    np.savez(tmp_path / "feed.npz", tokens=np.array([[3, 1, 4, 1, 5]]))
    (tmp_path / "build").mkdir()
    (tmp_path / "build/tenlo").symlink_to(BUILD / "tenlo")
    follow(page.read_text(), tmp_path, installed)


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nfalse\ntrue\n```",
        "```sh\nfalse && true\ntrue\n```",
        "```console\n$ echo 1\n2\n```",
        "```python\nprint(1)\n```\n```text output\n2\n```",
        "```c from=examples/needs.c\nint absent;\n```",
        "```c\nint unchecked;\n```",
    ],
)
def test_a_wrong_page_is_noticed(text, tmp_path, installed):
    with pytest.raises(AssertionError):
        follow(text, tmp_path, installed)


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {path}#{anchor}"
