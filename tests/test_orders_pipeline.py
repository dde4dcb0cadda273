"""The main job, from specs written as a user writes them: orders in MySQL gain their customer."""

from collections.abc import Iterator
from contextlib import suppress

import pytest
from pyiceberg.exceptions import NoSuchTableError

from support.database import Database
from support.lake import Lake
from support.process import Tenon
from support.rows import Record
from testbed import MySql, RestCatalog

WITHOUT_LOGIN = """\
pipeline: orders-enriched
source:
  kind: mysql
  uri: mysql://repl:replpass@127.0.0.1:3306/shop
sink:
  uri: http://localhost:8181/api/catalog
  namespace: raw
tables:
  - source: shop.orders
    target: raw.orders
    primaryKey: [id]
"""
WITH_OAUTH = """\
pipeline: orders-enriched
source:
  kind: mysql
  uri: mysql://repl:replpass@127.0.0.1:3306/shop
sink:
  type: iceberg+rest
  uri: http://localhost:8181/api/catalog
  warehouse: quickstart_catalog
  namespace: bronze
  clientId: root
  clientSecret: s3cr3t
  scope: PRINCIPAL_ROLE:ALL
tables:
  - source: shop.orders
    target: bronze.orders
    primaryKey: [id]
    writeMode: upsert
    createIfNotExists: true
"""
CUSTOMERS = """\
    enrich:
      - table: customers
        source:
          uri: mysql://repl:replpass@127.0.0.1:3306/shop
          query: SELECT id, name, tier FROM customers
        on: {customer_id: id}
        select: [name, tier]
        joinType: left
"""
CUSTOMERS_AND_PRODUCTS = """\
    enrich:
      - table: customers
        source: {uri: "mysql://repl:replpass@127.0.0.1:3306/shop",
                 query: "SELECT id, name FROM customers"}
        on: {customer_id: id}
        select: [name]
        joinType: left
      - table: products
        source: {uri: "mysql://repl:replpass@127.0.0.1:3306/shop",
                 query: "SELECT id, name, category FROM products"}
        on: {product_id: id}
        select: [name, category]
        joinType: left
"""

ORDERS = [
    {"id": 1, "customer_id": 42, "product_id": 5, "amount": 100},
    {"id": 2, "customer_id": 99, "product_id": 6, "amount": 250},
]


@pytest.fixture
def shop(mysql: MySql) -> Iterator[Database]:
    with Database(mysql, "shop") as db:
        db.create(
            "customers",
            "id BIGINT PRIMARY KEY, name VARCHAR(40) NOT NULL, tier VARCHAR(10) NOT NULL",
            (42, "Ana", "gold"),
            (43, "Bo", "silver"),
        )
        db.create(
            "products",
            "id INT PRIMARY KEY, name VARCHAR(40), category VARCHAR(20)",
            (5, "Laptop", "electronics"),
        )
        db.create(
            "orders",
            "id BIGINT PRIMARY KEY, customer_id BIGINT, product_id INT, amount INT",
            *(tuple(order.values()) for order in ORDERS),
        )
        yield db


def without_orders(catalog: RestCatalog, namespace: str) -> Lake:
    lake = Lake.rest(catalog, namespace)
    with suppress(NoSuchTableError):
        lake.catalog().drop_table((namespace, "orders"))
    return lake


@pytest.fixture
def raw(open_catalog: RestCatalog) -> Lake:
    return without_orders(open_catalog, "raw")


@pytest.fixture
def bronze(oauth_catalog: RestCatalog) -> Lake:
    return without_orders(oauth_catalog, "bronze")


def addressed(spec: str, shop: Database, lake: Lake) -> str:
    spec = spec.replace("127.0.0.1:3306", f"{shop.server.host}:{shop.server.port}")
    return spec.replace("http://localhost:8181/api/catalog", lake.sink["uri"])


def assert_orders_gain(lake: Lake, gained: Record) -> None:
    """The first order matches and gains exactly these columns. The second misses."""
    records = sorted(lake.records("orders"), key=lambda record: record["id"])
    assert records == [ORDERS[0] | gained, ORDERS[1] | dict.fromkeys(gained)]
    assert list(records[0]) == [*ORDERS[0], *gained]


def test_orders_reach_s3_through_a_catalog_with_oauth(
    tenon: Tenon, shop: Database, bronze: Lake
) -> None:
    spec = addressed(WITH_OAUTH + CUSTOMERS, shop, bronze)
    tenon.once(spec)
    assert_orders_gain(bronze, {"customers.name": "Ana", "customers.tier": "gold"})
    assert all(file.file_path.startswith("s3://") for file in bronze.files("orders"))

    shop.run("UPDATE orders SET customer_id = 43 WHERE id = 2", "DELETE FROM orders WHERE id = 1")
    tenon.once(spec)
    bronze.assert_rows("orders", [(2, 43, 6, 250, "Bo", "silver")])


def test_orders_reach_local_disk_through_a_catalog_without_a_login(
    tenon: Tenon, shop: Database, raw: Lake
) -> None:
    renamed = '        as: {"customers.name": "customer_name"}\n'
    spec = addressed(WITHOUT_LOGIN + CUSTOMERS + renamed, shop, raw)
    run = tenon.start(spec)
    run.wait_for_log("following the binary log")
    shop.insert("orders", (3, 43, 5, 7))
    run.wait_for(
        lambda: raw.rows("orders", "id", "customer_name", "customers.tier"),
        [(1, "Ana", "gold"), (2, None, None), (3, "Bo", "silver")],
    )
    run.stop()
    assert list(raw.types("orders")) == [*ORDERS[0], "customer_name", "customers.tier"]


def test_each_reference_has_a_prefix_of_its_own(tenon: Tenon, shop: Database, bronze: Lake) -> None:
    tenon.once(addressed(WITH_OAUTH + CUSTOMERS_AND_PRODUCTS, shop, bronze))
    assert_orders_gain(
        bronze,
        {"customers.name": "Ana", "products.name": "Laptop", "products.category": "electronics"},
    )


def test_as_renames_one_column_and_leaves_the_others(
    tenon: Tenon, shop: Database, bronze: Lake
) -> None:
    renamed = '        as: {"customers.name": "client_name"}\n'
    tenon.once(addressed(WITH_OAUTH + CUSTOMERS + renamed, shop, bronze))
    assert_orders_gain(bronze, {"client_name": "Ana", "customers.tier": "gold"})


@pytest.mark.parametrize(
    ("select", "gained"),
    [
        ('["*"]', {"customers.id": 42, "customers.name": "Ana", "customers.tier": "gold"}),
        ("[tier]", {"customers.tier": "gold"}),
    ],
    ids=["wildcard", "one column"],
)
def test_select_decides_which_columns_land(
    tenon: Tenon, shop: Database, raw: Lake, select: str, gained: Record
) -> None:
    tenon.once(addressed(WITHOUT_LOGIN + CUSTOMERS.replace("[name, tier]", select), shop, raw))
    assert_orders_gain(raw, gained)


def test_a_wildcard_has_its_columns_even_when_the_reference_is_empty(
    tenon: Tenon, shop: Database, raw: Lake
) -> None:
    shop.run("DELETE FROM customers")
    tenon.once(addressed(WITHOUT_LOGIN + CUSTOMERS.replace("[name, tier]", '["*"]'), shop, raw))
    assert_orders_gain(raw, dict.fromkeys(["customers.id", "customers.name", "customers.tier"]))
    assert raw.types("orders")["customers.id"] == "long"
    assert raw.table("orders").schema().find_field("customers.name").optional


def test_the_loading_settings_are_accepted(tenon: Tenon, shop: Database, raw: Lake) -> None:
    settings = """\
        maxRows: 200000
        refresh: 5m
        onColdStart: buffer
        bufferLimits: {maxEvents: 1}
"""
    enrich = CUSTOMERS.replace("joinType: left", "joinType: left outer") + settings
    tenon.once(addressed(WITHOUT_LOGIN + enrich, shop, raw))
    assert_orders_gain(raw, {"customers.name": "Ana", "customers.tier": "gold"})
