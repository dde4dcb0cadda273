"""Two topics that are joined by time equal DuckDB's answer over the same records."""

import random
import time
from dataclasses import dataclass, field

import duckdb
import pyarrow as pa
import pytest

from kafka.cluster import Cluster, Topic, as_one_worker, follow
from kafka.crew import FAULTS, Crew
from support.lake import Lake
from support.process import Tenon
from support.rows import Record, Row, ordered, pick
from support.sizes import sized
from support.specs import OFTEN, Spec

from .shop import entry

WINDOW_MS = 10_000
LATENESS_MS = 2_000
EPOCH_MS = time.time_ns() // 1_000_000
"""A broker deletes old messages, and refuses those of more than an hour ahead."""

QUERY = """SELECT c.id, i.id AS followed, n.around
FROM clicks c
LEFT JOIN LATERAL (SELECT id FROM impressions
    WHERE ad = c.ad AND "$time" BETWEEN c."$time" - INTERVAL '10 seconds' AND c."$time"
    ORDER BY "$time" DESC, id DESC LIMIT 1) i ON true
LEFT JOIN LATERAL (SELECT count(*) AS around FROM impressions
    WHERE ad = c.ad AND "$time" > c."$time" - INTERVAL '3 seconds'
        AND "$time" < c."$time" + INTERVAL '3 seconds') n ON true"""
NAMES = "id", "followed", "around"
LATE = "tenon_reference_late_records_total"


@dataclass
class Traffic:
    """Records that are out of order by less than the lateness, within and across partitions."""

    kafka: Cluster
    time: str = "$time"
    ads: int = 40
    clock: int = EPOCH_MS - 3_600_000
    sent: dict[Topic, list[Record]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.dice = random.Random(5)
        self.kafka.stream = self.kafka.topic("clicks").create(3)
        self.kafka.table = self.kafka.topic("impressions").create(2)

    def send(self, windows: float, per_window: int = 50) -> None:
        """After a quiet spell no click of long ago waits, so its impressions go before it."""
        end = self.clock + round(windows * WINDOW_MS)
        for topic in self.kafka.table, self.kafka.stream:
            for moment in range(self.clock, end, WINDOW_MS // per_window):
                # Whole tenths of a second make ties, and records on a window's very edge.
                at = (moment - self.dice.randrange(LATENESS_MS - 100)) // 100 * 100
                self.produce(topic, self.dice.randrange(self.ads), at)
            topic.fill([])
        self.clock = end + WINDOW_MS

    def produce(self, topic: Topic, ad: int, at: int) -> None:
        records = self.sent.setdefault(topic, [])
        records.append({"id": len(records), "ad": ad, "at": at})
        stamp = at if self.time == "$time" else EPOCH_MS
        value = f'{{"id": {len(records) - 1}, "ad": {ad}, "at": {at}}}'
        self.kafka.producer.produce(topic.name, value, str(len(records)), timestamp=stamp)

    def spec(self, target: Topic | None = None, lateness: str = "2s") -> Spec:
        columns = {
            "id": "long",
            "ad": "int",
            "at": {"type": "timestamptz", "format": "epochMillis"},
        }
        history = {"lateness": lateness} | ({} if self.time == "$time" else {"time": self.time})
        sql = QUERY.replace("$time", self.time)
        name = (target or self.kafka.output).name
        clicks = entry(name, sql, source=self.kafka.stream.name, columns=columns)
        spec = self.kafka.pipeline(clicks, sink=self.kafka.sink | {"commitInterval": OFTEN})
        impressions = self.kafka.reference(columns=columns, history=history)
        return spec | {"pipeline": f"{name}-run", "references": {"impressions": impressions}}

    def answer(self) -> list[Row]:
        with duckdb.connect() as db:
            for name, topic in ("clicks", self.kafka.stream), ("impressions", self.kafka.table):
                records = db.from_arrow(pa.Table.from_pylist(self.sent[topic]))
                records.select('id, ad, epoch_ms("at") AS "$time"').create(name)
            return ordered(db.sql(QUERY).fetchall())

    def joined(self, target: Topic | None = None) -> list[Row]:
        return ordered(pick((target or self.kafka.output).values(), *NAMES))


@pytest.mark.parametrize("time", ["$time", "at"])
def test_a_live_run_with_kills_and_a_replay_give_the_same_answer(
    tenon: Tenon, kafka: Cluster, time: str
) -> None:
    traffic = Traffic(kafka, time)
    spec = as_one_worker(traffic.spec())
    for _ in range(2):
        run = follow(tenon, spec)
        done = sum(kafka.output.ends().values())
        run.wait_until(
            lambda done=done: traffic.send(1) or sum(kafka.output.ends().values()) > done + 100,
            "some joined clicks",
        )
        traffic.send(1)
        run.kill()
    tenon.once(spec)
    answer = traffic.answer()
    assert traffic.joined() == answer
    assert 0.1 < sum(row[1] is None for row in answer) / len(answer) < 0.9

    replayed = kafka.topic("replayed").create()
    assert "late" not in tenon.once(traffic.spec(replayed)).stderr
    assert traffic.joined(replayed) == answer


def test_a_click_waits_for_impressions_that_come_after_it(tenon: Tenon, kafka: Cluster) -> None:
    traffic = Traffic(kafka)
    run = follow(tenon, traffic.spec(lateness="10m"))
    traffic.produce(kafka.stream, 1, traffic.clock)
    kafka.stream.fill([])
    time.sleep(0.5)  # Long enough for a click that did not wait to go.
    for distance in 2_000, -1_000:
        traffic.produce(kafka.table, 1, traffic.clock + distance)
    for partition in kafka.table.partitions:
        kafka.table.send("end", {"ad": 2}, partition=partition, timestamp=traffic.clock + 700_000)
    run.wait_for(traffic.joined, [(0, 1, 2)])


@pytest.mark.soak
def test_three_workers_give_the_answer_through_pauses_and_kills(
    tenon: Tenon, kafka: Cluster
) -> None:
    traffic = Traffic(kafka)
    crew = Crew(tenon, kafka, traffic.spec()).join(3)
    crew.suffer(lambda _: traffic.send(sized(4, 40)), lambda _: None)
    assert len(traffic.answer()) == len(FAULTS) * sized(4, 40) * 50
    assert traffic.joined() == traffic.answer()


@pytest.mark.soak
def test_memory_stays_flat_over_a_hundred_windows(tenon: Tenon, kafka: Cluster) -> None:
    per_window = sized(2_500, 10_000)
    traffic = Traffic(kafka, ads=per_window)
    run = tenon.start(traffic.spec(), "--listen", "0")
    held = []
    for _ in range(5):
        traffic.send(20, per_window)
        count = len(traffic.sent[kafka.stream]) - per_window
        run.wait_until(lambda count=count: sum(kafka.output.ends().values()) > count, "the clicks")
        held.append(run.metric("tenon_reference_rows") or 0)
    # Each of the two joins holds its window, and what it has read ahead.
    assert 0 < max(held) < 2 * (per_window * 4 + 70_000)


def test_a_record_that_comes_after_a_quiet_spell_has_let_its_event_go_is_counted(
    tenon: Tenon, kafka: Cluster
) -> None:
    traffic = Traffic(kafka)
    run = tenon.start(traffic.spec(lateness="200ms"), "--listen", "0")
    traffic.produce(kafka.stream, 1, traffic.clock)
    kafka.stream.fill([])
    run.wait_for(traffic.joined, [(0, None, 0)])
    traffic.produce(kafka.table, 1, traffic.clock - 100)
    kafka.table.fill([])
    run.wait_for(lambda: run.metric(LATE, reference="impressions"), 1)


def test_a_record_that_is_later_than_the_lateness_is_counted_and_never_joined(
    tenon: Tenon, kafka: Cluster
) -> None:
    traffic = Traffic(kafka)
    traffic.send(5)
    answer = traffic.answer()
    click = traffic.sent[kafka.stream][20]
    traffic.produce(kafka.table, click["ad"], click["at"])
    kafka.table.fill([])
    assert traffic.answer() != answer
    run = tenon.once(traffic.spec())
    assert traffic.joined() == answer
    assert "1 late record" in run.stderr


def test_a_table_gets_the_answer_and_preview_and_verify_agree(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    traffic = Traffic(kafka)
    traffic.send(5)
    spec = traffic.spec() | {"sink": lake.sink}
    spec["tables"][0] |= {"target": "clicks", "primaryKey": ["id"]}
    assert "followed" in tenon.preview(spec).stdout
    tenon.once(spec)
    lake.assert_rows("clicks", traffic.answer())
    tenon.verify(spec)
