"""What the next run does when a query has been edited."""

import json

from following.network import POSTGRES
from kafka.cluster import Cluster, as_one_worker
from support.database import MYSQL
from support.lake import POSITION, Lake
from support.process import REFUSED, Tenon
from support.rows import Row
from support.specs import Spec

from .saved import COLUMNS, CUSTOMERS, IGNORED, from_files, save, upserted
from .scope import at_full_size, on
from .shop import CHANGES, IN_PLACE, SALES, WITH_CUSTOMER, Shop, entry
from .topics import held

REPLACES = "the next run replaces"
EDITED = """SELECT r.name AS region, o.status AS total, o.id AS sale, lower(c.email) AS who
    FROM orders o JOIN customers c ON c.id = o.customer_id
    LEFT JOIN regions r ON r.id = c.region_id WHERE o.quantity > 1"""


@on(MYSQL, full=[POSTGRES])
def test_an_upsert_target_is_replaced_and_has_exactly_the_new_columns(
    tenon: Tenon, shop: Shop
) -> None:
    tenon.once(shop.keeping({"sales": SALES, "names": IN_PLACE}))
    shop.run(*CHANGES)
    queries = {"sales": EDITED, "names": IN_PLACE}
    spec = shop.keeping(queries)
    assert tenon.check(spec).stdout.count(REPLACES) == 1
    tenon.once(spec)
    assert list(shop.lake.types("sales")) == ["region", "total", "sale", "who"]
    shop.lake.assert_rows("sales", shop.source.rows(EDITED))
    assert REPLACES not in tenon.check(spec).stdout
    shop.run("UPDATE regions SET name = 'west'", "UPDATE customers SET email = 'NEW'")
    tenon.once(spec)
    shop.assert_equal(queries)


@at_full_size
@on(MYSQL, POSTGRES)
def test_an_edit_of_only_what_a_mirror_computes_or_filters_replaces_it_too(
    tenon: Tenon, shop: Shop
) -> None:
    for sql in (SALES, SALES.replace("c.email", "c.name"), f"{SALES} AND c.region_id = 2", SALES):
        tenon.once(shop.keeping({"sales": sql}))
        shop.assert_equal({"sales": sql})


@on(POSTGRES, full=[MYSQL])
def test_an_append_target_keeps_its_rows_and_carries_on(tenon: Tenon, shop: Shop) -> None:
    def spec(sql: str) -> Spec:
        return shop.spec(entry("history", sql, writeMode="append"))

    tenon.once(spec(IN_PLACE))
    landed = [(*row, None) for row in shop.source.rows(IN_PLACE)]
    shop.run("INSERT INTO orders VALUES (6, 2, 'rug', 1, 'new'), (7, 2, 'rug', 1, 'test')")
    edited = IN_PLACE.replace("c.name", "upper(c.name) AS name, c.email")
    edited += " WHERE o.status <> 'test'"
    assert REPLACES not in tenon.check(spec(edited)).stdout
    tenon.once(spec(edited))
    found = shop.lake.rows("history", "id", "customer_id", "name", "email")
    assert found == [*landed, (6, 2, "BO", "bo@example.com")]


def test_an_append_target_keeps_the_old_values_of_a_retyped_column(
    tenon: Tenon, shop: Shop
) -> None:
    def run(value: str) -> None:
        sql = f"SELECT id, {value} AS n FROM orders WHERE id >= 5"
        tenon.once(shop.spec(entry("history", sql, writeMode="append")))

    run("id")
    shop.run("INSERT INTO orders VALUES (6, 2, 'rug', 1, 'new')")
    run("sku")
    assert shop.lake.rows("history", "id", "n_dropped_2", "n") == [(5, 5, None), (6, None, "rug")]


def test_spacing_comments_and_a_move_to_a_file_are_no_change(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    tenon.run(from_files(lake.sink, upserted("names", IN_PLACE)))
    head = lake.head("names")
    tenon.write("names.sql", "-- Names.\n" + IN_PLACE.replace(" ", "\n  /* and */ ") + "\n")
    spec = from_files(lake.sink, upserted("names", {"file": "names.sql"}))
    assert REPLACES not in tenon.check(spec).stdout
    tenon.run(spec)
    assert lake.head("names") == head

    tenon.write("names.sql", "SELECT quantity, id FROM orders WHERE status = 'paid'")
    del spec["references"]
    assert REPLACES in tenon.check(spec).stdout
    tenon.run(spec)
    lake.assert_rows("names", [(2, 1), (4, 3)])


def test_a_copy_that_would_lose_values_as_sold_waits_for_a_resync(tenon: Tenon, lake: Lake) -> None:
    def spec(sql: str) -> Spec:
        return from_files(lake.sink, upserted("names", sql), customers=CUSTOMERS | IGNORED)

    save(tenon)
    tenon.run(spec(IN_PLACE))
    head = lake.head("names")
    edited = spec(f"{IN_PLACE} WHERE o.id = 1")
    assert "tenon resync" in tenon.check(edited, status=REFUSED).errors
    assert "tenon resync" in tenon.run(edited, status=REFUSED).errors
    assert lake.head("names") == head
    tenon.resync(edited, "names")
    tenon.run(edited)
    lake.assert_rows("names", [(1, 1, "Ada")])


@at_full_size
def test_a_topic_is_read_again_unless_it_has_dropped_old_messages(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    def spec(factor: int) -> Spec:
        sql = f"SELECT id, quantity * {factor} AS amount FROM orders"
        sales = entry("sales", sql, source=kafka.stream.name, columns=COLUMNS, primaryKey=["id"])
        return as_one_worker(kafka.pipeline(sales, sink=lake.sink))

    kafka.stream.fill((None, {"id": n, "quantity": n}) for n in (1, 2))
    tenon.once(spec(2))
    tenon.once(spec(3))
    lake.assert_rows("sales", [(1, 3), (2, 6)])
    kafka.stream.lose_head(1)
    assert "tenon resync" in tenon.once(spec(4), status=REFUSED).errors
    lake.assert_rows("sales", [(1, 3), (2, 6)])


@at_full_size
@on(MYSQL, POSTGRES)
def test_a_topic_gets_the_new_rows_and_loses_the_others(
    tenon: Tenon, shop: Shop, kafka: Cluster
) -> None:
    for sql in (SALES, EDITED):
        tenon.once(shop.into(kafka, entry(kafka.output.name, sql)))
        assert held(kafka.output) == shop.source.rows(sql)


@at_full_size
def test_a_topic_that_is_read_from_its_end_is_not_copied_again(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    def spec(sql: str) -> Spec:
        sales = entry("sales", sql, source=kafka.stream.name, columns=COLUMNS, primaryKey=["id"])
        return as_one_worker(kafka.pipeline(sales, sink=lake.sink, startFrom="latest"))

    kafka.stream.send(None, {"id": 1})
    tenon.once(spec("SELECT id FROM orders"))
    kafka.stream.send(None, {"id": 2})
    tenon.once(spec("SELECT id FROM orders"))
    assert "startFrom" in tenon.once(spec("SELECT id, status FROM orders"), status=REFUSED).errors
    lake.assert_rows("sales", [(2,)])


@on(MYSQL, full=[POSTGRES])
def test_an_alias_may_come_to_name_another_table(tenon: Tenon, shop: Shop) -> None:
    for sql in (IN_PLACE, IN_PLACE.replace("customers", "regions")):
        tenon.once(shop.keeping({"names": sql}))
        shop.assert_equal({"names": sql})


@on(MYSQL, full=[POSTGRES])
def test_a_backlog_is_joined_as_of_its_time_unless_the_edit_is_of_the_reference(
    tenon: Tenon, shop: Shop
) -> None:
    def last_row(columns: str) -> Row:
        sql = f"SELECT o.id, {columns} {WITH_CUSTOMER}"
        tenon.once(shop.spec(entry("history", sql, writeMode="append")))
        return shop.lake.rows("history", "id", "name")[-1]

    last_row("left(c.name, 2) AS name")
    shop.run("INSERT INTO orders (id, customer_id) VALUES (6, 1)")
    shop.run("UPDATE customers SET name = 'Later'")
    assert last_row("left(c.name, 2) AS name, o.quantity + 1 AS more") == (6, "Ad")
    shop.run("INSERT INTO orders (id, customer_id) VALUES (7, 1)")
    assert last_row("left(c.name, 3) AS name, o.quantity + 1 AS more") == (7, "Lat")


def test_the_digest_of_a_query_is_a_stored_format(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    tenon.run(from_files(lake.sink, upserted("names", IN_PLACE)))
    assert json.loads(lake.table("names").properties[POSITION])["joins"] == [
        "query 1de7605e71f1f966"
    ]
