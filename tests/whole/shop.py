"""A database of like tables, each `(id, amount)`."""

import random

from following.network import FOLLOWING, POSTGRES, Source, on
from support.database import MYSQL
from support.postgres import PgDatabase
from support.process import Run, Tenon
from support.rows import Row
from support.specs import Spec

on_both = on(MYSQL, POSTGRES)
COLUMNS = "id BIGINT PRIMARY KEY, amount BIGINT"


class Shop:
    def __init__(self, source: Source, sink: Spec) -> None:
        self.db = source
        self.sink = sink
        self.is_postgres = isinstance(source, PgDatabase)
        self.schema = "public" if self.is_postgres else source.name
        self.tables: list[str] = []
        if isinstance(source, PgDatabase):
            source.allow_publishing()
            source.run(f"GRANT CREATE ON SCHEMA public TO {source.user}", f"SET ROLE {source.user}")

    def add(self, *names: str, rows: int = 2) -> None:
        for name in names:
            self.db.create(name, COLUMNS, *((n, n * 10) for n in range(1, rows + 1)))
            self.tables.append(name)

    def drop(self, name: str) -> None:
        self.db.run(f"DROP TABLE {name}")
        self.tables.remove(name)

    def rows(self, name: str) -> list[Row]:
        return self.db.rows(f"SELECT * FROM {name}")

    def write(self, chance: random.Random) -> None:
        """One transaction, of a few tables."""
        self.db.run("BEGIN")
        for name in chance.sample(self.tables, 3):
            key = chance.randrange(8)
            statements = [
                [f"DELETE FROM {name} WHERE id = {key}"],
                [f"UPDATE {name} SET amount = amount + 1 WHERE id >= {key}"],
                [f"DELETE FROM {name} WHERE id = {key}", f"INSERT INTO {name} VALUES ({key}, 0)"],
            ]
            self.db.run(*chance.choice(statements))
        self.db.run("COMMIT")

    def pattern(self, tables: str = "*", target: str = "{table}", **settings: object) -> Spec:
        return {"source": f"{self.schema}.{tables}", "target": target} | settings

    def spec(self, *entries: Spec, sink: Spec | None = None) -> Spec:
        spec = self.db.pipeline(sink or self.sink, *entries or [self.pattern()])
        return spec | {"pipeline": self.db.name}


def watch(tenon: Tenon, spec: Spec | str) -> Run:
    run = tenon.start(spec, "--listen", "0")
    run.wait_for_log(FOLLOWING)
    return run


def init(tenon: Tenon, *arguments: str) -> str:
    return tenon.spawn(tenon.binary, "init", *arguments).finish().stdout
