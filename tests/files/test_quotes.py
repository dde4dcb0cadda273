"""A quote in a TSV is text unless it wraps a cell; `csv.quote` says otherwise."""

import pytest

from support.process import BAD_SPEC, FAILED, Run, Status, Tenon
from support.rows import Row, jsonl, pick
from support.specs import TO_FILES, Spec, from_files, table

from .reading import CLEAN, load, output

TITLES = ['"Heroes', "Low", 'Remix 12"', '"Live" at home', '"', 'say "hi"']
UNQUOTED = "id\ttitle\tyear\n" + "".join(f"{n}\t{text}\t1977\n" for n, text in enumerate(TITLES))
SPANNING = 'id\tnote\tyear\n1\t"two\nlines"\t1977\n'


@pytest.mark.parametrize(
    ("name", "csv"),
    [
        ("rows.tsv", {}),
        ("rows.csv", {}),
        ("rows.txt", {"delimiter": "tab"}),
        ("rows.tsv", {"quote": "none"}),
    ],
    ids=["by name", "detected", "by key", "no quotes"],
)
def test_a_stray_quote_in_a_tsv_swallows_no_row(tenon: Tenon, name: str, csv: Spec) -> None:
    load(tenon, UNQUOTED, None, 0, name, **csv)
    assert pick(output(tenon), "title") == [(text,) for text in TITLES]


def test_a_stray_quote_swallows_no_row_of_a_large_tsv(tenon: Tenon) -> None:
    rows = [(f"{number:0300}", TITLES[number % len(TITLES)]) for number in range(10_000)]
    load(tenon, "".join(f"{key}\t{text}\n" for key, text in rows), name="rows.tsv", header=False)
    assert pick(output(tenon), "column1", "column2") == rows


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_tsv_cell_is_quoted_if_its_quote_closes_at_its_end(tenon: Tenon, ending: str) -> None:
    content = '"id"\t"note"\n"1"\t"a\tb"\n2\t"say ""hi"""\n3\t""\n4\t"last"'
    load(tenon, content.replace("\n", ending), name="rows.tsv")
    assert pick(output(tenon), "id", "note") == [
        ("1", "a\tb"),
        ("2", 'say "hi"'),
        ("3", ""),
        ("4", "last"),
    ]


def test_a_tsv_cell_spans_lines_only_once_the_quote_is_named(tenon: Tenon) -> None:
    assert "csv.quote" in load(tenon, SPANNING, None, FAILED, "rows.tsv").errors
    load(tenon, SPANNING, name="rows.tsv", quote='"')
    assert output(tenon) == [{"id": "1", "note": "two\nlines", "year": "1977"}]


@pytest.mark.parametrize(
    ("quote", "line", "cells"),
    [
        ("none", '"a","b', ('"a"', '"b')),
        ("none", '"",x', ('""', "x")),
        ("'", "'a, ''b''\nc',\"d", ("a, 'b'\nc", '"d')),
    ],
)
def test_the_quote_may_be_another_character_or_none(
    tenon: Tenon, quote: str, line: str, cells: Row
) -> None:
    load(tenon, f"left,right\n{line}\n", quote=quote)
    assert pick(output(tenon), "left", "right") == [cells]


@pytest.mark.parametrize("csv", [{"quote": "''"}, {"quote": ";", "delimiter": ";"}], ids=str)
def test_a_quote_that_cannot_work_is_a_spec_error(tenon: Tenon, csv: Spec) -> None:
    assert "quote" in load(tenon, CLEAN, None, BAD_SPEC, **csv).errors


def write(tenon: Tenon, note: str, quote: str, status: Status = 0) -> Run:
    tenon.write("in/rows.jsonl", jsonl({"id": 1, "note": note}))
    rows = table("rows.jsonl", "rows.csv", columns={"id": "long", "note": "string"})
    return tenon.run(from_files(rows, sink=TO_FILES | {"csv": {"quote": quote}}), status)


@pytest.mark.parametrize(
    ("quote", "note", "cell"), [("none", '12" mix', '12" mix'), ("'", "Jo's, 1\"", "'Jo''s, 1\"'")]
)
def test_a_sink_writes_the_named_quote(tenon: Tenon, quote: str, note: str, cell: str) -> None:
    write(tenon, note, quote)
    assert (tenon.folder / "out/rows.csv").read_text() == f"id,note\n1,{cell}\n"


@pytest.mark.parametrize("note", ["a,b", "a\nb", "a\rb"])
def test_a_sink_without_quotes_refuses_a_cell_that_needs_them(tenon: Tenon, note: str) -> None:
    assert "csv.quote" in write(tenon, note, "none", FAILED).errors
    assert not (tenon.folder / "out/rows.csv").exists()
