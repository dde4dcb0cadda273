"""Waits for a state, with a deadline that only a hang should reach, or repeats work meanwhile."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

DEADLINE_SECONDS = 60
POLL_SECONDS = 0.03
LONGEST_POLL_SECONDS = 0.5


def reached(condition: Callable[[], object]) -> bool:
    """Whether `condition` came true before the deadline."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while True:
        before = time.thread_time()
        if condition():
            return True
        if time.monotonic() > deadline:
            return False
        # A costly look, such as a table scan, must leave the cores to the work that it waits for.
        cost = time.thread_time() - before
        time.sleep(min(POLL_SECONDS + 3 * cost, LONGEST_POLL_SECONDS))


def wait_until(condition: Callable[[], object], what: str) -> None:
    assert reached(condition), f"gave up waiting for {what}"


@contextmanager
def repeating(work: Callable[[], object], pause: float = 0) -> Iterator[None]:
    """Calls `work` again and again on another thread, and raises its failure at the end."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(pause):
            work()

    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        worker.result()
