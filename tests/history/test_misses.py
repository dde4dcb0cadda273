"""An event that is newer than the image of a query, and misses, has the database asked."""

import pytest

from following.network import POSTGRES, REGION, Source, on, pipeline, region_step
from kafka.cluster import Cluster, follow
from support.database import MARIADB, MYSQL, Database
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import FAILED, Run, Tenon
from support.specs import OFTEN, PARCEL_COLUMNS, ZONE, step
from testbed import Postgres

from .depots import (
    FIRST,
    LATER,
    LOADED,
    QUERIES,
    QUERY,
    SELECT,
    SQLITE,
    TARGETS,
    Depots,
    InDatabase,
    start_loaded,
    using,
)

NEW = (9, "east", "zinc")


def zone_of(run: Run, source: Source, lake: Lake, parcel: int, depot: int) -> object:
    """Sends a new parcel through the join."""
    source.insert("parcel", (parcel, depot))
    run.wait_for(lambda: (parcel,) in lake.rows("parcel", "id"), True)
    return dict(lake.rows("parcel", "id", ZONE))[parcel]


@using(*QUERIES)
def test_a_row_added_since_the_load_is_found_and_hits_keep_to_the_image(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    source.create_parcels()
    tables = (
        source.table("parcel", depots.step(joinType=kind), target=name)
        for name, kind in TARGETS.items()
    )
    run = start_loaded(tenon, pipeline(source, lake.sink, *tables))
    depots.hold(*LATER)
    source.insert("parcel", (1, 9), (2, 7), (3, 8), (4, 99), (5, None))
    hits = [(1, 9, "east"), (2, 7, "north"), (3, 8, "south")]
    expected = {
        "left": [*hits, (4, 99, None), (5, None, None)],
        "inner": hits,
        "left_semi": [(1, 9), (2, 7), (3, 8)],
        "left_anti": [(4, 99), (5, None)],
    }
    run.wait_for(lambda: {name: lake.rows(name) for name in TARGETS}, expected)
    run.stop()


@using(*QUERIES)
def test_a_key_that_was_absent_is_asked_for_again_by_the_next_event_and_by_a_later_copy(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    source.create_parcels()
    spec = pipeline(source, lake.sink, source.table("parcel", depots.step()))
    run = start_loaded(tenon, spec)
    assert zone_of(run, source, lake, 1, 9) is None
    assert zone_of(run, source, lake, 2, 10) is None
    depots.hold(*FIRST, NEW, (10, "far", "tin"))
    assert zone_of(run, source, lake, 3, 9) == "east"
    assert lake.rows("parcel", "id", ZONE) == [(1, None), (2, None), (3, "east")]

    tenon.resync(spec, "parcel")
    source.insert("parcel", (4, 7))
    expected = list(enumerate(["east", "far", "east", "north"], 1))
    run.wait_for(lambda: lake.rows("parcel", "id", ZONE), expected)
    assert run.stop().stderr.count(LOADED) == 1


@using((MYSQL, QUERY), (MYSQL, SQLITE))
def test_a_step_with_lookups_turned_off_misses_what_its_neighbour_finds(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    source.create_parcels()
    steps = depots.step(table="quiet", onMiss={"lookup": False}), depots.step()
    run = start_loaded(tenon, pipeline(source, lake.sink, source.table("parcel", *steps)))
    depots.hold(*FIRST, NEW)
    assert zone_of(run, source, lake, 1, 9) == "east"
    assert lake.rows("parcel", "quiet.zone") == [(None,)]


@on(MYSQL, MARIADB, POSTGRES)
def test_each_step_of_a_chain_asks(tenon: Tenon, source: Source, lake: Lake) -> None:
    source.create_parcels()
    source.create("depot", "id BIGINT PRIMARY KEY, region_id INT", (7, 1))
    source.create("region", "id INT PRIMARY KEY, name VARCHAR(9)")
    steps = (
        step(source.reference("SELECT * FROM depot"), select=["region_id"]),
        region_step(source.reference("SELECT * FROM region"), joinType="inner"),
    )
    run = start_loaded(tenon, pipeline(source, lake.sink, source.table("parcel", *steps)))
    source.run(
        "BEGIN",
        "INSERT INTO parcel VALUES (1, 7), (2, 8), (3, 9)",
        "INSERT INTO depot VALUES (8, 2), (9, 3)",
        "INSERT INTO region VALUES (1, 'one'), (2, 'two')",
        "COMMIT",
    )
    run.wait_for(lambda: bool(lake.records("parcel")), True)
    lake.assert_rows("parcel", [(1, "one"), (2, "two")], "id", REGION)


@pytest.mark.parametrize("is_resumed", [False, True], ids=["first run", "resumed"])
def test_a_row_added_while_the_image_was_loading_is_found(
    tenon: Tenon, db: Database, lake: Lake, is_resumed: bool
) -> None:
    """The gate depends on a column, so the load has its snapshot by the time that it waits."""
    db.create_depots((7, "north"))
    db.create_parcels()
    slow = db.reference(f"SELECT id, zone FROM depot WHERE IF(id, {db.gate}, 0)")
    spec = db.pipeline(lake.sink, db.table("parcel", step(slow)))
    if is_resumed:
        tenon.once(spec)
    with db.closed_gate():
        run = tenon.follow(spec)
        run.wait_until(db.is_waiting_at_gate, "the load to start")
        db.insert("depot", (9, "east"))
        db.insert("parcel", (1, 9))
    run.wait_for(lambda: lake.rows("parcel", "id"), [(1,)])
    assert f"{LOADED} 1 row" in run.stderr
    lake.assert_rows("parcel", [(1, 9, "east")])


@pytest.mark.parametrize("on_change", ["ignore", "repair"])
def test_a_refresh_replaces_the_rows_that_were_asked_for(
    tenon: Tenon, db: Database, lake: Lake, on_change: str
) -> None:
    """While the table has fewer than `minRows`, each refresh fails and only asking finds a row."""
    enough = [(n, "old") for n in range(20, 25)]
    db.create_depots(*enough)
    db.create_parcels()
    depots = step(db.reference(), refresh=OFTEN, minRows=len(enough), onChange=on_change)
    run = start_loaded(tenon, db.pipeline(lake.sink, db.table("parcel", depots)))
    db.run("DELETE FROM depot")
    assert zone_of(run, db, lake, 1, 7) is None
    db.insert("depot", (7, "north"), (8, "south"), (9, "east"))
    assert [zone_of(run, db, lake, n, n + 5) for n in (2, 3, 4)] == ["north", "south", "east"]

    db.run("UPDATE depot SET zone = 'west' WHERE id = 8", "DELETE FROM depot WHERE id = 9")
    db.insert("depot", *enough)
    run.wait_for_log(f"{LOADED} 7 rows", 2)
    assert [zone_of(run, db, lake, n, n + 3) for n in (5, 6)] == ["west", None]
    landed = {
        "ignore": [None, "north", "south", "east"],
        "repair": ["north", "north", "west", None],
    }
    expected = list(enumerate([*landed[on_change], "west", None], 1))
    run.wait_for(lambda: lake.rows("parcel", "id", ZONE), expected)


@pytest.mark.parametrize("meanwhile", ["wait", "stop", "kill"])
def test_a_miss_waits_for_a_database_that_is_down(
    tenon: Tenon, db: Database, lake: Lake, postgres: Postgres, pg_database: str, meanwhile: str
) -> None:
    db.allow_append()
    db.create_parcels()
    postgres.execute("CREATE TABLE depot (id bigint, zone text)", pg_database)
    depots = step({"uri": postgres.uri(pg_database), "query": "SELECT * FROM depot"})
    spec = db.pipeline(lake.sink, db.table("parcel", depots, writeMode="append"))
    run = start_loaded(tenon, spec)
    postgres.execute("INSERT INTO depot VALUES (9, 'east')", pg_database)
    postgres.stop()
    try:
        db.insert("parcel", (1, 9))
        run.wait_until(
            lambda: run.stderr.count("trying again") > 1 or lake.records("parcel"), "two tries"
        )
        if meanwhile != "wait":
            getattr(run, meanwhile)()
        assert lake.records("parcel") == []
    finally:
        postgres.start()
    if meanwhile != "wait":
        run = tenon.start(spec)
    run.wait_for(lambda: lake.rows("parcel", "id", ZONE), [(1, "east")])


@on(MYSQL, POSTGRES)
def test_asking_sees_each_new_row_and_outlasts_a_lost_connection(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    with (
        PgDatabase(source.server) if isinstance(source, PgDatabase) else Database(source.server)
    ) as other:
        InDatabase(other)
        source.create_parcels()
        parcels = source.table("parcel", step(other.reference(SELECT)))
        run = start_loaded(tenon, pipeline(source, lake.sink, parcels))
        for number in (1, 2, 3):
            other.insert("depot", (number, f"zone {number}", None))
            assert zone_of(run, source, lake, number, number) == f"zone {number}"
            if number == 2:
                other.kill_connections()
        run.stop()


@using((MYSQL, QUERY), (POSTGRES, QUERY), (MYSQL, SQLITE))
def test_messages_ask_as_rows_and_as_documents(
    tenon: Tenon, depots: Depots, kafka: Cluster
) -> None:
    rows = kafka.topic("rows").create()
    spec = kafka.pipeline(
        kafka.route(depots.step()),
        kafka.route(depots.step(), target=rows.name, columns=PARCEL_COLUMNS),
    )
    run = follow(tenon, spec)
    run.wait_for_log(LOADED)
    depots.hold(*LATER)
    keys = [9, "9", 7, 99]
    kafka.stream.fill((None, {"id": n, "depot_id": key}) for n, key in enumerate(keys))
    for topic in (kafka.output, rows):
        run.wait_for(lambda topic=topic: len(topic.read()), len(keys))
        assert [value[ZONE] for value in topic.values()] == ["east", "east", "north", None]


@on(MYSQL, POSTGRES)
def test_a_key_that_the_column_cannot_hold_is_a_plain_miss(
    tenon: Tenon, source: Source, kafka: Cluster
) -> None:
    text = "text" if isinstance(source, PgDatabase) else "VARCHAR(4) CHARACTER SET latin1"
    source.create("depot", f"id SMALLINT, code {text}, zone VARCHAR(9)")
    reference = source.reference("SELECT * FROM depot")
    steps = (step(reference, table=key, on={key: key}) for key in ("id", "code"))
    run = follow(tenon, kafka.joining(*steps))
    run.wait_for_log(": loaded ")
    source.insert("depot", (9, "é", "east"), (0, "?", "nowhere"))
    keys = [(2**31 - 1, "日"), (2**40, "a\0b"), ("nine", "far too long"), (9, "é")]
    kafka.stream.fill((None, {"id": number, "code": code}) for number, code in keys)
    run.wait_for(lambda: len(kafka.output.read()), len(keys))
    zones = [(value["id.zone"], value["code.zone"]) for value in kafka.output.values()]
    assert zones == [*[(None, None)] * 3, ("east", "east")]


@on(MYSQL, POSTGRES)
def test_new_rows_that_disagree_stop_only_the_event_that_needs_them(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    source.create_parcels()
    source.create("depot", "id INT, zone VARCHAR(9)", (7, "north"))
    depots = step(source.reference("SELECT * FROM depot"))
    run = start_loaded(tenon, pipeline(source, lake.sink, source.table("parcel", depots)))
    source.insert("depot", (8, "south"), (8, "west"), (9, "east"))
    # So many keys have the whole query read.
    source.insert("parcel", (1, 9), *((n, n) for n in range(100, 3000)))
    run.wait_for(lambda: lake.rows("parcel")[:1], [(1, 9, "east")])
    source.insert("parcel", (2, 8))
    assert "id = 8" in run.finish(FAILED).errors
