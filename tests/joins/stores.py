"""Keeps `parcel` and `depot` in each kind of store, and joins them by a query or by `follow`."""

import csv
import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pytest

from support import specs
from support.database import MARIADB, MYSQL, Database
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.rows import Record, Row, jsonl, ordered
from support.specs import Spec

POSTGRES, SQLITE, CSV, JSON = "postgres", "sqlite", "csv", "json"
QUERY, FOLLOW = "query", "follow"
SERVERS = (MYSQL, MARIADB, POSTGRES)

QUERIES = [(kind, QUERY) for kind in (*SERVERS, SQLITE)]
FOLLOWED = [(kind, FOLLOW) for kind in SERVERS]
FILES = [(CSV, QUERY), (JSON, QUERY)]


def on(*kinds: str) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("store", kinds, indirect=True)


def through(*ways: tuple[str, str]) -> pytest.MarkDecorator:
    """Runs a test with its `site` on each of these kinds of reference."""
    return pytest.mark.parametrize(("store", "way"), ways, indirect=["store"])


def both_ways(*kinds: str) -> pytest.MarkDecorator:
    return through(*((kind, way) for kind, way in QUERIES + FOLLOWED if kind in kinds))


class Local:
    """A SQLite file of the project, with the methods of `Database`.

    It cannot be a source, so `table` exports a table as it is then. For a kind of file,
    `reference` likewise exports the query's result.
    """

    def __init__(self, tenon: Tenon, kind: str) -> None:
        self._tenon, self._kind = tenon, kind
        self.connection = sqlite3.connect(tenon.folder / "depots.db", 0, isolation_level=None)
        self.run("PRAGMA synchronous = OFF")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def query(self, sql: str) -> list[Row]:
        return self.connection.execute(sql).fetchall()

    def rows(self, sql: str) -> list[Row]:
        return ordered(self.query(sql))

    def run(self, *statements: str) -> None:
        for statement in statements:
            self.query(statement)

    def insert(self, table: str, *rows: Row) -> None:
        marks = ", ".join("?" * len(rows[0]))
        self.connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)

    def create(self, table: str, columns: str, *rows: Row) -> None:
        self.run(f"CREATE TABLE {table} ({columns})")
        if rows:
            self.insert(table, *rows)

    def reference(self, query: str = "SELECT id, zone FROM depot") -> Spec:
        if self._kind == SQLITE:
            return {"uri": "sqlite:depots.db", "query": query}
        records, name = self._records(query), f"depots.{self._kind}"
        with (self._tenon.folder / name).open("w", newline="") as file:
            if self._kind == JSON:
                json.dump(records, file)
            else:
                csv.writer(file).writerows([records[0].keys(), *(r.values() for r in records)])
        return {"uri": name}

    def table(self, name: str, *steps: Spec) -> Spec:
        self._tenon.write(f"in/{name}.jsonl", jsonl(*self._records(f"SELECT * FROM {name}")))
        declared = self.query(f"SELECT name, lower(type) FROM pragma_table_info('{name}')")
        columns = {
            column: "long" if "int" in kind else kind if "decimal" in kind else "string"
            for column, kind in declared
        }
        return specs.table(f"{name}.jsonl", name, *steps, columns=columns)

    def pipeline(self, sink: Spec, *tables: Spec) -> Spec:
        return specs.from_files(*tables, sink=sink)

    def _records(self, query: str) -> list[Record]:
        cursor = self.connection.execute(query)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]


Store = Database | PgDatabase | Local


@dataclass(frozen=True)
class Site:
    """A pipeline of a store's `parcel`, whose steps look its `depot` up in one way."""

    store: Store
    way: str
    lake: Lake

    @property
    def caseless(self) -> str:
        """A type of text that ignores case: in MySQL and MariaDB, the default one."""
        if isinstance(self.store, Database):
            return "VARCHAR(20)"
        return "citext" if isinstance(self.store, PgDatabase) else "TEXT COLLATE NOCASE"

    def create_parcels(self, key_type: str, *keys: object) -> None:
        """They are numbered from 1."""
        self.store.create("parcel", f"id INT PRIMARY KEY, depot_id {key_type}", *enumerate(keys, 1))

    def create_depots(self, key_type: str, *rows: Row) -> None:
        """`n` is the primary key and the query's order, so rows can share an `id`."""
        self.store.create("depot", f"n INT PRIMARY KEY, id {key_type}, zone VARCHAR(20)", *rows)

    def step(self, query: str = "SELECT * FROM depot ORDER BY n", **settings: object) -> Spec:
        source = {"follow": "depot"} if self.way == FOLLOW else self.store.reference(query)
        return specs.step(source, **settings)

    def pipeline(self, *steps: Spec) -> Spec:
        if self.way == FOLLOW and isinstance(self.store, PgDatabase):
            self.store.publish("public.depot")
        parcels = self.store.table("parcel", *(steps or [self.step()]))
        return self.store.pipeline(self.lake.sink, parcels)

    def zones(self, step: str = "depot") -> Sequence[str | None]:
        """What a step has added to the parcels that have landed, in the order of their ids."""
        return [zone for _, zone in self.lake.rows("parcel", "id", f"{step}.zone")]
