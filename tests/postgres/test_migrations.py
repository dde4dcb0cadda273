"""A migration that a target cannot take as it is needs no manual step."""

from dataclasses import dataclass

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.specs import ZONE, step
from support.valve import Valve

from .actions import HALF, PADDED_ROWS, create_padded, on_one_version, run_printed_statements
from .changes import target_columns
from .pipeline import Pipeline, repaired, running_and_stopped, stopped_and_running


@dataclass(frozen=True)
class Retype:
    """Of the column `v`. `value` is an expression of the number `n`, and suits both types."""

    old: str
    new: str
    iceberg: tuple[str, str]
    value: str = "n"


DAY = "timestamp '2031-03-04 09:00' + n * interval '1 day'"
RETYPES = {
    "narrower": Retype("bigint", "int", ("long", "int")),
    "int_to_text": Retype("int", "text", ("int", "string")),
    "another_scale": Retype(
        "numeric(8, 2)", "numeric(9, 3)", ("decimal(8,2)", "decimal(9,3)"), "n / 7.0"
    ),
    "time_zone_added": Retype("timestamp", "timestamptz", ("timestamp", "timestamptz"), DAY),
    "date_to_timestamp": Retype("date", "timestamp", ("date", "timestamp"), DAY),
    "varchar_to_uuid": Retype("varchar(36)", "uuid", ("string", "uuid"), "md5(n::text)::uuid"),
}
ALTER = "ALTER TABLE {t}"
SWAP = [
    "CREATE TABLE {t}_next (LIKE {t} INCLUDING ALL)",
    "INSERT INTO {t}_next SELECT * FROM {t} WHERE serial <> 2",
    f"{ALTER} RENAME TO {{t}}_retired",
    "ALTER TABLE {t}_next RENAME TO {t}",
]
OWN = f"{ALTER} OWNER TO {{user}}"
MIGRATIONS = {
    "column_retyped": [f"{ALTER} ALTER v TYPE text"],
    "key_renamed": [f"{ALTER} RENAME serial TO number"],
    "key_retyped": [f"{ALTER} ALTER serial TYPE numeric(9)"],
    "another_key": [f"{ALTER} DROP CONSTRAINT {{t}}_pkey, ADD PRIMARY KEY (v)"],
    "wider_key": [f"{ALTER} DROP CONSTRAINT {{t}}_pkey, ADD PRIMARY KEY (serial, v)"],
    "join_column_retyped": [f"{ALTER} ALTER depot_id TYPE int"],
    "swapped": [*SWAP, OWN],
    "dropped_and_created": [
        "DROP TABLE {t}",
        "CREATE TABLE {t} (serial int PRIMARY KEY, v bigint, depot_id bigint, extra int)",
        "INSERT INTO {t} VALUES (1, 11, 7, 0), (3, 31, 9, 0)",
        OWN,
    ],
}
"""Of a table that `create_numbered` has made."""


def create_numbered(pg: PgDatabase, *names: str) -> None:
    rows = (1, 10, 7), (2, 20, 8), (3, 30, 9)
    for name in names:
        columns = "serial int PRIMARY KEY, v int, depot_id bigint"
        pg.create(name, columns, *rows, identity="DEFAULT")


def migrate(pg: PgDatabase, name: str, *statements: str) -> None:
    with pg.connection.transaction():
        pg.run(*(statement.format(t=name, user=pg.user) for statement in statements))


@running_and_stopped
def test_a_retyped_column_is_replaced_in_an_upsert_target_and_is_a_new_one_in_an_append_target(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    def insert(name: str, number: int) -> object:
        row = f"SELECT n, {RETYPES[name].value} FROM (VALUES ({number})) AS one (n)"
        return pg.query(f"INSERT INTO {name} {row} RETURNING v")[0][0]

    copied = {}
    for name, retype in RETYPES.items():
        pg.create(name, f"id int PRIMARY KEY, v {retype.old}")
        copied[name] = insert(name, 1)
    appended = (pg.table(name, target=f"{name}_log", writeMode="append") for name in RETYPES)
    pipeline = Pipeline(tenon, pg, lake, moment, *map(pg.table, RETYPES), *appended)

    # The zone gives each old value of `time_zone_added` another number.
    pg.run("SET TimeZone = 'Asia/Kolkata'")
    histories = {}
    for name, retype in RETYPES.items():
        before = insert(name, 2)
        pg.run(f"ALTER TABLE {name} ALTER v TYPE {retype.new} USING v::{retype.new}")
        after = insert(name, 3)
        histories[f"{name}_log"] = {
            "v_dropped_N": (retype.iceberg[0], [copied[name], before, None]),
            "v": (retype.iceberg[1], [None, None, after]),
        }
        if name == "narrower":
            # The column holds every value of the new type, so it goes on.
            histories[f"{name}_log"] = {"v": ("long", [copied[name], before, after])}
    pipeline.assert_reaches(lambda name: target_columns(lake, name), histories)
    pipeline.assert_equal(*RETYPES)
    types = {name: lake.types(name)["v"] for name in RETYPES}
    assert types == {name: retype.iceberg[1] for name, retype in RETYPES.items()}


@stopped_and_running
def test_an_upsert_target_follows_another_key_or_table_and_keeps_the_joins_of_their_time(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_numbered(pg, *MIGRATIONS)
    pg.create_depots((7, "north"), (8, "south"), (9, "east"))
    pg.allow_publishing()
    tables = (pg.table(name, step(pg.reference())) for name in MIGRATIONS)
    pipeline = Pipeline(tenon, pg, lake, "stopped", *tables)
    pg.run("CREATE TABLE as_joined AS TABLE depot", "UPDATE depot SET zone = 'moved'")
    pg.run("INSERT INTO depot VALUES (6, 'new')", "INSERT INTO as_joined VALUES (6, 'new')")
    if moment == "running":
        pipeline.start()
    joined = f'SELECT t.*, zone AS "{ZONE}" FROM {{}} t JOIN as_joined d ON d.id = depot_id'
    queries = {name: joined.format(name) for name in MIGRATIONS}

    for name, statements in MIGRATIONS.items():
        migrate(pg, name, *statements)
        pg.run(f"INSERT INTO {name} VALUES (4, 40, 6), (5, 50, 6)")
    pipeline.assert_selects(queries)

    # These find their rows only by the new keys.
    pg.run("INSERT INTO another_key VALUES (4, 41, 6)", "INSERT INTO wider_key VALUES (4, 41, 6)")
    pg.run(*(f"DELETE FROM {name} WHERE v = '50'" for name in MIGRATIONS))
    pipeline.assert_selects(queries)


@running_and_stopped
def test_a_followed_table_takes_the_same_migrations(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_numbered(pg, *MIGRATIONS)
    pg.create_parcels((1, 7), (2, 8), (3, 6))
    pg.allow_publishing()
    taken = {"on": {"depot_id": "depot_id"}, "select": ["v"]}
    tables = (pg.table("parcel", repaired(name, **taken), target=name) for name in MIGRATIONS)
    pipeline = Pipeline(tenon, pg, lake, moment, *tables)
    for name, statements in MIGRATIONS.items():
        migrate(pg, name, *statements)
        pg.run(f"INSERT INTO {name} VALUES (4, 40, 6)")
    pg.insert("parcel", (4, 9))
    joined = 'SELECT p.*, v AS "depot.v" FROM parcel p LEFT JOIN {} USING (depot_id)'
    pipeline.assert_selects({name: joined.format(name) for name in MIGRATIONS})


@on_one_version
def test_readers_see_the_old_rows_until_the_new_are_whole_even_after_a_crash(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_padded(pg, "parcel")
    pipeline = Pipeline(tenon, pg, lake, "stopped", pg.table("parcel"), chunkRows=50)
    old = pg.rows("SELECT id, version FROM parcel")
    earlier = {snapshot.snapshot_id for snapshot in lake.snapshots("parcel")}
    pg.run("ALTER TABLE parcel ALTER version TYPE text USING 'v' || id")
    with Valve(pg.server, budget=HALF) as valve:
        source = pipeline.spec["source"] | {"uri": valve.route(pg.uri)}
        run = tenon.start(pipeline.spec | {"source": source})
        run.wait_until(valve.is_holding, "half of the copy")
        lake.assert_rows("parcel", old, "id", "version")
        run.kill()
    lake.assert_rows("parcel", old, "id", "version")

    pipeline.assert_equal("parcel")
    for snapshot in {snapshot.snapshot_id for snapshot in lake.snapshots("parcel")} - earlier:
        versions = [record["version"] for record in lake.records("parcel", snapshot)]
        assert len(versions) == PADDED_ROWS
        assert {type(version) for version in versions} in ({int}, {str})


@on_one_version
def test_a_type_that_changed_and_changed_back_while_stopped_is_not_misread(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create("parcel", "id int PRIMARY KEY, weight int", (1, 10))
    pipeline = Pipeline(tenon, pg, lake, "stopped", pg.table("parcel"))
    pg.run(
        "ALTER TABLE parcel ALTER weight TYPE real",
        "INSERT INTO parcel VALUES (2, 2.5)",
        "ALTER TABLE parcel ALTER weight TYPE int",
    )
    pipeline.assert_equal("parcel")
    assert lake.types("parcel")["weight"] == "int"


@on_one_version
def test_a_new_table_that_tenon_may_not_publish_is_followed_once_its_owner_has(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_numbered(pg, "parcel")
    pipeline = Pipeline(tenon, pg, lake, "running", pg.table("parcel"))
    migrate(pg, "parcel", *SWAP)
    run_printed_statements(pg, pipeline.assert_stops("parcel", "ALTER PUBLICATION"))
    pipeline.assert_equal("parcel")
