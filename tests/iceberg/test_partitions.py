"""Rows move between partitions, partitioning changes, and many partitions take little memory."""

import random

import pyarrow as pa
import pyarrow.parquet
import pytest

from support.database import Database
from support.lake import Lake
from support.process import BAD_SPEC, Tenon
from support.specs import ZONE, from_files, step, table

from .feed import Feed, parcels
from .java import Java
from .marks import in_both_catalogs, in_both_formats
from .memory import MIB, measured
from .stream import Stream


def partitioning(lake: Lake) -> list[tuple[str, str | None]]:
    target = lake.table("parcel")
    name_of = target.schema().find_column_name
    return [(str(field.transform), name_of(field.source_id)) for field in target.spec().fields]


@in_both_formats
def test_a_row_follows_its_enriched_column_and_a_delete_needs_only_the_key(
    tenon: Tenon, feed: Feed, lake: Lake, java: Java
) -> None:
    tenon.write("depots.csv", "id,zone\na,north\nb,south\n")
    feed.table |= {"enrich": [step("depots.csv", on={"zone": "id"})], "partitionBy": [ZONE]}
    feed.commit((1, "a", 0))
    feed.commit((1, "b", 0))
    java.assert_all_read([(1, "b", 0, "south")])
    assert [name.split("=")[1] for name in java.partitions()] == ["south"]
    assert lake.table("parcel").scan(f"{ZONE} = 'south'").to_arrow()["id"].to_pylist() == [1]
    feed.commit(delete=[1])
    java.assert_all_read([])


@in_both_formats
def test_a_key_that_visits_several_partitions_in_one_commit_has_one_row(
    feed: Feed, java: Java
) -> None:
    feed.table["partitionBy"] = ["zone"]
    feed.commit(*parcels(range(20)))
    moves = [(key, zone, 1) for zone in ("west", None, "north", "east") for key in (1, 2, 30)]
    feed.commit(*moves, (1, "west", 2), delete=[2])
    java.assert_all_read(feed.rows)
    assert java.partitions() == {"zone=north", "zone=south", "zone=east", "zone=west"}


@pytest.mark.parametrize("column", ["größe", "net weight", "2nd", "a-b"])
def test_a_column_of_any_name_can_be_a_partition(feed: Feed, java: Java, column: str) -> None:
    feed.columns[column] = feed.columns.pop("weight")
    feed.table["partitionBy"] = [column, f"bucket(4, {column})"]
    feed.commit(*parcels(range(10), 1), *parcels([10], 2))
    feed.commit(delete=[0])
    java.assert_all_read(feed.rows)
    assert len(java.partitions()) == 2
    assert java.rows(where={column: 2}) == parcels([10], 2)


@in_both_catalogs
def test_a_changed_partition_by_applies_to_new_files_only(
    feed: Feed, lake: Lake, java: Java
) -> None:
    def paths() -> set[str]:
        return {file.file_path for file in lake.live_files("parcel") if file.record_count > 5}

    feed.sink["maintenance"] = False
    feed.commit(*parcels(range(20)))
    by_zone, by_id = ("identity", "zone"), ("truncate[100]", "id")
    steps = [
        (["zone"], [by_zone]),
        (["truncate(100, id)", "zone"], [by_id, by_zone]),
        (None, [by_id, by_zone]),
        ([], []),
        (["identity(zone)"], [by_zone]),
    ]
    for number, (entries, expected) in enumerate(steps, start=1):
        feed.table.pop("partitionBy", None)
        feed.table |= {} if entries is None else {"partitionBy": entries}
        before = paths()
        new = parcels(range(number * 100, number * 100 + 20))
        feed.commit(*new, delete=range(number, number * 100, 100))
        assert partitioning(lake) == expected
        assert before < paths()
        assert java.rows() == feed.rows
    assert java.partitions() >= {"", "zone=north", "zone=south"}
    java.assert_all_read(feed.rows)

    del feed.sink["maintenance"]
    feed.commit(delete=[key for key, *_ in feed.rows if key % 100 > 10])
    assert lake.operations("parcel")[-1] == "replace"
    java.partitions()
    java.assert_all_read(feed.rows)


@in_both_formats
@pytest.mark.parametrize("entry", ["weight", "bucket(4, weight)", "truncate(10, weight)"])
def test_a_partition_column_can_be_widened(feed: Feed, lake: Lake, java: Java, entry: str) -> None:
    feed.table["partitionBy"] = [entry]
    feed.commit(*parcels(range(10), -5), *parcels(range(10, 20), 7))
    feed.commit(delete=[0])
    feed.columns["weight"] = "long"
    feed.commit((20, "north", -5), (11, "south", 2**40), delete=[1])
    assert lake.types("parcel")["weight"] == "long"
    java.assert_all_read(feed.rows)
    feed.commit(delete=[2, 3])
    assert lake.operations("parcel")[-1] == "replace"
    java.partitions()
    assert java.rows(where={"weight": -5}) == [row for row in feed.rows if row[2] == -5]


def test_a_partition_column_can_be_renamed_while_the_run_goes_on(
    tenon: Tenon, db: Database, stream: Stream, lake: Lake, java: Java
) -> None:
    stream.table["partitionBy"] = ["zone"]
    stream.start()
    db.run("ALTER TABLE parcel RENAME COLUMN zone TO area")
    db.run("UPDATE parcel SET area = 'west' WHERE id = 1")
    stream.run.wait_for(lambda: lake.rows("parcel"), stream.rows)
    stream.run.stop()
    assert partitioning(lake) == [("identity", "area")]

    stream.table["partitionBy"] = ["area"]
    db.run("UPDATE parcel SET area = 'east' WHERE id = 2")
    tenon.once(stream.spec)
    assert partitioning(lake) == [("identity", "area")]
    assert len(java.partitions()) == 4
    java.assert_all_read(stream.rows, "id", "area", "weight")


BAD_ENTRIES = {
    "zonne": "`zone`",
    "week(at)": "week",
    "day(zone)": "zone",
    "year(id)": "long",
    "hour(on_day)": "on_day",
    "bucket(4, flag)": "flag",
    "bucket(4, ratio)": "ratio",
    "bucket(0, id)": "bucket",
    "bucket(4294967296, id)": "bucket",
    "bucket(id)": "bucket",
    "truncate(-1, id)": "truncate",
    "truncate(4, at)": "timestamp",
    "token": "bucket",
    "day(at": "day(at",
    "zone; identity(zone)": "zone",
    "day(at); month(at)": "at",
}


@pytest.mark.parametrize("entries", BAD_ENTRIES)
def test_a_bad_partition_is_a_spec_error_that_creates_nothing(
    tenon: Tenon, feed: Feed, lake: Lake, entries: str
) -> None:
    feed.write((1, "north", 0))
    feed.columns |= {"at": "timestamp", "on_day": "date", "flag": "boolean", "ratio": "double"}
    feed.columns["token"] = "uuid"
    feed.table["partitionBy"] = entries.split("; ")
    for run in (tenon.check(feed.spec, status=BAD_SPEC), tenon.run(feed.spec, BAD_SPEC)):
        assert "pipeline.yaml:" in run.errors
        assert BAD_ENTRIES[entries] in run.errors
    assert not lake.has("parcel")


def test_a_thousand_partitions_take_little_more_memory_than_one(tenon: Tenon, lake: Lake) -> None:
    count, noise = 100_000, random.Random(1)
    rows = {"id": range(count), "load": [noise.randbytes(1000) for _ in range(count)]}
    path = tenon.write("in/parcels.parquet", b"")
    pyarrow.parquet.write_table(pa.table(rows), path, row_group_size=2000)

    def peak(buckets: int) -> int:
        target = table(path.name, f"in_{buckets}", primaryKey=["id"])
        target["partitionBy"] = [f"bucket({buckets}, id)"]
        return measured(tenon, "run", from_files(target, sink=lake.sink)).peak

    assert peak(1000) < peak(1) + 64 * MIB
    files = lake.live_files("in_1000")
    assert sorted(file.partition[0] for file in files) == list(range(1000))
    assert sum(file.record_count for file in files) == count
    for key in (0, 54_321, count - 1):
        assert lake.duckdb_rows("in_1000", where=f"id = {key}") == [(key, rows["load"][key])]
