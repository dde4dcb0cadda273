"""An HTTP relay in front of S3, which shows each request to the test first."""

import http.client
import re
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from testbed import Minio

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate</Message></Error>"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    key_id: str


class FaultyStore:
    """A request gets 503 if `is_down` says so. `before_answering` may hold up any other."""

    def __init__(self, s3: Minio) -> None:
        self.is_down: Callable[[Request], bool] = lambda _: False
        self.before_answering: Callable[[Request], None] = lambda _: None
        self.passed: list[Request] = []
        self.refused: list[Request] = []
        self._s3 = s3
        relay = self._relay

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                with suppress(ConnectionError):
                    relay(self)

            do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._listener = ThreadingHTTPServer((s3.host, 0), Handler)

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()

    @property
    def endpoint(self) -> str:
        return f"http://{self._s3.host}:{self._listener.server_port}"

    def _relay(self, client: BaseHTTPRequestHandler) -> None:
        body = client.rfile.read(int(client.headers.get("Content-Length", 0)))
        key_id = re.search(r"Credential=([^/]+)", client.headers.get("Authorization", ""))
        request = Request(client.command, client.path, key_id[1] if key_id else "")
        if self.is_down(request):
            self.refused.append(request)
            status, headers, content = 503, [("Content-Length", str(len(SLOW_DOWN)))], SLOW_DOWN
        else:
            # The signature covers the Host header, which therefore stays the relay's.
            with closing(http.client.HTTPConnection(self._s3.host, self._s3.port)) as s3:
                s3.request(client.command, client.path, body, dict(client.headers))
                response = s3.getresponse()
                status, headers, content = response.status, response.getheaders(), response.read()
            self.passed.append(request)
            self.before_answering(request)
        client.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("connection", "transfer-encoding"):
                client.send_header(name, value)
        client.send_header("Connection", "close")
        client.end_headers()
        if client.command != "HEAD":
            client.wfile.write(content)
