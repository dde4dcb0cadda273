"""Parcels, their depots and the depots' regions, under seeded random transactions."""

import random
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass

import pytest

from support.database import MARIADB, MYSQL, NO_GTIDS, Database
from support.postgres import PgDatabase
from support.process import Run, Tenon
from support.rows import Row
from support.specs import Spec, step
from support.wait import repeating

Source = Database | PgDatabase
POSTGRES = "postgres"
ALL = (MYSQL, NO_GTIDS, MARIADB, POSTGRES)
FOLLOWING = "following the "
REGION = "region.name"

Tables = dict[str, dict[int, Row]]
COLUMNS = {
    "region": ("id", "name"),
    "depot": ("id", "zone", "region_id"),
    "parcel": ("id", "depot_id", "version"),
}
KEYS = {"region": 5, "depot": 25, "parcel": 200}


def on(*kinds: str) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("source", kinds, indirect=True)


def followed(name: str = "depot", **settings: object) -> Spec:
    return step({"follow": name}, **settings)


def region_step(source: Spec, **settings: object) -> Spec:
    keys = {"table": "region", "on": {"depot.region_id": "id"}}
    adds = settings.get("joinType", "left") in ("left", "inner")
    return step(source, **keys, select=["name"] if adds else None, **settings)


def pipeline(source: Source, sink: Spec, *tables: Spec) -> Spec:
    if isinstance(source, PgDatabase):
        steps = (each for table in tables for each in table.get("enrich", []))
        names = [each["source"]["follow"] for each in steps if "follow" in each["source"]]
        source.publish(*(f"public.{name}" for name in names))
    return source.pipeline(sink, *tables)


def start(tenon: Tenon, spec: Spec) -> Run:
    run = tenon.start(spec)
    run.wait_for_log(FOLLOWING)
    return run


def enriched(parcel: Row, tables: Tables) -> Row:
    """With its depot's zone and its region's name."""
    _, zone, region = tables["depot"].get(parcel[1], (None, None, None))
    return (*parcel, zone, tables["region"].get(region, (None, None))[1])


@dataclass(frozen=True)
class Transaction:
    changes: list[tuple[str, Row]]
    """Of parcels."""
    after: Tables

    def history(self) -> list[Row]:
        """What an append target gets. A delete is not looked up."""
        return [
            (op, *row, None, None) if op == "delete" else (op, *enriched(row, self.after))
            for op, row in self.changes
        ]


class Network:
    """Keys come from small ranges, so they vanish and return, often within one transaction."""

    def __init__(self, source: Source, seed: int) -> None:
        self.source = source
        self._random = random.Random(seed)
        self._version = 0
        tables: Tables = {
            name: {key: self._row(name, key) for key in range(count) if key % 3}
            for name, count in KEYS.items()
        }
        for name, columns in [
            ("region", "name VARCHAR(20)"),
            ("depot", "zone VARCHAR(20), region_id INT"),
            ("parcel", "depot_id BIGINT, version INT"),
        ]:
            source.create(name, f"id INT PRIMARY KEY, {columns}", *tables[name].values())
        self.log = [Transaction([], tables)]

    def transact(self, count: int) -> None:
        for _ in range(count):
            tables = {name: dict(rows) for name, rows in self.log[-1].after.items()}
            changes: list[tuple[str, Row]] = []
            self.source.run("BEGIN")
            for name in self._random.choices(list(KEYS), (1, 4, 6), k=self._random.randint(1, 8)):
                made = self._change(name, tables[name])
                changes += made if name == "parcel" else []
            if self._random.random() < 0.1:
                self.source.run("ROLLBACK")
            else:
                self.source.run("COMMIT")
                self.log.append(Transaction(changes, tables))

    def in_background(self) -> AbstractContextManager[None]:
        """Meanwhile, nothing else may use the source's connection."""
        return repeating(lambda: self.transact(1), pause=0.002)

    def _row(self, name: str, key: int) -> Row:
        self._version += 1
        parent = "region" if name == "depot" else "depot"
        link = self._random.choice([None, *range(KEYS[parent])])
        text = f"{name} {self._version}"
        rows = {"region": (key, text), "depot": (key, text, link)}
        return rows.get(name, (key, link, self._version))

    def _change(self, name: str, rows: dict[int, Row]) -> list[tuple[str, Row]]:
        key, other = (self._random.randrange(KEYS[name]) for _ in range(2))
        if key not in rows:
            rows[key] = self._row(name, key)
            self.source.insert(name, rows[key])
            return [("insert", rows[key])]
        old, roll = rows.pop(key), self._random.random()
        if roll < 0.35:
            self.source.run(f"DELETE FROM {name} WHERE id = {key}")
            return [("delete", old)]
        moves = roll < 0.55 and other != key and other not in rows
        new = rows[other if moves else key] = self._row(name, other if moves else key)
        assignments = ", ".join(f"{column} = %s" for column in COLUMNS[name])
        self.source.query(f"UPDATE {name} SET {assignments} WHERE id = {key}", new)
        return [("delete", old), ("insert", new)] if moves else [("update", new)]


def disturb(tenon: Tenon, spec: Spec, network: Network, seed: int) -> None:
    """Under writes, starts the pipeline again and again, and ends it at random moments."""
    dice = random.Random(seed)
    with network.in_background():
        for turn in range(7):
            run = start(tenon, spec) if turn else tenon.start(spec)
            time.sleep(dice.uniform(0.05, 0.7))
            if turn % 4 == 3:
                run.stop()
            else:
                run.kill()
    network.transact(50)
