"""`verify --fix` rewrites the rows that are wrong, and no others."""

import pytest
from confluent_kafka import TopicPartition
from pyiceberg.types import StringType

from following.network import POSTGRES, Source, pipeline, start
from kafka.cluster import Cluster, as_one_worker
from support.database import MARIADB, MYSQL
from support.lake import Lake
from support.process import FAILED, Tenon
from support.rows import Row, jsonl
from support.specs import PARCEL_COLUMNS, ZONE, Spec, from_files, table
from support.wait import repeating

from .depots import (
    FOLLOW,
    LATER,
    QUERY,
    SQLITE,
    TARGETS,
    TIER,
    TOPIC,
    Depots,
    InFile,
    using,
)
from .edits import BOTH
from .planting import AT_ONCE, add, alter, remove, reports

FIX = ("--fix", *AT_ONCE)
KEYED: Spec = {"columns": PARCEL_COLUMNS, "primaryKey": ["id"]}
PARCELS = [(n, 7) for n in range(1, 7)]
RECORDS = [{"id": parcel, "depot_id": depot} for parcel, depot in PARCELS]
JOINED = [(*parcel, "north") for parcel in PARCELS]


def spoil(lake: Lake) -> None:
    """Leaves a row missing, one differing, one not joined, one doubled and one extra."""
    remove(lake, "parcel", 1)
    alter(lake, "parcel", {"depot_id": 8, ZONE: "south"}, 2)
    alter(lake, "parcel", {ZONE: None}, 3)
    add(lake, "parcel", *({"id": n, "depot_id": 7, ZONE: "north"} for n in (4, 99)))


def assert_is_fixed(tenon: Tenon, lake: Lake, spec: Spec) -> None:
    spoil(lake)
    run = tenon.verify(spec, *FIX)
    lake.assert_rows("parcel", JOINED)
    assert "lake.parcel: fixed 5 rows\n" in run.stdout
    assert reports(run)["parcel"].startswith("ok, 6 rows equal\n")


@using((MYSQL, QUERY), (MARIADB, FOLLOW), (POSTGRES, FOLLOW), (MYSQL, SQLITE))
def test_every_kind_of_fault_is_mended_and_the_next_run_carries_on_from_the_log(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    source.create_parcels(*PARCELS)
    spec = pipeline(source, lake.sink, source.table("parcel", depots.step()))
    tenon.once(spec)
    assert_is_fixed(tenon, lake, spec)
    files = tenon.files()
    tenon.verify(spec, *FIX)
    assert tenon.files() == files

    source.run("UPDATE parcel SET depot_id = 8 WHERE id = 4", "DELETE FROM parcel WHERE id < 4")
    assert tenon.once(spec).number(r"parcel: (\d+) read") == 4
    lake.assert_rows("parcel", [(4, 8, "south"), *JOINED[4:]])


@pytest.mark.parametrize("lake", ["embedded", "open_catalog"], indirect=True)
def test_so_it_is_from_files(tenon: Tenon, lake: Lake) -> None:
    tenon.write("in/a.jsonl", jsonl({"id": 1, "depot_id": 8}, *RECORDS))
    spec = from_files(table("*.jsonl", "parcel", InFile(tenon).step(), **KEYED), sink=lake.sink)
    tenon.run(spec)
    spoil(lake)
    assert "parcel: fixed 5 rows\n" in tenon.verify(spec, *FIX).stdout
    lake.assert_rows("parcel", JOINED)
    assert "parcel: 0 read" in tenon.run(spec).stderr


def test_and_from_a_topic(tenon: Tenon, kafka: Cluster, lake: Lake) -> None:
    gone = [("99", {"id": 99, "depot_id": 7}), ("99", None)]
    kafka.stream.fill([*gone, ("1", {"id": 1, "depot_id": 8})])
    kafka.stream.fill((str(record["id"]), record) for record in RECORDS)
    route = kafka.route(InFile(tenon).step(), target="parcel", **KEYED)
    spec = as_one_worker(kafka.pipeline(route, sink=lake.sink))
    tenon.once(spec)
    assert_is_fixed(tenon, lake, spec)
    kafka.stream.send("1", None)
    assert tenon.once(spec).number(r"parcel: (\d+) read") == 1
    lake.assert_rows("parcel", JOINED[1:])


@using((MYSQL, QUERY), (POSTGRES, FOLLOW), (MYSQL, TOPIC))
def test_values_of_another_time_are_replaced_only_under_strict(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    source.create_parcels((1, 7), (2, 8), (3, 9))
    tables = (
        source.table("parcel", depots.step(joinType=kind), target=name)
        for name, kind in TARGETS.items()
    )
    spec = pipeline(source, lake.sink | {"formatVersion": 3}, *tables)
    tenon.once(spec)
    depots.hold(*LATER)

    def assert_targets(*expected: list[Row]) -> None:
        for name, rows in zip(TARGETS, expected, strict=True):
            lake.assert_rows(name, rows)

    assert reports(tenon.verify(spec, *FIX))["left"].startswith("partly checked, 1 row equal\n")
    kept = [(1, 7, "north"), (2, 8, "south"), (3, 9, "east")]
    assert_targets(kept, kept, [(1, 7), (2, 8), (3, 9)], [(2, 8)])

    run = tenon.verify(spec, "--strict", *FIX)
    assert "lake.left: fixed 2 rows\n" in run.stdout
    now = [(1, 7, "west"), (3, 9, "east")]
    assert_targets([*now, (2, 8, None)], now, [(1, 7), (3, 9)], [(2, 8)])


@using((MYSQL, QUERY), (MYSQL, SQLITE))
def test_a_row_that_is_mended_keeps_the_joined_values_that_it_has(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    parcels = (1, 7, "a"), (2, 7, "b"), (3, 8, "c"), (4, 7, "d")
    source.create("parcel", "id INT PRIMARY KEY, depot_id INT, note TEXT", *parcels)
    spec = pipeline(source, lake.sink, source.table("parcel", depots.step(**BOTH)))
    tenon.once(spec)
    depots.hold(*LATER)
    alter(lake, "parcel", {"note": "spoilt"}, 1, 3)
    alter(lake, "parcel", {TIER: None}, 2)
    add(lake, "parcel", *(record for record in lake.records("parcel") if record["id"] == 4))
    assert "fixed 4 rows" in tenon.verify(spec, *FIX).stdout
    joined = ("north", "gold"), ("north", "lead"), ("south", "iron"), ("north", "gold")
    lake.assert_rows("parcel", [(*a, *b) for a, b in zip(parcels, joined, strict=True)])


@using((MYSQL, FOLLOW), (POSTGRES, QUERY))
def test_a_running_pipeline_goes_on_beside_it_and_changes_the_mended_rows(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    source.create_parcels(*PARCELS, (50, 100))
    spec = pipeline(source, lake.sink, source.table("parcel", depots.step()))
    tenon.once(spec)
    spoil(lake)
    run = start(tenon, spec)
    first = len(lake.snapshots("parcel"))
    change = "UPDATE parcel SET depot_id = depot_id + 1 WHERE id = 50"
    with repeating(lambda: source.run(change), 0.02):
        run.wait_until(lambda: len(lake.snapshots("parcel")) > first, "a commit")
        # On a busy machine, the changing row may look stuck.
        fix = tenon.verify(spec, "--fix", "--settle", "1s", status=(0, FAILED))
    assert "parcel: fixed " in fix.stdout, fix.stderr
    join = "SELECT p.id, depot_id, zone FROM parcel p LEFT JOIN depot d ON d.id = depot_id"
    run.wait_for(lambda: lake.rows("parcel"), source.rows(join))

    source.run("UPDATE parcel SET depot_id = 8 WHERE id < 4", "DELETE FROM parcel WHERE id = 4")
    run.wait_for(lambda: lake.rows("parcel"), source.rows(join))
    assert "snapshotting" not in run.stop().stderr
    lake.assert_rows("parcel", source.rows(join))


@using((MYSQL, QUERY))
def test_a_backlog_is_still_delivered_after_rows_were_mended_ahead_of_it(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    source.create_parcels((1, 7), (2, 7))
    spec = pipeline(source, lake.sink, source.table("parcel", depots.step()))
    tenon.once(spec)
    source.run("INSERT INTO parcel VALUES (3, 7)", "UPDATE parcel SET depot_id = 8 WHERE id <> 2")
    source.run("DELETE FROM parcel WHERE id = 2")
    assert "fixed 3 rows" in tenon.verify(spec, *FIX).stdout
    source.insert("parcel", (4, 7))
    assert tenon.once(spec).number(r"parcel: (\d+) read") == 5
    lake.assert_rows("parcel", [(1, 8, "south"), (3, 8, "south"), (4, 7, "north")])


def test_rows_whose_file_is_gone_are_the_last_word_unless_strict(tenon: Tenon, lake: Lake) -> None:
    tenon.write("in/a.jsonl", jsonl(*RECORDS[:2]))
    tenon.write("in/b.jsonl", jsonl({"id": 1, "depot_id": 8}, RECORDS[2]))
    spec = from_files(table("*.jsonl", "parcel", InFile(tenon).step(), **KEYED), sink=lake.sink)
    tenon.run(spec)
    (tenon.folder / "in/b.jsonl").unlink()
    alter(lake, "parcel", {ZONE: None}, 2)
    assert "unless you add --strict" in tenon.verify(spec, *FIX, status=FAILED).stderr
    lake.assert_rows("parcel", [(1, 8, "south"), *JOINED[1:3]])
    tenon.verify(spec, "--strict", *FIX)
    lake.assert_rows("parcel", JOINED[:2])


def test_so_are_rows_whose_messages_have_expired(tenon: Tenon, kafka: Cluster, lake: Lake) -> None:
    kafka.stream.fill((str(record["id"]), record) for record in RECORDS)
    route = kafka.route(InFile(tenon).step(), target="parcel", **KEYED)
    spec = as_one_worker(kafka.pipeline(route, sink=lake.sink))
    tenon.once(spec)
    for deleted in kafka.admin.delete_records([TopicPartition(kafka.stream.name, 0, 3)]).values():
        deleted.result()
    remove(lake, "parcel", 6)
    tenon.verify(spec, *FIX, status=FAILED)
    lake.assert_rows("parcel", JOINED)


def test_a_mended_row_keeps_the_columns_of_another_engine(tenon: Tenon, lake: Lake) -> None:
    tenon.write("in/a.jsonl", jsonl(*RECORDS[:3]))
    spec = from_files(table("*.jsonl", "parcel", InFile(tenon).step(), **KEYED), sink=lake.sink)
    tenon.run(spec)
    with lake.table("parcel").update_schema() as schema:
        schema.add_column("remark", StringType())
    alter(lake, "parcel", {ZONE: None, "remark": "fragile"}, 1)
    remove(lake, "parcel", 2)
    tenon.verify(spec, *FIX)
    expected = [(1, "north", "fragile"), (2, "north", None), (3, "north", None)]
    lake.assert_rows("parcel", expected, "id", ZONE, "remark")
