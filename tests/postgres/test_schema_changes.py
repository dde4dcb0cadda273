"""Targets follow a table's columns, whenever and however they change."""

from contextlib import nullcontext

import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon

from .actions import NEWEST, OLDEST, follow, on_one_version, on_one_version_from
from .changes import CHANGES, Columns, target_columns

BOTH = "upsert and append"


def expected_columns(pg: PgDatabase, case: str, mode: str, rows: int) -> Columns:
    stated = CHANGES[case].appended
    if mode == "append":
        return {column: (kind, values[:rows]) for column, (kind, values) in stated.items()}
    table = f"{case}_{mode}"
    names = [column.name for column in pg.connection.execute(f"TABLE {table}").description or ()]
    expected = {}
    for name in names[1:]:
        kind = stated[name][0]
        values = pg.query(f"SELECT {name}{'::text' * (kind == 'string')} FROM {table} ORDER BY id")
        expected[name] = kind, [value for (value,) in values]
    return expected


@pytest.mark.parametrize(
    ("version", "moment", "writes", "modes"),
    [
        (NEWEST, "running", "around it", BOTH),
        (OLDEST, "stopped", "in its transaction", BOTH),
        (OLDEST, "running", "only before it", "upsert"),
        (NEWEST, "stopped", "only before it", BOTH),
    ],
)
def test_each_change_reaches_upsert_and_append_targets(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str, writes: str, modes: str
) -> None:
    tables = {f"{case}_{mode}": (case, mode) for case in CHANGES for mode in modes.split(" and ")}
    for name, (case, _) in tables.items():
        pg.create(name, f"id int PRIMARY KEY, {CHANGES[case].columns}")
        pg.run(f"INSERT INTO {name} VALUES (1, {CHANGES[case].before[0]})")
    entries = (pg.table(name, writeMode=mode) for name, (_, mode) in tables.items())
    spec = pg.pipeline(lake.sink, *entries)
    tenon.once(spec)

    run = follow(tenon, pg, spec) if moment == "running" else None
    rows = 2 if writes == "only before it" else 3
    for name, (case, _) in tables.items():
        change = CHANGES[case]
        with pg.connection.transaction() if writes == "in its transaction" else nullcontext():
            pg.run(f"INSERT INTO {name} VALUES (2, {change.before[1]})")
            pg.run(*(statement.format(t=name) for statement in change.statements))
            if rows == 3:
                pg.run(f"INSERT INTO {name} VALUES (3, {change.after})")

    expected = {name: expected_columns(pg, *tables[name], rows) for name in tables}
    if run:
        for name in tables:
            run.wait_for(
                lambda name=name: {name: target_columns(lake, name)}, {name: expected[name]}
            )
        run.stop()
    else:
        tenon.once(spec)
        assert {name: target_columns(lake, name) for name in tables} == expected
    for name in ("swap_names_upsert", "drop_and_use_the_name_again_upsert", "more_digits_upsert"):
        assert lake.duckdb_rows(name) == lake.rows(name), name


def test_each_row_is_decoded_with_the_columns_of_its_time_over_several_changes(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create("parcel", "id int PRIMARY KEY, a int, b text", (1, 10, "one"))
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    tenon.once(spec)
    pg.run(
        "INSERT INTO parcel VALUES (2, 20, 'two')",
        "ALTER TABLE parcel ADD q int NOT NULL DEFAULT 3, ADD brief date",
        "INSERT INTO parcel VALUES (3, 30, 'three', 4, '2031-03-04')",
        "ALTER TABLE parcel RENAME b TO c",
        "UPDATE parcel SET c = 'first' WHERE id = 1",
        "ALTER TABLE parcel DROP a, DROP brief, ALTER id TYPE bigint",
        "ALTER TABLE parcel RENAME c TO a",
        f"INSERT INTO parcel VALUES ({2**40}, 'four', 5)",
    )
    tenon.once(spec)
    pg.run("DELETE FROM parcel WHERE id = 3")
    tenon.once(spec)
    assert lake.types("parcel") == {"id": "long", "a": "string", "q": "int"}
    lake.assert_rows("parcel", [(1, "first", 3), (2, "two", 3), (2**40, "four", 5)])


@on_one_version
def test_changes_that_leave_the_rows_as_they_are_cause_no_copy(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.run("CREATE TYPE mood AS ENUM ('sad')")
    columns = "id int PRIMARY KEY, label varchar(1), seen time(0), mood mood"
    pg.create("parcel", columns, *((n, "a", None, "sad") for n in range(5)))
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    tenon.once(spec)
    pg.run(
        "ALTER TYPE mood ADD VALUE 'glad'",
        "ALTER TABLE parcel ALTER label TYPE varchar(9), ALTER seen TYPE time(3), ADD w int",
        "ALTER TABLE parcel ALTER label SET DEFAULT 'b', ADD UNIQUE (id, label)",
        "INSERT INTO parcel VALUES (5, 'longer', '09:00:00.001', 'glad', 1)",
    )
    assert tenon.once(spec).number(r"parcel: (\d+) read") == 1
    pg.run("VACUUM FULL parcel", "DELETE FROM parcel WHERE id = 0")
    assert tenon.once(spec).number(r"parcel: (\d+) read") == 1
    lake.assert_rows("parcel", pg.rows("SELECT * FROM parcel"))


@on_one_version_from(18)
def test_a_new_generated_column_gets_its_values_in_the_old_rows(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    pg.allow_publishing()
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    tenon.once(spec)
    pg.run("ALTER TABLE parcel ADD doubled bigint GENERATED ALWAYS AS (depot_id * 2) STORED")
    pg.run("INSERT INTO parcel VALUES (2, 8)")
    tenon.once(spec)
    lake.assert_rows("parcel", [(1, 7, 14), (2, 8, 16)])


@on_one_version
def test_a_filtered_out_column_changes_freely_and_a_kept_one_is_followed_through_a_rename(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create("parcel", "id int PRIMARY KEY, secret bigint, n int", (1, 0, 10))
    spec = pg.pipeline(lake.sink, pg.table("parcel", columnFilter=["id", "n"]))
    tenon.once(spec)
    run = follow(tenon, pg, spec)
    pg.run(
        "ALTER TABLE parcel ALTER secret TYPE text, ADD extra int DEFAULT 1",
        "INSERT INTO parcel VALUES (2, 'x', 20)",
        "ALTER TABLE parcel RENAME n TO weight",
        "INSERT INTO parcel VALUES (3, 'y', 30)",
    )
    run.wait_for(lambda: target_columns(lake, "parcel"), {"weight": ("int", [10, 20, 30])})
    run.stop()
    spec["tables"][0]["columnFilter"] = ["id", "weight"]
    pg.run("ALTER TABLE parcel DROP secret", "DELETE FROM parcel WHERE id = 2")
    tenon.once(spec)
    assert lake.rows("parcel") == [(1, 10), (3, 30)]
