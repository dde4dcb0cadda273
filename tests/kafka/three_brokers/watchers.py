"""Readers that follow a target while it is written."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator

import pyarrow.parquet
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from support.lake import Lake

from ..cluster import Topic


class Watcher(ABC):
    def __init__(self) -> None:
        self.ids: list[int] = []
        """In the order of their arrival."""
        self._early: set[int] = set()
        self._first_missing = 0

    @abstractmethod
    def _news(self) -> Iterator[int]: ...

    def delivered(self) -> int:
        """How many have arrived with no gap, so one partition that stands still holds it back."""
        news = list(self._news())
        self.ids += news
        self._early.update(news)
        while self._first_missing in self._early:
            self._early.remove(self._first_missing)
            self._first_missing += 1
        return self._first_missing


class TopicWatcher(Watcher):
    def __init__(self, topic: Topic) -> None:
        super().__init__()
        self._consumer = topic.cluster.consumer("watcher")
        starts = [TopicPartition(topic.name, n, OFFSET_BEGINNING) for n in topic.partitions]
        self._consumer.assign(starts)

    def close(self) -> None:
        self._consumer.close()

    def _news(self) -> Iterator[int]:
        for message in self._consumer.consume(100_000, 0.02):
            if not message.error():
                yield json.loads(message.value())["id"]


class TableWatcher(Watcher):
    """Of an append table that is not compacted, whose files show the order of its rows."""

    def __init__(self, lake: Lake, name: str) -> None:
        super().__init__()
        self._lake, self._name = lake, name
        self._sequence_number = 0

    def _news(self) -> Iterator[int]:
        table, known = self._lake.table(self._name), self._sequence_number
        snapshot = table.current_snapshot()
        manifests = snapshot.manifests(table.io) if snapshot else []
        added = (each for each in manifests if each.sequence_number > known)
        entries = [entry for each in added for entry in each.fetch_manifest_entry(table.io)]
        for entry in sorted(entries, key=lambda entry: entry.sequence_number):
            if entry.sequence_number > known:
                self._sequence_number = entry.sequence_number
                yield from pyarrow.parquet.read_table(entry.data_file.file_path)["id"].to_pylist()
