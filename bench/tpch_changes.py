"""Changes to TPC-H, which MySQL takes in small transactions and DuckDB all at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import duckdb

from bench.tpch import TABLES, TpchMySql

TRANSACTIONS_A_SCALE = 10_000
STRIDE = 1_000_003
"""A prime, so that the changes visit a table's rows in a scattered order and none twice."""


@dataclass(frozen=True)
class Change:
    table: str
    rows: int
    """In each transaction."""
    statement: str
    """Up to its `WHERE`."""


CHANGES = (
    Change(
        "lineitem",
        54,
        """UPDATE lineitem
        SET l_discount = l_discount + 0.01, l_shipdate = l_shipdate + INTERVAL 7 DAY""",
    ),
    Change(
        "lineitem",
        27,
        """INSERT INTO lineitem SELECT l_orderkey, l_partkey, l_suppkey, l_linenumber + 10,
        l_quantity, l_extendedprice, l_discount, l_tax, l_returnflag, l_linestatus, l_shipdate,
        l_commitdate, l_receiptdate, l_shipinstruct, l_shipmode, l_comment FROM lineitem""",
    ),
    Change("lineitem", 9, "DELETE FROM lineitem"),
    Change("orders", 8, "UPDATE orders SET o_orderpriority = '0-ESCALATED'"),
    Change("customer", 1, "UPDATE customer SET c_nationkey = (c_nationkey + 1) % 25"),
    Change("part", 1, "UPDATE part SET p_brand = 'Brand#66'"),
)
A_TRANSACTION = sum(change.rows for change in CHANGES)
UPDATES_A_TRANSACTION = sum(each.rows for each in CHANGES if each.statement.startswith("UPDATE"))


def make_in_mysql(server: TpchMySql, transactions: int) -> None:
    with server.data.in_duckdb() as db:
        keys = [db.table(name).fetchall() for name in _choose_keys(db, transactions)]
    server.execute("FLUSH BINARY LOGS")
    with server.connect(server.database) as connection, connection.cursor() as cursor:
        for number in range(transactions):
            cursor.execute("BEGIN")
            for change, chosen in zip(CHANGES, keys, strict=True):
                some = chosen[number * change.rows : (number + 1) * change.rows]
                listed = cursor.mogrify("%s", [some])
                cursor.execute(f"{change.statement} WHERE ({TABLES[change.table].key}) IN {listed}")
            cursor.execute("COMMIT")


def make_in_duckdb(db: duckdb.DuckDBPyConnection, transactions: int) -> None:
    for change, name in zip(CHANGES, list(_choose_keys(db, transactions)), strict=True):
        db.execute(f"{change.statement} WHERE ({TABLES[change.table].key}) IN (FROM {name})")


def _choose_keys(db: duckdb.DuckDBPyConnection, transactions: int) -> Iterator[str]:
    """Makes a table of keys for each change, and yields its name."""
    taken = dict.fromkeys(TABLES, 0)
    for number, change in enumerate(CHANGES):
        key = TABLES[change.table].key
        [(rows,)] = db.table(change.table).count("*").fetchall()
        first = taken[change.table]
        taken[change.table] += change.rows * transactions
        db.execute(f"""
            CREATE TABLE keys_{number} AS
            WITH places AS (
                SELECT {key}, row_number() OVER (ORDER BY {key}) - 1 AS place FROM {change.table}
            )
            SELECT {key} FROM range({first}, {taken[change.table]}) AS turns(turn)
            JOIN places ON place = turn * {STRIDE} % {rows}
            ORDER BY turn
        """)
        yield f"keys_{number}"
