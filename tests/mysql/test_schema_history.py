"""Schema changes in series, and together with filters, joins, copies and crashes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.database import FLAVOURS, MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors, wait_for_mirror
from support.process import Tenon
from support.specs import Spec, step
from support.valve import Valve

from .halfway import ROWS, held_halfway, kill_once, padded_parcels, through

ADD_DEFAULT = "ALTER TABLE parcel ADD COLUMN q INT NOT NULL DEFAULT 3 AFTER id"


def copied(tenon: Tenon, db: Database, lake: Lake, **settings: object) -> Spec:
    db.allow_append()
    db.create("parcel", "id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9)", (1, "a1", "b1"))
    spec = db.pipeline(lake.sink, db.table("parcel", **settings))
    tenon.once(spec)
    return spec


@on(*FLAVOURS)
@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_each_row_is_read_with_the_columns_of_its_time(
    tenon: Tenon, db: Database, lake: Lake, mode: str
) -> None:
    """The columns are all of one type, so only the statements can tell them apart."""
    spec = copied(tenon, db, lake, writeMode=mode)
    db.run(
        "ALTER TABLE parcel MODIFY b VARCHAR(9) AFTER id",
        "INSERT INTO parcel VALUES (2, 'b2', 'a2')",
        "ALTER TABLE parcel MODIFY a VARCHAR(9) AFTER id",
        "INSERT INTO parcel VALUES (3, 'a3', 'b3')",
        "ALTER TABLE parcel RENAME COLUMN a TO b, RENAME COLUMN b TO a",
        "INSERT INTO parcel VALUES (4, 'a4', 'b4')",
        "ALTER TABLE parcel ADD brief VARCHAR(9) FIRST",
        "INSERT INTO parcel VALUES ('x', 5, 'a5', 'b5')",
        "ALTER TABLE parcel DROP brief, RENAME COLUMN a TO c",
        "INSERT INTO parcel VALUES (6, 'a6', 'b6')",
    )
    tenon.once(spec)
    db.insert("parcel", (7, "a7", "b7"))
    tenon.once(spec)
    lake.assert_rows("parcel", [(n, f"a{n}", f"b{n}") for n in range(1, 8)], "id", "b", "c")
    if mode == "append":
        assert lake.rows("parcel", "brief", "id")[-1] == ("x", 5)
    else:
        assert list(lake.types("parcel")) == ["id", "b", "c"]


@on(MYSQL, MARIADB)
def test_a_change_with_no_write_after_it_reaches_the_target_and_spares_old_snapshots(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    run = tenon.follow(copied(tenon, db, lake))
    before = lake.snapshots("parcel")[-1].snapshot_id
    for statement in ("ALTER TABLE parcel DROP a", ADD_DEFAULT, "TRUNCATE parcel"):
        db.run(statement)
        wait_for_mirror(run, lake, db)
    run.stop()
    assert lake.records("parcel", before) == [{"id": 1, "a": "a1", "b": "b1"}]


def test_a_copy_that_is_owed_survives_later_changes(tenon: Tenon, db: Database, lake: Lake) -> None:
    spec = copied(tenon, db, lake)
    db.run(
        "INSERT INTO parcel VALUES (2, 'a2', 'b2')",
        ADD_DEFAULT,
        "INSERT INTO parcel VALUES (3, 4, 'a3', 'b3')",
        "ALTER TABLE parcel CHANGE q r BIGINT NOT NULL, DROP a",
        "DELETE FROM parcel WHERE id = 2",
    )
    tenon.once(spec)
    lake.assert_rows("parcel", [(1, "b1", 3), (3, "b3", 4)])


def test_a_widened_key_still_finds_its_rows(tenon: Tenon, db: Database, lake: Lake) -> None:
    spec = copied(tenon, db, lake)
    run = tenon.follow(spec)
    db.insert("parcel", (2, "a2", "b2"), (3, "a3", "b3"))
    db.run("ALTER TABLE parcel MODIFY id BIGINT", f"UPDATE parcel SET id = {2**40} WHERE id = 1")
    wait_for_mirror(run, lake, db)
    run.kill()
    db.run("DELETE FROM parcel WHERE id = 2", "UPDATE parcel SET a = 'c'")
    tenon.once(spec)
    assert_mirrors(lake, db)


def test_a_name_that_is_dropped_twice_keeps_both_of_its_pasts(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    spec = copied(tenon, db, lake, writeMode="append")
    for number in (2, 3):
        db.run("ALTER TABLE parcel DROP a")
        tenon.once(spec)
        db.run("ALTER TABLE parcel ADD a TEXT", f"INSERT INTO parcel SET id = {number}, a = id")
    tenon.once(spec)
    first, second = (name for name in lake.types("parcel") if name.startswith("a_dropped_"))
    expected = [("a1", None, None), (None, "2", None), (None, None, "3")]
    lake.assert_rows("parcel", expected, first, second, "a")


def test_columns_outside_the_filter_change_freely(tenon: Tenon, db: Database, lake: Lake) -> None:
    spec = copied(tenon, db, lake, columnFilter=["id", "b"])
    db.run(
        "ALTER TABLE parcel MODIFY a BLOB",
        "INSERT INTO parcel VALUES (2, 'a2', 'b2')",
        ADD_DEFAULT,
        "ALTER TABLE parcel DROP a, RENAME COLUMN q TO r",
        "INSERT INTO parcel VALUES (3, 0, 'b3')",
    )
    assert tenon.once(spec).number(r"parcel: (\d+) read") == 2
    lake.assert_rows("parcel", [(1, "b1"), (2, "b2"), (3, "b3")])


@pytest.mark.parametrize("live", [True, False], ids=["live", "stopped"])
def test_a_column_in_the_filter_is_followed_through_a_rename(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    spec = copied(tenon, db, lake, columnFilter=["id", "b"])
    run = tenon.follow(spec) if live else None
    db.insert("parcel", (2, "a2", "b2"))
    db.run("ALTER TABLE parcel RENAME COLUMN b TO c", "INSERT INTO parcel VALUES (3, 'a3', 'b3')")
    if run:
        run.wait_for(lambda: len(lake.records("parcel")), 3)
        run.stop()
    spec["tables"][0]["columnFilter"] = ["id", "c"]
    db.insert("parcel", (4, "a4", "b4"))
    tenon.once(spec)
    assert list(lake.types("parcel")) == ["id", "c"]
    lake.assert_rows("parcel", [(n, f"b{n}") for n in range(1, 5)])


def test_a_join_carries_on_when_its_column_moves_and_widens(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_depots((7, "north"), (2**40, "far"))
    db.create("parcel", "id INT PRIMARY KEY, n INT, depot_id INT", (1, 0, 7))
    run = tenon.follow(db.pipeline(lake.sink, db.table("parcel", step(db.reference()))))
    run.wait_for(lambda: lake.rows("parcel"), [(1, 0, 7, "north")])
    db.run("ALTER TABLE parcel DROP n, MODIFY depot_id BIGINT FIRST, ADD note TEXT")
    db.insert("parcel", (2**40, 2, "a"), (9, 3, "b"))
    expected = [(1, 7, "north", None), (2, 2**40, "far", "a"), (3, 9, None, "b")]
    run.wait_for(lambda: lake.rows("parcel"), expected)
    run.stop()


@on(MYSQL, MARIADB)
@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_change_during_the_first_copy_is_followed(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve, mode: str
) -> None:
    db.allow_append()
    padded_parcels(db)
    run = held_halfway(tenon, valve, through(valve, db, lake, db.table("parcel", writeMode=mode)))
    waiting = "SELECT 1 FROM information_schema.processlist WHERE state LIKE '%metadata lock'"
    with ThreadPoolExecutor(1) as pool:
        alter = pool.submit(db.run, f"{ADD_DEFAULT}, RENAME COLUMN version TO edition")
        run.wait_until(lambda: alter.done() or db.server.execute(waiting), "the ALTER")
        valve.open()
        alter.result()
    db.insert("parcel", (ROWS, 4, 1, ""))
    expected = [(number, 0) for number in range(ROWS)] + [(ROWS, 1)]
    run.wait_for(lambda: lake.rows("parcel", "id"), [row[:1] for row in expected])
    if mode == "upsert":
        wait_for_mirror(run, lake, db)
    run.stop()
    lake.assert_rows("parcel", expected, "id", "edition")
    assert lake.rows("parcel", "id", "q")[-1] == (ROWS, 4)


@on(MYSQL, MARIADB)
def test_a_change_between_the_two_halves_of_a_first_copy_is_followed(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve
) -> None:
    padded_parcels(db)
    spec = through(valve, db, lake, db.table("parcel"))
    run = held_halfway(tenon, valve, spec)
    kill_once(run, valve, lambda: bool(lake.records("parcel")))
    valve.open()
    db.run(
        "UPDATE parcel SET version = 1 WHERE id % 100 = 1",
        f"{ADD_DEFAULT}, RENAME COLUMN version TO edition",
        "DELETE FROM parcel WHERE id % 100 = 2",
    )
    tenon.once(spec)
    assert_mirrors(lake, db)


@on(*FLAVOURS)
def test_the_copy_that_a_change_causes_leaves_the_target_readable_and_resumes_after_a_crash(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve
) -> None:
    padded_parcels(db)
    tenon.once(db.pipeline(lake.sink, db.table("parcel")))
    db.run(ADD_DEFAULT)
    spec = through(valve, db, lake, db.table("parcel"))
    run = held_halfway(tenon, valve, spec)
    kill_once(run, valve, lambda: sum(r.get("q") == 3 for r in lake.records("parcel")) > ROWS / 4)
    assert lake.rows("parcel", "id") == [(number,) for number in range(ROWS)]
    assert (None,) in lake.rows("parcel", "q")

    valve.open()
    db.run("UPDATE parcel SET q = 4 WHERE id % 100 = 1", "DELETE FROM parcel WHERE id % 100 = 2")
    assert tenon.once(spec).number(r"parcel: (\d+) read") < ROWS
    assert_mirrors(lake, db)


def test_a_crash_before_any_row_is_copied_again_does_not_forget_the_copy(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    """Meanwhile, another table carries on."""
    padded_parcels(db)
    db.create_depots()
    tables = db.table("parcel"), db.table("depot")
    tenon.once(db.pipeline(lake.sink, *tables))
    with Valve(db.server, budget=200_000, each=True) as valve:
        run = tenon.follow(db.pipeline(lake.sink, *tables, uri=valve.route(db.uri)))
        db.run(ADD_DEFAULT)
        run.wait_until(valve.is_holding, "the copy")
        db.insert("depot", (7, "north"))
        run.wait_for(lambda: lake.rows("depot"), [(7, "north")])
        run.kill()
    assert not any(record.get("q") for record in lake.records("parcel"))
    tenon.once(db.pipeline(lake.sink, *tables))
    assert_mirrors(lake, db)
