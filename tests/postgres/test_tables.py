"""Tables that are more than plain: row security, generated columns, and what is not logged."""

import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon

from .actions import (
    FULL,
    create_partitioned,
    on_one_version,
    on_one_version_from,
    refusal,
    run_printed_statements,
)
from .pipeline import Pipeline, running_and_stopped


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


def unlogged_column(version: int) -> str:
    """A generated column that the log of this version cannot have."""
    return f"doubled int GENERATED ALWAYS AS (n * 2) {'VIRTUAL' if version >= 18 else 'STORED'}"


def test_a_generated_column_that_the_log_lacks_is_refused_until_it_is_filtered_out(
    tenon: Tenon, pg: PgDatabase, lake: Lake, version: int
) -> None:
    columns = f"id int PRIMARY KEY, {unlogged_column(version)}, n int, note text"
    pg.create("parcel", columns, identity="DEFAULT")
    pg.run("INSERT INTO parcel (id, n) VALUES (1, 1), (2, 2)")
    pg.allow_publishing()
    refusal(tenon, pg.pipeline(lake.sink, pg.table("parcel")), "doubled", "columnFilter")
    spec = pg.pipeline(lake.sink, pg.table("parcel", columnFilter=["id", "n", "note"]))
    tenon.once(spec)
    pg.run("UPDATE parcel SET n = 5 WHERE id = 2")
    tenon.once(spec)
    lake.assert_rows("parcel", pg.rows("SELECT id, n, note FROM parcel"))


@running_and_stopped
def test_a_new_generated_column_that_the_log_lacks_stops_the_run_until_it_is_filtered_out(
    tenon: Tenon, pg: PgDatabase, lake: Lake, version: int, moment: str
) -> None:
    pg.create("parcel", "id int PRIMARY KEY, n int", (1, 1), identity="DEFAULT")
    pg.allow_publishing()
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("parcel"))
    pg.run(f"ALTER TABLE parcel ADD {unlogged_column(version)}", "INSERT INTO parcel VALUES (2, 2)")
    pipeline.assert_stops("doubled", "columnFilter")
    tenon.once(pg.pipeline(lake.sink, pg.table("parcel", columnFilter=["id", "n"])))
    lake.assert_rows("parcel", pg.rows("SELECT id, n FROM parcel"))


@on_one_version_from(18)
def test_a_stored_generated_column_is_delivered_where_the_log_has_it(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    columns = "id int PRIMARY KEY, doubled int GENERATED ALWAYS AS (n * 2) STORED, n int"
    pg.create("parcel", columns, identity="DEFAULT")
    pg.run("INSERT INTO parcel (id, n) VALUES (1, 1), (2, 2)")
    pg.allow_publishing()
    pipeline = Pipeline(tenon, pg, lake, "stopped", pg.table("parcel"))
    pg.run("UPDATE parcel SET n = 5 WHERE id = 2")
    pipeline.assert_equal("parcel")


@on_one_version
def test_a_foreign_partition_is_refused_by_name(tenon: Tenon, pg: PgDatabase, lake: Lake) -> None:
    pg.run(
        "CREATE TABLE parcel (id int) PARTITION BY RANGE (id)",
        f"ALTER TABLE parcel {FULL}",
        "CREATE FOREIGN DATA WRAPPER inert",
        "CREATE SERVER nowhere FOREIGN DATA WRAPPER inert",
        "CREATE FOREIGN TABLE far_away PARTITION OF parcel DEFAULT SERVER nowhere",
    )
    refusal(tenon, pg.pipeline(lake.sink, pg.table("parcel")), "far_away", "foreign")
    assert not pg.slots


@running_and_stopped
def test_an_unlogged_partition_is_refused_by_name_and_a_new_one_stops_the_run(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    add = "CREATE UNLOGGED TABLE fleeting PARTITION OF parcel DEFAULT"
    create_partitioned(pg, "parcel")
    pg.run(add)
    refusal(tenon, pg.pipeline(lake.sink, pg.table("parcel")), "fleeting", "unlogged")
    pg.run("DROP TABLE fleeting")
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("parcel"))
    pg.run(add, "INSERT INTO parcel VALUES (20)")
    pipeline.assert_stops("fleeting", "unlogged")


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
