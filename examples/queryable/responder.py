"""Answers the pipeline's notifications by writing the missing record to the table topic.

inventory.csv stands for a system that is too large or too slow to copy into Kafka whole.
"""

import csv
import json
import logging
import os
import signal
from contextlib import closing, suppress
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

BROKERS = os.environ.get("KAFKA_BROKERS", "127.0.0.1:9092")
INVENTORY = Path(__file__).with_name("inventory.csv")
NOTIFICATIONS, STREAM, TABLE = "__enricher_queryable", "readings", "devices"


def look_up(serial: str) -> dict[str, str] | None:
    with INVENTORY.open(newline="") as lines:
        return next((row for row in csv.DictReader(lines) if row.pop("serial") == serial), None)


def create_missing_topics() -> None:
    admin = AdminClient({"bootstrap.servers": BROKERS})
    existing = admin.list_topics(timeout=30).topics
    for name, cleanup in ((NOTIFICATIONS, "delete"), (STREAM, "delete"), (TABLE, "compact")):
        if name not in existing:
            admin.create_topics([NewTopic(name, config={"cleanup.policy": cleanup})])[name].result()


def answer(producer: Producer, serial: str) -> None:
    """A key may be asked for several times. Answering again is harmless: the last write wins."""
    device = look_up(serial)
    if device is None:
        logging.warning("%s is not in the inventory", serial)
        return
    producer.produce(TABLE, key=serial, value=json.dumps(device))
    producer.flush()
    logging.info("answered for %s", serial)


def respond() -> None:
    producer = Producer({"bootstrap.servers": BROKERS})
    settings = {
        "bootstrap.servers": BROKERS,
        "group.id": "devices-responder",
        "auto.offset.reset": "earliest",
    }
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe([NOTIFICATIONS])
        logging.info("waiting for questions")
        while True:
            message = consumer.poll(0.5)
            if message is None:
                continue
            if error := message.error():
                raise KafkaException(error)
            key, value = message.key(), message.value()
            # Every joiner on the cluster notifies the same topic.
            if key and value and json.loads(value)["table"] == TABLE:
                answer(producer, key.decode(errors="replace"))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        create_missing_topics()
        respond()
