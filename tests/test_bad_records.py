"""A bad record stops the run and is located, or goes to the dead letters. It is never skipped."""

import re

import pytest

from support.lake import Lake
from support.process import FAILED, Tenon
from support.rows import parse_jsonl, read_file
from support.specs import PARCEL_COLUMNS, Spec, from_files, table

BAD_LINE = 37
DEAD_LETTERS = {"deadLetter": {"uri": "rejected.jsonl"}}
BAD_RECORDS: dict[str, tuple[str, bytes, Spec | None]] = {
    "broken JSON": ("jsonl", b'{"id": 4711, "depot_id": ', None),
    "broken JSON in an unread member": ("jsonl", b'{"id": 4711, "x": [1,]}', PARCEL_COLUMNS),
    "not an object": ("jsonl", b"[4711]", None),
    "invalid UTF-8": ("jsonl", b'{"id": 4711, "note": "\xff"}', None),
    "fraction in an integer": ("jsonl", b'{"id": 4711, "depot_id": 1.9}', PARCEL_COLUMNS),
    "integer too large": (
        "jsonl",
        b'{"id": 4711, "depot_id": 1' + b"0" * 19 + b"}",
        PARCEL_COLUMNS,
    ),
    "text in an integer": ("csv", b"4711,seven", PARCEL_COLUMNS),
    "too many cells": ("csv", b"4711,7,7", None),
}


def with_bad_record(tenon: Tenon, case: str) -> tuple[Spec, list[int]]:
    """Returns the spec, and the ids of the good records."""
    extension, bad, columns = BAD_RECORDS[case]
    pattern = b"%d,7" if extension == "csv" else b'{"id": %d, "depot_id": 7}'
    ids = list(range(100, 150))
    lines = [b"id,depot_id"] * (extension == "csv") + [pattern % number for number in ids]
    lines.insert(BAD_LINE - 1, bad)
    tenon.write(f"in/monday.{extension}", b"\n".join(lines) + b"\n")
    return from_files(table(f"monday.{extension}", "parcels.jsonl", columns=columns)), ids


def is_located(text: str) -> bool:
    return "monday." in text and re.search(rf"\b{BAD_LINE}\b", text) is not None


@pytest.mark.parametrize("case", BAD_RECORDS)
def test_a_bad_record_stops_the_run_with_its_file_and_line(tenon: Tenon, case: str) -> None:
    spec, _ = with_bad_record(tenon, case)
    errors = tenon.run(spec, FAILED).errors
    assert is_located(errors), errors
    assert "deadLetter" in errors
    assert not (tenon.folder / "out/parcels.jsonl").exists()


@pytest.mark.parametrize("case", BAD_RECORDS)
def test_a_dead_letter_holds_the_record_and_its_place(tenon: Tenon, case: str) -> None:
    spec, ids = with_bad_record(tenon, case)
    tenon.run(spec | DEAD_LETTERS)
    assert [int(r["id"]) for r in read_file(tenon.folder / "out/parcels.jsonl")] == ids
    letters = (tenon.folder / "rejected.jsonl").read_text()
    assert len(parse_jsonl(letters)) == 1
    assert is_located(letters), letters
    assert case == "invalid UTF-8" or "4711" in letters


def test_a_row_without_its_primary_key_is_never_upserted(tenon: Tenon, lake: Lake) -> None:
    tenon.write("in/monday.csv", "id,depot_id\n1,7\n,4711\n")
    parcels = table("monday.csv", "parcel", columns=PARCEL_COLUMNS, primaryKey=["id"])
    spec = from_files(parcels, sink=lake.sink)
    assert "`id`" in tenon.run(spec, FAILED).errors
    tenon.run(spec | DEAD_LETTERS)
    assert lake.rows("parcel") == [(1, 7)]
    assert "4711" in (tenon.folder / "rejected.jsonl").read_text()
