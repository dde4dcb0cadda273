"""An application's random writes. The server refuses those that break a constraint."""

from collections.abc import Sequence

from ..model import TAG
from .schema import Column, Link, Table
from .servers import Server, literal, names

Values = dict[Column, str]
ROWS = 12
"""What a table is topped up to."""


class Writes:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._dice = server.dice

    def top_up(self) -> None:
        self._server.run("BEGIN")
        for table in self._server.schema.tables:
            for _ in range(ROWS - len(self._server.tags(table))):
                self.insert(table)
        self._server.run("COMMIT")

    def some(self) -> None:
        """A few statements, which may share a transaction."""
        together = self._dice.chance(0.4)
        if together:
            self._server.run("BEGIN")
        for _ in range(self._dice.randint(1, 5)):
            changes = (self.insert, self._update, self._relink, self._rekey, self._delete)
            [change] = self._dice.choices(changes, (4, 4, 2, 2, 1))
            change(self._dice.choice(self._server.schema.tables))
        if together:
            self._server.run("ROLLBACK" if self._dice.chance(0.15) else "COMMIT")

    def values(self, table: Table, columns: Sequence[Column]) -> Values:
        """New ones for these columns, and for the rest of each link that has one of them."""
        values = {column: self._value(column) for column in columns}
        for link in self._server.schema.links_of(table):
            if values.keys() & link.columns:
                values |= self._linked(link)
        return values

    def _value(self, column: Column) -> str:
        if column.nullable and self._dice.chance(0.15):
            return "NULL"
        return self._server.kinds[column.kind].draw()

    def _linked(self, link: Link) -> Values:
        parents = self._server.tags(link.parent)
        if parents and self._dice.chance(0.85 if link.enforced else 0.6):
            return self.naming(link, self._dice.choice(parents))
        if link.enforced and link.columns[0].nullable:
            return dict.fromkeys(link.columns, "NULL")
        return {column: self._value(column) for column in link.columns}

    def naming(self, link: Link, parent: int) -> Values:
        """The values with which a child names the parent that has this tag."""
        row = self._server.row(link.parent, parent, link.referenced)
        spelled = (literal(self._server.respelled(value)) for value in row)
        return dict(zip(link.columns, spelled, strict=True))

    def held(self, table: Table, tag: int, columns: Sequence[Column]) -> Values:
        return dict(zip(columns, map(literal, self._server.row(table, tag, columns)), strict=True))

    def insert(
        self, table: Table, given: Values | None = None, into: str = "", verb: str = "INSERT"
    ) -> int | None:
        """The new row's tag, if the server took it."""
        values = self.values(table, table.columns) | (given or {})
        row = f"({names(list(values))}) VALUES ({', '.join(values.values())})"
        taken = self._server.attempt(f"{verb} INTO {into or table.name} {row}")
        return int(values[table.tag]) if taken else None

    def add(self, table: Table, given: Values | None = None, into: str = "") -> int:
        """Inserts until the server takes a row."""
        tags = (self.insert(table, given, into) for _ in range(100))
        tag = next(filter(None, tags), None)
        assert tag, f"{table.name} takes no row"
        return tag

    def update(self, table: Table, values: Values, where: str) -> bool:
        pairs = ", ".join(f"{column.name} = {value}" for column, value in values.items())
        return self._server.attempt(f"UPDATE {table.name} SET {pairs} WHERE {where}")

    def one_row(self, table: Table) -> str:
        return f"{TAG} = {self._dice.choice(self._server.tags(table) or [0])}"

    def _some_rows(self, table: Table) -> str:
        if self._dice.chance(0.7):
            return self.one_row(table)
        return f"{TAG} % 5 = {self._dice.randrange(5)}"

    def _update(self, table: Table) -> None:
        columns = [c for c in self._server.schema.payload(table) if self._dice.chance(0.2)]
        self.update(table, self.values(table, [table.score, *columns]), self._some_rows(table))

    def _relink(self, table: Table) -> None:
        if links := self._server.schema.links_of(table):
            self.update(table, self._linked(self._dice.choice(links)), self._some_rows(table))

    def _rekey(self, table: Table) -> None:
        column = self._dice.choice([*table.key, *filter(None, [table.code])])
        self.update(table, self.values(table, [column]), self.one_row(table))

    def _delete(self, table: Table) -> None:
        self._server.attempt(f"DELETE FROM {table.name} WHERE {self._some_rows(table)}")
