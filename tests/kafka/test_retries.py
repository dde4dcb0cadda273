"""A message that misses is sent round again, or waits in place."""

from itertools import pairwise

import pytest

from support.database import Database
from support.lake import Lake
from support.process import BAD_SPEC, Tenon
from support.specs import PARCEL_COLUMNS, ZONE, Spec, table

from .cluster import Cluster, Headers, follow, now_ms

HOLD_MS = 5000
HOLD = {"notify": True, "retry": "hold", "maxWait": f"{HOLD_MS}ms"}
LONG_HOLD = HOLD | {"maxWait": "1h"}
RESEND = {"notify": True, "retry": "resend", "interval": "200ms"}


def notified(kafka: Cluster) -> set[str | None]:
    return {key for key, _ in kafka.notifications()}


@pytest.mark.parametrize(("interval", "milliseconds"), [(None, 1000), ("400ms", 400)])
def test_resends_are_paced_to_one_pass_per_interval(
    tenon: Tenon, kafka: Cluster, interval: str | None, milliseconds: int
) -> None:
    on_miss = {"notify": True, "retry": "resend"} | ({"interval": interval} if interval else {})
    run = follow(tenon, kafka.joining(kafka.joiner(onMiss=on_miss)))
    sent = now_ms()
    kafka.stream.send("K", {"a": 1})
    run.wait_until(lambda: kafka.notifications() and now_ms() > sent + 3000, "three seconds")
    assert kafka.output.read() == []
    kafka.table.send("K", {"b": 2})
    run.wait_for(kafka.output.pairs, [("K", {"a": 1, "b": 2})])
    most_passes = (now_ms() - sent) // milliseconds + 2
    run.stop()
    assert len(kafka.notifications()) <= most_passes
    assert len(kafka.stream.read()) <= most_passes + 1
    assert len(kafka.output.read()) == 1


def test_a_resend_is_the_original_message_and_its_headers_never_reach_the_output(
    tenon: Tenon, kafka: Cluster
) -> None:
    other, sizes = kafka.topic("other").create(3), kafka.topic("sizes").create()
    sizes.send("p1", {"size": "XL"})
    original = b'{"depot_id": 7,  "secret": 1.50}'
    headers: Headers = [("trace", b"abc")]
    other.send("p1", original, headers=headers, timestamp=123_000)
    first = kafka.joiner(table="size") | {"source": kafka.reference(sizes)}
    second = kafka.joiner(on={"depot_id": "$key"}, rekey=True, onMiss=RESEND)
    sources = [kafka.stream.name, other.name]
    run = follow(tenon, kafka.joining(first, second, source=sources, columnFilter=["depot_id"]))
    run.wait_until(lambda: len(other.read()) >= 3, "two resends")
    kafka.table.send("7", {"zone": "north"})
    run.wait_for(kafka.output.pairs, [("7", {"depot_id": 7, "size": "XL", "zone": "north"})])
    run.stop()

    [output] = kafka.output.read()
    assert (output.headers, output.timestamp) == (headers, 123_000)
    assert kafka.stream.read() == []
    _, *copies = other.read()
    for copy in copies:
        assert (copy.key, copy.value) == (b"p1", original)
        assert [h for h in copy.headers if not h[0].startswith("tenon.")] == headers
    assert all(len(a.headers) == len(b.headers) for a, b in pairwise(copies))


def test_messages_that_join_overtake_one_that_is_being_resent(tenon: Tenon, kafka: Cluster) -> None:
    kafka.table.send("known", {"b": 2})
    run = follow(tenon, kafka.joining(kafka.joiner(onMiss=RESEND)))
    kafka.stream.send("unknown", {"a": 0})
    run.wait_until(lambda: len(kafka.stream.read()) >= 2, "a resend")
    kafka.stream.send("known", {"a": 1})
    run.wait_for(kafka.output.pairs, [("known", {"a": 1, "b": 2})])
    run.stop()


@pytest.mark.parametrize("on_miss", [RESEND, HOLD], ids=["resend", "hold"])
@pytest.mark.parametrize("join_type", ["left", "inner"])
def test_when_the_wait_runs_out_the_join_type_decides(
    tenon: Tenon, kafka: Cluster, on_miss: Spec, join_type: str
) -> None:
    step = kafka.joiner(joinType=join_type, onMiss=on_miss | {"maxWait": "1s"})
    run = follow(tenon, kafka.joining(step))
    sent = now_ms()
    kafka.stream.send("K", {"a": 1})
    run.wait_until(
        lambda: kafka.committed_offset(kafka.name, kafka.stream) > kafka.stream.read()[-1].offset,
        "the last pass",
    )
    assert now_ms() >= sent + 1000
    run.stop()
    expected: list[object] = [(("K", {"a": 1}), [])] if join_type == "left" else []
    assert [(message.pair, message.headers) for message in kafka.output.read()] == expected


@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed while waiting"])
def test_held_rows_land_once_and_in_order(
    tenon: Tenon, kafka: Cluster, lake: Lake, killed: bool
) -> None:
    step = kafka.lookup(onMiss=HOLD)
    route = kafka.route(step, target="parcel", columns=PARCEL_COLUMNS, primaryKey=["id"])
    spec = kafka.pipeline(route, sink=lake.sink)
    run = follow(tenon, spec)
    run.wait_for_log("reference depot: loaded")
    sent = now_ms()
    parcels = [(str(n), {"id": n, "depot_id": depot}) for n, depot in ((1, 8), (2, 99), (3, 8))]
    kafka.stream.fill([*parcels, ("3", None), ("4", {"id": 4})])
    run.wait_until(lambda: "8" in notified(kafka), "the notification")
    if killed:
        run.kill()
    kafka.table.send("8", {"zone": "south"})
    if killed:
        run = follow(tenon, spec)
    run.wait_until(lambda: lake.has("parcel") and (2,) in lake.rows("parcel", "id"), "parcel 2")
    assert now_ms() >= sent + HOLD_MS
    run.wait_for(lambda: lake.rows("parcel", "id"), [(1,), (2,), (4,)])
    run.stop()
    lake.assert_rows("parcel", [(1, "south"), (2, None), (4, None)], "id", ZONE)
    assert len(kafka.stream.read()) == 5


@pytest.mark.parametrize("end", ["undisturbed", "killed", "stopped"])
def test_nothing_overtakes_a_held_message_and_the_position_never_passes_it(
    tenon: Tenon, kafka: Cluster, end: str
) -> None:
    kafka.table.send("7", {"zone": "north"})
    spec = kafka.joining(kafka.joiner(onMiss=LONG_HOLD))
    run = follow(tenon, spec)
    kafka.stream.fill([("8", {"id": 1}), ("7", {"id": 2}), ("9", {"id": 3}), ("8", None)])
    run.wait_for(lambda: notified(kafka), {"8", "9"})
    assert kafka.output.read() == []
    if end != "undisturbed":
        (run.kill if end == "killed" else run.stop)()
        run = follow(tenon, spec)
    kafka.table.fill([("9", {"zone": "west"}), ("8", {"zone": "south"})])
    expected = [
        ("8", {"id": 1, "zone": "south"}),
        ("7", {"id": 2, "zone": "north"}),
        ("9", {"id": 3, "zone": "west"}),
        ("8", None),
    ]
    run.wait_for(kafka.output.pairs, expected)
    run.stop()
    assert len(kafka.stream.read()) == 4


def test_a_backlog_is_not_held(tenon: Tenon, kafka: Cluster) -> None:
    kafka.stream.send("K", {"a": 1}, timestamp=now_ms() - 2 * 3600 * 1000)
    tenon.once(kafka.joining(kafka.joiner(onMiss=LONG_HOLD)))
    assert kafka.output.pairs() == [("K", {"a": 1})]


def test_a_change_from_mysql_is_held_but_the_first_copy_is_not(
    tenon: Tenon, kafka: Cluster, db: Database, lake: Lake
) -> None:
    db.create_parcels((1, 99))
    parcels = db.table("parcel", kafka.lookup(onMiss=LONG_HOLD))
    run = tenon.follow(kafka.named(db.pipeline(lake.sink, parcels)))
    run.wait_for(lambda: lake.rows("parcel", "id", ZONE), [(1, None)])
    db.insert("parcel", (2, 8))
    run.wait_until(lambda: "8" in notified(kafka), "the notification")
    kafka.table.send("8", {"zone": "south"})
    run.wait_for(lambda: lake.rows("parcel", "id", ZONE), [(1, None), (2, "south")])
    run.stop()


@pytest.mark.parametrize(
    ("on_miss", "sink", "named"),
    [
        ({"retry": "hold"}, {"type": "kafka", "uri": "kafka://127.0.0.1:9092"}, "maxWait"),
        ({"retry": "resend"}, {"type": "file", "uri": "out"}, "resend"),
    ],
    ids=["hold for ever", "resend without a transaction"],
)
def test_a_retry_that_cannot_be_kept_is_refused(
    tenon: Tenon, on_miss: Spec, sink: Spec, named: str
) -> None:
    uri = "kafka://127.0.0.1:9092"
    step = {"table": "depot", "source": {"uri": uri, "topic": "depots"}, "joinType": "left"}
    route = table("parcels", "output.jsonl", step | {"merge": "stream", "onMiss": on_miss})
    spec = {"pipeline": "p", "source": {"kind": "kafka", "uri": uri}, "sink": sink}
    assert named in tenon.check(spec | {"tables": [route]}, "--offline", status=BAD_SPEC).errors
