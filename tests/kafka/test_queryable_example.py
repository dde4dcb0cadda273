"""The pipeline and the responder in `examples/queryable` work together."""

import sys

from support.process import ROOT, Tenon

from .cluster import Cluster, Topic

EXAMPLE = ROOT / "examples/queryable"


def test_the_responder_supplies_the_records_that_the_pipeline_asks_for(
    tenon: Tenon, kafka: Cluster
) -> None:
    tenon.env["KAFKA_BROKERS"] = kafka.server.bootstrap_servers
    responder = tenon.spawn(sys.executable, EXAMPLE / "responder.py")
    responder.wait_for_log("waiting for questions")
    pipeline = tenon.spawn(tenon.binary, "run", EXAMPLE / "pipeline.yaml")
    Topic(kafka, "readings").fill([("th-100", {"celsius": 21}), ("th-999", {"celsius": 4})])
    joined = {"celsius": 21, "site": "Bergen", "model": "TH2"}
    pipeline.wait_for(Topic(kafka, "readings-enriched").pairs, [("th-100", joined)])
    responder.wait_for_log("th-999 is not in the inventory")
    pipeline.stop()
    responder.stop()
    assert {key for key, _ in Topic(kafka, "devices").pairs()} == {"th-100"}
