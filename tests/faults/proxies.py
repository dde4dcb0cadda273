"""Relays that mistreat the traffic which an armed fault picks, and pass the rest."""

import http.client
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from typing import Self

from testbed import Server


@dataclass
class Fault:
    """Lets `skip` requests with one of `methods` pass. Then it hits `times` on one path."""

    kind: str
    skip: int = 0
    times: int = 1
    methods: tuple[str, ...] = ()
    seconds: float = 0
    status: int = 503
    path: str | None = None
    hits: int = 0


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


class Proxy:
    """`on_hit` is called before a fault takes effect, with what it hits."""

    KINDS: tuple[str, ...]

    def __init__(self, server: Server, handler: type[socketserver.BaseRequestHandler]) -> None:
        self.fault: Fault | None = None
        self.on_hit: Callable[[Fault, str], None] = lambda fault, what: None
        self._server = server
        self._lock = threading.Lock()
        self._listener = _Listener((server.host, 0), handler)

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()

    def route(self, text: str) -> str:
        """The same text, with the proxy's address in place of the server's."""
        host = self._server.host
        return text.replace(
            f"{host}:{self._server.port}", f"{host}:{self._listener.server_address[1]}"
        )

    def _pick(self, method: str, path: str) -> Fault | None:
        with self._lock:
            fault = self.fault
            if not fault or fault.hits == fault.times:
                return None
            if fault.path is None:
                if fault.methods and method not in fault.methods:
                    return None
                if fault.skip:
                    fault.skip -= 1
                    return None
                fault.path = path
            if path != fault.path:
                return None
            self.on_hit(fault, f"{method} {path}")
            fault.hits += 1
            return fault


class HttpProxy(Proxy):
    """With `storage`, a catalog's answers name that proxy as the endpoint of S3."""

    OF_WRITES = ("reply lost", "applied, then 5xx", "applied late")
    KINDS = ("dropped", "429", "5xx", "reply delayed", "reply cut short", *OF_WRITES)

    def __init__(self, server: Server, storage: Proxy | None = None) -> None:
        self._storage = storage
        relay = self._relay

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with suppress(ConnectionError):
                    super().handle()

            def do_GET(self) -> None:
                self.close_connection = not relay(self)

            do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

            def log_message(self, format: str, *args: object) -> None:
                pass

        super().__init__(server, Handler)

    def _relay(self, request: BaseHTTPRequestHandler) -> bool:
        """Returns whether the connection stays open."""
        assert "Transfer-Encoding" not in request.headers
        length = int(request.headers.get("Content-Length", 0))
        body = request.rfile.read(length)
        if len(body) < length:
            return False
        fault = self._pick(request.command, request.path) or Fault("none")
        if fault.kind == "dropped":
            return False
        if fault.kind in ("429", "5xx"):
            request.wfile.write(_reply(429 if fault.kind == "429" else fault.status, {}, b""))
            return True
        if fault.kind == "applied late":
            request.connection.shutdown(socket.SHUT_RDWR)
            time.sleep(fault.seconds)
        reply = self._forward(request, body)
        match fault.kind:
            case "reply lost" | "applied late":
                return False
            case "reply cut short":
                request.wfile.write(reply[: len(reply) * 3 // 4])
                return False
            case "reply delayed":
                time.sleep(fault.seconds)
            case "applied, then 5xx":
                reply = _reply(fault.status, {}, b"")
        request.wfile.write(reply)
        return True

    def _forward(self, request: BaseHTTPRequestHandler, body: bytes) -> bytes:
        with closing(http.client.HTTPConnection(self._server.host, self._server.port)) as server:
            # `Host` goes along as it is, since S3's signature covers it.
            server.request(request.command, request.path, body or None, dict(request.headers))
            response = server.getresponse()
            content = response.read()
        headers = {name.lower(): value for name, value in response.getheaders()}
        for name in ("connection", "transfer-encoding"):
            headers.pop(name, None)
        if request.command != "HEAD":
            headers.pop("content-length", None)
        if self._storage:
            content = self._storage.route(content.decode()).encode()
        return _reply(response.status, headers, content)


def _reply(status: int, headers: dict[str, str], content: bytes) -> bytes:
    fields = {"content-length": str(len(content))} | headers
    lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, '')}"]
    lines += [f"{name}: {value}" for name, value in fields.items()]
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + content


class DatabaseProxy(Proxy):
    """A request, to its faults, is whatever one read from the server returns."""

    KINDS = ("dropped", "reply delayed", "reply lost", "reply cut short")

    def __init__(self, server: Server) -> None:
        relay = self._relay

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                relay(self.request)

        super().__init__(server, Handler)

    def _relay(self, client: socket.socket) -> None:
        with socket.create_connection((self._server.host, self._server.port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._requests, args=(client, server), daemon=True).start()
            with suppress(OSError):
                self._replies(server, client)
            _hang_up(client, server)

    def _requests(self, client: socket.socket, server: socket.socket) -> None:
        with suppress(OSError):
            while chunk := client.recv(16_384):
                server.sendall(chunk)
        _hang_up(client, server)

    def _replies(self, server: socket.socket, client: socket.socket) -> None:
        while chunk := server.recv(16_384):
            fault = self._pick("a", "reply") or Fault("none")
            if fault.kind == "reply lost":
                return
            if fault.kind == "reply cut short":
                client.sendall(chunk[: len(chunk) // 2])
                return
            if fault.kind == "reply delayed":
                time.sleep(fault.seconds)
            client.sendall(chunk)
            if fault.kind == "dropped":
                return


def _hang_up(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
