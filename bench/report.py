"""Formats results as Markdown."""

import os
import platform
import re
from pathlib import Path
from statistics import median

from bench.race import Race, Sample

MIB = 1 << 20


def is_tenon(contender: str) -> bool:
    return contender.startswith("tenon")


def medians(runs: list[Sample]) -> Sample:
    return Sample(
        wall=median(run.wall for run in runs),
        cpu=median(run.cpu for run in runs),
        peak_bytes=round(median(run.peak_bytes for run in runs)),
        output_bytes=round(median(run.output_bytes for run in runs)),
    )


def mib(size: float) -> str:
    return f"{size / MIB:,.0f} MiB"


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def table(name: str, race: Race, samples: dict[str, list[Sample]]) -> str:
    typical = {who: medians(runs) for who, runs in samples.items()}
    best_peer = min((each.wall for who, each in typical.items() if not is_tenon(who)), default=None)
    lines = [
        f"### {name}\n\n{race.description}\n",
        "| contender | wall | range | CPU | peak memory | output | rows/s | ratio |",
        "| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |",
    ]
    for who, each in typical.items():
        walls = [run.wall for run in samples[who]]
        cells = [
            who,
            f"{each.wall:.2f} s",
            f"{min(walls):.2f}-{max(walls):.2f} s",
            f"{each.cpu:.2f} s",
            mib(each.peak_bytes),
            mib(each.output_bytes) if each.output_bytes else "none",
            f"{race.rows / each.wall:,.0f}",
            f"{each.wall / best_peer:.2f}x" if best_peer else "-",
        ]
        lines.append(row(*cells))
    lines += [*_ratios(typical), ""]
    lines += [f"- **{each.name}** {each.version}: {each.settings}" for each in race.contenders]
    return "\n".join(lines) + "\n"


def _ratios(typical: dict[str, Sample]) -> list[str]:
    rows = [
        row(
            f"{who} / {peer}",
            f"{ours.wall / theirs.wall:.2f}x",
            f"{ours.cpu / theirs.cpu:.2f}x",
            f"{ours.peak_bytes / theirs.peak_bytes:.2f}x",
        )
        for who, ours in typical.items()
        for peer, theirs in typical.items()
        if is_tenon(who) and not is_tenon(peer)
    ]
    head = ["", "| ratio to each peer | wall | CPU | peak memory |", "| --- | ---: | ---: | ---: |"]
    return head + rows if rows else []


def footer(runs: int) -> str:
    return (
        f"Medians of {runs} interleaved run{'s' * (runs != 1)}, each a fresh process. "
        "Every output matched the expected join.\n"
        "The column `ratio` is wall time over the fastest peer's. In all ratios, lower is better.\n"
        f"{hardware()}"
    )


def hardware() -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    return (
        f"Hardware: {_processor()}, {os.cpu_count()} logical cores, {memory:.0f} GiB, "
        f"{platform.system()} {platform.machine()}."
    )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.processor() or "unknown processor"
