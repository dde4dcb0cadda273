"""Orders in a file, joined to customers in another, written to a third of the same format."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

from bench import digest, peers, tenon
from bench.data import Dataset
from bench.output import Folder
from bench.race import BenchError, Contender, Race, Setup

ORDERS = 5_000_000
TMPFS = Path("/dev/shm")

SPEC = """\
pipeline: bench-files
source:
  kind: file
  uri: "{orders.parent}"
sink:
  type: file
  uri: "{target.parent}"
tables:
  - source: {orders.name}
    target: {target.name}
    enrich:
      - table: customers
        source:
          uri: "{customers}"{columns}
        on: {{customer_id: id}}
        select: [name, tier]
        joinType: left
"""
JSON_COLUMNS = "\n          columns: {id: long, name: string, tier: string}"

PEERS = {
    "duckdb": "`COPY` with `preserve_insertion_order = false`",
    "polars": "lazy scans into a streaming sink with `maintain_order=False`",
}
CONTENDERS = ("tenon", *PEERS)


@contextmanager
def to_disk(setup: Setup, extension: str) -> Iterator[Race]:
    yield _race(setup, extension, setup.output)


@contextmanager
def to_tmpfs(setup: Setup) -> Iterator[Race]:
    """Only Tenon waits for the disk, so this leaves the disk out."""
    if not TMPFS.is_dir():
        raise BenchError(f"{setup.workload} needs {TMPFS}")
    with tempfile.TemporaryDirectory(dir=TMPFS) as folder:
        yield _race(setup, "jsonl", Path(folder) / "out")


def _race(setup: Setup, extension: str, output: Path) -> Race:
    is_json = extension == "jsonl"
    data = Dataset.scaled(setup.cache, ORDERS, setup.scale)
    orders, customers = data.file("orders", extension), data.file("customers", extension)
    target = output / f"enriched.{extension}"
    read = partial(digest.of_jsonl if is_json else digest.of_parquet, target)

    columns = JSON_COLUMNS if is_json else ""
    spec = SPEC.format(orders=orders, customers=customers, target=target, columns=columns)
    shape = "documents" if is_json else "rows"
    contenders = [tenon.contender(setup, spec, f"defaults, orders as {shape}", read)]
    for name, settings in PEERS.items():
        script = Path(peers.__file__).with_name(f"{name}_join.py")
        schemas = ", explicit schemas" if is_json else ""
        notes = f"{settings}{schemas}; any row order, no fsync; includes Python's start"
        # -I ignores settings that would have Python compile the peer's modules on the clock.
        command: list[str | Path] = [sys.executable, "-I", script, orders, customers, target]
        contenders.append(Contender(name, version(name), notes, command, read))

    route = "JSON Lines to JSON Lines" if is_json else "Parquet to Parquet, zstd"
    description = f"{route}: {data}, {orders.stat().st_size / (1 << 20):,.0f} MiB of orders."
    return Race(description, data.orders, contenders, Folder(output), data.expected())
