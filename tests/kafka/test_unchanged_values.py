"""Debezium's placeholder for a large value that an update left alone is never taken for a value."""

from support.envelopes import (
    LARGE,
    LEFT_OUT,
    PARCELS,
    SET_ASIDE,
    TEXT,
    TOASTED,
    UNAVAILABLE,
    WHOLE,
    set_aside,
)
from support.lake import Lake
from support.process import Tenon
from support.rows import by_id, pick
from support.specs import PARCEL_COLUMNS, ZONE, step, table

from .cluster import Cluster, apart, side_by_side


def test_an_upsert_and_a_reference_keep_the_old_value(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.stream.fill(LARGE.insert(id=n, depot_id=7, **WHOLE) for n in (1, 2))
    events = kafka.topic("events").create()
    large = step(kafka.reference(kafka.stream, format="debezium"), select=["depot_id", *TOASTED])
    routes = kafka.route(target="upsert"), table(events.name, "joined", large)
    spec = kafka.pipeline(*routes, sink=lake.sink, format="debezium")
    events.fill([PARCELS.insert(id=1, depot_id=1)])
    tenon.once(spec)
    landed = by_id(lake.records("upsert"))[0]
    assert pick([landed], "body", "photo", "numbers") == [("long", b"\x00\xff", [1, 2])]

    # The old row is in the table, in the same batch, and then itself made of an older one.
    kafka.stream.fill([LARGE.insert(id=3, depot_id=7, **WHOLE)])
    kafka.stream.fill(LARGE.update(id=n, depot_id=d, **LEFT_OUT) for d in (8, 9) for n in (2, 3))
    events.fill(PARCELS.insert(id=n, depot_id=n) for n in (2, 3))
    tenon.once(spec)
    expected = [landed, *(landed | {"id": n, "depot_id": 9} for n in (2, 3))]
    assert by_id(lake.records("upsert")) == expected
    added = (f"depot.{name}" for name in large["select"])
    assert pick(by_id(lake.records("joined")), *added) == pick(expected, *large["select"])
    tenon.verify(spec, "lake.upsert")


def test_it_is_a_bad_record_where_there_is_no_old_value_to_keep(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    first = LARGE.insert(id=1, depot_id=7, **WHOLE)
    updates = [LARGE.update(id=1, depot_id=8, **WHOLE | {c: LEFT_OUT[c]}) for c in TOASTED]
    appended = kafka.filled("appended", [first, *updates])
    rowless = kafka.filled("rowless", [first, LARGE.update(id=2, depot_id=8, **LEFT_OUT)])
    looked_up = kafka.filled("looked-up", [first, updates[0]])
    kafka.table.fill([("long", {"zone": "north"}), (UNAVAILABLE, {"zone": "nowhere"})])
    routes = (
        table(appended.name, "appended", writeMode="append"),
        table(rowless.name, "rowless"),
        table(looked_up.name, "looked_up", kafka.lookup(on={"body": "$key"})),
    )
    tenon.once(kafka.pipeline(*routes, sink=lake.sink, format="debezium") | SET_ASIDE)
    for route in routes:
        assert lake.rows(route["target"], "id", "depot_id") == [(1, 7)]
    places = [appended.place(0, n + 1) for n in range(len(updates))]
    assert set_aside(tenon) == sorted([*places, looked_up.place(0, 1), rowless.place(0, 1)])


def test_a_topic_refuses_it_only_in_a_column_that_is_read(tenon: Tenon, kafka: Cluster) -> None:
    updates = [LARGE.update(id=1, depot_id=8, **WHOLE | {c: LEFT_OUT[c]}) for c in TOASTED]
    kafka.stream.fill(updates)
    kafka.table.fill([LARGE.altered(zone=TEXT).update(id=8, zone="south", **LEFT_OUT)])
    unread = step(kafka.reference(format="debezium"))
    declared, filtered = (kafka.topic(name).create() for name in ("declared", "filtered"))
    routes = (
        kafka.route(),
        kafka.route(unread, target=declared.name, columns=PARCEL_COLUMNS),
        kafka.route(unread, target=filtered.name, columnFilter=list(PARCEL_COLUMNS)),
    )
    side_by_side(tenon, *apart(kafka.pipeline(*routes, format="debezium") | SET_ASIDE))
    assert kafka.output.read() == []
    assert set_aside(tenon) == [kafka.stream.place(0, n) for n in range(len(updates))]
    expected = [{"id": 1, "depot_id": 8, ZONE: "south"}] * len(updates)
    assert declared.values() == filtered.values() == expected
