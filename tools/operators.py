"""Writes the table of docs/operators.md from src/ops/ops.def."""

import re
import sys
from pathlib import Path

import onnx

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/operators.md"
MARK = "<!-- tools/operators.py writes all that follows. -->\n"
ROW = re.compile(r'^OP\((\w+),[^A-Z]*(?:MANY[^A-Z]*)*(\w+), *(\w+)\((\w+).*"(.*)"\)$', re.MULTILINE)
TYPES = {
    "SEQUENCE": "sequences, optionals",
    "ANY": "any",
    "NUMBER": "numbers",
    "REAL": "reals",
    "INTEGER": "integers",
    "BOOL": "bool",
}
# The importer reads these itself.
IMPORTER = re.compile(r'op_type, "(\w+)"')


def definition(kind: str, first_argument: str) -> str:
    return f"formula, {first_argument.lower()}" if kind == "FORMULA" else kind.lower()


def generated() -> str:
    standard: dict[str, set[str]] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            standard.setdefault(schema.name, set()).update(schema.attributes)
    table = (ROOT / "src/ops/ops.def").read_text()
    rows = ROW.findall(table)
    if len(rows) != table.count("\nOP("):
        sys.exit("src/ops/ops.def has a row that this script cannot read")
    lines = [
        "",
        "## Table",
        "",
        "| Operator | First input | Definition | Attributes |",
        "|---|---|---|---|",
    ]
    for name, takes, kind, argument, attributes in sorted(rows):
        if name in standard:
            known = ", ".join(sorted(standard.pop(name).intersection(attributes.split())))
            lines.append(f"| {name} | {TYPES[takes]} | {definition(kind, argument)} | {known} |")
    sources = "".join(path.read_text() for path in (ROOT / "src/onnx").glob("*.c"))
    imported = standard.keys() & IMPORTER.findall(sources)
    lines += ["", f"The importer itself handles {', '.join(sorted(imported))}.", ""]
    microsoft = sorted(name.removeprefix("Ms") for name, *_ in rows if name.startswith("Ms"))
    lines += ["## Of com.microsoft", "", ", ".join(microsoft) + ".", ""]
    lines += ["## Not supported", "", ", ".join(sorted(standard.keys() - imported)) + ".", ""]
    return "\n".join(lines)


def current_page() -> str:
    page = PAGE.read_text()
    return page[: page.index(MARK)] + MARK + generated()


if __name__ == "__main__":
    PAGE.write_text(current_page())
