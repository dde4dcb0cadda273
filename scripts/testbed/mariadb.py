"""MariaDB with a row-based binary log."""

import os
import shutil
from pathlib import Path

from .install import unpack_from_debian
from .mysql import MySql


class MariaDb(MySql):
    """Has the accounts and the methods of `MySql`, and no TLS."""

    def initialize(self) -> None:
        if found := shutil.which("mariadbd"):
            self.bin = Path(found).resolve().parent
            libraries = []
        else:
            root = unpack_from_debian("mariadbd", "mariadb-server-core", "mariadb-client-core")
            self.bin = root / "usr" / "sbin"
            libraries = [str(path) for path in root.glob("**/lib/*-linux-gnu*")]
        inherited = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        self._env = ["env", "LD_LIBRARY_PATH=" + ":".join(filter(None, libraries + inherited))]
        self.run_to_end(
            [
                *self._env,
                self.bin.parent / "bin" / "mariadb-install-db",
                *self._locations(),
                f"--basedir={self.bin.parent}",
                "--auth-root-authentication-method=normal",
                "--skip-test-db",
                "--skip-name-resolve",
            ]
        )

    def command(self) -> list[str | Path]:
        return [
            *self._env,
            self.bin / "mariadbd",
            *self._locations(),
            f"--basedir={self.bin.parent}",
            "--binlog-format=ROW",
        ]

    def reset_log(self) -> None:
        self.execute("RESET MASTER")

    def replicate(self, primary: MySql) -> None:
        self.execute(
            "CHANGE MASTER TO MASTER_HOST = %s, MASTER_PORT = %s, MASTER_USER = %s, "
            "MASTER_PASSWORD = %s, MASTER_USE_GTID = slave_pos",
            [primary.host, primary.port, primary.user, primary.password],
        )
        self.execute("START REPLICA")
