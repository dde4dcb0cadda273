"""Writes and reads topics as any other client would, and builds the specs that name them."""

import json
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, cast

import yaml
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from support import specs
from support.process import Run, Status, Tenon
from support.rows import Record, parse_jsonl
from support.specs import Spec
from support.wait import DEADLINE_SECONDS, wait_until
from testbed import Kafka

NOTIFICATIONS = "__enricher_queryable"
GROUPS = "__consumer_offsets"
POSITIONS = "__tenon_positions"
LATEST = OffsetSpec.latest()  # type: ignore[no-untyped-call]
READING = "reading topics"
LARGE_MESSAGES = {"max.message.bytes": str(32 << 20)}
COMPACTED = {"cleanup.policy": "compact"}

Data = Record | str | bytes | None
"""A key or a value. A record is sent as JSON."""
Pair = tuple[str | None, Any]
Headers = list[tuple[str, str | bytes | None]]


class Message(NamedTuple):
    key: bytes | None
    value: bytes | None
    partition: int
    offset: int
    timestamp: int
    headers: Headers

    @property
    def pair(self) -> Pair:
        """The key as text, and the value parsed."""
        value = None if self.value is None else parse_jsonl(self.value.decode())[0]
        return None if self.key is None else self.key.decode(), value


def encoded(data: Data) -> bytes | None:
    if isinstance(data, dict):
        data = json.dumps(data)
    return data.encode() if isinstance(data, str) else data


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def follow(tenon: Tenon, spec: Spec | str) -> Run:
    """Starts a run and waits until it reads its source topics."""
    run = tenon.start(spec)
    run.wait_for_log(READING)
    return run


def side_by_side(tenon: Tenon, *pipelines: Spec, status: Status = 0) -> list[Run]:
    """Runs each with `--once`. A run spends most of its time waiting for the broker."""
    paths = (
        tenon.write(f"{spec['pipeline']}.yaml", yaml.safe_dump(spec, sort_keys=False))
        for spec in pipelines
    )
    runs = [tenon.spawn(tenon.binary, "run", path, "--once") for path in paths]
    return [run.finish(status) for run in runs]


def apart(spec: Spec) -> list[Spec]:
    """A pipeline for each of its tables."""
    tables = enumerate(spec["tables"])
    return [spec | {"pipeline": f"{spec['pipeline']}-{n}", "tables": [one]} for n, one in tables]


def as_one_worker(spec: Spec) -> Spec:
    """Each run takes the place of the last in the group, and so need not wait for its timeout."""
    if spec["source"]["kind"] != "kafka":
        return spec
    return spec | {"source": spec["source"] | {"properties": {"group.instance.id": "only"}}}


class Topic:
    """A name, which need not exist on the broker. One that does not exist reads as empty."""

    def __init__(self, cluster: "Cluster", name: str) -> None:
        self.cluster = cluster
        self.name = name

    @property
    def partitions(self) -> list[int]:
        found = self.cluster.admin.list_topics(timeout=DEADLINE_SECONDS).topics.get(self.name)
        return sorted(found.partitions) if found else []

    def create(self, partitions: int = 1, config: dict[str, str] | None = None) -> "Topic":
        request = NewTopic(self.name, partitions, 1, config=config or {})
        self.cluster.admin.create_topics([request])[self.name].result(DEADLINE_SECONDS)
        wait_until(lambda: len(self.ends()) == partitions, f"the creation of {self.name}")
        return self

    def delete(self) -> None:
        self.cluster.admin.delete_topics([self.name])[self.name].result(DEADLINE_SECONDS)
        wait_until(lambda: not self.partitions, f"the deletion of {self.name}")

    def setting(self, name: str) -> str | None:
        return self.cluster.setting(ResourceType.TOPIC, self.name, name)

    def configure(self, name: str, value: str) -> None:
        self.cluster.configure(ResourceType.TOPIC, self.name, name, value)

    def lose_head(self, offset: int) -> None:
        """Removes the first partition's messages before `offset`, as retention would."""
        request = [TopicPartition(self.name, 0, offset)]
        for removal in self.cluster.admin.delete_records(request).values():
            removal.result(DEADLINE_SECONDS)

    def send(self, key: Data, value: Data, **options: Any) -> None:
        """`options` are `partition`, `timestamp` and `headers`."""
        self.fill([(key, value)], **options)

    def fill(
        self, pairs: Iterable[tuple[Data, Data]], producer: Producer | None = None, **options: Any
    ) -> None:
        producer = self.cluster.producer if producer is None else producer
        for key, value in pairs:
            producer.produce(self.name, encoded(value), encoded(key), **options)
        assert producer.flush(DEADLINE_SECONDS) == 0
        assert not self.cluster.undelivered

    def ends(self, isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED) -> dict[int, int]:
        """Each partition's next offset. With `READ_COMMITTED`, an open transaction holds it."""
        ends: dict[int, int] = {}

        def answered() -> bool:
            request = {TopicPartition(self.name, n): LATEST for n in self.partitions}
            if not request:
                return True
            answers = self.cluster.admin.list_offsets(request, isolation_level=isolation)
            with suppress(KafkaException):  # A partition has no leader yet.
                ends.update({at.partition: end.result().offset for at, end in answers.items()})
                return True
            return False

        wait_until(answered, f"the offsets of {self.name}")
        return ends

    def read(self, starts: dict[int, int] | None = None) -> list[Message]:
        """The committed messages by partition and offset, once open transactions have ended."""
        starts = starts or {}
        unread = {n: end for n, end in self.ends().items() if end > starts.get(n, 0)}
        if not unread:
            return []
        found: dict[int, list[Message]] = {partition: [] for partition in sorted(unread)}
        with closing(self.cluster.consumer("reader")) as consumer:
            consumer.assign([TopicPartition(self.name, n, starts.get(n, 0)) for n in unread])
            deadline = time.monotonic() + DEADLINE_SECONDS
            while unread:
                assert time.monotonic() < deadline, f"a transaction stays open on {self.name}"
                for item in consumer.consume(10_000, 0.02):
                    deadline = time.monotonic() + DEADLINE_SECONDS
                    partition, offset = item.partition() or 0, item.offset() or 0
                    if (error := item.error()) is None:
                        headers = cast(Headers, item.headers() or [])
                        at = (partition, offset, item.timestamp()[1])
                        found[partition].append(Message(item.key(), item.value(), *at, headers))
                    else:
                        assert error.code() == KafkaError._PARTITION_EOF, error
                        if offset >= unread.get(partition, 0):
                            unread.pop(partition, None)
        return [message for messages in found.values() for message in messages]

    def pairs(self) -> list[Pair]:
        return [message.pair for message in self.read()]

    def values(self) -> list[Any]:
        return [value for _, value in self.pairs()]

    def latest(self) -> dict[str | None, Any]:
        """What compaction would leave."""
        return {key: value for key, value in dict(self.pairs()).items() if value is not None}

    def place(self, partition: int, offset: int) -> str:
        """How a message is named in errors and dead letters."""
        return f"topic {self.name}, partition {partition}, offset {offset}"


class Cluster:
    """One test's view of the broker.

    `stream`, `table` and `output` are created, with one partition, when first used. A test that
    wants them otherwise assigns its own. Specs join `stream` to `table` into `output` by default.
    """

    def __init__(self, server: Kafka, name: str | None = None) -> None:
        self.server = server
        self.name = name or f"t{uuid.uuid4().hex[:8]}"
        self.source: Spec = {"kind": "kafka", "uri": server.uri}
        self.sink: Spec = {"type": "kafka", "uri": server.uri}
        self.undelivered: list[KafkaError] = []
        self._settings: dict[str, Any] = {
            "bootstrap.servers": server.bootstrap_servers,
            "reconnect.backoff.max.ms": 500,
            "log_level": 2,
        }
        self.admin = AdminClient(self._settings)
        self.producer = self.new_producer()
        self._earlier_notifications = Topic(self, NOTIFICATIONS).ends()

    def close(self) -> None:
        """Deletes the test's topics, or each restart of the broker would have to recover them."""
        topics = self.admin.list_topics(timeout=DEADLINE_SECONDS).topics
        if own := [name for name in topics if name.startswith(self.name)]:
            for deletion in self.admin.delete_topics(own).values():
                deletion.result(DEADLINE_SECONDS)

    def topic(self, name: str) -> Topic:
        return Topic(self, f"{self.name}-{name}")

    def filled(
        self, name: str, pairs: Iterable[tuple[Data, Data]], config: dict[str, str] | None = None
    ) -> Topic:
        """A new topic of one partition."""
        topic = self.topic(name).create(config=config)
        topic.fill(pairs)
        return topic

    def setting(self, kind: ResourceType, owner: str, name: str) -> str | None:
        resource = ConfigResource(kind, owner)
        entries = self.admin.describe_configs([resource])[resource].result(DEADLINE_SECONDS)
        return cast(str | None, entries[name].value)

    def configure(self, kind: ResourceType, owner: str, name: str, value: str) -> None:
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(kind, owner, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result(DEADLINE_SECONDS)
        wait_until(lambda: self.setting(kind, owner, name) == value, f"{name} to be {value}")

    @contextmanager
    def compacting_eagerly(self) -> Iterator[None]:
        """Otherwise the broker looks for work only every 15 s."""
        pause = (ResourceType.BROKER, "1", "log.cleaner.backoff.ms")
        usual = str(self.setting(*pause))
        self.configure(*pause, "50")
        try:
            yield
        finally:
            self.configure(*pause, usual)

    @cached_property
    def stream(self) -> Topic:
        return self.topic("parcels").create()

    @cached_property
    def table(self) -> Topic:
        return self.topic("depots").create()

    @cached_property
    def output(self) -> Topic:
        return self.topic("output").create()

    def notifications(self) -> list[Pair]:
        """Those sent to the default topic since the test began."""
        return [m.pair for m in Topic(self, NOTIFICATIONS).read(self._earlier_notifications)]

    def notification(self, key: str, joiner: str = "depot") -> Pair:
        about = {"joiner": joiner, "type": "joiner-query", "table": self.table.name}
        return key, about | {"joiner-status": False}

    def new_producer(self, settings: Spec | None = None) -> Producer:
        """It partitions as Java clients do, unless `settings` say otherwise."""
        undelivered = self.undelivered
        defaults = {
            "partitioner": "murmur2_random",
            "enable.idempotence": True,
            "message.max.bytes": LARGE_MESSAGES["max.message.bytes"],
            "queue.buffering.max.messages": 0,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: undelivered.append(error),
        }
        return Producer(self._settings | defaults | (settings or {}))

    @contextmanager
    def transaction(self, commit: bool = True) -> Iterator[Producer]:
        producer = self.new_producer({"transactional.id": f"{self.name}-writer"})
        producer.init_transactions(DEADLINE_SECONDS)
        producer.begin_transaction()
        try:
            yield producer
        finally:
            end = producer.commit_transaction if commit else producer.abort_transaction
            end(DEADLINE_SECONDS)

    def consumer(self, group: str) -> Consumer:
        settings = {
            "group.id": group,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 20,
            "fetch.queue.backoff.ms": 20,
        }
        return Consumer(self._settings | settings)

    def commit_offset(self, group: str, topic: Topic, offset: int) -> None:
        """Leaves the offset of the first partition as an earlier consumer would have."""
        with closing(self.consumer(group)) as consumer:
            at = [TopicPartition(topic.name, 0, offset)]
            consumer.committed(at, DEADLINE_SECONDS)  # Waits for the group's coordinator.
            consumer.commit(offsets=at, asynchronous=False)

    @contextmanager
    def refusing_group_offsets(self) -> Iterator[None]:
        """Meanwhile no record fits in the topic where the broker keeps its groups."""

        def limit(operation: AlterConfigOpType) -> None:
            entry = ConfigEntry("max.message.bytes", "64", incremental_operation=operation)
            topic = ConfigResource(ResourceType.TOPIC, GROUPS, incremental_configs=[entry])
            self.admin.incremental_alter_configs([topic])[topic].result(DEADLINE_SECONDS)

        def is_refused() -> bool:
            with suppress(KafkaException):
                self.commit_offset(f"{self.name}-probe", self.stream, 0)
                return False
            return True

        limit(AlterConfigOpType.SET)
        try:
            wait_until(is_refused, "the limit to hold")
            yield
        finally:
            limit(AlterConfigOpType.DELETE)
            wait_until(lambda: not is_refused(), "the limit to be lifted")

    def committed_offsets(self, group: str, topic: Topic) -> list[int]:
        """For each partition, with zero where the group has none."""
        partitions = [TopicPartition(topic.name, n) for n in topic.partitions]
        with closing(self.consumer(group)) as consumer:
            return [max(0, at.offset) for at in consumer.committed(partitions, DEADLINE_SECONDS)]

    def committed_offset(self, group: str, topic: Topic) -> int:
        return self.committed_offsets(group, topic)[0]

    def reference(self, topic: Topic | None = None, **settings: object) -> Spec:
        return {"uri": self.server.uri, "topic": (topic or self.table).name} | settings

    def joiner(self, **settings: object) -> Spec:
        """A step that merges the table's record of the same message key into a document."""
        defaults: Spec = {"on": None, "select": None, "merge": "stream"}
        return specs.step(self.reference(), **defaults | settings)

    def lookup(self, **settings: object) -> Spec:
        """A step that adds to a row the zone of the depot whose message key is `depot_id`."""
        defaults: Spec = {"on": {"depot_id": "$key"}}
        return specs.step(self.reference(columns={"zone": "string"}), **defaults | settings)

    def route(self, *steps: Spec, target: str | None = None, **settings: object) -> Spec:
        """An entry of `tables` that reads `stream`."""
        return specs.table(self.stream.name, target or self.output.name, *steps) | settings

    def pipeline(self, *tables: Spec, sink: Spec | None = None, **source: object) -> Spec:
        return self.named(specs.pipeline(self.source | source, sink or self.sink, *tables))

    def joining(self, *steps: Spec, **settings: Any) -> Spec:
        return self.pipeline(self.route(*steps, **settings))

    def named(self, spec: Spec) -> Spec:
        """Positions on the broker outlast a test, and are found by the pipeline's name."""
        return spec | {"pipeline": self.name}


def numbered(numbers: Sequence[int]) -> list[tuple[str, Record]]:
    return [(str(number), {"id": number}) for number in numbers]
