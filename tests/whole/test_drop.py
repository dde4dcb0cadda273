"""`tenon drop` removes what a pipeline has made, and nothing else."""

import pyarrow as pa
import pytest

from following.network import POSTGRES, followed, on
from kafka.cluster import POSITIONS, Cluster, Topic, follow, numbered
from support.database import MYSQL
from support.lake import POSITION, Lake
from support.postgres import PgDatabase
from support.process import FAILED, Run, Status, Tenon
from support.rows import Row
from support.specs import TO_FILES, Spec
from support.valve import Valve
from support.wait import wait_until

from .shop import Shop, on_both

TRACES = (
    "SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database() "
    "UNION ALL SELECT concat_ws(' ', pubname, obj_description(oid, 'pg_publication')) "
    "FROM pg_publication UNION ALL SELECT pubname || ' ' || tablename FROM pg_publication_tables "
    "UNION ALL SELECT oid::text FROM pg_largeobject_metadata"
)


def drop(tenon: Tenon, spec: Spec, *options: str, status: Status = 0) -> Run:
    return tenon.command("drop", spec, *options).finish(status)


def traces(shop: Shop) -> list[Row]:
    return shop.db.rows(TRACES) if shop.is_postgres else []


def tables(lake: Lake) -> list[str]:
    return sorted(name for _, name in lake.catalog().list_tables(lake.namespace))


def with_a_mirror(shop: Shop, target: str = "{table}", sink: Spec | None = None) -> Spec:
    shop.db.create_depots((7, "north"))
    shop.db.create_parcels((1, 7))
    parcels = shop.db.table("parcel", followed(), target=target)
    return shop.spec(parcels, shop.pattern(target=target), sink=sink)


@on_both
@pytest.mark.parametrize("lake", ["embedded", "open_catalog"], indirect=True)
def test_it_asks_first_and_leaves_the_source_as_it_was(
    tenon: Tenon, shop: Shop, lake: Lake
) -> None:
    spec = with_a_mirror(shop)
    shop.add("gone", "prepared", "parcel__lookalike")
    lake.create("prepared", pa.schema({"id": pa.int64(), "amount": pa.int64()}))
    lake.create("strangers", pa.schema({"id": pa.int64()}))
    before = traces(shop)
    tenon.once(spec)
    shop.drop("gone")
    everything = tables(lake)

    unconfirmed = drop(tenon, spec, "--targets", status=FAILED)
    assert f"removes the mirror {lake.namespace}.parcel__depot" in unconfirmed.stdout
    assert tables(lake) == everything
    tenon.once(spec)

    drop(tenon, spec, "--yes")
    assert traces(shop) == before
    assert set(everything) - set(tables(lake)) == {"parcel__depot"}
    assert POSITION not in lake.table("gone").properties
    lake.assert_rows("parcel", [(1, 7, "north")])

    drop(tenon, spec, "--targets", "--yes")
    assert tables(lake) == ["prepared", "strangers"]
    assert not list(tenon.folder.glob("warehouse/lake/parcel*"))
    assert "there is nothing" in drop(tenon, spec, "--targets").stderr


@on_both
def test_it_refuses_while_the_pipeline_snapshots_or_follows(tenon: Tenon, shop: Shop) -> None:
    shop.add("orders", rows=60_000)
    spec = shop.spec()
    with Valve(shop.db.server, 300_000, each=True) as valve:
        run = tenon.start(spec | {"source": spec["source"] | {"uri": valve.route(shop.db.uri)}})
        run.wait_for_log("snapshotting")
        assert "is running" in drop(tenon, spec, "--yes", status=FAILED).errors
        valve.open()
        run.wait_for_log("following the ")
        assert "is running" in drop(tenon, spec, "--yes", status=FAILED).errors
        run.stop()


@on(POSTGRES)
def test_a_publication_and_a_slot_that_were_there_before_stay(tenon: Tenon, shop: Shop) -> None:
    shop.add("theirs", "ours")
    shop.db.run(
        "CREATE PUBLICATION feed FOR TABLE theirs",
        "COMMENT ON PUBLICATION feed IS 'for the warehouse'",
        f"SELECT pg_create_logical_replication_slot('{shop.db.name}', 'pgoutput')",
    )
    before = traces(shop)
    spec = shop.spec()
    spec["source"] |= {"publication": "feed", "slotName": shop.db.name}
    tenon.once(spec)
    assert traces(shop) != before

    listed = drop(tenon, spec, "--yes").stdout

    assert traces(shop) == before
    assert f"keeps the slot {shop.db.name}" in listed


@on(POSTGRES)
def test_another_pipeline_of_the_same_name_keeps_its_slot(tenon: Tenon, shop: Shop) -> None:
    assert isinstance(shop.db, PgDatabase)
    shop.add("orders")
    tenon.once(shop.spec())
    before = traces(shop)

    drop(tenon, shop.spec(sink=shop.sink | {"uri": "elsewhere"}), "--yes", "--targets")

    assert traces(shop) == before
    assert shop.db.slots


@on(POSTGRES)
def test_a_second_drop_takes_nothing_that_the_first_has_kept_or_another_has_made_since(
    tenon: Tenon, shop: Shop
) -> None:
    assert isinstance(shop.db, PgDatabase)
    shop.add("orders")
    shop.db.publish("public.orders")
    tenon.once(shop.spec())
    drop(tenon, shop.spec(), "--yes")
    drop(tenon, shop.spec(), "--yes")
    assert shop.db.rows("SELECT tablename FROM pg_publication_tables") == [("orders",)]

    tenon.once(shop.spec(sink=shop.sink | {"uri": "elsewhere"}))
    drop(tenon, shop.spec(), "--yes", "--targets")

    assert shop.db.slots


@on(MYSQL)
def test_another_spec_of_the_same_name_keeps_its_targets(
    tenon: Tenon, shop: Shop, lake: Lake
) -> None:
    theirs = with_a_mirror(shop)
    del theirs["tables"][1:]
    shop.add("orders")
    ours = shop.spec(shop.pattern("o*"))
    tenon.once(theirs)
    tenon.once(ours)

    drop(tenon, ours, "--yes", "--targets")

    assert tables(lake) == ["parcel", "parcel__depot"]


@on(MYSQL)
def test_of_files_it_removes_the_parts_only_with_targets(tenon: Tenon, shop: Shop) -> None:
    spec = with_a_mirror(shop, "{table}.csv", TO_FILES)
    tenon.write("out/notes.csv", "mine")

    def left() -> list[str]:
        return sorted(path.name for path in (tenon.folder / "out").iterdir())

    tenon.once(spec)
    drop(tenon, spec, "--yes", "--targets")
    assert left() == ["notes.csv"]
    tenon.once(spec)
    drop(tenon, spec, "--yes")
    assert left() == ["depot-000001.csv", "notes.csv", "parcel-000001.csv"]


@on(MYSQL)
def test_of_topics_it_removes_those_that_it_created(
    tenon: Tenon, shop: Shop, kafka: Cluster
) -> None:
    spec = kafka.named(with_a_mirror(shop, kafka.name + "-{table}", kafka.sink))
    prepared = kafka.topic("depot").create()
    tenon.once(spec)

    drop(tenon, spec, "--yes", "--targets")

    def left() -> list[str]:
        return [name for name in kafka.admin.list_topics().topics if kafka.name in name]

    wait_until(lambda: left() == [prepared.name], "the deletions")
    assert len(prepared.read()) == 1
    assert not [key for key in Topic(kafka, POSITIONS).latest() if key and kafka.name in key]


def test_it_removes_a_consumer_group_once_that_is_empty(tenon: Tenon, kafka: Cluster) -> None:
    kafka.stream.fill(numbered([1]))
    spec = kafka.joining()
    run = follow(tenon, spec)
    run.wait_for(lambda: kafka.committed_offset(kafka.name, kafka.stream), 1)
    assert "is running" in drop(tenon, spec, "--yes", status=FAILED).errors
    run.stop()

    drop(tenon, spec, "--yes")

    groups = kafka.admin.list_consumer_groups().result().valid
    assert kafka.name not in [group.group_id for group in groups]
    assert not [key for key in Topic(kafka, POSITIONS).latest() if key and kafka.name in key]
    assert len(kafka.output.read()) == 1
