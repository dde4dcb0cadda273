"""Debezium's envelope in Avro, read and written."""

from decimal import Decimal

import pytest

from support.database import Database
from support.envelopes import DAY, DAY_COUNT, MOMENT, MOMENT_MICROS, UNAVAILABLE
from support.lake import Lake
from support.process import Tenon
from support.rows import Record, pick
from support.specs import step

from .cluster import Cluster, Topic
from .serde import KEY, Serde, logical, record


def connect(base: str, name: str) -> Record:
    """Confluent's converter gives Debezium's own types a name, and no logical type."""
    return {"type": base, "connect.version": 1, "connect.name": f"io.debezium.{name}"}


ROW = record(
    "Value",
    id="long",
    price=["null", logical("bytes", "decimal", precision=12, scale=2)],
    due=["null", connect("int", "time.Date")],
    sent=["null", connect("long", "time.MicroTimestamp")],
    body=["null", "string"],
)
SOURCE = record("io.debezium.connector.postgresql.Source", db="string", table="string")
ENVELOPE = record(
    "cdc.public.parcel.Envelope",
    before=["null", ROW],
    after=["null", "Value"],
    source=SOURCE,
    op="string",
    ts_ms=["null", "long"],
)
WRITTEN = {"price": Decimal("19.99"), "due": DAY_COUNT, "sent": MOMENT_MICROS, "body": "long"}
READ = WRITTEN | {"due": DAY, "sent": MOMENT}
CHEAPER = {"price": Decimal("0.50")}


def send(serde: Serde, topic: Topic, number: int, op: str | None, **rows: Record) -> None:
    """With no `op`, a tombstone."""
    envelope = {"source": {"db": "shop", "table": "parcel"}, "op": op, "ts_ms": 1}
    envelope |= {part: {"id": number} | row for part, row in rows.items()}
    [value] = serde.values(topic, ENVELOPE, envelope) if op else [None]
    topic.send(serde.key(topic, KEY, {"id": number}), value)


@pytest.mark.parametrize("format", ["avro", "debezium-avro", "debezium"])
def test_changes_are_upserted_by_their_message_key_and_followed_by_a_reference(
    tenon: Tenon, kafka: Cluster, lake: Lake, serde: Serde, format: str
) -> None:
    for number in range(1, 5):
        send(serde, kafka.stream, number, "r", after=WRITTEN)
    send(serde, kafka.stream, 1, "u", after=WRITTEN | CHEAPER | {"body": UNAVAILABLE})
    send(serde, kafka.stream, 2, "d", before={})
    send(serde, kafka.stream, 2, None)
    send(serde, kafka.stream, 3, None)
    send(serde, kafka.stream, 4, "d")
    events = kafka.topic("events").create()
    for number in range(1, 5):
        send(serde, events, number, "c", after={})
    options = serde.options(format)
    parcels = step(kafka.reference(kafka.stream, **options), on={"id": "$key"}, select=list(READ))
    routes = kafka.route(target="p"), kafka.route(parcels, source=events.name, target="joined")
    tenon.once(kafka.pipeline(*routes, sink=lake.sink, **options))
    assert lake.records("p") == [{"id": 1} | READ | CHEAPER]
    joined = lake.rows("joined", "id", *(f"depot.{name}" for name in READ))
    assert joined == [*lake.rows("p"), *((n, None, None, None, None) for n in (2, 3, 4))]


def test_envelopes_pass_with_their_operation_and_old_row(
    tenon: Tenon, kafka: Cluster, serde: Serde
) -> None:
    send(serde, kafka.stream, 1, "r", after=WRITTEN)
    send(serde, kafka.stream, 1, "u", before=WRITTEN, after=WRITTEN | CHEAPER)
    send(serde, kafka.stream, 1, "d", before=WRITTEN | CHEAPER)
    send(serde, kafka.stream, 1, None)
    options = serde.options("debezium-avro")
    tenon.once(kafka.pipeline(kafka.route(), sink=kafka.sink | options, **options))
    *envelopes, tombstone = serde.read(kafka.output)
    old, new = {"id": 1} | READ, {"id": 1} | READ | CHEAPER
    expected = [("r", None, old), ("u", old, new), ("d", new, None)]
    assert (pick(envelopes, "op", "before", "after"), tombstone) == (expected, None)
    assert serde.read_keys(kafka.output) == [{"id": 1}] * 4


def test_a_database_reaches_a_table_by_way_of_envelopes_with_no_columns_declared(
    tenon: Tenon, kafka: Cluster, db: Database, lake: Lake, serde: Serde
) -> None:
    db.create("parcel", "id BIGINT PRIMARY KEY, price DECIMAL(12,2)", (1, "19.99"), (2, None))
    parcels = db.table("parcel", target=kafka.stream.name)
    capture = db.pipeline(kafka.sink | serde.options("debezium-avro"), parcels)
    capture["pipeline"] = f"{kafka.name}-capture"
    tenon.once(capture)
    db.run("ALTER TABLE parcel ADD due DATE", "UPDATE parcel SET due = '2031-03-04' WHERE id = 1")
    db.run("DELETE FROM parcel WHERE id = 2")
    tenon.once(capture)
    *envelopes, tombstone = serde.read(kafka.stream)
    assert ([envelope["op"] for envelope in envelopes], tombstone) == (list("rrud"), None)
    row = {"id": 1, "price": Decimal("19.99")}
    assert pick(envelopes[2:3], "before", "after") == [(row | {"due": None}, row | {"due": DAY})]
    origins = pick((envelope["source"] for envelope in envelopes), "connector", "db", "table")
    assert origins == [("tenon", db.name, "parcel")] * 4
    assert serde.read_keys(kafka.stream) == [{"id": n} for n in (1, 2, 1, 2, 2)]

    tenon.once(kafka.pipeline(kafka.route(target="p"), sink=lake.sink, **serde.options()))
    assert lake.records("p") == db.records("parcel")
