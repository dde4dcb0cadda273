"""PostgreSQL with logical decoding and password authentication."""

import os
import pwd
import shutil
import signal
import stat
import subprocess
from pathlib import Path

from .install import Program
from .server import Server

POSTGRES = Program("PostgreSQL", "postgres", r"\) (1[5-9]|[2-9]\d)\.", ("postgresql=18",))


class Postgres(Server):
    """`settings` are server settings such as `shared_buffers=1GB`, and win over the defaults."""

    user = "postgres"
    password = "pgsecret"
    bin: Path
    """The folder of postgres, where `psql` is too."""

    # SIGTERM would wait for clients to leave.
    stop_signal = signal.SIGINT

    def __init__(self, *settings: str) -> None:
        self.settings = settings
        # The server refuses to run as root.
        self._uid = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None

    def prepare(self) -> None:
        self.bin = POSTGRES.locate().parent
        password = self.folder / "password"
        password.write_text(self.password)
        if self._uid is not None:
            for path in (self.folder, password):
                shutil.chown(path, self._uid)
            if not all(folder.stat().st_mode & stat.S_IXOTH for folder in self.bin.parents):
                # Root's cache folder is closed to other users.
                copy = shutil.copytree(self.bin.parent, self.folder / "program", symlinks=True)
                self.bin = copy / "bin"
        self.run_to_end(
            [
                self.bin / "initdb",
                "--pgdata=data",
                f"--username={self.user}",
                f"--pwfile={password}",
                "--auth=scram-sha-256",
                "--encoding=UTF8",
                "--locale=C",
                "--no-sync",
            ],
            user=self._uid,
        )

    def launch(self) -> subprocess.Popen[bytes]:
        settings = [
            f"listen_addresses={self.host}",
            f"port={self.port}",
            "unix_socket_directories=",
            "wal_level=logical",
            "fsync=off",
            *self.settings,
        ]
        argv: list[str | Path] = [self.bin / "postgres", "-D", "data"]
        return self.spawn(argv + [f"--{setting}" for setting in settings], user=self._uid)

    def is_ready(self) -> bool:
        return self._psql("SELECT 1", "postgres").returncode == 0

    def uri(self, database: str = "postgres") -> str:
        return f"postgres://{self.user}:{self.password}@{self.host}:{self.port}/{database}"

    def execute(self, sql: str, database: str = "postgres") -> str:
        """Runs a script through psql, and returns what it prints, unaligned."""
        done = self._psql(sql, database)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return done.stdout

    def _psql(self, sql: str, database: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.bin / "psql", "-XAtq", "--set=ON_ERROR_STOP=1", self.uri(database)],
            input=sql,
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PGCLIENTENCODING": "UTF8"},
            check=False,
        )
