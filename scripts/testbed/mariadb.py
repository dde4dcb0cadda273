"""MariaDB with a row-based binary log."""

import os
import shutil
from pathlib import Path

from .install import Unavailable, install_once
from .mysql import MySql

# With package lists of its own, apt needs neither root nor an earlier update. It downloads the
# server, and those of its libraries that the machine lacks.
UNPACK = """
mkdir -p "$0/apt/lists/partial" "$0/apt/archives/partial"
apt() {
    apt-get -o "Dir::State::Lists=$0/apt/lists" -o "Dir::Cache=$0/apt" -o Debug::NoLocking=1 "$@"
}
apt update
apt install --yes --download-only --reinstall --no-install-recommends \\
    mariadb-server-core mariadb-client-core
for package in "$0"/apt/archives/*.deb; do dpkg -x "$package" "$0"; done
rm -r "$0/apt"
"""


class MariaDb(MySql):
    """Has the accounts and the methods of `MySql`, and no TLS."""

    def initialize(self) -> None:
        if found := shutil.which("mariadbd"):
            self.bin = Path(found).resolve().parent
            libraries = []
        else:
            root = install_once("mariadb", UNPACK, _unpack)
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


def _unpack(folder: Path) -> list[str]:
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise Unavailable("MariaDB is missing: put its `mariadbd`, 10.11 or later, on PATH")
    return ["sh", "-ec", UNPACK, str(folder)]
