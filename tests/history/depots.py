"""The reference `depot(id, zone, tier)`, in each place where one can be kept."""

import sqlite3
from abc import ABC, abstractmethod
from contextlib import closing

import pytest

from following.network import POSTGRES, Source, start
from kafka.cluster import Cluster
from support.database import MARIADB, MYSQL
from support.process import Run, Tenon
from support.rows import Row
from support.specs import JOIN_TYPES, Spec, step

QUERY, FOLLOW, SQLITE, FILE = "query", "follow", "sqlite", "file"
TOPIC = "broker"
"""Named after its server's fixture, by which the tests are sorted."""
QUERIES = (MYSQL, QUERY), (MARIADB, QUERY), (POSTGRES, QUERY), (MYSQL, SQLITE)
EVERY_KIND = *QUERIES, (MYSQL, FOLLOW), (POSTGRES, FOLLOW), (MYSQL, FILE), (MYSQL, TOPIC)

TIER = "depot.tier"
LOADED = "reference depot: loaded"
TARGETS = {kind.replace(" ", "_"): kind for kind in JOIN_TYPES}
"""The name of a target for each join type."""

FIRST = (7, "north", "gold"), (8, "south", "iron")
LATER = (7, "west", "lead"), (9, "east", "zinc")
"""One depot has changed, one is gone and one is new."""
COLUMNS = {"id": "long", "zone": "string", "tier": "string"}
DEFINITION = "id BIGINT PRIMARY KEY, zone VARCHAR(20), tier VARCHAR(20)"
SELECT = "SELECT id, zone, tier FROM depot"


def using(*pairs: tuple[str, str]) -> pytest.MarkDecorator:
    """Runs a test with each of these servers as `source`, and kinds of `depots`."""
    return pytest.mark.parametrize(("source", "depots"), pairs, indirect=True)


def start_loaded(tenon: Tenon, spec: Spec) -> Run:
    """Starts a run, and waits until it has an image of each query and reads the log."""
    run = start(tenon, spec)
    steps = [each for table in spec["tables"] for each in table["enrich"]]
    sources = {str(each["source"]) for each in steps if "follow" not in each["source"]}
    run.wait_for_log(": loaded ", len(sources))
    return run


class Depots(ABC):
    reference: Spec

    @abstractmethod
    def hold(self, *rows: Row) -> None:
        """Replaces all rows."""

    def step(self, **settings: object) -> Spec:
        return step(self.reference, **settings)


class InDatabase(Depots):
    def __init__(self, database: Source, follow: bool = False) -> None:
        self._database = database
        self.reference = {"follow": "depot"} if follow else database.reference(SELECT)
        database.create("depot", DEFINITION, *FIRST)

    def hold(self, *rows: Row) -> None:
        self._database.run("BEGIN", "DELETE FROM depot")
        self._database.insert("depot", *rows)
        self._database.run("COMMIT")


class InSqlite(Depots):
    def __init__(self, tenon: Tenon) -> None:
        self._path = tenon.folder / "depots.db"
        self.reference = {"uri": "sqlite:depots.db", "query": SELECT}
        self.run(f"CREATE TABLE depot ({DEFINITION})")
        self.hold(*FIRST)

    def run(self, script: str) -> None:
        with closing(sqlite3.connect(self._path)) as connection:
            connection.executescript(script)

    def hold(self, *rows: Row) -> None:
        with closing(sqlite3.connect(self._path)) as connection, connection:
            connection.execute("DELETE FROM depot")
            connection.executemany("INSERT INTO depot VALUES (?, ?, ?)", rows)


class InFile(Depots):
    def __init__(self, tenon: Tenon) -> None:
        self._tenon = tenon
        self.reference = {"uri": "depots.csv"}
        self.hold(*FIRST)

    def hold(self, *rows: Row) -> None:
        lines = (",".join(map(str, row)) + "\n" for row in (COLUMNS, *rows))
        self._tenon.write("depots.csv", "".join(lines))


class InTopic(Depots):
    def __init__(self, kafka: Cluster) -> None:
        self._topic = kafka.table
        self._keys: set[str] = set()
        self.reference = kafka.reference(columns=COLUMNS)
        self.hold(*FIRST)

    def hold(self, *rows: Row) -> None:
        records = {str(row[0]): dict(zip(COLUMNS, row, strict=True)) for row in rows}
        self._topic.fill((dict.fromkeys(self._keys) | records).items())
        self._keys = set(records)
