"""A query that Tenon cannot match is refused, at its place and with a way out.

In these queries, « and » surround the stretch in which the caret must start.
"""

import re
from pathlib import Path

import pytest

from following.network import POSTGRES
from kafka.cluster import Cluster
from support.database import MARIADB, MYSQL
from support.lake import Lake
from support.process import BAD_SPEC, Run, Tenon
from support.specs import Spec, step

from .saved import CUSTOMERS, IGNORED, appended, from_files, save, upserted
from .scope import on
from .shop import IN_PLACE, WITH_CUSTOMER, Shop, entry

IN_FILE = {"file": "q.sql"}
TO_OUTPUT = {"type": "file"}
ON = "ON c.id = o.customer_id"


def unmarked(text: str) -> str:
    return text.replace("«", "").replace("»", "")


def assert_points_at(run: Run, name: str, marked: str) -> None:
    place = re.search(r"┌─ (.*):(\d+):(\d+)", run.errors)
    assert place, run.errors
    assert Path(place[1]).name == name, run.errors
    lines = unmarked(marked).splitlines(keepends=True)
    offset = sum(map(len, lines[: int(place[2]) - 1])) + int(place[3]) - 1
    assert marked.index("«") <= offset < marked.index("»") - 1, run.errors
    assert "help: " in run.errors, run.errors


def assert_refused(tenon: Tenon, spec: Spec, marked: str, *words: str) -> None:
    tenon.write("q.sql", unmarked(marked))
    run = tenon.check(spec, status=BAD_SPEC)
    assert_points_at(run, "q.sql", marked)
    said = re.sub(r"(?m)^.*│.*$", "", run.errors)
    assert all(word in said for word in words), run.errors


REFUSALS = [
    ("SELECT id FROM orders WHERE id = «)»", ""),
    ("SELECT id FROM orders WHERE status = «'open»", ""),
    ("«DELETE FROM orders»", "SELECT"),
    ("«SELECT id FROM orders; SELECT 1»", "one SELECT"),
    ("SELECT «quantiti» FROM orders", "did you mean `quantity`?"),
    (f"SELECT «c.nmae» {WITH_CUSTOMER}", "did you mean `name`?"),
    ("SELECT «ordrs.id» FROM orders", "did you mean `orders`?"),
    ("SELECT «uper»(status) AS s FROM orders", "did you mean `upper`?"),
    (f"SELECT o.id FROM orders o JOIN «customer» c {ON}", "did you mean `customers`?"),
    (f"SELECT «id» {WITH_CUSTOMER}", "o.id"),
    (f"SELECT o.id, «c.id» {WITH_CUSTOMER}", "AS"),
    ("SELECT «quantity + 1» FROM orders", "AS"),
    ("SELECT «status + 1» AS n FROM orders", ""),
    ("SELECT «lower(status, 1)» AS n FROM orders", "lower"),
    ("SELECT id FROM orders WHERE «quantity»", ""),
    ("SELECT «now()» AS at FROM orders", "now"),
    ("SELECT «random()» AS n FROM orders", "random"),
    ("SELECT «count(*)» AS n FROM orders", ""),
    ("SELECT «row_number() OVER ()» AS n FROM orders", "window"),
    ("SELECT o.id FROM orders o «ASOF LEFT JOIN» customers c ON c.id <= o.id", "LATERAL"),
    ("SELECT o.id FROM orders o JOIN customers «FOR SYSTEM_TIME AS» OF o.id c", "onChange"),
    ("«SELECT DISTINCT» status FROM orders", "DISTINCT"),
    ("SELECT status FROM orders «GROUP BY status»", "GROUP BY"),
    ("SELECT id FROM orders «ORDER BY id»", "ORDER BY"),
    ("SELECT id FROM orders «LIMIT 5»", "LIMIT"),
    ("SELECT id FROM orders «UNION SELECT id FROM customers»", "UNION"),
    (f"SELECT o.id FROM orders o «RIGHT JOIN customers c» {ON}", "RIGHT"),
    (f"SELECT o.id FROM orders o «FULL JOIN customers c» {ON}", "FULL"),
    ("SELECT o.id FROM orders o «JOIN customers c ON c.id <> o.id»", "equal"),
    (
        "SELECT «(SELECT name FROM customers WHERE id < o.id LIMIT 2)» AS n FROM orders o",
        "first row",
    ),
    (
        "SELECT (SELECT «name» FROM customers WHERE id = o.id GROUP BY id) AS n FROM orders o",
        "GROUP BY",
    ),
    (
        "SELECT (SELECT «sum(o.quantity)» FROM customers WHERE id = o.id) AS n FROM orders o",
        "outer",
    ),
    (
        """SELECT o.id FROM orders o «JOIN (SELECT id, name FROM customers GROUP BY id, name) c
            ON c.id = o.id»""",
        "multiply",
    ),
    (
        """SELECT «(SELECT count(*) FROM customers a JOIN customers b USING (name)
            WHERE a.id = o.id)» AS n FROM orders o""",
        "one table",
    ),
    (
        """SELECT (SELECT json_agg(c) FROM (SELECT name FROM customers WHERE id = o.id
            «ORDER BY name») c) AS names FROM orders o""",
        "move it into the aggregate",
    ),
    (
        """WITH sorted AS (SELECT * FROM customers «ORDER BY name»)
            SELECT (SELECT name FROM sorted WHERE id = o.id LIMIT 1) AS name FROM orders o""",
        "beside the LIMIT",
    ),
    ("SELECT o.id FROM orders o«, customers c»", "equal"),
    ("SELECT id FROM orders WHERE «customer_id NOT IN (SELECT id FROM customers)»", "NOT EXISTS"),
]


@pytest.mark.parametrize(("marked", "word"), REFUSALS, ids=[unmarked(sql) for sql, _ in REFUSALS])
def test_the_caret_and_the_help(tenon: Tenon, marked: str, word: str) -> None:
    save(tenon)
    assert_refused(tenon, from_files(TO_OUTPUT, appended("-", IN_FILE)), marked, word)


SPEC = """pipeline: p
source: {kind: file}
tables:
  - source: orders.csv
    columns: {id: long, status: string}
    target: t
    query: """
STYLES = {
    "plain": "SELECT id, «s»tatos FROM o",
    "plain lines": "SELECT id,\n      «s»tatos\n      FROM o",
    "literal": "|\n      -- Café\n      SELECT 'é' AS e,\n\n        «s»tatos FROM o",
    "folded": ">-\n      SELECT id,\n      «s»tatos\n      FROM o",
    "single": "'SELECT ''a'' AS a, «s»tatos FROM o'",
    "double": '"SELECT \\"id\\",\\n \'\\u00e9\' AS e, «s»tatos FROM o"',
    "variable": "SELECT '${LONG}' AS v, «s»tatos FROM o",
    "windows": "|\r\n      SELECT id,\r\n        «s»tatos FROM o",
}


@pytest.mark.parametrize("style", STYLES)
def test_the_caret_finds_its_place_in_any_style_of_yaml(tenon: Tenon, style: str) -> None:
    save(tenon)
    tenon.env["LONG"] = "a value that is much longer than its name"
    marked = f"{SPEC}{STYLES[style]}\n"
    assert_points_at(tenon.check(unmarked(marked), status=BAD_SPEC), "pipeline.yaml", marked)


def test_each_limit_is_stated_and_a_query_within_it_runs(tenon: Tenon) -> None:
    def selecting(expression: str) -> str:
        return f"SELECT {expression} AS n FROM orders WHERE id = 1"

    def joining(count: int) -> str:
        joins = (f"JOIN customers c{n} ON c{n}.id = o.id" for n in range(count))
        return f"SELECT o.id AS n FROM orders o {' '.join(joins)} WHERE o.id = 1"

    save(tenon)
    spec = from_files(TO_OUTPUT, appended("-", IN_FILE))
    for limit, build, within, beyond in [
        ("256", lambda n: selecting(f"id /* {'x' * n} */"), 260_000, 263_000),
        ("20,000", lambda n: selecting("id") + f" AND id IN (1{',2' * n})", 9_900, 10_100),
        ("64", joining, 63, 64),
        ("32", lambda n: selecting(f"{'(' * n}id{')' * n}"), 32, 33),
        ("128", lambda n: selecting("id" + " + 0" * n), 120, 5_000),
    ]:
        tenon.write("q.sql", build(within))
        assert tenon.run(spec).stdout == "n\n1\n", limit
        tenon.write("q.sql", build(beyond))
        errors = tenon.check(spec, status=BAD_SPEC).errors
        assert limit in re.sub(r"(?m)^.*[│┌].*$", "", errors)


def test_a_repair_that_files_cannot_serve_says_what_to_change(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    for sql, words in [
        (f"SELECT o.id, c.name {WITH_CUSTOMER}", ["customer_id"]),
        (f"SELECT o.id, o.customer_id, c.id * o.quantity AS n {WITH_CUSTOMER}", ["quantity"]),
        (IN_PLACE.replace("LEFT ", ""), ["onChange: ignore"]),
    ]:
        errors = tenon.check(from_files(lake.sink, upserted("t", sql)), status=BAD_SPEC).errors
        assert all(word in re.sub(r"(?m)^.*│.*$", "", errors) for word in words), errors
        tenon.check(from_files(lake.sink, upserted("t", sql), customers=CUSTOMERS | IGNORED))


def test_keys_of_the_spec_that_do_not_go_with_a_query(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    for table, word in [
        (appended("t", IN_PLACE, enrich=[step("customers.csv")]), "`enrich`"),
        (appended("t", IN_PLACE, columnFilter=["id"]), "`columnFilter`"),
        (appended("t", IN_PLACE, source=None), "`source`"),
        (appended("t", IN_PLACE, columns=None, source="orders.jsonl"), "columns:"),
        (appended("t", IN_PLACE, metadata=[{"from": "op", "as": "name"}]), "`name`"),
        (appended("t", {"file": "absent.sql"}), "absent.sql"),
        (upserted("t", IN_PLACE.replace("o.id, ", "")), "`o.id`"),
    ]:
        tenon.write("orders.jsonl", '{"id": 1}\n')
        assert word in tenon.check(from_files(lake.sink, table), status=BAD_SPEC).errors


@on(MYSQL, POSTGRES)
def test_a_database_lends_its_tables_keys_and_dialect(tenon: Tenon, shop: Shop) -> None:
    spec = shop.spec(entry("t", IN_FILE))
    collate = ' COLLATE "en-x-icu"' * shop.is_postgres
    other_dialect = "ifnull(status, '')" if shop.is_postgres else "split_part(status, 'a', 1)"
    for marked, word in [
        ("SELECT id FROM «ordres»", "ordres"),
        (f"SELECT o.id FROM orders o JOIN «custmers» c {ON}", "custmers"),
        (f"SELECT o.id, «c.emial» {WITH_CUSTOMER}", "did you mean `email`?"),
        ("«SELECT status FROM orders»", "`orders.id`"),
        (f"SELECT c.id, o.sku FROM customers c «JOIN orders o {ON}»", "many"),
        (f"SELECT id, «{other_dialect}» AS s FROM orders", ""),
        (f"SELECT id FROM orders WHERE «status{collate} > 'm'»", "COLLATE"),
    ]:
        assert_refused(tenon, spec, marked, word)
    with_source = shop.spec(entry("t", IN_PLACE, source="orders"))
    assert "`source`" in tenon.check(with_source, "--offline", status=BAD_SPEC).errors


def test_a_topic_with_history_must_be_bounded_in_time(tenon: Tenon, kafka: Cluster) -> None:
    shown = kafka.reference(columns={"id": "long"}, history={})
    clicks = entry("t", IN_FILE, source=kafka.stream.name, columns={"id": "long"})
    spec = kafka.pipeline(clicks, sink=TO_OUTPUT) | {"references": {"shown": shown}}
    earlier = 'id = c.id AND "$time" <= c."$time"'
    marked = f"SELECT «(SELECT count(*) FROM shown WHERE {earlier})» AS n FROM clicks c"
    assert_refused(tenon, spec, marked, "both sides")


@on(MARIADB)
def test_a_rounded_float_needs_a_cast_and_a_leading_interval_brackets(
    tenon: Tenon, shop: Shop
) -> None:
    spec = shop.spec(entry("t", IN_FILE))
    rounded = "round(sqrt(quantity))"
    assert_refused(tenon, spec, f"SELECT id, 1 / «COALESCE({rounded}, 1)» AS v FROM orders", "cast")
    assert_refused(tenon, spec, "SELECT id, FROM_UNIXTIME(«id / 7») AS v FROM orders", "round it")
    tenon.write("q.sql", f"SELECT id, 1 / CAST({rounded} AS DOUBLE) AS v FROM orders")
    tenon.check(spec)
    day = "DATE '2024-01-31'"
    unclear = f"SELECT id, «INTERVAL 1 MONTH + {day}» + INTERVAL quantity MONTH AS v FROM orders"
    assert_refused(tenon, spec, unclear, "brackets")
