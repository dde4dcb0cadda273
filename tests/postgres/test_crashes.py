"""Whichever end crashes or hangs up, a target holds each change once."""

import random

import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.rows import ordered
from support.specs import Spec, step
from support.valve import Valve
from support.workload import DEPOTS, Workload

from .actions import follow, on_one_version


def test_targets_equal_the_source_after_repeated_crashes_under_writes(
    tenon: Tenon, pg: PgDatabase, lake: Lake, version: int
) -> None:
    pg.create_depots(*DEPOTS)
    upserted, appended = Workload(pg, version, "parcel"), Workload(pg, version + 1, "ledger")
    pg.run("ALTER TABLE parcel REPLICA IDENTITY DEFAULT")
    ledger = pg.table("ledger", writeMode="append")
    tenon.once(pg.pipeline(lake.sink, ledger))
    parcel = pg.table("parcel", step(pg.reference(), joinType="inner"))
    spec = pg.pipeline(lake.sink, ledger, parcel, chunkRows=7)
    chance = random.Random(version)

    def change() -> None:
        for workload in (upserted, appended):
            workload.transact(chance.randint(2, 10))

    def crash_after(text: str) -> None:
        run = tenon.start(spec)
        run.wait_until(lambda: change() or text in run.stderr, repr(text))
        change()
        run.kill()

    for text in ("", ": snapshotting", "parcel: committed", "", *["ledger: committed"] * 2):
        crash_after(text)
    tenon.once(spec)
    lake.assert_rows("parcel", upserted.joined("inner"))
    lake.assert_rows("ledger", ordered((*row, op) for op, row in appended.history))


@pytest.fixture
def appending(tenon: Tenon, pg: PgDatabase, lake: Lake) -> Spec:
    pg.create("parcel", "id int PRIMARY KEY, padding text", (0, ""))
    spec = pg.pipeline(lake.sink, pg.table("parcel", writeMode="append"))
    tenon.once(spec)
    return spec


def test_a_run_outlives_killed_connections_and_a_restart_and_a_crash_of_the_server(
    tenon: Tenon, pg: PgDatabase, lake: Lake, appending: Spec
) -> None:
    def kill_connections() -> None:
        assert pg.kill_connections()

    def restart() -> None:
        # A server waits with its shutdown until its log's readers have answered.
        clean = pg.server.log.count("checkpoint starting: shutdown")
        pg.server.stop()
        pg.server.start()
        pg.reconnect()
        assert pg.server.log.count("checkpoint starting: shutdown") > clean

    def crash() -> None:
        # The slot falls back to the last checkpoint, and the server offers old changes again.
        pg.server.crash()
        pg.server.start()
        pg.reconnect()

    run = follow(tenon, pg, appending)
    for fault in (kill_connections, restart, crash):
        pg.run("INSERT INTO parcel SELECT max(id) + 1 FROM parcel")
        fault()
        pg.run("INSERT INTO parcel SELECT max(id) + 1 FROM parcel")
        run.wait_for(lambda: lake.rows("parcel", "id"), pg.rows("SELECT id FROM parcel"))
    run.stop()


@on_one_version
def test_a_connection_lost_inside_a_transaction_doubles_nothing(
    tenon: Tenon, pg: PgDatabase, lake: Lake, appending: Spec
) -> None:
    rows = 20_000
    with Valve(pg.server, budget=rows * 900) as valve:
        appending["source"]["uri"] = valve.route(pg.uri)
        run = follow(tenon, pg, appending)
        pg.run(f"INSERT INTO parcel SELECT n, repeat('x', 1000) FROM generate_series(1, {rows}) n")
        run.wait_until(valve.is_holding, "most of the transaction")
        valve.cut()
        valve.open()
        pg.insert("parcel", (rows + 1, ""))
        run.wait_for(lambda: lake.rows("parcel", "id"), [(n,) for n in range(rows + 2)])
        run.stop()
