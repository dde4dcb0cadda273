"""A date or time with one meaning is read; otherwise the message gives the pattern."""

import pytest

from support.process import BAD_SPEC, FAILED, Tenon
from support.rows import jsonl, pick

from .reading import load, output


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_dates_and_times_with_one_meaning_are_read(tenon: Tenon, name: str) -> None:
    columns = {"day": "date", "slot": "time", "at": "timestamptz"}
    rows = [
        ("4 Mar 2031", "21:05", "2031-03-04 21:05:00 UTC"),
        ("March 4, 2031", "9:05 PM", "04.03.2031 23:05 +02:00"),
        ("2031-03-04 00:00:00", "9:05:00pm", "2031-3-4 9:05 PM GMT"),
    ]
    csv = "".join(";".join(row) + "\n" for row in [columns, *rows])
    json = jsonl(*(dict(zip(columns, row, strict=True)) for row in rows))
    load(tenon, csv if name == "rows.csv" else json, columns, name=name)
    assert pick(output(tenon), *columns) == [("2031-03-04", "21:05:00", "2031-03-04T21:05:00Z")] * 3


@pytest.mark.parametrize(
    ("kind", "cell", "pattern", "expected"),
    [
        ("date", "02/03/2026", "%d/%m/%Y", "2026-03-02"),
        ("date", "2-3-26", "%m-%d-%y", "2026-02-03"),
        ("timestamp", "2/3/2026 9:05 PM", "%m/%d/%Y %I:%M %p", "2026-02-03T21:05:00"),
    ],
)
def test_a_doubtful_date_names_the_pattern_that_reads_it(
    tenon: Tenon, kind: str, cell: str, pattern: str, expected: str
) -> None:
    content = f"at\n{cell}\n"
    assert f'format: "{pattern}"' in load(tenon, content, {"at": kind}, FAILED).errors
    load(tenon, content, {"at": {"type": kind, "format": pattern}})
    assert output(tenon) == [{"at": expected}]


@pytest.mark.parametrize("pattern", ["dd/MM/yyyy", "%d/%m"])
def test_a_pattern_that_gives_no_date_is_a_spec_error(tenon: Tenon, pattern: str) -> None:
    run = load(tenon, "at\n", {"at": {"type": "date", "format": pattern}}, BAD_SPEC)
    assert "%d/%m/%Y" in run.errors
