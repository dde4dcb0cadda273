"""A renamed label changes rows that the log says nothing about."""

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.specs import ZONE

from .pipeline import COPYING_AGAIN, Pipeline, repaired, running_and_stopped, stopped_and_running

TYPES = (
    "CREATE TYPE mood AS ENUM ('sad', 'glad', 'calm')",
    "CREATE DOMAIN temper AS mood",
    "CREATE DOMAIN tempers AS temper[]",
)
RENAME = "ALTER TYPE mood RENAME VALUE '{}' TO '{}'".format
SCALARS, ARRAYS = ("sad", "glad"), ("{sad,NULL,glad}", "{calm}")
USES = {
    "scalar": ("id int PRIMARY KEY, v mood", SCALARS, "text"),
    "in_array": ("id int PRIMARY KEY, v mood[]", ARRAYS, "text[]"),
    "in_domain": ("id int PRIMARY KEY, v temper", SCALARS, "text"),
    "in_nested_domains": ("id int PRIMARY KEY, v tempers", ARRAYS, "text[]"),
    "as_key": ("id int, v mood PRIMARY KEY", SCALARS, "text"),
}


@running_and_stopped
def test_an_upsert_target_gets_a_renamed_label_wherever_the_type_is_used(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    pg.run(*TYPES)
    for name, (columns, values, _) in USES.items():
        pg.create(name, columns, *enumerate(values))
    pipeline = Pipeline(tenon, pg, lake, moment, *map(pg.table, USES))
    queries = {name: f"SELECT id, v::{kind} FROM {name}" for name, (_, _, kind) in USES.items()}
    pg.run(RENAME("sad", "blue"))
    pipeline.assert_selects(queries)
    # The set of labels stays the same.
    with pg.connection.transaction():
        pg.run(RENAME("blue", "spare"), RENAME("glad", "blue"), RENAME("spare", "glad"))
    pipeline.assert_selects(queries)


@stopped_and_running
def test_a_followed_table_gets_a_renamed_label_and_an_append_target_keeps_the_old_one(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    pg.run(*TYPES)
    pg.create("depot", "id bigint PRIMARY KEY, zone mood", (7, "sad"), (8, "glad"))
    pg.create_parcels((1, 7), (2, 8))
    tables = pg.table("parcel", repaired("depot")), pg.table("depot", writeMode="append")
    pipeline = Pipeline(tenon, pg, lake, moment, *tables)
    history = pg.rows("SELECT *, 'insert' FROM depot")
    pg.run(RENAME("sad", "blue"))
    history += pg.query("INSERT INTO depot VALUES (9, 'blue') RETURNING *, 'insert'")
    joined = f'SELECT p.*, zone AS "{ZONE}" FROM parcel p JOIN depot d ON d.id = depot_id'
    pipeline.assert_selects({"parcel": joined})
    pipeline.finish()
    lake.assert_rows("depot", history)


@running_and_stopped
def test_a_new_label_causes_no_copy(tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str) -> None:
    pg.run(*TYPES)
    pg.create("parcel", "id int PRIMARY KEY, v mood", *enumerate(SCALARS))
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("parcel"))
    pg.run(
        "ALTER TYPE mood ADD VALUE 'last'",
        "ALTER TYPE mood ADD VALUE 'first' BEFORE 'sad'",
        "INSERT INTO parcel VALUES (2, 'first'), (3, 'last')",
    )
    pipeline.assert_equal("parcel")
    assert COPYING_AGAIN not in pipeline.finish()
