"""A topic as a reference: loaded to its end, then followed."""

from functools import partial

import pytest

from support.process import FAILED, REFUSED, Run, Tenon
from support.rows import jsonl, parse_jsonl
from support.specs import ZONE, from_files, step, table

from .cluster import Cluster, follow, numbered

NORTH, SOUTH = {"zone": "north"}, {"zone": "south"}


def zone_of(kafka: Cluster, run: Run, depot: int) -> object:
    """Sends one event through a running pipeline, and returns the zone that it is given."""
    earlier = len(kafka.output.read())
    kafka.stream.send(str(depot), {"depot_id": depot})
    run.wait_until(lambda: len(kafka.output.read()) > earlier, "the event's output")
    return kafka.output.values()[-1].get("zone")


def test_the_whole_table_is_loaded_before_the_first_event(tenon: Tenon, kafka: Cluster) -> None:
    size = 50_000
    kafka.table = kafka.topic("depots").create(3)
    kafka.stream.fill(numbered(range(size - 20, size)))
    for zone in ("old", "new"):
        kafka.table.fill((str(number), {"zone": zone}) for number in range(size))
    run = tenon.once(kafka.joining(kafka.joiner()))
    assert f"reference depot: loaded {size:,} rows" in run.stderr
    assert [value.get("zone") for value in kafka.output.values()] == ["new"] * 20


@pytest.mark.parametrize("key", ["$key", "id"], ids=["by message key", "by field"])
def test_the_last_write_wins_and_a_tombstone_removes_the_key(
    tenon: Tenon, kafka: Cluster, key: str
) -> None:
    kafka.table.fill([("7", {"id": 7} | NORTH), ("8", {"id": 8} | SOUTH)])
    spec = kafka.joining(kafka.joiner(on={"depot_id": key}))
    run = follow(tenon, spec)
    assert [zone_of(kafka, run, depot) for depot in (7, 8, 9)] == ["north", "south", None]

    kafka.table.fill([("9", {"id": 9} | NORTH), ("7", {"id": 7} | SOUTH), ("8", None)])
    run.wait_for(partial(zone_of, kafka, run, 8), None)
    assert [zone_of(kafka, run, depot) for depot in (7, 9)] == ["south", "north"]
    run.stop()

    run = follow(tenon, spec)
    assert [zone_of(kafka, run, depot) for depot in (7, 8, 9)] == ["south", None, "north"]
    assert "reference depot: loaded 2 rows" in run.stop().stderr


def test_a_record_whose_joined_field_changes_leaves_no_old_match(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.table.fill([("d", {"id": 7} | NORTH), ("d", {"id": 8} | NORTH)])
    kafka.stream.fill([("a", {"depot_id": 7}), ("b", {"depot_id": 8})])
    tenon.once(kafka.joining(kafka.joiner(on={"depot_id": "id"}, select=["zone"])))
    assert kafka.output.values() == [{"depot_id": 7}, {"depot_id": 8} | NORTH]


def test_many_live_updates_leave_each_key_its_latest_value(tenon: Tenon, kafka: Cluster) -> None:
    keys, versions = 200, 100
    kafka.table.send("steady", NORTH)
    run = follow(tenon, kafka.joining(kafka.joiner(maxRows=keys + 1)))
    for version in range(versions):
        value = {"pad": "x" * 500}
        kafka.table.fill((str(n), value | {"zone": f"{n}/{version}"}) for n in range(keys))
    run.wait_for(partial(zone_of, kafka, run, keys - 1), f"{keys - 1}/{versions - 1}")
    earlier = len(kafka.output.read())
    kafka.stream.fill([*numbered(range(keys)), ("steady", {})])
    expected = [*(f"{n}/{versions - 1}" for n in range(keys)), "north"]
    run.wait_for(lambda: [value.get("zone") for value in kafka.output.values()[earlier:]], expected)
    run.stop()


@pytest.mark.parametrize("last", ["commit", "abort"])
def test_a_table_that_ends_in_a_transaction_marker_loads_without_aborted_records(
    tenon: Tenon, kafka: Cluster, last: str
) -> None:
    kafka.table.send("7", NORTH)
    with kafka.transaction(commit=False) as producer:
        kafka.table.fill([("7", {"zone": "bogus"})], producer)
    with kafka.transaction(commit=last == "commit") as producer:
        kafka.table.fill([("8", SOUTH)], producer)
    kafka.table.read()
    kafka.stream.fill([("7", {}), ("8", {})])
    tenon.once(kafka.joining(kafka.joiner()))
    assert kafka.output.values() == [NORTH, SOUTH if last == "commit" else {}]


def test_topics_need_no_common_partitioning_and_output_follows_murmur2(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream = kafka.topic("parcels").create(5)
    kafka.table = kafka.topic("depots").create(2)
    kafka.output = kafka.topic("output").create(6)
    keys = [f"bin-{number}" for number in range(50)]
    by_crc32 = kafka.new_producer({"partitioner": "consistent"})
    kafka.table.fill(((key, {"zone": key}) for key in keys), by_crc32)
    kafka.stream.fill((key, {"id": key}) for key in keys)
    tenon.once(kafka.joining(kafka.joiner()))
    assert dict(kafka.output.pairs()) == {key: {"id": key, "zone": key} for key in keys}
    partitions = {message.key: message.partition for message in kafka.output.read()}
    assert [partitions[key] for key in (b"bin-1", b"bin-2", b"bin-4")] == [1, 5, 4]


@pytest.mark.parametrize("key", ["$key", "id"], ids=["by message key", "by field"])
def test_a_number_and_its_text_find_the_same_record(tenon: Tenon, kafka: Cluster, key: str) -> None:
    kafka.table.send("7", {"id": 7} | NORTH)
    events = [*({"depot_id": value} for value in (7, "7", "7x", None)), {}]
    kafka.stream.fill(("7", event) for event in events)
    tenon.once(kafka.joining(step(kafka.reference(), on={"depot_id": key})))
    assert [value[ZONE] for value in kafka.output.values()] == ["north", "north", None, None, None]


def test_a_table_of_debezium_envelopes_holds_the_rows_as_they_are_now(
    tenon: Tenon, kafka: Cluster
) -> None:
    seven, eight = {"id": 7} | NORTH, {"id": 8} | NORTH
    update = {"op": "u", "before": seven, "after": seven | SOUTH}
    kafka.table.fill(
        [
            ({"id": 7}, {"op": "r", "before": None, "after": seven}),
            ({"id": 8}, {"op": "c", "before": None, "after": eight}),
            ({"id": 7}, {"schema": {}, "payload": update}),
            ({"id": 8}, {"op": "d", "before": eight, "after": None}),
        ]
    )
    kafka.stream.fill([("a", {"depot_id": 7}), ("b", {"depot_id": 8})])
    tenon.once(kafka.joining(step(kafka.reference(format="debezium"))))
    assert [value[ZONE] for value in kafka.output.values()] == ["south", None]


def test_a_file_is_enriched_from_a_topic_and_notifies_the_tables_cluster(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.table.send("7", NORTH)
    tenon.write("in/parcels.jsonl", jsonl({"depot_id": 7}, {"depot_id": 8}))
    joiner = kafka.joiner(on={"depot_id": "$key"}, onMiss={"notify": True})
    run = tenon.run(from_files(table("parcels.jsonl", "-", joiner)))
    assert parse_jsonl(run.stdout) == [{"depot_id": 7} | NORTH, {"depot_id": 8}]
    assert kafka.notifications() == [kafka.notification("8")]


def test_a_live_update_past_max_rows_stops_the_run(tenon: Tenon, kafka: Cluster) -> None:
    kafka.table.fill([("7", NORTH), ("8", NORTH)])
    run = follow(tenon, kafka.joining(kafka.joiner(maxRows=2)))
    run.wait_for_log("reference depot: loaded 2 rows")
    kafka.table.fill([("7", SOUTH), ("8", None), ("9", SOUTH)])
    run.wait_for(partial(zone_of, kafka, run, 9), "south")
    kafka.table.send("10", SOUTH)
    errors = run.finish(FAILED).errors
    assert "depot" in errors
    assert "maxRows" in errors


@pytest.mark.parametrize(("limit", "rows"), [("maxRows", 1), ("minRows", 3)])
def test_a_table_outside_its_limits_fails_the_load(
    tenon: Tenon, kafka: Cluster, limit: str, rows: int
) -> None:
    kafka.table.fill([("7", NORTH), ("8", SOUTH)])
    kafka.stream.send("7", {})
    assert limit in tenon.once(kafka.joining(kafka.joiner(**{limit: rows})), FAILED).errors
    assert kafka.output.read() == []


def test_a_missing_table_topic_is_an_error_and_is_not_created(tenon: Tenon, kafka: Cluster) -> None:
    kafka.table = kafka.topic("mistyped")
    assert kafka.table.name in tenon.once(kafka.joining(kafka.joiner()), REFUSED).errors
    assert not kafka.table.partitions
