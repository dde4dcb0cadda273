"""Many tables share a few Kafka clients, and each still sends every change once."""

import signal
from pathlib import Path

from following.network import on
from kafka.cluster import Cluster
from support.database import MYSQL
from support.process import FAILED, Tenon
from support.specs import Spec

from .shop import Shop, watch

TABLES = [f"t{n}" for n in range(12)]
# Enough for a transaction that a shared producer does not take.
LARGE = 12_000


def ids(kafka: Cluster, table: str) -> list[int]:
    return sorted(value["id"] for value in kafka.topic(table).values())


def appending(shop: Shop, kafka: Cluster, tables: str = "*") -> Spec:
    entry = shop.pattern(tables, kafka.name + "-{table}", writeMode="append")
    return kafka.named(shop.spec(entry, sink=kafka.sink))


@on(MYSQL)
def test_each_change_is_sent_once_through_kills_and_as_the_tables_grow_few_or_many(
    tenon: Tenon, shop: Shop, kafka: Cluster
) -> None:
    shop.add(*TABLES)
    few, many = appending(shop, kafka, "t[0-2]*"), appending(shop, kafka)
    next_id = 3
    for spec in (few, many, many, few, many):
        run = watch(tenon, spec)
        shop.db.insert("t0", *((n, 0) for n in range(next_id, next_id + LARGE)))
        shop.db.insert("t1", (next_id, 0))
        next_id += LARGE
        run.wait_until(lambda run=run: run.metric("tenon_read_rows_total"), "some rows")
        run.kill()

    tenon.once(many)

    for table in ("t0", "t1", "t11"):
        assert ids(kafka, table) == [row[0] for row in shop.rows(table)]


@on(MYSQL)
def test_a_run_that_was_replaced_sends_nothing_more(
    tenon: Tenon, shop: Shop, kafka: Cluster
) -> None:
    shop.add(*TABLES)
    spec = appending(shop, kafka)
    old = watch(tenon, spec)
    old.wait_for(lambda: old.metric("tenon_committed_rows_total"), 2 * len(TABLES))
    threads = Path(f"/proc/{old.pid}/task").iterdir()
    clients = sum((thread / "comm").read_text().strip() == "rdk:main" for thread in threads)
    assert clients <= 7
    old.send(signal.SIGSTOP)
    shop.db.insert("t0", *((n, 0) for n in range(3, LARGE)))
    shop.db.insert("t1", (3, 0))
    tenon.once(spec)

    old.send(signal.SIGCONT)

    assert "this run was replaced" in old.finish(FAILED).errors
    assert ids(kafka, "t0") == list(range(1, LARGE))
    assert ids(kafka, "t1") == [1, 2, 3]


@on(MYSQL)
def test_a_truncation_and_a_resync_delete_keys(tenon: Tenon, shop: Shop, kafka: Cluster) -> None:
    shop.add(*TABLES)
    spec = kafka.named(shop.spec(shop.pattern(target=kafka.name + "-{table}"), sink=kafka.sink))
    tenon.once(spec)
    shop.db.run("INSERT INTO t0 VALUES (3, 0)", "TRUNCATE t0", "INSERT INTO t0 VALUES (4, 0)")
    shop.db.unlogged("DELETE FROM t1 WHERE id = 1")
    tenon.resync(spec, f"{kafka.name}-t1")

    tenon.once(spec)

    assert [row["id"] for row in kafka.topic("t0").latest().values()] == [4]
    assert [row["id"] for row in kafka.topic("t1").latest().values()] == [2]
