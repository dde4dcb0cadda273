"""Queries over files, standard input and topics, into each kind of sink."""

import pytest

from kafka.cluster import Cluster, Topic, as_one_worker
from support.envelopes import INT, LONG, TEXT, Captured
from support.lake import Lake
from support.process import Tenon
from support.rows import Record, Row, jsonl, ordered, pick, read_parts
from support.specs import TO_FILES, Spec, pipeline

from .saved import COLUMNS, CUSTOMERS, IGNORED, appended, from_files, save
from .scope import at_full_size, cases
from .shop import WITH_CUSTOMER, entry

QUERY = f"""SELECT upper(c.name) AS who, o.id AS sale, o.quantity * 2 AS twice
{WITH_CUSTOMER} WHERE o.status <> 'test'"""
NAMES = ["who", "sale", "twice"]
ROWS = (1, 1, 2, "paid"), (2, 2, 0, "new"), (3, 9, 4, "paid"), (4, 1, 5, "test")
ORDERS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
ANSWER = [("ADA", 1, 4), ("BO", 2, 0), (None, 3, 8)]

CAPTURED = Captured({"id": LONG, "customer_id": LONG, "quantity": INT, "status": TEXT})
EVENTS = [
    *(CAPTURED.insert(**order) for order in ORDERS),
    CAPTURED.update(ORDERS[0], **ORDERS[0] | {"status": "test"}),
    CAPTURED.update(ORDERS[3], **ORDERS[3] | {"status": "paid"}),
    CAPTURED.delete(**ORDERS[1]),
]
ANSWER_AFTER_EVENTS = [(None, 3, 8), ("ADA", 4, 10)]
HISTORY = [
    *((*row, "insert") for row in ANSWER),
    ("ADA", 4, 10, "update"),
    (None, 2, 0, "delete"),
]


Delivery = tuple[Spec, Spec]
"""A spec's `source`, and what its table says about the stream."""


def in_files(tenon: Tenon, origin: str) -> Delivery:
    if origin == "debezium":
        tenon.write("orders.jsonl", jsonl(*(value["payload"] for _, value in EVENTS)))
        stream = {"source": "orders.jsonl", "columns": COLUMNS, "primaryKey": ["id"]}
        return {"kind": "file", "format": "debezium"}, stream
    name = "-" if origin == "stdin" else "orders.csv"
    form = {"format": "json"} if origin == "stdin" else {}
    return {"kind": "file"} | form, {"source": name, "columns": COLUMNS}


def in_topic(kafka: Cluster, origin: str) -> Delivery:
    """Debezium's messages bring their columns and their key."""
    if origin == "debezium":
        kafka.stream.fill(EVENTS)
        return kafka.source | {"format": "debezium"}, {"source": kafka.stream.name}
    kafka.stream.fill((str(order["id"]), order) for order in ORDERS)
    return kafka.source, {"source": kafka.stream.name, "columns": COLUMNS}


def deliver(tenon: Tenon, delivery: Delivery, sink: Spec, target: str, name: str = "sales") -> None:
    save(tenon)
    source, stream = delivery
    spec = pipeline(source, sink, entry(target, QUERY, **stream))
    spec |= {"pipeline": name, "references": {"customers": CUSTOMERS | IGNORED}}
    tenon.command("run", as_one_worker(spec), "--once", stdin=jsonl(*ORDERS)).finish()


def assert_rows(records: list[Record], expected: list[Row], *more: str) -> None:
    assert all(list(record) == [*NAMES, *more] for record in records), records
    assert ordered(pick(records, *NAMES, *more)) == ordered(expected)


def assert_table(lake: Lake, origin: str) -> None:
    assert list(lake.types("sales").items()) == [
        ("who", "string"),
        ("sale", "long"),
        ("twice", "int"),
    ]
    lake.assert_rows("sales", ANSWER_AFTER_EVENTS if origin == "debezium" else ANSWER)


def assert_files(tenon: Tenon, origin: str) -> None:
    records = read_parts(tenon.folder / "out", ".parquet")
    if origin == "debezium":
        assert_rows(records, HISTORY, "_op")
    else:
        assert_rows(records, ANSWER)


def assert_topic(topic: Topic, origin: str) -> None:
    if origin == "debezium":
        assert_rows(list(topic.latest().values()), ANSWER_AFTER_EVENTS)
    else:
        assert_rows(topic.values(), ANSWER)


@pytest.mark.parametrize("origin", ["csv", "stdin", "debezium"])
def test_from_files_into_iceberg_and_files(tenon: Tenon, lake: Lake, origin: str) -> None:
    deliver(tenon, in_files(tenon, origin), lake.sink, "sales")
    assert_table(lake, origin)
    deliver(tenon, in_files(tenon, origin), TO_FILES, "sales.parquet")
    assert_files(tenon, origin)


@pytest.mark.parametrize("origin", cases(["debezium"], ["csv", "stdin"]))
def test_from_files_into_a_topic(tenon: Tenon, kafka: Cluster, origin: str) -> None:
    deliver(tenon, in_files(tenon, origin), kafka.sink, kafka.output.name, kafka.name)
    assert_topic(kafka.output, origin)


@pytest.mark.parametrize("origin", cases(["debezium"], ["json"]))
def test_from_a_topic_into_iceberg(tenon: Tenon, kafka: Cluster, lake: Lake, origin: str) -> None:
    deliver(tenon, in_topic(kafka, origin), lake.sink, "sales", kafka.name)
    assert_table(lake, origin)


@pytest.mark.parametrize("origin", cases(["json"], ["debezium"]))
def test_from_a_topic_into_a_topic(tenon: Tenon, kafka: Cluster, origin: str) -> None:
    deliver(tenon, in_topic(kafka, origin), kafka.sink, kafka.output.name, kafka.name)
    assert_topic(kafka.output, origin)


@at_full_size
@pytest.mark.parametrize("origin", ["json", "debezium"])
def test_from_a_topic_into_files(tenon: Tenon, kafka: Cluster, origin: str) -> None:
    deliver(tenon, in_topic(kafka, origin), TO_FILES, "sales.parquet", kafka.name)
    assert_files(tenon, origin)


def test_sql_in_a_file_needs_no_reference_and_can_write_to_standard_output(tenon: Tenon) -> None:
    save(tenon)
    tenon.write(
        "sql/big.sql", "-- Large orders.\nSELECT status, id FROM anything WHERE quantity > 3;\n"
    )
    big = appended("-", {"file": "sql/big.sql"})
    assert tenon.run(pipeline({"kind": "file"}, {"type": "file"}, big)).stdout == (
        "status,id\npaid,3\ntest,4\n"
    )


def test_metadata_follows_the_selected_columns(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    facts = [{"from": "source_table", "as": "origin"}, {"from": "op"}]
    tenon.run(from_files(lake.sink, appended("sales", QUERY, metadata=facts)))
    expected = [(*row, "orders.csv", "insert") for row in ANSWER]
    assert_rows(lake.records("sales"), expected, "origin", "_op")
