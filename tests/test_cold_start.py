"""Events that arrive before a reference has loaded. A gate in the query holds the load back."""

import pytest

from support.database import Database
from support.lake import Lake
from support.process import Tenon
from support.specs import Spec, step


@pytest.fixture(autouse=True)
def tables(db: Database) -> None:
    db.create_depots((7, "north"))
    db.create_parcels((1, 7))


def gated(db: Database, lake: Lake, **policy: object) -> Spec:
    reference = db.reference(f"SELECT id, zone FROM depot WHERE {db.gate}")
    return db.pipeline(lake.sink, db.table("parcel", step(reference, **policy)))


def test_by_default_events_wait_for_the_reference(tenon: Tenon, db: Database, lake: Lake) -> None:
    with db.closed_gate():
        run = tenon.start(gated(db, lake))
        run.wait_until(db.is_waiting_at_gate, "the load to start")
        run.wait_for_log("parcel: snapshotting")
        run.wait_for(lambda: lake.rows("parcel"), [])
    run.wait_for(lambda: lake.rows("parcel"), [(1, 7, "north")])
    assert "depot: 1 hit, 0 misses, 0 dropped" in run.stop().stderr


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_no_position_passes_an_event_that_is_waiting(
    tenon: Tenon, db: Database, lake: Lake, end: str
) -> None:
    spec = gated(db, lake)
    tenon.once(spec)
    db.insert("parcel", (2, 7))
    with db.closed_gate():
        run = tenon.follow(spec)
        run.wait_until(db.is_waiting_at_gate, "the load to start")
        getattr(run, end)()
        assert lake.rows("parcel") == [(1, 7, "north")]
    tenon.once(spec)
    assert lake.rows("parcel") == [(1, 7, "north"), (2, 7, "north")]


@pytest.mark.parametrize(
    "policy",
    [
        {"onColdStart": "pass"},
        {"bufferLimits": {"maxWait": "0s"}},
        {"onColdStart": "buffer", "bufferLimits": {"maxWait": "200ms"}},
    ],
    ids=["pass", "no wait", "wait runs out"],
)
def test_events_that_do_not_wait_are_misses(
    tenon: Tenon, db: Database, lake: Lake, policy: Spec
) -> None:
    with db.closed_gate():
        run = tenon.start(gated(db, lake, **policy))
        run.wait_for_log("following the binary log")
        run.wait_for(lambda: lake.rows("parcel"), [(1, 7, None)])
    run.wait_for_log("reference depot: loaded 1 row")
    db.insert("parcel", (2, 7))
    run.wait_for(lambda: lake.rows("parcel"), [(1, 7, None), (2, 7, "north")])
    run.stop()


def test_drop_discards_and_counts_events_but_lets_deletes_through(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    tenon.once(gated(db, lake))
    db.run("BEGIN", "INSERT INTO parcel VALUES (2, 7)", "DELETE FROM parcel WHERE id = 1", "COMMIT")
    with db.closed_gate():
        run = tenon.start(gated(db, lake, onColdStart="drop"))
        run.wait_for(lambda: lake.rows("parcel"), [])
    run.wait_for_log("reference depot: loaded 1 row")
    db.insert("parcel", (3, 7))
    run.wait_for(lambda: lake.rows("parcel"), [(3, 7, "north")])
    assert ", 1 dropped at cold start" in run.stop().stderr
    assert "warning" in run.stderr


@pytest.mark.parametrize(
    ("policy", "loses_rows"),
    [
        ({"joinType": "inner"}, False),
        ({"joinType": "inner", "onColdStart": "pass"}, True),
        ({"joinType": "left semi", "bufferLimits": {"maxWait": "5s"}}, True),
        ({"onColdStart": "drop"}, True),
    ],
)
def test_check_warns_where_the_policy_can_lose_rows(
    tenon: Tenon, db: Database, lake: Lake, policy: Spec, loses_rows: bool
) -> None:
    report = tenon.check(gated(db, lake, **policy), "--offline").stderr
    assert ("warning" in report) == loses_rows, report
