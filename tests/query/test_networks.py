"""Addresses are found in the networks of a file, a MaxMind database and a Postgres table."""

import ipaddress
import random

import pytest

from following.network import POSTGRES, start
from kafka.cluster import Cluster, follow
from support.lake import Lake
from support.process import FAILED, Tenon
from support.rows import jsonl, parse_jsonl, pick
from support.specs import OFTEN, Spec, pipeline
from testbed.mmdb import city_record, write_mmdb

from .scope import on
from .shop import Shop, entry

COLUMNS = {"id": "long", "ip": "string"}
CITY = "SELECT r.id, r.ip, n.city_names_en AS city FROM r LEFT JOIN nets n ON {} <<= n.network"
LONGEST = """SELECT r.id, (SELECT name FROM nets WHERE r.ip <<= network
    ORDER BY masklen(network) DESC LIMIT 1) AS name FROM requests r"""


def requests(tenon: Tenon, addresses: list[str | None], query: str, **nets: object) -> Spec:
    tenon.write("r.jsonl", jsonl(*({"id": n, "ip": ip} for n, ip in enumerate(addresses))))
    table = entry("-", query, source="r.jsonl", columns=COLUMNS)
    return pipeline({"kind": "file"}, {"type": "file"}, table) | {"references": {"nets": nets}}


@pytest.mark.parametrize("file", ["nets.csv", "nets.mmdb"])
def test_the_longest_prefix_is_the_one_that_python_finds(tenon: Tenon, file: str) -> None:
    dice = random.Random(7)

    def address() -> ipaddress.IPv4Address | ipaddress.IPv6Address:
        if dice.random() < 0.5:
            return ipaddress.IPv4Address(10 << 24 | dice.getrandbits(12) << 12)
        return ipaddress.IPv6Address(0x20010DB8 << 96 | dice.getrandbits(12) << 84)

    def network() -> ipaddress.IPv4Network | ipaddress.IPv6Network:
        base = address()
        bits = (8 if base.version == 4 else 32) + dice.randint(6, 12)
        return ipaddress.ip_network((base, bits), strict=False)

    nets = sorted({network() for _ in range(200)}, key=lambda net: (net.prefixlen, str(net)))
    tenon.write("nets.csv", "network,name\n" + "".join(f"{net},{net}\n" for net in nets))
    write_mmdb(tenon.folder / "nets.mmdb", ((str(net), {"name": str(net)}) for net in nets))
    addresses = [address() for _ in range(500)]
    run = tenon.run(requests(tenon, list(map(str, addresses)), LONGEST, uri=file))
    expected = [next((str(net) for net in nets[::-1] if ip in net), None) for ip in addresses]
    assert [row["name"] for row in parse_jsonl(run.stdout)] == expected
    assert 50 < expected.count(None) < 450


def test_text_that_is_no_address_is_a_miss_unless_the_query_casts_it(tenon: Tenon) -> None:
    write_mmdb(tenon.folder / "nets.mmdb", [("192.0.2.0/24", city_record("PT", "Porto"))])
    addresses = ["192.0.2.1", "192.0.2.256", "", None]
    run = tenon.run(requests(tenon, addresses, CITY.format("r.ip"), uri="nets.mmdb"))
    assert pick(parse_jsonl(run.stdout), "city") == [("Porto",), (None,), (None,), (None,)]

    cast = requests(tenon, addresses, CITY.format("r.ip::inet"), uri="nets.mmdb")
    assert "not an IP address" in tenon.run(cast, FAILED).errors
    run = tenon.run(cast | {"deadLetter": {"uri": "bad.jsonl"}})
    assert pick(parse_jsonl(run.stdout), "id", "city") == [(0, "Porto"), (3, None)]


def test_a_new_database_repairs_rows_and_a_damaged_one_changes_none(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    file = tenon.folder / "nets.mmdb"
    porto = ("192.0.2.0/24", city_record("PT", "Porto"))
    write_mmdb(file, [porto])
    addresses = "192.0.2.1", "192.0.2.200", "2001:db8::1"
    kafka.stream.fill((None, {"id": n, "ip": ip}) for n, ip in enumerate(addresses))
    stream = {"source": kafka.stream.name, "columns": COLUMNS, "primaryKey": ["id"]}
    spec = kafka.pipeline(entry("hits", CITY.format("r.ip"), **stream), sink=lake.sink)
    run = follow(tenon, spec | {"references": {"nets": {"uri": file.name, "refresh": OFTEN}}})

    def cities() -> list[str | None]:
        return [city for _, city in lake.rows("hits", "id", "city")]

    run.wait_for(cities, ["Porto", "Porto", None])
    tenon.write(file.name, file.read_bytes()[:-100])
    run.wait_for_log("no whole MaxMind database")
    assert cities() == ["Porto", "Porto", None]
    more = (
        ("192.0.2.128/25", city_record("PT", "Braga")),
        ("2001:db8::/32", city_record("JP", "Gifu")),
    )
    write_mmdb(file, [porto, *more])
    run.wait_for(cities, ["Porto", "Braga", "Gifu"])
    assert run.stop().number(r"(\d+) rows? repaired") == 2


@on(POSTGRES)
def test_rows_follow_networks_of_the_databases_own_types(tenon: Tenon, shop: Shop) -> None:
    addresses = "10.1.2.3", "10.1.0.0/16", "10.200.0.1", "::ffff:10.1.2.3", "2001:db8::9", None
    shop.source.create("requests", "id INT PRIMARY KEY, ip INET", *enumerate(addresses))
    nets = ("10.0.0.0/8", "wide"), ("10.1.0.0/16", "narrow"), ("::/0", "six")
    shop.source.create("nets", "network CIDR PRIMARY KEY, name TEXT", *nets)
    queries = {"named": LONGEST, "inside": LONGEST.replace("<<=", "<<")}
    run = start(tenon, shop.keeping(queries))
    for statement in [
        "INSERT INTO nets VALUES ('10.1.2.0/24', 'tiny'), ('2001:db8::/32', 'docs')",
        "UPDATE nets SET network = '10.128.0.0/9' WHERE name = 'narrow'",
        "DELETE FROM nets WHERE name IN ('wide', 'six')",
    ]:
        shop.run(statement)
        shop.wait_for(run, queries)
