"""Values that Postgres's log does not carry: renamed labels, and long ones that an update skips."""

from collections.abc import Callable
from functools import partial

from ..model import TAG
from .event import Event
from .migrations import LONG
from .schema import Column, Table
from .servers import PostgresServer, literal
from .writes import Writes

INLINE_BYTES = 2048
"""A row keeps no value that is longer than this once compressed."""


class PostgresValues:
    def __init__(self, server: PostgresServer, writes: Writes) -> None:
        self._server = server
        self._dice = server.dice
        self._writes = writes
        self._tables = [table for table in server.schema.tables if self._long_columns(table)]

    def events(self) -> list[Event]:
        followed = [table for table in self._tables if table in self._server.schema.followed]
        partitioned = [table for table in self._tables if table.partitions]
        skipping = {
            "an update": (self._tables, self._touch),
            "an update of a followed table": (followed, self._touch),
            "a change of key": (self._tables, self._rekey),
            "a move to another partition": (partitioned, self._move),
            "an update before a delete": (self._tables, self._touch_and_delete),
        }
        return [
            *(
                Event(f"a long value that {name} skips", partial(self._skip, *how), False)
                for name, how in skipping.items()
            ),
            Event("a long value written and skipped in one transaction", self._at_once, False),
            Event("a long column added", self._add_column),
            Event("a label added", self._add_label, may_copy=False),
            Event(
                "a label renamed", lambda: self._rename(self._used_labels()[0], self._new_label())
            ),
            Event("two labels that trade names", self._trade_labels),
        ]

    def _long_columns(self, table: Table) -> list[Column]:
        return [column for column in table.columns if column.kind in LONG]

    def _add_long_row(self, table: Table) -> int:
        kinds = self._server.kinds
        return self._writes.add(table, {c: kinds[c.kind].draw() for c in self._long_columns(table)})

    def _skip(self, tables: list[Table], write: Callable[[Table, str], None]) -> None:
        table = self._dice.choice(tables)
        is_long = f"pg_column_size({self._long_columns(table)[0].name}) > {INLINE_BYTES}"
        if not self._server.tags(table, is_long):
            self._add_long_row(table)
        write(table, f"{TAG} = {self._dice.choice(self._server.tags(table, is_long))}")

    def _touch(self, table: Table, row: str) -> None:
        self._server.run(f"UPDATE {table.name} SET score = coalesce(score, 0) + 1 WHERE {row}")

    def _touch_and_delete(self, table: Table, row: str) -> None:
        self._touch(table, row)
        self._server.run(f"DELETE FROM {table.name} WHERE {row}")

    def _rekey(self, table: Table, row: str) -> None:
        self._change(table, table.key[0], row)

    def _move(self, table: Table, row: str) -> None:
        self._change(table, table.key[-1], row)

    def _change(self, table: Table, column: Column, row: str) -> None:
        for _ in range(100):
            values = self._writes.values(table, [column])
            other = f"{row} AND {column.name} <> {values[column]}"
            if self._server.tags(table, other) and self._writes.update(table, values, row):
                return
        raise AssertionError(f"{table.name} has no free key")

    def _at_once(self) -> None:
        table = self._dice.choice(self._tables)
        self._server.run("BEGIN")
        self._touch(table, f"{TAG} = {self._add_long_row(table)}")
        self._server.run("COMMIT")

    def _add_column(self) -> None:
        server = self._server
        table = self._dice.choice(self._tables)
        column = Column(f"c{next(server.numbers)}", self._dice.choice(LONG))
        table.columns.append(column)
        server.run(f"ALTER TABLE {table.name} ADD {server.definition(column)}")
        self._touch(table, f"{TAG} = {self._add_long_row(table)}")

    def _new_label(self) -> str:
        words = self._dice.one("new", "Né,", "{it's}", 'a "b"')
        return f"{words} {next(self._server.numbers)}"

    def _add_label(self) -> None:
        server = self._server
        label = self._new_label()
        place = self._dice.maybe(f" BEFORE {literal(self._dice.choice(server.labels))}")
        server.run(f"ALTER TYPE mood ADD VALUE {literal(label)}{place}")
        server.labels.append(label)

    def _used_labels(self) -> list[str]:
        """Two that are keys."""
        [table] = (table for table in self._server.schema.tables if table.key[0].kind == "enum")
        while len(tags := self._server.tags(table)) < 2:
            self._writes.add(table)
        return [self._server.row(table, tag, table.key)[0] for tag in self._dice.sample(tags, 2)]

    def _rename(self, old: str, new: str) -> None:
        labels = self._server.labels
        labels[labels.index(old)] = new
        self._server.run(f"ALTER TYPE mood RENAME VALUE {literal(old)} TO {literal(new)}")

    def _trade_labels(self) -> None:
        """The type ends with the labels that it had."""
        one, other = self._used_labels()
        spare = self._new_label()
        for old, new in (one, spare), (other, one), (spare, other):
            self._rename(old, new)
