"""Flink's `debezium-json` and Iceberg's `DebeziumTransform` read the envelopes of a Kafka sink."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial

import pytest

from conftest import unavailable
from support import specs
from support.database import Database
from support.process import Tenon
from support.specs import ZONE
from testbed import Registry, Unavailable, envelopes
from testbed.envelopes import Reading

from .capture import AnyDatabase, capturing, database_on
from .cluster import Cluster, now_ms

COLUMNS = ("id", "depot_id", "fee", "sent", ZONE)
ROW_TYPE = f"ROW<id BIGINT, depot_id BIGINT, fee DECIMAL(12, 2), sent DATE, `{ZONE}` STRING>"
JOIN = "SELECT p.*, zone FROM parcel p LEFT JOIN depot d ON d.id = depot_id"
STAGES = (
    (),
    (
        "INSERT INTO parcel VALUES (4, 8, 0.01, '1969-12-31'), (5, 7, 5.55, NULL)",
        "UPDATE parcel SET depot_id = 8, fee = 7.77 WHERE id = 1",
        "UPDATE parcel SET depot_id = 99 WHERE id = 4",
        "DELETE FROM parcel WHERE id = 2",
        "UPDATE parcel SET id = 6 WHERE id = 5",
    ),
    (
        "INSERT INTO parcel VALUES (8, 7, NULL, NULL)",
        "TRUNCATE parcel",
        "INSERT INTO parcel VALUES (1, 7, 1.11, NULL), (7, 8, NULL, '2031-03-05')",
    ),
)
"""The statements before each run. The first is the copy."""

Cells = list[str | None]
Table = dict[str | None, Cells]
"""Rows as text, by their key."""


@pytest.fixture(scope="module", autouse=True)
def _readers() -> None:
    try:
        envelopes.install()
    except Unavailable as reason:
        unavailable(reason)


def cells(row: Iterable[object]) -> Cells:
    return [None if value is None else str(value) for value in row]


def apply_flink(table: Table, reading: Reading, has_old_rows: bool) -> None:
    assert not isinstance(reading.flink, str), reading.flink
    for kind, *row in reading.flink:
        if kind in ("+I", "+U"):
            assert row[0] not in table, f"{kind} of a row that was not retracted: {row}"
            table[row[0]] = row
        else:
            assert row[0] in table, f"{kind} of a row that is not there: {row}"
            old = table.pop(row[0])
            if kind == "-U" and has_old_rows:
                assert row[:-1] == old[:-1]


def apply_iceberg(table: Table, reading: Reading, source: str, since: int) -> None:
    assert not isinstance(reading.iceberg, str), reading.iceberg
    for record in reading.iceberg:
        about = record["_cdc"]
        # A topic's keys pass through as they are, and Debezium's are wrapped with their schema.
        key = about["key"].get("payload", about["key"])
        assert (about["source"], key) == (source, {"id": record["id"]})
        assert since <= about["ts"] <= now_ms()
        if about["op"] == "D":
            del table[str(record["id"])]
        else:
            assert (about["op"] == "U") == (str(record["id"]) in table), record
            table[str(record["id"])] = cells(record[column] for column in COLUMNS)


def create_tables(db: AnyDatabase) -> None:
    db.create_depots((7, "north"), (8, "south"))
    db.run(
        "CREATE TABLE parcel (id bigint PRIMARY KEY, depot_id bigint, fee decimal(12,2), sent date)"
    )
    # In base64, the second fee is `1234`.
    fees = Decimal("19.99"), Decimal("-26588.24")
    db.insert("parcel", (1, 7, fees[0], "2031-03-04"), (2, 8, None, None), (3, 99, fees[1], None))


def assert_both_readers_follow(
    db: AnyDatabase, kafka: Cluster, deliver: Callable[[], object], since: int
) -> None:
    """After each stage, their changelogs must add up to the database's own join."""
    joins: dict[int, Table] = {}
    for statements in STAGES:
        db.run(*statements)
        deliver()
        joins[len(kafka.output.read())] = {str(row[0]): cells(row) for row in db.query(JOIN)}
    assert len(joins) == len(STAGES)

    readings = envelopes.read(ROW_TYPE, (message[:2] for message in kafka.output.read()))
    is_mysql = isinstance(db, Database)
    source = f"{db.name if is_mysql else 'public'}.parcel"
    flink: Table = {}
    iceberg: Table = {}
    for count, reading in enumerate(readings, 1):
        apply_flink(flink, reading, has_old_rows=is_mysql)
        apply_iceberg(iceberg, reading, source, since)
        if count in joins:
            assert flink == joins[count]
            assert iceberg == joins[count]


@pytest.mark.parametrize("server", ["mysql", "postgres"])
def test_envelopes_from_a_database_add_up_to_its_join(
    request: pytest.FixtureRequest, tenon: Tenon, kafka: Cluster, server: str
) -> None:
    # MySQL logs its times in whole seconds.
    since = now_ms() - 1000
    with database_on(request.getfixturevalue(server)) as db:
        create_tables(db)
        parcels = db.table("parcel", specs.step(db.reference()), target=kafka.output.name)
        spec = db.pipeline(kafka.sink | {"format": "debezium"}, parcels)
        spec = kafka.named(spec) if server == "mysql" else spec
        assert_both_readers_follow(db, kafka, partial(tenon.once, spec), since)


def test_envelopes_from_debeziums_topic_add_up_to_the_databases_join(
    tenon: Tenon, kafka: Cluster, registry: Registry, db: Database
) -> None:
    since = now_ms() - 1000
    create_tables(db)
    # By default Debezium leaves truncations out, and they have an order only in one partition.
    with capturing(db, kafka, registry, {"skipped.operations": "none"}, partitions=1) as capture:
        topic = capture.topic("parcel", "json")
        parcels = specs.table(topic.name, kafka.output.name, specs.step(db.reference()))
        spec = kafka.pipeline(parcels, sink=kafka.sink | {"format": "debezium"}, format="debezium")

        def deliver() -> None:
            capture.catch_up()
            tenon.once(spec)

        assert_both_readers_follow(db, kafka, deliver, since)
