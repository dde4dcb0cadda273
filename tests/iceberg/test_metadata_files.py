"""An old metadata file is deleted, but not while a reader may be pinned to it."""

import os
from pathlib import Path

import pytest
from pyiceberg.table import StaticTable

from support.lake import Lake
from support.rows import ordered, pick

from . import metadata, storage
from .feed import SCHEMA, Feed
from .marks import on_catalog
from .retention import BY_CATALOG, BY_TENON, LOG_LENGTH


def stored(lake: Lake) -> set[Path]:
    return set(storage.folder(lake).rglob("*.metadata.json"))


def logged(lake: Lake) -> set[Path]:
    """With the current one."""
    table = lake.table("parcel")
    earlier = [entry.metadata_file for entry in table.metadata.metadata_log]
    return set(map(storage.local, [*earlier, table.metadata_location]))


@on_catalog("embedded", "open_catalog")
def test_a_metadata_file_outlasts_the_log_by_the_delay_and_a_later_run_deletes_it(
    feed: Feed, lake: Lake
) -> None:
    feed.rewrite(1)
    lake.set_properties("parcel", {LOG_LENGTH: 2})
    pinned, rows = lake.table("parcel").metadata_location, feed.rows
    feed.rewrite(4)
    assert storage.local(pinned) not in logged(lake)
    records = StaticTable.from_metadata(pinned).scan().to_arrow().to_pylist()
    assert ordered(pick(records, *feed.columns)) == rows
    properties = lake.table("parcel").properties
    assert (properties[BY_CATALOG], properties[BY_TENON]) == ("false", "true")

    feed.sink["maintenance"] = {"deleteAfter": "0s"}
    feed.rewrite(1)
    assert stored(lake) == logged(lake)
    assert len(logged(lake)) == 3


def test_the_delay_counts_from_when_a_file_was_superseded(feed: Feed, lake: Lake) -> None:
    feed.rewrite(1)
    metadata.let_pass(lake, metadata.DAY)
    with metadata.edited(lake) as document:
        document["properties"][LOG_LENGTH] = "1"
        document["last-updated-ms"] -= metadata.DAY
        for entry in document["metadata-log"]:
            entry["timestamp-ms"] -= metadata.DAY
    for path in stored(lake):
        yesterday = path.stat().st_mtime - metadata.DAY / 1000
        os.utime(path, (yesterday, yesterday))
    pinned = metadata.path(lake)
    feed.rewrite(3)
    assert pinned in stored(lake) - logged(lake)


DELETING: dict[str, tuple[dict[str, object], dict[str, str]]] = {
    "expire off": ({"deleteAfter": "0s", "expire": False}, {}),
    "gc off": ({"deleteAfter": "0s"}, {"gc.enabled": "false"}),
    "left to the catalog": ({}, {BY_CATALOG: "true"}),
}


@pytest.mark.parametrize("case", DELETING)
def test_metadata_files_are_deleted_whatever_becomes_of_snapshots(
    feed: Feed, lake: Lake, case: str
) -> None:
    feed.sink["maintenance"], properties = DELETING[case]
    feed.rewrite(1)
    lake.set_properties("parcel", properties | {LOG_LENGTH: 2})
    feed.rewrite(3)
    assert stored(lake) == logged(lake)
    assert properties.items() <= lake.table("parcel").properties.items()


def test_a_table_may_keep_its_metadata_files(feed: Feed, lake: Lake) -> None:
    feed.sink["maintenance"] = {"deleteAfter": "0s"}
    lake.create("parcel", SCHEMA, {BY_CATALOG: "false", LOG_LENGTH: "1"})
    before = stored(lake)
    feed.rewrite(3)
    assert before < stored(lake)
    assert BY_TENON not in lake.table("parcel").properties


def test_the_deletion_that_tenon_has_taken_on_can_be_turned_off(feed: Feed, lake: Lake) -> None:
    feed.sink["maintenance"] = {"deleteAfter": "0s"}
    feed.rewrite(1)
    lake.set_properties("parcel", {BY_TENON: "false", LOG_LENGTH: 1})
    before = stored(lake)
    feed.rewrite(2)
    assert before < stored(lake)
