"""Takes a server away for a while."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from testbed import Server

RETRY = "trying again"


@contextmanager
def down(server: Server, reconnect: Callable[[], None] = lambda: None) -> Iterator[None]:
    server.stop()
    try:
        yield
    finally:
        server.start()
        reconnect()
