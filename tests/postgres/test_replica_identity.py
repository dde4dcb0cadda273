"""No update or delete lands incomplete: a table that would log too little is refused."""

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import REFUSED, Tenon
from support.rows import ordered

from .actions import (
    FULL,
    LONG,
    create_partitioned,
    follow,
    on_one_version,
    on_versions_in_turn,
    refusal,
    run_printed_statements,
)
from .pipeline import Pipeline, running_and_stopped

APPEND = {"writeMode": "append"}
NEEDS_FULL = {
    "appended out of line": ("id int PRIMARY KEY, n int, body jsonb", "DEFAULT", APPEND),
    "no key": ("id int, n int", "DEFAULT", {}),
    "no identity": ("id int PRIMARY KEY, n int", "NOTHING", {}),
    "another key": ("id int PRIMARY KEY, n int UNIQUE", "DEFAULT", {"primaryKey": ["n"]}),
}


@on_versions_in_turn("case", NEEDS_FULL)
def test_a_table_that_needs_the_full_identity_is_refused_until_the_printed_statement_is_run(
    tenon: Tenon, pg: PgDatabase, lake: Lake, case: str
) -> None:
    columns, identity, settings = NEEDS_FULL[case]
    pg.create("Odd name", columns, (1, 1), identity=identity)
    pg.allow_publishing()
    spec = pg.pipeline(lake.sink, pg.table("Odd name", target="parcel", **settings))
    errors = refusal(tenon, spec, FULL, "Odd name")
    assert not lake.has("parcel")
    # The server would refuse this if a table without an identity had been published.
    pg.run('UPDATE "Odd name" SET n = 2')
    run_printed_statements(pg, errors)
    tenon.once(spec)
    assert lake.rows("parcel", "id", "n") == [(1, 2)]


@on_one_version
def test_the_default_identity_is_enough_to_append_when_long_columns_are_filtered_out(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create("note", "id int PRIMARY KEY, body text, n int", (1, LONG, 0), identity="DEFAULT")
    spec = pg.pipeline(lake.sink, pg.table("note", columnFilter=["id", "n"], **APPEND))
    tenon.once(spec)
    pg.run("UPDATE note SET n = 1")
    tenon.once(spec)
    assert lake.rows("note") == [(1, 0, "insert"), (1, 1, "update")]


def test_an_identity_index_serves_as_the_key(tenon: Tenon, pg: PgDatabase, lake: Lake) -> None:
    columns = "n int, code int NOT NULL CONSTRAINT by_code UNIQUE"
    pg.create("parcel", columns, (0, 1), (0, 2), identity="USING INDEX by_code")
    spec = pg.pipeline(lake.sink, pg.table("parcel", primaryKey=["code"]))
    tenon.once(spec)
    pg.run("UPDATE parcel SET code = 3 WHERE code = 1", "DELETE FROM parcel WHERE code = 2")
    tenon.once(spec)
    assert lake.rows("parcel") == [(0, 3)]


@on_one_version
def test_without_the_full_identity_an_appended_delete_has_only_its_key(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create("parcel", "id int PRIMARY KEY, n int NOT NULL", (1, 7), identity="DEFAULT")
    spec = pg.pipeline(lake.sink, pg.table("parcel", writeMode="append"))
    tenon.once(spec)
    pg.run("DELETE FROM parcel")
    tenon.once(spec)
    lake.assert_rows("parcel", [(1, 7, "insert"), (1, None, "delete")])


def test_an_update_that_lacks_a_value_stops_the_run_even_if_the_identity_is_back(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create("note", "id int PRIMARY KEY, n int, body text", (1, 0, LONG))
    spec = pg.pipeline(lake.sink, pg.table("note", **APPEND))
    tenon.once(spec)
    pg.run(
        "ALTER TABLE note REPLICA IDENTITY DEFAULT",
        "UPDATE note SET n = 1",
        f"ALTER TABLE note {FULL}",
    )
    for _ in range(2):
        assert FULL in tenon.once(spec, REFUSED).errors
    assert lake.rows("note") == [(1, 0, LONG, "insert")]


@running_and_stopped
def test_a_long_column_that_is_added_later_stops_an_append_target(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    pg.create_parcels((1, 7))
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("parcel", **APPEND))
    pg.run(
        "ALTER TABLE parcel ADD body text",
        f"UPDATE parcel SET body = '{LONG}'",
        "UPDATE parcel SET depot_id = 8",
    )
    pipeline.assert_stops(FULL)
    assert (8,) not in lake.rows("parcel", "depot_id")


def test_to_append_every_partition_needs_the_full_identity_and_a_new_one_without_it_stops_the_run(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_partitioned(pg, "parcel", "text")
    pg.insert("parcel", (1, 0, LONG), (11, 0, LONG))
    spec = pg.pipeline(lake.sink, pg.table("parcel", **APPEND))
    run_printed_statements(pg, refusal(tenon, spec, FULL, "parcel_low", "parcel_deep"))
    tenon.once(spec)
    run = follow(tenon, pg, spec)
    expected = pg.rows("SELECT *, 'insert' FROM parcel")
    expected = ordered(expected + pg.query("UPDATE parcel SET n = 1 RETURNING *, 'update'"))
    run.wait_for(lambda: lake.rows("parcel"), expected)

    pg.run("CREATE TABLE high PARTITION OF parcel DEFAULT")
    with pg.connection.transaction():
        pg.insert("parcel", (21, 0, LONG))
        pg.run("UPDATE parcel SET n = 2 WHERE id = 21")
    assert FULL in run.finish(REFUSED).errors
    assert lake.rows("parcel") == expected
