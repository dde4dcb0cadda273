"""Reads and edits the metadata file of `parcel` in an embedded catalog, as plain JSON."""

import json
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from support.lake import POSITION, Lake

from .storage import local

Json = dict[str, Any]

HOUR = 3_600_000
DAY = 24 * HOUR


def now() -> int:
    return int(time.time() * 1000)


def path(lake: Lake) -> Path:
    """Not from pyiceberg, which cannot load a table with some of the types of format 3."""
    query = "SELECT metadata_location FROM iceberg_tables WHERE table_name = 'parcel'"
    with closing(sqlite3.connect(f"{lake.sink['uri']}/catalog.db")) as catalog:
        [(location,)] = catalog.execute(query)
    return local(location)


def put_back(lake: Lake, earlier: Path) -> None:
    """Has the catalog forget the commits since that metadata file."""
    update = "UPDATE iceberg_tables SET metadata_location = ? WHERE table_name = 'parcel'"
    with closing(sqlite3.connect(f"{lake.sink['uri']}/catalog.db")) as catalog, catalog:
        catalog.execute(update, [f"file://{earlier}"])


def read(lake: Lake) -> Json:
    return dict(json.loads(path(lake).read_text()))


@contextmanager
def edited(lake: Lake) -> Iterator[Json]:
    document = read(lake)
    yield document
    path(lake).write_text(json.dumps(document))


def snapshots(document: Json) -> dict[int, Json]:
    """By id, oldest first."""
    in_order = sorted(document["snapshots"], key=lambda snapshot: snapshot["sequence-number"])
    return {snapshot["snapshot-id"]: snapshot for snapshot in in_order}


def operations(lake: Lake) -> list[str]:
    return [snapshot["summary"]["operation"] for snapshot in snapshots(read(lake)).values()]


def let_pass(lake: Lake, milliseconds: int) -> None:
    """Makes every snapshot that much older."""
    with edited(lake) as document:
        for entry in (*document["snapshots"], *document["snapshot-log"]):
            entry["timestamp-ms"] -= milliseconds


def repeat_head(lake: Lake, times: int) -> None:
    """Stands in for that many commits of Tenon's that change no row, in format 2."""
    with edited(lake) as document:
        head = snapshots(document)[document["current-snapshot-id"]]
        manifest_list = head["manifest-list"]
        for _ in range(times):
            number = document["last-sequence-number"] = document["last-sequence-number"] + 1
            stamp = {"snapshot-id": number, "timestamp-ms": now()}
            copy = manifest_list.replace(".avro", f"-{number}.avro")
            shutil.copyfile(local(manifest_list), local(copy))
            head = head | stamp | {"parent-snapshot-id": head["snapshot-id"]}
            head |= {"sequence-number": number, "manifest-list": copy}
            document["snapshots"].append(head)
            document["snapshot-log"].append(stamp)
        document["current-snapshot-id"] = head["snapshot-id"]
        document["refs"]["main"]["snapshot-id"] = head["snapshot-id"]
        document["last-updated-ms"] = now()
        for name in ("snapshot-id", "sequence-number"):
            document["properties"][f"{POSITION}.{name}"] = str(head[name])
