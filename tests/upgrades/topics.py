"""Saves the topics that a release read and wrote, and writes them to another broker."""

import json
from itertools import groupby

from confluent_kafka import TopicCollection

from kafka.cluster import Cluster, Message, Topic
from support.wait import DEADLINE_SECONDS, wait_until

from .recording import Position, Rebase, Recording, compact

POSITIONS = "__tenon_positions"
CLAIM = "/claim/"


def on_these_topics(kafka: Cluster) -> Rebase:
    """Gives a position the ids that its topics have on this broker."""

    def id_of(name: str) -> str:
        described = kafka.admin.describe_topics(TopicCollection([name]))[name]
        uuid = described.result(DEADLINE_SECONDS).topic_id
        halves = uuid.get_most_significant_bits(), uuid.get_least_significant_bits()
        return "".join(f"{half % 2**64:016x}" for half in halves)

    def rebase(position: Position) -> Position:
        if "topics" not in position:
            return position
        topics = {name: at | {"id": id_of(name)} for name, at in position["topics"].items()}
        return position | {"topics": topics}

    return rebase


def kept_beside_positions(kafka: Cluster) -> dict[str, Position]:
    """The pipeline's positions and claims, as compaction would leave them."""
    last = {key: value for key, value in Topic(kafka, POSITIONS).pairs() if key}
    return {key: value for key, value in last.items() if kafka.name in key and value}


def save_topics(kafka: Cluster, recording: Recording) -> None:
    """A line for each topic, and after it one for each committed message."""
    names = kafka.admin.list_topics(timeout=DEADLINE_SECONDS).topics
    lines: list[object] = []
    for name in sorted(name for name in names if kafka.name in name):
        topic = Topic(kafka, name)
        lines.append({"topic": name, "partitions": len(topic.partitions)})
        lines += map(_as_text, topic.read())
    positions = Topic(kafka, POSITIONS).read()
    if own := [message for message in positions if kafka.name.encode() in (message.key or b"")]:
        lines += [{"topic": POSITIONS, "partitions": 1}, *map(_as_text, own)]
    recording.topics.write_text("".join(compact(line) + "\n" for line in lines))


def restore_topics(kafka: Cluster, recording: Recording, rebase: Rebase) -> None:
    topics: list[tuple[Topic, list[Message]]] = []
    for line in map(json.loads, recording.topics.read_text().splitlines()):
        if "topic" in line:
            topics.append((_create(Topic(kafka, line["topic"]), line["partitions"]), []))
        else:
            topics[-1][1].append(_from_text(line))
    for topic, messages in topics:
        if topic.name == POSITIONS:
            messages = [_rebased(message, rebase) for message in messages]
        if topic.name == kafka.topic("parcels").name:
            _write_at_their_offsets(topic, messages)
        else:
            for message in messages:
                _write(topic, message)


def _create(topic: Topic, partitions: int) -> Topic:
    if topic.partitions:
        return topic
    is_compacted = topic.name.startswith("__tenon")
    return topic.create(partitions, {"cleanup.policy": "compact"} if is_compacted else None)


def _rebased(message: Message, rebase: Rebase) -> Message:
    if message.value is None or (message.key or b"").startswith(CLAIM.encode()):
        return message
    return message._replace(value=compact(rebase(json.loads(message.value))).encode())


def _write_at_their_offsets(topic: Topic, messages: list[Message]) -> None:
    """Positions point into a source topic. A resend's commit marker leaves a gap of one there."""
    for partition, group in groupby(messages, lambda message: message.partition):
        for message in group:
            if message.headers:
                with topic.cluster.transaction() as producer:
                    _write(topic, message, producer=producer)
                _await_end(topic, partition, message.offset + 2)
            else:
                _write(topic, message)
    assert topic.read() == messages


def _await_end(topic: Topic, partition: int, end: int) -> None:
    wait_until(lambda: topic.ends()[partition] == end, "the commit marker")


def _write(topic: Topic, message: Message, **options: object) -> None:
    parts = {name: getattr(message, name) for name in ("partition", "timestamp", "headers")}
    topic.send(message.key, message.value, **parts, **options)


def _as_text(message: Message) -> dict[str, object]:
    def text(data: str | bytes | None) -> str | None:
        return data.decode() if isinstance(data, bytes) else data

    headers = [(name, text(value)) for name, value in message.headers]
    texts = {"key": text(message.key), "value": text(message.value), "headers": headers}
    return message._asdict() | texts


def _from_text(line: dict[str, object]) -> Message:
    def data(text: str | bytes | None) -> bytes | None:
        return text.encode() if isinstance(text, str) else text

    message = Message(**line)  # type: ignore[arg-type]
    headers = [(name, data(value)) for name, value in message.headers]
    return message._replace(key=data(message.key), value=data(message.value), headers=headers)
