"""`check`, `preview`, `verify` and the status page, for a query."""

import json
import re
from html import unescape
from pathlib import Path

from following.network import POSTGRES
from history.planting import AT_ONCE, JUDGED, add, alter, remove, reports
from operating.test_page import render
from support.database import MARIADB, MYSQL
from support.lake import Lake
from support.process import FAILED, Tenon

from .saved import from_files, save, upserted
from .scope import at_full_size, on
from .shop import IN_PLACE, SALES, Shop


def line_with(text: str, *words: str) -> str:
    found = [line for line in text.splitlines() if all(word in line for word in words)]
    assert found, f"no line has {words}:\n{text}"
    return found[0]


@on(POSTGRES, full=[MYSQL])
def test_check_and_preview_show_the_plan_and_the_rows_and_write_nothing(
    tenon: Tenon, shop: Shop
) -> None:
    spec = shop.keeping({"sales": SALES})
    plan = tenon.check(spec).stdout
    assert re.findall(r"^  (\w+)  +\w", plan, re.MULTILINE)[:4] == [
        "id",
        "customer",
        "who",
        "total",
    ]
    line_with(plan, "reads", "orders", "customer_id", "status")
    line_with(plan, "join c", "follows", "customers", "repairs")
    line_with(plan, "left join p", "follows", "prices")
    assert "region_id" not in line_with(plan, "mirror holds", "name", "md5(email)")
    line_with(plan, "orders again", "index", "customer_id")
    assert "again" not in tenon.check(shop.keeping({"names": IN_PLACE})).stdout

    shown = tenon.preview(spec).stdout
    rows = [line.strip("| ").split() for line in shown.splitlines() if line.startswith("|")]
    assert rows[0] == ["id", "customer", "who", "total"]
    assert sorted(rows[1:]) == [list(map(str, row)) for row in shop.source.rows(SALES)]
    assert "missed `9`" in shown
    assert "example.com" not in shown
    assert not tenon.files()


@on(MYSQL, full=[MARIADB, POSTGRES])
def test_verify_has_the_database_run_the_query_and_fixes_what_differs(
    tenon: Tenon, shop: Shop
) -> None:
    shop.run("INSERT INTO orders VALUES (6, 2, 'lamp', 4, 'new')")
    spec = shop.keeping({"sales": SALES})
    tenon.once(spec)
    report = reports(tenon.verify(spec))["sales"]
    assert report.startswith("ok, 3 rows")
    assert JUDGED in report

    [first] = (record for record in shop.lake.records("sales") if record["id"] == 1)
    add(shop.lake, "sales", first | {"id": 4})
    remove(shop.lake, "sales", 2)
    alter(shop.lake, "sales", {"who": "someone"}, 6)
    report = reports(tenon.verify(spec, *AT_ONCE, status=FAILED))["sales"]
    assert re.findall(r"id = .*", report) == ["id = 2", "id = 4", "id = 6: who"]
    tenon.verify(spec, *AT_ONCE, "--fix")
    shop.assert_equal({"sales": SALES})

    edited = shop.keeping({"sales": SALES.replace("'test'", "'none'")})
    tenon.verify(edited, *AT_ONCE, status=FAILED)


def test_verify_runs_a_query_over_files_itself(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    sql = IN_PLACE.replace("c.name", "c.name, o.quantity * 2 AS twice")
    spec = from_files(lake.sink, upserted("names", f"{sql} WHERE o.status <> 'test'"))
    tenon.run(spec)
    rows = lake.rows("names")
    assert JUDGED not in tenon.verify(spec).stdout
    alter(lake, "names", {"twice": 0}, 3)
    assert "id = 3: twice" in tenon.verify(spec, *AT_ONCE, status=FAILED).stdout
    tenon.verify(spec, *AT_ONCE, "--fix")
    assert lake.rows("names") == rows


@at_full_size
@on(MYSQL, POSTGRES)
def test_verify_leaves_values_as_sold_unchecked_and_unfixed(tenon: Tenon, shop: Shop) -> None:
    as_sold = {"prices": {"follow": "prices", "onChange": "ignore"}}
    spec = shop.keeping({"sales": SALES}, references=as_sold)
    tenon.once(spec)
    rows = shop.lake.rows("sales")
    shop.run("UPDATE prices SET price = 1")
    tenon.once(spec)
    assert "partly checked" in tenon.verify(spec, *AT_ONCE).stdout
    alter(shop.lake, "sales", {"customer": "someone"}, 1)
    tenon.verify(spec, *AT_ONCE, "--fix")
    assert shop.lake.rows("sales") == rows


@on(MYSQL)
def test_the_status_names_the_joins_and_accounts_for_every_row(tenon: Tenon, shop: Shop) -> None:
    run = tenon.start(shop.keeping({"sales": SALES}), "--listen", "0")
    target = {"target": "lake.sales"}
    run.wait_for(lambda: run.metric("tenon_committed_rows_total", **target), 2)
    assert run.metric("tenon_read_rows_total", **target) == 5
    assert run.metric("tenon_drops_total", **target) == 3
    tables = json.loads(run.get("/status.json")[1])["targets"]
    [sales] = (table for table in tables if table["name"] == "lake.sales")
    assert [step["name"] for step in sales["steps"]] == ["c", "p"]


@at_full_size
@on(MYSQL)
def test_the_page_draws_a_query(tenon: Tenon, shop: Shop, tmp_path: Path) -> None:
    run = tenon.start(shop.keeping({"sales": SALES}), "--listen", "0")
    run.wait_for(lambda: run.metric("tenon_committed_rows_total", target="lake.sales"), 2)
    body = render(f"http://127.0.0.1:{run.port}/", tmp_path).partition("<body")[2]
    texts = {unescape(text) for text in re.findall(r">([^<>]+)<", body)}
    assert {"lake.sales", "c", "inner join", "p", "left join", "5 read", "2 committed"} <= texts
