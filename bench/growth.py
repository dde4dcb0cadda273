"""How the time and memory of a first copy, and of a restart, grow with the input."""

import sys
from dataclasses import dataclass
from functools import partial

import pyarrow.parquet

from bench import digest, limits, race, report, tenon, warehouse
from bench.data import CUSTOMERS, Dataset
from bench.output import Folder
from bench.race import BenchError, Sample, Setup
from bench.shop import Shop
from bench.workloads.snapshot import ORDERS, TARGET

NAME = "growth"
LARGE_ORDERS, LARGE_CUSTOMERS = 20_000_000, 5_000_000


@dataclass(frozen=True)
class Result:
    data: Dataset
    copy: Sample
    restart: Sample
    allowed_bytes: float


def run(setup: Setup, runs: int) -> str:
    small, large = (
        _measure(setup, Dataset.scaled(setup.cache, orders, setup.scale, customers), runs)
        for orders, customers in ((ORDERS, CUSTOMERS), (LARGE_ORDERS, LARGE_CUSTOMERS))
    )
    lines = [
        f"### {NAME}\n",
        f"MySQL to the embedded catalog, with a buffer pool that holds the tables. Medians of "
        f"{runs}. A restart is a second `--once`, with nothing new.\n",
        report.row("measure", str(small.data), str(large.data), "ratio"),
        "| --- | ---: | ---: | ---: |",
    ]
    seconds = "{:.2f} s".format
    for measure, show, before, after in (
        ("wall", seconds, small.copy.wall, large.copy.wall),
        ("CPU", seconds, small.copy.cpu, large.copy.cpu),
        ("peak memory", report.mib, small.copy.peak_bytes, large.copy.peak_bytes),
        ("memory allowed", report.mib, small.allowed_bytes, large.allowed_bytes),
        ("restart, wall", seconds, small.restart.wall, large.restart.wall),
        ("restart, peak memory", report.mib, small.restart.peak_bytes, large.restart.peak_bytes),
    ):
        lines.append(report.row(measure, show(before), show(after), f"{after / before:.2f}x"))
    lines.append(
        f"\nThe memory allowed is {limits.REFERENCE_FACTOR}x the reference's Arrow size, "
        f"{limits.REFERENCE_BYTES_A_KEY} B a customer, {limits.INDEX_BYTES_A_ROW} B an order and "
        f"{report.mib(limits.STREAM_BYTES)}. The target is 11x the time at most.\n"
        f"Every table matched the expected join, as read by DuckDB.\n{report.hardware()}"
    )
    return "\n".join(lines)


def _measure(setup: Setup, data: Dataset, runs: int) -> Result:
    print(f"{NAME}, {data}", file=sys.stderr)
    expected, output = data.expected(), Folder(setup.output)
    read = partial(digest.of_iceberg_by_duckdb, setup.output, TARGET)
    copies, restarts = [], []
    with Shop(data) as shop:
        shop.warm()
        contender = tenon.contender(setup, shop.spec(TARGET), "", read)
        for turn in range(1, runs + 1):
            output.reset()
            copies.append(race.time(contender, output))
            copied = _deliveries(setup)
            restarts.append(race.time(contender, output))
            times = f"{copies[-1].wall:.2f} s, restart {restarts[-1].wall:.2f} s"
            print(f"  {turn}/{runs}: {times}", file=sys.stderr)
            if _deliveries(setup) - copied:
                raise BenchError(f"the restart wrote rows to the table in {setup.output}")
            race.check(contender, output, expected)
    output.reset()
    arrow_bytes = pyarrow.parquet.read_table(data.file("customers", "parquet")).nbytes
    allowed = limits.pipeline(arrow_bytes, data.customers, data.orders)
    return Result(data, report.medians(copies), report.medians(restarts), allowed)


def _deliveries(setup: Setup) -> set[int]:
    """The snapshots that add rows, but for compactions."""
    return {
        snapshot.snapshot_id
        for snapshot in warehouse.load(setup.output, TARGET).snapshots()
        if (summary := snapshot.summary)
        and summary.operation.value != "replace"
        and int(summary["added-records"] or 0)
    }
