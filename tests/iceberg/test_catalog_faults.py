"""Lost answers, outages, expiring tokens and rival writers never lose or double a row."""

import threading
from collections.abc import Callable

import pytest

from support.database import Database
from support.faulty_catalog import Answer, Fault, FaultyCatalog
from support.lake import Lake
from support.process import FAILED, WRONG_PASSWORD, Tenon
from support.wait import DEADLINE_SECONDS
from testbed import RestCatalog

from . import storage
from .feed import Feed, parcels
from .marks import on_catalog

TIMEOUT = (504, b"Gateway Timeout")


def applied_then(answer: Answer | None) -> Fault:
    def fault(apply: Callable[[], Answer]) -> Answer | None:
        assert apply()[0] == 200
        return answer

    return fault


FAULTS: dict[str, list[Fault]] = {
    "applied, then 504": [applied_then(TIMEOUT)],
    "applied, then no answer": [applied_then(None)],
    "504 and not applied": [lambda _: TIMEOUT],
    "503 twice, then applied and 504": [*[lambda _: (503, b"")] * 2, applied_then(TIMEOUT)],
}


@pytest.fixture(autouse=True)
def source_table(db: Database) -> None:
    db.allow_append()
    db.create("parcel", "id INT PRIMARY KEY, label TEXT", (1, "first"))


@on_catalog("open_catalog")
@pytest.mark.parametrize("mode", ["upsert", "append"])
@pytest.mark.parametrize("faults", FAULTS)
def test_a_commit_of_unknown_outcome_lands_once(
    tenon: Tenon, db: Database, lake: Lake, relay: FaultyCatalog, faults: str, mode: str
) -> None:
    sink = lake.sink | {"uri": relay.uri}
    run = tenon.follow(db.pipeline(sink, db.table("parcel", writeMode=mode)))
    run.wait_for(lambda: lake.rows("parcel", "label"), [("first",)])

    labels = [("first",)]
    for label, planned in [("second", FAULTS[faults]), ("third", [])]:
        relay.faults += planned
        db.run(f"UPDATE parcel SET label = '{label}'")
        labels = [*labels, (label,)] if mode == "append" else [(label,)]
        run.wait_for(lambda: lake.rows("parcel", "label"), labels)
        assert not relay.faults
    run.stop()
    lake.assert_rows("parcel", labels, "label")
    storage.assert_whole(lake)


@on_catalog("open_catalog")
@pytest.mark.parametrize("faults", FAULTS)
def test_a_compaction_of_unknown_outcome_loses_no_file(
    feed: Feed, lake: Lake, relay: FaultyCatalog, faults: str
) -> None:
    feed.sink |= {"uri": relay.uri, "maintenance": {"keepSnapshots": 1, "deleteAfter": "0s"}}
    feed.commit(*parcels(range(10)))
    relay.faults += [lambda apply: apply(), *FAULTS[faults]]
    feed.commit(delete=range(5))
    assert not relay.faults
    assert lake.operations("parcel")[-1] == "replace"
    storage.assert_whole(lake)
    feed.commit(*parcels([5], 1))
    lake.assert_rows("parcel", feed.rows)


@on_catalog("open_catalog")
def test_a_claim_whose_answer_is_lost_is_not_taken_for_a_rivals(
    tenon: Tenon, db: Database, lake: Lake, relay: FaultyCatalog
) -> None:
    relay.faults.append(applied_then(TIMEOUT))
    tenon.once(db.pipeline(lake.sink | {"uri": relay.uri}, db.table("parcel")))
    assert not relay.faults
    assert lake.rows("parcel") == [(1, "first")]


@on_catalog("open_catalog")
def test_a_delayed_commit_cannot_overwrite_the_writer_that_took_over(
    tenon: Tenon, db: Database, lake: Lake, relay: FaultyCatalog
) -> None:
    resume = threading.Event()

    def delay(apply: Callable[[], Answer]) -> Answer:
        resume.wait(DEADLINE_SECONDS)
        return apply()

    old = tenon.follow(db.pipeline(lake.sink | {"uri": relay.uri}, db.table("parcel")))
    old.wait_for(lambda: lake.rows("parcel"), [(1, "first")])
    relay.faults.append(delay)
    db.run("UPDATE parcel SET label = 'old'")
    old.wait_until(lambda: not relay.faults, "its commit")

    db.run("UPDATE parcel SET label = 'new'")
    # By another address, its sink looks like another.
    tenon.once(db.pipeline(lake.sink, db.table("parcel"), serverId=7))
    resume.set()
    assert "replaced" in old.finish(FAILED).errors
    lake.assert_rows("parcel", [(1, "new")])


@on_catalog("embedded", "open_catalog")
def test_a_second_writer_replaces_the_first(tenon: Tenon, db: Database, lake: Lake) -> None:
    spec = db.pipeline(lake.sink, db.table("parcel", writeMode="append"))
    old = tenon.follow(spec)
    old.wait_for(lambda: lake.rows("parcel", "id"), [(1,)])
    new = tenon.follow(spec)
    db.insert("parcel", (2, "second"))
    assert "replaced" in old.finish(FAILED).errors
    new.wait_for(lambda: lake.rows("parcel", "id"), [(1,), (2,)])
    new.stop()


@on_catalog("open_catalog")
def test_another_engines_change_of_properties_does_not_stop_the_run(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    run = tenon.follow(db.pipeline(lake.sink, db.table("parcel")))
    run.wait_for(lambda: lake.rows("parcel"), [(1, "first")])
    lake.table("parcel").transaction().set_properties(owner="ana").commit_transaction()
    db.run("UPDATE parcel SET label = 'second'")
    run.wait_for(lambda: lake.rows("parcel"), [(1, "second")])
    run.stop()
    assert lake.table("parcel").properties["owner"] == "ana"


def test_a_run_outlasts_its_tokens(tenon: Tenon, db: Database, strict_catalog: RestCatalog) -> None:
    def tokens() -> int:
        return strict_catalog.log.count("oauth/tokens 200")

    lake = Lake.rest(strict_catalog)
    run = tenon.follow(db.pipeline(lake.sink, db.table("parcel")))
    issued = tokens()

    def renewed_twice() -> bool:
        db.run("UPDATE parcel SET label = UUID()")
        return tokens() >= issued + 2

    run.wait_until(renewed_twice, "new tokens")
    db.run("UPDATE parcel SET label = 'last'")
    run.wait_for(lambda: lake.rows("parcel"), [(1, "last")])
    run.stop()


@on_catalog("oauth_catalog")
@pytest.mark.parametrize(
    ("setting", "value", "reason"),
    [
        ("clientSecret", WRONG_PASSWORD, "invalid_client"),
        ("scope", "OTHER", "invalid_scope"),
        ("warehouse", "nowhere", "nowhere"),
    ],
)
def test_a_refusal_by_the_catalog_stops_the_run_with_its_reason(
    tenon: Tenon, db: Database, lake: Lake, setting: str, value: str, reason: str
) -> None:
    spec = db.pipeline(lake.sink | {setting: value}, db.table("parcel"))
    assert reason in tenon.once(spec, FAILED).errors
