"""When either end goes silent and closes nothing, the pipeline still recovers.

These tests take the time of Tenon's own timeouts, and next to no work.
"""

import signal

from support.address import Address
from support.lake import Lake
from support.outage import RETRY
from support.postgres import PgDatabase
from support.process import FAILED, Tenon

from .actions import HALF, create_padded, follow, is_streaming, on_one_version

APPENDED = "SELECT *, 'insert' FROM parcel"


@on_one_version
def test_a_silent_server_shows_in_readiness_and_lag_and_the_run_resumes_when_it_answers(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    with Address(pg.server) as address:
        table = pg.table("parcel", writeMode="append")
        run = tenon.start(pg.pipeline(lake.sink, table, uri=address.route(pg.uri)), "--listen", "0")
        run.wait_until(lambda: is_streaming(pg), "the slot to be read")
        run.wait_for(lambda: run.get("/readyz")[0], 200)

        address.go_silent()
        pg.insert("parcel", (2, 7))
        run.wait_for(lambda: run.get("/readyz")[0], 503)
        assert run.get("/healthz")[0] == 200
        run.wait_until(lambda: (run.metric("tenon_source_lag_seconds") or 0) > 5, "lag")

        address.answer()
        run.wait_for(lambda: lake.rows("parcel"), pg.rows(APPENDED))
        run.wait_for(lambda: run.get("/readyz")[0], 200)
        run.wait_until(lambda: (run.metric("tenon_source_lag_seconds") or 0) < 5, "less lag")
        run.stop()


@on_one_version
def test_a_copy_whose_connections_go_silent_is_finished_on_new_ones(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_padded(pg, "parcel")
    with Address(pg.server, budget=HALF) as address:
        spec = pg.pipeline(lake.sink, pg.table("parcel"), uri=address.route(pg.uri), chunkRows=50)
        tenon.once(spec)
        assert address.losses == 1
    lake.assert_rows("parcel", pg.rows("SELECT id FROM parcel"), "id")


@on_one_version
def test_a_server_that_is_silent_because_it_is_busy_is_waited_for(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    waiting_long = f"""SELECT 1 FROM pg_stat_activity WHERE usename = '{pg.user}'
    AND wait_event = 'transactionid' AND now() - query_start > '15s'"""
    with pg.server.connect(pg.name) as slow, slow.transaction():
        slow.execute("INSERT INTO parcel VALUES (2, 7)")
        run = tenon.start(spec, "--once")
        run.wait_until(lambda: pg.query(waiting_long), "the slot's creation to outlast the timeout")
    assert RETRY not in run.finish().stderr
    lake.assert_rows("parcel", pg.rows("TABLE parcel"))


@on_one_version
def test_a_replacement_takes_the_slot_from_a_frozen_run_which_then_writes_nothing(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    # Or else the server would end the frozen run's session by itself.
    pg.run(f"ALTER ROLE {pg.user} SET wal_sender_timeout = 0")
    spec = pg.pipeline(lake.sink, pg.table("parcel", writeMode="append"))
    tenon.once(spec)
    frozen = follow(tenon, pg, spec)
    frozen.send(signal.SIGSTOP)
    pg.insert("parcel", (2, 7))
    replacement = tenon.start(spec)
    replacement.wait_for(lambda: lake.rows("parcel"), pg.rows(APPENDED))

    frozen.send(signal.SIGCONT)
    assert "replaced" in frozen.finish(FAILED).errors
    pg.insert("parcel", (3, 7))
    replacement.wait_for(lambda: lake.rows("parcel"), pg.rows(APPENDED))
    replacement.stop()
