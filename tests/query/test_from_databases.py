"""Queries over a database, into each kind of sink, beside the database's own answer."""

from following.network import POSTGRES, start
from kafka.cluster import Cluster
from support.database import MARIADB, MYSQL
from support.process import Tenon
from support.rows import ordered, pick, read_file, read_parts
from support.specs import TO_FILES

from .scope import on
from .shop import CHANGES, IN_PLACE, SALES, WITH_CUSTOMER, Shop, entry
from .topics import held

QUERIES = {
    "sales": SALES,
    "plain": "SELECT quantity + 1 AS more, id AS sale FROM orders WHERE status <> 'test'",
    "starred": f"SELECT c.name, o.* {WITH_CUSTOMER}",
    "merged": "SELECT * FROM orders JOIN prices USING (sku)",
    "commas": "SELECT o.id, c.name FROM orders o, customers c WHERE c.id = o.customer_id",
    "twice": f"""SELECT o.id, c.name, n.name AS neighbour {WITH_CUSTOMER}
        LEFT JOIN customers n ON n.id = o.customer_id + 1""",
    "named": """WITH paid AS (SELECT id, customer_id AS buyer FROM orders WHERE status = 'paid')
        SELECT paid.id, known.short FROM paid
        JOIN (SELECT id, left(name, 2) AS short FROM customers) known ON known.id = paid.buyer""",
}


@on(MYSQL, POSTGRES, full=[MARIADB])
def test_iceberg_tables_equal_their_queries_after_the_copy_and_after_changes(
    tenon: Tenon, shop: Shop
) -> None:
    run = start(tenon, shop.keeping(QUERIES))
    shop.wait_for(run, QUERIES)
    shop.run(*CHANGES)
    shop.wait_for(run, QUERIES)
    run.stop()
    shop.lake.assert_rows("sales", shop.source.rows(SALES))
    types = shop.lake.types("sales")
    assert list(types) == ["id", "customer", "who", "total"]
    assert types["total"].startswith("decimal")
    assert list(shop.lake.types("merged")) == [
        "sku",
        "id",
        "customer_id",
        "quantity",
        "status",
        "price",
    ]
    assert shop.lake.table("plain").schema().identifier_field_names() == {"sale"}


@on(POSTGRES, full=[MYSQL])
def test_topics_equal_their_queries_after_changes_and_a_restart(
    tenon: Tenon, shop: Shop, kafka: Cluster
) -> None:
    topics = {kafka.topic("sales"): SALES, kafka.topic("names"): IN_PLACE}
    spec = shop.into(kafka, *(entry(topic.name, sql) for topic, sql in topics.items()))
    run = start(tenon, spec)
    shop.run(*CHANGES)
    for topic, sql in topics.items():
        run.wait_for(lambda topic=topic: held(topic), shop.source.rows(sql))
    run.stop()
    shop.run("DELETE FROM customers WHERE id = 1", "UPDATE customers SET name = 'B' WHERE id = 2")
    tenon.once(spec)
    for topic, sql in topics.items():
        assert held(topic) == shop.source.rows(sql)
        assert all(key == str(value["id"]) for key, value in topic.latest().items())


@on(MYSQL, full=[POSTGRES])
def test_standard_output_has_the_answer_and_needs_no_mirror(tenon: Tenon, shop: Shop) -> None:
    run = tenon.once(shop.spec(entry("-", SALES), sink={"type": "file"}))
    records = read_file(tenon.write("printed.jsonl", run.stdout))
    assert ordered(pick(records, "id", "customer", "who", "total")) == shop.source.rows(SALES)
    assert {path.name for path in tenon.files()} == {"printed.jsonl"}


@on(POSTGRES, full=[MYSQL])
def test_parts_follow_a_table_through_a_mirror_beside_them(tenon: Tenon, shop: Shop) -> None:
    spec = shop.spec(entry("names.parquet", IN_PLACE), sink=TO_FILES)
    tenon.once(spec)
    shop.run(CHANGES[0])
    expected = shop.source.rows(IN_PLACE)
    shop.run("UPDATE customers SET name = 'Later'")
    mirror = tenon.folder / "out/.names.parquet.c.mirror"
    assert mirror.read_bytes().startswith(b"tenon mirror 1\n")
    mirror.write_bytes(mirror.read_bytes() + b"R\xff\0\0\0cut short by a crash")
    tenon.once(spec)
    records = read_parts(tenon.folder / "out", ".parquet")
    assert ordered(pick(records, "id", "customer_id", "name")) == expected
    tenon.resync(spec, "names.parquet")
    assert not mirror.exists()


@on(MYSQL, full=[MARIADB])
def test_a_choice_shows_the_value_that_the_server_takes(tenon: Tenon, shop: Shop) -> None:
    sql = """SELECT id, GREATEST(concat(sku, ' ') COLLATE utf8mb4_bin, sku) AS tie,
        concat(IF(id = 1, quantity * 0.125, 1)) AS shown, concat(IF(FALSE, id * 0.125, 1)) AS fixed
        FROM orders"""
    tenon.once(shop.keeping({"choices": sql}))
    shop.assert_equal({"choices": sql})


@on(POSTGRES)
def test_a_distant_epoch_is_rounded_as_the_server_rounds_it(tenon: Tenon, shop: Shop) -> None:
    shop.source.create("old", "id INT PRIMARY KEY, at TIMESTAMP", (1, "0001-01-01 22:12:55.050636"))
    shop.run(
        "INSERT INTO old SELECT n, at + n * INTERVAL '1 us' FROM old, generate_series(2, 20) n"
    )
    queries = {"epochs": "SELECT id, date_part('epoch', at) AS seconds FROM old"}
    tenon.once(shop.keeping(queries))
    shop.assert_equal(queries)
