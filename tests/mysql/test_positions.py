"""Each kind of position finds its place again, or says that the place is gone.

The targets are appended to, so that a change that is read twice shows.
"""

import pytest

from support.database import FLAVOURS, MARIADB, MYSQL, NO_GTIDS, Database, on
from support.lake import Lake
from support.process import FAILED, Tenon
from support.specs import Spec
from testbed import MySql


@pytest.fixture
def spec(tenon: Tenon, db: Database, lake: Lake) -> Spec:
    db.allow_append()
    db.create_parcels((1, 7))
    spec = db.pipeline(lake.sink, db.table("parcel", writeMode="append"))
    tenon.once(spec)
    return spec


def ids(lake: Lake) -> list[int]:
    return [number for (number,) in lake.rows("parcel", "id")]


@on(*FLAVOURS)
def test_each_change_lands_once_across_rotations_of_the_log(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    run = tenon.follow(spec)
    for number in (2, 3):
        db.run("FLUSH BINARY LOGS", f"INSERT INTO parcel VALUES ({number}, 7)")
    db.run("FLUSH BINARY LOGS")
    run.wait_for(lambda: ids(lake), [1, 2, 3])
    run.kill()
    db.set_global("binlog_checksum", "NONE")
    db.run("INSERT INTO parcel VALUES (4, 7)", "FLUSH BINARY LOGS", "FLUSH BINARY LOGS")
    for _ in range(2):
        tenon.once(spec)
    assert ids(lake) == [1, 2, 3, 4]


@on(NO_GTIDS)
def test_the_log_is_read_across_a_crash_of_the_server_that_no_run_saw(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    db.insert("parcel", (2, 7))
    db.restart_server()
    db.insert("parcel", (3, 7))
    tenon.once(spec)
    assert ids(lake) == [1, 2, 3]


@on(*FLAVOURS)
def test_a_quiet_target_keeps_up_so_that_old_logs_can_be_purged(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    run = tenon.follow(spec)
    snapshots = len(lake.snapshots("parcel"))
    db.create("other", "id INT PRIMARY KEY", (1,))
    db.run("FLUSH BINARY LOGS", "INSERT INTO other VALUES (2)")
    run.stop()
    assert len(lake.snapshots("parcel")) == snapshots
    tenon.once(spec)
    # A file position needs its own file. GTIDs need none that they have read to its end.
    db.purge_binary_logs(rotate=db.server.gtids)
    db.insert("parcel", (2, 7))
    tenon.once(spec)
    assert ids(lake) == [1, 2]


@on(*FLAVOURS)
def test_a_purged_log_that_is_needed_stops_the_run(tenon: Tenon, db: Database, lake: Lake) -> None:
    db.create_parcels((1, 7), (2, 7))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    db.run("DELETE FROM parcel WHERE id = 1")
    db.purge_binary_logs()
    db.insert("parcel", (3, 7))
    for _ in range(2):
        errors = tenon.once(spec, FAILED).errors
        assert "purged" in errors
        assert "tenon resync" in errors
    assert ids(lake) == [1, 2]

    tenon.resync(spec, "parcel")
    tenon.once(spec)
    lake.assert_rows("parcel", [(2, 7), (3, 7)])


@pytest.mark.parametrize(
    ("db", "flavour"), [(NO_GTIDS, MYSQL), (MYSQL, NO_GTIDS), (MYSQL, MARIADB)], indirect=["db"]
)
def test_the_position_of_one_server_is_not_used_on_another(
    request: pytest.FixtureRequest, tenon: Tenon, db: Database, lake: Lake, spec: Spec, flavour: str
) -> None:
    server: MySql = request.getfixturevalue(flavour)
    with Database(server, db.name) as other:
        other.allow_append()
        other.create_parcels()
        for number in range(2, 30):
            other.insert("parcel", (number, 7))
        spec["source"]["uri"] = other.uri
        assert "tenon resync" in tenon.once(spec, FAILED).errors
    assert ids(lake) == [1]


@on(NO_GTIDS)
def test_a_pipeline_carries_on_while_gtids_are_turned_on(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    db.set_global("enforce_gtid_consistency", "ON")
    for number, mode in enumerate(["OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"], start=2):
        db.set_global("gtid_mode", mode)
        db.insert("parcel", (number, 7))
        tenon.once(spec)
    assert ids(lake) == [1, 2, 3, 4]


@on(MARIADB)
def test_each_gtid_domain_resumes_where_it_was(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    def insert(number: int, domain: int, server: int = 1) -> None:
        db.run(f"SET gtid_domain_id = {domain}, server_id = {server}")
        db.insert("parcel", (number, 7))

    insert(2, domain=5)
    insert(3, domain=0)
    insert(4, domain=2**32 - 1, server=9)
    run = tenon.follow(spec)
    insert(5, domain=5, server=9)
    run.wait_for(lambda: ids(lake), [1, 2, 3, 4, 5])
    run.kill()
    db.purge_binary_logs()
    insert(6, domain=6)
    insert(7, domain=5)
    for _ in range(2):
        tenon.once(spec)
    assert ids(lake) == list(range(1, 8))
