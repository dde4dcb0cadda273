"""A miss can be asked about whatever the query and the key, and costs the database little."""

import itertools
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from following.network import POSTGRES, Source, on, pipeline
from support.database import MARIADB, MYSQL, Database
from support.lake import Lake
from support.process import Run, Tenon
from support.rows import Record, by_id
from support.specs import PARCEL_COLUMNS, ZONE, Spec, from_files, step, table
from support.wait import repeating

from .depots import FIRST, QUERIES, QUERY, SELECT, SQLITE, Depots, InSqlite, start_loaded, using


def zones(run: Run, lake: Lake, parcels: int) -> dict[str, list[object]]:
    """For each step, the zones that it gave to the parcels, once that many have landed."""
    run.wait_for(lambda: len(lake.records("parcel")), parcels)
    records = by_id(lake.records("parcel"))
    steps = (name.removesuffix(".zone") for name in records[0] if name.endswith(".zone"))
    return {name: [record[f"{name}.zone"] for record in records] for name in steps}


def joining(source: Source, lake: Lake, *steps: Spec) -> Spec:
    return pipeline(source, lake.sink, source.table("parcel", *steps))


OPEN = f"{SELECT} WHERE tier <> 'shut'"
SHAPES = {
    "semicolon": f"{OPEN} ;\n",
    "comment": f"{OPEN} -- the open ones",
    "both": f"/* depots; */ {OPEN}; -- the open ones",
    "ordered": f"{OPEN} ORDER BY zone DESC",
    "limited": f"{SELECT} ORDER BY id LIMIT 3",
    "grouped": f"SELECT id, max(zone) AS zone FROM ({OPEN}) d GROUP BY id",
    "name_twice": "SELECT id, zone, tier, tier FROM depot WHERE tier <> 'shut'",
    "no_name": "SELECT id, zone, 1 + 1, upper(tier) FROM depot WHERE tier <> 'shut'",
    "own_with": f"WITH d AS ({OPEN}) SELECT * FROM d",
    "union": f"{OPEN} UNION ALL SELECT 0, 'none', 'none'",
    "marks": f"{OPEN} AND zone NOT IN ('?', '$1', ':a', '%s', ';', '--')",
}


@using(*QUERIES)
def test_any_query_can_be_asked_and_its_own_conditions_hold(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    source.create_parcels()
    steps = (step(depots.reference | {"query": sql}, table=name) for name, sql in SHAPES.items())
    run = start_loaded(tenon, joining(source, lake, *steps))
    depots.hold(*FIRST, (9, "east", "zinc"), (10, "far", "shut"))
    source.insert("parcel", (1, 9), (2, 10))
    assert zones(run, lake, 2) == {name: ["east", None] for name in SHAPES}


AWKWARD = "o'k \\ é%\""
NOON = datetime(2031, 3, 4, 12, 0, 0, 250_000)
COMMON_KEYS = {
    "VARCHAR(20)": AWKWARD,
    "CHAR(20)": "padded",
    "DECIMAL(30, 2)": Decimal("-1234567890123456789012345.50"),
    "DATE": NOON.date(),
    "TIME(3)": NOON.time(),
    "BOOLEAN": True,
}
MYSQL_KEYS = {
    "VARCHAR(20) CHARACTER SET latin1": AWKWARD,
    "VARBINARY(4)": b"\0'\xff\\",
    "BIGINT UNSIGNED": 2**64 - 1,
    "ENUM('2', '1')": "1",
    "DATETIME(3)": NOON,
    "TIMESTAMP(3) NULL": NOON,
}
POSTGRES_KEYS = {
    "bytea": b"\0'\xff\\",
    "uuid": uuid.UUID(int=7),
    "inet": "10.0.0.1",
    "mood": "glad",
    "timestamp": NOON,
    "timestamptz": NOON.replace(tzinfo=UTC),
}


@on(MYSQL, MARIADB, POSTGRES)
def test_a_key_of_any_type_can_be_asked_for_in_any_time_zone(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    if isinstance(source, Database):
        keys = COMMON_KEYS | MYSQL_KEYS
        source.set_global("time_zone", "+05:30")
    else:
        keys = COMMON_KEYS | POSTGRES_KEYS
        source.run("CREATE TYPE mood AS ENUM ('sad', 'glad')")
        source.run(f"ALTER ROLE {source.user} SET TimeZone = 'Asia/Kolkata'")
    names = [f"k{number}" for number in range(len(keys))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, keys, strict=True))
    source.create("parcel", f"id INT PRIMARY KEY, {columns}")
    source.create("depot", f"zone VARCHAR(9), {columns}")
    reference = source.reference("SELECT * FROM depot")
    steps = (step(reference, table=name, on={name: name}) for name in names)
    run = start_loaded(tenon, joining(source, lake, *steps))
    source.insert("depot", ("east", *keys.values()))
    source.insert("parcel", (1, *keys.values()))
    found = dict(zip(keys, zones(run, lake, 1).values(), strict=True))
    assert found == {kind: ["east"] for kind in keys}


def hubs(source: Source, depots: Depots, columns: str) -> tuple[Callable[[str], None], Spec]:
    """Makes the table `hub` beside the depots. Returns a way to run SQL there, and its query."""
    run = depots.run if isinstance(depots, InSqlite) else source.run
    run(f"CREATE TABLE hub ({columns}, zone VARCHAR(9))")
    return run, depots.reference | {"query": "SELECT * FROM hub"}


@using(*QUERIES)
def test_a_key_of_two_columns_is_asked_for_as_a_whole_and_under_its_collation(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    caseless = "TEXT COLLATE NOCASE" if isinstance(depots, InSqlite) else "VARCHAR(9)"
    if not isinstance(source, Database):
        source.run("CREATE EXTENSION citext")
        caseless = "citext"
    execute, reference = hubs(source, depots, f"n INT, code {caseless}")
    source.create("parcel", "id INT PRIMARY KEY, n INT, code VARCHAR(9)")
    steps = (
        step(reference, table="pair", on={"n": "n", "code": "code"}),
        step(reference, table="code", on={"code": "code"}),
        step(reference, table="bytes", on={"code": "code"}, compare="bytes"),
    )
    run = start_loaded(tenon, joining(source, lake, *steps))
    execute("INSERT INTO hub VALUES (1, 'ACME', 'east'), (2, 'Bolt', 'west')")
    source.insert("parcel", (1, 1, "acme"), (2, 2, "BOLT"), (3, 1, "Bolt"), (4, None, "Acme"))
    assert zones(run, lake, 4) == {
        "pair": ["east", "west", None, None],
        "code": ["east", "west", "west", "east"],
        "bytes": [None, None, "west", None],
    }


@using(*QUERIES)
def test_a_step_that_ignores_case_finds_a_new_row_in_another_case(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    is_mysql = isinstance(source, Database) and not isinstance(depots, InSqlite)
    execute, reference = hubs(source, depots, "code VARCHAR(9)" + " COLLATE utf8mb4_bin" * is_mysql)
    source.create("parcel", "id INT PRIMARY KEY, code VARCHAR(9)")
    caseless = step(reference, on={"code": "code"}, ignoreCase=True)
    run = start_loaded(tenon, joining(source, lake, caseless))
    execute("INSERT INTO hub VALUES ('ACME', 'east'), ('Bolt', 'west')")
    source.insert("parcel", (1, "ACME"), (2, "bOLT"))
    assert zones(run, lake, 2) == {"depot": ["east", "west"]}


@using(*QUERIES)
def test_among_new_rows_of_one_key_the_order_of_the_query_chooses(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    execute, reference = hubs(source, depots, "id BIGINT")
    reference["query"] += " ORDER BY zone"
    source.create_parcels()
    steps = (step(reference, table=which, duplicates=which) for which in ("first", "last"))
    run = start_loaded(tenon, joining(source, lake, *steps))
    execute("INSERT INTO hub VALUES (9, 'b'), (9, 'd'), (9, 'a'), (9, 'c')")
    source.insert("parcel", (1, 9))
    assert zones(run, lake, 1) == {"first": ["a"], "last": ["d"]}


@using((MYSQL, QUERY), (MYSQL, SQLITE))
def test_one_transaction_may_miss_more_keys_than_a_statement_can_hold(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    source.create_parcels()
    run = start_loaded(tenon, joining(source, lake, depots.step()))
    numbers = range(10, 40_000)
    depots.hold(*((n, str(n), None) for n in numbers if n % 10))
    source.run("BEGIN")
    source.insert("parcel", *((n, n) for n in numbers))
    source.run("COMMIT")
    expected = [str(n) if n % 10 else None for n in numbers]
    assert zones(run, lake, len(numbers))["depot"] == expected


@pytest.fixture
def queries(db: Database) -> Callable[[], int]:
    """Says how often the pipeline's login has read `depot` since the last call."""
    db.create_depots((7, "north"))
    db.set_global("log_output", "TABLE")
    db.set_global("general_log", "ON")

    def count() -> int:
        [(found,)] = db.query(
            "SELECT count(*) FROM mysql.general_log WHERE command_type IN ('Query', 'Execute') "
            f"AND user_host LIKE '{db.user}%' AND argument LIKE '%FROM depot%'"
        )
        db.run("TRUNCATE mysql.general_log")
        return int(found)

    return count


def trickle(run: Run, lake: Lake, send: Callable[[int], None]) -> list[Record]:
    """Sends parcels too far apart to share a batch by chance, and returns them as they landed."""
    numbers = itertools.count(100)
    with repeating(lambda: send(next(numbers)), pause=0.004):
        run.wait_until(lambda: len(lake.records("parcel")) > 400, "many parcels")
    run.wait_for(lambda: len(lake.records("parcel")), next(numbers) - 100)
    return by_id(lake.records("parcel"))


def test_a_key_that_stays_absent_is_asked_for_ever_less_often(
    tenon: Tenon, db: Database, lake: Lake, queries: Callable[[], int]
) -> None:
    db.create_parcels()
    run = start_loaded(tenon, joining(db, lake, step(db.reference())))
    queries()
    began = time.monotonic()
    trickle(run, lake, lambda number: db.insert("parcel", (number, 99)))
    assert 2 <= queries() <= 12 + (time.monotonic() - began)


def test_keys_that_are_all_new_share_their_queries_and_none_is_passed_over(
    tenon: Tenon, db: Database, lake: Lake, queries: Callable[[], int]
) -> None:
    def send(number: int) -> None:
        if number % 10 == 0:
            db.insert("depot", (number, "new"))
        db.insert("parcel", (number, number))

    db.create_parcels()
    run = start_loaded(tenon, joining(db, lake, step(db.reference())))
    queries()
    began = time.monotonic()
    landed = trickle(run, lake, send)
    assert 1 <= queries() <= 10 + 35 * (time.monotonic() - began)
    assert [row["id"] for row in landed if row[ZONE]] == [row["id"] for row in landed[::10]]


def test_the_misses_of_files_are_not_asked_about(
    tenon: Tenon, db: Database, lake: Lake, queries: Callable[[], int]
) -> None:
    counts = {}
    for name, depot in (("hit", 7), ("miss", 99)):
        tenon.write(f"in/{name}.csv", f"id,depot_id\n1,{depot}\n")
        parcels = table(f"{name}.csv", name, step(db.reference()), columns=PARCEL_COLUMNS)
        tenon.run(from_files(parcels, sink=lake.sink))
        counts[name] = queries()
    assert counts["miss"] == counts["hit"] > 0
