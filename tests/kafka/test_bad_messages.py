"""A bad message stops the run and is located, or goes to the dead letters. It is never skipped."""

import pytest

from support.lake import Lake
from support.process import FAILED, Tenon
from support.rows import read_file
from support.specs import PARCEL_COLUMNS

from .cluster import LARGE_MESSAGES, Cluster, follow, numbered

MOST_LEVELS, MOST_BYTES = 128, 16 << 20
TO_FILE = {"deadLetter": {"uri": "rejected.jsonl"}}


def nested(levels: int) -> bytes:
    return b'{"id":4711,"x":' + b"[" * (levels - 1) + b"]" * (levels - 1) + b"}"


def padded(size: int) -> bytes:
    return b'{"id":4711,"x":"'.ljust(size - 2, b"x") + b'"}'


BAD = {
    "broken JSON": b'{"id": 4711, "zone": ',
    "not an object": b"[4711]",
    "invalid UTF-8": b'{"id": 4711, "zone": "\xff"}',
    "text after the object": b'{"id": 4711} {"id": 4712}',
    "empty": b"",
    "too deep": nested(MOST_LEVELS + 1),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_event_stops_every_run_with_its_place(
    tenon: Tenon, kafka: Cluster, case: str
) -> None:
    kafka.stream = kafka.topic("parcels").create(2)
    kafka.stream.fill([*numbered([1, 2]), ("K", BAD[case]), *numbered([3])], partition=1)
    for _ in range(2):
        errors = tenon.once(kafka.joining(), FAILED).errors
        assert kafka.stream.place(1, 2) in errors
        assert "deadLetter" in errors
    assert kafka.output.pairs() in ([], numbered([1]), numbered([1, 2]))


@pytest.mark.parametrize("case", BAD)
def test_a_bad_table_record_stops_the_load_with_its_place(
    tenon: Tenon, kafka: Cluster, case: str
) -> None:
    kafka.table.fill([("7", {"zone": "north"}), ("7", BAD[case])])
    kafka.stream.send("7", {})
    assert kafka.table.place(0, 1) in tenon.once(kafka.joining(kafka.joiner()), FAILED).errors
    assert kafka.output.read() == []


def test_a_bad_live_update_stops_the_run_with_its_place(tenon: Tenon, kafka: Cluster) -> None:
    kafka.table.send("7", {"zone": "north"})
    run = follow(tenon, kafka.joining(kafka.joiner()))
    run.wait_for_log("reference depot: loaded 1 row")
    kafka.table.send("7", BAD["broken JSON"])
    assert kafka.table.place(0, 1) in run.finish(FAILED).errors


def test_a_dead_lettered_table_record_never_erases_a_good_one(tenon: Tenon, kafka: Cluster) -> None:
    kafka.table.fill([("7", {"zone": "north"}), *(("7", bad) for bad in BAD.values())])
    kafka.stream.send("7", {})
    tenon.once(kafka.joining(kafka.joiner()) | TO_FILE)
    assert kafka.output.values() == [{"zone": "north"}]
    positions = [letter["position"] for letter in read_file(tenon.folder / "rejected.jsonl")]
    assert positions == [kafka.table.place(0, n + 1) for n in range(len(BAD))]


def test_a_dead_letter_file_holds_each_message_with_its_place_and_reason(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream.fill([*numbered([1]), *BAD.items(), *numbered([2])])
    tenon.once(kafka.joining() | TO_FILE)
    assert kafka.output.pairs() == numbered([1, 2])
    letters = read_file(tenon.folder / "rejected.jsonl")
    places = [kafka.stream.place(0, n + 1) for n in range(len(BAD))]
    assert [letter["position"] for letter in letters] == places
    assert all(letter["error"] for letter in letters)
    assert letters[0]["record"] == BAD["broken JSON"].decode()


@pytest.mark.parametrize("sink", ["kafka", "iceberg"])
def test_a_dead_letter_topic_gets_each_message_once_as_it_was(
    tenon: Tenon, kafka: Cluster, lake: Lake, sink: str
) -> None:
    rejected = kafka.topic("rejected")
    kafka.stream.fill([*numbered([1]), *BAD.items(), *numbered([2])])
    to_lake = kafka.pipeline(kafka.route(target="parcel", columns={"id": "long"}), sink=lake.sink)
    for _ in range(2):
        spec = kafka.joining() if sink == "kafka" else to_lake
        tenon.once(spec | {"deadLetter": {"topic": rejected.name}})
    found = kafka.output.values() if sink == "kafka" else lake.records("parcel")
    assert sorted(record["id"] for record in found) == [1, 2]

    letters = rejected.read()
    assert len(letters) == len(BAD)
    for offset, (key, value) in enumerate(BAD.items(), start=1):
        [letter] = [letter for letter in letters if letter.key == key.encode()]
        assert letter.value == value
        assert dict(letter.headers)["tenon.position"] == kafka.stream.place(0, offset).encode()
        assert dict(letter.headers)["tenon.error"]


def test_a_mistyped_value_is_a_bad_message(tenon: Tenon, kafka: Cluster) -> None:
    kafka.stream.fill([("1", {"id": 1, "depot_id": 1.9}), ("2", {"id": 2, "depot_id": 7})])
    spec = kafka.joining(columns=PARCEL_COLUMNS)
    errors = tenon.once(spec, FAILED).errors
    assert kafka.stream.place(0, 0) in errors
    assert "depot_id" in errors
    tenon.once(spec | TO_FILE)
    assert kafka.output.pairs() == [("2", {"id": 2, "depot_id": 7})]


def test_a_message_at_the_limits_passes_and_a_larger_one_is_bad(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream = kafka.topic("parcels").create(config=LARGE_MESSAGES)
    kafka.output = kafka.topic("output").create(config=LARGE_MESSAGES)
    good = [nested(MOST_LEVELS), padded(MOST_BYTES)]
    kafka.stream.fill((None, value) for value in (padded(MOST_BYTES + 1), *good))
    errors = tenon.once(kafka.joining(), FAILED).errors
    assert len(errors) < 10_000, "the message is not quoted whole"
    assert kafka.stream.place(0, 0) in errors
    tenon.once(kafka.joining() | TO_FILE)
    assert [hash(message.value) for message in kafka.output.read()] == list(map(hash, good))
    assert len(read_file(tenon.folder / "rejected.jsonl")) == 1


def test_a_message_that_the_output_topic_refuses_stops_the_run(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.output = kafka.topic("output").create(config={"max.message.bytes": "100"})
    kafka.stream.send("K", {"numbers": [number**3 for number in range(1000)]})
    for _ in range(2):
        assert kafka.output.name in tenon.once(kafka.joining(), FAILED).errors
    assert kafka.output.read() == []
