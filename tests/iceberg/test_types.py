"""Every column type reads back in other engines, and its statistics never hide a row."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

from support.lake import Lake
from support.process import Tenon
from support.specs import from_files, table

LONG_TEXT = "é" * 70

# Each column's type, and its values from the lowest to the highest.
COLUMNS = {
    "flag": ("boolean", [False, True]),
    "small": ("int", [-(2**31), 2**31 - 1]),
    "large": ("long", [-(2**63), 2**63 - 1]),
    "single": ("float", [-0.5, 2.25]),
    "twice": ("double", [-1e300, 0.1]),
    "digit": ("decimal(1,0)", [Decimal(-9), Decimal(9)]),
    "price": ("decimal(9,2)", [Decimal("-1234567.89"), Decimal("1.28")]),
    "total": ("decimal(18,2)", [Decimal("-1.29"), Decimal("9999999999999999.99")]),
    "wide": (
        "decimal(38,10)",
        [Decimal("-1234567890123456789.5000000000"), Decimal("0.0000000001")],
    ),
    "on_day": ("date", [date(1899, 12, 31), date(2031, 3, 4)]),
    "clock": ("time", [time(0, 0, 1), time(23, 59, 59, 999999)]),
    "local_at": ("timestamp", [datetime(1969, 12, 31, 23), datetime(2031, 3, 4, 9, 0, 0, 25)]),
    "utc_at": ("timestamptz", [datetime(1969, 1, 1, tzinfo=UTC), datetime(2031, 1, 1, tzinfo=UTC)]),
    "note": ("string", [LONG_TEXT + "a", LONG_TEXT + "z"]),
    "token": ("uuid", [UUID(int=1), UUID(int=2**127 + 5)]),
}


def plain(value: object) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def test_each_value_is_found_by_a_filter_in_both_readers(tenon: Tenon, lake: Lake) -> None:
    rows = [(n, *(values[n] for _, values in COLUMNS.values())) for n in range(2)]
    lines = [("id", *COLUMNS), *rows]
    tenon.write("in/sample.csv", "".join(",".join(map(str, line)) + "\n" for line in lines))
    types = {"id": "int"} | {name: declared for name, (declared, _) in COLUMNS.items()}
    sample = table("sample.csv", "sample", columns=types, primaryKey=["token", "wide"])
    tenon.run(from_files(sample, sink=lake.sink))

    assert lake.types("sample") == types
    lake.assert_rows("sample", rows)
    for name, (_, values) in COLUMNS.items():
        for number, value in enumerate(values):
            literal = value.isoformat() if isinstance(value, datetime) else plain(value)
            condition = f"{name} = '{literal}'"
            assert lake.duckdb_rows("sample", "id", where=condition) == [(number,)], condition
            # pyarrow cannot compare UUIDs.
            if name != "token":
                found = lake.table("sample").scan(row_filter=condition).to_arrow()
                assert found["id"].to_pylist() == [number], condition
