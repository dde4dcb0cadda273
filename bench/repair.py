"""How long after some customers change their orders have been repaired."""

import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import duckdb

from bench import digest, report
from bench.cache import clear
from bench.data import Dataset
from bench.race import BenchError, Setup
from bench.shop import Shop

NAME = "repair"
ORDERS = 10_000_000
CHANGED = (1, 1_000, 100_000)
INTERVAL_SECONDS = 2
POLL_SECONDS, STALL_SECONDS = 0.01, 600
TARGET = "bronze.orders"


class Pipeline:
    """A running Tenon, and what its log says that it has committed."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self._process = process
        self._log = log

    def total(self, pattern: str) -> int:
        counts = re.findall(f"{TARGET}: {pattern}", self._log.read_text())
        return sum(int(count.replace(",", "")) for count in counts)

    def wait_for(self, pattern: str, total: int) -> None:
        deadline = time.monotonic() + STALL_SECONDS
        while self.total(pattern) < total:
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"tenon ended or stalled:\n{self._log.read_text()[-2000:]}")
            time.sleep(POLL_SECONDS)

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


def run(setup: Setup, runs: int) -> str:
    data = Dataset.scaled(setup.cache, ORDERS, setup.scale)
    lines = [
        f"### {NAME}\n",
        f"MySQL to the embedded catalog: {data}, with `follow`, `repair` and `commitInterval: "
        f"{INTERVAL_SECONDS}s`. From MySQL's commit to Iceberg's, median of {runs}.\n",
        "| customers changed | orders repaired | time | range |",
        "| --- | ---: | ---: | ---: |",
    ]
    clear(setup.folder)
    spec, log = setup.folder / "tenon.yaml", setup.folder / "tenon.log"
    command = [str(setup.binary), "run", str(spec)]
    counts = [max(1, round(count * setup.scale)) for count in CHANGED]
    rounds = [("1, the first of a run", 1, 1), *((f"{count:,}", count, runs) for count in counts)]
    with Shop(data) as shop, log.open("wb") as errors:
        shop.allow_following()
        spec.write_text(shop.spec(TARGET, True, True, f"{INTERVAL_SECONDS}s"))
        with subprocess.Popen(command, stderr=errors) as process:
            try:
                pipeline, last = Pipeline(process, log), 0
                pipeline.wait_for(r"committed ([\d,]+) change", data.orders)
                for label, count, turns in rounds:
                    firsts = range(last + 1, last + 1 + count * turns, count)
                    timed = [_time(shop, pipeline, data, first, count) for first in firsts]
                    rows, seconds = zip(*timed, strict=True)
                    spread = f"{min(seconds):.2f}-{max(seconds):.2f} s"
                    lines.append(
                        f"| {label} | {median(rows):,.0f} | {median(seconds):.2f} s | {spread} |"
                    )
                    last += count * turns
                peak = pipeline.peak_mib()
                process.terminate()
                process.wait()
            finally:
                process.kill()
        _check(setup, data, last)
        started = time.perf_counter()
        subprocess.run([*command, "--once"], stderr=errors, check=True)
        restart = time.perf_counter() - started
    lines.append(
        f"\nPeak memory was {peak:,.0f} MiB. A later run took {restart:.1f} s to load and compare "
        f"all rows.\nThe table matched the expected join.\n{report.hardware()}"
    )
    return "\n".join(lines)


def _time(
    shop: Shop, pipeline: Pipeline, data: Dataset, first: int, count: int
) -> tuple[int, float]:
    chosen, repaired = f"BETWEEN {first} AND {first + count - 1}", r"repaired ([\d,]+) row"
    [(rows,)] = duckdb.sql(
        f"SELECT count(*) FROM {data.sql('orders')} WHERE customer_id {chosen}"
    ).fetchall()
    total = pipeline.total(repaired) + rows
    shop.execute(f"UPDATE shop.customers SET tier = 'changed' WHERE id {chosen}")
    started = time.perf_counter()
    pipeline.wait_for(repaired, total)
    seconds = time.perf_counter() - started
    print(f"  {count:,} customers: {seconds:.2f} s", file=sys.stderr)
    return rows, seconds


def _check(setup: Setup, data: Dataset, last: int) -> None:
    tiers = f"if(id <= {last}, 'changed', tier) AS tier"
    expected = data.expected(customers=f"SELECT * REPLACE ({tiers}) FROM {data.sql('customers')}")
    if digest.of_iceberg(setup.output, TARGET) != expected:
        raise BenchError(f"the table in {setup.output} differs from the expected join")
