"""One `check` says all that a server lacks, and Tenon leaves the server's other users alone."""

import psycopg
import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import REFUSED, Tenon
from support.rows import Row
from support.specs import Spec, step
from support.wait import repeating, wait_until
from testbed.pgbouncer import PgBouncer
from testbed.postgres import Postgres, Standby

from .actions import FULL, Launch, assert_names, on_one_version, on_one_version_from, refusal

SYNCHRONOUS = "synchronous_standby_names"


@on_one_version
def test_one_check_names_every_problem_of_a_hosted_server_and_its_tables(
    tenon: Tenon, lake: Lake, launch: Launch, version: int
) -> None:
    settings = "wal_level=replica", "max_replication_slots=0", "max_wal_senders=0"
    server = launch(Postgres(*settings, "rds.logical_replication=off", version=version))
    pg = PgDatabase(server).set_up()
    pg.create_parcels()
    pg.create_depots()
    pg.create("keyless", "n int", identity="DEFAULT")
    pg.run(
        *(f"CREATE ROLE {name}" for name in ("rdsadmin", "rds_superuser", "rds_replication")),
        f"ALTER ROLE {pg.user} NOREPLICATION",
        f"REVOKE SELECT ON parcel, depot FROM {pg.user}",
    )
    spec = pg.pipeline(lake.sink, *map(pg.table, ("parcel", "depot", "keyless")))
    run = tenon.check(spec, status=REFUSED)
    assert_names(run, "wal_level", "max_replication_slots", "max_wal_senders", "REPLICATION", FULL)
    assert_names(run, "rds.logical_replication", "rds_replication")
    grants = [line for line in run.errors.splitlines() if "GRANT SELECT" in line]
    assert [name for name in ("parcel", "depot") if name not in "".join(grants)] == [], run.errors


@on_one_version
def test_check_refuses_a_server_whose_slots_are_all_taken(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    free = "current_setting('max_replication_slots')::int - count(*)::int FROM pg_replication_slots"
    with pg.server.connect() as other:
        other.execute(
            f"""SELECT pg_create_physical_replication_slot('taken_' || n, temporary => true)
            FROM generate_series(1, (SELECT {free})) n"""
        )
        assert_names(tenon.check(spec, status=REFUSED), "max_replication_slots")
    wait_until(lambda: not pg.query("TABLE pg_replication_slots"), "the slots to be free")
    tenon.check(spec)


@on_one_version_from(16)
def test_a_standby_serves_as_the_source_once_its_primary_has_the_publication(
    tenon: Tenon, solo: PgDatabase, lake: Lake, launch: Launch
) -> None:
    solo.create_parcels((1, 7))
    solo.allow_publishing()
    standby = launch(Standby(solo.server))
    uri = solo.uri.replace(f":{solo.server.port}/", f":{standby.port}/")
    spec = solo.pipeline(lake.sink, solo.table("parcel"), uri=uri)
    assert_names(tenon.check(spec, status=REFUSED), "primary", solo.publication)

    solo.publish("public.parcel")
    # A standby can create a slot only when the primary logs its open transactions.
    for number in (2, 3):
        solo.insert("parcel", (number, 7))
        wait_until(standby.has_caught_up, "the standby")
        with repeating(lambda: solo.run("SELECT pg_log_standby_snapshot()"), pause=0.1):
            tenon.once(spec)
        lake.assert_rows("parcel", solo.rows("TABLE parcel"))


@on_one_version
def test_a_server_that_would_make_tenon_its_synchronous_standby_is_refused(
    tenon: Tenon, pg: PgDatabase, copied: Spec
) -> None:
    for names in ("*", "tenon", 'ANY 1 (spare, "Tenon")', "FIRST 2 (spare, *)"):
        with pg.configured(SYNCHRONOUS, names):
            refusal(tenon, copied, SYNCHRONOUS)
    with pg.configured(SYNCHRONOUS, "FIRST 1 (spare, tenon_spare)"):
        tenon.check(copied)


def session_state(uri: str) -> list[Row]:
    """What a client of the pooler finds in the session that it is given."""
    state = """
    SELECT 'pid', pg_backend_pid()::text
    UNION SELECT name, setting FROM pg_settings
    UNION SELECT 'prepared', statement FROM pg_prepared_statements
    UNION SELECT 'lock', objid::text FROM pg_locks WHERE locktype = 'advisory'
    ORDER BY 1, 2"""
    # The pooler itself leaves the last client's name in place for a client that gives none.
    options = "application_name=shop&sslmode=disable&gssencmode=disable"
    with psycopg.connect(f"{uri}?{options}", autocommit=True) as client:
        return client.execute(state).fetchall()


@on_one_version
@pytest.mark.parametrize("pooled", ["source", "reference"])
def test_nothing_stays_set_in_a_pooled_session(
    tenon: Tenon, pg: PgDatabase, lake: Lake, launch: Launch, pooled: str
) -> None:
    pg.create_parcels((1, 7))
    pg.create_depots((7, "north"))
    for name, value in {"statement_timeout": "30s", "IntervalStyle": "sql_standard"}.items():
        pg.run(f"ALTER ROLE {pg.user} SET {name} = '{value}'")
    uri = launch(PgBouncer(pg.server, pg.user)).uri(pg.name)
    before = session_state(uri)
    if pooled == "source":
        # Whether it passes is up to the pooler, which relays replication only from version 1.23.
        tenon.check(pg.pipeline(lake.sink, pg.table("parcel"), uri=uri), status=(0, *REFUSED))
    else:
        spec = pg.pipeline(lake.sink, pg.table("parcel", step(pg.reference() | {"uri": uri})))
        tenon.check(spec)
        tenon.once(spec)
        assert lake.rows("parcel") == [(1, 7, "north")]
    assert set(session_state(uri)) - set(before) == set()
