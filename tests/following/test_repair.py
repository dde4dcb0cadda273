"""What a repair writes, what it leaves alone, and what it reads to do so."""

import uuid
from decimal import Decimal

import pytest

from support.database import MARIADB, MYSQL, Database
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import BAD_SPEC, Tenon
from support.rows import Row
from support.specs import PARCEL_COLUMNS, TO_FILES, ZONE, Spec, from_files, step, table

from .network import POSTGRES, REGION, Source, followed, on, pipeline, region_step, start

REPAIR: Spec = {"onChange": "repair"}
LOADED = "reference depot: loaded"


def from_csv(lake: Lake, *steps: Spec, **settings: object) -> Spec:
    keyed = {"columns": PARCEL_COLUMNS, "primaryKey": ["id"]} | settings
    return from_files(table("parcels.csv", "parcel", *steps, **keyed), sink=lake.sink)


def added_records(lake: Lake, since: int) -> int:
    summaries = (snapshot.summary for snapshot in lake.snapshots("parcel")[since:])
    return sum(int(summary["added-records"] or 0) for summary in summaries if summary)


def test_a_run_with_no_new_events_mends_what_changed_meanwhile(tenon: Tenon, lake: Lake) -> None:
    tenon.write("in/parcels.csv", "id,depot_id\n1,7\n2,8\n3,9\n4,10\n5,\n")
    tenon.write("depots.csv", "id,zone,size\n7,north,1\n8,south,1\n9,east,1\n")
    spec = from_csv(lake, step("depots.csv", **REPAIR), metadata=[{"from": "ingest_ts"}])
    tenon.run(spec)
    times = lake.rows("parcel", "id", "_ingest_ts")

    tenon.write("depots.csv", "id,zone,size\n7,north,2\n8,west,1\n10,new,1\n")
    assert tenon.run(spec).number(r"(\d+) rows repaired") == 3
    zones = ["north", "west", None, "new", None]
    lake.assert_rows("parcel", list(enumerate(zones, 1)), "id", ZONE)
    assert lake.rows("parcel", "id", "_ingest_ts") == times

    files = tenon.files()
    tenon.run(spec)
    assert tenon.files() == files


def test_a_step_that_ignores_changes_is_joined_again_only_for_a_new_key(
    tenon: Tenon, lake: Lake
) -> None:
    tenon.write("in/parcels.csv", "id,depot_id\n1,7\n2,8\n")
    tenon.write("depots.csv", "id,zone,region_id\n7,north,1\n8,south,1\n")
    tenon.write("regions.csv", "id,name\n1,old one\n2,old two\n")
    tenon.write("prices.csv", "id,price\n7,old\n8,old\n")
    spec = from_csv(
        lake,
        step("prices.csv", table="price", select=["price"]),
        step("depots.csv", select=["zone", "region_id"], **REPAIR),
        region_step({"uri": "regions.csv"}),
    )
    tenon.run(spec)
    tenon.write("depots.csv", "id,zone,region_id\n7,west,1\n8,south,2\n")
    tenon.write("regions.csv", "id,name\n1,new one\n2,new two\n")
    tenon.write("prices.csv", "id,price\n7,new\n8,new\n")
    tenon.run(spec)
    expected = [(1, "old", "west", "old one"), (2, "old", "south", "new two")]
    lake.assert_rows("parcel", expected, "id", "price.price", ZONE, REGION)


@on(MYSQL)
@pytest.mark.parametrize("version", [2, 3])
def test_a_refresh_rewrites_only_the_rows_of_changed_keys(
    tenon: Tenon, source: Source, lake: Lake, version: int
) -> None:
    source.create_parcels(*((n, n % 20_000) for n in range(60_000)))
    source.create(
        "depot",
        "id BIGINT PRIMARY KEY, zone VARCHAR(9), size INT",
        (7, "north", 1),
        (8, "south", 1),
    )
    depots = step(source.reference("SELECT * FROM depot"), refresh="100ms", **REPAIR)
    parcels = source.table("parcel", depots, partitionBy=[ZONE])
    run = start(tenon, pipeline(source, lake.sink | {"formatVersion": version}, parcels))

    def zoned() -> list[Row]:
        return lake.duckdb_rows("parcel", "id", ZONE, where=f'"{ZONE}" IS NOT NULL')

    query = "SELECT p.id, zone FROM parcel p JOIN depot d ON d.id = depot_id"
    run.wait_for(zoned, source.rows(query))
    source.run("UPDATE depot SET size = 2")
    snapshots = len(lake.snapshots("parcel"))
    run.wait_for_log(LOADED, run.stderr.count(LOADED) + 5)
    assert len(lake.snapshots("parcel")) == snapshots

    source.run("UPDATE depot SET id = 19999 WHERE id = 8")
    run.wait_for(zoned, source.rows(query))
    assert added_records(lake, snapshots) == 6
    assert run.stop().number(r"(\d+) rows repaired") == 6


@on(MYSQL)
def test_rows_that_passed_before_the_first_load_are_filled_in(
    tenon: Tenon, source: Database, lake: Lake
) -> None:
    source.create_parcels((1, 7))
    source.create_depots((7, "north"))
    slow = source.reference(f"SELECT id, zone FROM depot WHERE {source.gate}")
    spec = pipeline(
        source, lake.sink, source.table("parcel", step(slow, onColdStart="pass", **REPAIR))
    )
    with source.closed_gate():
        run = tenon.start(spec)
        run.wait_for(lambda: lake.rows("parcel"), [(1, 7, None)])
    run.wait_for(lambda: lake.rows("parcel"), [(1, 7, "north")])


@on(MYSQL)
def test_the_source_is_asked_only_for_keys_that_were_dropped(
    tenon: Tenon, source: Database, lake: Lake
) -> None:
    source.create_parcels((1, 7), (2, 8), (3, 9))
    source.create_depots((7, "north"))
    source.set_global("log_output", "TABLE")
    inner = followed(joinType="inner", **REPAIR)
    run = start(tenon, pipeline(source, lake.sink, source.table("parcel", inner)))
    source.run("TRUNCATE mysql.general_log")
    source.set_global("general_log", "ON")
    source.run(
        "INSERT INTO depot VALUES (5, 'unused')", "UPDATE depot SET zone = 'west' WHERE id = 7"
    )
    run.wait_for(lambda: lake.rows("parcel"), [(1, 7, "west")])
    source.insert("depot", (8, "south"))
    run.wait_for(lambda: lake.rows("parcel"), [(1, 7, "west"), (2, 8, "south")])
    executed = "mysql.general_log WHERE command_type = 'Execute'"
    log = f"SELECT CONVERT(argument USING utf8mb4) FROM {executed}"
    reads = [sql for (sql,) in source.query(log) if f"FROM `{source.name}`.`parcel`" in sql]
    assert [sql.partition("WHERE ")[2] for sql in reads] == ["`depot_id` IN (8)"]


@on(MYSQL)
def test_a_row_that_is_mended_at_the_start_is_not_read_back_as_well(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    source.create_parcels((1, 7))
    source.create_depots((7, "north"))
    first = step(source.reference(), table="first")
    inner = step(source.reference(), joinType="inner", **REPAIR)
    spec = pipeline(source, lake.sink, source.table("parcel", first, inner))
    tenon.once(spec)
    source.run("UPDATE depot SET zone = 'west'")
    tenon.once(spec)
    lake.assert_rows("parcel", [(1, 7, "north", "west")])


@on(POSTGRES)
def test_an_open_transaction_delays_only_the_reading_of_a_table_that_it_writes(
    tenon: Tenon, source: PgDatabase, lake: Lake
) -> None:
    source.create_parcels((1, 7), (2, 8))
    source.create_depots()
    source.create("other", "n int")
    inner = followed(joinType="inner", **REPAIR)
    run = start(tenon, pipeline(source, lake.sink, source.table("parcel", inner)))
    with source.server.connect(source.name) as other, other.transaction():
        other.execute("INSERT INTO other VALUES (1)")
        source.insert("depot", (7, "north"))
        run.wait_for(lambda: lake.rows("parcel", "id"), [(1,)])
        other.execute("INSERT INTO parcel VALUES (3, 9)")
        source.run("INSERT INTO depot VALUES (8, 'south')", "INSERT INTO parcel VALUES (4, 7)")
        run.wait_for_log("wait for an open transaction")
        run.wait_for(lambda: lake.rows("parcel", "id"), [(1,), (4,)])
    run.wait_for(lambda: lake.rows("parcel", "id"), [(1,), (2,), (4,)])


AWKWARD = "o'k \\ é%"
KEY_TYPES = [
    (MYSQL, "VARCHAR(20) CHARACTER SET latin1", AWKWARD),
    (MARIADB, "VARCHAR(20) COLLATE utf8mb4_bin", AWKWARD),
    (MYSQL, "BINARY(4)", b"\0'\xff\\"),
    (MYSQL, "BIGINT UNSIGNED", 2**64 - 1),
    (MYSQL, "DECIMAL(9, 2)", Decimal("-1.50")),
    (MYSQL, "ENUM('a', 'b')", "b"),
    (MYSQL, "DATE", "2031-03-04"),
    (MARIADB, "UUID", str(uuid.UUID(int=7 << 100 | 4 << 76 | 2 << 62))),
    (POSTGRES, "CHAR(20)", AWKWARD),
    (POSTGRES, "BYTEA", b"\0'\xff\\"),
    (POSTGRES, "UUID", uuid.UUID(int=7)),
    (POSTGRES, "INET", "10.0.0.1"),
    (POSTGRES, "NUMERIC(9, 2)", Decimal("-1.50")),
]


@pytest.mark.parametrize(("source", "kind", "key"), KEY_TYPES, indirect=["source"])
def test_rows_are_read_back_by_any_kind_of_key(
    tenon: Tenon, source: Source, lake: Lake, kind: str, key: object
) -> None:
    source.create("parcel", f"id INT PRIMARY KEY, depot_id {kind}", (1, key), (2, None))
    source.create("depot", f"id {kind} PRIMARY KEY, zone VARCHAR(9)")
    inner = followed(joinType="inner", **REPAIR)
    run = start(tenon, pipeline(source, lake.sink, source.table("parcel", inner)))
    source.insert("depot", (key, "north"))
    run.wait_for(lambda: lake.rows("parcel", "id", ZONE), [(1, "north")])


@on(MYSQL, POSTGRES)
def test_repairs_go_on_through_changes_of_the_tables_columns(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    source.create("parcel", "id INT PRIMARY KEY, old INT, depot_id INT", (1, 0, 7), (2, 0, 8))
    source.create_depots((7, "north"))
    inner = followed(joinType="inner", **REPAIR)
    run = start(tenon, pipeline(source, lake.sink, source.table("parcel", inner)))
    widen = (
        "MODIFY depot_id BIGINT" if isinstance(source, Database) else "ALTER depot_id TYPE BIGINT"
    )
    source.run(
        "UPDATE depot SET zone = 'west'",
        "ALTER TABLE parcel DROP COLUMN old",
        "INSERT INTO depot VALUES (8, 'south')",
        f"ALTER TABLE parcel {widen}",
        "ALTER TABLE parcel ADD COLUMN weight INT",
        "INSERT INTO parcel VALUES (3, 9, 5)",
        "INSERT INTO depot VALUES (9, 'east')",
    )
    expected = [(1, 7, "west", None), (2, 8, "south", None), (3, 9, "east", 5)]
    run.wait_for(lambda: lake.rows("parcel"), expected)


def test_repair_can_be_turned_on_for_rows_that_were_dropped_without_it(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    source.create_parcels((1, 7), (2, 8))
    source.create_depots((7, "north"))
    ignoring = step(source.reference(), joinType="inner")
    tenon.once(pipeline(source, lake.sink, source.table("parcel", ignoring)))
    source.run("UPDATE depot SET id = 8")
    tenon.once(pipeline(source, lake.sink, source.table("parcel", ignoring | REPAIR)))
    lake.assert_rows("parcel", [(2, 8, "north")])


TOPIC = {
    "uri": "kafka://127.0.0.1:1",
    "topic": "depots",
    "columns": {"id": "long", "zone": "string"},
}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([step("d.csv", joinType="inner", **REPAIR)], "only a database can give them again"),
        ([step("d.csv", joinType="left anti", **REPAIR)], "`left anti` drops rows"),
        ([step("d.csv", merge="stream", **REPAIR)], "does not show where a value came from"),
        ([step("d.csv", **REPAIR), step("e.csv", table="e", merge="table")], "cannot stand beside"),
        ([step(TOPIC, within="1s", **REPAIR)], "`within`"),
        (
            [
                step("d.csv", select=["region_id"], **REPAIR),
                region_step({"uri": "r.csv"}, joinType="inner"),
            ],
            "looks up a column that is repaired",
        ),
        ([step("d.csv", onColdStart="drop", **REPAIR)], "would never come back"),
        ([step("d.csv", onChange="fix")], "`repair`"),
    ],
)
def test_a_step_that_cannot_be_repaired_says_why(
    tenon: Tenon, lake: Lake, steps: list[Spec], expected: str
) -> None:
    assert expected in tenon.check(from_csv(lake, *steps), "--offline", status=BAD_SPEC).errors


def test_only_an_upsert_target_in_iceberg_can_be_repaired(tenon: Tenon, lake: Lake) -> None:
    tenon.write("in/parcels.csv", "id,depot_id\n")
    tenon.write("depots.csv", "id,zone\n")
    repaired = step("depots.csv", **REPAIR)
    appended = from_csv(lake, repaired, writeMode="append")
    assert "only appended to" in tenon.check(appended, status=BAD_SPEC).errors
    to_files = from_files(table("parcels.csv", "out.csv", repaired), sink=TO_FILES)
    assert "must be in Iceberg" in tenon.check(to_files, status=BAD_SPEC).errors
