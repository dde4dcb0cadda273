"""An HTTP relay in front of a REST catalog, which mistreats the requests that a test chooses."""

import http.client
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from testbed import RestCatalog

RETRY_AFTER_SECONDS = 2

Answer = tuple[int, bytes]
Fault = Callable[[Callable[[], Answer]], Answer | None]
"""Is given the call that passes the request on. Returns the answer, or `None` to hang up."""


class FaultyCatalog:
    """Each request that has `chosen` in it uses up the first of `faults`. The rest passes through.

    By default those are the commits that add a snapshot.
    """

    def __init__(self, catalog: RestCatalog) -> None:
        self.faults: list[Fault] = []
        self.chosen = '"add-snapshot"'
        self.authorizations: list[str | None] = []
        """Of the chosen requests."""
        self._catalog = catalog
        relay = self._relay

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                with suppress(ConnectionError):
                    relay(self)

            do_HEAD = do_POST = do_DELETE = do_GET

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._listener = ThreadingHTTPServer((catalog.host, 0), Handler)

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()

    @property
    def uri(self) -> str:
        return f"http://{self._catalog.host}:{self._listener.server_port}{self._catalog.base_path}"

    def _relay(self, request: BaseHTTPRequestHandler) -> None:
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))

        def forward() -> Answer:
            catalog = http.client.HTTPConnection(self._catalog.host, self._catalog.port)
            with closing(catalog):
                catalog.request(request.command, request.path, body, dict(request.headers))
                response = catalog.getresponse()
                return response.status, response.read()

        is_chosen = self.chosen in f"{request.requestline}\n{body.decode()}"
        if is_chosen:
            self.authorizations.append(request.headers.get("Authorization"))
        if answer := self.faults.pop(0)(forward) if is_chosen and self.faults else forward():
            status, content = answer
            request.send_response(status)
            request.send_header("Content-Type", "application/json")
            request.send_header("Content-Length", str(len(content)))
            request.send_header("Connection", "close")
            if status == http.client.TOO_MANY_REQUESTS:
                request.send_header("Retry-After", str(RETRY_AFTER_SECONDS))
            request.end_headers()
            request.wfile.write(content)
