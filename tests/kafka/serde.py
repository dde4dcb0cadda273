"""Writes and reads Avro with Confluent's own client."""

import json
from collections.abc import Iterable
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from support.rows import Record
from support.specs import Spec
from testbed import Registry

from .cluster import Topic

BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
UNKNOWN_ID = 16_000_000


def record(name: str = "Parcel", /, **fields: object) -> Record:
    members = [{"name": field, "type": schema} for field, schema in fields.items()]
    return {"type": "record", "name": name, "fields": members}


def logical(base: str, name: str, /, **more: object) -> Record:
    return {"type": base, "logicalType": name, **more}


def framed(schema_id: int, body: bytes) -> bytes:
    return b"\0" + schema_id.to_bytes(4) + body


PARCEL = record(id="long", depot_id="long")
DEPOT = record("Depot", id="long", zone="string")
KEY = record("Key", id="long")


class Serde:
    """Subjects are named after topics, and so belong to one test."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.client = SchemaRegistryClient(registry.client_settings)
        self._reader = AvroDeserializer(self.client, conf=BY_TOPIC)

    def close(self) -> None:
        self.client.close()

    def options(self, format: str = "avro", **login: object) -> Spec:
        """For a source, a reference or a sink."""
        return {"format": format, "schemaRegistry": {"uri": self.registry.uri} | login}

    def register(self, subject: str, schema: object, language: str = "AVRO") -> int:
        text = schema if isinstance(schema, str) else json.dumps(schema)
        return self.client.register_schema(subject, Schema(text, language))

    def values(
        self, topic: Topic, schema: object, *values: object, part: MessageField = MessageField.VALUE
    ) -> list[bytes]:
        write = AvroSerializer(self.client, json.dumps(schema), conf=BY_TOPIC)
        return [write(value, SerializationContext(topic.name, part)) or b"" for value in values]

    def key(self, topic: Topic, schema: object, key: object) -> bytes:
        return self.values(topic, schema, key, part=MessageField.KEY)[0]

    def fill(self, topic: Topic, schema: object, rows: Iterable[Record]) -> None:
        """Each is keyed by the text of its `id`."""
        rows = list(rows)
        keys = (str(row["id"]) for row in rows)
        topic.fill(zip(keys, self.values(topic, schema, *rows), strict=True))

    def decode(self, topic: Topic, data: bytes | None, part: MessageField) -> Any:
        return self._reader(data, SerializationContext(topic.name, part))

    def read(self, topic: Topic) -> list[Any]:
        return [self.decode(topic, each.value, MessageField.VALUE) for each in topic.read()]

    def read_keys(self, topic: Topic) -> list[Any]:
        return [self.decode(topic, each.key, MessageField.KEY) for each in topic.read()]

    def versions(self, topic: Topic, part: str = "value") -> list[Record]:
        """The schemas of the topic's subject, oldest first."""
        subject = f"{topic.name}-{part}"
        found = (self.client.get_version(subject, n) for n in self.client.get_versions(subject))
        return [json.loads(version.schema.schema_str or "") for version in found]
