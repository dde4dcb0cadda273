"""Data files have about the size asked for, and statistics that are true."""

import math
import random

import pyarrow as pa
import pyarrow.parquet
import pytest
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import DataFileContent
from pyiceberg.types import DoubleType, FloatType

from support.lake import Lake
from support.process import Tenon
from support.specs import from_files, table

from .feed import Feed, parcels
from .java import Java

KIB = 1024
NAN, INFINITY = math.nan, math.inf


@pytest.mark.parametrize(("set_by", "partitions"), [("spec", []), ("table", ["zone"])], ids=str)
def test_files_are_closed_at_about_the_target_size(
    feed: Feed, lake: Lake, java: Java, set_by: str, partitions: list[str]
) -> None:
    size, noise = 1024 * KIB, random.Random(1)
    feed.columns["load"] = "string"
    feed.table["partitionBy"] = partitions
    feed.commit((0, "north", 0, ""))
    # The spec wins over the table.
    in_table = size if set_by == "table" else size * 100
    java.do("set", name="write.target-file-size-bytes", value=in_table)
    feed.sink |= {"targetFileSize": "1Mi"} if set_by == "spec" else {}
    feed.commit(*((*row, noise.randbytes(300).hex()) for row in parcels(range(20_000))))

    files = lake.live_files("parcel", DataFileContent.DATA)
    sizes = sorted(file.file_size_in_bytes for file in files)
    assert size / 2 < sizes[2]
    assert sizes[-1] < size * 2
    io = lake.table("parcel").io
    assert sorted(len(io.new_input(file.file_path)) for file in files) == sizes

    feed.commit(delete=range(0, 20_000, 7))
    assert lake.duckdb_rows("parcel", "id") == [row[:1] for row in feed.rows]


@pytest.mark.parametrize("compacted", [False, True])
def test_floats_have_counts_of_nulls_and_nans_and_bounds_without_them(
    tenon: Tenon, lake: Lake, java: Java, compacted: bool
) -> None:
    columns = {
        "mixed": [NAN, -1.5, None, 2.5, NAN],
        "only_nan": [NAN] * 5,
        "only_null": [None] * 5,
        "endless": [INFINITY, NAN, -INFINITY, 0.0, None],
    }
    kinds = {"float": pa.float32(), "double": pa.float64()}
    arrays = {f"{n}_{k}": pa.array(v, kinds[k]) for n, v in columns.items() for k in kinds}
    whole = pa.table({"id": range(5)} | arrays)
    spec = from_files(table("*.parquet", "parcel"), sink=lake.sink)
    for number, part in enumerate([whole.slice(n, 1) for n in range(5)] if compacted else [whole]):
        pyarrow.parquet.write_table(part, tenon.write(f"in/{number}.parquet", b""))
        tenon.run(spec)

    [file] = lake.live_files("parcel")
    for field in lake.table("parcel").schema().fields[1:]:
        assert isinstance(field.field_type, FloatType | DoubleType)
        values, key = whole[field.name].to_pylist(), field.field_id
        nans = [(n,) for n, value in enumerate(values) if value is not None and math.isnan(value)]
        numbers = [value for value in values if value is not None and not math.isnan(value)]
        counts = file.value_counts[key], file.null_value_counts[key], file.nan_value_counts[key]
        assert counts == (5, values.count(None), len(nans)), field.name
        bounds = [side[key] for side in (file.lower_bounds, file.upper_bounds) if key in side]
        expected = [min(numbers), max(numbers)] if numbers else []
        assert [from_bytes(field.field_type, bound) for bound in bounds] == expected, field.name
        assert java.rows("parcel", "id", where={field.name: "NaN"}) == nans, field.name


def test_bounds_let_a_reader_skip_files(feed: Feed, java: Java) -> None:
    for start, zone in [(-20, "é" * 70), (0, "north"), (20, "\U0010ffff" * 70)]:
        feed.commit(*((key, zone, None if start else key) for key in range(start, start + 10)))
    for where, keys in [
        ({"id": -11}, [-11]),
        ({"weight": 9}, [9]),
        ({"zone": "é" * 70}, range(-20, -10)),
        ({"zone": "\U0010ffff" * 70}, range(20, 30)),
    ]:
        assert java.rows("parcel", "id", where=where) == [(key,) for key in keys]
        assert len(java.do("plan", where=where)) == 1, where
    assert java.do("plan", where={"id": 15}) == []
