"""Reading and writing topics: what a message keeps, where a run starts, and when it must stop."""

from datetime import UTC, datetime

import pytest
from confluent_kafka import TopicPartition

from support.lake import Lake
from support.process import FAILED, REFUSED, Tenon
from support.specs import Spec, table
from support.wait import DEADLINE_SECONDS
from testbed import Kafka

from .cluster import Cluster, Headers, as_one_worker, follow, numbered


def test_a_message_keeps_its_key_headers_and_timestamp(tenon: Tenon, kafka: Cluster) -> None:
    headers: Headers = [("trace", b"\x00\xff"), ("trace", b""), ("flag", None)]
    kafka.table.fill([("hit", {"y": 2}), (b"\xff\x00", {"y": 3})])
    for number, key in enumerate([b"hit", b"miss", b"\xff\x00", b"", None], start=1):
        kafka.stream.send(key, {"id": number}, headers=headers[: number - 1], timestamp=number)
    kafka.stream.send("hit", None, headers=headers, timestamp=1_700_000_000_123)
    tenon.once(kafka.joining(kafka.joiner()))
    sent, found = kafka.stream.read(), kafka.output.read()
    assert [(m.key, m.headers, m.timestamp) for m in found] == [
        (m.key, m.headers, m.timestamp) for m in sent
    ]
    assert [m._replace(key=None).pair[1].get("y") for m in found[:-1]] == [2, None, 3, None, None]


def test_several_topics_are_read_as_one_stream(tenon: Tenon, kafka: Cluster) -> None:
    other = kafka.topic("other").create(3)
    spec = kafka.joining(source=[kafka.stream.name, other.name])
    for start in (0, 20):
        kafka.stream.fill(numbered(range(start, start + 10)))
        other.fill(numbered(range(start + 10, start + 20)))
        tenon.once(spec)
    assert sorted(value["id"] for value in kafka.output.values()) == list(range(40))


def test_tables_may_share_a_source_a_reference_and_a_target(tenon: Tenon, kafka: Cluster) -> None:
    other, copy = kafka.topic("other").create(), kafka.topic("copy")
    kafka.table.send("7", {"zone": "north"})
    spec = kafka.pipeline(
        kafka.route(kafka.joiner()),
        kafka.route(kafka.joiner(), source=other.name),
        kafka.route(target=copy.name),
    )
    for number in (1, 3):
        kafka.stream.send("7", {"id": number})
        other.send("7", {"id": number + 1})
        tenon.once(spec)
    found = sorted((value["id"], value["zone"]) for value in kafka.output.values())
    assert found == [(number, "north") for number in (1, 2, 3, 4)]
    assert copy.values() == [{"id": 1}, {"id": 3}]


def test_aborted_messages_are_never_read(tenon: Tenon, kafka: Cluster) -> None:
    for number, commit in enumerate([False, True, False]):
        with kafka.transaction(commit) as producer:
            kafka.stream.fill(numbered([number]), producer)
    kafka.stream.read()
    tenon.once(kafka.joining())
    assert kafka.output.values() == [{"id": 1}]


def test_column_filter_trims_a_message_before_the_join(tenon: Tenon, kafka: Cluster) -> None:
    kafka.table.send("K", {"x": 1, "y": 2})
    kafka.stream.fill([("K", {"id": 1, "x": 9, "z": 3}), ("other", {"z": 3})])
    tenon.once(kafka.joining(kafka.joiner(), columnFilter=["id", "absent"]))
    assert kafka.output.values() == [{"id": 1, "x": 1, "y": 2}, {}]


def test_metadata_is_added_to_documents(tenon: Tenon, kafka: Cluster) -> None:
    kafka.stream.fill([("a", {"id": 1}), (None, {"id": 2})])
    metadata = [{"from": name, "as": f"_{name}"} for name in ("op", "source_table", "msg_key")]
    tenon.once(kafka.joining(metadata=metadata))
    common = {"_op": "insert", "_source_table": kafka.stream.name}
    assert kafka.output.values() == [
        common | {"id": 1, "_msg_key": "a"},
        common | {"id": 2, "_msg_key": None},
    ]


def test_metadata_is_added_to_rows_with_its_types(tenon: Tenon, kafka: Cluster, lake: Lake) -> None:
    began = datetime.now(UTC).replace(microsecond=0)
    kafka.stream.fill(numbered([1, 2]), timestamp=1_700_000_000_123)
    names = ("op", "commit_ts", "ingest_ts", "position", "source_table", "msg_key")
    metadata = [{"from": name, "as": f"m_{name}"} for name in names]
    route = kafka.route(target="parcel", columns={"id": "long"}, metadata=metadata)
    tenon.once(kafka.pipeline(route, sink=lake.sink))
    sent = datetime(2023, 11, 14, 22, 13, 20, 123_000, UTC)
    expected = [(n, "insert", sent, kafka.stream.name, str(n)) for n in (1, 2)]
    columns = ("id", "m_op", "m_commit_ts", "m_source_table", "m_msg_key")
    assert lake.rows("parcel", *columns) == expected
    assert all(began <= at <= datetime.now(UTC) for (at,) in lake.rows("parcel", "m_ingest_ts"))
    assert len(set(lake.rows("parcel", "m_position")) - {(None,)}) == 2


def test_starting_from_latest_skips_only_what_came_before_the_first_run(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream = kafka.topic("parcels").create(2)
    for partition in (0, 1):
        kafka.stream.send("old", {"id": 0}, partition=partition)
    spec = kafka.pipeline(kafka.route(), startFrom="latest")
    run = follow(tenon, spec)
    kafka.stream.send("new", {"id": 1}, partition=0)
    run.wait_for(kafka.output.values, [{"id": 1}])
    run.stop()
    kafka.stream.send("new", {"id": 2}, partition=1)
    tenon.once(spec)
    assert kafka.output.values() == [{"id": 1}, {"id": 2}]


def test_starting_from_a_time_skips_older_messages(tenon: Tenon, kafka: Cluster) -> None:
    kafka.stream = kafka.topic("parcels").create(2)
    noon = int(datetime(2024, 5, 1, 12, tzinfo=UTC).timestamp() * 1000)
    for partition, late in ((0, -1), (0, 0), (0, 1), (1, -2)):
        kafka.stream.send("K", {"late": late}, partition=partition, timestamp=noon + late)
    tenon.once(kafka.pipeline(kafka.route(), startFrom="2024-05-01T12:00:00Z"))
    assert kafka.output.values() == [{"late": 0}, {"late": 1}]


def test_a_groups_offsets_seed_the_first_run_and_no_other(tenon: Tenon, kafka: Cluster) -> None:
    group = f"{kafka.name}-earlier"
    kafka.stream.fill(numbered(range(5)))
    kafka.commit_offset(group, kafka.stream, 3)
    spec = kafka.pipeline(kafka.route(), groupId=group)
    tenon.once(spec)
    assert kafka.output.pairs() == numbered([3, 4])
    assert kafka.committed_offset(group, kafka.stream) == 5

    kafka.commit_offset(group, kafka.stream, 0)
    kafka.stream.fill(numbered([5]))
    tenon.once(spec)
    assert kafka.output.pairs() == numbered([3, 4, 5])


def test_a_missing_output_topic_is_created_by_run_and_not_by_check(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.output = kafka.topic("output")
    kafka.stream.fill(numbered([1]))
    spec = kafka.joining(kafka.joiner())
    tenon.check(spec)
    assert not kafka.output.partitions
    tenon.once(spec)
    assert len(kafka.output.partitions) == Kafka.default_partitions
    assert kafka.output.pairs() == numbered([1])


def test_a_missing_output_topic_is_an_error_when_it_may_not_be_created(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.output = kafka.topic("output")
    assert kafka.output.name in tenon.once(kafka.joining(createIfNotExists=False), REFUSED).errors
    assert not kafka.output.partitions


def test_a_missing_input_topic_is_an_error_and_is_not_created(tenon: Tenon, kafka: Cluster) -> None:
    kafka.stream = kafka.topic("mistyped")
    assert kafka.stream.name in tenon.check(kafka.joining(), status=REFUSED).errors
    assert kafka.stream.name in tenon.start(kafka.joining()).finish(REFUSED).errors
    assert not kafka.stream.partitions


def test_an_input_topic_that_the_pipeline_writes_need_not_exist(
    tenon: Tenon, kafka: Cluster
) -> None:
    between = kafka.topic("between")
    kafka.stream.fill(numbered([1]))
    spec = kafka.pipeline(table(between.name, kafka.output.name), kafka.route(target=between.name))
    tenon.check(spec)
    run = tenon.start(spec)
    run.wait_for(kafka.output.pairs, numbered([1]))
    run.stop()


def copying(kafka: Cluster, lake: Lake, sink: str) -> Spec:
    if sink == "kafka":
        return kafka.joining()
    return kafka.pipeline(kafka.route(target="parcel", columns={"id": "long"}), sink=lake.sink)


def copied(kafka: Cluster, lake: Lake, sink: str) -> list[int]:
    records = kafka.output.values() if sink == "kafka" else lake.records("parcel")
    return sorted(record["id"] for record in records)


@pytest.mark.parametrize(("sink", "refilled"), [("kafka", 1), ("kafka", 9), ("iceberg", 9)])
def test_a_recreated_input_topic_stops_the_next_run(
    tenon: Tenon, kafka: Cluster, lake: Lake, sink: str, refilled: int
) -> None:
    spec = copying(kafka, lake, sink)
    kafka.stream.fill(numbered(range(3)))
    tenon.once(spec)
    kafka.stream.delete()
    kafka.stream.create().fill(numbered(range(100, 100 + refilled)), kafka.new_producer())
    errors = tenon.once(spec, FAILED).errors
    assert "recreated" in errors
    assert kafka.stream.name in errors
    assert copied(kafka, lake, sink) == [0, 1, 2]


def test_messages_removed_before_they_were_read_stop_the_run(tenon: Tenon, kafka: Cluster) -> None:
    kafka.stream.fill(numbered([0]))
    tenon.once(kafka.joining())
    kafka.stream.fill(numbered([1, 2, 3]))
    [removal] = kafka.admin.delete_records([TopicPartition(kafka.stream.name, 0, 3)]).values()
    removal.result(DEADLINE_SECONDS)
    assert kafka.stream.name in tenon.once(kafka.joining(), FAILED).errors
    assert kafka.output.pairs() == numbered([0])


@pytest.mark.parametrize("sink", ["kafka", "iceberg"])
@pytest.mark.parametrize("second", ["of another group", "with the same instance id", "once"])
def test_a_second_writer_replaces_the_first(
    tenon: Tenon, kafka: Cluster, lake: Lake, sink: str, second: str
) -> None:
    spec = as_one_worker(copying(kafka, lake, sink))
    kafka.stream.fill(numbered([1]))
    old = follow(tenon, spec)
    old.wait_for(lambda: copied(kafka, lake, sink), [1])
    if second == "of another group":
        spec["source"]["groupId"] = f"{kafka.name}-other"
    new = tenon.once(spec) if second == "once" else follow(tenon, spec)
    kafka.stream.fill(numbered([2]))
    assert "replaced" in old.finish(FAILED).errors
    if second == "once":
        new = follow(tenon, spec)
    new.wait_for(lambda: copied(kafka, lake, sink), [1, 2])
    new.stop()
    assert copied(kafka, lake, sink) == [1, 2]
