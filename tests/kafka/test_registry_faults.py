"""A message that no schema explains is a bad record. A registry that fails is never its fault."""

import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial

import pytest

from conftest import serving
from support.envelopes import SET_ASIDE, dead_letters, set_aside
from support.lake import Lake
from support.outage import RETRY, down
from support.process import BAD_SPEC, FAILED, REFUSED, WRONG_PASSWORD, Tenon
from support.relay import Relay, connect
from support.rows import pick
from support.specs import ZONE, Spec, step
from testbed import Registry

from .cluster import Cluster, follow
from .serde import DEPOT, PARCEL, UNKNOWN_ID, Serde, framed, record

PARTS = ("source", "reference", "sink")
UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
HUGE = b"\xfe" + b"\xff" * 7 + b"\x7f"
"""A length or a count of 2**62 - 1."""


def test_a_damaged_message_stops_the_run_with_its_place_or_is_set_aside(
    tenon: Tenon, kafka: Cluster, lake: Lake, serde: Serde
) -> None:
    topic = kafka.stream
    size = {"type": "enum", "name": "Size", "symbols": ["S"]}
    stops = {"type": "array", "items": "int"}
    schema = record(id="long", zone=["null", "string"], size=size, stops=stops)
    rows = ({"id": n, "zone": "north", "size": "S", "stops": []} for n in (1, 2))
    first, last = serde.values(topic, schema, *rows)
    prefix = first[:5]
    protobuf = serde.register(f"{topic.name}-proto", 'syntax = "proto3"; message P {}', "PROTOBUF")
    bad = {
        "unknown id": framed(UNKNOWN_ID, first[5:]),
        "cut": first[:-3],
        "overlong": first + b"\0",
        "only a prefix": prefix,
        "cut prefix": prefix[:3],
        "no prefix": first[5:],
        "JSON": b'{"id": 1}',
        "empty": b"",
        "Protobuf": framed(protobuf, b"\0\x08\x01"),
        "no such branch": prefix + b"\x02\x04\0\0",
        "no such symbol": prefix + b"\x02\0\x02\0",
        "invalid UTF-8": prefix + b"\x02\x02\x02\xff\0\0",
        "negative length": prefix + b"\x02\x02\x01\0\0",
        "huge length": prefix + b"\x02\x02" + HUGE,
        "huge count": prefix + b"\x02\0\0" + HUGE,
        "endless number": prefix + b"\xff" * 11 + b"\0\0\0\0",
    }
    topic.fill([("1", first), *(("1", value) for value in bad.values()), ("2", last)])
    spec = kafka.pipeline(kafka.route(target="p"), sink=lake.sink, **serde.options())
    errors = tenon.once(spec, FAILED).errors
    assert topic.place(0, 1) in errors
    assert str(UNKNOWN_ID) in errors

    itself = step(kafka.reference(topic, **serde.options()), on=None, select=["*"])
    routes = kafka.route(target="p"), kafka.route(itself, source=kafka.table.name, target="joined")
    serde.fill(kafka.table, PARCEL, [{"id": 1, "depot_id": 7}])
    tenon.once(kafka.pipeline(*routes, sink=lake.sink, **serde.options()) | SET_ASIDE)
    assert (lake.rows("p", "id"), lake.rows("joined", ZONE)) == ([(1,), (2,)], [("north",)])
    assert set_aside(tenon) == sorted([topic.place(0, n + 1) for n in range(len(bad))] * 2)
    assert any("protobuf" in letter["error"].lower() for letter in dead_letters(tenon))


def through(kafka: Cluster, **options: Spec) -> Spec:
    """`options` are those of each of `PARTS`."""
    route = kafka.route(step(kafka.reference(**options["reference"])))
    spec = kafka.pipeline(route, sink=kafka.sink | options["sink"], **options["source"])
    return spec | SET_ASIDE


def test_an_outage_delays_new_schemas_and_sets_nothing_aside(
    tenon: Tenon, kafka: Cluster, serde: Serde
) -> None:
    serde.fill(kafka.table, DEPOT, [{"id": 7, "zone": "north"}])
    serde.fill(kafka.stream, PARCEL, [{"id": 1, "depot_id": 7}])
    run = follow(tenon, through(kafka, **dict.fromkeys(PARTS, serde.options())))
    run.wait_for(lambda: len(kafka.output.read()), 1)
    renamed = DEPOT | {"name": kafka.name}
    [depot] = serde.values(kafka.table, renamed, {"id": 8, "zone": "south"})
    [known] = serde.values(kafka.stream, PARCEL, {"id": 2, "depot_id": 7})
    noted = record(id="long", depot_id="long", note="string")
    [new] = serde.values(kafka.stream, noted, {"id": 3, "depot_id": 8, "note": "new"})
    with down(serde.registry):
        kafka.stream.send("2", known)
        run.wait_for(lambda: len(kafka.output.read()), 2)
        kafka.table.send("8", depot)
        kafka.stream.send("3", new)
        run.wait_for_log(RETRY, times=2)
    run.wait_for(lambda: len(kafka.output.read()), 3)
    run.stop()
    expected = [(1, "north"), (2, "north"), (3, "south")]
    assert pick(serde.read(kafka.output), "id", "depot_zone") == expected
    assert dead_letters(tenon) == []


class Stumbling(Relay):
    """Answers the first request of each method with 503, and passes the others on."""

    def __init__(self, server: Registry) -> None:
        super().__init__(server)
        self.uri = self.route(f"{server.uri}/").rstrip("/")
        self.failed: set[str] = set()

    def _let_go(self) -> None:
        pass

    def _relay(self, client: socket.socket) -> None:
        connect(client, self.server, partial(self._pump, client))

    def _pump(
        self, client: socket.socket, source: socket.socket, sink: socket.socket, _: bool
    ) -> None:
        with suppress(OSError):
            while chunk := source.recv(16_384):
                method = chunk.partition(b" /")[0].decode(errors="replace")
                if method in {"GET", "POST"} - self.failed:
                    self.failed.add(method)
                    client.sendall(UNAVAILABLE)
                    while client.recv(16_384):
                        pass
                    break
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_RDWR)


def test_an_answer_of_503_is_tried_again(tenon: Tenon, kafka: Cluster, serde: Serde) -> None:
    serde.fill(kafka.table, DEPOT, [{"id": 7, "zone": "north"}])
    serde.fill(kafka.stream, PARCEL, [{"id": 1, "depot_id": 7}])
    with Stumbling(serde.registry) as front:
        options = serde.options(uri=front.uri)
        tenon.once(through(kafka, **dict.fromkeys(PARTS, options)))
        assert {"GET", "POST"} <= front.failed
    assert pick(serde.read(kafka.output), "id", "depot_zone") == [(1, "north")]
    assert dead_letters(tenon) == []


@pytest.fixture(scope="module")
def guarded() -> Iterator[Serde]:
    with serving(Registry(login=True, tls=True)) as registry, closing(Serde(registry)) as serde:
        yield serde


def test_each_part_logs_in_over_tls_and_a_refusal_stops_the_run_without_the_password(
    tenon: Tenon, kafka: Cluster, guarded: Serde
) -> None:
    guarded.fill(kafka.table, DEPOT, [{"id": 7, "zone": "north"}])
    guarded.fill(kafka.stream, PARCEL, [{"id": 1, "depot_id": 7}])
    tenon.write("ca.pem", guarded.registry.ca.read_text())
    login: Spec = {"username": Registry.user, "password": Registry.password, "ca": "ca.pem"}
    right = dict.fromkeys(PARTS, guarded.options(**login))
    wrong = guarded.options(**login | {"password": WRONG_PASSWORD})
    for part in PARTS:
        assert (
            "password" in tenon.start(through(kafka, **right | {part: wrong})).finish(FAILED).errors
        )
    untrusted = {"source": guarded.options(**login | {"ca": None})}
    assert "certificate" in tenon.check(through(kafka, **right | untrusted), status=BAD_SPEC).errors
    in_uri = guarded.registry.uri.replace("//", f"//{Registry.user}:{WRONG_PASSWORD}@")
    misplaced = {"source": guarded.options(uri=in_uri, ca="ca.pem")}
    tenon.check(through(kafka, **right | misplaced), status=REFUSED)

    tenon.check(through(kafka, **right))
    tenon.once(through(kafka, **right))
    assert pick(guarded.read(kafka.output), "id", "depot_zone") == [(1, "north")]
    assert dead_letters(tenon) == []
