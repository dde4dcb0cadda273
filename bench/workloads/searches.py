"""Events in a Parquet file, joined as of a time, to a range or to a network, into another."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import yaml

from bench import data, digest, peers, tenon
from bench.cache import cached
from bench.output import Folder
from bench.race import Contender, Race, Setup
from testbed.mmdb import city_record, write_mmdb

EVENTS = 5_000_000
REFERENCE_ROWS = 1_000_000
CONTENDERS = ("tenon", "duckdb")
LOOKUP, LOOKUP_ALONE = "maxminddb", "maxminddb-alone"
NETWORK_CONTENDERS = ("tenon", LOOKUP, LOOKUP_ALONE)


@dataclass(frozen=True)
class Join:
    """The first two are queries that make the data, from the counts `{events}` and `{rows}`."""

    events: str
    reference: str
    query: str
    in_duckdb: str
    what: str


# A hundred prices for each symbol, over the days of the trades.
AS_OF = Join(
    events="""
        SELECT i AS id, draw(i, 0, {rows} // 100 + 1) AS symbol, 1 + draw(i, 1, 500) AS quantity,
            TIMESTAMP '2024-01-01' + to_seconds(i * 8640000 // {events}) AS traded_at
        FROM range({events}) AS ids(i)""",
    reference="""
        SELECT i % ({rows} // 100 + 1) AS symbol,
            (draw(i, 2, 99999) * 0.01)::DECIMAL(9, 2) AS price,
            TIMESTAMP '2024-01-01'
                + to_seconds(i // ({rows} // 100 + 1) * 86400 + draw(i, 3, 86400)) AS quoted_at
        FROM range({rows}) AS ids(i)""",
    query="""
        SELECT e.*, r.price FROM events e LEFT JOIN LATERAL (
            SELECT price FROM reference WHERE symbol = e.symbol AND quoted_at <= e.traded_at
            ORDER BY quoted_at DESC LIMIT 1) r ON true""",
    in_duckdb="""
        SELECT e.*, r.price FROM {events} e
        ASOF LEFT JOIN {reference} r ON r.symbol = e.symbol AND r.quoted_at <= e.traded_at""",
    what="Trades get their symbol's latest price",
)

# The ranges leave gaps, and are in no order.
RANGE = Join(
    events="""
        SELECT i AS id, draw(i, 0, {rows} * 1000) AS card, 1 + draw(i, 1, 50000) AS cents
        FROM range({events}) AS ids(i)""",
    reference="""
        SELECT i * 1000 AS low, i * 1000 + 800 + draw(i, 2, 200) AS high,
            pick(i, 3, getvariable('stems')) || ' Bank' AS issuer
        FROM range({rows}) AS ids(i) ORDER BY hash(i)""",
    query="""
        SELECT e.*, r.issuer FROM events e
        LEFT JOIN reference r ON e.card BETWEEN r.low AND r.high""",
    in_duckdb="""
        SELECT e.*, r.issuer FROM {events} e
        LEFT JOIN {reference} r ON e.card BETWEEN r.low AND r.high""",
    what="Payments get the issuer whose range of numbers has their card",
)

# Each of the blocks of 256 addresses from 16.0.0.0 on has a network that fills it, or half of it.
DOTTED = "concat_ws('.', 16 + block // 65536, block // 256 % 256, block % 256, {})"
NETWORK = Join(
    events=f"""
        SELECT i AS id, {DOTTED.format("draw(i, 1, 256)")} AS ip, 200 + draw(i, 2, 90000) AS bytes
        FROM (SELECT i, draw(i, 0, {{rows}}) AS block FROM range({{events}}) AS ids(i))""",
    reference=f"""
        SELECT block, if(draw(block, 3, 5) = 0, 25, 24) AS bits, {DOTTED.format(0)} AS base,
            chr(65 + place::INT % 26) || chr(65 + place::INT % 7) AS country,
            pick(place, 5, getvariable('stems')) || pick(place, 6, getvariable('links'))
                || pick(place, 7, getvariable('endings')) AS city
        FROM (SELECT block, draw(block, 4, 100000) AS place FROM range({{rows}}) AS ids(block))""",
    query="""
        SELECT e.*, r.country_iso_code AS country, r.city_names_en AS city FROM events e
        LEFT JOIN reference r ON e.ip::inet <<= r.network""",
    in_duckdb="""
        SELECT e.id, e.ip, e.bytes, r.country, r.city
        FROM (SELECT *, string_split(ip, '.')::BIGINT[] AS part FROM {events}) e
        LEFT JOIN {reference} r ON r.block = (part[1] - 16) * 65536 + part[2] * 256 + part[3]
            AND r.bits <= if(part[4] < 128, 25, 24)""",
    what="Requests get the country and city of their address, from a MaxMind database",
)


class Inputs:
    """The files of a join, and the race over them."""

    def __init__(self, setup: Setup, join: Join) -> None:
        self.setup, self.join = setup, join
        self.count = max(1, round(EVENTS * setup.scale))
        self.rows = max(1, round(REFERENCE_ROWS * setup.scale))
        self.events, self.reference = (
            data.generated(setup.cache, query.format(events=self.count, rows=self.rows))
            for query in (join.events, join.reference)
        )
        self.in_duckdb = join.in_duckdb.format(
            events=data.literal(self.events), reference=data.literal(self.reference)
        )
        self.target = setup.output / "joined.parquet"

    def read(self) -> digest.Digest:
        return sum(map(digest.of_parquet, self.setup.output.glob("*.parquet")), digest.NOTHING)

    def race(self, reference: Path, *others: Contender) -> Race:
        table = {"source": self.events.name, "target": self.target.name, "query": self.join.query}
        spec = {
            "pipeline": f"bench-{self.setup.workload}",
            "source": {"kind": "file", "uri": str(self.events.parent)},
            "sink": {"type": "file", "uri": str(self.setup.output)},
            "references": {"reference": {"uri": str(reference)}},
            "tables": [table],
        }
        own = tenon.contender(self.setup, yaml.safe_dump(spec), "defaults", self.read)
        description = (
            f"{self.join.what}: {self.count:,} events, {self.rows:,} reference rows. "
            "Parquet to Parquet, zstd. Times include the loading of the reference."
        )
        expected = digest.of_query(self.in_duckdb)
        return Race(description, self.count, [own, *others], Folder(self.setup.output), expected)


def as_of(setup: Setup) -> AbstractContextManager[Race]:
    return _beside_duckdb(setup, AS_OF)


def by_range(setup: Setup) -> AbstractContextManager[Race]:
    return _beside_duckdb(setup, RANGE)


@contextmanager
def _beside_duckdb(setup: Setup, join: Join) -> Iterator[Race]:
    inputs = Inputs(setup, join)
    script = Path(peers.__file__).with_name("duckdb_query.py")
    command: list[str | Path] = [sys.executable, "-I", script, inputs.in_duckdb, inputs.target]
    settings = (
        "`preserve_insertion_order = false`; any row order, no fsync; includes Python's start"
    )
    peer = Contender("duckdb", version("duckdb"), settings, command, inputs.read)
    yield inputs.race(inputs.reference, peer)


@contextmanager
def by_network(setup: Setup) -> Iterator[Race]:
    inputs = Inputs(setup, NETWORK)
    cities = cached(inputs.reference.with_suffix("") / "cities.mmdb", partial(_pack, inputs))
    lookups = []
    if setup.enters(LOOKUP) or setup.enters(LOOKUP_ALONE):
        command: list[str | Path] = [tenon.build_mmdb_lookup(), inputs.events, cities]
        crate = tenon.locked_version("maxminddb")
        settings = "`lookup` and two `decode_path` for each event, on every core"
        written = f"{settings}; a Parquet file for each core, no fsync"
        lookups = [
            Contender(LOOKUP, crate, written, [*command, setup.output], inputs.read),
            Contender(LOOKUP_ALONE, crate, f"{settings}; writes nothing", command, None),
        ]
    yield inputs.race(cities, *lookups)


def _pack(inputs: Inputs, path: Path) -> None:
    with data.connect() as db:
        query = f"SELECT base || '/' || bits, country, city FROM {data.literal(inputs.reference)}"
        networks = db.sql(query).fetchall()
    write_mmdb(path, ((network, city_record(*place)) for network, *place in networks))
