"""What each kind of schema change does to an upsert and to an append target.

Each change has a table `(id, v)` of its own. Row 1 is copied, row 2 is logged before the change,
and row 3 after it.
"""

import re
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

import pytest

from support.database import MARIADB, MYSQL, NO_GTIDS, Database
from support.lake import Lake
from support.mirror import assert_mirrors, wait_for_mirror
from support.process import Run, Tenon
from support.rows import by_id
from support.specs import Spec

NOON = datetime(2031, 3, 4, 12)
NAME_DROPPED = "v_dropped_N"


@dataclass(frozen=True)
class Change:
    clauses: str
    """Those of successive `ALTER TABLE` statements, with semicolons between."""
    types: dict[str, str]
    """An upsert target's columns afterwards, in order and without `id`."""
    v: str = "INT"
    old: object = 5
    new: str = "v = 6"
    copies: bool = False
    """Whether an upsert target may be copied again."""
    history: dict[str, str] = field(default_factory=dict)
    """An append target's columns, if they differ. The first holds the old values."""


INT, TEXT = {"v": "int"}, {"v": "string"}
ADDED = {"v": "int", "w": "int"}
CHANGES = {
    "add": Change("ADD w INT", ADDED, new="v = 6, w = 7"),
    "add_first": Change("ADD w INT DEFAULT NULL FIRST", ADDED, new="v = 6, w = 7"),
    "add_default": Change("ADD w INT NOT NULL DEFAULT 3 AFTER id", ADDED, copies=True),
    "add_not_null": Change("ADD w INT NOT NULL", ADDED, new="w = 7", copies=True),
    "add_virtual": Change("ADD w INT AS (v * 2) VIRTUAL", ADDED, copies=True),
    "add_stored": Change("ADD w INT AS (v * 2) STORED", ADDED, copies=True),
    "add_numbered": Change("ADD w INT AUTO_INCREMENT UNIQUE", ADDED, copies=True),
    "drop": Change("ADD w INT; DROP v", {"w": "int"}, new="w = 7", history=ADDED),
    "drop_and_add": Change(
        "DROP v; ADD v TEXT", TEXT, new="v = 'a'", history={NAME_DROPPED: "int"} | TEXT
    ),
    "drop_and_add_at_once": Change("DROP v, ADD v INT", INT, history={NAME_DROPPED: "int"} | INT),
    "rename": Change("RENAME COLUMN v TO w", {"w": "int"}, new="w = 6"),
    "rename_and_reuse": Change("CHANGE v w INT, ADD v INT", {"w": "int"} | INT, new="v = 6, w = 7"),
    "reorder": Change("MODIFY v INT FIRST", INT),
    "widen_int": Change("MODIFY v BIGINT", {"v": "long"}, new=f"v = {2**40}"),
    "widen_float": Change("MODIFY v DOUBLE", {"v": "double"}, "FLOAT", 1.5, "v = 0.1"),
    "widen_decimal": Change(
        "MODIFY v DECIMAL(30, 2)",
        {"v": "decimal(30,2)"},
        "DECIMAL(6, 2)",
        Decimal("-1.25"),
        f"v = {10**27}",
    ),
    "longer": Change("MODIFY v VARCHAR(300)", TEXT, "VARCHAR(9)", "a", "v = REPEAT('é', 300)"),
    "more_labels": Change("MODIFY v ENUM('a', 'b', 'c')", TEXT, "ENUM('a', 'b')", "b", "v = 'c'"),
    "more_members": Change("MODIFY v SET('a', 'b')", TEXT, "SET('a')", "a", "v = 'a,b'"),
    "finer": Change(
        "MODIFY v DATETIME(6)", {"v": "timestamp"}, "DATETIME", NOON, f"v = '{NOON}.000001'"
    ),
    "coarser": Change(
        "MODIFY v DATETIME",
        {"v": "timestamp"},
        "DATETIME(3)",
        NOON.replace(microsecond=250_000),
        f"v = '{NOON}'",
        copies=True,
    ),
    "shorter": Change("MODIFY v VARCHAR(2)", TEXT, "VARCHAR(9)", "abc", copies=True),
    "clipped": Change("MODIFY v TINYINT", INT, old=1000, copies=True),
    "unsigned": Change("MODIFY v INT UNSIGNED", {"v": "long"}, old=-5, copies=True),
    "required": Change("MODIFY v INT NOT NULL", INT, old=None, copies=True),
    "other_labels": Change("MODIFY v ENUM('c', 'a')", TEXT, "ENUM('a', 'b')", "b", "v = 1", True),
    "converted": Change(
        "CONVERT TO CHARACTER SET latin1", TEXT, "VARCHAR(9)", "é日", "v = '€'", copies=True
    ),
    "no_column": Change(
        "ADD INDEX (v); ADD CONSTRAINT CHECK (v > 0); ALTER v SET DEFAULT 9; COMMENT 'DROP v'; "
        "ENGINE = InnoDB; ROW_FORMAT = COMPACT; MODIFY v INT COMMENT 'the same'",
        INT,
    ),
    "partitions": Change(
        "PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (2), "
        "PARTITION b VALUES LESS THAN (3)); ADD PARTITION (PARTITION c VALUES LESS THAN (9)); "
        "REORGANIZE PARTITION a, b INTO (PARTITION d VALUES LESS THAN (3))",
        INT,
        copies=True,
    ),
}

live_and_stopped = pytest.mark.parametrize(
    ("db", "live"),
    [(MYSQL, True), (NO_GTIDS, False), (MARIADB, False)],
    indirect=["db"],
    ids=["live", "stopped", "stopped, MariaDB"],
)


def make_changes(tenon: Tenon, db: Database, lake: Lake, mode: str, live: bool) -> Run:
    """Returns the run that reads them."""
    db.allow_append()
    db.run("SET sql_mode = ''")
    for name, change in CHANGES.items():
        db.create(name, f"id INT PRIMARY KEY, v {change.v}", (1, change.old))
    spec: Spec = db.pipeline(lake.sink, *(db.table(name, writeMode=mode) for name in CHANGES))
    tenon.once(spec)
    run = tenon.follow(spec) if live else None
    for name, change in CHANGES.items():
        db.insert(name, (2, change.old))
        db.run(*(f"ALTER TABLE `{name}` {clause}" for clause in change.clauses.split("; ")))
        db.run(f"INSERT INTO `{name}` SET id = 3, {change.new}")
    return run or tenon.once(spec)


@live_and_stopped
def test_an_upsert_target_equals_its_table_and_is_copied_again_only_if_it_must_be(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    run = make_changes(tenon, db, lake, "upsert", live)
    if live:
        for name in CHANGES:
            wait_for_mirror(run, lake, db, name)
        run.stop()
    for name, change in CHANGES.items():
        assert list(lake.types(name).items()) == [("id", "int"), *change.types.items()], name
        assert_mirrors(lake, db, name)
        assert change.copies or run.number(rf"^lake\.{name}: (\d+) read") == 2, name


@live_and_stopped
def test_an_append_target_keeps_each_row_as_it_was_written(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    run = make_changes(tenon, db, lake, "append", live)
    if live:
        for name in CHANGES:
            run.wait_for(lambda name=name: len(lake.records(name)), 3)
        run.stop()
    for name, change in CHANGES.items():
        types = lake.types(name)
        columns = [column for column in types if column not in ("id", "_op")]
        found = [(re.sub(r"\d+$", "N", column), types[column]) for column in columns]
        assert found == list((change.history or change.types).items()), name
        old = (change.old, *[None] * (len(columns) - 1))
        new = map(by_id(db.records(name))[-1].get, columns)
        lake.assert_rows(name, [(1, *old), (2, *old), (3, *new)], "id", *columns)
