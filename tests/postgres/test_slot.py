"""The slot keeps up with the targets and never passes them. A gap asks for a fresh copy."""

import threading

import pytest

from support.faulty_catalog import FaultyCatalog
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import REFUSED, Tenon
from support.specs import Spec
from support.wait import DEADLINE_SECONDS, wait_until
from testbed import RestCatalog

from .actions import (
    follow,
    on_one_version,
    on_versions_in_turn,
    resync,
    wait_until_received,
    wait_until_released,
    write_elsewhere,
)


def test_the_slot_advances_while_only_other_tables_and_databases_are_written(
    tenon: Tenon, pg: PgDatabase, lake: Lake, copied: Spec
) -> None:
    run = follow(tenon, pg, copied)
    written = write_elsewhere(pg, 50)
    run.wait_until(lambda: pg.slots[pg.slot] >= written, "the slot to pass another table's rows")
    with PgDatabase(pg.server) as other:
        written = write_elsewhere(other, 1)
    run.wait_until(lambda: pg.slots[pg.slot] >= written, "the slot to pass another database's")
    run.kill()
    pg.insert("parcel", (3, 9))
    tenon.once(copied)
    assert lake.rows("parcel", "id") == [(1,), (2,), (3,)]


@on_one_version
@pytest.mark.parametrize("lake", ["open_catalog"], indirect=True)
def test_the_slot_never_passes_a_row_that_is_not_committed(
    tenon: Tenon, pg: PgDatabase, lake: Lake, copied: Spec, open_catalog: RestCatalog
) -> None:
    held, released = threading.Event(), threading.Event()

    def hold_and_lose(_: object) -> None:
        held.set()
        released.wait(DEADLINE_SECONDS)

    with FaultyCatalog(open_catalog) as catalog:
        run = follow(tenon, pg, copied | {"sink": lake.sink | {"uri": catalog.uri}})
        catalog.faults.append(hold_and_lose)
        pg.insert("parcel", (3, 9))
        after_row = pg.lsn
        try:
            run.wait_until(held.is_set, "the row's commit")
            written = write_elsewhere(pg, 1)
            wait_until_received(run, pg, written)
            assert pg.slots[pg.slot] < after_row
            run.kill()
        finally:
            released.set()
    assert lake.rows("parcel", "id") == [(1,), (2,)]
    tenon.once(copied)
    assert lake.rows("parcel", "id") == [(1,), (2,), (3,)]
    wait_until(lambda: pg.slots[pg.slot] >= after_row, "the slot to pass the row")


def invalidate_slot(pg: PgDatabase) -> None:
    def is_lost() -> bool:
        write_elsewhere(pg, 1)
        pg.run("SELECT pg_switch_wal()", "CHECKPOINT")
        return bool(pg.query("SELECT 1 FROM pg_replication_slots WHERE wal_status = 'lost'"))

    with pg.configured("max_slot_wal_keep_size", "0"):
        wait_until(is_lost, "the slot to be invalidated")


MISSED = "DELETE FROM parcel WHERE id = 1"
DROP_SLOT = "SELECT pg_drop_replication_slot('{name}')"
UNPUBLISH = "ALTER PUBLICATION {name} DROP TABLE parcel"
GAPS = {
    "slot dropped": [MISSED, DROP_SLOT],
    "slot recreated": [
        MISSED,
        DROP_SLOT,
        "SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')",
    ],
    "slot advanced": [MISSED, "SELECT pg_replication_slot_advance('{name}', pg_current_wal_lsn())"],
    "slot invalidated": [MISSED],
    "table unpublished": [UNPUBLISH, MISSED],
    "table published again": [UNPUBLISH, MISSED, "ALTER PUBLICATION {name} ADD TABLE parcel"],
    "publication dropped": ["DROP PUBLICATION {name}", MISSED],
}


@on_versions_in_turn("gap", GAPS)
def test_a_gap_stops_every_run_until_a_resync_which_removes_the_rows_deleted_in_it(
    tenon: Tenon, pg: PgDatabase, lake: Lake, gap: str
) -> None:
    pg.create_parcels((1, 7), (2, 8))
    pg.allow_publishing()
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    tenon.once(spec)
    wait_until_released(pg)
    pg.run(*(sql.format(name=pg.slot) for sql in GAPS[gap]))
    if gap == "slot invalidated":
        invalidate_slot(pg)
    pg.insert("parcel", (3, 9))
    for _ in range(2):
        assert "tenon resync" in tenon.once(spec, REFUSED).errors

    resync(tenon, spec)
    assert lake.rows("parcel") == [(1, 7), (2, 8)]
    tenon.once(spec)
    pg.insert("parcel", (4, 9))
    tenon.once(spec)
    lake.assert_rows("parcel", [(2, 8), (3, 9), (4, 9)])


@on_one_version
def test_a_table_that_leaves_the_publication_stops_a_running_pipeline(
    tenon: Tenon, pg: PgDatabase, copied: Spec
) -> None:
    run = follow(tenon, pg, copied)
    pg.run(UNPUBLISH.format(name=pg.publication), MISSED)
    errors = run.finish(REFUSED).errors
    assert all(word in errors for word in ("parcel", "tenon resync"))


@on_one_version
def test_a_resync_of_one_target_does_not_hide_the_gap_from_another(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    pg.create_depots((7, "north"))
    spec = pg.pipeline(lake.sink, pg.table("parcel"), pg.table("depot"))
    tenon.once(spec)
    wait_until_released(pg)
    pg.run("UPDATE depot SET zone = 'south'", DROP_SLOT.format(name=pg.slot))
    resync(tenon, spec, "parcel")
    for _ in range(2):
        errors = tenon.once(spec, REFUSED).errors
        assert all(word in errors for word in ("depot", "tenon resync"))
    resync(tenon, spec, "depot")
    tenon.once(spec)
    assert (lake.rows("parcel"), lake.rows("depot")) == ([(1, 7)], [(7, "south")])


@on_one_version
def test_a_running_pipeline_takes_up_a_resync_and_other_targets_carry_on(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7), (2, 8))
    pg.create_depots((7, "north"))
    tables = (pg.table(name, writeMode="append") for name in ("parcel", "depot"))
    spec = pg.pipeline(lake.sink, *tables)
    tenon.once(spec)
    run = follow(tenon, pg, spec)
    pg.run("UPDATE depot SET zone = 'south'")
    resync(tenon, spec)
    pg.run(MISSED, "UPDATE depot SET zone = 'east'")
    run.wait_for(lambda: lake.rows("parcel"), [(2, 8, "insert")])
    run.wait_for(lambda: lake.rows("depot", "zone"), [("east",), ("north",), ("south",)])
    run.stop()
