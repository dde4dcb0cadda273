"""What the values in a topic look like, and how an output of that kind is checked."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from bench import digest
from bench.data import Dataset


class Format(Protocol):
    def values(self, data: Dataset, table: str) -> Iterator[bytes]:
        """One for each row, in the order of the table's Parquet file."""

    def describe(self, data: Dataset) -> str: ...

    def expected(self, data: Dataset) -> digest.Digest: ...

    def read(self, batches: Iterable[digest.Messages]) -> digest.Digest: ...


class Json:
    def values(self, data: Dataset, table: str) -> Iterator[bytes]:
        with data.file(table, "jsonl").open("rb") as lines:
            yield from (line[:-1] for line in lines)

    def describe(self, data: Dataset) -> str:
        mean = data.file("orders", "jsonl").stat().st_size // data.orders - 1
        return f"JSON of {mean} B an order"

    def expected(self, data: Dataset) -> digest.Digest:
        return data.expected_messages()

    def read(self, batches: Iterable[digest.Messages]) -> digest.Digest:
        return digest.of_messages(batches)


JSON = Json()
