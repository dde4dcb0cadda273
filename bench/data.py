"""Seeded customers and orders, generated once for each size and kept in the cache folder."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb

from bench import digest
from bench.cache import cached

CUSTOMERS = 1_000_000

VOCABULARY = {
    "given": """Ana Amara Björn Carlos Chen Chloé Daniel Dmitri Elena Emma Fatima Giulia Hannah
        Hiroshi Ibrahim Isabel James José Kwame Laura Liam Łucja Maria Mateo Mei Mohammed Noah
        Olivia Omar Priya Rahul Sarah Sofia Thomas Wei William Yuki Zainab""",
    "stems": """Ab Al And Bar Ben Black Car Dal Dav El Fer Gar Gold Gon Hal Har Iva Jan Kar Kov Lar
        Lind Mar Mor Mül Nak Nov O'Br Ok Pat Pet Ram Rod San Schu Sil Tan Van Wat Wil Yam Zim""",
    "links": "a an ar e el en er i in is o ol or u ur",
    "endings": "berg by da dez elli escu ez field ford ka ley man mura ov sen ski son stein ton",
    "words": """leave at the front back side door gate porch with neighbour reception please call
        ring knock before after delivery noon morning evening weekend only gift wrap no invoice
        fragile handle care do not bend urgent replacement for damaged item missing size colour
        customer asked to hold until Monday Friday second floor flat office locker code parcel box
        dog in garden thanks birthday order split shipment discount applied refund café "asap"
        """,
}

# Every value is a hash of its row and a stream number, so threads cannot change the data.
MACROS = """
CREATE MACRO draw(i, stream, n) AS (hash(i * 64 + stream) % n::UBIGINT)::BIGINT;
CREATE MACRO pick(i, stream, choices) AS choices[1 + draw(i, stream, len(choices))];
CREATE MACRO word(i, stream) AS pick(i, stream, getvariable('words'));
"""

CUSTOMERS_SQL = """
SELECT i AS id,
    pick(i, 0, getvariable('given')) || ' ' || pick(i, 1, getvariable('stems'))
        || pick(i, 2, getvariable('links')) || pick(i, 3, getvariable('endings')) AS name,
    CASE WHEN draw(i, 4, 100) < 60 THEN 'bronze' WHEN draw(i, 4, 100) < 85 THEN 'silver'
        WHEN draw(i, 4, 100) < 97 THEN 'gold' ELSE 'platinum' END AS tier
FROM range(1, {customers} + 1) AS ids(i)
"""

ORDERS_SQL = """
SELECT i AS id,
    1 + draw(i, 10, {customers}) + if(draw(i, 11, 100) < 5, {customers}, 0) AS customer_id,
    (1 + draw(i, 12, 1 + draw(i, 13, 50000)))::INTEGER AS product_id,
    ((99 + draw(i, 14, 1000 + draw(i, 15, 200000))) * 0.01)::DECIMAL(12, 2) AS amount,
    pick(i, 16, ['delivered', 'delivered', 'delivered', 'delivered', 'shipped', 'shipped',
        'paid', 'pending', 'cancelled', 'refunded']) AS status,
    CASE WHEN draw(i, 17, 100) >= 10 THEN concat_ws(' ',
        word(i, 20), word(i, 21), word(i, 22),
        if(draw(i, 18, 6) > 0, word(i, 23), NULL), if(draw(i, 18, 6) > 1, word(i, 24), NULL),
        if(draw(i, 18, 6) > 2, word(i, 25), NULL), if(draw(i, 18, 6) > 3, word(i, 26), NULL),
        'ref', hex(draw(i, 19, 4294967296))) END AS note,
    TIMESTAMP '2024-01-01' + to_microseconds(i * 5000000 + draw(i, 30, 5000000)) AS created_at
FROM range(1, {orders} + 1) AS ids(i)
"""

COPY_OPTIONS = {
    "parquet": "FORMAT parquet, COMPRESSION zstd",
    "jsonl": "FORMAT json",
    # What MySQL's LOAD DATA and Postgres's COPY read by default.
    "tsv": r"FORMAT csv, HEADER false, DELIMITER '\t', QUOTE '', ESCAPE '', NULLSTR '\N'",
}


@dataclass(frozen=True)
class Dataset:
    """`customers`, and `orders` of which 5% name no customer."""

    cache: Path
    customers: int
    orders: int

    @classmethod
    def scaled(
        cls, cache: Path, orders: int, scale: float, customers: int = CUSTOMERS
    ) -> "Dataset":
        return cls(cache, max(1, round(customers * scale)), max(1, round(orders * scale)))

    def __str__(self) -> str:
        return f"{self.orders:,} orders, {self.customers:,} customers"

    @property
    def folder(self) -> Path:
        tag = _tag(CUSTOMERS_SQL, ORDERS_SQL)
        return self.cache / "data" / f"{self.orders}-{self.customers}-{tag}"

    def generator(self, table: str) -> str:
        """The query that makes `table`, on a connection from `connect`."""
        template = {"customers": CUSTOMERS_SQL, "orders": ORDERS_SQL}[table]
        return template.format(customers=self.customers, orders=self.orders)

    def file(self, table: str, extension: str) -> Path:
        """The file that holds `table` in one of the formats of `COPY_OPTIONS`."""
        if extension == "parquet":
            query = self.generator(table)
        else:
            query = f"FROM {literal(self.file(table, 'parquet'))}"
        return cached(self.folder / f"{table}.{extension}", _writer(query, extension))

    def write_part(self, table: str, ids: range, path: Path) -> None:
        """Writes those rows in the format that the path's extension names."""
        query = f"FROM {self.sql(table)} WHERE id >= {ids.start} AND id < {ids.stop}"
        _writer(query, path.suffix.removeprefix("."))(path)

    def sql(self, table: str) -> str:
        """The table as DuckDB's FROM takes it."""
        return literal(self.file(table, "parquet"))

    def expected(self, orders: str | None = None, customers: str | None = None) -> digest.Digest:
        return digest.of_query(self.join(orders, customers))

    def join(self, orders: str | None = None, customers: str | None = None) -> str:
        """The left join that every contender must produce.

        A table that has changed since it was loaded is given as a query.
        """
        orders = orders or f"FROM {self.sql('orders')}"
        customers = customers or f"FROM {self.sql('customers')}"
        return f"""
            SELECT o.*, c.name AS "customers.name", c.tier AS "customers.tier"
            FROM ({orders}) o LEFT JOIN ({customers}) c ON o.customer_id = c.id
        """

    def expected_messages(self) -> digest.Digest:
        """The same join as keyed JSON objects. A match adds two members; a miss adds none."""
        return digest.of_query(f"""
            SELECT o.*, c.name, c.tier, o.customer_id::VARCHAR AS key,
                if(c.id IS NULL, 7, 9)::BIGINT AS members
            FROM {self.sql("orders")} o LEFT JOIN {self.sql("customers")} c ON o.customer_id = c.id
        """)

    def expected_records(self) -> digest.Digest:
        """The same join as keyed records. A miss adds nulls."""
        return digest.of_query(f"""
            SELECT o.*, c.name, c.tier, o.customer_id::VARCHAR AS key
            FROM {self.sql("orders")} o LEFT JOIN {self.sql("customers")} c ON o.customer_id = c.id
        """)


def connect() -> duckdb.DuckDBPyConnection:
    """A connection that has what the generators need."""
    db = duckdb.connect()
    db.execute(MACROS)
    for name, words in VOCABULARY.items():
        db.execute(f"SET VARIABLE {name} = ?", [words.split()])
    return db


def generated(cache: Path, query: str) -> Path:
    """A Parquet file with the rows of a query that may use the macros and the vocabulary."""
    tag = _tag(query)
    return cached(cache / "data" / f"{tag}.parquet", _writer(query, "parquet"))


def _tag(*queries: str) -> str:
    # DuckDB's hash may change between versions, and the data with it.
    recipe = repr((duckdb.__version__, VOCABULARY, MACROS, *queries))
    return hashlib.sha256(recipe.encode()).hexdigest()[:8]


def _writer(query: str, extension: str) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        with connect() as db:
            db.execute(f"COPY ({query}) TO {literal(path)} ({COPY_OPTIONS[extension]})")

    return write


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
