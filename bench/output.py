"""Where contenders write."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bench.cache import clear


class Output(Protocol):
    def reset(self) -> None:
        """Deletes what the last run wrote, and makes an empty place for the next."""

    def environment(self) -> dict[str, str]:
        """The variables that tell a contender of that place."""

    def size(self) -> int:
        """The bytes that the last run wrote."""

    @property
    def whereabouts(self) -> str:
        """Completes "the output, ...," when a check has failed."""

    @property
    def reset_by_hand(self) -> str:
        """Completes "... before each run" for someone who runs the commands."""


@dataclass(frozen=True)
class Folder:
    path: Path

    def reset(self) -> None:
        clear(self.path)

    def environment(self) -> dict[str, str]:
        return {}

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.path.rglob("*") if path.is_file())

    @property
    def whereabouts(self) -> str:
        return f"kept in {self.path}"

    @property
    def reset_by_hand(self) -> str:
        return f"empty {self.path}"


@dataclass(frozen=True)
class Restored(Folder):
    """A folder that every run finds as a copy of `image`."""

    image: Path

    def reset(self) -> None:
        clear(self.path)
        shutil.copytree(self.image, self.path, dirs_exist_ok=True)
        os.sync()

    def size(self) -> int:
        return super().size() - Folder(self.image).size()

    @property
    def reset_by_hand(self) -> str:
        return f"make {self.path} a copy of {self.image}"
