"""MySQL with a binary log: 8.4, or the version that TENON_MYSQL_VERSION names."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pymysql

from .install import Program, install_once
from .server import Server

RELEASES = {"8.0": "8.0.33", "8.4": "8.4", "9": "9.6.0"}
"""What conda-forge is asked for, by each name that TENON_MYSQL_VERSION takes."""
REPLICATION_GRANTS = "SELECT, REPLICATION SLAVE, REPLICATION CLIENT"


def program(series: str | None = None) -> Program:
    version = series or os.environ.get("TENON_MYSQL_VERSION") or "8.4"
    if version not in RELEASES:
        raise ValueError(f"TENON_MYSQL_VERSION must be one of {', '.join(RELEASES)}")
    release = RELEASES[version]
    packages = (f"mysql-server={release}", f"mysql-client={release}")
    return Program(f"MySQL {version}", "mysqld", rf"Ver {re.escape(version)}\.", packages)


class MySql(Server):
    """`options` are mysqld arguments, and win over the defaults.

    `root` has no password. `user` has only the grants that a pipeline needs. Without `gtids`, the
    log has the settings that MySQL 8 comes with.
    """

    user = "repl"
    password = "replpass"
    series: str | None = None
    """A key of `RELEASES`, for a subclass that needs one version."""
    bin: Path
    """The folder of mysqld, where `mysql` and `mysqlbinlog` are too."""

    # The data is thrown away, and a clean shutdown takes seconds.
    stop_signal = signal.SIGKILL

    def __init__(self, *options: str, gtids: bool = True) -> None:
        self.options = options
        self.gtids = gtids

    def initialize(self) -> None:
        """Locates the program and creates the data folder."""
        self.bin = program(self.series).locate().parent
        # Without `auto.cnf`, each server makes up a UUID of its own.
        shared = shutil.ignore_patterns("auto.cnf", ".complete")
        shutil.copytree(_empty_data(self.bin / "mysqld"), self.folder / "data", ignore=shared)

    def command(self) -> list[str | Path]:
        """The program, with the options that only this kind of server has."""
        mode = "ON" if self.gtids else "OFF"
        gtids = [f"--gtid-mode={mode}", f"--enforce-gtid-consistency={mode}"]
        return [self.bin / "mysqld", *self._locations(), "--mysqlx=OFF", *gtids]

    def prepare(self) -> None:
        self.initialize()
        account = f"'{self.user}'@'%'"
        (self.folder / "init.sql").write_text(
            "SET sql_log_bin = 0;\n"
            f"CREATE USER IF NOT EXISTS {account} IDENTIFIED BY '{self.password}';\n"
            f"GRANT {REPLICATION_GRANTS} ON *.* TO {account};\n"
        )

    def launch(self) -> subprocess.Popen[bytes]:
        return self.spawn(
            [
                *self.command(),
                f"--bind-address={self.host}",
                f"--port={self.port}",
                f"--socket={self.folder}/mysql.sock",
                f"--init-file={self.folder}/init.sql",
                "--server-id=1",
                "--log-bin=binlog",
                "--character-set-server=utf8mb4",
                "--innodb-flush-log-at-trx-commit=2",
                "--sync-binlog=0",
                *self.options,
            ]
        )

    def is_ready(self) -> bool:
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True

    def uri(self, database: str, user: str = user, password: str = password) -> str:
        return f"mysql://{user}:{quote(password, safe='')}@{self.host}:{self.port}/{database}"

    def connect(self, database: str | None = None) -> "pymysql.Connection[pymysql.cursors.Cursor]":
        """A connection as root, in autocommit mode."""
        return pymysql.connect(
            unix_socket=str(self.folder / "mysql.sock"),
            user="root",
            database=database,
            charset="utf8mb4",
            autocommit=True,
            local_infile=True,
            ssl_disabled=True,
        )

    def execute(
        self, sql: str, args: Sequence[object] | None = None, database: str | None = None
    ) -> list[tuple[Any, ...]]:
        """Runs one statement as root on a connection of its own, and returns its rows."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(sql, args)
            return list(cursor.fetchall())

    @cached_property
    def version(self) -> tuple[int, int]:
        major, minor, *_ = self.execute("SELECT VERSION()")[0][0].split(".")
        return int(major), int(minor)

    def reset_log(self) -> None:
        """Deletes the binary logs, and numbers files and transactions from 1 again."""
        self.execute("RESET BINARY LOGS AND GTIDS" if self.version >= (8, 2) else "RESET MASTER")

    def replicate(self, primary: "MySql") -> None:
        """Becomes a replica, from the start of the primary's log. It needs its own server id."""
        self.execute(
            "CHANGE REPLICATION SOURCE TO SOURCE_HOST = %s, SOURCE_PORT = %s, SOURCE_USER = %s, "
            "SOURCE_PASSWORD = %s, GET_SOURCE_PUBLIC_KEY = 1, SOURCE_AUTO_POSITION = %s",
            [primary.host, primary.port, primary.user, primary.password, int(self.gtids)],
        )
        self.execute("START REPLICA")

    def catch_up(self, primary: "MySql") -> None:
        """Waits until this replica has applied all that the primary has logged."""
        file, offset, *_ = primary.execute("SHOW BINARY LOGS")[-1]
        [(events,)] = self.execute("SELECT MASTER_POS_WAIT(%s, %s, 60)", [file, offset])
        if events is None or events < 0:
            raise RuntimeError(f"the replica did not catch up:\n{self.log[-4000:]}")

    def promote(self) -> None:
        """Stops being a replica. What it has not applied by now is lost to it."""
        self.execute("STOP REPLICA")
        self.execute("RESET REPLICA ALL")

    def back_up(self) -> None:
        """Copies the data folder as a snapshot of the disk would, logs and identity included."""
        shutil.rmtree(self.folder / "backup", ignore_errors=True)
        with self.frozen():
            shutil.copytree(self.folder / "data", self.folder / "backup")

    def restore(self) -> None:
        """Restarts from what `back_up` copied."""
        self.stop()
        shutil.rmtree(self.folder / "data")
        (self.folder / "backup").rename(self.folder / "data")
        self.start()

    def _locations(self) -> list[str | Path]:
        # A server that starts deletes the temporary tables in that folder, whoever's they are.
        return [*_using(self.folder / "data"), f"--tmpdir={self.folder}"]


def _using(data: Path) -> list[str]:
    as_root = ["--user=root"] if os.geteuid() == 0 else []
    return ["--no-defaults", f"--datadir={data}", *as_root]


def _empty_data(mysqld: Path) -> Path:
    """A data folder to copy, since making one takes several times as long as a start."""
    options = ["--initialize-insecure", "--innodb-redo-log-capacity=8M", "--innodb-doublewrite=OFF"]
    recipe = f"{mysqld} {mysqld.stat().st_mtime} {options}"
    return install_once("mysql-data", recipe, lambda data: [str(mysqld), *_using(data), *options])
