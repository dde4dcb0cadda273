"""Debezium's own connectors, run by the program in `debezium_engine/`."""

import signal
import subprocess
from pathlib import Path

from . import java
from .kafka import Kafka
from .mysql import MySql
from .postgres import Postgres
from .registry import Registry
from .server import Server

SOURCES = Path(__file__).parent / "debezium_engine"
COORDINATOR = "io.debezium.pipeline.ChangeEventSourceCoordinator"


def install() -> str:
    """The class path."""
    return java.build("Debezium", SOURCES)


class Debezium(Server):
    """Captures one database, and is ready once it has taken its snapshot. It cannot be restarted.

    A table's changes go to two topics: in JSON with schemas, and in Avro with the registry's
    prefix. Whatever shapes a message is at its default, unless `settings` say otherwise.
    """

    stop_signal = signal.SIGKILL

    def __init__(
        self,
        source: MySql | Postgres,
        database: str,
        broker: Kafka,
        registry: Registry,
        prefix: str,
        settings: dict[str, str] | None = None,
        partitions: int = Kafka.default_partitions,
    ) -> None:
        self.source = source
        self.database = database
        self.broker = broker
        self.registry = registry
        self.prefix = prefix
        self.settings = settings or {}
        self.partitions = partitions

    def prepare(self) -> None:
        self._class_path = install()

    def launch(self) -> subprocess.Popen[bytes]:
        settings = self._wiring() | self._connector() | self.settings
        return self.spawn(
            [
                "java",
                *java.QUICK_START,
                "-Xmx512m",
                # The connectors decode some text and times in the JVM's own ways.
                "-Dfile.encoding=UTF-8",
                "-Duser.timezone=UTC",
                f"-Djava.io.tmpdir={self.folder}",
                "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
                f"-Dorg.slf4j.simpleLogger.log.{COORDINATOR}=info",
                f"--class-path={self._class_path}",
                "Capture",
                self.broker.bootstrap_servers,
                str(self.partitions),
                self.registry.uri,
                *(f"{key}={value}" for key, value in settings.items()),
            ]
        )

    def is_ready(self) -> bool:
        return "Starting streaming" in self.log

    def topic(self, table: str, encoding: str) -> str:
        """`encoding` is `json` or `avro`."""
        return self._name(table) + {"json": "", "avro": "_avro"}[encoding]

    def delivered(self, table: str) -> int:
        """How many messages are in each of the table's topics, with all that came before them."""
        if self._process is None or self._process.poll() is not None:
            raise RuntimeError(f"Debezium has stopped:\n{self.log[-8000:]}")
        return self.log.count(f"delivered to {self._name(table)}\n")

    def _name(self, table: str) -> str:
        schema = self.database if isinstance(self.source, MySql) else "public"
        return f"{self.prefix}.{schema}.{table}"

    def _wiring(self) -> dict[str, object]:
        return {
            "name": self.prefix,
            "topic.prefix": self.prefix,
            "database.hostname": self.source.host,
            "database.port": self.source.port,
            "database.user": self.source.user,
            "database.password": self.source.password,
            "offset.storage.file.filename": self.folder / "offsets",
            # By default it retries for ever, and a broken run would hang.
            "errors.max.retries": 0,
            "poll.interval.ms": 50,
        }

    def _connector(self) -> dict[str, object]:
        if isinstance(self.source, Postgres):
            return {
                "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                "database.dbname": self.database,
                "database.sslmode": "disable",
                "plugin.name": "pgoutput",
                "slot.name": self.prefix,
            }
        return {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.include.list": self.database,
            "database.server.id": self.port,
            "database.ssl.mode": "disabled",
            "driver.allowPublicKeyRetrieval": "true",
            "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
            "schema.history.internal.file.filename": self.folder / "history",
        }
