"""Compares what a table's folder on local disk holds with what its snapshots need."""

from pathlib import Path

from support.lake import Lake

NOTES = "tenon-expired"


def local(location: str) -> Path:
    return Path(location.removeprefix("file:").removeprefix("//"))


def folder(lake: Lake, name: str = "parcel") -> Path:
    return local(lake.table(name).location())


def needed(lake: Lake, name: str = "parcel") -> set[Path]:
    return set(map(local, lake.needed_paths(name)))


def stored(lake: Lake, name: str = "parcel") -> set[Path]:
    """All but the metadata files and the notes of what awaits deletion."""
    paths = (path for path in folder(lake, name).rglob("*") if path.is_file())
    return {p for p in paths if not p.name.endswith(".metadata.json") and NOTES not in p.parts}


def notes(lake: Lake) -> list[Path]:
    return list((folder(lake) / "metadata" / NOTES).glob("*"))


def assert_whole(lake: Lake, name: str = "parcel") -> None:
    """Every file of every snapshot exists, on disk or in S3."""
    io = lake.table(name).io
    assert [path for path in lake.needed_paths(name) if not io.new_input(path).exists()] == []
