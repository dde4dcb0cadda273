"""Finds server programs on PATH, or installs them into the cache folder."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

# With package lists of its own, apt needs neither root nor an earlier update. It downloads the
# packages, and those of their libraries that the machine lacks.
UNPACK = """
mkdir -p "$0/apt/lists/partial" "$0/apt/archives/partial"
apt() {
    apt-get -o "Dir::State::Lists=$0/apt/lists" -o "Dir::Cache=$0/apt" -o Debug::NoLocking=1 "$@"
}
apt update
apt install --yes --download-only --reinstall --no-install-recommends "$@"
for package in "$0"/apt/archives/*.deb; do dpkg -x "$package" "$0"; done
rm -r "$0/apt"
"""


class Unavailable(Exception):
    """This machine cannot get a server. The message says how to provide it."""


def cache_dir() -> Path:
    if chosen := os.environ.get("TENON_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon"


def install_once(name: str, recipe: str, command: Callable[[Path], Sequence[str]]) -> Path:
    """Returns the cache folder that `command` fills. A changed `recipe` gets a new folder."""
    digest = hashlib.sha256(recipe.encode()).hexdigest()[:8]
    folder = cache_dir() / "servers" / f"{name}-{digest}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    # A marker rather than a rename, because conda packages embed their own path.
    complete = folder / ".complete"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            argv = command(folder)
            print(f"installing {name} into {folder}", file=sys.stderr)
            done = subprocess.run(argv, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                output = (done.stdout + done.stderr)[-2000:]
                raise Unavailable(f"{name} could not be installed by {argv[0]}:\n{output}")
            complete.touch()
    return folder


def unpack_from_debian(executable: str, *packages: str) -> Path:
    """Returns the folder that stands for the root of their files."""

    def unpack(folder: Path) -> list[str]:
        if not (shutil.which("apt-get") and shutil.which("dpkg")):
            raise Unavailable(f"`{executable}` is missing: put it on PATH")
        return ["sh", "-ec", UNPACK, str(folder), *packages]

    return install_once(executable, UNPACK + " ".join(packages), unpack)


@dataclass(frozen=True)
class Program:
    """An executable, and the conda-forge packages that provide it."""

    title: str
    executable: str
    version: str
    """A pattern that `version_option` prints for a suitable build."""
    packages: tuple[str, ...]
    version_option: str = "--version"

    def locate(self) -> Path:
        found = shutil.which(self.executable)
        if found and self._is_suitable(found):
            return Path(found).resolve()
        prefix = install_once(self.packages[0].split("=")[0], " ".join(self.packages), self._create)
        return prefix / "bin" / self.executable

    def _is_suitable(self, path: str) -> bool:
        argv = [path, self.version_option]
        done = subprocess.run(argv, capture_output=True, text=True, check=False)
        return re.search(self.version, done.stdout) is not None

    def _create(self, prefix: Path) -> list[str]:
        if not shutil.which("micromamba"):
            raise Unavailable(
                f"{self.title} is missing: put its `{self.executable}` on PATH, "
                "or install micromamba and it is fetched for you"
            )
        channel = ["--override-channels", "--channel", "conda-forge"]
        return ["micromamba", "create", "--yes", "--prefix", str(prefix), *channel, *self.packages]
