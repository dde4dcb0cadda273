"""A TCP relay that stands for a DNS name: it can go silent, or lead to another server."""

import math
import socket
import threading
from contextlib import suppress
from functools import partial

from testbed import Server

from .relay import Relay, connect


class Address(Relay):
    """New connections go to `server`, which a test may change.

    A lost connection passes nothing ever again, and neither of its ends is told. Once `budget`
    bytes have come from servers, all that are open then are lost.
    """

    def __init__(self, server: Server, budget: float = math.inf) -> None:
        super().__init__(server)
        self._budget = budget
        self._answers = True
        self.losses = 0
        self._closed = threading.Event()

    def _let_go(self) -> None:
        self._closed.set()

    def go_silent(self) -> None:
        """Loses every connection, and those that are made until `answer`."""
        self._answers = False
        self.losses += 1

    def answer(self) -> None:
        self._answers = True

    def _relay(self, client: socket.socket) -> None:
        losses = self.losses
        if not self._answers:
            self._closed.wait()
            return
        with suppress(OSError):
            connect(client, self.server, partial(self._pump, losses))

    def _pump(self, losses: int, source: socket.socket, sink: socket.socket, metered: bool) -> None:
        with suppress(OSError):
            while (chunk := source.recv(16_384)) and losses == self.losses:
                sink.sendall(chunk)
                self._budget -= len(chunk) * metered
                if self._budget <= 0:
                    self._budget = math.inf
                    self.losses += 1
        if losses != self.losses:
            self._closed.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
