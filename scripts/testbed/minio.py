"""MinIO, as S3."""

import base64
import http.client
import os
import signal
import subprocess
from contextlib import closing

import pyarrow.fs

from .install import Program
from .server import Server

MINIO = Program("MinIO", "minio", r"minio version", ("minio-server=2025.01.20.14.49.07",))


class Minio(Server):
    """`options` are arguments of `minio server`. `bucket` and `kms_key` exist from the start."""

    access_key = "tenon"
    secret_key = "miniosecret"
    region = "us-east-1"
    bucket = "warehouse"
    kms_key = "lake-key"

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
            "MINIO_KMS_SECRET_KEY": f"{self.kms_key}:{base64.b64encode(bytes(32)).decode()}",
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

    def refuses(self, key_id: str, secret: str, token: str) -> bool:
        """Whether these temporary keys have stopped working."""
        client = pyarrow.fs.S3FileSystem(
            access_key=key_id,
            secret_key=secret,
            session_token=token,
            region=self.region,
            endpoint_override=self.endpoint,
        )
        try:
            client.get_file_info(pyarrow.fs.FileSelector(self.bucket))
        except OSError as error:
            if "ACCESS_DENIED" not in str(error):
                raise
            return True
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
