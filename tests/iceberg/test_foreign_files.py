"""Tenon never guesses at files that it cannot read, and outlasts another engine's clean-up."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.parquet
import pytest

from support.lake import Lake
from support.process import REFUSED, Tenon
from support.rows import ordered

from . import storage
from .feed import Feed, parcels
from .java import Java
from .stream import COLUMNS, Stream

UNREADABLE: dict[str, Callable[[Java], None]] = {
    "equality": lambda java: java.do("delete by equality", where={"id": 0}),
    "Parquet": lambda java: java.append((100, "west", 0), format="avro"),
}


@pytest.mark.parametrize("reason", UNREADABLE)
def test_files_that_tenon_cannot_read_stop_an_upsert_target(
    tenon: Tenon, stream: Stream, java: Java, reason: str
) -> None:
    stream.start()
    UNREADABLE[reason](java)
    rows = java.rows()
    stream.apply("UPDATE parcel SET weight = 1 WHERE id = 1")
    assert reason in stream.run.finish(REFUSED).errors
    assert reason in tenon.once(stream.spec, REFUSED).errors
    assert java.rows() == rows


@pytest.mark.parametrize("reason", UNREADABLE)
def test_files_that_tenon_cannot_read_end_the_compaction_of_an_append_target(
    feed: Feed, lake: Lake, java: Java, reason: str
) -> None:
    feed.table["writeMode"] = "append"
    feed.commit(*parcels([0, 1]))
    UNREADABLE[reason](java)
    rows = java.rows("parcel", *COLUMNS)
    for key in range(2, 7):
        feed.commit(*parcels([key]))
    assert "replace" not in lake.operations("parcel")
    assert java.rows("parcel", *COLUMNS) == ordered([*rows, *parcels(range(2, 7))])


def test_parquet_without_field_ids_stops_an_upsert_target(
    tenon: Tenon, feed: Feed, lake: Lake
) -> None:
    feed.commit(*parcels(range(5)))
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("zone", pa.string())])
    path = tenon.write("theirs.parquet", b"")
    pyarrow.parquet.write_table(pa.table({"id": [100], "zone": ["west"]}, schema), path)
    lake.table("parcel").add_files([path.as_uri()])
    rows = lake.rows("parcel")
    assert "field id" in feed.commit(*parcels([100]), status=REFUSED).errors
    assert lake.rows("parcel") == rows


@pytest.mark.parametrize("with_notes", [False, True])
def test_another_engine_may_remove_what_awaits_deletion_as_orphans(
    feed: Feed, lake: Lake, with_notes: bool
) -> None:
    feed.sink["maintenance"] = {"keepSnapshots": 1}
    feed.rewrite(3)
    orphans = storage.stored(lake) - storage.needed(lake)
    assert orphans
    for path in [*orphans, *(storage.notes(lake) if with_notes else [])]:
        path.unlink()
    feed.sink["maintenance"] = {"keepSnapshots": 1, "deleteAfter": "0s"}
    assert "warning" not in feed.commit(*parcels([0], 9)).stderr
    assert storage.stored(lake) == storage.needed(lake)
    assert storage.notes(lake) == []
    lake.assert_rows("parcel", feed.rows)
