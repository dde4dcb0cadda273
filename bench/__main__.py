"""The command line of `bench/run`."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

from bench import endurance, repair, report, tenon
from bench.race import BenchError, Setup, run
from bench.workloads import WORKLOADS
from testbed import Unavailable, cache_dir, unwind_on_sigterm

SOLO = (endurance.NAME, repair.NAME)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Times Tenon beside its peers, checks their outputs and prints medians.",
        epilog="TENON_BIN names a binary to use in place of a fresh release build. "
        "Data and specs are kept in ${TENON_CACHE:-~/.cache/tenon}/bench.",
    )
    add = parser.add_argument
    choices = f"{', '.join(WORKLOADS)}, or files; or {' or '.join(SOLO)}, which run only if named"
    add("workloads", nargs="*", metavar="WORKLOAD", help=choices)
    add("--scale", type=float, default=1.0, metavar="F", help="multiplies row counts (default 1)")
    add("--runs", type=int, default=3, metavar="N", help="runs of each contender (default 3)")
    add("--only", action="append", metavar="CONTENDER", help="skips the others; may be repeated")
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
    args = parser.parse_args()
    if args.scale <= 0 or args.runs < 1:
        parser.error("--scale and --runs must be above 0")
    if solo := set(SOLO) & set(args.workloads):
        if len(args.workloads) > 1 or args.hold or args.only:
            parser.error(f"{min(solo)} takes no other workload, --hold or --only")
        if args.commits < endurance.FEWEST_COMMITS:
            parser.error(f"--commits must be at least {endurance.FEWEST_COMMITS}")
        return args
    names = []
    for word in args.workloads or WORKLOADS:
        matches = [name for name in WORKLOADS if word in (name, name.partition("-")[0])]
        if not matches:
            parser.error(f"no workload is named {word}; choose from {', '.join(WORKLOADS)}")
        names += matches
    args.workloads = list(dict.fromkeys(names))
    return args


def compare(setups: list[Setup], only: list[str] | None, runs: int) -> None:
    known: set[str] = set()
    for setup in setups:
        with WORKLOADS[setup.workload](setup) as race:
            known |= {each.name for each in race.contenders}
            chosen = [each for each in race.contenders if not only or each.name in only]
            if chosen:
                print(setup.workload, file=sys.stderr)
                entered = replace(race, contenders=chosen)
                print(report.table(setup.workload, entered, run(entered, runs)), flush=True)
    if unknown := set(only or ()) - known:
        raise BenchError(f"no contender {min(unknown)}; choose from {', '.join(sorted(known))}")
    print(report.footer(runs))


def hold(setups: list[Setup]) -> None:
    with ExitStack() as stack:
        for setup in setups:
            race = stack.enter_context(WORKLOADS[setup.workload](setup))
            race.output.reset()
            print(f"# {setup.workload}: {race.output.reset_by_hand} before each run")
            for contender in race.contenders:
                print(shlex.join(map(str, contender.command)))
        print(f"# Ready. Stop with Ctrl-C or: kill {os.getpid()}", flush=True)
        signal.pause()


def main() -> None:
    args = parse()
    unwind_on_sigterm()
    cache = cache_dir() / "bench"
    try:
        times_tenon = not args.only or any(name.startswith("tenon") for name in args.only)
        # It makes the table that the changes go to, whoever is timed.
        runs_tenon = "changes" in args.workloads or (times_tenon and not args.hold)
        binary = tenon.build() if runs_tenon else None
        setups = [Setup(name, cache, args.scale, binary) for name in args.workloads]
        if args.hold:
            hold(setups)
        elif args.workloads == [endurance.NAME]:
            print(endurance.run(setups[0], args.commits))
        elif args.workloads == [repair.NAME]:
            print(repair.run(setups[0], args.runs))
        else:
            compare(setups, args.only, args.runs)
    except (BenchError, Unavailable, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(0 if args.hold else 130)


if __name__ == "__main__":
    main()
