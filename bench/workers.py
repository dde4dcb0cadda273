"""What an event costs, and how often commits collide, as more workers share a topic."""

import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Self

from bench import digest, race, report, tenon
from bench.broker import PARTITIONS, Broker, OutputTopic
from bench.data import Dataset
from bench.output import Folder, Output
from bench.race import BenchError, Contender, Setup
from bench.workloads.topics import ORDERS

NAME = "workers"
COUNTS = (1, 2, 4)
INTERVAL = "1s"
PATIENCE_SECONDS = 600
# The group waits for all of them, so that none reads alone at first.
GROUP_DELAY = {"group.initial.rebalance.delay.ms": 3000}

SPEC = """\
pipeline: {name}
source: {{kind: kafka, uri: "{uri}"}}
sink: {{uri: "{sink}", commitInterval: {interval}}}
tables:
  - source: orders
    target: {target}
    {settings}
    enrich:
      - table: customers
        source: {{uri: "{customers}"}}
        on: {{customer_id: id}}
        select: [name, tier]
        merge: {merge}
        joinType: left
"""
COLUMNS = (
    'columns: {id: long, customer_id: long, product_id: int, amount: "decimal(12,2)", '
    "status: string, note: string, created_at: timestamp}"
)
TABLE = "bronze.orders"


@dataclass(frozen=True)
class Result:
    wall: float
    cpu: float
    commits: float
    commit_seconds: float
    conflicts: float
    peak_bytes: float


class Worker:
    def __init__(self, contender: Contender, output: Output, log: Path) -> None:
        self._log = log
        command = [*contender.command[:3], "--listen", "0"]
        with log.open("w") as errors:
            self._process = subprocess.Popen(
                command, env=os.environ | output.environment(), stderr=errors
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.send_signal(signal.SIGTERM)
        self._process.wait()

    @property
    def log(self) -> str:
        if self._process.poll() is not None:
            raise BenchError(f"a worker has ended:\n{self._log.read_text()}")
        return self._log.read_text()

    def metric(self, name: str) -> float:
        [address] = re.findall(r"listening on (\S+)", self.log)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"{address}/metrics"
        ) as answer:
            series = re.findall(rf"^tenon_{name}{{.*}} (\S+)$", answer.read().decode(), re.M)
        return sum(map(float, series))

    @property
    def cpu(self) -> float:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @property
    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) << 10


def run(setup: Setup, runs: int) -> str:
    data = Dataset.scaled(setup.cache, ORDERS, setup.scale)
    lines = [
        f"### {NAME}\n",
        f"A backlog of {data}, in {PARTITIONS} partitions, with `commitInterval: {INTERVAL}`. "
        f"Medians of {runs} interleaved runs, from when the references are loaded.\n",
        "| sink | workers | wall | CPU an event | commits | mean commit | conflicts "
        "| peak memory of one |",
        "| --- |" + " ---: |" * 7,
    ]
    with Broker(GROUP_DELAY) as broker:
        broker.load(data)
        broker.warm()
        sinks = _sinks(setup, data, broker)
        results: dict[tuple[str, int], list[Result]] = {}
        # Interleaved, so that a machine whose speed drifts favours no row.
        for turn, (sink, contender, output, expected), count in product(range(runs), sinks, COUNTS):
            output.reset()
            result = _drain(setup, contender, output, count, data.orders)
            print(f"  {turn + 1}/{runs} {sink}, {count}: {result}", file=sys.stderr)
            race.check(contender, output, expected)
            results.setdefault((sink, count), []).append(result)
        for _, _, output, _ in sinks:
            output.reset()
    for (sink, count), samples in results.items():
        typical = Result(*map(median, zip(*map(astuple, samples), strict=True)))
        lines.append(report.row(sink, str(count), *_cells(typical, data.orders)))
    return "\n".join([*lines, f"\nEvery output matched the expected join.\n{report.hardware()}"])


def _sinks(
    setup: Setup, data: Dataset, broker: Broker
) -> list[tuple[str, Contender, Output, digest.Digest]]:
    customers, topic = data.file("customers", "parquet"), OutputTopic(broker)
    spec = partial(SPEC.format, uri=broker.uri, interval=INTERVAL, customers=customers)
    text = spec(
        name=topic.pattern, sink=broker.uri, target=topic.pattern, settings="", merge="stream"
    )
    contender = tenon.contender(setup, text, "", topic.read, "tenon-kafka")
    sinks: list[tuple[str, Contender, Output, digest.Digest]] = [
        ("Kafka", contender, topic, data.expected_messages())
    ]
    read, expected = partial(digest.of_iceberg_by_duckdb, setup.output, TABLE), data.expected()
    for mode, key in (("append", ""), ("upsert", "\n    primaryKey: [id]")):
        text = spec(name=mode, sink="out", target=TABLE, settings=COLUMNS + key, merge="prefix")
        contender = tenon.contender(setup, text, "", read, f"tenon-{mode}")
        sinks.append((f"Iceberg, {mode}", contender, Folder(setup.output), expected))
    return sinks


def _drain(setup: Setup, contender: Contender, output: Output, count: int, rows: int) -> Result:
    with ExitStack() as stack:
        logs = (setup.folder / f"worker-{number}.log" for number in range(count))
        workers = [stack.enter_context(Worker(contender, output, log)) for log in logs]

        def total(name: str) -> float:
            return sum(worker.metric(name) for worker in workers)

        _wait(lambda: all("loaded" in worker.log for worker in workers), 0.02)
        cpu = sum(worker.cpu for worker in workers)
        if total("read_rows_total"):
            raise BenchError("a worker began to read before the others had loaded their references")
        _wait(lambda: any("partitions are" in worker.log for worker in workers), 0.02)
        started = time.perf_counter()
        _wait(lambda: total("committed_rows_total") >= rows, 0.2)
        return Result(
            wall=time.perf_counter() - started,
            cpu=sum(worker.cpu for worker in workers) - cpu,
            commits=total("commits_total"),
            commit_seconds=total("commit_seconds_total"),
            conflicts=total("commit_conflicts_total"),
            peak_bytes=max(worker.peak_bytes for worker in workers),
        )


def _wait(condition: Callable[[], bool], pause: float) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError("the workers did not finish")
        time.sleep(pause)


def _cells(result: Result, rows: int) -> list[str]:
    return [
        f"{result.wall:.1f} s",
        f"{result.cpu / rows * 1e6:.2f} µs",
        f"{result.commits:.0f}",
        f"{result.commit_seconds / result.commits * 1000:.0f} ms",
        f"{result.conflicts:.0f}",
        report.mib(result.peak_bytes),
    ]
