"""Three workers that join, leave, are killed and are paused deliver everything exactly once."""

import json
import os
from collections import Counter

import pytest

from support.database import Database
from support.lake import Lake
from support.process import Tenon
from support.sizes import sized
from support.specs import PARCEL_COLUMNS, ZONE, step, table
from support.workload import DEPOTS, Workload

from .cluster import Cluster
from .crew import FAULTS, Crew

TOTAL = int(os.environ.get("TENON_WORKER_MESSAGES", sized(24_000, full=120_000)))
KEYS = 1000
PARTITIONS = 6
HOLD = {"retry": "hold", "maxWait": "1h"}
LATE = range(KEYS, KEYS + len(FAULTS))
"""For each fault, a depot that is known only after it."""


def depot_of(number: int) -> int:
    """The last events before each fault wait for a late depot."""
    turn, left = divmod(number * len(FAULTS), TOTAL)
    return LATE[turn] if TOTAL - left <= 60 * len(FAULTS) else number % KEYS


def feed(kafka: Cluster, turn: int) -> None:
    numbers = range(-(-TOTAL * turn // len(FAULTS)), -(-TOTAL * (turn + 1) // len(FAULTS)))
    value = b'{"id":%d,"depot_id":%d,"lane":%d}'
    kafka.stream.fill((b"%d" % (n % KEYS), value % (n, depot_of(n), n % KEYS)) for n in numbers)


def add_depots(kafka: Cluster, *keys: int) -> None:
    kafka.table.fill((str(key), {"zone": f"zone {key}"}) for key in keys)


@pytest.fixture(autouse=True)
def topics(kafka: Cluster) -> None:
    kafka.stream = kafka.topic("parcels").create(PARTITIONS)
    add_depots(kafka, *range(KEYS))


@pytest.mark.soak
def test_held_and_resent_messages_reach_a_topic_once(tenon: Tenon, kafka: Cluster) -> None:
    kafka.output, sizes = kafka.topic("output").create(3), kafka.topic("sizes").create()
    unsized = range(len(FAULTS))
    sizes.fill((str(key), {"size": key}) for key in range(len(FAULTS), KEYS + len(FAULTS)))
    held = kafka.joiner(on={"depot_id": "$key"}, onMiss=HOLD)
    on_miss = {"notify": True, "retry": "resend", "interval": "200ms"}
    resent = kafka.joiner(table="size", on={"depot_id": "$key"}, onMiss=on_miss)
    crew = Crew(tenon, kafka, kafka.joining(held, resent | {"source": kafka.reference(sizes)}))

    def feed_unsized(turn: int) -> None:
        sizes.send(str(turn), None)
        feed(kafka, turn)

    def answer(turn: int) -> None:
        add_depots(kafka, LATE[turn])
        sizes.fill((str(key), {"size": key}) for key in unsized)

    crew.join(3).suffer(feed_unsized, answer)

    ids: dict[int, list[int]] = {lane: [] for lane in range(KEYS)}
    for message in kafka.output.read():
        value = json.loads(message.value or b"")
        depot = depot_of(value["id"])
        assert (value["zone"], value["size"]) == (f"zone {depot}", depot)
        ids[int(message.key or b"")].append(value["id"])
    for lane, found in ids.items():
        assert (sorted(found) if lane in unsized else found) == list(range(lane, TOTAL, KEYS))
    copies = Counter(str(m.pair[1]["depot_id"]) for m in kafka.stream.read() if m.headers)
    assert copies
    assert Counter(key for key, _ in kafka.notifications()) == copies


@pytest.mark.soak
@pytest.mark.parametrize("lake", ["open_catalog"], indirect=True)
def test_held_messages_are_appended_once_and_upserted_in_order(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    columns = PARCEL_COLUMNS | {"lane": "long"}
    every = kafka.route(kafka.lookup(onMiss=HOLD), target="every", columns=columns)
    latest = every | {"target": "latest", "primaryKey": ["lane"]}
    crew = Crew(tenon, kafka, kafka.pipeline(every, latest, sink=lake.sink))
    crew.join(3).suffer(lambda turn: feed(kafka, turn), lambda turn: add_depots(kafka, LATE[turn]))

    rows = [(number, f"zone {depot_of(number)}") for number in range(TOTAL)]
    lake.assert_rows("every", rows, "id", ZONE)
    lake.assert_rows("latest", rows[-KEYS:], "id", ZONE)
    assert "primary key" not in crew.logs


@pytest.mark.parametrize("lake", ["open_catalog"], indirect=True)
def test_mysql_through_kafka_and_three_workers_equals_its_own_join(
    tenon: Tenon, kafka: Cluster, db: Database, lake: Lake
) -> None:
    db.create_depots(*DEPOTS)
    workload = Workload(db, seed=1)
    changes = db.table("parcel", target=kafka.stream.name)
    capture = db.pipeline(kafka.sink | {"format": "debezium"}, changes)
    capture |= {"pipeline": f"{kafka.name}-capture"}
    tenon.once(capture)
    columns = {"id": "long", "depot_id": "int", "weight": "decimal(8,2)", "version": "int"}
    joined = table(kafka.stream.name, "parcel", step(db.reference(), joinType="inner"))
    joined |= {"columns": columns, "primaryKey": ["id"]}
    sink = lake.sink | {"formatVersion": 3}
    crew = Crew(tenon, kafka, kafka.pipeline(joined, sink=sink, format="debezium")).join(3)

    def change(_: int) -> None:
        workload.transact(150)
        tenon.once(capture)

    crew.suffer(change, change)
    lake.assert_rows("parcel", workload.joined("inner"), *workload.output_columns())
    assert "primary key" not in crew.logs
