"""A table with a column of each type that docs/types.md names, for MySQL and for Postgres."""

from support.database import Database

from .capture import AnyDatabase

Columns = dict[str, tuple[str, ...]]
"""By name: the type, and then the SQL of each row's value. Later rows have null."""

TOKEN = "0b9f6e2c-5d1a-4c33-9a57-1f2e3d4c5b6a"

MYSQL: Columns = {
    "tiny": ("TINYINT", "-128", "127"),
    "tiny_unsigned": ("TINYINT UNSIGNED", "255"),
    "flag": ("BOOLEAN", "1", "0", "2"),
    "small": ("SMALLINT", "-32768"),
    "small_unsigned": ("SMALLINT UNSIGNED", "65535"),
    "medium": ("MEDIUMINT", "-8388608"),
    "medium_unsigned": ("MEDIUMINT UNSIGNED", "16777215"),
    "whole": ("INT", "-2147483648"),
    "whole_unsigned": ("INT UNSIGNED", "4294967295"),
    "big": ("BIGINT", "-9223372036854775808", "9223372036854775807"),
    "big_unsigned": ("BIGINT UNSIGNED", "7", "18446744073709551615"),
    "built": ("YEAR", "2033", "1901"),
    "year_zero": ("YEAR", "0"),
    "bit1": ("BIT(1)", "1", "0"),
    "bit12": ("BIT(12)", "2051", "1", "0"),
    "bit63": ("BIT(63)", "9223372036854775807"),
    "bit64": ("BIT(64)", "18446744073709551615", "1"),
    "float32": ("FLOAT", "1.5", "-3.4e38", "0.1"),
    "float_digits": ("FLOAT", "1.2345678"),
    "float64": ("DOUBLE", "0.30000000000000004", "-1.7976931348623157e308"),
    "price": ("DECIMAL(12,2)", "19.99", "-26588.24", "0"),
    "decimal38": ("DECIMAL(38,0)", "9" * 38, "-" + "9" * 38),
    "decimal50": ("DECIMAL(50,3)", "-0.5", "9" * 47, "0"),
    "day": ("DATE", "'2031-03-04'", "'1000-01-01'", "'9999-12-31'", "'0000-00-00'"),
    "datetime0": ("DATETIME", "'2031-03-04 09:00:00'", "'0000-00-00 00:00:00'"),
    "datetime3": ("DATETIME(3)", "'1969-12-31 23:59:59.9'", "'1000-01-01 00:00:00.001'"),
    "datetime6": ("DATETIME(6)", "'9999-12-31 23:59:59.999999'", "'1969-12-31 23:59:59.000001'"),
    "timestamp0": ("TIMESTAMP", "'2031-03-04 09:00:00'"),
    "timestamp6": ("TIMESTAMP(6)", "'1970-01-01 05:30:01.0025'"),
    "timestamp_zero": ("TIMESTAMP", "'0000-00-00 00:00:00'"),
    "time0": ("TIME", "'09:00:01'", "'838:59:59'", "'-838:59:59'"),
    "time6": ("TIME(6)", "'00:00:00.999999'", "'-01:00:00.0001'", "'-00:00:00.25'"),
    "padded": ("CHAR(5)", "'a '", "''"),
    "words": ("VARCHAR(20)", "'a  '", r"'😀\0\n'", "''", "'1234'"),
    "latin": ("VARCHAR(9) CHARSET latin1", "'€é'"),
    "prose": ("TEXT", "'日本'"),
    "mood": ("ENUM('sad', 'très', '1')", "'très'", "'1'", "'unknown'"),
    "mood_comma": ("ENUM('a,b', 'it''s')", "'a,b'", "'it''s'"),
    "tags": ("SET('x', 'y', 'z')", "'z,x'", "''"),
    "document": ("JSON", """'{"bb": [1, 2.5, true, null, {}], "a": "é, :"}'""", "'null'"),
    "fixed_bytes": ("BINARY(4)", "X'C0DE0000'", "''"),
    "bytes": ("VARBINARY(9)", "X'00FF2000'", "''"),
    "lump": ("BLOB", "X'FE00'"),
    "shape": ("GEOMETRY", "ST_GeomFromText('LINESTRING(0 0, 1 1)', 3857)", "POINT(1, 2)"),
    "spot": ("POINT", "POINT(1, 2)", "ST_GeomFromText('POINT(53 -6)', 4326)"),
    "area": ("POLYGON", "ST_GeomFromText('POLYGON((0 0, 1 0, 1 1, 0 0))')"),
    "shapes": ("GEOMETRYCOLLECTION", "ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 2))')"),
}

POSTGRES_TYPES = (
    "CREATE TYPE mood AS ENUM ('sad', 'très')",
    "CREATE DOMAIN price AS numeric(8, 2)",
    "CREATE TYPE scan AS (tag text, ratio float8)",
    "CREATE EXTENSION hstore",
)


def texts(kind: str, *values: str) -> tuple[str, ...]:
    return kind, *(f"$${value}$$" for value in values)


POSTGRES: Columns = {
    "flag": texts("boolean", "t", "f"),
    "small": texts("smallint", "-32768"),
    "whole": texts("integer", "-2147483648"),
    "big": texts("bigint", "-9223372036854775808", "9223372036854775807"),
    "object": texts("oid", "4294967295"),
    "float32": texts("real", "1.2345678", "NaN", "Infinity", "-Infinity"),
    "float64": texts("float8", "0.30000000000000004", "NaN", "Infinity", "-Infinity"),
    "amount": texts("numeric(12, 2)", "19.99", "-26588.24", "0"),
    "numeric38": texts("numeric(38, 0)", "9" * 38, "-" + "9" * 38),
    "numeric39": texts("numeric(39, 2)", "-" + "9" * 37 + ".10"),
    "hundreds": texts("numeric(3, -2)", "12300"),
    "fraction": texts("numeric(2, 4)", "0.0012"),
    "any_numeric": texts("numeric", "1.500", "-0.00001", "100000000"),
    "long_numeric": texts("numeric", "9" * 60 + ".1"),
    "not_numeric": texts("numeric", "NaN", "Infinity", "-Infinity"),
    "day": texts("date", "2031-03-04", "0042-05-06"),
    "day_infinite": texts("date", "infinity", "-infinity"),
    "timestamp3": texts("timestamp(3)", "1969-12-31 23:59:59.9", "infinity", "-infinity"),
    "timestamp6": texts("timestamp", "9999-12-31 23:59:59.999998", "infinity", "-infinity"),
    "instant": texts("timestamptz", "2031-03-04 09:00:00.000001+05:30", "infinity", "-infinity"),
    "time3": texts("time(3)", "09:00:00.25"),
    "time6": texts("time", "00:00", "23:59:59.999999"),
    "token": texts("uuid", TOKEN),
    "bytes": texts("bytea", r"\x00ff5c0a", ""),
    "prose": texts("text", "日本 😀", "", "a  ", "1234"),
    "words": texts("varchar(9)", "é "),
    "label": texts("name", "pg_class"),
    "document": texts("json", '{"b": 1,  "b": [1.50, "é"]}', "null"),
    "parsed": texts("jsonb", '{"bb":1.50,"a":["é"]}'),
    "markup": texts("xml", "<a b='1'>é</a>"),
    "mood": texts("mood", "très"),
    "padded": texts("char(5)", " é", "abcde"),
    "span": texts("interval", "04:05:06.5", "-100:01:02.000003", "0"),
    "calendar_span": texts("interval", "1 year 2 months 3 days 4 hours", "1 day"),
    "price": texts("price", "12.5"),
    "flags": texts("boolean[]", "{t,f}"),
    "smalls": texts("smallint[]", "{1,-2}"),
    "wholes": texts("integer[]", "{1,NULL,-3}", "{}", "[0:1]={7,8}"),
    "bigs": texts("bigint[]", "{9223372036854775807}"),
    "floats": texts("float8[]", "{NaN,0.30000000000000004}"),
    "amounts": texts("numeric(6, 2)[]", "{1.5,NULL}"),
    "any_numerics": texts("numeric[]", "{1.50,-7}"),
    "strings": texts("text[]", '{"a,b","NULL",NULL,""}'),
    "days": texts("date[]", "{2031-03-04}"),
    "timestamps": texts("timestamp[]", '{"2031-03-04 09:00:00.25"}'),
    "instants": texts("timestamptz[]", '{"2031-03-04 09:00+05:30"}'),
    "tokens": texts("uuid[]", f"{{{TOKEN}}}"),
    "lumps": texts("bytea[]", r'{"\\x00ff"}'),
    "documents": texts("jsonb[]", '{"[1,2]"}'),
    "moods": texts("mood[]", "{sad,très}"),
    "matrix": texts("integer[][]", "{{1,2},{3,NULL}}", "{1}"),
    "zoned_time": texts("timetz", "09:00:00+05:30", "09:00:00.25+00"),
    "cash": texts("money", "-$1,234.50"),
    "bit1": texts("bit(1)", "1", "0"),
    "bit12": texts("bit(12)", "010000000011", "000000000000"),
    "bits": texts("varbit", "110", "0010", ""),
    "address": texts("inet", "127.0.0.1", "127.0.0.0/8"),
    "wholes_range": texts("int4range", "[1,5)", "empty"),
    "instants_range": texts("tstzrange", "[2031-03-04 09:00+05:30,)"),
    "spot": texts("point", "(0.30000000000000004,-2)"),
    "frame": texts("box", "(1,1),(0,0)"),
    "scan": texts("scan", "(a,0.5)"),
    "pairs": texts("hstore", "a=>é, b=>NULL", ""),
    "lexemes": texts("tsvector", "'a':1 'b'"),
}
HEIGHT = 5


def create(db: AnyDatabase, table: str) -> Columns:
    """An empty table, with a key `id` and a column `note` to update."""
    columns = MYSQL if isinstance(db, Database) else POSTGRES
    db.run(*(["SET sql_mode = ''"] if isinstance(db, Database) else POSTGRES_TYPES))
    definitions = ", ".join(f"{name} {kind} NULL" for name, (kind, *_) in columns.items())
    db.run(f"CREATE TABLE {table} (id int PRIMARY KEY, note text, {definitions})")
    return columns


def insert(db: AnyDatabase, table: str, columns: Columns, first_id: int) -> None:
    """`HEIGHT` rows, of which the last is all null."""
    for row in range(HEIGHT):
        values = ([*values, *["NULL"] * HEIGHT][row] for _, *values in columns.values())
        db.run(f"INSERT INTO {table} VALUES ({first_id + row}, NULL, {', '.join(values)})")
