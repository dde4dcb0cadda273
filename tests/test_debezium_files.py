"""Files of Debezium's and Connect's messages are read by the rules for their topics."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest

from support.envelopes import (
    AGREED,
    AGREEING,
    AS_JSON,
    CONTRADICTING,
    DAY,
    DAY_COUNT,
    DAYS,
    DEPOTS,
    INT,
    LARGE,
    LEFT_OUT,
    LONG,
    PARCELS,
    SET_ASIDE,
    TEXT,
    TOASTED,
    TYPED,
    TYPES,
    UUID_TEXT,
    VALUES,
    WHOLE,
    WRITTEN,
    Captured,
    Change,
    dead_letters,
    decimal,
    kind,
    set_aside,
    struct,
)
from support.lake import Lake
from support.process import BAD_SPEC, FAILED, REFUSED, Tenon
from support.rows import by_id, jsonl, pick, read_file, read_parts
from support.specs import PARCEL_COLUMNS, TO_FILES, ZONE, Spec, from_files, step, table

CHANGES = "changes.jsonl"


def write(tenon: Tenon, *changes: Change, name: str = CHANGES) -> None:
    tenon.write(f"in/{name}", jsonl(*(value for _, value in changes)))


def upserting(lake: Lake, *steps: Spec, format: str = "debezium", **settings: object) -> Spec:
    parcels = table("*.jsonl", "parcel", *steps, **{"primaryKey": ["id"]} | settings)
    return from_files(parcels, sink=lake.sink, format=format)


def lines_set_aside(tenon: Tenon) -> list[int]:
    return sorted(int(place.split()[-1]) for place in set_aside(tenon))


@pytest.mark.parametrize("format", ["debezium", "json"])
def test_columns_and_values_come_from_the_schema(tenon: Tenon, lake: Lake, format: str) -> None:
    make = TYPED.insert if format == "debezium" else TYPED.plain
    nulls = dict.fromkeys(WRITTEN) | {"id": 1}
    write(tenon, make(**nulls), make(**WRITTEN))
    tenon.run(upserting(lake, format=format))
    assert lake.types("parcel") == TYPES
    assert by_id(lake.records("parcel")) == [nulls, VALUES]


def test_every_kind_of_file_gets_the_decoded_values(tenon: Tenon) -> None:
    write(tenon, TYPED.insert(**WRITTEN))
    narrow = table(CHANGES, "p.csv", columnFilter=["refund", "due"])
    tables = table(CHANGES, "p.jsonl"), table(CHANGES, "p.parquet"), narrow
    tenon.run(from_files(*tables, format="debezium"))
    [document], [row], [line] = (read_file(tenon.folder / "out" / t["target"]) for t in tables)
    assert {name: document[name] for name in AS_JSON} == AS_JSON
    assert {name: row[name] for name in AS_JSON} == {name: VALUES[name] for name in AS_JSON}
    assert line == {"refund": "-26588.24", "due": "2031-03-04", "_op": "insert"}


def test_a_structure_is_nested_in_a_table_and_in_json(tenon: Tenon, lake: Lake) -> None:
    nested = PARCELS.altered(bill=struct({"sum": decimal(5, 2), "due": DAYS}))
    write(tenon, nested.insert(id=1, depot_id=7, bill={"sum": "B88=", "due": DAY_COUNT}))
    tenon.run(upserting(lake))
    tenon.run(from_files(table(CHANGES, "p.jsonl"), format="debezium"))
    bill = {"sum": Decimal("19.99"), "due": "2031-03-04"}
    assert pick(lake.records("parcel"), "bill") == [(bill | {"due": DAY},)]
    assert pick(read_file(tenon.folder / "out/p.jsonl"), "bill") == [(bill,)]


def test_columns_that_agree_with_the_schema_get_its_values(tenon: Tenon, lake: Lake) -> None:
    write(tenon, TYPED.insert(**WRITTEN))
    tenon.run(upserting(lake, columns={"id": "long"} | AGREEING))
    assert lake.rows("parcel", *AGREEING) == [AGREED]


@pytest.mark.parametrize("case", CONTRADICTING)
def test_columns_that_contradict_the_schema_are_refused(
    tenon: Tenon, lake: Lake, case: str
) -> None:
    write(tenon, TYPED.insert(**WRITTEN))
    [column] = CONTRADICTING[case]
    spec = upserting(lake, columns={"id": "long"} | CONTRADICTING[case]) | SET_ASIDE
    for run in (tenon.check(spec, status=BAD_SPEC), tenon.run(spec, BAD_SPEC)):
        assert f"`{column}`" in run.errors
    assert (lake.has("parcel"), dead_letters(tenon)) == (False, [])


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        (None, {2: "12.34", 4: "1234"}),
        ("base64", {1: "-26588.24", 3: "19.99", 4: "1234"}),
        ("text", {1: "1234", 2: "12.34", 4: "1234"}),
    ],
)
def test_without_a_schema_a_decimal_that_could_be_base64_needs_a_format(
    tenon: Tenon, lake: Lake, format: str | None, expected: dict[int, str]
) -> None:
    bare = replace(PARCELS, described=False)
    prices = {1: "1234", 2: "12.34", 3: "B88=", 4: 1234}
    write(tenon, *(bare.insert(id=n, price=price) for n, price in prices.items()))
    price = {"type": "decimal(12,2)", "format": format}
    tenon.run(upserting(lake, columns={"id": "long", "price": price}) | SET_ASIDE)
    assert lake.rows("parcel") == [(n, Decimal(text)) for n, text in expected.items()]
    assert lines_set_aside(tenon) == sorted(prices.keys() - expected)
    assert format or all("format" in letter["error"] for letter in dead_letters(tenon))


def test_later_schemas_add_and_widen_columns(tenon: Tenon, lake: Lake) -> None:
    first = Captured({"id": LONG, "n": INT, "ratio": kind("float"), "price": decimal(5, 2)})
    second = first.altered(n=LONG, ratio=kind("double"), price=decimal(9, 2), note=TEXT)
    third = Captured({"id": LONG, "flag": kind("boolean")})
    write(
        tenon,
        first.insert(id=1, n=1, ratio=0.5, price="B88="),
        second.insert(id=2, n=2**40, ratio=0.1, price="1234", note="new"),
        first.insert(id=3, n=3, ratio=1.5, price=None),
        name="a.jsonl",
    )
    write(tenon, third.insert(id=4, flag=True), name="b.jsonl")
    tenon.run(upserting(lake))
    types = ["long", "long", "double", "decimal(9,2)", "string", "boolean"]
    assert list(lake.types("parcel").values()) == types
    assert lake.rows("parcel") == [
        (1, 1, 0.5, Decimal("19.99"), None, None),
        (2, 2**40, 0.1, Decimal("-26588.24"), "new", None),
        (3, 3, 1.5, None, None, None),
        (4, None, None, None, None, True),
    ]


@pytest.mark.parametrize("target", ["p.csv", "p.parquet"])
def test_a_later_column_reaches_a_file_that_has_one_set_of_columns(
    tenon: Tenon, target: str
) -> None:
    noted = PARCELS.altered(note=TEXT)
    write(tenon, PARCELS.insert(id=1, depot_id=7), noted.insert(id=2, depot_id=7, note="new"))
    tenon.run(from_files(table(CHANGES, target), format="debezium"))
    assert [row["note"] or None for row in read_file(tenon.folder / "out" / target)] == [
        None,
        "new",
    ]


def test_any_other_change_of_type_stops_the_run(tenon: Tenon, lake: Lake) -> None:
    changed = PARCELS.altered(depot_id=TEXT)
    write(tenon, PARCELS.insert(id=1, depot_id=7), changed.insert(id=2, depot_id="8"))
    assert "`depot_id`" in tenon.run(upserting(lake) | SET_ASIDE, REFUSED).errors
    assert dead_letters(tenon) == []


def test_connects_wrapper_is_removed_unless_the_spec_points_into_it(tenon: Tenon) -> None:
    write(tenon, PARCELS.plain(id=1, depot_id=7))
    tenon.write("depots.jsonl", jsonl(DEPOTS.plain(id=7, zone="north")[1]))
    pointing = {name: {"type": "long", "from": f"/payload/{name}"} for name in PARCEL_COLUMNS}
    columns = {"documents": None, "declared": PARCEL_COLUMNS, "pointing": pointing}
    tables = (
        table(CHANGES, f"{name}.jsonl", step("depots.jsonl"), columns=each)
        for name, each in columns.items()
    )
    tenon.run(from_files(*tables))
    expected = {"id": 1, "depot_id": 7, ZONE: "north"}
    assert read_parts(tenon.folder / "out", ".jsonl") == [expected] * 3


def test_a_delete_needs_only_its_key(tenon: Tenon, lake: Lake) -> None:
    tokens = PARCELS.altered(token=UUID_TEXT)
    write(
        tenon,
        *(tokens.insert(id=n, depot_id=7, token=None) for n in (1, 2)),
        tokens.delete(id=1, depot_id=0, token=""),
        ({}, tokens.envelope("d", None, None)),
    )
    tenon.run(upserting(lake) | SET_ASIDE)
    assert lake.rows("parcel", "id") == [(2,)]
    assert lines_set_aside(tenon) == [4], "a file has no message key to fall back on"


def test_an_upsert_keeps_a_large_value_that_an_update_left_out(tenon: Tenon, lake: Lake) -> None:
    write(tenon, *(LARGE.insert(id=n, depot_id=7, **WHOLE) for n in (1, 2)), name="a.jsonl")
    tenon.run(upserting(lake))
    landed = by_id(lake.records("parcel"))[0]
    write(
        tenon,
        LARGE.insert(id=3, depot_id=7, **WHOLE),
        *(LARGE.update(id=n, depot_id=8, **LEFT_OUT) for n in (2, 3, 4)),
        name="b.jsonl",
    )
    tenon.run(upserting(lake) | SET_ASIDE)
    moved = [landed | {"id": n, "depot_id": 8} for n in (2, 3)]
    assert by_id(lake.records("parcel")) == [landed, *moved]
    assert len(dead_letters(tenon)) == 1, "the last has no row to take the values from"


def test_a_value_that_was_left_out_is_bad_in_an_append_only_if_it_is_read(tenon: Tenon) -> None:
    updates = (LARGE.update(id=1, depot_id=7, **WHOLE | {c: LEFT_OUT[c]}) for c in TOASTED)
    write(tenon, *updates)
    undeclared = table(CHANGES, "undeclared.jsonl", columns=PARCEL_COLUMNS)
    filtered = table(CHANGES, "filtered.jsonl", columnFilter=list(PARCEL_COLUMNS))
    tenon.run(from_files(undeclared, filtered, format="debezium"))
    assert len(read_parts(tenon.folder / "out", ".jsonl")) == 2 * len(TOASTED)
    for target in ("whole.jsonl", "whole.parquet"):
        tenon.run(from_files(table(CHANGES, target), format="debezium") | SET_ASIDE)
        assert read_file(tenon.folder / "out" / target) == []
    assert len(dead_letters(tenon)) == 2 * len(TOASTED)


@pytest.mark.parametrize("format", ["json", "debezium"])
def test_a_flattened_delete_removes_its_row_from_an_upsert(
    tenon: Tenon, lake: Lake, format: str
) -> None:
    marks = [(1, "false"), (2, False), (3, "false"), (1, "true"), (2, True)]
    tenon.write(f"in/{CHANGES}", jsonl(*({"id": n, "__deleted": mark} for n, mark in marks)))
    tenon.run(upserting(lake, format=format, columns={"id": "long"}))
    assert lake.rows("parcel") == [(3,)]


def test_a_flattened_delete_stays_a_row_in_an_append(tenon: Tenon) -> None:
    records = [{"id": 1, "__deleted": "false"}, {"id": 1, "__deleted": "true"}]
    tenon.write(f"in/{CHANGES}", jsonl(*records))
    tenon.run(from_files(table(CHANGES, "p.jsonl")))
    assert read_file(tenon.folder / "out/p.jsonl") == records


@pytest.mark.parametrize("part", ["db", "schema", "table"])
def test_a_delete_in_another_table_never_removes_a_row(tenon: Tenon, lake: Lake, part: str) -> None:
    other = replace(PARCELS, **{part: "other"})
    write(tenon, PARCELS.insert(id=1, depot_id=7), other.delete(id=1, depot_id=8))
    assert "other" in tenon.run(upserting(lake), FAILED).errors
    tenon.run(upserting(lake) | SET_ASIDE)
    assert lake.rows("parcel") == [(1, 7)]
    assert lines_set_aside(tenon) == [2]


def test_tables_may_mix_if_their_rows_cannot_be_confused(tenon: Tenon, lake: Lake) -> None:
    eu, us = (replace(PARCELS.altered(region=TEXT), db=db) for db in ("eu", "us"))
    write(
        tenon,
        *(each.insert(id=n, depot_id=7, region=each.db) for n in (1, 2) for each in (eu, us)),
        us.delete(id=1, depot_id=7, region="us"),
    )
    tables = (
        table(CHANGES, "keyed", primaryKey=["region", "id"]),
        table(CHANGES, "assumed", primaryKey=["id"], assumeUnique=True),
        table(CHANGES, "appended"),
    )
    tenon.run(from_files(*tables, sink=lake.sink, format="debezium"))
    assert lake.rows("keyed", "region", "id") == [("eu", 1), ("eu", 2), ("us", 2)]
    assert lake.rows("assumed", "region", "id") == [("us", 2)]
    assert len(lake.rows("appended")) == 5


def test_envelopes_keep_their_operation_and_old_row(tenon: Tenon) -> None:
    priced = Captured({"id": LONG, "price": decimal(12, 2)})
    old, new = {"id": 1, "price": "B88="}, {"id": 1, "price": "1234"}
    write(tenon, priced.insert("r", **old), priced.update(old, **new), priced.delete(**new))
    sink = TO_FILES | {"format": "debezium"}
    tenon.run(from_files(table(CHANGES, "p.jsonl"), sink=sink, format="debezium"))
    envelopes = read_file(tenon.folder / "out/p.jsonl")
    old, new = old | {"price": Decimal("19.99")}, new | {"price": Decimal("-26588.24")}
    expected = [("r", None, old), ("u", old, new), ("d", new, None)]
    assert pick(envelopes, "op", "before", "after") == expected
    for envelope in envelopes:
        assert pick([envelope["source"]], "connector", "name") == [("tenon", "parcels")]
        assert envelope["ts_ms"] > 0


def test_a_wrapper_stays_around_what_is_no_row_and_for_a_column_named_payload(tenon: Tenon) -> None:
    scalar = {"schema": {"type": "string"}, "payload": "hello"}
    tenon.write("in/scalar.jsonl", jsonl(scalar))
    write(tenon, PARCELS.plain(id=1), PARCELS.altered(payload=TEXT).plain(id=2, payload="its own"))
    whole = table(CHANGES, "whole.jsonl", columns={"payload": "string"})
    tenon.run(from_files(table("scalar.jsonl", "scalar.jsonl"), whole))
    assert read_file(tenon.folder / "out/scalar.jsonl") == [scalar]
    first, second = (row["payload"] for row in read_file(tenon.folder / "out/whole.jsonl"))
    assert (json.loads(first), second) == ({"id": 1}, "its own")


def test_a_flattened_row_that_is_appended_may_have_base64_too(tenon: Tenon) -> None:
    tenon.write(f"in/{CHANGES}", jsonl({"price": "1234", "__deleted": "false"}))
    spec = from_files(table(CHANGES, "out.jsonl", columns={"price": "decimal(12,2)"}))
    assert "base64" in tenon.run(spec, FAILED).errors


def test_one_member_is_not_read_as_a_time_and_as_its_count_without_a_format(tenon: Tenon) -> None:
    write(tenon, TYPED.plain(**WRITTEN))
    columns = {"sent": "timestamp", "count": {"type": "long", "from": "sent"}}
    spec = from_files(table(CHANGES, "out.jsonl", columns=columns))
    assert "epochMicros" in tenon.run(spec, REFUSED).errors


@pytest.mark.parametrize("described", [True, False])
def test_a_later_column_that_columns_leaves_out_is_named(tenon: Tenon, described: bool) -> None:
    before = replace(PARCELS, described=described)
    later = before.altered(note=TEXT).insert(id=2, depot_id=7, note="new")
    write(tenon, before.insert(id=1, depot_id=7), later)
    spec = from_files(table(CHANGES, "out.jsonl", columns={"id": "long"}), format="debezium")
    warnings = tenon.run(spec).stderr
    assert "gained `note`" in warnings
    assert "`depot_id`" not in warnings
