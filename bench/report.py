"""Formats results as Markdown."""

import os
import platform
import re
from pathlib import Path
from statistics import median

from bench.race import Race, Sample

MIB = 1 << 20


def table(name: str, race: Race, samples: dict[str, list[Sample]]) -> str:
    walls = {who: median(run.wall for run in runs) for who, runs in samples.items()}
    peers = (wall for who, wall in walls.items() if not who.startswith("tenon"))
    best_peer = min(peers, default=None)
    lines = [
        f"### {name}\n\n{race.description}\n",
        "| contender | wall | range | CPU | peak memory | output | rows/s | ratio |",
        "| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |",
    ]
    for who, runs in samples.items():
        written = median(run.output_bytes for run in runs)
        cells = [
            who,
            f"{walls[who]:.2f} s",
            f"{min(run.wall for run in runs):.2f}-{max(run.wall for run in runs):.2f} s",
            f"{median(run.cpu for run in runs):.2f} s",
            f"{median(run.peak_bytes for run in runs) / MIB:,.0f} MiB",
            f"{written / MIB:,.0f} MiB" if written else "none",
            f"{race.rows / walls[who]:,.0f}",
            f"{walls[who] / best_peer:.2f}x" if best_peer else "-",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    lines.append("")
    lines += [f"- **{each.name}** {each.version}: {each.settings}" for each in race.contenders]
    return "\n".join(lines) + "\n"


def footer(runs: int) -> str:
    return (
        f"Medians of {runs} interleaved run{'s' * (runs != 1)}, each a fresh process. "
        "Every output matched the expected join.\n"
        "Ratio is wall time over the fastest peer's; lower is better.\n"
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
