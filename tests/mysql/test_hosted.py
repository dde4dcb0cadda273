"""What the users of a shared or hosted server meet: limits, few grants, and logs that expire."""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import pymysql
import pytest

from support.database import MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.mirror import wait_for_mirror
from support.outage import RETRY
from support.process import REFUSED, Tenon
from support.specs import Spec
from support.wait import wait_until


@pytest.fixture
def spec(db: Database, lake: Lake) -> Spec:
    db.create_parcels((1, 7))
    return db.pipeline(lake.sink, db.table("parcel"))


@contextmanager
def no_connection_left(db: Database) -> Iterator[None]:
    db.run(f"ALTER USER {db.user} WITH MAX_USER_CONNECTIONS 1")
    wait_until(lambda: not db.kill_connections(), "the user's connections to end")
    path = str(db.server.folder / "mysql.sock")
    with pymysql.connect(unix_socket=path, user=db.user, password=db.server.password):
        yield
    db.run(f"ALTER USER {db.user} WITH MAX_USER_CONNECTIONS 0")


@on(MYSQL, MARIADB)
def test_a_users_limit_of_connections_is_waited_out_at_the_start_and_later(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    with no_connection_left(db):
        run = tenon.start(spec)
        run.wait_for_log(RETRY)
        assert "1226" in run.stderr
    wait_for_mirror(run, lake, db)

    run.send(signal.SIGSTOP)
    with no_connection_left(db):
        refusals = run.stderr.count("error 1226")
        run.send(signal.SIGCONT)
        run.wait_for_log("error 1226", refusals + 1)
        db.insert("parcel", (2, 7))
    wait_for_mirror(run, lake, db)
    run.stop()


@on(MYSQL, MARIADB)
def test_one_check_names_the_problems_of_the_server_and_of_every_table(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    for table in ("readable", "hidden", "secret"):
        db.create(table, "id INT PRIMARY KEY, email VARCHAR(9)")
    db.set_global("binlog_row_image", "MINIMAL")
    db.run(f"REVOKE ALL ON *.* FROM {db.user}", f"GRANT SELECT ON readable TO {db.user}")
    spec = db.pipeline(
        lake.sink,
        db.table("hidden"),
        db.table("secret"),
        db.table("readable", primaryKey=["email"]),
        db.table("readable", target="history", writeMode="append"),
    )
    errors = tenon.check(spec, status=REFUSED).errors
    wanted = [
        "binlog_row_image",
        "GRANT.*REPLICATION SLAVE",
        "GRANT.*REPLICATION CLIENT",
        "GRANT SELECT.*hidden",
        "GRANT SELECT.*secret",
        "assumeUnique",
        *([] if db.is_mariadb else ["GRANT LOCK TABLES"]),
    ]
    assert [pattern for pattern in wanted if not re.search(pattern, errors)] == [], errors


@on(MYSQL, MARIADB)
def test_check_warns_while_rds_keeps_no_logs(tenon: Tenon, db: Database, spec: Spec) -> None:
    db.run("CREATE TABLE mysql.rds_configuration (name VARCHAR(100), value VARCHAR(100))")
    db.defer("DROP TABLE mysql.rds_configuration")
    settings = "('binlog retention hours', NULL), ('source delay', NULL)"
    db.run(f"INSERT INTO mysql.rds_configuration VALUES {settings}")
    warnings = tenon.check(spec).stderr
    assert "warning" in warnings
    assert "rds_set_configuration" in warnings

    db.run("UPDATE mysql.rds_configuration SET value = '168' WHERE name LIKE 'binlog%'")
    assert "warning" not in tenon.check(spec).stderr
    db.run(f"REVOKE SELECT ON *.* FROM {db.user}", f"GRANT SELECT ON parcel TO {db.user}")
    tenon.check(spec)
