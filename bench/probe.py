"""The join alone, on one thread and in memory, by kind of key and size of reference."""

import json
import os
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import TypeAlias

import pyarrow.ipc

from bench import limits, peers, report, tenon
from bench.cache import clear, remove
from bench.data import Dataset, connect
from bench.race import BenchError, Setup

NAME = "probe"
CONTENDERS = ("tenon", "polars")
EVENTS = 5_000_000
REFERENCES = (1_000, 100_000, 1_000_000, 5_000_000)
BATCH_ROWS = 65_536
POLARS_ENGINES = ("in-memory", "streaming")

# Each maps distinct ids to distinct keys: the multiplier is odd, and so has an inverse.
SCATTERED = "({0}::UHUGEINT * 11400714819323198485::UHUGEINT & 9223372036854775807)::BIGINT"
TEXT = f"printf('c-%016x', {SCATTERED})"
COLLATED = "collated"
"""Text again, under a collation that ignores case and padding. Polars still compares bytes."""
KEYS = {"dense": "{0}", "sparse": SCATTERED, "text": TEXT, COLLATED: TEXT}

Answer: TypeAlias = dict[str, float]
"""What a contender prints, or the part of it that is checked."""


def run(setup: Setup, runs: int) -> str:
    commands = _commands(setup)
    lines = [
        "| keys | reference rows | Tenon, build | Tenon, probe | Tenon, rows/s | Polars, rows/s "
        "| Tenon / Polars | image | allowed | image / allowed |",
        "| --- |" + " ---: |" * 9,
    ]
    sizes = [Dataset.scaled(setup.cache, EVENTS, setup.scale, rows) for rows in REFERENCES]
    expected = {data: _expected(data) for data in sizes}
    for kind, key in KEYS.items():
        for data in sizes:
            print(f"{NAME}, {kind} keys, {data}", file=sys.stderr)
            files = _write(setup.folder, data, key)
            answers: dict[str, list[Answer]] = {who: [] for who in commands}
            for _ in range(runs):
                for who, command in commands.items():
                    options = [COLLATED] if (who, kind) == ("tenon", COLLATED) else []
                    answers[who].append(_ask([*command, *files, *options], expected[data]))
            lines.append(report.row(kind, f"{data.customers:,}", *_cells(data, answers)))
    remove(setup.folder)
    introduction = (
        f"### {NAME}\n\n{sizes[0].orders:,} events in memory, of which 5% miss, gain a name and a "
        f"tier on one thread. Medians of {runs}. Rates include the build of the index; in their "
        "ratio, higher is better.\n"
    )
    notes = (
        f"\nPolars {version('polars')} has the faster of its engines in each row, and any row "
        "order. Its joined strings are views of the reference's.\nAn image is allowed "
        f"{limits.REFERENCE_FACTOR}x the reference's Arrow size and {limits.REFERENCE_BYTES_A_KEY} "
        f"B a key. Every run's rows, hits and bytes of names matched DuckDB's.\n{report.hardware()}"
    )
    return "\n".join([introduction, *lines, notes])


def _commands(setup: Setup) -> dict[str, list[str]]:
    commands = {"tenon": [str(tenon.build_probe())]} if setup.enters("tenon") else {}
    if setup.enters("polars"):
        script = str(Path(peers.__file__).with_name("polars_probe.py"))
        commands |= {engine: [sys.executable, "-I", script, engine] for engine in POLARS_ENGINES}
    return commands


def _expected(data: Dataset) -> Answer:
    with connect() as db:
        [(rows, hits, name_bytes)] = db.sql(f"""
            SELECT count(*), count(c.id), coalesce(sum(strlen(c.name)), 0)
            FROM ({data.generator("orders")}) o
            LEFT JOIN ({data.generator("customers")}) c ON o.customer_id = c.id
        """).fetchall()
    return {"rows": rows, "hits": hits, "name_bytes": name_bytes}


def _write(folder: Path, data: Dataset, key: str) -> list[str]:
    """Returns the paths of the reference and of the events."""
    clear(folder)
    columns = {
        "customers": f"{key.format('id')} AS id, name, tier",
        "orders": f"id, {key.format('customer_id')} AS customer_id",
    }
    paths = {table: str(folder / f"{table}.arrow") for table in columns}
    with connect() as db:
        for table, path in paths.items():
            rows = db.sql(f"SELECT {columns[table]} FROM ({data.generator(table)})")
            batches = rows.to_arrow_reader(BATCH_ROWS)
            with pyarrow.ipc.new_file(path, batches.schema) as file:
                for batch in batches:
                    file.write(batch)
    return list(paths.values())


def _ask(command: list[str], expected: Answer) -> Answer:
    environment = os.environ | {"POLARS_MAX_THREADS": "1"}
    printed = subprocess.check_output(command, env=environment, text=True)
    try:
        answer: Answer = json.loads(printed)
        found = {name: answer[name] for name in expected}
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{shlex.join(command)} printed no answer: {printed!r}") from error
    if found != expected:
        raise BenchError(f"{shlex.join(command)} is wrong\nexpected {expected}\n   found {found}")
    return answer


def _cells(data: Dataset, answers: dict[str, list[Answer]]) -> list[str]:
    polars = max(
        (
            data.orders / median(each["seconds"] for each in answers[engine])
            for engine in answers.keys() & POLARS_ENGINES
        ),
        default=None,
    )
    theirs = f"{polars / 1e6:.1f} M" if polars else "-"
    if not (runs := answers.get("tenon")):
        return ["-"] * 3 + [theirs] + ["-"] * 4
    rate = data.orders / median(each["build_seconds"] + each["probe_seconds"] for each in runs)
    image = max(each["image_bytes"] for each in runs)
    allowed = limits.reference(round(runs[0]["reference_bytes"]), data.customers)
    return [
        f"{median(each['build_seconds'] for each in runs) * 1000:,.1f} ms",
        f"{median(each['probe_seconds'] for each in runs) * 1000:,.1f} ms",
        f"{rate / 1e6:.1f} M",
        theirs,
        f"{rate / polars:.2f}x" if polars else "-",
        f"{image / 1024:,.0f} KiB",
        f"{allowed / 1024:,.0f} KiB",
        f"{image / allowed:.2f}x",
    ]
