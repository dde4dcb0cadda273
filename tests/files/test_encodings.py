"""Text is UTF-8, or what its byte order mark or `csv.encoding` says. Nothing is guessed."""

import pytest

from support.process import BAD_SPEC, FAILED, Tenon
from support.rows import pick
from support.specs import ZONE

from .reading import DEAD_LETTERS, join, load, output, reading, rejected


@pytest.mark.parametrize(
    ("encoding", "city"),
    [
        ("windows-1252", "Köln"),
        ("windows-1250", "Győr"),
        ("windows-1250", "Třebíč"),
        ("windows-1254", "Muğla"),
        ("macintosh", "Köln"),
        ("windows-1251", "Москва"),
        ("shift_jis", "東京都のカフェ"),
        ("utf-16le", "Köln"),
        ("utf-16be", "Bonn"),
    ],
)
def test_another_code_page_is_refused_until_it_is_named(
    tenon: Tenon, encoding: str, city: str
) -> None:
    content = f"id,city\n1,{city}\n".encode(encoding)
    assert "csv.encoding" in load(tenon, content, status=FAILED).errors
    assert "warning" not in load(tenon, content, encoding=encoding).stderr
    assert output(tenon) == [{"id": "1", "city": city}]


def test_a_reference_in_a_code_page_is_refused_until_it_is_named(tenon: Tenon) -> None:
    depots = "id,zone\n7,Třebíč\n".encode("cp1250")
    assert "csv.encoding" in join(tenon, depots, 7, status=FAILED).errors
    join(tenon, depots, 7, source={"uri": "depots.csv", "csv": {"encoding": "windows-1250"}})
    assert pick(output(tenon), ZONE) == [("Třebíč",)]


def test_an_unknown_code_page_must_be_converted(tenon: Tenon) -> None:
    content = "city\nKöln\n".encode("cp850")
    assert "csv.encoding" in load(tenon, content, status=FAILED).errors
    assert "convert" in load(tenon, content, status=BAD_SPEC, encoding="cp850").errors


def test_only_the_records_that_are_not_utf_8_are_bad_ones(tenon: Tenon) -> None:
    tenon.write("in/rows.csv", "note\nCafé\n".encode() + "£5\n".encode("cp1252") + "€6\n".encode())
    tenon.run(reading("rows.csv") | DEAD_LETTERS)
    assert pick(output(tenon), "note") == [("Café",), ("€6",)]
    assert len(rejected(tenon)) == 1


def test_a_byte_of_a_code_page_is_found_far_into_a_file(tenon: Tenon) -> None:
    content = ("note\n" + "plain text\n" * 60_000 + "£5\n").encode("cp1252")
    errors = load(tenon, content, status=FAILED).errors
    assert "line 60002" in errors
    assert "csv.encoding" in errors


def test_a_header_that_is_not_utf_8_is_no_dead_letter(tenon: Tenon) -> None:
    tenon.write("in/rows.csv", "id,größe\n1,7\n".encode("cp1252"))
    assert "csv.encoding" in tenon.run(reading("rows.csv") | DEAD_LETTERS, FAILED).errors


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_wins_over_the_named_encoding(tenon: Tenon, encoding: str) -> None:
    load(tenon, "city\nKöln\n".encode(encoding), encoding="windows-1252")
    assert output(tenon) == [{"city": "Köln"}]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_json_in_utf_16_needs_a_byte_order_mark(tenon: Tenon, encoding: str) -> None:
    run = load(tenon, '{"a":1}\n'.encode(encoding), None, FAILED, "rows.jsonl")
    assert "save it as UTF-8" in run.errors
