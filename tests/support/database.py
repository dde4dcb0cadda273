"""A MySQL or MariaDB database that belongs to one test."""

import copy
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

import pymysql
import pytest

from support import specs
from support.rows import Record, Row, ordered
from support.specs import Spec
from support.wait import DEADLINE_SECONDS, wait_until
from testbed import MariaDb, MySql
from testbed.mysql import REPLICATION_GRANTS

FLAVOURS = MYSQL, NO_GTIDS, MARIADB = "mysql", "mysql_without_gtids", "mariadb"
"""The names of the servers' fixtures."""


def on(*flavours: str) -> pytest.MarkDecorator:
    """Runs a test with its `db` on each of these servers."""
    return pytest.mark.parametrize("db", flavours, indirect=True)


def quoted(identifier: str) -> str:
    return "`" + identifier.replace("`", "``") + "`"


class Database:
    """Statements run as root on one connection, so session settings and transactions last.

    Pipelines log in as a user of this database's own, who has only the documented grants.
    """

    def __init__(self, server: MySql, name: str | None = None) -> None:
        self.server = server
        self.is_mariadb = isinstance(server, MariaDb)
        self.flavour = MARIADB if self.is_mariadb else MYSQL if server.gtids else NO_GTIDS
        self.user = f"u{uuid.uuid4().hex[:8]}"
        self.name = name or f"db_{self.user}"
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        self.server.execute(f"CREATE DATABASE {self.name}")
        self.reconnect()
        self.run(
            f"CREATE USER {self.user} IDENTIFIED BY '{self.server.password}'",
            f"GRANT {REPLICATION_GRANTS} ON *.* TO {self.user}",
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()
        self._connection.close()
        self.kill_connections()
        self.server.execute(f"DROP USER {self.user}")
        self.server.execute(f"DROP DATABASE {self.name}")

    def reconnect(self) -> None:
        """Starts a new session, with the server's own settings."""
        self._connection = self.server.connect(self.name)
        self.run(f"SET lock_wait_timeout = {DEADLINE_SECONDS}")

    @contextmanager
    def at(self, replica: MySql) -> Iterator[Self]:
        """The same database and user, as a replica has them."""
        twin = copy.copy(self)
        twin.server = replica
        twin.reconnect()
        with twin._connection:
            yield twin

    def defer(self, statement: str) -> None:
        """Runs it when the test ends."""
        self._undo.callback(self.server.execute, statement)

    def query(self, sql: str, args: Sequence[object] | None = None) -> list[Row]:
        with self._connection.cursor() as cursor:
            cursor.execute(sql, args)
            return list(cursor.fetchall())

    def rows(self, sql: str) -> list[Row]:
        return ordered(self.query(sql))

    def columns(self, table: str, where: str = "TRUE") -> list[str]:
        """In order, and with the invisible ones."""
        names = self.query(
            "SELECT column_name FROM information_schema.columns WHERE table_schema = %s "
            f"AND table_name = %s AND {where} ORDER BY ordinal_position",
            [self.name, table],
        )
        return [name for (name,) in names]

    def records(self, table: str) -> list[Record]:
        columns = self.columns(table)
        selection = ", ".join(map(quoted, columns))
        rows = self.query(f"SELECT {selection} FROM {self.name}.{quoted(table)}")
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def run(self, *statements: str) -> None:
        for statement in statements:
            self.query(statement)

    def insert(self, table: str, *rows: Row) -> None:
        marks = ", ".join(["%s"] * len(rows[0]))
        with self._connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", rows)

    def create(self, table: str, columns: str, *rows: Row) -> None:
        self.run(f"CREATE TABLE {quoted(table)} ({columns})")
        if rows:
            self.insert(table, *rows)

    def create_parcels(self, *rows: Row) -> None:
        self.create("parcel", "id BIGINT PRIMARY KEY, depot_id BIGINT", *rows)

    def create_depots(self, *rows: Row) -> None:
        self.create("depot", "id BIGINT PRIMARY KEY, zone VARCHAR(20)", *rows)

    def allow_append(self) -> None:
        """Adds the grant that the first copy of an append target needs on MySQL."""
        if not self.is_mariadb:
            self.run(f"GRANT LOCK TABLES ON *.* TO {self.user}")

    def set_global(self, variable: str, value: object) -> None:
        """Lasts until the test ends."""
        [(before,)] = self.query(f"SELECT @@GLOBAL.{variable}")
        self.query(f"SET GLOBAL {variable} = %s", [value])
        self._undo.callback(self.server.execute, f"SET GLOBAL {variable} = %s", [before])

    def kill_connections(self) -> int:
        """Ends the pipelines' connections, and says how many there were."""
        threads = self._threads("TRUE")
        for (thread,) in threads:
            with suppress(pymysql.OperationalError):  # It has ended by itself.
                self.server.execute(f"KILL {thread}")
        return len(threads)

    def purge_binary_logs(self, rotate: bool = True) -> None:
        """Leaves only the newest file, which with `rotate` is an empty one."""

        def purged() -> bool:
            # The server keeps a file that a connection is still reading.
            self.kill_connections()
            self.query("PURGE BINARY LOGS TO %s", [self.query("SHOW BINARY LOGS")[-1][0]])
            return len(self.query("SHOW BINARY LOGS")) == 1

        if rotate:
            self.run("FLUSH BINARY LOGS")
        wait_until(purged, "the binary logs to be purged")

    def reset_log(self) -> None:
        self.kill_connections()
        self.server.reset_log()

    def unlogged(self, *statements: str) -> None:
        """Makes changes that only a fresh copy can find."""
        self.run("SET sql_log_bin = 0", *statements, "SET sql_log_bin = 1")

    def status(self, *counters: str) -> int:
        """The sum of these counters, over all sessions that the server has had."""
        rows = self.query("SHOW GLOBAL STATUS WHERE variable_name IN %s", [counters])
        return sum(int(value) for _, value in rows)

    def logged_events(self) -> set[str]:
        """The kinds of event in the newest binary log."""
        newest = self.query("SHOW BINARY LOGS")[-1][0]
        return {event[2] for event in self.query("SHOW BINLOG EVENTS IN %s", [newest])}

    def restart_server(self) -> None:
        # An orderly shutdown would wait for it.
        self._connection.close()
        self.server.stop()
        self.server.start()
        self.reconnect()

    @property
    def has_tagged_gtids(self) -> bool:
        return self.flavour == MYSQL and self.server.version >= (8, 3)

    @property
    def logs_cascades(self) -> bool:
        return not self.is_mariadb and self.server.version >= (9, 6)

    @property
    def gtids(self) -> str:
        variable = "gtid_binlog_pos" if self.is_mariadb else "gtid_executed"
        return str(self.query(f"SELECT @@{variable}")[0][0])

    @property
    def gate(self) -> str:
        """A true SQL condition that takes as long to evaluate as `closed_gate` lasts."""
        return f"GET_LOCK('{self.name}', 600) AND RELEASE_LOCK('{self.name}')"

    @contextmanager
    def closed_gate(self) -> Iterator[None]:
        self.run(f"DO GET_LOCK('{self.name}', {DEADLINE_SECONDS})")
        yield
        self.run(f"DO RELEASE_LOCK('{self.name}')")

    def log_readers(self) -> list[Row]:
        """The ids of the pipelines' connections that follow the log."""
        return self._threads("command LIKE 'Binlog Dump%'")

    def is_waiting_at_gate(self) -> bool:
        return bool(self._threads("state = 'User lock'"))

    def _threads(self, condition: str) -> list[Row]:
        threads = "SELECT id FROM information_schema.processlist"
        return self.server.execute(f"{threads} WHERE user = '{self.user}' AND {condition}")

    @property
    def uri(self) -> str:
        return self.server.uri(self.name, self.user)

    def reference(self, query: str = "SELECT id, zone FROM depot") -> Spec:
        return {"uri": self.uri, "query": query}

    def table(self, name: str, *steps: Spec, **settings: object) -> Spec:
        """An entry of `tables` whose target has the source table's name."""
        return specs.table(f"{self.name}.{name}", name, *steps) | settings

    def pipeline(self, sink: Spec, *tables: Spec, **source: object) -> Spec:
        return specs.pipeline({"kind": "mysql", "uri": self.uri} | source, sink, *tables)
