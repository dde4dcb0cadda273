"""After `tenon rename`, a pipeline carries on, and nothing is copied or sent again."""

import pytest

from following.network import POSTGRES, on
from kafka.cluster import Cluster, follow, numbered
from support.database import MYSQL
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import FAILED, REFUSED, Run, Status, Tenon
from support.specs import TO_FILES, Spec

from .shop import Shop, on_both, watch
from .test_drop import drop, traces, with_a_mirror


def renamed(spec: Spec) -> Spec:
    return spec | {"pipeline": spec["pipeline"] + "-2"}


def rename(tenon: Tenon, spec: Spec, status: Status = 0) -> Run:
    return tenon.command("rename", renamed(spec), "--from", spec["pipeline"]).finish(status)


def carry_on(tenon: Tenon, shop: Shop, spec: Spec) -> None:
    """Renames between two changes, of which the first is in the log already."""
    tenon.once(spec)
    shop.db.insert("parcel", (2, 7))
    assert "tenon rename SPEC --from" in tenon.once(renamed(spec), REFUSED).errors
    rename(tenon, spec)
    shop.db.insert("parcel", (3, 7))
    log = tenon.once(renamed(spec)).stderr
    assert "snapshotting" not in log
    assert "loaded 1 row from its mirror" in log
    assert ": 2 read, 2 written" in log


@on_both
@pytest.mark.parametrize("lake", ["embedded", "open_catalog"], indirect=True)
def test_tables_and_the_slot_carry_on(tenon: Tenon, shop: Shop, lake: Lake) -> None:
    spec = with_a_mirror(shop)
    before = traces(shop)

    carry_on(tenon, shop, spec)

    lake.assert_rows("parcel", [(n, 7, "north") for n in (1, 2, 3)])
    if isinstance(shop.db, PgDatabase):
        assert list(shop.db.slots) == [f"{shop.db.slot}_2"]
    assert "another pipeline" in tenon.once(spec, REFUSED).errors
    assert "has nothing of" in rename(tenon, spec, FAILED).errors
    drop(tenon, renamed(spec), "--yes")
    assert traces(shop) == before


@on(POSTGRES)
def test_a_new_pipeline_of_the_former_name_takes_nothing_away(
    tenon: Tenon, shop: Shop, lake: Lake
) -> None:
    shop.add("orders", "users")
    spec = shop.spec(shop.db.table("orders"))
    run = watch(tenon, spec)
    assert "is running" in rename(tenon, spec, FAILED).errors
    run.stop()
    rename(tenon, spec)

    successor = shop.spec(shop.db.table("users"))
    tenon.once(successor)
    shop.db.insert("orders", (3, 0))
    drop(tenon, successor, "--yes")

    tenon.once(renamed(spec))
    lake.assert_rows("orders", shop.rows("orders"))


@on(MYSQL)
def test_files_carry_on(tenon: Tenon, shop: Shop) -> None:
    carry_on(tenon, shop, with_a_mirror(shop, "{table}.jsonl", TO_FILES))

    parts = sorted((tenon.folder / "out").glob("parcel-*"))
    assert [len(part.read_text().splitlines()) for part in parts] == [1, 2]


@on(MYSQL)
def test_topics_carry_on(tenon: Tenon, shop: Shop, kafka: Cluster) -> None:
    spec = kafka.named(with_a_mirror(shop, kafka.name + "-{table}", kafka.sink))

    carry_on(tenon, shop, spec)

    assert [value["id"] for value in kafka.topic("parcel").values()] == [1, 2, 3]
    mirrors = [name for name in kafka.admin.list_topics().topics if f".{kafka.name}" in name]
    assert [f".{kafka.name}_2_" in name for name in mirrors] == [True]


def test_a_consumer_group_carries_on(tenon: Tenon, kafka: Cluster) -> None:
    kafka.stream.fill(numbered([1]))
    spec = kafka.joining()
    run = follow(tenon, spec)
    run.wait_for(lambda: kafka.committed_offset(kafka.name, kafka.stream), 1)
    run.stop()

    rename(tenon, spec)

    assert kafka.committed_offset(renamed(spec)["pipeline"], kafka.stream) == 1
    assert kafka.committed_offset(kafka.name, kafka.stream) == 0
    kafka.stream.fill(numbered([2]))
    tenon.once(renamed(spec))
    assert [value["id"] for value in kafka.output.values()] == [1, 2]
