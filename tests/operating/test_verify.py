"""`tenon verify` tells a target that is wrong from one that is right, older or merely behind."""

import signal

import pyarrow as pa
import pytest

from support.database import Database
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import BAD_SPEC, FAILED, Tenon
from support.specs import PARCEL_COLUMNS, ZONE, Spec, from_files, step, table
from support.wait import repeating
from support.workload import DEPOTS, KEYS, Workload
from testbed import Postgres

AT_ONCE = ("--settle", "0s")
JUDGED = "  joined by the database"


def add(lake: Lake, *rows: tuple[int, int, str]) -> None:
    target = lake.table("parcel")
    records = [dict(zip(("id", "depot_id", ZONE), row, strict=True)) for row in rows]
    target.append(pa.Table.from_pylist(records, target.schema().as_arrow()))


@pytest.mark.parametrize("settle", ["0s", "10ms"])
def test_rows_deleted_added_and_altered_behind_its_back_are_caught(
    tenon: Tenon, lake: Lake, parcels: Spec, settle: str
) -> None:
    tenon.once(parcels)
    assert tenon.verify(parcels).stdout == f"lake.parcel: ok, 4 rows equal\n{JUDGED}\n"
    lake.table("parcel").delete("id in (1, 2)")
    add(lake, (2, 5, "south"), (3, 7, "north"), (9, 7, "north"))
    before = tenon.files()
    run = tenon.verify(parcels, "--settle", settle, status=FAILED)
    assert run.stdout.splitlines() == [
        "lake.parcel: differs, 1 row equal",
        "  1 row missing from the target",
        "    id = 1",
        "  2 rows extra in the target",
        "    id = 3",
        "    id = 9",
        "  1 row differing",
        "    id = 2: depot_id",
        JUDGED,
    ]
    assert "tenon resync" in run.errors
    assert tenon.files() == before


def test_older_enriched_values_are_unchecked_and_a_fault_only_under_strict(
    tenon: Tenon, db: Database, parcels: Spec
) -> None:
    parcels["tables"][0]["enrich"][0]["joinType"] = "inner"
    tenon.once(parcels)
    db.run("UPDATE depot SET zone = 'west' WHERE id = 7", "DELETE FROM depot WHERE id = 8")
    found = tenon.verify(parcels, *AT_ONCE).stdout
    assert found.startswith("lake.parcel: partly checked, 0 rows equal\n")
    assert "\n  3 rows unchecked, since " in found
    assert f"id = 1: {ZONE}" in found
    strict = tenon.verify(parcels, "--strict", *AT_ONCE, status=FAILED).stdout
    assert strict.startswith("lake.parcel: differs, 0 rows equal\n")
    assert f"id = 1: {ZONE}" in strict


def test_under_a_live_repair_they_differ(tenon: Tenon, db: Database, parcels: Spec) -> None:
    db.allow_append()
    parcels["tables"][0]["enrich"] = [step({"follow": f"{db.name}.depot"}, onChange="repair")]
    tenon.once(parcels)
    db.run("UPDATE depot SET zone = 'west' WHERE id = 8")
    assert f"differing\n    id = 2: {ZONE}" in tenon.verify(parcels, *AT_ONCE, status=FAILED).stdout
    tenon.once(parcels)
    tenon.verify(parcels, *AT_ONCE)


def test_a_step_that_may_lag_excuses_only_what_depends_on_it(
    tenon: Tenon, db: Database, parcels: Spec
) -> None:
    db.allow_append()
    tenon.write("hub.csv", "id,next\n7,8\n")
    hubs = step(
        {"uri": "hub.csv", "columns": {"id": "long", "next": "long"}}, table="hub", select=["next"]
    )
    followed = {"follow": f"{db.name}.depot"}
    own = step(followed, onChange="repair", joinType="inner")
    onward = step(followed, table="onward", on={"hub.next": "id"}, onChange="repair")
    parcels["tables"][0]["enrich"] = [hubs, own, onward]
    tenon.once(parcels)
    db.run("DELETE FROM depot WHERE id = 8")
    found = tenon.verify(parcels, *AT_ONCE, status=FAILED).stdout
    assert "1 row extra in the target\n    id = 2\n" in found
    assert "2 rows unchecked, since " in found
    db.run("UPDATE depot SET zone = 'west' WHERE id = 7")
    assert "2 rows differing" in tenon.verify(parcels, *AT_ONCE, status=FAILED).stdout


def test_a_row_that_was_on_its_way_is_no_fault(tenon: Tenon, db: Database, parcels: Spec) -> None:
    run = tenon.follow(parcels)
    run.stop()
    db.run("INSERT INTO parcel VALUES (5, 7)", "UPDATE parcel SET depot_id = 8 WHERE id = 1")
    verify = tenon.command("verify", parcels, "--settle", "8s")
    verify.wait_for_log("2 of its rows may be on their way")
    tenon.once(parcels)
    db.run("UPDATE parcel SET depot_id = 99 WHERE id = 1")
    assert "partly checked, 4 rows equal\n  1 row changing too often" in verify.finish().stdout


def test_nor_is_a_whole_copy(tenon: Tenon, db: Database, parcels: Spec) -> None:
    tenon.once(parcels)
    db.insert("parcel", *((n, 7) for n in range(10, 100_020)))
    verify = tenon.command("verify", parcels, "--settle", "3s")
    verify.wait_for_log("100010 of its rows may be on their way")
    verify.send(signal.SIGSTOP)
    tenon.once(parcels)
    verify.send(signal.SIGCONT)
    assert "ok, 100,014 rows equal" in verify.finish().stdout


@pytest.mark.parametrize("key", KEYS)
def test_each_kind_of_key_matches_after_random_changes(
    tenon: Tenon, db: Database, lake: Lake, key: str
) -> None:
    db.create_depots(*DEPOTS)
    workload = Workload(db, seed=1, key=key)
    parcel = db.table("parcel", step(db.reference()), metadata=[{"from": "ingest_ts"}])
    spec = db.pipeline(lake.sink, parcel)
    tenon.once(spec)
    workload.transact(30)
    tenon.verify(spec, *AT_ONCE, status=FAILED)
    tenon.once(spec)
    assert f"ok, {len(workload.joined())} rows equal\n" in tenon.verify(spec, *AT_ONCE).stdout


def test_postgres_with_arrays_and_odd_floats(tenon: Tenon, postgres: Postgres, lake: Lake) -> None:
    with PgDatabase(postgres) as pg:
        pg.create("parcel", "id uuid PRIMARY KEY, tags text[], weight float8, at timestamptz")
        pg.run("INSERT INTO parcel VALUES (gen_random_uuid(), '{a,NULL}', 'NaN', now())")
        spec = pg.pipeline(lake.sink, pg.table("parcel"))
        tenon.once(spec)
        tenon.verify(spec, *AT_ONCE)
        pg.run("UPDATE parcel SET tags = '{a,b}'")
        assert '": tags\n' in tenon.verify(spec, *AT_ONCE, status=FAILED).stdout


def test_in_files_the_last_change_of_a_key_counts(tenon: Tenon, lake: Lake) -> None:
    tenon.write("in/a.csv", "id,depot_id\n1,7\n2,7\n1,8\n")
    parcel = table("*.csv", "parcel", columns=PARCEL_COLUMNS, primaryKey="id")
    history = table("*.csv", "history", columns=PARCEL_COLUMNS)
    spec = from_files(parcel, history, sink=lake.sink)
    assert "no such table" in tenon.verify(spec, status=FAILED).errors
    tenon.run(spec)
    assert "ok, 2 rows equal\nlake.history: skipped" in tenon.verify(spec).stdout
    assert "there is none" in tenon.verify(spec, "history", status=BAD_SPEC).errors
    tenon.write("in/b.csv", "id,depot_id\n2,9\n")
    assert "id = 2: depot_id" in tenon.verify(spec, "parcel", status=FAILED).stdout
    tenon.write("in/b.csv", "id,depot_id\nx,9\n")
    assert "b.csv, line 2" in tenon.verify(spec, status=FAILED).errors
    tenon.verify(spec | {"deadLetter": {"uri": "rejected.jsonl"}})


def test_a_row_that_keeps_changing_under_a_stopped_pipeline_differs(
    tenon: Tenon, db: Database, parcels: Spec
) -> None:
    tenon.once(parcels)
    db.run("UPDATE parcel SET depot_id = 100 WHERE id = 4")
    with repeating(lambda: db.run("UPDATE parcel SET depot_id = depot_id + 1 WHERE id = 4"), 0.02):
        assert "1 row differing" in tenon.verify(parcels, "--settle", "200ms", status=FAILED).stdout
