"""The columns of a query's tables change under it."""

import pytest

from following.network import POSTGRES, start
from support.database import MARIADB, MYSQL
from support.process import REFUSED, Tenon

from .scope import at_full_size, cases, on
from .shop import CHANGES, IN_PLACE, SALES, WITH_CUSTOMER, Shop, entry

QUERIES = {"sales": SALES, "starred": f"SELECT o.*, c.name {WITH_CUSTOMER}"}


@pytest.mark.parametrize(
    ("source", "live"),
    cases([(MYSQL, True)], [(MYSQL, False), (MARIADB, True), (POSTGRES, True), (POSTGRES, False)]),
    indirect=["source"],
)
def test_a_star_takes_a_new_column_and_wider_types_reach_the_target(
    tenon: Tenon, shop: Shop, live: bool
) -> None:
    spec = shop.keeping(QUERIES)
    tenon.once(spec)
    run = start(tenon, spec) if live else None
    shop.run(
        "ALTER TABLE orders ADD gift INT NOT NULL DEFAULT 3",
        "ALTER TABLE customers DROP COLUMN region_id",
    )
    shop.retype("orders", "quantity", "BIGINT")
    shop.retype("prices", "price", "DECIMAL(12, 4)")
    shop.run(
        "UPDATE orders SET quantity = 5000000000 WHERE id = 1",
        "UPDATE prices SET price = 0.1234 WHERE sku = 'rug'",
        "UPDATE customers SET name = 'Bob' WHERE id = 2",
    )
    if run:
        shop.wait_for(run, QUERIES)
    else:
        tenon.once(spec)
        shop.assert_equal(QUERIES)
    assert shop.lake.types("starred")["quantity"] == "long"


@pytest.mark.parametrize(
    ("source", "table", "column"),
    cases(
        [(MYSQL, "orders", "status")],
        [
            (MYSQL, "customers", "email"),
            (POSTGRES, "orders", "status"),
            (POSTGRES, "prices", "price"),
        ],
    ),
    indirect=["source"],
)
def test_a_renamed_column_stops_the_run_until_the_query_has_its_new_name(
    tenon: Tenon, shop: Shop, table: str, column: str
) -> None:
    run = start(tenon, shop.keeping({"sales": SALES}))
    shop.wait_for(run, {"sales": SALES})
    shop.run(
        f"ALTER TABLE {table} RENAME COLUMN {column} TO other", f"UPDATE {table} SET other = '7'"
    )
    assert f"`{column}`" in run.finish(REFUSED).errors
    corrected = {"sales": SALES.replace(f".{column}", ".other")}
    tenon.once(shop.keeping(corrected))
    shop.assert_equal(corrected)


@at_full_size
@on(MYSQL, POSTGRES)
def test_a_dropped_column_leaves_a_star_and_stops_a_query_that_names_it(
    tenon: Tenon, shop: Shop
) -> None:
    tenon.once(shop.keeping(QUERIES))
    shop.run(*CHANGES, "ALTER TABLE orders DROP COLUMN status", "UPDATE orders SET quantity = 8")
    assert "`status`" in tenon.once(shop.keeping(QUERIES), status=REFUSED).errors
    corrected = QUERIES | {"sales": SALES.partition("WHERE")[0]}
    tenon.once(shop.keeping(corrected))
    shop.assert_equal(corrected)


@at_full_size
@on(MYSQL, POSTGRES)
def test_a_star_over_a_reference_takes_its_new_column(tenon: Tenon, shop: Shop) -> None:
    queries = {"merged": "SELECT * FROM orders JOIN prices USING (sku)", "names": IN_PLACE}
    tenon.once(shop.keeping(queries))
    shop.run("ALTER TABLE prices ADD tax INT NOT NULL DEFAULT 23", *CHANGES)
    tenon.once(shop.keeping(queries))
    shop.assert_equal(queries)


@on(POSTGRES, full=[MYSQL])
def test_a_backlog_has_a_renamed_column_but_no_dropped_one_under_a_new_name(
    tenon: Tenon, shop: Shop
) -> None:
    def run(columns: str) -> None:
        tenon.once(shop.spec(entry("history", f"SELECT {columns} FROM orders", writeMode="append")))

    run("id, quantity, md5(status) AS state")
    shop.run(
        "INSERT INTO orders VALUES (6, 2, 'rug', 3, 'secret')",
        "ALTER TABLE orders RENAME COLUMN quantity TO pieces",
        "ALTER TABLE orders DROP COLUMN status, ADD note VARCHAR(30)",
        "INSERT INTO orders VALUES (7, 2, 'rug', 4, 'wrap it')",
    )
    run("id, pieces AS quantity, note AS state")
    found = shop.lake.rows("history", "id", "quantity", "state")
    assert found[-2:] == [(6, 3, None), (7, 4, "wrap it")]
