"""Adds up what the tests of all workers counted, and prints it after them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import pytest

PROPERTY = "tally"


@pytest.fixture
def tally(request: pytest.FixtureRequest) -> Iterator[dict[str, Counter[str]]]:
    """Counts by kind, under each heading."""
    headings: dict[str, Counter[str]] = {}
    yield headings
    plain = {heading: dict(counts) for heading, counts in headings.items()}
    request.node.user_properties.append((PROPERTY, plain))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    # Reports of a teardown that passed are kept under no name.
    for report in terminalreporter.getreports(""):
        for heading, counts in dict(report.user_properties).get(PROPERTY, {}).items():
            totals[heading].update(counts)
    for heading, counts in totals.items():
        terminalreporter.write_line(f"{counts.total():6} {heading}")
        for kind, count in sorted(counts.items()):
            terminalreporter.write_line(f"{count:12} {kind}")
