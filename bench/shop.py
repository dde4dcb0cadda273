"""A MySQL server whose `shop` database holds a dataset."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.cache import remove
from bench.data import Dataset
from bench.loaded_mysql import LoadedMySql
from testbed.mysql import MySql

TABLES = {
    "customers": "id BIGINT PRIMARY KEY, name VARCHAR(100) NOT NULL, tier VARCHAR(16) NOT NULL",
    "orders": """id BIGINT PRIMARY KEY, customer_id BIGINT NOT NULL, product_id INT NOT NULL,
        amount DECIMAL(12, 2) NOT NULL, status VARCHAR(16) NOT NULL, note VARCHAR(255),
        created_at DATETIME(6) NOT NULL""",
}
POOL_BYTES_A_ROW = 160
ROWS_A_LOAD = 1_000_000
COMMIT_SECONDS = 10
"""Tenon's default."""

SPEC = """\
pipeline: bench
source: {{kind: {kind}, uri: "{uri}"}}
sink: {{type: iceberg, uri: out, commitInterval: {interval}, maintenance: {maintenance}}}
tables:
  - source: {source}
    target: {target}
    partitionBy: [{partitions}]
    enrich:
      - table: customers
        source: {reference}
        on: {{customer_id: id}}
        select: [name, tier]
        joinType: left
        onChange: {on_change}
"""


def query_reference(uri: str) -> str:
    return f'{{uri: "{uri}", query: "SELECT id, name, tier FROM customers"}}'


class Shop(LoadedMySql):
    database = "shop"

    def __init__(self, data: Dataset) -> None:
        super().__init__(data.folder, TABLES, (data.orders + data.customers) * POOL_BYTES_A_ROW)
        self.data = data

    def warm(self) -> None:
        """Pulls both tables into the buffer pool, so that the first contender does not pay."""
        for table in TABLES:
            self.execute(f"SELECT sum(id) FROM shop.{table}")

    def client(self, statements: str, *flags: str) -> list[str | Path]:
        """The command with which the stock client runs `statements`."""
        return [
            self.bin / "mysql",
            "--no-defaults",
            *flags,
            f"--host={self.host}",
            f"--port={self.port}",
            f"--user={self.user}",
            f"--password={self.password}",
            "--get-server-public-key",
            "--default-character-set=utf8mb4",
            f"--execute={statements}",
        ]

    def spec(
        self,
        target: str,
        follows: bool = False,
        repairs: bool = False,
        interval: str = f"{COMMIT_SECONDS}s",
        partition: str | None = None,
        maintains: bool = True,
    ) -> str:
        """Upserts the orders, joined to the customers, into the embedded catalog."""
        uri = self.uri("shop")
        return SPEC.format(
            kind="mysql",
            uri=uri,
            source="shop.orders",
            target=target,
            interval=interval,
            maintenance=str(maintains).lower(),
            partitions=f'"{partition}"' if partition else "",
            reference="{follow: shop.customers}" if follows else query_reference(uri),
            on_change="repair" if repairs else "ignore",
        )

    def load(self, server: MySql) -> None:
        for table, rows in (("customers", self.data.customers), ("orders", self.data.orders)):
            server.execute(f"CREATE TABLE shop.{table} ({TABLES[table]})")
            self.data.file(table, "parquet")
            load = partial(self._load_part, server, table)
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(load, range(1, rows + 1, ROWS_A_LOAD)))

    def _load_part(self, server: MySql, table: str, first: int) -> None:
        part = server.folder / f"{table}-{first}.tsv"
        self.data.write_part(table, range(first, first + ROWS_A_LOAD), part)
        with server.connect("shop") as connection, connection.cursor() as cursor:
            cursor.execute("SET sql_log_bin = 0")
            cursor.execute(f"LOAD DATA LOCAL INFILE %s INTO TABLE {table}", [str(part)])
        remove(part)
