"""A Postgres database that belongs to one test."""

import hashlib
import hmac
import uuid
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

import psycopg
from psycopg.rows import dict_row

from support import specs
from support.rows import Record, Row, ordered
from support.specs import Spec
from support.wait import DEADLINE_SECONDS, wait_until
from testbed import Postgres


def quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def _cheap_verifier(password: str) -> str:
    """SCRAM with one round. The usual 4,096 are most of a short run of a debug build."""
    salt = b"salt"
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    client, server = (hmac.digest(salted, key, "sha256") for key in (b"Client Key", b"Server Key"))
    parts = (b64encode(part).decode() for part in (salt, hashlib.sha256(client).digest(), server))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)


class PgDatabase:
    """Statements run as the superuser on one connection, so settings and transactions last.

    Pipelines log in as a user of this database's own, who may replicate and read every table,
    and nothing else. So `pipeline` publishes its tables as their owner would, unless
    `allow_publishing` has left that to Tenon. `options` are those of `CREATE DATABASE`.
    """

    def __init__(self, server: Postgres, options: str = "", user: str | None = None) -> None:
        self.server = server
        self.user = user or f"u{uuid.uuid4().hex[:8]}"
        self.name = f"db_{self.user}"
        # Slots are named per server, so each database's pipeline has the database's name.
        self.slot = self.publication = f"tenon_{self.name}"
        self._options = options
        self._publishes = True

    def __enter__(self) -> Self:
        return self.set_up()

    def set_up(self) -> Self:
        """Enough by itself on a server that ends with the test."""
        with self.server.connect() as admin:
            admin.execute(f"CREATE DATABASE {self.name} {self._options}")
        self.reconnect()
        verifier = _cheap_verifier(self.server.password)
        self.run(
            f"CREATE ROLE {self.user} LOGIN REPLICATION PASSWORD '{verifier}'",
            f"ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO {self.user}",
            f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {self.user}",
        )
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()
        with self.server.connect() as admin:

            def dropped() -> bool:
                # Its slots go with the database, once the connections that use them have ended.
                admin.execute(self._terminate)
                with suppress(psycopg.errors.ObjectInUse):
                    admin.execute(f"DROP DATABASE {self.name} WITH (FORCE)")
                    return True
                return False

            admin.execute(f"ALTER ROLE {self.user} NOLOGIN")
            wait_until(dropped, "the database to be dropped")
            admin.execute(f"DROP ROLE {self.user}")

    def reconnect(self) -> None:
        self.connection = self.server.connect(self.name)
        self.run(f"SET lock_timeout = '{DEADLINE_SECONDS}s'")

    def move_to(self, server: Postgres) -> None:
        """To a server that has a copy of the database."""
        self.connection.close()
        self.server = server
        self.reconnect()

    @contextmanager
    def configured(self, setting: str, value: str) -> Iterator[None]:
        """Changes a setting of the whole server for a while."""
        self._reload(f"ALTER SYSTEM SET {setting} = '{value}'")
        try:
            yield
        finally:
            self._reload(f"ALTER SYSTEM RESET {setting}")

    def _reload(self, statement: str) -> None:
        loaded = self.query("SELECT pg_conf_load_time()")
        self.run(statement, "SELECT pg_reload_conf()")
        wait_until(lambda: self.query("SELECT pg_conf_load_time()") != loaded, "the reload")

    def query(self, sql: str, args: Sequence[object] | None = None) -> list[Row]:
        cursor = self.connection.execute(sql, args)
        return cursor.fetchall() if cursor.description else []

    def rows(self, sql: str) -> list[Row]:
        return ordered(self.query(sql))

    def records(self, sql: str) -> list[Record]:
        return self.connection.cursor(row_factory=dict_row).execute(sql).fetchall()

    def run(self, *statements: str) -> None:
        for statement in statements:
            self.query(statement)

    def insert(self, table: str, *rows: Row) -> None:
        marks = ", ".join(["%s"] * len(rows[0]))
        with self.connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", rows)

    def create(self, table: str, columns: str, *rows: Row, identity: str = "FULL") -> None:
        self.run(
            f"CREATE TABLE {quoted(table)} ({columns})",
            f"ALTER TABLE {quoted(table)} REPLICA IDENTITY {identity}",
        )
        if rows:
            self.insert(table, *rows)

    def create_parcels(self, *rows: Row) -> None:
        self.create("parcel", "id bigint PRIMARY KEY, depot_id bigint", *rows, identity="DEFAULT")

    def create_depots(self, *rows: Row) -> None:
        self.create("depot", "id bigint PRIMARY KEY, zone varchar(20)", *rows)

    def allow_publishing(self) -> None:
        """Gives the login what creating a publication of the tables that exist now needs."""
        self._publishes = False
        self.run(f"GRANT CREATE ON DATABASE {self.name} TO {self.user}")
        user_tables = "pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"
        for schema, table in self.query(f"SELECT schemaname, tablename FROM {user_tables}"):
            self.run(f"ALTER TABLE {quoted(schema)}.{quoted(table)} OWNER TO {self.user}")

    def publish(self, *sources: str) -> None:
        """Makes sure that the publication exists, and has each `schema.table`."""
        with suppress(psycopg.errors.DuplicateObject):
            self.run(f"CREATE PUBLICATION {self.publication} WITH (publish_via_partition_root)")
        for source in sources:
            table = ".".join(map(quoted, source.split(".", 1)))
            with suppress(psycopg.errors.DuplicateObject):
                self.run(f"ALTER PUBLICATION {self.publication} ADD TABLE ONLY {table}")

    def kill_connections(self) -> int:
        """Ends the pipelines' connections, and says how many there were."""
        return len(self.query(self._terminate))

    @property
    def _terminate(self) -> str:
        sessions = f"pg_stat_activity WHERE usename = '{self.user}'"
        return f"SELECT pg_terminate_backend(pid) FROM {sessions}"

    @property
    def lsn(self) -> int:
        """The end of the server's log."""
        return int(self.query("SELECT pg_current_wal_insert_lsn() - '0/0'")[0][0])

    @property
    def slots(self) -> dict[str, int]:
        """This database's slots, each with the position that it has been advanced to."""
        slots = "pg_replication_slots WHERE database = current_database()"
        found = self.query(f"SELECT slot_name, confirmed_flush_lsn - '0/0' FROM {slots}")
        return {name: int(position or 0) for name, position in found}

    @property
    def uri(self) -> str:
        server = self.server
        return f"postgres://{self.user}:{server.password}@{server.host}:{server.port}/{self.name}"

    def reference(self, query: str = "SELECT id, zone FROM depot") -> Spec:
        return {"uri": self.uri, "query": query}

    def table(self, name: str, *steps: Spec, **settings: object) -> Spec:
        """An entry of `tables` whose target has the source table's name."""
        return specs.table(f"public.{name}", name, *steps) | settings

    def pipeline(self, sink: Spec, *tables: Spec, publish: bool = True, **source: object) -> Spec:
        if publish and self._publishes:
            self.publish(*(table["source"] for table in tables))
        spec = specs.pipeline({"kind": "postgres", "uri": self.uri} | source, sink, *tables)
        return spec | {"pipeline": self.name}
