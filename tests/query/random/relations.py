"""The tables of a query, as its expressions see them."""

from collections.abc import Collection
from dataclasses import dataclass

from .expressions import Expression
from .tables import Table


@dataclass
class Relation:
    """A table in a query, or a subquery of one."""

    table: Table
    alias: str
    sql: str
    columns: dict[str, Expression]

    @classmethod
    def of(cls, table: Table, alias: str, sql: str, kinds: dict[str, str]) -> "Relation":
        columns = {
            name: Expression(kind, f"{alias}.{name}", column=(alias, name))
            for name, kind in kinds.items()
        }
        return cls(table, alias, sql, columns)

    def renamed(self, alias: str) -> "Relation":
        kinds = {name: column.kind for name, column in self.columns.items()}
        return self.of(self.table, alias, f"{self.table.name} {alias}", kinds)

    def name(self, suffix: str) -> str:
        return f"{self.table.name[0]}_{suffix}"

    def column(self, suffix: str) -> str:
        return self.columns[self.name(suffix)].sql

    def of_kinds(self, kinds: Collection[str]) -> list[str]:
        return [column.sql for column in self.columns.values() if column.kind in kinds]
