"""Several connections copy one table while it is being written."""

from collections import Counter

import pytest

from support.database import FLAVOURS, MARIADB, MYSQL, NO_GTIDS, Database, on
from support.lake import Lake
from support.process import Tenon
from support.rows import ordered
from support.specs import step
from support.valve import Valve
from support.workload import DEPOTS, Workload

from .halfway import PADDING, ROWS, kill_once, padded_parcels

WORKERS = 4


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_each_worker_reads_on_a_connection_of_its_own(
    tenon: Tenon, db: Database, lake: Lake, mode: str
) -> None:
    db.allow_append()
    padded_parcels(db)
    with Valve(db.server, budget=100 * PADDING, each=True) as valve:
        source = {"uri": valve.route(db.uri), "chunkRows": 200, "copyWorkers": WORKERS}
        spec = db.pipeline(lake.sink, db.table("parcel", writeMode=mode), **source)
        run = tenon.command("run", spec, "--once")
        run.wait_for(valve.held, WORKERS)
        valve.open()
        run.finish()
    lake.assert_rows("parcel", [(number,) for number in range(ROWS)], "id")


@pytest.mark.parametrize(
    ("db", "key"), [(MYSQL, "integer"), (NO_GTIDS, "composite"), (MARIADB, "text")], indirect=["db"]
)
def test_an_upsert_copy_under_writes_is_killed_and_resumes(
    tenon: Tenon, db: Database, lake: Lake, key: str
) -> None:
    size = 20_000
    db.allow_append()
    db.create_depots(*DEPOTS)
    workload = Workload(db, seed=2, key=key, rows=size)
    table = db.table("parcel", step(db.reference()))
    spec = db.pipeline(lake.sink, table, chunkRows=300, copyWorkers=WORKERS)
    copied = 0
    with workload.in_background():
        for _ in range(2):
            with Valve(db.server, budget=150_000) as valve:
                run = tenon.start(spec | {"source": spec["source"] | {"uri": valve.route(db.uri)}})
                run.wait_until(valve.is_holding, "a part of the copy")
                kill_once(run, valve, lambda rows=copied: len(lake.records("parcel")) > rows)
            copied = len(lake.records("parcel"))
            assert copied < size * 0.9
        tenon.once(spec)
    tenon.once(spec)
    lake.assert_rows("parcel", workload.joined())


@on(*FLAVOURS)
def test_the_workers_of_an_append_copy_all_read_the_moment_at_which_the_log_takes_over(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.allow_append()
    workload = Workload(db, seed=3, rows=2000)
    table = db.table("parcel", writeMode="append", metadata=[{"from": "commit_ts"}])
    spec = db.pipeline(lake.sink, table, chunkRows=50, copyWorkers=WORKERS)
    with workload.in_background():
        tenon.once(spec)
    tenon.once(spec)

    rows = lake.rows("parcel", "_commit_ts", "_op", *workload.output_columns("left semi"))
    copied = [row[2:] for row in rows if row[0] is None]
    logged = [(row[1], row[2:]) for row in rows if row[0] is not None]
    assert logged
    state = {}
    for op, row in workload.history[: -len(logged)]:
        state[row[0]] = None if op == "delete" else row
    assert copied == ordered(filter(None, state.values()))
    assert Counter(logged) == Counter(workload.history[-len(logged) :])
