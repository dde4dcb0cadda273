"""Avro as a source, a reference and a sink, with Confluent's client at the other end."""

import json
from datetime import UTC, time
from decimal import Decimal

from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from support.database import Database
from support.envelopes import (
    DAY,
    DAY_COUNT,
    MOMENT,
    MOMENT_MICROS,
    SET_ASIDE,
    SOME_UUID,
    WHOLE_MILLIS,
    dead_letters,
)
from support.lake import Lake
from support.process import BAD_SPEC, REFUSED, Tenon
from support.rows import Record, by_id, parse_jsonl, pick
from support.specs import PARCEL_COLUMNS, ZONE, step, table
from testbed import Registry

from .cluster import Cluster, apart, follow, side_by_side
from .serde import BY_TOPIC, DEPOT, KEY, PARCEL, Serde, framed, logical, record

INSTANT = MOMENT.replace(tzinfo=UTC)
PRICE = logical("bytes", "decimal", precision=12, scale=2)
FIXED_PRICE = logical("fixed", "decimal", name="Sum", size=16, precision=38, scale=4)
SIZE = {"type": "enum", "name": "Size", "symbols": ["S", "XL"]}

PLAIN: dict[str, tuple[object, object, str]] = {
    "id": ("long", -(2**63), "long"),
    "small": ("int", 2**31 - 1, "int"),
    "flag": ("boolean", True, "boolean"),
    "single": ("float", 1.5, "float"),
    "ratio": ("double", 0.1, "double"),
    "note": ("string", 'é "\n😀', "string"),
    "photo": ("bytes", b"\x00\xff", "binary"),
    "digest": ({"type": "fixed", "name": "Digest", "size": 2}, b"\x01\xfe", "binary"),
    "size": (SIZE, "XL", "string"),
    "box": ("Size", "S", "string"),
    "due": (logical("int", "date"), DAY, "date"),
    "closes": (logical("int", "time-millis"), time(17, 0, 0, 123000), "time"),
    "opens": (logical("long", "time-micros"), MOMENT.time(), "time"),
    "paid": (logical("long", "timestamp-millis"), WHOLE_MILLIS.replace(tzinfo=UTC), "timestamptz"),
    "sent": (logical("long", "timestamp-micros"), INSTANT, "timestamptz"),
    "packed": (logical("long", "local-timestamp-millis"), WHOLE_MILLIS, "timestamp"),
    "scanned": (logical("long", "local-timestamp-micros"), MOMENT, "timestamp"),
    "token": (logical("string", "uuid"), SOME_UUID, "uuid"),
    "price": (PRICE, Decimal("-26588.24"), "decimal(12,2)"),
    "sum": (FIXED_PRICE, Decimal("-1.0001"), "decimal(38,4)"),
    "unknown": (logical("long", "furlongs"), 7, "long"),
    "absent": (["null", "int"], None, "int"),
    "present": ([PRICE, "null"], Decimal("19.99"), "decimal(12,2)"),
    "stops": ({"type": "array", "items": ["null", "int"]}, [1, None], "list<int>"),
    "days": ({"type": "array", "items": logical("int", "date")}, [DAY], "list<date>"),
    "sizes": ({"type": "array", "items": "Size"}, [], "list<string>"),
}
"""A schema, a value that is read as it was written, and its column's type."""
CHANGED: dict[str, tuple[object, object, str, object]] = {
    "nanos": (logical("long", "timestamp-nanos"), MOMENT_MICROS * 1000, "timestamptz", INSTANT),
    "local": (logical("long", "local-timestamp-nanos"), MOMENT_MICROS * 1000, "timestamp", MOMENT),
    "raw_token": (logical("fixed", "uuid", name="Id", size=16), SOME_UUID.bytes, "uuid", SOME_UUID),
    "wide": (PRICE | {"precision": 50}, Decimal(f"{10**43}.01"), "string", f"{10**43}.01"),
    "number": (["null", "int", "string"], 7, "string", "7"),
    "word": (["int", "string"], "seven", "string", "seven"),
}
AS_TEXT: dict[str, tuple[object, object, object]] = {
    "bill": (
        record("Bill", sum=PRICE, due=logical("int", "date"), next=["null", "Bill"]),
        {
            "sum": Decimal("19.99"),
            "due": DAY,
            "next": {"sum": Decimal(1), "due": DAY, "next": None},
        },
        {
            "sum": Decimal("19.99"),
            "due": "2031-03-04",
            "next": {"sum": 1, "due": "2031-03-04", "next": None},
        },
    ),
    "nothing": (record("Nothing"), {}, {}),
}
"""A schema that no column's type can hold, a value, and its JSON."""
NESTED: dict[str, tuple[object, object, object]] = {
    "tags": ({"type": "map", "values": "bytes"}, {'a"': b"\x00\xff"}, {'a"': "AP8="}),
    "grid": ({"type": "array", "items": {"type": "array", "items": "int"}}, [[1], []], [[1], []]),
    "lines": ({"type": "array", "items": record("Line", n="int")}, [{"n": 1}], [{"n": 1}]),
}
"""A schema, a value, and its JSON."""
EVERYTHING = {name: entry[:2] for name, entry in (PLAIN | CHANGED | AS_TEXT | NESTED).items()}
ROW = {name: entry[1] for name, entry in PLAIN.items()} | {n: e[3] for n, e in CHANGED.items()}
ROW |= {name: entry[1] for name, entry in NESTED.items()}
NESTED_JSON = {name: entry[2] for name, entry in (AS_TEXT | NESTED).items()}


def send_everything(kafka: Cluster, serde: Serde) -> None:
    schema = record(**{name: schema for name, (schema, _) in EVERYTHING.items()})
    serde.fill(kafka.stream, schema, [{name: value for name, (_, value) in EVERYTHING.items()}])


def assert_everything(row: Record, prefix: str = "") -> None:
    assert {name: row[prefix + name] for name in ROW} == ROW
    for name in AS_TEXT:
        assert parse_jsonl(row[prefix + name]) == [NESTED_JSON[name]]


def test_every_type_lands_from_the_stream_and_from_a_reference(
    tenon: Tenon, kafka: Cluster, lake: Lake, serde: Serde
) -> None:
    send_everything(kafka, serde)
    itself = step(kafka.reference(kafka.stream, **serde.options()), on={"id": "id"}, select=["*"])
    agreeing = {
        "price": "decimal(20,4)",
        "due": "date",
        "count": {"type": "long", "from": "sent"},
        "billed": {"type": "decimal(12,2)", "from": "/bill/sum"},
    }
    routes = kafka.route(itself, target="p"), kafka.route(target="declared", columns=agreeing)
    tenon.once(kafka.pipeline(*routes, sink=lake.sink, **serde.options()))
    types = {name: entry[2] for name, entry in (PLAIN | CHANGED).items()}
    types |= dict.fromkeys(AS_TEXT, "string")
    [row] = lake.table("p").scan().to_arrow().to_pylist(maps_as_pydicts="strict")
    for prefix in ("", "depot."):
        assert {name: lake.types("p")[prefix + name] for name in types} == types
        assert_everything(row, prefix)
    assert lake.rows("declared") == [(ROW["price"], DAY, MOMENT_MICROS, Decimal("19.99"))]


def test_every_type_is_written_as_avro_and_as_json(
    tenon: Tenon, kafka: Cluster, serde: Serde
) -> None:
    send_everything(kafka, serde)
    documents = kafka.topic("documents").create()
    routes = kafka.route(), kafka.route(target=documents.name)
    as_avro, as_json = apart(kafka.pipeline(*routes, **serde.options()))
    side_by_side(tenon, as_avro | {"sink": kafka.sink | serde.options()}, as_json)
    [row] = serde.read(kafka.output)
    assert_everything(row)
    [schema] = serde.versions(kafka.output)
    assert [field["name"] for field in schema["fields"]] == list(EVERYTHING)
    assert all((field["type"][0], field["default"]) == ("null", None) for field in schema["fields"])
    assert [m.key for m in kafka.output.read()] == [m.key for m in kafka.stream.read()]

    [document] = documents.values()
    expected = NESTED_JSON | {"price": ROW["price"], "due": "2031-03-04", "photo": "AP8="}
    expected |= {"sent": "2031-03-04T09:00:30.123456Z", "stops": [1, None], "note": ROW["note"]}
    assert {name: document[name] for name in expected} == expected


def test_a_new_schema_changes_the_columns_of_the_stream_the_reference_and_the_output(
    tenon: Tenon, kafka: Cluster, serde: Serde
) -> None:
    # Neither topic has a message yet, so the subjects tell the columns.
    narrow = record(id="int", depot_id="long")
    serde.register(f"{kafka.stream.name}-value", narrow)
    serde.register(f"{kafka.table.name}-value", DEPOT)
    depots = step(kafka.reference(**serde.options()), table="hub", select=["*"])
    spec = kafka.pipeline(kafka.route(depots), sink=kafka.sink | serde.options(), **serde.options())
    assert "depot_id" in tenon.check(spec).stdout
    run = follow(tenon, spec)

    def delivered(schema: Record, row: Record) -> Record:
        earlier = len(kafka.output.read())
        serde.fill(kafka.stream, schema, [row])
        run.wait_for(lambda: len(kafka.output.read()), earlier + 1)
        return dict(serde.read(kafka.output)[-1])

    serde.fill(kafka.table, DEPOT, [{"id": 7, "zone": "north"}])
    assert delivered(narrow, {"id": 1, "depot_id": 7})["hub_zone"] == "north"
    reordered = record(note="string", depot_id="long", id="long")
    row = delivered(reordered, {"id": 2**40, "depot_id": 7, "note": "new"})
    assert pick([row], "id", "note", "hub_zone") == [(2**40, "new", "north")]
    serde.fill(kafka.table, record("Depot", id="long", fee=PRICE), [{"id": 8, "fee": Decimal(2)}])
    rows = [delivered(narrow, {"id": n, "depot_id": n}) for n in (8, 7)]
    assert pick(rows, "note", "hub_zone", "hub_fee") == [(None, None, 2), (None, "north", None)]
    assert len(serde.versions(kafka.output)) == 3

    serde.fill(kafka.stream, record(id="long", note="boolean"), [{"id": 5, "note": True}])
    assert "note" in run.finish(REFUSED).errors


def test_a_table_gains_the_columns_of_a_backlog_of_schemas(
    tenon: Tenon, kafka: Cluster, lake: Lake, serde: Serde
) -> None:
    first, second = record(id="int", ratio="float"), record(id="long", ratio="double", size=SIZE)
    rows = [{"id": 1, "ratio": 0.5}, {"id": 2, "ratio": 0.1, "size": "S"}, {"id": 3, "ratio": 1.5}]
    for row in rows:
        serde.fill(kafka.stream, second if "size" in row else first, [row])
    spec = kafka.pipeline(
        kafka.route(target="p", primaryKey=["id"]), sink=lake.sink, **serde.options()
    )
    tenon.once(spec)
    assert lake.types("p") == {"id": "long", "ratio": "double", "size": "string"}
    assert by_id(lake.records("p")) == [{"size": None} | row for row in rows]
    serde.fill(kafka.stream, record(id="long", ratio="string"), [{"id": 4, "ratio": "half"}])
    assert "ratio" in tenon.once(spec | SET_ASIDE, REFUSED).errors
    assert dead_letters(tenon) == []


def test_rows_of_a_database_are_keyed_by_a_record_and_follow_its_columns(
    tenon: Tenon, kafka: Cluster, db: Database, serde: Serde
) -> None:
    serde.fill(kafka.table, DEPOT, [{"id": 7, "zone": "north"}])
    db.create_parcels((1, 7))
    depots = step(kafka.reference(**serde.options()))
    parcels = db.table("parcel", depots, target=kafka.output.name)
    spec = kafka.named(db.pipeline(kafka.sink | serde.options(), parcels))
    tenon.once(spec)
    db.run("ALTER TABLE parcel ADD `2nd fée` DECIMAL(5,2)", "INSERT INTO parcel VALUES (2, 8, 1.5)")
    db.run("DELETE FROM parcel WHERE id = 1")
    tenon.once(spec)
    assert serde.read_keys(kafka.output) == [{"id": n} for n in (1, 2, 1)]
    first, second, tombstone = serde.read(kafka.output)
    assert (first, tombstone) == ({"id": 1, "depot_id": 7, "depot_zone": "north"}, None)
    [added] = second.keys() - first
    assert (added.endswith("nd_f_e"), second[added]) == (True, Decimal("1.5"))
    assert [len(serde.versions(kafka.output, part)) for part in ("key", "value")] == [1, 2]


def test_a_key_is_registered_again_with_the_sinks_registry(
    tenon: Tenon, kafka: Cluster, serde: Serde
) -> None:
    key = serde.key(kafka.stream, KEY, {"id": 1})
    [value] = serde.values(kafka.stream, PARCEL, {"id": 1, "depot_id": 7})
    kafka.stream.fill([(key, value), (key, None)])
    with Registry() as registry:
        other = Serde(registry)
        other.register("takes-the-first-id", DEPOT)
        sink = kafka.sink | other.options()
        tenon.once(kafka.pipeline(kafka.route(), sink=sink, **serde.options()))
        assert other.read_keys(kafka.output) == [{"id": 1}] * 2
        assert other.read(kafka.output) == [{"id": 1, "depot_id": 7}, None]
        assert len(other.versions(kafka.output, "key")) == 1


def test_json_is_read_and_written_behind_the_prefix(
    tenon: Tenon, kafka: Cluster, serde: Serde
) -> None:
    schema_id = serde.register(f"{kafka.stream.name}-value", {"type": "object"}, "JSON")
    parcel = {"id": 1, "depot_id": 7}
    kafka.stream.fill([("1", framed(schema_id, json.dumps(parcel).encode())), ("2", parcel)])
    kafka.table.send("7", framed(schema_id, b'{"id":7,"zone":"north"}'))
    tenon.once(kafka.joining(step(kafka.reference())))
    assert kafka.output.values() == [parcel | {ZONE: "north"}] * 2

    serde.fill(kafka.stream, PARCEL, [parcel])
    rows, documents, envelopes = (
        kafka.topic(name).create() for name in ("rows", "docs", "changes")
    )
    routes = (
        kafka.route(target=rows.name, columns=PARCEL_COLUMNS),
        kafka.route(target=documents.name),
        kafka.route(target=envelopes.name, columns=PARCEL_COLUMNS),
    )
    options = serde.options("json")
    *plain, enveloped = apart(kafka.pipeline(*routes, sink=kafka.sink | options, **options))
    side_by_side(tenon, *plain, enveloped | {"sink": kafka.sink | serde.options("debezium")})
    read = JSONDeserializer(None, schema_registry_client=serde.client, conf=BY_TOPIC)
    for topic in (rows, documents, envelopes):
        context = SerializationContext(topic.name, MessageField.VALUE)
        values = [read(message.value, context) for message in topic.read()]
        assert [value["after"] if topic is envelopes else value for value in values] == [parcel] * 3


def test_specs_that_cannot_give_or_read_avro_are_refused(
    tenon: Tenon, kafka: Cluster, lake: Lake, serde: Serde
) -> None:
    kafka.stream.send("1", {"id": 1})
    typed = kafka.topic("typed").create()
    serde.fill(typed, record(id="long", due=logical("int", "date")), [{"id": 1, "due": DAY_COUNT}])
    contradicting = table(typed.name, "p", columns={"due": "string"})
    depots = step(kafka.reference(columns={"id": "long"}), select=["id"])
    clashing = kafka.route(depots, columns=PARCEL_COLUMNS)
    refusals = [
        ("columns", kafka.pipeline(kafka.route(), sink=kafka.sink | serde.options())),
        ("depot_id", kafka.pipeline(clashing, sink=kafka.sink | serde.options())),
        ("`due`", kafka.pipeline(contradicting, sink=lake.sink, **serde.options())),
    ]
    for named, spec in refusals:
        assert named in tenon.check(spec, status=BAD_SPEC).errors
    for format in ("avro", "debezium-avro"):
        reference = step(kafka.reference(format=format))
        for spec in (
            kafka.pipeline(kafka.route(), format=format),
            kafka.pipeline(kafka.route(), sink=kafka.sink | {"format": format}),
            kafka.joining(reference),
        ):
            assert "schemaRegistry" in tenon.check(spec, "--offline", status=BAD_SPEC).errors
