"""The command line of `bench/run`."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bench import (
    cascades,
    chart,
    endurance,
    freshness,
    growth,
    many_tables,
    probe,
    repair,
    report,
    tenon,
    workers,
)
from bench.race import BenchError, Race, Sample, Setup, run
from bench.workloads import WORKLOADS
from testbed import Unavailable, cache_dir, unwind_on_sigterm


@dataclass(frozen=True)
class Study:
    """A workload with measures and a report of its own. It runs only when named."""

    run: Callable[[Setup, argparse.Namespace], str]
    contenders: tuple[str, ...] = ("tenon",)


STUDIES = {
    probe.NAME: Study(lambda setup, args: probe.run(setup, args.runs), probe.CONTENDERS),
    growth.NAME: Study(lambda setup, args: growth.run(setup, args.runs)),
    repair.NAME: Study(lambda setup, args: repair.run(setup, args.runs)),
    cascades.BACKLOG: Study(
        lambda setup, args: cascades.backlog(setup, args.runs), cascades.CONTENDERS
    ),
    cascades.FIRING: Study(lambda setup, args: cascades.firing(setup, args.runs)),
    many_tables.NAME: Study(
        lambda setup, args: many_tables.run(setup, args.runs), many_tables.CONTENDERS
    ),
    workers.NAME: Study(lambda setup, args: workers.run(setup, args.runs)),
    freshness.NAME: Study(lambda setup, args: freshness.run(setup, args.minutes)),
    endurance.NAME: Study(lambda setup, args: endurance.run(setup, args.commits)),
}
CONTENDERS = {name: each.contenders for name, each in (WORKLOADS | STUDIES).items()}
DEFAULT = [name for name, workload in WORKLOADS.items() if workload.by_default]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Times Tenon beside its peers, checks their outputs and prints medians.",
        epilog="TENON_BIN, TENON_PROBE_BIN and TENON_MMDB_BIN name binaries to use in place of "
        "fresh release builds, and TENON_BASELINE_BIN one to run beside Tenon in topics, avro and "
        f"{cascades.BACKLOG}. "
        "Data and specs are kept in ${TENON_CACHE:-~/.cache/tenon}/bench.",
    )
    add = parser.add_argument
    choices = (
        f"by default {', '.join(DEFAULT)}, where the part before a hyphen names a group; "
        f"only if named, {', '.join(name for name in CONTENDERS if name not in DEFAULT)}; or all"
    )
    add("workloads", nargs="*", metavar="WORKLOAD", help=choices)
    add("--scale", type=float, default=1.0, metavar="F", help="multiplies row counts (default 1)")
    add("--runs", type=int, default=3, metavar="N", help="runs of each contender (default 3)")
    add(
        "--only",
        action="append",
        default=[],
        metavar="CONTENDER",
        help="skips the others; may be repeated",
    )
    add("--chart", type=Path, metavar="FILE.svg", help="draws the default workloads' wall times")
    add(
        "--hold",
        action="store_true",
        help="times nothing: prints the commands and keeps servers up until interrupted",
    )
    add(
        "--commits",
        type=int,
        default=endurance.COMMITS,
        metavar="N",
        help=f"the length of {endurance.NAME} (default %(default)s)",
    )
    add(
        "--minutes",
        type=float,
        default=freshness.MINUTES,
        metavar="F",
        help=f"the length of {freshness.NAME} (default %(default)s)",
    )
    args = parser.parse_args()
    if args.scale <= 0 or args.runs < 1 or args.minutes <= 0:
        parser.error("--scale, --runs and --minutes must be above 0")
    if args.commits < endurance.FEWEST_COMMITS:
        parser.error(f"--commits must be at least {endurance.FEWEST_COMMITS}")
    try:
        args.workloads = choose(args.workloads or DEFAULT, set(args.only))
    except BenchError as error:
        parser.error(str(error))
    if args.hold and (studies := STUDIES.keys() & args.workloads):
        parser.error(f"{min(studies)} takes no --hold")
    if args.chart:
        if args.hold or not WORKLOADS.keys() & args.workloads:
            parser.error(f"--chart needs the times of one of {', '.join(WORKLOADS)}")
        # `bench/run` has left the caller's folder.
        args.chart = os.environ.get("BENCH_CALLED_FROM", "") / args.chart
        if not args.chart.parent.is_dir():
            parser.error(f"--chart: {args.chart.parent} is not a folder")
    return args


def choose(words: list[str], only: set[str]) -> list[str]:
    """The workloads that the words name, but for those that have none of the chosen contenders."""
    names = []
    for word in words:
        matches = [name for name in CONTENDERS if word in ("all", name, name.partition("-")[0])]
        if not matches:
            raise BenchError(f"no workload is named {word}; choose from {', '.join(CONTENDERS)}")
        names += matches
    known = {contender for name in names for contender in CONTENDERS[name]}
    if unknown := only - known:
        raise BenchError(f"no contender {min(unknown)}; choose from {', '.join(sorted(known))}")
    return [name for name in dict.fromkeys(names) if not only or only & set(CONTENDERS[name])]


def entered(setup: Setup, race: Race) -> Race:
    return replace(race, contenders=[each for each in race.contenders if setup.enters(each.name)])


def compare(setups: list[Setup], runs: int, drawing: Path | None) -> None:
    results: dict[str, dict[str, list[Sample]]] = {}
    for setup in setups:
        print(setup.workload, file=sys.stderr)
        with WORKLOADS[setup.workload].prepare(setup) as prepared:
            race = entered(setup, prepared)
            results[setup.workload] = run(race, runs)
            print(report.table(setup.workload, race, results[setup.workload]), flush=True)
    print(report.footer(runs), end="\n\n", flush=True)
    if drawing:
        drawing.write_text(chart.draw(results, report.hardware()))


def hold(setups: list[Setup]) -> None:
    with ExitStack() as stack:
        for setup in setups:
            race = entered(setup, stack.enter_context(WORKLOADS[setup.workload].prepare(setup)))
            race.output.reset()
            print(f"# {setup.workload}: {race.output.reset_by_hand} before each run")
            for contender in race.contenders:
                print(shlex.join(map(str, contender.command)))
        print(f"# Ready. Stop with Ctrl-C or: kill {os.getpid()}", flush=True)
        signal.pause()


def runs_tenon(args: argparse.Namespace) -> bool:
    if args.only and not any(map(report.is_tenon, args.only)):
        return False
    # Even under --hold, it makes the tables that the changes go to.
    if args.hold:
        return any(name.endswith("changes") for name in args.workloads)
    return any(name != probe.NAME for name in args.workloads)


def main() -> None:
    args = parse()
    unwind_on_sigterm()
    cache = cache_dir() / "bench"
    try:
        binary = tenon.build() if runs_tenon(args) else None
        only = frozenset(args.only)
        setups = [Setup(name, cache, args.scale, binary, only) for name in args.workloads]
        if args.hold:
            hold(setups)
        elif races := [setup for setup in setups if setup.workload in WORKLOADS]:
            compare(races, args.runs, args.chart)
        for setup in setups:
            if study := STUDIES.get(setup.workload):
                print(study.run(setup, args), end="\n\n", flush=True)
    except (BenchError, Unavailable, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(0 if args.hold else 130)


if __name__ == "__main__":
    main()
