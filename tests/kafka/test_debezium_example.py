"""The recipe for Debezium runs on its sample messages."""

from decimal import Decimal

from support.lake import Lake
from support.manual import load_yaml
from support.process import ROOT, Tenon

from .cluster import Cluster


def test_the_debezium_recipe_upserts_its_messages(tenon: Tenon, kafka: Cluster) -> None:
    folder = ROOT / "examples/debezium-to-iceberg"
    kafka.stream.fill(line.split("|") for line in (folder / "orders.txt").read_text().splitlines())
    spec = kafka.named(load_yaml((folder / "pipeline.yaml").read_text()))
    spec["tables"][0]["source"] = kafka.stream.name
    tenon.env |= {"KAFKA_BROKERS": kafka.server.bootstrap_servers}
    tenon.once(spec)
    lake = Lake.embedded(tenon.folder / "warehouse", "bronze")
    lake.assert_rows("orders", [(1, Decimal("299.00")), (2, Decimal("720.50"))], "id", "amount")
