"""Each thing in the binary log lands right, or stops the run before the position passes it."""

import json

import pytest

from support.database import Database
from support.lake import POSITION, Lake
from support.process import FAILED, REFUSED, Tenon
from support.specs import Spec


@pytest.fixture
def spec(tenon: Tenon, db: Database, lake: Lake) -> Spec:
    """A pipeline whose first copy is done."""
    db.create("parcel", "id INT PRIMARY KEY, label VARCHAR(20)", (1, "a"), (2, "b"))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    return spec


def has_passed(lake: Lake, db: Database, gtids: str) -> bool:
    """Whether either of the stored positions includes all of `gtids`."""
    table = lake.table("parcel")
    snapshot = table.current_snapshot()
    assert snapshot
    assert snapshot.summary
    stored = [str(snapshot.summary[POSITION]), table.properties[POSITION]]
    sets = [json.loads(position)["log"]["mysqlGtids"] for position in stored]
    return any(db.query("SELECT GTID_SUBSET(%s, %s)", [gtids, held])[0][0] for held in sets)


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
    "rotated log": ["FLUSH BINARY LOGS", "DELETE FROM parcel WHERE id = 1", "FLUSH BINARY LOGS"],
    "tagged transaction": [
        "SET gtid_next = 'AUTOMATIC:backfill'",
        "UPDATE parcel SET label = 'c'",
        "SET gtid_next = 'AUTOMATIC'",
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
}


@pytest.mark.parametrize("case", HANDLED)
def test_the_target_follows_the_source(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec, case: str
) -> None:
    db.run(*(statement.format(db=db.name) for statement in HANDLED[case]))
    for _ in range(2):
        tenon.once(spec)
        lake.assert_rows("parcel", db.rows(f"SELECT * FROM {db.name}.parcel"))


def test_a_table_of_the_same_name_in_another_database_is_ignored(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    with Database(db.server) as other:
        other.create("parcel", "id INT PRIMARY KEY, label VARCHAR(20)", (3, "c"))
        other.run("TRUNCATE parcel", "ALTER TABLE parcel DROP COLUMN label")
    tenon.once(spec)
    assert lake.rows("parcel") == [(1, "a"), (2, "b")]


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


UNHANDLED = {
    "ALTER": ["ALTER TABLE parcel ADD COLUMN q INT NOT NULL DEFAULT 3 AFTER id"],
    "RENAME": [
        "CREATE TABLE shadow LIKE parcel",
        "RENAME TABLE parcel TO retired, shadow TO parcel",
    ],
    "DROP": ["DROP TABLE parcel"],
    "binlog_format": ["SET binlog_format = STATEMENT", "UPDATE parcel SET label = 'c'"],
}


@pytest.mark.parametrize("name", UNHANDLED)
def test_an_unhandled_statement_stops_the_run_by_name_and_is_not_passed(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec, name: str
) -> None:
    run = tenon.follow(spec)
    db.run(*UNHANDLED[name])
    errors = run.finish(FAILED).errors
    assert name in errors
    assert "parcel" in errors
    tenon.once(spec, REFUSED)
    assert not has_passed(lake, db, db.gtids)
    assert lake.rows("parcel") == [(1, "a"), (2, "b")]


def test_a_layout_that_changed_and_changed_back_while_stopped_is_not_misread(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    db.run("ALTER TABLE parcel MODIFY label VARCHAR(20) FIRST")
    altered = db.gtids
    db.insert("parcel", ("c", 3))
    db.run("ALTER TABLE parcel MODIFY id INT FIRST")
    assert "ALTER" in tenon.once(spec, FAILED).errors
    assert not has_passed(lake, db, altered)
    assert lake.rows("parcel") == [(1, "a"), (2, "b")]


DOUBTFUL = {
    "binlog_row_image": ["SET binlog_row_image = MINIMAL", "UPDATE parcel SET id = 2"],
    "binlog_row_value_options": [
        "SET binlog_row_value_options = PARTIAL_JSON",
        "UPDATE parcel SET body = JSON_SET(body, '$.n', 2)",
    ],
    "XA": [
        "XA START 'x'",
        "DELETE FROM parcel",
        "XA END 'x'",
        "XA PREPARE 'x'",
        "XA ROLLBACK 'x'",
    ],
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_partial_or_undecided_change_lands_right_or_stops_the_run_by_name(
    tenon: Tenon, db: Database, lake: Lake, name: str
) -> None:
    original = (1, json.dumps({"n": 1, "text": "x" * 200}))
    db.create("parcel", "id INT PRIMARY KEY, body JSON", original)
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    db.run(*DOUBTFUL[name])
    run = tenon.once(spec, (0, FAILED))
    if run.status == 0:
        assert lake.rows("parcel") == db.rows("SELECT * FROM parcel")
    else:
        assert name in run.errors
        assert not has_passed(lake, db, db.gtids)
        assert lake.rows("parcel") == [original]


def test_a_quiet_target_keeps_up_so_that_old_logs_can_be_purged(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    run = tenon.follow(spec)
    snapshots = len(lake.snapshots("parcel"))
    db.create("other", "id INT PRIMARY KEY", (1,))
    run.stop()
    assert len(lake.snapshots("parcel")) == snapshots
    tenon.once(spec)
    db.purge_binary_logs()
    db.insert("parcel", (3, "c"))
    tenon.once(spec)
    assert lake.rows("parcel", "id") == [(1,), (2,), (3,)]


def test_a_purged_log_that_is_needed_stops_the_run(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    db.run("DELETE FROM parcel WHERE id = 1")
    lost = db.gtids
    db.purge_binary_logs()
    db.insert("parcel", (3, "c"))
    assert "purged" in tenon.once(spec, FAILED).errors
    assert not has_passed(lake, db, lost)
    assert lake.rows("parcel") == [(1, "a"), (2, "b")]
