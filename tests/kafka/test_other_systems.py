"""Topics together with MySQL, Iceberg and files, as source, reference or sink."""

import json
import re
import textwrap
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import yaml

from support.database import Database
from support.lake import Lake
from support.process import REFUSED, Tenon
from support.rows import Record, jsonl, pick, read_parts
from support.specs import PARCEL_COLUMNS, TO_FILES, ZONE, Spec, from_files, step, table

from .cluster import Cluster, Data, follow

DEPOTS = [(7, "north"), (8, "south")]


def parcel(number: int, depot: int | None) -> Record:
    return {"id": number, "depot_id": depot}


def enriched(number: int, depot: int) -> Record:
    return parcel(number, depot) | {ZONE: dict(DEPOTS).get(depot)}


def fill_depots(kafka: Cluster) -> None:
    kafka.table.fill((str(depot), {"id": depot, "zone": zone}) for depot, zone in DEPOTS)


def test_columns_turn_messages_into_typed_rows(tenon: Tenon, kafka: Cluster, lake: Lake) -> None:
    columns = {
        "id": "long",
        "amount": "decimal(20,2)",
        "city": {"type": "string", "from": "/to/city"},
        "sent": {"type": "timestamptz", "format": "epochMillis"},
    }
    full = '{"id":9007199254740993,"amount":123456789012345678.91,"to":{"city":"Oslo"},"sent":1500}'
    kafka.stream.fill([("a", full), ("b", {"id": 2, "undeclared": [1]})])
    tenon.once(kafka.pipeline(kafka.route(target="parcel", columns=columns), sink=lake.sink))
    sent = datetime.fromtimestamp(1.5, UTC)
    expected = [(2**53 + 1, Decimal("123456789012345678.91"), "Oslo", sent), (2, None, None, None)]
    lake.assert_rows("parcel", expected, *columns)
    assert lake.types("parcel")["amount"] == "decimal(20,2)"


@pytest.mark.parametrize("columns", [PARCEL_COLUMNS, None], ids=["rows", "documents"])
def test_a_topic_is_enriched_from_sql_into_a_topic(
    tenon: Tenon, kafka: Cluster, db: Database, columns: Spec | None
) -> None:
    db.create_depots(*DEPOTS)
    kafka.stream.fill([("a", parcel(1, 7)), ("b", parcel(2, 99)), ("a", None)])
    route = table(kafka.stream.name, kafka.output.name, step(db.reference()), columns=columns)
    tenon.once(kafka.pipeline(route))
    assert kafka.output.pairs() == [("a", enriched(1, 7)), ("b", enriched(2, 99)), ("a", None)]


def test_the_message_key_is_looked_up_in_sql(tenon: Tenon, kafka: Cluster, db: Database) -> None:
    db.create_depots(*DEPOTS)
    kafka.stream.fill([("7", {}), ("7x", {}), (None, {})])
    tenon.once(kafka.joining(step(db.reference(), on={"$key": "id"})))
    assert kafka.output.values() == [{ZONE: "north"}, {ZONE: None}, {ZONE: None}]


@pytest.mark.parametrize("primary_key", [None, ["id"]], ids=["append", "upsert"])
def test_a_topic_is_enriched_from_sql_into_iceberg_where_only_an_upsert_heeds_tombstones(
    tenon: Tenon, kafka: Cluster, db: Database, lake: Lake, primary_key: list[str] | None
) -> None:
    db.create_depots(*DEPOTS)
    settings = {"columns": PARCEL_COLUMNS, "primaryKey": primary_key}
    route = table(kafka.stream.name, "parcel", step(db.reference()), **settings)
    kafka.stream.fill([("1", parcel(1, 7)), ("2", parcel(2, 7))])
    tenon.once(kafka.pipeline(route, sink=lake.sink))
    kafka.stream.fill([("1", parcel(1, 8)), ("2", None), ("3", parcel(3, 99))])
    tenon.once(kafka.pipeline(route, sink=lake.sink))
    superseded = [] if primary_key else [(1, 7, "north"), (2, 7, "north")]
    lake.assert_rows("parcel", [(1, 8, "south"), (3, 99, None), *superseded])


@pytest.mark.parametrize("extension", [".jsonl", ".parquet"])
def test_a_topic_is_enriched_from_sql_into_files_that_resume(
    tenon: Tenon, kafka: Cluster, db: Database, extension: str
) -> None:
    db.create_depots(*DEPOTS)
    columns = PARCEL_COLUMNS if extension == ".parquet" else None
    route = table(kafka.stream.name, f"parcels{extension}", step(db.reference()), columns=columns)
    for number, depot in ((1, 7), (2, 99)):
        kafka.stream.fill([("K", parcel(number, depot)), ("K", None)])
        tenon.once(kafka.pipeline(route, sink=TO_FILES))
    assert read_parts(tenon.folder / "out", extension) == [enriched(1, 7), enriched(2, 99)]


def test_documents_bound_for_iceberg_are_refused_with_columns_that_work(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.stream.fill([("a", {"id": 1, "note": None}), ("b", {"id": 2, "note": "x", "ok": True})])
    errors = tenon.once(kafka.pipeline(kafka.route(target="p"), sink=lake.sink), REFUSED).errors
    assert not lake.has("p")
    block = re.search(r"^( *)columns:.*\n(\1 +\S.*\n)*", errors, re.MULTILINE)
    assert block, errors
    pasted = yaml.safe_load(textwrap.dedent(block[0]))
    assert pasted == {"columns": {"id": "long", "note": "string", "ok": "boolean"}}
    tenon.once(kafka.pipeline(kafka.route(target="p") | pasted, sink=lake.sink))
    lake.assert_rows("p", [(1, None, None), (2, "x", True)], "id", "note", "ok")


def send_envelopes(kafka: Cluster, wrapped: bool) -> None:
    def wrap(payload: Record) -> Data:
        return {"schema": {"type": "struct"}, "payload": payload} if wrapped else payload

    for op, number, before, after in (
        ("r", 1, None, parcel(1, 7)),
        ("c", 2, None, parcel(2, 7)),
        ("u", 1, parcel(1, 7), parcel(1, 8)),
        ("d", 2, parcel(2, 7), None),
    ):
        envelope = {"before": before, "after": after, "source": {}, "op": op, "ts_ms": 1}
        kafka.stream.send(wrap({"id": number}), wrap(envelope))
    kafka.stream.send(wrap({"id": 2}), None)


def assert_envelopes_of_changes(kafka: Cluster) -> None:
    keys, values = zip(*kafka.output.pairs(), strict=True)
    assert [json.loads(key) for key in keys] == [{"id": number} for number in (1, 2, 1, 2, 2)]
    *envelopes, tombstone = values
    first, *changes = envelopes
    assert (first["op"] in ("r", "c"), first["after"]) == (True, enriched(1, 7))
    assert pick(changes, "op", "after") == [
        ("c", enriched(2, 7)),
        ("u", enriched(1, 8)),
        ("d", None),
    ]
    assert (envelopes[-1]["before"]["id"], tombstone) == (2, None)


@pytest.mark.parametrize("wrapped", [False, True], ids=["bare", "with schema"])
def test_debezium_changes_are_upserted(
    tenon: Tenon, kafka: Cluster, lake: Lake, wrapped: bool
) -> None:
    fill_depots(kafka)
    send_envelopes(kafka, wrapped)
    route = kafka.route(kafka.lookup(), target="p", columns=PARCEL_COLUMNS, primaryKey=["id"])
    tenon.once(kafka.pipeline(route, sink=lake.sink, format="debezium"))
    lake.assert_rows("p", [(1, 8, "south")])


def test_debezium_changes_come_out_enriched_in_envelopes(tenon: Tenon, kafka: Cluster) -> None:
    fill_depots(kafka)
    send_envelopes(kafka, wrapped=False)
    sink = kafka.sink | {"format": "debezium"}
    tenon.once(kafka.pipeline(kafka.route(step(kafka.reference())), sink=sink, format="debezium"))
    assert_envelopes_of_changes(kafka)


def replicate_changes(
    tenon: Tenon, kafka: Cluster, db: Database, sink: Spec, **settings: object
) -> None:
    fill_depots(kafka)
    db.create_parcels((1, 7))
    parcels = db.table("parcel", kafka.lookup(), target=kafka.output.name, **settings)
    spec = kafka.named(db.pipeline(sink, parcels))
    tenon.once(spec)
    db.insert("parcel", (2, 7))
    db.run("UPDATE parcel SET depot_id = 8 WHERE id = 1", "DELETE FROM parcel WHERE id = 2")
    tenon.once(spec)


def test_mysql_changes_become_envelopes(tenon: Tenon, kafka: Cluster, db: Database) -> None:
    replicate_changes(tenon, kafka, db, kafka.sink | {"format": "debezium"})
    assert_envelopes_of_changes(kafka)


def test_mysql_changes_become_rows_and_tombstones(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    replicate_changes(tenon, kafka, db, kafka.sink)
    rows = [("1", enriched(1, 7)), ("2", enriched(2, 7)), ("1", enriched(1, 8))]
    assert kafka.output.pairs() == [*rows, ("2", None)]


def test_appended_mysql_changes_carry_their_operation(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    db.allow_append()
    replicate_changes(tenon, kafka, db, kafka.sink, writeMode="append")
    assert kafka.output.pairs() == [
        ("1", enriched(1, 7) | {"_op": "insert"}),
        ("2", enriched(2, 7) | {"_op": "insert"}),
        ("1", enriched(1, 8) | {"_op": "update"}),
        ("2", parcel(2, 7) | {ZONE: None, "_op": "delete"}),
    ]


def test_a_changed_composite_key_leaves_a_tombstone_for_the_old_one(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    db.create("bin", "site VARCHAR(8), slot INT, PRIMARY KEY (site, slot)", ('a"b', 1))
    spec = kafka.named(db.pipeline(kafka.sink, db.table("bin", target=kafka.output.name)))
    tenon.once(spec)
    db.run("UPDATE bin SET slot = 2")
    tenon.once(spec)
    old, new = r'{"site":"a\"b","slot":1}', r'{"site":"a\"b","slot":2}'
    assert kafka.output.pairs() == [(old, json.loads(old)), (old, None), (new, json.loads(new))]


def test_an_update_that_the_join_drops_becomes_a_tombstone(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    fill_depots(kafka)
    db.create_parcels((1, 7))
    parcels = db.table("parcel", kafka.lookup(joinType="inner"), target=kafka.output.name)
    spec = kafka.named(db.pipeline(kafka.sink, parcels))
    tenon.once(spec)
    db.run("UPDATE parcel SET depot_id = 99")
    tenon.once(spec)
    assert kafka.output.pairs() == [("1", enriched(1, 7)), ("1", None)]


@pytest.mark.parametrize("key", ["$key", "id"], ids=["by message key", "by field"])
def test_mysql_is_enriched_from_a_topic_as_it_changes(
    tenon: Tenon, kafka: Cluster, db: Database, lake: Lake, key: str
) -> None:
    fill_depots(kafka)
    db.create_parcels((1, 7), (2, 8))
    depots = kafka.reference(columns={"id": "long", "zone": "string"})
    parcels = db.table("parcel", step(depots, on={"depot_id": key}))
    run = tenon.follow(kafka.named(db.pipeline(lake.sink, parcels)))
    run.wait_for(lambda: lake.rows("parcel"), [(1, 7, "north"), (2, 8, "south")])
    kafka.table.fill([("8", None), ("9", {"id": 9, "zone": "west"})])

    def zones_of_new_rows() -> set[object]:
        db.run("INSERT INTO parcel SELECT MAX(id) + 1, 9 FROM parcel")
        return set(lake.rows("parcel", ZONE))

    run.wait_until(lambda: ("west",) in zones_of_new_rows(), "the new depot")
    db.insert("parcel", (0, 8))
    run.wait_for(lambda: lake.rows("parcel")[:3], [(0, 8, None), (1, 7, "north"), (2, 8, "south")])
    run.stop()


def test_a_wildcard_over_a_topic_needs_columns_to_enrich_rows(
    tenon: Tenon, kafka: Cluster, db: Database, lake: Lake
) -> None:
    fill_depots(kafka)
    db.create_parcels((1, 7))
    spec = db.pipeline(lake.sink, db.table("parcel", step(kafka.reference(), select=["*"])))
    assert "columns" in tenon.once(spec, REFUSED).errors


def test_a_file_is_written_to_a_topic_once(tenon: Tenon, kafka: Cluster) -> None:
    fill_depots(kafka)
    tenon.write("in/parcels.jsonl", jsonl(parcel(1, 7), parcel(2, 99)))
    route = table("parcels.jsonl", kafka.output.name, step(kafka.reference()))
    for _ in range(2):
        tenon.run(kafka.named(from_files(route, sink=kafka.sink)))
    assert kafka.output.pairs() == [(None, enriched(1, 7)), (None, enriched(2, 99))]


def test_a_topic_is_enriched_from_a_file_that_is_read_again(tenon: Tenon, kafka: Cluster) -> None:
    tenon.write("depots.csv", "id,zone\n7,north\n")
    run = follow(tenon, kafka.joining(step("depots.csv", refresh="100ms")))
    kafka.stream.send("a", parcel(1, 7))
    run.wait_for(kafka.output.values, [enriched(1, 7)])
    tenon.write("depots.csv", "id,zone\n7,south\n")

    def zones_of_new_events() -> list[object]:
        kafka.stream.send("a", parcel(1, 7))
        return [value[ZONE] for value in kafka.output.values()]

    run.wait_until(lambda: "south" in zones_of_new_events(), "the new zone")
    run.stop()
