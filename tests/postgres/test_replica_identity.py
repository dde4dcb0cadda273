"""No update or delete lands incomplete: a table that would log too little is refused."""

import random

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import REFUSED, Tenon

from .actions import follow, on_one_version, on_versions_in_turn, refusal, run_printed_statements

FULL = "REPLICA IDENTITY FULL"
LONG = random.Random(0).randbytes(10_000).hex()
"""Does not compress enough to stay in its row."""


def test_a_value_stored_out_of_line_survives_updates_of_other_columns(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    def source() -> list[tuple[object, ...]]:
        return pg.rows("SELECT * FROM note")

    pg.create("note", "id int PRIMARY KEY, n int, body text", (1, 0, LONG), (2, 0, LONG))
    spec = pg.pipeline(lake.sink, pg.table("note"))
    tenon.once(spec)
    run = follow(tenon, pg, spec)
    with pg.connection.transaction():
        pg.insert("note", (3, 0, LONG))
        pg.run("UPDATE note SET n = 1")
    run.wait_for(lambda: lake.rows("note"), source())
    pg.run("UPDATE note SET n = 2", "UPDATE note SET body = NULL WHERE id = 2")
    run.wait_for(lambda: lake.rows("note"), source())
    run.stop()
    pg.run("UPDATE note SET n = 3", "UPDATE note SET id = 9 WHERE id = 3")
    tenon.once(spec)
    lake.assert_rows("note", [(1, 3, LONG), (2, 3, None), (9, 3, LONG)])


NEEDS_FULL = {
    "out of line": ("id int PRIMARY KEY, n int, body jsonb", "DEFAULT", {}),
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
def test_the_default_identity_is_enough_when_long_columns_are_filtered_out(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create("note", "id int PRIMARY KEY, body text, n int", (1, LONG, 0), identity="DEFAULT")
    spec = pg.pipeline(lake.sink, pg.table("note", columnFilter=["id", "n"]))
    tenon.once(spec)
    pg.run("UPDATE note SET n = 1")
    tenon.once(spec)
    assert lake.rows("note") == [(1, 1)]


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
    spec = pg.pipeline(lake.sink, pg.table("note"))
    tenon.once(spec)
    pg.run(
        "ALTER TABLE note REPLICA IDENTITY DEFAULT",
        "UPDATE note SET n = 1",
        f"ALTER TABLE note {FULL}",
    )
    for _ in range(2):
        assert FULL in tenon.once(spec, REFUSED).errors
    assert lake.rows("note") == [(1, 0, LONG)]
