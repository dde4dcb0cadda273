"""The three kinds of joiner, each preferring the stream or the table, and how documents merge."""

import pytest

from support.process import Tenon
from support.rows import Record

from .cluster import NOTIFICATIONS, Cluster, Topic, follow

IN_TABLE, IN_STREAM = {"x": 1, "y": 2}, {"x": 9, "z": 3}
JOINED = {"stream": {"x": 9, "y": 2, "z": 3}, "table": {"x": 1, "y": 2, "z": 3}}
either_preference = pytest.mark.parametrize("merge", JOINED)


@either_preference
def test_a_plain_joiner_merges_a_hit_and_passes_a_miss(
    tenon: Tenon, kafka: Cluster, merge: str
) -> None:
    kafka.table.send("KEY-A", IN_TABLE)
    kafka.stream.fill([("KEY-A", IN_STREAM), ("KEY-B", IN_STREAM)])
    tenon.once(kafka.joining(kafka.joiner(merge=merge)))
    assert kafka.output.pairs() == [("KEY-A", JOINED[merge]), ("KEY-B", IN_STREAM)]
    assert kafka.notifications() == []


@either_preference
def test_a_queryable_joiner_notifies_once_of_a_miss_and_never_of_a_hit(
    tenon: Tenon, kafka: Cluster, merge: str
) -> None:
    spec = kafka.joining(kafka.joiner(merge=merge, name="joinerStream", onMiss={"notify": True}))
    kafka.stream.send("KEY-A", IN_STREAM)
    tenon.once(spec)
    assert kafka.output.pairs() == [("KEY-A", IN_STREAM)]
    assert kafka.notifications() == [kafka.notification("KEY-A", "joinerStream")]

    kafka.table.send("KEY-A", IN_TABLE)
    kafka.stream.send("KEY-A", IN_STREAM)
    tenon.once(spec)
    assert kafka.output.pairs() == [("KEY-A", IN_STREAM), ("KEY-A", JOINED[merge])]
    assert kafka.notifications() == [kafka.notification("KEY-A", "joinerStream")]


@either_preference
def test_a_queryableback_joiner_resends_a_miss_until_it_joins(
    tenon: Tenon, kafka: Cluster, merge: str
) -> None:
    on_miss = {"notify": True, "retry": "resend"}
    kafka.stream.send("KEY-A", IN_STREAM)
    run = follow(tenon, kafka.joining(kafka.joiner(merge=merge, name="back", onMiss=on_miss)))
    run.wait_until(lambda: len(kafka.notifications()) >= 4, "four passes")
    assert kafka.output.pairs() == []

    kafka.table.send("KEY-A", IN_TABLE)
    run.wait_until(kafka.output.read, "the joined message")
    kafka.stream.send("KEY-A", {"last": True})
    run.wait_for(
        kafka.output.pairs, [("KEY-A", JOINED[merge]), ("KEY-A", IN_TABLE | {"last": True})]
    )
    run.stop()
    *passes, _ = kafka.stream.pairs()
    assert passes == [("KEY-A", IN_STREAM)] * len(passes)
    assert kafka.notifications() == [kafka.notification("KEY-A", "back")] * (len(passes) - 1)


def test_a_notification_has_exactly_four_members_in_a_fixed_order(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.table = Topic(kafka, "metrics").create()
    kafka.stream.send("KEY-A", {"a": 1})
    tenon.once(kafka.joining(kafka.joiner(name="joinerStream", onMiss={"notify": True})))
    [message] = [m for m in Topic(kafka, NOTIFICATIONS).read() if b'"metrics"' in (m.value or b"")]
    assert (message.key, message.headers) == (b"KEY-A", [])
    assert message.value == (
        b'{"joiner":"joinerStream","type":"joiner-query","table":"metrics","joiner-status":false}'
    )


def test_notifications_go_to_a_named_topic_keyed_by_the_lookup_key(
    tenon: Tenon, kafka: Cluster
) -> None:
    asked = kafka.topic("asked")
    kafka.stream.fill([("a", {"depot_id": 7}), ("b", {"depot_id": "7"})])
    step = kafka.joiner(on={"depot_id": "$key"}, onMiss={"notify": asked.name})
    tenon.once(kafka.joining(step))
    assert asked.pairs() == [kafka.notification("7")] * 2
    assert kafka.notifications() == []


MERGES: dict[str, tuple[str, str, Record, Record]] = {
    "clash": ('{"x":1,"y":2}', '{"x":9}', {"x": 9, "y": 2}, {"x": 1, "y": 2}),
    "objects are not blended": (
        '{"o":{"p":1}}',
        '{"o":{"q":2}}',
        {"o": {"q": 2}},
        {"o": {"p": 1}},
    ),
    "null in the stream": ('{"x":1}', '{"x":null}', {"x": None}, {"x": 1}),
    "null in the table": ('{"x":null}', '{"x":9}', {"x": 9}, {"x": None}),
    "escaped name in the table": (r'{"\u0078":1}', '{"x":9}', {"x": 9}, {"x": 1}),
    "escaped name in the stream": ('{"x":1}', r'{"\u0078":9}', {"x": 9}, {"x": 1}),
    "empty table value": ("{}", '{"x":9}', {"x": 9}, {"x": 9}),
    "empty event": ('{"x":1}', "{ }", {"x": 1}, {"x": 1}),
    "white space": (' { "x" : 1 } ', '\t{ "y" : "}" } ', {"x": 1, "y": "}"}, {"x": 1, "y": "}"}),
}


@either_preference
def test_a_merge_is_shallow_and_the_preferred_side_wins_each_name(
    tenon: Tenon, kafka: Cluster, merge: str
) -> None:
    kafka.table.fill((name, case[0]) for name, case in MERGES.items())
    kafka.stream.fill((name, case[1]) for name, case in MERGES.items())
    tenon.once(kafka.joining(kafka.joiner(merge=merge)))
    winner = 2 if merge == "stream" else 3
    assert kafka.output.pairs() == [(name, case[winner]) for name, case in MERGES.items()]


def test_what_a_merge_does_not_touch_keeps_its_bytes(tenon: Tenon, kafka: Cluster) -> None:
    tag, rate = b'"tag":555000000000000000000001', b'"rate":1.10e+2'
    missing = b'{ "b" : 1.0,\n"a":"\\u00e9" }'
    kafka.table.send("hit", b"{%s}" % rate)
    kafka.stream.fill([("hit", b"{%s}" % tag), ("miss", missing)])
    tenon.once(kafka.joining(kafka.joiner()))
    hit, miss = kafka.output.read()
    assert hit.value in (b"{%s,%s}" % (tag, rate), b"{%s,%s}" % (rate, tag))
    assert miss.value == missing


def test_select_trims_the_tables_value_and_nothing_left_is_still_a_hit(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.table.fill([("a", {"zone": "north", "size": 1}), ("b", {"size": 2})])
    kafka.stream.fill([("a", {"id": 1}), ("b", {"id": 2})])
    tenon.once(kafka.joining(kafka.joiner(select=["zone"], onMiss={"notify": True})))
    assert kafka.output.values() == [{"id": 1, "zone": "north"}, {"id": 2}]
    assert kafka.notifications() == []


@pytest.mark.parametrize(
    "on_miss",
    [{}, {"retry": "resend"}, {"retry": "hold", "maxWait": "1h"}],
    ids=["notify", "resend", "hold"],
)
def test_a_null_key_and_a_tombstone_pass_without_notice_or_retry(
    tenon: Tenon, kafka: Cluster, on_miss: Record
) -> None:
    kafka.table.fill([("known", {"y": 2}), ("", {"y": 3}), (None, {"y": 4})])
    sent = [(None, {"a": 1}), ("known", None), ("unknown", None)]
    kafka.stream.fill(sent)
    tenon.once(kafka.joining(kafka.joiner(onMiss={"notify": True} | on_miss)))
    assert kafka.output.pairs() == sent
    assert kafka.stream.pairs() == sent
    assert kafka.notifications() == []


def test_within_matches_only_records_that_are_close_in_time(tenon: Tenon, kafka: Cluster) -> None:
    kafka.table.send("K", {"y": 2}, timestamp=100_000)
    for second in (89, 90, 95, 110, 111):
        kafka.stream.send("K", {"at": second}, timestamp=second * 1000)
    tenon.once(kafka.joining(kafka.joiner(within="10s")))
    hits = [(value["at"], "y" in value) for value in kafka.output.values()]
    assert hits == [(89, False), (90, True), (95, True), (110, True), (111, False)]


def test_within_takes_the_latest_record_before_an_event_or_else_the_first_after(
    tenon: Tenon, kafka: Cluster
) -> None:
    for second in (95, 100, 105, 200, 205):
        kafka.table.send("K", {"y": second}, timestamp=second * 1000)
    for second in (103, 150, 196):
        kafka.stream.send("K", {"at": second}, timestamp=second * 1000)
    tenon.once(kafka.joining(kafka.joiner(within="10s")))
    assert kafka.output.values() == [{"at": 103, "y": 100}, {"at": 150}, {"at": 196, "y": 200}]


def test_records_that_are_no_longer_within_reach_do_not_count_towards_max_rows(
    tenon: Tenon, kafka: Cluster
) -> None:
    for second in range(1, 201):
        kafka.table.send(str(second), {"y": second}, timestamp=second * 1000)
        kafka.stream.send(str(second), {"at": second}, timestamp=second * 1000)
    tenon.once(kafka.joining(kafka.joiner(within="5s", maxRows=20)))
    assert kafka.output.values() == [{"at": second, "y": second} for second in range(1, 201)]


def test_rekey_gives_later_steps_and_the_output_the_lookup_key(
    tenon: Tenon, kafka: Cluster
) -> None:
    managers = kafka.topic("managers").create()
    managers.send("7", {"manager": "Ana"})
    kafka.table.send("7", {"zone": "north"})
    kafka.stream.fill([("a", {"depot_id": 7}), ("b", {"depot_id": "8"})])
    by_field = kafka.joiner(on={"depot_id": "$key"}, rekey=True)
    by_key = kafka.joiner(table="manager") | {"source": kafka.reference(managers)}
    tenon.once(kafka.joining(by_field, by_key))
    assert kafka.output.pairs() == [
        ("7", {"depot_id": 7, "zone": "north", "manager": "Ana"}),
        ("8", {"depot_id": "8"}),
    ]


@pytest.mark.parametrize(
    ("join_type", "expected"),
    [
        ("inner", [("7", {"id": 1, "zone": "north"})]),
        ("left semi", [("7", {"id": 1})]),
        ("left anti", [("8", {"id": 2})]),
    ],
)
def test_a_join_that_drops_messages_still_passes_tombstones(
    tenon: Tenon, kafka: Cluster, join_type: str, expected: list[object]
) -> None:
    kafka.table.send("7", {"zone": "north"})
    kafka.stream.fill([("7", {"id": 1}), ("8", {"id": 2}), ("7", None), ("8", None)])
    merge = "stream" if join_type == "inner" else None
    tenon.once(kafka.joining(kafka.joiner(joinType=join_type, merge=merge)))
    assert kafka.output.pairs() == [*expected, ("7", None), ("8", None)]
