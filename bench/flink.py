"""Enters Flink SQL, by way of `peers/flink`, as a contender on TPC-H."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from pyiceberg.manifest import DataFileContent

from bench import digest, maven, peers, warehouse
from bench.race import Contender, Setup
from bench.tpch import TABLES, TpchMySql

HEAP, ROCKSDB = "flink-heap", "flink-rocksdb"
CONTENDERS = (HEAP, ROCKSDB)
NAMESPACE = "gold"
HEAP_MIB = 2048
STATE_MIB_A_SCALE = 10240
"""With less, a job that has its state on the heap ends up mostly collecting garbage."""
OPENED = ("java.lang", "java.nio", "java.util")

TUNING = {
    # Each source, join and sink has a thread of its own even so. One of each keeps a key's changes
    # in order, which spares the job a further copy of the result in its state. Mini-batches would
    # break that order.
    "parallelism.default": 1,
    "table.exec.sink.upsert-materialize": "NONE",
    "execution.checkpointing.interval": "5min",
    "execution.checkpointing.min-pause": "5min",
    "pipeline.object-reuse": "true",
}
BACKENDS = {
    HEAP: {"state.backend.type": "hashmap"},
    ROCKSDB: {
        "state.backend.type": "rocksdb",
        "execution.checkpointing.incremental": "true",
        "taskmanager.memory.managed.size": "2g",
    },
}
SOURCE_TUNING = {
    "scan.incremental.snapshot.chunk.size": 65536,
    "scan.snapshot.fetch.size": 8192,
    "debezium.max.batch.size": 8192,
    "debezium.max.queue.size": 32768,
    "debezium.poll.interval.ms": 10,
}
LISTENERS = ("jobmanager.bind-host", "taskmanager.bind-host", "rest.bind-address")


def contender(
    name: str, setup: Setup, server: TpchMySql, columns: str, query: str, rows: int
) -> Contender:
    """It copies the tables, or resumes from the savepoint in the output, and stops after `rows`.

    An update counts as two rows. `columns` are those of the query's result.
    """
    built = maven.build(Path(peers.__file__).with_name("flink"), setup.cache)
    table = f"{NAMESPACE}.{name.replace('-', '_')}"
    script = setup.folder / f"{name}.sql"
    script.parent.mkdir(parents=True, exist_ok=True)
    statements = [*_sources(server), *_sink(setup.output, table, columns)]
    script.write_text(";\n".join([*statements, f"INSERT INTO tenon.{table} {query}"]))
    state = setup.output / f"{name}-state"
    tuning = TUNING | BACKENDS[name]
    wiring = dict.fromkeys(LISTENERS, server.host) | {
        "execution.checkpointing.dir": state.as_uri(),
        # By default it restarts for ever, and a broken run would hang.
        "restart-strategy.type": "none",
    }
    jvm = ["-XX:+UseParallelGC", *_memory(name, setup.scale)]
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
    command: list[str | Path] = [*maven.java(built, *jvm, *opens), "SqlJob", script, state]
    command += [str(rows), *_arguments(wiring | tuning)]
    settings = (
        f"SQL in one JVM, with Flink CDC {maven.version(built, 'flink-sql-connector-mysql-cdc')} "
        f"and the sink of Iceberg {maven.version(built, 'iceberg-flink-runtime-1.20')} (Parquet, "
        "zstd, equality deletes, a JDBC catalog on SQLite); exactly once, no compaction. It is "
        "told how many rows to wait for, and stops with a savepoint; "
        f"`{' '.join(jvm)}`; `{' '.join(_arguments(tuning | SOURCE_TUNING))}`; includes the JVM's "
        "start"
    )
    read = partial(_read, setup.output, table)
    return Contender(name, maven.version(built, "flink-runtime"), settings, command, read)


def _memory(name: str, scale: float) -> list[str]:
    if name == ROCKSDB:
        return [f"-Xmx{HEAP_MIB}m"]
    return ["-XX:NewRatio=5", f"-Xmx{HEAP_MIB + round(STATE_MIB_A_SCALE * scale)}m"]


def _sources(server: TpchMySql) -> list[str]:
    shared = SOURCE_TUNING | {
        "connector": "mysql-cdc",
        "hostname": server.host,
        "port": server.port,
        "username": server.user,
        "password": server.password,
        "database-name": server.database,
        "jdbc.properties.useSSL": "false",
        "jdbc.properties.allowPublicKeyRetrieval": "true",
    }
    statements = []
    for number, (name, table) in enumerate(TABLES.items(), start=1):
        own = {"table-name": name, "server-id": f"{number}00-{number}99"}
        statements.append(
            f"CREATE TABLE {name} ({table.definition} NOT ENFORCED) {_with(shared | own)}"
        )
    return statements


def _sink(folder: Path, table: str, columns: str) -> list[str]:
    catalog: dict[str, object] = {
        "type": "iceberg",
        "catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
        "uri": f"jdbc:sqlite:{folder}/catalog.db",
        "warehouse": folder,
        "jdbc.schema-version": "V1",
    }
    # The join retracts each old row itself, so `write.upsert.enabled` would only add deletes.
    key = f"PRIMARY KEY ({TABLES['lineitem'].key}) NOT ENFORCED"
    return [
        f"CREATE CATALOG tenon {_with(catalog)}",
        f"CREATE DATABASE IF NOT EXISTS tenon.{NAMESPACE}",
        f"CREATE TABLE IF NOT EXISTS tenon.{table} ({columns}, {key})",
    ]


def _read(folder: Path, name: str) -> digest.Digest:
    """Applies the deletes as Iceberg's specification says, in joins.

    pyiceberg refuses equality deletes, and DuckDB compares each of them with every row.
    """
    table = warehouse.load(folder, name)
    snapshot = table.current_snapshot()
    files: defaultdict[DataFileContent, list[str]] = defaultdict(list)
    for manifest in snapshot.manifests(table.io) if snapshot else []:
        for entry in manifest.fetch_manifest_entry(table.io):
            path = entry.data_file.file_path
            files[entry.data_file.content].append(
                f"SELECT *, '{path}' AS file, {entry.sequence_number} AS sequence, "
                f"file_row_number AS place FROM read_parquet('{path}')"
            )
    data, by_place, by_key = (
        " UNION ALL ".join(files[content])
        for content in (
            DataFileContent.DATA,
            DataFileContent.POSITION_DELETES,
            DataFileContent.EQUALITY_DELETES,
        )
    )
    query = f"SELECT {', '.join(table.schema().column_names)} FROM ({data}) AS d"
    if by_place:
        query += f" ANTI JOIN ({by_place}) AS p ON p.file_path = d.file AND p.pos = d.place"
    if by_key:
        same = " AND ".join(f"e.{key} = d.{key}" for key in TABLES["lineitem"].key.split(", "))
        query += f" ANTI JOIN ({by_key}) AS e ON {same} AND e.sequence > d.sequence"
    return digest.of_query(query)


def _with(options: dict[str, object]) -> str:
    return "WITH (" + ", ".join(f"'{key}' = '{value}'" for key, value in options.items()) + ")"


def _arguments(options: dict[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in options.items()]
