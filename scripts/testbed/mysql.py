"""MySQL 8.4 with a binary log."""

import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pymysql

from .install import Program, install_once
from .server import Server

MYSQLD = Program("MySQL 8.4", "mysqld", r"Ver 8\.4\.", ("mysql-server=8.4", "mysql-client=8.4"))
REPLICATION_GRANTS = "SELECT, REPLICATION SLAVE, REPLICATION CLIENT"


class MySql(Server):
    """`options` are mysqld arguments, and win over the defaults.

    `root` has no password. `user` has only the grants that a pipeline needs. Without `gtids`, the
    log has the settings that MySQL comes with.
    """

    user = "repl"
    password = "replpass"
    bin: Path
    """The folder of mysqld, where `mysql` and `mysqlbinlog` are too."""

    # The data is thrown away, and a clean shutdown takes seconds.
    stop_signal = signal.SIGKILL

    def __init__(self, *options: str, gtids: bool = True) -> None:
        self.options = options
        self.gtids = gtids

    def initialize(self) -> None:
        """Locates the program and creates the data folder."""
        self.bin = MYSQLD.locate().parent
        # Without `auto.cnf`, each server makes up a UUID of its own.
        shared = shutil.ignore_patterns("auto.cnf", ".complete")
        shutil.copytree(_empty_data(self.bin / "mysqld"), self.folder / "data", ignore=shared)

    def command(self) -> list[str | Path]:
        """The program, with the options that only this kind of server has."""
        gtids = ["--gtid-mode=ON", "--enforce-gtid-consistency=ON"] if self.gtids else []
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

    def _locations(self) -> list[str | Path]:
        return [*_using(self.folder / "data")]


def _using(data: Path) -> list[str]:
    as_root = ["--user=root"] if os.geteuid() == 0 else []
    return ["--no-defaults", f"--datadir={data}", *as_root]


def _empty_data(mysqld: Path) -> Path:
    """A data folder to copy, since making one takes several times as long as a start."""
    options = ["--initialize-insecure", "--innodb-redo-log-capacity=8M", "--innodb-doublewrite=OFF"]
    recipe = f"{mysqld} {mysqld.stat().st_mtime} {options}"
    return install_once("mysql-data", recipe, lambda data: [str(mysqld), *_using(data), *options])
