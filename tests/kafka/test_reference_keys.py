"""Records of a topic that share a key, and keys that are spelt in more than one way."""

import signal
from functools import partial

import pytest

from following.network import followed
from support.database import Database
from support.process import Run, Tenon
from support.rows import Row, pick
from support.specs import ZONE, Spec, step

from .cluster import Cluster, follow, now_ms

CHOICES = {"default": None, "first": "first", "last": "last"}
CHOSEN = [f"{name}.zone" for name in CHOICES]


def choosing(kafka: Cluster) -> Spec:
    steps = (step(kafka.reference(), table=name, duplicates=one) for name, one in CHOICES.items())
    return kafka.joining(*steps)


def chosen(kafka: Cluster, run: Run) -> Row:
    """Sends one event through a running pipeline, and returns what each step gives it."""
    earlier = len(kafka.output.read())
    kafka.stream.send(None, {"depot_id": 7})
    run.wait_until(lambda: len(kafka.output.read()) > earlier, "the event's output")
    return pick(kafka.output.values(), *CHOSEN)[-1]


@pytest.mark.parametrize("gone", ["r1", "r2"])
def test_a_key_stays_blocked_until_its_last_record_goes(
    tenon: Tenon, kafka: Cluster, gone: str
) -> None:
    eve = {"user": "eve"}
    kafka.table.fill([("r1", eve), ("r2", eve), (gone, None)])
    spec = kafka.joining(step(kafka.reference(), on={"user": "user"}, joinType="left anti"))
    kafka.stream.fill([("a", eve), ("b", {"user": "bob"})])
    tenon.once(spec)
    assert kafka.output.values() == [{"user": "bob"}]

    kafka.table.send("r2" if gone == "r1" else "r1", None)
    kafka.stream.send("c", eve)
    tenon.once(spec)
    assert kafka.output.values() == [{"user": "bob"}, eve]


def test_records_are_chosen_by_time_and_then_by_arrival(tenon: Tenon, kafka: Cluster) -> None:
    kafka.table = kafka.topic("depots").create(2)
    now = now_ms()
    for n, (depot, zone, age, partition) in enumerate(
        [
            *[(7, "newest", 1, 0), (7, "oldest", 9, 0), (7, "between", 5, 0)],
            *[(8, "newest", 1, 0), (8, "oldest", 9, 1), (9, "oldest", 9, 0), (9, "newest", 1, 1)],
            *[(10, "oldest", 3, 1), (10, "between", 3, 1), (10, "newest", 3, 1)],
        ]
    ):
        record = {"id": depot, "zone": zone}
        kafka.table.send(f"r{99 - n}", record, timestamp=now - age, partition=partition)
    kafka.stream.fill((None, {"depot_id": depot}) for depot in (7, 8, 9, 10))
    tenon.once(choosing(kafka))
    assert pick(kafka.output.values(), *CHOSEN) == [("newest", "oldest", "newest")] * 4


def test_a_record_that_goes_uncovers_the_next_live_and_after_a_restart(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.table.fill((zone, {"id": 7, "zone": zone}) for zone in "abcd")
    run = follow(tenon, choosing(kafka))
    assert chosen(kafka, run) == ("d", "a", "d")
    kafka.table.send("d", None)
    run.wait_for(partial(chosen, kafka, run), ("c", "a", "c"))
    kafka.table.send("a", {"id": 7, "zone": "A"})
    run.wait_for(partial(chosen, kafka, run), ("A", "b", "A"))
    run.stop()

    run = follow(tenon, choosing(kafka))
    assert chosen(kafka, run) == ("A", "b", "A")
    kafka.table.fill([("a", {"id": 8, "zone": "moved"}), ("b", None)])
    run.wait_for(partial(chosen, kafka, run), ("c", "c", "c"))
    kafka.table.send("c", None)
    run.wait_for(partial(chosen, kafka, run), (None, None, None))
    run.stop()


def test_a_mirror_in_a_topic_keeps_the_rows_that_are_not_chosen(
    tenon: Tenon, db: Database, kafka: Cluster
) -> None:
    db.allow_append()
    rows = [(9, "ACME", "a"), (10, "acme", "b"), (100, "Acme", "c"), (200, "ACMÉ", "d")]
    db.create("depot", "n INT PRIMARY KEY, id VARCHAR(9), zone TEXT", *rows)
    db.create("parcel", "id INT PRIMARY KEY, depot_id VARCHAR(9)", (1, "acmé"))
    steps = (followed(table=one, duplicates=one) for one in ("first", "last"))
    spec = kafka.named(
        db.pipeline(kafka.sink, db.table("parcel", *steps, target=kafka.output.name))
    )
    tenon.once(spec)
    db.run("DELETE FROM depot WHERE n IN (9, 200)", "INSERT INTO parcel VALUES (2, 'acmé')")
    assert "from its mirror" in tenon.once(spec).stderr
    assert pick(kafka.output.values(), "first.zone", "last.zone") == [("a", "d"), ("b", "c")]


def test_messages_compare_under_the_references_collation(
    tenon: Tenon, db: Database, kafka: Cluster
) -> None:
    db.create("depot", "id VARCHAR(9), zone TEXT", ("JOSÉ", "north"))
    kafka.stream.fill([("jose", {"depot_id": "josh"}), ("josh", {"depot_id": "José"})])
    by_key = step(db.reference(), table="keyed", on={"$key": "id"})
    tenon.once(kafka.joining(by_key, step(db.reference())))
    assert pick(kafka.output.values(), "keyed.zone", ZONE) == [("north", None), (None, "north")]


def test_json_numbers_compare_by_value_and_text_as_written(tenon: Tenon, kafka: Cluster) -> None:
    stored = ["41", "42.0", "1.10", '"043"', '"2.1"']
    kafka.table.fill((key, f'{{"id": {key}, "zone": {n}}}') for n, key in enumerate(stored))
    finds = {"41.0": 0, "4.1e1": 0, "42": 1, "42.0": 1, '"42.0"': 1, "1.1": 2, '"1.10"': 2}
    misses = dict.fromkeys(['"041"', "43", '"2.10"', "4.1"])
    expected = finds | {'"043"': 3} | misses
    kafka.stream.fill((key, f'{{"depot_id": {key}}}') for key in expected)
    tenon.once(kafka.joining(step(kafka.reference())))
    assert {key: value[ZONE] for key, value in kafka.output.pairs()} == expected


def test_a_json_number_finds_the_message_key_of_its_value(tenon: Tenon, kafka: Cluster) -> None:
    kafka.table.fill((key, {"zone": key}) for key in ("41", "042", "1.10"))
    expected = {"41.0": "41", "4.1e1": "41", "42": None, "1.10": "1.10", '"1.1"': None}
    kafka.stream.fill((key, f'{{"depot_id": {key}}}') for key in expected)
    tenon.once(kafka.joining(step(kafka.reference(), on={"depot_id": "$key"})))
    assert {key: value[ZONE] for key, value in kafka.output.pairs()} == expected


def test_an_event_never_overtakes_a_record_that_was_there_before_it(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.table.fill([("first", {"id": 0, "zone": "old"})])
    run = follow(tenon, kafka.joining(step(kafka.reference())))
    kafka.stream.send(None, {"depot_id": 0})
    run.wait_for(lambda: pick(kafka.output.values(), ZONE), [("old",)])
    run.send(signal.SIGSTOP)
    # The reference has far more to read than the stream, and ends in a transaction's marker.
    kafka.table.fill((str(n), {"id": n, "zone": "x" * 200}) for n in range(1, 60_000))
    with kafka.transaction() as producer:
        producer.produce(kafka.table.name, b'{"id": -7, "zone": "new"}', b"last")
    kafka.stream.fill((None, {"depot_id": depot}) for depot in (-7, -8))
    run.send(signal.SIGCONT)
    run.wait_for(lambda: pick(kafka.output.values(), ZONE)[1:], [("new",), (None,)])
