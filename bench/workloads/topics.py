"""Orders on a topic, joined to a compacted topic of customers, written exactly once to a third."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench import maven, peers, tenon
from bench.broker import BATCH_BYTES, PARTITIONS, Broker, OutputTopic
from bench.data import Dataset
from bench.race import Contender, Race, Setup

ORDERS = 5_000_000
COMMIT_MS = 1000
THREADS = os.cpu_count() or 1
PEER = "kafka-streams"
CONTENDERS = ("tenon", PEER)

SPEC = """\
pipeline: {name}
source:
  kind: kafka
  uri: {uri}
sink:
  type: kafka
  uri: {uri}
  commitInterval: {commit_ms}ms
tables:
  - source: orders
    target: {name}
    enrich:
      - table: customers
        source:
          uri: {uri}
          topic: customers
        merge: stream
        joinType: left
"""

STREAMS_SETTINGS = {
    "processing.guarantee": "exactly_once_v2",
    "commit.interval.ms": COMMIT_MS,
    "num.stream.threads": THREADS,
    # The table's own topic serves as its changelog.
    "topology.optimization": "all",
    # A task waits for the customers that the broker holds and, as they are older, takes them first.
    # A higher value would only add a wait for customers that never come.
    "max.task.idle.ms": 0,
    "producer.compression.type": "lz4",
    "producer.batch.size": BATCH_BYTES,
    "producer.linger.ms": 100,
    "consumer.max.partition.fetch.bytes": 4 << 20,
    # A fetch of the drained table's partitions holds up the next fetch of orders for this long.
    "consumer.fetch.max.wait.ms": 10,
    # A thread that joins the group late gets its tasks only after the others' next heartbeat.
    "consumer.heartbeat.interval.ms": 200,
}


@contextmanager
def prepare(setup: Setup) -> Iterator[Race]:
    data = Dataset.scaled(setup.cache, ORDERS, setup.scale)
    expected = data.expected_messages()
    with Broker() as broker:
        broker.load(data)
        broker.warm()
        output = OutputTopic(broker)
        spec = SPEC.format(name=output.pattern, uri=broker.uri, commit_ms=COMMIT_MS)
        settings = f"defaults but for `commitInterval: {COMMIT_MS}ms`; exactly once"
        contenders = [tenon.contender(setup, spec, settings, output.read)]
        if setup.enters(PEER):
            contenders.append(_streams(setup, output))
        mean = data.file("orders", "jsonl").stat().st_size // data.orders - 1
        description = (
            f"Kafka to Kafka: {data}, JSON of {mean} B an order, lz4, {PARTITIONS} partitions a "
            "topic. Times include the start and the loading of the table. The one broker is on "
            "loopback and shares the cores; its CPU and memory are not counted."
        )
        yield Race(description, data.orders, contenders, output, expected)


def _streams(setup: Setup, output: OutputTopic) -> Contender:
    built = maven.build(Path(peers.__file__).with_name("kafka_streams"), setup.cache)
    # Left alone, the JVM grows towards a quarter of the machine's memory whatever it needs.
    heap_mib = round(384 * max(1, setup.scale)) + 64 * THREADS
    jvm = ["-XX:+UseParallelGC", f"-Xmx{heap_mib}m"]
    tuning = [f"{key}={value}" for key, value in STREAMS_SETTINGS.items()]
    command = [
        *maven.java(built, *jvm),
        "StreamsJoin",
        f"bootstrap.servers={output.broker.bootstrap_servers}",
        f"application.id={output.pattern}",
        f"state.dir={output.broker.folder / 'streams'}",
        *tuning,
    ]
    settings = (
        "KStream-KTable left join, an in-memory store of bytes with no cache, merged as Jackson "
        f"trees; `{' '.join(jvm)}`; `{' '.join(tuning)}`; includes the JVM's start"
    )
    version = maven.version(built, "kafka-streams")
    return Contender(PEER, version, settings, command, output.read)
