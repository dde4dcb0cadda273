"""Draws wall times as a self-contained SVG image."""

from html import escape

from bench import report
from bench.race import Sample

WIDTH, MARGIN = 760, 20
BARS_LEFT, LONGEST_BAR = 150, 450
LINE, BAR, GAP = 22, 14, 12

# The image has its own background, so that it is readable whichever scheme the page is in.
STYLE = """
text { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.page { fill: #ffffff; stroke: #d1d9e0 }
.title { font-size: 16px; font-weight: 600 }
.strong { font-weight: 600 }
.note { font-size: 12px; fill: #59636e }
.tenon { fill: #0969da }
.peer { fill: #8c959f }
.baseline { fill: none; stroke: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .page { fill: #0d1117; stroke: #3d444d }
  .note { fill: #9198a1 }
  .tenon { fill: #4493f8 }
}
"""
TITLE = "Wall time; shorter is better"


def draw(results: dict[str, dict[str, list[Sample]]], caption: str) -> str:
    """`results` holds the runs of each contender of each workload."""
    y = MARGIN + BAR
    parts = [_text(MARGIN, y, TITLE, "title")]
    for workload, samples in results.items():
        y += LINE + GAP
        parts.append(_text(MARGIN, y, workload, "strong"))
        typical = {who: report.medians(runs) for who, runs in samples.items()}
        slowest = max(each.wall for each in typical.values())
        for who, each in typical.items():
            y += LINE
            parts += _bar(y, who, each, each.wall / slowest * LONGEST_BAR)
    y += GAP
    key = "Medians, with peak memory. Each workload has its own scale. Hollow bars only read."
    for note in (key, caption):
        y += LINE
        parts.append(_text(MARGIN, y, note, "note"))
    height = y + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<title>{TITLE}</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="page" x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="6"/>',
        *parts,
        "</svg>\n",
    ]
    return "\n".join(lines)


def _bar(y: int, who: str, sample: Sample, length: float) -> list[str]:
    kind = "tenon" if report.is_tenon(who) else "peer" if sample.output_bytes else "baseline"
    figures = f"{sample.wall:.2f} s, {report.mib(sample.peak_bytes)}"
    return [
        _text(MARGIN + GAP, y, who),
        f'<rect class="{kind}" x="{BARS_LEFT}" y="{y - BAR + 2}" width="{length:.1f}" '
        f'height="{BAR}" rx="2"/>',
        _text(round(BARS_LEFT + length) + 8, y, figures),
    ]


def _text(x: int, y: int, words: str, style: str | None = None) -> str:
    attribute = f' class="{style}"' if style else ""
    return f'<text{attribute} x="{x}" y="{y}">{escape(words)}</text>'
