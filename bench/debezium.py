"""Enters the Java peer of `peers/debezium` as a contender."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from pyiceberg.manifest import ManifestContent

from bench import digest, maven, peers, warehouse
from bench.postgres_shop import PostgresShop
from bench.race import Contender, Setup
from bench.shop import COMMIT_SECONDS, Shop

NAME = "debezium"
TABLE = "bronze.debezium"
HEAP_MIB = 1024

TUNING = {
    "max.batch.size": 8192,
    "max.queue.size": 32768,
    "poll.interval.ms": 10,
    "snapshot.max.threads": os.cpu_count() or 1,
    "tombstones.on.delete": "false",
    "extended.headers.enabled": "false",
    "statistics.metrics.enabled": "false",
    # The consumer marks a batch only after Iceberg's commit, and that offset is to be stored.
    "offset.flush.interval.ms": 0,
}
# Without a fetch size, MySQL's driver streams the rows, as Debezium's manual advises.
MYSQL_TUNING = {"snapshot.locking.mode": "none", "include.schema.changes": "false"}
POSTGRES_TUNING = {"plugin.name": "pgoutput", "snapshot.fetch.size": 10240}


def contender(setup: Setup, shop: Shop | PostgresShop, events: int) -> Contender:
    """It copies the orders, or resumes from the offsets in the output, and stops after `events`."""
    built = maven.build(Path(peers.__file__).with_name(NAME), setup.cache)
    if isinstance(shop, Shop):
        tuning, source = TUNING | MYSQL_TUNING, _mysql(shop, setup.output)
    else:
        tuning, source = TUNING | POSTGRES_TUNING, _postgres(shop)
    wiring = {
        "name": "bench",
        "topic.prefix": "bench",
        "database.hostname": shop.host,
        "database.port": shop.port,
        "database.user": shop.user,
        "database.password": shop.password,
        "offset.storage.file.filename": setup.output / "offsets",
        # By default it retries for ever, and a broken run would hang.
        "errors.max.retries": 0,
        "join.warehouse": setup.output,
        "join.commit.interval.ms": COMMIT_SECONDS * 1000,
        "join.events": events,
    }
    # Left alone, the JVM grows towards a quarter of the machine's memory whatever it needs.
    jvm = ["-XX:+UseParallelGC", f"-Xmx{round(HEAP_MIB * max(1, setup.scale))}m"]
    command = [
        *maven.java(built, *jvm),
        "DebeziumJoin",
        *_arguments(wiring | source | tuning),
    ]
    settings = (
        "the embedded async engine with Connect records, a HashMap of the customers, and Iceberg "
        f"{maven.version(built, 'iceberg-core')}'s Java writer (Parquet, zstd, a JDBC catalog on "
        "SQLite). It appends the snapshot in one commit, and upserts changes by equality deletes "
        f"every {COMMIT_SECONDS} s; at least once, no compaction, no fsync. It is told how many "
        f"events to wait for; `{' '.join(jvm)}`; `{' '.join(_arguments(tuning))}`; includes the "
        "JVM's start"
    )
    read = partial(_read, built, setup.output)
    return Contender(NAME, maven.version(built, "debezium-embedded"), settings, command, read)


def _read(built: Path, folder: Path) -> digest.Digest:
    table = warehouse.load(folder, TABLE)
    snapshot = table.current_snapshot()
    manifests = snapshot.manifests(table.io) if snapshot else []
    if all(manifest.content == ManifestContent.DATA for manifest in manifests):
        return digest.of_iceberg(folder, TABLE)
    # pyiceberg refuses equality deletes, and DuckDB compares each of them with every row.
    with tempfile.TemporaryDirectory() as scratch:
        rows = Path(scratch) / "rows.parquet"
        java = maven.java(built, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error")
        subprocess.run([*java, "Export", folder, rows], check=True)
        # Iceberg's writer escapes the dots in the file's own names.
        return digest.of_parquet(rows, names=table.schema().column_names)


def _mysql(shop: Shop, state: Path) -> dict[str, object]:
    return {
        "connector.class": "io.debezium.connector.mysql.MySqlConnector",
        "database.server.id": 2,
        "database.ssl.mode": "disabled",
        "driver.allowPublicKeyRetrieval": "true",
        "database.include.list": "shop",
        "table.include.list": "shop.orders",
        "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
        "schema.history.internal.file.filename": state / "schema-history",
        "join.customers.url": f"jdbc:mysql://{shop.host}:{shop.port}/shop"
        "?sslMode=DISABLED&allowPublicKeyRetrieval=true",
    }


def _postgres(shop: PostgresShop) -> dict[str, object]:
    return {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.dbname": "shop",
        "database.sslmode": "disable",
        "table.include.list": "public.orders",
        "publication.autocreate.mode": "filtered",
        "join.customers.url": f"jdbc:postgresql://{shop.host}:{shop.port}/shop?sslmode=disable",
    }


def _arguments(properties: dict[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in properties.items()]
