"""Statements that bring or take a partition's rows, with no change of a row in the log."""

from functools import partial

from .event import Event
from .schema import Table
from .servers import MySqlServer, PostgresServer, Server
from .writes import Writes


def list_partition(server: Server, table: Table) -> str:
    """Adds one to the model only, with two values that none has had."""
    values = [next(server.numbers), next(server.numbers)]
    name = f"p{values[0]}"
    table.partitions[name] = values
    return name


class Partitions:
    def __init__(self, server: Server, writes: Writes) -> None:
        self._dice = server.dice
        self._server = server
        self._writes = writes
        [self._table] = (table for table in server.schema.tables if table.partitions)
        self._alter = f"ALTER TABLE {self._table.name}"

    def events(self) -> list[Event]:
        server = self._server
        events = [
            Event("a partition created", self._create, may_copy=False),
            Event("a partition dropped", lambda: self._drop(self._filled())),
            Event("a partition truncated", self._truncate),
            Event("a partition created, written and dropped", lambda: self._drop(self._create())),
        ]
        if isinstance(server, MySqlServer):
            events.append(Event("a partition reorganized", partial(self._reorganize, server)))
            events.append(Event("a partition exchanged", self._exchange))
        if isinstance(server, PostgresServer):
            events.append(Event("a partition attached", partial(self._attach, server, 3)))
            events.append(Event("an empty partition attached", partial(self._attach, server, 0)))
            events.append(Event("a partition detached", self._detach))
        return events

    def _add_row(self, value: int, into: str = "") -> None:
        self._writes.add(self._table, {self._table.key[-1]: str(value)}, into)

    def _filled(self) -> str:
        """A partition that has a row with the last of its values."""
        table = self._table
        name = self._dice.choice(list(table.partitions))
        value = table.partitions[name][-1]
        if not self._server.tags(table, f"{table.key[-1].name} = {value}"):
            self._add_row(value)
        return name

    def _create(self) -> str:
        server = self._server
        name = list_partition(server, self._table)
        if isinstance(server, MySqlServer):
            server.run(f"{self._alter} ADD PARTITION ({server.partition(self._table, name)})")
        if isinstance(server, PostgresServer):
            server.create_partition(self._table, name)
        for value in self._table.partitions[name]:
            self._add_row(value)
        return name

    def _drop(self, name: str) -> None:
        del self._table.partitions[name]
        is_mysql = isinstance(self._server, MySqlServer)
        self._server.run(
            f"{self._alter} DROP PARTITION {name}" if is_mysql else f"DROP TABLE {name}"
        )

    def _truncate(self) -> None:
        is_mysql = isinstance(self._server, MySqlServer)
        verb = f"{self._alter} TRUNCATE PARTITION" if is_mysql else "TRUNCATE"
        self._server.run(f"{verb} {self._filled()}")

    def _reorganize(self, server: MySqlServer) -> None:
        """The rows of the value that it no longer lists are lost."""
        name = self._filled()
        self._table.partitions[name][-1] = next(server.numbers)
        into = server.partition(self._table, name)
        server.run(f"{self._alter} REORGANIZE PARTITION {name} INTO ({into})")

    def _exchange(self) -> None:
        server = self._server
        name = self._filled()
        other = f"outside{next(server.numbers)}"
        server.run(
            f"CREATE TABLE {other} LIKE {self._table.name}",
            f"ALTER TABLE {other} REMOVE PARTITIONING",
        )
        for value in self._table.partitions[name]:
            self._add_row(value, other)
        server.run(f"{self._alter} EXCHANGE PARTITION {name} WITH TABLE {other}")

    def _attach(self, server: PostgresServer, rows: int) -> None:
        table = self._table
        name = list_partition(server, table)
        server.run(f"CREATE TABLE {name} {server.body(table, shuffled=True)}")
        for _ in range(rows):
            self._add_row(self._dice.choice(table.partitions[name]), name)
        server.run(f"{self._alter} ATTACH PARTITION {name} {server.bounds(table, name)}")

    def _detach(self) -> None:
        name = self._filled()
        del self._table.partitions[name]
        self._server.run(
            f"{self._alter} DETACH PARTITION {name}{self._dice.maybe(' CONCURRENTLY', 0.3)}",
            f"UPDATE {name} SET score = -1",
        )
