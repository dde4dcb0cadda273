"""The first copy blocks no writer, survives a crash, and meets the log."""

from itertools import count

import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.specs import step
from support.valve import Valve
from support.wait import repeating
from support.workload import DEPOTS, Workload

from .actions import HALF, create_padded, follow, on_one_version, on_versions_in_turn
from .actions import PADDED_ROWS as ROWS


def test_an_append_copy_under_writes_hands_over_to_the_log_with_no_gap_and_no_overlap(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_padded(pg, "parcel")
    ends = (0, ROWS - 1)
    numbers = count(1)

    def write() -> None:
        number = next(numbers)
        with pg.connection.transaction():
            pg.run(f"UPDATE parcel SET version = {number} WHERE id IN {ends}")
            pg.insert("parcel", (ROWS - 1 + number, number, ""))

    table = pg.table("parcel", writeMode="append", columnFilter=["id", "version"])
    spec = pg.pipeline(lake.sink, table, chunkRows=100, copyWorkers=4)
    with repeating(write):
        run = tenon.start(spec)
        run.wait_for(lambda: ("update",) in lake.rows("parcel", "_op"), True)
    run.stop()
    tenon.once(spec)

    last = next(numbers) - 1
    [(at_snapshot,)] = lake.duckdb_rows("parcel", "version", where="id = 0 AND _op = 'insert'")
    assert 0 < at_snapshot < last
    expected = [(n, at_snapshot if n in ends else 0, "insert") for n in range(ROWS)]
    expected += [(ROWS - 1 + n, n, "insert") for n in range(1, last + 1)]
    expected += [(end, n, "update") for end in ends for n in range(at_snapshot + 1, last + 1)]
    lake.assert_rows("parcel", expected)


@on_versions_in_turn("mode", ["upsert", "append"])
def test_a_transaction_that_is_open_when_a_copy_starts_lands_once(
    tenon: Tenon, pg: PgDatabase, lake: Lake, mode: str
) -> None:
    pg.create_parcels((1, 7))
    spec = pg.pipeline(lake.sink, pg.table("parcel", writeMode=mode))
    waiting = f"SELECT 1 FROM pg_stat_activity WHERE usename = '{pg.user}' AND wait_event = %s"
    with pg.server.connect(pg.name) as slow, slow.transaction():
        slow.execute("INSERT INTO parcel VALUES (2, 7)")
        run = tenon.start(spec)
        run.wait_until(lambda: pg.query(waiting, ["transactionid"]), "the slot's creation to wait")
        pg.insert("parcel", (3, 7))
    pg.insert("parcel", (4, 7))
    run.wait_for(lambda: lake.rows("parcel", "id"), [(1,), (2,), (3,), (4,)])
    run.stop()


@on_versions_in_turn("key", ["text", "composite"])
@pytest.mark.parametrize(
    "database_options", ["TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE en"], ids=["icu"]
)
def test_a_parallel_upsert_copy_under_writes_resumes_after_a_crash(
    tenon: Tenon, pg: PgDatabase, lake: Lake, key: str
) -> None:
    rows = 6000
    pg.create_depots(*DEPOTS)
    workload = Workload(pg, seed=1, key=key, rows=rows)
    table = pg.table("parcel", step(pg.reference()))
    spec = pg.pipeline(lake.sink, table, chunkRows=100, copyWorkers=3)
    with Valve(pg.server, budget=rows * 30) as valve:
        run = tenon.start(spec | {"source": spec["source"] | {"uri": valve.route(pg.uri)}})
        run.wait_until(lambda: workload.transact(5) or valve.is_holding(), "part of the copy")
        run.wait_for(lambda: bool(lake.records("parcel")), True)
        run.kill()
    before = len(lake.records("parcel"))
    assert before < rows * 0.9

    workload.transact(20)
    run = tenon.command("run", spec, "--once")
    run.wait_until(lambda: workload.transact(2) or run.status is not None, "the rest of the copy")
    changes = len(workload.history) - rows
    [(at_most,)] = pg.query(f"SELECT count(*) + {changes} FROM parcel")
    assert run.finish().number(r"parcel: (\d+) read") < at_most - before / 2
    tenon.once(spec)
    lake.assert_rows("parcel", workload.joined())


@on_one_version
def test_an_append_copy_is_published_whole_and_starts_again_after_a_crash(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_padded(pg, "parcel")
    with Valve(pg.server, budget=HALF) as valve:
        table = pg.table("parcel", writeMode="append")
        spec = pg.pipeline(lake.sink, table, uri=valve.route(pg.uri), chunkRows=50)
        run = tenon.start(spec)
        run.wait_until(valve.is_holding, "half of the copy")
        run.kill()
        assert lake.records("parcel") == []
        pg.run(
            "UPDATE parcel SET version = 1 WHERE id % 100 = 1", "DELETE FROM parcel WHERE id = 2"
        )
        valve.open()
        tenon.once(spec)
    lake.assert_rows("parcel", pg.rows("SELECT id, version FROM parcel"), "id", "version")
    assert list(pg.slots) == [pg.slot]


@on_one_version
@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_copy_survives_the_loss_of_its_connections(
    tenon: Tenon, pg: PgDatabase, lake: Lake, mode: str
) -> None:
    create_padded(pg, "parcel")
    with Valve(pg.server, budget=HALF) as valve:
        table = pg.table("parcel", writeMode=mode)
        run = tenon.start(pg.pipeline(lake.sink, table, uri=valve.route(pg.uri), chunkRows=50))
        run.wait_until(valve.is_holding, "half of the copy")
        valve.cut()
        valve.open()
        run.wait_for(lambda: lake.rows("parcel", "id"), [(n,) for n in range(ROWS)])
        run.stop()


def test_a_table_added_to_the_spec_is_published_and_copied_while_another_keeps_streaming(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    pg.create("late", "id int PRIMARY KEY", (1,), (2,))
    pg.allow_publishing()
    early = pg.table("parcel", writeMode="append")
    tenon.once(pg.pipeline(lake.sink, early))
    pg.insert("parcel", (2, 7))
    spec = pg.pipeline(lake.sink, early, pg.table("late"))
    with pg.server.connect(pg.name) as slow, slow.transaction():
        # The new table's copy cannot start until this transaction ends.
        slow.execute("SELECT pg_current_xact_id()")
        run = follow(tenon, pg, spec)
        pg.insert("parcel", (3, 7))
        pg.run("DELETE FROM late WHERE id = 1")
        run.wait_for(lambda: lake.rows("parcel", "id"), [(1,), (2,), (3,)])
        assert lake.rows("late") == []
    run.wait_for(lambda: lake.rows("late"), [(2,)])
    pg.run("INSERT INTO late VALUES (3)", "INSERT INTO parcel VALUES (4, 7)")
    run.wait_for(lambda: lake.rows("late"), [(2,), (3,)])
    run.wait_for(lambda: lake.rows("parcel", "id"), [(1,), (2,), (3,), (4,)])
    run.stop()
