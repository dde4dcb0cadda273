"""A position holds only in the history that it came from. Any other needs a resync."""

import pytest

from support.address import Address
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import REFUSED, Run, Tenon
from support.specs import Spec
from support.wait import wait_until
from testbed.postgres import Postgres, Standby

from .actions import (
    NEWEST,
    OLDEST,
    Launch,
    assert_names,
    follow,
    on_one_version,
    on_one_version_from,
    resync,
    wait_until_released,
    write_elsewhere,
)

RESYNC = "tenon resync"
LOST = "INSERT INTO parcel VALUES (3, 0)", "DELETE FROM parcel WHERE id = 1"
NEW = "INSERT INTO parcel VALUES (4, 0)", "DELETE FROM parcel WHERE id = 2"

at_each_moment = pytest.mark.parametrize(
    ("version", "moment"),
    [(NEWEST, "running"), (OLDEST, "started at once"), (NEWEST, "started after new writes")],
)


def parcels(pg: PgDatabase, lake: Lake, **source: object) -> Spec:
    pg.create_parcels((1, 7), (2, 8))
    return pg.pipeline(lake.sink, pg.table("parcel"), **source)


def start_following(tenon: Tenon, pg: PgDatabase, spec: Spec) -> Run:
    tenon.once(spec)
    return follow(tenon, pg, spec)


def deliver(run: Run, pg: PgDatabase, lake: Lake, *statements: str) -> None:
    pg.run(*statements)
    run.wait_for(lambda: lake.rows("parcel"), pg.rows("TABLE parcel"))


def deliver_what_will_be_lost(run: Run, pg: PgDatabase, lake: Lake) -> int:
    """Returns the end of the log."""
    write_elsewhere(pg, 1)
    deliver(run, pg, lake, *LOST)
    return pg.lsn


def give_slot(standby: Standby, pg: PgDatabase, version: int) -> None:
    """The pipeline must be running, since a slot is synced only once it has caught up."""

    def is_synced() -> bool:
        pg.run("SELECT pg_log_standby_snapshot()")
        wait_until(standby.has_caught_up, "the standby")
        standby.execute("SELECT pg_sync_replication_slots()")
        lasting = f"pg_replication_slots WHERE slot_name = '{pg.slot}' AND NOT temporary"
        return bool(standby.execute(f"SELECT 1 FROM {lasting}"))

    if version >= 17:
        assert is_failover_slot(pg)
        wait_until(is_synced, "the slot to be synced")
    else:
        wait_until(standby.has_caught_up, "the standby")
        standby.copy_slot(pg.slot)
    wait_until(standby.has_caught_up, "the standby")


def is_failover_slot(pg: PgDatabase) -> bool:
    slot = f"pg_replication_slots WHERE slot_name = '{pg.slot}'"
    return pg.query(f"SELECT failover FROM {slot}") == [(True,)]


def assert_stops_until_a_resync(
    tenon: Tenon, pg: PgDatabase, lake: Lake, spec: Spec, run: Run | None, moment: str, end: int
) -> None:
    """`pg` has the slot, and a log that lacks what came before `end` in the old one."""
    landed = lake.rows("parcel")
    assert pg.slots[pg.slot] <= pg.lsn < end
    if run:
        assert_names(run.finish(REFUSED), RESYNC)
    elif moment == "started at once":
        assert_names(tenon.once(spec, REFUSED), RESYNC)

    pg.run(*NEW)
    assert write_elsewhere(pg, 2) > end
    pg.insert("parcel", (5, 0))
    for _ in range(2):
        assert_names(tenon.once(spec, REFUSED), RESYNC)
    assert lake.rows("parcel") == landed

    resync(tenon, spec)
    tenon.once(spec)
    lake.assert_rows("parcel", pg.rows("TABLE parcel"))
    pg.insert("parcel", (6, 0))
    tenon.once(spec)
    lake.assert_rows("parcel", pg.rows("TABLE parcel"))


def stop_unless_running(run: Run, moment: str) -> Run | None:
    if moment == "running":
        return run
    run.stop()
    return None


@at_each_moment
def test_a_failover_to_a_lagging_standby_stops_every_run_until_a_resync(
    tenon: Tenon, solo: PgDatabase, lake: Lake, launch: Launch, version: int, moment: str
) -> None:
    standby = launch(Standby(solo.server))
    with Address(solo.server) as address:
        spec = parcels(solo, lake, uri=address.route(solo.uri))
        run = start_following(tenon, solo, spec)
        give_slot(standby, solo, version)
        standby.stop()
        end = deliver_what_will_be_lost(run, solo, lake)
        running = stop_unless_running(run, moment)

        solo.server.crash()
        standby.start()
        standby.promote()
        solo.move_to(standby)
        address.server = standby
        assert_stops_until_a_resync(tenon, solo, lake, spec, running, moment, end)


@at_each_moment
def test_a_restored_copy_of_the_disk_stops_every_run_until_a_resync(
    tenon: Tenon, solo: PgDatabase, lake: Lake, moment: str
) -> None:
    server = solo.server
    spec = parcels(solo, lake)
    tenon.once(spec)
    server.stop()
    server.back_up()
    server.start()
    solo.reconnect()
    run = follow(tenon, solo, spec)
    end = deliver_what_will_be_lost(run, solo, lake)
    running = stop_unless_running(run, moment)

    server.stop()
    server.restore()
    server.start()
    solo.reconnect()
    assert_stops_until_a_resync(tenon, solo, lake, spec, running, moment, end)


@on_one_version
def test_another_cluster_with_the_same_names_and_numbers_stops_every_run_until_a_resync(
    tenon: Tenon, solo: PgDatabase, lake: Lake, launch: Launch, version: int
) -> None:
    twin = PgDatabase(launch(Postgres("autovacuum=off", version=version)), user=solo.user).set_up()
    spec, moved = parcels(solo, lake), parcels(twin, lake)
    number = "SELECT 'parcel'::regclass::oid"
    assert twin.query(number) == solo.query(number)
    twin.query("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [twin.slot])
    run = start_following(tenon, solo, spec)
    end = deliver_what_will_be_lost(run, solo, lake)
    run.stop()
    assert_stops_until_a_resync(tenon, twin, lake, moved, None, "started after new writes", end)


@on_one_version
def test_a_restart_or_a_crash_of_the_server_between_runs_stops_nothing(
    tenon: Tenon, pg: PgDatabase, lake: Lake, copied: Spec
) -> None:
    for end in (pg.server.stop, pg.server.crash):
        # The position moves with a row, and then without one.
        pg.run("UPDATE parcel SET depot_id = depot_id + 1")
        tenon.once(copied)
        write_elsewhere(pg, 1)
        tenon.once(copied)
        end()
        pg.server.start()
        pg.reconnect()
        pg.run("INSERT INTO parcel SELECT max(id) + 1 FROM parcel")
        assert "snapshotting" not in tenon.once(copied).stderr
        lake.assert_rows("parcel", pg.rows("TABLE parcel"))


@pytest.mark.parametrize(
    ("version", "moment"), [(OLDEST, "stopped"), (NEWEST, "running"), (NEWEST, "stopped")]
)
def test_after_a_planned_switchover_each_change_lands_once_and_nothing_is_copied(
    tenon: Tenon, solo: PgDatabase, lake: Lake, launch: Launch, version: int, moment: str
) -> None:
    def landed() -> list[tuple[object, ...]]:
        return lake.rows("parcel", "id", "depot_id")

    standby = launch(Standby(solo.server))
    with Address(solo.server) as address:
        spec = parcels(solo, lake, uri=address.route(solo.uri))
        spec["tables"][0]["writeMode"] = "append"
        run = start_following(tenon, solo, spec)
        give_slot(standby, solo, version)
        # The standby's slot stays behind this row, and offers it again.
        solo.insert("parcel", (3, 0))
        run.wait_for(landed, solo.rows("TABLE parcel"))
        running = stop_unless_running(run, moment)
        solo.insert("parcel", (4, 0))

        wait_until(standby.has_caught_up, "the standby")
        solo.server.stop()
        standby.promote()
        solo.move_to(standby)
        address.server = standby
        solo.insert("parcel", (5, 0))
        if running:
            running.wait_for(landed, solo.rows("TABLE parcel"))
            running.stop()
        log = run.stderr + tenon.once(spec).stderr
        solo.insert("parcel", (6, 0))
        log += tenon.once(spec).stderr
    lake.assert_rows("parcel", solo.rows("SELECT *, 'insert' FROM parcel"))
    assert "snapshotting" not in log


@on_one_version_from(17)
def test_a_new_slot_is_a_failover_slot_and_an_older_one_becomes_one(
    tenon: Tenon, pg: PgDatabase, copied: Spec
) -> None:
    assert is_failover_slot(pg)
    wait_until_released(pg)
    as_replica = f"{pg.name}?replication=database"
    pg.server.execute(f"ALTER_REPLICATION_SLOT {pg.slot} (FAILOVER false)", as_replica)
    assert not is_failover_slot(pg)
    assert "snapshotting" not in tenon.once(copied).stderr
    assert is_failover_slot(pg)
