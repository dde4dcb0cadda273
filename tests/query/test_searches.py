"""As-of, range and one-to-many joins to each kind of reference, and what their repairs cost."""

import re
from decimal import Decimal

from following.network import POSTGRES, start
from history.planting import JUDGED
from kafka.cluster import Cluster, follow
from support.database import MARIADB, MYSQL
from support.lake import Lake
from support.process import FAILED, Tenon
from support.specs import OFTEN
from support.wait import wait_until

from .saved import COLUMNS, appended, from_files, save, upserted
from .scope import on
from .shop import Shop, entry
from .topics import held

BANDS = "id INT PRIMARY KEY, low INT, high INT, name VARCHAR(9)"
BANDED = {
    "as_of": """SELECT o.id, (SELECT name FROM bands WHERE low <= o.quantity
        ORDER BY low DESC LIMIT 1) AS band FROM orders o""",
    "ranged": "SELECT o.id, b.name FROM orders o JOIN bands b ON o.quantity BETWEEN low AND high",
    "counted": """SELECT o.id, o.quantity, (SELECT count(*) FROM bands WHERE high >= o.quantity)
        AS above FROM orders o""",
}


@on(MARIADB, full=[MYSQL, POSTGRES])
def test_rows_follow_the_result_of_a_query_that_is_refreshed(tenon: Tenon, shop: Shop) -> None:
    shop.source.create("bands", BANDS, (1, 1, 2, "few"), (2, 4, 9, "many"))
    bands = shop.source.reference("SELECT * FROM bands") | {"refresh": OFTEN}
    run = start(tenon, shop.keeping(BANDED, references={"bands": bands}))
    shop.wait_for(run, BANDED)
    shop.run("UPDATE bands SET low = 3, high = 4 WHERE id = 2", "DELETE FROM bands WHERE id = 1")
    shop.wait_for(run, BANDED)


def test_a_topics_record_that_moves_or_goes_recomputes_its_groups(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    lines = {"a": (1, "1.10"), "b": (1, "2.20"), "c": (2, "0.05")}
    kafka.table.fill((key, {"order_id": n, "price": price}) for key, (n, price) in lines.items())
    kafka.stream.fill((None, {"id": n}) for n in (1, 2, 3))
    sql = """SELECT o.id, l.total FROM orders o LEFT JOIN (
        SELECT order_id, sum(price) AS total FROM lines GROUP BY order_id) l ON l.order_id = o.id"""
    sums = entry("sums", sql, source=kafka.stream.name, columns=COLUMNS, primaryKey=["id"])
    references = {"lines": kafka.reference(columns={"order_id": "long", "price": "decimal(8,2)"})}
    run = follow(tenon, kafka.pipeline(sums, sink=lake.sink) | {"references": references})
    run.wait_for(lambda: lake.rows("sums"), [(1, Decimal("3.30")), (2, Decimal("0.05")), (3, None)])
    kafka.table.fill([("b", {"order_id": 3, "price": "2.20"}), ("c", None)])
    run.wait_for(lambda: lake.rows("sums"), [(1, Decimal("1.10")), (2, None), (3, Decimal("2.20"))])
    assert lake.types("sums")["total"] == "decimal(18,2)"


def test_a_range_that_is_joined_to_an_as_of_value_is_repaired_from_the_target(
    tenon: Tenon, lake: Lake
) -> None:
    save(tenon)
    tenon.write("terms.csv", "since,until,name\n2030-01-01,2030-02-01,old\n2030-02-01,,new\n")
    sql = """SELECT o.id, o.quantity, d.due, t.name FROM orders o
        LEFT JOIN LATERAL (SELECT due FROM dues WHERE low <= o.quantity
            ORDER BY low DESC LIMIT 1) d ON true
        LEFT JOIN terms t ON d.due >= t.since AND d.due < coalesce(t.until, 'infinity')"""
    dues = {"uri": "dues.csv", "columns": {"low": "int", "due": "date"}}
    terms = {"uri": "terms.csv", "columns": {"since": "date", "until": "date", "name": "string"}}
    spec = from_files(lake.sink, upserted("t", sql), dues=dues, terms=terms)
    for low, names in (5, ["old", None, "old", "new"]), (2, ["new", None, "new", "new"]):
        tenon.write("dues.csv", f"low,due\n1,2030-01-09\n{low},2044-01-01\n")
        tenon.run(spec)
        assert lake.rows("t", "id", "name") == list(enumerate(names, 1))


def test_an_event_in_two_ranges_follows_the_rule_for_duplicates(tenon: Tenon) -> None:
    save(tenon)
    tenon.write("bands.csv", "low,high,name\n0,2,few\n2,4,some\n")
    bands = {"uri": "bands.csv", "columns": {"low": "int", "high": "int", "name": "string"}}
    table = appended("-", BANDED["ranged"])
    assert (
        "duplicates" in tenon.run(from_files({"type": "file"}, table, bands=bands), FAILED).errors
    )
    for rule, name in ("first", "few"), ("last", "some"):
        run = tenon.run(from_files({"type": "file"}, table, bands=bands | {"duplicates": rule}))
        assert run.stdout.splitlines()[1] == f"1,{name}"


@on(POSTGRES)
def test_an_array_of_rows_lands_as_a_list_of_structs(tenon: Tenon, shop: Shop) -> None:
    sql = """SELECT c.id, (SELECT array_agg(p ORDER BY p.quantity DESC)
            FILTER (WHERE p.quantity < 9) FROM (SELECT sku, quantity, customer_id FROM orders) p
        WHERE p.customer_id = c.id) AS bought FROM customers c"""
    spec = shop.keeping({"buyers": sql})
    tenon.once(spec)
    shop.run("UPDATE orders SET customer_id = 1, quantity = 3 WHERE id = 2")
    tenon.once(spec)
    bought = [("vase", 5), ("rug", 3), ("lamp", 2)]
    structs = [{"sku": sku, "quantity": n, "customer_id": 1} for sku, n in bought]
    assert dict(shop.lake.duckdb_rows("buyers")) == {1: structs, 2: None, 3: None}
    tenon.verify(spec)


@on(POSTGRES)
def test_a_repair_reads_only_the_rows_that_the_change_can_reach(tenon: Tenon, shop: Shop) -> None:
    shop.source.create("sales", "id INT PRIMARY KEY, currency INT, day DATE, card INT, ip INET")
    shop.source.create("rates", "currency INT, day DATE, rate INT, PRIMARY KEY (currency, day)")
    shop.source.create("bands", BANDS, (1, 0, 99, "a"), (2, 100, 19_999, "b"))
    shop.source.create("nets", "network CIDR PRIMARY KEY, name TEXT", ("10.0.0.0/8", "all"))
    shop.run(
        *(f"CREATE INDEX ON sales ({columns})" for columns in ("currency, day", "card", "ip")),
        """INSERT INTO sales SELECT n, n % 2, DATE '2030-01-01' + n / 100, n, INET '10.0.0.0' + n
            FROM generate_series(0, 19999) n""",
        """INSERT INTO rates SELECT n % 2, DATE '2030-01-01' + n / 2 * 2, n
            FROM generate_series(0, 199) n""",
        "ANALYZE sales",
    )
    sql = """SELECT s.id, b.name AS band,
        (SELECT rate FROM rates WHERE currency = s.currency AND day <= s.day
            ORDER BY day DESC LIMIT 1) AS rate,
        (SELECT name FROM nets WHERE s.ip <<= network ORDER BY masklen(network) DESC LIMIT 1) AS net
        FROM sales s LEFT JOIN bands b ON s.card BETWEEN b.low AND b.high"""
    spec = shop.keeping({"sales": sql})

    def rows_read() -> int:
        """A connection reports its counts as it ends."""
        others = f"SELECT 1 FROM pg_stat_activity WHERE usename = '{shop.source.user}'"
        wait_until(lambda: not shop.source.rows(others), "the run's end")
        counts = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables"
        return int(shop.source.rows(f"{counts} WHERE relname = 'sales'")[0][0])

    tenon.once(spec)
    before = rows_read()
    shop.run(
        "UPDATE rates SET rate = -1 WHERE currency = 1 AND day = '2030-02-02'",
        "UPDATE bands SET high = 49 WHERE id = 1",
        "INSERT INTO nets VALUES ('10.0.40.0/26', 'few')",
    )
    tenon.once(spec)
    changed = 100 + 50 + 64
    assert changed <= rows_read() - before < 3 * changed
    shop.assert_equal({"sales": sql})


@on(MYSQL, full=[POSTGRES])
def test_a_topic_is_repaired_from_mirrors_that_outlast_a_run(
    tenon: Tenon, shop: Shop, kafka: Cluster
) -> None:
    shop.source.create("bands", BANDS, (1, 1, 2, "few"), (2, 4, 9, "many"))
    spec = shop.into(kafka, entry(kafka.output.name, BANDED["as_of"], writeMode="upsert"))
    tenon.once(spec)
    shop.run("UPDATE bands SET low = 3 WHERE id = 2", "DELETE FROM bands WHERE id = 1")
    tenon.once(spec)
    assert held(kafka.output) == shop.source.rows(BANDED["as_of"])


@on(POSTGRES, full=[MYSQL])
def test_check_names_the_index_and_verify_asks_the_database(tenon: Tenon, shop: Shop) -> None:
    shop.source.create("bands", BANDS, (1, 1, 2, "few"), (2, 4, 9, "many"))
    spec = shop.keeping({"ranged": BANDED["ranged"]})
    assert re.search(r"orders again.*index.*quantity", tenon.check(spec).stdout)
    assert "many" in tenon.preview(spec).stdout
    tenon.once(spec)
    assert JUDGED in tenon.verify(spec).stdout
