"""A session may log its statements instead of their rows, and the text does not tell all."""

import pytest

from following.network import followed
from support.database import MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors
from support.process import REFUSED, Tenon
from support.specs import ZONE, Spec

from .timing import AGAIN, Pipeline, live_and_stopped

WRITES = {
    "directly": "UPDATE parcel SET depot_id = 9 WHERE id = 1",
    "through a view": "DELETE FROM latest WHERE id = 1",
    "by a trigger": "INSERT INTO scan VALUES (1)",
    "by a function that is selected": "SELECT erase(1)",
    "by a function in another table's write": "UPDATE stats SET parcel = erase(1)",
    "beside another table": "UPDATE stats s, latest l SET s.parcel = 1, l.depot_id = 9",
    "by a cascade": "DELETE FROM depot WHERE id = 7",
}
HEARTBEAT = "INSERT INTO {}rds_heartbeat2(id, value) values (1,1930000000000) "
HEARTBEAT += "ON DUPLICATE KEY UPDATE value = 1930000000000"


@pytest.fixture(autouse=True)
def tables(db: Database) -> None:
    db.allow_append()
    db.create_depots((7, "north"), (8, "south"))
    db.create_parcels((1, 7), (2, 8))
    db.create("stats", "parcel INT", (0,))
    db.create("scan", "id INT")
    db.run(
        "CREATE VIEW latest AS SELECT * FROM parcel",
        "CREATE TRIGGER scanned AFTER INSERT ON scan FOR EACH ROW DELETE FROM parcel WHERE id = 1",
        """CREATE FUNCTION erase(n INT) RETURNS INT DETERMINISTIC
        BEGIN DELETE FROM parcel WHERE id = n; RETURN n; END""",
    )


def as_statements(db: Database, *statements: str) -> None:
    db.run("SET binlog_format = STATEMENT", *statements)
    db.reconnect()


def upserting(db: Database, lake: Lake) -> Spec:
    return db.pipeline(lake.sink, db.table("parcel"))


def appending(db: Database, lake: Lake) -> Spec:
    history = db.table("parcel", target="history", writeMode="append")
    return db.pipeline(lake.sink, history) | {"pipeline": "history"}


@pytest.mark.parametrize(
    ("db", "way"),
    [*((MYSQL, way) for way in WRITES), *((MARIADB, way) for way in list(WRITES)[1:4])],
    indirect=["db"],
)
def test_an_upsert_target_is_copied_again_and_an_append_target_stops(
    tenon: Tenon, db: Database, lake: Lake, way: str
) -> None:
    db.run(f"GRANT TRIGGER ON {db.name}.* TO {db.user}")
    if way == "by a cascade":
        db.run(
            "ALTER TABLE parcel ADD FOREIGN KEY (depot_id) REFERENCES depot (id) ON DELETE CASCADE"
        )
    upsert, append = upserting(db, lake), appending(db, lake)
    tenon.once(upsert)
    tenon.once(append)
    as_statements(db, WRITES[way])
    db.insert("parcel", (3, 8))
    tenon.once(upsert)
    assert_mirrors(lake, db)
    if way != "by a cascade":
        for _ in range(2):
            assert "binlog_format" in tenon.once(append, REFUSED).errors
        assert lake.rows("history", "id") == [(1,), (2,)]
        tenon.resync(append, "history")
        tenon.once(append)
        lake.assert_rows("history", db.rows("SELECT * FROM parcel"), "id", "depot_id")


@live_and_stopped
def test_a_followed_table_is_copied_again_too(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    db.run("CREATE VIEW places AS SELECT * FROM depot")
    spec = db.pipeline(lake.sink, db.table("parcel", followed(onChange="repair")))
    pipeline = Pipeline(tenon, spec, live)
    as_statements(db, "UPDATE places SET zone = 'west' WHERE id = 8", WRITES["by a trigger"])
    expected = db.rows("SELECT p.id, zone FROM parcel p JOIN depot d ON d.id = depot_id")
    pipeline.reaches(lambda name: lake.rows(name, "id", ZONE), {"parcel": expected})


def assert_harmless(tenon: Tenon, db: Database, lake: Lake, live: bool, *statements: str) -> None:
    both = upserting(db, lake)
    both["tables"] += appending(db, lake)["tables"]
    pipeline = Pipeline(tenon, both, live)
    as_statements(db, *statements)
    db.insert("parcel", (3, 8))
    expected = dict.fromkeys(["parcel", "history"], db.rows("SELECT id FROM parcel"))
    pipeline.reaches(lambda name: lake.rows(name, "id"), expected)
    pipeline.stop()
    assert AGAIN not in pipeline.log


@live_and_stopped
def test_the_heartbeats_of_a_hosted_server_disturb_nothing(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    db.run("CREATE TABLE mysql.rds_heartbeat2 (id INT PRIMARY KEY, value BIGINT)")
    db.defer("DROP TABLE mysql.rds_heartbeat2")
    beats = HEARTBEAT.format("mysql."), "USE mysql", HEARTBEAT.format("")
    assert_harmless(tenon, db, lake, live, *beats)


@live_and_stopped
def test_nor_does_a_write_to_a_table_that_is_seen_to_have_no_trigger(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    db.run(f"GRANT TRIGGER ON stats TO {db.user}")
    writes = (
        "UPDATE stats SET parcel = 5",
        "INSERT INTO stats (parcel) SELECT COUNT(*) FROM parcel",
        "DELETE FROM stats WHERE parcel IN (ABS(-5), LENGTH('DELETE FROM parcel'))",
    )
    assert_harmless(tenon, db, lake, live, *writes)


@on(MYSQL, MARIADB)
def test_a_trigger_that_the_user_cannot_see_is_reckoned_with(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    upsert, append = upserting(db, lake), appending(db, lake)
    tenon.once(upsert)
    tenon.once(append)
    as_statements(db, WRITES["by a trigger"])
    assert AGAIN in tenon.once(upsert).stderr
    assert_mirrors(lake, db)
    assert "binlog_format" in tenon.once(append, REFUSED).errors
