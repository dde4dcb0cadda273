"""The preflight, and lost connections."""

import pytest

from support.database import FLAVOURS, MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.process import BAD_SPEC, FAILED, REFUSED, Tenon
from support.specs import Spec
from support.valve import Valve
from testbed import MySql


@pytest.fixture
def spec(db: Database, lake: Lake) -> Spec:
    db.create_parcels((1, 7))
    return db.pipeline(lake.sink, db.table("parcel"))


def assert_preflight_prints(tenon: Tenon, lake: Lake, spec: Spec, *words: str) -> None:
    for run in (tenon.check(spec, status=FAILED), tenon.once(spec, FAILED)):
        assert all(word in run.errors for word in words), run.errors
    assert not lake.has("parcel")


@pytest.mark.parametrize(
    ("variable", "wrong", "right"),
    [("binlog_format", "MIXED", "ROW"), ("binlog_row_image", "MINIMAL", "FULL")],
)
@on(MYSQL, MARIADB)
def test_the_preflight_prints_the_setting_to_change(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec, variable: str, wrong: str, right: str
) -> None:
    db.set_global(variable, wrong)
    assert_preflight_prints(tenon, lake, spec, variable, right)


def test_the_preflight_prints_every_missing_setting_at_once(
    tenon: Tenon, lake: Lake, mysql_without_log: MySql
) -> None:
    with Database(mysql_without_log) as db:
        db.set_global("binlog_row_image", "MINIMAL")
        db.create_parcels()
        spec = db.pipeline(lake.sink, db.table("parcel"))
        assert_preflight_prints(tenon, lake, spec, "log_bin", "binlog_row_image")


@pytest.mark.parametrize("privilege", ["REPLICATION SLAVE", "REPLICATION CLIENT"])
@on(MYSQL, MARIADB)
def test_the_preflight_prints_the_grant_to_add(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec, privilege: str
) -> None:
    db.run(f"REVOKE {privilege} ON *.* FROM {db.user}")
    assert_preflight_prints(tenon, lake, spec, "GRANT", privilege, db.user)


def test_append_mode_asks_for_its_own_grant(tenon: Tenon, lake: Lake, spec: Spec) -> None:
    spec["tables"][0]["writeMode"] = "append"
    assert_preflight_prints(tenon, lake, spec, "GRANT", "LOCK TABLES")


def test_a_table_that_the_user_cannot_read_asks_for_select(
    tenon: Tenon, db: Database, spec: Spec
) -> None:
    db.create_depots()
    db.run(f"REVOKE SELECT ON *.* FROM {db.user}", f"GRANT SELECT ON depot TO {db.user}")
    assert "GRANT SELECT" in tenon.check(spec, status=REFUSED).errors


def test_grants_on_one_table_and_through_a_role_are_enough(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    role = f"{db.user}_role"
    db.run(
        f"REVOKE ALL ON *.* FROM {db.user}",
        f"CREATE ROLE {role}",
        f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {role}",
        f"GRANT SELECT ON parcel TO {role}",
        f"GRANT {role} TO {db.user}",
        f"SET DEFAULT ROLE {role} TO {db.user}",
    )
    tenon.once(spec)
    assert lake.rows("parcel") == [(1, 7)]


def test_a_view_is_refused(tenon: Tenon, db: Database, lake: Lake) -> None:
    db.run("CREATE VIEW latest AS SELECT 1 AS id")
    errors = tenon.check(db.pipeline(lake.sink, db.table("latest")), status=REFUSED).errors
    assert "view" in errors


def test_a_missing_table_is_named(tenon: Tenon, db: Database, lake: Lake) -> None:
    spec = db.pipeline(lake.sink, db.table("absent"))
    assert "absent" in tenon.check(spec, status=BAD_SPEC).errors


def test_upserts_need_a_key(tenon: Tenon, db: Database, lake: Lake) -> None:
    db.create("visit", "page TEXT")
    spec = db.pipeline(lake.sink, db.table("visit", writeMode="upsert"))
    assert "primaryKey" in tenon.check(spec, status=BAD_SPEC).errors


@on(*FLAVOURS)
def test_a_connection_lost_inside_a_transaction_doubles_nothing(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.allow_append()
    db.create("parcel", "id INT PRIMARY KEY, padding TEXT")
    rows = 20_000
    with Valve(db.server, budget=rows * 900) as valve:
        table = db.table("parcel", writeMode="append")
        run = tenon.follow(db.pipeline(lake.sink, table, uri=valve.route(db.uri)))
        db.run("BEGIN")
        db.insert("parcel", *((number, "x" * 1000) for number in range(rows)))
        db.run("COMMIT")
        run.wait_until(valve.is_holding, "most of the transaction")
        valve.cut()
        valve.open()
        db.insert("parcel", (rows, ""))
        run.wait_for(lambda: lake.rows("parcel", "id"), [(n,) for n in range(rows + 1)])
        run.stop()


@on(*FLAVOURS)
def test_a_run_reconnects_after_a_kill_and_after_a_restart_of_the_server(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    db.allow_append()
    spec["tables"][0]["writeMode"] = "append"
    run = tenon.follow(spec)
    run.wait_for(lambda: lake.rows("parcel", "id"), [(1,)])
    assert db.kill_connections()
    db.insert("parcel", (2, 7))
    run.wait_for(lambda: lake.rows("parcel", "id"), [(1,), (2,)])

    db.restart_server()
    db.insert("parcel", (3, 7))
    run.wait_for(lambda: lake.rows("parcel", "id"), [(1,), (2,), (3,)])
    run.stop()
