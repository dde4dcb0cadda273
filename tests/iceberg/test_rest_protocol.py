"""What a catalog may ask of its clients, played by a relay where no server at hand does."""

import json
import time
from collections.abc import Callable

import pytest

from support.faulty_catalog import RETRY_AFTER_SECONDS, Answer, Fault, FaultyCatalog
from support.lake import Lake
from support.process import FAILED
from testbed import RestCatalog

from . import storage
from .feed import Feed, parcels
from .marks import on_catalog

pytestmark = on_catalog("open_catalog")


@pytest.fixture(autouse=True)
def through_the_relay(feed: Feed, relay: FaultyCatalog) -> None:
    feed.sink["uri"] = relay.uri


def adding(section: str, **properties: str) -> Fault:
    def fault(apply: Callable[[], Answer]) -> Answer:
        status, content = apply()
        answer = json.loads(content)
        answer[section] = (answer.get(section) or {}) | properties
        return status, json.dumps(answer).encode()

    return fault


def test_a_commit_that_is_throttled_waits_as_long_as_it_is_told(
    feed: Feed, lake: Lake, relay: FaultyCatalog
) -> None:
    times = []

    def throttle(_: Callable[[], Answer]) -> Answer:
        times.append(time.monotonic())
        return 429, b""

    def accept(apply: Callable[[], Answer]) -> Answer:
        times.append(time.monotonic())
        return apply()

    relay.faults += [throttle, accept]
    feed.commit(*parcels([1]))
    assert times[1] - times[0] >= RETRY_AFTER_SECONDS
    assert lake.rows("parcel") == feed.rows


def test_a_token_that_comes_with_a_table_is_used_for_its_commits(
    feed: Feed, lake: Lake, relay: FaultyCatalog
) -> None:
    feed.commit(*parcels([1]))
    relay.chosen, relay.authorizations = "/tables/parcel", []
    relay.faults.append(adding("config", token="for-the-table"))
    feed.commit(*parcels([2]))
    assert relay.authorizations[0] is None
    assert "Bearer for-the-table" in relay.authorizations
    assert lake.rows("parcel") == feed.rows


def test_the_catalog_may_send_its_clients_to_another_address(
    feed: Feed, lake: Lake, relay: FaultyCatalog, open_catalog: RestCatalog
) -> None:
    with FaultyCatalog(open_catalog) as other:
        relay.chosen = "/v1/"
        relay.faults += [adding("overrides", uri=other.uri)] * 5
        feed.commit(*parcels([1]))
        assert other.authorizations == [None]
    assert lake.rows("parcel") == feed.rows


def test_an_expiry_that_is_refused_stops_nothing_and_deletes_nothing(
    feed: Feed, lake: Lake, relay: FaultyCatalog
) -> None:
    feed.sink["maintenance"] = {"keepSnapshots": 1, "deleteAfter": "0s"}
    feed.rewrite(1)
    relay.chosen = '"remove-snapshots"'
    relay.faults += [lambda _: (403, b"")] * 20
    assert "expiry failed" in feed.commit(*parcels(range(2), 5)).stderr
    assert len(lake.snapshots("parcel")) == 2
    storage.assert_whole(lake)

    relay.faults.clear()
    feed.rewrite(1)
    assert len(lake.snapshots("parcel")) == 1
    assert storage.stored(lake) == storage.needed(lake)


@pytest.mark.parametrize("route", ["/v1/config", "/tables/parcel", '"add-snapshot"'])
def test_a_404_that_is_not_the_catalogs_own_is_a_passing_fault(
    feed: Feed, lake: Lake, relay: FaultyCatalog, route: str
) -> None:
    feed.commit(*parcels([1]))
    relay.chosen, relay.requests = route, []
    relay.faults += [
        lambda _: (404, b"<html><title>404 Not Found</title></html>"),
        lambda _: (404, b'{"message": "no Route matched with those values"}'),
    ]
    assert "dropped" not in feed.commit(*parcels([2])).stderr
    assert not relay.faults
    assert not [r for r in relay.requests if r.path.endswith("/tables")], "it was taken for new"
    assert lake.rows("parcel") == feed.rows


def test_a_table_that_the_catalog_itself_says_is_gone_stops_the_run(
    feed: Feed, lake: Lake, relay: FaultyCatalog
) -> None:
    def drop_first(apply: Callable[[], Answer]) -> Answer:
        lake.catalog().drop_table((lake.namespace, "parcel"))
        return apply()

    relay.faults.append(drop_first)
    assert "dropped" in feed.commit(*parcels([1]), status=FAILED).errors
