"""The workloads by name. Each prepares its input and servers, yields a race, and cleans up."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from bench.race import Race, Setup
from bench.workloads import changes, files, query, searches, snapshot, topics, window


@dataclass(frozen=True)
class Workload:
    prepare: Callable[[Setup], AbstractContextManager[Race]]
    contenders: tuple[str, ...]
    """Their names, which are needed before any server is started."""
    by_default: bool = True


WORKLOADS = {
    "snapshot-mysql": Workload(snapshot.from_mysql, snapshot.MYSQL_CONTENDERS),
    "snapshot-postgres": Workload(snapshot.from_postgres, snapshot.POSTGRES_CONTENDERS),
    "changes": Workload(changes.prepare, changes.CONTENDERS),
    "query-copy": Workload(query.first_copy, query.COPY_CONTENDERS, by_default=False),
    "query-changes": Workload(query.changes, query.CHANGES_CONTENDERS, by_default=False),
    "topics": Workload(topics.in_json, topics.CONTENDERS),
    "avro": Workload(topics.in_avro, topics.CONTENDERS),
    "window": Workload(window.prepare, window.CONTENDERS, by_default=False),
    "asof": Workload(searches.as_of, searches.CONTENDERS, by_default=False),
    "range": Workload(searches.by_range, searches.CONTENDERS, by_default=False),
    "network": Workload(searches.by_network, searches.NETWORK_CONTENDERS, by_default=False),
    "files-jsonl": Workload(partial(files.to_disk, extension="jsonl"), files.CONTENDERS),
    "files-tmpfs": Workload(files.to_tmpfs, files.CONTENDERS),
    "files-parquet": Workload(partial(files.to_disk, extension="parquet"), files.CONTENDERS),
}
