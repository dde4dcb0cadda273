"""Spoils a target as another engine would, and reads what `verify` makes of it."""

import pyarrow as pa

from support.lake import Lake
from support.process import Run
from support.rows import Record

AT_ONCE = ("--settle", "0s")
NOT_JOINED = "not joined to a reference row that is there now"
UNCHECKED = "unchecked, since"
JUDGED = "  joined by the database"


def add(lake: Lake, name: str, *records: Record) -> None:
    target = lake.table(name)
    target.append(pa.Table.from_pylist(list(records), target.schema().as_arrow()))


def remove(lake: Lake, name: str, *ids: int) -> None:
    lake.table(name).delete(f"id in ({', '.join(map(str, ids))})")


def alter(lake: Lake, name: str, values: Record, *ids: int) -> None:
    records = [record | values for record in lake.records(name) if record["id"] in ids]
    remove(lake, name, *ids)
    add(lake, name, *records)


def reports(run: Run) -> dict[str, str]:
    """By target, its last report from the verdict on."""
    found: dict[str, str] = {}
    name = ""
    for line in run.stdout.splitlines(keepends=True):
        if not line.startswith(" "):
            name, line = line.removeprefix("lake.").split(": ", 1)
            found[name] = ""
        found[name] += line
    return found
