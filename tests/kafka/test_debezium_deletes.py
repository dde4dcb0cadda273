"""A delete reaches its row in every form in which Debezium leaves it, and no other row."""

from dataclasses import replace

import pytest

from support.envelopes import (
    DEPOTS,
    PARCELS,
    SET_ASIDE,
    TEXT,
    UUID_TEXT,
    Captured,
    Change,
    set_aside,
    wrapped,
)
from support.lake import Lake
from support.process import Tenon
from support.rows import pick
from support.specs import PARCEL_COLUMNS, ZONE, step, table

from .cluster import Cluster

ORIGIN = "__dbz__physicalTableIdentifier"


def with_deletes(captured: Captured, **rest: object) -> list[Change]:
    """Of five rows, only the fifth stays."""
    tokens = captured.altered(token=UUID_TEXT)
    return [
        *(tokens.insert(id=n, token=None, **rest) for n in range(1, 6)),
        tokens.delete(id=1, token=None, **rest),
        tokens.tombstone(id=1),
        # Compaction has taken the delete before it.
        tokens.tombstone(id=2),
        (tokens.key_of({"id": 3}), tokens.envelope("d", None, None)),
        # Postgres sends only the key, and Debezium fills in the columns that cannot be null.
        tokens.delete(id=4, token="", **rest),
    ]


@pytest.mark.parametrize("described", [True, False], ids=["with schema", "bare"])
def test_a_delete_needs_only_its_key_in_an_upsert_and_a_reference(
    tenon: Tenon, kafka: Cluster, lake: Lake, described: bool
) -> None:
    parcels, depots = (replace(each, described=described) for each in (PARCELS, DEPOTS))
    kafka.stream.fill(with_deletes(parcels, depot_id=7))
    kafka.table.fill(with_deletes(depots, zone="north"))
    events = kafka.filled("events", (parcels.insert(id=n, depot_id=n) for n in range(1, 6)))
    columns = None if described else {"id": "long", "zone": "string", "token": "uuid"}
    reference = kafka.reference(format="debezium", columns=columns)
    steps = step(reference), step(reference, table="keyed", on={"depot_id": "$key"})
    routes = (
        kafka.route(target="upsert", columns={"id": "long", "token": "uuid"}, primaryKey=["id"]),
        table(events.name, "joined", *steps, columns=PARCEL_COLUMNS),
    )
    run = tenon.once(kafka.pipeline(*routes, sink=lake.sink, format="debezium"))
    assert lake.rows("upsert", "id") == [(5,)]
    assert run.number(r"(\d+) tombstones? skipped") == 1
    zones = [(n, None, None) for n in range(1, 5)]
    assert lake.rows("joined", "id", ZONE, "keyed.zone") == [*zones, (5, "north", "north")]


def test_each_delete_reaches_a_topic_once_and_an_explicit_append_skips_tombstones(
    tenon: Tenon, kafka: Cluster
) -> None:
    changes = with_deletes(PARCELS, depot_id=7)
    kafka.stream.fill(changes)
    history = kafka.filled("history", changes[:8])
    appended = kafka.topic("appended").create()
    routes = kafka.route(), table(history.name, appended.name, writeMode="append")
    run = tenon.once(kafka.pipeline(*routes, format="debezium"))
    keys = [message.key for message in kafka.stream.read()]
    found = [(message.key, message.value) for message in kafka.output.read()]
    assert found[5:] == [(key, None) for key in keys[:4]]
    assert pick(appended.values(), "id", "_op")[4:] == [(5, "insert"), (1, "delete")]
    assert "2 tombstones skipped" in run.stderr


@pytest.mark.parametrize("format", ["json", "debezium"])
def test_a_flattened_delete_deletes(tenon: Tenon, kafka: Cluster, lake: Lake, format: str) -> None:
    marks = [(1, "false"), (2, False), (3, "false"), (1, "true"), (2, True)]
    kafka.table.fill(({"id": n}, {"id": n, "zone": "north", "__deleted": x}) for n, x in marks)
    flat = PARCELS.altered(__deleted=TEXT)
    described = kafka.filled(
        "described", (flat.plain(id=n, depot_id=7, __deleted=str(x).lower()) for n, x in marks)
    )
    kafka.stream.fill(flat.plain(id=n, depot_id=n, __deleted="false") for n in (1, 2, 3))
    columns = {"id": "long", "__deleted": "boolean"}
    routes = [
        table(kafka.table.name, "bare", columns={"id": "long"}, primaryKey=["id"]),
        table(described.name, "described", primaryKey=["id"]),
        kafka.route(step(kafka.reference(format=format)), target="joined", columns=PARCEL_COLUMNS),
        table(kafka.table.name, "appended", columns=columns),
    ]
    tenon.once(kafka.pipeline(*routes, sink=lake.sink, format=format))
    assert lake.rows("bare", "id") == lake.rows("described", "id") == [(3,)]
    assert lake.rows("joined", "id", ZONE) == [(1, None), (2, None), (3, "north")]
    assert len(lake.rows("appended")) == len(marks)


def test_another_tables_changes_are_bad_records_also_after_a_restart(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.table.fill(
        [DEPOTS.insert(id=7, zone="north"), replace(DEPOTS, db="us").delete(id=7, zone="west")]
    )
    others = [
        replace(PARCELS, db="us"),
        replace(PARCELS, schema="us"),
        replace(PARCELS, table="us"),
    ]
    kafka.stream.fill([PARCELS.insert(id=1, depot_id=7), others[0].insert(id=1, depot_id=8)])
    route = kafka.route(step(kafka.reference(format="debezium")), target="p")
    spec = kafka.pipeline(route, sink=lake.sink, format="debezium") | SET_ASIDE
    tenon.once(spec)
    kafka.stream.fill(other.delete(id=1, depot_id=8) for other in others)
    # The tombstone names no table, but belongs to the delete before it.
    kafka.stream.fill([PARCELS.tombstone(id=1), PARCELS.insert(id=2, depot_id=7)])
    # This one could be from either.
    kafka.stream.fill([PARCELS.tombstone(id=1)])
    tenon.once(spec)
    assert lake.rows("p") == [(1, 7, "north"), (2, 7, "north")]
    places = [kafka.table.place(0, 1), *(kafka.stream.place(0, n) for n in (1, 2, 3, 4, 7))]
    assert sorted(set(set_aside(tenon)) - {kafka.stream.place(0, 5)}) == places


def test_tables_may_share_a_topic_if_their_rows_cannot_be_confused(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    eu, us = (replace(PARCELS.altered(region=TEXT), db=db) for db in ("eu", "us"))
    rows = [
        (each, {"id": n, "depot_id": 7, "region": each.db}) for n in (1, 2) for each in (eu, us)
    ]
    changes = [*(each.insert(**row) for each, row in rows), us.delete(**rows[1][1])]
    kafka.stream.fill(changes)

    def routed(change: Change) -> Change:
        """As Debezium's `ByLogicalTableRouter` leaves it: only the key says where it is from."""
        key, value = change
        assert value
        fields = [*key["schema"]["fields"], TEXT | {"field": ORIGIN}]
        origin = {ORIGIN: f"cdc.{value['payload']['source']['db']}.parcel"}
        return wrapped(key["schema"] | {"fields": fields}, key["payload"] | origin), value

    rerouted = kafka.filled("rerouted", map(routed, changes))
    routes = (
        kafka.route(target="keyed", primaryKey=["region", "id"]),
        table(rerouted.name, "rerouted"),
        kafka.route(target="assumed", primaryKey=["id"], assumeUnique=True),
        kafka.route(target="appended", writeMode="append"),
    )
    tenon.once(kafka.pipeline(*routes, sink=lake.sink, format="debezium"))
    for name in ("keyed", "rerouted"):
        assert lake.rows(name, "region", "id") == [("eu", 1), ("eu", 2), ("us", 2)]
    assert lake.rows("assumed", "region", "id") == [("us", 2)]
    assert len(lake.rows("appended")) == len(changes)
