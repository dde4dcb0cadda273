"""Repeats a call on another thread."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def repeating(call: Callable[[], None], pause: float, rest: float = 0) -> Iterator[Future[None]]:
    """Between calls it waits `pause` seconds, and `rest` times as long as the last one took.

    The future ends early only if the call raises, and leaving the block raises that too.
    """
    done = threading.Event()

    def repeat() -> None:
        took = 0.0
        while not done.wait(pause + rest * took):
            start = time.monotonic()
            call()
            took = time.monotonic() - start

    # By default, a busy thread makes the proxies wait 5 ms after each of their system calls.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0005)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(repeat)
        try:
            yield job
        finally:
            done.set()
            sys.setswitchinterval(interval)
        job.result()
