"""How each server spells the tables, and the journal of what it was told."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psycopg
import pymysql

from support.database import Database
from support.postgres import PgDatabase
from support.rows import Row

from ..dice import Dice
from ..model import TAG
from .schema import Column, Link, Schema, Table

KEYS = 40
"""Few enough that a key which one row gives up soon goes to another."""


@dataclass(frozen=True)
class Kind:
    sql: str
    tenon: str
    draw: Callable[[], str]
    read_as: str = "{}"
    """For a type that the driver does not know."""


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


def names(columns: Sequence[Column]) -> str:
    return ", ".join(column.name for column in columns)


class Server(ABC):
    def __init__(self, db: Database | PgDatabase, dice: Dice, journal: Path) -> None:
        self.db = db
        self.dice = dice
        self.journal = journal
        self.schema = Schema()
        self.numbers = count(1)
        self.kinds = {
            "tag": Kind("BIGINT", "long", lambda: str(next(self.numbers))),
            "int": Kind("INT", "int", self._number),
            "bigint": Kind("BIGINT", "long", self._number),
            "part": Kind("INT", "int", self._listed_value),
            "text": Kind("VARCHAR(20)", "string", self._word),
            "cents": Kind("DECIMAL(10,2)", "decimal(10,2)", lambda: dice.decimal(7, 2)),
            "tenths": Kind("DECIMAL(9,1)", "decimal(9,1)", lambda: dice.decimal(7, 1)),
            "mills": Kind("DECIMAL(12,3)", "decimal(12,3)", lambda: dice.decimal(7, 3)),
            "date": Kind("DATE", "date", lambda: f"'{dice.day(1971, 2037)}'"),
            "uuid text": Kind("VARCHAR(36)", "string", self._uuid),
        }

    def _number(self) -> str:
        return str(self.dice.randrange(KEYS))

    def _word(self) -> str:
        return literal(self.dice.one("a", "B", "é", "o'k") + str(self.dice.randrange(KEYS // 4)))

    def _moment(self) -> str:
        return f"'{self.dice.day(1971, 2037)} {self.dice.clock(0)}'"

    def _uuid(self) -> str:
        return f"'{uuid.UUID(bytes=self.dice.randbytes(16), version=4)}'"

    def _listed_value(self) -> str:
        lists = (values for table in self.schema.tables for values in table.partitions.values())
        return str(self.dice.choice([value for values in lists for value in values]))

    def note(self, line: str) -> None:
        with self.journal.open("a") as journal:
            print(line, file=journal)

    def run(self, *statements: str) -> None:
        for statement in statements:
            self.note(f"{statement};")
            self.db.run(statement)

    def attempt(self, statement: str) -> bool:
        """Runs a write, unless a constraint forbids it."""
        try:
            self._write(statement)
        except (pymysql.Error, psycopg.Error) as error:
            self.note(f"-- refused: {statement}")
            if not self._is_violation(error):
                raise
            return False
        self.note(f"{statement};")
        return True

    def tags(self, table: Table, where: str = "TRUE") -> list[int]:
        rows = self.db.query(f"SELECT {TAG} FROM {table.name} WHERE {where} ORDER BY 1")
        return [tag for (tag,) in rows]

    def row(self, table: Table, tag: int, columns: Sequence[Column]) -> Row:
        return self.db.query(f"SELECT {names(columns)} FROM {table.name} WHERE {TAG} = {tag}")[0]

    def definition(self, column: Column) -> str:
        return f"{column.name} {self.kinds[column.kind].sql} {'NOT ' * (not column.nullable)}NULL"

    def body(self, table: Table, shuffled: bool = False) -> str:
        columns = self.dice.sample(table.columns, len(table.columns)) if shuffled else table.columns
        unique = f", UNIQUE ({table.code.name})" if table.code else ""
        definitions = ", ".join(map(self.definition, columns))
        return f"({definitions}, PRIMARY KEY ({names(table.key)}){unique})"

    def build(self, schema: Schema) -> None:
        self.schema = schema
        for table in schema.tables:
            self.create(table)
        for link in schema.links:
            if link.enforced:
                self.enforce(link)

    def enforce(self, link: Link) -> None:
        link.enforced = True
        self.run(
            f"ALTER TABLE {link.child.name} ADD CONSTRAINT {link.name} "
            f"FOREIGN KEY ({names(link.columns)}) "
            f"REFERENCES {link.parent.name} ({names(link.referenced)}) "
            f"ON DELETE {link.on_delete} ON UPDATE {link.on_update}"
        )

    def release(self, link: Link) -> None:
        link.enforced = False
        self.run(f"ALTER TABLE {link.child.name} DROP CONSTRAINT {link.name}")

    def respelled(self, value: object) -> object:
        """A value that the server takes for the same key."""
        return value

    @abstractmethod
    def _write(self, statement: str) -> None:
        """If it fails, the open transaction goes on."""

    @abstractmethod
    def _is_violation(self, error: Exception) -> bool: ...

    @abstractmethod
    def create(self, table: Table) -> None: ...

    @abstractmethod
    def retype(self, table: Table, column: Column, kind: str) -> None: ...

    @abstractmethod
    def set_key(self, table: Table, key: list[Column]) -> None: ...


class MySqlServer(Server):
    db: Database

    # A duplicate, a key's RESTRICT, a missing parent or partition, or a cascade that is too deep.
    VIOLATIONS = (1062, 1761, 1762, 1451, 1452, 1526, 1296, 3008)

    def __init__(self, db: Database, dice: Dice, journal: Path) -> None:
        super().__init__(db, dice, journal)
        metadata = dice.one("FULL", "MINIMAL", "NO_LOG" if db.is_mariadb else "MINIMAL")
        self.note(f"SET GLOBAL binlog_row_metadata = {metadata};")
        db.set_global("binlog_row_metadata", metadata)
        db.allow_append()
        self.run("SET time_zone = '+00:00'")
        newest = "utf8mb4_unicode_520_ci" if db.is_mariadb else "utf8mb4_0900_ai_ci"
        collation = dice.one("utf8mb4_general_ci", "latin1_swedish_ci", newest)
        # MySQL has no type for a UUID.
        identifier = ("UUID", "string") if db.is_mariadb else ("BINARY(36)", "binary")
        self.kinds |= {
            "text": Kind(f"VARCHAR(20) COLLATE {collation}", "string", self._word),
            "unsigned": Kind("INT UNSIGNED", "long", self._number),
            "big unsigned": Kind("BIGINT UNSIGNED", "decimal(20,0)", self._number),
            "timestamp": Kind("DATETIME", "timestamp", self._moment),
            "timestamptz": Kind("TIMESTAMP", "timestamptz", self._moment),
            "uuid": Kind(*identifier, self._uuid),
            "long text": Kind("TEXT", "string", lambda: f"REPEAT({self._uuid()}, 9)"),
        }

    def respelled(self, value: object) -> object:
        if isinstance(value, str) and self.dice.chance(0.4):
            return self.dice.one(value.swapcase(), value.replace("é", "E"))
        return value

    def _write(self, statement: str) -> None:
        self.db.run(statement)

    def _is_violation(self, error: Exception) -> bool:
        return error.args[0] in self.VIOLATIONS

    def partition(self, table: Table, name: str) -> str:
        return f"PARTITION {name} VALUES IN ({', '.join(map(str, table.partitions[name]))})"

    def create(self, table: Table) -> None:
        parts = ", ".join(self.partition(table, name) for name in table.partitions)
        partitioning = f" PARTITION BY LIST ({table.key[-1].name}) ({parts})" if parts else ""
        self.run(f"CREATE TABLE {table.name} {self.body(table, shuffled=True)}{partitioning}")

    def retype(self, table: Table, column: Column, kind: str) -> None:
        column.kind = kind
        self.run(f"ALTER TABLE {table.name} MODIFY {self.definition(column)}")

    def set_key(self, table: Table, key: list[Column]) -> None:
        table.key = key
        self.run(f"ALTER TABLE {table.name} DROP PRIMARY KEY, ADD PRIMARY KEY ({names(key)})")


class PostgresServer(Server):
    """Every table keeps the default replica identity."""

    db: PgDatabase

    def __init__(self, db: PgDatabase, dice: Dice, journal: Path) -> None:
        super().__init__(db, dice, journal)
        self.labels = [f"label {number}" for number in range(8)]
        self._tenon_publishes = dice.chance(0.5)
        self.run(
            "SET TimeZone = 'UTC'",
            f"CREATE TYPE mood AS ENUM ({', '.join(map(literal, self.labels))})",
            "CREATE DOMAIN temper AS mood",
            "CREATE FUNCTION noise(seed int) RETURNS text RETURN "
            "(SELECT string_agg(md5(seed || ' ' || i), '') FROM generate_series(1, 150) i)",
        )
        self.kinds |= {
            "unsigned": Kind("BIGINT", "long", self._number),
            "big unsigned": Kind("NUMERIC(20,0)", "decimal(20,0)", self._number),
            "timestamp": Kind("TIMESTAMP", "timestamp", self._moment),
            "timestamptz": Kind("TIMESTAMPTZ", "timestamptz", self._moment),
            "uuid": Kind("UUID", "uuid", self._uuid),
            "enum": Kind("mood", "string", self._label),
            "enum domain": Kind("temper", "string", self._label),
            "enum array": Kind("mood[]", "list<string>", self._labels, "{}::text[]"),
            "long text": Kind("TEXT", "string", self.noise),
            "long bytes": Kind("BYTEA", "binary", lambda: f"{self.noise()}::bytea"),
            "long json": Kind("JSONB", "string", lambda: f"to_jsonb({self.noise()})", "{}::text"),
            "long array": Kind("TEXT[]", "list<string>", lambda: f"ARRAY[{self.noise()}, NULL]"),
        }

    def _label(self) -> str:
        return literal(self.dice.choice(self.labels))

    def _labels(self) -> str:
        return f"ARRAY[{self._label()}, {self._label()}]::mood[]"

    def noise(self) -> str:
        """Text that is stored out of line, since it is long and hardly compresses."""
        return f"noise({self.dice.randrange(10**6)})"

    def _write(self, statement: str) -> None:
        with self.db.connection.transaction():
            self.db.run(statement)

    def _is_violation(self, error: Exception) -> bool:
        return isinstance(error, psycopg.IntegrityError)

    def build(self, schema: Schema) -> None:
        super().build(schema)
        if self._tenon_publishes:
            self.note("-- Tenon's login owns the tables, and makes the publication")
            self.db.allow_publishing()
        else:
            tables = ", ".join(table.name for table in schema.watched)
            self.run(
                f"CREATE PUBLICATION {self.db.publication} FOR TABLE {tables} "
                "WITH (publish_via_partition_root)"
            )

    def hand_over(self, name: str) -> None:
        """Does for a new table what `build` did for the one that it replaces."""
        if self._tenon_publishes:
            self.run(f"ALTER TABLE {name} OWNER TO {self.db.user}")
        else:
            self.run(f"ALTER PUBLICATION {self.db.publication} ADD TABLE {name}")

    def bounds(self, table: Table, name: str) -> str:
        return f"FOR VALUES IN ({', '.join(map(str, table.partitions[name]))})"

    def create_partition(self, table: Table, name: str) -> None:
        self.run(f"CREATE TABLE {name} PARTITION OF {table.name} {self.bounds(table, name)}")

    def create(self, table: Table) -> None:
        partitioning = f" PARTITION BY LIST ({table.key[-1].name})" if table.partitions else ""
        self.run(f"CREATE TABLE {table.name} {self.body(table, shuffled=True)}{partitioning}")
        for name in table.partitions:
            self.create_partition(table, name)

    def retype(self, table: Table, column: Column, kind: str) -> None:
        column.kind = kind
        sql = self.kinds[kind].sql
        using = f" USING {column.name}::{sql}" if kind == "uuid" or self.dice.chance(0.3) else ""
        self.run(f"ALTER TABLE {table.name} ALTER {column.name} TYPE {sql}{using}")

    def set_key(self, table: Table, key: list[Column]) -> None:
        table.key = key
        keys = "SELECT conname FROM pg_constraint WHERE conrelid = %s::regclass AND contype = 'p'"
        [(old,)] = self.db.query(keys, [table.name])
        self.run(f"ALTER TABLE {table.name} DROP CONSTRAINT {old}, ADD PRIMARY KEY ({names(key)})")
