"""A MySQL server whose `shop` database holds a dataset."""

import hashlib
import shutil
import signal
from pathlib import Path

from bench.cache import cached, remove
from bench.data import Dataset
from testbed.mysql import MYSQLD, MySql

TABLES = {
    "customers": "id BIGINT PRIMARY KEY, name VARCHAR(100) NOT NULL, tier VARCHAR(16) NOT NULL",
    "orders": """id BIGINT PRIMARY KEY, customer_id BIGINT NOT NULL, product_id INT NOT NULL,
        amount DECIMAL(12, 2) NOT NULL, status VARCHAR(16) NOT NULL, note VARCHAR(255),
        created_at DATETIME(6) NOT NULL""",
}

# TLS is off so that clients with different defaults do the same work.
OPTIONS = ("--innodb-buffer-pool-size=2G", "--tls-version=")

SPEC = """\
pipeline: bench
source: {{kind: mysql, uri: "{uri}"}}
sink: {{type: iceberg, uri: out, commitInterval: {interval}}}
tables:
  - source: shop.orders
    target: {target}
    enrich:
      - table: customers
        source: {reference}
        on: {{customer_id: id}}
        select: [name, tier]
        joinType: left
        onChange: {on_change}
"""


class Shop(MySql):
    """Runs on a private copy of a data folder that is loaded once."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(*OPTIONS)
        self.data = data

    def prepare(self) -> None:
        self.bin = MYSQLD.locate().parent
        tag = hashlib.sha256(repr((self.bin, TABLES)).encode()).hexdigest()[:8]
        image = cached(self.data.folder / f"mysql-{tag}", self._load)
        shutil.copytree(image, self.folder, dirs_exist_ok=True)

    def allow_following(self) -> None:
        self.execute(f"GRANT LOCK TABLES ON shop.* TO {self.user}")

    def warm(self) -> None:
        """Pulls both tables into the buffer pool, so that the first contender does not pay."""
        for table in TABLES:
            self.execute(f"SELECT sum(id) FROM shop.{table}")

    def spec(
        self, target: str, follows: bool = False, repairs: bool = False, interval: str = "10s"
    ) -> str:
        """Upserts the orders, joined to the customers, into the embedded catalog."""
        uri = self.uri("shop")
        query = f'{{uri: "{uri}", query: "SELECT id, name, tier FROM customers"}}'
        return SPEC.format(
            uri=uri,
            target=target,
            interval=interval,
            reference="{follow: shop.customers}" if follows else query,
            on_change="repair" if repairs else "ignore",
        )

    def _load(self, image: Path) -> None:
        with MySql(*OPTIONS, "--local-infile=ON", "--innodb-doublewrite=OFF") as server:
            server.execute("CREATE DATABASE shop")
            for table, columns in TABLES.items():
                server.execute(f"CREATE TABLE shop.{table} ({columns})")
                rows = self.data.file(table, "tsv")
                with server.connect("shop") as connection, connection.cursor() as cursor:
                    cursor.execute("SET sql_log_bin = 0")
                    cursor.execute(f"LOAD DATA LOCAL INFILE %s INTO TABLE {table}", [str(rows)])
                remove(rows)
            # A clean shutdown spares every copy a crash recovery.
            server.stop_signal = signal.SIGTERM
            server.stop()
            shutil.copytree(server.folder, image, ignore=shutil.ignore_patterns("*.sock*", "*.log"))
