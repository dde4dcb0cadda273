"""Has the real Debezium capture a test's database."""

from collections.abc import Iterator
from contextlib import contextmanager

from conftest import serving
from support.database import Database
from support.postgres import PgDatabase
from support.wait import wait_until
from testbed import Debezium, Kafka, MySql, Postgres, Registry

from .cluster import Cluster, Topic

AnyDatabase = Database | PgDatabase


def database_on(server: MySql | Postgres) -> AnyDatabase:
    return Database(server) if isinstance(server, MySql) else PgDatabase(server)


class Capture:
    def __init__(self, db: AnyDatabase, kafka: Cluster, debezium: Debezium) -> None:
        self._db = db
        self._kafka = kafka
        self._debezium = debezium
        self._marks = 0

    def topic(self, table: str, encoding: str) -> Topic:
        return Topic(self._kafka, self._debezium.topic(table, encoding))

    def catch_up(self) -> None:
        """Waits until the topics have all that the database has committed."""
        self._marks += 1
        self._db.insert("mark", (self._marks,))
        wait_until(lambda: self._debezium.delivered("mark") == self._marks, "Debezium")


@contextmanager
def capturing(
    db: AnyDatabase,
    kafka: Cluster,
    registry: Registry,
    settings: dict[str, str] | None = None,
    partitions: int = Kafka.default_partitions,
) -> Iterator[Capture]:
    """The snapshot is in the topics when the block begins."""
    settings = settings or {}
    if isinstance(db, Database):
        db.run(f"GRANT RELOAD, SHOW DATABASES, LOCK TABLES ON *.* TO {db.user}")
        settings = settings | {"database.user": db.user}
    db.create("mark", "id int PRIMARY KEY")
    server = Debezium(db.server, db.name, kafka.server, registry, kafka.name, settings, partitions)
    with serving(server):
        capture = Capture(db, kafka, server)
        capture.catch_up()
        yield capture
