"""Output that its topic would refuse is a bad record, and holds up no other pipeline."""

import random
import re
from base64 import b64encode

import pytest
from confluent_kafka import IsolationLevel, KafkaException

from support.database import Database
from support.envelopes import SET_ASIDE, set_aside
from support.process import FAILED, Tenon
from support.rows import jsonl, pick
from support.specs import from_files, table
from support.wait import DEADLINE_SECONDS

from .cluster import COMPACTED, POSITIONS, Cluster, Topic, numbered

LIMIT = 64 << 10
LIMITED = {"max.message.bytes": str(LIMIT)}


def noise(size: int, seed: int = 1) -> str:
    """Text that compression cannot make to fit."""
    return b64encode(random.Random(seed).randbytes(size)).decode()[:size]


def names_a_size(errors: str, size: int) -> bool:
    numbers = (int(text.replace(",", "")) for text in re.findall(r"\b\d[\d,]*\b", errors))
    return any(size <= number < size * 1.02 for number in numbers)


def test_whatever_fits_the_topic_is_delivered(tenon: Tenon, kafka: Cluster) -> None:
    kafka.output = kafka.topic("output").create(config=LIMITED)
    small = [noise(200, seed) for seed in range(3000)]
    notes = [*small[:1500], noise(LIMIT - 2000), "x" * 4 * LIMIT, *small[1500:]]
    pairs = [(str(n), {"note": note}) for n, note in enumerate(notes)]
    kafka.stream.fill(pairs)
    tenon.once(kafka.joining())
    assert kafka.output.pairs() == pairs


def test_a_message_that_is_too_large_or_lacks_a_key_is_located_or_set_aside(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.output = kafka.topic("output").create(config=LIMITED | COMPACTED)
    bad = [("bulky", {"note": noise(100_000)}), (None, {"id": 0})]
    kafka.stream.fill([*numbered([1]), *bad, *numbered([2])])
    errors = tenon.once(kafka.joining(), FAILED).errors
    assert kafka.stream.place(0, 1) in errors
    assert "bulky" in errors
    assert names_a_size(errors, 100_000), errors
    tenon.once(kafka.joining() | SET_ASIDE)
    assert kafka.output.pairs() == numbered([1, 2])
    assert set_aside(tenon) == [kafka.stream.place(0, 1), kafka.stream.place(0, 2)]


def test_a_large_row_stops_the_run_at_once_or_is_cut_to_fit_a_dead_letter(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    size = 1_600_000
    db.create("parcel", "id INT PRIMARY KEY, note LONGTEXT")
    spec = kafka.named(db.pipeline(kafka.sink, db.table("parcel", target=kafka.output.name)))
    run = tenon.follow(spec)
    db.insert("parcel", (4711, noise(size)))
    db.insert("parcel", (2, "small"))
    errors = run.finish(FAILED).errors
    assert "4711" in errors
    assert names_a_size(errors, size), errors
    positions = Topic(kafka, POSITIONS)
    run.wait_until(
        lambda: positions.ends(IsolationLevel.READ_COMMITTED) == positions.ends(),
        "the end of its transaction",
    )

    rejected = kafka.topic("rejected").create(config=LIMITED)
    tenon.once(spec | {"deadLetter": {"topic": rejected.name}})
    assert pick(kafka.output.values(), "id") == [(2,)]
    [letter] = rejected.read()
    assert noise(size)[:100].encode() in (letter.value or b"")
    assert size <= int(dict(letter.headers)["tenon.size"] or 0) < size * 1.02


def test_a_writer_that_is_stuck_in_its_commit_blocks_no_other_pipeline(
    tenon: Tenon, kafka: Cluster
) -> None:
    tenon.write("in/parcels.jsonl", jsonl({"id": 1}))
    theirs = kafka.topic("theirs")
    spec = from_files(table("parcels.jsonl", theirs.name), sink=kafka.sink)
    tenon.run(spec | {"pipeline": theirs.name})
    table_id = f"{theirs.name}/{theirs.name}/parcels.jsonl"
    positions = Topic(kafka, POSITIONS)
    position = {message.key: message for message in positions.read()}[table_id.encode()]

    # This takes that pipeline's place, and stops between writing its position and committing.
    settings = {"transactional.id": f"tenon/{table_id}", "transaction.timeout.ms": 900_000}
    stuck = kafka.new_producer(settings)
    stuck.init_transactions(DEADLINE_SECONDS)
    stuck.begin_transaction()
    try:
        positions.fill([(table_id, position.value)], stuck, headers=position.headers)
        # The second run's position lies behind the open transaction.
        for number in (1, 2):
            kafka.stream.fill(numbered([number]))
            tenon.once(kafka.joining())
        with pytest.raises(KafkaException):
            stuck.commit_transaction(DEADLINE_SECONDS)
    finally:
        kafka.new_producer(settings).init_transactions(DEADLINE_SECONDS)
    assert kafka.output.pairs() == numbered([1, 2])
