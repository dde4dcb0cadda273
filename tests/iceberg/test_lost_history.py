"""A history that another engine or the catalog has cut short is not taken for a rollback."""

import json
from collections.abc import Callable

import pyarrow as pa
import pytest

from support.faulty_catalog import Answer, FaultyCatalog
from support.lake import Lake
from support.process import REFUSED
from support.rows import Row

from .feed import Feed, parcels
from .java import Java
from .marks import on_catalog
from .stream import COLUMNS, Stream

THEIRS = (100, "theirs", 0)


def append_with_pyiceberg(lake: Lake, row: Row) -> None:
    table = lake.table("parcel")
    record = dict(zip(COLUMNS, row, strict=True))
    table.append(pa.Table.from_pylist([record], table.schema().as_arrow()))


def expire_with_pyiceberg(lake: Lake) -> None:
    """Unlike Java, it also takes the parent's id from the snapshot that stays."""
    others = {snapshot.snapshot_id for snapshot in lake.snapshots("parcel")} - {lake.head("parcel")}
    lake.table("parcel").maintenance.expire_snapshots().by_ids(list(others)).commit()
    assert [snapshot.parent_snapshot_id for snapshot in lake.snapshots("parcel")] == [None]


def with_only_the_current_snapshot(forward: Callable[[], Answer]) -> Answer:
    """As Nessie answers."""
    status, body = forward()
    answer = json.loads(body or "{}")
    if table := answer.get("metadata"):
        for name in ("snapshots", "snapshot-log"):
            entries = table.get(name, [])
            table[name] = [e for e in entries if e["snapshot-id"] == table["current-snapshot-id"]]
        for snapshot in table["snapshots"]:
            snapshot.pop("parent-snapshot-id", None)
        table["metadata-log"] = []
    return status, json.dumps(answer).encode()


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_later_run_carries_on_after_pyiceberg_appends_and_expires(
    feed: Feed, lake: Lake, mode: str
) -> None:
    feed.table["writeMode"] = mode
    feed.commit(*parcels([1]))
    feed.commit(*parcels([2]))
    append_with_pyiceberg(lake, THEIRS)
    expire_with_pyiceberg(lake)
    feed.commit(*parcels([3]))
    lake.assert_rows("parcel", [*feed.rows, THEIRS], *COLUMNS)


def test_a_running_pipeline_carries_on_after_pyiceberg_appends_and_expires(
    stream: Stream, lake: Lake
) -> None:
    stream.start()
    stream.change("UPDATE parcel SET weight = 1 WHERE id = 1")
    append_with_pyiceberg(lake, THEIRS)
    expire_with_pyiceberg(lake)
    stream.apply("UPDATE parcel SET weight = 2 WHERE id = 1")
    stream.settle([*stream.rows, THEIRS])
    assert "rolled back" not in stream.run.stop().stderr


@on_catalog("open_catalog")
def test_a_catalog_may_return_only_the_snapshot_of_another_engines_compaction(
    feed: Feed, java: Java, relay: FaultyCatalog
) -> None:
    relay.chosen, relay.faults = "/tables", [with_only_the_current_snapshot] * 1000
    feed.sink["uri"] = relay.uri
    feed.commit(*parcels(range(20)))
    feed.commit(delete=[1])
    java.do("compact")
    feed.commit(*parcels([2], 5), delete=[3])
    java.assert_all_read(feed.rows)


def test_a_rollback_to_before_any_known_position_is_refused(feed: Feed, lake: Lake) -> None:
    feed.commit(*parcels([1]))
    append_with_pyiceberg(lake, THEIRS)
    earlier = lake.head("parcel")
    feed.commit(*parcels([2]))
    lake.table("parcel").manage_snapshots().rollback_to_snapshot(earlier).commit()
    expire_with_pyiceberg(lake)
    assert "rolled back" in feed.commit(*parcels([3]), status=REFUSED).errors


def test_a_table_that_another_engine_has_replaced_is_refused(feed: Feed, java: Java) -> None:
    feed.commit(*parcels([1]))
    java.append(THEIRS)
    java.do("replace", rows=[{"id": 200}])
    assert "tenon resync" in feed.commit(*parcels([2]), status=REFUSED).errors
    assert java.rows() == [(200, None, None)]
