"""Loading a reference from each kind of source, and the limits on a load."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet
import pytest

from support.database import Database
from support.lake import Lake
from support.process import BAD_SPEC, FAILED, REFUSED, Tenon
from support.rows import Record, jsonl, pick, read_file
from support.specs import PARCEL_COLUMNS, ZONE, Spec, from_files, step, table
from testbed import Postgres

DEPOTS: list[Record] = [
    {"id": 7, "zone": 'nörth, "upper"', "bays": 3},
    {"id": 8, "zone": None, "bays": 4},
]
DEPOTS_SQL = """
    CREATE TABLE depot (id BIGINT, zone TEXT, bays INTEGER);
    INSERT INTO depot VALUES (7, 'nörth, "upper"', 3), (8, NULL, 4)"""
DEPOT_FILES = {
    "csv": 'id,zone,bays\n7,"nörth, ""upper""",3\n8,,4\n',
    "tsv": 'id\tzone\tbays\n7\t"nörth, ""upper"""\t3\n8\t\t4\n',
    "json": json.dumps(DEPOTS, indent=2),
    "jsonl": jsonl(*DEPOTS),
}
DATABASES = ("mysql", "postgres", "sqlite")

Connect = Callable[[str, str], Spec]


@pytest.fixture(autouse=True)
def parcels(tenon: Tenon) -> None:
    tenon.write("in/parcels.csv", "id,depot_id\n1,7\n2,8\n3,9\n")


@pytest.fixture
def database(request: pytest.FixtureRequest, tenon: Tenon) -> Connect:
    """Makes a reference from a kind of database, which is given `DEPOTS`, and a query."""

    def connect(kind: str, query: str) -> Spec:
        if kind == "mysql":
            db: Database = request.getfixturevalue("db")
            db.run(*DEPOTS_SQL.split(";"))
            return db.reference(query)
        if kind == "postgres":
            postgres: Postgres = request.getfixturevalue("postgres")
            name = request.getfixturevalue("pg_database")
            postgres.execute(DEPOTS_SQL, name)
            return {"uri": postgres.uri(name), "query": query}
        with closing(sqlite3.connect(tenon.folder / "depots.db")) as connection:
            connection.executescript(DEPOTS_SQL)
        return {"uri": "sqlite:depots.db", "query": query}

    return connect


def joining(reference: Spec | str, **settings: object) -> Spec:
    depots = step(reference, **settings)
    return from_files(table("parcels.csv", "parcels.jsonl", depots, columns=PARCEL_COLUMNS))


def assert_joins_depots(tenon: Tenon, reference: Spec | str) -> None:
    run = tenon.run(joining(reference, select=["zone", "bays"]))
    assert pick(read_file(tenon.folder / "out/parcels.jsonl"), "id", ZONE, "depot.bays") == [
        (1, 'nörth, "upper"', 3),
        (2, None, 4),
        (3, None, None),
    ]
    assert "reference depot: loaded 2 rows" in run.stderr


@pytest.mark.parametrize("kind", DATABASES)
def test_a_query_is_a_reference(tenon: Tenon, database: Connect, kind: str) -> None:
    assert_joins_depots(tenon, database(kind, "SELECT id, zone, bays FROM depot"))


@pytest.mark.parametrize("extension", DEPOT_FILES)
def test_a_text_file_is_a_reference(tenon: Tenon, extension: str) -> None:
    tenon.write(f"depots.{extension}", DEPOT_FILES[extension])
    columns = {"id": "long", "zone": "string", "bays": "int"}
    assert_joins_depots(tenon, {"uri": f"depots.{extension}", "columns": columns})


def test_a_parquet_file_is_a_reference(tenon: Tenon) -> None:
    pyarrow.parquet.write_table(pa.Table.from_pylist(DEPOTS), tenon.folder / "depots.parquet")
    assert_joins_depots(tenon, "depots.parquet")


@pytest.mark.parametrize("extension", ["json", "jsonl"])
def test_undeclared_json_values_reach_a_document_as_they_were(tenon: Tenon, extension: str) -> None:
    tenon.write(f"depots.{extension}", DEPOT_FILES[extension])
    tenon.write("in/parcels.jsonl", jsonl({"depot_id": 8}))
    depots = step(f"depots.{extension}", select=["*"])
    tenon.run(from_files(table("parcels.jsonl", "parcels.jsonl", depots)))
    assert read_file(tenon.folder / "out/parcels.jsonl") == [
        {"depot_id": 8, "depot.id": 8, ZONE: None, "depot.bays": 4}
    ]


def test_postgres_columns_keep_their_types(
    tenon: Tenon, lake: Lake, postgres: Postgres, pg_database: str
) -> None:
    token = UUID("0b9f6e2c-5d1a-4c33-9a57-1f2e3d4c5b6a")
    columns = {
        "7::smallint": ("int", 7),
        "true": ("boolean", True),
        "'-1234567890.05'::numeric(12,2)": ("decimal(12,2)", Decimal("-1234567890.05")),
        "'-Infinity'::float8": ("double", float("-inf")),
        "'1969-12-31'::date": ("date", date(1969, 12, 31)),
        "'2031-03-04 09:00:00.000001'::timestamp": ("timestamp", datetime(2031, 3, 4, 9, 0, 0, 1)),
        "'2031-03-04 09:00+05:30'::timestamptz": (
            "timestamptz",
            datetime(2031, 3, 4, 3, 30, tzinfo=UTC),
        ),
        "'\\x00ff'::bytea": ("binary", b"\x00\xff"),
        f"'{token}'::uuid": ("uuid", token),
    }
    query = "SELECT " + ", ".join(f"{sql} AS c{n}" for n, sql in enumerate(columns))
    reference = {"uri": postgres.uri(pg_database), "query": query}
    spec = joining(reference, select=["*"], on={"depot_id": "c0"}, joinType="inner")
    spec["sink"], spec["tables"][0]["target"] = lake.sink, "parcel"
    tenon.run(spec)
    [row] = lake.duckdb_rows("parcel")
    found = list(zip(lake.types("parcel").values(), row, strict=True))
    assert found[2:] == list(columns.values())


@pytest.mark.parametrize("kind", DATABASES)
def test_an_endless_query_fails_at_max_rows(tenon: Tenon, database: Connect, kind: str) -> None:
    digits = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
    number = " + ".join(f"t{place}.d * {10**place}" for place in range(9))
    joined = ", ".join(f"({digits}) t{place}" for place in range(9))
    billion = database(kind, f"SELECT {number} AS id FROM {joined}")
    run = tenon.run(joining(billion, joinType="left semi", maxRows=1000), FAILED)
    assert all(word in run.errors for word in ("depot", "maxRows", "1000"))
    assert not (tenon.folder / "out/parcels.jsonl").exists()


@pytest.mark.parametrize(
    ("limit", "rows", "status"),
    [("maxRows", 2, 0), ("maxRows", 1, FAILED), ("minRows", 2, 0), ("minRows", 3, FAILED)],
)
def test_a_first_load_must_be_within_its_limits(
    tenon: Tenon, limit: str, rows: int, status: int
) -> None:
    tenon.write("depots.csv", DEPOT_FILES["csv"])
    run = tenon.run(joining("depots.csv", **{limit: rows}), status)
    assert (tenon.folder / "out/parcels.jsonl").exists() == (status == 0)
    assert status == 0 or limit in run.errors


@pytest.mark.parametrize(
    ("join_type", "status"),
    [("left", FAILED), ("inner", FAILED), ("left semi", 0), ("left anti", 0)],
)
def test_a_duplicate_key_fails_a_join_that_adds_columns(
    tenon: Tenon, join_type: str, status: int
) -> None:
    tenon.write("depots.csv", "id,zone\n7,north\n4711,south\n4711,east\n")
    run = tenon.run(joining("depots.csv", joinType=join_type), status)
    assert status == 0 or ("depot" in run.errors and "4711" in run.errors)


@pytest.mark.parametrize("kind", DATABASES)
def test_a_bad_query_is_reported_in_the_databases_words(
    tenon: Tenon, database: Connect, kind: str
) -> None:
    run = tenon.run(joining(database(kind, "SELECT id, zone FROM nowhere")), REFUSED)
    assert any(words in run.errors for words in ("doesn't exist", "not exist", "no such table"))
    assert "query: SELECT id, zone FROM nowhere" in run.errors


@pytest.mark.parametrize("kind", DATABASES)
def test_a_column_that_the_query_lacks_is_a_spec_error(
    tenon: Tenon, database: Connect, kind: str
) -> None:
    spec = joining(database(kind, "SELECT id, zone FROM depot"), select=["zonne"])
    assert "`zone`" in tenon.run(spec, BAD_SPEC).errors


@pytest.mark.parametrize(
    "reference", [{"uri": "absent.csv"}, {"uri": "sqlite:absent.db", "query": "SELECT 1 AS id"}]
)
def test_a_missing_file_is_named_and_not_created(tenon: Tenon, reference: Spec) -> None:
    assert "absent." in tenon.run(joining(reference), REFUSED).errors
    assert not list(tenon.folder.glob("absent.*"))


def test_a_list_without_brackets_is_pointed_out(tenon: Tenon) -> None:
    tenon.write("depots.csv", "id,zone,bays\n7,north,3\n")
    run = tenon.run(joining("depots.csv", select="zone, bays"), BAD_SPEC)
    assert "a list needs brackets: [zone, bays]" in run.errors


def test_tables_that_name_one_reference_share_its_load(tenon: Tenon) -> None:
    tenon.write("depots.csv", DEPOT_FILES["csv"])
    tenon.write("in/letters.csv", "id,depot_id\n1,8\n")
    tables = [table(name, name, step("depots.csv")) for name in ("parcels.csv", "letters.csv")]
    run = tenon.run(from_files(*tables))
    assert run.stderr.count("reference depot: loaded") == 1
    assert "reference depot: 2 rows, 1 load, 0 failed refreshes" in run.stderr
