"""A file has one decimal mark. A number that could mean two things is refused."""

from decimal import Decimal

import pytest

from support.process import FAILED, Run, Status, Tenon
from support.rows import pick
from support.specs import ZONE

from .reading import join, load, output, reading


def numbers(tenon: Tenon, cells: str, status: Status = 0, **csv: object) -> Run:
    content = "id;sum\n" + "".join(f"1;{cell}\n" for cell in cells.split("|"))
    return load(tenon, content, {"sum": "decimal(12,3)"}, status, **csv)


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        ("3|12,50|-0,125|1234,567", None, "3|12.5|-0.125|1234.567"),
        ("1.234,5|1\u00a0234,5|1.234.567", None, "1234.5|1234.5|1234567"),
        ("1,234.5|\u221212.5|1'234.5|1,234,567", None, "1234.5|-12.5|1234.5|1234567"),
        ("1,234|1.234", ",", "1.234|1234"),
        ("1,234|1.234", ".", "1234|1.234"),
        ("12,5|1,234|1.234", None, "12.5|1.234|1234"),
        ("1,234|1.234|12,5", None, "1.234|1234|12.5"),
        ("1,234|1.234|12.5", None, "1234|1.234|12.5"),
        ("1.234|0.125", None, "1.234|0.125"),
    ],
)
def test_a_number_with_one_meaning_is_read(
    tenon: Tenon, cells: str, decimal: str | None, expected: str
) -> None:
    numbers(tenon, cells, decimal=decimal)
    assert pick(output(tenon), "sum") == [(Decimal(number),) for number in expected.split("|")]


@pytest.mark.parametrize(
    ("cells", "decimal"),
    [("1,234", None), ("999|1.234", None), ("12,5|12.5", None), ("12,5", "."), ("12.5", ",")],
)
def test_a_doubtful_number_names_its_line_and_the_key(
    tenon: Tenon, cells: str, decimal: str | None
) -> None:
    errors = numbers(tenon, cells, FAILED, decimal=decimal).errors
    assert f"line {cells.count('|') + 2}" in errors
    assert "csv.decimal" in errors


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_point_is_the_decimal_mark_outside_semicolon_files(tenon: Tenon, delimiter: str) -> None:
    content = "id,sum\n1,1.234\n2,999\n".replace(",", delimiter)
    load(tenon, content, {"sum": "double"})
    assert pick(output(tenon), "sum") == [(Decimal("1.234"),), (999,)]


def test_a_point_before_three_zeros_is_doubtful_in_an_integer_column(tenon: Tenon) -> None:
    content = "id,count\n1,1.000\n"
    assert "csv.decimal" in load(tenon, content, {"count": "long"}, FAILED).errors
    load(tenon, content, {"count": "long"}, decimal=",")
    assert pick(output(tenon), "count") == [(1000,)]


def test_only_a_declared_number_shows_the_mark(tenon: Tenon) -> None:
    content = "count;rent\n1.234;12,5\n"
    assert "csv.decimal" in load(tenon, content, {"count": "double"}, FAILED).errors
    load(tenon, content, {"count": "long", "rent": "double"})
    assert output(tenon) == [{"count": 1234, "rent": Decimal("12.5")}]


def test_the_mark_may_show_far_below_a_doubtful_number(tenon: Tenon) -> None:
    content = "note;sum\na;1.234\n" + f"{'x' * 1000};999\n" * 900 + "b;12,5\n"
    load(tenon, content, {"sum": "double"})
    assert pick(output(tenon), "sum") == [(1234,), *[(999,)] * 900, (Decimal("12.5"),)]


def test_each_file_has_its_own_mark(tenon: Tenon) -> None:
    tenon.write("in/a.csv", "id;sum\n1;1.250\n2;0,5\n")
    tenon.write("in/b.csv", "id;sum\n3;1.250\n4;0.5\n")
    tenon.run(reading("*.csv", {"sum": "double"}))
    assert [float(record["sum"]) for record in output(tenon)] == [1250, 0.5, 1.25, 0.5]


@pytest.mark.parametrize(("kind", "zone"), [(None, None), ("long", "north")])
def test_a_number_with_leading_zeros_matches_once_the_key_has_a_type(
    tenon: Tenon, kind: str | None, zone: str | None
) -> None:
    source = {"uri": "depots.csv", "columns": kind and {"id": kind}}
    run = join(tenon, "id,zone\n41,north\n", "041", source=source)
    assert pick(output(tenon), ZONE) == [(zone,)]
    assert "warning" not in run.stderr


def test_a_padded_null_is_null_where_a_padded_number_is_a_number(tenon: Tenon) -> None:
    load(tenon, "id\tcount\n1\t83 \n2\t: \n", {"count": "long"}, name="rows.tsv", null=":")
    assert pick(output(tenon), "count") == [(83,), (None,)]


@pytest.mark.parametrize(
    "content",
    [
        'sum,count\n1.234,1\n"1,5",2\n',
        "sum;count\n1.234;1\n1,5;2\n2.5;3\n",
        "sum;count\n1.234;1\n2;1,5\n",
    ],
    ids=["commas", "both marks", "in an integer column"],
)
def test_a_stray_decimal_comma_makes_no_thousands(tenon: Tenon, content: str) -> None:
    errors = load(tenon, content, {"sum": "double", "count": "long"}, FAILED).errors
    assert "line 2" in errors
    assert "csv.decimal" in errors
