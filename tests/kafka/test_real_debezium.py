"""From the real Debezium's topics, Tenon lands the table that it lands from the database."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import specs
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.rows import by_id
from support.specs import Spec
from testbed import Kafka, Registry

from . import debezium_losses, every_type
from .capture import AnyDatabase, capturing, database_on
from .cluster import Cluster, Topic
from .debezium_losses import Loss

FORMATS = {"json": "debezium", "avro": "debezium-avro"}
UNTOUCHED, INSERTED, CHANGED = 0, 10, 20
"""The first ids of three sets of the same rows. The last digit of an id says which row it is."""

LONG = "repeat('x', 3000)"
TOASTED = {
    "prose": ("text", LONG),
    "bytes": ("bytea", f"{LONG}::bytea"),
    "parsed": ("jsonb", f"to_jsonb({LONG})"),
    "strings": ("text[]", f"ARRAY[{LONG}]"),
    "lumps": ("bytea[]", f"ARRAY[{LONG}::bytea]"),
    "wholes": ("integer[]", "array_fill(1, '{700}')"),
    "bigs": ("bigint[]", "array_fill(1, '{400}')"),
    "days": ("date[]", "array_fill(date '2031-03-04', '{700}')"),
    "tokens": ("uuid[]", f"array_fill(uuid '{every_type.TOKEN}', '{{200}}')"),
    "pairs": ("hstore", f"hstore('a', {LONG})"),
}
"""Debezium has a placeholder for each. For `numeric`, `smallint[]` or `float8[]` it sends null."""

Column = tuple[str, dict[int, object]]
"""A type, and the value for each id."""


@dataclass(frozen=True)
class Captured:
    topics: dict[tuple[str, str], Topic]
    """By table and encoding."""
    snapshot_ends: dict[str, dict[int, int]]
    """Where the snapshot ends in each partition, by the topic's name."""
    direct: Lake
    """What Tenon lands from the database itself, after the last change."""
    losses: dict[str, Loss]


def create_toasted(db: PgDatabase) -> None:
    definitions = ", ".join(f"{name} {kind}" for name, (kind, _) in TOASTED.items())
    db.create("toasted", f"id int PRIMARY KEY, note text, {definitions}", identity="DEFAULT")
    # Uncompressed, so that a few kilobytes are enough to leave the row.
    db.run(*(f"ALTER TABLE toasted ALTER {name} SET STORAGE EXTERNAL" for name in TOASTED))
    insert_toasted(db, 1)


def insert_toasted(db: PgDatabase, number: int) -> None:
    values = ", ".join(value for _, value in TOASTED.values())
    db.run(f"INSERT INTO toasted VALUES ({number}, NULL, {values})")


def change(db: AnyDatabase, columns: every_type.Columns) -> None:
    every_type.insert(db, "sample", columns, INSERTED)
    db.run(
        f"UPDATE sample SET note = 'updated' WHERE id >= {CHANGED}",
        f"DELETE FROM sample WHERE id = {CHANGED + 1}",
        f"UPDATE sample SET id = id + 10 WHERE id = {CHANGED}",
        "ALTER TABLE sample ADD added int",
        f"UPDATE sample SET added = 7 WHERE id = {CHANGED + 2}",
    )
    if isinstance(db, PgDatabase):
        insert_toasted(db, 2)
        db.run("UPDATE toasted SET note = 'once'", "UPDATE toasted SET note = 'twice' WHERE id = 1")


@pytest.fixture(scope="module")
def captured(
    request: pytest.FixtureRequest,
    tmp_path_factory: pytest.TempPathFactory,
    binary: Path,
    broker: Kafka,
    registry: Registry,
) -> Iterator[Captured]:
    """One run of Debezium, on the server that the parameter names."""
    with (
        database_on(request.getfixturevalue(request.param)) as db,
        closing(Cluster(broker)) as kafka,
        closing(Tenon(binary, tmp_path_factory.mktemp("direct"))) as tenon,
    ):
        columns = every_type.create(db, "sample")
        for first_id in (UNTOUCHED, CHANGED):
            every_type.insert(db, "sample", columns, first_id)
        tables, losses = ["sample"], debezium_losses.MYSQL
        if isinstance(db, PgDatabase):
            create_toasted(db)
            tables, losses = ["sample", "toasted"], debezium_losses.POSTGRES

        with capturing(db, kafka, registry) as capture:
            topics = {(t, e): capture.topic(t, e) for t in tables for e in FORMATS}
            snapshot_ends = {topic.name: topic.ends() for topic in topics.values()}
            change(db, columns)
            capture.catch_up()

        direct = Lake.embedded(tenon.folder / "warehouse")
        tenon.once(db.pipeline(direct.sink, *map(db.table, tables)))
        yield Captured(topics, snapshot_ends, direct, losses)


@pytest.fixture(params=FORMATS)
def encoding(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(params=["at once", "resumed"])
def land(
    request: pytest.FixtureRequest,
    captured: Captured,
    encoding: str,
    tenon: Tenon,
    kafka: Cluster,
    registry: Registry,
    lake: Lake,
) -> Callable[[str], None]:
    """Lands a table from its topic, with no `columns`: in one run, or the snapshot first."""
    source: Spec = {"format": FORMATS[encoding]}
    if encoding == "avro":
        source["schemaRegistry"] = {"uri": registry.uri}

    def run(topic: Topic, table: str) -> None:
        tenon.once(kafka.pipeline(specs.table(topic.name, table), sink=lake.sink, **source))

    def at_once(table: str) -> None:
        run(captured.topics[table, encoding], table)

    def resumed(table: str) -> None:
        # Debezium has finished, so its messages are sent again to a topic that grows.
        topic = captured.topics[table, encoding]
        ends, messages = captured.snapshot_ends[topic.name], topic.read()
        again = kafka.topic("again").create(len(ends))
        for is_snapshot in (True, False):
            for key, value, partition, offset, _, headers in messages:
                if (offset < ends[partition]) == is_snapshot:
                    again.send(key, value, partition=partition, headers=headers)
            run(again, table)

    return resumed if request.param == "resumed" else at_once


def columns_of(lake: Lake, table: str) -> dict[str, Column]:
    records = by_id(lake.records(table))
    assert len({record["id"] for record in records}) == len(records)
    types = lake.types(table)
    return {name: (types[name], {r["id"]: r[name] for r in records}) for name in types}


def after(loss: Loss, ids: Iterable[int]) -> dict[int, object]:
    def value(number: int) -> object:
        values = loss.values if number < INSERTED or loss.logged is None else loss.logged
        return dict(enumerate(values)).get(number % 10)

    return {number: value(number) for number in ids}


def assert_same(found: dict[str, Column], expected: dict[str, Column]) -> None:
    assert list(found) == list(expected)
    # As text, NaN equals itself and 1 is not True.
    wrong = [
        f"{name}: {found[name]!s:.500}\n    not {column!s:.500}"
        for name, column in expected.items()
        if repr(found[name]) != repr(column)
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("captured", ["mysql", "postgres"], indirect=True)
def test_every_type_and_every_change_lands_as_it_does_from_the_database(
    captured: Captured, land: Callable[[str], None], lake: Lake
) -> None:
    land("sample")
    expected = columns_of(captured.direct, "sample")
    ids = list(expected["id"][1])
    assert ids == [*range(5), *range(10, 15), 22, 23, 24, 30]
    for name, loss in captured.losses.items():
        direct = expected[name]
        if loss.type is None:
            del expected[name]
        else:
            expected[name] = loss.type, after(loss, ids)
            assert expected[name] != direct, f"{name} loses nothing"
    assert_same(columns_of(lake, "sample"), expected)
    assert lake.table("sample").schema().identifier_field_names() == {"id"}


@pytest.mark.parametrize("captured", ["postgres"], indirect=True)
def test_long_values_that_an_update_leaves_out_are_kept(
    captured: Captured, land: Callable[[str], None], lake: Lake
) -> None:
    last = captured.topics["toasted", "json"].values()[-1]["payload"]["after"]
    assert last["prose"] == "__debezium_unavailable_value"
    land("toasted")
    expected = columns_of(captured.direct, "toasted")
    expected["pairs"] = "string", dict.fromkeys((1, 2), '{"a":"' + "x" * 3000 + '"}')
    assert_same(columns_of(lake, "toasted"), expected)
