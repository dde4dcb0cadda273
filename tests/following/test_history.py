"""A backlog keeps to its own time through changes of the followed table and of its mirror."""

import pytest

from support.database import MYSQL
from support.lake import Lake
from support.process import FAILED, Tenon
from support.specs import ZONE, Spec

from .network import POSTGRES, Source, followed, on, pipeline, start

MIRROR = "parcel__depot"


def parcels(source: Source, lake: Lake, **settings: object) -> Spec:
    return pipeline(source, lake.sink, source.table("parcel", followed(**settings)))


@pytest.fixture
def copied(tenon: Tenon, source: Source, lake: Lake) -> Spec:
    """Has parcel 1 in the north, and a second depot that nothing changes."""
    source.create_parcels((1, 7))
    source.create_depots((7, "north"), (8, "west"))
    spec = parcels(source, lake)
    tenon.once(spec)
    return spec


@on(MYSQL, POSTGRES)
@pytest.mark.parametrize("is_running", [True, False], ids=["seen by a run", "while stopped"])
def test_a_renamed_column_keeps_its_history(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec, is_running: bool
) -> None:
    run = start(tenon, copied) if is_running else None
    source.run(
        "UPDATE depot SET zone = 'south' WHERE id = 7",
        "INSERT INTO parcel VALUES (2, 7)",
        "ALTER TABLE depot RENAME COLUMN zone TO area",
        "INSERT INTO parcel VALUES (3, 7)",
        "UPDATE depot SET area = 'east' WHERE id = 7",
    )
    if run:
        assert "which a step takes from it" in run.finish(FAILED).errors
    renamed = parcels(source, lake, select=["area"])
    tenon.once(renamed)
    source.insert("parcel", (4, 7), (5, 8))
    tenon.once(renamed)
    zones = ["north", "south", "south", "east", "west"]
    lake.assert_rows("parcel", list(enumerate(zones, 1)), "id", "depot.area")
    assert ZONE not in lake.types("parcel")


@on(MYSQL, POSTGRES)
def test_so_do_the_others_when_one_is_added_and_selected_within_the_backlog(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec
) -> None:
    source.run(
        "INSERT INTO parcel VALUES (2, 7)",
        "ALTER TABLE depot ADD COLUMN size INT DEFAULT 3",
        "INSERT INTO parcel VALUES (3, 7)",
        "UPDATE depot SET zone = 'east' WHERE id = 7",
    )
    wider = parcels(source, lake, select=["zone", "size"])
    tenon.once(wider)
    source.insert("parcel", (4, 7), (5, 8))
    tenon.once(wider)
    zones = ["north", "north", "north", "east", "west"]
    expected = [(n, zone, 3) for n, zone in enumerate(zones, 1)]
    lake.assert_rows("parcel", expected, "id", ZONE, "depot.size")


@on(MYSQL)
@pytest.mark.parametrize("shadow", ["_depot_gho", "_depot_new"])
def test_an_online_schema_change_keeps_the_history_and_is_copied_afterwards(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec, shadow: str
) -> None:
    source.run(
        f"CREATE TABLE {shadow} LIKE depot",
        f"ALTER TABLE {shadow} ADD COLUMN size INT",
        f"INSERT INTO {shadow} (id, zone) SELECT id, zone FROM depot WHERE id = 7",
        f"RENAME TABLE depot TO old, {shadow} TO depot",
        "INSERT INTO parcel VALUES (2, 7)",
        "UPDATE depot SET zone = 'east'",
    )
    assert "warning" not in tenon.once(copied).stderr
    source.insert("parcel", (3, 7), (4, 8))
    tenon.once(copied)
    lake.assert_rows("parcel", list(enumerate(["north", "north", "east", None], 1)), "id", ZONE)


@on(MYSQL)
def test_a_target_that_is_rolled_back_needs_its_mirror_rolled_back_too(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec
) -> None:
    heads = {name: lake.head(name) for name in ("parcel", MIRROR)}
    source.run("INSERT INTO parcel VALUES (2, 7)", "UPDATE depot SET zone = 'east'")
    tenon.once(copied)
    lake.table("parcel").manage_snapshots().rollback_to_snapshot(heads["parcel"]).commit()
    assert "its mirror is newer" in tenon.once(copied, FAILED).errors
    assert lake.rows("parcel", "id") == [(1,)]
    lake.table(MIRROR).manage_snapshots().rollback_to_snapshot(heads[MIRROR]).commit()
    tenon.once(copied)
    lake.assert_rows("parcel", [(1, "north"), (2, "north")], "id", ZONE)


@on(MYSQL, POSTGRES)
def test_a_column_that_left_the_table_and_the_spec_costs_the_others_no_history(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    source.create_parcels((1, 7))
    source.create("depot", "id INT PRIMARY KEY, size INT, zone VARCHAR(9)", (7, 3, "north"))
    tenon.once(parcels(source, lake, select=["zone", "size"]))
    source.run(
        "ALTER TABLE depot DROP COLUMN size",
        "INSERT INTO parcel VALUES (2, 7)",
        "UPDATE depot SET zone = 'east'",
        "INSERT INTO parcel VALUES (3, 7)",
    )
    assert "warning" not in tenon.once(parcels(source, lake)).stderr
    lake.assert_rows("parcel", [(1, 7, "north"), (2, 7, "north"), (3, 7, "east")])


@on(MYSQL, POSTGRES)
def test_a_backlog_keeps_its_values_when_both_tables_are_copied_behind_it(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec
) -> None:
    source.run(
        "INSERT INTO parcel VALUES (2, 7)",
        "UPDATE depot SET zone = 'east' WHERE id = 7",
        "ALTER TABLE depot ADD COLUMN size INT DEFAULT 3",
        "ALTER TABLE parcel ADD COLUMN gift INT DEFAULT 1",
    )
    tenon.once(parcels(source, lake, select=["zone", "size"]))
    lake.assert_rows("parcel", [(1, 1, "north"), (2, 1, "north")], "id", "gift", ZONE)
