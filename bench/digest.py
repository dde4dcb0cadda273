"""Reduces an output to its column types, row count and a checksum that ignores order.

Outputs are decoded by pyarrow and pyiceberg, which no contender writes with, and by DuckDB where
it is not a contender.
"""

import importlib.resources
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import duckdb
import pyarrow as pa
import pyarrow.compute
import pyarrow.json
import pyarrow.parquet

from bench import warehouse

# pyarrow refuses a member that is not listed here, or whose JSON type differs.
JSON_SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "customer_id": pa.int64(),
        "product_id": pa.int32(),
        "amount": pa.float64(),
        "status": pa.string(),
        "note": pa.string(),
        "created_at": pa.timestamp("us"),
        "customers.name": pa.string(),
        "customers.tier": pa.string(),
    }
)
MERGED_SCHEMA = pa.schema(
    field.with_name(field.name.removeprefix("customers.")) for field in JSON_SCHEMA
)

# JSON has no decimal type. An amount that is not whole cents becomes null, and so differs.
CENTS = "if(amount::DECIMAL(12, 2) = amount, amount::DECIMAL(12, 2), NULL) AS amount"
# DuckDB leaves Avro's decimals as bytes. A negative amount becomes null, and so differs.
UNSCALED_CENTS = """
    if(hex(amount) < '8', ('0x' || hex(amount))::BIGINT * 0.01, NULL)::DECIMAL(12, 2) AS amount
"""

Messages: TypeAlias = tuple[pa.StringArray, pa.BinaryArray]
"""The keys and the values of some messages."""


@dataclass(frozen=True)
class Digest:
    columns: tuple[str, ...]
    rows: int
    checksum: int

    def __add__(self, other: "Digest") -> "Digest":
        """That of both outputs together. If their columns differ, it has those of both."""
        columns = tuple(dict.fromkeys(self.columns + other.columns))
        return Digest(columns, self.rows + other.rows, self.checksum + other.checksum)


NOTHING = Digest((), 0, 0)


def of_query(query: str) -> Digest:
    with duckdb.connect() as db:
        return of_relation(db.sql(query))


def of_parquet(path: Path, names: list[str] | None = None) -> Digest:
    """`names` replace those of the file's columns."""
    with pyarrow.parquet.ParquetFile(path) as file:
        names = names or file.schema_arrow.names
        schema = file.schema_arrow.empty_table().rename_columns(names).schema
        batches = (batch.rename_columns(names) for batch in file.iter_batches())
        return _of_batches(pa.RecordBatchReader.from_batches(schema, batches))


def of_jsonl(path: Path) -> Digest:
    options = pyarrow.json.ParseOptions(JSON_SCHEMA, unexpected_field_behavior="error")
    with duckdb.connect() as db:
        rows = db.from_arrow(pyarrow.json.open_json(path, parse_options=options))
        return of_relation(rows.select(f"* REPLACE ({CENTS})"))


def of_mysql_batch(path: Path, like: str) -> Digest:
    """What `mysql --batch --raw` printed, given the column types of the query `like`."""
    with duckdb.connect() as db:
        model = db.sql(like)
        types = dict(zip(model.columns, map(str, model.types), strict=True))
        rows = db.read_csv(
            str(path), header=True, sep="\t", quotechar="", na_values="NULL", dtype=types
        )
        return of_relation(rows)


def of_messages(batches: Iterable[Messages]) -> Digest:
    """Covers each key, the parsed value, and its count of members, which tells null from absent."""
    columns = f"* EXCLUDE (value) REPLACE ({CENTS}), len(json_keys(value)) AS members"
    total = NOTHING
    with duckdb.connect() as db:
        for keys, encoded in batches:
            values = encoded.cast(pa.string())
            rows = _parsed(values, MERGED_SCHEMA)
            rows = rows.append_column("key", keys).append_column("value", values)
            total += of_relation(db.from_arrow(rows).select(columns))
    return total


def of_values(batches: Iterable[Messages], schema: pa.Schema) -> Digest:
    """Covers the parsed values alone, in which an absent member is a null."""
    with duckdb.connect() as db:
        tables = (_parsed(values.cast(pa.string()), schema) for _, values in batches)
        return sum((of_relation(db.from_arrow(rows)) for rows in tables), NOTHING)


def _parsed(values: pa.StringArray, schema: pa.Schema) -> pa.Table:
    options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
    lines = pyarrow.compute.binary_join(pa.ListArray.from_arrays([0, len(values)], values), "\n")
    return pyarrow.json.read_json(pa.BufferReader(lines[0].as_buffer()), parse_options=options)


def of_avro_files(batches: Iterable[tuple[pa.StringArray, Path]]) -> Digest:
    """Each batch is the keys of some messages, and an Avro file of their values."""
    total = NOTHING
    with _extended("avro") as db:
        for keys, path in batches:
            rows = db.table_function("read_avro", [str(path)]).to_arrow_table()
            keyed = db.from_arrow(rows.append_column("key", keys))
            total += of_relation(keyed.select(f"* REPLACE ({UNSCALED_CENTS})"))
    return total


def of_iceberg(folder: Path, table: str) -> Digest:
    return _of_batches(warehouse.load(folder, table).scan().to_arrow_batch_reader())


def of_iceberg_by_duckdb(folder: Path, table: str) -> Digest:
    """Faster than pyiceberg, on a large table."""
    with scanning(warehouse.load(folder, table).metadata_location) as rows:
        return of_relation(rows)


def of_iceberg_through(folder: Path, table: str, query: str) -> Digest:
    """That of a query, which calls the table `landed`."""
    with duckdb.connect() as db:
        db.register("landed", warehouse.load(folder, table).scan().to_arrow_batch_reader())
        return of_relation(db.sql(query))


@contextmanager
def scanning(location: str) -> Iterator[duckdb.DuckDBPyRelation]:
    """The rows of the Iceberg table with this metadata file."""
    with _extended("avro", "iceberg") as db:
        yield db.table_function("iceberg_scan", [location])


@contextmanager
def _extended(*extensions: str) -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        for name in extensions:
            package = Path(str(importlib.resources.files(f"duckdb_extension_{name}")))
            db.load_extension(str(next(package.rglob(f"{name}.duckdb_extension"))))
        yield db


def _of_batches(batches: pa.RecordBatchReader) -> Digest:
    with duckdb.connect() as db:
        return of_relation(db.from_arrow(batches))


def of_relation(relation: duckdb.DuckDBPyRelation) -> Digest:
    columns = sorted(zip(relation.columns, map(str, relation.types), strict=True))
    values = ", ".join(f'"{name}"' for name, _ in columns)
    # The outer hash mixes the columns; without it, values could swap rows and keep the sum.
    [(rows, checksum)] = relation.aggregate(f"count(*), sum(hash(hash({values})))").fetchall()
    return Digest(tuple(f"{name} {kind}" for name, kind in columns), rows, checksum or 0)
