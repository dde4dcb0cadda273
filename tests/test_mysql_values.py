"""A MySQL value is the same whether it comes by the first copy, the log or a reference query."""

import struct
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pytest

from support.database import Database, quoted
from support.lake import Lake
from support.process import REFUSED, Tenon
from support.specs import step

AS_SELECTED = object()
"""Stands for whatever the server's own SELECT shows."""


@dataclass(frozen=True)
class Column:
    mysql: str
    iceberg: str
    values: dict[str, Any]
    """From an SQL literal to the value that readers must find."""


def integers(mysql: str, iceberg: str, *values: int) -> Column:
    return Column(mysql, iceberg, {str(value): value for value in values})


def decimals(precision: int, scale: int, *values: str) -> Column:
    name = f"decimal({precision},{scale})"
    return Column(name, name, {value: Decimal(value) for value in values})


def as_selected(mysql: str, iceberg: str, *literals: str) -> Column:
    return Column(mysql, iceberg, dict.fromkeys(literals, AS_SELECTED))


def single(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def labels(count: int) -> str:
    return ", ".join(f"'v{number}'" for number in range(count))


FAMILIES = {
    "integers": [
        integers("TINYINT", "int", -128, 127),
        integers("TINYINT(1)", "int", 0, 1, 2, -1),
        integers("TINYINT UNSIGNED", "int", 255),
        integers("SMALLINT", "int", -32768, 32767),
        integers("SMALLINT UNSIGNED", "int", 65535),
        integers("MEDIUMINT", "int", -8388608, -5, 8388607),
        integers("MEDIUMINT UNSIGNED", "int", 16777215),
        integers("YEAR", "int", 2033, 0, 1901, 2155),
        integers("INT", "int", -5, -(2**31), 2**31 - 1),
        integers("INT UNSIGNED", "long", 2**32 - 1),
        integers("INT(5) ZEROFILL", "long", 42),
        integers("BIGINT", "long", -(2**63), 2**63 - 1),
        integers("BIGINT UNSIGNED", "decimal(20,0)", 2**64 - 1, 2**63, 0),
    ],
    "bits": [
        Column("BIT(12)", "long", {"b'100000000011'": 2051}),
        integers("BIT(1)", "long", 0, 1),
        integers("BIT(63)", "long", 2**63 - 1),
        integers("BIT(64)", "decimal(20,0)", 2**64 - 1, 1),
    ],
    "decimals": [
        decimals(12, 2, "0.00", "-0.01", "9999999999.99", "-1000000000.10"),
        decimals(5, 0, "-99999", "7"),
        decimals(9, 9, "-0.000000001", "0.999999999"),
        decimals(38, 0, "9" * 38, "-" + "9" * 38),
        decimals(38, 19, "-1234567890123456789.0123456789012345678", "0.0000000000000000001"),
    ],
    "floats": [
        Column("FLOAT", "float", {str(x): single(x) for x in (1.2345678, 16777215, -3.4e38, 0)}),
        Column("DOUBLE", "double", {repr(x): x for x in (0.1 + 0.2, -1.7976931348623157e308)}),
        Column("DOUBLE", "double", {"2.2250738585072014e-308": 2.2250738585072014e-308}),
    ],
    "dates": [
        Column(
            "DATE",
            "date",
            {
                "'0000-00-00'": None,
                "'2031-07-00'": None,
                "'1970-01-01'": date(1970, 1, 1),
                "'0042-05-06'": date(42, 5, 6),
                "'9999-12-31'": date(9999, 12, 31),
            },
        ),
        Column(
            "DATETIME",
            "timestamp",
            {"'2031-03-04 09:00:00'": datetime(2031, 3, 4, 9), "'0000-00-00 00:00:00'": None},
        ),
        as_selected("DATETIME(1)", "timestamp", "'1969-12-31 23:59:59.9'"),
        as_selected("DATETIME(3)", "timestamp", "'1000-01-01 00:00:00.001'"),
        as_selected("DATETIME(6)", "timestamp", "'9999-12-31 23:59:59.999999'"),
        Column(
            "TIMESTAMP",
            "timestamptz",
            {
                "'2031-03-04 09:00:00'": datetime(2031, 3, 4, 3, 30, tzinfo=UTC),
                "'0000-00-00 00:00:00'": None,
            },
        ),
        Column(
            "TIMESTAMP(4)",
            "timestamptz",
            {"'1970-01-01 05:30:01.0025'": datetime(1970, 1, 1, 0, 0, 1, 2500, tzinfo=UTC)},
        ),
    ],
    "times": [
        Column(
            "TIME(2)",
            "long",
            {
                "'300:15:00'": 1080900000000,
                "'-838:59:59'": -3020399000000,
                "'-00:00:00.25'": -250000,
            },
        ),
        Column("TIME", "long", {"'-00:00:01'": -1000000, "'00:00:00'": 0}),
        Column("TIME(4)", "long", {"'-01:00:00.0001'": -3600000100}),
        Column("TIME(6)", "long", {"'-00:00:01.000001'": -1000001, "'00:00:00.999999'": 999999}),
    ],
    "enums": [
        Column("ENUM('2', '1', 'a,b')", "string", {"'1'": "1", "'a,b'": "a,b", "'unknown'": ""}),
        Column("SET('x', 'y', 'z')", "string", {"'z,x'": "x,z", "''": ""}),
        as_selected(r"ENUM('it''s', 'a\\b', 'é)', '')", "string", "1", "2", "3", "4"),
        Column(f"ENUM({labels(300)})", "string", {"'v299'": "v299"}),
        Column(f"SET({labels(64)})", "string", {"'v63,v0'": "v0,v63"}),
    ],
    "text": [
        Column("VARCHAR(9) CHARSET latin1", "string", {"X'80E99F'": "€éŸ"}),
        as_selected("VARCHAR(9)", "string", "''", "'a  '", "'😀\\0\\n'"),
        as_selected("VARCHAR(300)", "string", "REPEAT('é', 300)"),
        as_selected("CHAR(5)", "string", "'a '", "''"),
        as_selected("CHAR(255)", "string", "REPEAT('日', 255)"),
        as_selected("VARCHAR(9) CHARSET utf8mb3", "string", "'Ünï'"),
        as_selected("VARCHAR(9) CHARSET ascii", "string", "'plain'"),
        as_selected("VARCHAR(9) COLLATE utf8mb4_bin", "string", "'Ünï'"),
        as_selected("TINYTEXT", "string", "'tiny'"),
        as_selected("MEDIUMTEXT", "string", "REPEAT('é', 70000)"),
    ],
    "binary": [
        Column("BINARY(4)", "binary", {"X'C0DE0000'": b"\xc0\xde\0\0", "''": bytes(4)}),
        as_selected("VARBINARY(300)", "binary", "X'00FF2000'", "''"),
        as_selected("TINYBLOB", "binary", "X'FF'"),
        as_selected("BLOB", "binary", "REPEAT(X'FE00', 300)"),
        as_selected("LONGBLOB", "binary", "REPEAT(X'FB', 70000)"),
    ],
    "json": [
        as_selected(
            "JSON",
            "string",
            r"""'{"bb": [1, -2, true, null, {}], "a": "é\\n\\"\\u0001/", "ccc": []}'""",
            "'[65535, -32769, 2147483648, -9223372036854775808, 18446744073709551615]'",
            "'[0.1, 1.0, -2.5e-7, 1e15, 1e21, 123456789.125]'",
            "'null'",
            """'"text"'""",
            "JSON_OBJECT('price', 1.10, 'day', DATE '2031-03-04', 'time', TIME '-01:02:03.5')",
            "JSON_ARRAY(TIMESTAMP '2031-03-04 09:00:00.25', X'C0DE')",
            "JSON_OBJECT('large', REPEAT('x', 70000), 'n', 70000)",
        )
    ],
}


@pytest.mark.parametrize(
    ("family", "row_metadata"),
    [*((family, "MINIMAL") for family in FAMILIES), ("integers", "FULL"), ("enums", "FULL")],
)
def test_the_copy_the_log_and_a_query_give_the_same_values(
    tenon: Tenon, db: Database, lake: Lake, family: str, row_metadata: str
) -> None:
    db.set_global("binlog_row_metadata", row_metadata)
    db.set_global("time_zone", "+05:30")
    db.run("SET time_zone = '+05:30', sql_mode = ''")
    columns = {f"c{n}": column for n, column in enumerate(FAMILIES[family])}
    height = max(len(column.values) for column in columns.values()) + 1
    definitions = ", ".join(f"{name} {column.mysql} NULL" for name, column in columns.items())
    db.create("sample", f"id INT PRIMARY KEY, {definitions}")
    for row in range(height):
        literals = ([*column.values, *["NULL"] * height][row] for column in columns.values())
        db.run(f"INSERT INTO sample VALUES ({row}, {', '.join(literals)})")

    itself = step(db.reference("SELECT * FROM sample"), table="q", on={"id": "id"}, select=["*"])
    spec = db.pipeline(lake.sink, db.table("sample", itself))
    tenon.once(spec)
    copied = sorted(lake.records("sample"), key=lambda record: record["id"])
    db.run("UPDATE sample SET id = id + 100")
    tenon.once(spec)
    logged = sorted(lake.records("sample"), key=lambda record: record["id"])
    assert [record["id"] for record in logged] == list(range(100, 100 + height))

    types = lake.types("sample")
    for name, column in columns.items():
        selected = db.query(f"SELECT {name} FROM sample ORDER BY id")
        stated = [*column.values.values(), *[None] * height]
        expected = [s if v is AS_SELECTED else v for v, (s,) in zip(stated, selected, strict=False)]
        assert (types[name], types[f"q.{name}"]) == (column.iceberg,) * 2, column.mysql
        assert [record[name] for record in copied] == expected, f"copy of {column.mysql}"
        assert [record[name] for record in logged] == expected, f"log of {column.mysql}"
        assert [record[f"q.{name}"] for record in copied] == expected, f"query of {column.mysql}"


def test_impossible_dates_in_a_required_column_become_null_and_are_counted(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.run("SET sql_mode = ''")
    db.create("sample", "id INT PRIMARY KEY, due DATE NOT NULL")
    spec = db.pipeline(lake.sink, db.table("sample"))
    for first in (0, 2):
        db.insert("sample", (first, "0000-00-00"), (first + 1, "2031-07-00"))
        assert tenon.once(spec).number(r"^(?=.*null).*?[ (](\d+) [a-z]") == 2
    lake.assert_rows("sample", [(number, None) for number in range(4)])


def test_the_largest_unsigned_integer_works_as_a_key(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    top = 2**64 - 1
    db.create("depot", "id BIGINT UNSIGNED, zone TEXT", (top, "top"), (top - 1, "below"))
    db.create("parcel", "id BIGINT UNSIGNED PRIMARY KEY, n INT", (0, 0), (top - 1, 0), (top, 0))
    parcels = db.table("parcel", step(db.reference(), on={"id": "id"}))
    spec = db.pipeline(lake.sink, parcels, chunkRows=1)
    tenon.once(spec)
    db.run(f"UPDATE parcel SET n = 1 WHERE id = {top}")
    tenon.once(spec)
    lake.assert_rows("parcel", [(0, 0, None), (top - 1, 0, "below"), (top, 1, "top")])


@pytest.mark.parametrize("name", ["order", "a b", "Ünï", "it's", 'say "hi"', "back`tick"])
def test_awkward_names_work_for_tables_keys_and_columns(
    tenon: Tenon, db: Database, lake: Lake, name: str
) -> None:
    key, value = quoted(name), quoted(f"{name} 2")
    db.create(name, f"{key} VARCHAR(9) PRIMARY KEY, {value} INT", ("'", 1), ("\\", 2), ("`", 3))
    spec = db.pipeline(lake.sink, db.table(name, target="awkward"), chunkRows=1)
    tenon.once(spec)
    db.run(f"DELETE FROM {quoted(name)} WHERE {value} = 2")
    tenon.once(spec)
    lake.assert_rows("awkward", [("'", 1), ("`", 3)], name, f"{name} 2")


def test_an_unhandled_type_is_refused_by_name_unless_it_is_filtered_out(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create("site", "id INT PRIMARY KEY, spot GEOMETRY, label TEXT")
    db.run("INSERT INTO site VALUES (1, POINT(1, 2), 'copied')")
    errors = tenon.once(db.pipeline(lake.sink, db.table("site")), REFUSED).errors
    assert all(word in errors.lower() for word in ("spot", "geometry", "columnfilter"))
    assert not lake.has("site")

    spec = db.pipeline(lake.sink, db.table("site", columnFilter=["id", "label"]))
    tenon.once(spec)
    db.run("INSERT INTO site VALUES (2, POINT(3, 4), 'logged')")
    tenon.once(spec)
    assert lake.rows("site") == [(1, "copied"), (2, "logged")]


def test_labels_that_the_catalog_cannot_spell_come_from_the_log(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create("sample", "id INT PRIMARY KEY, mood ENUM('😀', '?'), moods SET('😀', 'a')", (1, 1, 3))
    spec = db.pipeline(lake.sink, db.table("sample"))
    assert "binlog_row_metadata = FULL" in tenon.check(spec, status=REFUSED).errors
    db.set_global("binlog_row_metadata", "FULL")
    tenon.once(spec)
    db.insert("sample", (2, 1, 3), (3, 2, 2))
    tenon.once(spec)
    assert lake.rows("sample") == [(1, "😀", "😀,a"), (2, "😀", "😀,a"), (3, "?", "a")]


def test_values_wider_than_a_decimal_or_a_packet_arrive_whole(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    prices = ["-" + "9" * 35 + "." + "1" * 30, "0." + "0" * 29 + "7"]
    db.create("sample", "id INT PRIMARY KEY, price DECIMAL(65, 30), body LONGTEXT")
    spec = db.pipeline(lake.sink, db.table("sample"))
    for first in (0, 2):
        db.run(f"INSERT INTO sample VALUES ({first}, {prices[0]}, REPEAT('ab', 9000000))")
        db.run(f"INSERT INTO sample VALUES ({first + 1}, {prices[1]}, '')")
        tenon.once(spec)
    found = [(price, body.count("ab")) for _, price, body in lake.rows("sample")]
    assert found == [(prices[0], 9_000_000), (prices[1], 0)] * 2
