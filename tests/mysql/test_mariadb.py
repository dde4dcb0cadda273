"""What only MariaDB puts in its tables and its log."""

import pymysql
import pytest

from support.database import MARIADB, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors
from support.process import REFUSED, Tenon

pytestmark = on(MARIADB)


def test_compressed_rows_and_statements_are_read(tenon: Tenon, db: Database, lake: Lake) -> None:
    db.set_global("log_bin_compress", 1)
    db.set_global("log_bin_compress_min_len", 10)
    db.create("parcel", "id INT PRIMARY KEY, body LONGTEXT", (0, "copied"))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    db.run(
        "INSERT INTO parcel SELECT seq, REPEAT('é', seq * seq) FROM seq_1_to_200",
        "ALTER TABLE parcel ADD COLUMN n INT AFTER id",
        "UPDATE parcel SET n = id WHERE id % 3 = 1",
        "DELETE FROM parcel WHERE id % 3 = 2",
    )
    compressed = {event.split("_")[0] for event in db.logged_events() if "compressed" in event}
    assert compressed == {"Query", "Write", "Update", "Delete"}
    tenon.once(spec)
    assert_mirrors(lake, db)


def test_the_hidden_column_of_a_long_unique_key_is_passed_over(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create("parcel", "id INT PRIMARY KEY, url TEXT UNIQUE, note TEXT", (1, "a", "a"))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    db.insert("parcel", (2, "b", "b"))
    db.run("ALTER TABLE parcel ADD UNIQUE (note)")
    db.insert("parcel", (3, "c", "c"))
    db.run("ALTER TABLE parcel ADD n BIGINT")
    db.insert("parcel", (4, "d", "d", 4))
    db.run("DROP INDEX url ON parcel", "UPDATE parcel SET url = 'b' WHERE id = 1")
    tenon.once(spec)
    assert_mirrors(lake, db)


def test_uuids_and_addresses_work_as_keys(tenon: Tenon, db: Database, lake: Lake) -> None:
    """The server sorts them in an order that is not that of their text."""
    keys = {
        "UUID": [f"{n:08x}-5d1a-{n % 7 + 1}c33-9a57-{20 - n:012x}" for n in range(20)],
        "INET4": [f"192.0.2.{n * 11}" for n in range(20)],
        "INET6": [f"2001:db8::{n * 11:x}" for n in range(20)],
    }
    for kind, values in keys.items():
        db.create(kind, f"id {kind} PRIMARY KEY, n INT", *zip(values, range(20), strict=True))
    spec = db.pipeline(lake.sink, *map(db.table, keys), chunkRows=3)
    tenon.once(spec)
    db.run(*(f"DELETE FROM {kind} WHERE n % 2 = 0" for kind in keys))
    tenon.once(spec)
    for kind in keys:
        assert_mirrors(lake, db, kind)


def test_an_alter_that_is_logged_in_two_phases_counts_only_if_it_commits(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_parcels((1, 7), (2, 7))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    db.run("SET binlog_alter_two_phase = ON")
    with pytest.raises(pymysql.IntegrityError, match="Duplicate entry"):
        db.run("ALTER TABLE parcel ADD undone INT FIRST, ADD UNIQUE (depot_id)")
    db.insert("parcel", (3, 7))
    db.run("ALTER TABLE parcel ADD done INT AFTER id, ALGORITHM = COPY")
    db.insert("parcel", (4, 1, 7))
    tenon.once(spec)
    assert_mirrors(lake, db)


def test_a_key_from_a_sequence_is_followed(tenon: Tenon, db: Database, lake: Lake) -> None:
    db.run("CREATE SEQUENCE serials NOCACHE")
    db.create("parcel", "id INT PRIMARY KEY DEFAULT NEXTVAL(serials), n INT")
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    db.run("INSERT INTO parcel (n) VALUES (7), (8)", "ALTER SEQUENCE serials RESTART 50")
    db.run("INSERT INTO parcel (n) VALUES (9)")
    tenon.once(spec)
    lake.assert_rows("parcel", [(1, 7), (2, 8), (50, 9)])


def test_a_versioned_table_is_refused_and_one_that_becomes_so_stops_the_run(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_parcels((1, 7))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    run = tenon.follow(spec)
    run.wait_for(lambda: lake.rows("parcel"), [(1, 7)])
    db.run("ALTER TABLE parcel ADD SYSTEM VERSIONING", "UPDATE parcel SET depot_id = 8")
    assert "version" in run.finish(REFUSED).errors.lower()
    assert lake.rows("parcel") == [(1, 7)]
    spec["tables"][0]["target"] = "afresh"
    assert "version" in tenon.check(spec, status=REFUSED).errors.lower()


def test_times_in_the_old_format_are_refused_until_the_table_is_rebuilt(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.set_global("mysql56_temporal_format", 0)
    db.create("parcel", "id INT PRIMARY KEY, seen DATETIME(3)", (1, "2031-03-04 09:00:00.5"))
    db.set_global("mysql56_temporal_format", 1)
    spec = db.pipeline(lake.sink, db.table("parcel"))
    errors = tenon.check(spec, status=REFUSED).errors
    assert "seen" in errors
    assert "FORCE" in errors
    db.run("ALTER TABLE parcel FORCE")
    tenon.once(spec)
    assert_mirrors(lake, db)
