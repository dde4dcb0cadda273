"""A server that has lost what a target has seen is noticed, however its new log is numbered.

The transactions are all of one size, so that the new log has one that ends at the old position.
"""

import signal
from collections.abc import Callable

import pytest

from support.database import FLAVOURS, MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.process import FAILED, Tenon
from support.specs import Spec
from support.valve import Balancer

from .replicas import replica_of

RESYNC = "tenon resync"


def write(db: Database, *numbers: int) -> None:
    for number in numbers:
        db.insert("parcel", (number, 7))


def assert_loss_stops_every_run(
    tenon: Tenon, db: Database, lake: Lake, lose: Callable[[], Database], uri: str | None = None
) -> None:
    """`lose` takes what is written from now on out of the log, and returns where writes go next.

    Each pipeline meets the loss in its own way, and has a target of its name.
    """
    names = "restarted_at_once", "restarted_later", "just_copied", "running"
    specs: dict[str, Spec] = {
        name: db.pipeline(lake.sink, db.table("parcel", target=name), uri=uri or db.uri)
        | {"pipeline": name}
        for name in names
    }
    for name in ("restarted_at_once", "restarted_later", "running"):
        tenon.once(specs[name])
    running = tenon.follow(specs["running"])
    write(db, 2, 3)
    for name in ("restarted_at_once", "restarted_later", "just_copied"):
        tenon.once(specs[name])
    seen = db.rows("SELECT * FROM parcel")
    running.wait_for(lambda: lake.rows("running"), seen)

    running.send(signal.SIGSTOP)
    db = lose()
    assert RESYNC in tenon.once(specs["restarted_at_once"], FAILED).errors
    write(db, *range(10, 20))
    running.send(signal.SIGCONT)
    for name in names:
        if name == "running":
            assert RESYNC in running.finish(FAILED).errors
        for _ in range(2):
            assert RESYNC in tenon.once(specs[name], FAILED).errors, name
        assert lake.rows(name) == seen, name

    mended = specs["restarted_later"]
    tenon.resync(mended, "restarted_later")
    tenon.once(mended)
    write(db, 20)
    tenon.once(mended)
    lake.assert_rows("restarted_later", db.rows("SELECT * FROM parcel"))


@on(*FLAVOURS)
def test_a_log_that_was_reset_stops_every_run_until_a_resync(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    def reset() -> Database:
        db.reset_log()
        return db

    db.create_parcels()
    db.reset_log()
    write(db, 1)
    assert_loss_stops_every_run(tenon, db, lake, reset)


@on(*FLAVOURS)
def test_a_restored_copy_of_the_disk_stops_every_run_until_a_resync(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    def restore() -> Database:
        db.server.restore()
        db.reconnect()
        assert db.rows("SELECT id FROM parcel") == [(1,)]
        return db

    db.create_parcels((1, 7))
    db.server.back_up()
    # The restored server will begin a file of the same name.
    db.run("FLUSH BINARY LOGS")
    assert_loss_stops_every_run(tenon, db, lake, restore)


@on(*FLAVOURS)
def test_a_failover_to_a_lagging_replica_stops_every_run_until_a_resync(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_parcels((1, 7))
    with replica_of(db) as replica, Balancer(db.server) as address:

        def fail_over() -> Database:
            address.servers = (replica.server,)
            address.cut()
            return replica

        replica.server.promote()
        assert_loss_stops_every_run(tenon, db, lake, fail_over, address.route(db.uri))


@on(MYSQL, MARIADB)
def test_a_failover_that_lost_nothing_stops_nothing_and_doubles_nothing(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.allow_append()
    db.create_parcels((1, 7))
    with replica_of(db) as replica, Balancer(db.server) as address:
        running, stopped, just_copied = (
            db.pipeline(
                lake.sink,
                db.table("parcel", target=name, writeMode="append"),
                uri=address.route(db.uri),
            )
            | {"pipeline": name}
            for name in ("running", "stopped", "just_copied")
        )
        tenon.once(stopped)
        run = tenon.follow(running)
        write(db, 2)
        run.wait_for(lambda: lake.rows("running", "id"), [(1,), (2,)])
        tenon.once(stopped)
        tenon.once(just_copied)

        write(db, 3)
        replica.server.catch_up(db.server)
        replica.server.promote()
        address.servers = (replica.server,)
        address.cut()
        write(replica, 4)
        expected = replica.rows("SELECT id FROM parcel")
        run.wait_for(lambda: lake.rows("running", "id"), expected)
        run.stop()
        for spec in (stopped, just_copied, running):
            tenon.once(spec)
            lake.assert_rows(spec["pipeline"], expected, "id")


@on(*FLAVOURS)
def test_a_crash_and_an_orderly_restart_stop_nothing(
    tenon: Tenon, db: Database, lake: Lake, monkeypatch: pytest.MonkeyPatch
) -> None:
    db.allow_append()
    db.create_parcels((1, 7))
    spec = db.pipeline(lake.sink, db.table("parcel", writeMode="append"))
    tenon.once(spec)
    for number, stop in ((2, signal.SIGKILL), (3, signal.SIGTERM)):
        monkeypatch.setattr(db.server, "stop_signal", stop)
        db.restart_server()
        tenon.once(spec)
        write(db, number)
        tenon.once(spec)
    lake.assert_rows("parcel", db.rows("SELECT id FROM parcel"), "id")
