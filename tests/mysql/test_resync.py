"""`tenon resync` has one target copied afresh."""

import pytest

from support.database import FLAVOURS, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors, wait_for_mirror
from support.process import BAD_SPEC, REFUSED, Tenon
from support.rows import pick, read_parts
from support.specs import TO_FILES, Spec, step
from support.valve import Valve

from .halfway import ROWS, held_halfway, padded_parcels, through


@pytest.fixture
def spec(tenon: Tenon, db: Database, lake: Lake) -> Spec:
    """Both of its targets are stale."""
    db.allow_append()
    db.create_parcels((1, 7), (2, 7), (3, 9))
    db.create_depots((7, "north"))
    spec = db.pipeline(lake.sink, db.table("parcel"), db.table("depot"))
    tenon.once(spec)
    db.unlogged("DELETE FROM parcel WHERE id = 1", "UPDATE depot SET zone = 'unlogged'")
    return spec


@on(*FLAVOURS)
def test_one_target_is_copied_afresh_and_the_others_carry_on(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    db.insert("depot", (8, "south"))
    other = lake.table("depot").metadata_location
    tenon.resync(spec, "lake.parcel")
    assert lake.rows("parcel", "id") == [(1,), (2,), (3,)]
    assert lake.table("depot").metadata_location == other
    tenon.once(spec)
    assert_mirrors(lake, db)
    lake.assert_rows("depot", [(7, "north"), (8, "south")])

    db.run("UPDATE parcel SET depot_id = 8 WHERE id = 2")
    assert tenon.once(spec).number(r"parcel: (\d+) read") == 1
    assert_mirrors(lake, db)


@pytest.mark.parametrize("lake", ["embedded", "open_catalog"], indirect=True)
def test_a_running_pipeline_copies_afresh_after_its_next_commit(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    run = tenon.follow(spec)
    tenon.resync(spec, "parcel")
    db.insert("parcel", (4, 7))
    db.insert("depot", (8, "south"))
    wait_for_mirror(run, lake, db)
    db.run("DELETE FROM parcel WHERE id = 2")
    wait_for_mirror(run, lake, db)
    run.wait_for(lambda: lake.rows("depot"), [(7, "north"), (8, "south")])
    run.stop()


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_rows_and_columns_are_replaced_in_one_commit_even_across_a_crash(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve, mode: str
) -> None:
    db.allow_append()
    padded_parcels(db)
    table = db.table("parcel", writeMode=mode)
    tenon.once(db.pipeline(lake.sink, table))
    first, types = len(lake.snapshots("parcel")), lake.types("parcel")
    db.unlogged("ALTER TABLE parcel MODIFY version TEXT", "UPDATE parcel SET version = 'new'")
    spec = through(valve, db, lake, table)
    tenon.resync(spec, "parcel")
    held_halfway(tenon, valve, spec).kill()
    assert lake.types("parcel") == types
    assert lake.rows("parcel", "version") == [(0,)] * ROWS

    valve.open()
    tenon.once(spec)
    lake.assert_rows("parcel", [(number, "new") for number in range(ROWS)], "id", "version")
    for snapshot in lake.snapshots("parcel")[first:]:
        versions = [record["version"] for record in lake.records("parcel", snapshot.snapshot_id)]
        assert versions in ([0] * ROWS, ["new"] * ROWS)


def test_a_table_that_is_empty_by_now_empties_its_target(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    db.unlogged("DELETE FROM parcel")
    tenon.resync(spec, "parcel")
    tenon.once(spec)
    lake.assert_rows("parcel", [])


def test_a_changed_primary_key_is_refused_until_a_resync_and_then_used(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    spec["tables"][0] |= {"primaryKey": ["depot_id"], "assumeUnique": True}
    assert "tenon resync" in tenon.once(spec, REFUSED).errors
    tenon.resync(spec, "parcel")
    tenon.once(spec)
    assert lake.table("parcel").schema().identifier_field_names() == {"depot_id"}
    db.run("UPDATE parcel SET id = 5 WHERE id = 2", "DELETE FROM parcel WHERE id = 3")
    tenon.once(spec)
    lake.assert_rows("parcel", [(5, 7)], "id", "depot_id")


def test_a_changed_join_and_write_mode_take_effect(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    depots = step(db.reference(), joinType="left semi")
    spec["tables"][0] = db.table("parcel", depots, writeMode="append")
    assert "tenon resync" in tenon.once(spec, REFUSED).errors
    tenon.resync(spec, "parcel")
    tenon.once(spec)
    db.run("DELETE FROM parcel WHERE id = 2")
    tenon.once(spec)
    lake.assert_rows("parcel", [(2, 7, "insert"), (2, 7, "delete")], "id", "depot_id", "_op")


def test_the_history_of_an_append_target_remains_only_in_older_snapshots(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.allow_append()
    db.create("visit", "page TEXT", ("a",), ("a",))
    spec = db.pipeline(lake.sink, db.table("visit"))
    tenon.once(spec)
    db.run("UPDATE visit SET page = 'b' LIMIT 1")
    tenon.once(spec)
    history = lake.snapshots("visit")[-1].snapshot_id
    db.insert("visit", ("c",))
    tenon.resync(spec, "visit")
    tenon.once(spec)
    lake.assert_rows("visit", [(page, "insert") for page in "abc"])
    assert len(lake.records("visit", history)) == 3


def test_numbered_parts_get_every_row_again_once_the_pipeline_is_stopped(
    tenon: Tenon, db: Database
) -> None:
    db.allow_append()
    db.create_parcels((1, 7))
    spec = db.pipeline(TO_FILES, db.table("parcel", target="parcels.jsonl"))
    tenon.once(spec)
    run = tenon.follow(spec)
    assert "parcels.jsonl" in tenon.resync(spec, "parcels.jsonl", REFUSED).errors
    run.stop()
    db.insert("parcel", (2, 7))
    tenon.resync(spec, "parcels.jsonl")
    for _ in range(2):
        tenon.once(spec)
    assert pick(read_parts(tenon.folder / "out", ".jsonl"), "id") == [(1,), (1,), (2,)]


def test_an_unknown_target_is_refused_and_nothing_changes(tenon: Tenon, spec: Spec) -> None:
    before = tenon.files()
    assert "parcle" in tenon.resync(spec, "parcle", BAD_SPEC).errors
    assert tenon.files() == before


def test_the_target_of_another_pipeline_is_refused(tenon: Tenon, lake: Lake, spec: Spec) -> None:
    before = lake.table("parcel").metadata_location
    assert "parcels" in tenon.resync(spec | {"pipeline": "other"}, "parcel", REFUSED).errors
    assert lake.table("parcel").metadata_location == before
