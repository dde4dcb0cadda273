"""The workloads by name. Each prepares its input and servers, yields a race, and cleans up."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from bench.race import Race, Setup
from bench.workloads import changes, files, snapshot, topics

WORKLOADS: dict[str, Callable[[Setup], AbstractContextManager[Race]]] = {
    "snapshot": snapshot.prepare,
    "changes": changes.prepare,
    "topics": topics.prepare,
    "files-jsonl": partial(files.prepare, extension="jsonl"),
    "files-parquet": partial(files.prepare, extension="parquet"),
}
