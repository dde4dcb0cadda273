"""Edits, offsets and messages that could double, skip or erase something do not."""

from support.lake import Lake
from support.process import FAILED, REFUSED, Tenon

from .cluster import Cluster, numbered


def test_a_union_may_grow_but_not_change_its_first_topic(tenon: Tenon, kafka: Cluster) -> None:
    other = kafka.topic("other").create()
    kafka.stream.fill(numbered(range(3)))
    other.fill(numbered(range(3, 5)))
    tenon.once(kafka.joining())
    renamed = tenon.once(kafka.joining(source=[other.name, kafka.stream.name]), REFUSED)
    assert "first topic" in renamed.errors
    tenon.once(kafka.joining(source=[kafka.stream.name, other.name]))
    assert sorted(value["id"] for value in kafka.output.values()) == list(range(5))


def test_an_offset_past_the_end_stops_the_run(tenon: Tenon, kafka: Cluster) -> None:
    kafka.stream.fill(numbered(range(3)))
    kafka.commit_offset(kafka.name, kafka.stream, 9)
    spec = kafka.pipeline(kafka.route(), groupId=kafka.name)
    assert "ends at 3" in tenon.once(spec, FAILED).errors


def test_a_truncation_among_several_partitions_is_a_bad_record(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream = kafka.topic("changes").create(2)
    kafka.stream.send("k", {"op": "t"}, partition=1)
    errors = tenon.once(kafka.pipeline(kafka.route(), format="debezium"), FAILED).errors
    assert kafka.stream.place(1, 0) in errors


def test_a_rekeyed_delete_has_the_key_of_its_row(tenon: Tenon, kafka: Cluster) -> None:
    row = {"id": 1, "depot_id": 7}
    kafka.stream.fill([("1", {"op": "c", "after": row}), ("1", {"op": "d", "before": row})])
    route = kafka.route(kafka.joiner(on={"depot_id": "$key"}, rekey=True))
    tenon.once(kafka.pipeline(route, format="debezium"))
    assert kafka.output.pairs() == [("7", row), ("7", None)]


def test_a_tombstone_deletes_a_row_whose_key_is_nested(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.stream.fill([("1", {"parcel": {"id": 1}}), ("2", {"parcel": {"id": 2}}), ("1", None)])
    columns = {"id": {"type": "long", "from": "/parcel/id"}}
    route = kafka.route(target="parcel", columns=columns, primaryKey=["id"])
    tenon.once(kafka.pipeline(route, sink=lake.sink))
    assert lake.rows("parcel") == [(2,)]


def test_metadata_replaces_a_member_of_its_name(tenon: Tenon, kafka: Cluster) -> None:
    kafka.stream.send("1", {"_op": "earlier", "id": 1})
    tenon.once(kafka.joining(metadata=[{"from": "op", "as": "_op"}]))
    assert [message.value for message in kafka.output.read()] == [b'{"id":1,"_op":"insert"}']


def test_large_reference_records_make_small_batches(tenon: Tenon, kafka: Cluster) -> None:
    kafka.table.send("7", {"id": 7, "map": "x" * 500_000})
    kafka.stream.fill(("7", {"n": number}) for number in range(200))
    tenon.once(kafka.joining(kafka.joiner()))
    found = [(value["n"], len(value["map"])) for value in kafka.output.values()]
    assert found == [(number, 500_000) for number in range(200)]
