"""JSON reads in any layout, and `json.records` finds the records in a document."""

import json

import pytest

from support.process import FAILED, REFUSED, Run, Status, Tenon
from support.rows import Record, jsonl, pick
from support.specs import ZONE, Spec

from .reading import DEAD_LETTERS, load, look_up, output, reading, rejected

COLUMNS = {"id": "long", "zone": "string"}
DEPOTS = [{"id": 7, "zone": "north"}, {"id": 8, "zone": 'a "]}" \\'}]
# More than is read at once.
MANY = [{"id": number, "zone": "north " * 500} for number in range(1000)]
LINES = [json.dumps(record) for record in MANY]
LAYOUTS = {
    "one line": "[" + ",".join(LINES) + "]",
    "a record a line": "[" + ",\n".join(LINES) + "]\n",
    "leading commas": "[" + "\n,".join(LINES) + "\n]\n",
    "a long first line": "[" + ",".join(LINES[:-1]) + ",\n" + LINES[-1] + "]",
    "indented": json.dumps(MANY, indent=2),
}


def records(
    tenon: Tenon, content: str, pointer: str, columns: Spec | None = None, status: Status = 0
) -> Run:
    tenon.write("in/rows.json", content)
    return tenon.run(reading("rows.json", columns, json={"records": pointer}), status)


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


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_large_array_reads_in_any_layout(tenon: Tenon, layout: str) -> None:
    load(tenon, LAYOUTS[layout], name="rows.json")
    assert output(tenon) == MANY


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_large_document_reads_in_any_layout(tenon: Tenon, layout: str) -> None:
    content = f'{{"count": 1, "data": {LAYOUTS[layout]}, "next": null}}'
    load(tenon, content, name="rows.json")
    assert output(tenon) == [{"count": 1, "data": MANY, "next": None}]
    records(tenon, content, "/data", COLUMNS)
    assert output(tenon) == MANY


def test_records_are_taken_from_a_document_larger_than_a_record_may_be(tenon: Tenon) -> None:
    padded = json.dumps(DEPOTS[0] | {"padding": "x" * (1 << 20)})
    records(tenon, '{"data":[' + ",".join([padded] * 66) + "]}", "/data", COLUMNS)
    assert output(tenon) == DEPOTS[:1] * 66


@pytest.mark.parametrize(
    ("pointer", "document", "expected"),
    [
        ("/data", {"meta": {"data": [{"id": 1}]}, "note": '"data":[', "data": DEPOTS}, DEPOTS),
        ("/result/rows", {"rows": [{"id": 1}], "result": {"rows": DEPOTS}}, DEPOTS),
        ("/1", [{"page": 1}, DEPOTS], DEPOTS),
        ("/a~1b/größe", {"a/b": {"größe": DEPOTS}}, DEPOTS),
        ("data", {"data": DEPOTS}, DEPOTS),
        ("/data", [{"data": DEPOTS[:1]}, {"data": DEPOTS[1:]}], DEPOTS),
        ("/data", {"data": DEPOTS[0]}, DEPOTS[:1]),
        ("/data", {"data": None}, []),
        ("/data", {"data": []}, []),
    ],
    ids=["decoys", "nested", "index", "escapes", "name", "pages", "object", "null", "empty"],
)
def test_the_pointer_leads_to_the_records(
    tenon: Tenon, pointer: str, document: object, expected: list[Record]
) -> None:
    records(tenon, json.dumps(document), pointer)
    assert output(tenon) == expected


@pytest.mark.parametrize("indent", [None, 2])
def test_each_page_gives_its_records(tenon: Tenon, indent: int | None) -> None:
    pages = [DEPOTS, [], None, DEPOTS[:1]]
    records(tenon, "\n".join(json.dumps({"data": page}, indent=indent) for page in pages), "/data")
    assert output(tenon) == [*DEPOTS, DEPOTS[0]]


def test_a_page_without_the_records_stops_the_run(tenon: Tenon) -> None:
    content = jsonl({"data": DEPOTS}, {"error": "slow down"})
    errors = records(tenon, content, "/data", status=FAILED).errors
    assert "/data" in errors
    assert "line 2" in errors


@pytest.mark.parametrize("missing", [1, 2, 5])
def test_a_document_that_was_cut_short_stops_the_run(tenon: Tenon, missing: int) -> None:
    records(tenon, json.dumps({"data": DEPOTS})[:-missing], "/data", status=FAILED)


@pytest.mark.parametrize(
    ("document", "pointer"),
    [({"tags": ["a"], "data": DEPOTS}, "/data"), ({"result": {"rows": DEPOTS}}, "/result/rows")],
)
def test_a_wrapped_array_is_refused_with_its_pointer(
    tenon: Tenon, document: Record, pointer: str
) -> None:
    errors = load(tenon, json.dumps(document), COLUMNS, FAILED, "rows.json").errors
    assert "json.records" in errors
    assert pointer in errors


def test_a_record_with_none_of_the_declared_columns_is_a_bad_one(tenon: Tenon) -> None:
    tenon.write("in/rows.jsonl", jsonl({"id": 7}, {"other": 1}, {"zone": None}))
    tenon.run(reading("rows.jsonl", COLUMNS) | DEAD_LETTERS)
    assert pick(output(tenon), "id", "zone") == [(7, None), (None, None)]
    assert len(rejected(tenon)) == 1


@pytest.mark.parametrize("columns", [None, COLUMNS], ids=["untyped", "typed"])
def test_a_wrapped_reference_is_refused_until_its_records_are_named(
    tenon: Tenon, columns: Spec | None
) -> None:
    tenon.write("depots.json", json.dumps({"data": DEPOTS}))
    source = {"uri": "depots.json", "columns": columns}
    errors = look_up(tenon, source, 7, status=REFUSED).errors
    assert "json.records" in errors
    assert "/data" in errors
    look_up(tenon, source | {"json": {"records": "/data"}}, 7)
    assert pick(output(tenon), ZONE) == [("north",)]
