"""TCP relays: one holds a transfer at a chosen byte, and one stands before several servers."""

import itertools
import math
import socket
import threading
from collections import Counter
from contextlib import suppress

from testbed import Server

from .relay import Relay, connect


class Valve(Relay):
    """Passes `budget` bytes from the server, over all connections, and then holds the rest.

    With `each`, every connection has a budget of its own, so that only the busy ones are held.
    """

    def __init__(self, server: Server, budget: float, each: bool = False) -> None:
        super().__init__(server)
        self.budget = budget
        self._each = each
        self._passed: Counter[socket.socket | None] = Counter()
        self._clients: list[socket.socket] = []
        self._changed = threading.Condition()

    def _let_go(self) -> None:
        self.open()

    def has_clients(self) -> bool:
        return bool(self._clients)

    def is_holding(self) -> bool:
        return self.budget <= 0 or self.held() > 0

    def held(self) -> int:
        """How many budgets are used up."""
        with self._changed:
            return sum(passed >= self.budget for passed in self._passed.values())

    def open(self, budget: float = math.inf) -> None:
        with self._changed:
            self.budget = budget
            self._passed.clear()
            self._changed.notify_all()

    def cut(self) -> None:
        """Breaks every connection. What was held back is never delivered."""
        for client in self._clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def _choose(self) -> Server:
        return self.server

    def _relay(self, client: socket.socket) -> None:
        self._clients.append(client)
        connect(client, self._choose(), self._pump)

    def _pump(self, source: socket.socket, sink: socket.socket, metered: bool) -> None:
        account = source if self._each else None
        with suppress(OSError):
            while chunk := source.recv(16_384):
                if metered:
                    with self._changed:
                        self._changed.wait_for(lambda: self._passed[account] < self.budget)
                        self._passed[account] += len(chunk)
                sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Balancer(Valve):
    """One address that gives each new connection to the next of `servers`, which may be changed.

    `route` takes a URI of the first.
    """

    def __init__(self, *servers: Server) -> None:
        super().__init__(servers[0], math.inf)
        self.servers = servers
        self._turns = itertools.count()

    def _choose(self) -> Server:
        servers = self.servers
        return servers[next(self._turns) % len(servers)]
