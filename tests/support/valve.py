"""A TCP relay that holds a transfer at a chosen byte, so that a test can act in mid-copy."""

import math
import socket
import socketserver
import threading
from collections import Counter
from contextlib import suppress
from typing import Self

from testbed import Server


class Valve:
    """Passes `budget` bytes from the server, over all connections, and then holds the rest.

    With `each`, every connection has a budget of its own, so that only the busy ones are held.
    """

    def __init__(self, server: Server, budget: float, each: bool = False) -> None:
        self._server = server
        self.budget = budget
        self._each = each
        self._passed: Counter[socket.socket | None] = Counter()
        self._clients: list[socket.socket] = []
        self._changed = threading.Condition()
        relay = self._relay

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                relay(self.request)

        self._listener = socketserver.ThreadingTCPServer((server.host, 0), Handler)
        self._listener.daemon_threads = True

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.open()
        self._listener.shutdown()
        self._listener.server_close()

    def route(self, uri: str) -> str:
        """The same URI, by way of the valve."""
        return uri.replace(f":{self._server.port}/", f":{self._listener.server_address[1]}/")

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

    def _relay(self, client: socket.socket) -> None:
        self._clients.append(client)
        with socket.create_connection((self._server.host, self._server.port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pump, args=(client, server, False), daemon=True).start()
            self._pump(server, client, True)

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
