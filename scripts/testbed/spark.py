"""Apache Spark in local mode, with Iceberg's runtime. Too heavy for CI."""

import http.client
import json
import os
import signal
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any

from . import java
from .catalog import RestCatalog
from .server import Server

SOURCES = Path(__file__).parent / "spark_session"
STATEMENT_SECONDS = 600
OPENED = (
    "java.lang",
    "java.lang.invoke",
    "java.nio",
    "java.util",
    "sun.nio.ch",
    "sun.util.calendar",
)


class SparkError(Exception):
    """What a statement threw."""


class Spark(Server):
    """Its default catalog is `catalog`, which must have no login and keep its tables on disk."""

    stop_signal = signal.SIGKILL

    def __init__(self, catalog: RestCatalog) -> None:
        self._catalog = catalog

    def prepare(self) -> None:
        self._class_path = java.build("Spark", SOURCES)

    def launch(self) -> subprocess.Popen[bytes]:
        extensions = "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
        settings = {
            "master": "local[2]",
            "app.name": "tenon",
            "driver.host": self.host,
            "driver.bindAddress": self.host,
            "ui.enabled": "false",
            "sql.shuffle.partitions": 2,
            "sql.extensions": extensions,
            "sql.defaultCatalog": "lake",
            "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
            "sql.catalog.lake.type": "rest",
            "sql.catalog.lake.uri": self._catalog.uri,
            "sql.catalog.lake.cache-enabled": "false",
        }
        return self.spawn(
            [
                "java",
                *java.QUICK_START,
                "-Xmx2g",
                f"-Djava.io.tmpdir={self.folder}",
                *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED),
                *(f"-Dspark.{name}={value}" for name, value in settings.items()),
                f"--class-path={self._class_path}",
                "Session",
                str(self.port),
            ],
            env=os.environ | {"SPARK_LOCAL_IP": self.host, "SPARK_LOCAL_HOSTNAME": self.host},
        )

    def is_ready(self) -> bool:
        return self.accepts_connections()

    def sql(self, statement: str) -> list[dict[str, Any]]:
        client = http.client.HTTPConnection(self.host, self.port, timeout=STATEMENT_SECONDS)
        with closing(client):
            client.request("POST", "/", statement.encode())
            response = client.getresponse()
            answer = response.read().decode()
        if response.status != http.HTTPStatus.OK:
            raise SparkError(answer)
        return [json.loads(line) for line in answer.splitlines()]
