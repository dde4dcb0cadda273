"""Rows in a form that compares regardless of order, and the files that hold them."""

import csv
import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow.parquet

Row = tuple[Any, ...]
Record = dict[str, Any]


def ordered(rows: Iterable[Sequence[Any]]) -> list[Row]:
    """Sorted, with nulls first. Duplicates stay."""
    return sorted(map(tuple, rows), key=lambda row: [(v is not None, v) for v in row])


def pick(records: Iterable[Record], *columns: str) -> list[Row]:
    return [tuple(record[column] for column in columns) for record in records]


def by_id(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: record["id"])


def jsonl(*records: object) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def parse_jsonl(text: str) -> list[Record]:
    """Keeps every digit, and refuses a name that an object has twice."""

    def unique(members: list[tuple[str, Any]]) -> Record:
        assert len(dict(members)) == len(members), members
        return dict(members)

    lines = text.removesuffix("\n").split("\n") if text else []
    return [json.loads(line, parse_float=Decimal, object_pairs_hook=unique) for line in lines]


def read_file(path: Path) -> list[Record]:
    if path.suffix == ".parquet":
        return list(pyarrow.parquet.read_table(path).to_pylist())
    if path.suffix == ".jsonl":
        return parse_jsonl(path.read_text())
    with path.open(newline="") as lines:
        return list(csv.DictReader(lines, delimiter="\t" if path.suffix == ".tsv" else ","))


def read_parts(folder: Path, suffix: str) -> list[Record]:
    """The records of every visible file, in the order of the files' names."""
    parts = sorted(folder.rglob(f"[!._]*{suffix}"))
    return [record for part in parts for record in read_file(part)]
