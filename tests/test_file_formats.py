"""Reading and writing JSON Lines, CSV, Parquet and Debezium envelopes."""

import gzip
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from support.database import Database
from support.lake import Lake
from support.parquet import parquet
from support.process import Tenon
from support.rows import Record, jsonl, parse_jsonl, pick, read_file, read_parts
from support.specs import PARCEL_COLUMNS, TO_FILES, ZONE, Spec, from_files, step, table

AWKWARD = 'a, "b"\né'
PARCELS: list[Record] = [
    {"id": 1, "depot_id": 7, "note": AWKWARD},
    {"id": 2, "depot_id": None, "note": None},
]


INPUTS: dict[str, str | bytes] = {
    "jsonl": jsonl(*PARCELS),
    "csv": 'id,depot_id,note\r\n1,7,"a, ""b""\né"\r\n2,,\r\n',
    "parquet": parquet(pa.Table.from_pylist(PARCELS)),
}


@pytest.fixture(autouse=True)
def depots(tenon: Tenon) -> None:
    tenon.write("depots.csv", "id,zone\n7,north\n8,south\n")


@pytest.mark.parametrize("written", [*INPUTS, "tsv"])
@pytest.mark.parametrize("read", INPUTS)
def test_rows_pass_from_any_format_to_any_other(tenon: Tenon, read: str, written: str) -> None:
    tenon.write(f"in/parcels.{read}", INPUTS[read])
    columns = None if read == "parquet" else PARCEL_COLUMNS | {"note": "string"}
    parcels = table(f"parcels.{read}", f"parcels.{written}", step("depots.csv"), columns=columns)
    tenon.run(from_files(parcels))
    expected = [PARCELS[0] | {ZONE: "north"}, PARCELS[1] | {ZONE: None}]
    if written in ("csv", "tsv"):
        expected = [{key: str(value or "") for key, value in row.items()} for row in expected]
    assert read_file(tenon.folder / f"out/parcels.{written}") == expected
    assert [path.name for path in (tenon.folder / "out").iterdir()] == [f"parcels.{written}"]


@pytest.mark.parametrize("extension", ["jsonl", "csv"])
def test_a_large_file_keeps_its_rows_and_their_order(tenon: Tenon, extension: str) -> None:
    count, note = 60_000, "two\nlines " * 8
    if extension == "csv":
        content = "id,depot_id,note\n" + "".join(f'{n},{n % 9},"{note}"\n' for n in range(count))
    else:
        content = jsonl(*({"id": n, "depot_id": n % 9, "note": note} for n in range(count)))
    tenon.write(f"in/parcels.{extension}", content)
    tenon.run(from_files(table(f"parcels.{extension}", "parcels.jsonl", step("depots.csv"))))
    records = read_file(tenon.folder / "out/parcels.jsonl")
    zones = {7: "north", 8: "south"}
    expected = [(n, note, zones.get(n % 9)) for n in range(count)]
    assert [(int(r["id"]), r["note"], r[ZONE]) for r in records] == expected


def test_declared_columns_give_json_its_types(tenon: Tenon, lake: Lake) -> None:
    columns = {
        "amount": "decimal(22,2)",
        "fragile": "boolean",
        "due": "date",
        "sent": "timestamptz",
        "seen": {"type": "timestamp", "from": "/scan/at", "format": "epochMillis"},
        "absent": "int",
    }
    tenon.write(
        "in/parcels.jsonl",
        '{"amount": 12345678901234567890.12, "fragile": true, "due": "2031-03-04", "extra": [1],'
        ' "sent": "2031-03-04T09:00:00+05:30", "scan": {"at": 1500}}',
    )
    tenon.run(from_files(table("parcels.jsonl", "parcel", columns=columns), sink=lake.sink))
    assert lake.records("parcel") == [
        {
            "amount": Decimal("12345678901234567890.12"),
            "fragile": True,
            "due": date(2031, 3, 4),
            "sent": datetime(2031, 3, 4, 3, 30, tzinfo=UTC),
            "seen": datetime(1970, 1, 1, 0, 0, 1, 500_000),
            "absent": None,
        }
    ]


def test_parquet_values_survive_in_iceberg(tenon: Tenon, lake: Lake) -> None:
    content = pa.table(
        {
            "small": pa.array([-3], pa.int8()),
            "unsigned": pa.array([2**64 - 1], pa.uint64()),
            "amount": pa.array([Decimal("-0.05")], pa.decimal128(12, 2)),
            "seen": pa.array([datetime(2031, 3, 4, 9)], pa.timestamp("ms")),
            "label": pa.array(["a"]).dictionary_encode(),
            "raw": pa.array([b"\0\xff"], pa.large_binary()),
        }
    )
    tenon.write("in/parcels.parquet", parquet(content))
    tenon.run(from_files(table("parcels.parquet", "parcel"), sink=lake.sink))
    assert lake.records("parcel") == content.to_pylist()


@pytest.mark.parametrize("read", INPUTS)
def test_gzip_is_recognized_in_any_format(tenon: Tenon, read: str) -> None:
    content = INPUTS[read]
    zipped = gzip.compress(content.encode() if isinstance(content, str) else content)
    tenon.write(f"in/parcels.{read}.gz", zipped)
    tenon.run(from_files(table(f"parcels.{read}.gz", "parcels.jsonl")))
    assert pick(read_file(tenon.folder / "out/parcels.jsonl"), "note") == [(AWKWARD,), (None,)]


def test_a_document_keeps_the_bytes_that_the_join_does_not_touch(tenon: Tenon) -> None:
    members = r'"z": 1.50, "depot_id": 7, "a": {"b": [1E2, "\u00e9\/"], "b2": -0}'
    tenon.write("in/parcels.jsonl", f"{{{members}}}\n")
    tenon.run(from_files(table("parcels.jsonl", "parcels.jsonl", step("depots.csv"))))
    output = (tenon.folder / "out/parcels.jsonl").read_text()
    assert members in output
    assert parse_jsonl(output)[0][ZONE] == "north"


def test_csv_columns_that_are_not_declared_are_text(tenon: Tenon) -> None:
    tenon.write("in/parcels.csv", "id,code\n1,007\n")
    tenon.run(from_files(table("parcels.csv", "parcels.jsonl", columns={"id": "long"})))
    assert read_file(tenon.folder / "out/parcels.jsonl") == [{"id": 1, "code": "007"}]


def test_csv_tells_null_from_empty_text_in_both_directions(tenon: Tenon) -> None:
    content = 'id,note\n1,\n2,""\n'
    tenon.write("in/parcels.csv", content)
    for target in ("parcels.jsonl", "parcels.csv"):
        tenon.run(from_files(table("parcels.csv", target)))
    assert pick(read_file(tenon.folder / "out/parcels.jsonl"), "note") == [(None,), ("",)]
    assert (tenon.folder / "out/parcels.csv").read_text() == content


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeffname;price\ncafé;1.50\nthé;\n".encode(), {}),
        (
            "Prices\nname|price\ncafé|1,50\nthé|n/a\n".encode("cp1252"),
            {"delimiter": "|", "encoding": "cp1252", "header": 2, "decimal": ",", "null": "n/a"},
        ),
    ],
    ids=["detected", "declared"],
)
def test_csv_dialects_are_read(tenon: Tenon, content: bytes, options: Spec) -> None:
    tenon.write("in/prices.csv", content)
    columns = {"name": "string", "price": "decimal(5,2)"}
    prices = table("prices.csv", "prices.jsonl", columns=columns)
    tenon.run(from_files(prices, csv=options))
    assert read_file(tenon.folder / "out/prices.jsonl") == [
        {"name": "café", "price": Decimal("1.50")},
        {"name": "thé", "price": None},
    ]


@pytest.mark.parametrize("guarded", [True, False])
def test_csv_output_guards_text_that_a_spreadsheet_would_run(tenon: Tenon, guarded: bool) -> None:
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)"]
    tenon.write("in/cells.jsonl", jsonl(*({"text": text, "number": -5} for text in formulas)))
    cells = table("cells.jsonl", "cells.csv", columns={"text": "string", "number": "int"})
    sink = TO_FILES if guarded else TO_FILES | {"csv": {"escapeFormulas": False}}
    tenon.run(from_files(cells, sink=sink))
    assert pick(read_file(tenon.folder / "out/cells.csv"), "text", "number") == [
        (f"'{text}" if guarded else text, "-5") for text in formulas
    ]


@pytest.mark.parametrize(
    ("source", "stdin", "expected"),
    [
        ({}, '{"depot_id":7}\n', '{"depot_id":7,"depot.zone":"north"}\n'),
        ({"format": "csv"}, "id,depot_id\n1,7\n", "id,depot_id,depot.zone\n1,7,north\n"),
    ],
    ids=["jsonl", "csv"],
)
def test_standard_output_carries_only_data_in_the_inputs_format(
    tenon: Tenon, source: Spec, stdin: str, expected: str
) -> None:
    spec = from_files(table("-", "-", step("depots.csv")), uri=".", **source)
    assert tenon.run(spec, stdin=stdin).stdout == expected


def envelope(op: str, before: tuple[int, int] | None, after: tuple[int, int] | None) -> Record:
    old, new = (row and dict(zip(PARCEL_COLUMNS, row, strict=True)) for row in (before, after))
    return {"before": old, "after": new, "source": {"table": "parcel"}, "op": op, "ts_ms": 1}


CHANGES = [
    envelope("r", None, (1, 7)),
    envelope("c", None, (2, 7)),
    envelope("u", (1, 7), (1, 8)),
    envelope("d", (2, 7), None),
]


@pytest.mark.parametrize("wrapped", [False, True], ids=["bare", "with schema"])
def test_debezium_changes_are_upserted(tenon: Tenon, lake: Lake, wrapped: bool) -> None:
    changes = [*CHANGES, envelope("c", None, (3, 7)), envelope("u", (3, 7), (4, 7))]
    records = [{"schema": {}, "payload": change} for change in changes] if wrapped else changes
    tenon.write("in/changes.jsonl", jsonl(*records))
    parcels = table(
        "changes.jsonl", "parcel", step("depots.csv"), columns=PARCEL_COLUMNS, primaryKey=["id"]
    )
    tenon.run(from_files(parcels, sink=lake.sink, format="debezium"))
    lake.assert_rows("parcel", [(1, 8, "south"), (4, 7, "north")])


def test_debezium_changes_become_rows_with_their_operation(tenon: Tenon) -> None:
    tenon.write("in/changes.jsonl", jsonl(*CHANGES))
    parcels = table("changes.jsonl", "parcels.csv", step("depots.csv"), columns=PARCEL_COLUMNS)
    tenon.run(from_files(parcels, format="debezium"))
    assert pick(read_file(tenon.folder / "out/parcels.csv"), "_op", "id", ZONE) == [
        ("insert", "1", "north"),
        ("insert", "2", "north"),
        ("update", "1", "south"),
        ("delete", "2", ""),
    ]


def assert_envelopes_of_changes(records: list[Record]) -> None:
    *inserts, update, delete = records
    assert [record["op"] in ("r", "c") for record in inserts] == [True, True]
    assert [record["after"] for record in inserts] == [
        {"id": number, "depot_id": 7, ZONE: "north"} for number in (1, 2)
    ]
    assert (update["op"], update["after"]) == ("u", {"id": 1, "depot_id": 8, ZONE: "south"})
    assert (delete["op"], delete["before"]["id"], delete["after"]) == ("d", 2, None)


@pytest.mark.parametrize("columns", [PARCEL_COLUMNS, None], ids=["rows", "documents"])
def test_debezium_changes_come_out_enriched_in_envelopes(
    tenon: Tenon, columns: Spec | None
) -> None:
    tenon.write("in/changes.jsonl", jsonl(*CHANGES))
    parcels = table("changes.jsonl", "changes.jsonl", step("depots.csv"), columns=columns)
    tenon.run(from_files(parcels, sink=TO_FILES | {"format": "debezium"}, format="debezium"))
    assert_envelopes_of_changes(read_file(tenon.folder / "out/changes.jsonl"))


def test_mysql_changes_come_out_in_envelopes(tenon: Tenon, db: Database) -> None:
    db.allow_append()
    db.create_parcels((1, 7))
    parcels = db.table("parcel", step("depots.csv"), target="changes.jsonl")
    spec = db.pipeline(TO_FILES | {"format": "debezium"}, parcels)
    tenon.once(spec)
    db.insert("parcel", (2, 7))
    db.run("UPDATE parcel SET depot_id = 8 WHERE id = 1", "DELETE FROM parcel WHERE id = 2")
    tenon.once(spec)
    assert_envelopes_of_changes(read_parts(tenon.folder / "out", ".jsonl"))
