"""The log has an XA transaction's rows when it is prepared, and its outcome at any later time."""

from collections.abc import Iterator

import pytest

from following.network import followed
from support.database import FLAVOURS, MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors, wait_for_mirror
from support.outage import RETRY
from support.process import Tenon
from support.rows import Row
from support.specs import ZONE, Spec
from support.wait import wait_until

from .timing import Pipeline, live_and_stopped, on_each_live_or_stopped


@pytest.fixture(autouse=True)
def parcels(db: Database) -> Iterator[None]:
    db.allow_append()
    db.create_parcels((1, 7), (2, 7))
    yield
    # One that stayed prepared would keep the database from being dropped.
    for form, length, _, name in db.query("XA RECOVER"):
        db.query("XA ROLLBACK %s, %s, %s", [name[:length], name[length:], form])


def prepare(db: Database, xid: str, *statements: str) -> None:
    """Leaves a transaction prepared, and tied to no session."""
    with db.server.connect(db.name) as connection, connection.cursor() as cursor:
        for sql in (f"XA START {xid}", *statements, f"XA END {xid}", f"XA PREPARE {xid}"):
            cursor.execute(sql)
        session = (
            f"SELECT 1 FROM information_schema.processlist WHERE id = {connection.thread_id()}"
        )
    wait_until(lambda: not db.query(session), "the session to end")


def insert(number: int) -> str:
    return f"INSERT INTO parcel VALUES ({number}, 7)"


def both_modes(db: Database, lake: Lake) -> Spec:
    history = db.table("parcel", target="history", writeMode="append")
    return db.pipeline(lake.sink, db.table("parcel"), history)


def assert_landed(pipeline: Pipeline, db: Database, lake: Lake) -> None:
    """For tables that have only had inserts, so that both targets have each row once."""
    expected = dict.fromkeys(["parcel", "history"], db.rows("SELECT id FROM parcel"))
    pipeline.reaches(lambda name: lake.rows(name, "id"), expected)


@on_each_live_or_stopped
def test_rows_land_at_the_commit_and_never_after_a_rollback(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    pipeline = Pipeline(tenon, both_modes(db, lake), live)
    prepare(db, "'a', 'one'", insert(3))
    prepare(db, "'a', 'two'", insert(4))
    prepare(db, "'b', '', 7", insert(5))
    for statements in (
        [insert(10)],
        ["FLUSH BINARY LOGS", "XA COMMIT 'b', '', 7"],
        ["XA ROLLBACK 'a', 'two'", "FLUSH BINARY LOGS", insert(11)],
        ["XA COMMIT 'a', 'one'"],
    ):
        db.run(*statements)
        assert_landed(pipeline, db, lake)
    prepare(db, "'a', 'two'", insert(6))
    db.run("XA COMMIT 'a', 'two'")
    assert_landed(pipeline, db, lake)
    pipeline.stop()
    assert lake.rows("history", "id") == [(n,) for n in (1, 2, 3, 5, 6, 10, 11)]


@on(*FLAVOURS)
def test_a_crash_between_the_two_phases_loses_nothing_and_doubles_nothing(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    def changes() -> list[Row]:
        return lake.rows("history", "id", "_op")

    spec = both_modes(db, lake)
    tenon.once(spec)
    run = tenon.follow(spec)
    prepare(
        db, "'x'", "DELETE FROM parcel WHERE id = 1", "UPDATE parcel SET depot_id = 8 WHERE id = 2"
    )
    db.run("FLUSH BINARY LOGS", insert(3))
    inserts = [(number, "insert") for number in (1, 2, 3)]
    run.wait_for(changes, inserts)
    run.kill()
    db.run("XA COMMIT 'x'", "UPDATE parcel SET depot_id = 9 WHERE id = 2")
    for _ in range(2):
        tenon.once(spec)
    assert_mirrors(lake, db)
    assert changes() == sorted([*inserts, (1, "delete"), (2, "update"), (2, "update")])


@on(*FLAVOURS)
def test_one_that_was_prepared_before_the_first_copy_lands_at_its_commit(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    prepare(db, "'kept'", insert(3), "DELETE FROM parcel WHERE id = 1")
    prepare(db, "'undone'", insert(4))
    db.run("FLUSH BINARY LOGS")
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    assert_mirrors(lake, db)
    db.run("XA ROLLBACK 'undone'", "XA COMMIT 'kept'")
    tenon.once(spec)
    assert_mirrors(lake, db)


@on(MYSQL, MARIADB)
def test_an_append_target_that_is_first_copied_meanwhile_gets_its_rows_once(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    """The lock that the copy takes on MySQL may have to wait for the outcome."""
    prepare(db, "'x'", insert(3))
    run = tenon.start(db.pipeline(lake.sink, db.table("parcel", writeMode="append")))
    run.wait_for(lambda: RETRY in run.stderr or bool(lake.records("parcel")), True)
    db.run("XA COMMIT 'x'", insert(4))
    run.wait_for(lambda: lake.rows("parcel", "id"), db.rows("SELECT id FROM parcel"))
    run.stop()


def test_a_large_one_waits_too(tenon: Tenon, db: Database, lake: Lake) -> None:
    db.create("digit", "n INT", *((n,) for n in range(150)))
    many = "INSERT INTO parcel SELECT {} + a.n * 150 + b.n, 7 FROM digit a, digit b"
    pipeline = Pipeline(tenon, both_modes(db, lake), live=False)
    prepare(db, "'kept'", many.format(100_000))
    prepare(db, "'undone'", many.format(200_000))
    assert_landed(pipeline, db, lake)
    db.run("XA ROLLBACK 'undone'", "XA COMMIT 'kept'")
    assert_landed(pipeline, db, lake)


@live_and_stopped
def test_events_see_its_change_of_a_followed_table_from_the_commit_on(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    db.create_depots((7, "old"))
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, db.table("parcel", followed())), live)
    prepare(db, "'x'", insert(4), "UPDATE depot SET zone = 'new'")
    db.run(insert(3), "XA COMMIT 'x'", insert(5))
    expected = list(enumerate(["old", "old", "old", "new", "new"], 1))
    pipeline.reaches(lambda name: lake.rows(name, "id", ZONE), {"parcel": expected})


@on(MYSQL, MARIADB)
def test_its_cascade_is_followed_at_the_commit(tenon: Tenon, db: Database, lake: Lake) -> None:
    db.create_depots((7, "north"))
    db.run("ALTER TABLE parcel ADD FOREIGN KEY (depot_id) REFERENCES depot (id) ON DELETE CASCADE")
    db.create("marker", "id INT PRIMARY KEY")
    spec = db.pipeline(lake.sink, db.table("parcel"), db.table("marker"))
    tenon.once(spec)
    run = tenon.follow(spec)
    prepare(db, "'x'", "DELETE FROM depot")
    db.insert("marker", (1,))
    wait_for_mirror(run, lake, db, "marker")
    assert_mirrors(lake, db)
    db.run("XA COMMIT 'x'")
    wait_for_mirror(run, lake, db)
    run.stop()
