"""PgBouncer, the connection pooler, in transaction mode."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from .install import unpack_from_debian
from .postgres import Postgres
from .server import Server


class PgBouncer(Server):
    """Lets `user` in with the password of `server`. All clients of a database share one session."""

    # From version 1.23 on, SIGTERM would wait for clients to leave.
    stop_signal = signal.SIGQUIT

    def __init__(self, server: Postgres, user: str) -> None:
        self.server = server
        self.user = user

    def prepare(self) -> None:
        self._env = dict(os.environ)
        if found := shutil.which("pgbouncer"):
            self._program = Path(found)
        else:
            root = unpack_from_debian("pgbouncer", "pgbouncer")
            self._program = root / "usr/sbin/pgbouncer"
            self._env["LD_LIBRARY_PATH"] = ":".join(map(str, root.glob("**/lib/*-linux-gnu*")))
        settings = [
            "[databases]",
            f"* = host={self.server.host} port={self.server.port}",
            "[pgbouncer]",
            f"listen_addr = {self.host}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            "auth_file = users",
            "pool_mode = transaction",
            "default_pool_size = 1",
        ]
        if os.geteuid() == 0:
            # It refuses to stay root.
            settings.append("user = nobody")
            shutil.chown(self.folder, "nobody")
        (self.folder / "pgbouncer.ini").write_text("\n".join(settings) + "\n")
        (self.folder / "users").write_text(f'"{self.user}" "{self.server.password}"\n')

    def launch(self) -> subprocess.Popen[bytes]:
        return self.spawn([self._program, "pgbouncer.ini"], env=self._env)

    def is_ready(self) -> bool:
        return self.accepts_connections()

    def uri(self, database: str) -> str:
        return f"postgres://{self.user}:{self.server.password}@{self.host}:{self.port}/{database}"
