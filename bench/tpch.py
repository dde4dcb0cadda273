"""Five tables of TPC-H, as files, in DuckDB and in MySQL. Its specification fixes the seeds."""

import importlib.metadata
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from bench.cache import cached, remove
from bench.loaded_mysql import LoadedMySql
from testbed.mysql import MySql

GENERATOR = "tpchgen-cli"
POOL_BYTES_A_SCALE = 3 << 30


@dataclass(frozen=True)
class Table:
    key: str
    columns: str
    """In types that MySQL, DuckDB and Flink all know."""

    @property
    def definition(self) -> str:
        return f"{self.columns}, PRIMARY KEY ({self.key})"


TABLES = {
    "lineitem": Table(
        "l_orderkey, l_linenumber",
        """l_orderkey BIGINT, l_partkey BIGINT, l_suppkey BIGINT, l_linenumber INT,
        l_quantity DECIMAL(15, 2), l_extendedprice DECIMAL(15, 2), l_discount DECIMAL(15, 2),
        l_tax DECIMAL(15, 2), l_returnflag CHAR(1), l_linestatus CHAR(1), l_shipdate DATE,
        l_commitdate DATE, l_receiptdate DATE, l_shipinstruct CHAR(25), l_shipmode CHAR(10),
        l_comment VARCHAR(44)""",
    ),
    "orders": Table(
        "o_orderkey",
        """o_orderkey BIGINT, o_custkey BIGINT, o_orderstatus CHAR(1), o_totalprice DECIMAL(15, 2),
        o_orderdate DATE, o_orderpriority CHAR(15), o_clerk CHAR(15), o_shippriority INT,
        o_comment VARCHAR(79)""",
    ),
    "customer": Table(
        "c_custkey",
        """c_custkey BIGINT, c_name VARCHAR(25), c_address VARCHAR(40), c_nationkey BIGINT,
        c_phone CHAR(15), c_acctbal DECIMAL(15, 2), c_mktsegment CHAR(10),
        c_comment VARCHAR(117)""",
    ),
    "nation": Table(
        "n_nationkey",
        "n_nationkey BIGINT, n_name CHAR(25), n_regionkey BIGINT, n_comment VARCHAR(152)",
    ),
    "part": Table(
        "p_partkey",
        """p_partkey BIGINT, p_name VARCHAR(55), p_mfgr CHAR(25), p_brand CHAR(10),
        p_type VARCHAR(25), p_size INT, p_container CHAR(10), p_retailprice DECIMAL(15, 2),
        p_comment VARCHAR(23)""",
    ),
}
INDEX = "CREATE INDEX by_part ON lineitem (l_partkey)"
"""Repairs read `lineitem` by each of its lookup keys. The primary key serves `l_orderkey`."""


@dataclass(frozen=True)
class Tpch:
    cache: Path
    scale: float

    def __str__(self) -> str:
        return f"TPC-H at scale {self.scale:g}"

    @property
    def folder(self) -> Path:
        return self.cache / "data" / f"tpch-{self.scale:g}-{importlib.metadata.version(GENERATOR)}"

    def file(self, table: str) -> Path:
        return cached(self.folder / "parquet", self._generate) / f"{table}.parquet"

    def rows(self, table: str) -> int:
        with duckdb.connect() as db:
            [(count,)] = db.read_parquet(str(self.file(table))).count("*").fetchall()
        return int(count)

    @contextmanager
    def in_duckdb(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A private copy in memory."""
        with duckdb.connect() as db:
            for name, table in TABLES.items():
                db.execute(f"CREATE TABLE {name} ({table.columns})")
                db.read_parquet(str(self.file(name))).insert_into(name)
            yield db

    def _generate(self, folder: Path) -> None:
        options = [f"--scale-factor={self.scale}", f"--tables={','.join(TABLES)}", "--quiet"]
        subprocess.run([GENERATOR, "parquet", *options, f"--output-dir={folder}"], check=True)


class TpchMySql(LoadedMySql):
    database = "tpch"
    # Flink CDC 3.5 cannot read the log of 8.4.
    series = "8.0"

    def __init__(self, data: Tpch) -> None:
        super().__init__(data.folder, (TABLES, INDEX), round(POOL_BYTES_A_SCALE * data.scale))
        self.data = data

    def load(self, server: MySql) -> None:
        with server.connect(self.database) as connection, connection.cursor() as cursor:
            cursor.execute("SET sql_log_bin = 0")
            for name, table in TABLES.items():
                text = server.folder / f"{name}.tsv"
                with duckdb.connect() as db:
                    rows = db.read_parquet(str(self.data.file(name)))
                    rows.write_csv(str(text), sep="\t", header=False, quotechar="")
                cursor.execute(f"CREATE TABLE {name} ({table.definition})")
                cursor.execute(f"LOAD DATA LOCAL INFILE %s INTO TABLE {name}", [str(text)])
                remove(text)
            cursor.execute(INDEX)
            cursor.execute(f"ANALYZE TABLE {', '.join(TABLES)}")

    def warm(self) -> None:
        """Pulls every index into the buffer pool, so that the first contender does not pay."""
        for table, index in [*((name, "PRIMARY") for name in TABLES), ("lineitem", "by_part")]:
            key = TABLES[table].key.partition(",")[0]
            self.execute(f"SELECT sum({key}) FROM tpch.{table} FORCE INDEX (`{index}`)")
