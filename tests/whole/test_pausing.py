"""One table's fault, and one table's slowness, are that table's alone."""

import json
import threading

import pytest
import yaml

from following.network import POSTGRES, followed, on
from support.database import MYSQL
from support.faulty_catalog import FaultyCatalog
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import FAILED, Run, Tenon
from support.valve import Valve
from support.wait import DEADLINE_SECONDS
from testbed import RestCatalog

from .shop import Shop, on_both, watch


def paused(run: Run) -> float | None:
    return run.metric("tenon_paused")


@on_both
def test_a_table_whose_target_fails_waits_alone_and_then_resumes_with_every_change(
    tenon: Tenon, shop: Shop, lake: Lake
) -> None:
    shop.add("users")
    shop.db.create("visits", "page INT", (1,))
    run = watch(tenon, shop.spec())
    run.wait_for(lambda: lake.rows("visits", "page"), [(1,)])
    data = tenon.folder / "warehouse/lake/visits/data"
    aside = data.rename(data.with_name("aside"))
    data.write_text("a file where the folder was")

    shop.db.insert("visits", (2,))
    run.wait_for_log("lake.visits: paused: ")
    run.wait_for_log("log, of which it now keeps" if shop.is_postgres else "still has its log")
    for n in (3, 4):
        shop.db.insert("visits", (n,))
        shop.db.insert("users", (n, 0))
        run.wait_for(lambda: lake.rows("users"), shop.rows("users"))
    assert run.metric("tenon_paused", target="lake.visits") == paused(run) == 1
    assert run.get("/readyz")[0] == 200
    run.kill()
    once = tenon.once(shop.spec(), FAILED)
    assert "lake.visits: 0 read, 0 written, paused" in once.stderr

    run = watch(tenon, shop.spec())
    run.wait_for(lambda: paused(run), 1)
    data.unlink()
    aside.rename(data)

    run.wait_for(lambda: lake.rows("visits", "page"), [(1,), (2,), (3,), (4,)])
    assert paused(run) == 0
    assert "visits: snapshotting" not in run.stop().stderr


@on_both
def test_a_resync_resumes_a_table_whose_log_has_a_bad_record(
    tenon: Tenon, shop: Shop, lake: Lake
) -> None:
    shop.add("users")
    kind, unfit = ("NUMERIC(9, 2)", "NaN") if shop.is_postgres else ("DATE", "2031-00-04")
    shop.db.create("events", f"id INT PRIMARY KEY, value {kind}", (1, None))
    spec = shop.spec(shop.db.table("events"), shop.db.table("users"))
    run = watch(tenon, spec)
    run.wait_for(lambda: run.metric("tenon_committed_rows_total"), 3)
    if not shop.is_postgres:
        shop.db.run("SET sql_mode = ''")
    shop.db.insert("events", (4242, unfit))
    run.wait_for_log("lake.events: paused: ")
    shop.db.run("DELETE FROM events WHERE id = 4242", "INSERT INTO events VALUES (2, NULL)")
    shop.db.insert("users", (3, 0))
    run.wait_for(lambda: lake.rows("users"), shop.rows("users"))
    [pause] = (t["pause"] for t in json.loads(run.get("/status.json")[1])["targets"] if t["pause"])
    assert "bad record" in pause["reason"]
    assert "4242" not in pause["reason"] + pause["fix"]

    tenon.resync(spec, "events")

    run.wait_for(lambda: lake.rows("events", "id"), [(1,), (2,)])
    run.wait_for(lambda: paused(run), 0)


@on(POSTGRES)
def test_a_table_that_cannot_be_published_safely_is_left_alone_until_it_is_fixed(
    tenon: Tenon, shop: Shop, lake: Lake
) -> None:
    assert isinstance(shop.db, PgDatabase)
    shop.add("users")
    shop.db.create("visits", "page INT", (1,), identity="DEFAULT")
    fix = "ALTER TABLE public.visits REPLICA IDENTITY FULL;"
    assert fix in tenon.check(shop.spec(), status=FAILED).errors

    run = watch(tenon, shop.spec())
    shop.db.run("UPDATE visits SET page = 2", "INSERT INTO users VALUES (3, 0)")
    written = shop.db.lsn
    # A table that holds nothing needs nothing of the log.
    run.wait_until(lambda: shop.db.slots.get(shop.db.slot, 0) >= written, "the slot to move on")
    assert fix in run.get("/status.json")[1]
    shop.db.run(fix)

    run.wait_for(lambda: lake.rows("visits", "page"), [(2,)])


@on(POSTGRES)
def test_neither_a_table_that_has_lost_its_target_nor_a_dropped_one_holds_the_slot(
    tenon: Tenon, shop: Shop
) -> None:
    assert isinstance(shop.db, PgDatabase)
    shop.add("a_b")
    shop.db.create("bad", "id INT PRIMARY KEY, value NUMERIC(9, 2)", (1, "NaN"))
    run = watch(tenon, shop.spec())
    run.wait_for_log("lake.bad: paused: ")
    shop.db.run("DROP TABLE bad")
    shop.add("a.b")
    run.wait_for_log("bad is gone")
    run.wait_for_log("public.a.b would be written to lake.a_b")

    shop.db.insert("a_b", (3, 0))
    written = shop.db.lsn

    run.wait_until(lambda: shop.db.slots[shop.db.slot] >= written, "the slot to move on")
    assert paused(run) == 1


@on(MYSQL)
def test_a_join_that_fails_pauses_its_table_and_a_run_with_none_left_ends(
    tenon: Tenon, shop: Shop, lake: Lake
) -> None:
    shop.db.create_depots((7, "north"), (8, "south"))
    shop.db.create_parcels((1, 7))
    shop.add("users")
    spec = shop.spec(shop.db.table("parcel", followed(maxRows=2)), shop.db.table("users"))
    run = watch(tenon, spec)
    shop.db.insert("depot", (9, "east"))
    run.wait_for_log("lake.parcel: paused: ")
    shop.db.insert("users", (3, 0))
    run.wait_for(lambda: lake.rows("users"), shop.rows("users"))

    shop.db.run("DROP TABLE users")

    errors = run.finish((1, 2)).errors
    assert "maxRows" in errors
    assert "users" in errors


@on(MYSQL)
@pytest.mark.parametrize("lake", ["open_catalog"], indirect=True)
def test_a_commit_that_hangs_delays_no_other_table(
    tenon: Tenon, shop: Shop, lake: Lake, open_catalog: RestCatalog
) -> None:
    shop.add("slow", "quick")
    held, released = threading.Event(), threading.Event()
    with FaultyCatalog(open_catalog) as catalog:
        run = watch(tenon, shop.spec(sink=lake.sink | {"uri": catalog.uri}))
        run.wait_for(lambda: run.metric("tenon_committed_rows_total"), 4)

        def hang(forward):
            held.set()
            released.wait(DEADLINE_SECONDS * 2)
            return forward()

        catalog.chosen = "/tables/slow "
        catalog.faults.append(hang)
        shop.db.insert("slow", (3, 0))
        run.wait_until(held.is_set, "the slow commit")
        for n in range(4, 8):
            shop.db.insert("slow", (n, 0))
            shop.db.insert("quick", (n, 0))
            run.wait_for(lambda: lake.rows("quick"), shop.rows("quick"))
        assert len(lake.rows("slow")) <= 3
        released.set()
        run.wait_for(lambda: lake.rows("slow"), shop.rows("slow"))
        run.stop()


@on(MYSQL)
def test_a_snapshot_that_hangs_delays_no_other_table(tenon: Tenon, shop: Shop, lake: Lake) -> None:
    shop.add("a_large", rows=60_000)
    shop.add("small")
    # No other connection carries that many bytes.
    with Valve(shop.db.server, 300_000, each=True) as valve:
        run = watch(tenon, valve.route(yaml.safe_dump(shop.spec())))
        shop.db.insert("small", (3, 0))
        run.wait_for(lambda: lake.rows("small"), shop.rows("small"))
        assert run.metric("tenon_committed_rows_total", target="lake.a_large") == 0
        valve.open()
        run.wait_for(lambda: run.metric("tenon_committed_rows_total"), 60_003)
        run.stop()
