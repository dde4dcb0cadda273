"""The examples of joins beyond equality run as they are."""

import csv
import shutil
from decimal import Decimal
from pathlib import Path

from kafka.cluster import Cluster
from support.lake import Lake
from support.manual import load_yaml
from support.process import ROOT, Tenon
from support.rows import parse_jsonl, pick


def run_example(tenon: Tenon, folder: Path) -> str:
    return tenon.spawn(tenon.binary, "run", folder / "pipeline.yaml").finish().stdout


def test_an_order_gets_the_last_rate_before_a_weekend(tenon: Tenon) -> None:
    orders = csv.DictReader(run_example(tenon, ROOT / "examples/exchange-rates").splitlines())
    assert [row["total_eur"] for row in orders] == ["110.58", "73.50", "53.16", "352.47", ""]


def test_a_request_gets_the_city_of_its_address(tenon: Tenon) -> None:
    cities = [row["city"] for row in parse_jsonl(run_example(tenon, ROOT / "examples/geoip"))]
    assert cities == ["Lisbon", "Porto", "Osaka", "Nairobi", None, None]


def test_an_order_gets_its_lines_and_loses_one_that_moves(tenon: Tenon) -> None:
    folder = shutil.copytree(ROOT / "examples/order-lines", tenon.folder / "example")
    lake = Lake.embedded(tenon.folder / "warehouse", "shop")
    tenon.env |= {"WAREHOUSE": str(tenon.folder / "warehouse")}

    def skus() -> dict[int, list[str]]:
        orders = lake.records("orders")
        return {row["id"]: [line["sku"] for line in row["lines"] or []] for row in orders}

    run_example(tenon, folder)
    totals = [(1, 2, Decimal("160.48")), (2, 1, Decimal("42.30")), (3, 0, None)]
    lake.assert_rows("orders", totals, "id", "count", "total")
    assert skus() == {1: ["lamp", "rug"], 2: ["vase"], 3: []}

    lines = folder / "lines.csv"
    lines.write_text(lines.read_text().replace("1,2,rug", "3,1,rug"))
    run_example(tenon, folder)
    assert skus() == {1: ["lamp"], 2: ["vase"], 3: ["rug"]}


def test_a_click_gets_the_impression_that_it_followed(tenon: Tenon, kafka: Cluster) -> None:
    folder = ROOT / "examples/clicks"
    for name, topic in ("clicks", kafka.stream), ("impressions", kafka.table):
        topic.fill((None, line) for line in (folder / f"{name}.jsonl").read_text().splitlines())
    spec = kafka.named(load_yaml((folder / "pipeline.yaml").read_text()))
    spec["references"]["impressions"]["topic"] = kafka.table.name
    spec["tables"][0] |= {"source": kafka.stream.name, "target": kafka.output.name}
    tenon.env |= {"KAFKA_BROKERS": kafka.server.bootstrap_servers}
    tenon.once(spec)
    assert pick(kafka.output.values(), "id", "placement") == [(1, "home"), (2, "cart"), (3, None)]
