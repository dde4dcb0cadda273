"""The positions of a lone run and of workers, claims, and messages that were being resent."""

import pytest
from confluent_kafka import KafkaException

from kafka.cluster import Cluster, Message, follow, numbered
from kafka.crew import Crew
from support.lake import Lake
from support.process import Tenon
from support.specs import Spec
from support.wait import DEADLINE_SECONDS

from .recording import Recording, stored_position
from .topics import CLAIM, kept_beside_positions, on_these_topics, restore_topics, save_topics

PARTITIONS = 4
RECORDED, LATER = range(30), range(30, 50)
each_format = pytest.mark.parametrize("writers", ["alone", "workers"])
"""In Iceberg, a lone run writes a position of format 1, and workers one of format 2."""


def restore(kafka: Cluster, recording: Recording) -> None:
    restore_topics(kafka, recording, on_these_topics(kafka))
    kafka.stream, kafka.output = kafka.topic("parcels"), kafka.topic("output")
    kafka.table = kafka.topic("depots")


def deliver(tenon: Tenon, kafka: Cluster, spec: Spec, writers: str, numbers: range) -> None:
    if writers == "alone":
        kafka.stream.fill(numbered(numbers))
        tenon.once(spec)
    else:
        crew = Crew(tenon, kafka, spec).join(2)
        kafka.stream.fill(numbered(numbers))
        crew.catch_up()
        crew.stop()


def into_a_table(kafka: Cluster, lake: Lake) -> Spec:
    return kafka.pipeline(kafka.route(target="parcel", columns={"id": "long"}), sink=lake.sink)


@each_format
@pytest.mark.case("offsets")
def record_a_table(
    tenon: Tenon, recording: Recording, kafka: Cluster, lake: Lake, writers: str
) -> None:
    kafka.stream = kafka.topic("parcels").create(PARTITIONS)
    deliver(tenon, kafka, into_a_table(kafka, lake), writers, RECORDED)
    position = stored_position(lake, "parcel")
    assert position["version"] == (1 if writers == "alone" else 2)
    assert on_these_topics(kafka)(position) == position
    save_topics(kafka, recording)
    recording.save_files()


@each_format
@pytest.mark.case("offsets")
def test_workers_carry_on_from_the_offsets_in_a_table(
    tenon: Tenon, recording: Recording, kafka: Cluster, lake: Lake, writers: str
) -> None:
    restore(kafka, recording)
    recording.restore_files(on_these_topics(kafka))
    recorded = {file.file_path for file in lake.live_files("parcel")}
    kafka.stream.fill(numbered(LATER[:10]))
    spec = into_a_table(kafka, lake)
    spec["sink"]["maintenance"] = False
    deliver(tenon, kafka, spec, "workers", LATER[10:])
    lake.assert_rows("parcel", [(number,) for number in (*RECORDED, *LATER)])
    assert recorded < {file.file_path for file in lake.live_files("parcel")}


@each_format
@pytest.mark.case("claims")
def record_a_topic(tenon: Tenon, recording: Recording, kafka: Cluster, writers: str) -> None:
    kafka.stream = kafka.topic("parcels").create(PARTITIONS)
    deliver(tenon, kafka, kafka.joining(), writers, RECORDED)
    positions = [at for key, at in kept_beside_positions(kafka).items() if CLAIM not in key]
    assert [position["version"] for position in positions] == [2] * (1 if writers == "alone" else 2)
    assert list(map(on_these_topics(kafka), positions)) == positions
    save_topics(kafka, recording)


@each_format
@pytest.mark.case("claims")
def test_a_topic_carries_on_from_its_positions_and_the_writers_of_its_claims_are_fenced(
    tenon: Tenon, recording: Recording, kafka: Cluster, writers: str
) -> None:
    restore(kafka, recording)
    claims = {key for key in kept_beside_positions(kafka) if key.startswith(CLAIM)}
    assert claims
    earlier = [kafka.new_producer({"transactional.id": f"tenon/{c[len(CLAIM) :]}"}) for c in claims]
    for producer in earlier:
        producer.init_transactions(DEADLINE_SECONDS)
        producer.begin_transaction()
        kafka.output.fill(numbered([-1]), producer)

    kafka.stream.fill(numbered(LATER[:10]))
    deliver(tenon, kafka, kafka.joining(), writers, LATER[10:])
    for producer in earlier:
        with pytest.raises(KafkaException, match="fenced"):
            producer.commit_transaction(DEADLINE_SECONDS)
    assert sorted(value["id"] for value in kafka.output.values()) == [*RECORDED, *LATER]


SENT_AT = 123_000


def resending(kafka: Cluster, interval: str) -> Spec:
    return kafka.joining(kafka.joiner(onMiss={"retry": "resend", "interval": interval}))


def first_miss(copy: Message) -> bytes:
    header = dict(copy.headers)["tenon.resend"]
    assert isinstance(header, bytes)
    return header.split()[1]


@pytest.mark.case("resend")
def record_a_resend(tenon: Tenon, recording: Recording, kafka: Cluster) -> None:
    kafka.table.send("7", {"zone": "north"})
    kafka.stream.fill(numbered([7, 8]), timestamp=SENT_AT)
    run = follow(tenon, resending(kafka, "5s"))
    run.wait_for(lambda: len(kafka.stream.read()), 3)
    run.stop()
    save_topics(kafka, recording)


@pytest.mark.case("resend")
def test_a_message_that_was_being_resent_keeps_its_times_and_arrives_once(
    tenon: Tenon, recording: Recording, kafka: Cluster
) -> None:
    restore(kafka, recording)
    *_, recorded = before = kafka.stream.read()
    run = follow(tenon, resending(kafka, "200ms"))
    run.wait_until(lambda: len(kafka.stream.read()) > len(before), "another pass")
    kafka.table.send("8", {"zone": "south"})
    expected = [("7", {"id": 7, "zone": "north"}), ("8", {"id": 8, "zone": "south"})]
    run.wait_for(kafka.output.pairs, expected)
    run.stop()
    found = [(message.pair, message.timestamp, message.headers) for message in kafka.output.read()]
    assert found == [(pair, SENT_AT, []) for pair in expected]
    assert {first_miss(copy) for copy in kafka.stream.read()[2:]} == {first_miss(recorded)}
