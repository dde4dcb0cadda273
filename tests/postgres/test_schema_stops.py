"""A change that Tenon cannot follow stops the run by name, and the position never passes it."""

import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import FAILED, REFUSED, Tenon
from support.specs import step

from .actions import follow, on_one_version
from .pipeline import running_and_stopped

ALTER = "ALTER TABLE parcel"
STOPS = {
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
@running_and_stopped
def test_the_change_stops_this_run_and_the_next(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str, case: str
) -> None:
    word, statement = STOPS[case]
    pg.create_depots((7, "north"))
    pg.create("parcel", "serial serial PRIMARY KEY, depot_id int", (0, 7))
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
