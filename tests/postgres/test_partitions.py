"""Rows that come and go with a whole partition are not in the log, and an upsert follows them."""

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.specs import ZONE

from .actions import create_partitioned, follow
from .pipeline import COPYING_AGAIN, Pipeline, repaired, running_and_stopped, stopped_and_running

ADD = "CREATE TABLE {t}_high PARTITION OF {t} FOR VALUES FROM (20) TO (30)"
PREPARE = "CREATE TABLE {t}_high (LIKE {t} INCLUDING ALL)"
FILL = "INSERT INTO {t}_high VALUES (20, 1, 2), (21, 3, 4)"
ATTACH = "ALTER TABLE {t} ATTACH PARTITION {t}_high FOR VALUES FROM (20) TO (30)"
DETACH = "ALTER TABLE {t} DETACH PARTITION {t}_mid"
REMOVALS = {
    "detached": [DETACH],
    "detached_concurrently": [f"{DETACH} CONCURRENTLY"],
    "dropped": ["DROP TABLE {t}_mid"],
    "truncated": ["TRUNCATE {t}_low"],
    "truncated_two_levels_down": ["TRUNCATE {t}_deep"],
}
UNLOGGED = REMOVALS | {
    "attached": [PREPARE, FILL, ATTACH],
    "changed_while_detached": [
        DETACH,
        "UPDATE {t}_mid SET n = 0",
        "ALTER TABLE {t} ATTACH PARTITION {t}_mid FOR VALUES FROM (10) TO (20)",
    ],
    "created_written_and_dropped": [ADD, FILL, "DROP TABLE {t}_high"],
    "created_written_and_truncated": [ADD, FILL, "TRUNCATE {t}_high"],
}


def create_filled(pg: PgDatabase, *names: str) -> None:
    for name in names:
        create_partitioned(pg, name)
        pg.run(f"INSERT INTO {name} SELECT n, n * 2, n * 3 FROM generate_series(5, 14) n")


def change(pg: PgDatabase, name: str, *statements: str) -> None:
    pg.run(*(statement.format(t=name) for statement in statements))


def test_rows_are_followed_between_partitions_and_into_a_new_one(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_filled(pg, "parcel")
    pg.allow_publishing()
    spec = pg.pipeline(lake.sink, pg.table("parcel"), chunkRows=3)
    tenon.once(spec)
    run = follow(tenon, pg, spec)
    for statements in (
        ["UPDATE {t} SET id = 15 WHERE id = 5", "UPDATE {t}_low SET n = 0", "DELETE FROM {t}_deep"],
        [ADD, FILL, "UPDATE {t} SET id = 22 WHERE id = 6"],
        ["TRUNCATE {t}", "INSERT INTO {t} VALUES (1, 2, 3)"],
    ):
        change(pg, "parcel", *statements)
        run.wait_for(lambda: lake.rows("parcel"), pg.rows("SELECT * FROM parcel"))
    run.stop()


@running_and_stopped
def test_an_upsert_target_follows_partitions_that_come_go_or_are_emptied(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_filled(pg, *UNLOGGED)
    pipeline = Pipeline(tenon, pg, lake, moment, *map(pg.table, UNLOGGED))
    for name, statements in UNLOGGED.items():
        change(pg, name, *statements, "INSERT INTO {t} VALUES (1, 2, 3)")
    pipeline.assert_equal(*UNLOGGED)
    assert COPYING_AGAIN in pipeline.finish()
    assert COPYING_AGAIN not in tenon.once(pipeline.spec).stderr


@stopped_and_running
def test_a_followed_table_loses_and_gains_the_rows_of_its_partitions_with_no_write(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_filled(pg, "depot")
    pg.create_parcels((1, 5), (2, 10), (3, 20))
    pg.publish("public.depot")
    depots = repaired("depot", select=["n"], **{"as": {"depot.n": ZONE}})
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("parcel", depots))
    change(pg, "depot", DETACH, PREPARE, FILL, ATTACH)
    joined = f'SELECT p.*, n AS "{ZONE}" FROM parcel p LEFT JOIN depot d ON d.id = depot_id'
    pipeline.assert_selects({"parcel": joined})


@stopped_and_running
def test_an_append_target_keeps_the_rows_of_a_partition_that_goes_and_carries_on(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_filled(pg, *REMOVALS)
    tables = (pg.table(name, writeMode="append") for name in REMOVALS)
    pipeline = Pipeline(tenon, pg, lake, moment, *tables)
    expected = {}
    for name, statements in REMOVALS.items():
        copied = pg.rows(f"SELECT *, 'insert' FROM {name}")
        change(pg, name, *statements)
        expected[name] = pg.query(f"INSERT INTO {name} VALUES (1) RETURNING *, 'insert'") + copied
    pipeline.assert_reaches(lake.rows, expected)
    assert COPYING_AGAIN not in pipeline.finish()
    assert {name: lake.rows(name) for name in REMOVALS} == expected


@running_and_stopped
def test_a_partition_that_starts_empty_causes_no_copy(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_filled(pg, "created", "attached")
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("created"), pg.table("attached"))
    change(pg, "attached", PREPARE, ATTACH)
    change(pg, "created", ADD, FILL)
    pipeline.assert_equal("created", "attached")
    pipeline.finish()
    change(pg, "attached", FILL)
    pipeline.assert_equal("attached")
    assert COPYING_AGAIN not in pipeline.finish()
