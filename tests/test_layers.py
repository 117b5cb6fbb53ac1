"""The layer check must be able to fail."""

import subprocess
import sys

import pytest
from harness import ROOT


@pytest.mark.parametrize(
    ("file", "included", "allowed"),
    [
        ("src/ir/a.c", '"base/b.h"', True),
        ("src/base/a.c", '"ir/b.h"', False),
        ("src/base/a.c", '"../ir/b.h"', False),
        ("src/text/a.c", "<onnx/b.h>", False),
        ("runtime/a.c", '"tenlo/b.h"', False),
        ("cli/a.c", '"tenlo/b.h"', True),
        ("cli/a.c", '"base/b.h"', False),
        ("src/unlisted/a.c", "<stdio.h>", False),
    ],
)
def test_a_folder_includes_only_earlier_layers(tmp_path, file, included, allowed):
    headers = [f"{folder}/b.h" for folder in ("src/base", "src/ir", "src/onnx", "include/tenlo")]
    for name in [*headers, file]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#include {included}\n" if name == file else "")
    check = [sys.executable, ROOT / "tools/layers.py", tmp_path]
    done = subprocess.run(check, capture_output=True, text=True)
    assert (done.returncode == 0) == allowed
    assert (file in done.stdout) != allowed
