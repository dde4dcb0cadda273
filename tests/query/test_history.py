"""What keeps the values of its own time: append targets, and `onChange: ignore`."""

from decimal import Decimal

from following.network import POSTGRES, start
from support.database import MARIADB, MYSQL
from support.process import Tenon
from support.rows import Row, ordered

from .scope import at_full_size, on
from .shop import WITH_CUSTOMER, Shop, entry

AS_SOLD = {"prices": {"follow": "prices", "onChange": "ignore"}}
WITH_PRICE = f"{WITH_CUSTOMER} LEFT JOIN prices p ON p.sku = o.sku"
SOLD = {
    "in_place": f"SELECT o.id, c.name, p.price, o.customer_id, o.sku {WITH_PRICE}",
    "read_again": f"SELECT o.id, c.name, p.price {WITH_PRICE}",
}
LAMP, RUG, RAISED = Decimal("19.99"), Decimal("120.50"), Decimal(500)


def assert_sold(shop: Shop, prices: dict[int, Decimal | None]) -> None:
    """Each order has its customer's present name, and this price."""
    names = shop.source.rows(f"SELECT o.id, c.name {WITH_CUSTOMER}")
    expected = [(key, name, prices[key]) for key, name in names]
    for target in SOLD:
        assert shop.lake.rows(target, "id", "name", "price") == expected, target


@on(POSTGRES, full=[MYSQL])
def test_a_price_stays_as_sold_through_repairs_and_copies_until_its_order_changes(
    tenon: Tenon, shop: Shop
) -> None:
    spec = shop.keeping(SOLD, references=AS_SOLD)
    tenon.once(spec)
    shop.run(
        "UPDATE prices SET price = 500",
        "UPDATE customers SET name = upper(name)",
        "UPDATE orders SET quantity = 9 WHERE id = 2",
        "INSERT INTO orders VALUES (6, 1, 'lamp', 1, 'new')",
    )
    tenon.once(spec)
    prices = {1: LAMP, 2: RAISED, 3: LAMP, 4: None, 5: RUG, 6: RAISED}
    assert_sold(shop, prices)

    # Only a copy finds the new values, since no log has them.
    shop.run("UPDATE prices SET price = 600")
    if shop.is_postgres:
        shop.run("ALTER TABLE orders ALTER customer_id TYPE int USING 2")
    else:
        shop.run(
            "CREATE TABLE ghost LIKE orders",
            "INSERT INTO ghost SELECT id, 2, sku, quantity, status FROM orders",
            "RENAME TABLE orders TO retired, ghost TO orders",
        )
    assert "lake.read_again: it lacks `sku`" in tenon.once(spec).stderr
    assert_sold(shop, prices)


@at_full_size
@on(MYSQL, POSTGRES)
def test_a_total_stays_as_sold_though_the_price_is_not_selected(tenon: Tenon, shop: Shop) -> None:
    sql = f"SELECT o.id, c.name, o.quantity * p.price AS total {WITH_PRICE}"
    run = start(tenon, shop.keeping({"totals": sql}, references=AS_SOLD))
    shop.wait_for(run, {"totals": sql})
    sold = shop.source.rows(sql)
    shop.run("UPDATE prices SET price = 500", "UPDATE customers SET name = upper(name)")
    expected = [(key, name and name.upper(), total) for key, name, total in sold]
    run.wait_for(lambda: shop.lake.rows("totals"), expected)


def changes(shop: Shop, target: str, copied: list[Row]) -> list[Row]:
    return [row for row in shop.lake.rows(target) if row not in copied]


@on(MYSQL, full=[MARIADB, POSTGRES])
def test_an_append_target_joins_each_change_as_of_its_transaction_and_no_delete(
    tenon: Tenon, shop: Shop
) -> None:
    sql = """SELECT o.id, o.quantity * 2 AS twice, coalesce(c.name, '?') AS name
        FROM orders o JOIN customers c ON c.id = o.customer_id WHERE o.status <> 'test'"""
    facts = [{"from": "op", "as": "change"}, {"from": "source_table"}]
    spec = shop.spec(
        entry("history", sql, writeMode="append"),
        entry("described", sql, writeMode="append", metadata=facts),
    )
    tenon.once(spec)
    copied = [(*row, "insert") for row in shop.source.rows(sql)]
    assert shop.lake.rows("history") == copied
    shop.run(
        "BEGIN",
        "INSERT INTO orders VALUES (6, 7, 'rug', 3, 'new')",
        "INSERT INTO customers VALUES (7, 'Gus', NULL, NULL)",
        "COMMIT",
        "UPDATE customers SET name = 'Gustav' WHERE id = 7",
        "UPDATE orders SET quantity = 4 WHERE id = 6",
        "UPDATE customers SET name = 'Later'",
        "UPDATE orders SET status = 'test' WHERE id = 2",
        "DELETE FROM orders WHERE id IN (1, 3, 4)",
    )
    tenon.once(spec)
    assert changes(shop, "history", copied) == [
        (1, 4, None, "delete"),
        (3, 6, None, "delete"),
        (6, 6, "Gus", "insert"),
        (6, 8, "Gustav", "update"),
    ]
    assert list(shop.lake.types("described")) == ["id", "twice", "name", "change", "_source_table"]
    assert ordered(row[:-1] for row in shop.lake.rows("described")) == shop.lake.rows("history")
    assert all(name.endswith("orders") for (name,) in shop.lake.rows("described", "_source_table"))


@on(POSTGRES)
def test_a_delete_that_the_log_gives_only_the_key_of_has_only_that(
    tenon: Tenon, shop: Shop
) -> None:
    shop.run("ALTER TABLE orders REPLICA IDENTITY DEFAULT")
    sql = "SELECT id, coalesce(quantity, 0) AS quantity FROM orders WHERE status <> 'test'"
    spec = shop.spec(entry("history", sql, writeMode="append"))
    tenon.once(spec)
    copied = shop.lake.rows("history")
    shop.run("DELETE FROM orders WHERE id = 1")
    tenon.once(spec)
    assert changes(shop, "history", copied) == [(1, None, "delete")]


@at_full_size
@on(MYSQL, POSTGRES)
def test_a_repair_leaves_the_metadata_of_a_row_as_it_was(tenon: Tenon, shop: Shop) -> None:
    facts = [{"from": "position"}, {"from": "ingest_ts"}]
    spec = shop.spec(*(entry(target, sql, metadata=facts) for target, sql in SOLD.items()))
    tenon.once(spec)
    shop.run("UPDATE orders SET quantity = 7")
    tenon.once(spec)
    before = {name: shop.lake.rows(name, "id", "_position", "_ingest_ts") for name in SOLD}
    shop.run("UPDATE customers SET name = 'All'")
    tenon.once(spec)
    for name, rows in before.items():
        assert (1, "All") in shop.lake.rows(name, "id", "name")
        assert shop.lake.rows(name, "id", "_position", "_ingest_ts") == rows, name
