"""An Iceberg REST catalog: Iceberg's own Java commit logic behind `catalog_server/`."""

import os
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import java
from .minio import Minio
from .server import Server

SOURCES = Path(__file__).parent / "catalog_server"


@dataclass(frozen=True)
class OAuth:
    """The one client that the token endpoint knows."""

    client_id: str = "root"
    client_secret: str = "s3cr3t"
    scope: str = "PRINCIPAL_ROLE:ALL"
    token_seconds: int = 3600


class RestCatalog(Server):
    """Tables live in `s3`, or else on local disk.

    With `vend_s3_settings` the catalog hands clients the S3 endpoint and keys. With
    `lease_seconds` it hands out only keys, to those who ask, and S3 refuses them after that long.
    With `warehouse`, clients must ask for that name. With `prefix`, they must put it in their
    paths. `log` has a line `METHOD PATH STATUS` for each request, and tokens start with
    `token_prefix`.
    """

    token_prefix = "catalog-token-"
    stop_signal = signal.SIGKILL

    def __init__(
        self,
        *java_options: str,
        s3: Minio | None = None,
        vend_s3_settings: bool = True,
        lease_seconds: int | None = None,
        oauth: OAuth | None = None,
        warehouse: str | None = None,
        prefix: str | None = None,
        base_path: str = "/api/catalog",
    ) -> None:
        self.java_options = java_options
        self.s3 = s3
        self.vend_s3_settings = vend_s3_settings and not lease_seconds
        self.lease_seconds = lease_seconds
        self.oauth = oauth
        self.warehouse = warehouse
        self.prefix = prefix
        self.base_path = base_path

    def prepare(self) -> None:
        self._class_path = java.build("the REST catalog", SOURCES)

    def launch(self) -> subprocess.Popen[bytes]:
        return self.spawn(
            [
                "java",
                *java.QUICK_START,
                "-Xmx512m",
                f"-Djava.io.tmpdir={self.folder}",
                "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
                # Without it, small responses wait for a delayed acknowledgement.
                "-Dsun.net.httpserver.nodelay=true",
                *self.java_options,
                f"--class-path={self._class_path}",
                "CatalogServer",
                *(f"{key}={value}" for key, value in self._settings().items() if value),
            ],
            env=os.environ | {"AWS_EC2_METADATA_DISABLED": "true"},
        )

    def is_ready(self) -> bool:
        return self.accepts_connections()

    @property
    def uri(self) -> str:
        return f"http://{self.host}:{self.port}{self.base_path}"

    @property
    def sink(self) -> dict[str, object]:
        """The `sink` section of a pipeline that writes here."""
        sink: dict[str, object] = {"type": "iceberg+rest", "uri": self.uri}
        if self.warehouse:
            sink["warehouse"] = self.warehouse
        if self.oauth:
            sink["clientId"] = self.oauth.client_id
            sink["clientSecret"] = self.oauth.client_secret
            sink["scope"] = self.oauth.scope
        if self.s3 and not self.vend_s3_settings:
            sink["properties"] = self.s3.address if self.lease_seconds else self.s3.properties
        return sink

    @property
    def leases(self) -> list[tuple[str, str, str]]:
        """The key id, secret key and session token of each lease so far."""
        return re.findall(r"^lease (\S+) (\S+) (\S+)\n", self.log, re.MULTILINE)

    @property
    def pyiceberg_properties(self) -> dict[str, str]:
        """The keyword arguments of pyiceberg's `RestCatalog`."""
        properties = {"uri": self.uri} | (self.s3.properties if self.s3 else {})
        if self.lease_seconds:
            properties["header.X-Iceberg-Access-Delegation"] = "none"
        if self.warehouse:
            properties["warehouse"] = self.warehouse
        if self.oauth:
            properties["oauth2-server-uri"] = f"{self.uri}/v1/oauth/tokens"
            properties["credential"] = f"{self.oauth.client_id}:{self.oauth.client_secret}"
            properties["scope"] = self.oauth.scope
        return properties

    def _settings(self) -> dict[str, object]:
        settings: dict[str, object] = {
            "port": self.port,
            "database": self.folder / "catalog.db",
            "location": f"file://{self.folder}/warehouse",
            "base-path": self.base_path,
            "warehouse": self.warehouse,
            "prefix": self.prefix,
        }
        if self.s3:
            settings |= self.s3.properties
            settings["location"] = f"s3://{self.s3.bucket}/{self.folder.name}"
            settings["vend"] = self.vend_s3_settings
            settings["lease-seconds"] = self.lease_seconds
        if self.oauth:
            settings["client-id"] = self.oauth.client_id
            settings["client-secret"] = self.oauth.client_secret
            settings["scope"] = self.oauth.scope
            settings["token-seconds"] = self.oauth.token_seconds
            settings["token-prefix"] = self.token_prefix
        return settings
