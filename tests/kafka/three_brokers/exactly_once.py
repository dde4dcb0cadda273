"""Two workers deliver each message once and in order, whichever broker dies."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing

import pytest

from conftest import serving
from support.lake import Lake
from support.process import Tenon
from support.rows import Row
from support.specs import OFTEN, PARCEL_COLUMNS, ZONE, Spec
from testbed.kafka_cluster import BROKERS, KafkaCluster

from ..cluster import GROUPS, Cluster
from ..crew import Crew
from . import replicas
from .feed import LANES, Feed
from .kills import Kills
from .watchers import TableWatcher, TopicWatcher

POSITIONS = "__tenon_positions"
TRANSACTIONS = "__transaction_state"
PARTITIONS = 6

Tally = dict[str, Counter[str]]


@pytest.fixture
def servers() -> Iterator[KafkaCluster]:
    with serving(KafkaCluster()) as cluster:
        yield cluster


@pytest.fixture
def kafka(servers: KafkaCluster) -> Cluster:
    cluster = Cluster(servers)
    cluster.stream = replicas.create(cluster.topic("parcels"), PARTITIONS)
    cluster.table = replicas.create(cluster.topic("depots"), 1, {"cleanup.policy": "compact"})
    cluster.output = cluster.topic("output")
    return cluster


def two_workers(tenon: Tenon, kafka: Cluster, spec: Spec) -> Crew:
    crew = Crew(tenon, kafka, spec)
    crew.spec = spec  # With Tenon's own timeouts, in place of the crew's short ones.
    return crew.join(2)


def roles_of_input(kafka: Cluster) -> dict[str, str]:
    return {
        "source leader": kafka.stream.name,
        "reference leader": kafka.table.name,
        "group coordinator": GROUPS,
    }


def assert_once(found: list[Row], feed: Feed) -> None:
    """A row is an id, a lane and a zone. The messages stay short, however many rows differ."""
    sent, seen = Counter(feed.rows()), Counter(found)
    lost, extra = list(sent - seen), list(seen - sent)
    if lost or extra:
        pytest.fail(f"{len(lost)} lost: {lost[:5]}; {len(extra)} doubled or wrong: {extra[:5]}")


def assert_in_order(ids: list[int]) -> None:
    last: dict[int, int] = {}
    for number in ids:
        lane = number % LANES
        assert number > last.get(lane, -1), f"lane {lane} is out of order"
        last[lane] = number


def suffer(kills: Kills, roles: dict[str, str]) -> Counter[str]:
    """Deals the kills under live input, and checks what a reader that was there all along saw."""
    crew, feed, watcher = kills.crew, kills.feed, kills.watcher
    with feed.flowing():
        killed = kills.deal(roles)
    crew.wait_until(lambda: watcher.delivered() == feed.sent, "the last message")
    crew.stop()
    watcher.delivered()
    assert len(watcher.ids) == feed.sent, "a message arrived twice"
    assert_in_order(watcher.ids)
    return killed


def test_messages_reach_a_topic_once_and_in_order_while_leaders_are_killed(
    tenon: Tenon, servers: KafkaCluster, kafka: Cluster, tally: Tally
) -> None:
    feed = Feed(kafka)
    route = kafka.route(kafka.joiner(on={"depot_id": "$key"}))
    spec = kafka.pipeline(route, sink=kafka.sink | {"commitInterval": OFTEN})
    crew = two_workers(tenon, kafka, spec)
    for created in (kafka.output.name, POSITIONS):
        assert replicas.counts(kafka, created) == {BROKERS}, created
    roles = roles_of_input(kafka) | {
        "target leader": kafka.output.name,
        "positions leader": POSITIONS,
        "transaction coordinator": TRANSACTIONS,
    }

    with closing(TopicWatcher(kafka.output)) as watcher:
        killed = suffer(Kills(servers, kafka, crew, feed, watcher), roles)

    rows = [(row["id"], int(key or ""), row["zone"]) for key, row in kafka.output.pairs()]
    assert_once(rows, feed)
    assert_in_order([row[0] for row in rows])
    tally["roles killed on the way to a topic"] = killed
    tally["messages, each delivered once"] = Counter({"to a topic": feed.sent})


def test_messages_reach_iceberg_once_and_in_order_while_leaders_are_killed(
    tenon: Tenon, servers: KafkaCluster, kafka: Cluster, lake: Lake, tally: Tally
) -> None:
    feed = Feed(kafka)
    every = kafka.route(kafka.lookup(), target="every", columns=PARCEL_COLUMNS | {"lane": "long"})
    latest = every | {"target": "latest", "primaryKey": ["lane"]}
    sink = lake.sink | {"commitInterval": "1s", "maintenance": False}
    crew = two_workers(tenon, kafka, kafka.pipeline(every, latest, sink=sink))
    watcher = TableWatcher(lake, "every")
    killed = suffer(Kills(servers, kafka, crew, feed, watcher), roles_of_input(kafka))

    columns = ("id", "lane", ZONE)
    assert_once(lake.rows("every", *columns), feed)
    lake.assert_rows("latest", feed.rows()[-LANES:], *columns)
    tally["roles killed on the way to Iceberg"] = killed
    tally["messages, each delivered once"] = Counter({"to Iceberg": feed.sent})
