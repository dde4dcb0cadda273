"""After `kill -9` at any moment, a target holds what MySQL's own join gives: no more, no less."""

import random

import pytest

from support.database import Database
from support.lake import Lake
from support.process import Run, Tenon
from support.rows import Row, ordered
from support.specs import JOIN_TYPES, ZONE, Spec, step
from support.workload import DEPOTS, KEYS, Workload

MOMENTS = ("at once", "snapshotting", "committed", "following", "committed again")


def wait_until_reading(run: Run) -> None:
    run.wait_until(
        lambda: ": snapshotting" in run.stderr or "following" in run.stderr, "the first read"
    )


def crash_repeatedly(tenon: Tenon, spec: Spec, seed: int, *workloads: Workload) -> None:
    """Changes the tables while runs start, work and are killed; then lets a run catch up."""
    chance = random.Random(seed)

    def change() -> None:
        for workload in workloads:
            workload.transact(chance.randint(5, 25))

    for moment in (*MOMENTS[:2], *chance.sample(MOMENTS, len(MOMENTS))):
        run = tenon.start(spec)
        change()
        if moment == "snapshotting":
            wait_until_reading(run)
        elif moment != "at once":
            run.wait_for_log("following the binary log")
        for _ in range({"committed": 1, "committed again": 2}.get(moment, 0)):
            commits = run.stderr.count(": committed")
            change()
            run.wait_for_log(": committed", commits + 1)
        change()
        run.kill()
    change()
    tenon.once(spec)


@pytest.fixture(autouse=True)
def depots(db: Database) -> None:
    db.create_depots(*DEPOTS)


def assert_equals_join(lake: Lake, workload: Workload, join_type: str = "left") -> None:
    expected = workload.joined(join_type)
    assert expected
    lake.assert_rows(workload.name, expected)


@pytest.mark.parametrize(("seed", "join_type"), list(enumerate(JOIN_TYPES)))
def test_an_upsert_target_equals_the_join(
    tenon: Tenon, db: Database, lake: Lake, seed: int, join_type: str
) -> None:
    workload = Workload(db, seed)
    table = db.table("parcel", step(db.reference(), joinType=join_type))
    crash_repeatedly(tenon, db.pipeline(lake.sink, table, chunkRows=7), seed, workload)
    assert_equals_join(lake, workload, join_type)


@pytest.mark.parametrize("lake", ["oauth_catalog"], indirect=True)
def test_an_upsert_target_in_s3_equals_the_join(tenon: Tenon, db: Database, lake: Lake) -> None:
    workload = Workload(db, seed=10)
    table = db.table("parcel", step(db.reference(), joinType="inner"))
    crash_repeatedly(tenon, db.pipeline(lake.sink, table, chunkRows=7), 10, workload)
    assert_equals_join(lake, workload, "inner")


def test_several_tables_with_every_shape_of_key_equal_their_joins(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    workloads = [Workload(db, 20 + n, f"by_{key}", key, rows=100) for n, key in enumerate(KEYS)]
    tables = [db.table(workload.name, step(db.reference())) for workload in workloads]
    crash_repeatedly(tenon, db.pipeline(lake.sink, *tables, chunkRows=7), 20, *workloads)
    for workload in workloads:
        assert_equals_join(lake, workload)


@pytest.mark.parametrize("join_type", ["left", "inner"])
def test_an_append_target_holds_each_change_once(
    tenon: Tenon, db: Database, lake: Lake, join_type: str
) -> None:
    db.allow_append()
    workload = Workload(db, seed=30)
    table = db.table("parcel", step(db.reference(), joinType=join_type), writeMode="append")
    spec = db.pipeline(lake.sink, table)
    tenon.once(spec)
    crash_repeatedly(tenon, spec, 30, workload)

    zones = dict(DEPOTS)
    expected: list[Row] = [
        (*row, None if op == "delete" else zones.get(row[1]), op)
        for op, row in workload.history
        if op == "delete" or join_type == "left" or row[1] in zones
    ]
    lake.assert_rows("parcel", expected, *workload.output_columns(), "_op")


def test_a_table_added_later_is_copied_while_the_others_carry_on(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.allow_append()
    first, second = Workload(db, 40, "early"), Workload(db, 41, "late")
    early = db.table("early", writeMode="append")
    tenon.once(db.pipeline(lake.sink, early))
    first.transact(20)
    second.transact(20)
    both = db.pipeline(lake.sink, early, db.table("late", step(db.reference())), chunkRows=7)
    crash_repeatedly(tenon, both, 40, first, second)
    assert_equals_join(lake, second)
    history = ordered((row[0], op) for op, row in first.history)
    assert lake.rows("early", "id", "_op") == history


def test_every_snapshot_ends_on_a_transaction_boundary(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    size = 20_000
    db.create_parcels(*((number, 1) for number in range(size)))
    run = tenon.follow(db.pipeline(lake.sink, db.table("parcel", step(db.reference()))))
    run.wait_for(lambda: len(lake.records("parcel")), size)
    copied = len(lake.snapshots("parcel"))
    for _ in range(4):
        db.run("UPDATE parcel SET depot_id = depot_id + 1")
    run.wait_for(lambda: set(lake.rows("parcel", ZONE)), {("zone 5",)})
    run.stop()
    for snapshot in lake.snapshots("parcel")[copied:]:
        records = lake.records("parcel", snapshot.snapshot_id)
        assert (len(records), len({record[ZONE] for record in records})) == (size, 1)
