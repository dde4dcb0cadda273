"""Saves the files that a release wrote, and puts them back."""

import fcntl
import io
import json
import lzma
import shutil
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support.lake import COLUMN_LISTS, COLUMNS_DIGEST, POSITION, Lake

RELEASES = Path(__file__).parent / "releases"

Position = dict[str, Any]
Rebase = Callable[[Position], Position]
"""Ties a position to today's server: it replaces the values that differ from server to server."""


def stored_position(lake: Lake, name: str) -> Position:
    return dict(json.loads(lake.table(name).properties[POSITION]))


def compact(document: object) -> str:
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False)


class Recording:
    """`home` is where its files are written, and read again.

    Iceberg keeps absolute paths inside Avro, Parquet and Puffin files. They can stay as they were
    written only if the warehouse is at the same path on every machine.
    """

    def __init__(self, release: str, case: str) -> None:
        self.home = Path(f"/tmp/tenon-upgrades/{release}-{case}")
        self.topics = RELEASES / release / f"{case}.jsonl"
        self._archive = RELEASES / release / f"{case}.tar.xz"

    def save_files(self) -> None:
        with tarfile.open(self._archive, "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
            for path in sorted(filter(Path.is_file, self.home.rglob("*"))):
                entry = tarfile.TarInfo(str(path.relative_to(self.home)))
                entry.size = path.stat().st_size
                archive.addfile(entry, io.BytesIO(path.read_bytes()))

    def restore_files(self, rebase: Rebase | None = None) -> None:
        with tarfile.open(self._archive) as archive:
            for entry in archive:
                content = archive.extractfile(entry)
                assert content, entry.name
                self.write(entry.name, content.read())
        if rebase:
            self._rebase_tables(rebase)
            self._rebase_ledgers(rebase)

    def write(self, name: str, content: str | bytes) -> None:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def _rebase_tables(self, rebase: Rebase) -> None:
        for path in self.home.rglob("*.metadata.json"):
            metadata = json.loads(path.read_text())
            properties = metadata.get("properties", {})
            summaries = [snapshot["summary"] for snapshot in metadata.get("snapshots", [])]
            for holder in (properties, *summaries):
                if COLUMNS_DIGEST in holder:
                    _rebase_in_two_parts(holder, properties, rebase)
                elif POSITION in holder:
                    holder[POSITION] = compact(rebase(json.loads(holder[POSITION])))
            path.write_text(compact(metadata))

    def _rebase_ledgers(self, rebase: Rebase) -> None:
        for path in self.home.rglob(".*.position"):
            ledger = json.loads(path.read_text())
            path.write_text(compact(ledger | {"position": rebase(ledger["position"])}))


def _rebase_in_two_parts(
    summary: dict[str, str], properties: dict[str, str], rebase: Rebase
) -> None:
    """The position's columns are in a property of the table."""
    name = COLUMN_LISTS + summary[COLUMNS_DIGEST]
    rest, columns = json.loads(summary[POSITION]), json.loads(properties[name])
    whole = rebase(columns | rest)
    summary[POSITION] = compact({key: whole[key] for key in rest})
    properties[name] = compact(
        {key: whole[key] for key in columns} | {"version": columns["version"]}
    )


@contextmanager
def at_fixed_path(home: Path, kept_in: Path) -> Iterator[None]:
    """Has `home` to itself, against other checkouts' tests too, and afterwards moves it away."""
    home.parent.mkdir(exist_ok=True)
    with home.with_name(f"{home.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        try:
            yield
        finally:
            shutil.move(home, kept_in)
