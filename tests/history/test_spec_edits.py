"""An edit of the spec reaches the rows that have landed in Iceberg."""

from collections.abc import Callable

import pytest
from pyiceberg.types import StringType

from following.network import POSTGRES, REGION, Source, on, pipeline, region_step
from kafka.cluster import Cluster, as_one_worker, follow
from mysql.halfway import ROWS, held_halfway, kill_once
from support.database import MYSQL, Database
from support.faulty_catalog import FaultyCatalog
from support.lake import Lake
from support.process import FAILED, Tenon
from support.rows import by_id, jsonl
from support.specs import PARCEL_COLUMNS, ZONE, Spec, from_files, step, table
from support.valve import Valve
from testbed import RestCatalog

from .depots import (
    EVERY_KIND,
    FOLLOW,
    LATER,
    QUERY,
    SELECT,
    TIER,
    Depots,
    InDatabase,
    InFile,
    using,
)
from .edits import BOTH, EDITS, PARCELS, planned
from .recopies import HALFWAY, add_column, create_padded

KEYED: Spec = {"columns": PARCEL_COLUMNS, "primaryKey": ["id"]}
RECORDS = [{"id": parcel, "depot_id": depot} for parcel, depot in PARCELS]
FILLED = [(1, "north", "lead"), (2, "south", None), (3, None, None)]


def assert_edits_reach_landed_rows(
    tenon: Tenon, lake: Lake, depots: Depots, spec_of: Callable[[dict[str, Spec]], Spec]
) -> None:
    """`spec_of` is given the step of each target."""
    before = spec_of({name: depots.step(**edit.before) for name, edit in EDITS.items()})
    after = spec_of({name: depots.step(**edit.after) for name, edit in EDITS.items()})
    tenon.once(before)
    depots.hold(*LATER)
    files = tenon.files()
    plan = planned(tenon.check(after))
    assert tenon.files() == files

    tenon.once(after)
    for name, edit in EDITS.items():
        assert by_id(lake.records(name)) == edit.records, name
        assert lake.duckdb_rows(name) == lake.rows(name), name
    if "follow" in depots.reference:
        assert list(lake.types("removed__depot")) == ["id", "zone"]
    assert plan == sorted(line for edit in EDITS.values() for line in edit.plan)
    assert planned(tenon.check(after)) == []

    depots.hold((7, "last", "last"), (8, "last", "last"))
    tenon.once(after)
    for name, edit in EDITS.items():
        assert by_id(lake.records(name)) == edit.records, f"{name}, a run later"


@using(*EVERY_KIND)
def test_columns_are_filled_renamed_and_dropped_with_any_reference(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    def spec_of(steps: dict[str, Spec]) -> Spec:
        tables = (source.table("parcel", each, target=name) for name, each in steps.items())
        return pipeline(source, lake.sink, *tables)

    source.create_parcels(*PARCELS)
    assert_edits_reach_landed_rows(tenon, lake, depots, spec_of)


@pytest.mark.parametrize("version", [2, 3])
def test_so_they_are_from_files(tenon: Tenon, lake: Lake, version: int) -> None:
    def spec_of(steps: dict[str, Spec]) -> Spec:
        tables = (table("*.jsonl", name, each, **KEYED) for name, each in steps.items())
        return from_files(*tables, sink=lake.sink | {"formatVersion": version})

    tenon.write("in/parcels.jsonl", jsonl(*RECORDS))
    assert_edits_reach_landed_rows(tenon, lake, InFile(tenon), spec_of)


def test_and_from_a_topic(tenon: Tenon, kafka: Cluster, lake: Lake) -> None:
    def spec_of(steps: dict[str, Spec]) -> Spec:
        tables = (kafka.route(each, target=name, **KEYED) for name, each in steps.items())
        return as_one_worker(kafka.pipeline(*tables, sink=lake.sink))

    kafka.stream.fill((None, record) for record in RECORDS)
    assert_edits_reach_landed_rows(tenon, lake, InFile(tenon), spec_of)


def of_files(lake: Lake, *steps: Spec, **settings: object) -> Spec:
    return from_files(table("*.jsonl", "parcel", *steps, **KEYED | settings), sink=lake.sink)


@pytest.fixture
def landed(tenon: Tenon, lake: Lake) -> Depots:
    """The parcels have landed from a file with their zones, and the depots have changed since."""
    depots = InFile(tenon)
    tenon.write("in/a.jsonl", jsonl(*RECORDS))
    tenon.run(of_files(lake, depots.step()))
    depots.hold(*LATER)
    return depots


def test_rows_whose_file_is_gone_are_filled_beside_new_ones(
    tenon: Tenon, lake: Lake, landed: Depots
) -> None:
    (tenon.folder / "in/a.jsonl").unlink()
    tenon.write("in/b.jsonl", jsonl({"id": 3, "depot_id": 9}, {"id": 4, "depot_id": 7}))
    tenon.run(of_files(lake, landed.step(**BOTH)))
    expected = [*FILLED[:2], (3, "east", "zinc"), (4, "west", "lead")]
    lake.assert_rows("parcel", expected, "id", ZONE, TIER)


def test_a_column_that_comes_back_has_none_of_its_old_values(
    tenon: Tenon, lake: Lake, landed: Depots
) -> None:
    replaced = of_files(lake, landed.step(select=["tier"]))
    assert planned(tenon.check(replaced)) == [f"drops `{ZONE}`", f"fills `{TIER}`"]
    tenon.run(replaced)
    tenon.run(of_files(lake, landed.step(**BOTH)))
    expected = [(1, "west", "lead"), (2, None, None), (3, None, None)]
    lake.assert_rows("parcel", expected, "id", ZONE, TIER)


def test_a_column_that_its_reference_renames_keeps_its_values_under_as(
    tenon: Tenon, lake: Lake, landed: Depots
) -> None:
    tenon.write("depots.csv", "id,area\n7,west\n")
    tenon.write("in/b.jsonl", jsonl({"id": 4, "depot_id": 7}))
    tenon.run(of_files(lake, landed.step(select=["area"], **{"as": {"depot.area": ZONE}})))
    lake.assert_rows("parcel", [("north",), ("south",), (None,), ("west",)], ZONE)


def test_a_column_that_only_its_reference_has_lost_is_not_dropped(tenon: Tenon, lake: Lake) -> None:
    depots = InFile(tenon)
    spec = of_files(lake, depots.step(select=["*"]))
    tenon.write("in/a.jsonl", jsonl(RECORDS[0]))
    tenon.run(spec)
    tenon.write("depots.csv", "id,zone\n7,west\n")
    tenon.write("in/b.jsonl", jsonl({"id": 2, "depot_id": 7}))
    assert planned(tenon.check(spec)) == []
    tenon.run(spec)
    depots.hold(*LATER)
    tenon.write("in/c.jsonl", jsonl({"id": 3, "depot_id": 7}))
    tenon.run(spec)
    lake.assert_rows("parcel", [(1, "gold"), (2, None), (3, "lead")], "id", TIER)


def test_a_spec_whose_first_run_landed_nothing_can_still_be_corrected(
    tenon: Tenon, lake: Lake
) -> None:
    depots = InFile(tenon)
    depots.hold((7, "north", "gold"), (7, "south", "iron"))
    tenon.write("in/a.jsonl", jsonl(*RECORDS))
    tenon.run(of_files(lake, depots.step()), FAILED)
    tenon.run(of_files(lake, depots.step(joinType="left semi", select=None)))
    lake.assert_rows("parcel", [(1, 7)], "id", "depot_id")


def test_workers_fill_the_tables_that_each_of_them_leads(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    depots, names = InFile(tenon), ("a", "b", "c")
    for name in names:
        kafka.topic(name).create(partitions=3).fill((str(each["id"]), each) for each in RECORDS)

    def spec_of(**settings: object) -> Spec:
        tables = (table(kafka.topic(n).name, n, depots.step(**settings), **KEYED) for n in names)
        return kafka.pipeline(*tables, sink=lake.sink)

    tenon.once(spec_of())
    depots.hold(*LATER)
    workers = [follow(tenon, spec_of(**BOTH)) for _ in range(2)]
    for name in names:
        workers[0].wait_until(lambda name=name: TIER in lake.types(name), "the column")
        workers[0].wait_for(lambda name=name: lake.rows(name, "id", ZONE, TIER), FILLED)


def test_a_column_that_another_engine_added_stays_with_its_values(
    tenon: Tenon, lake: Lake, landed: Depots
) -> None:
    with lake.table("parcel").update_schema() as schema:
        schema.add_column("remark", StringType())
        schema.add_column(("depot.remark",), StringType())
    rows = lake.table("parcel").scan().to_arrow()
    column = rows.schema.get_field_index("remark")
    lake.table("parcel").overwrite(rows.set_column(column, "remark", [["fragile"] * 3]))

    spec = of_files(lake, landed.step(select=["tier"]))
    assert planned(tenon.check(spec)) == [f"drops `{ZONE}`", f"fills `{TIER}`"]
    tenon.run(spec)
    assert set(lake.types("parcel")) == {"id", "depot_id", "remark", "depot.remark", TIER}
    expected = [(parcel, tier, "fragile") for parcel, _, tier in FILLED]
    lake.assert_rows("parcel", expected, "id", TIER, "remark")


@pytest.mark.parametrize("lake", ["open_catalog"], indirect=True)
def test_a_fill_whose_commit_failed_is_still_owed(
    tenon: Tenon, lake: Lake, landed: Depots, open_catalog: RestCatalog
) -> None:
    spec = of_files(lake, landed.step(**BOTH))
    with FaultyCatalog(open_catalog) as relay:
        relay.faults += [lambda _: (400, b"")] * 5
        tenon.run(spec | {"sink": lake.sink | {"uri": relay.uri}}, FAILED)
    assert planned(tenon.check(spec)) == [f"fills `{TIER}`"]
    tenon.run(spec)
    lake.assert_rows("parcel", FILLED, "id", ZONE, TIER)


def test_what_leaves_columns_or_metadata_is_dropped(tenon: Tenon, lake: Lake) -> None:
    tenon.write("in/a.jsonl", jsonl({"id": 1, "depot_id": 7, "email": "a@example.com"}))
    facts = [{"from": "ingest_ts"}, {"from": "source_table"}]
    tenon.run(of_files(lake, columns=PARCEL_COLUMNS | {"email": "string"}, metadata=facts))
    before = lake.rows("parcel", "id", "depot_id", "_ingest_ts")
    spec = of_files(lake, metadata=[{"from": "ingest_ts", "as": "seen"}])
    assert planned(tenon.check(spec)) == [
        "drops `_source_table`",
        "drops `email`",
        "renames `_ingest_ts` to `seen`",
    ]
    tenon.run(spec)
    assert list(lake.types("parcel")) == ["id", "depot_id", "seen"]
    assert lake.rows("parcel") == before


@on(MYSQL, POSTGRES)
def test_what_a_first_or_a_shorter_filter_leaves_out_is_dropped(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    source.create("parcel", "id INT PRIMARY KEY, n INT, email TEXT, phone TEXT", (1, 0, "a", "b"))
    tenon.once(pipeline(source, lake.sink, source.table("parcel")))
    for parcel, kept, gone in ((2, ["id", "n", "email"], "phone"), (3, ["id", "n"], "email")):
        source.insert("parcel", (parcel, 0, "c", "d"))
        spec = pipeline(source, lake.sink, source.table("parcel", columnFilter=kept))
        assert planned(tenon.check(spec)) == [f"drops `{gone}`"]
        tenon.once(spec)
        assert list(lake.types("parcel")) == kept
        lake.assert_rows("parcel", source.rows(f"SELECT {', '.join(kept)} FROM parcel"))


@using((MYSQL, QUERY), (POSTGRES, FOLLOW))
def test_an_append_target_follows_renames_and_nothing_else(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    def appending(**settings: object) -> Spec:
        parcels = source.table("parcel", depots.step(**settings), writeMode="append")
        return pipeline(source, lake.sink, parcels)

    source.create_parcels((1, 7))
    tenon.once(appending(**BOTH))
    depots.hold(*LATER)
    source.insert("parcel", (2, 7))
    spec = appending(select=["zone", "id"], **{"as": {ZONE: "area"}})
    assert planned(tenon.check(spec)) == [f"renames `{ZONE}` to `area`"]
    tenon.once(spec)
    assert ZONE not in lake.types("parcel")
    expected = [(1, "north", "gold", None), (2, "west", None, 7)]
    lake.assert_rows("parcel", expected, "id", "area", TIER, "depot.id")


@on(MYSQL, POSTGRES)
@pytest.mark.parametrize("kind", [QUERY, FOLLOW])
def test_a_later_step_is_filled_by_the_key_that_the_row_landed_with(
    tenon: Tenon, source: Source, lake: Lake, kind: str
) -> None:
    def reference(name: str) -> Spec:
        return {"follow": name} if kind == FOLLOW else source.reference(f"SELECT * FROM {name}")

    def selecting(*columns: str) -> Spec:
        depot = step(reference("depot"), select=["region_id"])
        region = region_step(reference("region")) | {"select": list(columns)}
        return pipeline(source, lake.sink, source.table("parcel", depot, region))

    source.create_parcels((1, 7))
    source.create("depot", "id INT PRIMARY KEY, region_id INT", (7, 1))
    regions = (1, "one", 10), (2, "two", 20)
    source.create("region", "id INT PRIMARY KEY, name VARCHAR(9), size INT", *regions)
    tenon.once(selecting("name"))
    source.run("UPDATE depot SET region_id = 2", "UPDATE region SET name = 'new', size = size + 1")
    tenon.once(selecting("name", "size"))
    lake.assert_rows("parcel", [(1, "one", 11)], "depot.region_id", REGION, "region.size")


@using((MYSQL, FOLLOW), (POSTGRES, QUERY))
def test_edits_and_a_change_of_the_table_between_two_runs_all_take_effect(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    def spec_of(**settings: object) -> Spec:
        now = depots.step(table="now", onChange="repair")
        return pipeline(source, lake.sink, source.table("parcel", depots.step(**settings), now))

    source.create_parcels(*PARCELS)
    tenon.once(spec_of())
    depots.hold(*LATER)
    add_column(source)
    source.run("DELETE FROM parcel WHERE id = 3")
    tenon.once(spec_of(**BOTH, **{"as": {ZONE: "area"}}))
    assert ZONE not in lake.types("parcel")
    expected = [(1, 3, "north", "lead", "west"), (2, 3, "south", None, None)]
    lake.assert_rows("parcel", expected, "id", "gift", "area", TIER, "now.zone")


def test_a_fill_waits_for_the_reference_whatever_the_cold_start_policy(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    depots = InDatabase(db)
    db.create_parcels(*PARCELS)
    tenon.once(db.pipeline(lake.sink, db.table("parcel", depots.step())))
    depots.hold(*LATER)
    slow = step(db.reference(f"{SELECT} WHERE {db.gate}"), onColdStart="pass", **BOTH)
    with db.closed_gate():
        run = tenon.follow(db.pipeline(lake.sink, db.table("parcel", slow)))
        run.wait_until(db.is_waiting_at_gate, "the load to start")
        db.insert("parcel", (4, 99))
    run.wait_until(lambda: TIER in lake.types("parcel"), "the column")
    run.wait_for(lambda: lake.rows("parcel", "id", ZONE, TIER), [*FILLED, (4, None, None)])


@using((MYSQL, FOLLOW), (POSTGRES, QUERY))
def test_edits_outlast_a_crash_in_the_middle_of_the_copy_that_one_of_them_causes(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    zones = create_padded(source)
    narrow = source.table("parcel", depots.step(), columnFilter=["id", "depot_id"])
    tenon.once(pipeline(source, lake.sink, narrow))
    depots.hold(*LATER)
    edited = depots.step(**BOTH, **{"as": {ZONE: "area"}})
    wide = source.table("parcel", edited, columnFilter=["id", "depot_id", "note"])
    spec = pipeline(source, lake.sink, wide)

    def copied() -> int:
        return sum(bool(record.get("note")) for record in lake.records("parcel"))

    with Valve(source.server, HALFWAY) as valve:
        slowed = spec["source"] | {"uri": valve.route(source.uri), "chunkRows": 50}
        run = held_halfway(tenon, valve, spec | {"source": slowed})
        kill_once(run, valve, lambda: copied() > ROWS / 8)
    assert copied() < ROWS
    tenon.once(spec)
    assert copied() == ROWS
    expected = [(n, zone, "lead" if zone == "north" else None) for n, zone in zones.items()]
    lake.assert_rows("parcel", expected, "id", "area", TIER)
