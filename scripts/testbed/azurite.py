"""Azurite, Microsoft's emulator of Azure's Blob service. It checks keys and signatures."""

import base64
import os
import shutil
import signal
import subprocess
from datetime import datetime
from pathlib import Path

from .install import Program, Unavailable, install_once
from .server import Server

NODE = Program("Node.js", "node", r"^v[2-9]\d\.", ("nodejs=22.22.3",))
PACKAGE = ("azurite@3.37.0", "--before=2026-12-31")
"""The date pins its dependencies."""


class Azurite(Server):
    """`container` exists from the start. Data is in memory, so it does not outlast `stop`."""

    account = "lakeaccount"
    key = base64.b64encode(b"azurite's secret key").decode()
    container = "warehouse"

    stop_signal = signal.SIGKILL

    def prepare(self) -> None:
        self._node = NODE.locate()
        self._packages = install_once("azurite", " ".join(PACKAGE), self._install) / "node_modules"

    def launch(self) -> subprocess.Popen[bytes]:
        main = self._packages / "azurite/dist/src/blob/main.js"
        address = ["--blobHost", self.host, "--blobPort", str(self.port)]
        options = ["--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence"]
        return self.spawn(
            [self._node, main, *address, *options],
            env=os.environ | {"AZURITE_ACCOUNTS": f"{self.account}:{self.key}"},
        )

    def is_ready(self) -> bool:
        return self.accepts_connections()

    def start(self) -> None:
        # Azure's client is slow to import, and most test processes never need it.
        from azure.storage.blob import BlobServiceClient

        super().start()
        with BlobServiceClient.from_connection_string(self.connection_string) as client:
            client.create_container(self.container)

    @property
    def endpoint(self) -> str:
        return f"http://{self.host}:{self.port}/{self.account}"

    @property
    def connection_string(self) -> str:
        return f"AccountName={self.account};AccountKey={self.key};BlobEndpoint={self.endpoint}"

    def sas_token(self, expiry: datetime) -> str:
        """A shared access signature for `container`."""
        from azure.storage.blob import generate_container_sas

        return generate_container_sas(
            self.account, self.container, self.key, permission="racwdl", expiry=expiry
        )

    def _install(self, folder: Path) -> list[str]:
        path = f"{self._node.parent}{os.pathsep}{os.environ['PATH']}"
        if not shutil.which("npm", path=path):
            raise Unavailable("Azurite is missing: install npm, which fetches it")
        options = [f"--prefix={folder}", "--ignore-scripts", "--no-audit", "--no-fund"]
        return ["env", f"PATH={path}", "npm", "install", *options, *PACKAGE]
