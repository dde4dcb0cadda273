"""Avro in Confluent's framing. fastavro writes the input, and DuckDB reads the output."""

import hashlib
import io
import json
import struct
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.compute
import pyarrow.parquet
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from bench import digest
from bench.cache import cached
from bench.data import Dataset

FRAME = struct.Struct(">BI")
"""A zero and the schema's id, before each record."""
SYNC = bytes(16)

MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
FIELDS: dict[str, dict[str, object]] = {
    "customers": {"id": "long", "name": "string", "tier": "string"},
    "orders": {
        "id": "long",
        "customer_id": "long",
        "product_id": "int",
        "amount": MONEY,
        "status": "string",
        "note": ["null", "string"],
        "created_at": {"type": "long", "logicalType": "timestamp-micros"},
    },
}


class Avro:
    def __init__(self, registry: SchemaRegistryClient) -> None:
        self._registry = registry

    def values(self, data: Dataset, table: str) -> Iterator[bytes]:
        schema = Schema(record(table, FIELDS[table]), "AVRO")
        frame = FRAME.pack(0, self._registry.register_schema(f"{table}-value", schema))
        for records in _encoded(data, table):
            yield from (frame + each for each in records.to_pylist())

    def describe(self, data: Dataset) -> str:
        size = sum(records.total_values_length for records in _encoded(data, "orders"))
        return f"Avro of {FRAME.size + size // data.orders} B an order with its framing, text keys"

    def expected(self, data: Dataset) -> digest.Digest:
        return data.expected_records()

    def read(self, batches: Iterable[digest.Messages]) -> digest.Digest:
        with tempfile.TemporaryDirectory() as folder:
            return digest.of_avro_files(self._as_files(batches, Path(folder) / "batch.avro"))

    def _as_files(
        self, batches: Iterable[digest.Messages], path: Path
    ) -> Iterator[tuple[pa.StringArray, Path]]:
        """A file decodes many times faster than its messages would, one by one."""
        for keys, values in batches:
            [frame] = pyarrow.compute.binary_slice(values, 0, FRAME.size).unique().to_pylist()
            magic, schema_id = FRAME.unpack(frame)
            if magic:
                raise ValueError(f"a message starts with the byte {magic}")
            schema = json.loads(self._registry.get_schema(schema_id).schema_str or "")
            [amount] = (field["type"] for field in schema["fields"] if field["name"] == "amount")
            if amount not in (MONEY, ["null", MONEY]):
                raise ValueError(f"the amount is declared as {amount}")
            block = b"".join(value[FRAME.size :] for value in values.to_pylist())
            with path.open("wb") as file:
                fastavro.writer(file, schema, [], sync_marker=SYNC)
                fastavro.schemaless_writer(file, "long", len(values))
                fastavro.schemaless_writer(file, "bytes", block)
                file.write(SYNC)
            yield keys, path


def record(name: str, fields: dict[str, object]) -> str:
    """The text of a schema."""
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "fields": listed})


def _encoded(data: Dataset, table: str) -> Iterator[pa.BinaryArray]:
    """The table's records, without the framing, whose id is up to the registry."""
    text = record(table, FIELDS[table])

    def make(path: Path) -> None:
        schema = fastavro.parse_schema(json.loads(text))

        def encode(row: dict[str, object]) -> bytes:
            buffer = io.BytesIO()
            fastavro.schemaless_writer(buffer, schema, row)
            return buffer.getvalue()

        columns = pa.schema({"record": pa.binary()})
        with (
            pyarrow.parquet.ParquetFile(data.file(table, "parquet")) as rows,
            pyarrow.parquet.ParquetWriter(path, columns, use_dictionary=False) as writer,
        ):
            for batch in rows.iter_batches():
                records = [encode(row) for row in _with_counts(batch).to_pylist()]
                writer.write(pa.record_batch([records], columns))

    tag = hashlib.sha256(text.encode()).hexdigest()[:8]
    path = cached(data.folder / f"{table}-avro-{tag}.parquet", make)
    with pyarrow.parquet.ParquetFile(path) as file:
        yield from (batch["record"] for batch in file.iter_batches())


def _with_counts(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Times as microseconds, since fastavro would take a time with no zone as the machine's."""
    fields = (f.with_type(pa.int64()) if pa.types.is_timestamp(f.type) else f for f in batch.schema)
    return batch.cast(pa.schema(fields))
