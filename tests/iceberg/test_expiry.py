"""Old snapshots go, with the files that only they needed, and nothing else does."""

import pyarrow as pa
import pytest

from support.lake import Lake

from . import storage
from .feed import Feed, parcels
from .java import Java
from .marks import in_both_catalogs, in_both_formats, on_catalog
from .retention import AGE, COUNT
from .stream import Stream

AT_ONCE = {"keepSnapshots": 2, "deleteAfter": "0s"}


def numbers(lake: Lake) -> list[int | None]:
    return [snapshot.sequence_number for snapshot in lake.snapshots("parcel")]


@in_both_catalogs
def test_expiry_deletes_exactly_the_files_that_no_kept_snapshot_needs(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.sink["maintenance"] = AT_ONCE
    feed.table["partitionBy"] = ["zone"]
    feed.commit(*parcels(range(40)))
    # Under format 3, the vectors of two partitions may share a file that only one outgrows.
    for deleted in ([0, 1], [2], [4], [6], range(8, 20), [21], [23]):
        feed.commit(*parcels([50], len(feed.rows)), delete=deleted)
        assert storage.stored(lake) == storage.needed(lake)
    assert len(numbers(lake)) == 2
    assert storage.notes(lake) == []
    java.assert_all_read(feed.rows)


@on_catalog("oauth_catalog")
def test_expired_files_are_deleted_from_s3(feed: Feed, lake: Lake) -> None:
    feed.sink["maintenance"] = {"keepSnapshots": 1}
    feed.rewrite(1)
    first, io = lake.needed_paths("parcel"), lake.table("parcel").io
    feed.rewrite(1)
    assert all(io.new_input(path).exists() for path in first)
    feed.sink["maintenance"] = {"keepSnapshots": 1, "deleteAfter": "0s"}
    feed.rewrite(1)
    assert not any(io.new_input(path).exists() for path in first)
    storage.assert_whole(lake)


@in_both_formats
def test_tags_and_branches_keep_their_snapshots_and_files(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.sink["maintenance"] = AT_ONCE
    feed.commit(*parcels(range(20)))
    kept = {}
    for key, kind in enumerate(["tag", "branch"]):
        feed.commit((10, "west", key), delete=[key])
        kept[lake.head("parcel")] = feed.rows
        java.do(kind, name=kind, snapshot=lake.head("parcel"))
        feed.commit(delete=[key + 5])
    feed.commit(delete=range(20))
    feed.rewrite(3)
    assert len(numbers(lake)) == 4
    assert storage.stored(lake) == storage.needed(lake)
    assert {snapshot: java.rows(snapshot=snapshot) for snapshot in kept} == kept


def test_files_that_a_branch_added_outlive_expiry(feed: Feed, lake: Lake, java: Java) -> None:
    feed.sink["maintenance"] = AT_ONCE
    feed.rewrite(1)
    expected = [*feed.rows, *parcels([8, 9])]
    java.do("branch", name="audit", snapshot=lake.head("parcel"))
    schema = lake.table("parcel").schema().as_arrow()
    for row in parcels([8, 9]):
        added = pa.Table.from_pylist([dict(zip(feed.columns, row, strict=True))], schema)
        lake.table("parcel").append(added, branch="audit")
    feed.rewrite(4)
    storage.assert_whole(lake)
    assert java.rows(snapshot=lake.table("parcel").refs()["audit"].snapshot_id) == expected
    assert java.rows() == feed.rows


def test_files_outlast_their_expiry_by_the_delay_and_a_later_run_deletes_them(
    feed: Feed, lake: Lake
) -> None:
    feed.sink["maintenance"] = {"keepSnapshots": 1}
    feed.rewrite(1)
    query, expected = lake.table("parcel").scan(), feed.rows
    first = storage.needed(lake)
    feed.rewrite(3)
    assert len(numbers(lake)) == 1
    assert first <= storage.stored(lake) - storage.needed(lake)
    assert storage.notes(lake)
    assert sorted(tuple(record.values()) for record in query.to_arrow().to_pylist()) == expected

    feed.sink["maintenance"] = {"keepSnapshots": 1, "deleteAfter": "0s"}
    feed.rewrite(1)
    assert storage.stored(lake) == storage.needed(lake)
    assert storage.notes(lake) == []


def test_a_running_pipeline_deletes_files_when_their_time_comes(stream: Stream, lake: Lake) -> None:
    stream.sink["maintenance"] = {"keepSnapshots": 3, "deleteAfter": "1s"}
    stream.start()
    first = storage.needed(lake)
    for _ in range(6):
        stream.change("UPDATE parcel SET weight = weight + 1")
    stream.run.wait_for(lambda: {path for path in first if path.exists()}, set())
    stream.run.stop()
    storage.assert_whole(lake)


@in_both_formats
def test_the_files_of_snapshots_that_were_rolled_back_go_and_the_others_stay(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.commit(*parcels(range(20)))
    first = lake.head("parcel")
    feed.commit(delete=range(10))
    assert lake.operations("parcel")[-1] == "replace"
    java.do("roll back", snapshot=first)
    feed.sink["maintenance"] = AT_ONCE | {"compact": False}
    for key in range(20, 23):
        feed.commit(*parcels([key]))
    assert len(numbers(lake)) == 2
    assert storage.stored(lake) == storage.needed(lake)
    java.assert_all_read(feed.rows)


def test_a_tag_that_a_rollback_left_behind_keeps_the_files_of_its_expired_parents(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.commit(*parcels([1]))
    first = lake.head("parcel")
    feed.commit(*parcels([2]))
    feed.commit(*parcels([3]))
    tagged, rows = lake.head("parcel"), feed.rows
    java.do("tag", name="before", snapshot=tagged)
    java.do("roll back", snapshot=first)
    feed.sink["maintenance"] = {"keepSnapshots": 1, "deleteAfter": "0s"}
    feed.commit(*parcels([4]))
    assert len(numbers(lake)) == 2
    assert storage.stored(lake) == storage.needed(lake)
    assert java.rows(snapshot=tagged) == rows


def test_the_retention_of_main_goes_before_the_tables(feed: Feed, lake: Lake, java: Java) -> None:
    feed.rewrite(1)
    java.do("set", name=COUNT, value=1)
    java.do("set", name=AGE, value=3_600_000)
    branches = lake.table("parcel").manage_snapshots()
    retention = {"min_snapshots_to_keep": 3, "max_snapshot_age_ms": 1}
    branches.create_branch(lake.head("parcel"), "main", **retention).commit()
    feed.rewrite(4)
    assert numbers(lake) == [3, 4, 5]


KEPT_OF_FIVE: dict[str, tuple[object, dict[str, object], int]] = {
    "the defaults": ({}, {}, 5),
    "keepFor": (AT_ONCE | {"keepFor": "1h"}, {}, 5),
    "expire off": (AT_ONCE | {"expire": False}, {}, 5),
    "maintenance off": (False, {COUNT: 1, AGE: 1}, 5),
    "gc off": (AT_ONCE, {"gc.enabled": "false"}, 5),
    "the table's count and age": ({}, {COUNT: 3, AGE: 1}, 3),
    "the table's age": (AT_ONCE, {AGE: 3_600_000}, 5),
    "the spec's count": ({"keepSnapshots": 2}, {COUNT: 4}, 2),
}


@pytest.mark.parametrize("case", KEPT_OF_FIVE)
def test_the_spec_and_the_tables_properties_decide_what_is_kept(
    feed: Feed, lake: Lake, java: Java, case: str
) -> None:
    feed.sink["maintenance"], properties, kept = KEPT_OF_FIVE[case]
    feed.rewrite(1)
    for name, value in properties.items():
        java.do("set", name=name, value=value)
    feed.rewrite(4)
    assert numbers(lake) == [1, 2, 3, 4, 5][-kept:]
    assert storage.needed(lake) <= storage.stored(lake)


def test_turning_gc_off_also_spares_what_awaits_deletion(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.sink["maintenance"] = {"keepSnapshots": 1}
    feed.rewrite(2)
    before = storage.stored(lake)
    assert before > storage.needed(lake)
    java.do("set", name="gc.enabled", value="false")
    feed.sink["maintenance"] = AT_ONCE
    feed.rewrite(1)
    assert storage.stored(lake) > before
