"""What an event sees of a followed table, and what becomes of that table's mirror."""

import pytest

from support.database import MYSQL
from support.faulty_catalog import FaultyCatalog
from support.lake import Lake
from support.process import BAD_SPEC, FAILED, Tenon
from support.specs import ZONE, Spec, from_files, step, table
from testbed import RestCatalog

from .network import POSTGRES, Source, followed, on, pipeline, start

MIRROR = "parcel__depot"


def history(source: Source, lake: Lake, *steps: Spec) -> Spec:
    parcels = source.table("parcel", *(steps or [followed()]), writeMode="append")
    return pipeline(source, lake.sink, parcels)


@pytest.fixture
def copied(tenon: Tenon, source: Source, lake: Lake) -> Spec:
    """Has appended parcel 1, of depot 7 in the north."""
    source.create_parcels((1, 7))
    source.create_depots((7, "north"))
    spec = history(source, lake)
    tenon.once(spec)
    return spec


def test_a_backlog_sees_the_table_as_each_transaction_left_it(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec
) -> None:
    source.run(
        *(
            "BEGIN",
            "INSERT INTO parcel VALUES (2, 8)",
            "INSERT INTO depot VALUES (8, 'new')",
            "COMMIT",
        ),
        "UPDATE depot SET zone = 'south' WHERE id = 7",
        "INSERT INTO parcel VALUES (3, 7)",
        "UPDATE depot SET zone = 'east' WHERE id = 7",
        *("BEGIN", "INSERT INTO parcel VALUES (4, 8)", "DELETE FROM depot WHERE id = 8", "COMMIT"),
        "INSERT INTO parcel VALUES (5, 7)",
        "TRUNCATE depot",
        "INSERT INTO parcel VALUES (6, 7)",
        "INSERT INTO depot VALUES (7, 'again')",
    )
    tenon.once(copied)
    source.insert("parcel", (7, 7))
    run = tenon.once(copied)
    zones = ["north", "new", "south", None, "east", None, "again"]
    lake.assert_rows("parcel", list(enumerate(zones, 1)), "id", ZONE)
    assert "snapshotting" not in run.stderr


@on(MYSQL, POSTGRES)
def test_a_transaction_too_large_for_memory_still_sees_its_own_last_change(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    source.create("parcel", "id INT PRIMARY KEY, depot_id BIGINT, note VARCHAR(1000)")
    source.create_depots()
    source.create("digit", "n INT", *((n,) for n in range(200)))
    spec = history(source, lake)
    tenon.once(spec)
    source.run(
        "BEGIN",
        "INSERT INTO parcel SELECT a.n * 200 + b.n, 7, repeat('x', 500) FROM digit a, digit b",
        "INSERT INTO depot VALUES (7, 'last')",
        "COMMIT",
        "UPDATE depot SET zone = 'later'",
    )
    tenon.once(spec)
    expected = [(n, "x" * 500, "last") for n in range(40_000)]
    assert lake.rows("parcel", "id", "note", ZONE) == expected


@on(MYSQL, POSTGRES)
def test_a_key_that_many_rows_share_is_there_until_the_last_goes(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    source.create_parcels((1, 7), (2, 7), (3, 8))
    source.create_depots((7, "north"), (8, "south"), (9, "east"))
    used = followed("parcel", table="used", on={"id": "depot_id"}, joinType="left semi")
    spec = pipeline(source, lake.sink, source.table("depot", used | {"onChange": "repair"}))
    run = start(tenon, spec)
    run.wait_for(lambda: lake.rows("depot", "id"), [(7,), (8,)])
    source.run("DELETE FROM parcel WHERE id = 2", "UPDATE parcel SET depot_id = 9 WHERE id = 3")
    run.wait_for(lambda: lake.rows("depot", "id"), [(7,), (9,)])
    source.run("DELETE FROM parcel WHERE id = 1")
    run.wait_for(lambda: lake.rows("depot", "id"), [(9,)])


@on(MYSQL, POSTGRES)
def test_a_table_can_follow_itself(tenon: Tenon, source: Source, lake: Lake) -> None:
    source.create(
        "depot", "id INT PRIMARY KEY, zone VARCHAR(9), hub INT", (1, "a", None), (2, "b", 1)
    )
    hub = followed(table="hub", on={"hub": "id"}, onChange="repair")
    spec = pipeline(source, lake.sink, source.table("depot", hub))
    tenon.once(spec)
    source.run("UPDATE depot SET zone = 'c', hub = 2 WHERE id = 1")
    tenon.once(spec)
    lake.assert_rows("depot", [(1, "b"), (2, "c")], "id", "hub.zone")


@pytest.mark.parametrize("lake", ["open_catalog"], indirect=True)
def test_a_mirror_whose_commit_failed_catches_up_from_the_log(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec, open_catalog: RestCatalog
) -> None:
    # Between two transactions a commit could fall, and end the run early.
    source.run(
        "BEGIN", "UPDATE depot SET zone = 'south'", "INSERT INTO parcel VALUES (2, 7)", "COMMIT"
    )
    with FaultyCatalog(open_catalog) as relay:
        relay.chosen = f"/{MIRROR} HTTP/1.1\n{{"  # A request with a body.
        # The first commit of a run only claims the table.
        relay.faults += [lambda forward: forward(), *[lambda _: (400, b"")] * 5]
        tenon.once(copied | {"sink": lake.sink | {"uri": relay.uri}}, FAILED)
    assert lake.rows("parcel", "id") == [(1,), (2,)]
    assert lake.rows(MIRROR) == [(7, "north")]

    source.run("INSERT INTO parcel VALUES (3, 7)", "UPDATE depot SET zone = 'east'")
    run = tenon.once(copied)
    assert "snapshotting" not in run.stderr
    assert "mirror is missing" not in run.stderr
    lake.assert_rows("parcel", [(1, "north"), (2, "south"), (3, "south")], "id", ZONE)


@on(MYSQL, POSTGRES)
def test_a_lost_mirror_is_copied_again(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec
) -> None:
    lake.catalog().drop_table((lake.namespace, MIRROR))
    source.insert("parcel", (2, 7))
    assert "its mirror is missing" in tenon.once(copied).stderr
    lake.assert_rows("parcel", [(1, "north"), (2, "north")], "id", ZONE)
    assert "its mirror is missing" not in tenon.once(copied).stderr


@on(MYSQL, POSTGRES)
def test_a_resync_copies_the_mirror_too(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec
) -> None:
    source.run(
        "DELETE FROM depot",
        "INSERT INTO depot VALUES (8, 'south')",
        "UPDATE parcel SET depot_id = 8",
    )
    tenon.resync(copied, f"{lake.namespace}.parcel")
    tenon.once(copied)
    lake.assert_rows("parcel", [(1, "south")], "id", ZONE)
    lake.assert_rows(MIRROR, [(8, "south")])


@on(MYSQL, POSTGRES)
def test_a_column_that_select_gains_is_copied(tenon: Tenon, source: Source, lake: Lake) -> None:
    source.create_parcels((1, 7))
    source.create("depot", "id BIGINT PRIMARY KEY, zone VARCHAR(9), size INT", (7, "north", 3))
    for select in (["zone"], ["zone", "size"]):
        parcels = source.table("parcel", followed(select=select, onChange="repair"))
        tenon.once(pipeline(source, lake.sink, parcels))
        assert list(lake.types(MIRROR)) == ["id", *select]
    lake.assert_rows("parcel", [(1, 7, "north", 3)])


@on(MYSQL, POSTGRES)
def test_other_columns_come_and_go_and_a_selected_one_stops_the_run(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec
) -> None:
    run = start(tenon, copied)
    source.run(
        "ALTER TABLE depot ADD COLUMN size INT DEFAULT 3",
        "ALTER TABLE parcel ADD COLUMN weight INT",
        "UPDATE depot SET zone = 'south'",
        "INSERT INTO parcel VALUES (2, 7, 5)",
    )
    expected = [(1, None, "north"), (2, 5, "south")]
    run.wait_for(
        lambda: "weight" in lake.types("parcel") and lake.rows("parcel", "id", "weight", ZONE),
        expected,
    )
    source.run("ALTER TABLE depot RENAME COLUMN zone TO area")
    assert "`zone`, which a step takes from it, was dropped" in run.finish(FAILED).errors
    source.insert("parcel", (3, 7, 6))
    tenon.once(history(source, lake, followed(select=["area"], **{"as": {"depot.area": ZONE}})))
    lake.assert_rows("parcel", [*expected, (3, 6, "south")], "id", "weight", ZONE)


@on(MYSQL, POSTGRES)
def test_a_backlog_has_values_for_a_column_that_was_renamed_within_it(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec
) -> None:
    source.run(
        "INSERT INTO parcel VALUES (2, 7)",
        "ALTER TABLE depot RENAME COLUMN zone TO area",
        "INSERT INTO parcel VALUES (3, 7)",
    )
    renamed = history(source, lake, followed(select=["area"], **{"as": {"depot.area": ZONE}}))
    tenon.once(renamed)
    lake.assert_rows("parcel", [(n, "north") for n in (1, 2, 3)], "id", ZONE)


@on(MYSQL)
def test_in_a_backlog_the_events_after_a_swap_see_the_new_table(
    tenon: Tenon, source: Source, lake: Lake, copied: Spec
) -> None:
    source.insert("parcel", (2, 7))
    source.create("fresh", "id BIGINT PRIMARY KEY, zone VARCHAR(20)", (8, "south"))
    source.run(
        "RENAME TABLE depot TO old, fresh TO depot", "INSERT INTO parcel VALUES (3, 7), (4, 8)"
    )
    tenon.once(copied)
    lake.assert_rows("parcel", list(enumerate(["north", "north", None, "south"], 1)), "id", ZONE)


@on(MYSQL)
def test_a_value_that_outgrows_its_planned_type_lands_with_no_new_start(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    source.create_parcels()
    source.create("depot", "id BIGINT PRIMARY KEY, zone INT", (7, 1))
    spec = history(source, lake)
    run = start(tenon, spec)
    source.run("ALTER TABLE depot MODIFY zone BIGINT", "UPDATE depot SET zone = 2")
    source.insert("parcel", (1, 7))
    run.wait_for(lambda: lake.rows("parcel", "id", ZONE), [(1, 2)])
    source.run("UPDATE depot SET zone = 5000000000", "INSERT INTO parcel VALUES (2, 7)")
    run.wait_for(lambda: lake.rows("parcel", "id", ZONE), [(1, 2), (2, 5_000_000_000)])
    run.stop()


@on(MYSQL)
def test_a_table_that_is_swapped_in_is_copied(tenon: Tenon, source: Source, lake: Lake) -> None:
    source.create_parcels((1, 7), (2, 8))
    source.create_depots((7, "north"))
    run = start(
        tenon, pipeline(source, lake.sink, source.table("parcel", followed(onChange="repair")))
    )
    source.create("fresh", "id BIGINT PRIMARY KEY, zone VARCHAR(20)", (8, "south"))
    source.run("RENAME TABLE depot TO old, fresh TO depot")
    run.wait_for(lambda: lake.rows("parcel", "id", ZONE), [(1, None), (2, "south")])


@on(MYSQL)
def test_check_names_what_the_table_lacks(tenon: Tenon, source: Source, lake: Lake) -> None:
    source.create_parcels()
    source.create("heap", "id BIGINT, zone VARCHAR(9)")
    source.create(
        "depot", "n INT PRIMARY KEY, id BIGINT, zone VARCHAR(9)", (1, 7, "a"), (2, 8, "b")
    )

    def refusal(wrong: Spec) -> str:
        return tenon.check(history(source, lake, wrong), status=BAD_SPEC).errors

    assert "has no primary key" in refusal(followed("heap"))
    assert "did you mean `zone`" in refusal(followed(select=["zon"]))
    run = tenon.check(history(source, lake))
    assert "warning" not in run.stderr
    assert f"{lake.namespace}.{MIRROR} (upsert by n)" in run.stdout
    assert "`maxRows`" in tenon.once(history(source, lake, followed(maxRows=1)), FAILED).errors
    assert "`minRows`" in tenon.once(history(source, lake, followed(minRows=3)), FAILED).errors


def from_mysql(*tables: Spec, sink: Spec | None = None) -> Spec:
    return from_files(*tables, sink=sink, kind="mysql", uri="mysql://u@127.0.0.1:1/shop")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (from_files(table("a.csv", "a", followed()), sink=None), "this source is not a database"),
        (from_mysql(table("a", "a", followed(refresh="1s"))), "`refresh` does not apply"),
        (
            from_mysql(table("a", "a", step({"follow": "d", "query": "q"}))),
            "`query` does not apply",
        ),
        (
            from_mysql(table("a", "a", followed(onMiss={"retry": "hold", "maxWait": "1s"}))),
            "there is nothing to wait for",
        ),
        (
            from_mysql(table("a", "a", followed()), table("b", "a__depot")),
            "a followed table's mirror",
        ),
    ],
)
def test_a_spec_that_cannot_follow_says_why(tenon: Tenon, spec: Spec, expected: str) -> None:
    assert expected in tenon.check(spec, "--offline", status=BAD_SPEC).errors
