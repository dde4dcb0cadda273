"""A value that its type cannot hold is a bad record, unless `columns` says what to make of it."""

import json
from decimal import Decimal

import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import FAILED, REFUSED, Tenon
from support.rows import read_file
from support.specs import ZONE, step

from .actions import assert_names, on_one_version, on_versions_in_turn
from .changes import target_columns
from .pipeline import Pipeline, running_and_stopped

UNFIT = {
    "numeric(5, 2)": "NaN",
    "time": "24:00:00",
    "int[]": "{{1,2},{3,4}}",
    "numeric(5, 2)[]": "{1.00,NaN}",
    "timestamp": "294276-01-01 00:00:00",
    "timestamptz": "294248-01-01 00:00:00+00",
}
AS_STRING = {"columns": {"price": "string"}}
DEAD_LETTERS = {"deadLetter": {"uri": "rejected.jsonl"}}


def create_sample(pg: PgDatabase, *kinds: str) -> list[str]:
    """Returns the names of its columns, after `id`."""
    names = [f"c{number}" for number in range(len(kinds))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, kinds, strict=True))
    pg.create("sample", f"id int PRIMARY KEY, {columns}")
    return names


def create_prices(pg: PgDatabase, *prices: str) -> None:
    pg.create("item", "id int PRIMARY KEY, price numeric(5, 2) NOT NULL", *enumerate(prices))


@on_versions_in_turn("mode", ["upsert", "append"])
def test_it_stops_the_copy_until_its_column_is_a_string(
    tenon: Tenon, pg: PgDatabase, lake: Lake, mode: str
) -> None:
    create_prices(pg, "1.5", "NaN")
    table = pg.table("item", writeMode=mode)
    assert_names(tenon.once(pg.pipeline(lake.sink, table), FAILED), "price", "`columns")
    tenon.once(pg.pipeline(lake.sink, table | AS_STRING))
    lake.assert_rows("item", pg.rows("SELECT id, price::text FROM item"), "id", "price")


@running_and_stopped
def test_it_stops_the_log_and_a_string_then_replaces_an_upserted_column_and_joins_an_appended_one(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_prices(pg, "1.5")
    history = pg.table("item", target="history", writeMode="append")
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("item"), history)
    pg.insert("item", (1, "NaN"), (2, "2"))
    pipeline.assert_stops("price", "`columns")
    assert lake.rows("item") == [(0, Decimal("1.5"))]

    for table in pipeline.spec["tables"]:
        table |= AS_STRING
    pipeline.assert_selects({"item": "SELECT id, price::text FROM item"})
    assert target_columns(lake, "history") == {
        "price_dropped_N": ("decimal(5,2)", [Decimal("1.5"), None, None]),
        "price": ("string", [None, "NaN", "2.00"]),
    }


@on_one_version
def test_its_row_goes_to_the_dead_letters_as_json_from_the_copy_and_the_log(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    names = create_sample(pg, *UNFIT)
    spec = pg.pipeline(lake.sink, pg.table("sample")) | DEAD_LETTERS
    rejected = {}
    for first in (100, 200):
        for number, (name, value) in enumerate(zip(names, UNFIT.values(), strict=True), first):
            pg.query(f"INSERT INTO sample (id, {name}) VALUES (%s, %s)", [number, value])
            rejected[number] = name, value
        pg.run(f"INSERT INTO sample VALUES ({first - 1})")
        tenon.once(spec)
    assert lake.rows("sample", "id") == [(99,), (199,)]

    letters = read_file(tenon.folder / "rejected.jsonl")
    rows = [json.loads(letter["record"]) for letter in letters]
    assert sorted(int(row["id"]) for row in rows) == list(rejected)
    for letter, row in zip(letters, rows, strict=True):
        name, value = rejected[int(row["id"])]
        assert row[name] == value
        assert name in letter["error"]


@on_one_version
def test_an_upsert_passes_the_delete_and_the_correction_of_such_a_row(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_prices(pg, "1.5", "NaN", "NaN")
    spec = pg.pipeline(lake.sink, pg.table("item"))
    tenon.once(spec | DEAD_LETTERS)
    pg.run("DELETE FROM item WHERE id = 1", "UPDATE item SET price = 2 WHERE id = 2")
    tenon.once(spec)
    lake.assert_rows("item", pg.rows("TABLE item"))


def test_any_column_can_be_taken_as_the_servers_text(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    values = UNFIT | {
        "bigint": "-7",
        "float8": "0.30000000000000004",
        "date": "infinity",
        "timestamptz(0)": "2031-03-04 09:00+05:30",
        "uuid": "0b9f6e2c-5d1a-4c33-9a57-1f2e3d4c5b6a",
        "bytea": r"\x00ff",
        "text[]": '[0:1]={"a b",NULL}',
    }
    names = create_sample(pg, *values)
    pg.insert("sample", (1, *values.values()))
    table = pg.table("sample", columns=dict.fromkeys(names, "string"))
    pipeline = Pipeline(tenon, pg, lake, "stopped", table)
    pg.insert("sample", (2, *values.values()), (3, *[None] * len(values)))
    pg.run("SET TimeZone = UTC")
    texts = ", ".join(f"{name}::text" for name in names)
    pipeline.assert_selects({"sample": f"SELECT id, {texts} FROM sample"})


@on_one_version
def test_it_is_null_and_counted_where_the_spec_says_so_even_in_a_required_column(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    really_null, *names = create_sample(pg, "time", *(f"{kind} NOT NULL" for kind in UNFIT))
    nulled = {name: {"unfit": "null"} for name in (really_null, *names)}
    spec = pg.pipeline(lake.sink, pg.table("sample", columns=nulled))
    for number in (1, 2):
        pg.insert("sample", (number, None, *UNFIT.values()))
        assert tenon.once(spec).number(r"(\d+) unfit values") == len(UNFIT)
    # Of an array, only the element that does not fit is lost.
    kept = [[Decimal("1.00"), None] if value == "{1.00,NaN}" else None for value in UNFIT.values()]
    lake.assert_rows("sample", [(number, None, *kept) for number in (1, 2)])


@on_one_version
@pytest.mark.parametrize("way", ["copy", "log"])
def test_a_key_that_its_type_cannot_hold_stops_the_run(
    tenon: Tenon, pg: PgDatabase, lake: Lake, way: str
) -> None:
    pg.create("shift", "ends_at time PRIMARY KEY")
    spec = pg.pipeline(lake.sink, pg.table("shift"))
    if way == "log":
        tenon.once(spec)
    pg.insert("shift", ("24:00",))
    assert_names(tenon.once(spec, FAILED), "ends_at")


@on_one_version
def test_a_followed_table_stops_alike_and_takes_the_same_columns(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create("depot", "id bigint PRIMARY KEY, zone time, closes time", (7, "24:00", "24:00"))
    pg.create_parcels((1, 7), (2, 8))
    pg.publish("public.depot")
    depots = step({"follow": "depot"}, select=["zone", "closes"], onChange="repair")
    table = pg.table("parcel", depots)
    depots["source"]["columns"] = {"closes": {"unfit": "null"}}
    assert_names(tenon.once(pg.pipeline(lake.sink, table), FAILED), "zone", "`columns")

    depots["source"]["columns"]["zone"] = "string"
    pipeline = Pipeline(tenon, pg, lake, "stopped", table)
    pg.insert("depot", (8, "24:00", "18:00"))
    joined = f"""SELECT p.*, zone::text AS "{ZONE}", nullif(closes, '24:00') AS "depot.closes"
    FROM parcel p JOIN depot d ON d.id = depot_id"""
    pipeline.assert_selects({"parcel": joined})


@on_one_version
def test_it_fails_a_reference_query_by_the_name_of_its_column(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    depots = step(pg.reference("SELECT 7 AS id, time '24:00' AS closes"), select=["closes"])
    assert_names(tenon.once(pg.pipeline(lake.sink, pg.table("parcel", depots)), REFUSED), "closes")
    assert not lake.has("parcel") or not lake.rows("parcel")
