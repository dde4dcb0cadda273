"""What Tenon cannot follow stops the run, stops it again, and is mended by `tenon resync`."""

from dataclasses import dataclass

import pymysql
import pytest

from support.database import MARIADB, MYSQL, NO_GTIDS, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors
from support.process import FAILED, REFUSED, Tenon
from support.specs import ZONE, Spec, step

COLUMNS = "id INT PRIMARY KEY, label VARCHAR(20), n BIGINT, price DECIMAL(6, 2)"
ROWS = [(1, "a", 5, 1), (2, "b", 5, 2)]
CREATE = f"CREATE TABLE parcel ({COLUMNS})"
PARTITION = """ALTER TABLE parcel PARTITION BY RANGE (id)
    (PARTITION low VALUES LESS THAN (2), PARTITION high VALUES LESS THAN MAXVALUE)"""


@dataclass(frozen=True)
class Stop:
    flavours: tuple[str, ...]
    named: str
    """What the message must mention."""
    statements: list[str]


def alter(flavour: str, named: str, clause: str, *before: str) -> Stop:
    return Stop((flavour,), named, [*before, f"ALTER TABLE parcel {clause}"])


STOPS = {
    "a narrower type": alter(MYSQL, "`n`", "MODIFY n INT"),
    "a number to text": alter(MARIADB, "`n`", "MODIFY n VARCHAR(9)"),
    "another scale": alter(NO_GTIDS, "price", "MODIFY price DECIMAL(8, 3)"),
    "another primary key": alter(MYSQL, "primary", "DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)"),
    "a dropped partition": alter(MYSQL, "PARTITION", "DROP PARTITION low", PARTITION),
    "a truncated partition": alter(MARIADB, "PARTITION", "TRUNCATE PARTITION low", PARTITION),
    "an exchanged partition": alter(
        NO_GTIDS,
        "PARTITION",
        "EXCHANGE PARTITION low WITH TABLE spare",
        "CREATE TABLE spare LIKE parcel",
        PARTITION,
    ),
    "ALTER IGNORE": Stop((MARIADB,), "IGNORE", ["ALTER IGNORE TABLE parcel ADD UNIQUE (n)"]),
    "a dropped table": Stop((MYSQL,), "DROP", ["DROP TABLE parcel", CREATE]),
    "a replaced table": Stop((MARIADB,), "parcel", [CREATE.replace("TABLE", "OR REPLACE TABLE")]),
    "a dropped database": Stop(
        (NO_GTIDS,), "DROP", ["DROP DATABASE {db}", "CREATE DATABASE {db}", "USE {db}", CREATE]
    ),
    "a renamed table": Stop((MYSQL,), "RENAME", ["RENAME TABLE parcel TO retired", CREATE]),
    "a table renamed by ALTER": Stop(
        (MARIADB,), "RENAME", ["ALTER TABLE parcel RENAME TO retired", CREATE]
    ),
    "an unlogged change of columns": Stop(
        (NO_GTIDS, MARIADB),
        "columns",
        ["SET sql_log_bin = 0", "ALTER TABLE parcel ADD q INT AFTER id"],
    ),
    "a logged statement": Stop(
        (MYSQL, MARIADB),
        "binlog_format",
        ["SET binlog_format = STATEMENT", "UPDATE parcel SET label = 'c'"],
    ),
    "a minimal row": Stop(
        (NO_GTIDS, MARIADB),
        "binlog_row_image",
        ["SET binlog_row_image = MINIMAL", "UPDATE parcel SET label = 'c'"],
    ),
    "a logged rollback": Stop(
        (MARIADB,),
        "ROLLBACK",
        [
            "CREATE TABLE plain (id INT) ENGINE = MyISAM",
            "BEGIN",
            "UPDATE parcel SET label = 'kept'",
            "SAVEPOINT s",
            "DELETE FROM parcel",
            "INSERT INTO plain VALUES (1)",
            "ROLLBACK TO s",
            "COMMIT",
        ],
    ),
}


@pytest.fixture
def spec(tenon: Tenon, db: Database, lake: Lake) -> Spec:
    """A pipeline whose first copy is done."""
    db.create("parcel", COLUMNS, *ROWS)
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    return spec


def assert_stops(tenon: Tenon, lake: Lake, spec: Spec, named: str) -> None:
    """Twice, which shows that the first run did not store a position beyond the cause."""
    for _ in range(2):
        errors = tenon.once(spec, REFUSED).errors
        assert named in errors
        assert "tenon resync" in errors
    assert lake.rows("parcel") == ROWS


def assert_resync_mends(tenon: Tenon, db: Database, lake: Lake, spec: Spec) -> None:
    tenon.resync(spec, "parcel")
    tenon.once(spec)
    db.run("UPDATE parcel SET label = 'mended' ORDER BY id DESC LIMIT 1")
    tenon.once(spec)
    assert_mirrors(lake, db)


@pytest.mark.parametrize(
    ("db", "case"),
    [(flavour, case) for case, stop in STOPS.items() for flavour in stop.flavours],
    indirect=["db"],
)
def test_an_unhandled_statement_stops_the_run_by_name_and_is_not_passed(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec, case: str
) -> None:
    db.run(*(statement.format(db=db.name) for statement in STOPS[case].statements))
    db.reconnect()
    db.run("INSERT INTO parcel (id, n) VALUES (9, 9)")
    assert_stops(tenon, lake, spec, STOPS[case].named)
    assert_resync_mends(tenon, db, lake, spec)


def test_a_running_pipeline_stops_at_such_a_change_and_names_the_table(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    run = tenon.follow(spec)
    db.run("DROP TABLE parcel")
    assert "parcel" in run.finish(FAILED).errors
    assert lake.rows("parcel") == ROWS


def test_an_unlogged_rename_is_found_in_the_catalog(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    db.run("SET sql_log_bin = 0", "ALTER TABLE parcel RENAME COLUMN n TO m", "SET sql_log_bin = 1")
    assert_stops(tenon, lake, spec, "`m`")
    assert_resync_mends(tenon, db, lake, spec)


@pytest.mark.parametrize(
    ("clause", "named", "join_on"),
    [
        ("RENAME COLUMN id TO serial", "serial", "n"),
        ("DROP COLUMN id, ADD PRIMARY KEY (label)", "primary", "n"),
        ("RENAME COLUMN n TO depot_id", "`n`", "depot_id"),
        ("DROP COLUMN n, ADD depot_id BIGINT DEFAULT 5", "`n`", "depot_id"),
        ("ADD zone INT", "zone", "n"),
        ("ADD origin INT", "origin", "n"),
    ],
)
def test_a_change_that_the_spec_cannot_bear_stops_the_run_until_the_spec_is_corrected(
    tenon: Tenon, db: Database, lake: Lake, clause: str, named: str, join_on: str
) -> None:
    db.create_depots((5, "north"))
    db.create("parcel", COLUMNS, *ROWS)
    depots = step(db.reference(), on={"n": "id"}) | {"as": {ZONE: "zone"}}
    metadata = [{"from": "source_table", "as": "origin"}]
    spec = db.pipeline(lake.sink, db.table("parcel", depots, metadata=metadata))
    run = tenon.follow(spec)
    run.wait_for(lambda: len(lake.records("parcel")), 2)
    before = lake.rows("parcel")
    db.run(f"ALTER TABLE parcel {clause}", "DELETE FROM parcel WHERE label = 'a'")
    assert named in run.finish(REFUSED).errors
    assert named in tenon.once(spec, REFUSED).errors
    assert lake.rows("parcel") == before

    spec = db.pipeline(lake.sink, db.table("parcel", step(db.reference(), on={join_on: "id"})))
    tenon.resync(spec, "parcel")
    tenon.once(spec)
    assert list(lake.types("parcel")).count(ZONE) == 1
    expected = db.rows("SELECT *, 'north' FROM parcel")
    lake.assert_rows("parcel", expected, *db.columns("parcel"), ZONE)


def prepare(db: Database, number: int) -> None:
    """Leaves a transaction prepared, and tied to no session."""
    with db.server.connect(db.name) as connection, connection.cursor() as cursor:
        cursor.execute(f"XA START '{number}'")
        cursor.execute(f"INSERT INTO parcel (id) VALUES ({number})")
        cursor.execute(f"XA END '{number}'")
        cursor.execute(f"XA PREPARE '{number}'")


@on(MYSQL, MARIADB)
def test_of_two_prepared_transactions_only_the_committed_one_ever_lands(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    prepare(db, 3)
    prepare(db, 4)
    try:
        assert_stops(tenon, lake, spec, "XA")
    finally:
        db.run("XA ROLLBACK '3'", "XA COMMIT '4'")
    assert_stops(tenon, lake, spec, "XA")
    assert_resync_mends(tenon, db, lake, spec)
    assert lake.rows("parcel", "id") == [(1,), (2,), (4,)]


@on(MYSQL, MARIADB)
def test_a_transaction_prepared_before_the_copy_lands_or_stops_the_run(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create("parcel", COLUMNS, *ROWS)
    spec = db.pipeline(lake.sink, db.table("parcel"))
    prepare(db, 3)
    try:
        run = tenon.command("run", spec, "--once")
        run.wait_until(lambda: run.status is not None or "XA" in run.stderr, "the copy")
    finally:
        db.run("XA COMMIT '3'")
    run.finish((0, FAILED))
    run = tenon.once(spec, (0, FAILED))
    assert "XA" in run.errors if run.status else lake.rows("parcel", "id") == [(1,), (2,), (3,)]


@on(NO_GTIDS, MARIADB)
def test_a_damaged_event_stops_the_run(tenon: Tenon, db: Database, lake: Lake, spec: Spec) -> None:
    db.run("UPDATE parcel SET label = 'intact'", "FLUSH BINARY LOGS")
    log = db.server.folder / "data" / db.query("SHOW BINARY LOGS")[-2][0]
    log.write_bytes(log.read_bytes().replace(b"intact", b"broken"))
    assert_stops(tenon, lake, spec, "checksum")
    assert_resync_mends(tenon, db, lake, spec)


@on(MARIADB)
def test_a_gap_that_the_server_reports_stops_the_run(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    db.run("CREATE TABLE plain (body LONGTEXT) ENGINE = MyISAM")
    db.set_global("binlog_stmt_cache_size", 4096)
    db.set_global("max_binlog_stmt_cache_size", 4096)
    db.reconnect()
    with pytest.raises(pymysql.OperationalError):
        db.run("INSERT INTO plain VALUES (REPEAT('x', 100000))")
    assert "Incident" in db.logged_events()
    db.run("DELETE FROM parcel WHERE id = 1")
    assert_stops(tenon, lake, spec, "INCIDENT")
    assert_resync_mends(tenon, db, lake, spec)
