"""A relay that holds back each answer of a server, as a distant one would."""

import select
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from testbed import Server


@contextmanager
def slow_link(server: Server, seconds: float) -> Iterator[int]:
    """Yields its port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((server.host, server.port)) as far, suppress(OSError):
                _relay(self.request, far, seconds)

    class Listener(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 64

    with Listener((server.host, 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield listener.server_address[1]
        listener.shutdown()


def _relay(near: socket.socket, far: socket.socket, seconds: float) -> None:
    for end in (near, far):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    is_asked = False
    while data := (end := select.select([near, far], [], [])[0][0]).recv(1 << 16):
        if end is far and is_asked:
            time.sleep(seconds)
        is_asked = end is near
        (far if end is near else near).sendall(data)
