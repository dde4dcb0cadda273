"""Servers whose log lacks some changes, and one address that stands for several servers."""

import pytest

from conftest import new_server, serving
from support.database import FLAVOURS, MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors, wait_for_mirror
from support.process import FAILED, REFUSED, Tenon
from support.specs import Spec
from support.valve import Balancer

from .replicas import lagging, log_updates, replica_of


def assert_refused(tenon: Tenon, lake: Lake, spec: Spec, *words: str) -> None:
    for run in (tenon.check(spec, status=REFUSED), tenon.once(spec, REFUSED)):
        assert all(word in run.errors for word in words), run.errors
    assert not lake.has(spec["tables"][0]["target"])


@on(MYSQL, MARIADB)
def test_a_server_that_does_not_log_what_it_replicates_is_refused_while_it_is_a_replica(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_parcels((1, 7))
    with replica_of(db, logs_updates=False) as replica:
        spec = replica.pipeline(lake.sink, db.table("parcel"))
        assert_refused(tenon, lake, spec, log_updates(db))
        replica.run("STOP REPLICA")
        assert_refused(tenon, lake, spec, log_updates(db))

        replica.server.promote()
        if db.flavour == MARIADB:
            assert_refused(tenon, lake, spec, "GRANT SLAVE MONITOR")
            replica.run(f"GRANT SLAVE MONITOR ON *.* TO {db.user}")
        assert "warning" not in tenon.once(spec).stderr
        replica.insert("parcel", (2, 7))
        tenon.once(spec)
        assert_mirrors(lake, replica)


@pytest.mark.parametrize(
    ("flavour", "option", "database"),
    [(MYSQL, "binlog-do-db", "shop"), (MARIADB, "binlog-ignore-db", "other")],
)
def test_a_filtered_log_is_refused_unless_it_is_allowed_and_has_the_database(
    tenon: Tenon, lake: Lake, flavour: str, option: str, database: str
) -> None:
    server = new_server(flavour, f"--{option}={database}")
    with serving(server), Database(server, "shop") as shop, Database(server, "other") as other:
        for db in (shop, other):
            db.create_parcels((1, 7))
        left_out = other.pipeline(lake.sink, other.table("parcel"), allowLogFilters=True)
        assert_refused(tenon, lake, left_out, option, "other")

        spec = shop.pipeline(lake.sink, shop.table("parcel"))
        assert_refused(tenon, lake, spec, option, "allowLogFilters")
        spec["source"]["allowLogFilters"] = True
        tenon.once(spec)
        shop.insert("parcel", (2, 7))
        tenon.once(spec)
        assert_mirrors(lake, shop)


@on(*FLAVOURS)
def test_no_row_is_lost_behind_an_address_that_takes_turns_with_a_lagging_replica(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    """Each order of turns has a table and a pipeline of its own."""
    with replica_of(db) as replica:
        for table in ("prr", "pr", "rp", "rpp"):
            db.create(table, "id INT PRIMARY KEY, v INT", *((n, 0) for n in range(0, 41, 2)))
            with Balancer(db.server) as balancer:
                balancer.servers = tuple((db if turn == "p" else replica).server for turn in table)
                source = {"uri": balancer.route(db.uri), "chunkRows": 2, "copyWorkers": 3}
                spec = db.pipeline(lake.sink, db.table(table), **source) | {"pipeline": table}
                with lagging(replica, db):
                    db.insert(table, *((n, 0) for n in range(1, 41, 2)))
                    db.run(f"UPDATE {table} SET v = 1")
                    run = tenon.follow(spec)
                    run.wait_for(lambda table=table: lake.rows(table, "id")[-1:], [(40,)])
                db.run(f"DELETE FROM {table} WHERE id = 0")
                wait_for_mirror(run, lake, db, table)
                run.stop()


@on(MYSQL, MARIADB)
def test_rows_are_not_read_again_from_a_replica_that_is_behind_the_position(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_parcels((1, 7))
    with replica_of(db) as replica, Balancer(db.server) as balancer, lagging(replica, db):
        spec = db.pipeline(lake.sink, db.table("parcel"), uri=balancer.route(db.uri))
        tenon.once(spec)
        run = tenon.follow(spec)
        balancer.servers = replica.server, replica.server, db.server
        for column in ("a", "b", "c"):
            db.run("UPDATE parcel SET depot_id = depot_id + 1")
            db.run(f"ALTER TABLE parcel ADD {column} INT NOT NULL DEFAULT 3")
            wait_for_mirror(run, lake, db)
        run.stop()

        balancer.servers = replica.server, db.server
        tenon.once(spec, (0, FAILED))
        assert_mirrors(lake, db)
