"""Each way of changing rows lands right."""

import os
import re
from datetime import UTC
from itertools import pairwise

import pytest

from support.database import FLAVOURS, MARIADB, MYSQL, NO_GTIDS, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors
from support.process import Tenon
from support.specs import Spec

TRANSACTION_ROWS = int(os.environ.get("TENON_TEST_TRANSACTION_ROWS", 30_000))


@pytest.fixture
def spec(tenon: Tenon, db: Database, lake: Lake) -> Spec:
    """A pipeline whose first copy is done."""
    db.create("parcel", "id INT PRIMARY KEY, label VARCHAR(20)", (1, "a"), (2, "b"))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    return spec


HANDLED = {
    "keys swapped": [
        "BEGIN",
        "UPDATE parcel SET id = 9 WHERE id = 1",
        "UPDATE parcel SET id = 1 WHERE id = 2",
        "COMMIT",
    ],
    "keys shifted by one statement": ["UPDATE parcel SET id = id + 1 ORDER BY id DESC"],
    "replace": ["REPLACE INTO parcel VALUES (1, 'c'), (3, 'd')"],
    "truncate": [
        "INSERT INTO parcel VALUES (3, 'c')",
        "TRUNCATE parcel",
        "INSERT INTO parcel VALUES (2, 'd')",
    ],
    "truncate by a qualified name": ["USE mysql", "/* nightly */ truncate table `{db}`.`parcel`"],
    "rollback to a savepoint": [
        "BEGIN",
        "INSERT INTO parcel VALUES (3, 'kept')",
        "SAVEPOINT s",
        "INSERT INTO parcel VALUES (4, 'undone')",
        "DELETE FROM parcel WHERE id = 1",
        "ROLLBACK TO s",
        "INSERT INTO parcel VALUES (5, 'kept')",
        "COMMIT",
    ],
    "rotated log": ["FLUSH BINARY LOGS", "DELETE FROM parcel WHERE id = 1", "FLUSH BINARY LOGS"],
    "one-phase XA": [
        "XA START 'x'",
        "DELETE FROM parcel WHERE id = 1",
        "XA END 'x'",
        "XA COMMIT 'x' ONE PHASE",
    ],
    "work on other tables": [
        "CREATE TABLE parcel_old LIKE parcel",
        "INSERT INTO parcel_old SELECT * FROM parcel",
        "ALTER TABLE parcel_old ADD COLUMN spot GEOMETRY",
        "UPDATE parcel_old SET spot = POINT(1, 2)",
        "TRUNCATE parcel_old",
        "DROP TABLE parcel_old",
        "ANALYZE TABLE parcel",
        "UPDATE parcel SET label = 'c'",
    ],
    "unreadable work on other tables": [
        "CREATE TABLE other (id INT PRIMARY KEY, note TEXT)",
        "XA START 'x'",
        "INSERT INTO other VALUES (1, '')",
        "XA END 'x'",
        "XA PREPARE 'x'",
        "XA COMMIT 'x'",
        "SET binlog_row_image = MINIMAL",
        "UPDATE other SET note = 'a'",
        "SET binlog_row_image = FULL",
        "UPDATE parcel SET label = 'c'",
    ],
}
HANDLED_IN_MYSQL = {
    "compressed transaction": [
        "SET binlog_transaction_compression = ON",
        "BEGIN",
        "INSERT INTO parcel VALUES " + ", ".join(f"({n}, 'compressed')" for n in range(3, 500)),
        "DELETE FROM parcel WHERE id % 2 = 0",
        "COMMIT",
    ],
    "statement text beside the rows": [
        "SET binlog_rows_query_log_events = ON",
        "UPDATE parcel SET label = 'c'",
    ],
}
HANDLED_WITH_GTIDS = {
    "tagged transaction": [
        "SET gtid_next = 'AUTOMATIC:backfill'",
        "UPDATE parcel SET label = 'c'",
        "SET gtid_next = 'AUTOMATIC'",
    ],
}


@on(*FLAVOURS)
def test_the_target_follows_the_source(tenon: Tenon, db: Database, lake: Lake) -> None:
    """Each case has a table of its own, in place of `parcel`."""
    cases = HANDLED if db.is_mariadb else HANDLED | HANDLED_IN_MYSQL
    if db.has_tagged_gtids:
        cases = cases | HANDLED_WITH_GTIDS
    tables = {re.sub(r"^|\W", "_", case): statements for case, statements in cases.items()}
    for table in tables:
        db.create(table, "id INT PRIMARY KEY, label VARCHAR(20)", (1, "a"), (2, "b"))
    spec = db.pipeline(lake.sink, *map(db.table, tables))
    tenon.once(spec)
    for table, statements in tables.items():
        db.run(*(sql.format(db=db.name).replace("parcel", table) for sql in statements))
        db.reconnect()
    for _ in range(2):
        tenon.once(spec)
    for table in tables:
        assert_mirrors(lake, db, table)


@pytest.mark.parametrize(
    ("db", "tag"), [*((flavour, None) for flavour in FLAVOURS), (MYSQL, "fix")], indirect=["db"]
)
def test_a_change_has_the_time_of_its_commit(
    tenon: Tenon, db: Database, lake: Lake, tag: str | None
) -> None:
    if tag and not db.has_tagged_gtids:
        pytest.skip("GTIDs have tags from MySQL 8.3 on")
    db.create("parcel", "id INT PRIMARY KEY", (0,))
    spec = db.pipeline(lake.sink, db.table("parcel", metadata=[{"from": "commit_ts"}]))
    tenon.once(spec)
    if tag:
        db.run(f"SET gtid_next = 'AUTOMATIC:{tag}'")
    now = "SELECT UTC_TIMESTAMP()" if db.is_mariadb else "SELECT UTC_TIMESTAMP(6)"
    marks = [*db.query(now)]
    for number in range(1, 6):
        db.insert("parcel", (number,))
        marks += db.query(now)
    db.reconnect()
    tenon.once(spec)
    copied, *logged = (time for _, time in lake.rows("parcel", "id", "_commit_ts"))
    assert copied is None
    for time, ((before,), (after,)) in zip(logged, pairwise(marks), strict=True):
        assert before.replace(tzinfo=UTC) <= time <= after.replace(tzinfo=UTC)
    assert any(time.microsecond % 1000 for time in logged) != db.is_mariadb


def test_a_table_of_the_same_name_in_another_database_is_ignored(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    with Database(db.server) as other:
        other.create("parcel", "id INT PRIMARY KEY, label VARCHAR(20)", (3, "c"))
        other.run("TRUNCATE parcel", "ALTER TABLE parcel DROP COLUMN label")
    tenon.once(spec)
    assert lake.rows("parcel") == [(1, "a"), (2, "b")]


@on(*FLAVOURS)
def test_an_append_target_gets_a_row_for_each_change_and_truncate_removes_none(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.allow_append()
    db.create("visit", "page VARCHAR(9)", ("a",), ("a",))
    spec = db.pipeline(lake.sink, db.table("visit"))
    tenon.once(spec)
    db.run("UPDATE visit SET page = 'b' LIMIT 1", "DELETE FROM visit WHERE page = 'a'")
    db.run("TRUNCATE visit")
    tenon.once(spec)
    expected = [("a", "insert"), ("a", "insert"), ("b", "update"), ("a", "delete")]
    lake.assert_rows("visit", expected, "page", "_op")


@on(NO_GTIDS, MARIADB)
def test_a_table_with_no_transactions_is_followed(tenon: Tenon, db: Database, lake: Lake) -> None:
    db.run("CREATE TABLE parcel (id INT PRIMARY KEY, label TEXT) ENGINE = MyISAM")
    db.insert("parcel", (1, "a"), (2, "b"))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    db.run("UPDATE parcel SET label = 'c'", "DELETE FROM parcel WHERE id = 1")
    tenon.once(spec)
    lake.assert_rows("parcel", [(2, "c")])


def test_a_transaction_need_not_fit_in_memory(tenon: Tenon, db: Database, lake: Lake) -> None:
    """The fewer the rows, the wider they are, so that they always outweigh the bound."""
    width = max(200, 300_000_000 // TRANSACTION_ROWS)
    key_index = 40 * TRANSACTION_ROWS
    db.create("parcel", "id INT PRIMARY KEY, padding LONGTEXT")
    run = tenon.follow(db.pipeline(lake.sink, db.table("parcel")))
    before = run.peak_memory
    db.run(
        f"SET cte_max_recursion_depth = {TRANSACTION_ROWS}",
        f"""INSERT INTO parcel WITH RECURSIVE numbers (n) AS
        (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {TRANSACTION_ROWS})
        SELECT n, RPAD(n, {width}, 'x') FROM numbers""",
    )
    run.wait_for(lambda: lake.table("parcel").scan().count(), TRANSACTION_ROWS)
    assert run.peak_memory - before < 150_000_000 + key_index
    run.stop()
    last = f"id = {TRANSACTION_ROWS}"
    expected = db.rows(f"SELECT * FROM parcel WHERE {last}")
    assert lake.duckdb_rows("parcel", where=last) == expected
