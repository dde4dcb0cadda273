"""Columns that the oldest and the newest messages of a topic do not show."""

from support.envelopes import DEPOTS, LONG, PARCELS, TEXT, Captured, Change
from support.lake import Lake
from support.process import Tenon
from support.specs import ZONE, step

from .cluster import Cluster


def with_a_note_in_the_middle(captured: Captured, **row: object) -> list[Change]:
    noted = captured.altered(note=TEXT).insert(id=7, note="kept", **row)
    return [noted if id == 7 else captured.insert(id=id, **row) for id in range(20)]


def test_a_repair_keeps_a_column_that_only_an_earlier_run_has_met(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.stream.fill(with_a_note_in_the_middle(PARCELS, depot_id=1))
    route = kafka.route(kafka.lookup(onChange="repair"), target="parcel")
    spec = kafka.pipeline(route, sink=lake.sink, format="debezium")
    tenon.once(spec)
    kafka.table.send("1", {"zone": "north"})
    tenon.once(spec)
    expected = [(id, "kept" if id == 7 else None, "north") for id in range(20)]
    assert lake.rows("parcel", "id", "note", ZONE) == expected


def test_every_command_takes_up_a_column_in_the_middle_of_a_reference(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.table.fill(with_a_note_in_the_middle(DEPOTS, zone="north"))
    kafka.stream.fill([PARCELS.insert(id=1, depot_id=7)])
    everything = step(kafka.reference(format="debezium"), select=["*"])
    spec = kafka.pipeline(
        kafka.route(everything, target="parcel"), sink=lake.sink, format="debezium"
    )
    assert "kept" in tenon.command("preview", spec).finish().stdout
    tenon.once(spec)
    assert lake.rows("parcel", "id", "depot.note") == [(1, "kept")]
    tenon.command("verify", spec).finish()


def test_a_run_waits_for_the_schema_of_an_empty_reference(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.stream.fill([PARCELS.insert(id=1, depot_id=7)])
    size = step(kafka.reference(format="debezium"), select=["size"])
    spec = kafka.pipeline(kafka.route(size, target="parcel"), sink=lake.sink, format="debezium")
    run = tenon.command("run", spec, "--once")
    run.wait_for_log("no message yet")
    kafka.table.fill([DEPOTS.altered(size=LONG).insert(id=7, zone="north", size=3)])
    run.finish()
    assert lake.rows("parcel", "depot.size") == [(3,)]
