"""Rows that are sent to a topic again keep the joined columns that they were first sent with."""

import pytest

from following.network import POSTGRES, Source, pipeline
from kafka.cluster import Cluster, Topic
from mysql.halfway import ROWS, held_halfway, kill_once
from support.database import MARIADB, MYSQL
from support.process import Tenon
from support.rows import Record, by_id, pick
from support.specs import ZONE, Spec
from support.valve import Valve

from .depots import FILE, FOLLOW, LATER, QUERY, SQLITE, TOPIC, Depots
from .edits import EDITS, PARCELS
from .recopies import HALFWAY, ZONES, Cause, add_column, create_padded, create_parcels, swap

JSON, DEBEZIUM = "json", "debezium"


def held(topic: Topic) -> list[Record]:
    """The rows of a consumer that applies each message. Truncations need a single partition."""
    rows: dict[str | None, Record] = {}
    for key, value in topic.pairs():
        if key == "{}":
            rows.clear()
        elif row := value and value.get("after", value):
            rows[key] = row
        else:
            rows.pop(key, None)
    return by_id(rows.values())


def sending(source: Source, kafka: Cluster, form: str, steps: dict[str, Spec]) -> Spec:
    """`steps` has the step of each target. One that does not exist gets a single partition."""
    for topic in map(kafka.topic, steps):
        if not topic.partitions:
            topic.create()
    tables = (
        source.table("parcel", each, target=kafka.topic(name).name) for name, each in steps.items()
    )
    return pipeline(source, kafka.sink | {"format": form}, *tables)


@pytest.mark.parametrize(
    ("source", "depots", "cause", "form"),
    [
        (MYSQL, FOLLOW, swap, DEBEZIUM),
        (MARIADB, QUERY, swap, JSON),
        (POSTGRES, FOLLOW, add_column, JSON),
        (MYSQL, TOPIC, add_column, DEBEZIUM),
    ],
    indirect=["source", "depots"],
)
def test_a_change_of_the_table_rewrites_no_history_and_a_resync_does(
    tenon: Tenon, source: Source, depots: Depots, kafka: Cluster, cause: Cause, form: str
) -> None:
    create_parcels(source)
    steps = {kind: depots.step(joinType=kind) for kind in ("left", "inner")}
    spec = sending(source, kafka, form, steps)
    tenon.once(spec)
    depots.hold(*LATER)
    cause(source)
    tenon.once(spec)
    rows = {name: held(kafka.topic(name)) for name in steps}
    joined = [(parcel, 3, zone) for parcel, zone in ZONES.items()]
    assert pick(rows["left"], "id", "gift", ZONE) == joined
    assert pick(rows["inner"], "id", "gift", ZONE)[:2] == joined[:2]

    tenon.resync(spec, kafka.topic("left").name)
    tenon.once(spec)
    assert pick(held(kafka.topic("left")), ZONE) == [("west",), (None,), ("east",)]


@pytest.mark.parametrize(
    ("source", "depots", "form"),
    [(POSTGRES, FOLLOW, JSON), (POSTGRES, FILE, DEBEZIUM)],
    indirect=["source", "depots"],
)
def test_the_last_message_of_a_row_counts_and_a_rewritten_lookup_key_is_joined_again(
    tenon: Tenon, source: Source, depots: Depots, kafka: Cluster, form: str
) -> None:
    create_parcels(source, ((1, 7, ""), (2, 8, ""), (3, 7, ""), (4, 7, "")))
    output = kafka.topic("output").create(partitions=3)
    spec = sending(source, kafka, form, {"output": depots.step(joinType="inner")})
    tenon.once(spec)
    depots.hold((7, "between", "tin"))
    source.run("UPDATE parcel SET note = 'again' WHERE id = 1")
    tenon.once(spec)
    depots.hold(*LATER)
    moved = "CASE id WHEN 2 THEN 9 WHEN 3 THEN 8 ELSE depot_id END"
    source.run(f"ALTER TABLE parcel ALTER depot_id TYPE bigint USING {moved}")
    tenon.once(spec)
    assert pick(held(output), "id", ZONE) == [(1, "between"), (2, "east"), (4, "north")]


@pytest.mark.parametrize(
    ("source", "depots", "cause", "form"),
    [(MYSQL, SQLITE, add_column, JSON), (MYSQL, FOLLOW, swap, DEBEZIUM)],
    indirect=["source", "depots"],
)
def test_history_outlasts_a_crash_in_the_middle_of_the_copy(
    tenon: Tenon, source: Source, depots: Depots, kafka: Cluster, cause: Cause, form: str
) -> None:
    zones = create_padded(source)
    spec = sending(source, kafka, form, {"output": depots.step(joinType="inner")})
    tenon.once(spec)
    depots.hold(*LATER)
    cause(source)
    with Valve(source.server, HALFWAY) as valve:
        slowed = spec["source"] | {"uri": valve.route(source.uri), "chunkRows": 50}
        run = held_halfway(tenon, valve, spec | {"source": slowed})
        output = kafka.topic("output")
        kill_once(run, valve, lambda: cause is swap or output.ends()[0] > ROWS * 1.1)
    assert output.ends()[0] < ROWS * 2
    tenon.once(spec)
    assert pick(held(output), "id", "gift", ZONE) == [(n, 3, zone) for n, zone in zones.items()]


@pytest.mark.parametrize(
    ("source", "depots", "form", "names"),
    [
        (MYSQL, FOLLOW, JSON, ["added_to_inner", "swapped", "removed"]),
        (POSTGRES, QUERY, DEBEZIUM, ["added", "renamed", "name_used_again"]),
    ],
    indirect=["source", "depots"],
)
def test_after_an_edit_every_row_is_sent_again_once(
    tenon: Tenon, source: Source, depots: Depots, kafka: Cluster, form: str, names: list[str]
) -> None:
    edits = {name: EDITS[name] for name in names}
    source.create_parcels(*PARCELS)
    before = {name: depots.step(**edit.before) for name, edit in edits.items()}
    after = {name: depots.step(**edit.after) for name, edit in edits.items()}
    tenon.once(sending(source, kafka, form, before))
    depots.hold(*LATER)
    spec = sending(source, kafka, form, after)
    tenon.once(spec)
    for name, edit in edits.items():
        assert held(kafka.topic(name)) == edit.records, name

    sent = [kafka.topic(name).ends() for name in edits]
    tenon.once(spec)
    assert [kafka.topic(name).ends() for name in edits] == sent
    if "follow" in depots.reference:
        topics = kafka.admin.list_topics().topics
        [mirror] = (n for n in topics if f"{kafka.name}_removed" in n)
        assert held(Topic(kafka, mirror)) == [{"id": row[0], "zone": row[1]} for row in LATER]


@pytest.mark.parametrize(("source", "depots"), [(MYSQL, SQLITE)], indirect=True)
def test_the_sending_goes_on_from_where_a_crash_left_it(
    tenon: Tenon, source: Source, depots: Depots, kafka: Cluster
) -> None:
    zones = create_padded(source)
    tenon.once(sending(source, kafka, JSON, {"output": depots.step()}))
    depots.hold(*LATER)
    spec = sending(source, kafka, JSON, {"output": depots.step(**EDITS["renamed"].after)})
    output = kafka.topic("output")
    with Valve(source.server, HALFWAY) as valve:
        slowed = spec["source"] | {"uri": valve.route(source.uri), "chunkRows": 50}
        run = held_halfway(tenon, valve, spec | {"source": slowed})
        kill_once(run, valve, lambda: len(output.read()) > ROWS * 1.1)
    assert "from where it stopped" in tenon.once(spec).stderr
    assert pick(held(output), "id", "area") == list(zones.items())
