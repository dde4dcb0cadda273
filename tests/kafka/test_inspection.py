"""`preview`, `verify` and the metrics, with topics."""

from support.lake import Lake
from support.process import FAILED, Tenon
from support.specs import PARCEL_COLUMNS

from .cluster import Cluster

HOLD = {"notify": True, "retry": "hold", "maxWait": "1h"}


def test_a_preview_holds_sends_and_commits_nothing(tenon: Tenon, kafka: Cluster) -> None:
    kafka.output = kafka.topic("output")
    kafka.table.send("ab", {"zone": "north"})
    kafka.stream.fill([("ab", {"id": 1}), ("AB", {"id": 2})])
    spec = kafka.pipeline(kafka.route(kafka.joiner(onMiss=HOLD)), startFrom="latest")
    shown = tenon.preview(spec).stdout
    assert '{"id": 1,"zone":"north"}' in shown
    assert "missed `AB`: the reference has `ab`, in another case" in shown
    assert (kafka.output.partitions, kafka.notifications()) == ([], [])
    assert kafka.committed_offset(kafka.name, kafka.stream) == 0


def test_verify_replays_a_topic_with_its_tombstones(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.stream.fill(
        [*((str(n % 3), {"id": n % 3, "depot_id": n}) for n in range(9)), ("1", None)]
    )
    route = kafka.route(target="parcel", columns=PARCEL_COLUMNS, primaryKey="id")
    spec = kafka.pipeline(route, sink=lake.sink)
    tenon.once(spec)
    assert "ok, 2 rows equal" in tenon.verify(spec).stdout
    kafka.stream.send("2", None)
    assert "extra in the target\n    id = 2" in tenon.verify(spec, status=FAILED).stdout


def test_held_events_are_counted_while_they_wait(tenon: Tenon, kafka: Cluster) -> None:
    run = tenon.start(kafka.joining(kafka.joiner(onMiss=HOLD)), "--listen", "0")
    kafka.stream.fill([("8", {"id": 1}), ("8", {"id": 2})])
    run.wait_for(lambda: run.metric("tenon_waiting_events", step="depot"), 2)
    assert run.metric("tenon_partitions") == 1
    kafka.table.send("8", {"zone": "south"})
    run.wait_for(lambda: run.metric("tenon_committed_rows_total"), 2)
    assert (run.metric("tenon_waiting_events"), run.metric("tenon_reference_rows")) == (0, 1)
