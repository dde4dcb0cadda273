"""What the TCP relays have in common."""

import socket
import socketserver
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

from testbed import Server


class Relay(ABC):
    """Listens on a port of its own, in place of `server`."""

    def __init__(self, server: Server) -> None:
        self.server = server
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
        self._let_go()
        self._listener.shutdown()
        self._listener.server_close()

    def route(self, uri: str) -> str:
        """A URI of `server`, by way of the relay."""
        return uri.replace(f":{self.server.port}/", f":{self._listener.server_address[1]}/")

    @abstractmethod
    def _relay(self, client: socket.socket) -> None: ...

    @abstractmethod
    def _let_go(self) -> None:
        """Wakes the connections that are held."""


def connect(
    client: socket.socket, to: Server, pump: Callable[[socket.socket, socket.socket, bool], None]
) -> None:
    """Runs `pump(source, sink, is_from_server)` for each direction."""
    with socket.create_connection((to.host, to.port)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=pump, args=(client, server, False), daemon=True).start()
        pump(server, client, True)
