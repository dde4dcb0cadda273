"""A MySQL server whose `shop` database holds a dataset."""

import hashlib
import math
import os
import shutil
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.cache import cached, remove
from bench.data import Dataset
from testbed.mysql import MySql, program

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


class Shop(MySql):
    """Runs on a private copy of a data folder that is loaded once."""

    def __init__(self, data: Dataset) -> None:
        pool_gib = max(2, math.ceil((data.orders + data.customers) * POOL_BYTES_A_ROW / (1 << 30)))
        # TLS is off so that clients with different defaults do the same work.
        self.tuning = (f"--innodb-buffer-pool-size={pool_gib}G", "--tls-version=")
        # The logs of a cached folder may be of any age.
        super().__init__(*self.tuning, "--binlog-expire-logs-seconds=0")
        self.data = data

    def prepare(self) -> None:
        self.bin = program().locate().parent
        self._image = cached(self.data.folder / f"mysql-{_tag(self.bin, TABLES)}", self._load)
        shutil.copytree(self._image, self.folder, dirs_exist_ok=True)
        os.sync()

    def advance(self, recipe: object, change: Callable[[], None]) -> None:
        """Makes a change, or takes the data and logs that the same `recipe` left before.

        Whatever was logged until now must be the same each time, for positions to carry over.
        """

        def make(image: Path) -> None:
            change()
            _put_aside(self, image)

        # A position holds the server's identity, which is new with each loaded folder.
        tag = _tag(self.execute("SELECT @@gtid_executed, @@server_uuid"), recipe)
        image = cached(self._image.with_name(f"{self._image.name}-{tag}"), make)
        self.stop()
        remove(self.folder / "data")
        shutil.copytree(image, self.folder, dirs_exist_ok=True)
        self.start()

    def allow_following(self) -> None:
        self.execute(f"GRANT LOCK TABLES ON shop.* TO {self.user}")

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

    def _load(self, image: Path) -> None:
        with MySql(*self.options, "--local-infile=ON", "--innodb-doublewrite=OFF") as server:
            server.execute("CREATE DATABASE shop")
            server.execute("ALTER INSTANCE DISABLE INNODB REDO_LOG")
            for table, rows in (("customers", self.data.customers), ("orders", self.data.orders)):
                server.execute(f"CREATE TABLE shop.{table} ({TABLES[table]})")
                self.data.file(table, "parquet")
                load = partial(self._load_part, server, table)
                with ThreadPoolExecutor(os.cpu_count()) as pool:
                    list(pool.map(load, range(1, rows + 1, ROWS_A_LOAD)))
            server.execute("ALTER INSTANCE ENABLE INNODB REDO_LOG")
            _put_aside(server, image)

    def _load_part(self, server: MySql, table: str, first: int) -> None:
        part = server.folder / f"{table}-{first}.tsv"
        self.data.write_part(table, range(first, first + ROWS_A_LOAD), part)
        with server.connect("shop") as connection, connection.cursor() as cursor:
            cursor.execute("SET sql_log_bin = 0")
            cursor.execute(f"LOAD DATA LOCAL INFILE %s INTO TABLE {table}", [str(part)])
        remove(part)


def _put_aside(server: MySql, image: Path) -> None:
    # A clean shutdown spares every copy a crash recovery.
    server.stop_signal = signal.SIGTERM
    server.stop()
    del server.stop_signal
    image.mkdir()
    for name in ("data", "init.sql"):
        shutil.move(server.folder / name, image)


def _tag(*recipe: object) -> str:
    return hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]
