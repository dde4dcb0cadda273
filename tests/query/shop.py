"""A shop in a database, whose own answer to a query is what a target must hold."""

from collections.abc import Mapping
from functools import partial

from following.network import Source
from kafka.cluster import Cluster
from support import specs
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Run
from support.specs import Spec

Queries = Mapping[str, str]
"""By target."""

ORDER_COLUMNS = (
    "id INT PRIMARY KEY, customer_id INT, sku VARCHAR(9), quantity INT, status VARCHAR(20)"
)
CUSTOMER_COLUMNS = "id INT PRIMARY KEY, name VARCHAR(20), email VARCHAR(40), region_id INT"

WITH_CUSTOMER = "FROM orders o LEFT JOIN customers c ON c.id = o.customer_id"
IN_PLACE = f"SELECT o.id, o.customer_id, c.name {WITH_CUSTOMER}"
"""The target has what a repair needs."""
SALES = """SELECT o.id, c.name AS customer, md5(c.email) AS who, o.quantity * p.price AS total
FROM orders o
JOIN customers c ON c.id = o.customer_id
LEFT JOIN prices p USING (sku)
WHERE o.status <> 'test'"""
"""A repair must read the orders again."""

CHANGES = (
    "INSERT INTO orders VALUES (6, 2, 'lamp', 4, 'new')",
    "UPDATE orders SET status = 'test' WHERE id = 2",
    "UPDATE orders SET status = 'paid' WHERE id = 4",
    "DELETE FROM orders WHERE id = 5",
    "UPDATE customers SET name = 'Ada L', email = 'al@example.com' WHERE id = 1",
    "INSERT INTO customers VALUES (9, 'Ivy', NULL, 2)",
    "UPDATE prices SET price = 21.25 WHERE sku = 'lamp'",
)


def entry(target: str, query: str | Spec, **settings: object) -> Spec:
    return {"target": target, "query": query} | settings


class Shop:
    def __init__(self, source: Source, lake: Lake) -> None:
        self.source = source
        self.lake = lake
        self.is_postgres = isinstance(source, PgDatabase)
        self.run = source.run
        source.create("regions", "id INT PRIMARY KEY, name VARCHAR(20)", (1, "north"), (2, "south"))
        source.create(
            "customers",
            CUSTOMER_COLUMNS,
            (1, "Ada", "ada@example.com", 1),
            (2, "Bo", "bo@example.com", 2),
            (3, "Cy", None, None),
        )
        prices = ("lamp", "19.99"), ("rug", "120.50")
        source.create("prices", "sku VARCHAR(9) PRIMARY KEY, price DECIMAL(8, 2)", *prices)
        source.create(
            "orders",
            ORDER_COLUMNS,
            (1, 1, "lamp", 2, "paid"),
            (2, 2, "rug", 1, "new"),
            (3, 9, "lamp", 3, "paid"),
            (4, 1, "vase", 5, "test"),
            (5, None, "rug", 1, "new"),
        )

    def spec(self, *tables: Spec, sink: Spec | None = None, **top: object) -> Spec:
        """In Postgres, it is left to Tenon to publish the tables that the queries name."""
        if isinstance(self.source, PgDatabase):
            self.source.allow_publishing()
        source = {"kind": "postgres" if self.is_postgres else "mysql", "uri": self.source.uri}
        spec = specs.pipeline(source, sink or self.lake.sink, *tables)
        return spec | {"pipeline": self.source.name} | top

    def keeping(self, queries: Queries, **top: object) -> Spec:
        return self.spec(*(entry(*pair) for pair in queries.items()), **top)

    def into(self, kafka: Cluster, *tables: Spec, **sink: object) -> Spec:
        return kafka.named(self.spec(*tables, sink=kafka.sink | sink))

    def retype(self, table: str, column: str, kind: str) -> None:
        change = f"ALTER {column} TYPE" if self.is_postgres else f"MODIFY {column}"
        self.run(f"ALTER TABLE {table} {change} {kind}")

    def assert_equal(self, queries: Queries) -> None:
        for target, sql in queries.items():
            assert self.lake.rows(target) == self.source.rows(sql), target

    def wait_for(self, run: Run, queries: Queries) -> None:
        for target, sql in queries.items():
            run.wait_for(partial(self.lake.rows, target), self.source.rows(sql))
