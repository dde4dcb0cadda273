"""Orders on a topic, joined to a compacted topic of customers, written exactly once to a third."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from confluent_kafka.schema_registry import SchemaRegistryClient

from bench import maven, peers, tenon
from bench.avro_format import Avro
from bench.broker import BATCH_BYTES, PARTITIONS, Broker, OutputTopic
from bench.data import Dataset
from bench.formats import JSON, Format
from bench.race import BenchError, Contender, Race, Setup
from testbed import Registry

ORDERS = 5_000_000
COMMIT_MS = 1000
THREADS = os.cpu_count() or 1
PEER = "kafka-streams"
CONTENDERS = ("tenon", tenon.BASELINE, PEER)

SPEC = """\
pipeline: {name}
source: {{kind: kafka, {cluster}}}
sink: {{type: kafka, {cluster}, commitInterval: {commit_ms}ms}}
tables:
  - source: orders
    target: {name}
    enrich:
      - table: customers
        source: {{{cluster}, topic: customers}}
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


def in_json(setup: Setup) -> AbstractContextManager[Race]:
    return _prepare(setup, JSON, None)


@contextmanager
def in_avro(setup: Setup) -> Iterator[Race]:
    with Registry() as registry:
        encoding = Avro(SchemaRegistryClient(registry.client_settings))
        with _prepare(setup, encoding, registry) as race:
            yield race


@contextmanager
def _prepare(setup: Setup, encoding: Format, registry: Registry | None) -> Iterator[Race]:
    data = Dataset.scaled(setup.cache, ORDERS, setup.scale)
    expected = encoding.expected(data)
    with Broker() as broker:
        broker.load(data, encoding)
        broker.warm()
        output = OutputTopic(broker, encoding.read)
        contenders = _tenons(setup, output, registry)
        if setup.enters(PEER):
            contenders.append(_streams(setup, output, registry))
        description = (
            f"Kafka to Kafka: {data}, {encoding.describe(data)}, lz4, {PARTITIONS} partitions a "
            "topic. Times include the start and the loading of the table. The one broker is on "
            "loopback and shares the cores; its CPU and memory are not counted."
        )
        yield Race(description, data.orders, contenders, output, expected)


def _tenons(setup: Setup, output: OutputTopic, registry: Registry | None) -> list[Contender]:
    cluster = f'uri: "{output.broker.uri}"'
    if registry:
        cluster += f', format: avro, schemaRegistry: {{uri: "{registry.uri}"}}'
    spec = SPEC.format(name=output.pattern, cluster=cluster, commit_ms=COMMIT_MS)
    settings = f"defaults but for `commitInterval: {COMMIT_MS}ms`; exactly once"
    contenders = [tenon.contender(setup, spec, settings, output.read)]
    if binary := tenon.baseline():
        own, settings = replace(setup, binary=binary), f"the same, with `{binary}`"
        contenders.append(tenon.contender(own, spec, settings, output.read, tenon.BASELINE))
    elif tenon.BASELINE in setup.only:
        raise BenchError(f"{tenon.BASELINE} needs TENON_BASELINE_BIN")
    return contenders


def _streams(setup: Setup, output: OutputTopic, registry: Registry | None) -> Contender:
    merged = "as Jackson trees"
    if registry:
        merged = (
            f"with Apache Avro {maven.version(_built(setup), 'avro')}'s `GenericDatumReader` (the "
            "fast one) and `GenericDatumWriter` in place of Confluent's serdes, reusing records "
            "and buffers, and converting no logical type"
        )
    how = f"KStream-KTable left join, an in-memory store of bytes with no cache, merged {merged}"
    tuning = {"schema.registry.url": registry.uri} if registry else {}
    return streams(setup, output, how, heap_mib=384, tuning=tuning)


def _built(setup: Setup) -> Path:
    return maven.build(Path(peers.__file__).with_name("kafka_streams"), setup.cache)


def streams(
    setup: Setup, output: OutputTopic, how: str, heap_mib: int, tuning: Mapping[str, object]
) -> Contender:
    """`heap_mib` is what its stores need at a scale of 1."""
    built = _built(setup)
    # Left alone, the JVM grows towards a quarter of the machine's memory whatever it needs.
    jvm = ["-XX:+UseParallelGC", f"-Xmx{round(heap_mib * max(1, setup.scale)) + 64 * THREADS}m"]
    properties = [f"{key}={value}" for key, value in {**STREAMS_SETTINGS, **tuning}.items()]
    command = [
        *maven.java(built, *jvm),
        "StreamsJoin",
        f"bootstrap.servers={output.broker.bootstrap_servers}",
        f"application.id={output.pattern}",
        f"state.dir={output.broker.folder / 'streams'}",
        *properties,
    ]
    settings = f"{how}; `{' '.join(jvm)}`; `{' '.join(properties)}`; includes the JVM's start"
    version = maven.version(built, "kafka-streams")
    return Contender(PEER, version, settings, command, output.read)
