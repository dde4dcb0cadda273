"""A table's metadata has each list of columns once, however many snapshots use it."""

import json

import pytest

from support.database import Database
from support.lake import COLUMN_LISTS, COLUMNS_DIGEST, POSITION, Lake
from support.mirror import assert_mirrors
from support.process import Tenon
from support.sizes import sized

from . import metadata
from .memory import MIB
from .stream import Stream


def stored_lists(lake: Lake) -> dict[str, list[str]]:
    """The names of the columns, by the digest of their list."""
    return {
        key.removeprefix(COLUMN_LISTS): [column["name"] for column in json.loads(value)["schema"]]
        for key, value in lake.table("parcel").properties.items()
        if key.startswith(COLUMN_LISTS)
    }


@pytest.mark.soak
def test_a_commit_adds_little_to_the_metadata_of_a_table_with_a_thousand_columns(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    def commit(key: int) -> int:
        db.run(f"INSERT INTO parcel (id, measure_{key}) VALUES ({key}, 1)")
        gtids = db.gtids
        run.wait_until(lambda: gtids in metadata.read(lake)["properties"][POSITION], gtids)
        return metadata.path(lake).stat().st_size

    measures = ", ".join(f"measure_{number} INT" for number in range(999))
    db.create("parcel", f"id INT PRIMARY KEY, {measures}")
    run = tenon.follow(db.pipeline(lake.sink, db.table("parcel")))
    commits = sized(4, full=130)
    sizes = [commit(key) for key in range(commits)]
    assert sizes[-1] - sizes[0] < commits * 4096
    assert run.peak_memory < 512 * MIB
    run.stop()
    assert lake.duckdb_rows("parcel", "id") == [(key,) for key in range(commits)]


def test_a_list_of_columns_stays_while_a_snapshot_names_it(
    tenon: Tenon, db: Database, stream: Stream, lake: Lake
) -> None:
    tenon.once(stream.spec)
    first = lake.snapshots("parcel")[-1].summary
    db.run("ALTER TABLE parcel ADD COLUMN note TEXT", "UPDATE parcel SET note = 'a'")
    tenon.once(stream.spec)
    lists, old = stored_lists(lake), ["id", "zone", "weight"]
    last = lake.snapshots("parcel")[-1].summary
    assert first
    assert last
    assert [lists[each[COLUMNS_DIGEST]] for each in (first, last)] == [old, [*old, "note"]]
    whole = json.loads(lake.table("parcel").properties[POSITION])
    del whole["schema"]
    assert json.loads(str(last[POSITION])) == whole

    stream.sink["maintenance"] = {"keepSnapshots": 1}
    # The list goes with the expiry, or with the commit after it.
    for note in "bc":
        db.run(f"UPDATE parcel SET note = '{note}'")
        tenon.once(stream.spec)
    assert list(stored_lists(lake).values()) == [[*old, "note"]]


def test_a_rollback_across_a_change_of_columns_reads_the_log_with_the_columns_of_its_time(
    tenon: Tenon, db: Database, stream: Stream, lake: Lake
) -> None:
    tenon.once(stream.spec)
    earlier = lake.head("parcel")
    db.run("UPDATE parcel SET weight = 1", "ALTER TABLE parcel ADD COLUMN note TEXT AFTER id")
    db.run("UPDATE parcel SET note = 'new' WHERE id = 2")
    tenon.once(stream.spec)
    lake.table("parcel").manage_snapshots().rollback_to_snapshot(earlier).commit()
    # A fresh copy would bring this row.
    db.unlogged("INSERT INTO parcel (id) VALUES (99)")
    tenon.once(stream.spec)
    db.unlogged("DELETE FROM parcel WHERE id = 99")
    assert_mirrors(lake, db)
