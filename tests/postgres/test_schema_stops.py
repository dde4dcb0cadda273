"""A change that Tenon cannot follow stops the run by name, and the position never passes it."""

import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import FAILED, REFUSED, Tenon
from support.specs import step

from .actions import NEWEST, OLDEST, follow, on_one_version, resync

ALTER = "ALTER TABLE parcel"
RESYNC_SUFFICES = {
    "long to int": ("weight", f"{ALTER} ALTER weight TYPE int"),
    "long to string": ("weight", f"{ALTER} ALTER weight TYPE text"),
    "another scale": ("price", f"{ALTER} ALTER price TYPE numeric(9, 3)"),
    "key renamed": ("serial", f"{ALTER} RENAME serial TO number"),
    "another key": ("weight", f"{ALTER} DROP CONSTRAINT parcel_pkey, ADD PRIMARY KEY (weight)"),
    "table replaced": (
        "parcel",
        f"""CREATE TABLE shadow (LIKE parcel INCLUDING ALL);
        ALTER TABLE shadow REPLICA IDENTITY FULL;
        {ALTER} RENAME TO retired;
        ALTER TABLE shadow RENAME TO parcel""",
    ),
}
STOPS = RESYNC_SUFFICES | {
    "key dropped": ("serial", f"{ALTER} DROP serial"),
    "join column dropped": ("depot_id", f"{ALTER} DROP depot_id"),
    "join column renamed": ("depot_id", f"{ALTER} RENAME depot_id TO hub_id"),
    "name of a step's column": ("depot.zone", f'{ALTER} ADD "depot.zone" int'),
    "name of a metadata column": ("origin", f"{ALTER} ADD origin int"),
    "table dropped": ("parcel", "DROP TABLE parcel"),
    "table renamed": ("parcel", f"{ALTER} RENAME TO retired"),
}
"""Each with a word that its error must have."""


@pytest.mark.parametrize("case", STOPS)
@pytest.mark.parametrize(("version", "moment"), [(OLDEST, "running"), (NEWEST, "stopped")])
def test_the_change_stops_this_run_and_the_next(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str, case: str
) -> None:
    word, statement = STOPS[case]
    pg.create_depots((7, "north"))
    pg.create(
        "parcel",
        "serial serial PRIMARY KEY, depot_id int, weight bigserial, price numeric(8, 2)",
        (0, 7, 0, 1),
    )
    metadata = [{"from": "source_table", "as": "origin"}]
    spec = pg.pipeline(lake.sink, pg.table("parcel", step(pg.reference()), metadata=metadata))
    tenon.once(spec)
    before = lake.types("parcel"), lake.rows("parcel")

    run = follow(tenon, pg, spec) if moment == "running" else None
    pg.run(statement)
    if case != "table dropped":
        table = "retired" if case == "table renamed" else "parcel"
        pg.run(f"INSERT INTO {table} DEFAULT VALUES")
    assert word in (run.finish(REFUSED) if run else tenon.once(spec, REFUSED)).errors
    tenon.once(spec, REFUSED)
    assert (lake.types("parcel"), lake.rows("parcel")) == before

    if case in RESYNC_SUFFICES:
        pg.publish("public.parcel")
        resync(tenon, spec)
        tenon.once(spec)
        key = "number" if case == "key renamed" else "serial"
        source = pg.rows(f"SELECT {key}, depot_id, weight, price FROM parcel")
        lake.assert_rows("parcel", source, key, "depot_id", "weight", "price")


def test_a_type_that_changed_and_changed_back_while_stopped_is_not_misread(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create("parcel", "id int PRIMARY KEY, weight int", (1, 10))
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    tenon.once(spec)
    pg.run(
        f"{ALTER} ALTER weight TYPE real",
        "INSERT INTO parcel VALUES (2, 2.5)",
        f"{ALTER} ALTER weight TYPE int",
    )
    errors = tenon.once(spec, FAILED).errors
    assert all(word in errors for word in ("weight", "tenon resync"))
    assert lake.rows("parcel") == [(1, 10)]


@on_one_version
def test_a_new_column_stops_csv_on_standard_output(tenon: Tenon, pg: PgDatabase) -> None:
    pg.create_parcels((1, 7))
    sink = {"type": "file", "format": "csv", "commitInterval": "100ms"}
    run = tenon.start(pg.pipeline(sink, pg.table("parcel", target="-")))
    expected = "id,depot_id,_op\n1,7,insert\n"
    run.wait_for(lambda: run.stdout, expected)
    pg.run(f"{ALTER} ADD weight int", "INSERT INTO parcel VALUES (2, 8, 9)")
    assert "column" in run.finish(FAILED).errors
    assert run.stdout == expected
