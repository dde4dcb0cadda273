"""An upsert target equals its query after its references have changed."""

from functools import partial

from following.network import POSTGRES, start
from kafka.cluster import Cluster
from support.database import MARIADB, MYSQL
from support.lake import POSITION, Lake
from support.process import Tenon

from .saved import from_files, save, save_customers, upserted
from .scope import at_full_size, on
from .shop import CHANGES, IN_PLACE, SALES, WITH_CUSTOMER, Shop, entry

WITH_REGION = f"{WITH_CUSTOMER} LEFT JOIN regions r ON r.id = c.region_id"
SAME_CUSTOMER = "SELECT 1 FROM customers c WHERE c.id = o.customer_id"
QUERIES = {
    "in_place": IN_PLACE,
    "chain_in_place": f"SELECT o.id, o.customer_id, c.region_id, r.name {WITH_REGION}",
    "chain": f"SELECT o.id, r.name {WITH_REGION}",
    "far_filter": f"SELECT o.id {WITH_REGION} WHERE r.name = 'north' OR o.quantity > 4",
    "further": f"SELECT o.id, c.name {WITH_CUSTOMER} AND c.region_id < o.quantity",
    "computed_key": "SELECT o.id, c.name FROM orders o JOIN customers c ON c.id = o.quantity - 1",
    "semi": f"SELECT o.id FROM orders o WHERE EXISTS ({SAME_CUSTOMER} AND c.region_id = 1)",
    "anti": f"SELECT o.id FROM orders o WHERE NOT EXISTS ({SAME_CUSTOMER})",
}
ROUNDS = [
    (
        "UPDATE customers SET name = 'Ada L' WHERE id = 1",
        "UPDATE customers SET region_id = 1 WHERE id = 2",
        "INSERT INTO customers VALUES (9, 'Ivy', NULL, 2)",
    ),
    ("UPDATE regions SET name = CASE id WHEN 1 THEN 'west' ELSE 'north' END",),
    ("UPDATE customers SET id = 4 WHERE id = 1", "DELETE FROM regions WHERE id = 2"),
]


@on(POSTGRES, full=[MYSQL, MARIADB])
def test_rows_follow_their_references_along_chains_and_across_a_crash(
    tenon: Tenon, shop: Shop
) -> None:
    spec = shop.keeping(QUERIES)
    run = start(tenon, spec)
    for statements in ROUNDS[:2]:
        shop.run(*statements)
        shop.wait_for(run, QUERIES)
    run.kill()
    shop.run(*ROUNDS[2])
    tenon.once(spec)
    shop.assert_equal(QUERIES)


@at_full_size
@on(MYSQL, POSTGRES)
def test_each_change_that_is_made_between_runs_is_repaired(tenon: Tenon, shop: Shop) -> None:
    spec = shop.keeping(QUERIES)
    refill = "INSERT INTO customers VALUES (1, 'Al', NULL, 1)"
    for statements in [(), *ROUNDS, ("TRUNCATE customers",), (refill,), ("TRUNCATE orders",)]:
        shop.run(*statements)
        tenon.once(spec)
        shop.assert_equal(QUERIES)


@on(MYSQL, full=[POSTGRES])
def test_a_dropped_mirror_is_copied_again_and_the_rows_are_compared(
    tenon: Tenon, shop: Shop
) -> None:
    queries = {"names": IN_PLACE, "sales": SALES}
    spec = shop.keeping(queries)
    tenon.once(spec)
    for target in queries:
        shop.lake.catalog().drop_table(("lake", f"{target}__c"))
    shop.run(*CHANGES[4:])
    tenon.once(spec)
    shop.assert_equal(queries)


@on(MYSQL, full=[POSTGRES])
def test_only_rows_that_come_out_different_are_written(tenon: Tenon, shop: Shop) -> None:
    spec = shop.keeping({"names": IN_PLACE, "sales": SALES})
    tenon.once(spec)
    before = {name: len(shop.lake.snapshots(name)) for name in ("names", "sales")}
    shop.run("UPDATE customers SET region_id = 7", "UPDATE customers SET name = 'B' WHERE id = 2")
    tenon.once(spec)
    for name, count in before.items():
        later = (snapshot.summary for snapshot in shop.lake.snapshots(name)[count:])
        written = [each["added-records"] for each in later if each.operation.value != "replace"]
        assert sum(int(rows or 0) for rows in written) == 1, name


@on(MYSQL, full=[MARIADB])
def test_cascades_reach_the_stream_and_its_references(tenon: Tenon, shop: Shop) -> None:
    shop.run(
        "DELETE FROM orders WHERE customer_id = 9",
        """ALTER TABLE orders ADD FOREIGN KEY (customer_id) REFERENCES customers (id)
            ON DELETE CASCADE ON UPDATE CASCADE""",
        """ALTER TABLE customers ADD FOREIGN KEY (region_id) REFERENCES regions (id)
            ON DELETE SET NULL ON UPDATE CASCADE""",
    )
    queries = {
        "unselected_key": "SELECT id AS sale, quantity * 2 AS twice FROM orders",
        "computed": "SELECT id, customer_id + 100 AS buyer FROM orders WHERE customer_id > 1",
        "regional": f"SELECT o.id, coalesce(c.region_id, 0) * 10 AS region {WITH_CUSTOMER}",
    }
    run = start(tenon, shop.keeping(queries))
    for statements in [
        ("UPDATE customers SET id = 7 WHERE id = 1", "UPDATE regions SET id = 5 WHERE id = 2"),
        ("DELETE FROM customers WHERE id = 2", "DELETE FROM regions WHERE id = 1"),
    ]:
        shop.run(*statements)
        shop.wait_for(run, queries)


def test_rows_from_files_are_repaired_from_the_target(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    sql = f"""SELECT o.id AS sale, o.customer_id AS buyer, o.quantity,
        coalesce(c.name, '?') || ' x' || o.quantity::text AS line {WITH_CUSTOMER}
        WHERE o.status <> 'test'"""
    spec = from_files(lake.sink, upserted("lines", sql))
    tenon.run(spec)
    save_customers(tenon, "1,Ada,new@example.com\n9,Ivy,\n")
    assert tenon.run(spec).number(r"(\d+) rows repaired") == 2
    lake.assert_rows("lines", [(1, 1, 2, "Ada x2"), (2, 2, 0, "? x0"), (3, 9, 4, "Ivy x4")])


@on(MYSQL, full=[POSTGRES])
def test_a_stop_leaves_its_repairs_to_the_log_and_not_to_a_comparison(
    tenon: Tenon, shop: Shop
) -> None:
    queries = {"names": IN_PLACE, "sales": SALES}
    tenon.once(shop.keeping(queries))
    slow = shop.lake.sink | {"commitInterval": "1h"}
    run = tenon.start(shop.keeping(queries, sink=slow), "--listen", "0")
    shop.run("UPDATE customers SET name = 'Al' WHERE id = 1", CHANGES[0])
    for target in queries:
        run.wait_for(partial(run.metric, "tenon_uncommitted_rows", target=f"lake.{target}"), 1)
    run.stop()
    assert not any("unrepaired" in shop.lake.table(name).properties[POSITION] for name in queries)
    tenon.once(shop.keeping(queries))
    shop.assert_equal(queries)


@on(MYSQL, full=[MARIADB, POSTGRES])
def test_rows_are_found_by_a_date_or_a_time(tenon: Tenon, shop: Shop) -> None:
    columns = f"day DATE, at {'TIMESTAMP' if shop.is_postgres else 'DATETIME'}(3)"
    rows = [(n, f"2031-07-0{n}", f"2031-07-14 09:30:00.{n}") for n in (1, 2)]
    for name in ("visits", "slots"):
        shop.source.create(name, f"id INT PRIMARY KEY, {columns}", *rows)
    sql = "SELECT v.id, s.id AS slot FROM visits v JOIN slots s USING "
    queries = {"by_day": f"{sql} (day)", "by_time": f"{sql} (at)"}
    tenon.once(shop.keeping(queries))
    shop.run("UPDATE slots SET id = 3 WHERE id = 2")
    tenon.once(shop.keeping(queries))
    shop.assert_equal(queries)


@at_full_size
@on(POSTGRES)
def test_a_repair_sends_nothing_for_a_row_that_the_stream_alone_rules_out(
    tenon: Tenon, shop: Shop, kafka: Cluster
) -> None:
    spec = shop.into(kafka, entry(kafka.output.name, SALES))
    tenon.once(spec)
    sent = len(kafka.output.read())
    shop.run("UPDATE customers SET name = 'Al' WHERE id = 1")
    tenon.once(spec)
    assert [value["id"] for value in kafka.output.values()[sent:]] == [1]
