"""Waits for a state, with a deadline that only a hang should reach."""

import time
from collections.abc import Callable

DEADLINE_SECONDS = 60
POLL_SECONDS = 0.05


def reached(condition: Callable[[], object]) -> bool:
    """Whether `condition` came true before the deadline."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def wait_until(condition: Callable[[], object], what: str) -> None:
    assert reached(condition), f"gave up waiting for {what}"
