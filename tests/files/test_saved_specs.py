"""A spec is UTF-8 or has a byte order mark, and is indented with spaces."""

import pytest

from support.process import REFUSED, Run, Status, Tenon

from .reading import output

SPEC = """\
# Für das Café
pipeline: p
source:
  kind: file
sink: {type: file, uri: out}
tables:
  - source: rows.csv
    target: rows.jsonl
    columns:
      größe: int
"""
SAVED_SPECS = {
    "mark": SPEC.encode("utf-8-sig"),
    "utf-16": SPEC.encode("utf-16"),
    "crlf": SPEC.replace("\n", "\r\n").encode(),
    "cr": SPEC.replace("\n", "\r").encode(),
    "tabs after colons": SPEC.replace(": ", ":\t").encode(),
}
DOUBTFUL_SPECS = {
    "windows-1252": (SPEC.encode("cp1252"), "save it as UTF-8"),
    "utf-16 unmarked": (SPEC.encode("utf-16-le"), "save it as UTF-8"),
    "ascii in utf-16": ("pipeline: p\n".encode("utf-16-be"), "save it as UTF-8"),
    "a tab a level": (SPEC.replace("  ", "\t").encode(), "spaces, not tabs"),
    "a tab and spaces": (SPEC.replace("\n  ", "\n\t").encode(), "spaces, not tabs"),
    "one tab": (b"source:\n    csv:\n\tkind: file\n", "spaces, not tabs"),
    "no-break space": (
        SPEC.replace("kind: ", "kind:\u00a0").replace("file\n", "file\n  uri: .\n").encode(),
        "no-break",
    ),
}


def run_saved(tenon: Tenon, spec: bytes, status: Status = 0) -> Run:
    tenon.write("rows.csv", "größe\n7\n")
    return tenon.spawn(tenon.binary, "run", tenon.write("saved.yaml", spec)).finish(status)


@pytest.mark.parametrize("saved", SAVED_SPECS)
def test_a_saved_spec_reads_as_the_clean_one(tenon: Tenon, saved: str) -> None:
    assert "warning" not in run_saved(tenon, SAVED_SPECS[saved]).stderr
    assert output(tenon) == [{"größe": 7}]


@pytest.mark.parametrize("saved", DOUBTFUL_SPECS)
def test_a_doubtful_spec_is_refused_with_the_cause(tenon: Tenon, saved: str) -> None:
    spec, advice = DOUBTFUL_SPECS[saved]
    assert advice in run_saved(tenon, spec, REFUSED).errors
