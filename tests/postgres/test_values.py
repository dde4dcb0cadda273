"""A Postgres value is the same whether it comes by the first copy, the log or a reference query."""

from uuid import UUID

import pytest

from support.lake import Lake
from support.postgres import PgDatabase, quoted
from support.process import Tenon
from support.specs import step

from .actions import on_one_version
from .columns import COLUMNS, USER_TYPES

LATIN1 = "TEMPLATE template0 ENCODING LATIN1"
HOSTILE_DEFAULTS = {
    "DateStyle": "SQL, DMY",
    "TimeZone": "Asia/Kolkata",
    "IntervalStyle": "sql_standard",
    "bytea_output": "escape",
    "extra_float_digits": "-10",
    "standard_conforming_strings": "off",
}


def set_hostile_defaults(pg: PgDatabase) -> None:
    """The test's own connection is open already, and keeps the usual ones."""
    for name, value in HOSTILE_DEFAULTS.items():
        pg.run(f"ALTER DATABASE {pg.name} SET {name} = '{value}'")


def in_kolkata(value: object) -> object:
    """A query runs in the database's time zone, which shows where an instant is part of a text."""
    return value.replace("03:30:00+00", "09:00:00+05:30") if isinstance(value, str) else value


def comparable(value: object) -> object:
    """Makes NaN equal itself, and zero differ from minus zero."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, UUID):
        return value.bytes
    return ("float", repr(value)) if isinstance(value, float) else value


@pytest.mark.parametrize("database_options", ["", LATIN1], ids=["UTF8", "LATIN1"])
def test_the_copy_the_log_and_a_query_give_the_same_values_whatever_the_defaults(
    tenon: Tenon, pg: PgDatabase, lake: Lake, database_options: str
) -> None:
    set_hostile_defaults(pg)
    last_character = "\xff" if database_options == LATIN1 else "\U0010ffff"
    columns = {
        f"c{n}": c for n, c in enumerate(COLUMNS) if max("".join(c.values)) <= last_character
    }
    height = max(len(column.values) for column in columns.values()) + 1
    stored = [[*column.values, *[None] * height][:height] for column in columns.values()]
    definitions = ", ".join(f"{name} {column.postgres}" for name, column in columns.items())
    rows = zip(range(height), *stored, strict=True)
    pg.run(*USER_TYPES)
    pg.create("sample", f"id int PRIMARY KEY, {definitions}", *rows)

    itself = step(pg.reference("SELECT * FROM sample"), table="q", on={"id": "id"}, select=["*"])
    spec = pg.pipeline(lake.sink, pg.table("sample", itself))
    tenon.once(spec)
    copied = sorted(lake.records("sample"), key=lambda record: record["id"])
    pg.run("UPDATE sample SET id = id + 100")
    tenon.once(spec)
    logged = sorted(lake.records("sample"), key=lambda record: record["id"])
    assert [record["id"] for record in logged] == list(range(100, 100 + height))

    types = lake.types("sample")
    wrong = []
    for name, column in columns.items():
        values = [*column.values.values(), *[None] * height][:height]
        ways = {"copy": (copied, name), "log": (logged, name), "query": (copied, f"q.{name}")}
        for way, (records, field) in ways.items():
            found = types[field], comparable([record[field] for record in records])
            printed = [*map(in_kolkata, values)] if way == "query" else values
            if found != (expected := (column.iceberg, comparable(printed))):
                wrong.append(f"{way} of {column.postgres}: {found}, not {expected}")
    assert not wrong, "\n".join(wrong)


@on_one_version
def test_times_before_year_1_and_after_9999_are_exact(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create("sample", "id serial PRIMARY KEY, day date, local timestamp, instant timestamptz")
    spec = pg.pipeline(lake.sink, pg.table("sample"))
    for _ in ("copy", "log"):
        for text in ("4713-01-01 BC", "0001-02-29 12:00:00.5 BC", "10000-01-01", "200000-12-31"):
            pg.query("INSERT INTO sample VALUES (DEFAULT, %s, %s, %s)", [text] * 3)
        tenon.once(spec)
    micros = "(extract(epoch FROM {}) * 1000000)::bigint".format
    counts = f"day - '1970-01-01', {micros('local')}, {micros('instant')}"
    table = lake.table("sample").scan().to_arrow().sort_by("id")
    widths = {"day": "int32", "local": "int64", "instant": "int64"}
    found = zip(
        *(table[name].cast(width).to_pylist() for name, width in widths.items()), strict=True
    )
    assert list(found) == pg.query(f"SELECT {counts} FROM sample ORDER BY id")


@on_one_version
def test_infinities_serve_as_keys_and_every_reader_takes_them(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    rows = ((day, day, 0) for day in ("-infinity", "2031-03-04", "infinity"))
    pg.create("rate", "until date PRIMARY KEY, at timestamp NOT NULL, n int", *rows)
    spec = pg.pipeline(lake.sink, pg.table("rate"), chunkRows=1)
    bounded = """SELECT
        greatest(least(until, '9999-12-31'), '0001-01-01'),
        greatest(least(at, '9999-12-31 23:59:59.999999'), '0001-01-01'),
        n
    FROM rate"""
    tenon.once(spec)
    lake.assert_rows("rate", pg.rows(bounded))
    pg.run("UPDATE rate SET n = 1", "DELETE FROM rate WHERE until = '-infinity'")
    tenon.once(spec)
    lake.assert_rows("rate", pg.rows(bounded))


@on_one_version
def test_keys_of_any_type_bound_the_ranges_of_a_copy_whatever_the_defaults(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    set_hostile_defaults(pg)
    keys = {
        "timestamptz": "timestamptz '2031-03-04 09:00+00' + n * interval '1 day 0.000001 s'",
        "date": "date '2031-03-04' + n * 9",
        "bytea": r"'\x5c27' || int4send(n * 50)",
        "uuid": "md5(n::text)::uuid",
        "numeric": "n * 7 / 3.0",
        "text": r"repeat('\''', n)",
        "char(5)": "n",
        "size": "(enum_range(NULL::size))[n]",
    }
    pg.run("CREATE TYPE size AS ENUM ('xs', 's', 'm', 'l', 'xl', 'xxl', 'huge')")
    names = [f"t{number}" for number in range(len(keys))]
    for name, (kind, key) in zip(names, keys.items(), strict=True):
        pg.create(name, f"id {kind} PRIMARY KEY, n int")
        pg.run(f"INSERT INTO {name} SELECT {key}, n FROM generate_series(1, 7) n")
    tables = (pg.table(name, writeMode="append") for name in names)
    tenon.once(pg.pipeline(lake.sink, *tables, chunkRows=2))
    found = {kind: lake.rows(name, "n") for name, kind in zip(names, keys, strict=True)}
    assert found == {kind: [(n,) for n in range(1, 8)] for kind in keys}


@on_one_version
def test_awkward_names_work_for_schemas_tables_keys_and_columns(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    names = ["order", "a b", "Ünï", "it's", 'say "hi"', "back`tick", "back\\slash"]
    paths = [f"{quoted(name)}.{quoted(name)}" for name in names]
    for name, path in zip(names, paths, strict=True):
        pg.run(
            f"CREATE SCHEMA {quoted(name)}",
            f"CREATE TABLE {path} ({quoted(name)} text PRIMARY KEY, {quoted(name + ' 2')} int)",
            f"ALTER TABLE {path} REPLICA IDENTITY FULL",
            rf"""INSERT INTO {path} VALUES ('''', 1), ('\', 2), ('"', 3)""",
        )
    pg.allow_publishing()
    tables = ({"source": f"{name}.{name}", "target": f"t{n}"} for n, name in enumerate(names))
    spec = pg.pipeline(lake.sink, *tables, chunkRows=1)
    tenon.once(spec)
    for name, path in zip(names, paths, strict=True):
        pg.run(f"DELETE FROM {path} WHERE {quoted(name + ' 2')} = 2")
    tenon.once(spec)
    for number, name in enumerate(names):
        lake.assert_rows(f"t{number}", [("'", 1), ('"', 3)], name, f"{name} 2")
