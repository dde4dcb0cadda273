"""The header is found under titles, or the message names `csv.header`."""

import pytest

from support.process import FAILED, Tenon
from support.rows import Record, pick
from support.specs import Spec

from .reading import CLEAN, load, output

SEMICOLONS = CLEAN.replace(",", ";")
DEPOTS = [("7", "Café Müller"), ("8", "São Paulo")]
TITLED = {
    "one cell": ("Depots\n", CLEAN),
    "padded": ("Depots,,\n", CLEAN),
    "blank line": ("Depots\nMarch 2031\n\n", CLEAN),
    "two lines above semicolons": ("Depots of the north\nMarch 2031\n", SEMICOLONS),
    "a date": ("Depots as of 04.03.2031\n", SEMICOLONS),
    "a date with a comma": ("Depots, March 4\n", CLEAN),
    "many commas": ("Depots, by site, rent, and zone\n", CLEAN),
    "commas above semicolons": ("Depots, north, 2031\nSource: office, survey\n", SEMICOLONS),
    "quoted": ('"Depots, north, 2031"\n', CLEAN),
    "marked": ("# Depots, north; all, of, them\n" * 60, CLEAN),
}


@pytest.mark.parametrize("case", TITLED)
def test_a_plain_title_is_skipped_with_a_warning(tenon: Tenon, case: str) -> None:
    title, rows = TITLED[case]
    run = load(tenon, title + rows)
    assert f"line {title.count(chr(10)) + 1}, under a title; `csv.header`" in run.stderr
    assert pick(output(tenon), "depot_id", "site_name") == DEPOTS


def test_a_header_that_is_named_needs_no_warning(tenon: Tenon) -> None:
    assert "warning" not in load(tenon, "Depots\n\n" + CLEAN, header=3).stderr
    assert pick(output(tenon), "depot_id", "site_name") == DEPOTS


@pytest.mark.parametrize("columns", [None, {"country_code": "string", "2030": "long"}], ids=str)
def test_years_under_the_details_of_a_download_are_a_header(
    tenon: Tenon, columns: Spec | None
) -> None:
    lines = [
        '\ufeff"Origin","Yearly depot figures",',
        "",
        '"Revised","2031-03-04",',
        "",
        '"Country Name","Country Code","Measure","2029","2030",',
        '"Korea, South","KOR","Depots, total","","12",',
    ]
    load(tenon, "".join(f"{line}\r\n" for line in lines[:-1]) + lines[-1], columns)
    (record,) = output(tenon)
    assert (record["Country Name"], int(record["2030"])) == ("Korea, South", 12)


def test_a_doubtful_title_is_refused_until_the_header_is_named(tenon: Tenon) -> None:
    content = "name\nSmith, Jo\nJones, Al\n"
    assert "csv.header" in load(tenon, content, status=FAILED).errors
    load(tenon, content, header=2)
    assert output(tenon) == [{"Smith": "Jones", "Jo": "Al"}]


@pytest.mark.parametrize("title", ["Where,,Cost", "Exported,2031-03-04,Jo", "Depots,2031,north"])
def test_a_line_that_may_be_a_title_above_words_is_refused(tenon: Tenon, title: str) -> None:
    content = f"{title}\n{CLEAN}"
    assert "csv.header" in load(tenon, content, status=FAILED).errors
    load(tenon, content, header=2)
    assert pick(output(tenon), "depot_id", "site_name") == DEPOTS


def test_a_row_of_numbers_under_a_title_is_not_taken_for_the_header(tenon: Tenon) -> None:
    assert "csv.header" in load(tenon, "Depots\n7,1,2\n8,3,4\n", status=FAILED).errors


@pytest.mark.parametrize(
    ("content", "first"),
    [
        (",zone,rent\n0,north,12\n1,south,13\n", {"column1": "0", "zone": "north", "rent": "12"}),
        ("zone,2030,2031\nnorth,1,2\n", {"zone": "north", "2030": "1", "2031": "2"}),
        ("id,zone,note\n7,,\n8,south,new\n", {"id": "7", "zone": None, "note": None}),
        ("zone\nnorth\nsouth\n", {"zone": "north"}),
        ("#,zone\n1,north\n", {"#": "1", "zone": "north"}),
        ("id, zone\n7, north\n", {"id": "7", "zone": "north"}),
    ],
    ids=["unnamed index", "years", "sparse row", "one column", "number sign", "spaces"],
)
def test_a_first_line_that_is_no_title_is_the_header(
    tenon: Tenon, content: str, first: Record
) -> None:
    assert "warning" not in load(tenon, content).stderr
    assert output(tenon)[0] == first


def test_a_header_cell_may_span_lines_under_a_title(tenon: Tenon) -> None:
    load(tenon, 'Depots,\nid,"site\nname"\n7,north\n', {"id": "long"})
    assert output(tenon) == [{"id": 7, "site\nname": "north"}]


def test_a_row_that_holds_a_missing_columns_name_is_not_the_header(tenon: Tenon) -> None:
    run = load(tenon, "key,value\nid,1\nzone,2\n", {"id": "string"}, FAILED)
    assert "no column `id`" in run.errors


def test_a_header_that_holds_values_may_be_a_row(tenon: Tenon) -> None:
    content = "north,120\nsouth,12\n"
    assert "csv.header" in load(tenon, content).stderr
    assert "warning" not in load(tenon, content, header=False).stderr
    assert pick(output(tenon), "column1") == [("north",), ("south",)]


@pytest.mark.parametrize(
    "content",
    [
        "Table 1;;;\nDepots: north; months; size;\nSurvey;;;\n;;small;large\n2031;Jan;3;4\n",
        "id,zone\nab,north,x,y\ncd,south,z,w\n",
    ],
    ids=["a title that spills into cells", "a short header"],
)
def test_a_full_line_is_not_the_header_for_its_width_alone(tenon: Tenon, content: str) -> None:
    assert "csv.header" in load(tenon, content, status=FAILED).errors


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("id;name;;;\n1;ann;;;\n2;bob;;;\n\n;;;;Source: registry\n", "id"),
        ("name,city,,\nann,rome,,\nbob,,,\ncy,oslo,moved,\n", "name"),
        ("path\na\nb\nx;y;z\n", "path"),
        ("name,2fa\nann,yes\nbob,no\ncy,no\n", "name"),
        ("#name,tags\nann,a|b|c\nbob,d|e|f\ncy,g|h|i\n", "#name"),
    ],
    ids=["empty columns", "a note", "one column", "a digit in a name", "a marked header"],
)
def test_a_header_and_its_rows_are_not_taken_for_titles(
    tenon: Tenon, content: str, first: str
) -> None:
    load(tenon, content)
    assert [next(iter(record)) for record in output(tenon)] == [first] * 3
