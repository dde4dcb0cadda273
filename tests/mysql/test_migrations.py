"""Changes that a target's columns or key cannot take in place need no manual step.

Each has a table `$` of its own. Row 1 is copied, row 2 is logged before the change, and
row 3 after it. Semicolons end statements.
"""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from following.network import followed
from support.database import MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors
from support.process import REFUSED, Tenon
from support.rows import Row
from support.specs import ZONE, step
from support.valve import Valve

from .halfway import ROWS, held_halfway, padded_parcels, through
from .timing import Pipeline, live_and_stopped, on_each_live_or_stopped

NOON = datetime(2031, 3, 4, 12)
NOON_UTC = NOON.replace(tzinfo=UTC)
TOKEN = "0B9F6E2C-5D1A-4C33-9A57-1F2E3D4C5B6A"


@dataclass(frozen=True)
class Retype:
    before: str
    old: object
    after: str
    new: object
    iceberg: str


RETYPES = {
    "unsigned": Retype("INT UNSIGNED", 2**32 - 1, "BIGINT UNSIGNED", 2**64 - 1, "decimal(20,0)"),
    "more_scale": Retype(
        "DECIMAL(6, 2)", Decimal("1.25"), "DECIMAL(9, 4)", Decimal("0.0001"), "decimal(9,4)"
    ),
    "less_scale": Retype(
        "DECIMAL(6, 2)", Decimal("1.25"), "DECIMAL(6, 1)", Decimal("0.5"), "decimal(6,1)"
    ),
    "zoned": Retype("DATETIME", NOON, "TIMESTAMP NULL", NOON_UTC, "timestamptz"),
    "timed": Retype("DATE", date(2031, 3, 4), "DATETIME", NOON, "timestamp"),
    "to_text": Retype("INT", 5, "VARCHAR(9)", "five", "string"),
    "to_number": Retype("VARCHAR(9)", "05", "INT", 6, "int"),
    "to_bytes": Retype("VARCHAR(9)", "é", "VARBINARY(9)", b"\xff", "binary"),
    "narrower": Retype("BIGINT", 5, "INT", 6, "int"),
}


def retype_each(tenon: Tenon, db: Database, lake: Lake, mode: str, live: bool) -> Pipeline:
    db.allow_append()
    db.run("SET time_zone = '+00:00'")
    for name, case in RETYPES.items():
        db.create(name, f"id INT PRIMARY KEY, v {case.before}", (1, case.old))
    spec = db.pipeline(lake.sink, *(db.table(name, writeMode=mode) for name in RETYPES))
    pipeline = Pipeline(tenon, spec, live)
    for name, case in RETYPES.items():
        db.insert(name, (2, case.old))
        db.run(f"ALTER TABLE `{name}` MODIFY v {case.after}")
        db.insert(name, (3, case.new))
    return pipeline


@on_each_live_or_stopped
def test_an_upsert_target_takes_a_columns_new_type(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    pipeline = retype_each(tenon, db, lake, "upsert", live)
    expected = {
        name: ({"id": "int", "v": case.iceberg}, db.rows(f"SELECT * FROM `{name}`"))
        for name, case in RETYPES.items()
    }
    expected["zoned"] = expected["zoned"][0], [(number, NOON_UTC) for number in (1, 2, 3)]
    pipeline.reaches(lambda name: (lake.types(name), lake.rows(name, "id", "v")), expected)
    pipeline.stop()
    for name in RETYPES.keys() - {"zoned"}:
        assert_mirrors(lake, db, name)


@live_and_stopped
def test_an_append_target_keeps_the_old_values_beside_a_new_column(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    def history(name: str) -> list[Row]:
        old = [column for column in lake.types(name) if re.fullmatch(r"v_dropped_\d+", column)]
        return lake.rows(name, "id", *old, "v")

    pipeline = retype_each(tenon, db, lake, "append", live)
    expected = {
        name: [(1, case.old, None), (2, case.old, None), (3, None, case.new)]
        for name, case in RETYPES.items()
    }
    # The old column holds every value of a narrower type.
    pipeline.reaches(history, expected | {"narrower": db.rows("SELECT * FROM narrower")})
    pipeline.stop()
    for name in RETYPES.keys() - {"narrower"}:
        assert lake.types(name)["v"] == RETYPES[name].iceberg, name


COLUMNS = "id INT PRIMARY KEY, n INT NOT NULL, v VARCHAR(36)"
ANEW = f"CREATE TABLE $ ({COLUMNS}, w INT); INSERT INTO $ VALUES (7, 1, 'new', 0)"
GHOST = "CREATE TABLE $_gho LIKE $; ALTER TABLE $_gho MODIFY n BIGINT UNSIGNED, ADD w INT; "
GHOST += "INSERT INTO $_gho SELECT *, 0 FROM $ WHERE id = 1"
UNLOGGED = "SET sql_log_bin = 0; ALTER TABLE $ {}; SET sql_log_bin = 1"
MIGRATIONS = {
    "key_renamed": "ALTER TABLE $ RENAME COLUMN id TO code",
    "key_unsigned": "ALTER TABLE $ MODIFY id BIGINT UNSIGNED",
    "key_to_text": "ALTER TABLE $ MODIFY id VARCHAR(9)",
    "key_extended": "ALTER TABLE $ DROP PRIMARY KEY, ADD PRIMARY KEY (id, n); "
    "INSERT INTO $ VALUES (1, 8, 'twin')",
    "key_moved": "ALTER TABLE $ DROP PRIMARY KEY, ADD PRIMARY KEY (n); UPDATE $ SET id = 0",
    "key_moved_in_two_steps": "ALTER TABLE $ DROP PRIMARY KEY; UPDATE $ SET id = 0; "
    "ALTER TABLE $ ADD PRIMARY KEY (n)",
    "key_dropped_for_another": "ALTER TABLE $ DROP id, ADD code INT AUTO_INCREMENT PRIMARY KEY",
    "there_and_back": "ALTER TABLE $ MODIFY n TEXT; UPDATE $ SET n = CONCAT('0', n); "
    "ALTER TABLE $ MODIFY n INT",
    "dropped_and_created": f"DROP TABLE $; {ANEW}",
    "renamed_and_created": f"RENAME TABLE $ TO $_old; {ANEW}; DELETE FROM $_old",
    "swapped_in_two_steps": f"{GHOST}; ALTER TABLE $ RENAME $_del; ALTER TABLE $_gho RENAME $",
    "swapped_by_two_renames": f"{GHOST}; RENAME TABLE $ TO $_del; RENAME TABLE $_gho TO $",
    "away_and_back": "RENAME TABLE $ TO $_away; DELETE FROM $_away WHERE id = 2; "
    "RENAME TABLE $_away TO $",
    "added_unlogged": UNLOGGED.format("ADD w INT DEFAULT 4 AFTER id"),
    "renamed_unlogged": UNLOGGED.format("RENAME COLUMN v TO w"),
    "retyped_unlogged": UNLOGGED.format("MODIFY n VARCHAR(9)"),
}
IN_MARIADB = {
    "to_uuid": "ALTER TABLE $ MODIFY v UUID",
    "ignoring_twins": "ALTER IGNORE TABLE $ ADD UNIQUE (v)",
    "created_or_replaced": ANEW.replace("CREATE", "CREATE OR REPLACE"),
}


@on_each_live_or_stopped
def test_an_upsert_target_follows_a_new_key_and_a_new_table_of_the_same_name(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    cases = MIGRATIONS | (IN_MARIADB if db.is_mariadb else {})
    for name in cases:
        db.create(name, COLUMNS, (1, 1, TOKEN))
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, *map(db.table, cases)), live)
    for name, statements in cases.items():
        db.insert(name, (2, 2, TOKEN))
        db.run(*statements.replace("$", name).split("; "))
        key = "id" if "id" in db.columns(name) else "code"
        db.run(f"INSERT INTO {name} ({key}, n) VALUES (3, 3)")
    pipeline.mirrors(lake, db, *cases)

    db.run(*(f"DELETE FROM {name} WHERE n = 1" for name in cases))
    pipeline.mirrors(lake, db, *cases)
    pipeline.stop()
    for name in cases:
        key = set(db.columns(name, "column_key = 'PRI'"))
        assert lake.table(name).schema().identifier_field_names() == key, name
        assert_mirrors(lake, db, name)


def test_a_database_that_is_dropped_and_loaded_again_is_followed(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_parcels((1, 7))
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, db.table("parcel")), live=False)
    db.run(f"DROP DATABASE {db.name}", f"CREATE DATABASE {db.name}", f"USE {db.name}")
    db.create_parcels((2, 8))
    pipeline.mirrors(lake, db, "parcel")


def test_a_table_that_stays_absent_stops_the_run_and_its_target_keeps_its_rows(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_parcels((1, 7))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    run = tenon.follow(spec)
    db.run("DROP TABLE parcel")
    assert "parcel" in run.finish(REFUSED).errors
    assert "parcel" in tenon.once(spec, REFUSED).errors
    assert lake.rows("parcel") == [(1, 7)]

    db.create_parcels((2, 8))
    tenon.once(spec)
    assert_mirrors(lake, db)


@pytest.mark.parametrize(
    ("db", "clause"),
    [(MYSQL, "MODIFY version VARCHAR(9)"), (MARIADB, "MODIFY id VARCHAR(9)")],
    indirect=["db"],
)
def test_readers_see_the_old_rows_until_the_new_are_whole_even_across_a_crash(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve, clause: str
) -> None:
    padded_parcels(db)
    tenon.once(db.pipeline(lake.sink, db.table("parcel")))
    first, old = len(lake.snapshots("parcel")), db.rows("SELECT id, version FROM parcel")
    db.run(f"ALTER TABLE parcel {clause}")
    spec = through(valve, db, lake, db.table("parcel"))
    held_halfway(tenon, valve, spec).kill()
    lake.assert_rows("parcel", old, "id", "version")

    valve.open()
    tenon.once(spec)
    assert_mirrors(lake, db)
    for snapshot in lake.snapshots("parcel")[first:]:
        records = lake.records("parcel", snapshot.snapshot_id)
        assert len(records) == ROWS
        assert None not in {record["version"] for record in records}


KEEPING_HISTORY = {
    "column_retyped": "ALTER TABLE $ MODIFY v VARCHAR(9)",
    "lookup_retyped": "ALTER TABLE $ MODIFY depot_id BIGINT UNSIGNED",
    "key_retyped": "ALTER TABLE $ MODIFY id BIGINT UNSIGNED",
    "key_renamed": "ALTER TABLE $ RENAME COLUMN id TO code",
    "key_extended": "ALTER TABLE $ DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)",
    "swapped_in_two_steps": "CREATE TABLE $_gho LIKE $; INSERT INTO $_gho SELECT * FROM $; "
    "ALTER TABLE $ RENAME $_del; ALTER TABLE $_gho RENAME $",
}


@live_and_stopped
def test_landed_rows_keep_what_they_were_joined_to(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    db.allow_append()
    db.create_depots((7, "then"), (8, "gone"))
    columns = "id INT UNSIGNED PRIMARY KEY, n INT NOT NULL, v INT, depot_id INT UNSIGNED"
    for name in KEEPING_HISTORY:
        db.create(name, columns, (1, 1, 0, 7), (2, 2, 0, 8))
    depots = followed(joinType="inner") if live else step(db.reference(), joinType="inner")
    spec = db.pipeline(lake.sink, *(db.table(name, depots) for name in KEEPING_HISTORY))
    pipeline = Pipeline(tenon, spec, live)
    db.run("UPDATE depot SET zone = 'now'", "DELETE FROM depot WHERE id = 8")
    for name, statements in KEEPING_HISTORY.items():
        db.run(*statements.replace("$", name).split("; "))
        db.insert(name, (3, 3, 0, 7))
    expected = {name: [(1, "then"), (2, "gone"), (3, "now")] for name in KEEPING_HISTORY}
    pipeline.reaches(lambda name: lake.rows(name, "n", ZONE), expected)
    pipeline.stop()
    tenon.once(spec)
    assert {name: lake.rows(name, "n", ZONE) for name in expected} == expected


OF_A_FOLLOWED_TABLE = {
    "to_text": "ALTER TABLE $ MODIFY zone VARCHAR(9); INSERT INTO $ VALUES (9, 9, 'far')",
    "key_unsigned": "ALTER TABLE $ MODIFY id BIGINT UNSIGNED; INSERT INTO $ VALUES (9, 9, 3)",
    "key_moved": "ALTER TABLE $ DROP PRIMARY KEY, ADD PRIMARY KEY (n); "
    "UPDATE $ SET id = 9 WHERE n = 8",
    "dropped_and_created": "DROP TABLE $; CREATE TABLE $ (id INT PRIMARY KEY, zone INT); "
    "INSERT INTO $ VALUES (9, 3)",
}


@live_and_stopped
def test_a_followed_table_is_migrated_alike(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    db.allow_append()
    db.create_parcels((1, 7), (2, 8))
    for name in OF_A_FOLLOWED_TABLE:
        db.create(
            name, "id INT UNSIGNED PRIMARY KEY, n INT NOT NULL, zone INT", (7, 7, 1), (8, 8, 2)
        )
    tables = (
        db.table("parcel", step({"follow": name}, onChange="repair"), target=name)
        for name in OF_A_FOLLOWED_TABLE
    )
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, *tables), live)
    for name, statements in OF_A_FOLLOWED_TABLE.items():
        db.run(*statements.replace("$", name).split("; "))
    db.insert("parcel", (3, 9))
    join = "SELECT p.id, zone FROM parcel p LEFT JOIN {} d ON d.id = depot_id"
    expected = {name: db.rows(join.format(name)) for name in OF_A_FOLLOWED_TABLE}
    pipeline.reaches(lambda name: lake.rows(name, "id", ZONE), expected)
    pipeline.stop()


@on(MYSQL, MARIADB)
def test_without_repair_a_retyped_followed_column_keeps_its_landed_values(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.allow_append()
    db.create_parcels((1, 7))
    db.create("depot", "id BIGINT PRIMARY KEY, zone INT UNSIGNED", (7, 1))
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, db.table("parcel", followed())), live=False)
    db.run("ALTER TABLE depot MODIFY zone BIGINT UNSIGNED", f"UPDATE depot SET zone = {2**64 - 1}")
    db.insert("parcel", (2, 7))
    expected = [(1, 1), (2, 2**64 - 1)]
    pipeline.reaches(lambda name: lake.rows(name, "id", ZONE), {"parcel": expected})
