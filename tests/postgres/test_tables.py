"""Tables that are more than plain: partitions, inheritance, row security and generated columns."""

import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import REFUSED, Tenon

from .actions import NEWEST, follow, on_one_version, refusal, run_printed_statements
from .test_replica_identity import FULL, LONG


def create_partitioned(pg: PgDatabase, kind: str) -> None:
    """One partition has its columns in another order, and one has partitions of its own."""
    pg.run(
        f"CREATE TABLE parcel (id int PRIMARY KEY, n int, body {kind}) PARTITION BY RANGE (id)",
        f"CREATE TABLE low (body {kind}, n int, id int PRIMARY KEY)",
        "ALTER TABLE parcel ATTACH PARTITION low FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE mid PARTITION OF parcel FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id)",
        "CREATE TABLE deep PARTITION OF mid FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
    )


ADD_PARTITION = "CREATE TABLE high PARTITION OF parcel FOR VALUES FROM (20) TO (30)"


def test_rows_are_followed_between_partitions_and_into_a_new_one(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_partitioned(pg, "bigint")
    pg.run("INSERT INTO parcel SELECT n, n * 2, n * 3 FROM generate_series(5, 14) n")
    pg.allow_publishing()
    spec = pg.pipeline(lake.sink, pg.table("parcel"), chunkRows=3)
    tenon.once(spec)
    run = follow(tenon, pg, spec)
    for statements in (
        ["UPDATE parcel SET id = 15 WHERE id = 5", "UPDATE low SET n = 0", "DELETE FROM deep"],
        [ADD_PARTITION, "INSERT INTO high VALUES (20)", "UPDATE parcel SET id = 21 WHERE id = 6"],
        ["TRUNCATE parcel", "INSERT INTO parcel VALUES (1, 2, 3)"],
    ):
        pg.run(*statements)
        run.wait_for(lambda: lake.rows("parcel"), pg.rows("SELECT * FROM parcel"))
    run.stop()


def test_every_partition_needs_the_full_identity_and_a_new_one_without_it_stops_the_run(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_partitioned(pg, "text")
    pg.insert("parcel", (1, 0, LONG), (2, 0, LONG), (11, 0, LONG))
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    run_printed_statements(pg, refusal(tenon, spec, FULL, "low", "deep"))
    tenon.once(spec)
    run = follow(tenon, pg, spec)
    pg.run("UPDATE parcel SET n = 1", "UPDATE parcel SET id = 12 WHERE id = 2")
    expected = [(1, 1, LONG), (11, 1, LONG), (12, 1, LONG)]
    run.wait_for(lambda: lake.rows("parcel"), expected)

    pg.run(ADD_PARTITION)
    with pg.connection.transaction():
        pg.insert("parcel", (21, 0, LONG))
        pg.run("UPDATE parcel SET n = 2 WHERE id = 21")
    assert FULL in run.finish(REFUSED).errors
    assert lake.rows("parcel") == expected


def test_rows_of_tables_that_inherit_are_left_out_of_the_copy_and_the_log(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    pg.run("CREATE TABLE heir () INHERITS (parcel)", "INSERT INTO heir VALUES (2, 7)")
    pg.allow_publishing()
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    tenon.once(spec)
    # The heir has no key, so the server would refuse the update if it had been published.
    pg.run("INSERT INTO heir VALUES (3, 7)", "UPDATE parcel SET depot_id = 8")
    tenon.once(spec)
    assert lake.rows("parcel") == [(1, 8)]


@on_one_version
def test_row_security_refuses_the_table_rather_than_hiding_rows_from_the_copy(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7), (2, 8))
    pg.run(
        "ALTER TABLE parcel ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY own ON parcel USING (depot_id = 7)",
    )
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    run_printed_statements(pg, refusal(tenon, spec, "parcel", "BYPASSRLS"))
    tenon.once(spec)
    pg.insert("parcel", (3, 8))
    tenon.once(spec)
    assert lake.rows("parcel") == [(1, 7), (2, 8), (3, 8)]


def test_a_generated_column_is_delivered_where_the_log_has_it_and_else_left_out_with_a_warning(
    tenon: Tenon, pg: PgDatabase, lake: Lake, version: int
) -> None:
    generated = "int GENERATED ALWAYS AS (n * 2)"
    virtual = f"computed {generated} VIRTUAL," if version == NEWEST else ""
    columns = f"id int PRIMARY KEY, doubled {generated} STORED, {virtual} n int"
    pg.create("parcel", columns, identity="DEFAULT")
    pg.run("INSERT INTO parcel (id, n) VALUES (1, 1), (2, 2)")
    pg.allow_publishing()
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    assert ("computed" if version == NEWEST else "doubled") in tenon.once(spec).stderr
    pg.run("UPDATE parcel SET n = 5 WHERE id = 2")
    tenon.once(spec)
    assert lake.rows("parcel") == (
        [(1, 2, 1), (2, 10, 5)] if version == NEWEST else [(1, 1), (2, 5)]
    )


@on_one_version
@pytest.mark.parametrize(
    "definition",
    [
        "VIEW parcel AS SELECT 1 AS id",
        "MATERIALIZED VIEW parcel AS SELECT 1 AS id",
        "UNLOGGED TABLE parcel (id int PRIMARY KEY)",
        'TABLE "Parcel" (id int PRIMARY KEY)',
    ],
    ids=["view", "materialized view", "unlogged", "absent"],
)
def test_what_is_not_a_logged_table_is_refused_by_name(
    tenon: Tenon, pg: PgDatabase, lake: Lake, definition: str
) -> None:
    pg.run(f"CREATE {definition}")
    pg.allow_publishing()
    refusal(tenon, pg.pipeline(lake.sink, pg.table("parcel")), "parcel")
    assert not pg.slots
