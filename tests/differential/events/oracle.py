"""Holds each target to the server's own SELECT or JOIN."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

from pyiceberg.exceptions import NoSuchTableError

from support.lake import Lake
from support.rows import Row

from .schema import ADDING_JOINS, Column, Target
from .servers import Server

SHOWN = 4


@dataclass(frozen=True)
class Contents:
    types: dict[str, str]
    rows: Counter[Row]
    """With their columns in the order of their names."""


def _plain(value: object) -> object:
    if isinstance(value, list):
        return tuple(value)
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value


def _sources(target: Target) -> dict[str, tuple[str, Column]]:
    """Each column of the target, with the alias of the table that it comes from."""
    sources = {column.name: ("s", column) for column in target.columns}
    for step in target.steps:
        sources |= {f"{step.link.name}.{c.name}": (step.link.name, c) for c in step.select}
    return dict(sorted(sources.items()))


def query(server: Server, target: Target) -> str:
    columns = ", ".join(
        server.kinds[column.kind].read_as.format(f"{alias}.{column.name}")
        for alias, column in _sources(target).values()
    )
    joins = ""
    conditions = []
    for step in target.steps:
        table = f"{step.link.parent.name} {step.link.name}"
        on = step.link.condition("s", step.link.name)
        if step.join in ADDING_JOINS:
            joins += f" {step.join.upper()} JOIN {table} ON {on}"
        else:
            negation = "NOT " * (step.join == "left anti")
            conditions.append(f"{negation}EXISTS (SELECT 1 FROM {table} WHERE {on})")
    where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
    return f"SELECT {columns} FROM {target.table.name} s{joins}{where}"


def expected(server: Server, target: Target) -> Contents:
    types = {name: server.kinds[c.kind].tenon for name, (_, c) in _sources(target).items()}
    rows = server.db.query(query(server, target))
    return Contents(types, Counter(tuple(map(_plain, row)) for row in rows))


class Targets:
    """Reads a table again only when it has had a commit."""

    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self._read: dict[Target, tuple[str, Contents]] = {}

    def version(self, target: Target) -> str:
        try:
            return self._lake.table(target.name).metadata_location
        except NoSuchTableError:
            return ""

    def found(self, target: Target) -> Contents:
        try:
            table = self._lake.table(target.name)
        except NoSuchTableError:
            return Contents({}, Counter())
        if target not in self._read or self._read[target][0] != table.metadata_location:
            fields = sorted(table.schema().fields, key=lambda field: field.name)
            types = {field.name: str(field.field_type).replace(" ", "") for field in fields}
            records = table.scan().to_arrow_batch_reader().read_all().to_pylist()
            rows = Counter(tuple(_plain(record[name]) for name in types) for record in records)
            self._read[target] = (table.metadata_location, Contents(types, rows))
        return self._read[target][1]


def differences(found: Contents, wanted: Contents) -> list[str]:
    # A joined column stays as it is when the followed one gets narrower.
    kept = {name for name, kind in wanted.types.items() if "." in name and kind == "int"}
    types = found.types | {name: "int" for name in kept if found.types.get(name) == "long"}
    if types != wanted.types:
        return [
            f"column {name} is {types.get(name)}, not {wanted.types.get(name)}"
            for name in wanted.types | types
            if types.get(name) != wanted.types.get(name)
        ]
    lines = []
    for verb, rows in ("lacks", wanted.rows - found.rows), ("has", found.rows - wanted.rows):
        shown = sorted(_brief(wanted, row) for row in rows.elements())
        lines += [f"{verb} {row}" for row in shown[:SHOWN]]
        if len(shown) > SHOWN:
            lines.append(f"{verb} {len(shown) - SHOWN} more")
    return lines


def _brief(contents: Contents, row: Row) -> str:
    return " ".join(
        f"{name}={value!s:.26}" for name, value in zip(contents.types, row, strict=True)
    )
