"""Adds up what the rounds did, and prints it after the tests."""

from collections import Counter

import pytest

TALLY = pytest.StashKey[dict[str, Counter[str]]]()


@pytest.fixture
def tally(pytestconfig: pytest.Config) -> dict[str, Counter[str]]:
    """Counts by kind, under each heading."""
    return pytestconfig.stash.setdefault(TALLY, {})


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    for heading, counts in config.stash.get(TALLY, {}).items():
        terminalreporter.write_line(f"{counts.total():6} {heading}")
        for kind, count in sorted(counts.items()):
            terminalreporter.write_line(f"{count:12} {kind}")
