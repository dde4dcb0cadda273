"""Clicks on a topic, joined to the impressions of the ten minutes before them, exactly once."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from bench import data, digest, tenon
from bench.broker import PARTITIONS, Broker, OutputTopic
from bench.race import Contender, Race, Setup
from bench.workloads import topics

EVENTS = 5_000_000
SPAN_MS = 5_000_000
WINDOW_MS = 600_000
CONTENDERS = ("tenon", topics.PEER)

# `at` counts milliseconds. Each topic is out of order by up to two seconds.
IMPRESSIONS = """
SELECT i AS id, draw(i, 0, 5000) AS campaign_id, word(i, 1) || '-' || word(i, 2) AS placement,
    draw(i, 3, 9000) AS bid_micros, i * {span} // {events} + draw(i, 4, 2000) AS "at"
FROM range({events}) AS ids(i)
"""
# A tenth of the clicks come too long after their impression. The last ones all match, since
# Kafka Streams lets go of a miss only when a later record arrives.
CLICKS = """
SELECT i AS id, draw(i, 10, 1000000) AS user_id, '/' || word(i, 11) || '/' || word(i, 12) AS page,
    i - (5000 + draw(i, 13, {window} - 10000)
        + if(draw(i, 14, 10) = 0 AND i < {events} * 0.9, {window}, 0)) * {events} // {span}
        AS impression_id,
    i * {span} // {events} + draw(i, 15, 2000) AS "at"
FROM range({events}) AS ids(i)
"""
JOINED = """
SELECT c.id, c.user_id, c.page, c.impression_id, i.campaign_id, i.placement, i.bid_micros
FROM {clicks} c
LEFT JOIN (SELECT * FROM {impressions}) i ON i.id = c.impression_id
    AND i.at BETWEEN c.at - {window} AND c.at
"""
SCHEMA = pa.schema(
    {name: pa.int64() for name in ("id", "user_id", "impression_id", "campaign_id", "bid_micros")}
    | {"page": pa.string(), "placement": pa.string()}
)

SPEC = """\
pipeline: {name}
source: {{kind: kafka, uri: "{uri}"}}
sink: {{type: kafka, uri: "{uri}", commitInterval: {commit_ms}ms}}
references:
  impressions:
    uri: "{uri}"
    topic: impressions
    columns: {{id: long, campaign_id: long, placement: string, bid_micros: long}}
    history: {{lateness: 30s}}
tables:
  - source: clicks
    target: {name}
    columns: {{id: long, user_id: long, page: string, impression_id: long}}
    query: |
      SELECT c.id, c.user_id, c.page, c.impression_id, i.campaign_id, i.placement, i.bid_micros
      FROM clicks c
      LEFT JOIN LATERAL (
        SELECT * FROM impressions
        WHERE id = c.impression_id
          AND "$time" BETWEEN c."$time" - INTERVAL '10 minutes' AND c."$time"
        ORDER BY "$time" DESC LIMIT 1) i ON true
"""


def _read(batches: Iterable[digest.Messages]) -> digest.Digest:
    return digest.of_values(batches, SCHEMA)


@contextmanager
def prepare(setup: Setup) -> Iterator[Race]:
    events = max(1, round(EVENTS * setup.scale))
    clicks, impressions = (
        data.generated(setup.cache, query.format(events=events, span=SPAN_MS, window=WINDOW_MS))
        for query in (CLICKS, IMPRESSIONS)
    )
    files = {"clicks": data.literal(clicks), "impressions": data.literal(impressions)}
    expected = digest.of_query(JOINED.format(window=WINDOW_MS, **files))
    with Broker() as broker:
        start = time.time_ns() // 1_000_000 - SPAN_MS - WINDOW_MS
        _load(broker, "impressions", impressions, "id", start)
        _load(broker, "clicks", clicks, "impression_id", start)
        broker.warm("clicks")
        output = OutputTopic(broker, _read)
        spec = SPEC.format(name=output.pattern, uri=broker.uri, commit_ms=topics.COMMIT_MS)
        settings = f"defaults but for `commitInterval: {topics.COMMIT_MS}ms`; exactly once"
        contenders = [tenon.contender(setup, spec, settings, output.read)]
        if setup.enters(topics.PEER):
            contenders.append(_streams(setup, output))
        description = (
            f"Kafka to Kafka: {events:,} clicks and as many impressions over {SPAN_MS // 60_000} "
            f"minutes, JSON, lz4, {PARTITIONS} partitions a topic. A row is a click. The one "
            "broker is on loopback and shares the cores; its CPU and memory are not counted."
        )
        yield Race(description, events, contenders, output, expected)


def _load(broker: Broker, topic: str, file: Path, key: str, start: int) -> None:
    print(f"loading {topic} into Kafka", file=sys.stderr)
    broker.create(topic)
    with duckdb.connect() as db:
        rows = db.read_parquet(str(file))
        value = ", ".join(f"{name} := {name}" for name in rows.columns if name != "at")
        messages = rows.select(f'{key}::VARCHAR, to_json(struct_pack({value})), {start} + "at"')
        broker.fill(topic, iter(lambda: messages.fetchmany(250_000), []))


def _streams(setup: Setup, output: OutputTopic) -> Contender:
    tuning = {
        "window.ms": WINDOW_MS,
        # By default it looks for misses once a second, and would end with some still held.
        "__emit.interval.ms.kstreams.outer.join.spurious.results.fix__": 10,
    }
    how = (
        "KStream-KStream left join with 30 s of grace, window stores of bytes in RocksDB, merged "
        "as Jackson trees"
    )
    return topics.streams(setup, output, how, heap_mib=384, tuning=tuning)
