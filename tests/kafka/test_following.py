"""A followed table with its mirror in a topic, and a repair whose reference is a topic."""

import pytest

from following.network import REGION, Network, disturb, followed, region_step
from postgres.columns import COLUMNS, USER_TYPES
from support.database import Database
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.rows import ordered, pick
from support.specs import PARCEL_COLUMNS, ZONE
from testbed import Postgres

from .cluster import Cluster, Topic, follow


def mirror_of(kafka: Cluster, step: str) -> Topic:
    names = kafka.admin.list_topics().topics
    [name] = (n for n in names if n.startswith(f"__tenon_mirror.{kafka.name}") and n.endswith(step))
    return Topic(kafka, name)


def test_messages_equal_a_replay_of_the_transactions(
    tenon: Tenon, db: Database, kafka: Cluster
) -> None:
    db.allow_append()
    network = Network(db, seed=1)
    steps = followed(select=["zone", "region_id"]), region_step({"follow": "region"})
    parcels = db.table("parcel", *steps, target=kafka.output.name, writeMode="append")
    spec = kafka.named(db.pipeline(kafka.sink, parcels))
    tenon.once(spec)
    copied = len(kafka.output.read())
    disturb(tenon, spec, network, seed=1)
    tenon.once(spec)
    found = pick(kafka.output.values()[copied:], "_op", "id", "depot_id", "version", ZONE, REGION)
    assert ordered(found) == ordered(row for each in network.log for row in each.history())


@pytest.mark.parametrize("loss", ["truncated", "deleted"])
def test_rows_that_are_gone_stay_gone_after_a_restart(
    tenon: Tenon, db: Database, kafka: Cluster, loss: str
) -> None:
    db.allow_append()
    db.create_parcels()
    db.create_depots((7, "north"))
    spec = kafka.named(
        db.pipeline(kafka.sink, db.table("parcel", followed(), target=kafka.output.name))
    )
    tenon.once(spec)
    db.run("TRUNCATE depot", "INSERT INTO depot VALUES (8, 'south')")
    tenon.once(spec)
    if loss == "deleted":
        mirror_of(kafka, "depot").delete()
    db.insert("parcel", (1, 7), (2, 8))
    assert ("its mirror is missing" in tenon.once(spec).stderr) == (loss == "deleted")
    assert ordered(pick(kafka.output.values(), "id", ZONE)) == [(1, None), (2, "south")]


@pytest.mark.parametrize("sink", ["kafka", "iceberg"])
def test_every_type_comes_back_from_a_mirror_as_it_went_in(
    tenon: Tenon, postgres: Postgres, kafka: Cluster, lake: Lake, sink: str
) -> None:
    height = max(len(column.values) for column in COLUMNS) + 1
    values = [[*column.values, *[None] * height][:height] for column in COLUMNS]
    definitions = ", ".join(f"c{n} {column.postgres}" for n, column in enumerate(COLUMNS))
    with PgDatabase(postgres) as pg:
        pg.run(*USER_TYPES)
        pg.create(
            "depot", f"id int PRIMARY KEY, {definitions}", *zip(range(height), *values, strict=True)
        )
        pg.create_parcels(*((n, n) for n in range(height)))
        pg.publish("public.depot")
        to, target = (kafka.sink, kafka.output.name) if sink == "kafka" else (lake.sink, "parcel")
        spec = pg.pipeline(to, pg.table("parcel", followed(select=["*"]), target=target))
        tenon.once(spec)
        pg.insert("parcel", *((height + n, n) for n in range(height)))
        assert f"loaded {height:,} rows from its mirror" in tenon.once(spec).stderr
    records = kafka.output.values() if sink == "kafka" else lake.records("parcel")
    by_id = {record.pop("id"): repr(record) for record in records}
    assert [by_id[height + n] for n in range(height)] == [by_id[n] for n in range(height)]


def test_rows_follow_a_topic(tenon: Tenon, kafka: Cluster, lake: Lake) -> None:
    kafka.table.send("7", {"zone": "north"})
    kafka.stream.fill((None, {"id": n, "depot_id": 6 + n}) for n in (1, 2))
    keyed = {"columns": PARCEL_COLUMNS, "primaryKey": ["id"]}
    parcels = kafka.route(kafka.lookup(onChange="repair"), target="parcel", **keyed)
    spec = kafka.pipeline(parcels, sink=lake.sink)
    run = follow(tenon, spec)
    run.wait_for(lambda: lake.rows("parcel"), [(1, 7, "north"), (2, 8, None)])
    kafka.table.fill([("7", None), ("8", {"zone": "south"})])
    run.wait_for(lambda: lake.rows("parcel"), [(1, 7, None), (2, 8, "south")])
    run.kill()
    kafka.table.send("8", {"zone": "east"})
    tenon.once(spec)
    lake.assert_rows("parcel", [(1, 7, None), (2, 8, "east")])
