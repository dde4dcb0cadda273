"""How long after its commit in MySQL a change can be read in Iceberg, under a steady load."""

import math
import subprocess
import sys
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import ManifestContent, ManifestFile
from pyiceberg.table import StaticTable
from pyiceberg.types import LongType

from bench import digest, report, traffic, warehouse
from bench.cache import clear, remove
from bench.data import Dataset
from bench.race import BenchError, Setup
from bench.shop import Shop
from bench.traffic import Transaction
from bench.workloads.changes import CHANGES_A_TRANSACTION
from bench.workloads.snapshot import ORDERS, TARGET

NAME = "freshness"
MINUTES = 10
CHANGES_A_SECOND, PARTITIONS, INTERVAL_SECONDS = 10_000, 16, 2
POLL_SECONDS, STALL_SECONDS = 0.02, 120

JOIN = """SELECT o.*, c.name AS `customers.name`, c.tier AS `customers.tier`
    FROM shop.orders o LEFT JOIN shop.customers c ON c.id = o.customer_id"""


@dataclass(frozen=True)
class Sighting:
    """A version of the table, as a reader first found it."""

    seen: float
    last_id: int
    records: int
    resident_bytes: int


class Observer:
    """Polls the catalog of a running Tenon, and reads the highest id from each version's bounds."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path, folder: Path) -> None:
        self.sightings: list[Sighting] = []
        self._process = process
        self._log = log
        self._folder = folder
        self._location: str | None = None
        self._last_ids: dict[str, int] = {}

    def watch(self, until: Callable[[Sighting], bool]) -> None:
        deadline = time.monotonic() + STALL_SECONDS
        while not (self.sightings and until(self.sightings[-1])):
            time.sleep(POLL_SECONDS)
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"tenon ended or stalled:\n{self._log.read_text()[-2000:]}")
            if self._look():
                deadline = time.monotonic() + STALL_SECONDS

    def memory(self, measure: str) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.split(f"{measure}:")[1].split()[0]) * 1024

    def _look(self) -> bool:
        """Returns whether the table has new rows."""
        location = warehouse.metadata_location(self._folder, TARGET)
        seen = time.monotonic()
        if location is None or location == self._location:
            return False
        self._location = location
        table = StaticTable.from_metadata(location)
        snapshot = table.current_snapshot()
        if not snapshot:
            return False
        manifests = [m for m in snapshot.manifests(table.io) if m.content == ManifestContent.DATA]
        last_id = max((self._last_id(table, manifest) for manifest in manifests), default=0)
        records = sum((m.added_rows_count or 0) + (m.existing_rows_count or 0) for m in manifests)
        before = self.sightings[-1] if self.sightings else None
        self.sightings.append(Sighting(seen, last_id, records, self.memory("VmRSS")))
        return not before or (last_id, records) != (before.last_id, before.records)

    def _last_id(self, table: StaticTable, manifest: ManifestFile) -> int:
        if manifest.manifest_path not in self._last_ids:
            key = table.schema().find_field("id").field_id
            files = (entry.data_file for entry in manifest.fetch_manifest_entry(table.io))
            bounds = (from_bytes(LongType(), file.upper_bounds[key]) for file in files)
            self._last_ids[manifest.manifest_path] = max(map(int, bounds), default=0)
        return self._last_ids[manifest.manifest_path]


def run(setup: Setup, minutes: float) -> str:
    data = Dataset.scaled(setup.cache, ORDERS, setup.scale)
    if data.orders < CHANGES_A_TRANSACTION:
        raise BenchError(f"{NAME} needs a --scale that leaves {CHANGES_A_TRANSACTION} orders")
    rate = CHANGES_A_SECOND * setup.scale
    clear(setup.folder)
    spec, log = setup.folder / "tenon.yaml", setup.folder / "tenon.log"
    interval, partition = f"{INTERVAL_SECONDS}s", f"bucket({PARTITIONS}, id)"
    with Shop(data) as shop, log.open("wb") as errors:
        shop.warm()
        spec.write_text(shop.spec(TARGET, interval=interval, partition=partition))
        command = [str(setup.binary), "run", str(spec)]
        with subprocess.Popen(command, stdout=errors, stderr=errors) as process:
            try:
                observer = Observer(process, log, setup.output)
                observer.watch(until=lambda table: table.records >= data.orders)
                print(f"{NAME}: copied; changing it for {minutes:g} min", file=sys.stderr)
                sent, seconds = _load(shop, observer, rate, minutes * 60)
                peak = observer.memory("VmHWM")
                process.terminate()
                if process.wait():
                    raise BenchError(f"tenon failed:\n{log.read_text()[-2000:]}")
            finally:
                process.kill()
        _check(setup, shop, data)
    changes, fifth = sum(each.changes for each in sent), math.ceil(len(sent) / 5)
    parts = {"whole run": sent, "first fifth": sent[:fifth], "last fifth": sent[-fifth:]}
    _, first, last = (percentile(delays(part, observer.sightings), 99) for part in parts.values())
    lines = [
        f"### {NAME}\n",
        f"MySQL to the embedded catalog, with `{partition}` and `commitInterval: {interval}`. A "
        f"copy of {data} took {changes:,} changes in {seconds:,.0f} s: {changes / seconds:,.0f} a "
        f"second, of {rate:,.0f} intended, in transactions of {CHANGES_A_TRANSACTION}.\n",
        "| from source commit to readable | p50 | p99 | longest | resident memory |",
        "| --- | ---: | ---: | ---: | ---: |",
        *(report.row(name, *_cells(part, observer.sightings)) for name, part in parts.items()),
        f"\nThe last fifth's p99 is {last / first:.2f}x the first's. Peak memory was "
        f"{report.mib(peak)}, the copy included. The catalog was polled every "
        f"{POLL_SECONDS * 1000:.0f} ms. The target is a flat p99 under 4 s.\n"
        f"The final table matched MySQL's own join.\n{report.hardware()}",
    ]
    return "\n".join(lines)


def delays(sent: Sequence[Transaction], sightings: Sequence[Sighting]) -> list[float]:
    """The time from each commit to the first version of the table that holds its last row."""
    return [_first_with(each, sightings).seen - each.committed for each in sent]


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def _first_with(transaction: Transaction, sightings: Sequence[Sighting]) -> Sighting:
    return sightings[bisect_left(sightings, transaction.last_id, key=lambda each: each.last_id)]


def _cells(sent: Sequence[Transaction], sightings: Sequence[Sighting]) -> list[str]:
    times = delays(sent, sightings)
    resident = mean(_first_with(each, sightings).resident_bytes for each in sent)
    return [*(f"{percentile(times, each):.2f} s" for each in (50, 99, 100)), report.mib(resident)]


def _load(
    shop: Shop, observer: Observer, rate: float, seconds: float
) -> tuple[list[Transaction], float]:
    """Returns what was sent and how long that took, once all of it is readable."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        start = time.monotonic()
        sender = pool.submit(traffic.send, shop, rate, seconds, stop)
        try:
            observer.watch(until=lambda _: sender.done())
        finally:
            stop.set()
    took, sent = time.monotonic() - start, sender.result()
    observer.watch(until=lambda table: table.last_id >= sent[-1].last_id)
    return sent, took


def _check(setup: Setup, shop: Shop, data: Dataset) -> None:
    dump = setup.folder / "join.tsv"
    with dump.open("wb") as rows:
        command = shop.client(JOIN, "--quick", "--batch", "--raw")
        done = subprocess.run(command, stdout=rows, stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise BenchError(f"MySQL's join failed:\n{done.stderr}")
    expected = digest.of_mysql_batch(dump, like=data.join())
    remove(dump)
    if (found := digest.of_iceberg(setup.output, TARGET)) != expected:
        raise BenchError(
            f"the table in {setup.output} differs from MySQL's join\n"
            f"expected {expected}\n   found {found}"
        )
