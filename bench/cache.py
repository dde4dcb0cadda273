"""Makes and removes things in the cache folder."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path


def cached(path: Path, make: Callable[[Path], None]) -> Path:
    """Makes a file or folder once. It appears whole or not at all."""
    if not path.exists():
        print(f"making {path}", file=sys.stderr)
        partial = path.with_name(f"{path.name}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(partial)
        make(partial)
        partial.rename(path)
    return path


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def clear(folder: Path) -> None:
    remove(folder)
    folder.mkdir(parents=True)
