"""The first copy, held halfway: it blocks no writer, survives a crash, and meets the log."""

import pytest

from support.database import FLAVOURS, Database, on
from support.lake import Lake
from support.process import Tenon
from support.specs import step
from support.valve import Valve
from support.workload import DEPOTS, Workload

from .halfway import PADDING, ROWS, held_halfway, kill_once, padded_parcels, through


def change_both_ends(db: Database) -> None:
    """Touches rows that are copied already and rows that are not, and moves keys between them."""
    db.run(
        "UPDATE parcel SET version = 1 WHERE id % 100 = 1",
        "DELETE FROM parcel WHERE id % 100 = 2",
        f"UPDATE parcel SET id = {ROWS + 5} WHERE id = 3",
        f"UPDATE parcel SET id = -1 WHERE id = {ROWS - 3}",
    )


def assert_equals_source(db: Database, lake: Lake) -> None:
    lake.assert_rows("parcel", db.rows("SELECT id, version FROM parcel"), "id", "version")


@on(*FLAVOURS)
def test_an_upsert_copy_resumes_after_its_last_committed_range(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve
) -> None:
    padded_parcels(db)
    spec = through(valve, db, lake, db.table("parcel"))
    run = held_halfway(tenon, valve, spec)
    kill_once(run, valve, lambda: len(lake.records("parcel")) > ROWS / 4)
    assert len(lake.records("parcel")) < ROWS

    change_both_ends(db)
    valve.open()
    assert tenon.once(spec).number(r"parcel: (\d+) read") < ROWS
    assert_equals_source(db, lake)


@pytest.mark.parametrize("key", ["sparse", "text", "binary", "composite"])
def test_a_copy_resumes_from_any_shape_of_key(
    tenon: Tenon, db: Database, lake: Lake, key: str
) -> None:
    db.create_depots(*DEPOTS)
    workload = Workload(db, seed=1, key=key, rows=10_000)
    with Valve(db.server, budget=120_000) as valve:
        spec = through(valve, db, lake, db.table("parcel", step(db.reference())))
        spec["source"]["chunkRows"] = 200
        kill_once(held_halfway(tenon, valve, spec), valve, lambda: bool(lake.records("parcel")))
        assert len(lake.records("parcel")) < 10_000
        workload.transact(50)
        valve.open()
        tenon.once(spec)
    lake.assert_rows("parcel", workload.joined())


@on(*FLAVOURS)
def test_changes_made_during_an_upsert_copy_land(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve
) -> None:
    padded_parcels(db)
    run = held_halfway(tenon, valve, through(valve, db, lake, db.table("parcel")))
    change_both_ends(db)
    valve.open()
    expected = db.rows("SELECT id, version FROM parcel")
    run.wait_for(lambda: lake.rows("parcel", "id", "version"), expected)
    run.stop()
    assert_equals_source(db, lake)


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_copy_survives_the_loss_of_its_connections(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve, mode: str
) -> None:
    db.allow_append()
    padded_parcels(db)
    run = held_halfway(tenon, valve, through(valve, db, lake, db.table("parcel", writeMode=mode)))
    valve.cut()
    valve.open()
    run.wait_for(lambda: len(lake.records("parcel")), ROWS)
    run.stop()
    assert_equals_source(db, lake)


def test_an_append_copy_is_published_whole_and_starts_again_after_a_crash(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve
) -> None:
    db.allow_append()
    padded_parcels(db)
    spec = through(valve, db, lake, db.table("parcel", writeMode="append"))
    held_halfway(tenon, valve, spec).kill()
    assert lake.records("parcel") == []

    change_both_ends(db)
    valve.open()
    tenon.once(spec)
    assert_equals_source(db, lake)
    sizes = {len(lake.records("parcel", s.snapshot_id)) for s in lake.snapshots("parcel")}
    assert sizes <= {0, len(lake.records("parcel"))}


@on(*FLAVOURS)
def test_an_append_copy_hands_over_to_the_log_with_no_gap_and_no_overlap(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve
) -> None:
    db.allow_append()
    padded_parcels(db)
    table = db.table("parcel", writeMode="append")
    run = held_halfway(tenon, valve, through(valve, db, lake, table))
    last = ROWS - 1
    db.insert("parcel", (ROWS, 0, ""))
    db.run(f"UPDATE parcel SET version = 1 WHERE id = {last}")
    valve.open()
    expected = [(number, 0, "insert") for number in range(ROWS + 1)] + [(last, 1, "update")]
    run.wait_for(lambda: lake.rows("parcel", "id", "version", "_op"), sorted(expected))
    run.stop()


def test_a_stop_in_mid_copy_is_clean_and_the_next_run_finishes(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve
) -> None:
    padded_parcels(db)
    spec = through(valve, db, lake, db.table("parcel"))
    held_halfway(tenon, valve, spec).stop()
    valve.open()
    tenon.once(spec)
    assert_equals_source(db, lake)


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_table_follows_the_log_while_one_that_was_added_is_copied(
    tenon: Tenon, db: Database, lake: Lake, mode: str
) -> None:
    db.allow_append()
    db.create_depots((7, "north"))
    padded_parcels(db)
    tenon.once(db.pipeline(lake.sink, db.table("depot")))
    with Valve(db.server, budget=ROWS * PADDING / 2, each=True) as valve:
        tables = db.table("parcel", writeMode=mode), db.table("depot")
        spec = db.pipeline(lake.sink, *tables, uri=valve.route(db.uri), copyWorkers=1)
        run = held_halfway(tenon, valve, spec)
        db.insert("depot", (8, "south"))
        run.wait_for(lambda: lake.rows("depot"), [(7, "north"), (8, "south")])
        assert len(lake.records("parcel")) < ROWS
        db.insert("parcel", (ROWS, 0, ""))
        valve.open()
        run.wait_for(lambda: len(lake.records("parcel")), ROWS + 1)
        run.stop()
    assert_equals_source(db, lake)
    assert lake.rows("depot") == [(7, "north"), (8, "south")]
