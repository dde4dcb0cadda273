"""A MySQL server that runs on a private copy of a data folder that is loaded once."""

import hashlib
import math
import os
import shutil
import signal
from abc import abstractmethod
from pathlib import Path

from bench.cache import cached
from testbed.mysql import MySql, program


class LoadedMySql(MySql):
    """Keeps its loaded folders in `home`, one for each `schema`."""

    database: str

    def __init__(self, home: Path, schema: object, pool_bytes: int) -> None:
        pool_gib = max(2, math.ceil(pool_bytes / (1 << 30)))
        # TLS is off so that clients with different defaults do the same work.
        self.tuning = (f"--innodb-buffer-pool-size={pool_gib}G", "--tls-version=")
        # The logs of a cached folder may be of any age, and Flink reads none while it restores.
        super().__init__(*self.tuning, "--binlog-expire-logs-seconds=0", "--net-write-timeout=3600")
        self._home = home
        self._schema = schema

    @abstractmethod
    def load(self, server: MySql) -> None:
        """Creates and fills the tables of `database`, on another server."""

    def prepare(self) -> None:
        self.bin = program(self.series).locate().parent
        image = cached(self._home / f"mysql-{_tag(self.bin, self._schema)}", self._make_image)
        shutil.copytree(image, self.folder, dirs_exist_ok=True)
        os.sync()

    def settle(self) -> None:
        """Restarts, so that no contender pays for the writing of changed pages."""
        _stop_cleanly(self)
        self.start()

    def allow_following(self) -> None:
        self.execute(f"GRANT LOCK TABLES ON {self.database}.* TO {self.user}")

    def _make_image(self, image: Path) -> None:
        loader = MySql(*self.options, "--local-infile=ON", "--innodb-doublewrite=OFF")
        loader.series = self.series
        with loader as server:
            server.execute(f"CREATE DATABASE {self.database}")
            server.execute("ALTER INSTANCE DISABLE INNODB REDO_LOG")
            self.load(server)
            server.execute("ALTER INSTANCE ENABLE INNODB REDO_LOG")
            _put_aside(server, image)


def _stop_cleanly(server: MySql) -> None:
    """It spares the next start a crash recovery."""
    server.stop_signal = signal.SIGTERM
    server.stop()
    del server.stop_signal


def _put_aside(server: MySql, image: Path) -> None:
    _stop_cleanly(server)
    image.mkdir()
    for name in ("data", "init.sql"):
        shutil.move(server.folder / name, image)


def _tag(*recipe: object) -> str:
    return hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]
