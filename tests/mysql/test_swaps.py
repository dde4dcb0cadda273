"""Online schema-change tools build a second table, and then give it the first one's name."""

from collections.abc import Callable, Iterator

import pytest

from support.database import MARIADB, MYSQL, NO_GTIDS, Database
from support.lake import Lake
from support.mirror import assert_mirrors, wait_for_mirror
from support.process import Tenon
from support.specs import Spec
from support.valve import Valve

from .halfway import ROWS, held_halfway, padded_parcels, through

Tool = Callable[[Database], Iterator[None]]
"""Pauses before it copies the rows, before the swap, and after it."""

CHANGE = "ADD q INT NOT NULL DEFAULT 3 AFTER id, DROP old, ADD UNIQUE (label)"
"""The new key makes the tool's copy leave out row 2, which no logged delete accounts for."""


def gh_ost(db: Database) -> Iterator[None]:
    live, ghost, old = (f"`{db.name}`.`{t}`" for t in ("parcel", "_parcel_gho", "_parcel_del"))
    db.run(f"create /* gh-ost */ table {ghost} like {live}")
    db.run(f"alter /* gh-ost */ table {ghost} {CHANGE}")
    yield
    db.run(
        f"insert /* gh-ost */ ignore into {ghost} (id, label) select id, label from {live}",
        "INSERT INTO parcel VALUES (3, 'c', 0)",
        f"replace /* gh-ost */ into {ghost} (id, label) values (3, 'c')",
        f"create /* gh-ost */ table {old} (id int primary key) comment='ghost-cut-over-sentry'",
    )
    yield
    db.run(f"drop /* gh-ost */ table if exists {old}")
    db.run(f"rename /* gh-ost */ table {live} to {old}, {ghost} to {live}")
    yield
    db.run(f"drop /* gh-ost */ table if exists {old}")


def pt_online_schema_change(db: Database) -> Iterator[None]:
    [(_, create)] = db.query("SHOW CREATE TABLE parcel")
    db.run(
        create.replace("`parcel`", f"`{db.name}`.`_parcel_new`"),
        f"ALTER TABLE _parcel_new {CHANGE}",
        """CREATE TRIGGER pt_osc_ins AFTER INSERT ON parcel FOR EACH ROW
        REPLACE INTO _parcel_new (id, label) VALUES (NEW.id, NEW.label)""",
        """CREATE TRIGGER pt_osc_del AFTER DELETE ON parcel FOR EACH ROW
        DELETE IGNORE FROM _parcel_new WHERE _parcel_new.id <=> OLD.id""",
    )
    yield
    db.run(
        "INSERT INTO parcel VALUES (3, 'c', 0)",
        """INSERT LOW_PRIORITY IGNORE INTO _parcel_new (id, label)
        SELECT id, label FROM parcel LOCK IN SHARE MODE""",
        "ANALYZE TABLE _parcel_new /* pt-online-schema-change */",
    )
    yield
    db.run("RENAME TABLE `parcel` TO `_parcel_old`, `_parcel_new` TO `parcel`")
    yield
    db.run("UPDATE _parcel_old SET label = 'stale'", "DROP TABLE IF EXISTS _parcel_old")
    db.run("DROP TRIGGER IF EXISTS pt_osc_ins")


def pipeline(db: Database, lake: Lake, mode: str = "upsert") -> Spec:
    db.allow_append()
    db.create("parcel", "id INT PRIMARY KEY, label VARCHAR(9), old INT", (1, "a", 0), (2, "a", 0))
    return db.pipeline(lake.sink, db.table("parcel", writeMode=mode))


def assert_follows_the_new_table(db: Database, lake: Lake, mode: str) -> None:
    if mode == "upsert":
        assert db.rows("SELECT id FROM parcel") == [(1,), (3,), (4,)]
        assert_mirrors(lake, db)
    else:
        rows = [(1, "a", 0, None), (2, "a", 0, None), (3, "c", 0, None), (4, "d", None, 9)]
        lake.assert_rows("parcel", rows, "id", "label", "old", "q")


@pytest.mark.parametrize(
    ("db", "tool", "mode"),
    [
        (MYSQL, gh_ost, "upsert"),
        (MARIADB, pt_online_schema_change, "upsert"),
        (NO_GTIDS, pt_online_schema_change, "append"),
        (MARIADB, gh_ost, "append"),
    ],
    indirect=["db"],
)
@pytest.mark.parametrize("timing", ["live", "stopped", "restarted", "begun before the first run"])
def test_the_target_follows_the_name(
    tenon: Tenon, db: Database, lake: Lake, tool: Tool, mode: str, timing: str
) -> None:
    spec = pipeline(db, lake, mode)
    steps = tool(db)
    if timing == "begun before the first run":
        next(steps)
    tenon.once(spec)
    run = tenon.follow(spec) if timing == "live" else None
    for _ in steps:
        if timing == "restarted":
            tenon.once(spec)
    db.insert("parcel", (4, 9, "d"))
    if run:
        if mode == "upsert":
            wait_for_mirror(run, lake, db)
        run.wait_for(lambda: lake.rows("parcel", "id")[-1], (4,))
        run.stop()
    else:
        tenon.once(spec)
    assert_follows_the_new_table(db, lake, mode)


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_two_swaps_and_a_change_between_two_runs_are_followed(
    tenon: Tenon, db: Database, lake: Lake, mode: str
) -> None:
    spec = pipeline(db, lake, mode)
    tenon.once(spec)
    list(gh_ost(db))
    db.insert("parcel", (4, 9, "d"))
    db.run(
        "ALTER TABLE parcel MODIFY label VARCHAR(9) FIRST",
        "CREATE TABLE shadow LIKE parcel",
        "ALTER TABLE shadow MODIFY q BIGINT NOT NULL FIRST",
        "INSERT INTO shadow SELECT q, label, id FROM parcel",
        "RENAME TABLE parcel TO spare, shadow TO parcel, spare TO shadow",
        "INSERT INTO shadow VALUES ('e', 5, 0)",
    )
    tenon.once(spec)
    assert_follows_the_new_table(db, lake, mode)
    assert lake.types("parcel")["q"] == "long"


def test_the_old_rows_stay_until_the_new_ones_are_whole_even_across_a_crash(
    tenon: Tenon, db: Database, lake: Lake, valve: Valve
) -> None:
    padded_parcels(db)
    db.run("CREATE TABLE shadow LIKE parcel")
    db.run("INSERT INTO shadow SELECT id + 1, 1, padding FROM parcel")
    tenon.once(db.pipeline(lake.sink, db.table("parcel")))
    first = len(lake.snapshots("parcel"))
    db.run("RENAME TABLE parcel TO retired, shadow TO parcel")
    spec = through(valve, db, lake, db.table("parcel"))
    held_halfway(tenon, valve, spec).kill()
    assert lake.rows("parcel", "version") == [(0,)] * ROWS

    valve.open()
    tenon.once(spec)
    assert_mirrors(lake, db)
    for snapshot in lake.snapshots("parcel")[first:]:
        versions = [record["version"] for record in lake.records("parcel", snapshot.snapshot_id)]
        assert versions in ([0] * ROWS, [1] * ROWS)
