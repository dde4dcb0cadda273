"""A row on which an expression fails."""

import pymysql
import pytest

from following.network import POSTGRES, start
from support.database import MYSQL
from support.envelopes import SET_ASIDE, dead_letters
from support.lake import Lake
from support.process import FAILED, Tenon

from .saved import appended, from_files, save, save_customers, save_orders, upserted
from .scope import on
from .shop import WITH_CUSTOMER, Shop

SHARE = "SELECT id, 8 / quantity AS share FROM orders"
LARGEST = 2**63 - 1


def test_it_stops_the_run_or_is_set_aside_as_it_came(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    spec = from_files(lake.sink, appended("shares", SHARE)) | {"references": None}
    errors = tenon.run(spec, status=FAILED).errors
    assert "division by zero" in errors
    assert "deadLetter" in errors
    assert not lake.has("shares") or not lake.rows("shares")

    tenon.run(spec | SET_ASIDE)
    lake.assert_rows("shares", [(1, 4), (3, 2), (4, 1)])
    [letter] = dead_letters(tenon)
    assert "division by zero" in letter["error"]
    assert "orders.csv" in letter["position"]
    assert "new" in letter["record"], "it has the columns that the query does not read"


def test_it_leaves_an_upsert_target(tenon: Tenon, lake: Lake) -> None:
    save_orders(tenon, "1,1,2,new\n2,1,4,new\n1,1,0,paid\n")
    tenon.run(from_files(lake.sink, upserted("shares", SHARE)) | SET_ASIDE | {"references": None})
    lake.assert_rows("shares", [(2, 2)])


def test_a_row_from_files_waits_with_a_null_until_its_reference_is_mended(
    tenon: Tenon, lake: Lake
) -> None:
    save_orders(tenon, "1,1,2,new\n")
    sql = f"SELECT o.id, o.customer_id, 8 / c.name::int AS n {WITH_CUSTOMER}"
    for name, value in [("0", None), ("4", 2), ("none", None), ("2", 4)]:
        save_customers(tenon, f"1,{name},\n")
        tenon.run(from_files(lake.sink, upserted("shares", sql)) | SET_ASIDE)
        assert lake.rows("shares") == [(1, 1, value)]
    assert len(dead_letters(tenon)) == 2


def test_an_expression_that_no_row_needs_does_not_fail(tenon: Tenon, lake: Lake) -> None:
    save(tenon)
    save_customers(tenon, "1,1,\n2,2,\n7,seven,\n")
    tables = (
        appended("filtered", f"{SHARE} WHERE quantity <> 0"),
        appended("guarded", "SELECT CASE WHEN quantity > 0 THEN 8 / quantity END AS n FROM o"),
        appended("unmatched", f"SELECT c.name::int AS n {WITH_CUSTOMER}"),
        appended("bad_key", "SELECT o.id FROM orders o JOIN customers c ON c.name::int = o.id"),
    )
    tenon.run(from_files(lake.sink, *tables))
    assert lake.rows("filtered") == [(1, 4), (3, 2), (4, 1)]
    assert lake.rows("guarded") == [(None,), (1,), (2,), (4,)]
    assert lake.rows("unmatched") == [(None,), (1,), (1,), (2,)]
    assert lake.rows("bad_key") == [(1,), (2,)]


@on(POSTGRES, full=[MYSQL])
def test_a_repair_can_fail_on_a_row_which_returns_once_its_reference_is_mended(
    tenon: Tenon, shop: Shop
) -> None:
    shop.retype("customers", "region_id", "BIGINT")
    queries = {
        "in_place": f"SELECT o.id, o.customer_id, c.region_id + o.id AS n {WITH_CUSTOMER}",
        "read_again": f"SELECT o.id, c.region_id + o.quantity AS n {WITH_CUSTOMER}",
        "in_mirror": f"SELECT o.id, o.customer_id, c.region_id + 1 AS n {WITH_CUSTOMER}",
    }
    spec = shop.keeping(queries)
    tenon.once(spec)
    shop.run(f"UPDATE customers SET region_id = {LARGEST} WHERE id = 2")
    assert "out of range" in tenon.once(spec, status=FAILED).errors

    run = start(tenon, spec | SET_ASIDE)
    shop.wait_for(run, {target: f"{sql} WHERE o.id <> 2" for target, sql in queries.items()})
    run.wait_until(lambda: len(dead_letters(tenon)) >= len(queries), "the dead letters")
    assert all("out of range" in letter["error"] for letter in dead_letters(tenon))
    shop.run("UPDATE customers SET region_id = 5 WHERE id = 2")
    shop.wait_for(run, queries)


@on(POSTGRES)
def test_a_mirror_keeps_the_fault_of_a_date_that_its_column_cannot_hold(
    tenon: Tenon, shop: Shop
) -> None:
    shop.retype("customers", "region_id", "float8")
    shop.run("UPDATE customers SET region_id = 'NaN' WHERE id = 2")
    sql = f"SELECT o.id, to_timestamp(c.region_id) AS since {WITH_CUSTOMER}"
    tenon.once(shop.keeping({"since": sql}) | SET_ASIDE)
    shop.assert_equal({"since": f"{sql} WHERE o.id <> 2"})
    assert "out of range" in dead_letters(tenon)[0]["error"]


@on(MYSQL)
def test_the_least_bigint_is_no_quotient_in_mysql(tenon: Tenon, shop: Shop) -> None:
    shop.source.create("wide", "id INT PRIMARY KEY, n BIGINT", (1, -LARGEST - 1), (2, -LARGEST))
    sql = "SELECT id, n DIV 1 AS whole FROM wide"
    with pytest.raises(pymysql.OperationalError, match="out of range"):
        shop.source.rows(sql)
    tenon.once(shop.keeping({"wholes": sql}) | SET_ASIDE)
    assert shop.lake.rows("wholes") == [(2, -LARGEST)]
