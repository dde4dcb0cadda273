"""What Tenon cannot follow stops the run, stops it again, and is mended by `tenon resync`."""

import pymysql
import pytest

from support.database import MARIADB, NO_GTIDS, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors
from support.process import REFUSED, Tenon
from support.specs import ZONE, Spec, step

COLUMNS = "id INT PRIMARY KEY, label VARCHAR(20), n BIGINT, price DECIMAL(6, 2)"
ROWS = [(1, "a", 5, 1), (2, "b", 5, 2)]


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


@on(NO_GTIDS, MARIADB)
def test_a_minimal_row_stops_the_run_by_name_and_is_not_passed(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    db.run("SET binlog_row_image = MINIMAL", "UPDATE parcel SET label = 'c'")
    db.reconnect()
    db.run("INSERT INTO parcel (id, n) VALUES (9, 9)")
    assert_stops(tenon, lake, spec, "binlog_row_image")
    assert_resync_mends(tenon, db, lake, spec)


@pytest.mark.parametrize(
    ("clause", "named", "join_on"),
    [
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
