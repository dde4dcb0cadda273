"""PostgreSQL with logical decoding and password authentication."""

import os
import pwd
import re
import shutil
import signal
import stat
import subprocess
from pathlib import Path
from typing import Any

import psycopg

from .install import Program, Unavailable
from .server import Server

_CHOSEN = os.environ.get("TENON_POSTGRES_VERSIONS")
VERSIONS = tuple(sorted({int(major) for major in (_CHOSEN or "15,18").split(",")}))
"""By default, the oldest version that Tenon supports, and the newest that it is tested with."""


class Postgres(Server):
    """`settings` are server settings such as `shared_buffers=1GB`, and win over the defaults.

    `version` is a major version. Without it, the oldest of `TENON_POSTGRES_VERSIONS` is taken, or
    else any supported one. With `tls`, the server also accepts TLS, with a certificate for `host`
    that `ca_file` has signed.
    """

    user = "postgres"
    password = "pgsecret"
    bin: Path
    """The folder of postgres, where `psql` is too."""

    # SIGTERM would wait for clients to leave.
    stop_signal = signal.SIGINT

    def __init__(self, *settings: str, version: int | None = None, tls: bool = False) -> None:
        self.settings = settings
        self.version = version or (VERSIONS[0] if _CHOSEN else None)
        self.tls = tls
        # The server refuses to run as root.
        self._uid = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None

    @property
    def ca_file(self) -> Path:
        return self.folder / "ca.crt"

    def prepare(self) -> None:
        self.bin = _locate(self.version).parent
        password = self.folder / "password"
        password.write_text(self.password)
        if self._uid is not None:
            for path in (self.folder, password):
                shutil.chown(path, self._uid)
            if not all(folder.stat().st_mode & stat.S_IXOTH for folder in self.bin.parents):
                # Root's cache folder is closed to other users.
                self.bin = _relocate(self.bin.parent, self.folder / "program") / "bin"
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
        if self.tls:
            self._issue_certificates()

    def launch(self) -> subprocess.Popen[bytes]:
        tls = ["ssl=on", "ssl_cert_file=../server.crt", "ssl_key_file=../server.key"]
        settings = [
            f"listen_addresses={self.host}",
            f"port={self.port}",
            "unix_socket_directories=",
            "wal_level=logical",
            "fsync=off",
            *(tls if self.tls else []),
            *self.settings,
        ]
        argv: list[str | Path] = [self.bin / "postgres", "-D", "data"]
        return self.spawn(argv + [f"--{setting}" for setting in settings], user=self._uid)

    def is_ready(self) -> bool:
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def uri(self, database: str = "postgres") -> str:
        return f"postgres://{self.user}:{self.password}@{self.host}:{self.port}/{database}"

    def connect(self, database: str = "postgres") -> psycopg.Connection[tuple[Any, ...]]:
        """A connection as the superuser, in autocommit mode."""
        return psycopg.connect(
            self.uri(database),
            autocommit=True,
            # A prepared statement would fail once its table's columns change.
            prepare_threshold=None,
            client_encoding="UTF8",
            sslmode="disable",
            gssencmode="disable",
        )

    def execute(self, sql: str, database: str = "postgres") -> str:
        """Runs a script through psql, and returns what it prints, unaligned."""
        done = subprocess.run(
            [self.bin / "psql", "-XAtq", "--set=ON_ERROR_STOP=1", self.uri(database)],
            input=sql,
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PGCLIENTENCODING": "UTF8"},
            check=False,
        )
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return done.stdout

    def crash(self) -> None:
        """Stops with no checkpoint, so the next start recovers from the log."""
        os.kill(self.pid, signal.SIGQUIT)
        self.stop()

    def back_up(self) -> None:
        """Copies the disk of the stopped server, its slots included."""
        self.run_to_end(["cp", "-a", "data", "backup"])

    def restore(self) -> None:
        """Gives the stopped server the disk that `back_up` copied."""
        shutil.rmtree(self.folder / "data")
        (self.folder / "backup").rename(self.folder / "data")

    def _issue_certificates(self) -> None:
        if not shutil.which("openssl"):
            raise Unavailable("PostgreSQL with TLS needs `openssl`, which makes its certificates")
        request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        authority = f"-subj /CN={self.folder.name} -keyout ca.key -out ca.crt"
        server = (
            "-subj /CN=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key "
            f"-addext subjectAltName=IP:{self.host} -addext basicConstraints=CA:FALSE"
        )
        for options in (authority, server):
            self.run_to_end([*request.split(), *options.split()], user=self._uid)


class Standby(Postgres):
    """A base backup of `primary` that streams its log. It must be left before `primary` is."""

    def __init__(self, primary: Postgres) -> None:
        super().__init__(version=primary.version)
        self.primary = primary

    def prepare(self) -> None:
        self.bin = self.primary.bin
        slot = f"standby_{self.port}"
        self.settings = (
            *self.primary.settings,
            f"primary_conninfo={self.primary.uri()}",
            f"primary_slot_name={slot}",
            "hot_standby_feedback=on",
        )
        if self._uid is not None:
            shutil.chown(self.folder, self._uid)
        self.run_to_end(
            [
                self.bin / "pg_basebackup",
                f"--dbname={self.primary.uri()}",
                "--pgdata=data",
                "--create-slot",
                f"--slot={slot}",
                "--write-recovery-conf",
                "--checkpoint=fast",
                "--no-manifest",
                "--no-sync",
            ],
            user=self._uid,
        )

    def has_caught_up(self) -> bool:
        with self.primary.connect() as primary, self.connect() as standby:
            [end] = primary.execute("SELECT pg_current_wal_flush_lsn()")
            [(replayed,)] = standby.execute("SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", end)
        return bool(replayed)

    def copy_slot(self, name: str) -> None:
        """Takes over the file of a slot, as Patroni does where the server cannot sync slots."""
        self.stop()
        self.primary.execute("CHECKPOINT")
        slot = self.primary.folder / "data/pg_replslot" / name
        self.run_to_end(["cp", "-a", slot, "data/pg_replslot"])
        self.start()

    def promote(self) -> None:
        if self.execute("SELECT pg_promote()").strip() != "t":
            raise RuntimeError(f"the standby was not promoted:\n{self.log[-4000:]}")


def _locate(version: int | None) -> Path:
    # Debian keeps its servers off PATH.
    debian = Path(f"/usr/lib/postgresql/{version}/bin/postgres")
    if debian.exists():
        return debian
    pattern = str(version or r"(1[5-9]|[2-9]\d)")
    package = f"postgresql={version or VERSIONS[-1]}"
    title = f"PostgreSQL {version}" if version else "PostgreSQL"
    return Program(title, "postgres", rf"\) {pattern}\.", (package,)).locate()


def _relocate(prefix: Path, copy: Path) -> Path:
    """Copies an installation, by hard links where it can."""

    def link(source: str, target: str) -> None:
        try:
            os.link(source, target)
        except OSError:
            shutil.copy(source, target)

    unused = shutil.ignore_patterns("include", "doc", "man", "terminfo", "bitcode")
    shutil.copytree(prefix, copy, symlinks=True, ignore=unused, copy_function=link)

    def repoint(text: re.Match[bytes]) -> bytes:
        return text[0].replace(bytes(prefix), bytes(copy)).rstrip(b"\0").ljust(len(text[0]), b"\0")

    # Conda writes the installation's path into the programs, with room to spare after it.
    for program in (copy / "bin/initdb", copy / "bin/postgres"):
        image = re.sub(re.escape(bytes(prefix)) + rb"[^\0]*\0+", repoint, program.read_bytes())
        program.unlink()
        program.write_bytes(image)
        program.chmod(0o755)
    return copy
