"""A column of each Postgres type, with values at its edges and what readers must find."""

import struct
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from math import inf, nan
from typing import Any
from uuid import UUID

USER_TYPES = (
    "CREATE TYPE mood AS ENUM ('sad', 'it''s, \"fine\"', 'très')",
    "CREATE DOMAIN price AS numeric(8, 2)",
    "CREATE DOMAIN fee AS price",
    "CREATE DOMAIN code AS char(4)",
    "CREATE DOMAIN pair AS integer[]",
    "CREATE TYPE scan AS (at timestamptz, tag bytea, ratio float8, took interval)",
    "CREATE EXTENSION hstore",
)
TOKEN = UUID("0b9f6e2c-5d1a-4c33-9a57-1f2e3d4c5b6a")
MORNING = datetime(2031, 3, 4, 3, 30, tzinfo=UTC)


@dataclass(frozen=True)
class Column:
    postgres: str
    iceberg: str
    values: dict[str, Any]
    """From the text that is stored to the value that readers must find."""


def numbers(postgres: str, iceberg: str, *values: float) -> Column:
    return Column(postgres, iceberg, {str(value): value for value in values})


def decimals(precision: int, scale: int, *values: str) -> Column:
    name = f"decimal({precision},{scale})"
    return Column(name, name, {value: Decimal(value) for value in values})


def verbatim(postgres: str, *values: str) -> Column:
    return Column(postgres, "string", {value: value for value in values})


def single(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def infinities(least: object, greatest: object) -> dict[str, object]:
    return {"-infinity": least, "infinity": greatest}


COLUMNS = [
    Column("boolean", "boolean", {"t": True, "f": False}),
    numbers("smallint", "int", -32768, 32767),
    numbers("integer", "int", -(2**31), 2**31 - 1, 0),
    numbers("bigint", "long", -(2**63), 2**63 - 1),
    numbers("oid", "long", 2**32 - 1, 0),
    numbers("real", "float", *map(single, (1.2345678, -3.4e38, 1e-45)), nan, inf, -inf, -0.0),
    numbers("float8", "double", 0.1 + 0.2, -1.7976931348623157e308, 5e-324, nan, inf, -inf, -0.0),
    decimals(12, 2, "0.00", "-0.01", "9999999999.99", "-1000000000.10", "10000.00"),
    decimals(5, 0, "-99999", "7"),
    decimals(9, 9, "-0.000000001", "0.999999999"),
    decimals(38, 0, "9" * 38, "-" + "9" * 38, "1" + "0" * 37),
    decimals(38, 37, "-9." + "9" * 37, "0." + "0" * 36 + "1"),
    verbatim("numeric", "1.500", "0", "-0.00001", "9" * 60 + "." + "1" * 40, "100000000"),
    verbatim("numeric", "NaN", "Infinity", "-Infinity"),
    verbatim("numeric(39, 2)", "-" + "9" * 37 + ".10", "NaN"),
    verbatim("numeric(3, -2)", "12300"),
    verbatim("numeric(2, 4)", "0.0012"),
    Column(
        "date",
        "date",
        {
            "2031-03-04": date(2031, 3, 4),
            "0042-05-06": date(42, 5, 6),
            **infinities(date.min, date.max),
        },
    ),
    Column(
        "timestamp",
        "timestamp",
        {
            "2031-03-04 09:00:00": datetime(2031, 3, 4, 9),
            "1969-12-31 23:59:59.9": datetime(1969, 12, 31, 23, 59, 59, 900_000),
            "9999-12-31 23:59:59.999999": datetime.max,
            **infinities(datetime.min, datetime.max),
        },
    ),
    Column(
        "timestamptz",
        "timestamptz",
        {
            "2031-03-04 09:00:00+05:30": MORNING,
            "1800-01-01 00:00:00.000001+00": datetime(1800, 1, 1, 0, 0, 0, 1, tzinfo=UTC),
            **infinities(datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
        },
    ),
    Column("time", "time", {"00:00": time.min, "23:59:59.999999": time.max}),
    Column("uuid", "uuid", {str(TOKEN): TOKEN}),
    Column("bytea", "binary", {r"\x00ff5c0a": b"\0\xff\\\n", "": b""}),
    verbatim("text", "", "a  ", "tab\t line\n\r back\\slash 'q' \"Q\"", r"\N", "Ünï ÿ"),
    verbatim("text", "日本 😀"),
    verbatim("varchar(9)", "é ", "NULL"),
    verbatim("name", "pg_class"),
    verbatim("json", '{"b": 1,  "b": [1.50, "é"]}', "null"),
    Column("jsonb", "string", {'{"bb":1.50,"a":["é\\n"]}': '{"a": ["é\\n"], "bb": 1.50}'}),
    verbatim("xml", "<a b='1'>é</a>"),
    verbatim("mood", "sad", 'it\'s, "fine"', "très"),
    Column("char(5)", "string", {" é ": " é", "": "", "abcde": "abcde"}),
    Column(
        "interval",
        "string",
        {
            "1 year 2 months 3 days 4 hours": "P1Y2M3DT4H",
            "-1 day +00:00:00.25": "P-1DT0.25S",
            "-100:01:02.000003": "PT-100H-1M-2.000003S",
            "0": "PT0S",
        },
    ),
    Column("price", "decimal(8,2)", {"12.5": Decimal("12.50")}),
    Column("fee", "decimal(8,2)", {"-0.01": Decimal("-0.01")}),
    Column("code", "string", {"ab": "ab"}),
    Column("pair", "list<int>", {"{1,2}": [1, 2]}),
    Column(
        "integer[]",
        "list<int>",
        {"{1,NULL,-3}": [1, None, -3], "{}": [], "[0:1]={7,8}": [7, 8], "[-5:-5]={NULL}": [None]},
    ),
    Column(
        "text[]",
        "list<string>",
        {r'{"a,b","NULL",NULL,""," {é} ","\"\\"}': ["a,b", "NULL", None, "", " {é} ", '"\\']},
    ),
    Column("varchar[]", "list<string>", {'[2:3]={a=b,"[1:1]={c}"}': ["a=b", "[1:1]={c}"]}),
    Column("date[]", "list<date>", {"{-infinity,infinity}": [date.min, date.max]}),
    Column("boolean[]", "list<boolean>", {"{t,f}": [True, False]}),
    Column("float8[]", "list<double>", {"{NaN,0.30000000000000004}": [nan, 0.1 + 0.2]}),
    Column("numeric(6, 2)[]", "list<decimal(6,2)>", {"{1.5}": [Decimal("1.50")]}),
    Column("numeric[]", "list<string>", {"{1.50,NaN}": ["1.50", "NaN"]}),
    Column("timestamptz[]", "list<timestamptz>", {'{"2031-03-04 09:00+05:30"}': [MORNING]}),
    Column("bytea[]", "list<binary>", {r'{"\\x00ff"}': [b"\0\xff"]}),
    Column("uuid[]", "list<uuid>", {f"{{{TOKEN}}}": [TOKEN]}),
    Column("char(3)[]", "list<string>", {"{a}": ["a"]}),
    Column("mood[]", "list<string>", {"{sad,très}": ["sad", "très"]}),
    Column("price[]", "list<decimal(8,2)>", {"{3}": [Decimal("3.00")]}),
    Column("box[]", "list<string>", {"{(1,1),(0,0);(3,3),(2,2)}": ["(1,1),(0,0)", "(3,3),(2,2)"]}),
    verbatim("integer[][]", "{{1,2},{3,NULL}}", "{1}"),
    verbatim("pair[]", '{"{1,2}","{3}"}'),
    verbatim("timetz", "09:00:00+05:30"),
    verbatim("money", "-$1,234.50"),
    verbatim("bit(4)", "0101"),
    verbatim("varbit", "", "110"),
    verbatim("inet", "127.0.0.1", "127.0.0.0/8", "::1"),
    verbatim("int4range", "[1,5)", "empty"),
    verbatim("daterange", "[2031-03-04,2031-04-03)"),
    Column("tstzrange", "string", {"[2031-03-04 09:00+05:30,)": '["2031-03-04 03:30:00+00",)'}),
    verbatim("point", "(0.30000000000000004,-2)"),
    verbatim("scan", r'("2031-03-04 03:30:00+00","\\x00ff",0.30000000000000004,)', "(,,,)"),
    verbatim("hstore", '"a"=>"é"'),
    verbatim("tsvector", "'a':1 'b'"),
]
