"""Iceberg's Java library, pyiceberg and DuckDB find the same rows, in both formats."""

from collections import Counter

import pytest
from pyiceberg.manifest import DataFileContent, FileFormat

from support.database import Database
from support.lake import Lake
from support.process import Tenon
from support.specs import ZONE, step

from .feed import Feed, parcels
from .java import Java
from .marks import in_both_formats, on_catalog

DATA, DELETES = DataFileContent.DATA, DataFileContent.POSITION_DELETES
DELETE_FORMATS = {2: FileFormat.PARQUET, 3: FileFormat.PUFFIN}


@pytest.mark.parametrize(
    ("lake", "version", "partitions"),
    [
        ("embedded", 2, []),
        ("embedded", 2, ["zone", "bucket(2, id)"]),
        ("embedded", 3, []),
        ("embedded", 3, ["zone", "bucket(2, id)"]),
        ("open_catalog", 2, []),
        ("oauth_catalog", 3, ["zone"]),
    ],
    indirect=["lake"],
    ids=str,
)
def test_all_readers_agree_after_upserts_schema_changes_and_compaction(
    feed: Feed, lake: Lake, java: Java, version: int, partitions: list[str]
) -> None:
    feed.table["partitionBy"] = partitions
    feed.commit(*parcels(range(100)))
    feed.commit((1, "north", 5), (2, None, 5), delete=[3])
    feed.commit((1, "south", 6), (4, "north", 6), delete=[2, 5])
    java.assert_all_read(feed.rows)
    assert lake.table("parcel").format_version == version
    deletes = {(f.content, f.file_format) for f in lake.files("parcel") if f.content != DATA}
    assert deletes == {(DELETES, DELETE_FORMATS[version])}

    def padded() -> list[tuple[object, ...]]:
        return [(*row, None)[:4] for row in feed.rows]

    feed.columns |= {"weight": "long", "note": "string"}
    feed.commit((6, "north", 2**40, "é"))
    java.assert_all_read(padded())

    feed.commit(delete=range(50, 100))
    assert lake.operations("parcel")[-1] == "replace"
    java.assert_all_read(padded())
    feed.commit((7, "south", 8, "late"), delete=[6, 8])
    java.assert_all_read(padded())
    java.partitions()


@in_both_formats
def test_upserts_use_position_deletes_and_filters_on_a_prefixed_column_work(
    tenon: Tenon, db: Database, lake: Lake, java: Java, version: int
) -> None:
    db.create_depots((7, "north"), (8, "south"))
    db.create_parcels((1, 7), (2, 7), (3, 7), (4, 99))
    sink = lake.sink | {"formatVersion": version, "maintenance": False}
    spec = db.pipeline(sink, db.table("parcel", step(db.reference())))
    tenon.once(spec)
    db.run("UPDATE parcel SET depot_id = 8 WHERE id = 1", "DELETE FROM parcel WHERE id = 2")
    tenon.once(spec)
    java.assert_all_read([(1, 8, "south"), (3, 7, "north"), (4, 99, None)])
    assert {file.content for file in lake.files("parcel")} == {DATA, DELETES}
    for zone, parcel in [("south", 1), ("north", 3), (None, 4)]:
        test = f"= '{zone}'" if zone else "IS NULL"
        found = lake.table("parcel").scan(row_filter=f"{ZONE} {test}").to_arrow()
        assert found["id"].to_pylist() == [parcel]
        assert lake.duckdb_rows("parcel", "id", where=f'"{ZONE}" {test}') == [(parcel,)]
        assert java.rows("parcel", "id", where={ZONE: zone}) == [(parcel,)]


@in_both_formats
def test_all_readers_follow_a_renamed_a_dropped_and_a_reused_column(
    tenon: Tenon, db: Database, lake: Lake, java: Java, version: int
) -> None:
    db.create("parcel", "id INT PRIMARY KEY, zone TEXT, weight INT", *parcels(range(10), 5))
    spec = db.pipeline(lake.sink | {"formatVersion": version}, db.table("parcel"))
    tenon.once(spec)
    db.run("ALTER TABLE parcel RENAME COLUMN zone TO area, DROP COLUMN weight")
    db.run("ALTER TABLE parcel ADD COLUMN weight INT")
    for keys in ("id = 1", "id > 5"):
        db.run(f"UPDATE parcel SET weight = 9 WHERE {keys}")
        tenon.once(spec)
        java.assert_all_read(db.rows("SELECT * FROM parcel"), "id", "area", "weight")
    assert "replace" in lake.operations("parcel")


@in_both_formats
def test_the_totals_of_a_snapshot_are_those_of_its_files(feed: Feed, lake: Lake) -> None:
    feed.commit(*parcels(range(40)))
    for deleted in ([1], [2, 3], range(4, 20)):
        feed.commit(*parcels([50]), delete=deleted)
        data, deletes = lake.live_files("parcel", DATA), lake.live_files("parcel", DELETES)
        totals = Counter(
            {
                "total-data-files": len(data),
                "total-delete-files": len(deletes),
                "total-records": sum(file.record_count for file in data),
                "total-position-deletes": sum(file.record_count for file in deletes),
            }
        )
        summary = lake.snapshots("parcel")[-1].summary
        assert summary
        assert {name: int(summary[name] or -1) for name in totals} == totals


@on_catalog("embedded", "open_catalog")
def test_a_table_is_upgraded_to_format_3_with_its_deletes(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.table["partitionBy"] = ["zone"]
    feed.commit(*parcels(range(40)))
    feed.commit(delete=[0, 1])
    feed.sink["formatVersion"] = 3
    feed.commit((2, "north", 5))
    assert lake.table("parcel").format_version == 3
    java.assert_all_read(feed.rows)
    row_ids = [record["_row_id"] for record in java.records(lineage=True)]
    assert len(set(row_ids) - {None}) == len(feed.rows)

    feed.sink["formatVersion"] = 2
    feed.commit(delete=[3])
    assert lake.table("parcel").format_version == 3
    assert {file.file_format for file in lake.live_files("parcel", DELETES)} == {FileFormat.PUFFIN}
    java.assert_all_read(feed.rows)


@on_catalog("embedded", "open_catalog")
def test_compaction_keeps_row_lineage_and_an_update_is_a_new_row(
    feed: Feed, lake: Lake, java: Java
) -> None:
    def lineage() -> dict[int, tuple[int, int]]:
        records = java.records(lineage=True)
        return {r["id"]: (r["_row_id"], r["_last_updated_sequence_number"]) for r in records}

    feed.sink |= {"formatVersion": 3, "maintenance": False}
    for start in range(0, 50, 10):
        feed.commit(*parcels(range(start, start + 10)), delete=[start + 3])
    seen = before = lineage()
    assert len({row_id for row_id, _ in before.values()}) == len(feed.rows)

    del feed.sink["maintenance"]
    # The second round rewrites a file that has its lineage in columns.
    for updated, deleted in [(11, [0]), (12, range(20, 40))]:
        feed.commit((updated, "west", 1), delete=deleted)
        assert lake.operations("parcel")[-1] == "replace"
        after = lineage()
        assert after[updated][0] > max(row_id for row_id, _ in seen.values())
        assert after[updated][1] > max(number for _, number in seen.values())
        assert after == {key: before[key] for key, *_ in feed.rows} | {updated: after[updated]}
        seen, before = seen | after, after
