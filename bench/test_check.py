"""The output check accepts any row order and nothing else."""

import io
import json
import sys
from collections.abc import Callable
from datetime import UTC
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet
import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from pyiceberg.catalog.sql import SqlCatalog

from bench import digest
from bench.avro_format import FIELDS, FRAME, Avro, record
from bench.data import Dataset
from bench.output import Folder
from bench.race import BenchError, Contender, Race, run

Rows = list[dict[str, Any]]
Messages = list[tuple[str, str]]
NAME, TIER = "customers.name", "customers.tier"
CENT = Decimal("0.01")

FAULTS: dict[str, Callable[[Rows], Rows]] = {
    "row lost": lambda rows: rows[1:],
    "row doubled in place of another": lambda rows: [rows[1], *rows[1:]],
    "amount off by a cent": lambda rows: _patch(rows, {"amount": rows[0]["amount"] + CENT}),
    "null as empty text": lambda rows: [row | {NAME: row[NAME] or ""} for row in rows],
    "names swapped": lambda rows: _patch(rows, {NAME: rows[1][NAME]}, {NAME: rows[0][NAME]}),
    "number as text": lambda rows: [row | {"id": str(row["id"])} for row in rows],
    "extra column": lambda rows: [row | {"extra": 1} for row in rows],
}

MESSAGE_FAULTS: dict[str, Callable[[str, str], tuple[str, str]]] = {
    "key changed": lambda key, value: (f"0{key}", value),
    "null member dropped": lambda key, value: (key, value.replace('"note": null, ', "")),
    "miss given a null": lambda key, value: (key, value.replace('{"id"', '{"name": null, "id"')),
    "both sides of a clash": lambda key, value: (key, value.replace("{", f'{{"id": {key}, ')),
}


def _patch(rows: Rows, *changes: dict[str, Any]) -> Rows:
    return [row | change for row, change in zip(rows, changes, strict=False)] + rows[len(changes) :]


def _join(data: Dataset) -> Rows:
    orders, customers = (
        pyarrow.parquet.read_table(data.file(table, "parquet")).to_pylist()
        for table in ("orders", "customers")
    )
    hits = {row["id"]: {NAME: row["name"], TIER: row["tier"]} for row in customers}
    return [row | hits.get(row["customer_id"], {NAME: None, TIER: None}) for row in orders]


def _table(rows: Rows) -> pa.Table:
    table = pa.Table.from_pylist(rows)
    narrow = {"product_id": pa.int32(), "amount": pa.decimal128(12, 2)}
    return table.cast(pa.schema({f.name: narrow.get(f.name, f.type) for f in table.schema}))


def _json(row: dict[str, Any]) -> str:
    return json.dumps(row | {"amount": float(row["amount"]), "created_at": str(row["created_at"])})


def _messages(rows: Rows) -> Messages:
    messages = []
    for row in rows:
        order = {name: value for name, value in row.items() if name not in (NAME, TIER)}
        match = {"name": row[NAME], "tier": row[TIER]} if row[NAME] is not None else {}
        messages.append((str(row["customer_id"]), _json(match | order)))
    return messages


def _avro(schema: str, row: dict[str, Any]) -> bytes:
    row = {name.removeprefix("customers."): value for name, value in row.items()}
    row["created_at"] = row["created_at"].replace(tzinfo=UTC)
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, json.loads(schema), row)
    return buffer.getvalue()


def _accepts(data: Dataset, messages: Messages) -> bool:
    halves = (messages[:100], messages[100:])
    batches = ((pa.array(k for k, _ in half), pa.array(v for _, v in half)) for half in halves)
    try:
        return digest.of_messages(batches) == data.expected_messages()
    except pa.ArrowInvalid:
        return False


def _through_jsonl(rows: Rows, folder: Path) -> digest.Digest:
    (folder / "rows").write_text("".join(_json(row) + "\n" for row in rows))
    return digest.of_jsonl(folder / "rows")


def _through_parquet(rows: Rows, folder: Path) -> digest.Digest:
    pyarrow.parquet.write_table(_table(rows), folder / "rows")
    return digest.of_parquet(folder / "rows")


def _write_iceberg(rows: Rows, folder: Path) -> None:
    table = _table(rows)
    with SqlCatalog(
        "tenon", uri=f"sqlite:///{folder}/catalog.db", warehouse=str(folder)
    ) as catalog:
        catalog.create_namespace("bronze")
        catalog.create_table("bronze.orders", table.schema).append(table)


def _through_pyiceberg(rows: Rows, folder: Path) -> digest.Digest:
    _write_iceberg(rows, folder)
    return digest.of_iceberg(folder, "bronze.orders")


def _through_duckdb(rows: Rows, folder: Path) -> digest.Digest:
    _write_iceberg(rows, folder)
    return digest.of_iceberg_by_duckdb(folder, "bronze.orders")


@pytest.fixture(scope="module")
def data(tmp_path_factory: pytest.TempPathFactory) -> Dataset:
    return Dataset(tmp_path_factory.mktemp("cache"), customers=50, orders=200)


@pytest.mark.parametrize(
    "through", [_through_jsonl, _through_parquet, _through_pyiceberg, _through_duckdb]
)
@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_a_race_accepts_only_the_expected_rows(
    data: Dataset, tmp_path: Path, through: Callable[[Rows, Path], digest.Digest], fault: str | None
) -> None:
    rows = FAULTS[fault](_join(data)) if fault else _join(data)[::-1]
    read = partial(through, rows, tmp_path)
    contender = Contender("fake", "", "", [sys.executable, "-c", ""], read)
    race = Race("", data.orders, [contender], Folder(tmp_path), data.expected())
    if fault:
        with pytest.raises(BenchError, match=r"is wrong|JSON parse error"):
            run(race, runs=1)
    else:
        run(race, runs=1)


@pytest.mark.parametrize("fault", [None, *FAULTS, *MESSAGE_FAULTS])
def test_only_the_expected_messages_match(data: Dataset, fault: str | None) -> None:
    rows = FAULTS[fault](_join(data)) if fault in FAULTS else _join(data)[::-1]
    messages = _messages(rows)
    if fault in MESSAGE_FAULTS:
        messages = [MESSAGE_FAULTS[fault](*message) for message in messages]
    assert _accepts(data, messages) == (fault is None)


@pytest.mark.parametrize("fault", [None, *FAULTS, "key changed"])
def test_only_the_expected_avro_matches(data: Dataset, fault: str | None) -> None:
    rows = FAULTS[fault](_join(data)) if fault in FAULTS else _join(data)[::-1]
    fields = FIELDS["orders"] | dict.fromkeys(["name", "tier"], ("null", "string"))
    fields |= {"id": "string"} if fault == "number as text" else {}
    fields |= {"extra": "int"} if fault == "extra column" else {}
    schema = record("joined", fields)
    registry = SchemaRegistryClient.new_client({"url": "mock://"})
    frame = FRAME.pack(0, registry.register_schema("joined-value", Schema(schema, "AVRO")))
    keys = [f"{'0' * (fault == 'key changed')}{row['customer_id']}" for row in rows]
    values = [frame + _avro(schema, row) for row in rows]
    halves = (slice(100), slice(100, None))
    found = Avro(registry).read((pa.array(keys[half]), pa.array(values[half])) for half in halves)
    assert (found == data.expected_records()) == (fault is None)


def test_a_failed_command_stops_the_race(data: Dataset, tmp_path: Path) -> None:
    contender = Contender("fake", "", "", [sys.executable, "-c", "raise SystemExit('oh')"], None)
    with pytest.raises(BenchError, match=r"fake failed: .*\noh"):
        run(Race("", 0, [contender], Folder(tmp_path), data.expected()), runs=1)
