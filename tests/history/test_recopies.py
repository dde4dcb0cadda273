"""A copy that Tenon starts by itself leaves the joined columns of landed rows as they are."""

import pytest

from following.network import POSTGRES, REGION, Source, followed, on, pipeline, region_step, start
from mysql.halfway import ROWS, held_halfway, kill_once
from support.database import MARIADB, MYSQL, Database
from support.lake import Lake
from support.process import Tenon
from support.rows import Row
from support.specs import ZONE, Spec, step
from support.valve import Valve

from .depots import EVERY_KIND, FILE, FOLLOW, LATER, QUERY, TARGETS, TIER, Depots, InFile, using
from .recopies import (
    HALFWAY,
    ZONES,
    Cause,
    add_column,
    create_padded,
    create_parcels,
    rewrite_values,
    swap,
    widen_keys,
)

REPAIR: Spec = {"onChange": "repair"}


def by_each_join(source: Source, depots: Depots, lake: Lake, **settings: object) -> Spec:
    tables = (
        source.table("parcel", depots.step(joinType=kind), target=name, **settings)
        for name, kind in TARGETS.items()
    )
    return pipeline(source, lake.sink, *tables)


def assert_history_is_kept(source: Source, lake: Lake, *columns: str) -> None:
    """The landed rows have the source's present `columns`, and the joins of their own time."""
    now = source.rows(f"SELECT {', '.join(columns)} FROM parcel")
    joined = [(*row, ZONES[row[0]]) for row in now]
    lake.assert_rows("left", joined, *columns, ZONE)

    def landed(name: str, ids: set[int], *more: str) -> list[Row]:
        return [row for row in lake.rows(name, *columns, *more) if row[0] in ids]

    assert landed("inner", {1, 2}, ZONE) == joined[:2]
    assert landed("left_semi", {1, 2}) == now[:2]
    assert landed("left_anti", {1, 3}) == now[2:]


@using(*EVERY_KIND)
def test_a_new_column_with_a_default_rewrites_no_history_and_a_resync_does(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    create_parcels(source)
    spec = by_each_join(source, depots, lake)
    tenon.once(spec)
    depots.hold(*LATER)
    add_column(source)
    tenon.once(spec)
    assert_history_is_kept(source, lake, "id", "gift")

    tenon.resync(spec, "inner")
    tenon.once(spec)
    lake.assert_rows("inner", [(1, "west"), (3, "east")], "id", ZONE)
    lake.assert_rows("left", list(ZONES.items()), "id", ZONE)


@pytest.mark.parametrize(
    ("source", "depots", "cause", "shown_by"),
    [
        (MYSQL, FOLLOW, swap, "gift"),
        (MARIADB, QUERY, swap, "gift"),
        (MYSQL, QUERY, rewrite_values, "note"),
        (POSTGRES, FOLLOW, rewrite_values, "note"),
        (MARIADB, FOLLOW, widen_keys, "gift"),
        (POSTGRES, FILE, widen_keys, "gift"),
    ],
    indirect=["source", "depots"],
)
def test_nor_does_any_other_change_of_the_table(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake, cause: Cause, shown_by: str
) -> None:
    create_parcels(source)
    spec = by_each_join(source, depots, lake)
    tenon.once(spec)
    depots.hold(*LATER)
    cause(source)
    tenon.once(spec)
    assert_history_is_kept(source, lake, "id", shown_by)


@using((MYSQL, QUERY), (POSTGRES, FOLLOW))
def test_nor_does_a_column_that_the_filter_gains(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    create_parcels(source)
    tenon.once(by_each_join(source, depots, lake, columnFilter=["id", "depot_id"]))
    depots.hold(*LATER)
    tenon.once(by_each_join(source, depots, lake, columnFilter=["id", "depot_id", "note"]))
    assert_history_is_kept(source, lake, "id", "note")


@pytest.mark.parametrize(
    ("source", "depots", "cause", "version"),
    [(MYSQL, FOLLOW, swap, 2), (POSTGRES, FOLLOW, add_column, 3)],
    indirect=["source", "depots"],
)
@pytest.mark.parametrize("live", [True, False], ids=["live", "stopped"])
def test_changes_just_before_the_copy_keep_the_values_of_their_own_time(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake, cause: Cause, version: int, live: bool
) -> None:
    create_parcels(source)
    parcels = source.table("parcel", depots.step(joinType="inner"), partitionBy=[ZONE])
    spec = pipeline(source, lake.sink | {"formatVersion": version}, parcels)
    tenon.once(spec)
    run = start(tenon, spec) if live else None
    depots.hold((7, "between", None))
    source.run("INSERT INTO parcel VALUES (4, 7, '')", "UPDATE parcel SET note = '' WHERE id = 1")
    depots.hold((7, "last", None))
    cause(source)
    if run:
        run.wait_for(lambda: [record.get("gift") for record in lake.records("parcel")], [3] * 3)
        run.stop()
    else:
        tenon.once(spec)
    expected = [(1, 3, "between"), (2, 3, "south"), (4, 3, "between")]
    lake.assert_rows("parcel", expected, "id", "gift", ZONE)


@using((MYSQL, FOLLOW), (POSTGRES, QUERY))
def test_a_row_whose_lookup_key_was_rewritten_is_joined_again(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    create_parcels(source, ((1, 7, ""), (2, 8, ""), (3, 7, ""), (4, 7, ""), (5, None, "")))
    spec = by_each_join(source, depots, lake)
    tenon.once(spec)
    depots.hold(*LATER)
    moved = "CASE id WHEN 2 THEN 7 WHEN 3 THEN 8 WHEN 4 THEN NULL WHEN 5 THEN 9 ELSE depot_id END"
    if isinstance(source, Database):
        swap(source, f"UPDATE ghost SET depot_id = {moved}")
    else:
        source.run(f"ALTER TABLE parcel ALTER depot_id TYPE bigint USING {moved}")
    tenon.once(spec)
    hits = [(1, "north"), (2, "west"), (5, "east")]
    lake.assert_rows("left", [*hits, (3, None), (4, None)], "id", ZONE)
    lake.assert_rows("inner", hits, "id", ZONE)
    lake.assert_rows("left_semi", [(1,), (2,), (5,)], "id")
    lake.assert_rows("left_anti", [(3,), (4,)], "id")


@using((MYSQL, QUERY))
def test_a_swap_still_adds_and_removes_rows(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    create_parcels(source)
    spec = pipeline(source, lake.sink, source.table("parcel", depots.step()))
    tenon.once(spec)
    depots.hold(*LATER)
    swap(source, "UPDATE ghost SET id = 4 WHERE id = 1")
    tenon.once(spec)
    lake.assert_rows("parcel", [(2, "south"), (3, None), (4, "west")], "id", ZONE)


def test_columns_are_kept_under_any_name(tenon: Tenon, db: Database, lake: Lake) -> None:
    depots = InFile(tenon)
    db.create("parcel", "id INT PRIMARY KEY, depot_id INT, tier TEXT", (1, 7, "a"), (2, 8, "b"))
    steps = (
        depots.step(table="named", **{"as": {"named.zone": "area"}}),
        depots.step(table="under", merge="stream"),
        depots.step(table="over", merge="table", select=["tier"]),
    )
    spec = db.pipeline(lake.sink, db.table("parcel", *steps))
    tenon.once(spec)
    depots.hold(*LATER)
    add_column(db)
    tenon.once(spec)
    expected = [(1, 3, "north", "north", "gold"), (2, 3, "south", "south", "iron")]
    lake.assert_rows("parcel", expected, "id", "gift", "area", "zone", "tier")


@on(MYSQL, POSTGRES)
def test_in_a_chain_only_steps_with_repair_and_those_whose_key_they_change_follow(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    create_parcels(source, ((1, 7, ""), (2, 8, "")))
    source.create("depot", "id INT PRIMARY KEY, region_id INT", (7, 1), (8, 1))
    source.create("region", "id INT PRIMARY KEY, name VARCHAR(9)", (1, "old one"), (2, "old two"))
    settings: dict[str, tuple[Spec, Spec]] = {
        "neither": ({}, {}),
        "first": (REPAIR, {}),
        "second": ({}, REPAIR),
    }
    tables = (
        source.table(
            "parcel",
            followed(select=["region_id"], **first),
            region_step(source.reference("SELECT * FROM region"), **second),
            target=name,
        )
        for name, (first, second) in settings.items()
    )
    spec = pipeline(source, lake.sink, *tables)
    tenon.once(spec)
    source.run("UPDATE depot SET region_id = 2 WHERE id = 8")
    source.run("UPDATE region SET name = replace(name, 'old', 'new')")
    add_column(source)
    tenon.once(spec)
    columns = "id", "gift", "depot.region_id", REGION
    lake.assert_rows("neither", [(1, 3, 1, "old one"), (2, 3, 1, "old one")], *columns)
    lake.assert_rows("first", [(1, 3, 1, "old one"), (2, 3, 2, "new two")], *columns)
    lake.assert_rows("second", [(1, 3, 1, "new one"), (2, 3, 1, "new one")], *columns)


@using((MYSQL, FOLLOW), (POSTGRES, QUERY))
def test_a_step_with_repair_follows_beside_one_without(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    create_parcels(source)
    tables = (
        source.table(
            "parcel", depots.step(), depots.step(table="now", joinType=kind, **REPAIR), target=kind
        )
        for kind in ("left", "inner")
    )
    spec = pipeline(source, lake.sink, *tables)
    tenon.once(spec)
    depots.hold(*LATER)
    add_column(source)
    tenon.once(spec)
    columns = "id", "gift", ZONE, "now.zone"
    kept = (1, 3, "north", "west")
    lake.assert_rows("left", [kept, (2, 3, "south", None), (3, 3, None, "east")], *columns)
    lake.assert_rows("inner", [kept, (3, 3, "east", "east")], *columns)


@pytest.mark.parametrize(
    ("source", "depots", "cause"),
    [(MYSQL, FOLLOW, add_column), (POSTGRES, QUERY, add_column), (MARIADB, FILE, swap)],
    indirect=["source", "depots"],
)
def test_history_outlasts_a_crash_in_the_middle_of_the_copy(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake, cause: Cause
) -> None:
    zones = create_padded(source)
    spec = pipeline(source, lake.sink, source.table("parcel", depots.step(joinType="inner")))
    spec["source"]["chunkRows"] = 50
    tenon.once(spec)
    depots.hold(*LATER)
    cause(source)

    def copied() -> int:
        return sum(record.get("gift") == 3 for record in lake.records("parcel"))

    with Valve(source.server, HALFWAY) as valve:
        slowed = spec | {"source": spec["source"] | {"uri": valve.route(source.uri)}}
        run = held_halfway(tenon, valve, slowed)
        kill_once(run, valve, lambda: cause is swap or copied() > ROWS / 8)
    assert copied() < ROWS
    assert dict(lake.rows("parcel", "id", ZONE)) == zones

    source.run(f"UPDATE parcel SET gift = 4 WHERE id IN (0, {ROWS - 2})")
    tenon.once(spec)
    expected = {n: (n, 3, zone) for n, zone in zones.items()}
    expected |= {n: (n, 4, "west") for n in (0, ROWS - 2)}
    lake.assert_rows("parcel", list(expected.values()), "id", "gift", ZONE)


@using((MYSQL, FOLLOW), (POSTGRES, FOLLOW))
@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_backlog_keeps_to_its_own_time_when_select_gains_a_column(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake, mode: str
) -> None:
    def selecting(*columns: str) -> Spec:
        depot = step(depots.reference, select=list(columns))
        return pipeline(source, lake.sink, source.table("parcel", depot, writeMode=mode))

    source.create_parcels((1, 7))
    tenon.once(selecting("zone"))
    source.run(
        "INSERT INTO parcel VALUES (2, 7), (3, 8), (4, 9)",
        "UPDATE depot SET zone = 'between' WHERE id = 7",
        "INSERT INTO parcel VALUES (5, 7)",
    )
    depots.hold(*LATER)
    tenon.once(selecting("zone", "tier"))
    source.insert("parcel", (6, 7), (7, 8), (8, 9))
    tenon.once(selecting("zone", "tier"))
    zones = ["north", "north", "south", None, "between", "west", None, "east"]
    lake.assert_rows("parcel", list(enumerate(zones, 1)), "id", ZONE)
    assert lake.rows("parcel", "id", TIER)[5:] == [(6, "lead"), (7, None), (8, "zinc")]
