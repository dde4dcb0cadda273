"""What a query masks, leaves out or filters out is stored nowhere.

Each such value starts with `HIDDEN`, since statistics keep only the start of a text.
"""

from pathlib import Path

import pytest

from following.network import POSTGRES, start
from history.planting import AT_ONCE
from kafka.cluster import POSITIONS, Cluster, Topic
from support.database import MARIADB, MYSQL
from support.lake import Lake
from support.process import BAD_SPEC, Tenon

from .saved import from_files, save_customers, save_orders, upserted
from .scope import cases, on
from .shop import WITH_CUSTOMER, Shop, entry
from .topics import mirrors
from .traces import holding, in_files, in_topics

HIDDEN = "hushed"
MASKED = """SELECT o.id, o.sku, md5(o.status) AS state, c.name, md5(c.email) AS who
    FROM orders o JOIN customers c ON c.id = o.customer_id
    WHERE o.quantity < 100 AND c.region_id < 100"""
SECRETS = (
    "ALTER TABLE orders ADD note VARCHAR(20)",
    "ALTER TABLE customers ADD phone VARCHAR(20)",
    f"UPDATE orders SET status = concat('{HIDDEN} ', id), note = '{HIDDEN} note'",
    f"UPDATE customers SET email = concat('{HIDDEN} ', id), phone = '{HIDDEN} phone'",
    f"UPDATE orders SET quantity = 100, sku = '{HIDDEN}' WHERE id IN (4, 5)",
    f"UPDATE customers SET region_id = 100, name = '{HIDDEN} name' WHERE id = 3",
)
CHANGES = (
    f"INSERT INTO orders VALUES (6, 2, 'rug', 1, '{HIDDEN} new', '{HIDDEN} new')",
    f"INSERT INTO orders VALUES (7, 2, '{HIDDEN}', 100, NULL, NULL)",
    f"UPDATE orders SET quantity = 100, sku = '{HIDDEN}' WHERE id = 1",
    "UPDATE orders SET quantity = 1, sku = 'vase' WHERE id = 4",
    f"UPDATE orders SET status = '{HIDDEN} later' WHERE id = 2",
    "DELETE FROM orders WHERE id IN (5, 6)",
    f"UPDATE customers SET email = '{HIDDEN} later' WHERE id = 1",
    f"UPDATE customers SET region_id = 100, name = '{HIDDEN} later' WHERE id = 2",
    "DELETE FROM customers WHERE id = 3",
    f"INSERT INTO customers VALUES (9, 'Ivy', '{HIDDEN} new', 1, '{HIDDEN} new')",
)


@on(MYSQL, full=[MARIADB, POSTGRES])
def test_no_file_of_the_warehouse_has_a_hidden_value(tenon: Tenon, shop: Shop) -> None:
    shop.run(*SECRETS)
    tenon.secrets.append(HIDDEN)
    spec = shop.spec(entry("sales", MASKED), entry("history", MASKED, writeMode="append"))
    tenon.once(spec)
    shop.run(*CHANGES)
    tenon.once(spec)
    shop.assert_equal({"sales": MASKED})
    traces = in_files(tenon.folder / "warehouse")
    assert not holding(traces, HIDDEN)
    assert {Path(name).suffix for name in holding(traces, "Ada")} == {".parquet", ".avro"}
    assert not {"email", "phone", "region_id"} & set(shop.lake.types("sales__c"))


@pytest.mark.parametrize(
    ("source", "form"),
    cases([(POSTGRES, "debezium")], [(MYSQL, "debezium"), (MYSQL, "json")]),
    indirect=["source"],
)
def test_no_message_has_a_hidden_value_not_even_as_the_row_before(
    tenon: Tenon, shop: Shop, kafka: Cluster, form: str
) -> None:
    shop.run(*SECRETS)
    sales, history = kafka.topic("sales"), kafka.topic("history")
    tables = entry(sales.name, MASKED), entry(history.name, MASKED, writeMode="append")
    run = start(tenon, shop.into(kafka, *tables, format=form))
    run.wait_until(lambda: holding(in_topics(history), "Ada"), "the copy")
    shop.run(*CHANGES)
    run.wait_until(lambda: holding(in_topics(sales), "Ivy"), "the last repair")
    run.stop()
    assert holding(in_topics(*mirrors(kafka)), "Ivy")
    traces = in_topics(sales, history, *mirrors(kafka), Topic(kafka, POSITIONS))
    assert not [traces[place] for place in holding(traces, HIDDEN)]


@on(POSTGRES, full=[MYSQL])
def test_a_mirror_holds_the_inputs_of_an_expression_across_tables_and_check_says_so(
    tenon: Tenon, shop: Shop
) -> None:
    shop.run(*SECRETS[:4])
    spec = shop.keeping(
        {"sales": f"SELECT o.id, md5(concat(c.email, o.sku)) AS who {WITH_CUSTOMER}"}
    )
    assert "email" in tenon.check(spec).stdout.partition("mirror holds")[2].splitlines()[0]
    tenon.once(spec)
    traces = in_files(tenon.folder / "warehouse")
    assert {Path(name).parts[1] for name in holding(traces, HIDDEN)} == {"sales__c"}
    assert not holding(traces, f"{HIDDEN} phone")


def test_nor_does_a_warehouse_that_is_filled_from_files(tenon: Tenon, lake: Lake) -> None:
    save_orders(tenon, f"1,1,2,{HIDDEN}\n")
    sql = f"SELECT o.id, o.customer_id, md5(c.email) AS who {WITH_CUSTOMER} WHERE o.status <> ''"
    for email in (HIDDEN, f"{HIDDEN} later"):
        save_customers(tenon, f"1,{HIDDEN},{email}\n")
        tenon.run(from_files(lake.sink, upserted("sales", sql)))
    assert len(lake.rows("sales")) == 1
    assert not holding(in_files(tenon.folder / "warehouse"), HIDDEN)


@on(MYSQL, full=[POSTGRES])
def test_a_variable_in_the_sql_is_used_but_never_printed_or_stored(
    tenon: Tenon, shop: Shop
) -> None:
    tenon.env["SALT"] = HIDDEN
    tenon.secrets.append(HIDDEN)
    sql = f"""SELECT o.id, md5(concat('${{SALT}}', c.email)) AS who,
        md5(concat('${{SALT}}', o.sku)) AS what {WITH_CUSTOMER} AND c.name <> '${{SALT}}'"""
    unquoted = " WHERE o.sku = ${SALT}", " WHERE o.sku = ${SALT}(1)"
    for mistake in (" WHERE o.statos = '${SALT}'", " WHERE o.id = 1 '${SALT}'", *unquoted):
        tenon.check(shop.keeping({"sales": sql + mistake}), status=BAD_SPEC)
    spec = shop.keeping({"sales": sql})
    tenon.check(spec)
    tenon.preview(spec)
    run = tenon.start(spec, "--listen", "0")
    shop.wait_for(run, {"sales": sql.replace("${SALT}", HIDDEN)})
    run.get("/status.json")
    run.get("/metrics")
    run.stop()
    tenon.verify(spec, *AT_ONCE)
    assert not holding(in_files(tenon.folder / "warehouse"), HIDDEN)
    tenon.env["SALT"] = f"{HIDDEN} again"
    assert "the next run replaces" in tenon.check(spec).stdout


@on(POSTGRES)
def test_a_filter_that_can_fail_runs_before_the_mirror_too(tenon: Tenon, shop: Shop) -> None:
    rows = (1, 1, "yes", "Elm St"), (2, 1, "no", HIDDEN), (3, 77, "unread", "Oak St")
    shop.source.create("homes", "id INT PRIMARY KEY, owner INT, is_main TEXT, street TEXT", *rows)
    sql = """SELECT o.id, h.street FROM orders o
        LEFT JOIN homes h ON h.owner = o.customer_id AND h.is_main::boolean"""
    tenon.once(shop.keeping({"sent": sql}))
    shop.lake.assert_rows("sent", [(1, "Elm St"), (2, None), (3, None), (4, "Elm St"), (5, None)])
    assert not holding(in_files(tenon.folder / "warehouse"), HIDDEN)


@on(POSTGRES)
def test_verify_does_not_repeat_a_servers_error_that_quotes_a_salt(
    tenon: Tenon, shop: Shop
) -> None:
    tenon.env["SALT"] = HIDDEN
    tenon.secrets.append(HIDDEN)
    spec = shop.keeping({"sales": "SELECT id, ('${SALT}' || sku)::int AS n FROM orders"})
    spec["deadLetter"] = {"uri": "rejected.jsonl"}
    tenon.once(spec)
    assert "the database did not run the join" in tenon.verify(spec, *AT_ONCE).stderr
