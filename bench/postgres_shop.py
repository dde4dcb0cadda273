"""A Postgres server whose `shop` database holds a dataset."""

import os
import sys
from dataclasses import dataclass

from bench.data import Dataset
from bench.output import Folder
from bench.shop import COMMIT_SECONDS, SPEC, TABLES, query_reference
from testbed import Postgres

SETTINGS = ("shared_buffers=2GB", "max_wal_size=8GB", "autovacuum=off")
BLOCK_BYTES = 1 << 20
WAIT_MS = 10_000


class PostgresShop(Postgres):
    def __init__(self) -> None:
        super().__init__(*SETTINGS)

    def load(self, data: Dataset) -> None:
        """Leaves the tables frozen, analysed and in the shared buffers, so no contender pays."""
        print(f"loading {data} into Postgres", file=sys.stderr)
        self.execute("CREATE DATABASE shop")
        with self.connect("shop") as connection, connection.cursor() as cursor:
            cursor.execute("CREATE EXTENSION pg_prewarm")
            for table, columns in TABLES.items():
                with connection.transaction(), data.file(table, "tsv").open("rb") as rows:
                    cursor.execute(f"CREATE TABLE {table} ({_translated(columns)})")
                    with cursor.copy(f"COPY {table} FROM STDIN (FREEZE)") as copy:
                        while block := rows.read(BLOCK_BYTES):
                            copy.write(block)
                cursor.execute(f"ALTER TABLE {table} ADD PRIMARY KEY (id), REPLICA IDENTITY FULL")
                cursor.execute(f"ANALYZE {table}")
                cursor.execute(f"SELECT pg_prewarm('{table}'), pg_prewarm('{table}_pkey')")
            cursor.execute("CHECKPOINT")
        os.sync()

    def spec(self, target: str) -> str:
        """Upserts the orders, joined to the customers, into the embedded catalog."""
        uri = self.uri("shop")
        return SPEC.format(
            kind="postgres",
            uri=uri,
            source="public.orders",
            target=target,
            interval=f"{COMMIT_SECONDS}s",
            maintenance="true",
            partitions="",
            reference=query_reference(uri),
            on_change="ignore",
        )

    def forget_readers(self) -> None:
        """Drops every slot and publication."""
        self.execute(
            rf"""
            SELECT pg_terminate_backend(active_pid, {WAIT_MS}) FROM pg_replication_slots;
            SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;
            SELECT format('DROP PUBLICATION %I', pubname) FROM pg_publication \gexec
            """,
            "shop",
        )


@dataclass(frozen=True)
class FolderAndSlots(Folder):
    """A run also leaves a slot and a publication, which the next must make afresh."""

    shop: PostgresShop

    def reset(self) -> None:
        super().reset()
        self.shop.forget_readers()

    @property
    def reset_by_hand(self) -> str:
        return f"{super().reset_by_hand} and drop the slots of {self.shop.uri('shop')}"


def _translated(columns: str) -> str:
    # An index is built faster after its rows are in.
    return columns.replace("DATETIME", "TIMESTAMP").replace(" PRIMARY KEY", "")
