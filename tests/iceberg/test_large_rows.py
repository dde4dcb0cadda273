"""Parquet is read in batches of a bounded size, however large its rows are when decoded."""

import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet
import pytest

from support.lake import Lake
from support.process import Tenon
from support.sizes import sized
from support.specs import ZONE, from_files, step, table

from .memory import MIB, measured

pytestmark = pytest.mark.soak

LIMIT = 256 * MIB
SCHEMA = pa.schema(
    {"id": pa.int64(), "depot_id": pa.int64(), "tag": pa.string(), "load": pa.string()}
)
NOISE = random.Random(1)

Load = Callable[[int, int], str]
LOADS: dict[str, Load] = {
    "repeated": lambda key, size: f"{key % 3}".ljust(size, "x"),
    "distinct": lambda key, size: f"{key}".ljust(size, "x"),
    "random": lambda _, size: NOISE.randbytes(size // 2).hex(),
}
"""A dictionary hides the size of the first kind, and compression that of the second."""


def batches(keys: Sequence[int], size: int, load: Load) -> Iterator[pa.RecordBatch]:
    """Of a few megabytes. `tag` is the start of `load`."""
    count = 4 * MIB // size
    for start in range(0, len(keys), count):
        ids = keys[start : start + count]
        loads = [load(key, size) for key in ids]
        columns = [ids, [key % 2 for key in ids], [each[:8] for each in loads], loads]
        yield pa.record_batch(columns, schema=SCHEMA)


def write_in_small_groups(path: Path, rows: Iterator[pa.RecordBatch]) -> None:
    with pyarrow.parquet.ParquetWriter(path, SCHEMA, write_statistics=False) as file:
        for batch in rows:
            file.write_batch(batch)


def whole(size: int) -> str:
    return f"starts_with(load, tag) AND strlen(load) = {size}"


TABLES = [
    (150_000, sized(1_500, full=15_000), "distinct"),
    (20_000, sized(12_000, full=40_000), "repeated"),
    (150_000, 15_000, "repeated"),
    (20_000, 40_000, "distinct"),
    (150_000, 15_000, "random"),
    (20_000, 40_000, "random"),
]


@pytest.mark.parametrize(("size", "count", "kind"), TABLES[: sized(2, full=len(TABLES))])
def test_large_rows_are_compacted_repaired_and_shown_in_little_memory(
    tenon: Tenon, lake: Lake, size: int, count: int, kind: str
) -> None:
    depots = step("depots.csv", onChange="repair")
    spec = from_files(table("*.parquet", "parcel", depots, primaryKey=["id"]), sink=lake.sink)
    spec["sink"] = lake.sink | {"commitInterval": "1h"}
    tenon.write("depots.csv", "id,zone\n0,north\n1,south\n")
    peaks = {}
    for task, keys in [("copy", range(count)), ("compaction", range(0, count, 3))]:
        path = tenon.write(f"in/{len(peaks)}.parquet", b"")
        write_in_small_groups(path, batches(keys, size, LOADS[kind]))
        run, peaks[task] = measured(tenon, "run", spec)
        assert "warning" not in run.stderr
    assert lake.operations("parcel")[-1] == "replace"

    run, peaks["show"] = measured(tenon, "show", spec, "-n", "1", "--format", "jsonl")
    assert size < len(run.stdout) < 2 * size
    tenon.write("depots.csv", "id,zone\n0,north\n1,west\n")
    run, peaks["repair"] = measured(tenon, "run", spec)
    assert "warning" not in run.stderr

    print({task: f"{peak // MIB} MiB" for task, peak in peaks.items()})
    assert max(peaks.values()) < LIMIT
    expected = [(key, ("north", "west")[key % 2]) for key in range(count)]
    assert lake.duckdb_rows("parcel", "id", ZONE, where=whole(size)) == expected


def write_with_pyarrow(path: Path, rows: pa.Table) -> None:
    pyarrow.parquet.write_table(rows, path)


def write_with_duckdb(path: Path, rows: pa.Table) -> None:
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.from_arrow(rows).write_parquet(str(path))


WRITERS = {"pyarrow": write_with_pyarrow, "DuckDB": write_with_duckdb}
SOURCES = [
    ("pyarrow", "distinct", 100_000),
    ("DuckDB", "repeated", 0),
    ("pyarrow", "repeated", 100_000),
    ("pyarrow", "repeated", 0),
    ("pyarrow", "distinct", 0),
    ("DuckDB", "repeated", 100_000),
]
"""A page is held whole, and DuckDB puts about 100 MB of distinct values into one."""


@pytest.mark.parametrize(("writer", "kind", "small"), SOURCES[: sized(2, full=len(SOURCES))])
def test_a_source_file_with_large_rows_alone_or_bunched_among_small_ones_takes_little_memory(
    tenon: Tenon, lake: Lake, writer: str, kind: str, small: int
) -> None:
    size, load = 40_000, LOADS[kind]
    large = range(small, small + sized(7_000, full=20_000))
    after = range(large.stop, large.stop + small)
    parts = [*batches(range(small), 8, load), *batches(large, size, load), *batches(after, 8, load)]
    WRITERS[writer](tenon.write("in/parcels.parquet", b""), pa.Table.from_batches(parts))
    del parts

    spec = from_files(table("parcels.parquet", "parcel"), sink=lake.sink)
    peak = measured(tenon, "run", spec).peak
    print(f"{peak // MIB} MiB")
    assert peak < LIMIT
    assert lake.duckdb_rows("parcel", "id", where=whole(size)) == [(key,) for key in large]
    assert sum(file.record_count for file in lake.live_files("parcel")) == after.stop
