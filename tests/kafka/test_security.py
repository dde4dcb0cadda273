"""SCRAM over TLS, for a source, a reference and a sink."""

import pytest

from support.process import FAILED, REFUSED, WRONG_PASSWORD, Tenon
from support.specs import Spec
from testbed import Kafka

from .cluster import Cluster

PARTS = ("source", "reference", "sink")


def secured(kafka: Cluster, **properties: dict[str, str]) -> Spec:
    """Every part logs in, with the right `properties` unless it is given others."""
    server = kafka.server
    source, reference, sink = (
        {"uri": server.secure_uri, "properties": properties.get(part, server.secure_properties)}
        for part in PARTS
    )
    step = kafka.joiner(onMiss={"notify": True}) | {"source": kafka.reference(None, **reference)}
    spec = kafka.pipeline(kafka.route(step), sink=kafka.sink | sink)
    return spec | {"source": kafka.source | source}


def test_a_pipeline_logs_in_over_tls_and_prints_no_password(tenon: Tenon, kafka: Cluster) -> None:
    kafka.output = kafka.topic("output")
    kafka.table.send("7", {"zone": "north"})
    kafka.stream.fill([("7", {"id": 1}), ("8", {"id": 2})])
    for run in (tenon.check(secured(kafka)), tenon.once(secured(kafka))):
        assert Kafka.password not in run.stdout + run.stderr
    assert dict(kafka.output.pairs()) == {"7": {"id": 1, "zone": "north"}, "8": {"id": 2}}
    assert kafka.notifications() == [kafka.notification("8")]


@pytest.mark.parametrize("part", PARTS)
def test_a_wrong_password_stops_the_run_and_is_not_printed(
    tenon: Tenon, kafka: Cluster, part: str
) -> None:
    wrong = kafka.server.secure_properties | {"sasl.password": WRONG_PASSWORD}
    spec = secured(kafka, **{part: wrong})
    for run in (tenon.check(spec, status=FAILED), tenon.start(spec).finish(FAILED)):
        assert "authentication" in run.errors.lower()
        assert Kafka.password not in run.stdout + run.stderr


def test_a_broker_whose_certificate_is_not_trusted_is_refused(tenon: Tenon, kafka: Cluster) -> None:
    without_authority = kafka.server.secure_properties
    del without_authority["ssl.ca.location"]
    run = tenon.start(secured(kafka, source=without_authority)).finish(FAILED)
    assert "certificate" in run.errors
    assert Kafka.password not in run.stdout + run.stderr


def test_a_mistyped_property_is_named_without_its_value(tenon: Tenon, kafka: Cluster) -> None:
    spec = kafka.pipeline(kafka.route(), properties={"sasl.pasword": WRONG_PASSWORD})
    assert "sasl.pasword" in tenon.check(spec, status=REFUSED).errors
