"""MinIO, as S3."""

import http.client
import os
import signal
import subprocess
from contextlib import closing

from .install import Program
from .server import Server

MINIO = Program("MinIO", "minio", r"minio version", ("minio-server=2025.01.20.14.49.07",))


class Minio(Server):
    """`options` are arguments of `minio server`. `bucket` exists from the start."""

    access_key = "tenon"
    secret_key = "miniosecret"
    region = "us-east-1"
    bucket = "warehouse"

    stop_signal = signal.SIGKILL

    def __init__(self, *options: str) -> None:
        self.options = options

    def prepare(self) -> None:
        self._program = MINIO.locate()
        (self.folder / "data" / self.bucket).mkdir(parents=True)

    def launch(self) -> subprocess.Popen[bytes]:
        settings = {
            "MINIO_ROOT_USER": self.access_key,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        address = f"--address={self.host}:{self.port}"
        return self.spawn(
            [self._program, "server", address, "--certs-dir=certs", *self.options, "data"],
            env=os.environ | settings,
        )

    def is_ready(self) -> bool:
        try:
            with closing(http.client.HTTPConnection(self.host, self.port, timeout=5)) as client:
                client.request("GET", "/minio/health/cluster")
                return client.getresponse().status == http.HTTPStatus.OK
        except OSError:
            return False

    @property
    def endpoint(self) -> str:
        return f"http://{self.host}:{self.port}"

    @property
    def address(self) -> dict[str, str]:
        """Iceberg's settings for reaching this server, and nothing but it."""
        return {
            "s3.endpoint": self.endpoint,
            "s3.region": self.region,
            "s3.path-style-access": "true",
            "s3.disable-ec2-metadata": "true",
        }

    @property
    def properties(self) -> dict[str, str]:
        """The address, with the keys."""
        keys = {"s3.access-key-id": self.access_key, "s3.secret-access-key": self.secret_key}
        return self.address | keys
