"""Statements on partitions move rows that the log never names.

Each has a table `$ (id, v)` of its own, with rows 1 and 2 in `low` and 3 in `high`.
"""

from following.network import followed
from support.database import Database
from support.lake import Lake
from support.process import Tenon
from support.specs import ZONE

from .timing import AGAIN, Pipeline, live_and_stopped, on_each_live_or_stopped

PARTITIONS = "PARTITION BY LIST (id) (PARTITION low VALUES IN (1, 2, 5), "
PARTITIONS += "PARTITION high VALUES IN (3, 4, 8, 9))"
SPARE = "CREATE TABLE $_spare (id INT PRIMARY KEY, v INT); INSERT INTO $_spare VALUES"
EVERYWHERE = {
    "dropped": "ALTER TABLE $ DROP PARTITION low",
    "truncated": "ALTER TABLE $ TRUNCATE PARTITION low",
    "all_truncated": "ALTER TABLE $ TRUNCATE PARTITION ALL",
    "value_omitted": "ALTER TABLE $ REORGANIZE PARTITION low INTO (PARTITION one VALUES IN (1))",
    "exchanged": f"{SPARE} (2, 7), (5, 7); ALTER TABLE $ EXCHANGE PARTITION low WITH TABLE $_spare",
    "exchanged_into_another": "CREATE TABLE $_all LIKE $; INSERT INTO $_all VALUES (8, 7); "
    "ALTER TABLE $ REMOVE PARTITIONING; DELETE FROM $ WHERE id < 3; "
    "ALTER TABLE $_all EXCHANGE PARTITION high WITH TABLE $",
    "short_lived": "ALTER TABLE $ ADD PARTITION (PARTITION brief VALUES IN (6)); "
    "INSERT INTO $ VALUES (6, 0); ALTER TABLE $ DROP PARTITION brief",
}
IN_MARIADB = {
    "converted_out": "ALTER TABLE $ CONVERT PARTITION low TO TABLE $_out",
    "converted_in": f"{SPARE} (6, 7); "
    "ALTER TABLE $ CONVERT TABLE $_spare TO PARTITION more VALUES IN (6)",
}


def create(db: Database, table: str, column: str = "v") -> None:
    db.run(f"CREATE TABLE {table} (id INT PRIMARY KEY, {column} INT) {PARTITIONS}")
    db.insert(table, (1, 0), (2, 0), (3, 0))


def make_changes(
    tenon: Tenon, db: Database, lake: Lake, mode: str, live: bool
) -> tuple[Pipeline, list[str]]:
    """Row 4 is logged before each, and row 9 after it. Returns the tables too."""
    db.allow_append()
    cases = EVERYWHERE | (IN_MARIADB if db.is_mariadb else {})
    for table in cases:
        create(db, table)
    spec = db.pipeline(lake.sink, *(db.table(table, writeMode=mode) for table in cases))
    pipeline = Pipeline(tenon, spec, live)
    for table, statements in cases.items():
        db.insert(table, (4, 0))
        db.run(*statements.replace("$", table).split("; "))
        db.insert(table, (9, 0))
    return pipeline, list(cases)


@on_each_live_or_stopped
def test_an_upsert_target_equals_its_table(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    pipeline, tables = make_changes(tenon, db, lake, "upsert", live)
    pipeline.mirrors(lake, db, *tables)
    pipeline.stop()


@live_and_stopped
def test_an_append_target_loses_nothing_and_carries_on(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    pipeline, tables = make_changes(tenon, db, lake, "append", live)
    inserts = [(number, "insert") for number in (1, 2, 3, 4, 9)]
    also = {
        "exchanged_into_another": [(1, "delete"), (2, "delete")],
        "short_lived": [(6, "insert")],
    }
    expected = {table: sorted(inserts + also.get(table, [])) for table in tables}
    pipeline.reaches(lambda table: lake.rows(table, "id", "_op"), expected)
    pipeline.stop()


def test_a_new_partition_copies_nothing(tenon: Tenon, db: Database, lake: Lake) -> None:
    create(db, "parcel")
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, db.table("parcel")), live=False)
    db.run("ALTER TABLE parcel ADD PARTITION (PARTITION more VALUES IN (6))")
    db.insert("parcel", (6, 0))
    pipeline.mirrors(lake, db, "parcel")
    assert AGAIN not in pipeline.log


@live_and_stopped
def test_a_followed_table_loses_the_rows_of_a_dropped_partition(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    db.allow_append()
    create(db, "depot", "zone")
    db.create_parcels((1, 1), (2, 3))
    spec = db.pipeline(lake.sink, db.table("parcel", followed(onChange="repair")))
    pipeline = Pipeline(tenon, spec, live)
    db.run("ALTER TABLE depot DROP PARTITION low", "INSERT INTO parcel VALUES (3, 2)")
    expected = db.rows("SELECT p.id, zone FROM parcel p LEFT JOIN depot d ON d.id = depot_id")
    pipeline.reaches(lambda name: lake.rows(name, "id", ZONE), {"parcel": expected})
