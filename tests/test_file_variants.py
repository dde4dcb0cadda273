"""Files as people save them give the clean file's result, or a message with the key to set."""

import gzip
from collections.abc import Callable
from decimal import Decimal

import pytest

from support.process import BAD_SPEC, FAILED, REFUSED, Run, Status, Tenon
from support.rows import Record, jsonl, pick, read_file
from support.specs import ZONE, Spec, from_files, step, table

CLEAN = "depot_id,site_name,rent\n7,Café Müller,12.50\n8,São Paulo,1250.00\n"
COLUMNS = {"depot_id": "long", "site_name": "string", "rent": "decimal(8,2)"}
SEMICOLONS = CLEAN.replace(",", ";")
EXCEL = "Depots;;\n;;\n" + SEMICOLONS.replace("depot_id;site_name", "Depot ID;Site Name")

SAVED: dict[str, str | bytes] = {
    "mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode("cp1252")),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Depots\n" + CLEAN,
    "title with commas": "Depots, north, 2031\n" + SEMICOLONS,
    "export details": "Exported,2031-03-04,\nBy,Jo,\n\n" + CLEAN,
    "group names": "Where,,Cost\n" + CLEAN,
    "header case": CLEAN.replace("depot_id,site_name,rent", " DEPOT_ID ,Site_Name,Rent"),
    "excel": EXCEL.replace("\n", "\r\n").encode("cp1252"),
}


def load(
    tenon: Tenon,
    content: str | bytes,
    columns: Spec | None = None,
    status: Status = 0,
    name: str = "rows.csv",
    **csv: object,
) -> Run:
    tenon.write(f"in/{name}", content)
    return tenon.run(from_files(table(name, "rows.jsonl", columns=columns), csv=csv), status)


def output(tenon: Tenon) -> list[Record]:
    return read_file(tenon.folder / "out/rows.jsonl")


def join(tenon: Tenon, depots: str | bytes, *keys: object, **settings: object) -> Run:
    tenon.write("depots.csv", depots)
    tenon.write("in/rows.jsonl", jsonl(*({"depot_id": key} for key in keys)))
    depot = step(**({"source": "depots.csv"} | settings))
    return tenon.run(from_files(table("rows.jsonl", "rows.jsonl", depot)))


@pytest.mark.parametrize("typed", [True, False], ids=["typed", "untyped"])
@pytest.mark.parametrize("saved", SAVED)
def test_a_saved_csv_reads_as_the_clean_one(tenon: Tenon, saved: str, typed: bool) -> None:
    """The file is both the source and its reference."""
    columns, names = COLUMNS if typed else None, list(COLUMNS)
    reference = {"uri": "in/rows.csv", "columns": columns}
    depot = step(reference, on={"depot_id": "depot_id"}, select=names[1:])
    spec = from_files(table("rows.csv", "out.csv", depot, columns=columns, columnFilter=names))
    tenon.write("in/rows.csv", SAVED[saved])
    tenon.run(spec)
    assert (tenon.folder / "out/out.csv").read_text().splitlines() == [
        "depot_id,site_name,rent,depot.site_name,depot.rent",
        "7,Café Müller,12.50,Café Müller,12.50",
        "8,São Paulo,1250.00,São Paulo,1250.00",
    ]


@pytest.mark.parametrize("rows_before", [0, 60_000])
def test_windows_1252_is_read_with_one_warning(tenon: Tenon, rows_before: int) -> None:
    content = ("note\n" + "plain text\n" * rows_before + "£5\n").encode("cp1252")
    (warning,) = (line for line in load(tenon, content).stderr.splitlines() if "warning" in line)
    assert all(part in warning for part in ("rows.csv", "windows-1252", "csv.encoding"))
    assert output(tenon)[rows_before:] == [{"note": "£5"}]
    assert "warning" not in load(tenon, content, encoding="windows-1252").stderr


@pytest.mark.parametrize("rows_between", [0, 60_000])
@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")], ids=" then ".join)
def test_a_file_of_two_encodings_is_refused(
    tenon: Tenon, encodings: tuple[str, str], rows_between: int
) -> None:
    first, last = ("Café Müller\n".encode(encoding) for encoding in encodings)
    content = b"note\n" + first + b"plain text\n" * rows_between + last
    assert "one encoding" in load(tenon, content, status=FAILED).errors


@pytest.mark.parametrize(
    ("encoding", "city"),
    [("windows-1251", "Москва"), ("windows-1250", "Łódź"), ("shift_jis", "東京都のカフェ")],
)
def test_another_code_page_is_refused_until_it_is_named(
    tenon: Tenon, encoding: str, city: str
) -> None:
    content = f"id,city\n1,{city}\n".encode(encoding)
    assert "csv.encoding" in load(tenon, content, status=FAILED).errors
    load(tenon, content, encoding=encoding)
    assert pick(output(tenon), "city") == [(city,)]


@pytest.mark.parametrize("title", ["Depots\n", "Depots,,\n", "Depots\nMarch 2031\n\n"])
def test_a_plain_title_is_skipped_with_a_warning(tenon: Tenon, title: str) -> None:
    run = load(tenon, title + CLEAN)
    assert f"line {title.count(chr(10)) + 1}, under a title; `csv.header`" in run.stderr
    assert pick(output(tenon), "depot_id") == [("7",), ("8",)]


def test_a_doubtful_title_is_refused_until_the_header_is_named(tenon: Tenon) -> None:
    content = "name\nSmith, Jo\nJones, Al\n"
    assert "csv.header" in load(tenon, content, status=FAILED).errors
    load(tenon, content, header=2)
    assert output(tenon) == [{"Smith": "Jones", "Jo": "Al"}]


def test_a_header_that_may_be_a_title_is_warned_of(tenon: Tenon) -> None:
    content = "Where,,Cost\n" + CLEAN
    assert "may be a title; `csv.header`" in load(tenon, content).stderr
    assert "warning" not in load(tenon, content, header=1).stderr


def test_a_header_cell_may_span_lines_under_a_title(tenon: Tenon) -> None:
    content = 'Depots,\nid,"site\nname"\n7,north\n'
    assert "csv.header" in load(tenon, content, status=FAILED).errors
    load(tenon, content, {"id": "long"})
    assert output(tenon) == [{"id": 7, "site\nname": "north"}]


def test_a_row_that_holds_a_missing_columns_name_is_not_the_header(tenon: Tenon) -> None:
    run = load(tenon, "key,value\nid,1\nzone,2\n", {"id": "string"}, FAILED)
    assert "no column `id`" in run.errors


def test_a_reference_is_keyed_in_any_case_under_a_wildcard(tenon: Tenon) -> None:
    join(tenon, "ID,Zone\n7,north\n", 7, select=["*"])
    assert output(tenon) == [{"depot_id": 7, "depot.ID": "7", "depot.Zone": "north"}]


def test_an_exact_name_wins_and_two_near_ones_are_refused(tenon: Tenon) -> None:
    join(tenon, "ID,id,zone\n1,7,north\n", 7)
    assert pick(output(tenon), ZONE) == [("north",)]
    assert "two columns" in load(tenon, "ID,Id\n1,2\n", {"id": "long"}, FAILED).errors


def test_a_column_is_not_respelled_as_one_that_a_step_adds(tenon: Tenon) -> None:
    tenon.write("depots.csv", "id,zone\n7,north\n")
    tenon.write("in/rows.csv", "Depot ID,Zone\n7,own\n")
    second = step("depots.csv", table="again", on={"zone": "zone"}, joinType="left semi")
    steps = step("depots.csv", merge="stream"), second
    tenon.run(from_files(table("rows.csv", "rows.jsonl", *steps)))
    assert output(tenon) == [{"depot_id": "7", "Zone": "own", "zone": "north"}]


def test_later_files_take_the_first_ones_spelling(tenon: Tenon) -> None:
    tenon.write("in/a.csv", "id,zone\n7,north\n")
    tenon.write("in/b.csv", "Depots\nZone;ID\nsouth;8\n")
    tenon.run(from_files(table("*.csv", "rows.jsonl")))
    assert pick(output(tenon), "id", "zone") == [("7", "north"), ("8", "south")]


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
    ],
)
def test_a_number_with_one_meaning_is_read(
    tenon: Tenon, cells: str, decimal: str | None, expected: str
) -> None:
    numbers(tenon, cells, decimal=decimal)
    assert pick(output(tenon), "sum") == [(Decimal(number),) for number in expected.split("|")]


@pytest.mark.parametrize(
    ("cells", "decimal"),
    [
        ("1,234", None),
        ("12,5|1,234", None),
        ("12,5|1.234", None),
        ("1.234|12,5", None),
        ("12,5|12.5", None),
        ("12,5", "."),
        ("12.5", ","),
    ],
)
def test_a_doubtful_number_names_its_line_and_the_key(
    tenon: Tenon, cells: str, decimal: str | None
) -> None:
    errors = numbers(tenon, cells, FAILED, decimal=decimal).errors
    assert f"line {cells.count('|') + 2}" in errors
    assert "csv.decimal" in errors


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


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines_keep_their_records_and_line_numbers(
    tenon: Tenon, encoding: str, ending: str
) -> None:
    content = '{"a":"é"}\n\n{"a":2}\n'.replace("\n", ending)
    load(tenon, content.encode(encoding), name="rows.jsonl")
    assert output(tenon) == [{"a": "é"}, {"a": 2}]
    assert (
        "line 4" in load(tenon, f"{content}{{".encode(encoding), None, FAILED, "rows.jsonl").errors
    )


@pytest.mark.parametrize("word", ["NaN", "-Infinity"])
def test_a_number_that_json_lacks_is_named(tenon: Tenon, word: str) -> None:
    run = load(tenon, f'{{"a": {word}}}\n', None, FAILED, "rows.jsonl")
    assert "JSON has no NaN or Infinity" in run.errors


@pytest.mark.parametrize(("kind", "zone"), [(None, None), ("long", "north")])
def test_a_number_with_leading_zeros_matches_once_the_key_has_a_type(
    tenon: Tenon, kind: str | None, zone: str | None
) -> None:
    source = {"uri": "depots.csv", "columns": kind and {"id": kind}}
    run = join(tenon, "id,zone\n41,north\n", "041", source=source)
    assert pick(output(tenon), ZONE) == [(zone,)]
    assert "warning" not in run.stderr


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
SAVED_SPECS: dict[str, Callable[[str], bytes]] = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-le"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "a tab a level": lambda text: text.replace("  ", "\t").encode(),
    "a tab and spaces": lambda text: text.replace("\n  ", "\n\t").encode(),
    "tabs after colons": lambda text: text.replace(": ", ":\t").encode(),
}


def run_saved(tenon: Tenon, spec: bytes, status: Status = 0) -> Run:
    tenon.write("rows.csv", "größe\n7\n")
    return tenon.spawn(tenon.binary, "run", tenon.write("saved.yaml", spec)).finish(status)


@pytest.mark.parametrize("saved", SAVED_SPECS)
def test_a_saved_spec_reads_as_the_clean_one(tenon: Tenon, saved: str) -> None:
    run = run_saved(tenon, SAVED_SPECS[saved](SPEC))
    assert output(tenon) == [{"größe": 7}]
    assert ("windows-1252" in run.stderr) == (saved == "windows-1252")


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        (f"# Заказы магазина\n{SPEC}".encode("cp1251", "ignore"), "save it as UTF-8"),
        (b"source:\n    csv:\n\tkind: file\n", "spaces, not tabs"),
        (
            SPEC.replace("kind: ", "kind:\u00a0").replace("file\n", "file\n  uri: .\n").encode(),
            "no-break",
        ),
    ],
    ids=["code page", "tabs of unknown width", "no-break space"],
)
def test_a_doubtful_spec_is_refused_with_the_cause(tenon: Tenon, spec: bytes, advice: str) -> None:
    assert advice in run_saved(tenon, spec, REFUSED).errors
