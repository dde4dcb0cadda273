"""Each kind of entry in `references`, and its settings."""

import sqlite3
from contextlib import closing

from following.network import POSTGRES, start
from kafka.cluster import Cluster, follow
from support.database import MARIADB, MYSQL
from support.lake import Lake
from support.process import FAILED, Tenon
from support.specs import OFTEN

from .saved import COLUMNS, CUSTOMERS, appended, from_files, save, save_customers, upserted
from .scope import on
from .shop import IN_PLACE, WITH_CUSTOMER, Shop, entry


@on(MYSQL, full=[POSTGRES])
def test_one_query_joins_a_followed_table_a_query_and_a_file_and_follows_all(
    tenon: Tenon, shop: Shop
) -> None:
    tenon.write("regions.csv", "id,name\n1,north\n2,south\n")
    references = {
        "buyers": {"follow": "customers"},
        "prices": shop.source.reference("SELECT * FROM prices") | {"refresh": OFTEN},
        "regions": {
            "uri": "regions.csv",
            "columns": {"id": "int", "name": "string"},
            "refresh": OFTEN,
        },
    }
    sql = """SELECT o.id, c.name, r.name AS region, p.price * o.quantity AS total FROM orders o
        JOIN buyers c ON c.id = o.customer_id
        JOIN regions r ON r.id = c.region_id
        LEFT JOIN prices p ON p.sku = o.sku"""
    as_tables = {"sales": sql.replace("buyers", "customers")}
    run = start(tenon, shop.spec(entry("sales", sql), references=references))
    shop.wait_for(run, as_tables)
    tenon.write("regions.csv", "id,name\n2,west\n3,east\n")
    shop.run(
        "UPDATE regions SET id = 3, name = 'east' WHERE id = 1",
        "UPDATE regions SET name = 'west' WHERE id = 2",
        "INSERT INTO customers VALUES (9, 'Ivy', NULL, 3)",
        "UPDATE prices SET price = price + 1",
    )
    shop.wait_for(run, as_tables)
    assert {name for _, name in shop.lake.catalog().list_tables("lake")} == {"sales", "sales__c"}


def test_a_topic_is_joined_by_its_message_key_and_repairs_rows_from_a_topic(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.table.send("1", {"name": "Ada"})
    kafka.stream.fill((None, {"id": n, "customer_id": n}) for n in (1, 2))
    sql = """SELECT o.id, o.customer_id, upper(c.name) AS name
        FROM orders o LEFT JOIN customers c ON c."$key" = o.customer_id"""
    sales = entry("sales", sql, source=kafka.stream.name, columns=COLUMNS, primaryKey=["id"])
    references = {"customers": kafka.reference(columns={"name": "string"})}
    run = follow(tenon, kafka.pipeline(sales, sink=lake.sink) | {"references": references})
    run.wait_for(lambda: lake.rows("sales"), [(1, 1, "ADA"), (2, 2, None)])
    kafka.table.fill([("1", None), ("2", {"name": "Bo"})])
    run.wait_for(lambda: lake.rows("sales"), [(1, 1, None), (2, 2, "BO")])


def test_files_without_types_and_sqlite_are_references_too(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    tenon.write("labels.jsonl", '{"status": "paid", "label": "Paid"}\n')
    with closing(sqlite3.connect(tenon.folder / "crm.db")) as crm:
        crm.executescript("CREATE TABLE tier (id INT, rank INT); INSERT INTO tier VALUES (2, 7)")
    sql = f"""SELECT o.id, c.name, l.label, t.rank + 1 AS rank {WITH_CUSTOMER}
        LEFT JOIN labels l USING (status) LEFT JOIN tiers t ON t.id = o.customer_id"""
    references = {
        "customers": {"uri": "customers.csv"},
        "labels": {"uri": "labels.jsonl"},
        "tiers": {"uri": "sqlite:crm.db", "query": "SELECT * FROM tier"},
    }
    tenon.run(from_files(lake.sink, appended("sales", sql), **references))
    assert lake.rows("sales") == [
        (1, "Ada", "Paid", None),
        (2, "Bo", None, 8),
        (3, None, "Paid", None),
        (4, "Ada", None, None),
    ]


def test_the_rule_for_duplicates_and_the_bounds_on_rows_apply(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    save_customers(tenon, "1,Ada,a\n1,Ada,b\n2,Bo,c\n2,Bob,c\n")

    def spec(**settings: object) -> dict[str, object]:
        return from_files(lake.sink, upserted("names", IN_PLACE), customers=CUSTOMERS | settings)

    assert "duplicates" in tenon.run(spec(), status=FAILED).errors
    assert "maxRows" in tenon.run(spec(duplicates="last", maxRows=1), status=FAILED).errors
    assert "minRows" in tenon.run(spec(duplicates="last", minRows=9), status=FAILED).errors
    tenon.run(spec(duplicates="last"))
    assert lake.rows("names", "id", "name") == [(1, "Ada"), (2, "Bob"), (3, None), (4, "Ada")]


def test_a_filter_picks_among_rows_that_share_a_key(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    save_customers(tenon, "1,Ada,old\n1,Ada L,new\n")
    tenon.run(from_files(lake.sink, appended("names", f"{IN_PLACE} AND c.email = 'new'")))
    assert lake.rows("names", "id", "name") == [(1, "Ada L"), (2, None), (3, None), (4, "Ada L")]


@on(POSTGRES, full=[MYSQL])
def test_a_row_that_is_newer_than_a_querys_last_load_is_asked_for(tenon: Tenon, shop: Shop) -> None:
    customers = shop.source.reference("SELECT * FROM customers") | {"refresh": "1h"}
    sql = """SELECT o.id, md5(c.email) AS who FROM orders o
        JOIN customers c ON c.id = o.customer_id AND c.name <> 'Bot'"""
    run = start(tenon, shop.keeping({"sales": sql}, references={"customers": customers}))
    shop.wait_for(run, {"sales": sql})
    shop.run(
        "INSERT INTO customers VALUES (20, 'Di', 'di@example.com', 1), (21, 'Bot', 'x', 1)",
        "INSERT INTO orders VALUES (20, 20, 'rug', 1, 'new'), (21, 21, 'rug', 1, 'new')",
    )
    shop.wait_for(run, {"sales": sql})


@on(MYSQL, full=[MARIADB])
def test_a_query_on_the_source_compares_as_the_database_would(tenon: Tenon, shop: Shop) -> None:
    shop.retype("prices", "sku", "VARCHAR(9) COLLATE latin1_bin")
    shop.run("UPDATE orders SET sku = 'RUG' WHERE id = 2")
    sql = "SELECT o.id, p.price FROM orders o JOIN prices p USING (sku)"
    references = {"prices": shop.source.reference("SELECT * FROM prices")}
    tenon.once(shop.keeping({"priced": sql}, references=references))
    shop.assert_equal({"priced": sql})
    assert len(shop.lake.rows("priced")) == 4
