"""What hundreds of tables cost, beside a tenth as many."""

import statistics
import sys

from bench import report
from bench.many_tables.jobs import JOBS, Job, Measures
from bench.many_tables.rig import Rig
from bench.race import Setup

NAME = "many-tables"
CONTENDERS = tuple(f"tenon-{job.name}" for job in JOBS)


def run(setup: Setup, runs: int) -> str:
    lines = [
        f"### {NAME}\n",
        report.row("job", "measure", "a tenth", "all", "ratio"),
        "| --- | --- | ---: | ---: | ---: |",
    ]
    with Rig(setup) as rig:
        for job in (job for job in JOBS if setup.enters(f"tenon-{job.name}")):
            tables = max(10, round(job.tables * setup.scale))
            few, many = (_medians(rig, job, count, runs) for count in (tables // 10, tables))
            title = f"{job.title} ({tables // 10} and {tables})"
            for measure, before in few.items():
                after = many[measure]
                figures = f"{before:.3g}", f"{after:.3g}", f"{after / before:.2f}x"
                lines.append(report.row(title, measure, *figures))
                title = ""
    lines.append(f"\nMedians of {runs}.\n{report.hardware()}")
    return "\n".join(lines)


def _medians(rig: Rig, job: Job, tables: int, runs: int) -> Measures:
    samples = []
    for _ in range(runs):
        with rig.fresh():
            samples.append(job.measure(rig, tables))
        print(f"{NAME}, {job.name}, {tables} tables: {samples[-1]}", file=sys.stderr)
    return {name: statistics.median(sample[name] for sample in samples) for name in samples[0]}
