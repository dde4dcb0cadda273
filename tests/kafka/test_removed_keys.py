"""An upsert topic gets a tombstone for each key that a truncation or a fresh copy removes."""

import json

from confluent_kafka import IsolationLevel

from mysql.halfway import kill_once
from support.database import Database
from support.envelopes import PARCELS
from support.process import Tenon
from support.rows import Record
from support.valve import Valve

from .cluster import Cluster, Topic


def tombstones(topic: Topic) -> list[str]:
    return sorted(key or "" for key, value in topic.pairs() if value is None)


def parcel(number: int) -> Record:
    return {"id": number, "depot_id": 7}


def test_a_truncation_removes_every_live_key_of_its_own_table(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    db.create_parcels((1, 7), (2, 7))
    db.create_depots((7, "north"))
    shared = kafka.topic("shared").create(2)
    tables = (
        db.table("parcel", target=kafka.output.name),
        *(db.table(name, target=shared.name) for name in ("parcel", "depot")),
    )
    spec = kafka.named(db.pipeline(kafka.sink | {"commitInterval": "5m"}, *tables))
    tenon.once(spec)
    # All of this is one transaction of the sink.
    db.run("DELETE FROM parcel WHERE id = 2", "INSERT INTO parcel VALUES (3, 7), (4, 7)")
    db.run("TRUNCATE parcel", "INSERT INTO parcel VALUES (4, 7)")
    tenon.once(spec)
    assert kafka.output.latest() == {"4": parcel(4)}
    assert tombstones(kafka.output) == tombstones(shared) == ["1", "2", "3", "4"]
    assert shared.latest() == {"4": parcel(4), "7": {"id": 7, "zone": "north"}}
    owners = {m.key == b"7": dict(m.headers)["tenon.table"] for m in shared.read()}
    assert len(set(owners.values())) == 2


def test_a_truncation_leaves_the_keys_of_another_pipeline(tenon: Tenon, kafka: Cluster) -> None:
    sources = {n: kafka.filled(f"in{n}", [PARCELS.insert(**parcel(n))]) for n in (1, 2)}
    specs = {
        n: kafka.pipeline(kafka.route(source=source.name), format="debezium")
        | {"pipeline": source.name}
        for n, source in sources.items()
    }
    for spec in specs.values():
        tenon.once(spec)
    for n, left in ((1, [parcel(2), parcel(11)]), (2, [parcel(11), parcel(12)])):
        sources[n].fill(
            [(None, PARCELS.envelope("t", None, None)), PARCELS.insert(**parcel(10 + n))]
        )
        tenon.once(specs[n])
        assert list(kafka.output.latest().values()) == left


def test_envelopes_delete_each_key_in_an_upsert_and_only_an_append_says_truncate(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    db.allow_append()
    db.create_parcels((1, 7), (2, 7))
    db.run("ALTER TABLE parcel PARTITION BY HASH (id) PARTITIONS 2")
    appended = kafka.topic("appended").create()
    tables = (
        db.table("parcel", target=kafka.output.name),
        db.table("parcel", target=appended.name, writeMode="append"),
    )
    spec = kafka.named(db.pipeline(kafka.sink | {"format": "debezium"}, *tables))
    run = tenon.follow(spec)
    run.wait_for(lambda: (len(kafka.output.read()), len(appended.read())), (2, 2))
    # The log does not say which rows go, so the upsert is copied afresh.
    db.run("ALTER TABLE parcel TRUNCATE PARTITION p0")
    run.wait_for(lambda: len(tombstones(kafka.output)), 1)
    db.run("TRUNCATE parcel")
    run.wait_for(lambda: (len(tombstones(kafka.output)), len(appended.read())), (2, 3))
    run.stop()
    pairs = [(json.loads(key or "")["id"], value) for key, value in kafka.output.pairs()]
    operations = [(number, value and value["op"]) for number, value in pairs]
    assert operations[2:] == [(1, "r"), (2, "d"), (2, None), (1, "d"), (1, None)]
    assert all(value["before"]["id"] == n for n, value in pairs if value and value["op"] == "d")
    assert [value["op"] for value in appended.values()] == ["r", "r", "t"]


def test_a_resync_removes_only_the_keys_that_are_gone_even_across_a_crash(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    count, gone = 2000, [0, 1000, 1999]
    db.create("parcel", "id INT PRIMARY KEY, note TEXT", *((n, "x" * 500) for n in range(count)))
    parcels = db.table("parcel", target=kafka.output.name)
    spec = kafka.named(db.pipeline(kafka.sink, parcels, chunkRows=100, copyWorkers=1))
    tenon.once(spec)
    db.unlogged(f"DELETE FROM parcel WHERE id IN {tuple(gone)}")
    tenon.resync(spec, kafka.output.name)
    before = kafka.output.ends()[0]
    with Valve(db.server, 150_000) as valve:
        run = tenon.start(spec | {"source": spec["source"] | {"uri": valve.route(db.uri)}})
        run.wait_until(valve.is_holding, "a part of the copy")
        kill_once(run, valve, lambda: kafka.output.ends(IsolationLevel.READ_COMMITTED)[0] > before)
    tenon.once(spec)
    assert tombstones(kafka.output) == list(map(str, gone))
    assert len(kafka.output.latest()) == count - len(gone)
    assert [value for _, value in kafka.output.pairs()[-len(gone) :]] == [None] * len(gone)
