"""A catalog or a store that takes requests and never answers holds up neither a run nor its end."""

import signal
import threading
from collections.abc import Iterator

import pytest

from iceberg.feed import Feed, parcels
from iceberg.stream import Stream
from support.lake import Lake
from support.outage import RETRY
from support.process import FAILED, Tenon
from support.relay import Reply, Request
from support.wait import DEADLINE_SECONDS

from .gateway import Gateway
from .s3_gate import S3Gate

TIMEOUT = "rest.client.socket-timeout-ms"


class Silence:
    """Holds the requests that it is given until `end`, and then fails them."""

    def __init__(self) -> None:
        self.held: list[Request] = []
        self._ended = threading.Event()

    def hold(self, request: Request) -> Reply | None:
        if self._ended.is_set():
            return None
        self.held.append(request)
        self._ended.wait()
        return Reply(503)

    def end(self) -> None:
        self._ended.set()


@pytest.fixture
def silence() -> Iterator[Silence]:
    silence = Silence()
    yield silence
    silence.end()


def test_a_run_warns_of_a_silent_catalog_and_is_not_ready_until_it_answers(
    tenon: Tenon, stream: Stream, lake: Lake, gateway: Gateway, silence: Silence
) -> None:
    stream.sink["properties"] |= {TIMEOUT: "1000"}
    stream.run = run = tenon.start(stream.spec, "--listen=0")
    stream.settle()
    run.wait_for(lambda: run.get("/readyz")[0], 200)

    retries = run.stderr.count(RETRY)
    gateway.intercept = silence.hold
    stream.apply("UPDATE parcel SET weight = 1")
    run.wait_for_log(RETRY, retries + 1)
    run.wait_for(lambda: run.get("/readyz")[0], 503)
    assert "warning" in run.stderr

    silence.end()
    stream.settle()
    run.wait_for(lambda: run.get("/readyz")[0], 200)
    run.stop()


def test_a_stop_does_not_wait_out_a_request_that_gets_no_answer(
    tenon: Tenon, lake: Lake, gateway: Gateway, s3_gate: S3Gate, silence: Silence
) -> None:
    gateway.intercept = lambda r: silence.hold(r) if b'"add-snapshot"' in r.body else None
    s3_gate.denies = lambda r: "/at_the_store/" in r.path and bool(silence.hold(r))
    properties = s3_gate.properties | {TIMEOUT: str(10 * DEADLINE_SECONDS * 1000)}
    sink = lake.sink | {"uri": gateway.uri, "properties": properties}
    feeds = {name: Feed(tenon, sink, name) for name in ("at_the_store", "at_the_catalog")}

    # Side by side, since each takes seconds to give up.
    runs = []
    for feed in feeds.values():
        feed.write(*parcels([1]))
        runs.append(run := tenon.start(feed.spec))
        run.wait_until(lambda: len(silence.held) == len(runs), "a request")
        run.send(signal.SIGTERM)
    for run in runs:
        run.finish(FAILED)
    assert len(silence.held) == len(runs)

    silence.end()
    for name, feed in feeds.items():
        tenon.run(feed.spec)
        assert lake.rows(name) == feed.rows
