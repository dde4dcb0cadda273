"""The positions of each database, in tables, in a ledger of parts and in a topic, and mirrors.

Today's tables differ from the recorded ones in values that a run which carries on never reads.
So a fresh copy, or a log that is read from too early, shows in the target as `UNSEEN`.
"""

import json

import pytest

from following.network import Source, followed, on
from history.edits import planned
from kafka.cluster import Cluster
from mysql.halfway import PADDING, ROWS, held_halfway, kill_once
from support.database import MYSQL
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.rows import Row, ordered, pick, read_parts
from support.specs import ZONE, Spec
from support.valve import Valve

from .logs import assert_at_the_end_of_the_log, at_the_end_of_the_log, keep_the_log
from .recording import Rebase, Recording, stored_position
from .topics import kept_beside_positions, restore_topics, save_topics

UNSEEN = "unseen"
COLUMNS = ("id", "note", ZONE)
RECORDED = [("insert", 1, "é", "north"), ("insert", 2, "b", "south"), ("insert", 3, "c", "west")]
LATER = [("insert", 4, "ü", "north"), ("update", 2, "B", "west"), ("insert", 5, "e", None)]


def pipeline(source: Source, sink: Spec, *tables: Spec, **settings: object) -> Spec:
    if isinstance(source, PgDatabase):
        settings |= {"slotName": source.slot, "publication": source.publication}
    return source.pipeline(sink, *tables, **settings) | {"pipeline": "parcels"}


def create_tables(source: Source) -> None:
    is_postgres = isinstance(source, PgDatabase)
    note = "note text" if is_postgres else "note VARCHAR(9) CHARACTER SET latin1"
    source.create("parcel", f"id bigint PRIMARY KEY, depot_id bigint, {note}", (1, 7, "é"))
    source.insert("parcel", (2, 8, "b"))
    source.create_depots((7, "north"), (8, "south"))
    if isinstance(source, PgDatabase):
        source.publish("public.parcel", "public.depot")


def change_before_the_upgrade(source: Source) -> None:
    source.run("DELETE FROM depot WHERE id = 8", "INSERT INTO depot VALUES (9, 'west')")
    source.insert("parcel", (3, 9, "c"))


def run_the_release(tenon: Tenon, source: Source, spec: Spec) -> None:
    tenon.once(spec)
    change_before_the_upgrade(source)
    tenon.once(spec)


def rebuild(source: Source) -> Rebase:
    keep_the_log(source)
    change_before_the_upgrade(source)
    source.run(f"UPDATE parcel SET note = '{UNSEEN}'", f"UPDATE depot SET zone = '{UNSEEN}'")
    return at_the_end_of_the_log(source)


def change_after_the_upgrade(source: Source) -> None:
    """The first two changes fit only the columns that the position holds."""
    source.insert("parcel", (4, 7, "ü"))
    source.run("UPDATE parcel SET note = 'B', depot_id = 9 WHERE id = 2")
    source.run("ALTER TABLE parcel ADD COLUMN weight int")
    source.insert("parcel", (5, 8, "e", 1))


def latest(changes: list[Row]) -> list[Row]:
    return ordered({change[1]: change[1:] for change in changes}.values())


def into_tables(source: Source, lake: Lake) -> Spec:
    every = source.table("parcel", followed(), target="every", writeMode="append")
    return pipeline(source, lake.sink, every, source.table("parcel", followed(), target="latest"))


@pytest.mark.case("log")
def record_tables(tenon: Tenon, recording: Recording, source: Source, lake: Lake) -> None:
    create_tables(source)
    run_the_release(tenon, source, into_tables(source, lake))
    for name in ("every", "latest", "every__depot", "latest__depot"):
        assert_at_the_end_of_the_log(source, stored_position(lake, name))
    recording.save_files()


@pytest.mark.case("log")
def test_tables_and_their_mirrors_carry_on_from_the_log(
    tenon: Tenon, recording: Recording, source: Source, lake: Lake
) -> None:
    create_tables(source)
    recording.restore_files(rebuild(source))
    change_after_the_upgrade(source)
    tenon.once(into_tables(source, lake))
    lake.assert_rows("every", RECORDED + LATER, "_op", *COLUMNS)
    lake.assert_rows("latest", latest(RECORDED + LATER), *COLUMNS)


@pytest.mark.case("log")
def test_an_edit_reaches_the_recorded_rows_of_a_table(
    tenon: Tenon, recording: Recording, source: Source, lake: Lake
) -> None:
    create_tables(source)
    recording.restore_files(rebuild(source))
    spec = into_tables(source, lake)
    edited = followed(select=["zone", "id"], **{"as": {ZONE: "area"}})
    spec["tables"][1] |= {"enrich": [edited], "columnFilter": ["id", "depot_id"]}
    plan = ["drops `note`", "fills `depot.id`", f"renames `{ZONE}` to `area`"]
    assert planned(tenon.check(spec)) == plan
    tenon.once(spec)
    assert list(lake.types("latest")) == ["id", "depot_id", "area", "depot.id"]
    lake.assert_rows("latest", [(1, 7, "north", 7), (2, 8, "south", None), (3, 9, "west", 9)])
    lake.assert_rows("every", RECORDED, "_op", *COLUMNS)


def into_parts(source: Source, recording: Recording) -> Spec:
    sink = {"type": "file", "uri": str(recording.home / "out")}
    return pipeline(source, sink, source.table("parcel", target="parcel.jsonl"))


@on(MYSQL)
@pytest.mark.case("parts")
def record_parts(tenon: Tenon, recording: Recording, source: Source) -> None:
    create_tables(source)
    run_the_release(tenon, source, into_parts(source, recording))
    position = json.loads((recording.home / "out/.parcel.jsonl.position").read_text())["position"]
    assert_at_the_end_of_the_log(source, position)
    recording.save_files()


@on(MYSQL)
@pytest.mark.case("parts")
def test_parts_carry_on_from_their_ledger(
    tenon: Tenon, recording: Recording, source: Source
) -> None:
    create_tables(source)
    recording.restore_files(rebuild(source))
    change_after_the_upgrade(source)
    tenon.once(into_parts(source, recording))
    found = pick(read_parts(recording.home / "out", ".jsonl"), "_op", "id", "note")
    assert found == [change[:3] for change in RECORDED + LATER]


def into_a_topic(source: Source, kafka: Cluster) -> Spec:
    parcels = source.table("parcel", followed(), target=kafka.topic("output").name)
    return kafka.named(pipeline(source, kafka.sink, parcels))


@on(MYSQL)
@pytest.mark.case("topic")
def record_a_topic(tenon: Tenon, recording: Recording, source: Source, kafka: Cluster) -> None:
    create_tables(source)
    kafka.topic("output").create()
    run_the_release(tenon, source, into_a_topic(source, kafka))
    positions = list(kept_beside_positions(kafka).values())
    assert [position["version"] for position in positions] == [1, 1]
    for position in positions:
        assert_at_the_end_of_the_log(source, position)
    save_topics(kafka, recording)


@on(MYSQL)
@pytest.mark.case("topic")
def test_a_topic_and_its_mirror_carry_on_from_the_log(
    tenon: Tenon, recording: Recording, source: Source, kafka: Cluster
) -> None:
    create_tables(source)
    restore_topics(kafka, recording, rebuild(source))
    change_after_the_upgrade(source)
    tenon.once(into_a_topic(source, kafka))
    found = pick(kafka.topic("output").values(), *COLUMNS)
    assert found == [change[1:] for change in RECORDED + LATER]


@on(MYSQL)
@pytest.mark.case("topic")
def test_a_copy_keeps_the_zones_of_recorded_messages(
    tenon: Tenon, recording: Recording, source: Source, kafka: Cluster
) -> None:
    create_tables(source)
    restore_topics(kafka, recording, rebuild(source))
    source.run("ALTER TABLE parcel ADD COLUMN weight int DEFAULT 5")
    tenon.once(into_a_topic(source, kafka))
    sent = kafka.topic("output").values()[len(RECORDED) :]
    assert pick(sent, "id", "weight", ZONE) == [(key, 5, zone) for _, key, _, zone in RECORDED]


def create_padded(source: Source) -> None:
    """Its key has two columns, since a copy's place holds each in the source's own encoding."""
    rows = ((f"lane {n // 300}", n, "recorded", "x" * PADDING) for n in range(ROWS))
    columns = "lane varchar(9), id int, note text, padding text, PRIMARY KEY (lane, id)"
    source.create("parcel", columns, *rows)


def copying(source: Source, lake: Lake, **settings: object) -> Spec:
    return pipeline(source, lake.sink, source.table("parcel"), chunkRows=50, **settings)


@pytest.mark.case("copy")
def record_half_a_copy(tenon: Tenon, recording: Recording, source: Source, lake: Lake) -> None:
    create_padded(source)
    with Valve(source.server, budget=ROWS * PADDING / 2) as valve:
        run = held_halfway(tenon, valve, copying(source, lake, uri=valve.route(source.uri)))
        kill_once(run, valve, lambda: len(lake.records("parcel")) > ROWS / 4)
    assert_at_the_end_of_the_log(source, stored_position(lake, "parcel"))
    recording.save_files()


@pytest.mark.case("copy")
def test_half_a_copy_carries_on_after_its_last_key(
    tenon: Tenon, recording: Recording, source: Source, lake: Lake
) -> None:
    create_padded(source)
    spec = copying(source, lake)
    keep_the_log(source)
    source.run(f"UPDATE parcel SET note = '{UNSEEN}'")
    recording.restore_files(at_the_end_of_the_log(source))
    copied = len(lake.records("parcel"))
    assert 1 < copied < ROWS - 1

    source.run(f"DELETE FROM parcel WHERE id IN (0, {ROWS - 1})")
    tenon.once(spec)
    expected = [(n, "recorded" if n < copied else UNSEEN) for n in range(1, ROWS - 1)]
    lake.assert_rows("parcel", expected, "id", "note")
