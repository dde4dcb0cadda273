"""Flink's and Iceberg's readers of Debezium envelopes: the program in `envelope_readers/`."""

import json
import subprocess
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from . import java
from .server import START_SECONDS

SOURCES = Path(__file__).parent / "envelope_readers"


class Reading(NamedTuple):
    """What each reader made of one message. A string is the exception that it threw."""

    flink: list[list[str | None]] | str
    """Rows: the kind, such as `-U`, and then each column as text."""
    iceberg: list[dict[str, Any]] | str
    """Records, each with the transform's `_cdc` member."""


def install() -> str:
    """The class path."""
    return java.build("Flink's and Iceberg's envelope readers", SOURCES)


def read(row_type: str, messages: Iterable[tuple[bytes | None, bytes | None]]) -> list[Reading]:
    """`row_type` is Flink's, such as `ROW<id BIGINT>`. A message is a key and a value."""
    texts = [[None if part is None else part.decode() for part in pair] for pair in messages]
    done = subprocess.run(
        ["java", *java.QUICK_START, f"--class-path={install()}", "Readers", row_type],
        input=json.dumps(texts),
        capture_output=True,
        encoding="utf-8",
        timeout=START_SECONDS,
        check=False,
    )
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return [Reading(**answer) for answer in json.loads(done.stdout, parse_float=Decimal)]
