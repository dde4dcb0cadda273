"""Seeded random changes to a table, with the history of those that were committed."""

import random
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import Decimal

from support.database import Database
from support.rows import Row
from support.specs import ZONE, projects
from support.wait import repeating

DEPOTS = [(number, f"zone {number}") for number in range(1, 21)]


@dataclass(frozen=True)
class Key:
    """A shape of primary key. `make` gives different keys for different numbers."""

    columns: dict[str, str]
    make: Callable[[int], Row]


# The server sorts these by collation, which is not the order of their bytes.
_WORDS = ("a", "B", "é", "Z", "_", "o'k", "\\", "日本", " ")
KEYS = {
    "integer": Key({"id": "BIGINT"}, lambda n: (n - 100,)),
    "sparse": Key({"id": "BIGINT UNSIGNED"}, lambda n: (n * 0x9E3779B97F4A7C15 % 2**64,)),
    "text": Key({"code": "VARCHAR(20)"}, lambda n: (f"{_WORDS[n % len(_WORDS)]}{n}",)),
    "binary": Key({"code": "BINARY(4)"}, lambda n: ((n * 0x9E3779B1 % 2**32).to_bytes(4),)),
    "composite": Key(
        {"region": "VARCHAR(8)", "serial": "INT"},
        lambda n: (_WORDS[n % len(_WORDS)], n // len(_WORDS)),
    ),
}


class Workload:
    """Owns the table `name`: a key, then `depot_id`, `weight` and a `version` that never repeats.

    A third of the rows match none of `DEPOTS`. Keys come from a small range, so they are reused.
    """

    def __init__(
        self, db: Database, seed: int, name: str = "parcel", key: str = "integer", rows: int = 300
    ) -> None:
        self.db = db
        self.name = name
        self.key = KEYS[key]
        self.history: list[tuple[str, Row]] = []
        self._random = random.Random(seed)
        self._key_count = rows * 2
        self._version = 0
        self._rows = {n: self._new_row(n) for n in self._random.sample(range(rows * 2), rows)}
        self.history += [("insert", row) for row in self._rows.values()]
        self._columns = [*self.key.columns, "depot_id", "weight", "version"]
        key_columns = "".join(f"{column} {kind}, " for column, kind in self.key.columns.items())
        others = "depot_id INT, weight DECIMAL(8, 2), version INT NOT NULL"
        primary_key = f"PRIMARY KEY ({', '.join(self.key.columns)})"
        db.create(name, f"{key_columns}{others}, {primary_key}", *self._rows.values())

    def transact(self, count: int) -> None:
        """Runs transactions of a few statements each, and rolls some back."""
        for _ in range(count):
            rows, history_length = dict(self._rows), len(self.history)
            self.db.run("BEGIN")
            for _ in range(self._random.randint(1, 6)):
                self._change()
            if self._random.random() < 0.1:
                self.db.run("ROLLBACK")
                self._rows = rows
                del self.history[history_length:]
            else:
                self.db.run("COMMIT")

    def in_background(self) -> AbstractContextManager[None]:
        """Transacts without pause. Meanwhile, nothing else may use the database's connection."""
        return repeating(lambda: self.transact(1))

    def output_columns(self, join_type: str = "left") -> list[str]:
        return [*self._columns, ZONE] if projects(join_type) else self._columns

    def joined(self, join_type: str = "left") -> list[Row]:
        """What the server itself makes of the join."""
        match = "SELECT 1 FROM depot d WHERE d.id = t.depot_id"
        query = {
            "left": "SELECT t.*, d.zone FROM {} t LEFT JOIN depot d ON d.id = t.depot_id",
            "inner": "SELECT t.*, d.zone FROM {} t JOIN depot d ON d.id = t.depot_id",
            "left semi": f"SELECT t.* FROM {{}} t WHERE EXISTS ({match})",
            "left anti": f"SELECT t.* FROM {{}} t WHERE NOT EXISTS ({match})",
        }
        return self.db.rows(query[join_type].format(self.name))

    def _new_row(self, number: int) -> Row:
        self._version += 1
        depot = self._random.choice([None, *range(1, 30)])
        weight = Decimal(self._random.randrange(100_000)).scaleb(-2)
        return (*self.key.make(number), depot, weight, self._version)

    def _change(self) -> None:
        number, other = (self._random.randrange(self._key_count) for _ in range(2))
        where = "WHERE " + " AND ".join(f"{column} = %s" for column in self.key.columns)
        key = self.key.make(number)
        if number not in self._rows:
            self._rows[number] = self._new_row(number)
            self.db.insert(self.name, self._rows[number])
            self.history.append(("insert", self._rows[number]))
            return
        old = self._rows.pop(number)
        roll = self._random.random()
        if roll < 0.4:
            self.db.query(f"DELETE FROM {self.name} {where}", key)
            self.history.append(("delete", old))
            return
        moved = roll < 0.7 and other != number and other not in self._rows
        new = self._rows[other if moved else number] = self._new_row(other if moved else number)
        assignments = ", ".join(f"{column} = %s" for column in self._columns)
        self.db.query(f"UPDATE {self.name} SET {assignments} {where}", new + key)
        self.history += [("delete", old), ("insert", new)] if moved else [("update", new)]
