"""A reference query gives what it gives in the database's own client."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

import pytest

from support.database import MARIADB, MYSQL, Database
from support.postgres import PgDatabase
from support.process import Tenon
from support.rows import by_id

from .stores import POSTGRES, SERVERS, Site, Store, on

CLOCKS_GO_BACK = datetime(2030, 10, 27, 1, tzinfo=UTC)
"""From three o'clock to two, in Berlin."""
HALF_HOUR = timedelta(minutes=30)


@pytest.fixture
def in_berlin(store: Store) -> Iterator[None]:
    """Pipelines get that zone by default. The test's own session stays in UTC."""
    if isinstance(store, PgDatabase):
        store.run("SET TimeZone = UTC", f"ALTER ROLE {store.user} SET TimeZone = 'Europe/Berlin'")
        yield
        return
    assert isinstance(store, Database)
    # A new server knows no zones by name.
    change = int(CLOCKS_GO_BACK.timestamp())
    rows = {
        "time_zone": "(1, 'N')",
        "time_zone_name": "('Berlin', 1)",
        "time_zone_transition_type": "(1, 0, 3600, 0, 'CET'), (1, 1, 7200, 1, 'CEST')",
        "time_zone_transition": f"(1, {change - 210 * 86_400}, 1), (1, {change}, 0)",
    }
    store.run("SET time_zone = '+00:00'")
    store.run(*(f"INSERT INTO mysql.{name} VALUES {values}" for name, values in rows.items()))
    store.set_global("time_zone", "Berlin")
    yield
    store.run(*(f"DELETE FROM mysql.{name}" for name in rows))


@on(*SERVERS)
def test_now_is_the_time_on_the_servers_clock(tenon: Tenon, site: Site) -> None:
    db = site.store
    if isinstance(db, Database):
        local = "DATETIME"
        db.set_global("time_zone", "+09:00")
    else:
        assert isinstance(db, PgDatabase)
        local = "timestamp"
        db.run(f"ALTER DATABASE {db.name} SET TimeZone = 'Asia/Tokyo'")
    db.reconnect()
    db.create("depot", f"id INT, zone TEXT, since {local}, till {local}")
    for zone, hours in {"nine hours ago": -9, "now": 0}.items():
        since, till = (f"NOW() + INTERVAL '{hours + margin}' HOUR" for margin in (-1, 1))
        db.run(f"INSERT INTO depot VALUES (7, '{zone}', {since}, {till})")
    site.create_parcels("INT", 7)
    query = "SELECT id, zone FROM depot WHERE NOW() BETWEEN since AND till"
    assert db.query(query) == [(7, "now")]
    tenon.once(site.pipeline(site.step(query)))
    assert site.zones() == ["now"]


@on(*SERVERS)
@pytest.mark.usefixtures("in_berlin")
def test_days_are_local_and_instants_are_exact_in_the_hour_that_repeats(
    tenon: Tenon, site: Site
) -> None:
    instants = [CLOCKS_GO_BACK + n * HALF_HOUR for n in (-5, -1, 1, 3)]
    instants[1] += timedelta(microseconds=1)
    kind = "TIMESTAMP(6) NULL" if isinstance(site.store, Database) else "timestamptz"
    site.store.create("depot", f"id INT, opened {kind}", *enumerate([*instants, None], 1))
    site.create_parcels("INT", 1, 2, 3, 4, 5)
    query = """SELECT id, opened, CAST(opened AS DATE) AS opened_on,
        CAST(EXTRACT(HOUR FROM opened) AS DECIMAL(2)) AS opened_hour FROM depot"""
    columns = ["opened", "opened_on", "opened_hour"]
    tenon.once(site.pipeline(site.step(query, select=columns)))
    expected = [
        (instant, date(2030, 10, 27), hour)
        for instant, hour in zip(instants, (0, 2, 2, 3), strict=True)
    ]
    found = site.lake.rows("parcel", "id", *(f"depot.{column}" for column in columns))
    assert [row[1:] for row in found] == [*expected, (None, None, None)]


@on(*SERVERS)
@pytest.mark.usefixtures("in_berlin")
def test_two_instants_of_one_local_time_are_two_keys(tenon: Tenon, site: Site) -> None:
    summer, winter = CLOCKS_GO_BACK - HALF_HOUR, CLOCKS_GO_BACK + HALF_HOUR
    kind = "TIMESTAMP NULL" if isinstance(site.store, Database) else "timestamptz"
    site.create_depots(kind, (1, summer, "summer"), (2, winter, "winter"))
    site.create_parcels(kind, summer, winter, CLOCKS_GO_BACK)
    tenon.once(site.pipeline())
    assert site.zones() == ["summer", "winter", None]


@on(POSTGRES)
@pytest.mark.usefixtures("in_berlin")
def test_an_instant_is_exact_under_an_offset_with_seconds(tenon: Tenon, site: Site) -> None:
    """Until 1893, Berlin was 53 minutes and 28 seconds ahead."""
    long_ago = datetime(1880, 1, 1, tzinfo=UTC)
    site.store.create("depot", "id INT, opened timestamptz", (7, long_ago))
    site.create_parcels("INT", 7)
    query = "SELECT id, opened, ARRAY[opened] AS times FROM depot"
    tenon.once(site.pipeline(site.step(query, select=["opened", "times"])))
    assert site.lake.rows("parcel") == [(1, 7, long_ago, [long_ago])]


BIT_EXPRESSIONS = (
    "{0}",
    "IFNULL({0}, {0})",
    "COALESCE({0}, {0})",
    "IF(id > 0, {0}, {0})",
    "CASE WHEN id > 0 THEN {0} END",
    "(SELECT MAX({0}) FROM depot AS same WHERE same.id = depot.id)",
    "(SELECT {0} FROM depot AS same WHERE same.id = depot.id)",
)
BIT_QUERIES = (
    "SELECT id, {} FROM depot",
    "SELECT id, {} FROM depot ORDER BY -id",
    "SELECT DISTINCT * FROM (SELECT id, {} FROM depot LIMIT 9) AS stored_first",
)


@on(MYSQL, MARIADB)
def test_an_expression_of_bits_gives_their_number(tenon: Tenon, site: Site) -> None:
    """The server sends some as bytes and some as digits, and 49 is the byte of the digit 1."""
    widths = {"one": 1, "byte": 8, "word": 16, "wide": 64}
    rows = [(1, 1, 1, 1), (0, 49, 0x3132, 2**63 + 49), (1, 255, 12, 0), (None,) * 4]
    declared = ", ".join(f"{name} BIT({width})" for name, width in widths.items())
    site.store.create("depot", f"id INT, {declared}", *((n, *row) for n, row in enumerate(rows, 1)))
    site.create_parcels("INT", 1, 2, 3, 4)
    columns = [
        (expression.format(name), [row[place] for row in rows])
        for place, name in enumerate(widths)
        for expression in BIT_EXPRESSIONS
    ]
    selection = ", ".join(f"{sql} AS c{n}" for n, (sql, _) in enumerate(columns))
    steps = (
        site.step(query.format(selection), table=f"q{q}", select=["*"])
        for q, query in enumerate(BIT_QUERIES)
    )
    tenon.once(site.pipeline(*steps))
    records = by_id(site.lake.records("parcel"))
    wrong = [
        f"{query.format(sql)}: {found}, not {expected}"
        for q, query in enumerate(BIT_QUERIES)
        for n, (sql, expected) in enumerate(columns)
        if (found := [record[f"q{q}.c{n}"] for record in records]) != expected
    ]
    assert not wrong, "\n".join(wrong)
