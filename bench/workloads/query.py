"""A query over five tables of TPC-H, kept in Iceberg: its first copy, then a backlog of changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from textwrap import indent

from bench import digest, flink, tenon, tpch_changes
from bench.output import Folder, Restored
from bench.race import Contender, Race, Setup, copy_first
from bench.tpch import TABLES, Tpch, TpchMySql

ENRICH = "tenon-enrich"
COPY_CONTENDERS = ("tenon", ENRICH, *flink.CONTENDERS)
CHANGES_CONTENDERS = ("tenon", *flink.CONTENDERS)
TARGET = "gold.sales"

SELECT = """\
SELECT l_orderkey, l_linenumber, l_shipdate, l_quantity,
  o_orderdate, o_orderpriority, c_name, c_mktsegment, n_name, p_brand, p_type,
  l_extendedprice * (1 - l_discount) AS revenue, {days} AS days_to_ship
FROM {tables}
WHERE l_shipdate <= DATE '1998-09-02'"""
COLUMNS = """l_orderkey BIGINT, l_linenumber INT, l_shipdate DATE, l_quantity DECIMAL(15, 2),
    o_orderdate DATE, o_orderpriority STRING, c_name STRING, c_mktsegment STRING, n_name STRING,
    p_brand STRING, p_type STRING, revenue DECIMAL(31, 4), days_to_ship INT"""
JOINS = """lineitem
JOIN orders ON o_orderkey = l_orderkey
JOIN customer ON c_custkey = o_custkey
JOIN nation ON n_nationkey = c_nationkey
JOIN part ON p_partkey = l_partkey"""
# Flink joins in the order written and keeps both sides of each join, so the small tables go first.
FLINK_JOINS = """customer
JOIN nation ON n_nationkey = c_nationkey
JOIN orders ON o_custkey = c_custkey
JOIN (SELECT * FROM lineitem JOIN part ON p_partkey = l_partkey) ON l_orderkey = o_orderkey"""
DUCKDB_DAYS = "(l_shipdate - o_orderdate)::INT"

SPEC = """\
pipeline: bench
source: {{kind: mysql, uri: "{uri}"}}
sink: {{type: iceberg, uri: out}}
tables:
  - target: {target}
"""
ENRICHED = """\
    source: tpch.lineitem
    columnFilter:
      [l_orderkey, l_partkey, l_linenumber, l_quantity, l_extendedprice, l_discount, l_shipdate]
    enrich:
"""
STEP = """\
      - table: {table}
        source: {{follow: tpch.{table}}}
        on: {{{on}}}
        select: [{columns}]
        as: {{{names}}}
        joinType: inner
        onChange: repair
"""
STEPS = (
    ("orders", "l_orderkey: o_orderkey", ("o_custkey", "o_orderdate", "o_orderpriority")),
    ("customer", "o_custkey: c_custkey", ("c_nationkey", "c_name", "c_mktsegment")),
    ("nation", "c_nationkey: n_nationkey", ("n_name",)),
    ("part", "l_partkey: p_partkey", ("p_brand", "p_type")),
)


@contextmanager
def first_copy(setup: Setup) -> Iterator[Race]:
    data = Tpch(setup.cache, setup.scale)
    expected = _expected(data, transactions=0)
    with TpchMySql(data) as server:
        server.allow_following()
        server.warm()
        contenders = [_tenon(setup, server), _enrich(setup, server)]
        contenders += _flink(setup, server, sum(map(data.rows, TABLES)))
        rows = data.rows("lineitem")
        description = (
            f"MySQL to Iceberg: the {rows:,} line items of {data}, joined to four tables. The "
            f"server (`{' '.join(server.tuning)}`, warm) is on loopback and shares the cores; its "
            "CPU and memory are not counted."
        )
        yield Race(description, rows, contenders, Folder(setup.output), expected)


@contextmanager
def changes(setup: Setup) -> Iterator[Race]:
    data = Tpch(setup.cache, setup.scale)
    transactions = max(1, round(tpch_changes.TRANSACTIONS_A_SCALE * setup.scale))
    count = transactions * tpch_changes.A_TRANSACTION
    expected = _expected(data, transactions)
    with TpchMySql(data) as server:
        server.allow_following()
        ours = [_tenon(setup, server)] if setup.enters("tenon") else []
        output = Restored(setup.output, setup.folder / "copied")
        copy_first(ours + _flink(setup, server, sum(map(data.rows, TABLES))), output)
        tpch_changes.make_in_mysql(server, transactions)
        server.settle()
        server.warm()
        updates = transactions * tpch_changes.UPDATES_A_TRANSACTION
        description = (
            f"MySQL's log to Iceberg: {count:,} changes in {transactions:,} transactions, a tenth "
            f"of them to the references, after a copy of {data}."
        )
        contenders = ours + _flink(setup, server, count + updates)
        yield Race(description, count, contenders, output, expected)


def _expected(data: Tpch, transactions: int) -> digest.Digest:
    with data.in_duckdb() as db:
        if transactions:
            tpch_changes.make_in_duckdb(db, transactions)
        db.execute(f"CREATE TABLE expected ({COLUMNS})")
        db.execute(f"INSERT INTO expected {SELECT.format(days=DUCKDB_DAYS, tables=JOINS)}")
        return digest.of_relation(db.table("expected"))


def _spec(server: TpchMySql) -> str:
    return SPEC.format(uri=server.uri(server.database), target=TARGET)


def _tenon(setup: Setup, server: TpchMySql) -> Contender:
    query = SELECT.format(days="DATEDIFF(l_shipdate, o_orderdate)", tables=JOINS)
    spec = f"{_spec(server)}    query: |\n{indent(query, ' ' * 6)}\n"
    read = partial(digest.of_iceberg, setup.output, TARGET)
    return tenon.contender(setup, spec, "`query`, with defaults, into the embedded catalog", read)


def _enrich(setup: Setup, server: TpchMySql) -> Contender:
    spec = _spec(server) + ENRICHED
    for table, on, columns in STEPS:
        names = ", ".join(f"{table}.{column}: {column}" for column in columns)
        spec += STEP.format(table=table, on=on, columns=", ".join(columns), names=names)
    settings = (
        "the same joins as `enrich`, with `follow` and `repair`. It writes the inputs of the "
        "filter and the expressions, and the check applies those"
    )
    rest = SELECT.format(days=DUCKDB_DAYS, tables="landed")
    typed = f"SELECT * REPLACE (revenue::DECIMAL(31, 4) AS revenue) FROM ({rest})"
    read = partial(digest.of_iceberg_through, setup.output, TARGET, typed)
    return tenon.contender(setup, spec, settings, read, ENRICH)


def _flink(setup: Setup, server: TpchMySql, rows: int) -> list[Contender]:
    query = SELECT.format(days="TIMESTAMPDIFF(DAY, o_orderdate, l_shipdate)", tables=FLINK_JOINS)
    return [
        flink.contender(name, setup, server, COLUMNS, query, rows)
        for name in filter(setup.enters, flink.CONTENDERS)
    ]
