"""MariaDB logs a transaction that did something it cannot undo whole, with its rollback.

Each has a table `$ (id)` of its own. Semicolons end statements.
"""

from support.database import MARIADB, Database
from support.lake import Lake
from support.process import Tenon

from .timing import AGAIN, Pipeline, timed

LASTING = "INSERT INTO plain VALUES (1)"
TEMPORARY = "CREATE TEMPORARY TABLE $_scratch (id INT)"


def add(number: int) -> str:
    return f"INSERT INTO $ VALUES ({number})"


def add_many(first: int) -> str:
    """More rows than Tenon holds back as one batch."""
    return f"INSERT INTO $ SELECT {first} + a.n * 130 + b.n FROM digit a, digit b"


CASES = {
    "simple": f"{add(2)}; SAVEPOINT s; DELETE FROM $; {LASTING}; ROLLBACK TO s; {add(3)}; COMMIT",
    "nested": f"{add(2)}; SAVEPOINT a; {add(3)}; SAVEPOINT `b c`; {add(4)}; {LASTING}; "
    f"ROLLBACK TO `B C`; {add(5)}; ROLLBACK TO a; {add(6)}; ROLLBACK TO a; {add(7)}; COMMIT",
    "name_reused": f"{add(2)}; SAVEPOINT s; {add(3)}; SAVEPOINT s; {add(4)}; {LASTING}; "
    "ROLLBACK TO s; COMMIT",
    "large_savepoint": f"{add_many(100_000)}; SAVEPOINT s; {add_many(200_000)}; {LASTING}; "
    f"ROLLBACK TO s; {add(3)}; COMMIT",
    "whole": f"{add(2)}; DELETE FROM $ WHERE id = 1; {TEMPORARY}; ROLLBACK",
    "large_whole": f"{add_many(100_000)}; {TEMPORARY}; ROLLBACK",
}


def logged_rollbacks(db: Database) -> int:
    return sum(event[5].startswith("ROLLBACK") for event in db.query("SHOW BINLOG EVENTS"))


@timed((MARIADB, True), (MARIADB, False))
def test_the_undone_rows_are_discarded(tenon: Tenon, db: Database, lake: Lake, live: bool) -> None:
    db.allow_append()
    db.create("digit", "n INT", *((n,) for n in range(130)))
    db.run("CREATE TABLE plain (id INT) ENGINE = MyISAM")
    for name in CASES:
        db.create(name, "id INT PRIMARY KEY", (1,))
    targets = {f"{name}_{mode}": (name, mode) for name in CASES for mode in ("upsert", "append")}
    tables = (db.table(name, target=to, writeMode=mode) for to, (name, mode) in targets.items())
    pipeline = Pipeline(tenon, db.pipeline(lake.sink, *tables), live)
    for name, statements in CASES.items():
        before = logged_rollbacks(db)
        db.run("BEGIN", *statements.replace("$", name).split("; "))
        assert logged_rollbacks(db) > before, name
        db.insert(name, (9,))
    expected = {to: db.rows(f"SELECT id FROM `{name}`") for to, (name, _) in targets.items()}
    pipeline.reaches(lambda target: lake.rows(target, "id"), expected)
    pipeline.stop()
    assert AGAIN not in pipeline.log
