"""Another engine may move, add and delete rows, and change the table, while Tenon writes to it."""

from collections.abc import Callable

import pytest
from pyiceberg.manifest import DataFileContent

from support.database import Database
from support.faulty_catalog import Answer, FaultyCatalog
from support.lake import Lake
from support.process import REFUSED, Tenon
from support.rows import ordered
from testbed import EngineError

from . import storage
from .feed import Feed, parcels
from .java import Java
from .marks import in_both_catalogs, in_both_formats, on_catalog
from .stream import COLUMNS, Stream

DATA = DataFileContent.DATA
running_or_stopped = pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])


def touch(key: int) -> str:
    return f"UPDATE parcel SET weight = weight + 1 WHERE id = {key}"


@in_both_formats
@on_catalog("open_catalog")
@pytest.mark.parametrize("action", ["compact", "rewrite deletes", "rewrite manifests"])
def test_a_commit_that_loses_to_a_rewrite_lands_without_reading_the_source_again(
    stream: Stream, java: Java, relay: FaultyCatalog, action: str
) -> None:
    answers = []

    def rewrite_first(apply: Callable[[], Answer]) -> Answer:
        java.do(action)
        answers.append(apply())
        return answers[0]

    stream.sink["uri"] = relay.uri
    stream.start()
    stream.change(touch(1), touch(2), touch(3))
    stream.change(touch(2), "DELETE FROM parcel WHERE id = 4")
    readers = stream.readers()
    relay.faults.append(rewrite_first)
    stream.change(touch(1), touch(5), "DELETE FROM parcel WHERE id = 6")
    assert [status for status, _ in answers] == [409]
    stream.change(touch(1), touch(3), touch(7))
    assert stream.readers() == readers != []
    java.assert_all_read(stream.rows)


@in_both_formats
def test_a_compaction_that_began_before_an_update_fails_by_icebergs_own_rules(
    stream: Stream, lake: Lake, java: Java
) -> None:
    stream.table["partitionBy"] = ["zone"]
    stream.start()
    began = lake.head("parcel")
    stream.change(touch(0))
    with pytest.raises(EngineError, match="ValidationException"):
        java.do("compact", snapshot=began, where={"zone": "north"})
    java.do("compact", snapshot=began, where={"zone": "south"})
    stream.change(touch(1), touch(2))
    java.assert_all_read(stream.rows)


@in_both_formats
def test_after_a_compaction_only_the_new_files_are_opened(
    stream: Stream, lake: Lake, java: Java
) -> None:
    stream.table["partitionBy"] = ["zone"]
    stream.start()
    stream.change(touch(0), touch(1))
    old = [storage.local(file.file_path) for file in lake.live_files("parcel", DATA)]
    java.do("compact", where={"zone": "north"})
    compacted = lake.head("parcel")
    for path in old:
        path.rename(path.with_suffix(".hidden"))
    stream.apply(touch(2), touch(3))
    stream.run.wait_until(lambda: lake.head("parcel") != compacted, "its commit")
    for path in old:
        path.with_suffix(".hidden").rename(path)
    java.assert_all_read(stream.rows)
    assert "warning" not in stream.run.stop().stderr


@running_or_stopped
def test_the_position_outlives_the_expiry_of_all_of_tenons_snapshots(
    tenon: Tenon, db: Database, stream: Stream, lake: Lake, java: Java, running: bool
) -> None:
    stream.start()
    stream.change(touch(1), "DELETE FROM parcel WHERE id = 2")
    if not running:
        stream.run.stop()
    java.do("compact")
    java.do("expire")
    assert lake.operations("parcel") == ["replace"]
    # A fresh copy would bring this row, which the log does not have.
    db.run("SET sql_log_bin = 0", "INSERT INTO parcel VALUES (99, '', 0)", "SET sql_log_bin = 1")
    stream.apply(touch(1), touch(3))
    if running:
        stream.settle(stream.rows[:-1])
    else:
        tenon.once(stream.spec)
    java.assert_all_read(stream.rows[:-1])


def test_an_append_target_gets_no_row_again_after_its_snapshots_expire(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.table["writeMode"] = "append"
    feed.commit(*parcels([1]))
    feed.commit(*parcels([2]))
    java.do("compact")
    java.do("expire")
    assert lake.operations("parcel") == ["replace"]
    feed.commit(*parcels([3]))
    java.assert_all_read(feed.rows, *COLUMNS)


@in_both_formats
@running_or_stopped
def test_another_engines_rows_and_deletes_stay_until_the_source_changes_them(
    stream: Stream, java: Java, running: bool
) -> None:
    stream.start()
    stream.change(touch(0), touch(1))
    if not running:
        stream.run.stop()
    for key in (1, 2, 3, 4):
        java.do("delete", where={"id": key})
    theirs = {key: (key, "theirs", 0) for key in (4, 5, 6, 100)}
    java.append(*theirs.values())

    def expected(*deleted: int) -> list[tuple[object, ...]]:
        rows = {row[0]: row for row in stream.rows if row[0] not in deleted}
        return ordered((rows | theirs).values())

    stream.apply(touch(2), touch(6), touch(7))
    del theirs[6]
    if running:
        stream.settle(expected(1, 3))
    else:
        stream.start(expected(1, 3))
    del theirs[4], theirs[5]
    stream.apply(touch(3), touch(4), "DELETE FROM parcel WHERE id IN (1, 5)")
    stream.settle(expected())
    java.assert_all_read(expected())


def test_a_file_that_pyiceberg_rewrites_to_delete_a_row_is_taken_up(
    stream: Stream, lake: Lake, java: Java
) -> None:
    stream.start()
    stream.change(touch(5))
    lake.table("parcel").delete("id = 0")
    stream.apply(touch(5), touch(6))
    stream.settle(stream.rows[1:])
    java.assert_all_read(stream.rows[1:])


@running_or_stopped
def test_a_rollback_takes_the_position_back_with_the_rows(
    stream: Stream, lake: Lake, java: Java, running: bool
) -> None:
    stream.start()
    stream.change(touch(1))
    earlier = lake.head("parcel")
    stream.change(touch(2), "DELETE FROM parcel WHERE id = 3")
    if not running:
        stream.run.stop()
    java.do("roll back", snapshot=earlier)
    if not running:
        stream.start()
    stream.change(touch(4))
    java.assert_all_read(stream.rows)


def test_a_rollback_to_before_the_run_began_is_followed(
    tenon: Tenon, stream: Stream, lake: Lake, java: Java
) -> None:
    tenon.once(stream.spec)
    earlier = lake.head("parcel")
    stream.start()
    stream.change(touch(1))
    java.do("roll back", snapshot=earlier)
    stream.change(touch(2))
    java.assert_all_read(stream.rows)


def test_a_rollback_past_what_the_source_still_has_stops_the_run(
    tenon: Tenon, db: Database, stream: Stream, lake: Lake, java: Java
) -> None:
    tenon.once(stream.spec)
    earlier, rows = lake.head("parcel"), stream.rows
    stream.apply(touch(1))
    tenon.once(stream.spec)
    db.purge_binary_logs()
    java.do("roll back", snapshot=earlier)
    stream.apply(touch(2))
    assert "purged" in tenon.once(stream.spec, REFUSED).errors
    assert lake.rows("parcel") == rows


def test_a_rollback_is_noticed_after_another_commit_and_the_expiry_of_the_rest(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.commit(*parcels([1]))
    earlier = lake.head("parcel")
    feed.commit(*parcels([2]))
    java.do("roll back", snapshot=earlier)
    java.do("compact")
    java.do("expire")
    assert "rolled back" in feed.commit(*parcels([3]), status=REFUSED).errors


def test_a_row_that_a_rollback_takes_away_leaves_its_older_double_in_place(
    stream: Stream, lake: Lake, java: Java
) -> None:
    stream.start()
    stream.run.stop()
    earlier = lake.head("parcel")
    java.append((1, "theirs", 0))
    stream.start(ordered([(1, "theirs", 0), *(row for row in stream.rows if row[0] != 1)]))
    java.do("roll back", snapshot=earlier)
    stream.change(touch(2))
    java.assert_all_read(stream.rows)


def test_files_of_a_dropped_partition_column_are_listed_with_bounds_of_the_present_types(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.table["partitionBy"] = ["zone"]
    feed.commit(*parcels(range(4), 7))
    del feed.table["partitionBy"], feed.columns["zone"]
    java.do("unpartition", name="zone")
    java.do("drop column", name="zone")
    feed.columns["weight"] = "long"
    feed.commit((0, 1 << 40), delete=[2])
    expected = [(0, 1 << 40), (1, 7), (3, 7)]
    assert sorted(lake.rows("parcel", "id", "weight")) == expected


@on_catalog("embedded", "open_catalog")
def test_another_engines_changes_of_schema_are_taken_up(
    stream: Stream, lake: Lake, java: Java
) -> None:
    stream.start()
    java.do("add column", name="remark", value="string")
    java.do("widen column", name="weight", value="long")
    java.do("move column first", name="weight")
    stream.change(touch(1))
    stream.change(touch(2))
    assert list(lake.types("parcel").items()) == [
        ("weight", "long"),
        ("id", "long"),
        ("zone", "string"),
        ("remark", "string"),
    ]
    java.assert_all_read(stream.rows, *COLUMNS)

    java.do("drop column", name="zone")
    stream.apply(touch(3))
    stream.run.wait_until(lambda: "zone" in lake.types("parcel"), "the column to return")
    stream.run.wait_for(lambda: java.rows("parcel", *COLUMNS, where={"id": 3}), [(3, "south", 1)])
    java.assert_all_read([(key, weight) for key, _, weight in stream.rows], "id", "weight")


@in_both_catalogs
def test_another_engines_change_of_partitioning_is_taken_up(stream: Stream, java: Java) -> None:
    stream.start()
    java.do("partition", name="zone")
    stream.change(touch(0))
    stream.change(touch(1), touch(3))
    assert {"", "zone=south"} <= java.partitions()
    java.do("unpartition", name="zone")
    stream.change(touch(2))
    stream.change(touch(1), touch(3))
    assert "zone=south" not in java.partitions()
    java.assert_all_read(stream.rows)
