"""A small file system that can be filled."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest


class Disk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._ballast = folder / "ballast"

    def fill(self, spare: int) -> None:
        """Takes all the free bytes but `spare`."""
        with self._ballast.open("ab") as ballast, suppress(OSError):
            if (room := shutil.disk_usage(self.folder).free - spare) > 0:
                os.posix_fallocate(ballast.fileno(), ballast.tell(), room)

    def free(self) -> None:
        self._ballast.unlink(missing_ok=True)


@contextmanager
def small_disk(folder: Path) -> Iterator[Disk]:
    """Mounts a tmpfs, or skips the test. Afterwards the folder holds a copy of its files."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", str(folder)]
    mounted = subprocess.run(mount, capture_output=True, text=True, check=False)
    if mounted.returncode != 0:
        pytest.skip(f"a full disk needs the right to mount a tmpfs: {mounted.stderr.strip()}")
    disk = Disk(folder)
    try:
        yield disk
    finally:
        try:
            disk.free()
            kept = shutil.copytree(folder, folder.with_suffix(".kept"))
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)
        kept.replace(folder)
