"""An entry of `tables` that takes all the tables whose names match it."""

import random

import pytest

from following.network import POSTGRES, on
from support.database import MARIADB, MYSQL
from support.lake import Lake
from support.process import BAD_SPEC, REFUSED, Tenon
from support.sizes import sized
from support.specs import TO_FILES, from_files

from .shop import Shop, init, on_both, watch


@pytest.mark.soak
@on(MYSQL, MARIADB, POSTGRES)
def test_a_database_stays_mirrored_through_writes_new_and_dropped_tables_and_kills(
    tenon: Tenon, shop: Shop
) -> None:
    chance = random.Random(1)
    shop.add(*(f"t{n}" for n in range(sized(40, 500))))
    spec = init(tenon, shop.db.uri)
    tenon.env["SOURCE_PASSWORD"] = shop.db.server.password
    lake = Lake.embedded(tenon.folder / "warehouse", "bronze")
    dropped = {}

    for turn in range(sized(3, 6)):
        run = tenon.start(spec)
        run.wait_for_log("following the " if turn else "snapshotting")
        for _ in range(40):
            shop.write(chance)
        shop.add(f"new{turn}")
        if turn == 1:
            run.wait_for_log(f".new{turn}: snapshotting")
            run.stop()
            tenon.once(spec)
            dropped["t0"] = shop.rows("t0")
            run = watch(tenon, spec)
            shop.drop("t0")
            run.wait_for_log("t0 is gone")
        shop.drop(shop.tables[chance.randrange(1, 20)])
        run.kill()

    tenon.once(spec)
    assert tenon.verify(spec).stdout.count(": ok, ") == len(shop.tables)
    for name in (*chance.sample(shop.tables, 5), shop.tables[-1]):
        lake.assert_rows(name, shop.rows(name))
    lake.assert_rows("t0", dropped["t0"])


@on_both
def test_a_named_entry_wins_and_what_is_excluded_stays_out(
    tenon: Tenon, shop: Shop, lake: Lake
) -> None:
    shop.add("orders", "users", "sessions", "tmp_1")
    pattern = shop.pattern(target="raw_{table}", exclude=["SESSIONS", "tmp_*", "sesions"])
    spec = shop.spec(pattern, shop.db.table("users", columnFilter=["id"], target="{table}_ids"))

    run = tenon.once(spec)

    assert "there is no table `sesions` to leave out" in run.stderr
    assert sorted(lake.catalog().list_tables("lake")) == [
        ("lake", "raw_orders"),
        ("lake", "users_ids"),
    ]
    lake.assert_rows("users_ids", [(1,), (2,)])
    assert "20" in tenon.command("show", spec, "raw_orders").finish().stdout


@on_both
def test_a_table_without_a_key_is_appended_to_and_check_says_so(
    tenon: Tenon, shop: Shop, lake: Lake
) -> None:
    shop.add("orders")
    shop.db.create("visits", "page INT", (1,), (1,))

    described = tenon.check(shop.spec()).stdout
    tenon.once(shop.spec())
    shop.db.insert("visits", (1,))
    tenon.once(shop.spec())

    assert "lake.visits (append)" in described
    assert described.count("has no primary key, so each change is appended") == 1
    lake.assert_rows("visits", [(1,)] * 3, "page")


@on_both
def test_a_table_that_is_dropped_keeps_its_rows_until_another_takes_its_name(
    tenon: Tenon, shop: Shop, lake: Lake
) -> None:
    shop.add("orders")
    run = watch(tenon, shop.spec())
    shop.db.insert("orders", (3, 30))
    shop.drop("orders")
    run.wait_for_log("orders is gone")
    lake.assert_rows("orders", [(1, 10), (2, 20), (3, 30)])

    shop.add("orders", rows=1)

    run.wait_for(lambda: lake.rows("orders"), [(1, 10)])
    assert "paused" not in run.stop().stderr


@on_both
def test_a_table_whose_key_changes_is_replaced_alone(tenon: Tenon, shop: Shop, lake: Lake) -> None:
    shop.add("orders", "users")
    run = watch(tenon, shop.spec())
    run.wait_for(lambda: run.metric("tenon_committed_rows_total"), 4)
    key = "CONSTRAINT orders_pkey" if shop.is_postgres else "PRIMARY KEY"
    shop.db.run(f"ALTER TABLE orders DROP {key}, ADD PRIMARY KEY (id, amount)")
    shop.db.insert("orders", (1, 11))

    run.wait_for(lambda: lake.rows("orders"), shop.rows("orders"))
    assert run.stop().stderr.count("users: snapshotting") == 1


@on(MYSQL)
def test_names_stay_inside_the_sink_and_two_never_share_a_target(tenon: Tenon, shop: Shop) -> None:
    shop.add("../up", "a_b")
    spec = shop.spec(shop.pattern(target="{table}.csv"), sink=TO_FILES)
    tenon.once(spec)
    shop.add("a/b", rows=5)

    run = tenon.once(spec, REFUSED)

    assert "a/b would be written to a_b.csv" in run.errors
    parts = sorted(path.name for path in tenon.folder.rglob("*.csv"))
    assert parts == ["_._up-000001.csv", "a_b-000001.csv"]
    assert sorted((tenon.folder / "out").glob("*.csv")) == sorted(tenon.folder.rglob("*.csv"))


@on_both
def test_resync_all_copies_every_table_again(tenon: Tenon, shop: Shop, lake: Lake) -> None:
    shop.add("orders", "users")
    tenon.once(shop.spec())

    tenon.command("resync", shop.spec(), "--all").finish()

    assert tenon.once(shop.spec()).stderr.count(": snapshotting") == 2
    lake.assert_rows("users", shop.rows("users"))


@on(MYSQL)
def test_a_mistaken_pattern_is_named(tenon: Tenon, shop: Shop) -> None:
    shop.add("orders")
    mistakes = {
        "this names one target": shop.spec(shop.pattern(target="all")),
        "no table matches": shop.spec(shop.pattern("Ord*")),
        "this is not a pattern": shop.spec(shop.pattern("a[*")),
        "unless `source` is a pattern": shop.spec(shop.db.table("orders", exclude=["a"])),
        "only a database's tables": from_files({"source": "*.csv", "target": "{table}.csv"}),
    }
    for message, spec in mistakes.items():
        assert message in tenon.check(spec, status=BAD_SPEC).errors
