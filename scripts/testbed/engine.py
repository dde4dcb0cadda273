"""Iceberg's Java library as a reader and as a second engine: the program in `iceberg_engine/`."""

import http.client
import json
import os
import signal
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any

from . import java
from .server import START_SECONDS, Server

SOURCES = Path(__file__).parent / "iceberg_engine"


class EngineError(Exception):
    """What the Java library threw."""


class IcebergEngine(Server):
    """One process serves any number of catalogs. `Engine.java` lists the actions."""

    stop_signal = signal.SIGKILL

    def prepare(self) -> None:
        self._class_path = java.build("Iceberg's Java reader", SOURCES, java.LOCAL_FILE_IO)

    def launch(self) -> subprocess.Popen[bytes]:
        return self.spawn(
            [
                "java",
                *java.QUICK_START,
                "-Xmx1g",
                f"-Djava.io.tmpdir={self.folder}",
                "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
                "-Dsun.net.httpserver.nodelay=true",
                f"--class-path={self._class_path}",
                "Engine",
                str(self.port),
            ],
            env=os.environ | {"AWS_EC2_METADATA_DISABLED": "true"},
        )

    def is_ready(self) -> bool:
        return self.accepts_connections()

    def call(self, catalog: dict[str, str], table: str, action: str, **arguments: object) -> Any:
        request = {"catalog": catalog, "table": table, "action": action} | arguments
        client = http.client.HTTPConnection(self.host, self.port, timeout=START_SECONDS)
        with closing(client):
            client.request("POST", "/", json.dumps(request).encode())
            response = client.getresponse()
            answer = json.load(response)
        if response.status != http.HTTPStatus.OK:
            raise EngineError(answer)
        return answer
