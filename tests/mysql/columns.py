"""Columns of every type, with values at their edges and what readers must find for each."""

import struct
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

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


def shape(mysql: str, text: str) -> Column:
    return as_selected(mysql, "binary", f"ST_GeomFromText('{text}', 3857)")


def single(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def labels(count: int) -> str:
    return ", ".join(f"'v{number}'" for number in range(count))


FAMILIES = {
    "integers": [
        integers("TINYINT", "int", -128, 127),
        integers("BOOLEAN", "int", 0, 1, 2, -1),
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
        Column("DECIMAL(39,0)", "string", {value: value for value in ("-" + "9" * 39, "0")}),
        Column("DECIMAL(50,3)", "string", {"-0.5": "-0.500", "12": "12.000"}),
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
        as_selected("ENUM('é', '€') CHARSET latin1", "string", "1", "2"),
        as_selected("SET('日本', '表') CHARSET sjis", "string", "2", "3"),
        as_selected("ENUM('é', '日本') CHARSET utf16", "string", "1", "2"),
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
    "spatial": [
        shape("GEOMETRY", "LINESTRING(0 0, 1 1)"),
        shape("POINT", "POINT(1 2)"),
        shape("LINESTRING", "LINESTRING(0 0, 1.5 -1)"),
        shape("POLYGON", "POLYGON((0 0, 1 0, 1 1, 0 0))"),
        shape("MULTIPOINT", "MULTIPOINT(0 0, 1 1)"),
        shape("MULTILINESTRING", "MULTILINESTRING((0 0, 1 1), (2 2, 3 3))"),
        shape("MULTIPOLYGON", "MULTIPOLYGON(((0 0, 1 0, 1 1, 0 0)))"),
        shape("GEOMETRYCOLLECTION", "GEOMETRYCOLLECTION(POINT(1 2))"),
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
            "JSON_OBJECT('large', REPEAT('x', 70000), 'n', 70000)",
        )
    ],
}
MYSQL_ONLY = [
    as_selected("JSON", "string", "JSON_ARRAY(TIMESTAMP '2031-03-04 09:00:00.25', X'C0DE')"),
    as_selected("POINT SRID 4326", "binary", "ST_GeomFromText('POINT(53 -6)', 4326)"),
]
MARIADB_ONLY = [
    as_selected(
        "UUID",
        "string",
        "'123e4567-e89b-12d3-a456-426655440000'",
        "'0b9f6e2c-5d1a-4c33-9a57-1f2e3d4c5b6a'",
        "'018f6e2c-5d1a-7c33-9a57-1f2e3d4c5b00'",
        "'00000000-0000-0000-0000-000000000000'",
        "'ffffffff-ffff-ffff-ffff-ffffffffffff'",
    ),
    as_selected("INET4", "string", "'192.0.2.1'", "'192.0.2.0'", "'0.0.0.0'"),
    as_selected(
        "INET6",
        "string",
        "'2001:db8::'",
        "'::'",
        "'::1'",
        "'::ffff:192.0.2.1'",
        "'::192.0.2.1'",
        "'2001:db8:0:1:1:1:1:1'",
        "'2001:db8:0:0:1:0:0:1'",
    ),
    as_selected("VARCHAR(400) COMPRESSED", "string", "REPEAT('é', 400)", "'short'", "''"),
    as_selected("VARCHAR(255) COMPRESSED CHARSET latin1", "string", "REPEAT('é', 255)", "'é'"),
    as_selected("MEDIUMTEXT COMPRESSED", "string", "REPEAT('日本', 40000)", "''"),
    as_selected("VARBINARY(300) COMPRESSED", "binary", "REPEAT(X'00', 300)", "X'00'"),
    as_selected("BLOB COMPRESSED", "binary", "REPEAT(X'FE00', 300)"),
]
