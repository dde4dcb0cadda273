"""What the relays have in common: those of TCP, and those of HTTP."""

import http.client
import json
import socket
import socketserver
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qsl, unquote

from testbed import Server
from testbed.ports import HOST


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


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def json(cls, status: int, document: object) -> "Reply":
        return cls(status, json.dumps(document).encode(), {"Content-Type": "application/json"})


@dataclass
class Request:
    method: str
    target: str
    """The path and the query, as they were sent."""
    headers: Message
    body: bytes

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    def send_to(self, server: Server) -> Reply:
        """The Host header stays the relay's, since a signature may cover it."""
        headers = {k: v for k, v in self.headers.items() if k.lower() != "content-length"}
        with closing(http.client.HTTPConnection(server.host, server.port)) as connection:
            connection.request(self.method, self.target, self.body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.read(), dict(response.getheaders()))


class HttpRelay(ABC):
    """Listens on a port of its own, and keeps each request that comes."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        serve = self._serve

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                with suppress(ConnectionError):
                    serve(self)

            do_CONNECT = do_DELETE = do_HEAD = do_POST = do_PUT = do_GET

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._listener = ThreadingHTTPServer((HOST, 0), Handler)

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()

    @property
    def endpoint(self) -> str:
        return f"http://{HOST}:{self._listener.server_port}"

    @abstractmethod
    def answer(self, request: Request) -> Reply | None:
        """`None` hangs up."""

    def _serve(self, client: BaseHTTPRequestHandler) -> None:
        body = client.rfile.read(int(client.headers.get("Content-Length", 0)))
        request = Request(client.command, client.path, client.headers, body)
        self.requests.append(request)
        if reply := self.answer(request):
            headers = {name.lower(): value for name, value in reply.headers.items()}
            headers.pop("transfer-encoding", None)
            if request.method != "HEAD":
                headers["content-length"] = str(len(reply.body))
            client.send_response_only(reply.status)
            for name, value in (headers | {"connection": "close"}).items():
                client.send_header(name, value)
            client.end_headers()
            if request.method != "HEAD":
                client.wfile.write(reply.body)
