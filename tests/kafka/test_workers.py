"""Runs of one spec divide its topics, and carry on from what earlier ones stored."""

import json
import signal
import time

import pytest
from confluent_kafka.cimpl import NewPartitions

from support.lake import POSITION, Lake
from support.process import FAILED, Tenon
from support.specs import TO_FILES, Spec
from support.wait import DEADLINE_SECONDS

from .cluster import Cluster, follow, numbered
from .crew import Crew, partitions_of
from .test_streams import copied, copying

both_sinks = pytest.mark.parametrize("sink", ["kafka", "iceberg"])
STRAY = "change whose key is in several partitions"


@pytest.fixture(autouse=True)
def four_partitions(kafka: Cluster) -> None:
    kafka.stream = kafka.topic("parcels").create(4)


def upserting(kafka: Cluster, lake: Lake) -> Spec:
    route = kafka.route(target="parcel", columns={"id": "long", "n": "long"}, primaryKey=["id"])
    return kafka.pipeline(route, sink=lake.sink)


@both_sinks
def test_workers_divide_the_messages_and_hand_over_without_a_fault(
    tenon: Tenon, kafka: Cluster, lake: Lake, sink: str
) -> None:
    crew = Crew(tenon, kafka, copying(kafka, lake, sink)).join().join()
    kafka.stream.fill(numbered(range(100)))
    crew.catch_up()
    first = crew.remove(crew.workers[0]).stop()
    kafka.stream.fill(numbered(range(100, 200)))
    crew.catch_up()
    crew.stop()
    assert copied(kafka, lake, sink) == list(range(200))
    read = [run.number(r"(\d+) read") for run in (first, *crew.workers)]
    assert 0 < read[0] < 100
    assert sum(read) == 200
    assert "warning" not in crew.logs


def test_a_rebalance_leaves_the_other_workers_alone(tenon: Tenon, kafka: Cluster) -> None:
    crew = Crew(tenon, kafka, kafka.joining()).join(2)
    before = [run.stderr.count("partitions are") for run in crew.workers]
    crew.join()
    after = [run.stderr.count("partitions are") for run in crew.workers[:2]]
    assert sorted(now - then for then, now in zip(before, after, strict=True)) == [0, 1]


def test_an_idle_worker_repeats_offsets_that_the_group_refused(
    tenon: Tenon, kafka: Cluster
) -> None:
    crew = Crew(tenon, kafka, kafka.joining()).join()
    with kafka.refusing_group_offsets():
        kafka.stream.fill(numbered(range(20)))
        crew.wait_until(lambda: len(kafka.output.read()) == 20, "every message")
        time.sleep(2)  # Its first report goes out meanwhile.
        assert crew.lag() == 20
    crew.catch_up()


def test_a_stop_does_not_wait_for_a_broker_to_take_the_offsets(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    crew = Crew(tenon, kafka, copying(kafka, lake, "iceberg"))
    patient = dict.fromkeys(("session.timeout.ms", "max.poll.interval.ms"), "600000")
    crew.spec["source"]["properties"] = patient
    kafka.stream.fill(numbered(range(20)))
    crew.join().catch_up()
    kafka.server.stop()
    try:
        crew.workers[0].wait_for_log("trying again")
        assert crew.workers[0].stop().number(r"(\d+) read") == 20
    finally:
        kafka.server.start()


@both_sinks
def test_a_worker_with_no_partition_stands_by(
    tenon: Tenon, kafka: Cluster, lake: Lake, sink: str
) -> None:
    kafka.stream = kafka.topic("narrow").create()
    crew = Crew(tenon, kafka, copying(kafka, lake, sink)).join().join()
    kafka.stream.fill(numbered([1]))
    crew.catch_up()
    [active] = [run for run in crew.workers if partitions_of(run)]
    crew.remove(active).kill()
    kafka.stream.fill(numbered([2]))
    crew.catch_up()
    assert copied(kafka, lake, sink) == [1, 2]


@both_sinks
def test_a_paused_worker_cannot_commit_what_it_had_written(
    tenon: Tenon, kafka: Cluster, lake: Lake, sink: str
) -> None:
    spec = copying(kafka, lake, sink)
    crew = Crew(tenon, kafka, spec | {"sink": spec["sink"] | {"commitInterval": "10m"}})
    crew.options = ("--listen", "0")
    sleeper = crew.join().remove(crew.workers[0])
    kafka.stream.fill(numbered(range(20)))
    sleeper.wait_for(lambda: sleeper.metric("tenon_uncommitted_rows"), 20)
    sleeper.send(signal.SIGSTOP)
    Crew(tenon, kafka, spec).join().catch_up()
    sleeper.send(signal.SIGCONT)
    sleeper.wait_for_log("trying again")
    sleeper.wait_for_log("partitions are", 2)
    assert sleeper.stop().number(r"(\d+) read") == 0
    assert copied(kafka, lake, sink) == list(range(20))


@both_sinks
def test_new_partitions_are_read_from_their_start_and_old_ones_from_the_latest(
    tenon: Tenon, kafka: Cluster, lake: Lake, sink: str
) -> None:
    kafka.stream.fill(numbered(range(100, 120)))
    spec = copying(kafka, lake, sink)
    spec["source"]["startFrom"] = "latest"
    crew = Crew(tenon, kafka, spec).join(2)
    crew.catch_up()
    [growth] = kafka.admin.create_partitions([NewPartitions(kafka.stream.name, 6)]).values()
    growth.result(DEADLINE_SECONDS)
    crew.wait_until(lambda: len(kafka.stream.ends()) == 6, "the new partitions")
    producer = kafka.new_producer()
    for partition in range(6):
        kafka.stream.fill(numbered([partition]), producer, partition=partition)
    crew.catch_up()
    assert copied(kafka, lake, sink) == list(range(6))


@both_sinks
def test_idle_workers_take_up_a_resync(tenon: Tenon, kafka: Cluster, lake: Lake, sink: str) -> None:
    kafka.stream.fill(numbered(range(20)))
    spec = copying(kafka, lake, sink)
    crew = Crew(tenon, kafka, spec).join().join()
    crew.catch_up()
    tenon.resync(spec, spec["tables"][0]["target"])
    crew.wait_until(lambda: all("trying again" in run.stderr for run in crew.workers), "both")
    expected = sorted([*range(20)] * (2 if sink == "kafka" else 1))
    crew.wait_until(lambda: sink == "kafka" or "resync" not in stored(lake), "the copy")
    crew.wait_until(lambda: copied(kafka, lake, sink) == expected, "every row")
    crew.stop()
    tenon.once(spec)
    assert copied(kafka, lake, sink) == expected


def stored(lake: Lake) -> Spec:
    return dict(json.loads(lake.table("parcel").properties[POSITION]))


def test_tables_on_different_topics_are_spread_over_the_workers(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    topics = [kafka.topic(name).create() for name in ("a", "b")]
    routes = [
        kafka.route(target=name, source=topic.name, columns={"id": "long"})
        for name, topic in zip("ab", topics, strict=True)
    ]
    crew = Crew(tenon, kafka, kafka.pipeline(*routes, sink=lake.sink), *topics).join(2)
    for number, topic in enumerate(topics):
        topic.fill(numbered([number]))
    crew.catch_up()
    assert (lake.rows("a"), lake.rows("b")) == ([(0,)], [(1,)])


def test_workers_write_to_another_cluster_than_they_read(tenon: Tenon, kafka: Cluster) -> None:
    elsewhere = {"uri": kafka.server.secure_uri, "properties": kafka.server.secure_properties}
    crew = Crew(tenon, kafka, kafka.pipeline(kafka.route(), sink=elsewhere)).join(2)
    kafka.stream.fill(numbered(range(50)))
    crew.remove(crew.workers[0]).kill()
    crew.catch_up()
    assert sorted(value["id"] for value in kafka.output.values()) == list(range(50))


def test_a_key_in_two_partitions_is_reported(tenon: Tenon, kafka: Cluster, lake: Lake) -> None:
    for partition in (0, 1):
        kafka.stream.send(None, {"id": 7, "n": partition}, partition=partition)
    run = tenon.once(upserting(kafka, lake))
    assert "key the topic by the primary key" in run.stderr
    assert run.number(rf"(\d+) {STRAY}") == 1
    assert lake.rows("parcel", "id") == [(7,)]


def test_a_table_of_format_1_is_taken_up_by_workers_and_then_by_a_lone_run(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    def write(turn: int) -> None:
        kafka.stream.fill((str(key), {"id": key, "n": turn}) for key in range(turn, 20))

    spec = upserting(kafka, lake)
    write(0)
    tenon.once(spec)
    assert stored(lake)["version"] == 1
    crew = Crew(tenon, kafka, spec).join(2)
    write(1)
    crew.catch_up()
    assert (stored(lake)["version"], len(stored(lake)["workers"])) == (2, 2)
    crew.stop()
    write(2)
    assert tenon.once(spec).number(r"(\d+) read") == 18
    lake.assert_rows("parcel", [(key, min(key, 2)) for key in range(20)])


def test_a_group_that_another_program_uses_is_refused(tenon: Tenon, kafka: Cluster) -> None:
    other = kafka.consumer(kafka.name)
    other.subscribe([kafka.stream.name])
    while not other.assignment():
        other.poll(0.1)
    assert "another program" in tenon.start(kafka.joining()).finish(FAILED).errors
    other.close()


def test_files_have_one_writer(tenon: Tenon, kafka: Cluster) -> None:
    spec = kafka.pipeline(kafka.route(target="parcel.jsonl"), sink=TO_FILES)
    first = follow(tenon, spec)
    assert "another run" in tenon.start(spec).finish(FAILED).errors
    assert "partitions are" not in first.stop().stderr


def test_a_pipeline_that_writes_elsewhere_cannot_join(tenon: Tenon, kafka: Cluster) -> None:
    crew = Crew(tenon, kafka, kafka.joining()).join()
    elsewhere = kafka.joining(target=kafka.topic("elsewhere").name)
    assert "change `groupId`" in tenon.start(elsewhere).finish(FAILED).errors
    kafka.stream.fill(numbered(range(20)))
    crew.catch_up()
    assert len(kafka.output.read()) == 20
