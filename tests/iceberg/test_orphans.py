"""`orphansAfter` deletes what a crash left behind, and only that."""

import os
import time
from pathlib import Path

import pytest

from support.faulty_catalog import FaultyCatalog
from support.lake import Lake
from support.process import Tenon

from . import storage
from .feed import Feed, parcels
from .java import Java
from .marks import in_both_formats, on_catalog

pytestmark = on_catalog("open_catalog")
HOUR = 3600


def crash_while_committing(tenon: Tenon, feed: Feed, lake: Lake, relay: FaultyCatalog) -> set[Path]:
    """Returns the files of the commit, which never reaches the catalog."""
    before = storage.stored(lake)
    feed.write(*parcels([1], 5), delete=[2])
    relay.faults = [lambda _: (503, b"")] * 100
    run = tenon.start(feed.spec | {"sink": feed.sink | {"uri": relay.uri}})
    run.wait_until(lambda: len(relay.faults) < 100, "its commit")
    run.kill()
    orphans = storage.stored(lake) - before
    assert {".parquet", ".avro"} <= {path.suffix for path in orphans}
    return orphans


def backdate(paths: set[Path], hours: float) -> None:
    then = time.time() - hours * HOUR
    for path in paths:
        os.utime(path, (then, then))


@in_both_formats
def test_old_orphans_are_deleted_and_every_other_file_stays(
    tenon: Tenon, feed: Feed, lake: Lake, java: Java, relay: FaultyCatalog
) -> None:
    feed.table["partitionBy"] = ["zone"]
    feed.commit(*parcels(range(40)))
    feed.commit(delete=[0])
    java.append((100, "west", 0))
    home = storage.folder(lake)
    old = crash_while_committing(tenon, feed, lake, relay)
    young = crash_while_committing(tenon, feed, lake, relay)

    schema = lake.table("parcel").schema()
    lake.catalog().create_table((lake.namespace, "lodger"), schema, lake.table("parcel").location())
    lodger = Feed(tenon, feed.sink, "lodger")
    lodger.commit(*parcels(range(5)))
    assert all(home in path.parents for path in storage.needed(lake, "lodger"))
    for name in ("data/00000-0-another-engines.parquet", "metadata/notes.txt"):
        (home / name).write_text("not Tenon's")

    before = {path for path in home.rglob("*") if path.is_file()}
    backdate(before, hours=3)
    backdate(young, hours=1.5)
    feed.sink["maintenance"] = {"orphansAfter": "2h"}
    feed.commit(*parcels([50]))
    assert {path for path in before if not path.exists()} == old
    java.assert_all_read([*feed.rows, (100, "west", 0)])
    assert lake.rows("lodger") == lodger.rows


@pytest.mark.parametrize("reason", ["not asked for", "gc off"])
def test_orphans_stay_unless_the_spec_asks_and_the_table_allows(
    tenon: Tenon, feed: Feed, lake: Lake, java: Java, relay: FaultyCatalog, reason: str
) -> None:
    feed.commit(*parcels(range(20)))
    orphans = crash_while_committing(tenon, feed, lake, relay)
    backdate(orphans, hours=24 * 365)
    if reason == "gc off":
        java.do("set", name="gc.enabled", value="false")
        feed.sink["maintenance"] = {"orphansAfter": "1h"}
    feed.commit(*parcels([50]))
    assert orphans <= storage.stored(lake)


def test_an_old_file_that_has_only_just_expired_is_not_an_orphan(feed: Feed, lake: Lake) -> None:
    feed.sink["maintenance"] = {"keepSnapshots": 1}
    feed.rewrite(2)
    before = storage.stored(lake)
    assert before > storage.needed(lake)
    backdate(before, hours=3)
    feed.sink["maintenance"] = {"keepSnapshots": 1, "orphansAfter": "2h"}
    feed.rewrite(1)
    assert before < storage.stored(lake)
