"""The server logs a parent's change and not its cascade. The targets still equal their tables."""

import re
from collections.abc import Callable

import pytest

from conftest import new_server, serving
from following.network import followed
from support.database import MARIADB, MYSQL, NO_GTIDS, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors, wait_for_mirror
from support.process import REFUSED, Tenon
from support.specs import ZONE, step
from support.valve import Valve

from .cascades import BOTH, DELETE, NULLIFY, SHAPES, UPDATE, play, three_levels, two_levels
from .halfway import PADDING, ROWS, held_halfway, kill_once, padded_parcels, through
from .timing import AGAIN, Pipeline, live_and_stopped, timed

MIRROR = "parcel__depot"
MANY = 40_000
ROWS_READ = "Handler_read_key", "Handler_read_next", "Handler_read_prev", "Handler_read_rnd_next"


def create(db: Database, tables: str) -> None:
    db.run(*tables.replace("$", "parcel").split(";"))


def link(table: str, column: str, parent: str, action: str) -> str:
    key = f"CONSTRAINT {table}_{column} FOREIGN KEY ({column}) REFERENCES {parent} (id)"
    return f"ALTER TABLE {table} ADD {key} {action}"


def skip_if_logged(db: Database) -> None:
    if db.logs_cascades:
        pytest.skip("from 9.6 on, MySQL logs what a cascade changes")


@timed((MYSQL, True), (NO_GTIDS, False), (MARIADB, True), (MARIADB, False))
def test_every_shape_of_cascade_is_followed_without_a_copy(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    play(db, "tables")
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, *map(db.table, SHAPES)), live)
    for stage in ("first", "second"):
        play(db, stage)
        pipeline.mirrors(lake, db, *SHAPES)
    pipeline.stop()
    assert AGAIN not in pipeline.log
    for name in SHAPES:
        assert lake.duckdb_rows(name) == db.rows(f"SELECT * FROM {name}"), name


@live_and_stopped
def test_parents_that_are_captured_too_follow_as_well(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    create(db, three_levels(BOTH, BOTH))
    tables = "parcel", "parcel_p", "parcel_g"
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, *map(db.table, tables)), live)
    db.run("UPDATE parcel_g SET id = 19 WHERE id = 12", "DELETE FROM parcel_g WHERE id = 11")
    pipeline.mirrors(lake, db, *tables)
    assert AGAIN not in pipeline.log


@on(MYSQL, MARIADB)
def test_the_parent_may_be_in_another_database(tenon: Tenon, db: Database, lake: Lake) -> None:
    with Database(db.server) as other:
        other.create_depots((7, "north"), (8, "south"))
        db.create_parcels((1, 7), (2, 8))
        db.run(link("parcel", "depot_id", f"{other.name}.depot", DELETE))
        try:
            pipeline = Pipeline(tenon, db.pipeline(lake.sink, db.table("parcel")), live=False)
            other.run("DELETE FROM depot WHERE id = 7")
            pipeline.mirrors(lake, db, "parcel")
        finally:
            db.run("DROP TABLE parcel")


@live_and_stopped
def test_the_foreign_key_may_be_outside_the_column_filter(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    create(db, two_levels(BOTH))
    spec = db.pipeline(lake.sink, db.table("parcel", columnFilter=["id"]))
    pipeline = Pipeline(tenon, spec, live)
    for change in ("UPDATE parcel_p SET id = 9 WHERE id = 2", "UPDATE parcel SET p = 4 LIMIT 1"):
        db.run(change, "DELETE FROM parcel_p ORDER BY id DESC LIMIT 1")
        pipeline.reaches(lake.rows, {"parcel": db.rows("SELECT id FROM parcel")})
    assert AGAIN not in pipeline.log


@live_and_stopped
def test_rows_enter_and_leave_a_join_whose_key_a_cascade_changes(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    db.create_depots((1, "north"), (2, "south"), (9, "east"))
    create(db, two_levels(f"{NULLIFY} {UPDATE}"))
    joined = "FROM parcel c LEFT JOIN depot d ON d.id = c.p"
    queries = {
        "left": f"SELECT c.*, zone {joined}",
        "inner": f"SELECT c.*, zone {joined} WHERE d.id IS NOT NULL",
        "left anti": f"SELECT c.* {joined} WHERE d.id IS NULL",
    }
    tables = (
        db.table(
            "parcel", step(db.reference(), on={"p": "id"}, joinType=kind), target=kind.split()[-1]
        )
        for kind in queries
    )
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, *tables), live)
    for change in (
        "DELETE FROM parcel_p WHERE id = 1",
        "UPDATE parcel_p SET id = 9 WHERE id = 3",
        "UPDATE parcel_p SET id = 8 WHERE id = 2",
    ):
        db.run(change)
        pipeline.reaches(
            lake.rows, {kind.split()[-1]: db.rows(sql) for kind, sql in queries.items()}
        )
    assert AGAIN not in pipeline.log


@on(MYSQL, MARIADB)
@pytest.mark.parametrize("levels", [two_levels, three_levels])
def test_only_the_touched_rows_are_written_and_the_others_keep_their_join(
    tenon: Tenon, db: Database, lake: Lake, levels: Callable[[str], str]
) -> None:
    create(db, levels(NULLIFY))
    db.create_depots(*((n, "then") for n in range(9)))
    spec = db.pipeline(lake.sink, db.table("parcel", step(db.reference(), on={"id": "id"})))
    tenon.once(spec)
    earlier = len(lake.snapshots("parcel"))
    db.run("UPDATE depot SET zone = 'now'")
    db.run(f"DELETE FROM parcel_{'p' if levels is two_levels else 'g'} ORDER BY id DESC LIMIT 1")
    tenon.once(spec)
    lake.assert_rows("parcel", db.rows("SELECT * FROM parcel"), "id", "p")
    untouched = [row for row in lake.rows("parcel", "id", ZONE) if row[0] not in (4, 8)]
    assert untouched == [(n, "then") for n in (0, 1, 2, 3, 5, 6, 7)]
    summaries = [snapshot.summary for snapshot in lake.snapshots("parcel")[earlier:]]
    assert sum(int(summary["added-records"] or 0) for summary in summaries if summary) == 2


def create_many(db: Database) -> None:
    """Each parcel has a parent and a grandparent of its own."""
    db.create("digit", "n INT", *((n,) for n in range(200)))
    numbers = "SELECT a.n * 200 + b.n AS id FROM digit a, digit b ORDER BY 1"
    db.run(f"CREATE TABLE region (id BIGINT PRIMARY KEY) {numbers}")
    for table, parent in (("depot", "region"), ("parcel", "depot")):
        key = f"FOREIGN KEY ({parent}_id) REFERENCES {parent} (id) {BOTH}"
        db.create(table, f"id BIGINT PRIMARY KEY, {parent}_id BIGINT, {key}")
        db.run(f"INSERT INTO {table} SELECT id, id FROM region")


@on(MYSQL, MARIADB)
def test_the_server_is_asked_only_for_the_rows_that_a_cascade_touched(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    create_many(db)
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    first = "SELECT * FROM parcel WHERE id < 10"

    def rows_read_for(*changes: str) -> int:
        before = db.status(*ROWS_READ)
        db.run(*changes)
        run.wait_for(lambda: lake.duckdb_rows("parcel", where="id < 10"), db.rows(first))
        return db.status(*ROWS_READ) - before

    run = tenon.follow(spec)
    direct = "DELETE FROM depot WHERE id = 1", "UPDATE depot SET id = -2 WHERE id = 2"
    assert rows_read_for(*direct) < MANY / 4
    # The first cascade through another table may read the keys, by a join of the tables.
    assert rows_read_for("DELETE FROM region WHERE id = 3") < MANY * 4
    assert rows_read_for("DELETE FROM region WHERE id = 4") < MANY / 4
    run.stop()

    db.run("DELETE FROM depot WHERE id = 5")
    before = db.status(*ROWS_READ)
    tenon.once(spec)
    assert db.status(*ROWS_READ) - before < MANY / 4

    db.run("DELETE FROM depot WHERE id % 2 = 0")
    assert AGAIN not in tenon.once(spec).stderr
    assert lake.duckdb_rows("parcel") == db.rows("SELECT * FROM parcel")


@pytest.mark.parametrize("table", ["parcel", "depot"], ids=["its own", "its parent's"])
@live_and_stopped
def test_a_key_counts_from_when_it_is_added_until_it_is_dropped(
    tenon: Tenon, db: Database, lake: Lake, live: bool, table: str
) -> None:
    rows = [(n, n) for n in range(5)]
    db.create("region", "id BIGINT PRIMARY KEY, n INT", *rows)
    db.create("depot", "id BIGINT PRIMARY KEY, region_id BIGINT", *rows)
    db.create_parcels(*rows)
    parent = "depot" if table == "parcel" else "region"
    if table == "depot":
        db.run(link("parcel", "depot_id", "depot", DELETE))
    add = link(table, f"{parent}_id", parent, DELETE)
    drop = f"ALTER TABLE {table} DROP FOREIGN KEY {table}_{parent}_id"
    erase = f"DELETE FROM {parent} WHERE id = "
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, db.table("parcel")), live)
    db.run(add, f"{erase} 0")
    pipeline.mirrors(lake, db, "parcel")
    assert AGAIN not in pipeline.log

    db.run(f"{erase} 1", drop, f"{erase} 2", "INSERT INTO parcel VALUES (9, 4)")
    pipeline.mirrors(lake, db, "parcel")
    db.run(f"INSERT INTO {parent} VALUES (2, 2)", add, f"{erase} 3", drop)
    pipeline.mirrors(lake, db, "parcel")


def padded_children(db: Database) -> None:
    padded_parcels(db)
    db.create("edition", "id INT PRIMARY KEY", (0,), (1,))
    db.run("UPDATE parcel SET version = 1 WHERE id % 10 = 0")
    db.run(link("parcel", "version", "edition", BOTH))


@on(MYSQL, MARIADB)
def test_a_crash_while_the_touched_rows_are_read_does_not_forget_them(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    padded_children(db)
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    db.run("DELETE FROM edition WHERE id = 1", "UPDATE edition SET id = 5")
    with Valve(db.server, budget=ROWS * PADDING / 2, each=True) as valve:
        held_halfway(tenon, valve, through(valve, db, lake, db.table("parcel"))).kill()
    assert AGAIN not in tenon.once(spec).stderr
    assert_mirrors(lake, db)


def test_a_crash_as_soon_as_a_later_change_has_landed_does_not_forget_the_cascade(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    create(db, three_levels(DELETE))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    run = tenon.follow(spec)
    db.run("DELETE FROM parcel_g WHERE id = 11", "INSERT INTO parcel VALUES (20, 4)")
    run.wait_for(lambda: lake.rows("parcel")[-1], (20, 4))
    run.kill()
    tenon.once(spec)
    assert_mirrors(lake, db)


@live_and_stopped
def test_a_cascade_in_the_middle_of_the_first_copy_reaches_both_halves(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve, live: bool
) -> None:
    padded_children(db)
    spec = through(valve, db, lake, db.table("parcel"))
    run = held_halfway(tenon, valve, spec)
    if not live:
        kill_once(run, valve, lambda: bool(lake.records("parcel")))
    db.run("DELETE FROM edition WHERE id = 1", "UPDATE edition SET id = 5")
    valve.open()
    wait_for_mirror(run if live else tenon.once(spec), lake, db)


def create_regions(db: Database) -> None:
    """A depot goes with its region, and takes the region's new id."""
    db.allow_append()
    db.create("region", "id INT PRIMARY KEY", (1,), (2,), (3,))
    db.create("depot", "id BIGINT PRIMARY KEY, zone INT", (7, 1), (8, 2), (9, 3))
    db.run(link("depot", "zone", "region", BOTH))
    db.create_parcels((1, 7), (2, 8), (3, 9))


CHANGE_REGIONS = "DELETE FROM region WHERE id = 1", "UPDATE region SET id = 5 WHERE id = 2"
OWN_JOIN = "SELECT p.*, zone FROM parcel p {} JOIN depot d ON d.id = depot_id"


@live_and_stopped
def test_a_followed_table_follows_a_cascade_and_so_does_a_repair(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    create_regions(db)
    repaired = (
        db.table("parcel", followed(joinType=kind, onChange="repair"), target=kind)
        for kind in ("left", "inner")
    )
    spec = db.pipeline(lake.sink, db.table("parcel", followed()), *repaired)
    pipeline = Pipeline(tenon, spec, live)
    landed = db.rows(OWN_JOIN.format("LEFT"))
    db.run(*CHANGE_REGIONS)
    expected = {kind: db.rows(OWN_JOIN.format(kind)) for kind in ("left", "inner")}
    pipeline.reaches(lake.rows, expected | {MIRROR: db.rows("SELECT * FROM depot")})
    db.insert("parcel", (4, 7), (5, 8))
    pipeline.reaches(lake.rows, {"parcel": landed + db.rows(OWN_JOIN.format("LEFT"))[3:]})
    assert AGAIN not in pipeline.log


@on(MYSQL, MARIADB)
def test_a_backlog_sees_a_cascade_into_a_followed_table_from_its_own_transaction_on(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    create_regions(db)
    spec = db.pipeline(lake.sink, db.table("parcel", followed(), writeMode="append"))
    tenon.once(spec)
    expected = db.rows(OWN_JOIN.format("LEFT"))
    changes = "DO 0", *CHANGE_REGIONS
    for number, change in enumerate(changes, 1):
        db.run(change, f"INSERT INTO parcel VALUES ({number}0, 7), ({number}1, 8)")
        expected += db.rows(OWN_JOIN.format("LEFT"))[-2:]
    tenon.once(spec)
    lake.assert_rows("parcel", expected, "id", "depot_id", ZONE)


@live_and_stopped
def test_a_table_may_follow_the_parent_that_cascades_into_it(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    create_regions(db)
    db.run(link("parcel", "depot_id", "depot", BOTH))
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, db.table("parcel", followed())), live)
    db.run("UPDATE depot SET id = 6 WHERE id = 8", "DELETE FROM region WHERE id = 1")
    pipeline.reaches(lake.rows, {"parcel": db.rows(OWN_JOIN.format("LEFT"))})


@on(MYSQL, MARIADB)
def test_each_parent_that_cannot_be_read_is_refused_with_its_grant(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    skip_if_logged(db)
    create(db, three_levels(DELETE))
    db.run(f"REVOKE SELECT ON *.* FROM {db.user}", f"GRANT SELECT ON parcel TO {db.user}")
    spec = db.pipeline(lake.sink, db.table("parcel"))
    for parent in ("parcel_p", "parcel_g"):
        for run in (tenon.check(spec, status=REFUSED), tenon.once(spec, REFUSED)):
            assert re.search(f"GRANT SELECT.*{parent}", run.errors), run.errors
        db.run(f"GRANT SELECT ON {parent} TO {db.user}")
    pipeline = Pipeline(tenon, spec, live=False)
    db.run("DELETE FROM parcel_g WHERE id = 11")
    pipeline.mirrors(lake, db, "parcel")


@on(MYSQL, MARIADB)
def test_only_an_append_target_is_warned_of_a_cascade_and_it_records_what_the_log_has(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    skip_if_logged(db)
    db.allow_append()
    db.create_depots((7, "north"))
    db.create("parcel", "id INT PRIMARY KEY, origin BIGINT, goal BIGINT", (1, 7, None))
    db.run(link("parcel", "origin", "depot", DELETE))
    db.run(link("parcel", "goal", "depot", "ON DELETE RESTRICT"))
    assert "warning" not in tenon.check(db.pipeline(lake.sink, db.table("parcel"))).stderr

    spec = db.pipeline(lake.sink, db.table("parcel", writeMode="append"))
    warnings = tenon.check(spec).stderr
    assert re.search("warning.*parcel_origin", warnings), warnings
    assert "parcel_goal" not in warnings
    tenon.once(spec)
    db.run("DELETE FROM depot", "INSERT INTO parcel (id) VALUES (2)")
    tenon.once(spec)
    lake.assert_rows("parcel", [(1, "insert"), (2, "insert")], "id", "_op")


def test_a_server_that_could_log_cascades_and_is_set_not_to_is_followed(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    if not db.logs_cascades:
        pytest.skip("innodb_native_foreign_keys came with MySQL 9.6")
    native = new_server(MYSQL, "--innodb-native-foreign-keys=ON")
    with serving(native), Database(native) as old_style:
        create(old_style, two_levels(DELETE))
        spec = old_style.pipeline(lake.sink, old_style.table("parcel"))
        pipeline = Pipeline(tenon, spec, live=False)
        old_style.run("DELETE FROM parcel_p WHERE id = 1")
        pipeline.mirrors(lake, old_style, "parcel")

        # The backlog has a cascade from before the server began to log them.
        old_style.run("DELETE FROM parcel_p WHERE id = 2")
        native.options = ()
        native.stop()
        native.start()
        old_style.reconnect()
        pipeline.mirrors(lake, old_style, "parcel")
