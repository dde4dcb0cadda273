"""Every transform on every type puts a row where Iceberg's own transforms look for it."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet
import pytest
from pyiceberg.expressions import EqualTo
from pyiceberg.manifest import DataFileContent

from support.lake import Lake
from support.process import Tenon
from support.rows import Row
from support.specs import from_files, table

from .java import Java, literal

MOMENTS = [
    datetime(1969, 12, 31, 23, 59, 59, 500_000),
    datetime(1969, 12, 31, 22, 59, 59, 999_999),
    datetime(1899, 12, 31, 23, 59, 59, 1),
    datetime(1970, 1, 1),
    datetime(2032, 2, 29, 23, 0, 0, 25),
]


def decimals(text: str) -> list[Decimal]:
    return [Decimal(number) for number in text.split()]


COLUMNS = {
    "flag": (pa.bool_(), [False, True, True, False, True]),
    "small": (pa.int32(), [-1, -10, -(2**31) + 8, 0, 2**31 - 1]),
    "large": (pa.int64(), [-11, -(2**63) + 8, 0, 34, 2**63 - 1]),
    "single": (pa.float32(), [-0.5, 0.0, 2.25, 2.0**100, -(2.0**-20)]),
    "twice": (pa.float64(), [-0.125, 0.1, 1e300, -1e300, 5e-324]),
    "price": (pa.decimal128(9, 2), decimals("-0.01 -1.28 1.28 0.00 9999999.99")),
    "wide": (
        pa.decimal128(38, 3),
        decimals(f"-0.129 -{'9' * 30}.001 0.000 32.768 {'9' * 35}.999"),
    ),
    "on_day": (
        pa.date32(),
        [date(1969, 12, 31), date(1969, 1, 1), *map(datetime.date, MOMENTS[2:])],
    ),
    "clock": (pa.time64("us"), [moment.time() for moment in MOMENTS[:4]] + [time(9, 30)]),
    "local_at": (pa.timestamp("us"), MOMENTS),
    "utc_at": (pa.timestamp("us", "UTC"), [moment.replace(tzinfo=UTC) for moment in MOMENTS]),
    "note": (pa.string(), ["日本語の長いテキストです", "", "../a b=%2F?#", "😀" * 11, "é" * 300]),
    "token": (pa.uuid(), [UUID(int=n) for n in (2**127 + 5, 0, 1, 2**64, 2**128 - 1)]),
    "raw": (pa.binary(), [b"\xff" * 12, b"", b"\x00", b"\x00\x01/", "é".encode() * 6]),
}
TIMES = ["local_at", "utc_at"]
TRANSFORMS = {
    "identity({})": [name for name in COLUMNS if name != "token"],
    "year({})": ["on_day", *TIMES],
    "month({})": ["on_day", *TIMES],
    "day({})": ["on_day", *TIMES],
    "hour({})": TIMES,
    "bucket(1000, {})": [name for name in COLUMNS if name not in ("flag", "single", "twice")],
    "truncate(10, {})": ["small", "large", "price", "wide", "note", "raw"],
}
VARIANTS = 6
"""Each column's five values, and null. A row has the variant that its id ends in, in base 6."""
COPIES = 5


def sample(ids: range, columns: list[str], edition: int) -> list[Row]:
    return [
        (n, edition, *([*COLUMNS[name][1], None][n % VARIANTS] for name in columns)) for n in ids
    ]


def write(tenon: Tenon, name: str, columns: list[str], rows: list[Row]) -> None:
    types = {"id": pa.int64(), "edition": pa.int32()} | {c: COLUMNS[c][0] for c in columns}
    values = [[v.bytes if isinstance(v, UUID) else v for v in c] for c in zip(*rows, strict=True)]
    content = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table(values, schema=pa.schema(types)), content)
    tenon.write(f"in/{name}.parquet", content.getvalue().to_pybytes())


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_row_is_in_the_partition_where_filters_look_for_it(
    tenon: Tenon, lake: Lake, java: Java, transform: str
) -> None:
    columns = TRANSFORMS[transform]
    entries = [transform.format(name) for name in columns]
    target = table("*.parquet", "parcel", primaryKey=["id"], partitionBy=entries)
    spec = from_files(target, sink=lake.sink)
    tenon.env["TZ"] = "Asia/Kathmandu"

    # New files, then a delete file for each, then enough deletes to have each compacted.
    rows: dict[int, Row] = {}
    everything = range(VARIANTS * COPIES)
    for edition, ids in enumerate([everything, range(VARIANTS), range(VARIANTS, VARIANTS * 3)]):
        changed = sample(ids, columns, edition)
        rows |= {row[0]: row for row in changed}
        write(tenon, str(edition), columns, changed)
        tenon.run(spec)
        assert java.rows() == list(rows.values())
        assert len(java.partitions()) >= 4
    assert "replace" in lake.operations("parcel")
    lake.assert_rows("parcel", list(rows.values()))

    files = len(lake.live_files("parcel", DataFileContent.DATA))
    target_table = lake.table("parcel")
    for place, name in enumerate(columns, start=2):
        for value in dict.fromkeys([*COLUMNS[name][1], None]):
            expected = [(row[0],) for row in rows.values() if row[place] == value]
            assert java.rows("parcel", "id", where={name: value}) == expected, (name, value)

        # DuckDB's own transforms differ from Java's below zero, before 1970, and for these two.
        value = COLUMNS[name][1][-1]
        expected = [(row[0],) for row in rows.values() if row[place] == value]
        condition = f"{name} = '{literal(value)}'"
        if name == "raw":
            condition = f"raw = from_hex('{literal(value)}')"
        if transform.format(name) not in ("bucket(1000, token)", "truncate(10, wide)"):
            assert lake.duckdb_rows("parcel", "id", where=condition) == expected, name

        # pyiceberg misses a double that a float cannot hold, so the first is not one of those.
        value = COLUMNS[name][1][0]
        expected = [(row[0],) for row in rows.values() if row[place] == value]
        scan = target_table.scan(EqualTo(name, value), selected_fields=("id",))
        assert 0 < len(list(scan.plan_files())) < files, name
        # pyarrow cannot compare UUIDs.
        if name != "token":
            assert sorted((n,) for n in scan.to_arrow()["id"].to_pylist()) == expected, name
