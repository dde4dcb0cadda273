"""gcp-storage-emulator, as Google Cloud Storage.

It checks no login, has no upload in parts, and serves one request at a time.
"""

import signal
import subprocess
import sys

from .server import Server


class Gcs(Server):
    """`bucket` exists from the start. Data is in memory, so it does not outlast `stop`."""

    bucket = "warehouse"

    stop_signal = signal.SIGKILL

    def prepare(self) -> None:
        """The program is among the Python requirements."""

    def launch(self) -> subprocess.Popen[bytes]:
        address = [f"--host={self.host}", f"--port={self.port}"]
        options = ["--in-memory", f"--default-bucket={self.bucket}"]
        return self.spawn(
            [sys.executable, "-m", "gcp_storage_emulator", "start", *address, *options]
        )

    def is_ready(self) -> bool:
        return self.accepts_connections()

    @property
    def endpoint(self) -> str:
        return f"http://{self.host}:{self.port}"
