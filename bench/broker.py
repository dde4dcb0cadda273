"""A Kafka broker whose topics hold a dataset, and the topics that contenders write to it."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from string import Template
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from bench import digest
from bench.data import Dataset
from bench.formats import JSON, Format
from bench.race import BenchError
from testbed import Kafka

# Kafka Streams can use no more cores than there are partitions.
PARTITIONS = max(4, os.cpu_count() or 1)
BATCH_BYTES = 256 << 10
WAIT_SECONDS = 60

SETTINGS = {
    "num.partitions": PARTITIONS,
    # Removing a deleted topic's files at once spares the next contender their write-back.
    "log.segment.delete.delay.ms": 0,
    "log.initial.task.delay.ms": 0,
}


Message: TypeAlias = tuple[str, str | bytes, int]
"""A key, a value and a timestamp."""
Read: TypeAlias = Callable[[Iterable[digest.Messages]], digest.Digest]


def _messages(
    data: Dataset, encoding: Format, table: str, key: str, timestamp: int
) -> Iterator[Iterable[Message]]:
    values = encoding.values(data, table)
    with pyarrow.parquet.ParquetFile(data.file(table, "parquet")) as rows:
        for batch in rows.iter_batches(250_000, columns=[key]):
            yield zip(map(str, batch[key].to_pylist()), values, repeat(timestamp), strict=False)


class Broker(Kafka):
    def __init__(self, settings: dict[str, int] | None = None) -> None:
        # Naming a collector also drops the options that trade speed for a quick start.
        super().__init__("-XX:+UseG1GC", heap="1g", settings=SETTINGS | (settings or {}))

    def load(self, data: Dataset, encoding: Format = JSON) -> None:
        """Fills `customers` and `orders`, both keyed by customer id. Every customer is older."""
        print(f"loading {data} into Kafka", file=sys.stderr)
        self.create("customers", {"cleanup.policy": "compact"})
        self.create("orders")
        now = time.time_ns() // 1_000_000
        self.fill("customers", _messages(data, encoding, "customers", "id", now - 1000))
        self.fill("orders", _messages(data, encoding, "orders", "customer_id", now))

    def warm(self, topic: str = "orders") -> None:
        """Has the broker create its own topics, so that the first contender does not pay."""
        consumer = Consumer(self._client({"group.id": "warm"}))
        producer = Producer(self._client({"transactional.id": "warm"}))
        producer.init_transactions(WAIT_SECONDS)
        producer.begin_transaction()
        offsets = [TopicPartition(topic, 0, 0)]
        producer.send_offsets_to_transaction(
            offsets, consumer.consumer_group_metadata(), WAIT_SECONDS
        )
        producer.commit_transaction(WAIT_SECONDS)
        consumer.close()

    def create(self, topic: str, config: dict[str, str] | None = None) -> None:
        admin = AdminClient(self._client({}))
        admin.create_topics([NewTopic(topic, PARTITIONS, config=config or {})])[topic].result()

    def delete(self, topic: str) -> None:
        admin = AdminClient(self._client({}))
        admin.delete_topics([topic])[topic].result()

    def size(self, topic: str) -> int:
        return sum(path.stat().st_size for path in self.folder.glob(f"data/{topic}-*/*.log"))

    def committed(self, topic: str) -> Iterator[digest.Messages]:
        """Everything that a `read_committed` consumer finds in `topic`."""
        settings = {
            "group.id": "check",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            # By default, a full queue stops fetching for a whole second.
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 10,
        }
        consumer = Consumer(self._client(settings))
        try:
            unfinished = set(range(PARTITIONS))
            consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unfinished])
            deadline = time.monotonic() + WAIT_SECONDS
            while unfinished:
                keys, values = [], []
                for message in consumer.consume(50_000, timeout=0.2):
                    if (error := message.error()) is None:
                        keys.append(message.key())
                        values.append(message.value())
                    elif error.code() == KafkaError._PARTITION_EOF:
                        unfinished -= {message.partition()}
                    else:
                        raise KafkaException(error)
                if keys:
                    yield pa.array(keys, pa.string()), pa.array(values, pa.binary())
                    deadline = time.monotonic() + WAIT_SECONDS
                elif time.monotonic() > deadline:
                    raise TimeoutError(f"partitions {unfinished} of {topic} do not end")
        finally:
            consumer.close()

    def fill(self, topic: str, batches: Iterable[Iterable[Message]]) -> None:
        failures = []
        settings = {
            # The Java client's partitioner.
            "partitioner": "murmur2_random",
            "compression.type": "lz4",
            "batch.size": BATCH_BYTES,
            "linger.ms": 100,
            "enable.idempotence": True,
            "queue.buffering.max.messages": 0,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
        producer = Producer(self._client(settings))
        for batch in batches:
            for key, value, timestamp in batch:
                producer.produce(topic, value, key, timestamp=timestamp)
            if producer.flush(WAIT_SECONDS) or failures:
                cause = failures[0] if failures else "the broker does not answer"
                raise BenchError(f"the topic {topic} could not be filled: {cause}")

    def _client(self, settings: dict[str, Any]) -> dict[str, Any]:
        # Errors only: a new broker has clients warn of retries that then succeed.
        return {"bootstrap.servers": self.bootstrap_servers, "log_level": 3, **settings}


class OutputTopic:
    """A new topic for each run. Its name also names the run, so no position carries over."""

    pattern = "enriched-${RUN}"
    reset_by_hand = "export RUN with a new value"

    def __init__(self, broker: Broker, digest_of: Read = JSON.read) -> None:
        self.broker = broker
        self.digest_of = digest_of
        self.run = 0

    @property
    def name(self) -> str:
        return Template(self.pattern).substitute(self.environment())

    def reset(self) -> None:
        if self.run:
            self.broker.delete(self.name)
        self.run += 1
        self.broker.create(self.name)

    def environment(self) -> dict[str, str]:
        return {"RUN": str(self.run)}

    def size(self) -> int:
        return self.broker.size(self.name)

    @property
    def whereabouts(self) -> str:
        return "on a broker that only --hold keeps up"

    def read(self) -> digest.Digest:
        return self.digest_of(self.broker.committed(self.name))
